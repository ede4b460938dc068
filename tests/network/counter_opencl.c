#include "counter.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

static const char *source = "kernel void count(global uint *words, global uint *tally, uint step) {"
                            "  words[get_global_id(0)] += step;"
                            "  if (get_global_id(0) == 0) {"
                            "    tally[0]++;"
                            "    tally[1] = tally[1] * 31 + step;"
                            "  }"
                            "}";

static cl_command_queue queue;
static cl_kernel kernel;
static cl_mem buffers[2]; /* the words, and the tally */

void device_open(void)
{
    cl_platform_id platform;
    cl_device_id device;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    kernel = clCreateKernel(program, "count", NULL);
    buffers[0] = clCreateBuffer(context, 0, MAX_WORDS * sizeof(uint32_t), NULL, NULL);
    buffers[1] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(struct tally),
                                &(struct tally){0}, NULL);
    for (cl_uint i = 0; i < 2; i++)
        CHECK(clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]));
}

void device_launch(uint32_t step, size_t words)
{
    CHECK(clSetKernelArg(kernel, 2, sizeof(step), &step));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &words, &(size_t){GROUP_WORDS}, 0, NULL,
                                 NULL));
}

void device_upload(const uint32_t *from, size_t words)
{
    CHECK(clEnqueueWriteBuffer(queue, buffers[0], CL_FALSE, 0, words * sizeof(*from), from, 0, NULL,
                               NULL));
}

void device_download(uint32_t *to, size_t words, bool waits)
{
    CHECK(clEnqueueReadBuffer(queue, buffers[0], waits, 0, words * sizeof(*to), to, 0, NULL, NULL));
    CHECK(clFlush(queue));
}

struct tally device_tally(void)
{
    struct tally tally;
    CHECK(clEnqueueReadBuffer(queue, buffers[1], CL_TRUE, 0, sizeof(tally), &tally, 0, NULL, NULL));
    return tally;
}
