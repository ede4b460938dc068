#define CL_TARGET_OPENCL_VERSION 300
#include "puppet.h"

#include "base/buf.h"

#include <CL/cl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

static const char source[] = "kernel void count(volatile global uint *counter, uint rounds) {\n"
                             "    if (rounds == 1) counter[1ul << 45] = 1;\n"
                             "    for (uint i = 0; i < rounds || !rounds; i++) *counter += 1;\n"
                             "}";

static cl_device_id device;
static cl_context context;
static cl_command_queue queues[2];
static cl_kernel kernel;
static cl_mem counter, blocks[MAX_BLOCKS];
static size_t block_count;
static cl_event gate;

static int start(uint64_t unused, uint64_t also_unused)
{
    (void)unused, (void)also_unused;
    cl_platform_id platform;
    cl_int status = clGetPlatformIDs(1, &platform, NULL);
    if (!status)
        status = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    if (!status)
        context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    for (int i = 0; i < 2 && !status; i++)
        queues[i] = clCreateCommandQueueWithProperties(context, device, NULL, &status);
    if (!status)
        counter = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4, &(cl_uint){0}, &status);
    return status;
}

static cl_int build(const char *text, cl_program *program)
{
    cl_int status;
    *program = clCreateProgramWithSource(context, 1, &text, NULL, &status);
    return status ? status : clBuildProgram(*program, 1, &device, "", NULL, NULL);
}

static cl_int launch_on(cl_command_queue queue, uint64_t count, cl_uint rounds)
{
    cl_int status = CL_SUCCESS;
    cl_program program;
    if (!kernel && !(status = build(source, &program)))
        kernel = clCreateKernel(program, "count", &status);
    if (status)
        return status;
    clSetKernelArg(kernel, 0, sizeof(cl_mem), &counter);
    clSetKernelArg(kernel, 1, sizeof(rounds), &rounds);
    for (uint64_t i = 0; i < count && !status; i++)
        status = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, gate != NULL,
                                        gate ? &gate : NULL, NULL);
    return status ? status : clFlush(queue);
}

static int launch(uint64_t count, uint64_t rounds)
{
    return launch_on(queues[0], count, (cl_uint)rounds);
}

static int launch_aside(uint64_t count, uint64_t rounds)
{
    return launch_on(queues[1], count, (cl_uint)rounds);
}

static int read_counter(uint64_t unused, uint64_t also_unused)
{
    (void)unused, (void)also_unused;
    cl_uint value = 0;
    cl_int status = clEnqueueReadBuffer(queues[0], counter, CL_TRUE, 0, 4, &value, 0, NULL, NULL);
    printf("%u ", value);
    return status;
}

static int report_memory(uint64_t unused, uint64_t also_unused)
{
    (void)unused, (void)also_unused;
    cl_ulong total = 0, largest = 0;
    clGetDeviceInfo(device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof(total), &total, NULL);
    clGetDeviceInfo(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof(largest), &largest, NULL);
    printf("%" PRIu64 " %" PRIu64 " ", total / MIB, largest / MIB);
    return CL_SUCCESS;
}

/* OpenCL may put off an allocation, and its failure, until the buffer is used. */
static int allocate(uint64_t mebibytes, uint64_t fills_all)
{
    cl_int status;
    cl_event filled;
    size_t size = mebibytes * MIB;
    cl_mem block = blocks[block_count++] = clCreateBuffer(context, 0, size, NULL, &status);
    if (!status)
        status = clEnqueueFillBuffer(queues[0], block, &(cl_ulong){1}, 8, 0, fills_all ? size : 8,
                                     0, NULL, &filled);
    if (status)
        return status;
    clWaitForEvents(1, &filled);
    clGetEventInfo(filled, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status), &status, NULL);
    clReleaseEvent(filled);
    return status;
}

static int free_all(uint64_t unused, uint64_t also_unused)
{
    (void)unused, (void)also_unused;
    while (block_count)
        clReleaseMemObject(blocks[--block_count]);
    cl_uint value;
    return clEnqueueReadBuffer(queues[0], counter, CL_TRUE, 0, 4, &value, 0, NULL, NULL);
}

static int make_objects(uint64_t count, uint64_t keeps_them)
{
    cl_int status = CL_SUCCESS;
    for (uint64_t i = 0; i < count && !status; i++) {
        cl_mem object = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4, &(cl_uint){0}, &status);
        if (!status && !keeps_them)
            clReleaseMemObject(object);
    }
    return status;
}

/* While it is shut, launches wait for a user event. */
static int shut_gate(uint64_t shuts, uint64_t unused)
{
    (void)unused;
    cl_int status = shuts ? CL_SUCCESS : clSetUserEventStatus(gate, CL_COMPLETE);
    gate = shuts ? clCreateUserEvent(context, &status) : NULL;
    return status;
}

/* Answers, and then all its threads stop. */
static int open_and_stop(uint64_t unused, uint64_t also_unused)
{
    (void)unused, (void)also_unused;
    cl_int status = shut_gate(0, 0);
    printf("%d\n", status ? status : clFlush(queues[0]));
    fflush(stdout);
    return raise(SIGSTOP);
}

/* Each macro doubles the preprocessor's work. */
static int build_for_ever(uint64_t unused, uint64_t also_unused)
{
    (void)unused, (void)also_unused;
    struct ob_buf text = {0};
    ob_buf_puts(&text, "#define M0\n");
    for (int i = 1; i <= 60; i++)
        ob_buf_printf(&text, "#define M%d M%d M%d\n", i, i - 1, i - 1);
    ob_buf_puts(&text, "M60\n");
    cl_program program;
    cl_int status = build(ob_buf_text(&text), &program);
    ob_buf_fini(&text);
    return status;
}

/* A different program for each seed, of about that size. */
static int build_padded(uint64_t kibibytes, uint64_t seed)
{
    struct ob_buf text = {0};
    ob_buf_printf(&text, "constant char padding[] = \"%0*" PRIu64 "\";\n%s", (int)kibibytes * 1024,
                  seed, source);
    cl_program program;
    cl_int status = build(ob_buf_text(&text), &program);
    ob_buf_fini(&text);
    return status;
}

/* Of the latest block, without waiting. */
static int queue_reads(uint64_t count, uint64_t bytes)
{
    static char sink[4 * MIB];
    cl_int status = CL_SUCCESS;
    for (uint64_t i = 0; i < count && !status; i++)
        status = clEnqueueReadBuffer(queues[0], blocks[block_count - 1], CL_FALSE, 0, bytes, sink,
                                     gate != NULL, gate ? &gate : NULL, NULL);
    return status ? status : clFlush(queues[0]);
}

const struct order orders[] = {
    {"start", start},
    {"launch", launch},
    {"launch_aside", launch_aside},
    {"read", read_counter},
    {"memory", report_memory},
    {"allocate", allocate},
    {"free", free_all},
    {"objects", make_objects},
    {"gate", shut_gate},
    {"open_and_stop", open_and_stop},
    {"build_for_ever", build_for_ever},
    {"build", build_padded},
    {"queue_reads", queue_reads},
    {0},
};
