/* An OpenCL program whose kernel makes whatever system call it is asked to, and so stands for a
 * kernel that owns its worker. It answers each request on standard input with the same bytes,
 * changed by the call. sandbox_support.py is its other half. */
#define CL_TARGET_OPENCL_VERSION 120

#include "sandbox/private.h"

#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>

struct request {
    char name[32];
    int64_t number; /* and then the result */
    int64_t arguments[6];
    int64_t pointers; /* a bit for each argument that is an offset into `data` */
    char data[4096];
};

/* A child tries to leave its process group, and then stays for ever. */
static const char *source =
    "static long call(long n, long a, long b, long c, long d, long e, long f) {\n"
#ifdef __aarch64__
    "    register long x8 __asm__(\"x8\") = n, x0 __asm__(\"x0\") = a, x1 __asm__(\"x1\") = b,\n"
    "        x2 __asm__(\"x2\") = c, x3 __asm__(\"x3\") = d, x4 __asm__(\"x4\") = e,\n"
    "        x5 __asm__(\"x5\") = f;\n"
    "    __asm__ volatile(\"svc 0\" : \"+r\"(x0)\n"
    "        : \"r\"(x8), \"r\"(x1), \"r\"(x2), \"r\"(x3), \"r\"(x4), \"r\"(x5) : \"memory\");\n"
    "    return x0;\n"
#else
    "    __asm__ volatile(\"mov %4, %%r10; mov %5, %%r8; mov %6, %%r9; syscall\" : \"+a\"(n)\n"
    "        : \"D\"(a), \"S\"(b), \"d\"(c), \"r\"(d), \"r\"(e), \"r\"(f)\n"
    "        : \"rcx\", \"r8\", \"r9\", \"r10\", \"r11\", \"memory\");\n"
    "    return n;\n"
#endif
    "}\n"
    "#define A(i) (r[5 + i] + (r[11] >> i & 1 ? (long)(r + 12) : 0))\n"
    "kernel void intrude(global long *r) {\n"
    "    long result = call(r[4], A(0), A(1), A(2), A(3), A(4), A(5));\n"
    "    if (r[4] == CLONE && result == 0) {\n"
    "        call(SETSID, 0, 0, 0, 0, 0, 0);\n"
    "        while (call(PPOLL, 0, 0, 0, 0, 0, 0) <= 0) {}\n"
    "    }\n"
    "    r[4] = result;\n"
    "}\n";

static void check(cl_int status, const char *what)
{
    if (status) {
        fprintf(stderr, "intruder: cannot %s: error %d\n", what, status);
        exit(1);
    }
}

/* With an argument, it only holds a session open. */
int main(int argc, char **argv)
{
    (void)argv;
    static struct request request;
    cl_platform_id platform;
    cl_device_id device;
    cl_int status;
    check(clGetPlatformIDs(1, &platform, NULL), "find a platform");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL), "find a CPU");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    if (argc > 1)
        getchar();
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    cl_mem buffer = clCreateBuffer(context, 0, sizeof(request), NULL, &status);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    char options[96];
    snprintf(options, sizeof(options), "-DCLONE=%d -DSETSID=%d -DPPOLL=%d", SYS_clone, SYS_setsid,
             SYS_ppoll);
    check(clBuildProgram(program, 0, NULL, options, NULL, NULL), "build");
    cl_kernel kernel = clCreateKernel(program, "intrude", &status);
    check(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer), "set the argument");

    while (fread(&request, sizeof(request), 1, stdin) == 1) {
        check((request.number = ob_call_number(request.name)) < 0, "find that call");
        clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof(request), &request, 0, NULL, NULL);
        check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL),
              "launch");
        check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof(request), &request, 0, NULL,
                                  NULL),
              "read");
        fwrite(&request, sizeof(request), 1, stdout);
        fflush(stdout);
    }
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseMemObject(buffer);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return 0;
}
