/* The driver finishes all that it has been given. What is left is objects, their contents, and the
 * commands that the scheduler holds. An object that the client has released, but that another still
 * needs, is made under its old id, which is released again at the very end. */
#include "worker/opencl/move.h"

#include <stdlib.h>

/* Memory objects by id, released ones too, while their contents are on their way. */
static struct ob_map leaving;

static void put(const struct ob_message *record)
{
    ob_move_put(ob_cl.worker, record);
}

/* Only kernels and shared addresses are ever named again. */
static bool is_of_use(const struct ob_cl_object *object)
{
    if (object->kind == OB_CL_KIND_PROGRAM)
        return !object->status && ((const struct ob_cl_program *)object)->kernel_count;
    return !object->status || object->kind != OB_CL_KIND_MEMORY ||
           !((const struct ob_cl_memory *)object)->is_allocation;
}

static char *address_of(const struct ob_cl_object *object)
{
    return object->kind == OB_CL_KIND_MEMORY ? ((const struct ob_cl_memory *)object)->shared : NULL;
}

/* The target might still have a freed allocation where a new one is to go. */
static bool can_go_early(const struct ob_cl_record *record)
{
    for (size_t i = 0; i < OB_CL_MOST_NEEDS; i++)
        if (record->needs[i] && !record->needs[i]->record->is_sent)
            return false;
    return record->object->kind != OB_CL_KIND_UPLOAD && !address_of(record->object);
}

static void put_objects(bool is_early)
{
    OB_LIST_FOR_EACH (node, &ob_cl_records.all) {
        struct ob_cl_record *record = ob_cl_record_of(node);
        const struct ob_cl_object *object = record->object;
        if (!is_of_use(object) || (is_early && !can_go_early(record)))
            continue;
        if (!record->is_sent)
            put(OB_CL_MOVED_OBJECT({record->creation, record->size}, object->id, object->status,
                                   (uintptr_t)address_of(object)));
        record->is_sent = true;
        if (object->kind == OB_CL_KIND_PROGRAM)
            ob_cl_kernels_put((const struct ob_cl_program *)object);
    }
}

void ob_cl_outline(void *state)
{
    (void)state;
    ob_cl_stand_ins_put();
    put_objects(true);
    OB_LIST_FOR_EACH (node, &ob_cl_records.all)
        if (ob_cl_record_of(node)->is_sent && ob_cl_record_of(node)->content_bytes)
            put(OB_CL_MOVED_CONTENTS(.memory = ob_cl_record_of(node)->object->id));
}

bool ob_cl_settle(void *state)
{
    (void)state;
    ob_cl.is_settling = true;
    if (!ob_cl_schedule_is_at_rest() || ob_cl.build_count)
        return false;
    OB_LIST_FOR_EACH (node, &ob_cl_records.all)
        if (ob_cl_record_of(node)->object->kind == OB_CL_KIND_QUEUE)
            ob_cl_schedule_see_out((struct ob_cl_queue *)ob_cl_record_of(node)->object);
    return ob_cl_schedule_is_at_rest();
}

static void put_departures(void)
{
    const struct ob_buf *departed = &ob_cl_records.departed;
    if (departed->failed)
        ob_move_lack_memory(ob_cl.worker);
    for (size_t i = 0; i < departed->size / sizeof(uint64_t); i++)
        put(OB_CL_RELEASE(((const uint64_t *)departed->data)[i]));
}

static void put_contents(void)
{
    OB_LIST_FOR_EACH (node, &ob_cl_records.all) {
        struct ob_cl_object *object = ob_cl_record_of(node)->object;
        if (object->kind == OB_CL_KIND_UPLOAD)
            ob_move_put_transfer(ob_cl.worker, ob_cl_upload_transfer(object));
        if (!ob_cl_record_of(node)->content_bytes)
            continue;
        if (ob_map_put(&leaving, object->id, object))
            ob_move_lack_memory(ob_cl.worker);
        ob_cl_contents_put((struct ob_cl_memory *)object);
    }
}

static void list_event(struct ob_map *events, struct ob_cl_object *event)
{
    if (event->id && event->kind == OB_CL_KIND_EVENT && ob_map_put(events, event->id, event))
        ob_move_lack_memory(ob_cl.worker);
}

static void list_events(struct ob_map *events, struct ob_cl_command *const *held, size_t count)
{
    size_t cursor = 0;
    for (struct ob_cl_object *object; (object = ob_map_next(&ob_cl.objects, &cursor));)
        list_event(events, object);
    for (size_t i = 0; i < count; i++) {
        list_event(events, &held[i]->object);
        for (uint32_t k = 0; k < held[i]->wait_count; k++)
            list_event(events, held[i]->pins[k]);
    }
}

/* One that has failed comes back as a user event. One that has succeeded needs no id. */
static void put_event(const struct ob_cl_command *event)
{
    bool is_over = event->stage == OB_CL_REPORTED;
    if (is_over ? !event->object.status : event->operation != NULL)
        return;
    put(OB_CL_CREATE_USER_EVENT(event->object.id, event->is_gate));
    if (is_over)
        put(OB_CL_SET_USER_EVENT(event->object.id, event->object.status));
}

/* All that is left of a failed command is its place in the order. */
static struct ob_message restate(const struct ob_cl_command *command)
{
    struct ob_message message = command->parcel->message;
    if (command->object.status && message.type != OB_MSG_CL_MARKER)
        return *OB_CL_MARKER(.command = *ob_cl_command_header(&message));
    if (message.type == OB_MSG_CL_WRITE && command->data != OB_CL_DATA_WAITING)
        message.cl_write.delivery = OB_CL_DELIVERY_BULK;
    return message;
}

static void put_command(const struct ob_cl_command *command)
{
    struct ob_message message = restate(command);
    struct ob_buf encoded = {0};
    if (ob_message_encode(&encoded, &message))
        ob_move_lack_memory(ob_cl.worker);
    put(OB_CL_MOVED_COMMAND({encoded.data, encoded.size}, command->object.status));
    ob_buf_fini(&encoded);
    if (message.type == OB_MSG_CL_WRITE)
        ob_move_put_transfer(ob_cl.worker, &command->bulk);
}

static void put_release_if_released(const struct ob_cl_object *object)
{
    if (ob_map_get(&ob_cl.objects, object->id) != object)
        put(OB_CL_RELEASE(object->id));
}

static void put_commands(void)
{
    struct ob_buf list = {0};
    struct ob_map events = {0};
    ob_cl_schedule_list_held(&list);
    struct ob_cl_command **held = (struct ob_cl_command **)list.data;
    size_t count = list.size / sizeof(struct ob_cl_command *), cursor = 0;
    if (list.failed)
        ob_move_lack_memory(ob_cl.worker);
    list_events(&events, held, count);

    for (const struct ob_cl_command *event; (event = ob_map_next(&events, &cursor));)
        put_event(event);
    for (size_t i = 0; i < count; i++)
        put_command(held[i]);
    cursor = 0;
    for (const struct ob_cl_object *event; (event = ob_map_next(&events, &cursor));)
        put_release_if_released(event);
    ob_map_fini(&events);
    ob_buf_fini(&list);
}

void ob_cl_pack(void *state)
{
    (void)state;
    ob_cl_svm_send_changes();
    put_departures();
    put_objects(false);
    put_contents();
    put_commands();
    OB_LIST_FOR_EACH (node, &ob_cl_records.all)
        put_release_if_released(ob_cl_record_of(node)->object);
    ob_cl_clocks_put();
}

void ob_cl_fetch(void *state, const struct ob_message *record, void *data, size_t size)
{
    (void)state;
    (void)size;
    const struct ob_msg_cl_moved_contents *part = &record->cl_moved_contents;
    cl_int status = ob_cl_contents_read(ob_map_get(&leaving, part->memory), part, data);
    if (status)
        ob_move_refuse(ob_cl.worker, "the session's memory cannot be read (OpenCL error %d)",
                       status);
}

void ob_cl_stay(void *state)
{
    (void)state;
    ob_cl.is_settling = false;
    OB_LIST_FOR_EACH (node, &ob_cl_records.all)
        ob_cl_record_of(node)->is_sent = false;
    ob_buf_fini(&ob_cl_records.departed);
    ob_map_fini(&leaving);
    ob_cl_contents_finish();
}
