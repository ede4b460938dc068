#include "worker/core.h"

#include "base/clock.h"
#include "base/log.h"
#include "worker/control.h"
#include "worker/figures.h"
#include "worker/quota.h"

#include <sched.h>

#define GATEWAY_PATIENCE (10 * OB_SECOND)

static const struct ob_executor *const executors[OB_EXECUTORS] = {
    [OB_OPENCL] = &ob_opencl_executor,
    [OB_CUDA] = &ob_cuda_executor,
};

static int32_t *place_in(struct ob_rec_device *device, size_t api)
{
    return api == OB_OPENCL ? &device->opencl : &device->cuda;
}

static void list_devices(struct ob_worker *worker, size_t api)
{
    struct ob_running_executor *running = &worker->executors[api];
    for (uint32_t i = 0; i < running->offer.device_count; i++) {
        const struct ob_offered_device *offered = &running->offer.devices[i];
        while (worker->device_count <= offered->place)
            worker->devices[worker->device_count++] =
                (struct ob_rec_device){.name = "", .opencl = -1, .cuda = -1};
        struct ob_rec_device *device = &worker->devices[running->listed_as[i] = offered->place];
        if (!*device->name) {
            device->name = offered->name;
            device->kind = offered->kind;
            device->memory = offered->memory;
        }
        *place_in(device, api) = (int32_t)i;
    }
}

/* A driver's threads inherit the batch policy, under which waking does not preempt. Otherwise a CPU
 * driver's threads take the processor from the dispatcher while it holds the lock that they want,
 * several times in each launch. */
static int start_executor(struct ob_worker *worker, size_t api, struct ob_error *error)
{
    struct ob_running_executor *running = &worker->executors[api];
    const struct sched_param none = {0};
    bool batch = sched_getscheduler(0) == SCHED_OTHER && !sched_setscheduler(0, SCHED_BATCH, &none);
    int status = executors[api]->start(worker, &running->state, &running->offer, error);
    if (batch)
        sched_setscheduler(0, SCHED_OTHER, &none);
    return status;
}

int ob_devices_start(struct ob_worker *worker, struct ob_error *error)
{
    struct ob_buf causes = {0};
    for (size_t api = 0; api < OB_EXECUTORS; api++) {
        struct ob_running_executor *running = &worker->executors[api];
        const struct ob_executor *executor = executors[api];
        struct ob_error cause;
        if (start_executor(worker, api, &cause)) {
            ob_log(OB_LOG_DEBUG, "%s: %s", executor->name, cause.text);
            ob_buf_printf(&causes, "%s%s: %s", causes.size ? "; " : "", executor->name, cause.text);
        } else {
            running->executor = executor;
            list_devices(worker, api);
        }
    }
    int status = 0;
    if (!worker->device_count && ob_quota_hides_devices())
        status = ob_fail(error, OB_ERR_NOT_FOUND,
                         "your limits allow you none of the server's devices (devices)");
    else if (!worker->device_count)
        status = ob_fail(error, OB_ERR_NOT_FOUND, "the server has no devices (%s)",
                         ob_buf_text(&causes));
    ob_buf_fini(&causes);
    return status;
}

static struct ob_running_executor *running_of(struct ob_worker *worker,
                                              const struct ob_executor *executor)
{
    return &worker->executors[executor == executors[OB_CUDA] ? OB_CUDA : OB_OPENCL];
}

void ob_worker_use_device(struct ob_worker *worker, const struct ob_executor *executor,
                          uint32_t index)
{
    ob_worker_count_memory(worker, executor, index, 0);
}

void ob_worker_count_memory(struct ob_worker *worker, const struct ob_executor *executor,
                            uint32_t index, int64_t change)
{
    _Static_assert(OB_COUNT_OF(worker->devices) <= OB_MAX_SERVER_DEVICES, "each has its figures");
    ob_figures_count_memory(running_of(worker, executor)->listed_as[index], change);
}

size_t ob_worker_list_uses(struct ob_worker *worker, const struct ob_executor *executor,
                           uint32_t index, struct ob_device_use *uses, size_t room)
{
    struct ob_parcel answer;
    if (ob_control_ask(OB_USES_QUERY(.device = running_of(worker, executor)->listed_as[index]),
                       ob_now() + GATEWAY_PATIENCE, &answer))
        return 0;
    const struct ob_msg_uses_report *report = &answer.message.uses_report;
    size_t count = answer.message.type == OB_MSG_USES_REPORT ? OB_MIN(report->uses.count, room) : 0;
    for (size_t i = 0; i < count; i++)
        uses[i] = (struct ob_device_use){report->uses.items[i].pid, report->uses.items[i].memory};
    ob_parcel_fini(&answer);
    return count;
}
