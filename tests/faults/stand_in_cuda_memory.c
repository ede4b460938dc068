/* The stand-in CUDA driver's memory. Device addresses are only names, and copies happen at once. */
#include "stand_in_cuda.h"

#include "wire/cuda_array.h"

enum { GRANULARITY = 64 << 10, MAX_MAPPINGS = 256, MAX_LEVELS = 16 };

/* Device memory, pinned memory or an array. */
struct block {
    struct stand_in_object object;
    char *data;
    size_t size;
    struct ob_array_layout layout;
};

struct CUmipmappedArray_st {
    struct stand_in_object object;
    struct block *levels[MAX_LEVELS];
};

/* Pinned memory is here too, under its own address. Only the dispatcher uses it. */
static struct mapping {
    CUdeviceptr address;
    size_t size;
    struct block *block;
} mappings[MAX_MAPPINGS];

static CUdeviceptr next_address = UINT64_C(56) << 40;

static struct block *create_block(size_t size)
{
    char *data = stand_in_allocate(size);
    struct block *block = data ? stand_in_create("block", sizeof(*block)) : NULL;
    if (block) {
        block->data = data;
        block->size = size;
    }
    return block;
}

static CUresult release_block(struct block *block)
{
    if (stand_in_release(block, "block")) {
        stand_in_free(block->data, block->size);
        free(block);
    }
    return block ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static struct mapping *find(CUdeviceptr address, size_t size)
{
    for (struct mapping *each = mappings; each < mappings + MAX_MAPPINGS; each++)
        if (each->block && (address - each->address < each->size || each->address - address < size))
            return each;
    return NULL;
}

static bool map(CUdeviceptr address, size_t size, struct block *block)
{
    if (!block || size > block->size || find(address, size))
        return false;
    for (struct mapping *each = mappings; each < mappings + MAX_MAPPINGS; each++) {
        if (!each->block) {
            *each = (struct mapping){address, size, block};
            block->object.references++;
            return true;
        }
    }
    return false;
}

char *cu_locate(CUdeviceptr address, size_t size)
{
    const struct mapping *mapping = find(address, 1);
    size_t offset = mapping ? address - mapping->address : 0;
    return mapping && size <= mapping->size - offset ? mapping->block->data + offset : NULL;
}

static CUdeviceptr reserve(size_t size)
{
    CUdeviceptr address = next_address;
    next_address += ob_round_up(size, GRANULARITY);
    return address;
}

CUdeviceptr cu_allocate(size_t size)
{
    struct block *block = create_block(size);
    CUdeviceptr address = block ? reserve(size) : 0;
    bool is_mapped = map(address, size, block);
    release_block(block);
    return is_mapped ? address : 0;
}

bool cu_free(CUdeviceptr address)
{
    struct mapping *mapping = find(address, 1);
    if (!mapping || mapping->address != address)
        return false;
    release_block(mapping->block);
    mapping->block = NULL;
    return true;
}

CUresult cuMemGetInfo(size_t *unused, size_t *total)
{
    TRY(cu_enter(true));
    *unused = STAND_IN_MOST_BYTES;
    *total = 4 * STAND_IN_MOST_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    TRY(cu_enter(true));
    return (*address = cu_allocate(size)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr address)
{
    return cu_enter(cu_free(address));
}

CUresult cuMemHostAlloc(void **data, size_t size, unsigned flags)
{
    TRY(cu_enter(true));
    struct block *block = create_block(size);
    bool is_mapped = block && map((uintptr_t)(*data = block->data), size, block);
    release_block(block);
    return is_mapped ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFreeHost(void *data)
{
    stand_in_finish();
    return cuMemFree((uintptr_t)data);
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option)
{
    TRY(cu_enter(true));
    *granularity = GRANULARITY;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    TRY(cu_enter(size));
    *address = hint ? hint : reserve(size);
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
    return cu_enter(size);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    TRY(cu_enter(size % GRANULARITY == 0));
    return (*handle = (uintptr_t)create_block(size)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    return cu_enter(!release_block((struct block *)handle));
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    TRY(cu_enter((address | size) % GRANULARITY == 0));
    return map(address, size, stand_in_check((void *)handle, "block")) ? CUDA_SUCCESS
                                                                       : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
    return cuMemFree(address);
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                        size_t count)
{
    return cu_enter(cu_locate(address, size));
}

/* One end of a copy or fill. */
struct side {
    CUmemorytype type;
    const void *host;
    CUdeviceptr device;
    CUarray array;
    size_t origin[3], pitch, rows;
};

#define SIDE(copy, end)                                                                      \
    (struct side)                                                                            \
    {                                                                                        \
        (copy)->end##MemoryType, (copy)->end##Host, (copy)->end##Device, (copy)->end##Array, \
            {(copy)->end##XInBytes, (copy)->end##Y, (copy)->end##Z}, (copy)->end##Pitch,     \
            (copy)->end##Height                                                              \
    }
#define ON_HOST(pointer) ((struct side){CU_MEMORYTYPE_HOST, .host = (pointer)})
#define ON_DEVICE(address) ((struct side){CU_MEMORYTYPE_DEVICE, .device = (address)})

/* The start is null if that is not the device's memory. */
static struct stand_in_rows rows_of(struct side side, const size_t region[3])
{
    const struct block *array =
        side.type == CU_MEMORYTYPE_ARRAY ? stand_in_check(side.array, "block") : NULL;
    size_t pitch = array ? array->layout.pitch : side.pitch;
    size_t slice = pitch * (array ? array->layout.rows : side.rows);
    size_t first = side.origin[0] + side.origin[1] * pitch + side.origin[2] * slice;
    size_t reach = region[0] + (region[1] - 1) * pitch + (region[2] - 1) * slice;
    char *start = array                             ? array->data + first
                  : side.type == CU_MEMORYTYPE_HOST ? (char *)side.host + first
                                                    : cu_locate(side.device + first, reach);
    if (side.type == CU_MEMORYTYPE_HOST)
        stand_in_borrow(start, reach);
    return (struct stand_in_rows){start, pitch, slice};
}

static CUresult copy(struct side to, struct side from, const size_t region[3], CUstream stream)
{
    struct stand_in_rows target = rows_of(to, region), source = rows_of(from, region);
    TRY(cu_enqueue(stream, target.start && source.start));
    stand_in_copy(target, source, region);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
    return copy(ON_DEVICE(to), ON_HOST(from), (size_t[]){size, 1, 1}, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
    return copy(ON_HOST(to), ON_DEVICE(from), (size_t[]){size, 1, 1}, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    return copy(ON_DEVICE(to), ON_DEVICE(from), (size_t[]){size, 1, 1}, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t size, CUstream stream)
{
    stand_in_check(to_context, "context");
    stand_in_check(from_context, "context");
    return cuMemcpyDtoDAsync(to, from, size, stream);
}

CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D *c, CUstream stream)
{
    return copy(SIDE(c, dst), SIDE(c, src), (size_t[]){c->WidthInBytes, c->Height, c->Depth},
                stream);
}

CUresult cuMemcpy3DPeerAsync(const CUDA_MEMCPY3D_PEER *c, CUstream stream)
{
    return copy(SIDE(c, dst), SIDE(c, src), (size_t[]){c->WidthInBytes, c->Height, c->Depth},
                stream);
}

static CUresult fill(CUdeviceptr to, size_t pitch, const void *value, size_t value_size,
                     size_t count, size_t rows, CUstream stream)
{
    size_t region[3] = {count * value_size, rows, 1};
    struct stand_in_rows target =
        rows_of((struct side){CU_MEMORYTYPE_DEVICE, .device = to, .pitch = pitch}, region);
    TRY(cu_enqueue(stream, target.start));
    stand_in_fill(target, region, value, value_size);
    return CUDA_SUCCESS;
}

#define DEFINE_FILLS(row, rectangle, type)                                                  \
    CUresult row(CUdeviceptr to, type value, size_t count, CUstream stream)                 \
    {                                                                                       \
        return fill(to, 0, &value, sizeof(value), count, 1, stream);                        \
    }                                                                                       \
    CUresult rectangle(CUdeviceptr to, size_t pitch, type value, size_t count, size_t rows, \
                       CUstream stream)                                                     \
    {                                                                                       \
        return fill(to, pitch, &value, sizeof(value), count, rows, stream);                 \
    }

DEFINE_FILLS(cuMemsetD8Async, cuMemsetD2D8Async, unsigned char)
DEFINE_FILLS(cuMemsetD16Async, cuMemsetD2D16Async, unsigned short)
DEFINE_FILLS(cuMemsetD32Async, cuMemsetD2D32Async, unsigned)

static struct block *create_level(const struct ob_array_shape *shape, unsigned level)
{
    struct ob_array_shape alone = ob_array_level(shape, level);
    struct block *block = create_block(ob_array_bytes(&alone));
    if (block)
        block->layout = ob_array_layout(shape, level);
    return block;
}

CUresult cuArray3DCreate(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *descriptor)
{
    TRY(cu_enter(true));
    *array = (CUarray)create_level(&(struct ob_array_shape){*descriptor, 0}, 0);
    return *array ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuArrayDestroy(CUarray array)
{
    return cu_enter(!release_block((struct block *)array));
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *mipmap, const CUDA_ARRAY3D_DESCRIPTOR *descriptor,
                                unsigned levels)
{
    TRY(cu_enter(levels <= MAX_LEVELS));
    *mipmap = stand_in_create("mipmap", sizeof(**mipmap));
    for (unsigned i = 0; i < levels; i++)
        (*mipmap)->levels[i] = create_level(&(struct ob_array_shape){*descriptor, levels}, i);
    return CUDA_SUCCESS;
}

CUresult cuMipmappedArrayGetLevel(CUarray *array, CUmipmappedArray mipmap, unsigned level)
{
    TRY(cu_enter(stand_in_check(mipmap, "mipmap") && mipmap->levels[level]));
    *array = (CUarray)mipmap->levels[level];
    return CUDA_SUCCESS;
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray mipmap)
{
    for (unsigned i = 0; i < MAX_LEVELS; i++)
        release_block(mipmap->levels[i]);
    return cu_release(mipmap, "mipmap");
}

/* Textures and surfaces. A handle is a place here, so that it is the same in every run. */
static struct stand_in_object *views[MAX_MAPPINGS];

CUresult cuSurfObjectCreate(CUsurfObject *surface, const CUDA_RESOURCE_DESC *resource)
{
    if (resource->resType == CU_RESOURCE_TYPE_ARRAY)
        stand_in_check(resource->res.array.hArray, "block");
    if (resource->resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY)
        stand_in_check(resource->res.mipmap.hMipmappedArray, "mipmap");
    size_t place = 1;
    while (place < OB_COUNT_OF(views) && views[place])
        place++;
    TRY(cu_enter(place < OB_COUNT_OF(views)));
    views[ *surface = place] = stand_in_create("view", sizeof(**views));
    return CUDA_SUCCESS;
}

CUresult cuTexObjectCreate(CUtexObject *texture, const CUDA_RESOURCE_DESC *resource,
                           const CUDA_TEXTURE_DESC *sampler, const CUDA_RESOURCE_VIEW_DESC *view)
{
    return cuSurfObjectCreate(texture, resource);
}

CUresult cuSurfObjectDestroy(CUsurfObject surface)
{
    struct stand_in_object *view = views[surface];
    views[surface] = NULL;
    return cu_release(view, "view");
}

CUresult cuTexObjectDestroy(CUtexObject texture)
{
    return cuSurfObjectDestroy(texture);
}
