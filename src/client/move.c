#include "client/move.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/swap.h"
#include "base/thread.h"
#include "client/destination.h"
#include "client/gateway.h"
#include "client/run_directory.h"
#include "wire/piece.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define FAREWELL_TIME (5 * OB_SECOND)
#define EXCHANGE_PAUSE (100 * OB_MICROSECOND)

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed; /* set up by the first move */
    struct ob_list running;
    bool has_begun, is_stopped;
} moves = {.lock = PTHREAD_MUTEX_INITIALIZER, .running = {&moves.running, &moves.running}};

void ob_moves_lock(void)
{
    pthread_mutex_lock(&moves.lock);
}

void ob_moves_unlock(void)
{
    pthread_mutex_unlock(&moves.lock);
}

void ob_moves_after_fork(void)
{
    pthread_mutex_init(&moves.lock, NULL);
    ob_list_init(&moves.running);
    moves.has_begun = false;
}

static bool has_finished_round(const struct ob_move *move)
{
    return move->is_round_over && !move->untaken;
}

void ob_move_note_progress(struct ob_move *move)
{
    move->progressed_at = ob_now();
    if (has_finished_round(move))
        pthread_cond_broadcast(&moves.changed);
}

void ob_move_fail(struct ob_move *move, const char *format, ...)
{
    if (move->has_failed)
        return;
    move->has_failed = true;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(move->failure.text, sizeof(move->failure.text), format, arguments);
    va_end(arguments);
    if (!*move->failure.text)
        ob_error_set(&move->failure, "no reason was given");
    pthread_cond_broadcast(&moves.changed);
}

void ob_move_drop(struct ob_move *move)
{
    if (--move->references)
        return;
    ob_pieces_free(&move->spares, NULL);
    free(move);
}

static void time_out(struct ob_move *move)
{
    double seconds = (double)move->timeout / OB_SECOND;
    if (move->held_at && !move->settled_at && ob_link_is_connected(move->session->link))
        ob_move_fail(move, "its queued work did not finish within %g s", seconds);
    else
        ob_move_fail(move, "the move made no progress for %g s", seconds);
}

/* False once the move has failed. This and the functions below reach_target() need the lock. */
static bool await_round(struct ob_move *move)
{
    move->progressed_at = ob_now();
    while (!move->has_failed && !has_finished_round(move)) {
        if (ob_now() >= move->progressed_at + move->timeout)
            time_out(move);
        else
            ob_cond_wait(&moves.changed, &moves.lock, move->progressed_at + move->timeout);
    }
    return !move->has_failed;
}

static int open_standby(const struct ob_move *move, struct ob_session **out, struct ob_error *error)
{
    const struct ob_session *session = move->session;
    struct ob_server server;
    struct ob_parcel parcel;
    int status = ob_destination_find(move->target, &session->berth.server, session->berth.id,
                                     &server, error);
    if (!status)
        status = ob_gateway_login(&server, program_invocation_short_name, session->berth.id,
                                  &parcel, error);
    if (status)
        return status;

    const struct ob_msg_welcome *welcome = &parcel.message.welcome;
    ob_run_note_move(&server, welcome->session);
    status = ob_session_open_standby(&server, welcome, out, error);
    if (status && !ob_gateway_end(&server, welcome->session, &(struct ob_error){0}))
        ob_run_finish_move(welcome->session);
    ob_parcel_fini(&parcel);
    return status;
}

static void reach_target(struct ob_move *move)
{
    struct ob_session *standby;
    struct ob_error error;
    int status = open_standby(move, &standby, &error);
    ob_moves_lock();
    if (status) {
        ob_move_fail(move, "%s", error.text);
    } else {
        move->standby = standby;
        standby->move = move;
        ob_link_add_pending(standby->link, 1);
        if (ob_session_fate(standby) != OB_FATE_RUNNING)
            ob_move_fail(move, "it ended the new session at once");
    }
    ob_moves_unlock();
}

static bool run_round(struct ob_move *move, const struct ob_message *request)
{
    move->is_round_over = false;
    if (!move->has_failed && ob_link_send_now(move->session->link, request) == OB_ERR_MEMORY)
        ob_move_fail(move, "the program ran out of memory");
    return await_round(move);
}

/* No hook of either session is running, and neither is dialling. */
static void exchange_workers(void *argument)
{
    struct ob_move *move = argument;
    struct ob_session *a = move->session, *b = move->standby;
    move->is_committed = true;
    OB_SWAP(a->berth, b->berth);

    pthread_mutex_lock(&a->lock);
    a->has_cache = b->has_cache;
    OB_SWAP(a->cached, b->cached);
    pthread_mutex_unlock(&a->lock);
}

/* The one point at which the session changes servers. A hook may be waiting for our lock. */
static bool commit(struct ob_move *move)
{
    struct ob_link *link = move->session->link;
    while (!move->has_failed &&
           !ob_link_exchange(link, move->standby->link, exchange_workers, move)) {
        ob_moves_unlock();
        ob_sleep(EXCHANGE_PAUSE);
        ob_moves_lock();
        if (ob_now() >= move->progressed_at + move->timeout)
            time_out(move);
    }
    return move->is_committed;
}

/* Ends the hold, with the word that lets one of the workers take the program's commands. */
static void go_on(struct ob_move *move)
{
    struct ob_link *link = move->session->link;
    int err = ob_link_send_now(link, move->is_committed ? OB_MOVE_COMMIT()
                                                        : OB_MOVE_CANCEL(.move = move->number));
    if (err)
        ob_link_close(link, err);
    ob_link_release(link);
}

static void carry_over(struct ob_move *move, struct ob_rec_move_outcome *outcome)
{
    const struct ob_session *session = move->session;
    if (run_round(move, OB_MOVE_OUTLINE(move->number, .opencl = session->api == OB_API_OPENCL,
                                        .cuda = session->api == OB_API_CUDA))) {
        move->held_at = ob_now();
        ob_link_hold(session->link);
        if (run_round(move, OB_MOVE_PAUSE()))
            commit(move);
    }
    go_on(move);
    if (!move->is_committed)
        return;
    outcome->pause_us = (uint64_t)(ob_now() - move->held_at) / OB_MICROSECOND;
    outcome->wait_us = (uint64_t)OB_MAX(move->settled_at - move->held_at, 0) / OB_MICROSECOND;
    outcome->bytes = move->bytes;
}

/* Whatever becomes of the session now, the source must not keep it. It exits once it has passed the
 * outcome on. */
static void leave_source(struct ob_move *move, struct ob_rec_move_outcome outcome)
{
    int64_t deadline = ob_now() + move->timeout;
    while (!move->has_arrived && !move->has_failed &&
           ob_cond_wait(&moves.changed, &moves.lock, deadline))
        continue;
    bool is_lost = ob_session_fate(move->session) != OB_FATE_RUNNING;
    outcome.failure = is_lost ? "it failed as it took over, and the session is lost" : "";
    move->session->move = NULL;
    ob_link_send_now(move->standby->link, OB_MOVE_END(move->number, outcome));

    deadline = ob_now() + FAREWELL_TIME;
    while (!is_lost && !move->has_left && ob_cond_wait(&moves.changed, &moves.lock, deadline))
        continue;
}

/* Drops the lock meanwhile. */
static void close_standby(struct ob_move *move)
{
    struct ob_session *standby = move->standby;
    if (!standby)
        return;
    struct ob_server server = standby->berth.server;
    uint8_t id[OB_SESSION_ID_BYTES];
    memcpy(id, standby->berth.id, sizeof(id));
    bool is_gone = move->has_left;
    standby->move = NULL;
    move->standby = NULL;

    ob_moves_unlock();
    ob_session_close(standby);
    if (is_gone || !ob_gateway_end(&server, id, &(struct ob_error){0}))
        ob_run_finish_move(id);
    ob_moves_lock();
}

static void *run(void *argument)
{
    struct ob_move *move = argument;
    struct ob_session *session = move->session;
    struct ob_rec_move_outcome outcome = {0};
    ob_link_add_pending(session->link, 1);
    reach_target(move);

    ob_moves_lock();
    carry_over(move, &outcome);
    if (move->is_committed) {
        ob_log(OB_LOG_INFO, "%s: the session has moved to %s", move->standby->berth.server.name,
               move->target);
        leave_source(move, outcome);
    }
    close_standby(move);
    if (!move->is_committed) {
        session->move = NULL;
        ob_link_send_now(session->link,
                         OB_MOVE_END(move->number, .outcome.failure = move->failure.text));
    }
    ob_link_add_pending(session->link, -1);
    ob_list_remove(&move->node);
    pthread_cond_broadcast(&moves.changed);
    ob_move_drop(move);
    ob_moves_unlock();
    return NULL;
}

/* Returns why not, or null. */
static const char *start(struct ob_session *session, const struct ob_msg_move_wanted *wanted)
{
    if (session->move || session->is_standby)
        return "it is being moved already";
    if (moves.is_stopped || session->leaving)
        return "the program is ending";
    if (!session->is_movable)
        return "it is not a program's session";
    if (!moves.has_begun)
        ob_cond_init(&moves.changed);
    moves.has_begun = true;

    struct ob_move *move = malloc(sizeof(*move));
    if (!move)
        return "the program ran out of memory";
    *move = (struct ob_move){.session = session,
                             .number = wanted->move,
                             .timeout = wanted->timeout_ms * OB_MILLISECOND,
                             .references = 1};
    snprintf(move->target, sizeof(move->target), "%s", wanted->target);
    ob_list_init(&move->spares);
    if (ob_thread_start(NULL, "outboard-move", run, move)) {
        free(move);
        return "the program cannot start a thread";
    }
    ob_list_append(&moves.running, &move->node);
    session->move = move;
    return NULL;
}

int ob_move_start(struct ob_session *session, const struct ob_msg_move_wanted *wanted)
{
    ob_moves_lock();
    const char *failure = start(session, wanted);
    ob_moves_unlock();
    if (!failure)
        return 0;
    return ob_link_send_now(session->link, OB_MOVE_END(wanted->move, .outcome.failure = failure));
}

/* Of that session, or of all if it is null. Returns whether there are any. */
static bool call_off(const struct ob_session *session)
{
    bool any = false;
    OB_LIST_FOR_EACH (node, &moves.running) {
        struct ob_move *move = OB_CONTAINER_OF(node, struct ob_move, node);
        if (!session || move->session == session) {
            ob_move_fail(move, "the program is ending");
            any = true;
        }
    }
    return any;
}

void ob_move_forget(struct ob_session *session)
{
    ob_moves_lock();
    session->is_movable = false;
    while (call_off(session))
        ob_cond_wait(&moves.changed, &moves.lock, OB_NEVER);
    ob_moves_unlock();
}

void ob_moves_stop(void)
{
    int64_t deadline = ob_now() + FAREWELL_TIME;
    ob_moves_lock();
    bool is_first = !moves.is_stopped;
    moves.is_stopped = true;
    while (is_first && call_off(NULL) && ob_cond_wait(&moves.changed, &moves.lock, deadline))
        continue;
    ob_moves_unlock();
}

void ob_session_allow_moves(struct ob_session *session, enum ob_api api)
{
    ob_moves_lock();
    session->api = api;
    session->is_movable = true;
    ob_moves_unlock();
}

struct ob_server ob_session_server(struct ob_session *session)
{
    ob_moves_lock();
    struct ob_server server = session->berth.server;
    ob_moves_unlock();
    return server;
}
