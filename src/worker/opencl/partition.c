/* Makes sub-devices. */
#include "worker/opencl/move.h"

/* PoCL 3.1's threads go on using a sub-device after its last command is complete, without a
 * reference, and nothing says when they have stopped. So one that has worked stays. */
static void sub_device_fini(struct ob_cl_object *object)
{
    struct ob_cl_device *device = (struct ob_cl_device *)object;
    if (!device->has_had_queue)
        clReleaseDevice(device->native);
    ob_cl_object_drop(&device->parent->object);
}

/* Takes `native` over, even on failure. */
static int add(struct ob_cl_device *parent, uint64_t id, cl_device_id native)
{
    struct ob_cl_object head = {id, .kind = OB_CL_KIND_DEVICE, .fini = sub_device_fini};
    struct ob_cl_device *device;
    int err = id < OB_MAX_DEVICES ? OB_ERR_PROTOCOL
                                  : ob_cl_object_add(head, sizeof(*device), (void **)&device);
    if (err) {
        clReleaseDevice(native);
        return err;
    }
    device->native = native;
    device->parent = ob_cl_object_hold(parent);
    device->index = parent->index;
    device->platform = parent->platform;
    device->is_cpu = parent->is_cpu;
    device->shares_memory = parent->shares_memory;
    return 0;
}

/* A driver from before OpenCL 1.2 has no such function in its dispatch table. */
static cl_int count_parts(cl_device_id device, const cl_device_partition_property *how,
                          cl_uint *count)
{
    cl_uint most = 0;
    clGetDeviceInfo(device, CL_DEVICE_PARTITION_MAX_SUB_DEVICES, sizeof(most), &most, NULL);
    return most ? clCreateSubDevices(device, how, 0, NULL, count) : CL_INVALID_VALUE;
}

/* One zero ends a list of counts, and another the properties. Null for want of memory. */
static cl_device_partition_property *spell_out(uint32_t scheme, const uint64_t *amounts,
                                               uint32_t count, struct ob_arena *arena)
{
    cl_device_partition_property *how = ob_arena_alloc(arena, (size_t)count + 3, sizeof(*how));
    if (!how)
        return NULL;
    how[0] = scheme;
    for (uint32_t i = 0; i < count; i++)
        how[1 + i] = (cl_device_partition_property)amounts[i];
    return how;
}

static bool is_scheme(uint32_t scheme)
{
    return scheme >= CL_DEVICE_PARTITION_EQUALLY &&
           scheme <= CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN;
}

static int partition(struct ob_cl_device *parent, const struct ob_msg_cl_partition *request,
                     struct ob_arena *arena, struct ob_msg_cl_partitioned *answer)
{
    const cl_device_partition_property *how =
        spell_out(request->scheme, request->amounts.items, request->amounts.count, arena);
    if (!how)
        return OB_ERR_MEMORY;

    answer->status = count_parts(parent->native, how, &answer->count);
    if (!answer->status && request->ids.count && request->ids.count < answer->count)
        answer->status = CL_INVALID_VALUE;
    if (answer->status || !request->ids.count)
        return 0;

    cl_device_id *natives = ob_arena_alloc(arena, answer->count, sizeof(cl_device_id));
    struct ob_rec_cl_device *devices = ob_arena_alloc(arena, answer->count, sizeof(*devices));
    if (!natives || !devices)
        return OB_ERR_MEMORY;
    answer->status = clCreateSubDevices(parent->native, how, answer->count, natives, NULL);
    answer->devices.items = devices;
    answer->devices.count = answer->status ? 0 : answer->count;
    int err = 0;
    for (uint32_t i = 0; i < answer->devices.count; i++) {
        if (err) {
            clReleaseDevice(natives[i]);
            continue;
        }
        uint64_t id = request->ids.items[i];
        err = add(parent, id, natives[i]);
        if (!err && !ob_cl_device_describe(ob_cl_device_find(id), arena, &devices[i]))
            err = OB_ERR_MEMORY;
    }
    return err;
}

int ob_cl_serve_cl_partition(const struct ob_message *message)
{
    const struct ob_msg_cl_partition *request = &message->cl_partition;
    struct ob_cl_device *parent = ob_cl_device_find(request->device);
    if (!parent || !is_scheme(request->scheme))
        return OB_ERR_PROTOCOL;

    struct ob_arena arena = {0};
    struct ob_message answer = *OB_CL_PARTITIONED(.ticket = request->ticket);
    int err = partition(parent, request, &arena, &answer.cl_partitioned);
    if (!err)
        ob_cl_send(&answer);
    ob_arena_fini(&arena);
    return err;
}

static int restore(struct ob_cl_device *parent, const struct ob_msg_cl_moved_part *part,
                   struct ob_arena *arena)
{
    const cl_device_partition_property *how =
        spell_out(part->scheme, part->amounts.items, part->amounts.count, arena);
    cl_uint count = 0;
    cl_int status = how ? count_parts(parent->native, how, &count) : CL_SUCCESS;
    cl_device_id *natives = ob_arena_alloc(arena, (size_t)count + 1, sizeof(cl_device_id));
    if (!how || !natives)
        return OB_ERR_MEMORY;
    if (status || part->place >= count ||
        clCreateSubDevices(parent->native, how, count, natives, NULL)) {
        ob_move_refuse(ob_cl.worker, "its device cannot be divided into the program's sub-devices");
        return 0;
    }
    for (cl_uint i = 0; i < count; i++)
        if (i != part->place)
            clReleaseDevice(natives[i]);
    return add(parent, part->id, natives[part->place]);
}

int ob_cl_part_restore(const struct ob_msg_cl_moved_part *part)
{
    struct ob_cl_device *parent = ob_cl_device_find(part->device);
    if (!parent || !is_scheme(part->scheme))
        return OB_ERR_PROTOCOL;
    struct ob_arena arena = {0};
    int err = restore(parent, part, &arena);
    ob_arena_fini(&arena);
    return err;
}
