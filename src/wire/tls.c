#include "wire/tls.h"

#include "base/clock.h"
#include "wire/socket.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* AES-128 first: it is the fastest wherever the processor has AES instructions. */
#define CIPHER_SUITES "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256:TLS_AES_256_GCM_SHA384"
/* One piece of a frame. Before each record OpenSSL moves all that it has read ahead to the front of
 * its buffer, so more than this costs more in copies than it saves in system calls. */
#define READ_AHEAD_BYTES (65 * OB_KIB)

struct counter {
    uint64_t own, forgotten;
    _Atomic uint64_t *shared;
};

struct ob_tls {
    SSL *ssl;
    int fd;
    int fd_to_pass, passed_fd; /* or -1 */
    int64_t deadline, handshake_time;
    struct ob_buf output; /* encrypted; the first `output_sent` bytes have left */
    size_t output_sent;
    bool dry, hung_up, timed_out;
    struct counter sent, received;
};

static void count(struct counter *counter, uint64_t bytes)
{
    counter->own += bytes;
    if (counter->shared)
        atomic_fetch_add_explicit(counter->shared, bytes, memory_order_relaxed);
}

void ob_tls_count(struct ob_tls *tls, _Atomic uint64_t *sent, _Atomic uint64_t *received)
{
    tls->sent.shared = sent;
    tls->received.shared = received;
    count(&tls->sent, tls->sent.own);
    count(&tls->received, tls->received.own);
}

struct ob_tls_activity ob_tls_activity(const struct ob_tls *tls)
{
    return (struct ob_tls_activity){tls->sent.own > tls->sent.forgotten,
                                    tls->received.own > tls->received.forgotten};
}

void ob_tls_forget_activity(struct ob_tls *tls)
{
    tls->sent.forgotten = tls->sent.own;
    tls->received.forgotten = tls->received.own;
}

int64_t ob_tls_handshake_time(const struct ob_tls *tls)
{
    return tls->handshake_time;
}

static bool await(struct ob_tls *tls, short events)
{
    if (tls->deadline == OB_TLS_NO_WAITING)
        return false;
    tls->timed_out = !ob_socket_wait(tls->fd, events, tls->deadline);
    return !tls->timed_out;
}

static void give_up_writing(struct ob_tls *tls)
{
    shutdown(tls->fd, SHUT_RDWR);
    tls->output_sent = tls->output.size;
    tls->dry = false;
}

bool ob_tls_flush(struct ob_tls *tls)
{
    while (tls->output_sent < tls->output.size) {
        ssize_t sent = ob_socket_send(tls->fd, tls->output.data + tls->output_sent,
                                      tls->output.size - tls->output_sent, tls->fd_to_pass);
        if (sent >= 0) {
            tls->fd_to_pass = -1;
            tls->output_sent += (size_t)sent;
            count(&tls->sent, (size_t)sent);
        } else if (errno != EAGAIN && errno != EINTR) {
            give_up_writing(tls);
        } else if (errno == EAGAIN && !await(tls, POLLOUT)) {
            return false;
        }
    }
    tls->output.size = tls->output_sent = 0;
    return true;
}

/* OpenSSL's own socket BIO would raise SIGPIPE in the host program, and write each record alone. */

static int bio_write(BIO *bio, const char *data, int size)
{
    struct ob_tls *tls = BIO_get_data(bio);
    ob_buf_append(&tls->output, data, (size_t)size);
    return tls->output.failed ? -1 : size;
}

/* Only the opening exchange, which has a deadline, can bring a descriptor. */
static ssize_t receive(struct ob_tls *tls, void *data, size_t size)
{
    if (tls->deadline == OB_TLS_NO_WAITING || tls->passed_fd >= 0)
        return recv(tls->fd, data, size, MSG_DONTWAIT);
    return ob_socket_receive(tls->fd, data, size, &tls->passed_fd);
}

static int bio_read(BIO *bio, char *data, int size)
{
    struct ob_tls *tls = BIO_get_data(bio);
    bool waits = tls->deadline != OB_TLS_NO_WAITING;
    BIO_clear_retry_flags(bio);
    while (waits ? ob_tls_flush(tls) && await(tls, POLLIN) : !tls->dry) {
        ssize_t got = receive(tls, data, (size_t)size);
        tls->dry = got < size;
        if (got > 0) {
            count(&tls->received, (size_t)got);
            return (int)got;
        }
        tls->hung_up = got == 0 || (errno != EAGAIN && errno != EINTR);
        if (tls->hung_up)
            return -1;
    }
    if (!waits)
        BIO_set_retry_read(bio);
    return -1;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static pthread_once_t set_up_once = PTHREAD_ONCE_INIT;
static BIO_METHOD *socket_method;
static SSL_CTX *context;

static void set_up(void)
{
    /* Static destructors call us after OpenSSL's exit handler would have run. */
    OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL);
    socket_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "outboard");
    context = socket_method ? SSL_CTX_new(TLS_method()) : NULL;
    if (!context)
        return;
    BIO_meth_set_write(socket_method, bio_write);
    BIO_meth_set_read(socket_method, bio_read);
    BIO_meth_set_ctrl(socket_method, bio_control);

    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_ciphersuites(context, CIPHER_SUITES);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD_BYTES);
}

static struct ob_tls *create(int fd, int64_t deadline)
{
    pthread_once(&set_up_once, set_up);
    struct ob_tls *tls = context ? calloc(1, sizeof(*tls)) : NULL;
    if (!tls) {
        close(fd);
        return NULL;
    }
    *tls = (struct ob_tls){
        .ssl = SSL_new(context), .fd = fd, .fd_to_pass = -1, .passed_fd = -1, .deadline = deadline};
    BIO *bio = tls->ssl ? BIO_new(socket_method) : NULL;
    if (!bio) {
        ob_tls_destroy(tls);
        return NULL;
    }
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls->ssl, bio, bio);
    return tls;
}

void ob_tls_destroy(struct ob_tls *tls)
{
    if (!tls)
        return;
    SSL_free(tls->ssl);
    close(tls->fd);
    if (tls->passed_fd >= 0)
        close(tls->passed_fd);
    ob_buf_fini(&tls->output);
    free(tls);
}

int ob_tls_failure(const struct ob_tls *tls, struct ob_error *error)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    if (tls->timed_out)
        return ob_fail(error, OB_ERR_NETWORK, "no answer");
    if (tls->hung_up)
        return ob_fail(error, OB_ERR_DOWN, "the other end closed the connection");
    return ob_fail(error, OB_ERR_PROTOCOL, "what answers there is not Outboard (%s)",
                   reason ? reason : "unexpected data");
}

static int hand_out(struct ob_tls *tls, int status, struct ob_tls **out)
{
    if (status)
        ob_tls_destroy(tls);
    else
        *out = tls;
    return status;
}

/* The handshake has proved that the peer holds this certificate's key. */
static int check_pin(const struct ob_tls *tls, const uint8_t *expected, struct ob_error *error)
{
    uint8_t pin[OB_PIN_BYTES];
    X509 *certificate = SSL_get0_peer_certificate(tls->ssl);
    if (certificate && ob_certificate_pin(certificate, pin) && !memcmp(pin, expected, sizeof(pin)))
        return 0;
    return ob_fail(error, OB_ERR_DENIED,
                   "its certificate does not match the link's pin: the link is wrong, the server "
                   "has a new key, or something else is answering");
}

int ob_tls_connect(int fd, struct ob_bytes preamble, const uint8_t pin[OB_PIN_BYTES],
                   int64_t deadline, struct ob_tls **out, struct ob_error *error)
{
    struct ob_tls *tls = create(fd, deadline);
    if (!tls)
        return ob_fail(error, OB_ERR_SYSTEM, "cannot set up TLS");
    ob_buf_append(&tls->output, preamble.data, preamble.size);
    int64_t started = ob_now();
    int status =
        SSL_connect(tls->ssl) == 1 ? check_pin(tls, pin, error) : ob_tls_failure(tls, error);
    tls->handshake_time = ob_now() - started;
    return hand_out(tls, status, out);
}

int ob_tls_accept(int fd, const struct ob_identity *identity, int64_t deadline, struct ob_tls **out,
                  struct ob_error *error)
{
    struct ob_tls *tls = create(fd, deadline);
    if (!tls)
        return ob_fail(error, OB_ERR_SYSTEM, "cannot set up TLS");
    bool accepted = SSL_use_cert_and_key(tls->ssl, identity->certificate, identity->key, NULL, 1) &&
                    SSL_accept(tls->ssl) == 1;
    return hand_out(tls, accepted ? 0 : ob_tls_failure(tls, error), out);
}

int ob_tls_fd(const struct ob_tls *tls)
{
    return tls->fd;
}

void ob_tls_disown_fd(struct ob_tls *tls)
{
    tls->fd = -1;
}

void ob_tls_pass_fd(struct ob_tls *tls, int fd)
{
    tls->fd_to_pass = fd;
}

int ob_tls_passed_fd(const struct ob_tls *tls)
{
    return tls->passed_fd;
}

void ob_tls_set_deadline(struct ob_tls *tls, int64_t deadline)
{
    tls->deadline = deadline;
}

void ob_tls_write(struct ob_tls *tls, const void *data, size_t size)
{
    size_t written;
    if (size && !SSL_write_ex(tls->ssl, data, size, &written)) {
        ERR_clear_error();
        give_up_writing(tls);
    }
}

ssize_t ob_tls_read(struct ob_tls *tls, void *data, size_t size)
{
    size_t got;
    if (SSL_read_ex(tls->ssl, data, size, &got))
        return (ssize_t)got;
    /* Not SSL_get_error(), which trusts an error queue that we share with the host program. */
    if (SSL_want_read(tls->ssl) && BIO_should_retry(SSL_get_rbio(tls->ssl)))
        return 0;
    ERR_clear_error();
    return -1;
}

void ob_tls_expect_input(struct ob_tls *tls)
{
    tls->dry = false;
}

bool ob_tls_has_input(const struct ob_tls *tls)
{
    return SSL_has_pending(tls->ssl);
}

int ob_tls_send_message(struct ob_tls *tls, const struct ob_message *message)
{
    struct ob_buf encoded = {0};
    int status = ob_message_encode(&encoded, message);
    ob_tls_write(tls, encoded.data, encoded.size);
    ob_buf_fini(&encoded);
    return status || ob_tls_flush(tls) ? status : OB_ERR_NETWORK;
}

static int read_more(struct ob_tls *tls, struct ob_buf *into, size_t size)
{
    uint8_t *room = ob_buf_extend(into, size);
    if (!room)
        return OB_ERR_MEMORY;
    for (size_t done = 0; done < size;) {
        ssize_t got = ob_tls_read(tls, room + done, size - done);
        if (got <= 0)
            return OB_ERR_NETWORK;
        done += (size_t)got;
    }
    return 0;
}

int ob_tls_receive_message(struct ob_tls *tls, size_t limit, struct ob_parcel *parcel)
{
    *parcel = (struct ob_parcel){0};
    struct ob_buf encoded = {0};
    int status = read_more(tls, &encoded, OB_MESSAGE_PREFIX_BYTES);
    if (!status && ob_message_length(encoded.data) > limit)
        status = OB_ERR_LIMIT;
    if (!status)
        status = read_more(tls, &encoded, (size_t)ob_message_length(encoded.data) - encoded.size);
    if (!status)
        status = ob_parcel_init(parcel, (struct ob_bytes){encoded.data, encoded.size});
    ob_buf_fini(&encoded);
    return status;
}

BIO *ob_tls_stream(struct ob_tls *tls)
{
    BIO *stream = BIO_new(BIO_f_ssl());
    if (stream)
        BIO_set_ssl(stream, tls->ssl, BIO_NOCLOSE);
    return stream;
}
