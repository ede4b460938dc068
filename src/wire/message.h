/* Whole messages. On the wire each is a u32 size, which counts what follows it, a u16 type, and
 * the fields. protocol/ describes them, and wire/protocol.h is generated from that:
 *
 *     ob_message_encode(&buf, OB_REFUSAL(.cause = OB_REFUSAL_CAUSE_BUSY, .reason = "..."));
 *     if (message->type == OB_MSG_REFUSAL)
 *         puts(message->refusal.reason);
 */
#ifndef OB_WIRE_MESSAGE_H
#define OB_WIRE_MESSAGE_H

#include "base/error.h"
#include "wire/protocol.h"

enum { OB_MESSAGE_PREFIX_BYTES = 4 };

/* Appends the message. On failure (OB_ERR_MEMORY, OB_ERR_LIMIT) `out` is as it was. */
int ob_message_encode(struct ob_buf *out, const struct ob_message *message);

/* The length of the message that starts at `prefix`, those four bytes included. */
uint64_t ob_message_length(const void *prefix);

/* Decodes exactly one message, or returns OB_ERR_PROTOCOL. It borrows from `encoded` and `arena`.
 */
int ob_message_decode(struct ob_message *message, struct ob_bytes encoded, struct ob_arena *arena);

/* 0 if its type has none. */
uint64_t ob_message_ticket(const struct ob_message *message);
/* Its type must have one. */
void ob_message_set_ticket(struct ob_message *message, uint64_t ticket);

/* Logs the message if OUTBOARD_LOG is "trace". Tokens and secrets are left out. */
void ob_message_trace(const char *peer, const char *arrow, const struct ob_message *message);

/* A message together with the memory behind it. Zeroed memory is an empty parcel. */
struct ob_parcel {
    struct ob_message message;
    struct ob_bytes encoded;
    struct ob_arena arena;
};

/* Copies and decodes exactly one message. Call ob_parcel_fini() whatever the result. */
int ob_parcel_init(struct ob_parcel *parcel, struct ob_bytes encoded);
/* The same, from a message that is already decoded. On failure there is nothing to free. */
int ob_parcel_copy(struct ob_parcel *parcel, const struct ob_message *message);
void ob_parcel_fini(struct ob_parcel *parcel);

#endif
