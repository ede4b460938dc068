#include "worker/opencl/move.h"

/* A queue in the context that was needed last, which it holds. */
static struct {
    struct ob_cl_context *context;
    cl_command_queue queue;
} carrier;

void ob_cl_contents_finish(void)
{
    if (carrier.queue)
        clReleaseCommandQueue(carrier.queue);
    ob_cl_object_drop((struct ob_cl_object *)carrier.context);
    carrier.context = NULL;
    carrier.queue = NULL;
}

static cl_int reach(const struct ob_cl_memory *memory)
{
    struct ob_cl_context *context = (struct ob_cl_context *)memory->object.record->needs[0];
    if (carrier.queue && carrier.context == context)
        return CL_SUCCESS;
    ob_cl_contents_finish();
    cl_int status;
    carrier.context = ob_cl_object_hold(context);
    context->devices[0]->has_had_queue = true;
    carrier.queue = clCreateCommandQueue(context->native, context->devices[0]->native, 0, &status);
    return status;
}

/* As many whole slices as fit, or else whole rows, or else pixels. */
static size_t shape_part(const struct ob_cl_memory *memory, struct ob_msg_cl_moved_contents *part)
{
    size_t room = OB_MOVE_PIECE_BYTES / memory->pixel_bytes, size = memory->pixel_bytes;
    for (int i = 0; i < 3; i++) {
        part->region[i] = OB_MAX(1, OB_MIN(room, memory->extent[i] - part->origin[i]));
        room /= memory->extent[i];
        size *= part->region[i];
    }
    return size;
}

static bool step_past(const struct ob_cl_memory *memory, struct ob_msg_cl_moved_contents *part)
{
    for (int i = 0; i < 3; i++) {
        if ((part->origin[i] += part->region[i]) < memory->extent[i])
            return true;
        part->origin[i] = 0;
    }
    return false;
}

void ob_cl_contents_put(const struct ob_cl_memory *memory)
{
    struct ob_message record = *OB_CL_MOVED_CONTENTS(.memory = memory->object.id);
    do {
        size_t size = shape_part(memory, &record.cl_moved_contents);
        ob_move_put_memory(ob_cl.worker, &record, size);
    } while (step_past(memory, &record.cl_moved_contents));
}

cl_int ob_cl_contents_read(const struct ob_cl_memory *memory,
                           const struct ob_msg_cl_moved_contents *part, void *data)
{
    cl_int status = reach(memory);
    if (status)
        return status;
    if (memory->is_image)
        return clEnqueueReadImage(carrier.queue, memory->native, CL_TRUE, part->origin,
                                  part->region, 0, 0, data, 0, NULL, NULL);
    return clEnqueueReadBuffer(carrier.queue, memory->native, CL_TRUE, part->origin[0],
                               part->region[0], data, 0, NULL, NULL);
}

static bool fits(const struct ob_cl_memory *memory, const struct ob_msg_cl_moved_contents *part,
                 size_t data_size)
{
    size_t size = memory->pixel_bytes;
    for (int i = 0; i < 3; i++) {
        if (part->region[i] > memory->extent[i] ||
            part->origin[i] > memory->extent[i] - part->region[i])
            return false;
        size *= part->region[i];
    }
    return size == data_size;
}

/* Drivers and the system find memory only when it is used. That is slow, and may fail,
 * so it is done while the program still runs. */
static cl_int touch(const struct ob_cl_memory *memory)
{
    if (memory->is_image || memory->extent[0] < OB_MOVE_PIECE_BYTES)
        return CL_SUCCESS;
    static const cl_ulong zeros[2];
    cl_int status =
        clEnqueueFillBuffer(carrier.queue, memory->native, zeros, sizeof(zeros), 0,
                            memory->extent[0] / sizeof(zeros) * sizeof(zeros), 0, NULL, NULL);
    return status ? status : clFinish(carrier.queue);
}

static cl_int write_part(const struct ob_cl_memory *memory,
                         const struct ob_msg_cl_moved_contents *part, const void *data)
{
    if (memory->is_image)
        return clEnqueueWriteImage(carrier.queue, memory->native, CL_TRUE, part->origin,
                                   part->region, 0, 0, data, 0, NULL, NULL);
    return clEnqueueWriteBuffer(carrier.queue, memory->native, CL_TRUE, part->origin[0],
                                part->region[0], data, 0, NULL, NULL);
}

int ob_cl_contents_write(const struct ob_msg_cl_moved_contents *part, struct ob_bytes data)
{
    const struct ob_cl_memory *memory = ob_cl_object_find(part->memory, OB_CL_KIND_MEMORY);
    if (!memory || !memory->object.record || !memory->object.record->content_bytes ||
        !fits(memory, part, data.size))
        return OB_ERR_PROTOCOL;

    cl_int status = reach(memory);
    if (!status)
        status = data.size ? write_part(memory, part, data.data) : touch(memory);
    if (status)
        ob_move_refuse(ob_cl.worker, "it could not fill a memory object (OpenCL error %d)", status);
    return 0;
}
