#include "worker/opencl/probe.h"

#include "worker/opencl/executor.h"
#include "worker/stopwatch.h"

/* A CPU's driver compiles a kernel again for its first launch, and says when that is over. */
static enum ob_kernel_state look_at_cpu(void *event, uint32_t *kernels)
{
    cl_int status;
    *kernels = 1;
    if (clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status), &status, NULL) ||
        status <= CL_COMPLETE)
        return OB_KERNEL_FINISHED;
    return status == CL_RUNNING ? OB_KERNEL_RUNNING : OB_KERNEL_PREPARING;
}

/* A card's driver need not learn that a kernel has started until it has ended. */
static enum ob_kernel_state look_at_card(void *event, uint32_t *kernels)
{
    return look_at_cpu(event, kernels) == OB_KERNEL_FINISHED ? OB_KERNEL_FINISHED
                                                             : OB_KERNEL_RUNNING;
}

static void release(void *event)
{
    clReleaseEvent(event);
}

void ob_cl_probe_add(void *event, bool is_on_cpu)
{
    static const struct ob_probe_kind cpu = {look_at_cpu, release}, card = {look_at_card, release};
    ob_stopwatch_add(is_on_cpu ? &cpu : &card, event, NULL);
}
