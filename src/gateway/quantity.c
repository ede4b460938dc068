#include "gateway/quantity.h"

#include <stdlib.h>
#include <strings.h>

#define DIGITS "0123456789"
#define SEPARATORS ", \t"
/* Leaves room to add limits up, and to turn milliseconds into nanoseconds. */
#define LARGEST_SIZE 0x1p60
#define LARGEST_NUMBER 1e12

struct unit {
    const char *names; /* each has a space before and after it */
    double worth;
};

static bool is_listed(const char *word, size_t length, const char *names)
{
    for (; names[1]; names = strchr(names + 1, ' '))
        if (strncasecmp(names + 1, word, length) == 0 && names[1 + length] == ' ')
            return true;
    return false;
}

/* Digits, perhaps a fraction, then one of the units, which end with a null one. */
static bool read_number(const char *text, const struct unit *unit, double *value)
{
    const char *end = text + strspn(text, DIGITS);
    if (end == text)
        return false;
    if (*end == '.')
        end += 1 + strspn(end + 1, DIGITS);
    end += strspn(end, " \t");
    while (unit->names && !is_listed(end, strlen(end), unit->names))
        unit++;
    *value = strtod(text, NULL) * unit->worth;
    return unit->names && !strchr(end, ' ');
}

static int parse(const char *text, const struct unit *units, double largest, const char *kind,
                 uint64_t *out, struct ob_error *error)
{
    double value = 0;
    if (strcasecmp(text, "unlimited") == 0) {
        *out = OB_UNLIMITED;
        return 0;
    }
    if (strcmp(text, "0") != 0 && !read_number(text, units, &value))
        return ob_fail(error, OB_ERR_INPUT, "'%s' is not %s", text, kind);
    if (value > largest)
        return ob_fail(error, OB_ERR_INPUT, "'%s' is too large", text);
    *out = (uint64_t)(value + 0.5);
    return 0;
}

int ob_parse_count(const char *text, uint64_t *count, struct ob_error *error)
{
    static const struct unit bare[] = {{"  ", 1}, {0}}, none[] = {{0}};
    /* A dot may have been meant to group thousands. */
    return parse(text, strchr(text, '.') ? none : bare, LARGEST_NUMBER,
                 "a whole number, such as 1000", count, error);
}

int ob_parse_size(const char *text, uint64_t *bytes, struct ob_error *error)
{
    static const struct unit units[] = {{" K KB KiB ", 0x1p10},
                                        {" M MB MiB ", 0x1p20},
                                        {" G GB GiB ", 0x1p30},
                                        {" T TB TiB ", 0x1p40},
                                        {0}};
    return parse(text, units, LARGEST_SIZE, "a size, such as 500M or 2G", bytes, error);
}

int ob_parse_time(const char *text, uint64_t *ms, struct ob_error *error)
{
    static const struct unit units[] = {{" ms ", 1},
                                        {"  s sec second seconds ", 1e3},
                                        {" m min minute minutes ", 60e3},
                                        {" h hour hours ", 3600e3},
                                        {" d day days ", 86400e3},
                                        {0}};
    return parse(text, units, LARGEST_NUMBER, "a time, such as 90s, 10m or 2h", ms, error);
}

int ob_parse_amount(const char *text, struct ob_amount *amount, struct ob_error *error)
{
    static const struct unit units[] = {{" % ", 1}, {0}};
    *amount = (struct ob_amount){0};
    if (!strchr(text, '%'))
        return ob_parse_size(text, &amount->bytes, error);
    double percent;
    if (strchr(text, '.') || !read_number(text, units, &percent) || percent < 1 || percent > 100)
        return ob_fail(error, OB_ERR_INPUT, "'%s' is not a whole share from 1%% to 100%%", text);
    amount->percent = (uint8_t)percent;
    return 0;
}

static bool add_devices(struct ob_device_choice *choice, const char *word, size_t length)
{
    static const struct {
        const char *names;
        uint8_t kinds;
    } groups[] = {{" all unlimited ", UINT8_MAX},
                  {" none ", 0},
                  {" gpu gpus ", 1 << OB_DEVICE_KIND_GPU},
                  {" accelerator accelerators ", 1 << OB_DEVICE_KIND_ACCELERATOR},
                  {" cpu cpus ", 1 << OB_DEVICE_KIND_CPU}};

    for (size_t i = 0; i < OB_COUNT_OF(groups); i++) {
        if (is_listed(word, length, groups[i].names)) {
            choice->kinds |= groups[i].kinds;
            return true;
        }
    }
    unsigned long number = strtoul(word, NULL, 10);
    if (strspn(word, DIGITS) != length || number >= 64)
        return false;
    choice->numbers |= UINT64_C(1) << number;
    return true;
}

int ob_parse_devices(const char *text, struct ob_device_choice *choice, struct ob_error *error)
{
    *choice = (struct ob_device_choice){0};
    for (size_t length; *(text += strspn(text, SEPARATORS)); text += length) {
        length = strcspn(text, SEPARATORS);
        if (!add_devices(choice, text, length))
            return ob_fail(error, OB_ERR_INPUT,
                           "'%.*s' is not a device's number (0 to 63), gpu, accelerator, cpu, all "
                           "or none",
                           (int)length, text);
    }
    return 0;
}
