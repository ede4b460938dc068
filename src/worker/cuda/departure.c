/* The source of a move. The first round is contexts, modules and empty slabs, which take time to
 * make and seldom change. The second is all the rest. */
#include "worker/cuda/transit.h"

#define FOR_EACH_CONTEXT(context, cuda) \
    for (size_t cursor = 0; ((context) = ob_map_next(&(cuda)->contexts, &cursor));)

static void put_begin(struct ob_cuda *cuda, bool is_outline)
{
    struct ob_rec_cu_move_device devices[OB_MAX_DEVICES];
    struct ob_rec_cu_range windows[OB_CUDA_MAX_WINDOWS];
    ob_cuda_describe_devices(cuda, devices);
    for (size_t i = 0; i < cuda->window_count; i++)
        windows[i] = (struct ob_rec_cu_range){cuda->windows[i].base, cuda->windows[i].size};

    struct ob_buf contexts = {0}, modules = {0}, slabs = {0};
    struct ob_cuda_context *context;
    FOR_EACH_CONTEXT (context, cuda) {
        if (!is_outline && context->is_outlined) {
            ob_buf_append(&contexts, &context->id, sizeof(context->id));
            ob_cuda_list_outlined_modules(context, &modules);
            ob_cuda_list_slabs(context, &slabs);
        }
    }
    if (contexts.failed || modules.failed || slabs.failed)
        ob_move_lack_memory(cuda->worker);
    OB_CUDA_PUT(
        cuda,
        OB_CU_MOVE_BEGIN(ob_cuda_driver.is_portable, cuda->has_front_end, cuda->is_monitor,
                         {devices, cuda->device_count}, {windows, cuda->window_count},
                         {(void *)contexts.data, contexts.size / sizeof(uint64_t)},
                         {(void *)modules.data, modules.size / sizeof(uint64_t)},
                         {(void *)slabs.data, slabs.size / sizeof(struct ob_rec_cu_move_holding)}));
    ob_buf_fini(&contexts);
    ob_buf_fini(&modules);
    ob_buf_fini(&slabs);
}

static void put_limits(struct ob_cuda_context *context)
{
    for (CUlimit limit = 0; limit <= CU_LIMIT_PERSISTING_L2_CACHE_SIZE; limit++) {
        size_t value;
        if (!ob_cuda_enter(context) && !OB_DRIVER(cuCtxGetLimit, &value, limit))
            OB_CUDA_PUT(context->cuda, OB_CU_LIMIT_SET(0, context->id, limit, value));
    }
}

/* A kernel's code depends on the limits, and on whether memory is checked. */
static void put_foundations(struct ob_cuda *cuda, bool is_outline)
{
    struct ob_cuda_context *context;
    put_begin(cuda, is_outline);
    FOR_EACH_CONTEXT (context, cuda) {
        if (is_outline || !context->is_outlined)
            OB_CUDA_PUT(cuda, OB_CU_CONTEXT_CREATE(context->id, context->number));
        context->is_outlined = true;
        if (cuda->checks_memory)
            OB_CUDA_PUT(cuda, OB_CU_MEMCHECK_START(context->id));
        put_limits(context);
        /* Before anything slow, since the target's time goes on from when it gets them. */
        if (!is_outline)
            ob_cuda_put_events(context);
    }
    FOR_EACH_CONTEXT (context, cuda)
        ob_cuda_put_modules(context, is_outline);
}

void ob_cuda_outline(void *state)
{
    struct ob_cuda *cuda = state;
    cuda->link = ob_worker_link(cuda->worker);
    cuda->move.is_leaving = true;
    if (cuda->has_front_end && ob_link_send(cuda->link, OB_CU_LEAVING()))
        ob_move_lack_memory(cuda->worker);
    put_foundations(cuda, true);
    struct ob_cuda_context *context;
    FOR_EACH_CONTEXT (context, cuda)
        ob_cuda_put_forecasts(context);
}

/* At first behind every stream, and later behind what an upload that has arrived has added. */
static int follow_streams(struct ob_cuda *cuda)
{
    struct ob_cuda_stream *stream;
    for (size_t cursor = 0; (stream = ob_map_next(&cuda->streams, &cursor));) {
        if (cuda->move.is_settling && !stream->cost)
            continue;
        struct ob_cuda_completion *completion = ob_cuda_completion_create(stream->context, 0);
        if (!completion)
            return OB_ERR_MEMORY;
        ob_cuda_completion_enqueue(completion, stream);
    }
    cuda->move.is_settling = true;
    return 0;
}

bool ob_cuda_settle(void *state)
{
    struct ob_cuda *cuda = state;
    int err = cuda->move.is_settling && cuda->unfinished ? 0 : follow_streams(cuda);
    if (!err && cuda->unfinished)
        return false;
    /* NVIDIA's driver prints for kernels when it is waited for. */
    struct ob_cuda_context *context;
    FOR_EACH_CONTEXT (context, cuda)
        if (!err && !ob_cuda_enter(context))
            err = ob_cuda_require(context, OB_DRIVER(cuCtxSynchronize, ), "a stream's work");
    ob_worker_forward_output(cuda->worker);
    if (err)
        ob_move_lack_memory(cuda->worker);
    return true;
}

static void put_streams(struct ob_cuda_context *context)
{
    OB_LIST_FOR_EACH (node, &context->streams) {
        const struct ob_cuda_stream *stream = OB_CONTAINER_OF(node, struct ob_cuda_stream, node);
        unsigned flags = stream->is_blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
        if (stream->id != context->id)
            OB_CUDA_PUT(context->cuda,
                        OB_CU_STREAM_CREATE(context->id, stream->id, flags, stream->priority));
    }
}

static void put_peers(struct ob_cuda_context *owner)
{
    struct ob_cuda_context *context;
    OB_CUDA_PUT(owner->cuda, OB_CU_MOVE_PEERS(owner->id, owner->peers));
    FOR_EACH_CONTEXT (context, owner->cuda)
        if (owner->peers >> context->number & 1)
            OB_CUDA_PUT(owner->cuda, OB_CU_PEER_ENABLE(context->id, owner->id));
}

/* The contexts of a device share one heap. */
static bool speaks_for_device(const struct ob_cuda_context *one)
{
    const struct ob_cuda_context *context;
    FOR_EACH_CONTEXT (context, one->cuda)
        if (context->handle == one->handle && !context->failure)
            break;
    return context == one;
}

static void put_heap(struct ob_cuda_context *context)
{
    struct ob_cuda *cuda = context->cuda;
    CUdeviceptr part = 0;
    size_t size;
    if (!ob_cuda_driver.is_portable || !speaks_for_device(context) || ob_cuda_enter(context))
        return;
    while (!OB_DRIVER(outboard_heap_next, &part, &size)) {
        struct ob_msg_cu_move_memory place = {context->id, OB_CU_MOVE_STORE_HEAP, part,
                                              .box.address = part};
        OB_CUDA_PUT(cuda, OB_CU_MOVE_HEAP_PART(context->id, {part, size}));
        ob_cuda_put_bytes(cuda, place, size, ob_cuda_is_on_cpu(context) ? part : 0);
    }
    OB_CUDA_PUT(cuda, OB_CU_MOVE_HEAP(context->id));
}

/* It is the whole session's, so any context will do. */
static void put_ledger(struct ob_cuda *cuda)
{
    const struct ob_cuda_context *context = ob_map_next(&cuda->contexts, &(size_t){0});
    CUdeviceptr address = 0;
    size_t size;
    bool is_freed;
    while (context && cuda->checks_memory &&
           !OB_DRIVER(outboard_memcheck_next, &address, &size, &is_freed)) {
        OB_CUDA_PUT(cuda, OB_CU_MEMCHECK_ALLOCATE(context->id, {address, size}));
        if (is_freed)
            OB_CUDA_PUT(cuda, OB_CU_MEMCHECK_FREE(address));
    }
}

void ob_cuda_pack(void *state)
{
    struct ob_cuda *cuda = state;
    struct ob_cuda_context *context;
    uint64_t time;
    put_foundations(cuda, false);
    if (ob_cuda_driver.is_portable && !OB_DRIVER(outboard_clock_get, &time))
        OB_CUDA_PUT(cuda, OB_CU_MOVE_CLOCK(time));
    FOR_EACH_CONTEXT (context, cuda) {
        put_streams(context);
        put_peers(context);
        ob_cuda_put_module_states(context);
        ob_cuda_put_slabs(context);
        ob_cuda_put_arrays(context);
        put_heap(context);
    }
    ob_cuda_put_physicals(cuda);
    /* These may refer to any of that memory. */
    FOR_EACH_CONTEXT (context, cuda)
        ob_cuda_put_textures(context);
    put_ledger(cuda);
    ob_cuda_put_uploads(cuda);
    /* Last, since a context that has failed creates nothing. */
    FOR_EACH_CONTEXT (context, cuda)
        if (context->failure)
            OB_CUDA_PUT(cuda, OB_CU_MOVE_FAILURE(context->id, context->failure));
}
