/* An operator's own certificate and key, in place of those in the state directory. */
#ifndef OB_GATEWAY_CERTIFICATE_H
#define OB_GATEWAY_CERTIFICATE_H

#include "gateway/config.h"
#include "gateway/state.h"

/* If the settings name a certificate, it replaces the state's identity and pin. */
int ob_certificate_use(struct ob_state *state, const struct ob_config *config,
                       struct ob_error *error);
/* The same for a server, which also leaves word of its pin for ob_certificate_recall(). */
int ob_certificate_serve(struct ob_state *state, const struct ob_config *config,
                         struct ob_error *error);
/* Replaces the state's pin, if the server last ran with an operator's certificate. */
int ob_certificate_recall(struct ob_state *state, struct ob_error *error);

#endif
