#include "worker/cuda/driver.h"

#include <string.h>

#define GIB (UINT64_C(1) << 30)
#define TIB (UINT64_C(1) << 40)

/* A client needs a different window for each of its servers. The high ones lie clear of programs,
 * libraries and AddressSanitizer. The low ones are for ARM kernels with 39-bit addresses. */
static const struct {
    uint64_t first, size;
    unsigned count;
} wishes[] = {{32 * TIB, TIB, 12}, {64 * GIB, 64 * GIB, 4}};

static void move_up(struct ob_cuda_window *windows, size_t from, size_t to)
{
    struct ob_cuda_window window = windows[from];
    memmove(&windows[to + 1], &windows[to], (from - to) * sizeof(window));
    windows[to] = window;
}

size_t ob_cuda_windows_reserve(struct ob_cuda_window windows[OB_CUDA_MAX_WINDOWS])
{
    size_t count = 0, as_wished = 0;
    for (size_t kind = 0; kind < OB_COUNT_OF(wishes); kind++) {
        for (unsigned i = 0; i < wishes[kind].count && count < OB_CUDA_MAX_WINDOWS; i++) {
            /* The address is only a hint. Whatever comes back may still suit the client. */
            struct ob_cuda_window *window = &windows[count];
            uint64_t wish = wishes[kind].first + i * wishes[kind].size;
            window->size = wishes[kind].size;
            if (OB_DRIVER(cuMemAddressReserve, &window->base, window->size, 0, wish, 0))
                continue;
            /* The system's own choice is random, so a session in it could never move. */
            if (ob_cuda_driver.is_portable && window->base == wish)
                move_up(windows, count, as_wished++);
            count++;
        }
    }
    return count;
}

static CUmemAllocationProp memory_of(CUdevice device)
{
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
}

size_t ob_cuda_granularity(CUdevice device)
{
    int supported = 0;
    size_t granularity = 0;
    CUmemAllocationProp memory = memory_of(device);
    if (OB_DRIVER(cuDeviceGetAttribute, &supported,
                  CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, device) ||
        !supported ||
        OB_DRIVER(cuMemGetAllocationGranularity, &granularity, &memory,
                  CU_MEM_ALLOC_GRANULARITY_MINIMUM))
        return 0;
    return granularity;
}

CUresult ob_cuda_physical_create(CUdevice device, size_t size, CUmemGenericAllocationHandle *out)
{
    CUmemAllocationProp memory = memory_of(device);
    return OB_DRIVER(cuMemCreate, out, size, &memory, 0);
}

CUresult ob_cuda_set_access(CUdevice device, CUdeviceptr address, size_t size,
                            CUmemAccess_flags flags)
{
    CUmemAccessDesc access = {memory_of(device).location, flags};
    return OB_DRIVER(cuMemSetAccess, address, size, &access, 1);
}

static CUresult map(CUdevice device, CUdeviceptr address, size_t size,
                    CUmemGenericAllocationHandle handle)
{
    CUresult status = OB_DRIVER(cuMemMap, address, size, 0, handle, 0);
    if (status)
        return status;
    status = ob_cuda_set_access(device, address, size, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    if (status)
        OB_DRIVER(cuMemUnmap, address, size);
    return status;
}

CUresult ob_cuda_window_map(CUdevice device, CUdeviceptr address, size_t size)
{
    CUmemGenericAllocationHandle handle;
    CUresult status = ob_cuda_physical_create(device, size, &handle);
    if (status)
        return status;
    status = map(device, address, size, handle);
    /* A released allocation lives on for as long as it is mapped. */
    OB_DRIVER(cuMemRelease, handle);
    return status;
}

static CUresult copy_into(CUmemGenericAllocationHandle handle, CUdevice device, CUdeviceptr from,
                          size_t size)
{
    CUdeviceptr to;
    CUresult status = OB_DRIVER(cuMemAddressReserve, &to, size, 0, 0, 0);
    if (status)
        return status;
    if (!(status = map(device, to, size, handle))) {
        if (!(status = OB_DRIVER(cuCtxSynchronize, )) &&
            !(status = OB_DRIVER(cuMemcpyDtoDAsync, to, from, size, NULL)))
            status = OB_DRIVER(cuStreamSynchronize, NULL);
        OB_DRIVER(cuMemUnmap, to, size);
    }
    OB_DRIVER(cuMemAddressFree, to, size);
    return status;
}

CUresult ob_cuda_window_spill(CUdevice device, CUdeviceptr address, size_t size)
{
    CUmemAllocationProp memory = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA};
    CUmemGenericAllocationHandle handle;
    CUresult status = OB_DRIVER(cuMemCreate, &handle, size, &memory, 0);
    if (status)
        return status;
    if (!(status = copy_into(handle, device, address, size)) &&
        !(status = OB_DRIVER(cuMemUnmap, address, size)))
        status = map(device, address, size, handle);
    OB_DRIVER(cuMemRelease, handle);
    return status;
}
