/* Stands between a log-in and its worker. It holds each user to their number of sessions, and lets
 * only a few workers start at once. The rest wait, and users take turns. */
#ifndef OB_GATEWAY_ADMISSION_H
#define OB_GATEWAY_ADMISSION_H

#include "gateway/watchdog.h"

/* The pointers are borrowed. */
struct ob_admission {
    struct ob_loop *loop;
    struct ob_store *store;
    struct ob_sessions *sessions;
    struct ob_watchdog *watchdog; /* hears of each start; its owner sets it, if there is one */
    struct ob_list surplus, waiting, starting; /* log-ins, oldest first */
    struct ob_timer next_look;
    size_t most_starting;
    bool stopped;
};

void ob_admission_init(struct ob_admission *admission, struct ob_loop *loop, struct ob_store *store,
                       struct ob_sessions *sessions);
/* Refuses those that wait. Call it before ob_sessions_stop(), which refuses the rest. */
void ob_admission_stop(struct ob_admission *admission);

/* As ob_sessions_start(), for a request that has a user. */
void ob_admission_request(struct ob_admission *admission, const struct ob_session_request *request,
                          struct ob_reply *reply);

#endif
