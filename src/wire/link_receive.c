#include "wire/link_private.h"

#include "base/clock.h"

#include <stdlib.h>

/* News of the backlog rides on other frames, and is sent alone after this much change. */
#define BACKLOG_STEP_BYTES ((int64_t)(OB_WINDOW_BYTES / 16))

/* Reads what it can of `size` bytes, counting them in *got. True if all came. */
static bool read_into(struct ob_link *link, void *data, size_t size, size_t *got)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = ob_tls_read(link->tls, (char *)data + done, size - done);
        if (count < 0)
            ob_link_break(link);
        if (count <= 0)
            return false;
        done += (size_t)count;
        *got += (size_t)count;
    }
    return true;
}

static struct ob_bulk *expected_bulk(const struct ob_link *link)
{
    return link->in.unwanted ? NULL : ob_map_get(&link->in.transfers, link->in.header.channel);
}

static bool has_room_for(const struct ob_bulk *bulk, size_t size)
{
    return !bulk || size <= ob_span_size(&bulk->span) - bulk->moved;
}

static int check_data_header(struct ob_link *link)
{
    const struct ob_rec_frame_header *header = &link->in.header;
    if (header->size > OB_MAX_FRAME_BYTES || header->number > link->in.last_number + 1)
        return OB_ERR_PROTOCOL;
    link->in.unwanted = header->number <= link->in.last_number ||
                        (header->channel && !ob_map_get(&link->in.transfers, header->channel));
    link->in.header_time = ob_intake_wants(&link->in.intake, header->size) ? ob_now() : 0;

    switch (header->packing) {
    case OB_PACKING_PLAIN:
        return has_room_for(expected_bulk(link), header->size) ? 0 : OB_ERR_PROTOCOL;
    case OB_PACKING_LZ4:
        return 0;
    case OB_PACKING_SHARED:
        return link->ring.memory && header->channel && header->size == sizeof(uint32_t)
                   ? 0
                   : OB_ERR_PROTOCOL;
    default:
        return OB_ERR_PROTOCOL;
    }
}

static int accept_header(struct ob_link *link)
{
    struct ob_rec_frame_header *header = &link->in.header;
    struct ob_reader reader = {.next = link->in.raw_header, .left = OB_FRAME_HEADER_BYTES};
    ob_rec_frame_header_get(&reader, header);
    int64_t sent_at = 0;
    if (ob_journal_acknowledge(&link->out.journal, header->received, &sent_at))
        return OB_ERR_PROTOCOL;
    if (sent_at)
        ob_pace_note_ack(&link->out.pace, sent_at, ob_now());
    link->out.peer_backlog = OB_MIN(header->backlog, OB_WINDOW_BYTES);
    link->out.pace.rate = header->intake;

    if (header->kind == OB_FRAME_KIND_DATA)
        return check_data_header(link);
    link->out.ack_due |= header->kind == OB_FRAME_KIND_PING;
    bool known = header->kind == OB_FRAME_KIND_ACK || header->kind == OB_FRAME_KIND_PING;
    return known && !header->size ? 0 : OB_ERR_PROTOCOL;
}

static bool read_header(struct ob_link *link)
{
    size_t *got = &link->in.header_got;
    if (*got == OB_FRAME_HEADER_BYTES)
        return true;
    if (!read_into(link, link->in.raw_header + *got, OB_FRAME_HEADER_BYTES - *got, got))
        return false;
    int status = accept_header(link);
    if (status)
        ob_link_fail(link, status);
    return !status;
}

/* A plain payload is decrypted into its final place: a transfer's memory, or past the end of the
 * message buffer, which grows over it once the frame is whole. */
static bool read_payload(struct ob_link *link)
{
    const struct ob_rec_frame_header *header = &link->in.header;
    bool direct = header->packing == OB_PACKING_PLAIN && !link->in.unwanted;
    const struct ob_bulk *bulk = direct ? expected_bulk(link) : NULL;
    struct ob_buf *buffer = direct ? &link->in.messages : &link->in.packed;
    size_t size = header->size, *got = &link->in.payload_got;
    if (!bulk && !ob_buf_reserve(buffer, size)) {
        ob_link_fail(link, OB_ERR_MEMORY);
        return false;
    }
    while (*got < size) {
        size_t run = size;
        void *place = bulk ? ob_span_locate(&bulk->span, bulk->moved + *got, &run)
                           : buffer->data + buffer->size + *got;
        if (!read_into(link, place, OB_MIN(run, size - *got), got))
            return false;
    }
    return true;
}

/* Runs without the lock. Returns the status, and in *used the bytes of whole messages. */
static int deliver_messages(struct ob_link *link, size_t *used)
{
    const struct ob_buf *messages = &link->in.messages;
    while (messages->size - *used >= OB_MESSAGE_PREFIX_BYTES && !link->closed) {
        uint64_t length = ob_message_length(messages->data + *used);
        if (length > OB_MAX_MESSAGE_BYTES)
            return OB_ERR_PROTOCOL;
        if (length > messages->size - *used)
            break;

        struct ob_bytes encoded = {messages->data + *used, (size_t)length};
        struct ob_message message;
        int status = ob_message_decode(&message, encoded, &link->in.arena);
        if (!status) {
            ob_message_trace(link->config.peer, "from", &message);
            status = link->config.receive(link->config.context, &message, encoded);
        }
        ob_arena_reset(&link->in.arena);
        if (status)
            return status;
        *used += encoded.size;
    }
    return 0;
}

static int accept_messages(struct ob_link *link)
{
    const struct ob_rec_frame_header *header = &link->in.header;
    struct ob_buf *messages = &link->in.messages;
    int status = 0;
    if (header->packing == OB_PACKING_LZ4)
        status = ob_decompress(messages, (struct ob_bytes){link->in.packed.data, header->size});
    else
        messages->size += header->size;
    if (status)
        return status;

    size_t used = 0;
    ob_link_begin_hooks(link);
    status = deliver_messages(link, &used);
    ob_link_end_hooks(link);

    ob_buf_consume(messages, used);
    if (!messages->size && messages->capacity > 8 * OB_MAX_FRAME_BYTES)
        ob_buf_fini(messages);
    return status;
}

/* Finds the bytes that a compressed or shared frame stands for. */
static int unpack(struct ob_link *link, struct ob_bytes *plain)
{
    const struct ob_rec_frame_header *header = &link->in.header;
    if (header->packing == OB_PACKING_SHARED) {
        uint32_t size;
        memcpy(&size, link->in.packed.data, sizeof(size));
        *plain = (struct ob_bytes){ob_ring_next_to_empty(&link->ring), size};
        return size <= OB_MAX_FRAME_BYTES ? 0 : OB_ERR_PROTOCOL;
    }
    struct ob_buf *unpacked = &link->in.unpacked;
    unpacked->size = 0;
    int status = ob_decompress(unpacked, (struct ob_bytes){link->in.packed.data, header->size});
    *plain = (struct ob_bytes){unpacked->data, unpacked->size};
    return status;
}

/* Bytes with no `data` are in their place already. */
static int advance_bulk(struct ob_link *link, struct ob_bulk *bulk, struct ob_bytes plain)
{
    if (!has_room_for(bulk, plain.size))
        return OB_ERR_PROTOCOL;

    if (plain.data)
        ob_span_scatter(&bulk->span, bulk->moved, plain.data, plain.size);
    bulk->moved += plain.size;
    if (bulk->moved == ob_span_size(&bulk->span)) {
        ob_map_remove(&link->in.transfers, bulk->channel);
        ob_link_finish_transfer(link, bulk, 0);
    }
    return 0;
}

static int accept_bulk(struct ob_link *link)
{
    struct ob_bulk *bulk = expected_bulk(link);
    struct ob_bytes plain = {NULL, link->in.header.size};
    int status = link->in.header.packing == OB_PACKING_PLAIN ? 0 : unpack(link, &plain);
    return status || !bulk ? status : advance_bulk(link, bulk, plain);
}

int ob_link_fill_bulk(struct ob_link *link, uint64_t channel, struct ob_bytes data)
{
    if (!ob_link_lock(link))
        return OB_ERR_LOST;
    struct ob_bulk *bulk = ob_map_get(&link->in.transfers, channel);
    bool is_arriving =
        link->in.header_got == OB_FRAME_HEADER_BYTES && link->in.header.channel == channel;
    int status = is_arriving ? OB_ERR_PROTOCOL : bulk ? advance_bulk(link, bulk, data) : 0;
    ob_link_hand_on(link);
    ob_link_unlock(link);
    return status;
}

static void account_for_frame(struct ob_link *link)
{
    const struct ob_rec_frame_header *header = &link->in.header;
    if (link->in.header_time) {
        link->out.ack_due |= !link->in.intake.rate;
        ob_intake_note(&link->in.intake, header->size, ob_now() - link->in.header_time);
    }
    size_t cost = header->packing == OB_PACKING_SHARED ? OB_MAX_FRAME_BYTES : header->size;
    link->in.unacknowledged_bytes += cost + sizeof(struct ob_frame);
    link->out.ack_due |= link->in.unacknowledged_bytes >= ob_intake_ack_bytes(&link->in.intake);
}

bool ob_link_read_frame(struct ob_link *link)
{
    if (!link->tls || !read_header(link))
        return false;
    ob_link_start_ticking(link);
    const struct ob_rec_frame_header *header = &link->in.header;
    bool is_data = header->kind == OB_FRAME_KIND_DATA;
    if (is_data && !read_payload(link))
        return false;
    link->in.header_got = link->in.payload_got = 0;
    if (!is_data)
        return true;

    account_for_frame(link);
    if (header->number > link->in.last_number) {
        link->in.last_number = header->number;
        int status = header->channel ? accept_bulk(link) : accept_messages(link);
        if (status)
            ob_link_fail(link, status);
    }
    return true;
}

static int expect(struct ob_link *link, struct ob_bulk *bulk)
{
    if (link->closed)
        return OB_ERR_LOST;
    if (!bulk->channel || ob_map_get(&link->in.transfers, bulk->channel))
        return OB_ERR_PROTOCOL;
    bulk->moved = 0;
    bulk->is_sending = false;
    ob_list_init(&bulk->node);
    if (ob_span_size(&bulk->span))
        return ob_map_put(&link->in.transfers, bulk->channel, bulk);
    ob_link_finish_transfer(link, bulk, 0);
    ob_link_hand_on(link);
    return 0;
}

int ob_link_expect_bulk(struct ob_link *link, struct ob_bulk *bulk)
{
    if (!ob_link_lock(link))
        return OB_ERR_LOST;
    int status = expect(link, bulk);
    ob_link_unlock(link);
    return status;
}

bool ob_link_cancel_bulk(struct ob_link *link, struct ob_bulk *bulk)
{
    if (!ob_link_lock(link))
        return true;
    bool expected = ob_map_get(&link->in.transfers, bulk->channel) == bulk;
    if (expected) {
        ob_map_remove(&link->in.transfers, bulk->channel);
        link->in.unwanted |= link->in.header.channel == bulk->channel;
    }
    ob_link_unlock(link);
    return expected;
}

void ob_link_add_backlog(struct ob_link *link, int64_t change)
{
    if (!ob_link_lock(link))
        return;
    link->in.backlog += change;
    if (llabs(link->in.backlog - link->in.reported_backlog) >= BACKLOG_STEP_BYTES) {
        link->out.ack_due = true;
        ob_link_write_messages(link);
        ob_link_hand_on(link);
    }
    ob_link_unlock(link);
}
