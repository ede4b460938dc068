/* The link's own thread. It wakes only when something is under way, so an idle link is free. */
#include "wire/link_private.h"

#include "base/clock.h"
#include "wire/socket.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

/* How long a message may wait for company. The delay grows while the timer finds that the sender
 * has flushed for itself, as a worker always does. */
#define LEAST_FLUSH_DELAY (250 * OB_MICROSECOND)
#define CLIENT_FLUSH_DELAY (2 * OB_MILLISECOND)
#define WORKER_FLUSH_DELAY (20 * OB_MILLISECOND)
#define TICK (200 * OB_MILLISECOND)
#define LONGEST_ROUND_TRIP (2 * OB_SECOND)
/* A relay that we do not know of notices a vanished client only if it has something to deliver. */
#define LONGEST_WORKER_SILENCE (60 * OB_SECOND)
enum { LEAST_SILENT_TICKS = 3, DESERTED_TICKS = 25 };

void ob_link_wake_keeper(struct ob_link *link, int64_t when)
{
    if (when >= link->timer_at)
        return;
    link->timer_at = when;
    /* A time of zero would disarm the timer. */
    struct itimerspec setting = {.it_value = ob_timespec(OB_MAX(when, 1))};
    if (timerfd_settime(link->timer_fd, TFD_TIMER_ABSTIME, &setting, NULL))
        ob_link_disown_descriptors(link);
}

/* The timer is never cancelled: an idle wake costs less than setting it twice per round trip. */
void ob_link_schedule_flush(struct ob_link *link)
{
    if (link->flush_scheduled)
        return;
    link->flush_scheduled = true;
    ob_link_start_ticking(link);
    ob_link_wake_keeper(link, ob_now() + OB_MAX(link->flush_delay, LEAST_FLUSH_DELAY));
}

static void flush_on_time(struct ob_link *link)
{
    int64_t longest = link->config.is_client ? CLIENT_FLUSH_DELAY : WORKER_FLUSH_DELAY;
    bool was_needed = link->out.messages.size;
    link->flush_delay = was_needed ? 0 : OB_MIN(2 * link->flush_delay + LEAST_FLUSH_DELAY, longest);
    link->flush_scheduled = false;
    ob_link_write_messages(link);
}

void ob_link_start_ticking(struct ob_link *link)
{
    if (link->ticking)
        return;
    link->ticking = true;
    link->tick_at = ob_now() + TICK;
    ob_link_wake_keeper(link, link->tick_at);
}

void ob_link_add_pending(struct ob_link *link, int change)
{
    link->pending += change;
    if (change > 0 && !link->ticking && ob_link_lock(link)) {
        ob_link_start_ticking(link);
        ob_link_unlock(link);
    }
}

/* The keeper must not be woken by data that a pumping caller is about to take. EPOLLONESHOT alone
 * stands for "nothing", as it also silences hang-ups after the first. */
void ob_link_watch_socket(struct ob_link *link)
{
    uint32_t wanted = link->pumping ? EPOLLONESHOT : EPOLLIN | (link->out.blocked ? EPOLLOUT : 0);
    if (!link->config.is_client || !link->tls || wanted == link->watched)
        return;
    struct epoll_event event = {.events = wanted};
    if (epoll_ctl(link->epoll_fd, link->watched ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, link->socket_fd,
                  &event))
        ob_link_break(link);
    else
        link->watched = wanted;
}

static bool is_owed_something(const struct ob_link *link)
{
    return link->config.is_client && link->config.has_heartbeats &&
           (link->waiters || link->pending > 0 || link->out.journal.bytes ||
            link->in.transfers.count);
}

/* Between its waits a worker runs tasks, which a driver can hold up just as it can a hook. */
static bool is_at_work(const struct ob_link *link)
{
    return link->in_hook || (!link->config.is_client && !link->waiters);
}

bool ob_link_is_unattended(struct ob_link *link)
{
    if (!ob_link_lock(link))
        return false;
    bool is_unattended = is_at_work(link);
    ob_link_unlock(link);
    return is_unattended;
}

/* Only a read finds a connection's end, and a worker that is stuck in a driver never reads again.
 * It would outlive its lease, and hold the device for ever. */
static bool is_stuck_and_deserted(const struct ob_link *link)
{
    return !link->config.is_client && is_at_work(link) && link->tls &&
           ob_socket_wait(link->socket_fd, POLLRDHUP, ob_now());
}

/* A ping may be stuck behind a slow frame or a slow hook, so both are answered unasked. Nothing
 * else is: a peer that cannot be heard must not be led to think that all is well. */
static bool holds_up_input(const struct ob_link *link, struct ob_tls_activity activity)
{
    if (is_at_work(link))
        return ob_tls_has_input(link->tls) || ob_socket_has_input(link->socket_fd);
    return activity.received && (link->in.header_got || ob_tls_has_input(link->tls));
}

void ob_link_show_life(struct ob_link *link)
{
    if (!ob_link_lock(link))
        return;
    if (link->tls &&
        (ob_socket_has_input(link->socket_fd) || holds_up_input(link, ob_tls_activity(link->tls))))
        link->out.ack_due = true;
    ob_link_write_messages(link);
    ob_link_hand_on(link);
    ob_link_unlock(link);
}

bool ob_link_is_quiet(struct ob_link *link)
{
    if (!ob_link_lock(link))
        return false;
    bool is_quiet = !link->tls ||
                    (!ob_tls_activity(link->tls).received && !ob_socket_has_input(link->socket_fd));
    ob_link_unlock(link);
    return is_quiet;
}

/* One tick until the ping, one for the worker's own, and the way there and back. */
static int silent_ticks_allowed(const struct ob_link *link)
{
    int64_t round_trip = OB_MIN(ob_tls_handshake_time(link->tls), LONGEST_ROUND_TRIP);
    return OB_MAX(LEAST_SILENT_TICKS, 2 + (int)(round_trip / TICK));
}

/* Silence is counted in ticks, not by the clock, so that time spent suspended does not count. A
 * quiet connection is kept while another is sought, since it may be only slow. */
static void check_on_worker(struct ob_link *link, bool alive)
{
    link->silent_ticks = !alive && is_owed_something(link) ? link->silent_ticks + 1 : 0;
    link->out.ping_due |= link->silent_ticks == 1;
    if (link->silent_ticks >= silent_ticks_allowed(link)) {
        link->silent_ticks = 0;
        link->broken = true;
    }
}

void ob_link_set_relayed(struct ob_link *link, bool is_relayed)
{
    if (!ob_link_lock(link))
        return;
    link->is_relayed = is_relayed;
    link->heard_at = ob_now();
    ob_link_unlock(link);
}

void ob_link_vouch(struct ob_link *link)
{
    if (!ob_link_lock(link))
        return;
    link->heard_at = ob_now();
    ob_link_unlock(link);
}

/* Returns whether the client is overdue. A stopped program cannot answer, but its machine does, so
 * without a relay a worker goes by TCP alone. */
static bool ping_client(struct ob_link *link, bool is_heard)
{
    int64_t now = ob_now();
    int64_t patience =
        link->is_relayed ? ob_socket_idle_time(link->socket_fd) : LONGEST_WORKER_SILENCE;
    if (is_heard)
        link->heard_at = now;
    bool has_pinged = link->pinged_at > link->heard_at;
    if (now - OB_MAX(link->heard_at, link->pinged_at) < patience)
        return false;
    link->out.ping_due = true;
    link->pinged_at = now;
    return link->is_relayed && has_pinged;
}

static void check_on_client(struct ob_link *link, struct ob_tls_activity activity)
{
    bool is_overdue = ping_client(link, activity.received || ob_socket_has_input(link->socket_fd));
    link->silent_ticks = is_stuck_and_deserted(link) ? link->silent_ticks + 1 : 0;
    if (is_overdue || link->silent_ticks >= DESERTED_TICKS ||
        ob_socket_is_deserted(link->socket_fd))
        ob_link_break(link);
}

static void tick(struct ob_link *link)
{
    link->ticking = false;
    link->tick_at = OB_NEVER;
    if (!link->tls)
        return;
    struct ob_tls_activity activity = ob_tls_activity(link->tls);
    bool alive = activity.received || is_at_work(link);
    link->out.ack_due |=
        link->in.unacknowledged_bytes || (!activity.sent && holds_up_input(link, activity));
    if (link->config.is_client)
        check_on_worker(link, alive);
    else
        check_on_client(link, activity);
    ob_link_write_messages(link);
    if (!link->tls)
        return;
    ob_tls_forget_activity(link->tls);

    /* Asked after `ticking` was cleared, since ob_link_add_pending() may have seen it still set. */
    if (alive || is_owed_something(link)) {
        ob_link_start_ticking(link);
    } else if (!link->config.is_client && ob_socket_idle_time(link->socket_fd)) {
        link->tick_at = ob_now() + ob_socket_idle_time(link->socket_fd);
        ob_link_wake_keeper(link, link->tick_at);
    }
}

static void reconnect(struct ob_link *link)
{
    link->broken = false;
    link->has_heard = false;
    link->is_reconnecting = true;
    ob_link_unlock(link);
    int status = link->config.reconnect(link->config.context);
    pthread_mutex_lock(&link->lock);
    link->is_reconnecting = false;
    if (status)
        ob_link_fail(link, status);
}

/* Setting the timer is also what clears its readiness. */
static void reset_timer(struct ob_link *link)
{
    link->timer_at = link->tick_at;
    struct itimerspec setting = {0};
    if (link->tick_at != OB_NEVER)
        setting.it_value = ob_timespec(link->tick_at);
    timerfd_settime(link->timer_fd, TFD_TIMER_ABSTIME, &setting, NULL);
}

/* A program may keep the objects of a lost session for ever, and with them its link. */
static void retire(struct ob_link *link)
{
    ob_link_shed(link);
    link->has_keeper = false;
    pthread_detach(pthread_self());
}

void *ob_link_keep(void *argument)
{
    struct ob_link *link = argument;
    for (;;) {
        bool failed =
            epoll_wait(link->epoll_fd, &(struct epoll_event){0}, 1, -1) < 0 && errno != EINTR;
        if (!ob_link_lock(link))
            return NULL;
        if (failed)
            ob_link_disown_descriptors(link);
        if (link->stopping || link->disowned)
            break;
        if (link->finished) {
            retire(link);
            break;
        }

        int64_t now = ob_now();
        if (now >= link->tick_at)
            tick(link);
        if (now >= link->timer_at) {
            reset_timer(link);
            flush_on_time(link);
        }
        if (link->config.is_client && !link->sleepers)
            ob_link_pump_what_is_there(link);
        ob_link_watch_socket(link);
        ob_link_hand_on(link);
        if (link->broken && !link->closed)
            reconnect(link);
        ob_link_unlock(link);
    }
    ob_link_unlock(link);
    return NULL;
}
