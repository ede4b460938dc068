/* Learns the signatures of a program's kernels, and launches them. */
#include "worker/opencl/probe.h"
#include "worker/opencl/schedule.h"
#include "worker/stopwatch.h"

#include <stdlib.h>

enum { MAX_PROBED_BYTES = 8192, MAX_QUERIES = 8 };

struct subject {
    cl_kernel kernel;
    cl_device_id device;
    cl_uint parameter;
};

static cl_int query_kernel(const void *argument, cl_uint name, size_t size, void *value,
                           size_t *needed)
{
    const struct subject *subject = argument;
    if (name <= CL_KERNEL_ATTRIBUTES)
        return clGetKernelInfo(subject->kernel, name, size, value, needed);
    if (name <= CL_KERNEL_ARG_NAME)
        return clGetKernelArgInfo(subject->kernel, subject->parameter, name, size, value, needed);
    return clGetKernelWorkGroupInfo(subject->kernel, subject->device, name, size, value, needed);
}

static bool start_properties(struct ob_cl_properties *properties, const struct subject *subject,
                             struct ob_arena *arena)
{
    *properties = (struct ob_cl_properties){
        .arena = arena,
        .items = ob_arena_alloc(arena, MAX_QUERIES, sizeof(*properties->items)),
        .query = query_kernel,
        .subject = subject};
    return properties->items;
}

static cl_int try_zeros(const struct subject *subject, size_t size)
{
    static const _Alignas(128) uint8_t zeros[MAX_PROBED_BYTES];
    return clSetKernelArg(subject->kernel, subject->parameter, size, zeros);
}

/* Some drivers have no argument info, and none says what a typedef stands for. But the errors
 * that the specification demands of clSetKernelArg() tell the kinds apart. */
static enum ob_cl_parameter_kind probe_kind(const struct subject *subject, bool is_private)
{
    if (!is_private && !clSetKernelArg(subject->kernel, subject->parameter, 1, NULL))
        return OB_CL_PARAMETER_KIND_LOCAL;
    cl_int status = try_zeros(subject, sizeof(cl_mem));
    if (status == CL_INVALID_SAMPLER)
        return OB_CL_PARAMETER_KIND_SAMPLER;
    if (status == CL_INVALID_MEM_OBJECT)
        return OB_CL_PARAMETER_KIND_IMAGE;
    if (!is_private && !clSetKernelArg(subject->kernel, subject->parameter, sizeof(cl_mem), NULL))
        return OB_CL_PARAMETER_KIND_BUFFER;
    return OB_CL_PARAMETER_KIND_VALUE;
}

static enum ob_cl_parameter_kind find_kind(const struct subject *subject)
{
    cl_uint address, access;
    char type[sizeof("sampler_t")];
    if (query_kernel(subject, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof(address), &address, NULL) ||
        query_kernel(subject, CL_KERNEL_ARG_ACCESS_QUALIFIER, sizeof(access), &access, NULL))
        return probe_kind(subject, false);
    if (access != CL_KERNEL_ARG_ACCESS_NONE)
        return OB_CL_PARAMETER_KIND_IMAGE;
    if (!query_kernel(subject, CL_KERNEL_ARG_TYPE_NAME, sizeof(type), type, NULL) &&
        strcmp(type, "sampler_t") == 0)
        return OB_CL_PARAMETER_KIND_SAMPLER;
    if (address == CL_KERNEL_ARG_ADDRESS_PRIVATE)
        return probe_kind(subject, true);
    return address == CL_KERNEL_ARG_ADDRESS_LOCAL ? OB_CL_PARAMETER_KIND_LOCAL
                                                  : OB_CL_PARAMETER_KIND_BUFFER;
}

/* No query gives a value's size, so this finds what the driver accepts. Some also take a vector of
 * three without its padding, and any size for a structure. */
static void probe_sizes(const struct subject *subject, uint32_t sizes[2])
{
    for (uint32_t size = 1; size <= MAX_PROBED_BYTES / 2; size++) {
        if (try_zeros(subject, size))
            continue;
        if (!try_zeros(subject, 2 * size))
            return;
        uint32_t padded = size / 3 * 4;
        sizes[0] = size;
        sizes[1] = size % 3 == 0 && !try_zeros(subject, padded) ? padded : size;
        return;
    }
}

static bool describe_parameter(const struct subject *subject, struct ob_arena *arena,
                               struct ob_rec_cl_parameter *out)
{
    struct ob_cl_properties properties;
    if (!start_properties(&properties, subject, arena))
        return false;
    for (cl_uint name = CL_KERNEL_ARG_ADDRESS_QUALIFIER; name <= CL_KERNEL_ARG_NAME; name++)
        ob_cl_properties_add(&properties, name, false);
    out->properties.items = properties.items;
    out->properties.count = properties.count;
    out->kind = find_kind(subject);
    if (out->kind == OB_CL_PARAMETER_KIND_VALUE)
        probe_sizes(subject, out->sizes);
    return true;
}

static cl_int describe(struct ob_cl_kernel *kernel, cl_device_id device, struct ob_arena *arena,
                       struct ob_rec_cl_function *out)
{
    struct subject subject = {kernel->native, device, 0};
    struct ob_cl_properties properties;
    if (!start_properties(&properties, &subject, arena))
        return CL_OUT_OF_HOST_MEMORY;
    ob_cl_properties_add(&properties, CL_KERNEL_FUNCTION_NAME, false);
    cl_uint count;
    if (!properties.count ||
        query_kernel(&subject, CL_KERNEL_NUM_ARGS, sizeof(count), &count, NULL))
        return CL_OUT_OF_RESOURCES;

    /* These come before the probes, since local arguments add to the size of local memory. */
    ob_cl_properties_add(&properties, CL_KERNEL_ATTRIBUTES, false);
    ob_cl_properties_add(&properties, CL_KERNEL_WORK_GROUP_SIZE, true);
    ob_cl_properties_add(&properties, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, true);
    ob_cl_properties_add(&properties, CL_KERNEL_LOCAL_MEM_SIZE, false);
    ob_cl_properties_add(&properties, CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, true);
    ob_cl_properties_add(&properties, CL_KERNEL_PRIVATE_MEM_SIZE, false);

    struct ob_rec_cl_parameter *parameters = ob_arena_alloc(arena, count, sizeof(*parameters));
    kernel->kinds = calloc(count + 1, 1);
    if (!parameters || !kernel->kinds)
        return CL_OUT_OF_HOST_MEMORY;
    for (; subject.parameter < count; subject.parameter++) {
        if (!describe_parameter(&subject, arena, &parameters[subject.parameter]))
            return CL_OUT_OF_HOST_MEMORY;
        kernel->kinds[subject.parameter] = parameters[subject.parameter].kind;
    }
    kernel->parameter_count = count;
    *out = (struct ob_rec_cl_function){properties.items[0].value.data,
                                       {parameters, count},
                                       {properties.items + 1, properties.count - 1}};
    return CL_SUCCESS;
}

cl_int ob_cl_kernels_create(struct ob_cl_program *program, struct ob_arena *arena,
                            struct ob_msg_cl_built *answer)
{
    cl_uint count = 0;
    cl_int status = clCreateKernelsInProgram(program->native, 0, NULL, &count);
    if (status || !count)
        return status;

    cl_kernel *natives = ob_arena_alloc(arena, count, sizeof(cl_kernel));
    struct ob_rec_cl_function *functions = ob_arena_alloc(arena, count, sizeof(*functions));
    program->kernels = calloc(count, sizeof(*program->kernels));
    if (!natives || !functions || !program->kernels)
        return CL_OUT_OF_HOST_MEMORY;
    if ((status = clCreateKernelsInProgram(program->native, count, natives, NULL)))
        return status;

    program->kernel_count = count;
    for (cl_uint i = 0; i < count; i++) {
        program->kernels[i].native = natives[i];
        if (!status)
            status = describe(&program->kernels[i], program->device->native, arena, &functions[i]);
    }
    answer->functions.items = functions;
    answer->functions.count = status ? 0 : count;
    return status;
}

void ob_cl_kernels_destroy(struct ob_cl_program *program)
{
    for (uint32_t i = 0; i < program->kernel_count; i++) {
        clReleaseKernel(program->kernels[i].native);
        free(program->kernels[i].kinds);
    }
    free(program->kernels);
}

/* A program that is still being built has a failure for its status. */
static struct ob_cl_program *find_program(uint64_t id, uint32_t function)
{
    struct ob_cl_program *program = ob_cl_object_find(id, OB_CL_KIND_PROGRAM);
    return program && !program->object.status && function < program->kernel_count ? program : NULL;
}

/* A kernel does not keep its arguments alive, so a program can name one that it has released. */
static void pin_argument(struct ob_cl_command *command, enum ob_cl_parameter_kind kind, uint64_t id)
{
    void *object = NULL;
    if (kind == OB_CL_PARAMETER_KIND_SAMPLER) {
        if (!(object = ob_cl_object_find(id, OB_CL_KIND_SAMPLER)))
            ob_cl_command_fail(command, CL_INVALID_SAMPLER);
    } else if (kind == OB_CL_PARAMETER_KIND_IMAGE || (kind == OB_CL_PARAMETER_KIND_BUFFER && id)) {
        struct ob_cl_memory *memory = object = ob_cl_object_find(id, OB_CL_KIND_MEMORY);
        if (!memory || memory->is_image != (kind == OB_CL_PARAMETER_KIND_IMAGE))
            ob_cl_command_fail(command, CL_INVALID_MEM_OBJECT);
    }
    ob_cl_command_pin(command, object);
}

static void note_use(struct ob_cl_kernel *kernel, const struct ob_msg_cl_launch *launch)
{
    uint64_t items = 1, bytes = 0;
    for (uint32_t i = 0; i < launch->local.count; i++)
        items *= launch->local.items[i];
    for (uint32_t i = 0; i < kernel->parameter_count; i++)
        if (kernel->kinds[i] == OB_CL_PARAMETER_KIND_LOCAL)
            bytes += launch->arguments.items[i].word;
    kernel->most_group_items = OB_MAX(kernel->most_group_items, items);
    kernel->most_local_bytes = OB_MAX(kernel->most_local_bytes, bytes);
}

static int accept_launch(struct ob_cl_command *command, const struct ob_message *message)
{
    const struct ob_msg_cl_launch *launch = &message->cl_launch;
    struct ob_cl_program *program = find_program(launch->program, launch->function);
    uint32_t dimensions = launch->global.count;
    if (!program || !ob_cl_device_is_part_of(command->queue->device, program->device) ||
        program->kernels[launch->function].parameter_count != launch->arguments.count ||
        (launch->local.count && launch->local.count != dimensions) ||
        (launch->offset.count && launch->offset.count != dimensions))
        return OB_ERR_PROTOCOL;

    struct ob_cl_kernel *kernel = &program->kernels[launch->function];
    note_use(kernel, launch);
    ob_cl_command_pin(command, program);
    for (uint32_t i = 0; i < kernel->parameter_count; i++)
        pin_argument(command, kernel->kinds[i], launch->arguments.items[i].word);
    return 0;
}

static cl_int set_pointer(cl_kernel kernel, cl_uint index, const struct ob_cl_memory *memory,
                          struct ob_bytes encoded_offset)
{
    uint64_t offset = 0;
    memcpy(&offset, encoded_offset.data, OB_MIN(encoded_offset.size, sizeof(offset)));
    void *pointer = ob_cl_svm_pointer(memory, offset, 0);
    return pointer ? clSetKernelArgSVMPointer(kernel, index, pointer) : CL_INVALID_ARG_VALUE;
}

static cl_int set_argument(const struct ob_cl_kernel *kernel, cl_uint index,
                           const struct ob_rec_cl_argument *argument, const void *object)
{
    const struct ob_cl_memory *memory = object;
    const struct ob_cl_sampler *sampler = object;
    switch (kernel->kinds[index]) {
    case OB_CL_PARAMETER_KIND_VALUE:
        return clSetKernelArg(kernel->native, index, argument->value.size, argument->value.data);
    case OB_CL_PARAMETER_KIND_LOCAL:
        return clSetKernelArg(kernel->native, index, argument->word, NULL);
    case OB_CL_PARAMETER_KIND_SAMPLER:
        return clSetKernelArg(kernel->native, index, sizeof(cl_sampler), &sampler->native);
    default:
        if (argument->value.size)
            return set_pointer(kernel->native, index, memory, argument->value);
        return clSetKernelArg(kernel->native, index, sizeof(cl_mem),
                              memory ? &memory->native : NULL);
    }
}

static cl_int submit_launch(struct ob_cl_command *command, const struct ob_message *message,
                            const struct ob_cl_order *order)
{
    const struct ob_msg_cl_launch *launch = &message->cl_launch;
    const struct ob_cl_program *program = ob_cl_command_used(command, 0);
    const struct ob_cl_kernel *kernel = &program->kernels[launch->function];

    for (cl_uint i = 0; i < kernel->parameter_count; i++) {
        cl_int status = set_argument(kernel, i, &launch->arguments.items[i],
                                     ob_cl_command_used(command, 1 + i));
        if (status)
            return status;
    }
    if (launch->shared.count) {
        cl_int status =
            ob_cl_svm_declare(kernel->native, launch->shared.items, launch->shared.count);
        if (status)
            return status;
    }
    cl_event own, *event = order->event;
    bool is_timed = ob_stopwatch_times_kernels();
    if (!event && is_timed)
        event = &own;
    cl_int status = clEnqueueNDRangeKernel(
        command->queue->native, kernel->native, launch->global.count,
        launch->offset.count ? launch->offset.items : NULL, launch->global.items,
        launch->local.count ? launch->local.items : NULL, order->count, order->waits, event);
    if (!status && is_timed && (event == &own || !clRetainEvent(*event)))
        ob_cl_probe_add(*event, command->queue->device->is_cpu);
    return status;
}

int ob_cl_serve_cl_launch(const struct ob_message *message)
{
    static const struct ob_cl_operation launch = {"launch a kernel", accept_launch, NULL,
                                                  submit_launch, NULL};
    return ob_cl_schedule(&launch, message, &message->cl_launch.command,
                          1 + message->cl_launch.arguments.count);
}

int ob_cl_serve_cl_get_sub_groups(const struct ob_message *message)
{
    const struct ob_msg_cl_get_sub_groups *get = &message->cl_get_sub_groups;
    const struct ob_cl_program *program = find_program(get->program, get->function);
    size_t output[3] = {0};
    if (!program || get->count > OB_COUNT_OF(output))
        return OB_ERR_PROTOCOL;

    /* An older driver's dispatch table has no such function. */
    cl_uint most = 0;
    clGetDeviceInfo(program->device->native, CL_DEVICE_MAX_NUM_SUB_GROUPS, sizeof(most), &most,
                    NULL);
    cl_int status = CL_INVALID_OPERATION;
    if (most)
        status = clGetKernelSubGroupInfo(
            program->kernels[get->function].native, program->device->native, get->name,
            get->input.count * sizeof(size_t), get->input.count ? get->input.items : NULL,
            get->count * sizeof(size_t), output, NULL);
    ob_cl_send(
        OB_CL_SUB_GROUPS(.ticket = get->ticket, .status = status, .output = {output, get->count}));
    return 0;
}
