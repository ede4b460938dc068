#include "worker/opencl/move.h"

#include <stdlib.h>

struct ob_cl_records ob_cl_records = {.all = {&ob_cl_records.all, &ob_cl_records.all}};

struct origin {
    uint64_t id;
    uint64_t needs[OB_CL_MOST_NEEDS];
    bool has_storage;
};

static size_t size_of(const struct ob_cl_memory *memory)
{
    return memory->pixel_bytes * memory->extent[0] * memory->extent[1] * memory->extent[2];
}

static int keep(const struct ob_message *creation, struct origin origin)
{
    struct ob_cl_object *object = ob_map_get(&ob_cl.objects, origin.id);
    if (!object || object->record)
        return 0;
    struct ob_buf encoded = {0};
    int err = ob_message_encode(&encoded, creation);
    struct ob_cl_record *record = err ? NULL : malloc(sizeof(*record) + encoded.size);
    if (record) {
        *record = (struct ob_cl_record){.object = object, .size = encoded.size};
        memcpy(record->creation, encoded.data, encoded.size);
    }
    ob_buf_fini(&encoded);
    if (!record)
        return OB_ERR_MEMORY;

    for (size_t i = 0; i < OB_CL_MOST_NEEDS; i++)
        if ((record->needs[i] = ob_map_get(&ob_cl.objects, origin.needs[i])))
            ob_cl_object_hold(record->needs[i]);
    if (origin.has_storage && !object->status)
        record->content_bytes = size_of((struct ob_cl_memory *)object);
    ob_cl_records.content_bytes += record->content_bytes;
    ob_list_append(&ob_cl_records.all, &record->node);
    object->record = record;
    return 0;
}

static struct ob_rec_cl_contents place_only(struct ob_rec_cl_contents contents)
{
    return (struct ob_rec_cl_contents){.shared = contents.shared, .offset = contents.offset};
}

static int keep_buffer(struct ob_message message)
{
    struct ob_msg_cl_create_buffer *buffer = &message.cl_create_buffer;
    buffer->contents = place_only(buffer->contents);
    uint64_t shared = buffer->contents.shared;
    return keep(&message, (struct origin){buffer->id, {buffer->context, shared}, !shared});
}

static int keep_image(struct ob_message message)
{
    struct ob_msg_cl_create_image *image = &message.cl_create_image;
    image->contents = place_only(image->contents);
    uint64_t shared = image->contents.shared;
    return keep(&message, (struct origin){image->id,
                                          {image->context, image->parent, shared},
                                          !shared && !image->parent});
}

/* Each sub-device lives and dies alone. */
static int keep_parts(const struct ob_msg_cl_partition *partition)
{
    int err = 0;
    for (uint32_t i = 0; i < partition->ids.count && !err; i++) {
        uint64_t id = partition->ids.items[i];
        if (ob_cl_object_find(id, OB_CL_KIND_DEVICE))
            err = keep(OB_CL_MOVED_PART(id, partition->device, partition->scheme,
                                        {partition->amounts.items, partition->amounts.count}, i),
                       (struct origin){.id = id});
    }
    return err;
}

static int keep_within(const struct ob_message *creation, uint64_t id, uint64_t owner)
{
    return keep(creation, (struct origin){.id = id, .needs = {owner}});
}

int ob_cl_records_note(const struct ob_message *message)
{
    switch (message->type) {
    case OB_MSG_CL_PARTITION:
        return keep_parts(&message->cl_partition);
    case OB_MSG_CL_MOVED_PART:
        return keep_within(message, message->cl_moved_part.id, 0);
    case OB_MSG_CL_CREATE_CONTEXT:
        return keep_within(message, message->cl_create_context.id, 0);
    case OB_MSG_CL_UPLOAD:
        return keep_within(message, message->cl_upload.id, 0);
    case OB_MSG_CL_CREATE_QUEUE:
        return keep_within(message, message->cl_create_queue.id, message->cl_create_queue.context);
    case OB_MSG_CL_CREATE_SAMPLER:
        return keep_within(message, message->cl_create_sampler.id,
                           message->cl_create_sampler.context);
    case OB_MSG_CL_BUILD:
        return keep_within(message, message->cl_build.id, message->cl_build.context);
    case OB_MSG_CL_CREATE_SUB_BUFFER:
        return keep_within(message, message->cl_create_sub_buffer.id,
                           message->cl_create_sub_buffer.parent);
    case OB_MSG_CL_CREATE_BUFFER:
        return keep_buffer(*message);
    case OB_MSG_CL_CREATE_IMAGE:
        return keep_image(*message);
    case OB_MSG_CL_ALLOCATE:
        return keep(message,
                    (struct origin){message->cl_allocate.id, {message->cl_allocate.context}, true});
    default:
        return 0;
    }
}

void ob_cl_record_fail(struct ob_cl_record *record, cl_int status)
{
    record->object->status = status;
    ob_cl_records.content_bytes -= record->content_bytes;
    record->content_bytes = 0;
}

void ob_cl_record_drop(struct ob_cl_record *record)
{
    if (record->is_sent)
        ob_buf_append(&ob_cl_records.departed, &record->object->id, sizeof(uint64_t));
    ob_cl_records.content_bytes -= record->content_bytes;
    ob_list_remove(&record->node);
    for (size_t i = 0; i < OB_CL_MOST_NEEDS; i++)
        ob_cl_object_drop(record->needs[i]);
    free(record);
}
