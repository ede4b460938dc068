#include "portable/observer.h"

#include "portable/private.h"

static const struct outboard_observer *observer;

void outboard_observe(const struct outboard_observer *given)
{
    observer = given;
}

cl_int ob_observed_launch(cl_command_queue queue, cl_kernel kernel, size_t work_items,
                          size_t group_size, bool is_on_cpu)
{
    cl_event event = NULL;
    bool is_observed = observer && observer->launched;
    cl_int failure = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &work_items, &group_size, 0,
                                            NULL, is_observed ? &event : NULL);
    if (!failure && is_observed)
        observer->launched(event, is_on_cpu);
    return failure;
}

cl_int ob_observed_build(cl_program program, cl_device_id device, const char *options)
{
    if (observer)
        observer->build_begins();
    cl_int failure = clBuildProgram(program, 1, &device, options, NULL, NULL);
    if (observer)
        observer->build_ends();
    return failure;
}
