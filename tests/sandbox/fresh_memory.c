/* `fresh-memory opencl|cuda` reads new memory of every kind, and prints for each whether it was
 * all zeros. */
#define CL_TARGET_OPENCL_VERSION 200
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS

#include <CL/cl.h>
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 20, BYTES = SIDE * SIDE * SIDE };

static char seen[BYTES];

static void check(int status, int line)
{
    if (status) {
        fprintf(stderr, "fresh-memory: error %d at line %d\n", status, line);
        exit(1);
    }
}

#define CHECK(call) check(call, __LINE__)

static void report(const char *kind, size_t size)
{
    static const char zeros[BYTES];
    printf("%s %s\n", kind, memcmp(seen, zeros, size) != 0 ? "old" : "zeros");
    memset(seen, 1, sizeof(seen));
}

static void read_opencl(void)
{
    cl_platform_id platform;
    cl_device_id device;
    cl_int status;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);

    cl_mem memory = clCreateBuffer(context, CL_MEM_READ_ONLY, BYTES - 1, NULL, &status);
    CHECK(clEnqueueReadBuffer(queue, memory, CL_TRUE, 0, BYTES - 1, seen, 0, NULL, NULL));
    report("buffer", BYTES - 1);
    clReleaseMemObject(memory);

    const size_t origin[3] = {0}, region[3] = {SIDE / 4, SIDE, SIDE};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE3D,
                           .image_width = region[0],
                           .image_height = SIDE,
                           .image_depth = SIDE};
    memory = clCreateImage(context, 0, &(cl_image_format){CL_RGBA, CL_UNSIGNED_INT8}, &shape, NULL,
                           &status);
    CHECK(clEnqueueReadImage(queue, memory, CL_TRUE, origin, region, 0, 0, seen, 0, NULL, NULL));
    report("image", BYTES);
    clReleaseMemObject(memory);

    void *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);
    CHECK(!shared);
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, seen, shared, BYTES, 0, NULL, NULL));
    report("svm", BYTES);
    clSVMFree(context, shared);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}

static void read_array(const char *kind, CUarray array, size_t side)
{
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_ARRAY,
                          .srcArray = array,
                          .dstMemoryType = CU_MEMORYTYPE_HOST,
                          .dstHost = seen,
                          .dstPitch = side,
                          .dstHeight = side,
                          .WidthInBytes = side,
                          .Height = side,
                          .Depth = side};
    CHECK(cuMemcpy3D(&copy));
    report(kind, side * side * side);
}

static void read_arrays(void)
{
    CUarray array;
    CUmipmappedArray mipmap;
    CUDA_ARRAY3D_DESCRIPTOR shape = {SIDE, SIDE, SIDE, CU_AD_FORMAT_UNSIGNED_INT8, 1, 0};
    CHECK(cuArray3DCreate(&array, &shape));
    read_array("array", array, SIDE);
    CHECK(cuArrayDestroy(array));
    CHECK(cuMipmappedArrayCreate(&mipmap, &shape, 2));
    CHECK(cuMipmappedArrayGetLevel(&array, mipmap, 1));
    read_array("mipmap", array, SIDE / 2);
    CHECK(cuMipmappedArrayDestroy(mipmap));
}

static void read_physical(void)
{
    CUmemAllocationProp memory = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemAccessDesc access = {memory.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    size_t size;
    CHECK(cuMemGetAllocationGranularity(&size, &memory, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    CHECK(cuMemCreate(&handle, size, &memory, 0));
    CHECK(cuMemAddressReserve(&address, size, 0, 0, 0));
    CHECK(cuMemMap(address, size, 0, handle, 0));
    CHECK(cuMemSetAccess(address, size, &access, 1));
    CHECK(cuMemcpyDtoH(seen, address + size - BYTES, BYTES));
    report("physical", BYTES);
    CHECK(cuMemUnmap(address, size));
    CHECK(cuMemRelease(handle));
    CHECK(cuMemAddressFree(address, size));
}

static void read_cuda(void)
{
    CUcontext context;
    CUdeviceptr address;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    read_physical();
    CHECK(cuMemAlloc(&address, BYTES));
    CHECK(cuMemcpyDtoH(seen, address, BYTES));
    report("slab", BYTES);
    read_arrays();
    CHECK(cuMemFree(address));
    CHECK(cuDevicePrimaryCtxRelease(0));
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "cuda") == 0)
        read_cuda();
    else
        read_opencl();
    return 0;
}
