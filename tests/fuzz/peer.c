#include "peer.h"

#include "base/clock.h"
#include "target.h"
#include "wire/compression.h"

#include <fcntl.h>
#include <lz4.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CONNECTIONS = 8, MOST_TRANSFER_BYTES = 5 << 20 };

static struct ob_identity identity;
static struct connection {
    int fds[2];
    struct ob_tls *client, *server;
} connections[CONNECTIONS];

int __real_ob_tls_connect(int fd, struct ob_bytes preamble, const uint8_t *pin, int64_t deadline,
                          struct ob_tls **out, struct ob_error *error);
int __real_ob_tls_accept(int fd, const struct ob_identity *identity, int64_t deadline,
                         struct ob_tls **out, struct ob_error *error);

static void open_sockets(int fds[2])
{
    REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds));
}

static void *accept_one(void *argument)
{
    struct connection *made = argument;
    REQUIRE(!__real_ob_tls_accept(made->fds[1], &identity, OB_NEVER, &made->server, NULL));
    return NULL;
}

void connections_prepare(void)
{
    REQUIRE(!ob_identity_generate(&identity, NULL));
    for (struct connection *made = connections; made < connections + CONNECTIONS; made++) {
        pthread_t thread;
        open_sockets(made->fds);
        for (int i = 0; i < 2; i++) {
            int low = made->fds[i];
            made->fds[i] = fcntl(low, F_DUPFD_CLOEXEC, 100);
            close(low);
        }
        REQUIRE(!pthread_create(&thread, NULL, accept_one, made));
        REQUIRE(!__real_ob_tls_connect(made->fds[0], (struct ob_bytes){0}, identity.pin, OB_NEVER,
                                       &made->client, NULL));
        REQUIRE(ob_tls_flush(made->client));
        pthread_join(thread, NULL);
    }
}

/* The parent's sockets are every trial's, so new ones take their numbers. */
bool connection_take(struct ob_tls **client, struct ob_tls **server)
{
    static atomic_uint taken;
    unsigned index = taken++;
    if (index >= CONNECTIONS)
        return false;
    int fds[2];
    open_sockets(fds);
    for (int i = 0; i < 2; i++) {
        REQUIRE(dup3(fds[i], connections[index].fds[i], O_CLOEXEC) >= 0);
        close(fds[i]);
    }
    ob_tls_set_deadline(*client = connections[index].client, OB_TLS_NO_WAITING);
    ob_tls_set_deadline(*server = connections[index].server, OB_TLS_NO_WAITING);
    return true;
}

static void write_frame(struct peer *peer, struct ob_rec_frame_header header,
                        struct ob_bytes payload)
{
    struct ob_buf frame = {0};
    header.size += payload.size;
    header.received += peer->received;
    header.intake = ~header.intake;
    if (header.kind == OB_FRAME_KIND_DATA)
        header.number += ++peer->sent;
    ob_rec_frame_header_put(&frame, &header);
    ob_buf_append(&frame, payload.data, payload.size);
    ob_tls_write(peer->tls, frame.data, frame.size);
    ob_buf_fini(&frame);
}

static void hear_payload(struct peer *peer, const struct ob_rec_frame_header *header,
                         const void *payload)
{
    struct ob_buf *messages = &peer->messages;
    uint32_t before = messages->size, size = header->size;
    if (header->packing == OB_PACKING_LZ4) {
        REQUIRE(!ob_decompress(messages, (struct ob_bytes){payload, size}));
        size = messages->size - before;
    } else if (header->packing == OB_PACKING_SHARED) {
        memcpy(&size, payload, sizeof(size));
    } else if (!header->channel) {
        ob_buf_append(messages, payload, size);
    }
    if (header->channel) {
        messages->size = before;
        STEP_PUT(&peer->heard, transfer, header->channel, size, OB_PACKING_PLAIN);
    }
    struct ob_bytes rest = {messages->data, messages->size};
    for (struct ob_bytes message; step_take(&rest, &message);)
        ob_buf_append(&peer->heard, message.data, message.size);
    ob_buf_consume(messages, messages->size - rest.size);
}

static bool hear_frame(struct peer *peer)
{
    struct ob_rec_frame_header header;
    struct ob_reader reader = {.next = peer->frames.data, .left = peer->frames.size};
    ob_rec_frame_header_get(&reader, &header);
    const void *payload = ob_get_raw(&reader, header.size);
    if (reader.failed)
        return false;
    if (header.kind == OB_FRAME_KIND_DATA && header.number > peer->received) {
        peer->received = header.number;
        hear_payload(peer, &header, payload);
    }
    ob_buf_consume(&peer->frames, OB_FRAME_HEADER_BYTES + header.size);
    return true;
}

bool peer_listen(struct peer *peer)
{
    uint64_t before = peer->received;
    ssize_t got = 0;
    bool has_read = false;
    ob_tls_expect_input(peer->tls);
    do {
        REQUIRE(ob_buf_reserve(&peer->frames, 16 * OB_KIB));
        got = peer->is_over
                  ? 0
                  : ob_tls_read(peer->tls, peer->frames.data + peer->frames.size, 16 * OB_KIB);
        peer->frames.size += OB_MAX(got, 0);
        peer->is_over |= got < 0;
        has_read |= got > 0;
        while (hear_frame(peer))
            continue;
    } while (got > 0);
    if (peer->received == before)
        return has_read;
    write_frame(peer, (struct ob_rec_frame_header){.kind = OB_FRAME_KIND_ACK},
                (struct ob_bytes){0});
    ob_tls_flush(peer->tls);
    return true;
}

static void flush(struct peer *peer)
{
    while (!peer->is_over && !ob_tls_flush(peer->tls)) {
        peer->yield(peer);
        peer_listen(peer);
    }
}

static void send_data(struct peer *peer, uint64_t channel, struct ob_bytes plain, uint8_t packing)
{
    static char packed[LZ4_COMPRESSBOUND(OB_MAX_FRAME_BYTES)];
    uint32_t size = plain.size;
    if (packing == OB_PACKING_LZ4)
        plain = (struct ob_bytes){packed,
                                  LZ4_compress_default(plain.data, packed, size, sizeof(packed))};
    else if (packing == OB_PACKING_SHARED)
        plain = (struct ob_bytes){&size, sizeof(size)};
    write_frame(peer,
                (struct ob_rec_frame_header){
                    .kind = OB_FRAME_KIND_DATA, .packing = packing, .channel = channel},
                plain);
    flush(peer);
}

static void send_zeros(struct peer *peer, const struct ob_rec_step_transfer *transfer)
{
    static const char zeros[OB_MAX_FRAME_BYTES];
    for (size_t left = transfer->size % MOST_TRANSFER_BYTES, size; left; left -= size) {
        size = OB_MIN(left, sizeof(zeros));
        send_data(peer, transfer->channel, (struct ob_bytes){zeros, size}, transfer->packing);
    }
}

static void send_message(struct peer *peer, struct ob_bytes message)
{
    size_t first = peer->framing.first_bytes % message.size;
    uint8_t packing = peer->framing.packing;
    peer->framing = (struct ob_rec_step_framing){0};
    if (first)
        send_data(peer, 0, (struct ob_bytes){message.data, first}, packing);
    send_data(peer, 0, (struct ob_bytes){(const char *)message.data + first, message.size - first},
              packing);
}

void peer_play(struct peer *peer, struct ob_bytes step)
{
    struct ob_rec_step_transfer transfer;
    struct ob_rec_step_frame frame;
    struct ob_rec_step_bytes bytes;
    if (STEP_GET(step, transfer, &transfer))
        send_zeros(peer, &transfer);
    else if (STEP_GET(step, frame, &frame))
        write_frame(peer, frame.header, frame.payload);
    else if (STEP_GET(step, bytes, &bytes))
        ob_tls_write(peer->tls, bytes.text.data, bytes.text.size);
    else if (!STEP_GET(step, framing, &peer->framing) && step_type(step) < STEP_TRANSFER)
        send_message(peer, step);
    flush(peer);
}

void peer_send(struct peer *peer, const struct ob_message *message)
{
    struct ob_buf encoded = {0};
    REQUIRE(!ob_message_encode(&encoded, message));
    send_message(peer, (struct ob_bytes){encoded.data, encoded.size});
    ob_buf_fini(&encoded);
}

static bool read_whole(int fd, struct ob_buf *out, size_t size)
{
    return recv(fd, ob_buf_extend(out, size), size, MSG_WAITALL) == (ssize_t)size;
}

bool step_read(int fd, struct ob_buf *out)
{
    size_t start = out->size;
    if (read_whole(fd, out, OB_MESSAGE_PREFIX_BYTES) &&
        read_whole(fd, out, ob_message_length(out->data + start) - OB_MESSAGE_PREFIX_BYTES))
        return true;
    out->size = start;
    return false;
}
