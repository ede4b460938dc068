/* What one user may take of a server. docs/limits.md describes each limit. */
#ifndef OB_GATEWAY_LIMITS_H
#define OB_GATEWAY_LIMITS_H

#include "gateway/state.h"
#include "wire/handover.h"
#include "wire/protocol.h"

/* A number of bytes, or else a share of all that there is. */
struct ob_amount {
    uint64_t bytes;
    uint8_t percent;
};

struct ob_device_choice {
    uint64_t numbers; /* a bit for each place in a welcome */
    uint8_t kinds;    /* and for each enum ob_device_kind */
};

/* Any number may be OB_UNLIMITED. Times are in milliseconds. */
struct ob_limits {
    struct ob_device_choice devices;
    /* For all of the user's sessions together: */
    struct ob_amount device_memory, host_memory;
    uint64_t sessions, objects, cache_size, disk_space;
    /* For one kernel, one build and one session: */
    uint64_t kernel_time, compile_time, cpu_time;
};

/* A server with one user has nobody to protect, so it limits little unless it is told to. */
enum ob_company { OB_COMPANY_ALONE, OB_COMPANY_SHARED };

/* If the database cannot say, it is taken to be shared. */
enum ob_company ob_company_of(const struct ob_state *state);
struct ob_limits ob_limits_built_in(enum ob_company company);
uint64_t ob_limits_host_memory(const struct ob_limits *limits);
/* The part that a worker keeps to by itself, less the tally's path. */
struct ob_rec_quota ob_limits_quota(const struct ob_limits *limits);
/* The file in which the user's workers add up what they hold, or null. The caller frees it. */
char *ob_limits_tally_path(const struct ob_state *state, const char *user);
/* The user's cache directory, or null for none. The caller frees it. */
char *ob_limits_cache_path(const struct ob_state *state, const char *user);

#endif
