/* A server's front: it logs users in, starts a worker for each session, and passes that worker the
 * session's connections. It takes over the process's signals and children. */
#ifndef OB_GATEWAY_GATEWAY_H
#define OB_GATEWAY_GATEWAY_H

#include "gateway/config.h"
#include "gateway/state.h"

struct ob_gateway;

/* Starts listening, and replaces a port of 0 in `config` by the one that the system chose. With a
 * private state it listens on the Unix socket `socket` in that directory instead. Both arguments
 * must outlive the gateway, and its creator may use them until it runs. */
int ob_gateway_create(struct ob_config *config, struct ob_state *state, struct ob_gateway **gateway,
                      struct ob_error *error);
/* Returns at SIGTERM or SIGINT, and reads the settings again at SIGHUP. A private server ignores
 * the terminal's signals, and also returns at the end of its standard input. */
void ob_gateway_run(struct ob_gateway *gateway);
/* Sessions go on running, unless the server is private. */
void ob_gateway_destroy(struct ob_gateway *gateway);

#endif
