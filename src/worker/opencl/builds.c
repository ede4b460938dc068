/* Follows a recipe to a program, on a thread of its own. */
#include "base/thread.h"
#include "worker/opencl/executor.h"
#include "worker/stopwatch.h"

#include <stdlib.h>

/* The thread has all of this to itself, and the program's driver objects, until it posts `task`. */
struct build {
    struct ob_task task;
    struct ob_parcel request;
    struct ob_cl_context *context;
    struct ob_cl_program *program;
    struct ob_arena arena;
    struct ob_buf log;
    struct ob_rec_cl_property global_size;
    struct ob_msg_cl_built answer;
    bool is_for_move;
};

struct subject {
    cl_program program;
    cl_device_id device;
};

static cl_int query_build(const void *argument, cl_uint name, size_t size, void *value,
                          size_t *needed)
{
    const struct subject *subject = argument;
    return clGetProgramBuildInfo(subject->program, subject->device, name, size, value, needed);
}

static bool ask(struct build *build, cl_program program, cl_uint name, bool is_sizes,
                struct ob_rec_cl_property *out)
{
    struct subject subject = {program, build->program->device->native};
    struct ob_cl_properties properties = {&build->arena, out, 0, query_build, &subject};
    ob_cl_properties_add(&properties, name, is_sizes);
    return properties.count;
}

static void keep_log(struct build *build, cl_program program)
{
    struct ob_rec_cl_property log;
    if (program && ask(build, program, CL_PROGRAM_BUILD_LOG, false, &log))
        ob_buf_puts(&build->log, log.value.data);
}

/* An older driver's dispatch table has no functions for IL. */
static bool takes_il(cl_device_id device)
{
    size_t size = 0;
    return !clGetDeviceInfo(device, CL_DEVICE_IL_VERSION, 0, NULL, &size) && size > 1;
}

static cl_int load(const struct build *build, const struct ob_rec_cl_unit *unit, cl_program *out)
{
    cl_int status;
    cl_context context = build->context->native;
    if (!unit->is_il) {
        /* A length of 0 means that the text ends in a zero byte. */
        const char *text = unit->code.size ? unit->code.data : "\n";
        *out = clCreateProgramWithSource(context, 1, &text, &unit->code.size, &status);
        return status;
    }
    if (!takes_il(build->program->device->native))
        return CL_INVALID_OPERATION;
    *out = clCreateProgramWithIL(context, unit->code.data, unit->code.size, &status);
    for (uint32_t i = 0; i < unit->constants.count && !status; i++) {
        const struct ob_rec_cl_constant *constant = &unit->constants.items[i];
        status = clSetProgramSpecializationConstant(*out, constant->id, constant->value.size,
                                                    constant->value.data);
    }
    return status;
}

static cl_int compile(struct build *build, const struct ob_rec_cl_unit *unit, bool also_link,
                      cl_program *out)
{
    const cl_device_id *device = &build->program->device->native;
    char *options = ob_format("-cl-kernel-arg-info %s", unit->options);
    cl_int status = options ? load(build, unit, out) : CL_OUT_OF_HOST_MEMORY;
    if (!status) {
        status = also_link ? clBuildProgram(*out, 1, device, options, NULL, NULL)
                           : clCompileProgram(*out, 1, device, options, 0, NULL, NULL, NULL, NULL);
        keep_log(build, *out);
    }
    free(options);
    return status;
}

static cl_int link_units(struct build *build, const struct ob_rec_cl_recipe *recipe)
{
    cl_uint count = recipe->units.count;
    cl_program *objects = ob_arena_alloc(&build->arena, count, sizeof(cl_program));
    if (!objects)
        return CL_OUT_OF_HOST_MEMORY;

    cl_int status = CL_SUCCESS;
    for (cl_uint i = 0; i < count && !status; i++)
        status = compile(build, &recipe->units.items[i], false, &objects[i]);
    if (!status) {
        build->log.size = 0; /* the client has seen what the compiler said */
        build->program->native =
            clLinkProgram(build->context->native, 1, &build->program->device->native,
                          recipe->link_options, count, objects, NULL, NULL, &status);
        keep_log(build, build->program->native);
    }
    for (cl_uint i = 0; i < count && objects[i]; i++)
        clReleaseProgram(objects[i]);
    return status;
}

/* PoCL 3.1 says that it has no global variables, and that they take no room, yet compiles them in
 * OpenCL C 2.0. In 3.0, where they are optional, it objects to them. */
static bool hides_variables(struct build *build, struct ob_rec_cl_unit unit)
{
    static const char old[] = "-cl-std=CL2.0";
    size_t most = 0;
    clGetDeviceInfo(build->program->device->native, CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE,
                    sizeof(most), &most, NULL);
    const char *place = strstr(unit.options, old);
    if (most || !place)
        return false;
    char *options = ob_format("%.*s-cl-std=CL3.0%s", (int)(place - unit.options), unit.options,
                              place + strlen(old));
    if (!options)
        return true;

    cl_program trial = NULL;
    unit.options = options;
    build->log.size = 0;
    bool objects = compile(build, &unit, false, &trial) &&
                   strstr(ob_buf_text(&build->log), "must reside in constant address space");
    if (trial)
        clReleaseProgram(trial);
    free(options);
    return objects;
}

static bool has_variables(struct build *build, const struct ob_rec_cl_recipe *recipe)
{
    size_t size = 0;
    if (build->global_size.value.size == sizeof(size))
        memcpy(&size, build->global_size.value.data, sizeof(size));
    bool found = size;
    for (uint32_t i = 0; i < recipe->units.count && build->is_for_move && !found; i++)
        found = hides_variables(build, recipe->units.items[i]);
    return found;
}

static cl_int follow(struct build *build, const struct ob_rec_cl_recipe *recipe)
{
    struct ob_cl_program *program = build->program;
    bool is_built = recipe->product == OB_CL_PRODUCT_BUILT;
    cl_int status = is_built || recipe->product == OB_CL_PRODUCT_OBJECT
                        ? compile(build, recipe->units.items, is_built, &program->native)
                        : link_units(build, recipe);
    if (status || !(is_built || recipe->product == OB_CL_PRODUCT_LINKED))
        return status;

    build->answer.properties.items = &build->global_size;
    build->answer.properties.count =
        ask(build, program->native, CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE, true,
            &build->global_size);
    program->has_variables = has_variables(build, recipe);
    return ob_cl_kernels_create(program, &build->arena, &build->answer);
}

static void *run(void *argument)
{
    struct build *build = argument;
    ob_stopwatch_begin_build();
    build->answer.status = follow(build, &build->request.message.cl_build.recipe);
    ob_stopwatch_end_build();
    ob_worker_post(ob_cl.worker, &build->task);
    return NULL;
}

static void finish(struct ob_task *task)
{
    struct build *build = OB_CONTAINER_OF(task, struct build, task);
    build->program->object.status = build->answer.status;
    ob_cl.build_count--;
    build->answer.log = ob_buf_text(&build->log);
    ob_worker_forward_output(ob_cl.worker);
    ob_cl_send(&(struct ob_message){.type = OB_MSG_CL_BUILT, .cl_built = build->answer});

    ob_cl_object_drop(&build->program->object);
    ob_cl_object_drop(&build->context->object);
    ob_parcel_fini(&build->request);
    ob_arena_fini(&build->arena);
    ob_buf_fini(&build->log);
    free(build);
}

static void program_fini(struct ob_cl_object *object)
{
    struct ob_cl_program *program = (struct ob_cl_program *)object;
    ob_cl_kernels_destroy(program);
    if (program->native)
        clReleaseProgram(program->native);
    ob_cl_object_drop(&program->device->object);
}

static cl_int start(struct build *build, const struct ob_message *message)
{
    if (build->context->object.status)
        return build->context->object.status;
    struct ob_buf encoded = {0};
    int err = ob_message_encode(&encoded, message);
    if (!err)
        err = ob_parcel_init(&build->request, (struct ob_bytes){encoded.data, encoded.size});
    ob_buf_fini(&encoded);
    return err || ob_thread_start(NULL, "opencl-build", run, build) ? CL_OUT_OF_RESOURCES : 0;
}

int ob_cl_serve_cl_build(const struct ob_message *message)
{
    const struct ob_msg_cl_build *request = &message->cl_build;
    struct ob_cl_context *context = ob_cl_object_find(request->context, OB_CL_KIND_CONTEXT);
    struct ob_cl_device *device = context ? ob_cl_context_device(context, request->device) : NULL;
    if (!device || !request->recipe.units.count || request->recipe.product > OB_CL_PRODUCT_LINKED)
        return OB_ERR_PROTOCOL;

    struct ob_cl_object head = {request->id, request->context, OB_CL_KIND_PROGRAM,
                                .status = CL_INVALID_PROGRAM_EXECUTABLE, .fini = program_fini};
    struct ob_cl_program *program;
    int err = ob_cl_object_add(head, sizeof(*program), (void **)&program);
    if (err)
        return err;
    program->device = ob_cl_object_hold(device);
    struct build *build = malloc(sizeof(*build));
    if (!build)
        return OB_ERR_MEMORY;

    program->object.references++;
    context->object.references++;
    ob_cl.build_count++;
    *build = (struct build){.task.run = finish,
                            .context = context,
                            .program = program,
                            .answer.ticket = request->ticket,
                            .is_for_move = ob_cl.is_arriving};
    cl_int status = start(build, message);
    if (status) {
        build->answer.status = status;
        finish(&build->task);
    }
    return 0;
}
