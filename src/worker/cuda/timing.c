/* Tells the client when its latest events happened, along with a mark, so that
 * cuEventElapsedTime() after a synchronisation needs no round trip of its own. Times also have
 * to outlast a move, which the driver's events do not. */
#include "worker/cuda/transit.h"

#include "base/clock.h"

/* An interval often starts before the previous synchronisation, so some are told again. */
enum { REPEATED = 8, MOST_TOLD = 256 };

void ob_cuda_event_stamp(struct ob_cuda_event *event, uint64_t stamp)
{
    event->stamp = stamp;
    event->is_past = false;
    event->age = 0;
    if (!stamp)
        return;
    ob_list_remove(&event->node);
    ob_list_append(&event->context->events, &event->node);
    event->context->untold_records++;
}

static CUevent reference_of(const struct ob_cuda_event *event)
{
    return event->is_past ? event->context->arrival_event : event->handle;
}

CUresult ob_cuda_elapsed(const struct ob_cuda_event *start, const struct ob_cuda_event *end,
                         double *nanoseconds)
{
    float milliseconds = 0;
    CUresult status =
        OB_DRIVER(cuEventElapsedTime, &milliseconds, reference_of(start), reference_of(end));
    *nanoseconds = (double)milliseconds * OB_MILLISECOND + (double)start->age - (double)end->age;
    return status;
}

int ob_cuda_tell_times(struct ob_cuda_context *context)
{
    if (!context->untold_records || ob_cuda_enter(context))
        return 0;
    struct ob_list *node = &context->events;
    size_t left = 0;
    while (left < OB_MIN(context->untold_records + REPEATED, MOST_TOLD) &&
           node->previous != &context->events)
        node = node->previous, left++;

    /* Each is measured from the one before, since a float holds a long interval only roughly. */
    struct ob_rec_cu_event_time times[MOST_TOLD];
    uint32_t count = 0;
    const struct ob_cuda_event *previous = NULL;
    double nanoseconds = 0;
    context->untold_records = 0;
    for (; left; left--, node = node->next) {
        const struct ob_cuda_event *event = OB_CONTAINER_OF(node, struct ob_cuda_event, node);
        double step;
        if (!event->stamp)
            continue;
        if (ob_cuda_elapsed(previous ? previous : event, event, &step)) {
            context->untold_records = OB_MAX(context->untold_records, left);
            continue;
        }
        nanoseconds += step;
        times[count++] = (struct ob_rec_cu_event_time){event->stamp, (int64_t)nanoseconds};
        previous = event;
    }
    return count ? ob_link_send(context->cuda->link, OB_CU_EVENT_TIMES(context->id, {times, count}))
                 : 0;
}

/* On an idle device. The caller destroys *event, if it is set. */
static CUresult record_now(struct ob_cuda_context *context, CUevent *event)
{
    CUresult status = ob_cuda_enter(context);
    if (!status)
        status = OB_DRIVER(cuEventCreate, event, CU_EVENT_DEFAULT);
    if (!status)
        status = OB_DRIVER(cuEventRecord, *event, NULL);
    return status ? status : OB_DRIVER(cuEventSynchronize, *event);
}

/* From the latest back, since the target puts each new one at the front of its list. */
void ob_cuda_put_events(struct ob_cuda_context *context)
{
    struct ob_cuda *cuda = context->cuda;
    struct ob_cuda_event now = {.context = context};
    const struct ob_cuda_event *later = &now;
    CUresult status = context->failure ? CUDA_SUCCESS : record_now(context, &now.handle);
    double age = 0, step = 0;
    for (struct ob_list *node = context->events.previous; node != &context->events && !status;
         node = node->previous) {
        const struct ob_cuda_event *event = OB_CONTAINER_OF(node, struct ob_cuda_event, node);
        unsigned flags = event->is_timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING;
        OB_CUDA_PUT(cuda, OB_CU_EVENT_CREATE(context->id, event->id, flags));
        if (!event->stamp || !event->is_timed || context->failure)
            continue;
        status = ob_cuda_elapsed(event, later, &step);
        age += step;
        later = event;
        OB_CUDA_PUT(cuda, OB_CU_MOVE_EVENT(event->id, event->stamp, (int64_t)age));
    }
    if (now.handle)
        OB_DRIVER(cuEventDestroy, now.handle);
    if (status)
        OB_CUDA_REFUSE(cuda, "the times of the session's events cannot be read (%s)",
                       ob_cuda_status_name(status));
}

int ob_cuda_unpack_event(struct ob_cuda *cuda, const struct ob_msg_cu_move_event *m)
{
    /* Ten years either way, so that no sum of intervals overflows. */
    const int64_t longest = OB_SECOND * INT64_C(3600) * 24 * 3650;
    struct ob_cuda_event *event = ob_map_get(&cuda->events, m->event);
    if (!event || m->age > longest || m->age < -longest)
        return OB_ERR_PROTOCOL;
    struct ob_cuda_context *context = event->context;
    CUresult status =
        context->arrival_event ? CUDA_SUCCESS : record_now(context, &context->arrival_event);
    if (status)
        OB_CUDA_REFUSE(cuda, "it cannot record an event (%s)", ob_cuda_status_name(status));
    event->stamp = m->stamp;
    event->is_past = true;
    event->age = m->age;
    return 0;
}
