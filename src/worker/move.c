#include "worker/move_private.h"

#include <stdio.h>
#include <stdlib.h>

struct ob_item *ob_item_add(struct ob_list *items, struct ob_bytes record, size_t data_size)
{
    struct ob_item *item = calloc(1, sizeof(*item) + record.size);
    if (!item)
        return NULL;
    item->data_size = data_size;
    item->record_size = record.size;
    if (record.size)
        memcpy(item->record, record.data, record.size);
    ob_list_append(items, &item->node);
    return item;
}

struct ob_item *ob_item_first(const struct ob_list *items)
{
    return ob_list_empty(items) ? NULL : OB_CONTAINER_OF(items->next, struct ob_item, node);
}

int ob_item_decode(const struct ob_item *item, struct ob_message *record, struct ob_arena *arena)
{
    return ob_message_decode(record, (struct ob_bytes){item->record, item->record_size}, arena);
}

void ob_move_send(struct ob_worker *worker, const struct ob_message *message)
{
    int err = ob_link_send(worker->link, message);
    if (err && err != OB_ERR_LOST)
        ob_link_close(worker->link, err);
}

void ob_move_refuse(struct ob_worker *worker, const char *format, ...)
{
    if (worker->move.is_refused || worker->move.stage == OB_MOVE_NONE)
        return;
    worker->move.is_refused = true;
    struct ob_error reason;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason.text, sizeof(reason.text), format, arguments);
    va_end(arguments);
    ob_move_send(worker, OB_MOVE_REFUSED(.reason = reason.text));
}

void ob_move_lack_memory(struct ob_worker *worker)
{
    ob_move_refuse(worker, "the session's server is out of memory");
}

int ob_move_handle(struct ob_worker *worker, const struct ob_message *message)
{
    if (message->type == OB_MSG_MOVE_RELAY || message->type == OB_MSG_MOVE_COMMIT)
        return ob_target_handle(worker, message);
    return worker->move.stage == OB_MOVE_ARRIVING ? OB_ERR_PROTOCOL
                                                  : ob_source_handle(worker, message);
}

void ob_move_advance(struct ob_worker *worker)
{
    if (worker->move.stage == OB_MOVE_ARRIVING)
        ob_target_advance(worker);
    else if (worker->move.stage != OB_MOVE_NONE)
        ob_source_advance(worker);
}
