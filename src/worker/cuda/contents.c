/* The contents of memory in a move: cut into pieces, read at the source and written at the target.
 */
#include "worker/cuda/transit.h"

#include "base/block.h"

enum { BLOCK_BYTES = 4096, LONGEST_TOUCH = 64 << 20 };

static void put_piece(struct ob_cuda *cuda, const struct ob_msg_cu_move_memory *piece)
{
    struct ob_message record = {.type = OB_MSG_CU_MOVE_MEMORY, .cu_move_memory = *piece};
    ob_move_put_memory(cuda->worker, &record, ob_cu_extent_bytes(&piece->extent));
}

void ob_cuda_put_box(struct ob_cuda *cuda, struct ob_msg_cu_move_memory whole)
{
    struct ob_msg_cu_move_memory piece = whole;
    for (uint64_t done = 0; done < ob_cu_extent_bytes(&whole.extent);
         done += ob_cu_extent_bytes(&piece.extent)) {
        piece.box = ob_cu_box_at(whole.box, &whole.extent, done);
        piece.extent = ob_cu_piece_extent(&whole.extent, done, OB_MOVE_PIECE_BYTES);
        put_piece(cuda, &piece);
    }
}

static bool is_zeros(uint64_t start, uint64_t end)
{
    static const uint8_t zeros[BLOCK_BYTES];
    return !memcmp((const void *)(uintptr_t)start, zeros, OB_MIN(end - start, BLOCK_BYTES));
}

/* Margins, and memory that has not been used yet, are zeros at the ends of pieces. */
void ob_cuda_put_bytes(struct ob_cuda *cuda, struct ob_msg_cu_move_memory place, uint64_t size,
                       uint64_t seen_at)
{
    uint64_t first = place.box.address, end = seen_at + size;
    for (uint64_t done = 0; done < size;) {
        if (seen_at && is_zeros(seen_at + done, end)) {
            done += BLOCK_BYTES;
            continue;
        }
        uint64_t length = OB_MIN(size - done, OB_MOVE_PIECE_BYTES), next = done + length;
        while (seen_at && length > BLOCK_BYTES &&
               is_zeros(seen_at + done + length - BLOCK_BYTES, seen_at + done + length))
            length -= BLOCK_BYTES;
        place.box = (struct ob_rec_cu_box){.address = first + done, length, 1};
        place.extent = (struct ob_rec_cu_extent){length, 1, 1};
        put_piece(cuda, &place);
        done = next;
    }
}

/* A guess from a few places in that huge page. Copies may be writing there, which does no harm. */
__attribute__((no_sanitize("thread"))) static bool seems_used(uint64_t page)
{
    const volatile uint64_t *words = (const void *)(uintptr_t)page;
    const size_t count = OB_HUGE_PAGE_BYTES / sizeof(*words);
    for (size_t place = 0; place < count; place += count / 4)
        for (size_t i = 0; i < 64; i++)
            if (words[place + i])
                return true;
    return false;
}

void ob_cuda_put_touches(struct ob_cuda_context *context, struct ob_range slab)
{
    for (uint64_t start = slab.base, end = start + slab.size; start < end;) {
        uint64_t length = 0;
        while (length < OB_MIN(end - start, LONGEST_TOUCH) && seems_used(start + length))
            length += OB_HUGE_PAGE_BYTES;
        if (length)
            OB_CUDA_PUT(context->cuda, OB_CU_MOVE_TOUCH({context->id, {start, length}}));
        start += OB_MAX(length, OB_HUGE_PAGE_BYTES);
    }
}

int ob_cuda_unpack_touch(struct ob_cuda *cuda, const struct ob_rec_cu_move_holding *part)
{
    const struct ob_cuda_context *context = ob_map_get(&cuda->contexts, part->context);
    if (!context)
        return OB_ERR_PROTOCOL;
    if (ob_cuda_slab_is_at_hand(context, part->range.address, part->range.size))
        for (uint64_t done = 0; done < part->range.size; done += BLOCK_BYTES)
            *(volatile uint8_t *)(uintptr_t)(part->range.address + done) = 0;
    return 0;
}

/* All the addresses of the record's owner. Its context is current afterwards. */
static CUresult find_owner(struct ob_cuda *cuda, const struct ob_msg_cu_move_memory *m,
                           struct ob_range *out)
{
    if (m->store == OB_CU_MOVE_STORE_PHYSICAL)
        return ob_cuda_view_open(cuda, m->owner, out);
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
    CUresult status = context ? ob_cuda_enter(context) : CUDA_ERROR_INVALID_CONTEXT;
    if (status || m->store == OB_CU_MOVE_STORE_MODULE) {
        *out = ob_cuda_module_data(context, m->owner);
        return status;
    }
    CUdeviceptr part = m->owner - 1;
    size_t size = 0;
    status = OB_DRIVER(outboard_heap_next, &part, &size);
    *out = (struct ob_range){part, size};
    return status;
}

static CUresult exchange(struct ob_cuda *cuda, const struct ob_msg_cu_move_memory *m, void *data,
                         size_t size, bool to_device)
{
    if (!ob_cu_box_reach(&m->box, &m->extent) || ob_cu_extent_bytes(&m->extent) != size)
        return CUDA_ERROR_INVALID_VALUE;
    if (m->store == OB_CU_MOVE_STORE_PLAIN) {
        struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
        return context ? ob_cuda_box_exchange(context, &m->box, &m->extent, data, to_device)
                       : CUDA_ERROR_INVALID_CONTEXT;
    }

    struct ob_range owner;
    CUresult status = find_owner(cuda, m, &owner);
    if (status)
        return status;
    CUdeviceptr address = m->box.address + (m->store == OB_CU_MOVE_STORE_PHYSICAL ? owner.base : 0);
    if (!ob_range_holds(&owner, address, size))
        return CUDA_ERROR_INVALID_VALUE;
    status = to_device ? OB_DRIVER(cuMemcpyHtoDAsync, address, data, size, NULL)
                       : OB_DRIVER(cuMemcpyDtoHAsync, data, address, size, NULL);
    return status ? status : OB_DRIVER(cuStreamSynchronize, NULL);
}

void ob_cuda_fetch(void *state, const struct ob_message *record, void *data, size_t size)
{
    struct ob_cuda *cuda = state;
    CUresult status = exchange(cuda, &record->cu_move_memory, data, size, false);
    if (status)
        OB_CUDA_REFUSE(cuda, "the session's device memory cannot be read (%s)",
                       ob_cuda_status_name(status));
}

CUresult ob_cuda_store(struct ob_cuda *cuda, const struct ob_msg_cu_move_memory *m,
                       struct ob_bytes data)
{
    return exchange(cuda, m, (void *)data.data, data.size, true);
}
