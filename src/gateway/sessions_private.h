/* The inside of a gateway's sessions, shared by its files:
 *
 *   sessions.c        their ends, and their passing from one gateway to the next
 *   sessions_start.c  from a log-in to its welcome
 *   sessions_talk.c   the messages of the control channel */
#ifndef OB_GATEWAY_SESSIONS_PRIVATE_H
#define OB_GATEWAY_SESSIONS_PRIVATE_H

#include "base/map.h"
#include "gateway/sessions.h"
#include "gateway/users.h"
#include "gateway/workers.h"

struct ob_sessions {
    struct ob_loop *loop;
    struct ob_state *state;
    struct ob_workers workers;
    struct ob_map all; /* of struct session */
    struct ob_sessions_counts counts;
    bool private, stopped;
};

struct session {
    struct ob_sessions *owner;
    uint8_t id[OB_SESSION_ID_BYTES];
    char user[OB_USER_NAME_MAX + 1]; /* empty for a worker that only reports its devices */
    struct ob_process worker;
    enum { STARTING, RUNNING, ENDING } phase;
    bool recorded;
    bool adopted;     /* an earlier gateway started it, so it sends us no SIGCHLD */
    int64_t cpu_time; /* as last seen */
    struct ob_channel channel;
    struct ob_timer timer; /* the limit on starting, or the next look at the worker */

    /* While it is starting: */
    struct ob_reply *reply;
    struct ob_watch pipe;
    struct ob_buf answer;
};

/* sessions.c */
struct session *ob_sessions_find(struct ob_sessions *sessions, const uint8_t *id);
/* Null if memory runs out. `user` may be null. */
struct session *ob_sessions_add(struct ob_sessions *sessions, const uint8_t *id, const char *user);
void ob_sessions_forget(struct session *session);
/* Kills the worker, and records why. The struct lasts until the worker is gone. */
void ob_sessions_dismiss(struct session *session, enum ob_end end, const char *reason);
/* It is running: keeps its channel open from now on. */
void ob_sessions_attend(struct session *session);

/* sessions_start.c. Takes in what the worker has written of its answer. */
void ob_sessions_read_answer(struct session *session);
/* For a session that is starting: dismisses it, and refuses its log-in. */
void ob_sessions_refuse(struct session *session, enum ob_refusal_cause cause, const char *reason);
void ob_sessions_fail_start(struct session *session, const char *cause);

/* sessions_talk.c */
void ob_sessions_open_channel(struct session *session);
void ob_sessions_hear(struct ob_channel *channel, const struct ob_message *message);

#endif
