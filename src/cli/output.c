#include "cli/output.h"

#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_COLUMNS = 16, GUTTER = 2 };

int ob_report(const struct ob_error *error)
{
    ob_log(OB_LOG_ERROR, "%s", error->text);
    return OB_EXIT_FAILURE;
}

static int report_no_memory(void)
{
    ob_log(OB_LOG_ERROR, "out of memory");
    return OB_EXIT_FAILURE;
}

int ob_output_finish(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    ob_log(OB_LOG_ERROR, "cannot write to standard output: %s", strerror(errno));
    return status ? status : OB_EXIT_FAILURE;
}

void ob_table_add(struct ob_table *table, const char *format, ...)
{
    struct ob_buf *cells = &table->cells;
    size_t start = cells->size;
    va_list args;
    va_start(args, format);
    ob_buf_vprintf(cells, format, args);
    va_end(args);
    if (!cells->failed && cells->size > start)
        ob_text_tame((char *)ob_buf_text(cells) + start);
    ob_buf_puts(cells, "\t");
}

static const char *next_cell(const char *cell)
{
    return strchr(cell, '\t') + 1;
}

/* In characters, so UTF-8's continuation bytes do not count. */
static int cell_width(const char *cell)
{
    int width = 0;
    for (; *cell != '\t'; cell++)
        width += (*cell & 0xc0) != 0x80;
    return width;
}

static void print_cells(const char *cells, size_t columns)
{
    int widths[MAX_COLUMNS] = {0};
    size_t column = 0;
    for (const char *cell = cells; *cell; cell = next_cell(cell), column = (column + 1) % columns)
        widths[column] = OB_MAX(widths[column], cell_width(cell));

    column = 0;
    for (const char *cell = cells; *cell; cell = next_cell(cell), column = (column + 1) % columns) {
        fwrite(cell, 1, strcspn(cell, "\t"), stdout);
        if (column + 1 == columns)
            putchar('\n');
        else
            printf("%*s", widths[column] - cell_width(cell) + GUTTER, "");
    }
}

int ob_table_print(struct ob_table *table)
{
    size_t columns = 1;
    for (const char *at = table->headings; *at && columns < MAX_COLUMNS; at++)
        columns += *at == '\t';

    char *cells = ob_format("%s\t%s", table->headings, ob_buf_text(&table->cells));
    int status = cells && !table->cells.failed ? 0 : report_no_memory();
    if (!status)
        print_cells(cells, columns);
    free(cells);
    ob_buf_fini(&table->cells);
    return status;
}

struct ob_cell ob_size_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < OB_COUNT_OF(units); unit++)
        size /= 1024;
    struct ob_cell cell;
    snprintf(cell.text, sizeof(cell.text), "%.*f %s", unit >= 3, size, units[unit]);
    return cell;
}

struct ob_cell ob_duration_text(uint64_t seconds)
{
    struct ob_cell cell;
    unsigned long long minutes = seconds / 60, hours = minutes / 60, days = hours / 24;
    if (days)
        snprintf(cell.text, sizeof(cell.text), "%llud%02lluh", days, hours % 24);
    else if (hours)
        snprintf(cell.text, sizeof(cell.text), "%lluh%02llum", hours, minutes % 60);
    else if (minutes)
        snprintf(cell.text, sizeof(cell.text), "%llum%02us", minutes, (unsigned)(seconds % 60));
    else
        snprintf(cell.text, sizeof(cell.text), "%us", (unsigned)seconds);
    return cell;
}

struct ob_cell ob_time_text(time_t time)
{
    struct ob_cell cell = {"never"};
    struct tm parts;
    if (time && localtime_r(&time, &parts))
        strftime(cell.text, sizeof(cell.text), "%Y-%m-%d %H:%M", &parts);
    return cell;
}

json_t *ob_json_time(time_t time)
{
    struct ob_cell cell;
    struct tm parts;
    if (!time || !gmtime_r(&time, &parts))
        return json_null();
    strftime(cell.text, sizeof(cell.text), "%Y-%m-%dT%H:%M:%SZ", &parts);
    return json_string(cell.text);
}

json_t *ob_json_text(const char *text)
{
    char *copy = strdup(text);
    json_t *value = copy ? json_string(ob_text_tame(copy)) : NULL;
    free(copy);
    return value;
}

json_t *ob_json_append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

int ob_json_print(json_t *value)
{
    if (!value)
        return report_no_memory();
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
    putchar('\n');
    json_decref(value);
    return 0;
}
