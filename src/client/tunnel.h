/* Reaching a server, directly or through the user's ssh.
 *
 * A tunnel is a process, `outboard tunnel HOST ADDRESS`, that runs ssh so that the program need
 * not. It answers on a Unix socket, whose path it prints, and ends with the process that started
 * it. A caller sends one byte, an enum ob_tunnel_request, and reads a line: an enum
 * ob_tunnel_answer, then the cause of a failure. If all is well, the rest goes to the server. */
#ifndef OB_CLIENT_TUNNEL_H
#define OB_CLIENT_TUNNEL_H

#include "client/server.h"

enum ob_tunnel_request {
    OB_TUNNEL_CONNECT = 'c',
    OB_TUNNEL_RECONNECT = 'r', /* ssh's own connection may be dead */
};

enum ob_tunnel_answer {
    OB_TUNNEL_OPEN = '+',
    OB_TUNNEL_REFUSED = '0', /* ssh works, but no server runs at the address */
    OB_TUNNEL_FAILED = '-',
};

/* As ob_socket_connect(). `resumes` says that an earlier connection has failed. The time that ssh
 * takes, perhaps to ask for a password, is added to *deadline. */
int ob_server_dial(const struct ob_server *server, bool resumes, int64_t *deadline, int *fd,
                   struct ob_error *error);

/* Lets other processes that are given *server use this one's tunnel, for as long as it lasts. */
void ob_tunnel_share(struct ob_server *server);
/* Ends this process's tunnels, and waits for that. Otherwise they end just after it does. */
void ob_tunnels_close(void);

/* Sets server->ssh, if the text is a destination that cannot be taken for anything else. */
int ob_server_set_ssh(struct ob_server *server, const char *text, struct ob_error *error);

#endif
