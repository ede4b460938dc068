/* All that it takes to log in to one server. */
#ifndef OB_CLIENT_SERVER_H
#define OB_CLIENT_SERVER_H

#include "wire/protocol.h"
#include "wire/socket.h"

struct ob_server {
    char name[272]; /* what the user calls it */
    char user[65];
    char token[129];
    struct ob_address address;
    uint8_t pin[OB_PIN_BYTES];
    char ssh[256];    /* if not empty, `address` is reached from that destination of ssh's */
    char tunnel[256]; /* the socket of a tunnel that another process shares with us, or empty */
};

static inline bool ob_server_same_route(const struct ob_server *a, const struct ob_server *b)
{
    return a->address.port == b->address.port && strcmp(a->address.host, b->address.host) == 0 &&
           strcmp(a->ssh, b->ssh) == 0;
}

#endif
