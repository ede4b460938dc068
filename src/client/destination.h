/* Where a session may be moved to. The name comes by way of the session's server, which must not be
 * able to send the program anywhere that the user has not chosen. */
#ifndef OB_CLIENT_DESTINATION_H
#define OB_CLIENT_DESTINATION_H

#include "client/server.h"

/* Looks among the servers that the program was given, then among those that are saved now. `local`
 * is started if need be. */
int ob_destination_find(const char *name, const struct ob_server *source,
                        const uint8_t session[OB_SESSION_ID_BYTES], struct ob_server *server,
                        struct ob_error *error);

/* A move to `local` runs a server's code on the user's own machine. So unless the program was given
 * `local`, it looks for this note, which `outboard move` keeps for as long as it runs. */
int ob_destination_allow_local(const uint8_t session[OB_SESSION_ID_BYTES], struct ob_error *error);
void ob_destination_forbid_local(const uint8_t session[OB_SESSION_ID_BYTES]);

#endif
