/* Preloaded into a worker, this makes its OpenCL driver act as another would. The file that
 * OTHER_DRIVER names holds the words that say how, and is read at each call. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300

#include <CL/cl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(function) (__extension__(__typeof__(&(function))) dlsym(RTLD_NEXT, #function))
#define EXPORT __attribute__((visibility("default")))

static bool is(const char *word)
{
    char words[256] = "";
    const char *path = getenv("OTHER_DRIVER");
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    bool found = read(fd, words, sizeof(words) - 1) > 0 && strstr(words, word);
    close(fd);
    return found;
}

/* Holds a move at a known stage, for as long as the test likes. */
static void stop_if(const char *word)
{
    if (is(word))
        raise(SIGSTOP);
}

EXPORT cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void *value,
                              size_t *needed)
{
    cl_int status = REAL(clGetDeviceInfo)(device, name, size, value, needed);
    if (!status && value && name == CL_DEVICE_TYPE && is("card"))
        *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    if (!status && value && name == CL_DEVICE_GLOBAL_MEM_SIZE && is("little-memory"))
        *(cl_ulong *)value = 1 << 20;
    if (!status && value && name == CL_DEVICE_ADDRESS_BITS && is("32-bit"))
        *(cl_uint *)value = 32;
    return status;
}

EXPORT cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                             const char *options, void(CL_CALLBACK *notify)(cl_program, void *),
                             void *argument)
{
    stop_if("stop-building");
    if (is("no-compiler"))
        options = "-Dget_global_id=missing";
    return REAL(clBuildProgram)(program, count, devices, options, notify, argument);
}

EXPORT cl_int clCreateKernelsInProgram(cl_program program, cl_uint count, cl_kernel *kernels,
                                       cl_uint *made)
{
    cl_int status = REAL(clCreateKernelsInProgram)(program, count, kernels, made);
    if (!status && count > 1 && is("reordering")) {
        cl_kernel first = kernels[0];
        memmove(kernels, kernels + 1, (count - 1) * sizeof(cl_kernel));
        kernels[count - 1] = first;
    }
    return status;
}

EXPORT cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                       cl_kernel_work_group_info name, size_t size, void *value,
                                       size_t *needed)
{
    cl_int status = REAL(clGetKernelWorkGroupInfo)(kernel, device, name, size, value, needed);
    if (!status && value && name == CL_KERNEL_WORK_GROUP_SIZE && is("small-groups"))
        *(size_t *)value = 16;
    return status;
}

EXPORT cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info name, size_t size,
                                      void *value, size_t *needed)
{
    cl_int status = REAL(clGetEventProfilingInfo)(event, name, size, value, needed);
    if (!status && value && is("own-clock"))
        *(cl_ulong *)value += UINT64_C(1) << 50;
    return status;
}

/* Only a move makes blocking reads and writes. */
EXPORT cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                                  size_t offset, size_t size, void *data, cl_uint count,
                                  const cl_event *waits, cl_event *event)
{
    if (blocking && offset)
        stop_if("stop-reading");
    return REAL(clEnqueueReadBuffer)(queue, buffer, blocking, offset, size, data, count, waits,
                                     event);
}

EXPORT cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                                   size_t offset, size_t size, const void *data, cl_uint count,
                                   const cl_event *waits, cl_event *event)
{
    if (blocking && offset)
        stop_if("stop-writing");
    return REAL(clEnqueueWriteBuffer)(queue, buffer, blocking, offset, size, data, count, waits,
                                      event);
}
