#include "wire/journal.h"

#include "base/clock.h"
#include "base/error.h"

#include <stdlib.h>

static struct ob_frame *frame_of(struct ob_list *node)
{
    return OB_CONTAINER_OF(node, struct ob_frame, node);
}

static size_t cost_of(const struct ob_frame *frame)
{
    return frame->size + sizeof(*frame);
}

static void *take_storage(struct ob_journal *journal, size_t size)
{
    void **storage = journal->spare;
    if (size != OB_MAX_FRAME_BYTES || !storage)
        return malloc(size);
    journal->spare = *storage;
    return storage;
}

static void drop_oldest(struct ob_journal *journal)
{
    if (journal->unsent == journal->frames.next)
        journal->unsent = journal->unsent->next;
    struct ob_frame *frame = frame_of(ob_list_pop(&journal->frames));
    journal->bytes -= cost_of(frame);
    journal->message_bytes -= frame->channel ? 0 : cost_of(frame);
    journal->shared_frames -= frame->packing == OB_PACKING_SHARED;

    if (frame->storage && frame->size == OB_MAX_FRAME_BYTES) {
        *(void **)frame->storage = journal->spare;
        journal->spare = frame->storage;
    } else {
        free(frame->storage);
    }
    free(frame);
}

void ob_journal_init(struct ob_journal *journal)
{
    *journal = (struct ob_journal){.unsent = &journal->frames};
    ob_list_init(&journal->frames);
}

void ob_journal_rehome(struct ob_journal *journal, const struct ob_journal *old)
{
    struct ob_list *frames = &journal->frames;
    if (journal->unsent == &old->frames)
        journal->unsent = frames;
    if (frames->next == &old->frames)
        ob_list_init(frames);
    frames->next->previous = frames->previous->next = frames;
}

void ob_journal_fini(struct ob_journal *journal)
{
    while (!ob_list_empty(&journal->frames))
        drop_oldest(journal);
    while (journal->spare)
        free(take_storage(journal, OB_MAX_FRAME_BYTES));
}

static bool copy_payload(struct ob_journal *journal, struct ob_frame *frame)
{
    frame->storage = take_storage(journal, frame->size);
    if (frame->storage)
        frame->data = memcpy(frame->storage, frame->data, frame->size);
    return frame->storage;
}

int ob_journal_add(struct ob_journal *journal, uint64_t channel, enum ob_packing packing,
                   struct ob_bytes payload, bool borrow)
{
    struct ob_frame *frame = malloc(sizeof(*frame));
    if (!frame)
        return OB_ERR_MEMORY;
    *frame = (struct ob_frame){
        .channel = channel, .packing = packing, .size = payload.size, .data = payload.data};
    if (!borrow && !copy_payload(journal, frame)) {
        free(frame);
        return OB_ERR_MEMORY;
    }
    frame->sent_at = ob_now();
    frame->number = ++journal->last_number;
    ob_list_append(&journal->frames, &frame->node);
    if (!ob_journal_has_unsent(journal))
        journal->unsent = &frame->node;
    journal->bytes += cost_of(frame);
    journal->message_bytes += channel ? 0 : cost_of(frame);
    journal->shared_frames += packing == OB_PACKING_SHARED;
    return 0;
}

int ob_journal_keep(struct ob_journal *journal, uint64_t channel)
{
    OB_LIST_FOR_EACH (node, &journal->frames) {
        struct ob_frame *frame = frame_of(node);
        if (frame->channel == channel && !frame->storage && !copy_payload(journal, frame))
            return OB_ERR_MEMORY;
    }
    return 0;
}

bool ob_journal_borrows(const struct ob_journal *journal)
{
    OB_LIST_FOR_EACH (node, &journal->frames)
        if (!frame_of(node)->storage)
            return true;
    return false;
}

int ob_journal_acknowledge(struct ob_journal *journal, uint64_t number, int64_t *sent_at)
{
    if (number > journal->last_number)
        return OB_ERR_PROTOCOL;
    while (!ob_list_empty(&journal->frames) && frame_of(journal->frames.next)->number <= number) {
        *sent_at = frame_of(journal->frames.next)->sent_at;
        drop_oldest(journal);
    }
    return 0;
}

const struct ob_frame *ob_journal_next(struct ob_journal *journal)
{
    if (!ob_journal_has_unsent(journal))
        return NULL;
    struct ob_list *node = journal->unsent;
    journal->unsent = node->next;
    return frame_of(node);
}

void ob_journal_rewind(struct ob_journal *journal)
{
    journal->unsent = journal->frames.next;
}
