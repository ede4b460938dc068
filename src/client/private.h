/* This process's private server, `local`: an `outboard serve --private` with no port. It watches
 * a descriptor of ours, so it removes its files and exits when we end, however we end. */
#ifndef OB_CLIENT_PRIVATE_H
#define OB_CLIENT_PRIVATE_H

#include "client/server_list.h"

enum ob_private_owner {
    OB_PRIVATE_COMMAND, /* the server is a child of ours, until ob_private_stop() */
    OB_PRIVATE_LIBRARY, /* it is no child, so that the host program never notices it */
};

/* Starts the server unless it runs already, and says how to log in. */
int ob_private_start(enum ob_private_owner owner, struct ob_server *server, struct ob_error *error);
/* For commands: returns once the server, if there is one, is gone. */
void ob_private_stop(void);
/* Adds the private servers that any of this user's processes has started in our $TMPDIR, all
 * named `local`. Some may have gone. */
int ob_private_list(struct ob_server_list *servers, struct ob_error *error);

/* A new private directory in $TMPDIR or /tmp. The caller frees *path, which is absolute. */
int ob_temporary_directory(const char *prefix, char **path, struct ob_error *error);

#endif
