/* Finds this machine's OpenCL devices, and describes them for the client. */
#include "worker/opencl/executor.h"

#include <stdio.h>

enum { MAX_PLATFORMS = 32, MAX_QUERIES = 192 };

/* Queries whose answers are plain data. The client answers those about handles itself. */
static const struct {
    cl_uint first, last;
} queries[] = {
    {CL_DEVICE_TYPE, CL_DEVICE_EXTENSIONS},
    {CL_DEVICE_DOUBLE_FP_CONFIG, CL_DEVICE_IMAGE_MAX_ARRAY_SIZE},
    {CL_DEVICE_PARTITION_MAX_SUB_DEVICES, CL_DEVICE_PARTITION_TYPE},
    {CL_DEVICE_PREFERRED_INTEROP_USER_SYNC, 0x1076}, /* up to cl_khr_kernel_clock */
    {0x2035, 0x2035},                                /* cl_khr_subgroup_named_barrier */
    {0x4000, 0x400a},                                /* cl_nv_device_attribute_query */
    {0x4030, 0x404c},                                /* cl_amd_device_attribute_query */
    {0x40bf, 0x40bf},                                /* cl_arm_core_id */
    {0x4108, 0x4108},                                /* cl_intel_required_subgroup_size */
    {0x410f, 0x410f},                                /* cl_khr_pci_bus_info */
    {0x4231, 0x4233},                                /* cl_ext_float_atomics */
};

static bool answers_in_sizes(cl_uint name)
{
    switch (name) {
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
    case CL_DEVICE_MAX_WORK_ITEM_SIZES:
    case CL_DEVICE_IMAGE2D_MAX_WIDTH:
    case CL_DEVICE_IMAGE2D_MAX_HEIGHT:
    case CL_DEVICE_IMAGE3D_MAX_WIDTH:
    case CL_DEVICE_IMAGE3D_MAX_HEIGHT:
    case CL_DEVICE_IMAGE3D_MAX_DEPTH:
    case CL_DEVICE_IMAGE_MAX_BUFFER_SIZE:
    case CL_DEVICE_IMAGE_MAX_ARRAY_SIZE:
    case CL_DEVICE_MAX_PARAMETER_SIZE:
    case CL_DEVICE_PROFILING_TIMER_RESOLUTION:
    case CL_DEVICE_PRINTF_BUFFER_SIZE:
    case CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE:
    case CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE:
    case CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE:
    case CL_DEVICE_PARTITION_PROPERTIES:
    case CL_DEVICE_PARTITION_TYPE:
    case 0x4030: /* CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_AMD */
    case 0x4031: /* CL_DEVICE_MAX_WORK_GROUP_SIZE_AMD */
    case 0x4033: /* CL_DEVICE_PREFERRED_CONSTANT_BUFFER_SIZE_AMD */
    case 0x4039: /* CL_DEVICE_GLOBAL_FREE_MEMORY_AMD */
    case 0x4108: /* CL_DEVICE_SUB_GROUP_SIZES_INTEL */
        return true;
    default:
        return false;
    }
}

void ob_cl_properties_add(struct ob_cl_properties *properties, cl_uint name, bool is_sizes)
{
    size_t size = 0;
    if (properties->query(properties->subject, name, 0, NULL, &size))
        return;
    void *value = ob_arena_alloc(properties->arena, size + 1, 1);
    if (value && (!size || !properties->query(properties->subject, name, size, value, NULL)))
        properties->items[properties->count++] =
            (struct ob_rec_cl_property){name, is_sizes, {value, size}};
}

static cl_int query_device(const void *device, cl_uint name, size_t size, void *value,
                           size_t *needed)
{
    return clGetDeviceInfo((cl_device_id)device, name, size, value, needed);
}

static void cut_to_limit(const struct ob_rec_cl_property *property, uint64_t limit)
{
    uint64_t bytes;
    if ((property->name != CL_DEVICE_GLOBAL_MEM_SIZE &&
         property->name != CL_DEVICE_MAX_MEM_ALLOC_SIZE) ||
        property->value.size != sizeof(bytes))
        return;
    memcpy(&bytes, property->value.data, sizeof(bytes));
    if (bytes > limit)
        memcpy((void *)property->value.data, &limit, sizeof(limit));
}

bool ob_cl_device_describe(const struct ob_cl_device *device, struct ob_arena *arena,
                           struct ob_rec_cl_device *out)
{
    struct ob_cl_properties properties = {
        .arena = arena,
        .items = ob_arena_alloc(arena, MAX_QUERIES, sizeof(*properties.items)),
        .query = query_device,
        .subject = device->native};
    if (!properties.items)
        return false;
    for (size_t i = 0; i < OB_COUNT_OF(queries); i++)
        for (cl_uint name = queries[i].first; name <= queries[i].last; name++)
            ob_cl_properties_add(&properties, name, answers_in_sizes(name));
    for (uint32_t i = 0; i < properties.count; i++)
        cut_to_limit(&properties.items[i], ob_quota_limit(&ob_opencl_executor, device->index));
    *out = (struct ob_rec_cl_device){device->platform, {properties.items, properties.count}};
    return true;
}

static uint64_t number_of(cl_device_id device, cl_uint name)
{
    uint64_t value = 0;
    return clGetDeviceInfo(device, name, sizeof(value), &value, NULL) ? 0 : value;
}

static void add_device(cl_device_id native, uint32_t platform, struct ob_offer *offer)
{
    struct ob_offered_device *offered = &offer->devices[offer->device_count];
    cl_device_type type = number_of(native, CL_DEVICE_TYPE);

    if (clGetDeviceInfo(native, CL_DEVICE_NAME, sizeof(offered->name), offered->name, NULL))
        snprintf(offered->name, sizeof(offered->name), "OpenCL device");
    offered->memory = number_of(native, CL_DEVICE_GLOBAL_MEM_SIZE);
    offered->kind = type & CL_DEVICE_TYPE_GPU   ? OB_DEVICE_KIND_GPU
                    : type & CL_DEVICE_TYPE_CPU ? OB_DEVICE_KIND_CPU
                                                : OB_DEVICE_KIND_ACCELERATOR;
    if (!ob_quota_admit(&ob_opencl_executor, offer))
        return;
    uint32_t index = ob_cl.device_count++;
    ob_cl.devices[index] = (struct ob_cl_device){
        .object = {.kind = OB_CL_KIND_DEVICE, .references = 1},
        .native = native,
        .index = index,
        .platform = platform,
        .shares_memory = number_of(native, CL_DEVICE_HOST_UNIFIED_MEMORY),
        .is_cpu = number_of(native, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU,
    };
}

static bool is_ours(cl_platform_id platform)
{
    char name[sizeof("Outboard")];
    return !clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof(name), name, NULL) &&
           strcmp(name, "Outboard") == 0;
}

static void add_platform(cl_platform_id platform, uint32_t index, struct ob_offer *offer)
{
    cl_device_id devices[OB_MAX_DEVICES];
    cl_uint count = 0;
    if (is_ours(platform) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, OB_MAX_DEVICES, devices, &count))
        return;
    for (cl_uint i = 0; i < count && i < OB_MAX_DEVICES; i++)
        if (ob_cl.device_count < OB_MAX_DEVICES && number_of(devices[i], CL_DEVICE_AVAILABLE))
            add_device(devices[i], index, offer);
}

struct ob_cl_device *ob_cl_device_find(uint64_t id)
{
    return id < ob_cl.device_count ? &ob_cl.devices[id] : ob_cl_object_find(id, OB_CL_KIND_DEVICE);
}

bool ob_cl_device_is_part_of(const struct ob_cl_device *device, const struct ob_cl_device *whole)
{
    while (device && device != whole)
        device = device->parent;
    return device;
}

int ob_cl_devices_find(struct ob_offer *offer, struct ob_error *error)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    if (clGetPlatformIDs(MAX_PLATFORMS, platforms, &count) || !count)
        return ob_fail(error, OB_ERR_NOT_FOUND, "no OpenCL driver is installed");
    for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++)
        add_platform(platforms[i], i, offer);
    if (!ob_cl.device_count)
        return ob_fail(error, OB_ERR_NOT_FOUND, "no OpenCL driver has a device");

    struct ob_arena arena = {0};
    struct ob_rec_cl_device devices[OB_MAX_DEVICES];
    bool described = true;
    for (uint32_t i = 0; i < ob_cl.device_count && described; i++)
        described = ob_cl_device_describe(&ob_cl.devices[i], &arena, &devices[i]);
    described = described &&
                !ob_message_encode(&offer->description,
                                   OB_CL_DESCRIPTION(.devices = {devices, ob_cl.device_count}));
    ob_arena_fini(&arena);
    return described ? 0 : ob_fail_memory(error);
}
