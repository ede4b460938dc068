/* Most records are served as the client's own messages once were, so the same checks and limits
 * apply. The scheduler holds every command until the session has arrived. */
#include "worker/opencl/move.h"

#include <stdio.h>

/* The object that is being made had failed at the source too. */
static bool expects_failure;

static void refuse_build(const struct ob_msg_cl_built *built)
{
    const char *start = strcasestr(built->log, "error");
    char excerpt[240];
    snprintf(excerpt, sizeof(excerpt), "%s", start ? start : built->log);
    for (char *end = excerpt; (end = strchr(end, '\n'));)
        *end = end[1] ? ' ' : '\0';
    ob_move_refuse(ob_cl.worker, "a program does not build there (OpenCL error %d)%s%s",
                   built->status, *excerpt ? ": " : "", excerpt);
}

void ob_cl_overhear(const struct ob_message *message)
{
    if (message->type == OB_MSG_CL_FAILED && !expects_failure)
        ob_move_refuse(ob_cl.worker, "it could not %s (OpenCL error %d)", message->cl_failed.action,
                       message->cl_failed.status);
    if (message->type == OB_MSG_CL_BUILT && message->cl_built.status)
        refuse_build(&message->cl_built);
}

const struct ob_rec_cl_command *ob_cl_command_header(const struct ob_message *message)
{
    switch (message->type) {
    case OB_MSG_CL_WRITE:
        return &message->cl_write.command;
    case OB_MSG_CL_READ:
        return &message->cl_read.command;
    case OB_MSG_CL_COPY:
        return &message->cl_copy.command;
    case OB_MSG_CL_FILL:
        return &message->cl_fill.command;
    case OB_MSG_CL_LAUNCH:
        return &message->cl_launch.command;
    case OB_MSG_CL_MARKER:
        return &message->cl_marker.command;
    default:
        return NULL;
    }
}

static int create(const struct ob_message *creation, uint64_t address)
{
    int err;
    if (creation->type == OB_MSG_CL_MOVED_PART)
        err = ob_cl_part_restore(&creation->cl_moved_part);
    else if (creation->type == OB_MSG_CL_ALLOCATE)
        err = ob_cl_svm_restore(&creation->cl_allocate, address);
    else
        return ob_cl_serve(creation);
    return err ? err : ob_cl_records_note(creation);
}

/* Drivers put off allocating, and those of CPUs never refuse. */
static void check_room(void)
{
    uint64_t needed = ob_cl_records.content_bytes, room = ob_cl_stand_ins_memory();
    if (needed > room)
        ob_move_refuse(ob_cl.worker, "the session needs more than the %llu MiB of its devices",
                       (unsigned long long)(room / OB_MIB));
}

static int restore_object(const struct ob_msg_cl_moved_object *moved, struct ob_arena *arena)
{
    struct ob_message creation;
    if (ob_message_decode(&creation, moved->creation, arena) || moved->status > 0 ||
        ob_map_get(&ob_cl.objects, moved->id))
        return OB_ERR_PROTOCOL;
    expects_failure = moved->status;
    int err = create(&creation, moved->address);
    expects_failure = false;

    struct ob_cl_object *object = ob_map_get(&ob_cl.objects, moved->id);
    if (err || !object || !object->record)
        return err;
    if (moved->status && object->kind != OB_CL_KIND_PROGRAM)
        ob_cl_record_fail(object->record, moved->status);
    else if (object->status && object->kind == OB_CL_KIND_UPLOAD)
        return OB_ERR_MEMORY;
    check_room();
    return 0;
}

static int restore_command(const struct ob_msg_cl_moved_command *moved, struct ob_arena *arena)
{
    struct ob_message message;
    if (ob_message_decode(&message, moved->command, arena) || !ob_cl_command_header(&message) ||
        moved->status > 0)
        return OB_ERR_PROTOCOL;
    expects_failure = moved->status;
    int err = ob_cl_serve(&message);
    expects_failure = false;
    if (err || !moved->status)
        return err;

    const struct ob_cl_queue *queue =
        ob_cl_object_find(ob_cl_command_header(&message)->queue, OB_CL_KIND_QUEUE);
    OB_CONTAINER_OF(queue->held.previous, struct ob_cl_command, node)->object.status =
        moved->status;
    return 0;
}

static int restore(const struct ob_message *record, struct ob_bytes data, struct ob_arena *arena)
{
    switch (record->type) {
    case OB_MSG_CL_MOVED_OBJECT:
        return restore_object(&record->cl_moved_object, arena);
    case OB_MSG_CL_MOVED_KERNELS:
        return ob_cl_kernels_match(&record->cl_moved_kernels);
    case OB_MSG_CL_MOVED_CONTENTS:
        return ob_cl_contents_write(&record->cl_moved_contents, data);
    case OB_MSG_CL_MOVED_COMMAND:
        return restore_command(&record->cl_moved_command, arena);
    case OB_MSG_CL_MOVED_CLOCKS:
        return ob_cl_clocks_set(&record->cl_moved_clocks);
    case OB_MSG_CL_CREATE_USER_EVENT:
    case OB_MSG_CL_SET_USER_EVENT:
    case OB_MSG_CL_RELEASE:
        return ob_cl_serve(record);
    default:
        return OB_ERR_PROTOCOL;
    }
}

int ob_cl_unpack(void *state, const struct ob_message *record, struct ob_bytes data)
{
    (void)state;
    if (!ob_cl.is_arriving) {
        ob_cl.is_arriving = true;
        return record->type == OB_MSG_CL_MOVED_DEVICES ? ob_cl_stand_ins_choose(record)
                                                       : OB_ERR_PROTOCOL;
    }
    struct ob_arena arena = {0};
    int err = restore(record, data, &arena);
    ob_arena_fini(&arena);
    return err;
}

bool ob_cl_is_unpacking(void *state)
{
    (void)state;
    return ob_cl.build_count;
}

void ob_cl_arrive(void *state)
{
    (void)state;
    ob_cl.is_arriving = false;
    ob_cl_contents_finish();
    ob_cl_svm_take_as_sent();
    ob_cl_schedule_advance();
}
