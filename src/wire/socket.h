/* Addresses and sockets. Every descriptor is non-blocking and closes on exec. */
#ifndef OB_WIRE_SOCKET_H
#define OB_WIRE_SOCKET_H

#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

enum { OB_DEFAULT_PORT = 7655 };

/* A data connection opens with these eight bytes and the session's id, then TLS starts. */
#define OB_PREAMBLE_MAGIC "OUTBOARD"
enum { OB_PREAMBLE_MAGIC_BYTES = 8, OB_PREAMBLE_BYTES = 24 };

struct ob_address {
    char host[256]; /* a name, a numeric address without brackets, or a Unix socket's path */
    uint16_t port;
};

struct ob_address_text {
    char text[264];
};

static inline bool ob_address_is_unix(const struct ob_address *address)
{
    return address->host[0] == '/';
}

/* HOST:PORT or [IPV6]:PORT; without the port, OB_DEFAULT_PORT. Port 0 is accepted, for listening.
 * Never yields a Unix socket. */
int ob_address_parse(struct ob_address *address, const char *text, struct ob_error *error);
/* Use as ob_address_format(&address).text, within one expression. */
struct ob_address_text ob_address_format(const struct ob_address *address);

/* Tries all of the host's addresses. OB_ERR_DOWN if the machine says that nothing listens there.
 * The error's text gives the cause alone. A Unix socket's path may be longer than sun_path. */
int ob_socket_connect(const struct ob_address *address, int64_t deadline, int *fd,
                      struct ob_error *error);
/* Binds and listens. A port of 0 is replaced by the one that the system chose. */
int ob_socket_listen(struct ob_address *address, int *fd, struct ob_error *error);
/* Sets an accepted or connected socket up for small urgent writes and for noticing a dead peer. */
void ob_socket_tune(int fd);
/* Has a session's connection notice a vanished peer within a quarter of the lease, between 2 s and
 * a minute. While it is idle, TCP's keep-alive does that. With data on the way TCP would take a
 * quarter of an hour, so ask ob_socket_is_deserted() each ob_socket_idle_time(), which is 0 if this
 * is not TCP. A peer that is there but does not read has not vanished. */
void ob_socket_expect_peer(int fd, int64_t lease);
int64_t ob_idle_time_for(int64_t lease);
int64_t ob_socket_idle_time(int fd);
bool ob_socket_is_deserted(int fd);
/* For one request and its answer: breaks the connection if the peer's machine is silent for long.
 */
void ob_socket_limit_silence(int fd, int seconds);

/* Whether bytes are waiting to be read. */
bool ob_socket_has_input(int fd);
/* The peer's numeric address, or one with no host if this is not TCP. */
void ob_socket_find_peer(int fd, struct ob_address *address);
/* 0 if this is not TCP. */
uint16_t ob_socket_own_port(int fd);
/* Whether the peer is a proxy for a client whose own port is that, or 0 behind a tunnel. A router
 * may change a port too, so a proxy on another machine is not found out. */
bool ob_socket_is_relayed(int fd, uint16_t clients_port);

/* Waits for poll() `events`. False when the deadline passes first. */
bool ob_socket_wait(int fd, short events, int64_t deadline);

/* Pass a descriptor over a connected Unix socket. The sender keeps its own copy. Sending never
 * waits. Receiving returns the descriptor, or -1. */
bool ob_socket_send_fd(int carrier, int fd);
int ob_socket_receive_fd(int carrier, int64_t deadline);
/* send() and recv() with a descriptor beside the bytes, or -1 for none. They never wait. */
ssize_t ob_socket_send(int carrier, const void *data, size_t size, int fd);
ssize_t ob_socket_receive(int carrier, void *data, size_t size, int *fd);

#endif
