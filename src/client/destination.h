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

/* The source says what the target is to build and run, and does so in the user's name. So a server
 * that the program was not given needs this note, which `outboard move` keeps while it runs. */
int ob_destination_allow(const uint8_t session[OB_SESSION_ID_BYTES], const char *name,
                         struct ob_error *error);
/* Removes it, and returns whether it was there. */
bool ob_destination_take_note(const uint8_t session[OB_SESSION_ID_BYTES], const char *name);

#endif
