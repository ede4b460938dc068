/* The worker's end of the control channel that wire/handover.h describes. There is none while the
 * gateway is down. Every function may be called from any thread. */
#ifndef OB_WORKER_CONTROL_H
#define OB_WORKER_CONTROL_H

#include "wire/message.h"

struct ob_worker;

/* Never waits. Even if true, the message is lost when the channel breaks before it is read. */
bool ob_control_tell(const struct ob_message *message);

/* Gives the question a ticket and waits for its answer, asking again on each new channel. On
 * success the caller owns *answer. OB_ERR_DOWN once the deadline has passed. */
int ob_control_ask(const struct ob_message *message, int64_t deadline, struct ob_parcel *answer);

/* Takes over a channel, and handles the gateway's messages on this thread until it breaks. */
void ob_control_serve(struct ob_worker *worker, int fd);

#endif
