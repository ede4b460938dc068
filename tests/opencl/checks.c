/* opencl-checks GROUP: an ordinary OpenCL program that checks its own results. */
#include "checks.h"

#include <stdio.h>
#include <unistd.h>

cl_device_id devices[2];
cl_context context;
cl_command_queue queue;
cl_int status;

static cl_kernel adder;
static struct kept {
    enum { QUEUE, MEMORY, PROGRAM, KERNEL, EVENT, WORDS } kind;
    void *handle;
} kept[256];
static size_t kept_count;

static void *keep(struct kept item)
{
    OK(status);
    assert_true(kept_count < OB_COUNT_OF(kept));
    kept[kept_count++] = item;
    return item.handle;
}

int open_context(void **state)
{
    (void)state;
    cl_platform_id platform;
    cl_uint count;
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, OB_COUNT_OF(devices), devices, &count));
    context = clCreateContext(NULL, OB_MIN(count, 2), devices, NULL, NULL, &status);
    OK(status);
    queue = new_queue(devices[0], 0);
    adder = NULL;
    return 0;
}

static cl_int release(const struct kept *item)
{
    switch (item->kind) {
    case QUEUE:
        return clReleaseCommandQueue(item->handle);
    case MEMORY:
        return clReleaseMemObject(item->handle);
    case PROGRAM:
        return clReleaseProgram(item->handle);
    case KERNEL:
        return clReleaseKernel(item->handle);
    case EVENT:
        return item->handle ? clReleaseEvent(item->handle) : CL_SUCCESS;
    default:
        free(item->handle);
        return CL_SUCCESS;
    }
}

int close_context(void **state)
{
    (void)state;
    while (kept_count)
        OK(release(&kept[--kept_count]));
    return clReleaseContext(context);
}

bool is_outboard(void)
{
    cl_platform_id platform;
    char name[256];
    return !clGetPlatformIDs(1, &platform, NULL) &&
           !clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof(name), name, NULL) &&
           strcmp(name, "Outboard") == 0;
}

void skip_unless_outboard(void)
{
    if (!is_outboard())
        skip();
}

cl_command_queue new_queue(cl_device_id device, cl_command_queue_properties properties)
{
    return keep((struct kept){QUEUE, clCreateCommandQueue(context, device, properties, &status)});
}

cl_mem keep_memory(cl_mem memory)
{
    return keep((struct kept){MEMORY, memory});
}

cl_mem new_buffer(size_t words, const cl_uint *contents)
{
    return keep_memory(clCreateBuffer(context, contents ? CL_MEM_COPY_HOST_PTR : 0,
                                      words * sizeof(cl_uint), (void *)contents, &status));
}

cl_program new_program(const char *source)
{
    return keep(
        (struct kept){PROGRAM, clCreateProgramWithSource(context, 1, &source, NULL, &status)});
}

cl_kernel kernel_of(cl_program program, const char *name)
{
    return keep((struct kept){KERNEL, clCreateKernel(program, name, &status)});
}

cl_kernel new_kernel(const char *source, const char *name)
{
    cl_program program = new_program(source);
    OK(clBuildProgram(program, 0, NULL, "-cl-kernel-arg-info", NULL, NULL));
    return kernel_of(program, name);
}

cl_event new_user_event(void)
{
    return keep((struct kept){EVENT, clCreateUserEvent(context, &status)});
}

cl_event *event_slot(void)
{
    status = CL_SUCCESS;
    keep((struct kept){EVENT, NULL});
    return (cl_event *)&kept[kept_count - 1].handle;
}

cl_uint *new_words(size_t count, cl_uint first)
{
    cl_uint *words = aligned_alloc(4096, ob_round_up(count * sizeof(*words), 4096));
    status = words ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY;
    for (size_t i = 0; words && i < count; i++)
        words[i] = first + (cl_uint)i;
    return keep((struct kept){WORDS, words});
}

void add(cl_command_queue on, cl_mem buffer, size_t words, cl_uint amount, cl_uint wait_count,
         const cl_event *waits, cl_event *event)
{
    if (!adder)
        adder = new_kernel("kernel void add(global uint *words, uint amount)"
                           "{ words[get_global_id(0)] += amount; }",
                           "add");
    OK(clSetKernelArg(adder, 0, sizeof(buffer), &buffer));
    OK(clSetKernelArg(adder, 1, sizeof(amount), &amount));
    OK(clEnqueueNDRangeKernel(on, adder, 1, NULL, &words, XYZ(32), wait_count, waits, event));
}

void assert_counts_from(const cl_uint *words, size_t count, cl_uint first)
{
    for (size_t i = 0; i < count; i++)
        if (words[i] != first + i)
            fail_msg("word %zu is %u, not %zu", i, words[i], first + i);
}

void assert_buffer_counts_from(cl_command_queue on, cl_mem buffer, size_t count, cl_uint first)
{
    cl_uint *words = new_words(count, ~first);
    OK(clEnqueueReadBuffer(on, buffer, CL_TRUE, 0, count * sizeof(*words), words, NO_EVENTS));
    assert_counts_from(words, count, first);
}

cl_int status_of(cl_event event)
{
    cl_int value;
    OK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(value), &value, NULL));
    return value;
}

void await_count(atomic_int *counter, int expected)
{
    for (int tries = 0; tries < 30000 && *counter != expected; tries++)
        usleep(1000);
    assert_int_equal(*counter, expected);
}

/* PoCL's threads may still be releasing the last context while exit() destroys its compiler. */
static int leave(int failures)
{
    if (!is_outboard())
        _exit(failures);
    return failures;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } groups[] = {
        {"memory", check_memory},     {"events", check_events},
        {"programs", check_programs}, {"remote", check_remote},
        {"spanning", check_spanning}, {"dying-server", check_dying_server},
        {"devices", check_devices},   {"svm", check_svm},
        {"bounds", check_bounds},     {"neighbours", check_neighbours},
        {"moving", check_moving},     {"travelling", check_travelling},
    };
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    for (size_t i = 0; argc > 1 && i < OB_COUNT_OF(groups); i++)
        if (strcmp(argv[1], groups[i].name) == 0)
            return leave(groups[i].run());
    fputs("usage: opencl-checks GROUP [TEST]\n", stderr);
    return 2;
}
