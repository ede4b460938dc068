/* The worker's part in a move, shared by its files:
 *
 *   move.c         the messages, and the items that both ends keep
 *   move_order.c   the gateway's order, and the report to it
 *   move_source.c  sends the session's state away
 *   move_target.c  takes it in */
#ifndef OB_WORKER_MOVE_PRIVATE_H
#define OB_WORKER_MOVE_PRIVATE_H

#include "wire/piece.h"
#include "worker/core.h"
#include "worker/move.h"

struct ob_item {
    struct ob_list node;
    size_t data_size, record_size;

    /* At the source, for the part of a transfer. */
    const struct ob_bulk *transfer;
    size_t offset;

    /* At the target. */
    struct ob_piece *piece;
    bool lacks_data;

    uint8_t record[];
};

/* move.c */

/* Adds it to the list. Null for want of memory. */
struct ob_item *ob_item_add(struct ob_list *items, struct ob_bytes record, size_t data_size);
/* Null if the list is empty. */
struct ob_item *ob_item_first(const struct ob_list *items);
int ob_item_decode(const struct ob_item *item, struct ob_message *record, struct ob_arena *arena);
/* A message that cannot be sent ends the session, since the client is waiting for it. */
void ob_move_send(struct ob_worker *worker, const struct ob_message *message);

/* move_order.c */

/* Whether the client is answering the latest order, in time. No other is then taken until
 * ob_order_close(). */
bool ob_order_take_up(uint64_t move);
void ob_order_note_progress(void);
/* Reports to the gateway, unless that move is not the latest. */
void ob_order_close(uint64_t move, const struct ob_rec_move_outcome *outcome);

/* move_source.c */

int ob_source_handle(struct ob_worker *worker, const struct ob_message *message);
void ob_source_advance(struct ob_worker *worker);

/* move_target.c */

int ob_target_handle(struct ob_worker *worker, const struct ob_message *message);
void ob_target_advance(struct ob_worker *worker);

#endif
