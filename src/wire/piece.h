/* Memory for the data of a move's items. Large pieces are used again, since fresh memory costs a
 * fault for each page. The caller does any locking. */
#ifndef OB_WIRE_PIECE_H
#define OB_WIRE_PIECE_H

#include "wire/link.h"

struct ob_piece {
    struct ob_bulk bulk; /* its span is `data` */
    void *owner;
    struct ob_list node;
    _Alignas(max_align_t) uint8_t data[];
};

/* What an item counts against OB_MOVE_WINDOW_BYTES. */
static inline uint64_t ob_item_cost(size_t record_size, size_t data_size)
{
    return (uint64_t)record_size + data_size + OB_MOVE_ITEM_BYTES;
}

static inline bool ob_item_is_sound(uint64_t channel, uint32_t size)
{
    return !size || (size <= OB_MOVE_PIECE_BYTES && channel >> 56 == OB_MOVE_CHANNEL_MARK);
}

static inline struct ob_piece *ob_piece_of(struct ob_bulk *bulk)
{
    return OB_CONTAINER_OF(bulk, struct ob_piece, bulk);
}

/* `size` is at most OB_MOVE_PIECE_BYTES. Null for want of memory. `link` is the one that pieces are
 * sent on, which may still borrow spares; null if there is none, or none any longer. */
struct ob_piece *ob_piece_take(struct ob_list *spares, struct ob_link *link, uint64_t channel,
                               size_t size);
void ob_piece_give(struct ob_list *spares, struct ob_piece *piece);
void ob_pieces_free(struct ob_list *spares, struct ob_link *link);

#endif
