/* Primary contexts, the only kind that this driver has. */
#include "portable/driver.h"

#include "base/log.h"
#include "portable/backend.h"
#include "portable/heap.h"
#include "portable/stream.h"
#include "ptx/ir.h"
#include "ptx/launch.h"

#include <stdlib.h>

static _Thread_local CUcontext current;

CUcontext ob_context_create(struct ob_device *device)
{
    CUcontext context = calloc(1, sizeof(*context));
    if (!context)
        return NULL;
    context->device = device;
    pthread_mutex_init(&context->lock, NULL);
    pthread_mutex_init(&context->heap.lock, NULL);
    ob_heap_reset(&context->heap);
    ob_list_init(&context->modules);
    ob_list_init(&context->streams);
    return context;
}

CUresult ob_context_status(CUcontext context)
{
    static const CUresult statuses[] = {
        [OB_OUTCOME_FINE] = CUDA_SUCCESS,
        [OB_OUTCOME_TRAPPED] = CUDA_ERROR_LAUNCH_FAILED,
        [OB_OUTCOME_ASSERTED] = CUDA_ERROR_ASSERT,
        [OB_OUTCOME_BAD_ADDRESS] = CUDA_ERROR_ILLEGAL_ADDRESS,
        [OB_OUTCOME_MISALIGNED] = CUDA_ERROR_MISALIGNED_ADDRESS,
        [OB_OUTCOME_BAD_CALL] = CUDA_ERROR_INVALID_PC,
    };
    return statuses[context->outcome];
}

CUresult ob_context_current(CUcontext *out)
{
    *out = current;
    if (!current)
        return ob_driver_status() ? CUDA_ERROR_NOT_INITIALIZED : CUDA_ERROR_INVALID_CONTEXT;
    return current->is_active ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult ob_context_enter(CUcontext *out)
{
    CUresult status = ob_context_current(out);
    return status ? status : ob_context_status(*out);
}

static CUresult activate(CUcontext context)
{
    cl_int failure = context->device->backend->open(context);
    if (failure) {
        ob_log(OB_LOG_ERROR, "OpenCL gives no context on %s (error %d)", context->device->name,
               failure);
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    }
    CUresult status = ob_stream_create(context, CU_STREAM_DEFAULT, &context->legacy);
    if (status) {
        context->device->backend->close(context);
        return status;
    }
    context->outcome = OB_OUTCOME_FINE;
    context->limits[CU_LIMIT_STACK_SIZE] = OB_KIB;
    context->limits[CU_LIMIT_PRINTF_FIFO_SIZE] = OB_MIB;
    context->limits[CU_LIMIT_MALLOC_HEAP_SIZE] = 8 * OB_MIB;
    context->limits[CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH] = 2;
    context->limits[CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT] = 2048;
    context->limits[CU_LIMIT_MAX_L2_FETCH_GRANULARITY] = 64;
    context->peers = 0;
    context->is_active = true;
    return CUDA_SUCCESS;
}

static void deactivate(CUcontext context)
{
    if (!context->is_active)
        return;
    context->is_active = false;
    ob_context_drain(context);
    ob_context_close_streams(context);
    ob_context_unload_modules(context);
    ob_context_free_heap(context);
    ob_context_free_memory(context);
    context->device->backend->close(context);
}

/* On success the context is locked. */
static CUresult lock_primary(CUdevice ordinal, CUcontext *out)
{
    struct ob_device *device;
    CUresult status = ob_device_find(ordinal, &device);
    if (status)
        return status;
    *out = device->primary;
    pthread_mutex_lock(&device->primary->lock);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    CUcontext context;
    CUresult status = pctx ? lock_primary(dev, &context) : CUDA_ERROR_INVALID_VALUE;
    if (status)
        return status;
    status = context->is_active ? CUDA_SUCCESS : activate(context);
    if (!status) {
        context->retains++;
        *pctx = context;
    }
    pthread_mutex_unlock(&context->lock);
    return status;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    CUcontext context;
    CUresult status = lock_primary(dev, &context);
    if (status)
        return status;
    if (!context->retains)
        status = CUDA_ERROR_INVALID_CONTEXT;
    else if (!--context->retains)
        deactivate(context);
    pthread_mutex_unlock(&context->lock);
    return status;
}

/* Those who have retained the context go on with an empty one. */
CUresult cuDevicePrimaryCtxReset(CUdevice dev)
{
    CUcontext context;
    CUresult status = lock_primary(dev, &context);
    if (status)
        return status;
    deactivate(context);
    status = context->retains ? activate(context) : CUDA_SUCCESS;
    pthread_mutex_unlock(&context->lock);
    return status;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    current = ctx;
    return ob_driver_status();
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    if (!pctx)
        return CUDA_ERROR_INVALID_VALUE;
    *pctx = current;
    return ob_driver_status();
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    CUcontext context;
    CUresult status = device ? ob_context_current(&context) : CUDA_ERROR_INVALID_VALUE;
    if (!status)
        *device = context->device->ordinal;
    return status;
}

CUresult cuCtxSynchronize(void)
{
    CUcontext context;
    CUresult status = ob_context_current(&context);
    if (status)
        return status;
    ob_context_drain(context);
    return ob_context_status(context);
}

static bool is_limit(CUlimit limit)
{
    return limit <= CU_LIMIT_PERSISTING_L2_CACHE_SIZE;
}

/* The hint about fetches and the limits on launches from kernels are only remembered, and so is
 * printf's limit where kernels call the driver. No line of the cache can be made to persist. */
CUresult cuCtxSetLimit(CUlimit limit, size_t value)
{
    CUcontext context;
    CUresult status = ob_context_enter(&context);
    if (status)
        return status;
    if (!is_limit(limit))
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    if (limit == CU_LIMIT_STACK_SIZE && value > OB_MAX_LOCAL_SIZE)
        return CUDA_ERROR_INVALID_VALUE;
    if (limit == CU_LIMIT_STACK_SIZE)
        ob_context_drain(context); /* a launch reads it when its turn comes */
    if (limit != CU_LIMIT_PERSISTING_L2_CACHE_SIZE)
        context->limits[limit] = value;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t *pvalue, CUlimit limit)
{
    CUcontext context;
    CUresult status = pvalue ? ob_context_enter(&context) : CUDA_ERROR_INVALID_VALUE;
    if (status)
        return status;
    if (!is_limit(limit))
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    *pvalue = context->limits[limit];
    return CUDA_SUCCESS;
}

/* There is one priority. */
CUresult cuCtxGetStreamPriorityRange(int *leastPriority, int *greatestPriority)
{
    CUcontext context;
    if (leastPriority)
        *leastPriority = 0;
    if (greatestPriority)
        *greatestPriority = 0;
    return ob_context_current(&context);
}

/* Kernels can reach all of a peer's memory anyway, so this is only remembered. */
CUresult cuCtxEnablePeerAccess(CUcontext peerContext, unsigned int Flags)
{
    CUcontext context;
    CUresult status = Flags ? CUDA_ERROR_INVALID_VALUE : ob_context_enter(&context);
    if (status)
        return status;
    if (!peerContext || peerContext == context)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!ob_devices_are_peers(context->device, peerContext->device))
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    uint64_t bit = UINT64_C(1) << peerContext->device->ordinal;
    return atomic_fetch_or(&context->peers, bit) & bit ? CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED
                                                       : CUDA_SUCCESS;
}
