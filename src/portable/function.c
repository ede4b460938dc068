/* What can be asked of a kernel. */
#include "portable/module.h"

#include "base/log.h"

#include <stdlib.h>
#include <string.h>

/* OpenCL does not tell how many registers a kernel has. Programs divide by the number
 * of registers, so it is the most with which a GPU could run the largest block. */
#define REGISTERS_PER_THREAD 64

void ob_function_init(CUfunction function, CUmodule module, const struct ob_function *source)
{
    function->module = module;
    function->source = source;
    function->max_dynamic_shared = -1;
    function->carveout = CU_SHAREDMEM_CARVEOUT_DEFAULT;
    pthread_mutex_init(&function->lowering_lock, NULL);
    pthread_mutex_init(&function->variants_lock, NULL);
}

void ob_function_fini(CUfunction function)
{
    size_t cursor = 0;
    for (struct ob_variant *variant; (variant = ob_map_next(&function->variants, &cursor));)
        ob_variant_destroy(variant);
    ob_map_fini(&function->variants);
    ob_kernel_destroy(function->kernel);
    free(function->refusal);
    pthread_mutex_destroy(&function->lowering_lock);
    pthread_mutex_destroy(&function->variants_lock);
}

static const struct ob_device *device_of(CUfunction function)
{
    return function->module->context->device;
}

static int lower_for_device(CUfunction function, struct ob_error *error)
{
    const struct ob_device *device = device_of(function);
    struct ob_kernel *kernel = NULL;
    int failure = ob_kernel_lower(function->source, &kernel, error);
    if (!failure && device->arena)
        failure = ob_group_check(kernel, device->extensions, error);
    if (!failure && kernel->shared_size > device->max_shared_size)
        failure = ob_fail(error, OB_ERR_LIMIT, "it needs %u bytes of shared memory, of %zu",
                          kernel->shared_size, device->max_shared_size);
    if (failure)
        ob_kernel_destroy(kernel);
    else
        function->kernel = kernel;
    return failure;
}

static CUresult lower(CUfunction function, const struct ob_kernel **out)
{
    struct ob_error error;
    pthread_mutex_lock(&function->lowering_lock);
    if (!function->kernel && !function->refusal) {
        int failure = lower_for_device(function, &error);
        function->refusal_status =
            failure == OB_ERR_INPUT ? CUDA_ERROR_INVALID_PTX : CUDA_ERROR_NOT_SUPPORTED;
        if (failure && failure != OB_ERR_MEMORY)
            function->refusal = strdup(error.text);
    }
    *out = function->kernel;
    CUresult status = *out                ? CUDA_SUCCESS
                      : function->refusal ? function->refusal_status
                                          : CUDA_ERROR_OUT_OF_MEMORY;
    pthread_mutex_unlock(&function->lowering_lock);
    return status;
}

CUresult ob_function_prepare(CUfunction function, const struct ob_kernel **out)
{
    CUresult status = lower(function, out);
    /* The name comes last because C++ makes it long, and a line of the log has a limit. */
    if (status && status != CUDA_ERROR_OUT_OF_MEMORY &&
        !atomic_exchange(&function->has_explained, true))
        ob_log(OB_LOG_ERROR, "%s, so this device cannot run the kernel %s", function->refusal,
               function->source->name->text);
    return status;
}

/* A kernel that cannot run is refused only at its launch. Until then it needs no memory. */
static const struct ob_kernel *kernel_of(CUfunction function)
{
    static const struct ob_kernel empty;
    const struct ob_kernel *kernel;
    return lower(function, &kernel) ? &empty : kernel;
}

size_t ob_function_max_threads(CUfunction function)
{
    size_t bound = function->source->max_threads, limit = device_of(function)->max_threads;
    return bound ? OB_MIN(bound, limit) : limit;
}

static size_t shared_left(const struct ob_kernel *kernel, size_t limit)
{
    return limit - OB_MIN(kernel->dynamic_shared_offset, limit);
}

size_t ob_function_max_dynamic_shared(CUfunction function, const struct ob_kernel *kernel)
{
    int chosen = function->max_dynamic_shared;
    return chosen < 0 ? shared_left(kernel, ob_device_usual_shared_size(device_of(function)))
                      : (size_t)chosen;
}

static size_t constant_size(const struct ob_module *module)
{
    size_t size = 0;
    for (size_t i = 0; i < module->data_count; i++)
        size += module->data[i]->space == OB_CONST ? module->data[i]->size : 0;
    return size;
}

static int attribute_of(CUfunction function, CUfunction_attribute attribute)
{
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        return (int)ob_function_max_threads(function);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
        return (int)kernel_of(function)->shared_size;
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES:
        return (int)constant_size(function->module->source);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
        return (int)kernel_of(function)->local_size;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
        return REGISTERS_PER_THREAD;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
        return (int)function->module->source->target;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
        return OB_COMPUTE_CAPABILITY;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        return (int)ob_function_max_dynamic_shared(function, kernel_of(function));
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
        return function->carveout;
    default:
        return 0; /* a mode of the cache, or about clusters */
    }
}

static CUresult ask(CUfunction function, bool is_valid)
{
    return !function  ? CUDA_ERROR_INVALID_HANDLE
           : is_valid ? CUDA_SUCCESS
                      : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc)
{
    CUresult status = ask(hfunc, pi && (unsigned)attrib < CU_FUNC_ATTRIBUTE_MAX);
    if (!status)
        *pi = attribute_of(hfunc, attrib);
    return status;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value)
{
    if (!hfunc)
        return CUDA_ERROR_INVALID_HANDLE;
    if (attrib == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value >= 0 &&
        (size_t)value <= shared_left(kernel_of(hfunc), device_of(hfunc)->max_shared_size))
        hfunc->max_dynamic_shared = value;
    else if (attrib == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 &&
             value <= 100)
        hfunc->carveout = value;
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char **name, CUfunction hfunc)
{
    CUresult status = ask(hfunc, name);
    if (!status)
        *name = hfunc->source->name->text;
    return status;
}

CUresult cuFuncGetParamInfo(CUfunction func, size_t paramIndex, size_t *paramOffset,
                            size_t *paramSize)
{
    CUresult status = ask(func, func && paramOffset && paramIndex < func->source->parameter_count);
    if (status)
        return status;
    *paramOffset = func->source->parameters[paramIndex]->offset;
    if (paramSize)
        *paramSize = func->source->parameters[paramIndex]->size;
    return CUDA_SUCCESS;
}

/* It follows from the device's attributes, as on a GPU. */
size_t ob_function_occupancy(CUfunction function, size_t threads, size_t dynamic_shared_size)
{
    const struct ob_kernel *kernel = kernel_of(function);
    if (threads > ob_function_max_threads(function) ||
        dynamic_shared_size > ob_function_max_dynamic_shared(function, kernel))
        return 0;
    size_t shared_size = kernel->dynamic_shared_offset + dynamic_shared_size;
    const struct ob_device *device = device_of(function);
    size_t by_threads = device->max_threads / ob_round_up(threads, OB_LANES);
    size_t by_memory = device->max_shared_size / OB_MAX(shared_size, 1);
    return OB_MIN(OB_MIN(by_threads, by_memory), device->max_processor_blocks);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *numBlocks, CUfunction func, int blockSize,
                                                     size_t dynamicSMemSize)
{
    CUresult status = ask(func, numBlocks && blockSize > 0);
    if (!status)
        *numBlocks = (int)ob_function_occupancy(func, (size_t)blockSize, dynamicSMemSize);
    return status;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *numBlocks, CUfunction func,
                                                              int blockSize, size_t dynamicSMemSize,
                                                              unsigned int flags)
{
    if (flags & ~CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE)
        return CUDA_ERROR_INVALID_VALUE;
    return cuOccupancyMaxActiveBlocksPerMultiprocessor(numBlocks, func, blockSize, dynamicSMemSize);
}

CUresult cuOccupancyMaxPotentialBlockSize(int *minGridSize, int *blockSize, CUfunction func,
                                          CUoccupancyB2DSize blockSizeToDynamicSMemSize,
                                          size_t dynamicSMemSize, int blockSizeLimit)
{
    CUresult status = ask(func, minGridSize && blockSize && blockSizeLimit >= 0);
    if (status)
        return status;

    int size = (int)ob_function_max_threads(func);
    *blockSize = *minGridSize = 0;
    for (size = blockSizeLimit ? OB_MIN(size, blockSizeLimit) : size; size && !*minGridSize;
         size = (size - 1) / OB_LANES * OB_LANES) {
        size_t shared_size =
            blockSizeToDynamicSMemSize ? blockSizeToDynamicSMemSize(size) : dynamicSMemSize;
        *minGridSize = (int)(ob_function_occupancy(func, (size_t)size, shared_size) *
                             device_of(func)->multiprocessors);
        *blockSize = *minGridSize ? size : 0;
    }
    return CUDA_SUCCESS;
}
