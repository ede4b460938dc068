#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS

#include "session.h"

#include "base/clock.h"

#include <CL/cl.h>
#include <stdatomic.h>

#define SOURCE                                                                                  \
    "kernel void add(global uint *words, uint amount) { words[get_global_id(0)] += amount; }\n" \
    "kernel void idle(read_only image2d_t image, sampler_t sampler, local uint *scratch) {}\n"

enum { SMALL_BYTES = 4 * SMALL_WORDS, LARGE_BYTES = 4 * LARGE_WORDS };

/* For a function that returns what it makes. */
static _Thread_local cl_int status;
#define MAKE(function, ...) noted(function(__VA_ARGS__, &status), #function)

static cl_device_id device;
static cl_context context;
static cl_program program;

/* One thread's. */
struct bench {
    cl_command_queue queue;
    cl_kernel add;
    cl_mem small, large;
    cl_uint words[LARGE_WORDS];
};

static const size_t zero[3];

static void *noted(void *made, const char *function)
{
    session_note(status, function);
    return made;
}

/* A server chooses how long the answers are. */
#define QUERY_ALL(function, first, last, ...)                            \
    for (cl_uint name = (first); name <= (last); name++) {               \
        _Alignas(16) char value[1024];                                   \
        function(__VA_ARGS__, name, sizeof(value), value, &(size_t){0}); \
    }

static uint64_t device_number(cl_device_info name)
{
    uint64_t value = 0;
    clGetDeviceInfo(device, name, sizeof(value), &value, NULL);
    return value;
}

static cl_program load(const char *source)
{
    return MAKE(clCreateProgramWithSource, context, 1, &source, NULL);
}

static void inspect(cl_program built)
{
    QUERY_ALL(clGetProgramBuildInfo, CL_PROGRAM_BUILD_STATUS, CL_PROGRAM_BINARY_TYPE, built, device)
    QUERY_ALL(clGetProgramInfo, CL_PROGRAM_NUM_KERNELS, CL_PROGRAM_KERNEL_NAMES, built)
    cl_kernel kernel = MAKE(clCreateKernel, built, "add");
    QUERY_ALL(clGetKernelInfo, CL_KERNEL_FUNCTION_NAME, CL_KERNEL_ATTRIBUTES, kernel)
    QUERY_ALL(clGetKernelArgInfo, CL_KERNEL_ARG_ADDRESS_QUALIFIER, CL_KERNEL_ARG_NAME, kernel, 1)
    QUERY_ALL(clGetKernelWorkGroupInfo, CL_KERNEL_WORK_GROUP_SIZE, CL_KERNEL_GLOBAL_WORK_SIZE,
              kernel, device)
    if (device_number(CL_DEVICE_MAX_NUM_SUB_GROUPS))
        CALL(clGetKernelSubGroupInfo(kernel, device, CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE,
                                     sizeof(size_t), &(size_t){64}, sizeof(size_t), &(size_t){0},
                                     NULL));
    clReleaseKernel(kernel);
}

/* The second build finds the source in the user's cache. */
static void build(void)
{
    for (int i = 0; i < 2; i++) {
        if (program)
            clReleaseProgram(program);
        program = load(session_pad(SOURCE));
        CALL(clBuildProgram(program, 1, &device, "-cl-kernel-arg-info", NULL, NULL));
    }
    inspect(program);

    cl_program object = load(SOURCE), faulty = load("#error\n");
    CALL(clCompileProgram(object, 1, &device, "", 0, NULL, NULL, NULL, NULL));
    clReleaseProgram(MAKE(clLinkProgram, context, 1, &device, "", 1, &object, NULL, NULL));
    uint32_t has_built = !clBuildProgram(faulty, 1, &device, "", NULL, NULL);
    session_expect(&has_built, 1, false, 0);
    clReleaseProgram(faulty);
    clReleaseProgram(object);
}

static void partition(void)
{
    cl_device_id parts[256];
    cl_uint count = 0;
    const cl_device_partition_property how[] = {CL_DEVICE_PARTITION_EQUALLY, 1, 0};
    if (device_number(CL_DEVICE_PARTITION_MAX_SUB_DEVICES) - 2 > OB_COUNT_OF(parts) - 2 ||
        !CALL(clCreateSubDevices(device, how, OB_COUNT_OF(parts), parts, &count)))
        return;
    for (cl_uint i = 0; i < count; i++) {
        QUERY_ALL(clGetDeviceInfo, CL_DEVICE_NAME, CL_DEVICE_PARTITION_TYPE, parts[i])
        clReleaseDevice(parts[i]);
    }
}

static void open_session(unsigned ordinal)
{
    cl_platform_id platform;
    cl_device_id devices[16];
    cl_uint count;
    if (!CALL(clGetPlatformIDs(1, &platform, NULL)) ||
        !CALL(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, OB_COUNT_OF(devices), devices, &count)))
        return;
    device = devices[ordinal % OB_MIN(count, OB_COUNT_OF(devices))];
    QUERY_ALL(clGetPlatformInfo, CL_PLATFORM_PROFILE, CL_PLATFORM_EXTENSIONS_WITH_VERSION, platform)
    QUERY_ALL(clGetDeviceInfo, CL_DEVICE_TYPE, CL_DEVICE_PIPE_SUPPORT, device)
    partition();
    if ((context = MAKE(clCreateContext, NULL, 1, &device, NULL, NULL)))
        build();
}

static void launch(struct bench *bench, size_t count, cl_uint amount)
{
    CALL(clSetKernelArg(bench->add, 1, sizeof(amount), &amount));
    /* Its event says whether the server's driver took it. */
    cl_event event;
    if (CALL(clEnqueueNDRangeKernel(bench->queue, bench->add, 1, NULL, &count, &(size_t){64}, 0,
                                    NULL, &event)))
        clReleaseEvent(event);
}

static void add(struct bench *bench, cl_mem buffer, size_t count, cl_uint amount)
{
    if (CALL(clSetKernelArg(bench->add, 0, sizeof(cl_mem), &buffer)))
        launch(bench, count, amount);
}

static void expect(struct bench *bench, cl_mem buffer, size_t count, cl_uint first, cl_uint step)
{
    CALL(clEnqueueReadBuffer(bench->queue, buffer, CL_TRUE, 0, 4 * count, bench->words, 0, NULL,
                             NULL));
    session_expect(bench->words, count, first, step);
}

static void use_buffers(struct bench *bench)
{
    cl_command_queue queue = bench->queue;
    add(bench, bench->large, SMALL_WORDS, 2);
    expect(bench, bench->large, SMALL_WORDS, 3, 1);
    CALL(clEnqueueWriteBuffer(queue, bench->large, CL_TRUE, 0, LARGE_BYTES,
                              session_count_up(bench->words, LARGE_WORDS, 10), 0, NULL, NULL));
    CALL(clEnqueueCopyBuffer(queue, bench->large, bench->small, 4, 0, SMALL_BYTES, 0, NULL, NULL));
    expect(bench, bench->large, LARGE_WORDS, 10, 1);
    expect(bench, bench->small, SMALL_WORDS, 11, 1);

    const size_t region[] = {64, 4, SMALL_BYTES / 256};
    CALL(clEnqueueWriteBufferRect(queue, bench->large, CL_TRUE, zero, zero, region, 128, 1024, 0, 0,
                                  session_count_up(bench->words, SMALL_WORDS, 20), 0, NULL, NULL));
    CALL(clEnqueueCopyBufferRect(queue, bench->large, bench->small, zero, zero, region, 128, 1024,
                                 0, 0, 0, NULL, NULL));
    expect(bench, bench->small, SMALL_WORDS, 20, 1);

    cl_mem part = MAKE(clCreateSubBuffer, bench->large, 0, CL_BUFFER_CREATE_TYPE_REGION,
                       &(cl_buffer_region){4096, SMALL_BYTES});
    CALL(clEnqueueFillBuffer(queue, part, &(cl_uint){30}, 4, 0, SMALL_BYTES, 0, NULL, NULL));
    void *mapped =
        MAKE(clEnqueueMapBuffer, queue, part, CL_TRUE, CL_MAP_READ, 0, SMALL_BYTES, 0, NULL, NULL);
    session_expect(mapped, SMALL_WORDS, 30, 0);
    CALL(clEnqueueUnmapMemObject(queue, part, mapped, 0, NULL, NULL));
    CALL(clFinish(queue));
    clReleaseMemObject(part);
}

static void CL_CALLBACK on_complete(cl_event event, cl_int outcome, void *argument)
{
    (void)event, (void)argument;
    session_note(outcome, "a callback");
}

/* A write behind a user event is asked for when its turn comes. */
static void use_events(struct bench *bench)
{
    cl_command_queue other = MAKE(clCreateCommandQueue, context, device, CL_QUEUE_PROFILING_ENABLE);
    cl_event gate = MAKE(clCreateUserEvent, context), written = NULL, read = NULL;
    CALL(clEnqueueWriteBuffer(bench->queue, bench->large, CL_FALSE, 0, LARGE_BYTES,
                              session_count_up(bench->words, LARGE_WORDS, 40), 1, &gate, &written));
    CALL(clEnqueueBarrierWithWaitList(other, 1, &written, NULL));
    CALL(clEnqueueReadBuffer(other, bench->large, CL_FALSE, 4, LARGE_BYTES - 4, bench->words, 1,
                             &written, &read));
    if (session_has_callbacks)
        CALL(clSetEventCallback(read, CL_COMPLETE, on_complete, NULL));
    CALL(clSetUserEventStatus(gate, CL_COMPLETE));
    CALL(clWaitForEvents(1, &read));
    session_expect(bench->words, LARGE_WORDS - 1, 41, 1);
    QUERY_ALL(clGetEventProfilingInfo, CL_PROFILING_COMMAND_QUEUED, CL_PROFILING_COMMAND_END, read)

    CALL(clFinish(bench->queue));
    CALL(clFinish(other));
    clReleaseEvent(read);
    clReleaseEvent(written);
    clReleaseEvent(gate);
    clReleaseCommandQueue(other);
}

static void sample(struct bench *bench, cl_mem image)
{
    cl_sampler sampler = MAKE(clCreateSampler, context, false, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST);
    cl_kernel idle = MAKE(clCreateKernel, program, "idle");
    CALL(clSetKernelArg(idle, 0, sizeof(cl_mem), &image));
    CALL(clSetKernelArg(idle, 1, sizeof(cl_sampler), &sampler));
    CALL(clSetKernelArg(idle, 2, 64, NULL));
    CALL(clEnqueueNDRangeKernel(bench->queue, idle, 2, (size_t[]){1, 1}, (size_t[]){8, 8}, NULL, 0,
                                NULL, NULL));
    clReleaseKernel(idle);
    clReleaseSampler(sampler);
}

static void use_images(struct bench *bench)
{
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT32};
    const cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 8};
    const size_t region[] = {8, 8, 1};
    cl_command_queue queue = bench->queue;
    cl_image_format formats[4];
    CALL(clGetSupportedImageFormats(context, CL_MEM_READ_WRITE, shape.image_type,
                                    OB_COUNT_OF(formats), formats, NULL));
    cl_mem first = MAKE(clCreateImage, context, CL_MEM_COPY_HOST_PTR, &format, &shape,
                        session_count_up(bench->words, SMALL_WORDS, 50));
    cl_mem second = MAKE(clCreateImage, context, 0, &format, &shape, NULL);

    CALL(clEnqueueFillImage(queue, second, &(cl_uint4){{1}}, zero, region, 0, NULL, NULL));
    CALL(clEnqueueCopyImage(queue, first, second, zero, zero, region, 0, NULL, NULL));
    CALL(clEnqueueCopyImageToBuffer(queue, second, bench->small, zero, region, 0, 0, NULL, NULL));
    add(bench, bench->small, SMALL_WORDS, 1);
    CALL(clEnqueueCopyBufferToImage(queue, bench->small, first, 0, zero, region, 0, NULL, NULL));
    sample(bench, first);
    CALL(
        clEnqueueReadImage(queue, first, CL_TRUE, zero, region, 0, 0, bench->words, 0, NULL, NULL));
    session_expect(bench->words, SMALL_WORDS, 51, 1);
    CALL(clEnqueueWriteImage(queue, second, CL_TRUE, zero, region, 0, 0, bench->words, 0, NULL,
                             NULL));
    clReleaseMemObject(second);
    clReleaseMemObject(first);
}

static void use_shared_memory(struct bench *bench)
{
    if (!(device_number(CL_DEVICE_SVM_CAPABILITIES) & CL_DEVICE_SVM_FINE_GRAIN_BUFFER))
        return;
    /* The program may have something else at the address that the server chooses. */
    void *words =
        clSVMAlloc(context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, SMALL_BYTES, 0);
    if (!words)
        return;
    CALL(clSetKernelArgSVMPointer(bench->add, 0, session_count_up(words, SMALL_WORDS, 60)));
    CALL(clSetKernelExecInfo(bench->add, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof(words), &words));
    launch(bench, SMALL_WORDS, 3);
    CALL(clFinish(bench->queue));
    session_expect(words, SMALL_WORDS, 63, 1);
    clSVMFree(context, words);
}

static void work(void)
{
    static _Thread_local struct bench bench;
    if (!context)
        return;
    bench.queue = MAKE(clCreateCommandQueue, context, device, 0);
    bench.add = MAKE(clCreateKernel, program, "add");
    bench.small = MAKE(clCreateBuffer, context, 0, SMALL_BYTES, NULL);
    bench.large = MAKE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, LARGE_BYTES,
                       session_count_up(bench.words, LARGE_WORDS, 1));
    use_buffers(&bench);
    use_events(&bench);
    use_images(&bench);
    /* Every command looks through all fine-grained memory, even while other threads write to it. */
    if (!session_has_threads)
        use_shared_memory(&bench);
    CALL(clFinish(bench.queue));
    clReleaseMemObject(bench.large);
    clReleaseMemObject(bench.small);
    clReleaseKernel(bench.add);
    clReleaseCommandQueue(bench.queue);
}

static void CL_CALLBACK on_destroyed(cl_context gone, void *is_gone)
{
    (void)gone;
    *(atomic_bool *)is_gone = true;
}

/* The callbacks' thread may be the last to let go of the context. */
static void close_session(void)
{
    static atomic_bool is_gone;
    bool is_awaited = false;
    for (int tries = 0; tries < 2 && session_has_callbacks && !is_awaited; tries++)
        is_awaited = !clSetContextDestructorCallback(context, on_destroyed, &is_gone);
    clReleaseProgram(program);
    clReleaseContext(context);
    for (int waits = 0; is_awaited && !is_gone && waits < 10000; waits++)
        ob_sleep(OB_MILLISECOND);
}

const struct session_api opencl_session = {"opencl", open_session, work, close_session};
