/* Streams and events. An object that the driver refused still exists, in a failed context. */
#include "worker/cuda/executor.h"

#include "base/clock.h"

#include <stdlib.h>

int ob_cuda_stream_add(struct ob_cuda_context *context, uint64_t id, struct ob_cuda_stream **out)
{
    struct ob_cuda_stream *stream = malloc(sizeof(*stream));
    if (!stream || ob_map_put(&context->cuda->streams, id, stream)) {
        free(stream);
        return OB_ERR_MEMORY;
    }
    *stream = (struct ob_cuda_stream){.context = context, .id = id};
    ob_list_init(&stream->staging);
    ob_list_append(&context->streams, &stream->node);
    *out = stream;
    return 0;
}

int ob_serve_cu_stream_create(struct ob_cuda *cuda, const struct ob_msg_cu_stream_create *m)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
    if (!context || ob_map_get(&cuda->streams, m->stream))
        return OB_ERR_PROTOCOL;
    struct ob_cuda_stream *stream;
    int err = ob_cuda_stream_add(context, m->stream, &stream);
    if (err)
        return err;
    stream->priority = m->priority;
    stream->is_blocking = !(m->flags & CU_STREAM_NON_BLOCKING);
    context->has_had_blocking_streams |= stream->is_blocking;
    CUresult status = ob_cuda_enter(context);
    if (!status && m->priority)
        status = OB_DRIVER(cuStreamCreateWithPriority, &stream->handle, m->flags, m->priority);
    else if (!status)
        status = OB_DRIVER(cuStreamCreate, &stream->handle, m->flags);
    return ob_cuda_require(context, status, "creating a stream");
}

static void destroy_stream(struct ob_cuda_stream *stream)
{
    struct ob_cuda_context *context = stream->context;
    ob_cuda_probes_close(context->cuda);
    /* A needless completion could keep the primary context alive through a reset. */
    struct ob_cuda_completion *last;
    if (!stream->cost || (!ob_cuda_enter(context) && !OB_DRIVER(cuStreamQuery, stream->handle)))
        ob_cuda_staging_return_all(context, &stream->staging);
    else if ((last = ob_cuda_completion_create(context, 0)))
        ob_cuda_completion_enqueue(last, stream);
    ob_cuda_enter(context);
    if (stream->handle)
        OB_DRIVER(cuStreamDestroy, stream->handle);
    ob_map_remove(&context->cuda->streams, stream->id);
    ob_list_remove(&stream->node);
    free(stream);
}

int ob_serve_cu_stream_destroy(struct ob_cuda *cuda, const struct ob_msg_cu_stream_destroy *m)
{
    struct ob_cuda_stream *stream = ob_map_get(&cuda->streams, m->stream);
    if (!stream || stream->id == stream->context->id)
        return OB_ERR_PROTOCOL;
    destroy_stream(stream);
    return 0;
}

/* Of the event, or else the stream. The client will not ask about finished work again, and
 * NVIDIA's driver prints for kernels when it is waited for, not when it is queried. */
static CUresult query(struct ob_cuda_stream *stream, const struct ob_cuda_event *event)
{
    CUresult status = ob_cuda_enter(stream->context);
    if (!status)
        status = event ? OB_DRIVER(cuEventQuery, event->handle)
                       : OB_DRIVER(cuStreamQuery, stream->handle);
    if (status)
        return status;
    return event ? OB_DRIVER(cuEventSynchronize, event->handle)
                 : OB_DRIVER(cuStreamSynchronize, stream->handle);
}

/* A mark also vouches for the streams that this one takes turns with, and a query does not. */
static bool stands_alone(const struct ob_cuda_stream *stream)
{
    return stream->handle ? !stream->is_blocking : !stream->context->has_had_blocking_streams;
}

int ob_serve_cu_mark(struct ob_cuda *cuda, const struct ob_msg_cu_mark *m)
{
    struct ob_cuda_stream *stream = ob_map_get(&cuda->streams, m->stream);
    if (!stream)
        return OB_ERR_PROTOCOL;
    struct ob_cuda_completion *completion = ob_cuda_completion_create(stream->context, m->mark);
    if (!completion)
        return OB_ERR_MEMORY;
    if (!stream->cost && stands_alone(stream) && query(stream, NULL) == CUDA_SUCCESS)
        ob_cuda_completion_post(completion);
    else
        ob_cuda_completion_watch(completion, stream);
    return 0;
}

int ob_serve_cu_poll(struct ob_cuda *cuda, const struct ob_msg_cu_poll *m)
{
    struct ob_cuda_stream *stream = ob_map_get(&cuda->streams, m->stream);
    struct ob_cuda_event *event = ob_map_get(&cuda->events, m->event);
    if (!stream || (m->event && (!event || event->context != stream->context)))
        return OB_ERR_PROTOCOL;
    struct ob_cuda_completion *completion = ob_cuda_completion_create(stream->context, m->mark);
    if (!completion)
        return OB_ERR_MEMORY;
    completion->status = query(stream, event);
    ob_cuda_completion_post(completion);
    return 0;
}

int ob_serve_cu_event_create(struct ob_cuda *cuda, const struct ob_msg_cu_event_create *m)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
    if (!context || !m->event || ob_map_get(&cuda->events, m->event))
        return OB_ERR_PROTOCOL;
    struct ob_cuda_event *event = malloc(sizeof(*event));
    if (!event || ob_map_put(&cuda->events, m->event, event)) {
        free(event);
        return OB_ERR_MEMORY;
    }
    *event = (struct ob_cuda_event){.context = context, .id = m->event};
    event->is_timed = !(m->flags & CU_EVENT_DISABLE_TIMING);
    /* To the front, since the end is for the latest records. */
    ob_list_append(context->events.next, &event->node);
    CUresult status = ob_cuda_enter(context);
    if (!status)
        status = OB_DRIVER(cuEventCreate, &event->handle, m->flags & CU_EVENT_DISABLE_TIMING);
    return ob_cuda_require(context, status, "creating an event");
}

static void destroy_event(struct ob_cuda_event *event)
{
    ob_cuda_enter(event->context);
    if (event->handle)
        OB_DRIVER(cuEventDestroy, event->handle);
    ob_map_remove(&event->context->cuda->events, event->id);
    ob_list_remove(&event->node);
    free(event);
}

int ob_serve_cu_event_destroy(struct ob_cuda *cuda, const struct ob_msg_cu_event_destroy *m)
{
    struct ob_cuda_event *event = ob_map_get(&cuda->events, m->event);
    if (!event)
        return OB_ERR_PROTOCOL;
    destroy_event(event);
    return 0;
}

int ob_serve_cu_event_record(struct ob_cuda *cuda, const struct ob_msg_cu_event_record *m)
{
    struct ob_cuda_stream *stream = ob_map_get(&cuda->streams, m->stream);
    struct ob_cuda_event *event = ob_map_get(&cuda->events, m->event);
    if (!stream || !event || event->context != stream->context)
        return OB_ERR_PROTOCOL;
    CUresult status = ob_cuda_enter(stream->context);
    if (!status)
        status = OB_DRIVER(cuEventRecord, event->handle, stream->handle);
    ob_cuda_event_stamp(event, status ? 0 : m->stamp);
    return ob_cuda_require(stream->context, status, "recording an event");
}

int ob_serve_cu_event_wait(struct ob_cuda *cuda, const struct ob_msg_cu_event_wait *m)
{
    struct ob_cuda_stream *stream = ob_map_get(&cuda->streams, m->stream);
    struct ob_cuda_event *event = ob_map_get(&cuda->events, m->event);
    if (!stream || !event)
        return OB_ERR_PROTOCOL;
    CUresult status = ob_cuda_enter(stream->context);
    /* A failed context does no more work, and may lack the event. */
    if (!status && !event->context->failure)
        status = OB_DRIVER(cuStreamWaitEvent, stream->handle, event->handle, 0);
    return ob_cuda_require(stream->context, status, "waiting for an event");
}

int ob_serve_cu_event_elapsed(struct ob_cuda *cuda, const struct ob_msg_cu_event_elapsed *m)
{
    struct ob_cuda_event *start = ob_map_get(&cuda->events, m->start);
    struct ob_cuda_event *end = ob_map_get(&cuda->events, m->end);
    if (!start || !end || start->context != end->context)
        return OB_ERR_PROTOCOL;
    double nanoseconds = 0;
    CUresult status = ob_cuda_enter(start->context);
    if (!status)
        status = ob_cuda_elapsed(start, end, &nanoseconds);
    float milliseconds = (float)(nanoseconds / OB_MILLISECOND);
    uint32_t bits;
    memcpy(&bits, &milliseconds, sizeof(bits));
    return ob_cuda_answer(cuda, m->ticket, status, bits, 0);
}

void ob_cuda_streams_destroy(struct ob_cuda_context *context)
{
    OB_LIST_FOR_EACH (node, &context->events)
        destroy_event(OB_CONTAINER_OF(node, struct ob_cuda_event, node));
    OB_LIST_FOR_EACH (node, &context->streams)
        destroy_stream(OB_CONTAINER_OF(node, struct ob_cuda_stream, node));
}
