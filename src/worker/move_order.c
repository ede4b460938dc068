/* Only the client decides how a move ends. If it falls silent, the user is told so, and the worker
 * goes on waiting for it. */
#include "worker/move_private.h"

#include "base/clock.h"
#include "base/thread.h"
#include "worker/control.h"

/* Beyond the move's own timeout, the client needs time to log in, or to clear up. */
#define GRACE (20 * OB_SECOND)

static struct {
    pthread_mutex_t lock; /* guards the rest */
    uint64_t move;
    uint64_t ticket; /* the gateway's, or 0 once it has its report */
    bool is_taken_up, is_watched;
    int64_t patience, deadline;
} order = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void report(const struct ob_rec_move_outcome *outcome)
{
    if (order.ticket)
        ob_control_tell(OB_MOVE_REPORT(.ticket = order.ticket, .outcome = *outcome));
    order.ticket = 0;
}

static void *watch(void *unused)
{
    pthread_mutex_lock(&order.lock);
    while (order.ticket && ob_now() < order.deadline) {
        pthread_mutex_unlock(&order.lock);
        ob_sleep(OB_SECOND);
        pthread_mutex_lock(&order.lock);
    }
    report(&(struct ob_rec_move_outcome){
        .failure = order.is_taken_up ? "the program has stopped answering; `outboard sessions` "
                                       "will show where the session ends up"
                                     : "the program does not answer"});
    order.is_watched = false;
    pthread_mutex_unlock(&order.lock);
    return unused;
}

/* Returns why not, or null. */
static const char *pass_on(struct ob_worker *worker, const struct ob_msg_move_order *wanted)
{
    if (order.ticket || order.is_taken_up || worker->move.stage == OB_MOVE_ARRIVING)
        return "it is being moved already";
    if (!ob_link_is_connected(worker->link))
        return "the program is not connected";
    if (!order.is_watched && ob_thread_start(NULL, "move", watch, NULL))
        return "the server cannot start a thread";
    order.is_watched = true;
    if (ob_link_send_now(worker->link,
                         OB_MOVE_WANTED(++order.move, wanted->target, wanted->timeout_ms)))
        return "the server is out of memory";
    order.ticket = wanted->ticket;
    order.patience = wanted->timeout_ms * OB_MILLISECOND + GRACE;
    order.deadline = ob_now() + order.patience;
    return NULL;
}

void ob_move_order(struct ob_worker *worker, const struct ob_msg_move_order *wanted)
{
    pthread_mutex_lock(&order.lock);
    const char *failure = pass_on(worker, wanted);
    pthread_mutex_unlock(&order.lock);
    if (failure)
        ob_control_tell(OB_MOVE_REPORT(.ticket = wanted->ticket, .outcome.failure = failure));
}

bool ob_order_take_up(uint64_t move)
{
    pthread_mutex_lock(&order.lock);
    bool is_current = order.ticket && order.move == move;
    order.is_taken_up |= is_current;
    pthread_mutex_unlock(&order.lock);
    return is_current;
}

void ob_order_note_progress(void)
{
    pthread_mutex_lock(&order.lock);
    order.deadline = ob_now() + order.patience;
    pthread_mutex_unlock(&order.lock);
}

void ob_order_close(uint64_t move, const struct ob_rec_move_outcome *outcome)
{
    pthread_mutex_lock(&order.lock);
    if (order.move == move) {
        report(outcome);
        order.is_taken_up = false;
    }
    pthread_mutex_unlock(&order.lock);
}
