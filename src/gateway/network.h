/* What kind of place a network address is. */
#ifndef OB_GATEWAY_NETWORK_H
#define OB_GATEWAY_NETWORK_H

#include "wire/socket.h"

#include <netinet/in.h>
#include <sys/socket.h>

/* The other end of a connection. */
struct ob_peer {
    uint64_t network; /* the same for all addresses that one machine can choose from */
    char name[INET6_ADDRSTRLEN];
};

struct ob_peer ob_peer_from(const struct sockaddr *address);
/* The `network` of the peer with that `name`. */
uint64_t ob_peer_network(const char *name);

enum ob_reach {
    OB_REACH_LOCAL,    /* loopback, or a Unix socket */
    OB_REACH_NETWORK,  /* one particular address */
    OB_REACH_WILDCARD, /* all of this machine's addresses */
};

/* Looks no name up. */
enum ob_reach ob_address_reach(const struct ob_address *address);

/* Replaces a wildcard by our best guess at how other machines find this one. */
void ob_address_make_outward(struct ob_address *address);

#endif
