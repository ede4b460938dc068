/* These are hooks of the two links, so each link's own thread keeps its half of the relay going. */
#include "client/move.h"

#include "base/clock.h"
#include "wire/piece.h"

static void piece_done(struct ob_move *move, struct ob_piece *piece)
{
    ob_piece_give(&move->spares, piece);
    ob_move_drop(move);
}

static void piece_sent(struct ob_bulk *bulk, int status)
{
    (void)status; /* the session's loss is reported by itself */
    ob_moves_lock();
    piece_done(ob_piece_of(bulk)->owner, ob_piece_of(bulk));
    ob_moves_unlock();
}

static void piece_received(struct ob_bulk *bulk, int status)
{
    struct ob_move *move = ob_piece_of(bulk)->owner;
    ob_moves_lock();
    ob_move_note_progress(move);
    bulk->done = piece_sent;
    if (status || move->has_failed || move->is_committed ||
        ob_link_send_bulk(move->standby->link, bulk))
        piece_done(move, ob_piece_of(bulk));
    else
        ob_link_flush(move->standby->link);
    ob_moves_unlock();
}

static int expect_piece(struct ob_move *move, const struct ob_msg_move_item *item)
{
    struct ob_piece *piece =
        ob_piece_take(&move->spares, move->standby->link, item->channel, item->size);
    if (!piece)
        return OB_ERR_MEMORY;
    move->references++;
    piece->owner = move;
    piece->bulk.done = piece_received;
    int err = ob_link_expect_bulk(move->session->link, &piece->bulk);
    if (err)
        piece_done(move, piece);
    return err;
}

static int relay(struct ob_move *move, const struct ob_msg_move_item *item)
{
    if (move->is_round_over || move->untaken >= OB_MOVE_WINDOW_BYTES ||
        !ob_item_is_sound(item->channel, item->size))
        return OB_ERR_PROTOCOL;
    move->untaken += ob_item_cost(item->record.size, item->size);
    move->bytes += item->size;
    int err = item->size ? expect_piece(move, item) : 0;
    return err ? err
               : ob_link_send_now(move->standby->link,
                                  OB_MOVE_RELAY(item->record, item->channel, item->size));
}

static int hear_source(struct ob_move *move, const struct ob_message *message)
{
    switch (message->type) {
    case OB_MSG_MOVE_ITEM:
        return relay(move, &message->move_item);
    case OB_MSG_MOVE_SETTLED:
        move->settled_at = ob_now();
        return 0;
    case OB_MSG_MOVE_ROUND_OVER:
        move->is_round_over = true;
        return 0;
    default:
        return OB_ERR_PROTOCOL;
    }
}

static int hear_target(struct ob_move *move, const struct ob_message *message)
{
    if (message->type != OB_MSG_MOVE_TAKEN || message->move_taken.cost > move->untaken)
        return OB_ERR_PROTOCOL;
    move->untaken -= message->move_taken.cost;
    return ob_link_send_now(move->session->link, OB_MOVE_CREDIT(message->move_taken.cost));
}

static void hear(struct ob_move *move, const struct ob_session *session,
                 const struct ob_message *message)
{
    int err = 0;
    if (move->is_committed)
        move->has_arrived |= session == move->session && message->type == OB_MSG_MOVE_ARRIVED;
    else if (message->type == OB_MSG_MOVE_REFUSED)
        ob_move_fail(move, "%s%s%s", message->move_refused.reason, *move->notice.text ? ": " : "",
                     move->notice.text);
    else if (message->type == OB_MSG_NOTICE)
        ob_error_set(&move->notice, "%s", message->notice.text);
    else
        err = session == move->session ? hear_source(move, message) : hear_target(move, message);

    if (err == OB_ERR_PROTOCOL)
        ob_move_fail(move, "%s broke the protocol", session->berth.server.name);
    else if (err && err != OB_ERR_LOST)
        ob_move_fail(move, "the program ran out of memory");
    ob_move_note_progress(move);
}

/* What is still on its way when a move has been called off is dropped. */
int ob_move_receive(struct ob_session *session, const struct ob_message *message)
{
    if (message->type == OB_MSG_MOVE_WANTED)
        return ob_move_start(session, &message->move_wanted);
    ob_moves_lock();
    struct ob_move *move = session->move;
    bool is_ours =
        ob_message_info(message->type)->group == OB_GROUP_MOVE || message->type == OB_MSG_NOTICE;
    if (is_ours && move && move->standby && (move->is_committed || !move->has_failed))
        hear(move, session, message);
    ob_moves_unlock();
    return 0;
}

void ob_move_on_lost(struct ob_session *session, const char *reason)
{
    ob_moves_lock();
    struct ob_move *move = session->move;
    if (move && session == move->session) {
        ob_move_fail(move, "the session is lost: %s", reason);
    } else if (move && !move->is_committed) {
        ob_move_fail(move, "it failed: %s", reason);
    } else if (move) {
        move->has_left = true;
        ob_move_note_progress(move);
    }
    ob_moves_unlock();
}
