/* What commands print. Functions that return an int return an exit status. */
#ifndef OB_CLI_OUTPUT_H
#define OB_CLI_OUTPUT_H

#include "base/buf.h"
#include "base/error.h"

#include <jansson.h>
#include <time.h>

/* Aligned columns. Start with `struct ob_table table = {.headings = "NAME\tUSER"}`, then add the
 * cells row by row. */
struct ob_table {
    const char *headings;
    struct ob_buf cells; /* each ends with a tab */
};

/* Control characters become '?', since the text may come from a peer. */
void ob_table_add(struct ob_table *table, const char *format, ...) OB_PRINTF(2);
/* Prints the table and frees its memory. */
int ob_table_print(struct ob_table *table);

/* Use as ob_size_text(bytes).text, within one expression. */
struct ob_cell {
    char text[32];
};

struct ob_cell ob_size_text(uint64_t bytes);
/* Its two largest units, such as 3h05m. */
struct ob_cell ob_duration_text(uint64_t seconds);
/* Local time, or "never" for 0. */
struct ob_cell ob_time_text(time_t time);
/* UTC, or null for 0. */
json_t *ob_json_time(time_t time);

/* Like json_string(), for somebody else's text, which it tames first. */
json_t *ob_json_text(const char *text);
/* Appends `item` to `array`, taking both references. Null if either is null or memory runs out, so
 * that a list can be built without checks and handed to ob_json_print(). */
json_t *ob_json_append(json_t *array, json_t *item);
/* Prints the value and drops the reference. Null is reported as a lack of memory. */
int ob_json_print(json_t *value);

/* Logs the error, and returns OB_EXIT_FAILURE. */
int ob_report(const struct ob_error *error);

/* Returns `status`, or a failure if standard output could not be written. */
int ob_output_finish(int status);

#endif
