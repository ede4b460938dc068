/* Allocating device memory and pinned memory. */
#include "portable/backend.h"
#include "portable/ledger.h"
#include "portable/private.h"
#include "portable/region.h"
#include "portable/space.h"
#include "portable/stream.h"

#include <stdlib.h>

#define PAGE_ALIGN 4096
/* While memory is checked: more than memcheck.c takes for a variable's neighbourhood. */
#define RED_ZONE (16 * OB_KIB)

static _Thread_local CUdeviceptr next_place;

CUresult outboard_place_next(CUdeviceptr address)
{
    next_place = address;
    return CUDA_SUCCESS;
}

bool ob_memory_is_placed(void)
{
    return next_place;
}

/* Whether a program can learn its address, and store it. */
static bool is_lasting(enum ob_region_kind kind)
{
    return kind == OB_REGION_ALLOCATED || kind == OB_REGION_MODULE || kind == OB_REGION_HEAP ||
           kind == OB_REGION_TEXTURE;
}

static bool is_in_host(enum ob_region_kind kind)
{
    return kind == OB_REGION_PINNED || kind == OB_REGION_ARRAY;
}

struct ob_device *ob_region_holder(struct ob_region region)
{
    bool is_apart = region.device && region.device->backend->is_apart;
    return is_apart && !is_in_host(region.kind) ? region.device : NULL;
}

/* These two give 0 on failure. Sizes are rounded up as on a GPU, where reading a little too far
 * goes unpunished. */

static uint64_t allocate_in_host(struct ob_device *sharer, size_t size, size_t align)
{
    align = sharer ? OB_MAX(align, sharer->backend->share_align) : align;
    void *memory = aligned_alloc(align, ob_round_up(size, align));
    if (!memory || !sharer || sharer->backend->share(sharer, (uintptr_t)memory, size))
        return (uintptr_t)memory;
    free(memory);
    return 0;
}

static uint64_t allocate_in_device(struct ob_device *device, enum ob_region_kind kind, size_t size,
                                   size_t align)
{
    if (!ob_device_claim(device, size))
        return 0;
    size_t room = ob_round_up(size, align);
    uint64_t start;
    if (next_place && is_lasting(kind))
        start = next_place % align ? 0 : ob_space_allocate_at(device, next_place, room);
    else if (kind != OB_REGION_HEAP && ob_ledger_is_open())
        start = ob_space_allocate(device, room + RED_ZONE, align, is_lasting(kind));
    else
        start = ob_space_allocate(device, room, align, is_lasting(kind));
    if (!start)
        ob_device_unclaim(device, size);
    return start;
}

static CUresult allocate(CUcontext context, enum ob_region_kind kind, struct ob_device *device,
                         size_t size, size_t align, CUdeviceptr *out)
{
    struct ob_region region = {0, size, kind, CU_MEM_ACCESS_FLAGS_PROT_READWRITE, context, device};
    if (size <= context->device->memory)
        region.start = is_in_host(kind) ? allocate_in_host(device, size, align)
                                        : allocate_in_device(device, kind, size, align);
    if (!region.start)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult status = ob_region_add(region);
    if (status)
        ob_memory_free(region);
    else
        *out = region.start;
    return status;
}

CUresult ob_memory_allocate(CUcontext context, enum ob_region_kind kind, size_t size, size_t align,
                            CUdeviceptr *out)
{
    return allocate(context, kind, is_in_host(kind) ? NULL : context->device, size, align, out);
}

void ob_memory_free(struct ob_region region)
{
    struct ob_device *device = region.device;
    if (is_in_host(region.kind)) {
        if (device)
            device->backend->end_sharing(device, region.start, region.size);
        free(ob_host_address(region.start));
    } else if (device) {
        ob_space_free(region.start);
        ob_device_unclaim(device, region.size);
    }
}

void ob_context_free_memory(CUcontext context)
{
    for (struct ob_region region; (region = ob_region_remove_owned(context)).kind;)
        ob_memory_free(region);
}

/* Work that was submitted earlier may still use it. */
static CUresult free_when_idle(uint64_t start, enum ob_region_kind kind)
{
    if (!start)
        return CUDA_SUCCESS;
    struct ob_region region = ob_region_remove(start, kind);
    if (!region.kind)
        return CUDA_ERROR_INVALID_VALUE;
    ob_context_drain(region.owner);
    ob_memory_free(region);
    return ob_context_status(region.owner);
}

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
    CUcontext context;
    CUresult status = ob_context_enter(&context);
    if (!status && free)
        *free = context->device->memory - context->device->used;
    if (!status && total)
        *total = context->device->memory;
    return status;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    CUcontext context;
    CUresult status = dptr && bytesize ? ob_context_enter(&context) : CUDA_ERROR_INVALID_VALUE;
    return status
               ? status
               : ob_memory_allocate(context, OB_REGION_ALLOCATED, bytesize, OB_MEMORY_ALIGN, dptr);
}

CUresult cuMemAllocPitch(CUdeviceptr *dptr, size_t *pPitch, size_t WidthInBytes, size_t Height,
                         unsigned int ElementSizeBytes)
{
    size_t pitch = ob_round_up(WidthInBytes, OB_MEMORY_ALIGN), size;
    if (!pPitch || (ElementSizeBytes != 4 && ElementSizeBytes != 8 && ElementSizeBytes != 16))
        return CUDA_ERROR_INVALID_VALUE;
    if (pitch < WidthInBytes || __builtin_mul_overflow(pitch, Height, &size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *pPitch = pitch;
    return cuMemAlloc(dptr, size);
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    return free_when_idle(dptr, OB_REGION_ALLOCATED);
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned int Flags)
{
    const unsigned known =
        CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
    CUcontext context;
    CUdeviceptr address = 0;
    CUresult status =
        pp && !(Flags & ~known) ? ob_context_enter(&context) : CUDA_ERROR_INVALID_VALUE;
    if (!status && bytesize) {
        /* Sharing costs a device that is apart two copies at each launch, so it must be asked for.
         */
        bool shares = Flags & CU_MEMHOSTALLOC_DEVICEMAP || !context->device->backend->is_apart;
        status = allocate(context, OB_REGION_PINNED, shares ? context->device : NULL, bytesize,
                          PAGE_ALIGN, &address);
    }
    if (!status)
        *pp = ob_host_address(address);
    return status;
}

CUresult cuMemAllocHost(void **pp, size_t bytesize)
{
    return cuMemHostAlloc(pp, bytesize, 0);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pdptr, void *p, unsigned int Flags)
{
    struct ob_region region = ob_region_find((uintptr_t)p);
    if (!pdptr || Flags || region.kind != OB_REGION_PINNED || !region.device)
        return CUDA_ERROR_INVALID_VALUE;
    *pdptr = (uintptr_t)p;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *p)
{
    return free_when_idle((uintptr_t)p, OB_REGION_PINNED);
}
