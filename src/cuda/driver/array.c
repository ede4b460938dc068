/* Arrays, plain and mipmapped. Like other memory, they cost no round trip within the credit. */
#include "cuda/driver/array.h"

static struct ob_cu_level *find_level(CUarray handle)
{
    return ob_cu_handle_find(OB_CU_ARRAY, handle);
}

CUresult ob_cu_array_locate(CUarray handle, const uint64_t origin[3],
                            const struct ob_rec_cu_extent *extent, struct ob_cu_place *out)
{
    const struct ob_cu_level *level = find_level(handle);
    if (!level)
        return CUDA_ERROR_INVALID_HANDLE;
    const struct ob_cu_array *array = level->array;
    struct ob_array_layout layout = ob_array_layout(&array->shape, level->number);
    if (!ob_array_holds(&layout, origin,
                        (uint64_t[]){extent->width, extent->height, extent->depth}))
        return CUDA_ERROR_INVALID_VALUE;
    uint64_t offset = (origin[2] * layout.rows + origin[1]) * layout.pitch + origin[0];
    *out =
        (struct ob_cu_place){.box = {offset, layout.pitch, layout.rows, array->id, level->number},
                             .context = array->context};
    return array->context->failure;
}

size_t ob_cu_array_texel_bytes(CUarray handle)
{
    const struct ob_cu_level *level = find_level(handle);
    return level ? ob_array_layout(&level->array->shape, 0).texel_bytes : 0;
}

void ob_cu_raster_free(struct ob_cu_context *context, uint64_t id, uint64_t bytes)
{
    struct ob_cu_mark *mark;
    ob_cu_context_join(context);
    if (ob_cu_mark_create(context->legacy, &mark))
        return;
    mark->freed_bytes = bytes;
    ob_cu_send_in_order(context->legacy, NULL, OB_CU_RASTER_DESTROY(context->id, id, mark->id));
}

static void forget(struct ob_cu_array *array)
{
    for (unsigned i = 0; i < ob_array_level_count(&array->shape); i++)
        ob_cu_handle_destroy(array->levels[i].handle);
    ob_cu_handle_destroy(array->handle);
    ob_list_remove(&array->node);
    free(array);
}

void ob_cu_arrays_destroy(struct ob_cu_context *context)
{
    ob_cu_textures_destroy(context);
    OB_LIST_FOR_EACH (node, &context->arrays)
        forget(OB_CONTAINER_OF(node, struct ob_cu_array, node));
}

static CUresult give_handles(struct ob_cu_array *array)
{
    for (unsigned i = 0; i < ob_array_level_count(&array->shape); i++) {
        struct ob_cu_level *level = &array->levels[i];
        *level = (struct ob_cu_level){array, i, ob_cu_handle_create(OB_CU_ARRAY, level)};
        if (!level->handle)
            return CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (array->shape.levels && !(array->handle = ob_cu_handle_create(OB_CU_MIPMAP, array)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return CUDA_SUCCESS;
}

static CUresult allocate(const struct ob_cu_array *array)
{
    struct ob_cu_context *context = array->context;
    const CUDA_ARRAY3D_DESCRIPTOR *d = &array->shape.descriptor;
    struct ob_rec_cu_array_shape shape = {
        {d->Width, d->Height, d->Depth}, d->Format, d->NumChannels, d->Flags, array->shape.levels};
    uint64_t bytes = ob_array_bytes(&array->shape);
    if (bytes > context->device->memory)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (ob_cu_has_credit(context, bytes))
        ob_cu_server_send(context->server, OB_CU_ARRAY_CREATE(context->id, array->id, shape));
    else
        OB_TRY(ob_cu_ask_for_memory(context, OB_CU_ARRAY_REQUEST(0, context->id, array->id, shape),
                                    NULL));
    context->slab_bytes += bytes;
    context->used_bytes += bytes;
    return CUDA_SUCCESS;
}

static CUresult create(struct ob_array_shape shape, struct ob_cu_array **out)
{
    struct ob_cu_context *context;
    OB_TRY(ob_cu_context_current(&context));
    CUresult status = ob_array_check(&shape, context->device->attributes);
    if (status == CUDA_ERROR_NOT_SUPPORTED)
        OB_SAY_UNSUPPORTED("an array that is compressed, sparse, deferred, or for video or depth");
    OB_TRY(status);

    struct ob_cu_array *array =
        calloc(1, sizeof(*array) + ob_array_level_count(&shape) * sizeof(array->levels[0]));
    if (!array)
        return CUDA_ERROR_OUT_OF_MEMORY;
    array->context = context;
    array->id = ob_new_id();
    array->shape = shape;
    ob_list_append(&context->arrays, &array->node);
    status = give_handles(array);
    if (!status)
        status = allocate(array);
    if (status)
        forget(array);
    else
        *out = array;
    return status;
}

/* As with other memory, it is enough that the server waits for the device. */
static CUresult destroy(struct ob_cu_array *array)
{
    struct ob_cu_context *context = array->context;
    uint64_t bytes = ob_array_bytes(&array->shape);
    CUresult status = ob_cu_context_catch_up(context);
    ob_cu_textures_forget(array);
    ob_cu_raster_free(context, array->id, bytes);
    context->used_bytes -= bytes;
    forget(array);
    ob_cu_context_promise(context, NULL);
    return status ? status : context->failure;
}

CUresult ob_cuArray3DCreate_v2(CUarray *handle, const CUDA_ARRAY3D_DESCRIPTOR *descriptor)
{
    struct ob_cu_array *array;
    if (!handle || !descriptor)
        return CUDA_ERROR_INVALID_VALUE;
    OB_TRY(create((struct ob_array_shape){*descriptor, 0}, &array));
    *handle = array->levels[0].handle;
    return CUDA_SUCCESS;
}

CUresult ob_cuArrayCreate_v2(CUarray *handle, const CUDA_ARRAY_DESCRIPTOR *d)
{
    if (!d)
        return CUDA_ERROR_INVALID_VALUE;
    return ob_cuArray3DCreate_v2(
        handle, &(CUDA_ARRAY3D_DESCRIPTOR){d->Width, d->Height, 0, d->Format, d->NumChannels, 0});
}

/* A level belongs to its mipmapped array, and goes only with that. */
CUresult ob_cuArrayDestroy(CUarray handle)
{
    const struct ob_cu_level *level = find_level(handle);
    if (!level)
        return CUDA_ERROR_INVALID_HANDLE;
    return level->array->handle ? CUDA_SUCCESS : destroy(level->array);
}

CUresult ob_cuArray3DGetDescriptor_v2(CUDA_ARRAY3D_DESCRIPTOR *descriptor, CUarray handle)
{
    const struct ob_cu_level *level = find_level(handle);
    if (!level || !descriptor)
        return level ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_HANDLE;
    *descriptor = ob_array_level(&level->array->shape, level->number).descriptor;
    return CUDA_SUCCESS;
}

CUresult ob_cuArrayGetDescriptor_v2(CUDA_ARRAY_DESCRIPTOR *descriptor, CUarray handle)
{
    CUDA_ARRAY3D_DESCRIPTOR d;
    OB_TRY(ob_cuArray3DGetDescriptor_v2(&d, handle));
    if (!descriptor || d.Depth)
        return CUDA_ERROR_INVALID_VALUE;
    *descriptor = (CUDA_ARRAY_DESCRIPTOR){d.Width, d.Height, d.Format, d.NumChannels};
    return CUDA_SUCCESS;
}

CUresult ob_cuMipmappedArrayCreate(CUmipmappedArray *handle,
                                   const CUDA_ARRAY3D_DESCRIPTOR *descriptor, unsigned levels)
{
    struct ob_cu_array *array;
    if (!handle || !descriptor)
        return CUDA_ERROR_INVALID_VALUE;
    OB_TRY(create((struct ob_array_shape){*descriptor, ob_array_clamp_levels(descriptor, levels)},
                  &array));
    *handle = array->handle;
    return CUDA_SUCCESS;
}

CUresult ob_cuMipmappedArrayGetLevel(CUarray *out, CUmipmappedArray handle, unsigned level)
{
    const struct ob_cu_array *array = ob_cu_handle_find(OB_CU_MIPMAP, handle);
    if (!array)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!out || level >= array->shape.levels)
        return CUDA_ERROR_INVALID_VALUE;
    *out = array->levels[level].handle;
    return CUDA_SUCCESS;
}

CUresult ob_cuMipmappedArrayDestroy(CUmipmappedArray handle)
{
    struct ob_cu_array *array = ob_cu_handle_find(OB_CU_MIPMAP, handle);
    return array ? destroy(array) : CUDA_ERROR_INVALID_HANDLE;
}

CUresult ob_cuDeviceGetTexture1DLinearMaxWidth(size_t *width, CUarray_format format,
                                               unsigned channels, CUdevice ordinal)
{
    struct ob_cu_device *device;
    struct ob_texel texel;
    OB_TRY(ob_cu_device_find(ordinal, &device));
    if (!width || ob_texel_find(format, channels, &texel))
        return CUDA_ERROR_INVALID_VALUE;
    *width = (size_t)device->attributes[CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LINEAR_WIDTH];
    return CUDA_SUCCESS;
}
