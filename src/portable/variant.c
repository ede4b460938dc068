/* Compiling a kernel for one size of block. The same PTX always gives the same source, so the
 * OpenCL runtime's own cache on disk serves later runs. */
#include "portable/module.h"

#include "base/clock.h"
#include "base/log.h"
#include "portable/backend.h"
#include "portable/ledger.h"
#include "portable/observer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define POCL_NAME "Portable Computing Language"

void ob_variant_destroy(struct ob_variant *variant)
{
    if (variant && variant->kernel)
        clReleaseKernel(variant->kernel);
    if (variant && variant->program)
        clReleaseProgram(variant->program);
    free(variant);
}

static int explain_failure(cl_program program, cl_device_id device, cl_int failure,
                           struct ob_error *error)
{
    size_t size = 0;
    if (program)
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log && size)
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    /* Some compilers warn first, although they are asked not to. */
    const char *line = !log ? "" : strstr(log, "error:") ? strstr(log, "error:") : log;
    ob_error_set(error, "OpenCL gives error %d: %.*s", failure, (int)strcspn(line, "\n"), line);
    free(log);
    return OB_ERR_SYSTEM;
}

/* See cl/builtins.cl. PoCL gets the language's types and constants from another header, which other
 * runtimes may read only through this one. */
static bool may_skip_header(const struct ob_program *program, cl_device_id device)
{
    cl_platform_id platform;
    char name[sizeof(POCL_NAME)];
    return program->declares_builtins &&
           !clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL) &&
           !clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof(name), name, NULL) &&
           !strcmp(name, POCL_NAME);
}

static int build(struct ob_variant *variant, CUcontext context, const struct ob_program *program,
                 struct ob_error *error)
{
    const char *source = program->source;
    char options[128];
    snprintf(options, sizeof(options), "-w%s%s",
             context->device->divides_exactly ? " -cl-fp32-correctly-rounded-divide-sqrt" : "",
             may_skip_header(program, context->device->id) ? " -D_OPENCL_H_ -DDECLARES_BUILTINS"
                                                           : "");
    cl_int failure;
    variant->program = clCreateProgramWithSource(context->opencl, 1, &source, NULL, &failure);
    if (!failure)
        failure = ob_observed_build(variant->program, context->device->id, options);
    if (!failure)
        variant->kernel = clCreateKernel(variant->program, OB_PROGRAM_ENTRY, &failure);
    return failure ? explain_failure(variant->program, context->device->id, failure, error) : 0;
}

static size_t stack_limit(CUfunction function)
{
    return function->kernel->has_stack ? function->module->context->limits[CU_LIMIT_STACK_SIZE] : 0;
}

/* The setting holds only for the devices that can follow it. */
static int choose_emitter(const struct ob_device *device, struct ob_target *target,
                          struct ob_error *error)
{
    int failure = ob_emitter_from_environment(&target->emitter, error);
    if (ob_emitter_uses_arena(target->emitter) != device->backend->is_apart)
        target->emitter = device->backend->is_apart ? OB_EMITTER_DIRECT : OB_EMITTER_AUTOMATIC;
    target->checks_memory = ob_ledger_is_open() && !device->backend->is_apart;
    return failure;
}

static int compile(struct ob_variant *variant, CUfunction function, const uint32_t block_size[3],
                   struct ob_error *error)
{
    struct ob_target target = {.block_size = {block_size[0], block_size[1], block_size[2]},
                               .stack_limit = stack_limit(function)};
    struct ob_program program;
    int failure = choose_emitter(function->module->context->device, &target, error);
    failure = failure ? failure : ob_program_emit(function->kernel, &target, &program, error);
    if (failure)
        return failure;
    if (program.objection.reason)
        ob_log(OB_LOG_DEBUG, "the %s emitter is needed, because %s: %s",
               ob_emitter_name(program.emitter), program.objection.reason,
               function->source->name->text);
    memcpy(variant->block_size, block_size, sizeof(variant->block_size));
    variant->emitter = program.emitter;
    variant->scratch_size = program.scratch_size;
    variant->needs = program.needs;
    failure = build(variant, function->module->context, &program, error);
    free(program.source);
    return failure;
}

const struct ob_variant *ob_variant_find(CUfunction function, const uint32_t block_size[3])
{
    uint64_t key = (uint64_t)stack_limit(function) << 40 | (uint64_t)block_size[2] << 32 |
                   block_size[1] << 16 | block_size[0];
    struct ob_variant *variant = ob_map_get(&function->variants, key);
    if (variant)
        return variant;

    struct ob_error error = {"out of memory"};
    const char *name = function->source->name->text;
    int64_t start = ob_now();
    variant = calloc(1, sizeof(*variant));
    if (!variant || compile(variant, function, block_size, &error) ||
        ob_map_put(&function->variants, key, variant)) {
        ob_log(OB_LOG_ERROR, "%s, while compiling the kernel %s", error.text, name);
        ob_variant_destroy(variant);
        return NULL;
    }
    variant->older = function->newest;
    function->newest = variant;
    ob_log(OB_LOG_DEBUG, "built in %d ms by the %s emitter, for blocks of %u x %u x %u: %s",
           (int)((ob_now() - start) / OB_MILLISECOND), ob_emitter_name(variant->emitter),
           block_size[0], block_size[1], block_size[2], name);
    return variant;
}
