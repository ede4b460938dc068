/* Launching kernels. The caller's thread checks and copies; the stream's compiles and enqueues. */
#include "portable/launch.h"

#include "base/log.h"
#include "portable/backend.h"
#include "portable/family.h"
#include "portable/ledger.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static bool enqueue(struct ob_queued_launch *launch, const struct ob_variant *variant,
                    CUstream stream)
{
    cl_int failure = ob_stream_context(stream)->device->backend->launch(launch, variant, stream);
    if (failure)
        ob_log(OB_LOG_ERROR, "OpenCL gives error %d, while launching the kernel %s", failure,
               launch->function->source->name->text);
    return !failure;
}

void ob_launch_start(struct ob_queued_launch *launch, CUstream stream)
{
    CUcontext context = ob_stream_context(stream);
    if (ob_context_status(context))
        return;

    pthread_mutex_lock(&launch->function->variants_lock);
    const struct ob_variant *variant = ob_variant_find(launch->function, launch->geometry.block);
    if (!variant || !enqueue(launch, variant, stream))
        context->outcome = OB_OUTCOME_TRAPPED;
    pthread_mutex_unlock(&launch->function->variants_lock);
}

static void run_launch(struct ob_command *command, CUstream stream)
{
    struct ob_queued_launch *launch = OB_CONTAINER_OF(command, struct ob_queued_launch, command);
    if (launch->function->kernel->calls_runtime)
        ob_family_run(launch, stream);
    else
        ob_launch_start(launch, stream);
}

static bool has_valid_sizes(CUfunction function, const uint32_t grid[3], const uint32_t block[3])
{
    const uint32_t max_grid[] = {INT_MAX, OB_MAX_GRID_HEIGHT, OB_MAX_GRID_HEIGHT};
    const uint32_t max_block[] = {OB_MAX_BLOCK_THREADS, OB_MAX_BLOCK_THREADS, OB_MAX_BLOCK_DEPTH};
    const uint32_t *required = function->source->required_block;

    for (unsigned axis = 0; axis < 3; axis++)
        if (!grid[axis] || grid[axis] > max_grid[axis] || !block[axis] ||
            block[axis] > max_block[axis] || (required[axis] && block[axis] != required[axis]))
            return false;
    return block[0] * block[1] * block[2] <= ob_function_max_threads(function);
}

static CUresult copy_buffer(char *to, size_t size, void **extra)
{
    const void *buffer = NULL;
    const size_t *given = NULL;
    for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE)
            given = extra[1];
        else
            return CUDA_ERROR_INVALID_VALUE;
    }
    if (size && (!buffer || !given || *given < size))
        return CUDA_ERROR_INVALID_VALUE;
    if (size)
        memcpy(to, buffer, size);
    return CUDA_SUCCESS;
}

static CUresult copy_parameters(char *to, const struct ob_function *source, void **pointers,
                                void **extra)
{
    if (extra)
        return pointers ? CUDA_ERROR_INVALID_VALUE
                        : copy_buffer(to, source->parameter_bytes, extra);
    for (size_t i = 0; i < source->parameter_count; i++) {
        if (!pointers || !pointers[i])
            return CUDA_ERROR_INVALID_VALUE;
        memcpy(to + source->parameters[i]->offset, pointers[i], source->parameters[i]->size);
    }
    return CUDA_SUCCESS;
}

static uint64_t capacity(CUfunction function, const struct ob_geometry *g)
{
    return ob_function_occupancy(function, ob_volume(g->block), g->dynamic_shared_size) *
           function->module->context->device->multiprocessors;
}

CUresult ob_launch_create(CUfunction function, const struct ob_geometry *g,
                          struct ob_queued_launch **out)
{
    const struct ob_kernel *kernel;
    CUresult status = ob_function_prepare(function, &kernel);
    if (status)
        return status;
    if (!has_valid_sizes(function, g->grid, g->block) ||
        g->dynamic_shared_size > ob_function_max_dynamic_shared(function, kernel))
        return CUDA_ERROR_INVALID_VALUE;
    if (g->is_cooperative && ob_volume(g->grid) > capacity(function, g))
        return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;

    *out = malloc(sizeof(**out) + function->source->parameter_bytes);
    if (!*out)
        return CUDA_ERROR_OUT_OF_MEMORY;
    **out = (struct ob_queued_launch){.command = {.run = run_launch, .is_launch = true},
                                      .function = function,
                                      .geometry = *g,
                                      .number = ob_ledger_next_launch(),
                                      .capacity = capacity(function, g)};
    return CUDA_SUCCESS;
}

static CUresult submit(CUfunction function, const struct ob_geometry *g, CUstream handle,
                       void **pointers, void **extra)
{
    CUstream stream;
    CUresult status = ob_stream_enter(handle, &stream);
    if (status)
        return status;
    if (!function || function->module->context != ob_stream_context(stream))
        return CUDA_ERROR_INVALID_HANDLE;
    struct ob_queued_launch *launch;
    status = ob_launch_create(function, g, &launch);
    if (status)
        return status;
    status = copy_parameters(launch->parameters, function->source, pointers, extra);
    if (status) {
        free(launch);
        return status;
    }
    return ob_stream_submit(stream, &launch->command, NULL);
}

CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX, unsigned int gridDimY,
                        unsigned int gridDimZ, unsigned int blockDimX, unsigned int blockDimY,
                        unsigned int blockDimZ, unsigned int sharedMemBytes, CUstream hStream,
                        void **kernelParams, void **extra)
{
    struct ob_geometry g = {
        {gridDimX, gridDimY, gridDimZ}, {blockDimX, blockDimY, blockDimZ}, sharedMemBytes, false};
    return submit(f, &g, hStream, kernelParams, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction f, unsigned int gridDimX, unsigned int gridDimY,
                                   unsigned int gridDimZ, unsigned int blockDimX,
                                   unsigned int blockDimY, unsigned int blockDimZ,
                                   unsigned int sharedMemBytes, CUstream hStream,
                                   void **kernelParams)
{
    struct ob_geometry g = {
        {gridDimX, gridDimY, gridDimZ}, {blockDimX, blockDimY, blockDimZ}, sharedMemBytes, true};
    return submit(f, &g, hStream, kernelParams, NULL);
}
