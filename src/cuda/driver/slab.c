/* Slabs: ranges of a server's window, and the device memory behind them. */
#include "cuda/driver/memory.h"

#include <sys/mman.h>

/* Memory that another context has behind a slab's addresses, for mirrors. */
struct loan {
    struct ob_list in_slab, in_context;
    struct ob_cu_context *context;
};

/* For a slab that the server no longer has. */
static void forget(struct ob_cu_slab *slab)
{
    void *base = ob_cu_pointer(slab->range.base);
    size_t size = slab->range.size;
    if (ob_cu_is_in_window(slab->range.base, size)) {
        madvise(base, size, MADV_DONTNEED);
        mprotect(base, size, PROT_NONE);
    } else if (slab->is_reserved) {
        munmap(base, size);
    }
    ob_cu_addresses_return(&slab->range);
    ob_list_remove(&slab->node);
    free(slab);
}

static CUresult add(struct ob_cu_context *context, struct ob_range range, struct ob_cu_slab **out)
{
    struct ob_cu_slab *slab = malloc(sizeof(*slab));
    if (!slab)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *slab = (struct ob_cu_slab){.range = range, .context = context};
    ob_list_init(&slab->node);
    ob_list_init(&slab->loans);
    if (!ob_cu_addresses_take(&slab->range)) {
        free(slab);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *out = slab;
    return CUDA_SUCCESS;
}

CUresult ob_cu_slab_reserve(struct ob_cu_context *context, size_t size, struct ob_cu_slab **out)
{
    if (!ob_cu_has_window(context->device) || size > context->server->window.size)
        return CUDA_ERROR_OUT_OF_MEMORY;
    size = ob_round_up(size, ob_cu_unit(context->device));
    uint64_t base = ob_cu_window_find_room(context->server, size, ob_cu_unit(context->device), 0);
    OB_TRY(base ? add(context, (struct ob_range){base, size}, out) : CUDA_ERROR_OUT_OF_MEMORY);
    (*out)->is_reserved = true;
    return CUDA_SUCCESS;
}

/* It reaches the driver once the work that used it is over. */
CUresult ob_cu_slabs_reclaim(struct ob_cu_context *context)
{
    ob_cu_retired_reclaim(context, true);
    ob_cu_heaps_trim(context);
    ob_cu_regions_trim(context->device);
    return ob_cu_stream_drain(context->legacy);
}

CUresult ob_cu_ask_for_memory(struct ob_cu_context *context, const struct ob_message *message,
                              uint64_t values[2])
{
    CUresult status = ob_cu_server_ask(context->server, message, values);
    /* Even if it now holds nothing: the request may have overtaken its last free. */
    if (status == CUDA_ERROR_OUT_OF_MEMORY) {
        OB_TRY(ob_cu_slabs_reclaim(context));
        status = ob_cu_server_ask(context->server, message, values);
    }
    return status;
}

/* *address is 0 to let the server choose. */
static CUresult request(struct ob_cu_context *context, uint64_t *address, size_t size)
{
    uint64_t values[2];
    OB_TRY(ob_cu_ask_for_memory(context, OB_CU_SLAB_REQUEST(0, context->id, {*address, size}),
                                values));
    *address = values[0];
    return CUDA_SUCCESS;
}

static CUresult back(struct ob_cu_context *context, struct ob_range range)
{
    if (ob_cu_has_credit(context, range.size))
        ob_cu_server_send(context->server, OB_CU_SLAB_MAP(context->id, {range.base, range.size}));
    else
        OB_TRY(request(context, &range.base, range.size));
    context->slab_bytes += range.size;
    return CUDA_SUCCESS;
}

CUresult ob_cu_slab_back(struct ob_cu_slab *slab)
{
    OB_TRY(back(slab->context, slab->range));
    slab->is_backed = true;
    return CUDA_SUCCESS;
}

static struct ob_cu_context *holder_on(const struct ob_cu_slab *slab,
                                       const struct ob_cu_server *server)
{
    OB_LIST_FOR_EACH (node, &slab->loans)
        if (OB_CONTAINER_OF(node, struct loan, in_slab)->context->server == server)
            return OB_CONTAINER_OF(node, struct loan, in_slab)->context;
    return slab->is_backed && slab->context->server == server ? slab->context : NULL;
}

static CUresult add_loan(struct ob_cu_slab *slab, struct ob_cu_context *context)
{
    struct ob_range range = slab->range;
    if (!ob_cu_has_window(context->device) ||
        !ob_range_holds(&context->server->window, range.base, range.size) ||
        (range.base | range.size) % ob_cu_unit(context->device))
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    struct loan *loan = malloc(sizeof(*loan));
    CUresult status = loan ? back(context, range) : CUDA_ERROR_OUT_OF_MEMORY;
    if (status) {
        free(loan);
        return status;
    }
    loan->context = context;
    ob_list_append(&slab->loans, &loan->in_slab);
    ob_list_append(&context->loans, &loan->in_context);
    return CUDA_SUCCESS;
}

CUresult ob_cu_slab_lend(struct ob_cu_slab *slab, struct ob_cu_context *context,
                         struct ob_cu_context **holder)
{
    /* Threads may be sharing two of its blocks, and the first may wait for the server. */
    static pthread_cond_t has_lent = PTHREAD_COND_INITIALIZER;
    static bool is_lending;
    while (is_lending) /* NOLINT(bugprone-infinite-loop): another thread clears it */
        ob_cu_sleep(&has_lent);
    if ((*holder = holder_on(slab, context->server)))
        return CUDA_SUCCESS;
    is_lending = true;
    CUresult status = context == slab->context ? ob_cu_slab_back(slab) : add_loan(slab, context);
    is_lending = false;
    pthread_cond_broadcast(&has_lent);
    *holder = context;
    return status;
}

/* CUDA does the same with the managed memory of devices that are no peers. */
CUresult ob_cu_slab_spill(struct ob_cu_slab *slab, struct ob_cu_context *holder,
                          struct ob_cu_context *context)
{
    uint64_t bit = holder == slab->context ? ob_cu_device_bit(context->device) : 0;
    context->visited |= ob_cu_device_bit(holder->device);
    if (slab->spilled_for & bit)
        return CUDA_SUCCESS;
    ob_cu_context_follow_visitors(holder);
    ob_cu_context_join(holder);
    OB_TRY(ob_cu_stream_drain(holder->legacy));
    CUresult status = ob_cu_server_ask(
        holder->server, OB_CU_SLAB_SPILL(0, holder->id, slab->range.base, context->id), NULL);
    if (!status)
        slab->spilled_for |= bit;
    return status == CUDA_ERROR_NOT_SUPPORTED ? CUDA_ERROR_PEER_ACCESS_UNSUPPORTED : status;
}

static void destroy_loan(struct loan *loan)
{
    ob_list_remove(&loan->in_slab);
    ob_list_remove(&loan->in_context);
    free(loan);
}

void ob_cu_loans_destroy(struct ob_cu_context *context)
{
    OB_LIST_FOR_EACH (node, &context->loans)
        destroy_loan(OB_CONTAINER_OF(node, struct loan, in_context));
}

static void send_free(struct ob_cu_context *context, uint64_t address, struct ob_cu_slab *slab)
{
    struct ob_cu_mark *mark;
    if (context->is_destroyed || ob_cu_mark_create(context->legacy, &mark))
        return;
    if ((mark->slab = slab))
        slab->frees++;
    ob_cu_send_in_order(context->legacy, NULL, OB_CU_SLAB_FREE(context->id, address, mark->id));
}

static CUresult create_outside_window(struct ob_cu_context *context, size_t size,
                                      struct ob_cu_slab **out)
{
    struct ob_range range = {0, ob_round_up(size, ob_cu_unit(context->device))};
    OB_TRY(request(context, &range.base, range.size));
    CUresult status = add(context, range, out);
    if (status) {
        send_free(context, range.base, NULL);
        return status;
    }
    (*out)->is_reserved = ob_cu_reserve_addresses(range.base, range.size);
    (*out)->is_backed = true;
    context->slab_bytes += range.size;
    return CUDA_SUCCESS;
}

CUresult ob_cu_slab_create(struct ob_cu_context *context, size_t size, struct ob_cu_slab **out)
{
    if (size > context->device->memory)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (ob_cu_slab_reserve(context, size, out))
        return create_outside_window(context, size, out);
    CUresult status = ob_cu_slab_back(*out);
    if (status)
        forget(*out);
    return status;
}

void ob_cu_slab_free(struct ob_cu_slab *slab)
{
    ob_list_remove(&slab->node);
    if (slab->is_backed)
        send_free(slab->context, slab->range.base, slab);
    slab->is_backed = false;
    OB_LIST_FOR_EACH (node, &slab->loans) {
        struct loan *loan = OB_CONTAINER_OF(node, struct loan, in_slab);
        send_free(loan->context, slab->range.base, slab);
        destroy_loan(loan);
    }
    if (!slab->frees)
        forget(slab);
}

void ob_cu_slab_note_freed(struct ob_cu_slab *slab, struct ob_cu_context *context)
{
    context->slab_bytes -= slab->range.size;
    if (!--slab->frees)
        forget(slab);
}

void ob_cu_slab_unback(struct ob_cu_slab *slab)
{
    send_free(slab->context, slab->range.base, NULL);
    slab->context->slab_bytes -= slab->range.size;
    slab->is_backed = false;
}

bool ob_cu_slab_open(struct ob_cu_slab *slab)
{
    return slab->is_reserved &&
           mprotect(ob_cu_pointer(slab->range.base), slab->range.size, PROT_READ | PROT_WRITE) == 0;
}
