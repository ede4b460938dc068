/* Launching on a CPU device. A launch is a few work-items, the workers, who take blocks in turn. */
#include "portable/launch.h"
#include "portable/observer.h"
#include "portable/service.h"

#include <stdlib.h>

/* Workers take several blocks at once, to contend less, but often enough to finish together. */
#define TURNS_PER_WORKER 16
#define MAX_BLOCKS_AT_ONCE 256
/* Some programs synchronise a small grid by hand, which works on any GPU. So this many blocks may
 * wait for each other in any launch, if their memory is within the limit. */
#define USUAL_RESIDENTS 256
#define MAX_RESIDENT_MEMORY (1024 * OB_MIB)

static bool make_ready(struct ob_launcher *launcher, CUcontext context, size_t scratch_size)
{
    if (!launcher->queue)
        launcher->queue = clCreateCommandQueue(context->opencl, context->device->id, 0, NULL);
    if (!launcher->queue || scratch_size <= launcher->scratch_size)
        return launcher->queue;

    clFinish(launcher->queue); /* earlier launches use the old memory */
    free(launcher->scratch);
    launcher->scratch = aligned_alloc(OB_SCRATCH_ALIGN, scratch_size);
    launcher->scratch_size = launcher->scratch ? scratch_size : 0;
    return launcher->scratch;
}

static uint32_t blocks_at_once(const struct ob_queued_launch *launch, unsigned processors)
{
    uint64_t blocks = ob_volume(launch->geometry.grid);
    if (launch->geometry.is_cooperative)
        return (uint32_t)((blocks + processors - 1) / processors);
    /* A block that waits for the one before it would wait for all that its worker took. */
    if (launch->function->kernel->may_wait_for_blocks)
        return 1;
    return (uint32_t)OB_MAX(1, OB_MIN(blocks / processors / TURNS_PER_WORKER, MAX_BLOCKS_AT_ONCE));
}

/* How many blocks may wait for each other. */
static size_t residents(const struct ob_queued_launch *launch, size_t scratch_size)
{
    if (!launch->function->kernel->may_wait_for_blocks)
        return 0;
    size_t wanted =
        OB_MIN(ob_volume(launch->geometry.grid), OB_MAX(launch->capacity, USUAL_RESIDENTS));
    return launch->geometry.is_cooperative ? wanted
                                           : OB_MIN(wanted, MAX_RESIDENT_MEMORY / scratch_size);
}

static void describe(struct ob_queued_launch *launch, size_t workers)
{
    const struct ob_geometry *g = &launch->geometry;
    CUmodule module = launch->function->module;
    unsigned processors = module->context->device->processors;
    launch->shared = (struct ob_launch){
        .next_scratch = workers,
        .number = launch->number,
        .block_count = ob_volume(g->grid),
        .blocks_at_once = blocks_at_once(launch, processors),
        .grid = {g->grid[0], g->grid[1], g->grid[2]},
        .dynamic_shared_size = g->dynamic_shared_size,
        .processor_count = module->context->device->multiprocessors,
        .parameters = (uintptr_t)launch->parameters,
        .data = module->data,
        .outcome = (uintptr_t)&module->context->outcome,
        .serve = (uintptr_t)ob_serve_kernel,
        .owner = (uintptr_t)launch,
        .grid_workspace = g->is_cooperative ? (uintptr_t)&launch->grid_workspace : 0,
    };
}

cl_int ob_host_launch(struct ob_queued_launch *launch, const struct ob_variant *variant,
                      CUstream stream)
{
    CUcontext context = ob_stream_context(stream);
    struct ob_launcher *launcher = ob_stream_launcher(stream);
    size_t workers = OB_MIN(ob_volume(launch->geometry.grid), context->device->processors);
    size_t count = workers + residents(launch, variant->scratch_size);
    if (!make_ready(launcher, context, count * variant->scratch_size))
        return CL_OUT_OF_HOST_MEMORY;

    describe(launch, workers);
    launch->shared.scratch_count = count;
    launch->shared.scratch = (uintptr_t)launcher->scratch;
    launch->shared.scratch_stride = variant->scratch_size;

    cl_ulong address = (uintptr_t)&launch->shared;
    cl_int failure = clSetKernelArg(variant->kernel, 0, sizeof(address), &address);
    return failure ? failure
                   : ob_observed_launch(launcher->queue, variant->kernel, workers, 1, true);
}

cl_int ob_host_finish(CUstream stream)
{
    cl_command_queue queue = ob_stream_launcher(stream)->queue;
    return queue ? clFinish(queue) : CL_SUCCESS;
}

cl_int ob_host_rehearse(CUcontext context, const struct ob_variant *variant)
{
    uint32_t outcome = OB_OUTCOME_TRAPPED;
    struct ob_launch launch = {.outcome = (uintptr_t)&outcome};
    cl_ulong address = (uintptr_t)&launch;
    size_t one = 1;
    cl_int failure;
    cl_command_queue queue =
        clCreateCommandQueue(context->opencl, context->device->id, 0, &failure);
    if (failure)
        return failure;
    failure = clSetKernelArg(variant->kernel, 0, sizeof(address), &address);
    if (!failure)
        failure =
            clEnqueueNDRangeKernel(queue, variant->kernel, 1, NULL, &one, &one, 0, NULL, NULL);
    clFinish(queue);
    clReleaseCommandQueue(queue);
    return failure;
}
