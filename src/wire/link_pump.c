/* A thread that waits does the link's I/O itself, which spares each round trip two thread switches.
 * Other waiters sleep until it has run a hook or leaves. When nobody waits, the keeper stands in.
 */
#include "wire/link_private.h"

#include "base/clock.h"
#include "base/thread.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#define SPIN_TIME (200 * OB_MICROSECOND)
enum { MOST_SPINS_SKIPPED = 255 };

void ob_link_interrupt_pump(struct ob_link *link)
{
    if (link->pump_asleep)
        eventfd_write(link->wake_fd, 1);
    link->pump_asleep = false;
}

static void wake_sleepers(struct ob_link *link)
{
    if (link->sleepers)
        pthread_cond_broadcast(&link->changed);
}

static bool has_work(const struct ob_link *link)
{
    return !ob_list_empty(&link->done) || ob_link_can_write_bulk(link) ||
           (link->closed || link->disowned) != link->finished;
}

void ob_link_hand_on(struct ob_link *link)
{
    if (link->pumping) {
        if (has_work(link) || link->out.blocked != link->pump_awaits_room)
            ob_link_interrupt_pump(link);
    } else if (link->sleepers) {
        wake_sleepers(link);
    } else if (link->config.is_client) {
        ob_link_watch_socket(link);
        if (has_work(link) || link->input_left)
            ob_link_wake_keeper(link, 0);
    }
}

void ob_link_begin_hooks(struct ob_link *link)
{
    link->in_hook = true;
    ob_link_unlock(link);
}

void ob_link_end_hooks(struct ob_link *link)
{
    if (link->config.drained && !link->closed)
        link->config.drained(link->config.context);
    pthread_mutex_lock(&link->lock);
    link->in_hook = false;
    wake_sleepers(link);
}

static bool run_due_hooks(struct ob_link *link)
{
    struct ob_list *node = ob_list_pop(&link->done);
    if (node) {
        struct ob_bulk *bulk = OB_CONTAINER_OF(node, struct ob_bulk, node);
        if (bulk->is_sending && !bulk->is_lent &&
            ob_journal_keep(&link->out.journal, bulk->channel))
            ob_link_fail(link, OB_ERR_MEMORY);
        ob_link_begin_hooks(link);
        bulk->done(bulk, bulk->status);
        ob_link_end_hooks(link);
        return true;
    }
    if (link->closed == link->finished)
        return false;
    if (link->config.closed) {
        int status = link->close_status;
        ob_link_begin_hooks(link);
        link->config.closed(link->config.context, status);
        ob_link_end_hooks(link);
    }
    link->finished = true;
    ob_link_wake_keeper(link, 0);
    wake_sleepers(link);
    return true;
}

/* Mutexes are unfair: a long transfer would otherwise keep every other thread out until its end. */
static void let_others_in(struct ob_link *link)
{
    if (!link->contenders)
        return;
    ob_link_unlock(link);
    for (int tries = 0; link->contenders && tries < 100; tries++)
        sched_yield();
    pthread_mutex_lock(&link->lock);
}

static void note_frame(struct ob_link *link)
{
    /* A ping is what a peer sends when it does not hear us. */
    if (link->has_heard || link->in.header.kind == OB_FRAME_KIND_PING)
        return;
    link->has_heard = true;
    if (link->config.recovered)
        link->config.recovered(link->config.context);
}

/* A little of everything. False if there was nothing to do. */
static bool step(struct ob_link *link)
{
    if (link->disowned)
        ob_link_fail(link, OB_ERR_SYSTEM);
    bool progress = ob_link_read_frame(link);
    if (progress)
        note_frame(link);
    link->input_left = progress && link->tls && ob_tls_has_input(link->tls);
    while (run_due_hooks(link))
        progress = true;
    ob_link_write_messages(link);
    if (ob_link_write_bulk_frame(link)) {
        progress = true;
        if (link->tls)
            ob_tls_expect_input(link->tls);
    }
    if (progress)
        let_others_in(link);
    return progress || has_work(link);
}

static void assume_socket_ready(struct ob_link *link)
{
    link->out.blocked = false;
    if (link->tls)
        ob_tls_expect_input(link->tls);
}

/* Waking an idle processor takes as long as a short command does, so it pays to look for the answer
 * a little before sleeping. Where that fails, as on a distant link or a busy machine, it is tried
 * ever more rarely. */
static bool spin_for_input(struct ob_link *link, struct pollfd watched[2])
{
    if (link->spins_to_skip) {
        link->spins_to_skip--;
        return false;
    }
    int64_t until = ob_now() + SPIN_TIME;
    bool ready = false, in_time = true;
    while (in_time && !(ready = poll(watched, 2, 0))) {
        sched_yield();
        in_time = ob_now() < until;
    }
    link->spin_backoff =
        ready ? link->spin_backoff * 3 / 4 : OB_MIN(2 * link->spin_backoff + 1, MOST_SPINS_SKIPPED);
    link->spins_to_skip = ready ? 0 : link->spin_backoff;
    return ready;
}

static void sleep_on_socket(struct ob_link *link, int64_t deadline)
{
    link->pump_asleep = true;
    link->pump_awaits_room = link->out.blocked;
    struct pollfd watched[] = {
        {.fd = link->wake_fd, .events = POLLIN},
        {.fd = link->socket_fd, .events = POLLIN | (link->out.blocked ? POLLOUT : 0)},
    };
    ob_link_watch_socket(link);
    ob_link_unlock(link);
    if (!spin_for_input(link, watched))
        poll(watched, OB_COUNT_OF(watched), ob_poll_timeout(deadline));
    if (watched[0].revents)
        eventfd_read(link->wake_fd, &(eventfd_t){0});
    pthread_mutex_lock(&link->lock);

    link->pump_asleep = false;
    if (watched[1].revents & ~POLLIN)
        link->out.blocked = false;
    if (link->tls && watched[1].revents & ~POLLOUT) {
        ob_tls_expect_input(link->tls);
        ob_link_start_ticking(link); /* on a slow link, a frame's header may be long in coming */
    }
}

static void stop_pumping(struct ob_link *link)
{
    link->pumping = false;
    ob_link_hand_on(link);
}

void ob_link_pump_what_is_there(struct ob_link *link)
{
    if (link->pumping)
        return;
    link->pumping = true;
    assume_socket_ready(link);
    while (step(link))
        continue;
    stop_pumping(link);
}

void ob_link_poll(struct ob_link *link)
{
    if (!ob_link_lock(link))
        return;
    ob_link_write_messages(link);
    ob_link_pump_what_is_there(link);
    ob_link_hand_on(link);
    ob_link_unlock(link);
}

struct condition {
    bool (*ready)(void *argument);
    void *argument;
    int64_t deadline;
};

/* 0, an error, or -1 to go on waiting. */
static int outcome(const struct ob_link *link, const struct condition *condition)
{
    if (condition->ready(condition->argument))
        return 0;
    if (link->finished)
        return OB_ERR_LOST;
    return condition->deadline != OB_NEVER && ob_now() >= condition->deadline ? OB_ERR_NETWORK : -1;
}

static int pump_until(struct ob_link *link, const struct condition *condition)
{
    int status = -1;
    link->pumping = true;
    while (status < 0) {
        bool progress = step(link);
        status = outcome(link, condition);
        if (status < 0 && !progress)
            sleep_on_socket(link, condition->deadline);
    }
    link->pumping = false;
    return status;
}

static void sleep_on_pump(struct ob_link *link, int64_t deadline)
{
    ob_link_hand_on(link);
    link->sleepers++;
    ob_cond_wait(&link->changed, &link->lock, deadline);
    link->sleepers--;
}

static int wait_for(struct ob_link *link, const struct condition *condition)
{
    if (!ob_link_lock(link))
        return condition->ready(condition->argument) ? 0 : OB_ERR_LOST;
    /* A thread cancelled while pumping would leave every other one asleep for ever. */
    int cancel_state, status;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    link->waiters++;
    ob_link_write_messages(link);
    if (link->config.is_client)
        ob_link_start_ticking(link);

    while ((status = outcome(link, condition)) < 0 && link->pumping)
        sleep_on_pump(link, condition->deadline);
    if (status < 0)
        status = pump_until(link, condition);

    link->waiters--;
    if (!link->config.is_client)
        ob_link_start_ticking(link);
    ob_link_hand_on(link);
    ob_link_unlock(link);
    pthread_setcancelstate(cancel_state, NULL);
    return status;
}

int ob_link_wait(struct ob_link *link, bool (*ready)(void *argument), void *argument)
{
    return wait_for(link, &(struct condition){ready, argument, OB_NEVER});
}

static bool has_room(void *link)
{
    return ob_link_has_room(link) && !ob_link_is_closed(link);
}

int ob_link_wait_room(struct ob_link *link)
{
    return has_room(link) ? 0 : ob_link_wait(link, has_room, link);
}

static bool is_written_or_cut(void *link)
{
    return !ob_link_is_connected(link) || ob_link_is_written(link);
}

void ob_link_wait_written(struct ob_link *link, int64_t deadline)
{
    wait_for(link, &(struct condition){is_written_or_cut, link, deadline});
}

void ob_link_wake(struct ob_link *link)
{
    if (!ob_link_lock(link))
        return;
    wake_sleepers(link);
    ob_link_interrupt_pump(link);
    ob_link_unlock(link);
}
