/* Sizes and times, in words for a user. */
#ifndef OB_BASE_UNITS_H
#define OB_BASE_UNITS_H

#include <stdint.h>

struct ob_units_text {
    char text[32];
};

/* Such as "1.5 GiB". */
struct ob_units_text ob_units_size(uint64_t bytes);
/* Such as "10 min". */
struct ob_units_text ob_units_time(uint64_t ms);

#endif
