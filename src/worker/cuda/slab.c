/* Device memory, in the large pieces from which the client makes its allocations. */
#include "worker/cuda/transit.h"

#include <stdlib.h>

struct ob_cuda_slab {
    struct ob_range range;
    struct ob_list node;
    struct ob_cuda_context *context;
    bool in_window;
    uint64_t spilled_for; /* devices, as bits */
};

int ob_serve_cu_window_choose(struct ob_cuda *cuda, const struct ob_msg_cu_window_choose *m)
{
    if (cuda->contexts.count)
        return OB_ERR_PROTOCOL;
    cuda->has_front_end = true;
    size_t kept = 0;
    for (size_t i = 0; i < cuda->window_count; i++) {
        if (cuda->windows[i].base == m->address)
            cuda->windows[kept++] = cuda->windows[i];
        else
            OB_DRIVER(cuMemAddressFree, cuda->windows[i].base, cuda->windows[i].size);
    }
    cuda->window_count = kept;
    return kept || !m->address ? 0 : OB_ERR_PROTOCOL;
}

CUresult ob_cuda_memory_info(struct ob_cuda_context *context, size_t *unused, size_t *total)
{
    CUresult status = ob_cuda_enter(context);
    if (status || (status = OB_DRIVER(cuMemGetInfo, unused, total)))
        return status;
    uint64_t room = ob_quota_room(&ob_cuda_executor, context->index);
    *unused = OB_MIN(*unused, room);
    *total = OB_MIN(*total, ob_quota_limit(&ob_cuda_executor, context->index));
    return CUDA_SUCCESS;
}

/* At most half of what is free, since other sessions are promised the same memory. */
int ob_cuda_send_credit(struct ob_cuda_context *context)
{
    size_t unused, total;
    const struct ob_cuda_move *move = &context->cuda->move;
    if (move->is_leaving || move->is_arriving || ob_cuda_memory_info(context, &unused, &total))
        return 0;
    uint64_t more = ob_quota_promise(&ob_cuda_executor, context->index, unused / 2);
    return ob_link_send(context->cuda->link, OB_CU_CREDIT(context->id, context->slab_bytes + more));
}

bool ob_cuda_is_in_window(const struct ob_cuda *cuda, const struct ob_rec_cu_range *range)
{
    struct ob_range window = {cuda->windows[0].base, cuda->windows[0].size};
    return cuda->window_count == 1 && ob_range_holds(&window, range->address, range->size);
}

static bool holds(const struct ob_cuda_context *context, uint64_t address, uint64_t size)
{
    const struct ob_range *range = ob_range_find(&context->memory, address, 1);
    return range && ob_range_holds(range, address, size);
}

const struct ob_cuda_context *ob_cuda_memory_owner(const struct ob_cuda_context *first,
                                                   uint64_t address, uint64_t size)
{
    struct ob_cuda *cuda = first->cuda;
    const struct ob_cuda_context *context = first;
    for (size_t cursor = 0; context && !holds(context, address, size);)
        context = ob_map_next(&cuda->contexts, &cursor);
    return !context && ob_cuda_mappings_hold(cuda, address, size) ? first : context;
}

bool ob_cuda_memory_holds(const struct ob_cuda_context *first, uint64_t address, uint64_t size)
{
    return size && ob_cuda_memory_owner(first, address, size);
}

static uint64_t bit_of(uint32_t number)
{
    return UINT64_C(1) << number;
}

/* cuCtxEnablePeerAccess() does not extend to memory that cuMemMap() has mapped. */
static CUresult open_to(const struct ob_cuda_slab *slab, uint64_t peers)
{
    const struct ob_cuda *cuda = slab->context->cuda;
    CUresult status = CUDA_SUCCESS;
    for (uint32_t i = 0; i < cuda->device_count && slab->in_window && !status; i++)
        if (peers & bit_of(i))
            status = ob_cuda_set_access(cuda->devices[i], slab->range.base, slab->range.size,
                                        CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    return status;
}

int ob_serve_cu_peer_enable(struct ob_cuda *cuda, const struct ob_msg_cu_peer_enable *m)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
    struct ob_cuda_context *peer = ob_map_get(&cuda->contexts, m->peer);
    if (!context || !peer)
        return OB_ERR_PROTOCOL;
    CUresult status = peer->failure ? peer->failure : ob_cuda_enter(context);
    /* After a move, two of the program's devices may stand on one. */
    if (!status && peer->handle != context->handle)
        status = OB_DRIVER(cuCtxEnablePeerAccess, peer->handle, 0);
    /* By an earlier context on the same primary one. */
    if (status == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
        status = CUDA_SUCCESS;
    OB_LIST_FOR_EACH (node, &peer->slabs)
        if (!status)
            status =
                open_to(OB_CONTAINER_OF(node, struct ob_cuda_slab, node), bit_of(context->number));
    if (!status)
        peer->peers |= bit_of(context->number);
    return ob_cuda_check(context, status, "enabling access to a peer");
}

bool ob_cuda_slab_is_at_hand(const struct ob_cuda_context *context, uint64_t address, size_t size)
{
    if (!ob_cuda_is_on_cpu(context))
        return false;
    OB_LIST_FOR_EACH (node, &context->slabs)
        if (ob_range_holds(&OB_CONTAINER_OF(node, struct ob_cuda_slab, node)->range, address, size))
            return true;
    return false;
}

CUresult ob_cuda_memory_take(struct ob_cuda_context *context, uint64_t bytes)
{
    if (!ob_quota_take(&ob_cuda_executor, context->index, bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    context->slab_bytes += bytes;
    return CUDA_SUCCESS;
}

void ob_cuda_memory_give(struct ob_cuda_context *context, uint64_t bytes)
{
    context->slab_bytes -= bytes;
    ob_quota_give(&ob_cuda_executor, context->index, bytes);
    /* The user's other sessions may now take it, so the client must no longer count on it. */
    if (context->references && ob_quota_limit(&ob_cuda_executor, context->index) != OB_UNLIMITED)
        ob_cuda_send_credit(context);
}

void ob_cuda_slab_destroy(struct ob_cuda_slab *slab)
{
    ob_cuda_enter(slab->context);
    if (slab->in_window)
        OB_DRIVER(cuMemUnmap, slab->range.base, slab->range.size);
    else
        OB_DRIVER(cuMemFree, slab->range.base);
    ob_cuda_memory_give(slab->context, slab->range.size);
    ob_range_remove(&slab->context->memory, &slab->range);
    ob_list_remove(&slab->node);
    free(slab);
}

void ob_cuda_slabs_destroy(struct ob_cuda_context *context)
{
    OB_LIST_FOR_EACH (node, &context->slabs)
        ob_cuda_slab_destroy(OB_CONTAINER_OF(node, struct ob_cuda_slab, node));
}

/* With an *address of 0, the driver chooses. */
static CUresult create(struct ob_cuda_context *context, CUdeviceptr *address, size_t size)
{
    CUresult status = ob_cuda_enter(context);
    if (status)
        return status;
    struct ob_cuda_slab *slab = malloc(sizeof(*slab));
    if (!slab || ob_cuda_memory_take(context, size)) {
        free(slab);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    bool in_window = *address != 0;
    status = in_window ? ob_cuda_window_map(context->device, *address, size)
                       : OB_DRIVER(cuMemAlloc, address, size);
    if (status) {
        ob_cuda_memory_give(context, size);
        free(slab);
        return status;
    }

    *slab = (struct ob_cuda_slab){{*address, size}, .context = context, .in_window = in_window};
    ob_list_append(&context->slabs, &slab->node);
    status = ob_range_add(&context->memory, &slab->range) ? open_to(slab, context->peers)
                                                          : CUDA_ERROR_OUT_OF_MEMORY;
    if (!status)
        status = ob_cuda_scrub(*address, size);
    if (status)
        ob_cuda_slab_destroy(slab);
    return status;
}

int ob_serve_cu_slab_map(struct ob_cuda *cuda, const struct ob_msg_cu_slab_map *m)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
    if (!context || !m->range.size || !ob_cuda_is_in_window(cuda, &m->range))
        return OB_ERR_PROTOCOL;
    CUdeviceptr address = m->range.address;
    return ob_cuda_require(context, create(context, &address, m->range.size), "allocating memory");
}

int ob_serve_cu_slab_request(struct ob_cuda *cuda, const struct ob_msg_cu_slab_request *m)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
    if (!context || !m->range.size || (m->range.address && !ob_cuda_is_in_window(cuda, &m->range)))
        return OB_ERR_PROTOCOL;
    CUdeviceptr address = m->range.address;
    CUresult status = create(context, &address, m->range.size);
    int err = ob_cuda_send_credit(context);
    return err ? err : ob_cuda_answer(cuda, m->ticket, status, address, 0);
}

static struct ob_cuda_slab *find(struct ob_cuda_context *context, uint64_t address)
{
    OB_LIST_FOR_EACH (node, &context->slabs) {
        struct ob_cuda_slab *slab = OB_CONTAINER_OF(node, struct ob_cuda_slab, node);
        if (slab->range.base == address)
            return slab;
    }
    return NULL;
}

static CUresult spill(struct ob_cuda_slab *slab, uint64_t users)
{
    struct ob_cuda_context *context = slab->context;
    CUresult status = ob_cuda_enter(context);
    if (!status && !slab->spilled_for)
        status = ob_cuda_window_spill(context->device, slab->range.base, slab->range.size);
    if (status)
        return status;
    slab->spilled_for |= users;
    return open_to(slab, context->peers | users);
}

int ob_serve_cu_slab_spill(struct ob_cuda *cuda, const struct ob_msg_cu_slab_spill *m)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
    const struct ob_cuda_context *user = ob_map_get(&cuda->contexts, m->user);
    if (!context || !user)
        return OB_ERR_PROTOCOL;
    struct ob_cuda_slab *slab = find(context, m->address);
    CUresult status =
        slab && slab->in_window ? spill(slab, bit_of(user->number)) : CUDA_ERROR_NOT_SUPPORTED;
    return ob_cuda_answer(cuda, m->ticket, status, 0, 0);
}

int ob_serve_cu_slab_free(struct ob_cuda *cuda, const struct ob_msg_cu_slab_free *m)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
    if (!context)
        return OB_ERR_PROTOCOL;
    struct ob_cuda_slab *slab = find(context, m->address);
    if (!slab && !context->failure)
        return OB_ERR_PROTOCOL;
    struct ob_cuda_completion *completion = ob_cuda_completion_create(context, m->mark);
    if (!completion)
        return OB_ERR_MEMORY;
    if (slab) {
        ob_range_remove(&context->memory, &slab->range);
        ob_list_remove(&slab->node);
    }
    completion->slab = slab;
    ob_cuda_completion_enqueue(completion, ob_map_get(&cuda->streams, context->id));
    return 0;
}

void ob_cuda_put_forecasts(struct ob_cuda_context *context)
{
    OB_LIST_FOR_EACH (node, &context->slabs) {
        const struct ob_cuda_slab *slab = OB_CONTAINER_OF(node, struct ob_cuda_slab, node);
        if (!slab->in_window || context->failure)
            continue;
        OB_CUDA_PUT(context->cuda,
                    OB_CU_MOVE_FORECAST({context->id, {slab->range.base, slab->range.size}}));
        if (ob_cuda_is_on_cpu(context))
            ob_cuda_put_touches(context, slab->range);
    }
}

/* The client may be about to free it, so a lack of room is no cause to refuse yet. */
int ob_cuda_unpack_forecast(struct ob_cuda *cuda, const struct ob_rec_cu_move_holding *slab)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, slab->context);
    if (!context || !slab->range.size || !ob_cuda_is_in_window(cuda, &slab->range))
        return OB_ERR_PROTOCOL;
    create(context, &(CUdeviceptr){slab->range.address}, slab->range.size);
    return 0;
}

void ob_cuda_list_slabs(const struct ob_cuda_context *context, struct ob_buf *holdings)
{
    OB_LIST_FOR_EACH (node, &context->slabs) {
        struct ob_range range = OB_CONTAINER_OF(node, struct ob_cuda_slab, node)->range;
        struct ob_rec_cu_move_holding holding = {context->id, {range.base, range.size}};
        ob_buf_append(holdings, &holding, sizeof(holding));
    }
}

void ob_cuda_keep_slabs(struct ob_cuda_context *context, const struct ob_map *holdings)
{
    OB_LIST_FOR_EACH (node, &context->slabs) {
        struct ob_cuda_slab *slab = OB_CONTAINER_OF(node, struct ob_cuda_slab, node);
        const struct ob_rec_cu_move_holding *wanted = ob_map_get(holdings, slab->range.base);
        if (!wanted || wanted->context != context->id || wanted->range.size != slab->range.size)
            ob_cuda_slab_destroy(slab);
    }
}

void ob_cuda_put_slabs(struct ob_cuda_context *context)
{
    struct ob_cuda *cuda = context->cuda;
    /* It has lost its memory, and forgives the freeing of any. */
    if (context->failure)
        return;
    OB_LIST_FOR_EACH (node, &context->slabs) {
        const struct ob_cuda_slab *slab = OB_CONTAINER_OF(node, struct ob_cuda_slab, node);
        struct ob_msg_cu_move_memory place = {.context = context->id,
                                              .box.address = slab->range.base};
        OB_CUDA_PUT(cuda, OB_CU_MOVE_SLAB(context->id, {slab->range.base, slab->range.size},
                                          slab->in_window, slab->spilled_for));
        ob_cuda_put_bytes(cuda, place, slab->range.size,
                          ob_cuda_is_on_cpu(context) ? slab->range.base : 0);
    }
}

int ob_cuda_unpack_slab(struct ob_cuda *cuda, const struct ob_msg_cu_move_slab *m)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
    if (!context || !m->range.size ||
        (m->is_in_window ? !ob_cuda_is_in_window(cuda, &m->range) : m->spilled_for != 0))
        return OB_ERR_PROTOCOL;
    CUdeviceptr address = m->is_in_window ? m->range.address : 0;
    /* Nothing but slabs lies in the window. */
    struct ob_range *forecast = ob_range_find(&context->memory, address, 1);
    if (forecast && forecast->base != address)
        return OB_ERR_PROTOCOL;
    ob_cuda_place_next(m->is_in_window ? 0 : m->range.address);
    CUresult status =
        forecast ? open_to(OB_CONTAINER_OF(forecast, struct ob_cuda_slab, range), context->peers)
                 : create(context, &address, m->range.size);
    ob_cuda_place_next(0);
    if (!status && m->spilled_for)
        status = spill(find(context, address), m->spilled_for);
    if (status)
        OB_CUDA_REFUSE(cuda,
                       "it cannot hold the program's device memory: after %" PRIu64 " MiB, %" PRIu64
                       " more give %s",
                       context->slab_bytes >> 20, m->range.size >> 20, ob_cuda_status_name(status));
    else if (address != m->range.address)
        OB_CUDA_REFUSE(cuda, "its driver cannot put device memory at %#" PRIx64, m->range.address);
    return 0;
}
