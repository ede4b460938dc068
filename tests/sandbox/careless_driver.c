/* A driver for both APIs whose new memory holds somebody's old bytes. Unless CL_STAY_A_CPU is set,
 * its OpenCL device claims to be a GPU. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS

#include <CL/cl.h>
#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define QUOTE(name) #name
#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, QUOTE(name)))

enum { OLD = 0xa5, MOST_OLD_BYTES = 1 << 20 };

static char *old_bytes(void)
{
    static char bytes[MOST_OLD_BYTES];
    return memset(bytes, OLD, sizeof(bytes));
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void *value,
                       size_t *needed)
{
    cl_int status = NEXT(clGetDeviceInfo)(device, name, size, value, needed);
    if (!status && value && name == CL_DEVICE_TYPE && !getenv("CL_STAY_A_CPU"))
        *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    return status;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *data,
                      cl_int *status)
{
    if (data)
        return NEXT(clCreateBuffer)(context, flags, size, data, status);
    char *old = malloc(size);
    cl_mem buffer = NEXT(clCreateBuffer)(context, flags | CL_MEM_COPY_HOST_PTR, size,
                                         old ? memset(old, OLD, size) : NULL, status);
    free(old);
    return buffer;
}

cl_mem clCreateImage(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                     const cl_image_desc *description, void *data, cl_int *status)
{
    return NEXT(clCreateImage)(context, flags | CL_MEM_COPY_HOST_PTR, format, description,
                               data ? data : old_bytes(), status);
}

/* The client must have the same addresses free, which it would not in a sanitizer's heap. */
void *clSVMAlloc(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment)
{
    (void)context, (void)flags, (void)alignment;
    void *memory = mmap((void *)(UINT64_C(48) << 40), size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memset(memory, OLD, size);
}

void clSVMFree(cl_context context, void *memory)
{
    (void)context, (void)memory;
}

/* The portable driver's memory on a CPU is the host's. */
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    CUdeviceptr address;
    CUmemAccessDesc access = {properties->location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUresult status = NEXT(cuMemCreate)(handle, size, properties, flags);
    if (status || (status = cuMemAddressReserve(&address, size, 0, 0, 0)) ||
        (status = cuMemMap(address, size, 0, *handle, 0)) ||
        (status = cuMemSetAccess(address, size, &access, 1)))
        return status;
    memset((void *)address, OLD, size);
    cuMemUnmap(address, size);
    return cuMemAddressFree(address, size);
}

/* All of the test's arrays are cubes of bytes, of one size. */
static size_t side_of_cubes;

static CUresult soil(CUarray array, size_t side)
{
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                          .srcHost = old_bytes(),
                          .srcPitch = side,
                          .srcHeight = side,
                          .dstMemoryType = CU_MEMORYTYPE_ARRAY,
                          .dstArray = array,
                          .WidthInBytes = side,
                          .Height = side,
                          .Depth = side};
    return cuMemcpy3DAsync(&copy, NULL) ? CUDA_ERROR_UNKNOWN : cuStreamSynchronize(NULL);
}

CUresult cuArray3DCreate(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    CUresult status = NEXT(cuArray3DCreate)(array, shape);
    return status ? status : soil(*array, side_of_cubes = shape->Width);
}

CUresult cuMipmappedArrayGetLevel(CUarray *array, CUmipmappedArray mipmap, unsigned level)
{
    CUresult status = NEXT(cuMipmappedArrayGetLevel)(array, mipmap, level);
    return status ? status : soil(*array, side_of_cubes >> level);
}
