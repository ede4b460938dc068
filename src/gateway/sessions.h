/* The sessions whose workers are alive, from log-in to the record of how each ended. */
#ifndef OB_GATEWAY_SESSIONS_H
#define OB_GATEWAY_SESSIONS_H

#include "gateway/channel.h"
#include "gateway/limits.h"
#include "gateway/state.h"

struct ob_sessions;

struct ob_sessions_counts {
    time_t since; /* when the gateway started */
    uint64_t logins, ends[OB_END_COUNT];
    struct ob_parcel devices; /* the first worker's `welcome`, with only its devices; or empty */
};

struct ob_session_request {
    /* With no user, the worker only reports its devices, and no session is recorded. */
    const char *user, *program, *peer;
    const uint8_t *label; /* what its id starts with, or null */
    uint32_t version, lease_ms;
    struct ob_limits limits;
};

/* Takes over the workers that an earlier gateway left running. */
int ob_sessions_create(struct ob_loop *loop, struct ob_state *state, struct ob_sessions **sessions,
                       struct ob_error *error);
/* Refuses all log-ins, those in progress too. A private server's running sessions end as well. */
void ob_sessions_stop(struct ob_sessions *sessions);
void ob_sessions_destroy(struct ob_sessions *sessions);

/* Starts a worker. The answer is a `welcome` or a `refusal`. */
void ob_sessions_start(struct ob_sessions *sessions, const struct ob_session_request *request,
                       struct ob_reply *reply);
/* Gives a copy of a client's socket to that session's worker, if there is one. */
void ob_sessions_connect(struct ob_sessions *sessions, const uint8_t *id, int fd);
/* Does nothing unless that session is starting or running. */
void ob_sessions_end(struct ob_sessions *sessions, const uint8_t *id, enum ob_end end,
                     const char *reason);
/* As ob_channel_ask(), of that session's worker. */
void ob_sessions_ask(struct ob_sessions *sessions, const uint8_t *id,
                     const struct ob_message *question, int64_t patience, struct ob_reply *reply);
/* The processor time that its worker has used so far, or 0. */
int64_t ob_sessions_cpu_time(struct ob_sessions *sessions, const uint8_t *id);
const struct ob_sessions_counts *ob_sessions_counts(const struct ob_sessions *sessions);

/* Records the end of the workers that are our children. For SIGCHLD. */
void ob_sessions_reap(struct ob_sessions *sessions);
/* Brings the store's record of that session up to date. */
void ob_sessions_refresh(struct ob_sessions *sessions, const uint8_t *id);

#endif
