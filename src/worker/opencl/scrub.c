/* OpenCL promises nothing about new memory, and some drivers hand out what another process left on
 * the card. A CPU's pages come zeroed from Linux, and hold at worst this session's own bytes. */
#include "worker/opencl/executor.h"

bool ob_cl_context_is_on_cpu(const struct ob_cl_context *context)
{
    for (uint32_t i = 0; i < context->device_count; i++)
        if (!context->devices[i]->is_cpu)
            return false;
    return true;
}

static cl_int fill(cl_command_queue queue, const struct ob_cl_memory *memory)
{
    static const cl_uint4 zeros;
    if (memory->is_image)
        return clEnqueueFillImage(queue, memory->native, &zeros, (size_t[3]){0}, memory->extent, 0,
                                  NULL, NULL);
    size_t size = memory->extent[0], unit = OB_MIN(size & -size, sizeof(zeros));
    return clEnqueueFillBuffer(queue, memory->native, &zeros, unit, 0, size, 0, NULL, NULL);
}

/* On a queue of its own, so that the wait is for none of the program's commands. */
cl_int ob_cl_scrub(struct ob_cl_context *context, struct ob_cl_memory *memory)
{
    if (ob_cl_context_is_on_cpu(context))
        return CL_SUCCESS;
    cl_int status = CL_SUCCESS;
    if (!context->scrubber)
        context->scrubber =
            clCreateCommandQueue(context->native, context->devices[0]->native, 0, &status);
    if (!status)
        status = fill(context->scrubber, memory);
    if (!status)
        status = clFinish(context->scrubber);
    if (status) {
        clReleaseMemObject(memory->native);
        memory->native = NULL;
    }
    return status;
}
