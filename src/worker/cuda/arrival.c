/* The target of a move. Until the session has arrived, what the ordinary handlers would tell the
 * client is kept in `cuda->move`, and a failure refuses the move. */
#include "worker/cuda/transit.h"

/* The ordinary requests that are records too, and what the user is told that each was for. */
static const struct request {
    enum ob_message_type type;
    const char *purpose;
} requests[] = {
    {OB_MSG_CU_CONTEXT_CREATE, "create a context"},
    {OB_MSG_CU_LIMIT_SET, "set a limit that the program has set"},
    {OB_MSG_CU_PEER_ENABLE, "enable access to a peer"},
    {OB_MSG_CU_STREAM_CREATE, "create a stream"},
    {OB_MSG_CU_EVENT_CREATE, "create an event"},
    {OB_MSG_CU_FUNCTION_SET, "set a function's attribute"},
    {OB_MSG_CU_ARRAY_REQUEST, "allocate an array"},
    {OB_MSG_CU_TEXTURE_CREATE, "create a texture object with the handle that the program has"},
    {OB_MSG_CU_SURFACE_CREATE, "create a surface object with the handle that the program has"},
    {OB_MSG_CU_PHYSICAL_CREATE, "allocate memory from cuMemCreate()"},
    {OB_MSG_CU_PHYSICAL_RELEASE, "release memory"},
    {OB_MSG_CU_MAP, "repeat a cuMemMap()"},
    {OB_MSG_CU_ACCESS_SET, "repeat a cuMemSetAccess()"},
    {OB_MSG_CU_MEMCHECK_START, "check memory"},
    {OB_MSG_CU_MEMCHECK_ALLOCATE, "check memory"},
    {OB_MSG_CU_MEMCHECK_FREE, "check memory"},
    {OB_MSG_CU_UPLOAD, "take over a copy to the device"},
};

static int check(struct ob_cuda *cuda, CUresult status, const char *purpose)
{
    if (status)
        OB_CUDA_REFUSE(cuda, "it cannot %s (%s)", purpose, ob_cuda_status_name(status));
    return 0;
}

static int replay(struct ob_cuda *cuda, const struct ob_message *record)
{
    const struct request *request = requests;
    while (request->type != record->type)
        if (++request == requests + OB_COUNT_OF(requests))
            return OB_ERR_PROTOCOL;

    uint64_t handle = cuda->move.handle;
    cuda->move.status = CUDA_SUCCESS;
    cuda->move.handle = cuda->move.answer = 0;
    ob_cuda_place_next(handle);
    int err = ob_cuda_executor.handle(cuda, record);
    ob_cuda_place_next(0);
    if (!err && !cuda->move.status && handle && cuda->move.answer != handle)
        OB_CUDA_REFUSE(cuda, "it cannot %s: its driver gives %#" PRIx64 " in place of %#" PRIx64,
                       request->purpose, cuda->move.answer, handle);
    return err ? err : check(cuda, cuda->move.status, request->purpose);
}

static bool is_listed(struct ob_cuda_window window, const struct ob_msg_cu_move_begin *m)
{
    for (uint32_t i = 0; i < m->windows.count; i++)
        if (m->windows.items[i].address == window.base && m->windows.items[i].size == window.size)
            return true;
    return false;
}

static void keep_windows(struct ob_cuda *cuda, const struct ob_msg_cu_move_begin *m)
{
    size_t kept = 0;
    for (size_t i = 0; i < cuda->window_count; i++) {
        if (is_listed(cuda->windows[i], m))
            cuda->windows[kept++] = cuda->windows[i];
        else
            OB_DRIVER(cuMemAddressFree, cuda->windows[i].base, cuda->windows[i].size);
    }
    cuda->window_count = kept;
    if (kept < m->windows.count && !m->is_monitor)
        OB_CUDA_REFUSE(cuda, "its driver does not grant the program's window of addresses");
}

static int keep_objects(struct ob_cuda *cuda, const struct ob_msg_cu_move_begin *m)
{
    struct ob_map contexts = {0}, modules = {0}, slabs = {0};
    int err = 0;
    for (uint32_t i = 0; i < m->contexts.count && !err; i++)
        err = ob_map_put(&contexts, m->contexts.items[i], cuda);
    for (uint32_t i = 0; i < m->modules.count && !err; i++)
        err = ob_map_put(&modules, m->modules.items[i], cuda);
    for (uint32_t i = 0; i < m->slabs.count && !err; i++)
        err = ob_map_put(&slabs, m->slabs.items[i].range.address, (void *)&m->slabs.items[i]);

    struct ob_cuda_context *context;
    for (size_t cursor = 0; !err && (context = ob_map_next(&cuda->contexts, &cursor));) {
        ob_cuda_keep_modules(context, &modules);
        ob_cuda_keep_slabs(context, &slabs);
        if (!ob_map_get(&contexts, context->id)) {
            err =
                ob_serve_cu_context_destroy(cuda, &(struct ob_msg_cu_context_destroy){context->id});
            cursor = 0;
        }
    }
    ob_map_fini(&contexts);
    ob_map_fini(&modules);
    ob_map_fini(&slabs);
    return err;
}

static int begin(struct ob_cuda *cuda, const struct ob_msg_cu_move_begin *m)
{
    int err = ob_cuda_match_devices(cuda, m);
    if (err)
        return err;
    cuda->has_front_end = m->has_front_end;
    cuda->is_monitor = m->is_monitor;
    err = keep_objects(cuda, m);
    keep_windows(cuda, m);
    return err;
}

static int add_heap_part(struct ob_cuda_context *context, struct ob_rec_cu_range range)
{
    CUresult status = ob_cuda_enter(context);
    if (!status && (status = OB_DRIVER(outboard_heap_add, range.address, range.size)))
        OB_CUDA_REFUSE(context->cuda,
                       "it cannot put the heap of kernels' malloc() at %#" PRIx64 " (%s)",
                       range.address, ob_cuda_status_name(status));
    return status ? OB_ERR_LIMIT : 0;
}

static int resume_heap(struct ob_cuda_context *context)
{
    if (ob_cuda_enter(context) || OB_DRIVER(outboard_heap_resume, ))
        OB_CUDA_REFUSE(context->cuda, "kernels have damaged the heap of their malloc()");
    return 0;
}

/* The records that change only their context. */
static int unpack_in_context(struct ob_cuda *cuda, const struct ob_message *record, uint64_t id)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, id);
    if (!context)
        return OB_ERR_PROTOCOL;
    if (record->type == OB_MSG_CU_MOVE_HEAP_PART)
        return add_heap_part(context, record->cu_move_heap_part.range);
    if (record->type == OB_MSG_CU_MOVE_HEAP)
        return resume_heap(context);
    if (record->type == OB_MSG_CU_MOVE_PEERS)
        context->peers = record->cu_move_peers.devices;
    else
        context->failure = record->cu_move_failure.status;
    return 0;
}

static int unpack(void *state, const struct ob_message *record, struct ob_bytes data)
{
    struct ob_cuda *cuda = state;
    cuda->link = ob_worker_link(cuda->worker);
    cuda->move.is_arriving = true;
    if (record->type == OB_MSG_CU_MOVE_MEMORY)
        return check(cuda, ob_cuda_store(cuda, &record->cu_move_memory, data),
                     "write to device memory");
    ob_cuda_view_close(cuda);

    switch (record->type) {
    case OB_MSG_CU_MOVE_BEGIN:
        return begin(cuda, &record->cu_move_begin);
    case OB_MSG_CU_MOVE_MODULE:
        return ob_cuda_unpack_module(cuda, &record->cu_move_module);
    case OB_MSG_CU_MOVE_GLOBAL:
        return ob_cuda_unpack_global(cuda, &record->cu_move_global);
    case OB_MSG_CU_MOVE_KERNEL:
        return ob_cuda_unpack_kernel(cuda, &record->cu_move_kernel);
    case OB_MSG_CU_MOVE_EVENT:
        return ob_cuda_unpack_event(cuda, &record->cu_move_event);
    case OB_MSG_CU_MOVE_FORECAST:
        return ob_cuda_unpack_forecast(cuda, &record->cu_move_forecast.slab);
    case OB_MSG_CU_MOVE_TOUCH:
        return ob_cuda_unpack_touch(cuda, &record->cu_move_touch.part);
    case OB_MSG_CU_MOVE_SLAB:
        return ob_cuda_unpack_slab(cuda, &record->cu_move_slab);
    case OB_MSG_CU_MOVE_CLOCK:
        return check(cuda, OB_DRIVER(outboard_clock_set, record->cu_move_clock.nanoseconds),
                     "set the kernels' clock");
    case OB_MSG_CU_MOVE_HANDLE:
        cuda->move.handle = record->cu_move_handle.handle;
        return 0;
    case OB_MSG_CU_MOVE_PEERS:
        return unpack_in_context(cuda, record, record->cu_move_peers.context);
    case OB_MSG_CU_MOVE_HEAP_PART:
        return unpack_in_context(cuda, record, record->cu_move_heap_part.context);
    case OB_MSG_CU_MOVE_HEAP:
        return unpack_in_context(cuda, record, record->cu_move_heap.context);
    case OB_MSG_CU_MOVE_FAILURE:
        return unpack_in_context(cuda, record, record->cu_move_failure.context);
    default:
        return replay(cuda, record);
    }
}

static bool is_unpacking(void *state)
{
    return ((struct ob_cuda *)state)->unfinished;
}

/* At either end, the session carries on here. */
static void carry_on(void *state)
{
    struct ob_cuda *cuda = state;
    ob_cuda_view_close(cuda);
    cuda->move = (struct ob_cuda_move){0};
    struct ob_cuda_context *context;
    for (size_t cursor = 0; (context = ob_map_next(&cuda->contexts, &cursor));) {
        int err = ob_cuda_send_credit(context);
        if (err)
            ob_link_close(cuda->link, err);
    }
}

const struct ob_mobility ob_cuda_mobility = {
    .outline = ob_cuda_outline,
    .settle = ob_cuda_settle,
    .pack = ob_cuda_pack,
    .fetch = ob_cuda_fetch,
    .stay = carry_on,
    .unpack = unpack,
    .is_unpacking = is_unpacking,
    .arrive = carry_on,
};
