/* The gateway's end of the control channel that wire/handover.h describes. It never waits, and a
 * worker that floods it gets only a share of the gateway's time. */
#ifndef OB_GATEWAY_CHANNEL_H
#define OB_GATEWAY_CHANNEL_H

#include "gateway/loop.h"
#include "wire/message.h"

/* Somebody who waits for an answer. `send` is called exactly once, perhaps at once, and only
 * borrows the message. */
struct ob_reply {
    void (*send)(struct ob_reply *reply, const struct ob_message *answer);
};

/* Lives inside its owner's struct. Neither hook may free it. */
struct ob_channel {
    void (*hear)(struct ob_channel *channel, const struct ob_message *message);
    void (*broke)(struct ob_channel *channel);

    /* The channel's own. */
    struct ob_loop *loop;
    struct ob_watch socket;
    struct ob_list questions;
    struct ob_timer rest;
    int64_t busy; /* the time spent on it since its last rest */
};

/* It starts closed. The owner sets the hooks afterwards. */
void ob_channel_init(struct ob_channel *channel, struct ob_loop *loop);
/* Returns the worker's end, which the caller closes, or -1. */
int ob_channel_open(struct ob_channel *channel);
/* Takes in what a worker said before it died. */
void ob_channel_drain(struct ob_channel *channel);
/* Refuses the open questions with `reason`, and calls no hook. */
void ob_channel_close(struct ob_channel *channel, const char *reason);

static inline bool ob_channel_is_open(const struct ob_channel *channel)
{
    return channel->socket.fd >= 0;
}

/* Even if true, the message is lost when the channel breaks before it is read. */
bool ob_channel_tell(struct ob_channel *channel, const struct ob_message *message);
/* Gives the question a ticket. The reply is a `refusal`, or whatever the worker sends with that
 * ticket. */
void ob_channel_ask(struct ob_channel *channel, const struct ob_message *message, int64_t patience,
                    struct ob_reply *reply);

#endif
