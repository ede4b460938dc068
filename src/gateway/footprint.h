/* What workers take of the machine, as the system counts it. Nothing here asks a worker, or
 * follows a link that one has made. It may take long, so call it with no lock held. */
#ifndef OB_GATEWAY_FOOTPRINT_H
#define OB_GATEWAY_FOOTPRINT_H

#include "base/map.h"

#include <sys/types.h>

/* Of a worker and all that it has started. */
struct ob_footprint {
    uint64_t cpu_ms;
    uint64_t private_memory, shared_memory; /* resident or swapped, and not part of a disk's file */
};

/* `groups` leads from a worker's pid to its footprint, which this adds to. */
void ob_footprint_of_groups(const struct ob_map *groups);

/* Of the files that have no name and that a worker holds open. */
struct ob_nameless_files {
    uint64_t on_disk, in_memory;
};

struct ob_nameless_files ob_footprint_of_nameless(pid_t worker);

#define OB_FOOTPRINT_HUGE (UINT64_C(1) << 52)

/* Of a file or directory, or 0 if it is missing. Each entry counts as a block at least. A directory
 * that is too deep or cannot be read is taken to be huge. It stops counting beyond `enough`. */
uint64_t ob_footprint_on_disk(const char *path, uint64_t enough);

#endif
