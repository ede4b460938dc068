#include "gateway/sessions_private.h"

#include "base/clock.h"
#include "base/log.h"
#include "gateway/roster.h"

#include <errno.h>
#include <openssl/rand.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_SESSIONS = 1000, START_SECONDS = 50 };

static void answer(struct session *session, const struct ob_message *message)
{
    ob_timer_stop(&session->timer);
    ob_watch_close(session->owner->loop, &session->pipe);
    ob_buf_fini(&session->answer);
    session->reply->send(session->reply, message);
    session->reply = NULL;
}

void ob_sessions_refuse(struct session *session, enum ob_refusal_cause cause, const char *reason)
{
    ob_sessions_dismiss(session, OB_END_FAILED, reason);
    answer(session, OB_REFUSAL(.cause = cause, .reason = reason));
}

void ob_sessions_fail_start(struct session *session, const char *cause)
{
    struct ob_error error;
    ob_error_set(&error, "the session could not start: %s", cause);
    ob_sessions_refuse(session, OB_REFUSAL_CAUSE_FAILURE, error.text);
}

static void count_loads(struct ob_sessions *sessions, struct ob_rec_device *devices, size_t count)
{
    for (size_t i = 0; i < count; i++)
        devices[i].load = 0;
    struct session *session;
    for (size_t cursor = 0; (session = ob_map_next(&sessions->all, &cursor));) {
        if (session->phase != RUNNING)
            continue;
        struct ob_figures figures;
        ob_workers_read_figures(sessions->state->path, session->id, &figures);
        for (size_t i = 0; i < OB_MIN(count, OB_MAX_SERVER_DEVICES); i++)
            devices[i].load += figures.uses[i] != 0;
    }
}

static void remember_devices(struct ob_parcel *known, const struct ob_msg_welcome *offer)
{
    struct ob_parcel copy;
    if (ob_parcel_copy(&copy, OB_WELCOME(.devices = {offer->devices.items, offer->devices.count})))
        return;
    ob_parcel_fini(known);
    *known = copy;
}

static void welcome(struct session *session, struct ob_parcel *parcel)
{
    struct ob_sessions *sessions = session->owner;
    struct ob_msg_welcome *offer = &parcel->message.welcome;
    struct ob_rec_device *devices = ob_arena_copy(&parcel->arena, offer->devices.items,
                                                  offer->devices.count * sizeof(*devices));
    if (!devices) {
        ob_sessions_fail_start(session, "the server is out of memory");
        return;
    }
    count_loads(sessions, devices, offer->devices.count);
    offer->devices.items = devices;

    if (!session->recorded || !sessions->counts.devices.encoded.size)
        remember_devices(&sessions->counts.devices, offer);
    answer(session, &parcel->message);
    if (session->recorded) {
        sessions->counts.logins++;
        ob_sessions_attend(session);
    } else {
        ob_sessions_dismiss(session, OB_END_LEFT, "");
    }
}

static void take_answer(struct session *session)
{
    struct ob_parcel parcel = {0};
    const struct ob_message *message = &parcel.message;
    bool valid =
        !ob_parcel_init(&parcel, (struct ob_bytes){session->answer.data, session->answer.size});
    if (valid && message->type == OB_MSG_WELCOME)
        welcome(session, &parcel);
    else if (valid && message->type == OB_MSG_REFUSAL)
        ob_sessions_refuse(session, message->refusal.cause, message->refusal.reason);
    else
        ob_sessions_fail_start(session, "its worker's answer is malformed");
    ob_parcel_fini(&parcel);
}

static bool is_whole(const struct ob_buf *message)
{
    return message->size > OB_MAX_CALL_BYTES || (message->size >= OB_MESSAGE_PREFIX_BYTES &&
                                                 message->size >= ob_message_length(message->data));
}

void ob_sessions_read_answer(struct session *session)
{
    struct ob_watch *pipe = &session->pipe;
    while (!is_whole(&session->answer) && !session->answer.failed) {
        uint8_t piece[16 * OB_KIB];
        ssize_t got = read(pipe->fd, piece, sizeof(piece));
        if (got <= 0) {
            /* A worker that stops short is dying, and how it dies is the better answer. */
            if (got == 0 || errno != EAGAIN)
                ob_watch_close(session->owner->loop, pipe);
            return;
        }
        ob_buf_append(&session->answer, piece, got);
    }
    take_answer(session);
}

static void read_answer(struct ob_watch *pipe)
{
    ob_sessions_read_answer(OB_CONTAINER_OF(pipe, struct session, pipe));
}

static void start_took_too_long(struct ob_timer *timer)
{
    struct ob_error error;
    ob_error_set(&error, "the server's drivers did not answer within %d seconds", START_SECONDS);
    ob_sessions_fail_start(OB_CONTAINER_OF(timer, struct session, timer), error.text);
}

static int launch(struct ob_sessions *sessions, const struct ob_session_request *request,
                  struct session **launched, struct ob_error *error)
{
    struct ob_msg_worker_start start = {.version = request->version,
                                        .lease_ms = request->lease_ms,
                                        .cache_bytes = request->limits.cache_size,
                                        .quota = ob_limits_quota(&request->limits)};
    if (RAND_bytes(start.session, sizeof(start.session)) != 1)
        return ob_fail(error, OB_ERR_SYSTEM, "OpenSSL has no random numbers");
    if (request->label)
        memcpy(start.session, request->label, OB_LABEL_BYTES);
    struct session *session = ob_sessions_add(sessions, start.session, request->user);
    if (!session)
        return ob_fail_memory(error);

    char *cache = ob_limits_cache_path(sessions->state, request->user);
    bool has_sums = start.quota.objects != OB_UNLIMITED || start.quota.device_bytes != OB_UNLIMITED;
    char *tally = has_sums ? ob_limits_tally_path(sessions->state, request->user) : NULL;
    start.cache = cache;
    start.quota.tally = tally;
    int status =
        has_sums && !tally
            ? ob_fail(error, OB_ERR_SYSTEM, "cannot make room for the user's tally")
            : ob_workers_start(&sessions->workers, &start, sessions->private || !request->user,
                               &session->worker, &session->pipe.fd, error);
    free(cache);
    free(tally);
    if (status)
        ob_sessions_forget(session);
    else
        *launched = session;
    return status;
}

static int record_start(struct session *session, const struct ob_session_request *request,
                        struct ob_error *error)
{
    struct ob_session_record record = {.user = request->user,
                                       .program = request->program,
                                       .peer = request->peer,
                                       .worker = session->worker};
    memcpy(record.id, session->id, sizeof(record.id));
    int status = ob_store_add_session(session->owner->state->store, &record, error);
    session->recorded = !status;
    if (!status)
        ob_log(OB_LOG_INFO, "session %s started: %s from %s runs %s (worker %d)",
               ob_label_of(session->id).text, request->user, request->peer, request->program,
               (int)session->worker.pid);
    return status;
}

static void await_answer(struct session *session, const struct ob_session_request *request)
{
    struct ob_loop *loop = session->owner->loop;
    session->pipe.ready = read_answer;
    session->timer.expired = start_took_too_long;
    ob_timer_start(loop, &session->timer, START_SECONDS * OB_SECOND);

    struct ob_error error;
    int status = request->user ? record_start(session, request, &error) : 0;
    if (!status && !ob_watch_start(loop, &session->pipe))
        status = ob_fail_errno(&error, "cannot watch a worker");
    if (status == OB_ERR_DENIED) {
        ob_sessions_refuse(session, OB_REFUSAL_CAUSE_DENIED, error.text);
    } else if (status) {
        ob_log(OB_LOG_ERROR, "%s", error.text);
        ob_sessions_fail_start(session, error.text);
    }
}

void ob_sessions_start(struct ob_sessions *sessions, const struct ob_session_request *request,
                       struct ob_reply *reply)
{
    struct ob_error error;
    struct session *session = NULL;
    enum ob_refusal_cause cause = OB_REFUSAL_CAUSE_BUSY;
    if (sessions->stopped) {
        ob_error_set(&error, "the server is stopping");
    } else if (sessions->all.count >= MAX_SESSIONS) {
        ob_error_set(&error, "the server is at its limit of %d sessions", MAX_SESSIONS);
    } else if (launch(sessions, request, &session, &error)) {
        cause = OB_REFUSAL_CAUSE_FAILURE;
        ob_error_set(&error, "the session could not start: %s", error.text);
        ob_log(OB_LOG_ERROR, "%s", error.text);
    } else {
        session->reply = reply;
        await_answer(session, request);
        return;
    }
    reply->send(reply, OB_REFUSAL(.cause = cause, .reason = error.text));
}
