/* What each of one user's sessions holds, in a file that their workers all map. So the sums need no
 * gateway, and no other user's worker can touch them. A worker owns its line by a lock, which the
 * system drops when it dies. */
#ifndef OB_WORKER_TALLY_H
#define OB_WORKER_TALLY_H

#include "base/error.h"

/* The columns: one for objects, and two for each device. */
enum { OB_TALLY_DEVICES = 64, OB_TALLY_OBJECTS = 0 };
#define OB_TALLY_CLAIMED(device) (1 + 2 * ((device) % OB_TALLY_DEVICES))
#define OB_TALLY_PROMISED(device) (OB_TALLY_CLAIMED(device) + 1)

/* Zeroed memory is a tally that nobody else writes in. */
struct ob_tally {
    struct ob_tally_file *file;
    int fd;
    uint32_t line;
};

int ob_tally_open(struct ob_tally *tally, const char *path, struct ob_error *error);
void ob_tally_close(struct ob_tally *tally);

/* Of two sessions that each write and then add up, at least one sees the other's figure. */
void ob_tally_write(struct ob_tally *tally, unsigned column, uint64_t value);
/* The other sessions' total. It may include workers that have died since the last sweep. */
uint64_t ob_tally_others(const struct ob_tally *tally, unsigned column);
/* Clears the lines of workers that have died. */
void ob_tally_sweep(struct ob_tally *tally);

#endif
