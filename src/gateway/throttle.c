#include "gateway/throttle.h"

#include "base/clock.h"
#include "base/log.h"
#include "gateway/network.h"

#include <stdlib.h>

#define TIME_TO_FORGIVE (6 * OB_SECOND)
#define TIME_PER_LINE OB_SECOND
/* A revoked user's client waits four for the news. */
#define PAUSE OB_SECOND
enum { FREE_FAILURES = 10, FREE_LINES = 100, MOST_HELD = 256 };

struct held {
    struct ob_throttle *throttle;
    struct ob_list node;
    struct ob_timer timer;
    struct ob_reply *reply;
};

void ob_throttle_init(struct ob_throttle *throttle, struct ob_loop *loop)
{
    *throttle = (struct ob_throttle){.loop = loop};
    ob_list_init(&throttle->held);
}

/* A newcomer takes the place of the address that is nearest to being forgiven. */
static struct ob_offender *find_offender(struct ob_throttle *throttle, uint64_t network)
{
    struct ob_offender *mildest = throttle->offenders;
    for (size_t i = 0; i < OB_COUNT_OF(throttle->offenders); i++) {
        if (throttle->offenders[i].network == network)
            return &throttle->offenders[i];
        if (throttle->offenders[i].forgiven < mildest->forgiven)
            mildest = &throttle->offenders[i];
    }
    *mildest = (struct ob_offender){.network = network};
    return mildest;
}

/* Each use puts *forgiven off by `cost`. False if that would take it more than `uses` ahead. */
static bool spend(int64_t *forgiven, int64_t cost, int uses, int64_t now)
{
    int64_t later = OB_MAX(*forgiven, now) + cost;
    if (later - now > uses * cost)
        return false;
    *forgiven = later;
    return true;
}

bool ob_throttle_count(struct ob_throttle *throttle, const char *user, const char *peer,
                       int64_t now)
{
    struct ob_offender *offender = find_offender(throttle, ob_peer_network(peer));
    offender->is_reported &= offender->forgiven > now;
    bool is_free = spend(&offender->forgiven, TIME_TO_FORGIVE, FREE_FAILURES, now);
    if (offender->is_reported || !spend(&throttle->log_forgiven, TIME_PER_LINE, FREE_LINES, now))
        return !is_free;
    if (is_free)
        ob_log(OB_LOG_INFO, "refused '%.64s' from %s: unknown user or token", user, peer);
    else
        ob_log(OB_LOG_WARNING, "too many failed log-ins from %s; more are slowed and not logged",
               peer);
    offender->is_reported = !is_free;
    return !is_free;
}

static void refuse(struct ob_reply *reply)
{
    reply->send(reply, OB_REFUSAL(.cause = OB_REFUSAL_CAUSE_DENIED, .reason = OB_THROTTLE_REASON));
}

static void let_go(struct ob_timer *timer)
{
    struct held *held = OB_CONTAINER_OF(timer, struct held, timer);
    ob_timer_stop(timer);
    ob_list_remove(&held->node);
    held->throttle->held_count--;
    refuse(held->reply);
    free(held);
}

/* Holding more would take the connections that right tokens need. */
void ob_throttle_refuse(struct ob_throttle *throttle, struct ob_reply *reply)
{
    bool has_room = !throttle->stopped && throttle->held_count < MOST_HELD;
    struct held *held = has_room ? malloc(sizeof(*held)) : NULL;
    if (!held) {
        refuse(reply);
        return;
    }
    *held = (struct held){.throttle = throttle, .timer.expired = let_go, .reply = reply};
    ob_list_append(&throttle->held, &held->node);
    throttle->held_count++;
    ob_timer_start(throttle->loop, &held->timer, PAUSE);
}

void ob_throttle_stop(struct ob_throttle *throttle)
{
    throttle->stopped = true;
    for (struct ob_list *node; (node = ob_list_pop(&throttle->held));)
        let_go(&OB_CONTAINER_OF(node, struct held, node)->timer);
}
