/* The stand-in OpenCL driver: a GPU and a CPU, and their contexts, queues and events. */
#include "stand_in_opencl.h"

struct _cl_device_id {
    struct stand_in_object object;
    bool is_cpu;
};

struct _cl_event {
    struct stand_in_object object;
    void(CL_CALLBACK *callback)(cl_event event, cl_int status, void *argument);
    void *argument;
};

static struct stand_in_object the_platform = {"platform", 1};
static struct _cl_device_id roots[STAND_IN_DEVICES] = {{{"device", 1}, false},
                                                       {{"device", 1}, true}};

cl_int cl_enter(const void *handle, const char *kind)
{
    if (stand_in_refuses())
        return CL_OUT_OF_RESOURCES;
    return stand_in_check(handle, kind) ? CL_SUCCESS : CL_INVALID_VALUE;
}

void *cl_create(cl_int status, cl_int *status_out, const char *kind, size_t size)
{
    if (status_out)
        *status_out = status;
    return status ? NULL : stand_in_create(kind, size);
}

cl_int cl_release(void *handle, const char *kind)
{
    cl_int status = cl_enter(handle, kind);
    if (stand_in_release(handle, kind))
        free(handle);
    return status;
}

cl_int cl_give(const void *answer, size_t answer_size, size_t size, void *value, size_t *needed)
{
    if (value && size < answer_size)
        return CL_INVALID_VALUE;
    if (value) {
        stand_in_touch(value, size);
        memcpy(value, answer, answer_size);
    }
    if (needed)
        *needed = answer_size;
    return CL_SUCCESS;
}

cl_int cl_enqueue(cl_command_queue queue, bool is_valid, ORDER_PARAMETERS)
{
    TRY(cl_enter(queue, "queue"));
    for (cl_uint i = 0; i < count; i++)
        is_valid &= stand_in_check(waits[i], "event") != NULL;
    if (is_valid && event)
        *event = stand_in_create("event", sizeof(**event));
    return is_valid ? CL_SUCCESS : CL_INVALID_VALUE;
}

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    TRY(cl_enter(&the_platform, "platform"));
    if (room)
        *platforms = (cl_platform_id)&the_platform;
    if (count)
        *count = 1;
    return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info name, size_t size, void *value,
                         size_t *needed)
{
    TRY(cl_enter(platform, "platform"));
    return GIVE_TEXT("Stand-in");
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room,
                      cl_device_id *devices, cl_uint *count)
{
    TRY(cl_enter(platform, "platform"));
    for (cl_uint i = 0; i < OB_MIN(room, STAND_IN_DEVICES); i++)
        devices[i] = &roots[i];
    if (count)
        *count = STAND_IN_DEVICES;
    return CL_SUCCESS;
}

static const struct {
    cl_device_info name;
    size_t size;
    uint64_t value;
} numbers[] = {
    {CL_DEVICE_AVAILABLE, 4, CL_TRUE},
    {CL_DEVICE_COMPILER_AVAILABLE, 4, CL_TRUE},
    {CL_DEVICE_LINKER_AVAILABLE, 4, CL_TRUE},
    {CL_DEVICE_IMAGE_SUPPORT, 4, CL_TRUE},
    {CL_DEVICE_ADDRESS_BITS, 4, 64},
    {CL_DEVICE_MAX_COMPUTE_UNITS, 4, 2},
    {CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS, 4, 3},
    {CL_DEVICE_MAX_WORK_GROUP_SIZE, 8, 256},
    {CL_DEVICE_MAX_NUM_SUB_GROUPS, 4, 8},
    {CL_DEVICE_MAX_PARAMETER_SIZE, 8, 1024},
    {CL_DEVICE_MEM_BASE_ADDR_ALIGN, 4, 1024},
    {CL_DEVICE_GLOBAL_MEM_SIZE, 8, 4 * STAND_IN_MOST_BYTES},
    {CL_DEVICE_MAX_MEM_ALLOC_SIZE, 8, STAND_IN_MOST_BYTES},
    {CL_DEVICE_LOCAL_MEM_SIZE, 8, 32768},
    {CL_DEVICE_IMAGE2D_MAX_WIDTH, 8, 2048},
    {CL_DEVICE_IMAGE2D_MAX_HEIGHT, 8, 2048},
    {CL_DEVICE_PARTITION_MAX_SUB_DEVICES, 4, 2},
    {CL_DEVICE_PARTITION_PROPERTIES, 8, CL_DEVICE_PARTITION_EQUALLY},
    {CL_DEVICE_QUEUE_PROPERTIES, 8,
     CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE},
    {CL_DEVICE_SVM_CAPABILITIES, 8,
     CL_DEVICE_SVM_COARSE_GRAIN_BUFFER | CL_DEVICE_SVM_FINE_GRAIN_BUFFER},
};

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void *value,
                       size_t *needed)
{
    TRY(cl_enter(device, "device"));
    for (size_t i = 0; i < OB_COUNT_OF(numbers); i++)
        if (numbers[i].name == name)
            return cl_give(&numbers[i].value, numbers[i].size, size, value, needed);
    switch (name) {
    case CL_DEVICE_TYPE:
        return GIVE(cl_device_type, device->is_cpu ? CL_DEVICE_TYPE_CPU : CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
        return GIVE(cl_bool, device->is_cpu);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES:
        return GIVE(size_t, 256, 256, 256);
    case CL_DEVICE_NAME:
        return GIVE_TEXT(device->is_cpu ? "Stand-in CPU" : "Stand-in GPU");
    case CL_DEVICE_VERSION:
        return GIVE_TEXT("OpenCL 3.0 stand-in");
    case CL_DEVICE_IL_VERSION:
        return GIVE_TEXT("SPIR-V_1.0");
    case CL_DEVICE_EXTENSIONS:
        return GIVE_TEXT("cl_khr_fp64 cl_khr_gl_sharing cl_khr_subgroups");
    case CL_DEVICE_EXTENSIONS_WITH_VERSION:
    case CL_DEVICE_OPENCL_C_FEATURES:
        return GIVE(cl_name_version, {CL_MAKE_VERSION(1, 0, 0), "cl_khr_fp64"});
    default:
        return CL_INVALID_VALUE;
    }
}

cl_int clCreateSubDevices(cl_device_id device, const cl_device_partition_property *how,
                          cl_uint room, cl_device_id *parts, cl_uint *count)
{
    TRY(cl_enter(device, "device"));
    if (how[0] != CL_DEVICE_PARTITION_EQUALLY || how[1] != 1 || how[2] || (parts && room < 2))
        return CL_INVALID_VALUE;
    for (int i = 0; parts && i < 2; i++) {
        parts[i] = stand_in_create("device", sizeof(*parts[i]));
        parts[i]->is_cpu = device->is_cpu;
    }
    if (count)
        *count = 2;
    return CL_SUCCESS;
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                           const cl_device_id *devices,
                           void(CL_CALLBACK *notify)(const char *, const void *, size_t, void *),
                           void *argument, cl_int *status)
{
    for (cl_uint i = 0; i < count; i++)
        stand_in_check(devices[i], "device");
    return cl_create(cl_enter(*devices, "device"), status, "context",
                     sizeof(struct stand_in_object));
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties properties, cl_int *status)
{
    stand_in_check(device, "device");
    return cl_create(cl_enter(context, "context"), status, "queue", sizeof(struct stand_in_object));
}

cl_sampler clCreateSampler(cl_context context, cl_bool normalized, cl_addressing_mode addressing,
                           cl_filter_mode filter, cl_int *status)
{
    return cl_create(cl_enter(context, "context"), status, "sampler",
                     sizeof(struct stand_in_object));
}

#define DEFINE_RELEASE(function, type, kind) \
    cl_int function(type handle)             \
    {                                        \
        return cl_release(handle, kind);     \
    }

DEFINE_RELEASE(clReleaseDevice, cl_device_id, "device")
DEFINE_RELEASE(clReleaseContext, cl_context, "context")
DEFINE_RELEASE(clReleaseCommandQueue, cl_command_queue, "queue")
DEFINE_RELEASE(clReleaseSampler, cl_sampler, "sampler")
DEFINE_RELEASE(clReleaseProgram, cl_program, "program")
DEFINE_RELEASE(clReleaseKernel, cl_kernel, "kernel")
DEFINE_RELEASE(clReleaseEvent, cl_event, "event")

cl_int clFlush(cl_command_queue queue)
{
    return cl_enter(queue, "queue");
}

cl_int clFinish(cl_command_queue queue)
{
    stand_in_finish();
    return cl_enter(queue, "queue");
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, ORDER_PARAMETERS)
{
    return cl_enqueue(queue, true, ORDER);
}

cl_int clEnqueueBarrierWithWaitList(cl_command_queue queue, ORDER_PARAMETERS)
{
    return cl_enqueue(queue, true, ORDER);
}

static void complete(void *argument)
{
    cl_event event = argument;
    event->callback(event, CL_COMPLETE, event->argument);
    if (stand_in_release(event, "event"))
        free(event);
}

cl_int clSetEventCallback(cl_event event, cl_int stage,
                          void(CL_CALLBACK *callback)(cl_event, cl_int, void *), void *argument)
{
    TRY(cl_enter(event, "event"));
    event->object.references++;
    event->callback = callback;
    event->argument = argument;
    stand_in_later(complete, event);
    return CL_SUCCESS;
}

cl_int clRetainEvent(cl_event event)
{
    TRY(cl_enter(event, "event"));
    event->object.references++;
    return CL_SUCCESS;
}

cl_int clGetEventInfo(cl_event event, cl_event_info name, size_t size, void *value, size_t *needed)
{
    TRY(cl_enter(event, "event"));
    return GIVE(cl_int, stand_in_is_busy() ? CL_RUNNING : CL_COMPLETE);
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info name, size_t size, void *value,
                               size_t *needed)
{
    TRY(cl_enter(event, "event"));
    return GIVE(cl_ulong, name);
}
