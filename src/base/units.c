#include "base/units.h"

#include <stdio.h>

struct unit {
    const char *name;
    uint64_t worth;
};

/* The units come largest first, and the last is worth 1. */
static struct ob_units_text express(uint64_t value, const struct unit *unit)
{
    while (unit->worth > 1 && value < unit->worth)
        unit++;
    struct ob_units_text out;
    snprintf(out.text, sizeof(out.text), "%.4g %s", (double)value / (double)unit->worth,
             unit->name);
    return out;
}

struct ob_units_text ob_units_size(uint64_t bytes)
{
    static const struct unit units[] = {
        {"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {"bytes", 1}};
    return express(bytes, units);
}

struct ob_units_text ob_units_time(uint64_t ms)
{
    static const struct unit units[] = {{"h", 3600000}, {"min", 60000}, {"s", 1000}, {"ms", 1}};
    return express(ms, units);
}
