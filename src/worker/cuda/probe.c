/* Shows the stopwatch the kernels that are running. The portable driver tells of each. With
 * NVIDIA's, an event would cost a good part of a launch, so launches that arrive together share
 * one for each of their streams. */
#include "worker/cuda/executor.h"

#include "worker/opencl/probe.h"
#include "worker/stopwatch.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { BATCH_LAUNCHES = 32 };

struct ob_cuda_batch {
    CUcontext context;
    _Atomic uint32_t launches;
    atomic_bool is_closed; /* until then, the rest is the dispatcher's */
    uint32_t stream_count;
    CUstream streams[BATCH_LAUNCHES];
    CUevent events[BATCH_LAUNCHES];
};

void ob_cuda_probes_start(void)
{
    static struct outboard_observer observer = {NULL, ob_stopwatch_begin_build,
                                                ob_stopwatch_end_build};
    if (ob_stopwatch_times_kernels() && ob_cuda_driver.is_portable)
        observer.launched = ob_cl_probe_add;
    if (ob_cuda_driver.outboard_observe)
        ob_cuda_driver.outboard_observe(&observer);
}

/* A batch stays open for long only while the dispatcher waits for the device. */
static enum ob_kernel_state look(void *probe, uint32_t *kernels)
{
    const struct ob_cuda_batch *batch = probe;
    *kernels = batch->launches;
    if (!batch->is_closed)
        return OB_KERNEL_RUNNING;
    enum ob_kernel_state state = OB_KERNEL_FINISHED;
    OB_DRIVER(cuCtxPushCurrent, batch->context);
    for (uint32_t i = 0; i < batch->stream_count && state == OB_KERNEL_FINISHED; i++)
        if (batch->events[i] && OB_DRIVER(cuEventQuery, batch->events[i]) == CUDA_ERROR_NOT_READY)
            state = OB_KERNEL_RUNNING;
    OB_DRIVER(cuCtxPopCurrent, &(CUcontext){0});
    return state;
}

static void release(void *probe)
{
    struct ob_cuda_batch *batch = probe;
    OB_DRIVER(cuCtxPushCurrent, batch->context);
    for (uint32_t i = 0; i < batch->stream_count; i++)
        if (batch->events[i])
            OB_DRIVER(cuEventDestroy, batch->events[i]);
    OB_DRIVER(cuCtxPopCurrent, &(CUcontext){0});
    free(batch);
}

void ob_cuda_probes_close(struct ob_cuda *cuda)
{
    struct ob_cuda_batch *batch = cuda->batch;
    if (!batch)
        return;
    cuda->batch = NULL;
    OB_DRIVER(cuCtxPushCurrent, batch->context);
    for (uint32_t i = 0; i < batch->stream_count; i++)
        if (!OB_DRIVER(cuEventCreate, &batch->events[i], CU_EVENT_DISABLE_TIMING))
            OB_DRIVER(cuEventRecord, batch->events[i], batch->streams[i]);
    OB_DRIVER(cuCtxPopCurrent, &(CUcontext){0});
    batch->is_closed = true;
}

int ob_cuda_probes_count(const struct ob_cuda_stream *stream)
{
    static const struct ob_probe_kind kind = {look, release};
    struct ob_cuda *cuda = stream->context->cuda;
    if (!ob_stopwatch_times_kernels() || ob_cuda_driver.is_portable)
        return 0;
    if (cuda->batch && cuda->batch->context != stream->context->handle)
        ob_cuda_probes_close(cuda);
    if (cuda->batch) {
        cuda->batch->launches++;
    } else {
        if (!(cuda->batch = malloc(sizeof(*cuda->batch))))
            return OB_ERR_MEMORY;
        *cuda->batch = (struct ob_cuda_batch){.context = stream->context->handle, .launches = 1};
        ob_stopwatch_add(&kind, cuda->batch, stream->context);
    }

    struct ob_cuda_batch *batch = cuda->batch;
    uint32_t i = 0;
    while (i < batch->stream_count && batch->streams[i] != stream->handle)
        i++;
    batch->streams[i] = stream->handle;
    batch->stream_count = OB_MAX(batch->stream_count, i + 1);
    if (batch->launches == BATCH_LAUNCHES)
        ob_cuda_probes_close(cuda);
    return 0;
}

void ob_cuda_probes_forget(struct ob_cuda_context *context)
{
    ob_cuda_probes_close(context->cuda);
    ob_stopwatch_forget(context);
}
