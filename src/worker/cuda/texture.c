/* Creating texture and surface objects. */
#include "worker/cuda/raster.h"
#include "worker/cuda/transit.h"

#include <stdlib.h>

static CUDA_TEXTURE_DESC read_sampler(const struct ob_rec_cu_sampler *m)
{
    CUDA_TEXTURE_DESC sampler = {
        .addressMode = {m->address_modes[0], m->address_modes[1], m->address_modes[2]},
        .filterMode = m->filter,
        .flags = m->flags,
        .maxAnisotropy = m->max_anisotropy,
        .mipmapFilterMode = m->level_filter,
        .mipmapLevelBias = m->level_bias,
        .minMipmapLevelClamp = m->min_level,
        .maxMipmapLevelClamp = m->max_level,
    };
    memcpy(sampler.borderColor, m->border, sizeof(sampler.borderColor));
    return sampler;
}

/* Leaves in *shape that of the array which it names, if any. */
static CUresult read_resource(const struct ob_cuda_context *context,
                              const struct ob_rec_cu_resource *m, CUDA_RESOURCE_DESC *out,
                              struct ob_array_shape *shape)
{
    const struct ob_cuda_raster *array = ob_cuda_array_find(context, m->array, m->level);
    /* cuda.h wants what is reserved to be zero. */
    memset(out, 0, sizeof(*out));
    out->resType = m->type;
    if (m->type == CU_RESOURCE_TYPE_ARRAY && array) {
        out->res.array.hArray = array->levels[m->level];
        *shape = ob_array_level(&array->shape, m->level);
    } else if (m->type == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY && array && array->mipmap) {
        out->res.mipmap.hMipmappedArray = array->mipmap;
        *shape = array->shape;
    } else if (m->type == CU_RESOURCE_TYPE_LINEAR) {
        out->res.linear =
            (__typeof__(out->res.linear)){m->address, m->format, m->channels, m->width};
    } else if (m->type == CU_RESOURCE_TYPE_PITCH2D) {
        out->res.pitch2D = (__typeof__(out->res.pitch2D)){m->address, m->format, m->channels,
                                                          m->width,   m->height, m->pitch};
    } else {
        return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

static CUresult create_texture(struct ob_cuda_context *context,
                               const struct ob_msg_cu_texture_create *m, CUtexObject *out)
{
    const struct ob_rec_cu_view *v = &m->view;
    CUDA_RESOURCE_VIEW_DESC given = {v->format,      v->size[0],     v->size[1],
                                     v->size[2],     v->first_level, v->last_level,
                                     v->first_layer, v->last_layer,  {0}};
    const CUDA_RESOURCE_VIEW_DESC *view = m->has_view ? &given : NULL;
    CUDA_TEXTURE_DESC sampler = read_sampler(&m->sampler);
    CUDA_RESOURCE_DESC resource;
    struct ob_array_shape shape;
    bool is_array = m->resource.type <= CU_RESOURCE_TYPE_MIPMAPPED_ARRAY;

    CUresult status = ob_cuda_enter(context);
    if (!status)
        status = read_resource(context, &m->resource, &resource, &shape);
    if (!status)
        status = ob_texture_check(&resource, is_array ? &shape : NULL, &sampler, view,
                                  context->attributes);
    /* One that arrives may have outlived its memory, which may come back. */
    if (!status && !is_array && !context->cuda->move.is_arriving) {
        struct ob_rec_cu_extent extent = {ob_resource_reach(&resource), 1, 1};
        struct ob_rec_cu_box box = {.address = m->resource.address, extent.width, 1};
        status = ob_cuda_enter_box(context, &box, &extent);
    }
    return status ? status : OB_DRIVER(cuTexObjectCreate, out, &resource, &sampler, view);
}

static CUresult create_surface(struct ob_cuda_context *context,
                               const struct ob_rec_cu_resource *named, CUsurfObject *out)
{
    CUDA_RESOURCE_DESC resource;
    struct ob_array_shape shape;
    CUresult status = ob_cuda_enter(context);
    if (!status)
        status = read_resource(context, named, &resource, &shape);
    return status ? status : OB_DRIVER(cuSurfObjectCreate, out, &resource);
}

static int answer(struct ob_cuda_raster *raster, uint64_t ticket, CUresult status, uint64_t handle)
{
    struct ob_cuda_context *context = raster->context;
    if (status)
        ob_cuda_raster_destroy(ob_map_remove(&context->rasters, raster->id));
    else
        raster->handle = handle;
    return ob_cuda_answer(context->cuda, ticket, status, handle, 0);
}

int ob_serve_cu_texture_create(struct ob_cuda *cuda, const struct ob_msg_cu_texture_create *m)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
    struct ob_cuda_raster *raster;
    int err = context ? ob_cuda_raster_add(context, m->texture, OB_CUDA_TEXTURE, 0, &raster)
                      : OB_ERR_PROTOCOL;
    if (err)
        return err;
    raster->request = *m;
    CUtexObject handle = 0;
    CUresult status = create_texture(context, m, &handle);
    return answer(raster, m->ticket, status, handle);
}

int ob_serve_cu_surface_create(struct ob_cuda *cuda, const struct ob_msg_cu_surface_create *m)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
    struct ob_cuda_raster *raster;
    int err = context ? ob_cuda_raster_add(context, m->surface, OB_CUDA_SURFACE, 0, &raster)
                      : OB_ERR_PROTOCOL;
    if (err)
        return err;
    raster->request.resource =
        (struct ob_rec_cu_resource){CU_RESOURCE_TYPE_ARRAY, .array = m->array, m->level};
    CUsurfObject handle = 0;
    CUresult status = create_surface(context, &raster->request.resource, &handle);
    return answer(raster, m->ticket, status, handle);
}

static void put_texture(const struct ob_cuda_raster *raster)
{
    struct ob_cuda_context *context = raster->context;
    const struct ob_rec_cu_resource *resource = &raster->request.resource;
    struct ob_message record = {.type = OB_MSG_CU_TEXTURE_CREATE,
                                .cu_texture_create = raster->request};
    if (resource->type <= CU_RESOURCE_TYPE_MIPMAPPED_ARRAY &&
        !ob_cuda_array_find(context, resource->array, resource->level)) {
        /* Its array is gone, so it can only be destroyed. Until then, its handle must be taken. */
        uint64_t somewhere = context->attributes[CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT];
        record = *OB_CU_TEXTURE_CREATE(.context = context->id, .texture = raster->id,
                                       .resource = {CU_RESOURCE_TYPE_LINEAR, .address = somewhere,
                                                    CU_AD_FORMAT_UNSIGNED_INT8, 1, 1});
    } else if (raster->kind == OB_CUDA_SURFACE) {
        record =
            *OB_CU_SURFACE_CREATE(0, context->id, raster->id, resource->array, resource->level);
    }
    OB_CUDA_PUT(context->cuda, OB_CU_MOVE_HANDLE(raster->handle));
    OB_CUDA_PUT(context->cuda, &record);
}

static int compare_handles(const void *left, const void *right)
{
    const struct ob_cuda_raster *const *a = left, *const *b = right;
    return ((*a)->handle > (*b)->handle) - ((*a)->handle < (*b)->handle);
}

/* In the order of their handles, in case the target's driver counts them up. */
void ob_cuda_put_textures(struct ob_cuda_context *context)
{
    const struct ob_cuda_raster *raster;
    const struct ob_cuda_raster **sorted = calloc(context->rasters.count + 1, sizeof(void *));
    size_t count = 0;
    if (!sorted) {
        ob_move_lack_memory(context->cuda->worker);
        return;
    }
    for (size_t cursor = 0; (raster = ob_map_next(&context->rasters, &cursor));)
        if (raster->kind != OB_CUDA_ARRAY)
            sorted[count++] = raster;
    qsort(sorted, count, sizeof(void *), compare_handles);
    for (size_t i = 0; i < count; i++)
        put_texture(sorted[i]);
    free(sorted);
}
