/* Texture and surface objects. Each is a struct ob_texture in device memory. */
#include "portable/array.h"

#include "base/log.h"
#include "portable/backend.h"
#include "portable/region.h"
#include "ptx/texture.h"

#include <math.h>
#include <string.h>

#define SRGB_VALUES 256

/* A texture before it has an address. Its levels' offsets are still addresses. */
struct draft {
    struct ob_texture head;
    struct ob_texture_level levels[OB_MAX_MIPMAP_LEVELS];
    struct ob_texel texel;
};

static void describe_memory(struct draft *draft, const CUDA_RESOURCE_DESC *resource)
{
    const __typeof__(resource->res.pitch2D) *m = &resource->res.pitch2D;
    struct ob_texture *t = &draft->head;
    bool is_pitched = resource->resType == CU_RESOURCE_TYPE_PITCH2D;
    ob_texel_find(m->format, m->numChannels, &draft->texel);
    t->dimensions[0] =
        is_pitched ? m->width : resource->res.linear.sizeInBytes / ob_texel_bytes(&draft->texel);
    t->dimensions[1] = is_pitched ? m->height : 0;
    t->level_count = 1;
    draft->levels[0] =
        (struct ob_texture_level){m->devPtr,
                                  ob_resource_reach(resource),
                                  is_pitched ? m->pitchInBytes : 0,
                                  {t->dimensions[0], OB_MAX(t->dimensions[1], 1), 1}};
}

/* `view` may be null. */
static void describe_array(struct draft *draft, const struct CUarray_st *levels, unsigned count,
                           const CUDA_RESOURCE_VIEW_DESC *view)
{
    struct ob_texture *t = &draft->head;
    if (view) {
        levels += view->firstMipmapLevel;
        count = view->lastMipmapLevel - view->firstMipmapLevel + 1;
    }
    const CUDA_ARRAY3D_DESCRIPTOR *d = &levels->shape.descriptor;
    bool is_layered = d->Flags & CUDA_ARRAY3D_LAYERED, is_cube = d->Flags & CUDA_ARRAY3D_CUBEMAP;
    if (!view || !ob_texel_of_view(view->format, &draft->texel))
        ob_texel_find(d->Format, d->NumChannels, &draft->texel);

    for (unsigned i = 0; i < count; i++) {
        const struct ob_array_layout *layout = &levels[i].layout;
        struct ob_texture_level *level = &draft->levels[i];
        *level = (struct ob_texture_level){
            levels[i].texels,
            layout->pitch * layout->rows,
            layout->pitch,
            {layout->pitch / layout->texel_bytes, layout->rows, layout->slices}};
        if (view && is_layered) {
            level->offset += view->firstLayer * level->slice_pitch;
            level->size[2] = view->lastLayer - view->firstLayer + 1;
        }
    }
    t->level_count = count;
    t->dimensions[0] = d->Width;
    t->dimensions[1] = d->Height;
    t->dimensions[2] = is_layered || is_cube ? 0 : d->Depth;
    t->layers = is_layered ? draft->levels[0].size[2] / (is_cube ? 6 : 1) : 0;
}

static float among_levels(float level, const struct ob_texture *t)
{
    return fminf(fmaxf(level, 0), (float)(t->level_count - 1));
}

static void describe_sampler(struct draft *draft, const CUDA_TEXTURE_DESC *sampler)
{
    struct ob_texture *t = &draft->head;
    const struct ob_texel *texel = &draft->texel;
    bool is_float = texel->kind == OB_FLOAT_CHANNEL;
    if (!is_float && texel->channel_bytes < 4 &&
        (texel->is_normalized || !(sampler->flags & CU_TRSF_READ_AS_INTEGER)))
        t->full_scale = (1U << (8 * texel->channel_bytes - (texel->kind == OB_SIGNED_CHANNEL))) - 1;
    t->srgb_table = sampler->flags & CU_TRSF_SRGB && t->full_scale == SRGB_VALUES - 1;

    t->is_normalized = !!(sampler->flags & CU_TRSF_NORMALIZED_COORDINATES);
    t->is_seamless = !!(sampler->flags & CU_TRSF_SEAMLESS_CUBEMAP);
    for (size_t i = 0; i < OB_COUNT_OF(t->addressing); i++) {
        enum ob_addressing wanted = (enum ob_addressing)sampler->addressMode[i];
        bool is_allowed = !t->is_seamless && (t->is_normalized || wanted == OB_BORDER);
        t->addressing[i] = is_allowed ? wanted : OB_CLAMP;
    }
    memcpy(t->border, sampler->borderColor, sizeof(t->border));

    /* Integers cannot be blended. */
    if (is_float || t->full_scale) {
        t->is_linear = sampler->filterMode == CU_TR_FILTER_MODE_LINEAR;
        t->blends_levels = sampler->mipmapFilterMode == CU_TR_FILTER_MODE_LINEAR;
    }
    t->level_bias = sampler->mipmapLevelBias;
    t->min_level = among_levels(sampler->minMipmapLevelClamp, t);
    t->max_level = fmaxf(among_levels(sampler->maxMipmapLevelClamp, t), t->min_level);
}

static void fill_srgb_table(float *table)
{
    for (int i = 0; i < SRGB_VALUES; i++) {
        double value = (double)i / (SRGB_VALUES - 1);
        table[i] = (float)(value <= 0.04045 ? value / 12.92 : pow((value + 0.055) / 1.055, 2.4));
    }
}

static CUresult write_draft(CUcontext context, CUdeviceptr handle, const struct draft *draft,
                            size_t size)
{
    unsigned char image[sizeof(*draft) + SRGB_VALUES * sizeof(float)];
    size_t head = offsetof(struct ob_texture, levels);
    memcpy(image, &draft->head, head);
    memcpy(image + head, draft->levels, size - head);
    if (draft->head.srgb_table) {
        float table[SRGB_VALUES];
        fill_srgb_table(table);
        memcpy(image + size, table, sizeof(table));
        size += sizeof(table);
    }
    return ob_memory_write(context, handle, image, size);
}

static CUresult publish(struct draft *draft, unsigned long long *out)
{
    struct ob_texture *t = &draft->head;
    size_t size = offsetof(struct ob_texture, levels) + t->level_count * sizeof(draft->levels[0]);
    CUcontext context;
    CUdeviceptr handle;
    CUresult status = ob_context_enter(&context);
    if (!status)
        status = ob_memory_allocate(context, OB_REGION_TEXTURE,
                                    size + (t->srgb_table ? SRGB_VALUES * sizeof(float) : 0),
                                    _Alignof(max_align_t), &handle);
    if (status)
        return status;

    t->channel_type = draft->texel.kind;
    t->channel_bytes = draft->texel.channel_bytes;
    t->channels = draft->texel.channels;
    t->texel_bytes = ob_texel_bytes(&draft->texel);
    t->is_simple = t->level_count == 1 && !t->srgb_table && draft->levels[0].offset % 4 == 0 &&
                   draft->levels[0].slice_pitch * draft->levels[0].size[2] <= INT32_MAX;
    t->srgb_table = t->srgb_table ? size : 0;
    for (unsigned i = 0; i < t->level_count; i++)
        draft->levels[i].offset -= handle;

    status = write_draft(context, handle, draft, size);
    if (status)
        ob_memory_free(ob_region_remove(handle, OB_REGION_TEXTURE));
    else
        *out = handle;
    return status;
}

/* Both stay null for plain memory. */
static CUresult find_array(const CUDA_RESOURCE_DESC *resource, const struct ob_array_shape **shape,
                           const struct CUarray_st **levels)
{
    CUarray array = resource->res.array.hArray;
    CUmipmappedArray mipmap = resource->res.mipmap.hMipmappedArray;
    bool is_plain = resource->resType == CU_RESOURCE_TYPE_ARRAY;
    if (!is_plain && resource->resType != CU_RESOURCE_TYPE_MIPMAPPED_ARRAY)
        return CUDA_SUCCESS;
    if (!ob_array_exists(array))
        return CUDA_ERROR_INVALID_HANDLE;
    *shape = is_plain ? &array->shape : &mipmap->shape;
    *levels = is_plain ? array : mipmap->levels;
    return CUDA_SUCCESS;
}

CUresult cuTexObjectCreate(CUtexObject *pTexObject, const CUDA_RESOURCE_DESC *pResDesc,
                           const CUDA_TEXTURE_DESC *pTexDesc,
                           const CUDA_RESOURCE_VIEW_DESC *pResViewDesc)
{
    const struct ob_array_shape *shape = NULL;
    const struct CUarray_st *levels = NULL;
    CUresult status = pTexObject && pResDesc && pTexDesc ? find_array(pResDesc, &shape, &levels)
                                                         : CUDA_ERROR_INVALID_VALUE;
    if (!status)
        status = ob_texture_check(pResDesc, shape, pTexDesc, pResViewDesc, ob_fixed_attributes);
    if (status)
        return status;
    if (pResViewDesc && pResViewDesc->format >= CU_RES_VIEW_FORMAT_UNSIGNED_BC1) {
        ob_log(OB_LOG_WARNING, "a compressed view of an array is not supported on this device");
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    /* One that is being reproduced may have outlived its memory. */
    if (!shape && !ob_memory_is_placed() &&
        !ob_region_allows(pResDesc->res.linear.devPtr, ob_resource_reach(pResDesc),
                          CU_MEM_ACCESS_FLAGS_PROT_READ))
        return CUDA_ERROR_INVALID_VALUE;

    struct draft draft = {0};
    CUDA_TEXTURE_DESC sampler = *pTexDesc;
    /* Linear memory is never filtered, and is zero beyond its ends. */
    if (pResDesc->resType == CU_RESOURCE_TYPE_LINEAR)
        sampler = (CUDA_TEXTURE_DESC){{CU_TR_ADDRESS_MODE_BORDER},
                                      .flags = sampler.flags & ~CU_TRSF_NORMALIZED_COORDINATES};
    if (shape)
        describe_array(&draft, levels, ob_array_level_count(shape), pResViewDesc);
    else
        describe_memory(&draft, pResDesc);
    describe_sampler(&draft, &sampler);
    return publish(&draft, pTexObject);
}

CUresult cuSurfObjectCreate(CUsurfObject *pSurfObject, const CUDA_RESOURCE_DESC *pResDesc)
{
    if (pResDesc && pResDesc->resType != CU_RESOURCE_TYPE_ARRAY)
        return CUDA_ERROR_INVALID_VALUE;
    return cuTexObjectCreate(pSurfObject, pResDesc, &(CUDA_TEXTURE_DESC){.flags = 0}, NULL);
}

CUresult cuTexObjectDestroy(CUtexObject texObject)
{
    struct ob_region region = ob_region_remove(texObject, OB_REGION_TEXTURE);
    if (!region.kind)
        return CUDA_ERROR_INVALID_VALUE;
    ob_memory_free(region);
    return CUDA_SUCCESS;
}

CUresult cuSurfObjectDestroy(CUsurfObject surfObject)
{
    return cuTexObjectDestroy(surfObject);
}
