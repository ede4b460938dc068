#include "wire/piece.h"

#include <stdlib.h>

/* A spare waits behind this many others, by which time the peer has usually acknowledged it. */
enum { RESTING_SPARES = 3 };

static bool is_large(size_t size)
{
    return size > OB_MOVE_PIECE_BYTES / 2;
}

static struct ob_piece *take_oldest(struct ob_list *spares, struct ob_link *link)
{
    struct ob_piece *piece = OB_CONTAINER_OF(ob_list_pop(spares), struct ob_piece, node);
    if (link)
        ob_link_take_back(link, &piece->bulk);
    return piece;
}

static bool has_rested(const struct ob_list *spares)
{
    size_t count = 0;
    OB_LIST_FOR_EACH (node, spares)
        if (++count > RESTING_SPARES)
            return true;
    return false;
}

struct ob_piece *ob_piece_take(struct ob_list *spares, struct ob_link *link, uint64_t channel,
                               size_t size)
{
    struct ob_piece *piece =
        is_large(size) && has_rested(spares)
            ? take_oldest(spares, link)
            : malloc(sizeof(*piece) + (is_large(size) ? OB_MOVE_PIECE_BYTES : size));
    if (piece)
        piece->bulk = (struct ob_bulk){.channel = channel,
                                       .span = ob_span_linear(piece->data, size),
                                       .is_lent = is_large(size)};
    return piece;
}

void ob_piece_give(struct ob_list *spares, struct ob_piece *piece)
{
    if (piece && piece->bulk.is_lent)
        ob_list_append(spares, &piece->node);
    else
        free(piece);
}

void ob_pieces_free(struct ob_list *spares, struct ob_link *link)
{
    while (!ob_list_empty(spares))
        free(take_oldest(spares, link));
}
