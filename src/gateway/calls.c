#include "gateway/calls.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "gateway/roster.h"
#include "gateway/users.h"
#include "gateway/workers.h"

#include <stdio.h>

enum { OLDEST_VERSION = 1, PROGRAM_NAME_BYTES = 256, LONGEST_SERVER_NAME = 271 };

struct call {
    struct ob_calls *calls;
    const char *peer;
    struct ob_reply *reply;
    bool cannot_wait; /* a refusal must come at once */
};

static void refuse(const struct call *call, enum ob_refusal_cause cause, const char *reason)
{
    call->reply->send(call->reply, OB_REFUSAL(.cause = cause, .reason = reason));
}

/* The caller may be a stranger, so the details go only to the log. */
static void fail(const struct call *call, const struct ob_error *error)
{
    ob_log(OB_LOG_ERROR, "%s", error->text);
    refuse(call, OB_REFUSAL_CAUSE_FAILURE, "the server cannot read its database; its log says why");
}

static void deny(const struct call *call, const char *user, const char *reason)
{
    if (!ob_throttle_count(call->calls->throttle, user, call->peer, ob_now()))
        refuse(call, OB_REFUSAL_CAUSE_DENIED, reason);
    else if (call->cannot_wait)
        refuse(call, OB_REFUSAL_CAUSE_BUSY, OB_THROTTLE_REASON);
    else
        ob_throttle_refuse(call->calls->throttle, call->reply);
}

/* False if the call has been refused. */
static bool admit(const struct call *call, const struct ob_rec_credentials *credentials)
{
    struct ob_error error;
    int status = ob_user_authenticate(call->calls->state->store, credentials, &error);
    if (status == OB_ERR_DENIED)
        deny(call, credentials->user, error.text);
    else if (status)
        fail(call, &error);
    return !status;
}

static void log_in(const struct call *call, const struct ob_msg_login *login)
{
    uint32_t version = OB_MIN(login->newest_version, OB_PROTOCOL_VERSION);
    if (version < OB_MAX(login->oldest_version, OLDEST_VERSION)) {
        struct ob_error error;
        ob_error_set(&error,
                     "the server speaks versions %d to %d of the protocol, and the client %u to "
                     "%u; update Outboard on the %s",
                     OLDEST_VERSION, OB_PROTOCOL_VERSION, login->oldest_version,
                     login->newest_version, version < OLDEST_VERSION ? "client" : "server");
        refuse(call, OB_REFUSAL_CAUSE_VERSION, error.text);
        return;
    }
    if (!admit(call, &login->credentials))
        return;

    char program[PROGRAM_NAME_BYTES];
    snprintf(program, sizeof(program), "%s", login->program);
    ob_text_tame(program);
    static const uint8_t no_label[OB_LABEL_BYTES];
    struct ob_session_request request = {
        .user = login->credentials.user,
        .program = program,
        .peer = call->peer,
        .label = memcmp(login->continues, no_label, OB_LABEL_BYTES) ? login->continues : NULL,
        .version = version,
        .lease_ms = OB_MIN(login->lease_ms, call->calls->config->max_lease_ms),
        .limits = ob_config_limits(call->calls->config, login->credentials.user,
                                   ob_company_of(call->calls->state)),
    };
    ob_admission_request(call->calls->admission, &request, call->reply);
}

/* Another user's session looks like one that never was. A null `user` owns them all. */
static int find_own(const struct call *call, const char *user, const uint8_t *id,
                    struct ob_arena *arena, struct ob_session_record **record,
                    struct ob_error *error)
{
    ob_sessions_refresh(call->calls->sessions, id);
    int status = ob_store_find_session(call->calls->state->store, id, arena, record, error);
    if (status || (*record && user && strcmp((*record)->user, user) != 0))
        *record = NULL;
    return status;
}

/* A client ends the log-ins that it did not need, and the sessions of processes that died. */
static enum ob_end end_by_client(const struct call *call, const uint8_t *id)
{
    struct ob_figures figures;
    ob_workers_read_figures(call->calls->state->path, id, &figures);
    return figures.connections ? OB_END_LEFT : OB_END_ABANDONED;
}

/* Its user has no token any more, but only they knew the session's id. */
static bool tell_of_revocation(const struct call *call, const char *user, const uint8_t *id)
{
    struct ob_arena arena = {0};
    struct ob_session_record *record;
    bool is_revoked =
        !ob_store_find_session(call->calls->state->store, id, &arena, &record, NULL) && record &&
        record->end == OB_END_REVOKED && strcmp(record->user, user) == 0;
    if (is_revoked)
        refuse(call, OB_REFUSAL_CAUSE_DENIED, record->reason);
    ob_arena_fini(&arena);
    return is_revoked;
}

static void report(const struct call *call, const struct ob_rec_credentials *credentials,
                   const uint8_t *id, bool end_it)
{
    if (tell_of_revocation(call, credentials->user, id) || !admit(call, credentials))
        return;

    struct ob_error error;
    struct ob_arena arena = {0};
    struct ob_session_record *record;
    int status = find_own(call, credentials->user, id, &arena, &record, &error);
    if (record && end_it) {
        ob_sessions_end(call->calls->sessions, id, end_by_client(call, id), "its user ended it");
        status = find_own(call, credentials->user, id, &arena, &record, &error);
    }
    if (status)
        fail(call, &error);
    else
        call->reply->send(
            call->reply,
            OB_SESSION_STATE(.fate = record ? record->fate : OB_FATE_ENDED,
                             .reason = record ? record->reason : "the server does not know it"));
    ob_arena_fini(&arena);
}

/* Sets *user to the only user whose sessions the caller may see, or to null for everyone's. False
 * if the call has been refused. */
static bool admit_observer(const struct call *call, const struct ob_rec_credentials *credentials,
                           const char **user)
{
    if (!admit(call, credentials))
        return false;
    struct ob_error error;
    int status = ob_store_check_admin(call->calls->state->store, credentials->user, &error);
    *user = status ? credentials->user : NULL;
    if (!status || status == OB_ERR_DENIED)
        return true;
    fail(call, &error);
    return false;
}

static void list_sessions(const struct call *call, const struct ob_msg_session_list *request)
{
    const char *user;
    if (!admit_observer(call, &request->credentials, &user))
        return;
    struct ob_error error;
    struct ob_arena arena = {0};
    struct ob_message roster = {.type = OB_MSG_SESSION_ROSTER};
    if (ob_roster_list(call->calls->state, user, &arena, &roster.session_roster, &error))
        fail(call, &error);
    else
        call->reply->send(call->reply, &roster);
    ob_arena_fini(&arena);
}

/* Whether that session is running, and the caller is its owner or an administrator. If not, the
 * call has been refused, in words that do not say which. */
static bool find_running(const struct call *call, const struct ob_rec_credentials *credentials,
                         const uint8_t *id)
{
    const char *user;
    if (!admit_observer(call, credentials, &user))
        return false;
    struct ob_error error;
    struct ob_arena arena = {0};
    struct ob_session_record *record;
    int status = find_own(call, user, id, &arena, &record, &error);
    bool found = record && !record->ended;
    if (status)
        fail(call, &error);
    else if (!found)
        refuse(call, OB_REFUSAL_CAUSE_FAILURE, "no such session is running");
    ob_arena_fini(&arena);
    return found;
}

static void kill_session(const struct call *call, const struct ob_msg_session_kill *request)
{
    if (!find_running(call, &request->credentials, request->session))
        return;
    struct ob_error reason;
    ob_error_set(&reason, "%s ended it with `outboard kill`", request->credentials.user);
    ob_sessions_end(call->calls->sessions, request->session, OB_END_KILLED, reason.text);
    call->reply->send(call->reply, OB_SESSION_STATE(.fate = OB_FATE_ENDED, .reason = reason.text));
}

/* The worker reports a move that makes no progress, so only the size of its memory bounds one. */
static void move_session(const struct call *call, const struct ob_msg_session_move *request)
{
    if (!find_running(call, &request->credentials, request->session))
        return;
    if (strlen(request->target) > LONGEST_SERVER_NAME)
        refuse(call, OB_REFUSAL_CAUSE_FAILURE, "no server has such a long name");
    else
        ob_sessions_ask(call->calls->sessions, request->session,
                        OB_MOVE_ORDER(.target = request->target, request->timeout_ms),
                        OB_MOVE_MOST_SECONDS * OB_SECOND, call->reply);
}

bool ob_calls_admit_admin(struct ob_calls *calls, const struct ob_rec_credentials *credentials,
                          const char *peer, struct ob_reply *reply)
{
    struct call call = {calls, peer, reply, .cannot_wait = true};
    const char *user;
    if (!admit_observer(&call, credentials, &user))
        return false;
    if (user)
        refuse(&call, OB_REFUSAL_CAUSE_DENIED, "only an administrator may do that");
    return !user;
}

bool ob_calls_answer(struct ob_calls *calls, const struct ob_message *message, const char *peer,
                     struct ob_reply *reply)
{
    struct call call = {calls, peer, reply, .cannot_wait = false};
    switch (message->type) {
    case OB_MSG_LOGIN:
        log_in(&call, &message->login);
        return true;
    case OB_MSG_SESSION_QUERY:
        report(&call, &message->session_query.credentials, message->session_query.session, false);
        return true;
    case OB_MSG_SESSION_END:
        report(&call, &message->session_end.credentials, message->session_end.session, true);
        return true;
    case OB_MSG_SESSION_LIST:
        list_sessions(&call, &message->session_list);
        return true;
    case OB_MSG_SESSION_KILL:
        kill_session(&call, &message->session_kill);
        return true;
    case OB_MSG_SESSION_MOVE:
        move_session(&call, &message->session_move);
        return true;
    default:
        return false;
    }
}
