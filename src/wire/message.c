#include "wire/message.h"

#include "base/log.h"

#include <assert.h>

int ob_message_encode(struct ob_buf *out, const struct ob_message *message)
{
    size_t start = out->size;
    uint16_t type = (uint16_t)message->type;
    ob_buf_extend(out, OB_MESSAGE_PREFIX_BYTES);
    ob_buf_append(out, &type, sizeof(type));
    ob_message_info(type)->put(out, message);

    if (out->failed || out->size - start > OB_MAX_MESSAGE_BYTES) {
        int status = out->failed ? OB_ERR_MEMORY : OB_ERR_LIMIT;
        out->size = start;
        out->failed = false;
        return status;
    }
    uint32_t size = (uint32_t)(out->size - start - OB_MESSAGE_PREFIX_BYTES);
    memcpy(out->data + start, &size, sizeof(size));
    return 0;
}

uint64_t ob_message_length(const void *prefix)
{
    uint32_t size;
    memcpy(&size, prefix, sizeof(size));
    return (uint64_t)size + OB_MESSAGE_PREFIX_BYTES;
}

int ob_message_decode(struct ob_message *message, struct ob_bytes encoded, struct ob_arena *arena)
{
    struct ob_reader reader = {.next = encoded.data, .left = encoded.size, .arena = arena};
    const void *prefix = ob_get_raw(&reader, OB_MESSAGE_PREFIX_BYTES);
    uint16_t type;
    ob_get_numbers(&reader, &type, sizeof(type));

    const struct ob_message_info *info = ob_message_info(type);
    if (!info || ob_message_length(prefix) != encoded.size)
        return OB_ERR_PROTOCOL;
    message->type = type;
    info->get(&reader, message);
    return reader.failed || reader.left ? OB_ERR_PROTOCOL : 0;
}

uint64_t ob_message_ticket(const struct ob_message *message)
{
    uint64_t ticket = 0;
    size_t offset = ob_message_info(message->type)->ticket_offset;
    if (offset)
        memcpy(&ticket, (const char *)message + offset, sizeof(ticket));
    return ticket;
}

void ob_message_set_ticket(struct ob_message *message, uint64_t ticket)
{
    size_t offset = ob_message_info(message->type)->ticket_offset;
    assert(offset);
    memcpy((char *)message + offset, &ticket, sizeof(ticket));
}

void ob_message_trace(const char *peer, const char *arrow, const struct ob_message *message)
{
    if (!ob_log_enabled(OB_LOG_TRACE))
        return;
    const struct ob_message_info *info = ob_message_info(message->type);
    struct ob_buf fields = {0};
    info->print(&fields, message);
    ob_log(OB_LOG_TRACE, "%s %s %s %s", arrow, peer, info->name, ob_buf_text(&fields));
    ob_buf_fini(&fields);
}

int ob_parcel_init(struct ob_parcel *parcel, struct ob_bytes encoded)
{
    *parcel = (struct ob_parcel){0};
    const void *copy = ob_arena_copy(&parcel->arena, encoded.data, encoded.size);
    if (!copy)
        return OB_ERR_MEMORY;
    parcel->encoded = (struct ob_bytes){copy, encoded.size};
    return ob_message_decode(&parcel->message, parcel->encoded, &parcel->arena);
}

int ob_parcel_copy(struct ob_parcel *parcel, const struct ob_message *message)
{
    struct ob_buf encoded = {0};
    int err = ob_message_encode(&encoded, message);
    if (!err && (err = ob_parcel_init(parcel, (struct ob_bytes){encoded.data, encoded.size})))
        ob_parcel_fini(parcel);
    ob_buf_fini(&encoded);
    return err;
}

void ob_parcel_fini(struct ob_parcel *parcel)
{
    ob_arena_fini(&parcel->arena);
    *parcel = (struct ob_parcel){0};
}
