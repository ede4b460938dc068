/* One TLS 1.3 connection. It is not thread-safe.
 *
 * Writes only encrypt, into a buffer that a flush hands to the socket, so that many records cost
 * one system call. While the connection has a deadline, as it does after its handshake, reads flush
 * first and both wait. Without one, nothing waits. */
#ifndef OB_WIRE_TLS_H
#define OB_WIRE_TLS_H

#include "wire/identity.h"
#include "wire/message.h"

#include <sys/types.h>

struct ob_tls;

enum { OB_TLS_NO_WAITING = 0 };

/* Both take the socket, even when they fail. `preamble` goes out in clear before the handshake.
 * OB_ERR_DENIED means another pin; OB_ERR_DOWN, that the peer hung up. */
int ob_tls_connect(int fd, struct ob_bytes preamble, const uint8_t pin[OB_PIN_BYTES],
                   int64_t deadline, struct ob_tls **out, struct ob_error *error);
int ob_tls_accept(int fd, const struct ob_identity *identity, int64_t deadline, struct ob_tls **out,
                  struct ob_error *error);
void ob_tls_destroy(struct ob_tls *tls);

int ob_tls_fd(const struct ob_tls *tls);
/* Forgets the socket without closing it. Reading and writing then fail. */
void ob_tls_disown_fd(struct ob_tls *tls);
/* On a Unix socket: sends a borrowed descriptor with the next flush. The receiving connection owns
 * its copy, and has -1 until then. */
void ob_tls_pass_fd(struct ob_tls *tls, int fd);
int ob_tls_passed_fd(const struct ob_tls *tls);
void ob_tls_set_deadline(struct ob_tls *tls, int64_t deadline);
/* Adds the bytes on the wire, past and future, to these counters. Either may be null. */
void ob_tls_count(struct ob_tls *tls, _Atomic uint64_t *sent, _Atomic uint64_t *received);

/* For a connection that we opened: at least one round trip. */
int64_t ob_tls_handshake_time(const struct ob_tls *tls);
/* Whether any bytes have passed on the socket since that was last forgotten. */
struct ob_tls_activity {
    bool sent, received;
};
struct ob_tls_activity ob_tls_activity(const struct ob_tls *tls);
void ob_tls_forget_activity(struct ob_tls *tls);

/* Writing reports no failure: it shuts the socket down, and a read finds that out once it has
 * delivered what the peer said last. */
void ob_tls_write(struct ob_tls *tls, const void *data, size_t size);
/* True if nothing is left to send. */
bool ob_tls_flush(struct ob_tls *tls);

/* Returns the bytes read, 0 if there are none yet, or -1 if the connection is over. To save system
 * calls, a socket that has run dry is not asked again until ob_tls_expect_input(). */
ssize_t ob_tls_read(struct ob_tls *tls, void *data, size_t size);
void ob_tls_expect_input(struct ob_tls *tls);
/* Input has left the socket, where poll() would see it, but has not been read. */
bool ob_tls_has_input(const struct ob_tls *tls);

/* Single messages outside any frame, under a deadline. Call ob_parcel_fini() whatever the result.
 */
int ob_tls_send_message(struct ob_tls *tls, const struct ob_message *message);
int ob_tls_receive_message(struct ob_tls *tls, size_t limit, struct ob_parcel *parcel);

/* The connection as a stream for OpenSSL's HTTP client. The caller frees it, before `tls`. */
BIO *ob_tls_stream(struct ob_tls *tls);
/* Says why a wait on this connection failed, and returns the status for that. */
int ob_tls_failure(const struct ob_tls *tls, struct ob_error *error);

#endif
