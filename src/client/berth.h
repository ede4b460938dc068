/* Where a session lies: all that it takes to connect to its worker, and to do so again. */
#ifndef OB_CLIENT_BERTH_H
#define OB_CLIENT_BERTH_H

#include "base/clock.h"
#include "client/server.h"

struct ob_berth {
    struct ob_server server;
    uint8_t id[OB_SESSION_ID_BYTES], secret[OB_SECRET_BYTES], pin[OB_PIN_BYTES];
    int64_t lease;

    /* These belong to the one thread that is dialling. */
    uint64_t connections;
    struct ob_address last_address; /* what the server's name last led to; no host if unknown */

    int sitter; /* its lifeline, or 0; the link's hooks set it */
};

static inline void ob_berth_init(struct ob_berth *berth, const struct ob_server *server,
                                 const struct ob_msg_welcome *welcome)
{
    *berth = (struct ob_berth){.server = *server, .lease = welcome->lease_ms * OB_MILLISECOND};
    memcpy(berth->id, welcome->session, sizeof(berth->id));
    memcpy(berth->secret, welcome->secret, sizeof(berth->secret));
    memcpy(berth->pin, welcome->pin, sizeof(berth->pin));
}

#endif
