/* Watches workers from outside, since a kernel on a CPU device can make its own worker lie. It ends
 * sessions that pass their user's limits on memory, processor time and disk, or that fall silent
 * while a kernel runs, and it shares the processors out between users.
 *
 * It has a thread, which sleeps while there is nothing to watch. Call these with the loop's lock.
 */
#ifndef OB_GATEWAY_WATCHDOG_H
#define OB_GATEWAY_WATCHDOG_H

#include "gateway/config.h"
#include "gateway/sessions.h"

struct ob_watchdog;

/* The arguments must outlive it. */
int ob_watchdog_create(struct ob_loop *loop, const struct ob_config *config, struct ob_state *state,
                       struct ob_sessions *sessions, struct ob_watchdog **watchdog,
                       struct ob_error *error);
/* Lets go of the loop's lock for a while. */
void ob_watchdog_destroy(struct ob_watchdog *watchdog);
/* A session has started, or the limits have changed. Harmless for null. */
void ob_watchdog_wake(struct ob_watchdog *watchdog);

#endif
