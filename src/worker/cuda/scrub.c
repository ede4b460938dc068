/* CUDA does not promise that new memory is free of what another process left on the card. The
 * portable driver does, so this is for NVIDIA's. */
#include "worker/cuda/raster.h"

#define MOST_ZEROS (16 * OB_MIB)

/* A stream of its own, so that the wait is for none of the program's work. */
static CUresult begin(CUstream *stream)
{
    return OB_DRIVER(cuStreamCreate, stream, CU_STREAM_NON_BLOCKING);
}

static CUresult finish(CUstream stream, CUresult status)
{
    CUresult waited = OB_DRIVER(cuStreamSynchronize, stream);
    OB_DRIVER(cuStreamDestroy, stream);
    return status ? status : waited;
}

CUresult ob_cuda_scrub(CUdeviceptr address, size_t size)
{
    if (ob_cuda_driver.is_portable)
        return CUDA_SUCCESS;
    CUstream stream;
    CUresult status = begin(&stream);
    return status ? status : finish(stream, OB_DRIVER(cuMemsetD8Async, address, 0, size, stream));
}

static CUresult scrub_mapped(CUdevice device, CUmemGenericAllocationHandle handle, size_t size)
{
    CUdeviceptr address;
    CUresult status = OB_DRIVER(cuMemAddressReserve, &address, size, 0, 0, 0);
    if (status)
        return status;
    if (!(status = OB_DRIVER(cuMemMap, address, size, 0, handle, 0))) {
        status = ob_cuda_set_access(device, address, size, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
        if (!status)
            status = ob_cuda_scrub(address, size);
        OB_DRIVER(cuMemUnmap, address, size);
    }
    OB_DRIVER(cuMemAddressFree, address, size);
    return status;
}

/* The program needs no context to make such memory, but we need one to fill it. */
static CUresult scrub_physical(struct ob_cuda *cuda, CUdevice device,
                               CUmemGenericAllocationHandle handle, size_t size)
{
    CUcontext context;
    CUresult status = OB_DRIVER(cuDevicePrimaryCtxRetain, &context, device);
    if (status)
        return status;
    if (!(status = OB_DRIVER(cuCtxSetCurrent, context)))
        status = scrub_mapped(device, handle, size);
    cuda->current = NULL;
    OB_DRIVER(cuDevicePrimaryCtxRelease, device);
    return status;
}

CUresult ob_cuda_physical_create_scrubbed(struct ob_cuda *cuda, CUdevice device, size_t size,
                                          CUmemGenericAllocationHandle *out)
{
    CUresult status = ob_cuda_physical_create(device, size, out);
    if (!status && !ob_cuda_driver.is_portable &&
        (status = scrub_physical(cuda, device, *out, size)))
        OB_DRIVER(cuMemRelease, *out);
    return status;
}

/* Nothing fills an array, so zeros are copied in, a band of rows at a time. */
static CUresult scrub_level(CUarray level, struct ob_array_layout layout, CUdeviceptr zeros,
                            size_t zero_bytes, CUstream stream)
{
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                          .srcDevice = zeros,
                          .srcPitch = layout.pitch,
                          .dstMemoryType = CU_MEMORYTYPE_ARRAY,
                          .dstArray = level,
                          .WidthInBytes = layout.pitch,
                          .Depth = 1};
    CUresult status = CUDA_SUCCESS;
    for (; copy.dstZ < layout.slices && !status; copy.dstZ++) {
        for (copy.dstY = 0; copy.dstY < layout.rows && !status; copy.dstY += copy.Height) {
            copy.srcHeight = copy.Height =
                OB_MIN(zero_bytes / layout.pitch, layout.rows - copy.dstY);
            status = OB_DRIVER(cuMemcpy3DAsync, &copy, stream);
        }
    }
    return status;
}

CUresult ob_cuda_array_scrub(const struct ob_cuda_raster *array)
{
    if (ob_cuda_driver.is_portable)
        return CUDA_SUCCESS;
    struct ob_array_layout largest = ob_array_layout(&array->shape, 0);
    size_t size = OB_MAX(largest.pitch, OB_MIN(largest.pitch * largest.rows, MOST_ZEROS));
    CUdeviceptr zeros;
    CUstream stream;
    CUresult status = OB_DRIVER(cuMemAlloc, &zeros, size);
    if (status)
        return status;
    if (!(status = begin(&stream))) {
        status = OB_DRIVER(cuMemsetD8Async, zeros, 0, size, stream);
        for (unsigned i = 0; i < ob_array_level_count(&array->shape) && !status; i++)
            status = scrub_level(array->levels[i], ob_array_layout(&array->shape, i), zeros, size,
                                 stream);
        status = finish(stream, status);
    }
    OB_DRIVER(cuMemFree, zeros);
    return status;
}
