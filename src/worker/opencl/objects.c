/* The table of objects, and the simple ones: contexts, queues and samplers. */
#include "worker/opencl/move.h"

#include <stdlib.h>

void ob_cl_send(const struct ob_message *message)
{
    if (ob_cl.is_arriving) {
        ob_cl_overhear(message);
        return;
    }
    int err = ob_link_send(ob_cl.link, message);
    if (err && err != OB_ERR_LOST)
        ob_link_close(ob_cl.link, err);
}

int ob_cl_object_add(struct ob_cl_object head, size_t size, void **out)
{
    if (!head.id || ob_map_get(&ob_cl.objects, head.id))
        return OB_ERR_PROTOCOL;
    struct ob_cl_object *object = calloc(1, size);
    if (!object || ob_map_put(&ob_cl.objects, head.id, object)) {
        free(object);
        return OB_ERR_MEMORY;
    }
    *object = head;
    object->references++;
    *out = object;
    return 0;
}

void *ob_cl_object_find(uint64_t id, enum ob_cl_kind kind)
{
    struct ob_cl_object *object = ob_map_get(&ob_cl.objects, id);
    return object && object->kind == kind ? object : NULL;
}

void *ob_cl_object_hold(void *object)
{
    ((struct ob_cl_object *)object)->references++;
    return object;
}

void ob_cl_object_drop(struct ob_cl_object *object)
{
    if (!object || --object->references)
        return;
    object->fini(object);
    if (object->record)
        ob_cl_record_drop(object->record);
    free(object);
}

void ob_cl_object_forget(struct ob_cl_object *object)
{
    if (object->id && ob_map_get(&ob_cl.objects, object->id) == object)
        ob_cl_object_drop(ob_map_remove(&ob_cl.objects, object->id));
}

void ob_cl_object_settle(struct ob_cl_object *object, cl_int status, const char *action)
{
    object->status = status;
    if (status)
        ob_cl_send(OB_CL_FAILED(.context = object->context, .status = status, .action = action));
}

int ob_cl_serve_cl_release(const struct ob_message *message)
{
    ob_cl_object_drop(ob_map_remove(&ob_cl.objects, message->cl_release.id));
    return 0;
}

struct ob_cl_device *ob_cl_context_device(const struct ob_cl_context *context, uint64_t id)
{
    struct ob_cl_device *device = ob_cl_device_find(id);
    for (uint32_t i = 0; i < context->device_count; i++)
        if (ob_cl_device_is_part_of(device, context->devices[i]))
            return device;
    return NULL;
}

static void context_fini(struct ob_cl_object *object)
{
    struct ob_cl_context *context = (struct ob_cl_context *)object;
    if (context->scrubber)
        clReleaseCommandQueue(context->scrubber);
    if (context->native)
        clReleaseContext(context->native);
    for (uint32_t i = 0; i < context->device_count; i++)
        ob_cl_object_drop(&context->devices[i]->object);
}

/* Each once: after a move, one device may stand in for several. */
static cl_uint list_natives(const struct ob_cl_context *context, cl_device_id *natives)
{
    cl_uint count = 0;
    for (uint32_t i = 0; i < context->device_count; i++) {
        cl_uint place = 0;
        while (place < count && natives[place] != context->devices[i]->native)
            place++;
        natives[place] = context->devices[i]->native;
        count += place == count;
    }
    return count;
}

int ob_cl_serve_cl_create_context(const struct ob_message *message)
{
    const struct ob_msg_cl_create_context *create = &message->cl_create_context;
    struct ob_cl_object head = {create->id, create->id, OB_CL_KIND_CONTEXT, .fini = context_fini};
    struct ob_cl_context *context;
    uint32_t count = create->devices.count;
    size_t size = sizeof(*context) + count * sizeof(struct ob_cl_device *);
    int err = count ? ob_cl_object_add(head, size, (void **)&context) : OB_ERR_PROTOCOL;
    if (err)
        return err;
    for (uint32_t i = 0; i < count; i++) {
        struct ob_cl_device *device = ob_cl_device_find(create->devices.items[i]);
        if (!device || (i && device->platform != context->devices[0]->platform))
            return OB_ERR_PROTOCOL;
        context->devices[context->device_count++] = ob_cl_object_hold(device);
    }

    cl_device_id *natives = calloc(count, sizeof(cl_device_id));
    if (!natives)
        return OB_ERR_MEMORY;
    cl_int status;
    context->native =
        clCreateContext(NULL, list_natives(context, natives), natives, NULL, NULL, &status);
    free(natives);
    ob_cl_object_settle(&context->object, status, "create a context");
    return 0;
}

static void queue_fini(struct ob_cl_object *object)
{
    struct ob_cl_queue *queue = (struct ob_cl_queue *)object;
    ob_cl_schedule_queue_fini(queue);
    if (queue->native)
        clReleaseCommandQueue(queue->native);
    ob_cl_object_drop(&queue->device->object);
}

int ob_cl_serve_cl_create_queue(const struct ob_message *message)
{
    const struct ob_msg_cl_create_queue *create = &message->cl_create_queue;
    struct ob_cl_context *context = ob_cl_object_find(create->context, OB_CL_KIND_CONTEXT);
    struct ob_cl_device *device = context ? ob_cl_context_device(context, create->device) : NULL;
    cl_command_queue_properties known =
        CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE;
    if (!device || create->properties & ~known)
        return OB_ERR_PROTOCOL;

    struct ob_cl_object head = {create->id, create->context, OB_CL_KIND_QUEUE, .fini = queue_fini};
    struct ob_cl_queue *queue;
    int err = ob_cl_object_add(head, sizeof(*queue), (void **)&queue);
    if (err)
        return err;
    queue->device = ob_cl_object_hold(device);
    device->has_had_queue = true;
    queue->in_order = !(create->properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    ob_cl_schedule_queue_init(queue);
    ob_worker_use_device(ob_cl.worker, &ob_opencl_executor, device->index);

    cl_int status = context->object.status;
    if (!status)
        queue->native =
            clCreateCommandQueue(context->native, device->native, create->properties, &status);
    ob_cl_object_settle(&queue->object, status, "create a command queue");
    return 0;
}

static void sampler_fini(struct ob_cl_object *object)
{
    struct ob_cl_sampler *sampler = (struct ob_cl_sampler *)object;
    if (sampler->native)
        clReleaseSampler(sampler->native);
}

int ob_cl_serve_cl_create_sampler(const struct ob_message *message)
{
    const struct ob_msg_cl_create_sampler *create = &message->cl_create_sampler;
    struct ob_cl_context *context = ob_cl_object_find(create->context, OB_CL_KIND_CONTEXT);
    struct ob_cl_object head = {create->id, create->context, OB_CL_KIND_SAMPLER,
                                .fini = sampler_fini};
    struct ob_cl_sampler *sampler;
    int err =
        context ? ob_cl_object_add(head, sizeof(*sampler), (void **)&sampler) : OB_ERR_PROTOCOL;
    if (err)
        return err;

    cl_int status = context->object.status;
    if (!status)
        sampler->native = clCreateSampler(context->native, create->normalized, create->addressing,
                                          create->filter, &status);
    ob_cl_object_settle(&sampler->object, status, "create a sampler");
    return 0;
}
