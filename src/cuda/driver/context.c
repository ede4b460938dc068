/* Contexts, and each thread's stack of them. */
#include "cuda/driver/array.h"
#include "cuda/driver/module.h"

enum { MAX_STACK_DEPTH = 64 };

struct ob_list ob_cu_contexts = {&ob_cu_contexts, &ob_cu_contexts};

static _Thread_local CUcontext stack[MAX_STACK_DEPTH];
static _Thread_local unsigned depth;

static bool is_primary(const struct ob_cu_context_slot *slot)
{
    return slot == &slot->device->primary;
}

struct ob_cu_context *ob_cu_context_next(const struct ob_cu_context *context)
{
    /* Looked for first, since another thread may have destroyed it. That ends the walk. */
    struct ob_list *node = ob_cu_contexts.next;
    while (context && node != &ob_cu_contexts && node != &context->global_node)
        node = node->next;
    if (context && node != &ob_cu_contexts)
        node = node->next;
    return node == &ob_cu_contexts ? NULL
                                   : OB_CONTAINER_OF(node, struct ob_cu_context, global_node);
}

static void destroy(struct ob_cu_context *context)
{
    struct ob_cu_server *server = context->server;
    if (context->legacy)
        ob_cu_context_synchronize(context);
    ob_cu_context_leave_peers(context);
    ob_cu_context_settle(context);
    ob_cu_server_send(server, OB_CU_CONTEXT_DESTROY(context->id));
    ob_link_flush(server->link);
    context->is_destroyed = true;

    ob_cu_arrays_destroy(context);
    ob_cu_modules_destroy(context);
    ob_cu_memory_destroy(context);
    ob_cu_events_destroy(context);
    ob_cu_streams_destroy(context);
    ob_list_remove(&context->node);
    ob_list_remove(&context->global_node);
    /* After a fault, NVIDIA's driver is sure to work again only in a new process. */
    if (server->loss || (context->failure && ob_list_empty(&server->contexts)))
        server->is_spent = true;
    context->slot->context = NULL;
    free(context);
    ob_cu_server_retire(server);
}

static CUresult activate(struct ob_cu_context_slot *slot)
{
    struct ob_cu_device *device = slot->device;
    OB_TRY(ob_cu_device_revive(device));
    if (slot->context)
        return CUDA_SUCCESS;
    struct ob_cu_context *context = malloc(sizeof(*context));
    if (!context)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *context = (struct ob_cu_context){.id = ob_new_id(),
                                      .slot = slot,
                                      .device = device,
                                      .server = device->server,
                                      .failure = device->server->loss,
                                      .credit = device->credit,
                                      .must_ask = device->server->is_mobile};
    struct ob_list *lists[] = {&context->streams,    &context->events,  &context->modules,
                               &context->marks,      &context->retired, &context->loans,
                               &context->allocations};
    for (size_t i = 0; i < OB_COUNT_OF(lists); i++)
        ob_list_init(lists[i]);
    ob_list_init(&context->arrays);
    ob_list_init(&context->spare_textures);
    ob_cu_heap_init(&context->device_heap);
    ob_cu_heap_init(&context->managed_heap);
    ob_cu_heap_init(&context->pinned_heap);
    ob_list_append(&device->server->contexts, &context->node);
    ob_list_append(&ob_cu_contexts, &context->global_node);
    slot->context = context;

    ob_cu_server_send(context->server, OB_CU_CONTEXT_CREATE(context->id, device->index));
    ob_cu_memcheck_start(context);
    if (ob_cu_stream_create_legacy(context) ||
        ob_cu_event_create(context, CU_EVENT_DISABLE_TIMING, &context->join_event) ||
        ob_cu_event_create(context, CU_EVENT_DISABLE_TIMING, &context->fence_event)) {
        destroy(context);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    return CUDA_SUCCESS;
}

static CUcontext current_handle(void)
{
    return depth ? stack[depth - 1] : NULL;
}

static CUresult find_slot(CUcontext handle, struct ob_cu_context_slot **out)
{
    *out = ob_cu_handle_find(OB_CU_CONTEXT, handle);
    if (*out)
        return CUDA_SUCCESS;
    return handle && handle == current_handle() ? CUDA_ERROR_CONTEXT_IS_DESTROYED
                                                : CUDA_ERROR_INVALID_CONTEXT;
}

/* Null means the current one. */
static CUresult find_slot_for(const void *result, CUcontext handle, struct ob_cu_context_slot **out)
{
    OB_TRY(find_slot(handle ? handle : current_handle(), out));
    return result ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult ob_cu_context_find(CUcontext handle, struct ob_cu_context **out)
{
    struct ob_cu_context_slot *slot;
    OB_TRY(find_slot(handle, &slot));
    /* A primary context that was reset, and is still retained, starts afresh when next used. */
    if (!slot->context)
        OB_TRY(slot->retains ? activate(slot) : CUDA_ERROR_CONTEXT_IS_DESTROYED);
    *out = slot->context;
    return slot->context->failure;
}

CUresult ob_cu_context_current(struct ob_cu_context **out)
{
    return ob_cu_context_find(current_handle(), out);
}

CUresult ob_cu_context_on(CUdevice ordinal, struct ob_cu_context **out)
{
    struct ob_cu_device *device;
    struct ob_cu_context_slot *slot;
    OB_TRY(ob_cu_device_find(ordinal, &device));
    if (find_slot(current_handle(), &slot) || slot->device != device)
        slot = &device->primary;
    if (!slot->context)
        OB_TRY(activate(slot));
    return ob_cu_context_find(slot->handle, out);
}

CUresult ob_cu_sticky_error(void)
{
    struct ob_cu_context_slot *slot;
    return find_slot(current_handle(), &slot) || !slot->context ? CUDA_SUCCESS
                                                                : slot->context->failure;
}

CUresult ob_cu_context_report(struct ob_cu_context *context)
{
    CUresult status = context->failure ? context->failure : context->deferred;
    context->deferred = CUDA_SUCCESS;
    return status;
}

static CUresult check_flags(unsigned flags)
{
    unsigned schedule = flags & CU_CTX_SCHED_MASK;
    return flags & ~CU_CTX_FLAGS_MASK || schedule & (schedule - 1) ? CUDA_ERROR_INVALID_VALUE
                                                                   : CUDA_SUCCESS;
}

CUresult ob_cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice ordinal)
{
    struct ob_cu_device *device;
    OB_TRY(handle ? ob_cu_device_find(ordinal, &device) : CUDA_ERROR_INVALID_VALUE);
    if (!device->primary.context)
        OB_TRY(activate(&device->primary));
    device->primary.retains++;
    *handle = device->primary.handle;
    return CUDA_SUCCESS;
}

CUresult ob_cuDevicePrimaryCtxRelease_v2(CUdevice ordinal)
{
    struct ob_cu_device *device;
    OB_TRY(ob_cu_device_find(ordinal, &device));
    if (!device->primary.retains)
        return CUDA_ERROR_INVALID_CONTEXT;
    return --device->primary.retains ? CUDA_SUCCESS : ob_cuDevicePrimaryCtxReset_v2(ordinal);
}

CUresult ob_cuDevicePrimaryCtxReset_v2(CUdevice ordinal)
{
    struct ob_cu_device *device;
    OB_TRY(ob_cu_device_find(ordinal, &device));
    if (device->primary.context)
        destroy(device->primary.context);
    device->primary.flags = 0;
    return CUDA_SUCCESS;
}

CUresult ob_cuDevicePrimaryCtxSetFlags_v2(CUdevice ordinal, unsigned flags)
{
    struct ob_cu_device *device;
    OB_TRY(ob_cu_device_find(ordinal, &device));
    OB_TRY(check_flags(flags));
    device->primary.flags = flags;
    return CUDA_SUCCESS;
}

CUresult ob_cuDevicePrimaryCtxGetState(CUdevice ordinal, unsigned *flags, int *active)
{
    struct ob_cu_device *device;
    OB_TRY(flags && active ? ob_cu_device_find(ordinal, &device) : CUDA_ERROR_INVALID_VALUE);
    *flags = device->primary.flags;
    *active = device->primary.context != NULL;
    return CUDA_SUCCESS;
}

CUresult ob_cuCtxCreate_v2(CUcontext *handle, unsigned flags, CUdevice ordinal)
{
    struct ob_cu_device *device;
    OB_TRY(handle ? ob_cu_device_find(ordinal, &device) : CUDA_ERROR_INVALID_VALUE);
    OB_TRY(check_flags(flags));
    struct ob_cu_context_slot *slot = depth < MAX_STACK_DEPTH ? malloc(sizeof(*slot)) : NULL;
    if (!slot)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *slot = (struct ob_cu_context_slot){ob_cu_handle_create(OB_CU_CONTEXT, slot), device,
                                        .flags = flags};
    CUresult status = slot->handle ? activate(slot) : CUDA_ERROR_OUT_OF_MEMORY;
    if (status) {
        ob_cu_handle_destroy(slot->handle);
        free(slot);
        return status;
    }
    *handle = stack[depth++] = slot->handle;
    return CUDA_SUCCESS;
}

CUresult ob_cuCtxCreate_v3(CUcontext *handle, CUexecAffinityParam *affinities, int count,
                           unsigned flags, CUdevice ordinal)
{
    return affinities && count ? CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY
                               : ob_cuCtxCreate_v2(handle, flags, ordinal);
}

CUresult ob_cuCtxCreate_v4(CUcontext *handle, CUctxCreateParams *parameters, unsigned flags,
                           CUdevice ordinal)
{
    if (!parameters)
        return ob_cuCtxCreate_v2(handle, flags, ordinal);
    if (parameters->cigParams) {
        OB_SAY_UNSUPPORTED("a context for CUDA in graphics");
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    return ob_cuCtxCreate_v3(handle, parameters->execAffinityParams,
                             parameters->numExecAffinityParams, flags, ordinal);
}

CUresult ob_cuCtxDestroy_v2(CUcontext handle)
{
    struct ob_cu_context_slot *slot;
    OB_TRY(handle ? find_slot(handle, &slot) : CUDA_ERROR_INVALID_VALUE);
    if (is_primary(slot))
        return CUDA_ERROR_INVALID_CONTEXT;
    ob_cu_handle_destroy(handle);
    destroy(slot->context);
    free(slot);
    if (handle == current_handle())
        depth--;
    return CUDA_SUCCESS;
}

CUresult ob_cuCtxDetach(CUcontext handle)
{
    return ob_cuCtxDestroy_v2(handle);
}

CUresult ob_cuCtxPushCurrent_v2(CUcontext handle)
{
    struct ob_cu_context_slot *slot;
    OB_TRY(handle ? find_slot(handle, &slot) : CUDA_ERROR_INVALID_VALUE);
    if (depth == MAX_STACK_DEPTH)
        return CUDA_ERROR_OUT_OF_MEMORY;
    stack[depth++] = handle;
    return CUDA_SUCCESS;
}

CUresult ob_cuCtxPopCurrent_v2(CUcontext *handle)
{
    if (handle)
        *handle = current_handle();
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    depth--;
    return CUDA_SUCCESS;
}

CUresult ob_cuCtxSetCurrent(CUcontext handle)
{
    struct ob_cu_context_slot *slot;
    if (handle)
        OB_TRY(find_slot(handle, &slot));
    depth -= depth > 0;
    if (handle)
        stack[depth++] = handle;
    return CUDA_SUCCESS;
}

CUresult ob_cuCtxGetCurrent(CUcontext *handle)
{
    if (!handle)
        return CUDA_ERROR_INVALID_VALUE;
    *handle = current_handle();
    return CUDA_SUCCESS;
}

CUresult ob_cuCtxGetDevice_v2(CUdevice *ordinal, CUcontext handle)
{
    struct ob_cu_context_slot *slot;
    OB_TRY(find_slot_for(ordinal, handle, &slot));
    *ordinal = slot->device->ordinal;
    return CUDA_SUCCESS;
}

CUresult ob_cuCtxGetDevice(CUdevice *ordinal)
{
    return ob_cuCtxGetDevice_v2(ordinal, NULL);
}

CUresult ob_cuCtxGetFlags(unsigned *flags)
{
    struct ob_cu_context_slot *slot;
    OB_TRY(find_slot_for(flags, NULL, &slot));
    *flags = slot->flags;
    return CUDA_SUCCESS;
}

CUresult ob_cuCtxSetFlags(unsigned flags)
{
    struct ob_cu_context_slot *slot;
    OB_TRY(find_slot(current_handle(), &slot));
    OB_TRY(check_flags(flags));
    slot->flags = flags;
    return CUDA_SUCCESS;
}

CUresult ob_cuCtxGetApiVersion(CUcontext handle, unsigned *version)
{
    struct ob_cu_context_slot *slot;
    OB_TRY(find_slot_for(version, handle, &slot));
    *version = 3020; /* that of cuCtxCreate_v2() */
    return CUDA_SUCCESS;
}

CUresult ob_cuCtxGetId(CUcontext handle, unsigned long long *id)
{
    struct ob_cu_context *context;
    OB_TRY(id ? ob_cu_context_find(handle ? handle : current_handle(), &context)
              : CUDA_ERROR_INVALID_VALUE);
    *id = context->id;
    return CUDA_SUCCESS;
}

CUresult ob_cuCtxSynchronize_v2(CUcontext handle)
{
    struct ob_cu_context *context;
    OB_TRY(ob_cu_context_find(handle ? handle : current_handle(), &context));
    OB_TRY(ob_cu_capture_admit_synchronize(context));
    return ob_cu_context_synchronize(context);
}

CUresult ob_cuCtxSynchronize(void)
{
    return ob_cuCtxSynchronize_v2(NULL);
}

/* The event then stands for all the context's work so far. */
CUresult ob_cuCtxRecordEvent(CUcontext handle, CUevent event)
{
    struct ob_cu_context *context;
    OB_TRY(ob_cu_context_find(handle, &context));
    ob_cu_context_join(context);
    OB_TRY(ob_cuCtxPushCurrent_v2(handle));
    CUresult status = ob_cuEventRecord(event, CU_STREAM_LEGACY);
    depth--;
    return status;
}

CUresult ob_cuCtxWaitEvent(CUcontext handle, CUevent event)
{
    struct ob_cu_context *context;
    OB_TRY(ob_cu_context_find(handle, &context));
    OB_TRY(ob_cuCtxPushCurrent_v2(handle));
    CUresult status = ob_cuStreamWaitEvent(CU_STREAM_LEGACY, event, 0);
    depth--;
    if (!status)
        ob_cu_stream_publish(context->legacy);
    return status;
}
