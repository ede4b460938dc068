#include "portable/paging.h"

#include <pthread.h>
#include <stdlib.h>

#define FIRST_FREE_LEAF (1 + OB_ROOT_SIZE / OB_LEAF_SIZE)

struct ob_paging {
    pthread_mutex_t lock; /* guards all of it */
    uint16_t table[OB_MAX_LEAVES * OB_LEAF_SIZE];
    uint16_t leaf_count;
    size_t changed_start, changed_end; /* indices in the table */

    size_t free_count, lowest_free, frame_end;
    bool is_taken[]; /* by frame */
};

struct ob_paging *ob_paging_create(size_t frame_limit)
{
    struct ob_paging *paging = calloc(1, sizeof(*paging) + frame_limit * sizeof(bool));
    if (!paging)
        return NULL;
    pthread_mutex_init(&paging->lock, NULL);
    paging->leaf_count = FIRST_FREE_LEAF;
    paging->free_count = frame_limit - 1;
    paging->is_taken[0] = true;
    paging->lowest_free = paging->frame_end = 1;
    return paging;
}

static size_t pages_for(size_t size)
{
    return (size + OB_PAGE_SIZE - 1) / OB_PAGE_SIZE;
}

/* The lowest, so that the arena stays small. There must be one. */
static uint16_t take_frame(struct ob_paging *paging)
{
    while (paging->is_taken[paging->lowest_free])
        paging->lowest_free++;
    paging->is_taken[paging->lowest_free] = true;
    paging->frame_end = OB_MAX(paging->frame_end, paging->lowest_free + 1);
    paging->free_count--;
    return (uint16_t)paging->lowest_free;
}

static void give_frame(struct ob_paging *paging, uint16_t frame)
{
    paging->is_taken[frame] = false;
    paging->free_count++;
    paging->lowest_free = OB_MIN(paging->lowest_free, frame);
    while (!paging->is_taken[paging->frame_end - 1])
        paging->frame_end--;
}

static uint16_t frame_of(const struct ob_paging *paging, uint64_t page)
{
    return paging->table[OB_LEAF_INDEX(paging->table, page)];
}

static void set_entry(struct ob_paging *paging, size_t index, uint16_t number)
{
    paging->table[index] = number;
    paging->changed_start = paging->changed_end ? OB_MIN(paging->changed_start, index) : index;
    paging->changed_end = OB_MAX(paging->changed_end, index + 1);
}

static void set_frame(struct ob_paging *paging, uint64_t page, uint16_t frame)
{
    set_entry(paging, OB_LEAF_INDEX(paging->table, page), frame);
}

static bool add_leaves(struct ob_paging *paging, uint64_t first, size_t count)
{
    for (uint64_t page = first; page < first + count; page++) {
        if (paging->table[OB_ROOT_INDEX(page)])
            continue;
        if (paging->leaf_count == OB_MAX_LEAVES || page / OB_LEAF_SIZE >= OB_ROOT_SIZE - 1)
            return false;
        set_entry(paging, OB_ROOT_INDEX(page), paging->leaf_count++);
    }
    return true;
}

uint16_t *ob_paging_take(struct ob_paging *paging, size_t count)
{
    pthread_mutex_lock(&paging->lock);
    uint16_t *frames = count <= paging->free_count ? calloc(count, sizeof(*frames)) : NULL;
    for (size_t i = 0; frames && i < count; i++)
        frames[i] = take_frame(paging);
    pthread_mutex_unlock(&paging->lock);
    return frames;
}

void ob_paging_give(struct ob_paging *paging, uint16_t *frames, size_t count)
{
    pthread_mutex_lock(&paging->lock);
    for (size_t i = 0; frames && i < count; i++)
        give_frame(paging, frames[i]);
    pthread_mutex_unlock(&paging->lock);
    free(frames);
}

bool ob_paging_map(struct ob_paging *paging, uint64_t start, const uint16_t *frames, size_t count)
{
    pthread_mutex_lock(&paging->lock);
    bool fits = add_leaves(paging, OB_PAGE_OF(start), count);
    for (size_t i = 0; fits && i < count; i++)
        set_frame(paging, OB_PAGE_OF(start) + i, frames ? frames[i] : 0);
    pthread_mutex_unlock(&paging->lock);
    return fits;
}

bool ob_paging_back(struct ob_paging *paging, uint64_t start, size_t size)
{
    size_t count = pages_for(size);
    pthread_mutex_lock(&paging->lock);
    bool fits = count <= paging->free_count && add_leaves(paging, OB_PAGE_OF(start), count);
    for (size_t i = 0; fits && i < count; i++)
        set_frame(paging, OB_PAGE_OF(start) + i, take_frame(paging));
    pthread_mutex_unlock(&paging->lock);
    return fits;
}

void ob_paging_unback(struct ob_paging *paging, uint64_t start, size_t size)
{
    pthread_mutex_lock(&paging->lock);
    for (uint64_t page = OB_PAGE_OF(start), count = pages_for(size); count--; page++) {
        give_frame(paging, frame_of(paging, page));
        set_frame(paging, page, 0);
    }
    pthread_mutex_unlock(&paging->lock);
}

size_t ob_paging_find(struct ob_paging *paging, uint64_t address, size_t size, size_t *offset)
{
    uint64_t page = OB_PAGE_OF(address);
    pthread_mutex_lock(&paging->lock);
    size_t frame = frame_of(paging, page), length = OB_PAGE_SIZE - address % OB_PAGE_SIZE;
    for (size_t i = 1; length < size && frame_of(paging, page + i) == frame + i; i++)
        length += OB_PAGE_SIZE;
    pthread_mutex_unlock(&paging->lock);
    *offset = frame * OB_PAGE_SIZE + address % OB_PAGE_SIZE;
    return frame ? OB_MIN(length, size) : 0;
}

size_t ob_paging_reach(struct ob_paging *paging)
{
    pthread_mutex_lock(&paging->lock);
    size_t frames = paging->frame_end;
    pthread_mutex_unlock(&paging->lock);
    return frames * OB_PAGE_SIZE;
}

size_t ob_paging_take_changes(struct ob_paging *paging, struct ob_buf *out, size_t *reach)
{
    pthread_mutex_lock(&paging->lock);
    size_t start = paging->changed_start;
    if (paging->changed_end)
        ob_buf_append(out, &paging->table[start], (paging->changed_end - start) * sizeof(uint16_t));
    paging->changed_end = out->failed ? paging->changed_end : 0;
    *reach = paging->frame_end * OB_PAGE_SIZE;
    pthread_mutex_unlock(&paging->lock);
    return start * sizeof(uint16_t);
}
