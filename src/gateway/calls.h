/* Answers the protocol's `to_gateway` messages. */
#ifndef OB_GATEWAY_CALLS_H
#define OB_GATEWAY_CALLS_H

#include "gateway/config.h"
#include "gateway/sessions.h"

/* What calls act on. All of it is borrowed. */
struct ob_calls {
    const struct ob_config *config;
    struct ob_state *state;
    struct ob_sessions *sessions;
};

/* `peer` is the caller's address. False, with no reply, if the message is not for a gateway. */
bool ob_calls_answer(struct ob_calls *calls, const struct ob_message *message, const char *peer,
                     struct ob_reply *reply);

#endif
