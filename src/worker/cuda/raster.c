/* Creating arrays, and the end of arrays, textures and surfaces. */
#include "worker/cuda/raster.h"
#include "worker/cuda/transit.h"

#include <stdlib.h>

int ob_cuda_raster_add(struct ob_cuda_context *context, uint64_t id, enum ob_cuda_raster_kind kind,
                       unsigned levels, struct ob_cuda_raster **out)
{
    if (!id || ob_map_get(&context->rasters, id))
        return OB_ERR_PROTOCOL;
    struct ob_cuda_raster *raster = calloc(1, sizeof(*raster) + levels * sizeof(CUarray));
    if (!raster || ob_map_put(&context->rasters, id, raster)) {
        free(raster);
        return OB_ERR_MEMORY;
    }
    raster->context = context;
    raster->id = id;
    raster->kind = kind;
    context->cuda->raster_count++;
    *out = raster;
    return 0;
}

struct ob_cuda_raster *ob_cuda_array_find(const struct ob_cuda_context *context, uint64_t id,
                                          uint32_t level)
{
    struct ob_cuda_raster *raster = ob_map_get(&context->rasters, id);
    bool has_level = raster && raster->kind == OB_CUDA_ARRAY &&
                     level < ob_array_level_count(&raster->shape) && raster->levels[level];
    return has_level ? raster : NULL;
}

void ob_cuda_raster_destroy(struct ob_cuda_raster *raster)
{
    ob_cuda_enter(raster->context);
    if (raster->kind == OB_CUDA_TEXTURE && raster->handle)
        OB_DRIVER(cuTexObjectDestroy, raster->handle);
    else if (raster->kind == OB_CUDA_SURFACE && raster->handle)
        OB_DRIVER(cuSurfObjectDestroy, raster->handle);
    else if (raster->mipmap)
        OB_DRIVER(cuMipmappedArrayDestroy, raster->mipmap);
    else if (raster->kind == OB_CUDA_ARRAY && raster->levels[0])
        OB_DRIVER(cuArrayDestroy, raster->levels[0]);
    if (raster->bytes)
        ob_cuda_memory_give(raster->context, raster->bytes);
    raster->context->cuda->raster_count--;
    free(raster);
}

void ob_cuda_rasters_destroy(struct ob_cuda_context *context)
{
    /* Arrays outlive what refers to them. */
    struct ob_list order;
    struct ob_cuda_raster *raster;
    ob_list_init(&order);
    for (size_t cursor = 0; (raster = ob_map_next(&context->rasters, &cursor));)
        ob_list_append(raster->kind == OB_CUDA_ARRAY ? &order : order.next, &raster->node);
    ob_map_fini(&context->rasters);
    OB_LIST_FOR_EACH (node, &order)
        ob_cuda_raster_destroy(OB_CONTAINER_OF(node, struct ob_cuda_raster, node));
}

int ob_serve_cu_raster_destroy(struct ob_cuda *cuda, const struct ob_msg_cu_raster_destroy *m)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
    if (!context || !ob_map_get(&context->rasters, m->raster))
        return OB_ERR_PROTOCOL;
    struct ob_cuda_completion *completion = ob_cuda_completion_create(context, m->mark);
    if (!completion)
        return OB_ERR_MEMORY;
    completion->raster = ob_map_remove(&context->rasters, m->raster);
    ob_cuda_completion_enqueue(completion, ob_map_get(&cuda->streams, context->id));
    return 0;
}

static CUresult allocate(struct ob_cuda_raster *array)
{
    const struct ob_array_shape *shape = &array->shape;
    CUresult status = ob_cuda_enter(array->context);
    if (status || (status = ob_cuda_memory_take(array->context, ob_array_bytes(shape))))
        return status;
    array->bytes = ob_array_bytes(shape);
    status = shape->levels ? OB_DRIVER(cuMipmappedArrayCreate, &array->mipmap, &shape->descriptor,
                                       shape->levels)
                           : OB_DRIVER(cuArray3DCreate, &array->levels[0], &shape->descriptor);
    for (unsigned level = 0; level < shape->levels && !status; level++)
        status = OB_DRIVER(cuMipmappedArrayGetLevel, &array->levels[level], array->mipmap, level);
    return status ? status : ob_cuda_array_scrub(array);
}

/* The client has made the same check. */
static int add_array(struct ob_cuda_context *context, uint64_t id,
                     const struct ob_rec_cu_array_shape *m, struct ob_cuda_raster **out)
{
    struct ob_array_shape shape = {
        {m->size[0], m->size[1], m->size[2], m->format, m->channels, m->flags}, m->levels};
    if (!context || ob_array_check(&shape, context->attributes))
        return OB_ERR_PROTOCOL;
    int err = ob_cuda_raster_add(context, id, OB_CUDA_ARRAY, ob_array_level_count(&shape), out);
    if (err)
        return err;
    (*out)->shape = shape;
    return 0;
}

int ob_serve_cu_array_create(struct ob_cuda *cuda, const struct ob_msg_cu_array_create *m)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
    struct ob_cuda_raster *array;
    int err = add_array(context, m->array, &m->shape, &array);
    return err ? err : ob_cuda_require(context, allocate(array), "allocating an array");
}

int ob_serve_cu_array_request(struct ob_cuda *cuda, const struct ob_msg_cu_array_request *m)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
    struct ob_cuda_raster *array;
    int err = add_array(context, m->array, &m->shape, &array);
    if (err)
        return err;
    CUresult status = allocate(array);
    if (status)
        ob_cuda_raster_destroy(ob_map_remove(&context->rasters, array->id));
    err = ob_cuda_send_credit(context);
    return err ? err : ob_cuda_answer(cuda, m->ticket, status, 0, 0);
}

static void put_array(const struct ob_cuda_raster *array)
{
    struct ob_cuda_context *context = array->context;
    const CUDA_ARRAY3D_DESCRIPTOR *d = &array->shape.descriptor;
    struct ob_rec_cu_array_shape shape = {
        {d->Width, d->Height, d->Depth}, d->Format, d->NumChannels, d->Flags, array->shape.levels};
    OB_CUDA_PUT(context->cuda, OB_CU_ARRAY_REQUEST(0, context->id, array->id, shape));
    for (unsigned i = 0; i < ob_array_level_count(&array->shape) && !context->failure; i++) {
        struct ob_array_layout layout = ob_array_layout(&array->shape, i);
        struct ob_msg_cu_move_memory level = {.context = context->id,
                                              .box = {0, layout.pitch, layout.rows, array->id, i},
                                              .extent = {layout.pitch, layout.rows, layout.slices}};
        ob_cuda_put_box(context->cuda, level);
    }
}

void ob_cuda_put_arrays(struct ob_cuda_context *context)
{
    const struct ob_cuda_raster *raster;
    for (size_t cursor = 0; (raster = ob_map_next(&context->rasters, &cursor));)
        if (raster->kind == OB_CUDA_ARRAY)
            put_array(raster);
}
