#include "gateway/limits.h"

#include "base/file.h"
#include "base/paths.h"

#include <stdlib.h>
#include <unistd.h>

#define GIB (UINT64_C(1) << 30)
enum { MINUTE_MS = 60 * 1000 };

enum ob_company ob_company_of(const struct ob_state *state)
{
    int64_t users;
    return ob_store_count_users(state->store, &users, NULL) || users > 1 ? OB_COMPANY_SHARED
                                                                         : OB_COMPANY_ALONE;
}

struct ob_limits ob_limits_built_in(enum ob_company company)
{
    struct ob_limits limits = {
        .devices = {UINT64_MAX, UINT8_MAX},
        .device_memory = {OB_UNLIMITED, 0},
        .host_memory = {OB_UNLIMITED, 0},
        .sessions = OB_UNLIMITED,
        .objects = OB_UNLIMITED,
        .cache_size = GIB,
        .disk_space = OB_UNLIMITED,
        .kernel_time = OB_UNLIMITED,
        .compile_time = OB_UNLIMITED,
        .cpu_time = OB_UNLIMITED,
    };
    if (company == OB_COMPANY_SHARED) {
        limits.device_memory = (struct ob_amount){.percent = 50};
        limits.host_memory = (struct ob_amount){.percent = 75};
        limits.sessions = 256;
        limits.objects = 1000000;
        limits.disk_space = 4 * GIB;
        limits.kernel_time = limits.compile_time = UINT64_C(10) * MINUTE_MS;
    }
    return limits;
}

uint64_t ob_limits_host_memory(const struct ob_limits *limits)
{
    if (!limits->host_memory.percent)
        return limits->host_memory.bytes;
    uint64_t all = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    return all / 100 * limits->host_memory.percent;
}

struct ob_rec_quota ob_limits_quota(const struct ob_limits *limits)
{
    return (struct ob_rec_quota){
        .device_numbers = limits->devices.numbers,
        .device_kinds = limits->devices.kinds,
        .device_bytes = limits->device_memory.bytes,
        .device_percent = limits->device_memory.percent,
        .objects = limits->objects,
        .kernel_ms = limits->kernel_time,
        .compile_ms = limits->compile_time,
        .unread_bytes = ob_limits_host_memory(limits) / 4,
    };
}

char *ob_limits_tally_path(const struct ob_state *state, const char *user)
{
    char *directory = ob_format("%s/tallies-1", state->path);
    char *path = directory && !ob_directory_create(directory, NULL)
                     ? ob_format("%s/%s", directory, user)
                     : NULL;
    free(directory);
    return path;
}

/* A private server's one user has no link to spare, and its workers find a cache for the drivers.
 */
char *ob_limits_cache_path(const struct ob_state *state, const char *user)
{
    char *caches = user && state->use != OB_STATE_PRIVATE ? ob_path_user(OB_USER_CACHE) : NULL;
    char *cache = caches ? ob_format("%s/users/%s", caches, user) : NULL;
    free(caches);
    return cache;
}
