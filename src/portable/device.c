/* Finding the devices, and describing them. */
#include "portable/driver.h"

#include "portable/arena.h"
#include "ptx/pass.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MAX_PLATFORMS 32
#define MAX_DEVICES 16
#define MAX_PROCESSOR_BLOCKS 16
#define INTEL 0x8086
/* Intel's GPUs count execution units, of which a work-group may need this many. */
#define INTEL_UNITS_PER_PROCESSOR 16

static struct ob_device devices[MAX_DEVICES];
static int device_count;
static _Atomic CUresult init_status = CUDA_ERROR_NOT_INITIALIZED;

static uint64_t device_number(cl_device_id id, cl_device_info what)
{
    uint64_t value = 0; /* a narrower answer fills the low bytes */
    clGetDeviceInfo(id, what, sizeof(value), &value, NULL);
    return value;
}

/* A simulator may say that it is everything at once. */
static bool is_cpu(cl_device_id id)
{
    return !(device_number(id, CL_DEVICE_TYPE) & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR));
}

static bool has_extension(cl_device_id id, const char *name)
{
    char names[16384] = "";
    clGetDeviceInfo(id, CL_DEVICE_EXTENSIONS, sizeof(names) - 1, names, NULL);
    return strstr(names, name);
}

/* A processor runs one block at a time, and switches to another only when that waits. So any number
 * of blocks would do; these are a GPU's limits. */
static bool use_host_memory(struct ob_device *device)
{
    device->backend = &ob_host_backend;
    device->extensions = (struct ob_extensions){true, true};
    device->max_processor_blocks = MAX_PROCESSOR_BLOCKS;
    device->max_threads = OB_MAX_BLOCK_THREADS;
    device->max_shared_size = OB_MAX_SHARED_SIZE;
    return device_number(device->id, CL_DEVICE_ADDRESS_BITS) == 64;
}

/* OpenCL does not tell how many work-groups run at once, and a grid that synchronises would hang if
 * we claimed too many. So it is one for each processor. */
static bool use_arena(struct ob_device *device)
{
    cl_device_id id = device->id;
    device->backend = &ob_arena_backend;
    device->extensions = (struct ob_extensions){has_extension(id, "cl_khr_fp64"),
                                                has_extension(id, "cl_khr_int64_base_atomics")};
    device->max_processor_blocks = 1;
    if (!is_cpu(id) && device_number(id, CL_DEVICE_VENDOR_ID) == INTEL)
        device->processors = OB_MAX(device->processors / INTEL_UNITS_PER_PROCESSOR, 1);

    size_t extents[16] = {0};
    clGetDeviceInfo(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof(extents), extents, NULL);
    size_t threads = OB_MIN(device_number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE), extents[0]);
    device->max_threads = OB_MIN(threads, OB_MAX_BLOCK_THREADS) / OB_LANES * OB_LANES;

    size_t local_size = device_number(id, CL_DEVICE_LOCAL_MEM_SIZE);
    local_size -= OB_MIN(local_size, OB_BOARD_SIZE(device->max_threads) + OB_SINKS_SIZE);
    device->max_shared_size = OB_MIN(local_size, OB_MAX_SHARED_SIZE) / OB_KIB * OB_KIB;
    return device->max_threads && device->max_shared_size &&
           ob_device_arena_attach(device, device_number(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE));
}

/* A wrong setting is reported when a kernel is compiled. */
static bool is_arena_forced(void)
{
    struct ob_error ignored;
    enum ob_emitter_kind emitter;
    return !ob_emitter_from_environment(&emitter, &ignored) && ob_emitter_uses_arena(emitter);
}

static void add_device(cl_device_id id)
{
    struct ob_device *device = &devices[device_count];
    if (!device_number(id, CL_DEVICE_COMPILER_AVAILABLE) ||
        !device_number(id, CL_DEVICE_ENDIAN_LITTLE))
        return;
    if (clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof(device->name), device->name, NULL))
        return;

    device->ordinal = device_count;
    device->id = id;
    device->processors = (unsigned)OB_MAX(device_number(id, CL_DEVICE_MAX_COMPUTE_UNITS), 1);
    device->memory = device_number(id, CL_DEVICE_GLOBAL_MEM_SIZE);
    device->cache = device_number(id, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE);
    device->divides_exactly =
        device_number(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;

    if (is_cpu(id) && !is_arena_forced() ? !use_host_memory(device) : !use_arena(device))
        return;
    device->multiprocessors = device->processors;
    device->primary = ob_context_create(device);
    device_count += device->primary != NULL;
}

static void add_platform(cl_platform_id platform, bool wants_cpus)
{
    char name[256] = "";
    cl_device_id ids[MAX_DEVICES];
    cl_uint count = 0;

    /* The devices of our own client library are elsewhere. */
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof(name), name, NULL);
    if (!strcmp(name, "Outboard") ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &count))
        return;
    for (cl_uint i = 0; i < OB_MIN(count, MAX_DEVICES) && device_count < MAX_DEVICES; i++)
        if (is_cpu(ids[i]) == wants_cpus)
            add_device(ids[i]);
}

static void find_devices(void)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    if (clGetPlatformIDs(MAX_PLATFORMS, platforms, &count))
        count = 0;
    for (int wants_cpus = 0; wants_cpus < 2; wants_cpus++)
        for (cl_uint i = 0; i < OB_MIN(count, MAX_PLATFORMS); i++)
            add_platform(platforms[i], wants_cpus);
    init_status = device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuInit(unsigned int Flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (Flags)
        return CUDA_ERROR_INVALID_VALUE;
    pthread_once(&once, find_devices);
    return init_status;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    if (!driverVersion)
        return CUDA_ERROR_INVALID_VALUE;
    *driverVersion = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult ob_driver_status(void)
{
    return init_status ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}

CUresult ob_device_find(CUdevice ordinal, struct ob_device **out)
{
    if (init_status)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (ordinal < 0 || ordinal >= device_count)
        return CUDA_ERROR_INVALID_DEVICE;
    *out = &devices[ordinal];
    return CUDA_SUCCESS;
}

/* For the calls that ask about a device, and have a place for the answer. */
static CUresult ask(CUdevice ordinal, const void *answer, struct ob_device **out)
{
    CUresult status = ob_device_find(ordinal, out);
    return status ? status : answer ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

bool ob_device_claim(struct ob_device *device, uint64_t size)
{
    uint64_t used = device->used;
    while (size <= device->memory - used)
        if (atomic_compare_exchange_weak(&device->used, &used, used + size))
            return true;
    return false;
}

void ob_device_unclaim(struct ob_device *device, uint64_t size)
{
    device->used -= size;
}

CUresult cuDeviceGetCount(int *count)
{
    struct ob_device *first;
    CUresult status = ask(0, count, &first);
    if (!status)
        *count = device_count;
    return status;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    struct ob_device *found;
    CUresult status = ask(ordinal, device, &found);
    if (!status)
        *device = ordinal;
    return status;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    struct ob_device *device;
    CUresult status = ask(dev, len > 0 ? name : NULL, &device);
    if (!status)
        snprintf(name, (size_t)len, "%s", device->name);
    return status;
}

/* The same on every run, and different between machines. */
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev)
{
    struct ob_device *device;
    CUresult status = ask(dev, uuid, &device);
    if (status)
        return status;

    char host[HOST_NAME_MAX + 1] = "", text[sizeof(host) + sizeof(device->name) + 32];
    gethostname(host, sizeof(host) - 1);
    for (size_t half = 0; half < 2; half++) {
        snprintf(text, sizeof(text), "%zu %d %s %s", half, dev, host, device->name);
        uint64_t hash = ob_hash_text(text, strlen(text));
        memcpy(uuid->bytes + half * sizeof(hash), &hash, sizeof(hash));
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev)
{
    struct ob_device *device;
    CUresult status = ask(dev, bytes, &device);
    if (!status)
        *bytes = device->memory;
    return status;
}

#define ATTRIBUTE(name) [CU_DEVICE_ATTRIBUTE_##name]

/* Those left out are 0: features that we lack, and facts about buses and memory chips that
 * OpenCL does not tell. */
const int ob_fixed_attributes[CU_DEVICE_ATTRIBUTE_MAX] = {
    ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR) = OB_COMPUTE_CAPABILITY / 10,
    ATTRIBUTE(COMPUTE_CAPABILITY_MINOR) = OB_COMPUTE_CAPABILITY % 10,
    ATTRIBUTE(WARP_SIZE) = 32,
    ATTRIBUTE(MAX_GRID_DIM_X) = INT_MAX,
    ATTRIBUTE(MAX_GRID_DIM_Y) = OB_MAX_GRID_HEIGHT,
    ATTRIBUTE(MAX_GRID_DIM_Z) = OB_MAX_GRID_HEIGHT,
    ATTRIBUTE(MAX_REGISTERS_PER_BLOCK) = 65536,
    ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR) = 65536,
    ATTRIBUTE(TOTAL_CONSTANT_MEMORY) = 65536,
    ATTRIBUTE(MAX_PITCH) = INT_MAX,
    ATTRIBUTE(TEXTURE_ALIGNMENT) = OB_MEMORY_ALIGN,
    ATTRIBUTE(TEXTURE_PITCH_ALIGNMENT) = 32,
    ATTRIBUTE(SURFACE_ALIGNMENT) = OB_MEMORY_ALIGN,
    ATTRIBUTE(MAXIMUM_TEXTURE1D_WIDTH) = 131072,
    ATTRIBUTE(MAXIMUM_TEXTURE1D_MIPMAPPED_WIDTH) = 32768,
    ATTRIBUTE(MAXIMUM_TEXTURE1D_LINEAR_WIDTH) = 1 << 28,
    ATTRIBUTE(MAXIMUM_TEXTURE1D_LAYERED_WIDTH) = 32768,
    ATTRIBUTE(MAXIMUM_TEXTURE1D_LAYERED_LAYERS) = 2048,
    ATTRIBUTE(MAXIMUM_TEXTURE2D_WIDTH) = 131072,
    ATTRIBUTE(MAXIMUM_TEXTURE2D_HEIGHT) = 65536,
    ATTRIBUTE(MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH) = 32768,
    ATTRIBUTE(MAXIMUM_TEXTURE2D_MIPMAPPED_HEIGHT) = 32768,
    ATTRIBUTE(MAXIMUM_TEXTURE2D_GATHER_WIDTH) = 32768,
    ATTRIBUTE(MAXIMUM_TEXTURE2D_GATHER_HEIGHT) = 32768,
    ATTRIBUTE(MAXIMUM_TEXTURE2D_LINEAR_WIDTH) = 131072,
    ATTRIBUTE(MAXIMUM_TEXTURE2D_LINEAR_HEIGHT) = 65000,
    ATTRIBUTE(MAXIMUM_TEXTURE2D_LINEAR_PITCH) = 2097120,
    ATTRIBUTE(MAXIMUM_TEXTURE2D_LAYERED_WIDTH) = 32768,
    ATTRIBUTE(MAXIMUM_TEXTURE2D_LAYERED_HEIGHT) = 32768,
    ATTRIBUTE(MAXIMUM_TEXTURE2D_LAYERED_LAYERS) = 2048,
    ATTRIBUTE(MAXIMUM_TEXTURE3D_WIDTH) = 16384,
    ATTRIBUTE(MAXIMUM_TEXTURE3D_HEIGHT) = 16384,
    ATTRIBUTE(MAXIMUM_TEXTURE3D_DEPTH) = 16384,
    ATTRIBUTE(MAXIMUM_TEXTURE3D_WIDTH_ALTERNATE) = 8192,
    ATTRIBUTE(MAXIMUM_TEXTURE3D_HEIGHT_ALTERNATE) = 8192,
    ATTRIBUTE(MAXIMUM_TEXTURE3D_DEPTH_ALTERNATE) = 32768,
    ATTRIBUTE(MAXIMUM_TEXTURECUBEMAP_WIDTH) = 32768,
    ATTRIBUTE(MAXIMUM_TEXTURECUBEMAP_LAYERED_WIDTH) = 32768,
    ATTRIBUTE(MAXIMUM_TEXTURECUBEMAP_LAYERED_LAYERS) = 2046,
    ATTRIBUTE(MAXIMUM_SURFACE1D_WIDTH) = 32768,
    ATTRIBUTE(MAXIMUM_SURFACE1D_LAYERED_WIDTH) = 32768,
    ATTRIBUTE(MAXIMUM_SURFACE1D_LAYERED_LAYERS) = 2048,
    ATTRIBUTE(MAXIMUM_SURFACE2D_WIDTH) = 131072,
    ATTRIBUTE(MAXIMUM_SURFACE2D_HEIGHT) = 65536,
    ATTRIBUTE(MAXIMUM_SURFACE2D_LAYERED_WIDTH) = 32768,
    ATTRIBUTE(MAXIMUM_SURFACE2D_LAYERED_HEIGHT) = 32768,
    ATTRIBUTE(MAXIMUM_SURFACE2D_LAYERED_LAYERS) = 2048,
    ATTRIBUTE(MAXIMUM_SURFACE3D_WIDTH) = 16384,
    ATTRIBUTE(MAXIMUM_SURFACE3D_HEIGHT) = 16384,
    ATTRIBUTE(MAXIMUM_SURFACE3D_DEPTH) = 16384,
    ATTRIBUTE(MAXIMUM_SURFACECUBEMAP_WIDTH) = 32768,
    ATTRIBUTE(MAXIMUM_SURFACECUBEMAP_LAYERED_WIDTH) = 32768,
    ATTRIBUTE(MAXIMUM_SURFACECUBEMAP_LAYERED_LAYERS) = 2046,
    ATTRIBUTE(COOPERATIVE_LAUNCH) = 1,
    ATTRIBUTE(UNIFIED_ADDRESSING) = 1,
    ATTRIBUTE(CAN_MAP_HOST_MEMORY) = 1,
    ATTRIBUTE(GLOBAL_L1_CACHE_SUPPORTED) = 1,
    ATTRIBUTE(LOCAL_L1_CACHE_SUPPORTED) = 1,
    ATTRIBUTE(COMPUTE_PREEMPTION_SUPPORTED) = 1,
    ATTRIBUTE(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO) = 2,
    ATTRIBUTE(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) = 1,
    ATTRIBUTE(MEM_SYNC_DOMAIN_COUNT) = 1,
    ATTRIBUTE(NUMA_ID) = -1,
    ATTRIBUTE(HOST_NUMA_ID) = -1,
};

static int attribute_of(const struct ob_device *device, CUdevice_attribute attribute)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return (int)device->multiprocessors;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR:
        return (int)device->max_processor_blocks;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
        return (int)device->max_threads;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
        return (int)OB_MIN(device->max_threads, OB_MAX_BLOCK_DEPTH);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
        return (int)ob_device_usual_shared_size(device);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
        return (int)device->max_shared_size;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_GPU_OVERLAP:
        return !device->backend->is_apart;
    case CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT:
        return device->backend->is_apart ? 0 : 2;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
        /* Programs turn clock() into time with this, and ours counts nanoseconds. */
        return 1000000;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
        return (int)OB_MIN(device->cache, INT_MAX);
    case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID:
        return device->ordinal;
    default:
        return ob_fixed_attributes[attribute];
    }
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    struct ob_device *device;
    bool exists = attrib > 0 && attrib < CU_DEVICE_ATTRIBUTE_MAX;
    CUresult status = ask(dev, exists ? pi : NULL, &device);
    if (!status)
        *pi = attribute_of(device, attrib);
    return status;
}

/* CPU devices all work in this process's memory, and their atomics are the processor's. */
bool ob_devices_are_peers(const struct ob_device *a, const struct ob_device *b)
{
    return a != b && !a->backend->is_apart && !b->backend->is_apart;
}

CUresult cuDeviceCanAccessPeer(int *canAccessPeer, CUdevice dev, CUdevice peerDev)
{
    struct ob_device *device, *peer;
    CUresult status = ask(dev, canAccessPeer, &device);
    status = status ? status : ob_device_find(peerDev, &peer);
    if (!status)
        *canAccessPeer = ob_devices_are_peers(device, peer);
    return status;
}

CUresult cuDeviceGetP2PAttribute(int *value, CUdevice_P2PAttribute attrib, CUdevice srcDevice,
                                 CUdevice dstDevice)
{
    if (!attrib || attrib > CU_DEVICE_P2P_ATTRIBUTE_ONLY_PARTIAL_NATIVE_ATOMIC_SUPPORTED)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult status = srcDevice == dstDevice ? CUDA_ERROR_INVALID_DEVICE
                                             : cuDeviceCanAccessPeer(value, srcDevice, dstDevice);
    if (!status)
        *value &= attrib == CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED ||
                  attrib == CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED;
    return status;
}
