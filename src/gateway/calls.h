/* Answers the protocol's `to_gateway` messages. */
#ifndef OB_GATEWAY_CALLS_H
#define OB_GATEWAY_CALLS_H

#include "gateway/admission.h"
#include "gateway/config.h"
#include "gateway/throttle.h"

enum { OB_REFUSAL_CAUSES = OB_REFUSAL_CAUSE_BUSY + 1 };

/* What calls act on. The pointers are borrowed. */
struct ob_calls {
    const struct ob_config *config;
    struct ob_state *state;
    struct ob_sessions *sessions;
    struct ob_admission *admission;
    struct ob_throttle *throttle;
    uint64_t refusals[OB_REFUSAL_CAUSES]; /* since the gateway started */
};

/* `peer` is the caller's address. False, with no reply, if the message is not for a gateway. */
bool ob_calls_answer(struct ob_calls *calls, const struct ob_message *message, const char *peer,
                     struct ob_reply *reply);

/* For a request that is not a message. If they are not an administrator's, `reply` gets a refusal
 * at once, and the result is false. */
bool ob_calls_admit_admin(struct ob_calls *calls, const struct ob_rec_credentials *credentials,
                          const char *peer, struct ob_reply *reply);

#endif
