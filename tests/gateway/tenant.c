/* An OpenCL program that holds 1 MiB on a device, and obeys each line of its standard input:
 *
 *     step   runs a kernel that depends on the argument and on every earlier step, checks all of
 *            its results, and prints "right", "wrong" or "error"
 *     crash  likewise, with a kernel that writes through a null pointer
 */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 1 << 18 };

static const char *source = "kernel void advance(global uint *values, uint seed, ulong stray) {"
                            "    size_t i = get_global_id(0);"
                            "    values[i] = values[i] * 3 + seed + (uint)i;"
                            "    if (stray) *(global volatile uint *)stray = 0;"
                            "}";

static cl_uint expected[COUNT], found[COUNT];

struct tenant {
    cl_command_queue queue;
    cl_kernel kernel;
    cl_mem buffer;
};

static bool set_up(struct tenant *tenant)
{
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL))
        return false;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    tenant->queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    tenant->kernel = clCreateKernel(program, "advance", NULL);
    tenant->buffer =
        clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(expected), expected, NULL);
    clReleaseProgram(program);
    clReleaseContext(context);
    return tenant->queue && tenant->kernel && tenant->buffer;
}

static const char *step(const struct tenant *tenant, cl_uint seed, cl_ulong stray)
{
    for (cl_uint i = 0; i < COUNT; i++)
        expected[i] = expected[i] * 3 + seed + i;
    if (clSetKernelArg(tenant->kernel, 0, sizeof(cl_mem), &tenant->buffer) ||
        clSetKernelArg(tenant->kernel, 1, sizeof(seed), &seed) ||
        clSetKernelArg(tenant->kernel, 2, sizeof(stray), &stray) ||
        clEnqueueNDRangeKernel(tenant->queue, tenant->kernel, 1, NULL, &(size_t){COUNT}, NULL, 0,
                               NULL, NULL) ||
        clEnqueueReadBuffer(tenant->queue, tenant->buffer, CL_TRUE, 0, sizeof(found), found, 0,
                            NULL, NULL))
        return "error";
    return memcmp(found, expected, sizeof(found)) == 0 ? "right" : "wrong";
}

int main(int argc, char **argv)
{
    struct tenant tenant;
    if (!set_up(&tenant))
        return 1;
    cl_uint seed = argc > 1 ? (cl_uint)strtoul(argv[1], NULL, 10) : 1;
    for (char line[16]; fgets(line, sizeof(line), stdin);) {
        puts(step(&tenant, seed, strcmp(line, "crash\n") == 0 ? sizeof(cl_uint) : 0));
        fflush(stdout);
    }
    clReleaseMemObject(tenant.buffer);
    clReleaseKernel(tenant.kernel);
    clReleaseCommandQueue(tenant.queue);
    return 0;
}
