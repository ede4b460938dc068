/* The heap is regions of lasting addresses, each a row of pieces. Every piece starts with its own
 * description, so the regions' bytes are all that another process needs to carry on. */
#include "portable/heap.h"

#include "portable/ledger.h"
#include "portable/region.h"

#include <stdalign.h>

#define CHUNK_BYTES (2 * OB_MIB)
#define SMALLEST_PIECE 16
#define LARGEST_SMALL (SMALLEST_PIECE << (OB_HEAP_CLASSES - 1))
#define MAX_QUARANTINED (32 * OB_MIB)

/* Fresh memory is zeros, which end a row. */
enum state { ABSENT, SPARE, LIVE, QUARANTINED };

struct piece {
    struct ob_list link; /* unless it is live */
    uint64_t size;       /* as asked for */
    uint32_t state;
    alignas(16) char memory[];
};

static bool is_small(size_t size)
{
    return size <= LARGEST_SMALL;
}

static unsigned class_of(size_t size)
{
    unsigned size_class = 0;
    while ((size_t)SMALLEST_PIECE << size_class < size)
        size_class++;
    return size_class;
}

static size_t footprint(size_t size)
{
    return sizeof(struct piece) +
           (is_small(size) ? (size_t)SMALLEST_PIECE << class_of(size) : size);
}

void ob_heap_reset(struct ob_heap *heap)
{
    for (size_t i = 0; i < OB_HEAP_CLASSES; i++)
        ob_list_init(&heap->spare[i]);
    ob_list_init(&heap->quarantine);
    heap->used = heap->quarantined = heap->open = heap->open_room = 0;
}

static bool add_region(CUcontext context, size_t size, CUdeviceptr *start)
{
    return !ob_memory_allocate(context, OB_REGION_HEAP, size, alignof(struct piece), start);
}

/* A large piece is a region of its own. */
static struct piece *take(CUcontext context, size_t size)
{
    struct ob_heap *heap = &context->heap;
    size_t bytes = footprint(size);
    CUdeviceptr start;
    if (!is_small(size))
        return add_region(context, bytes, &start) ? ob_host_address(start) : NULL;

    struct ob_list *spare = ob_list_pop(&heap->spare[class_of(size)]);
    if (spare)
        return OB_CONTAINER_OF(spare, struct piece, link);
    if (bytes > heap->open_room) {
        if (!add_region(context, CHUNK_BYTES, &heap->open))
            return NULL;
        heap->open_room = CHUNK_BYTES;
    }
    heap->open += bytes;
    heap->open_room -= bytes;
    return ob_host_address(heap->open - bytes);
}

static void give(struct ob_heap *heap, struct piece *piece)
{
    piece->state = SPARE;
    if (is_small(piece->size)) /* to the front, where it is reused while still in the cache */
        ob_list_append(heap->spare[class_of(piece->size)].next, &piece->link);
    else
        ob_memory_free(ob_region_remove((uintptr_t)piece, OB_REGION_HEAP));
}

/* Even an empty piece must be known, to be freed. */
static bool enter_in_ledger(const struct piece *piece, uint64_t freed_from)
{
    struct ob_span span = {(uintptr_t)piece->memory, OB_MAX(piece->size, 1)};
    return !ob_ledger_is_open() || ob_ledger_add((struct ob_entry){span, freed_from, true});
}

void *ob_heap_allocate(CUcontext context, size_t size, size_t limit)
{
    struct ob_heap *heap = &context->heap;
    limit = OB_MIN(limit, context->device->memory);
    struct piece *piece = NULL;

    pthread_mutex_lock(&heap->lock);
    if (size <= limit && heap->used <= limit - size && (piece = take(context, size))) {
        *piece = (struct piece){.size = size, .state = LIVE};
        if (enter_in_ledger(piece, OB_NEVER_FREED)) {
            heap->used += size;
        } else {
            give(heap, piece);
            piece = NULL;
        }
    }
    pthread_mutex_unlock(&heap->lock);
    return piece ? piece->memory : NULL;
}

static void quarantine(struct ob_heap *heap, struct piece *piece)
{
    piece->state = QUARANTINED;
    heap->quarantined += footprint(piece->size);
    ob_list_append(&heap->quarantine, &piece->link);
}

/* While memory is checked, a piece is kept from reuse for a while, so that a stale pointer shows.
 */
void ob_heap_release(CUcontext context, void *memory)
{
    struct ob_heap *heap = &context->heap;
    struct piece *piece = OB_CONTAINER_OF(memory, struct piece, memory);
    pthread_mutex_lock(&heap->lock);
    if (piece->state == LIVE) {
        heap->used -= piece->size;
        quarantine(heap, piece);
    }
    while (heap->quarantined > (ob_ledger_is_open() ? MAX_QUARANTINED : 0)) {
        piece = OB_CONTAINER_OF(ob_list_pop(&heap->quarantine), struct piece, link);
        heap->quarantined -= footprint(piece->size);
        give(heap, piece);
    }
    pthread_mutex_unlock(&heap->lock);
}

/* False if `visit` says so, or a piece leaves its region. Cutting goes on where there is most room.
 */
static bool visit_pieces(CUcontext context, bool (*visit)(struct ob_heap *, struct piece *))
{
    struct ob_heap *heap = &context->heap;
    for (struct ob_region region = {0};
         (region = ob_region_next(region.start, OB_REGION_HEAP, context)).kind;) {
        size_t room = region.size;
        struct piece *piece = ob_host_address(region.start);
        for (; room >= sizeof(*piece) && piece->state != ABSENT;
             piece = ob_host_address(region.start + region.size - room)) {
            size_t bytes = footprint(OB_MIN(piece->size, region.size));
            if (bytes > room || (!is_small(piece->size) && bytes != region.size) ||
                !visit(heap, piece))
                return false;
            room -= bytes;
        }
        if (room > heap->open_room) {
            heap->open = (uintptr_t)piece;
            heap->open_room = room;
        }
    }
    return true;
}

static bool note_freed(struct ob_heap *heap, struct piece *piece)
{
    (void)heap;
    ob_ledger_free((uintptr_t)piece->memory, true);
    return true;
}

void ob_context_free_heap(CUcontext context)
{
    if (ob_ledger_is_open() && !context->device->arena)
        visit_pieces(context, note_freed);
    ob_heap_reset(&context->heap);
}

static bool take_in(struct ob_heap *heap, struct piece *piece)
{
    if (piece->state == LIVE)
        heap->used += piece->size;
    else if (piece->state == QUARANTINED)
        quarantine(heap, piece);
    else if (piece->state == SPARE && is_small(piece->size))
        give(heap, piece);
    else
        return false;
    return enter_in_ledger(piece, piece->state == LIVE ? OB_NEVER_FREED : 0);
}

bool ob_heap_resume(CUcontext context)
{
    pthread_mutex_lock(&context->heap.lock);
    ob_heap_reset(&context->heap);
    bool is_sound = visit_pieces(context, take_in);
    pthread_mutex_unlock(&context->heap.lock);
    return is_sound;
}
