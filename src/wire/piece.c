#include "wire/piece.h"

#include <stdlib.h>

static bool is_large(size_t size)
{
    return size > OB_MOVE_PIECE_BYTES / 2;
}

/* The newest spare is the likeliest to be in the processor's cache. */
struct ob_piece *ob_piece_take(struct ob_list *spares, uint64_t channel, size_t size)
{
    struct ob_piece *piece;
    if (is_large(size) && !ob_list_empty(spares)) {
        piece = OB_CONTAINER_OF(spares->previous, struct ob_piece, node);
        ob_list_remove(&piece->node);
    } else {
        piece = malloc(sizeof(*piece) + (is_large(size) ? OB_MOVE_PIECE_BYTES : size));
    }
    if (piece)
        piece->bulk =
            (struct ob_bulk){.channel = channel, .span = ob_span_linear(piece->data, size)};
    return piece;
}

void ob_piece_give(struct ob_list *spares, struct ob_piece *piece)
{
    if (piece && is_large(ob_span_size(&piece->bulk.span)))
        ob_list_append(spares, &piece->node);
    else
        free(piece);
}

void ob_pieces_free(struct ob_list *spares)
{
    for (struct ob_list *node; (node = ob_list_pop(spares));)
        free(OB_CONTAINER_OF(node, struct ob_piece, node));
}
