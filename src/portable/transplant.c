/* What a move needs to know of modules, kernels and the heap, and to reproduce them. */
#include "portable/arena.h"
#include "portable/heap.h"
#include "portable/module.h"
#include "portable/private.h"
#include "portable/region.h"
#include "ptx/pass.h"

#include <string.h>

/* Raise it with any change to the bytes of either kind of heap. */
#define HEAP_FORMAT 1

static uint64_t hash_place(const struct ob_name *name, uint64_t place)
{
    return ob_hash_text(name->text, strlen(name->text)) * (2 * place + 1);
}

CUresult outboard_module_describe(CUmodule module, CUdeviceptr *data, size_t *size,
                                  uint64_t *layout)
{
    const struct ob_module *source = module->source;
    *data = module->data;
    *size = source->data_size;
    *layout = HEAP_FORMAT;
    for (size_t i = 0; i < source->data_count; i++)
        *layout += hash_place(source->data[i]->name, source->data[i]->offset);
    for (size_t i = 0; i < source->pointee_count; i++) {
        const struct ob_name *name = source->pointees[i];
        *layout += hash_place(name, name->function ? name->function->address : 0);
    }
    return CUDA_SUCCESS;
}

CUresult outboard_function_list_blocks(CUfunction function, uint32_t (*blocks)[3], size_t *count)
{
    size_t room = *count;
    *count = 0;
    for (const struct ob_variant *variant = function->newest; variant && *count < room;
         variant = variant->older)
        memcpy(blocks[(*count)++], variant->block_size, sizeof(*blocks));
    return CUDA_SUCCESS;
}

CUresult outboard_function_compile(CUfunction function, const uint32_t block[3])
{
    CUcontext context = function->module->context;
    const struct ob_kernel *kernel;
    size_t threads = 1;
    for (size_t axis = 0; axis < 3; axis++)
        threads *= OB_MIN(block[axis], OB_MAX_BLOCK_THREADS + 1);
    if (!threads || threads > ob_function_max_threads(function))
        return CUDA_ERROR_INVALID_VALUE;
    CUresult status = ob_function_prepare(function, &kernel);
    if (status)
        return status;

    pthread_mutex_lock(&function->variants_lock);
    const struct ob_variant *variant = ob_variant_find(function, block);
    if (!variant || (context->device->backend->rehearse &&
                     context->device->backend->rehearse(context, variant)))
        status = CUDA_ERROR_LAUNCH_FAILED;
    pthread_mutex_unlock(&function->variants_lock);
    return status;
}

CUresult outboard_heap_next(CUdeviceptr *address, size_t *size)
{
    CUcontext context;
    CUresult status = ob_context_current(&context);
    if (status)
        return status;
    struct ob_region region = ob_region_next(*address, OB_REGION_HEAP, context);
    *address = region.start;
    *size = region.size;
    return region.kind ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult outboard_heap_add(CUdeviceptr address, size_t size)
{
    CUcontext context;
    CUresult status = address && size ? ob_context_enter(&context) : CUDA_ERROR_INVALID_VALUE;
    if (status)
        return status;
    outboard_place_next(address);
    status = ob_memory_allocate(context, OB_REGION_HEAP, size, OB_WIDEST_ACCESS, &address);
    outboard_place_next(0);
    return status;
}

CUresult outboard_heap_resume(void)
{
    CUcontext context;
    CUresult status = ob_context_enter(&context);
    if (status)
        return status;
    bool is_sound =
        context->device->arena ? ob_device_arena_resume_heap(context) : ob_heap_resume(context);
    return is_sound ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
}

CUresult outboard_multiprocessors_set(CUdevice ordinal, unsigned count)
{
    struct ob_device *device;
    CUresult status = ob_device_find(ordinal, &device);
    if (status)
        return status;
    if (!count || count > UINT16_MAX || (device->backend->is_apart && count > device->processors))
        return CUDA_ERROR_INVALID_VALUE;
    device->multiprocessors = count;
    return CUDA_SUCCESS;
}
