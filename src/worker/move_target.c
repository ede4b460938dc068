#include "worker/move_private.h"

#include <stdlib.h>

static struct {
    struct ob_list items, spares;
    uint64_t queued;                            /* the cost of those items */
    const struct ob_running_executor *unpacker; /* of the first item, once it has begun */
    bool concerns[OB_EXECUTORS];
} target = {.items = {&target.items, &target.items}, .spares = {&target.spares, &target.spares}};

static int hand_to_executor(struct ob_worker *worker, const struct ob_message *record,
                            struct ob_bytes data)
{
    enum ob_message_group group = ob_message_info(record->type)->group;
    if (group != OB_GROUP_OPENCL && group != OB_GROUP_CUDA)
        return OB_ERR_PROTOCOL;
    const struct ob_running_executor *running = ob_executor_for(worker, record);
    if (!running || !running->executor->mobility) {
        ob_move_refuse(worker, "it has no %s device", group == OB_GROUP_CUDA ? "CUDA" : "OpenCL");
        return 0;
    }
    target.concerns[running - worker->executors] = true;
    target.unpacker = running;
    return running->executor->mobility->unpack(running->state, record, data);
}

static void unpack(struct ob_worker *worker, const struct ob_item *item)
{
    struct ob_bytes data = {item->piece ? item->piece->data : NULL, item->data_size};
    struct ob_message record;
    struct ob_arena arena = {0};
    int err = ob_item_decode(item, &record, &arena);
    if (!err)
        err = record.type == OB_MSG_MOVE_TRANSFER
                  ? ob_link_fill_bulk(worker->link, record.move_transfer.channel, data)
                  : hand_to_executor(worker, &record, data);
    if (err)
        ob_move_refuse(worker, err == OB_ERR_MEMORY ? "it ran out of memory"
                                                    : "it does not accept the session's state");
    ob_arena_fini(&arena);
}

static bool try_to_finish(struct ob_worker *worker, const struct ob_item *item)
{
    if (item->lacks_data)
        return false;
    if (!target.unpacker && !worker->move.is_refused)
        unpack(worker, item);
    const struct ob_running_executor *unpacker = target.unpacker;
    if (unpacker && unpacker->executor->mobility->is_unpacking(unpacker->state))
        return false;
    target.unpacker = NULL;
    return true;
}

void ob_target_advance(struct ob_worker *worker)
{
    uint64_t cost = 0;
    for (struct ob_item *item;
         (item = ob_item_first(&target.items)) && try_to_finish(worker, item);) {
        cost += ob_item_cost(item->record_size, item->data_size);
        ob_list_remove(&item->node);
        ob_piece_give(&target.spares, item->piece);
        free(item);
    }
    target.queued -= cost;
    if (cost)
        ob_move_send(worker, OB_MOVE_TAKEN(.cost = cost));
}

static void piece_arrived(struct ob_bulk *bulk, int status)
{
    struct ob_item *item = ob_piece_of(bulk)->owner;
    item->lacks_data = status;
}

static int expect_data(struct ob_worker *worker, struct ob_item *item, uint64_t channel)
{
    item->lacks_data = true;
    if (!(item->piece = ob_piece_take(&target.spares, NULL, channel, item->data_size)))
        return OB_ERR_MEMORY;
    item->piece->owner = item;
    item->piece->bulk.done = piece_arrived;
    return ob_link_expect_bulk(worker->link, &item->piece->bulk);
}

static int accept_item(struct ob_worker *worker, const struct ob_msg_move_relay *relay)
{
    bool is_fresh = worker->move.stage == OB_MOVE_NONE && !worker->move.has_state;
    if (!(is_fresh || worker->move.stage == OB_MOVE_ARRIVING) ||
        target.queued >= OB_MOVE_WINDOW_BYTES || !ob_item_is_sound(relay->channel, relay->size))
        return OB_ERR_PROTOCOL;
    worker->move.stage = OB_MOVE_ARRIVING;
    worker->move.has_state = true;

    struct ob_item *item = ob_item_add(&target.items, relay->record, relay->size);
    if (!item)
        return OB_ERR_MEMORY;
    target.queued += ob_item_cost(relay->record.size, relay->size);
    return relay->size ? expect_data(worker, item, relay->channel) : 0;
}

static int commit(struct ob_worker *worker)
{
    if (worker->move.stage != OB_MOVE_ARRIVING || worker->move.is_refused || target.queued)
        return OB_ERR_PROTOCOL;
    worker->move.stage = OB_MOVE_NONE;
    ob_pieces_free(&target.spares, NULL);
    ob_move_send(worker, OB_MOVE_ARRIVED());
    for (size_t api = 0; api < OB_EXECUTORS; api++)
        if (target.concerns[api])
            worker->executors[api].executor->mobility->arrive(worker->executors[api].state);
    return 0;
}

int ob_target_handle(struct ob_worker *worker, const struct ob_message *message)
{
    return message->type == OB_MSG_MOVE_RELAY ? accept_item(worker, &message->move_relay)
                                              : commit(worker);
}
