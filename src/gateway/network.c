#include "gateway/network.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* An IPv6 socket shows its IPv4 peers as mapped addresses. */
static const struct in_addr *ipv4_of(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return &((const struct sockaddr_in *)address)->sin_addr;
    const struct in6_addr *six = &((const struct sockaddr_in6 *)address)->sin6_addr;
    if (address->sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(six))
        return (const struct in_addr *)&six->s6_addr32[3];
    return NULL;
}

static const struct in6_addr *ipv6_of(const struct sockaddr *address)
{
    if (address->sa_family != AF_INET6 || ipv4_of(address))
        return NULL;
    return &((const struct sockaddr_in6 *)address)->sin6_addr;
}

struct ob_peer ob_peer_from(const struct sockaddr *address)
{
    struct ob_peer peer = {.name = "this machine"};
    const struct in_addr *four = ipv4_of(address);
    const struct in6_addr *six = ipv6_of(address);
    if (four) {
        peer.network = four->s_addr;
        inet_ntop(AF_INET, four, peer.name, sizeof(peer.name));
    } else if (six) {
        memcpy(&peer.network, six, sizeof(peer.network)); /* the /64 prefix */
        inet_ntop(AF_INET6, six, peer.name, sizeof(peer.name));
    }
    return peer;
}

uint64_t ob_peer_network(const char *name)
{
    struct sockaddr_in four = {.sin_family = AF_INET};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6};
    if (inet_pton(AF_INET, name, &four.sin_addr) == 1)
        return ob_peer_from((struct sockaddr *)&four).network;
    inet_pton(AF_INET6, name, &six.sin6_addr);
    return ob_peer_from((struct sockaddr *)&six).network;
}

static enum ob_reach reach_of(const struct sockaddr *address)
{
    const struct in_addr *four = ipv4_of(address);
    const struct in6_addr *six = ipv6_of(address);
    if ((four && four->s_addr == htonl(INADDR_ANY)) || (six && IN6_IS_ADDR_UNSPECIFIED(six)))
        return OB_REACH_WILDCARD;
    if ((four && ntohl(four->s_addr) >> 24 != IN_LOOPBACKNET) ||
        (six && !IN6_IS_ADDR_LOOPBACK(six)))
        return OB_REACH_NETWORK;
    return OB_REACH_LOCAL;
}

enum ob_reach ob_address_reach(const struct ob_address *address)
{
    struct addrinfo *found;
    if (getaddrinfo(address->host, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found))
        return strcasecmp(address->host, "localhost") == 0 ? OB_REACH_LOCAL : OB_REACH_NETWORK;
    enum ob_reach reach = reach_of(found->ai_addr);
    freeaddrinfo(found);
    return reach;
}

/* Interfaces come in the order of their creation, so a network card's precedes a container's. */
static const struct sockaddr *first_outward(const struct ifaddrs *interface, int family)
{
    for (; interface; interface = interface->ifa_next) {
        const struct sockaddr *address = interface->ifa_addr;
        if (!address || address->sa_family != family || !(interface->ifa_flags & IFF_RUNNING) ||
            (interface->ifa_flags & IFF_LOOPBACK))
            continue;
        const struct in6_addr *six = ipv6_of(address);
        if (!six || !IN6_IS_ADDR_LINKLOCAL(six))
            return address;
    }
    return NULL;
}

void ob_address_make_outward(struct ob_address *address)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces))
        interfaces = NULL;

    const struct sockaddr *outward = first_outward(interfaces, AF_INET);
    if (!outward && strchr(address->host, ':'))
        outward = first_outward(interfaces, AF_INET6);
    if (outward) {
        struct ob_peer self = ob_peer_from(outward);
        memcpy(address->host, self.name, sizeof(self.name));
    } else {
        gethostname(address->host, sizeof(address->host));
    }
    if (interfaces)
        freeifaddrs(interfaces);
}
