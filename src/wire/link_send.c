#include "wire/link_private.h"

/* Queued messages are written once they fill a TLS record. */
#define BATCH_BYTES (16 * OB_KIB)
/* What may queue behind a full socket before producers are held back. */
#define QUEUE_BYTES OB_MIB
/* Transfers leave this much of the journal free, so that messages can always pass them. */
#define MESSAGE_RESERVE_BYTES OB_MIB
/* Up to here, copying a payload beside its header is cheaper than a second TLS record. */
#define JOINED_PAYLOAD_BYTES (8 * OB_KIB)
/* A large payload goes to the socket four TLS records at a time. */
#define PIECE_BYTES (64 * OB_KIB)

static size_t queued_bytes(const struct ob_link *link)
{
    return link->out.messages.size - link->out.framed;
}

static size_t unsent_bytes(const struct ob_link *link)
{
    return queued_bytes(link) + link->hold.messages.size;
}

void ob_link_update_room(struct ob_link *link)
{
    uint64_t ahead = link->out.peer_backlog + link->out.journal.message_bytes;
    bool room = unsent_bytes(link) < QUEUE_BYTES && ahead < OB_WINDOW_BYTES;
    atomic_store_explicit(&link->queued_bytes, queued_bytes(link), memory_order_relaxed);
    if (room != link->has_room) {
        link->has_room = room;
        pthread_cond_broadcast(&link->changed);
        ob_link_interrupt_pump(link);
    }
}

bool ob_link_has_room(const struct ob_link *link)
{
    return link->has_room;
}

size_t ob_link_queued_bytes(const struct ob_link *link)
{
    return link->queued_bytes;
}

/* The peer can decrypt one piece while we encrypt the next. */
static void write_in_pieces(struct ob_tls *tls, const struct ob_frame *frame)
{
    bool has_room = true;
    for (size_t done = 0, size; done < frame->size; done += size) {
        has_room = has_room && (!done || ob_tls_flush(tls));
        size = OB_MIN(frame->size - done, PIECE_BYTES);
        ob_tls_write(tls, (const char *)frame->data + done, size);
    }
}

/* Every header acknowledges, so a null `frame` is a plain ack or a ping. */
static void write_frame(struct ob_link *link, const struct ob_frame *frame)
{
    /* Answers that the peer is slow to take are work that it has left with us, too. */
    link->in.reported_backlog = link->in.backlog + (int64_t)queued_bytes(link);
    link->in.intake.reported = link->in.intake.rate;
    struct ob_rec_frame_header header = {
        .kind = link->out.ping_due ? OB_FRAME_KIND_PING : OB_FRAME_KIND_ACK,
        .intake = link->in.intake.rate,
        .received = link->in.last_number,
        .backlog = (uint64_t)OB_MAX(link->in.reported_backlog, 0),
    };
    if (frame) {
        header.kind = OB_FRAME_KIND_DATA;
        header.packing = frame->packing;
        header.size = (uint32_t)frame->size;
        header.channel = frame->channel;
        header.number = frame->number;
    }
    link->out.ack_due = link->out.ping_due = false;
    link->in.unacknowledged_bytes = 0;

    struct ob_buf *scratch = &link->out.scratch;
    scratch->size = 0;
    ob_rec_frame_header_put(scratch, &header);
    bool joined = frame && frame->size <= JOINED_PAYLOAD_BYTES;
    if (joined)
        ob_buf_append(scratch, frame->data, frame->size);
    if (scratch->failed) {
        ob_link_fail(link, OB_ERR_MEMORY);
        return;
    }
    ob_tls_write(link->tls, scratch->data, scratch->size);
    if (frame && !joined)
        write_in_pieces(link->tls, frame);
    link->out.blocked = !ob_tls_flush(link->tls);
}

static int add_frame(struct ob_link *link, uint64_t channel, struct ob_bytes payload, bool borrow)
{
    struct ob_compressor *compressor = &link->out.compressor;
    struct ob_bytes compressed = {0};
    bool compresses =
        !link->ring.memory && ob_compressor_wants(compressor, payload.size, link->out.pace.rate);
    bool is_probe = payload.size >= ob_pace_frame_bytes(&link->out.pace) &&
                    ob_compressor_probes(compressor, compresses);
    if (compresses && !is_probe)
        compressed = ob_compress(compressor, payload);
    if (compressed.size)
        return ob_journal_add(&link->out.journal, channel, OB_PACKING_LZ4, compressed, false);
    return ob_journal_add(&link->out.journal, channel, OB_PACKING_PLAIN, payload, borrow);
}

static void frame_messages(struct ob_link *link)
{
    struct ob_buf *messages = &link->out.messages;
    size_t size = OB_MIN(queued_bytes(link), OB_MAX_FRAME_BYTES);
    if (add_frame(link, 0, (struct ob_bytes){messages->data + link->out.framed, size}, false)) {
        ob_link_fail(link, OB_ERR_MEMORY);
        return;
    }
    link->out.framed += size;

    /* Close the gap only when that moves less than was just sent, so the cost stays linear. */
    if (link->out.framed >= queued_bytes(link)) {
        ob_buf_consume(messages, link->out.framed);
        link->out.framed = 0;
    }
    if (!messages->size && messages->capacity > 2 * QUEUE_BYTES)
        ob_buf_fini(messages);
}

static bool is_writable(const struct ob_link *link)
{
    return link->tls && !link->out.blocked;
}

void ob_link_write_messages(struct ob_link *link)
{
    /* The rest of the last frame, if the socket has just made room. */
    if (is_writable(link))
        link->out.blocked = !ob_tls_flush(link->tls);

    struct ob_journal *journal = &link->out.journal;
    while (is_writable(link)) {
        if (ob_journal_has_unsent(journal))
            write_frame(link, ob_journal_next(journal));
        else if (queued_bytes(link) && journal->bytes < OB_JOURNAL_BYTES)
            frame_messages(link);
        else if (link->out.ack_due || link->out.ping_due)
            write_frame(link, NULL);
        else
            break;
    }
    ob_link_update_room(link);
}

bool ob_link_is_written(const struct ob_link *link)
{
    return is_writable(link) && !queued_bytes(link) && !ob_journal_has_unsent(&link->out.journal);
}

bool ob_link_can_write_bulk(const struct ob_link *link)
{
    const struct ob_journal *journal = &link->out.journal;
    return !ob_list_empty(&link->out.transfers) && !link->hold.is_on && ob_link_is_written(link) &&
           journal->bytes < OB_JOURNAL_BYTES - MESSAGE_RESERVE_BYTES &&
           journal->bytes < ob_pace_flight_bytes(&link->out.pace) &&
           journal->shared_frames < OB_RING_SLOTS;
}

/* Moves a lane's transfers behind all others, in their order. */
static void yield_turn(struct ob_list *transfers, uint64_t lane)
{
    struct ob_list moved;
    ob_list_init(&moved);
    OB_LIST_FOR_EACH (node, transfers) {
        if (OB_CONTAINER_OF(node, struct ob_bulk, node)->lane == lane) {
            ob_list_remove(node);
            ob_list_append(&moved, node);
        }
    }
    for (struct ob_list *node; (node = ob_list_pop(&moved));)
        ob_list_append(transfers, node);
}

/* The frame borrows the transfer's memory where that is contiguous. What is still unacknowledged
 * when the transfer ends is copied then, so most of a large one never is. */
static int frame_bulk(struct ob_link *link, const struct ob_bulk *bulk, uint32_t size)
{
    if (link->ring.memory) {
        ob_span_gather(&bulk->span, bulk->moved, ob_ring_next_to_fill(&link->ring), size);
        return ob_journal_add(&link->out.journal, bulk->channel, OB_PACKING_SHARED,
                              (struct ob_bytes){&size, sizeof(size)}, false);
    }
    size_t run;
    const void *data = ob_span_locate(&bulk->span, bulk->moved, &run);
    if (run >= size)
        return add_frame(link, bulk->channel, (struct ob_bytes){data, size}, true);

    link->out.scratch.size = 0;
    void *packed = ob_buf_extend(&link->out.scratch, size);
    if (!packed)
        return OB_ERR_MEMORY;
    ob_span_gather(&bulk->span, bulk->moved, packed, size);
    return add_frame(link, bulk->channel, (struct ob_bytes){packed, size}, false);
}

bool ob_link_write_bulk_frame(struct ob_link *link)
{
    if (!ob_link_can_write_bulk(link))
        return false;
    struct ob_bulk *bulk = OB_CONTAINER_OF(link->out.transfers.next, struct ob_bulk, node);
    size_t left = ob_span_size(&bulk->span) - bulk->moved;
    uint32_t size = (uint32_t)OB_MIN(left, ob_pace_frame_bytes(&link->out.pace));
    if (frame_bulk(link, bulk, size)) {
        ob_link_fail(link, OB_ERR_MEMORY);
        return true;
    }
    bulk->moved += size;
    if (size == left)
        ob_link_finish_transfer(link, bulk, 0);
    else
        yield_turn(&link->out.transfers, bulk->lane);
    write_frame(link, ob_journal_next(&link->out.journal));
    return true;
}

static int send_message(struct ob_link *link, const struct ob_message *message, bool is_urgent)
{
    ob_message_trace(link->config.peer, "to", message);
    if (!ob_link_lock(link))
        return OB_ERR_LOST;
    struct ob_buf *queue =
        link->hold.is_on && !is_urgent ? &link->hold.messages : &link->out.messages;
    int status = link->closed ? OB_ERR_LOST : ob_message_encode(queue, message);
    if (!status) {
        ob_link_schedule_flush(link);
        if (is_urgent || unsent_bytes(link) >= BATCH_BYTES) {
            ob_link_write_messages(link);
            ob_link_hand_on(link);
        }
    }
    ob_link_unlock(link);
    return status;
}

int ob_link_send(struct ob_link *link, const struct ob_message *message)
{
    return send_message(link, message, false);
}

int ob_link_send_now(struct ob_link *link, const struct ob_message *message)
{
    return send_message(link, message, true);
}

void ob_link_flush(struct ob_link *link)
{
    if (!ob_link_lock(link))
        return;
    ob_link_write_messages(link);
    ob_link_hand_on(link);
    ob_link_unlock(link);
}

int ob_link_send_bulk(struct ob_link *link, struct ob_bulk *bulk)
{
    if (!ob_link_lock(link))
        return OB_ERR_LOST;
    int status = link->closed ? OB_ERR_LOST : 0;
    if (!status) {
        bulk->moved = 0;
        bulk->is_sending = true;
        ob_list_append(&link->out.transfers, &bulk->node);
        if (!ob_span_size(&bulk->span))
            ob_link_finish_transfer(link, bulk, 0);
        ob_link_schedule_flush(link);
    }
    ob_link_unlock(link);
    return status;
}

void ob_link_take_back(struct ob_link *link, const struct ob_bulk *bulk)
{
    if (!ob_link_lock(link))
        return;
    ob_link_write_messages(link);
    if (ob_journal_keep(&link->out.journal, bulk->channel))
        ob_link_fail(link, OB_ERR_MEMORY);
    ob_link_hand_on(link);
    ob_link_unlock(link);
}
