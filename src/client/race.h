/* Overlapping attempts to reach a session's worker, each on a thread of its own.
 *
 * An attempt that began during an outage may stay stuck long after it, in TCP's back-off, a name
 * lookup or half a handshake. So a fresh one starts at short intervals, and the first to finish its
 * handshake wins. None shows the session's secret, so the worker's connection stays as it is. */
#ifndef OB_CLIENT_RACE_H
#define OB_CLIENT_RACE_H

#include "client/berth.h"
#include "wire/tls.h"

struct ob_race;

struct ob_outcome {
    /* 0; OB_ERR_LOST if the gateway says that the session is over; OB_ERR_DOWN if the machine says
     * that no server runs there; or another failure, which may pass. */
    int status;
    struct ob_tls *tls; /* on success; the caller's */
    enum ob_fate fate;  /* with OB_ERR_LOST */
    bool reached;       /* something took the connection */
    struct ob_error error;
};

/* Borrows the berth. Null if there is no memory. */
struct ob_race *ob_race_create(const struct ob_berth *berth);
/* Calls off the attempts that are under way, and waits for their threads. */
void ob_race_destroy(struct ob_race *race);

/* Starts attempts as they fall due, until one ends, or else until `deadline`, which is false. */
bool ob_race_await(struct ob_race *race, int64_t deadline, struct ob_outcome *outcome);

#endif
