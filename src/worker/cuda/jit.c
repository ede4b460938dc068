#include "worker/cuda/jit.h"

#include "base/thread.h"
#include "wire/cuda_image.h"
#include "wire/cuda_jit.h"

#include <stdlib.h>

enum { MAX_OPTIONS = CU_JIT_NUM_OPTIONS + 4 };

/* As the driver takes them. It writes to `values` for as long as it works with them. */
struct options {
    unsigned count;
    CUjit_option names[MAX_OPTIONS];
    void *values[MAX_OPTIONS];
};

/* Until `done` runs, the linking thread owns all of this. */
struct job {
    struct ob_task done;
    struct ob_cuda_context *context;
    struct ob_parcel request;
    struct ob_arena arena;
    struct ob_cuda_logs logs;
    struct ob_bytes image;
    CUresult status;
};

static void add_option(struct options *options, CUjit_option name, uintptr_t value)
{
    options->names[options->count] = name;
    options->values[options->count++] = (void *)value;
}

static CUresult set_options(struct options *options, const struct ob_rec_cu_jit_option *wanted,
                            uint32_t count, struct ob_cuda_logs *logs)
{
    options->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (i == CU_JIT_NUM_OPTIONS || !ob_cu_jit_option_travels(wanted[i].option))
            return CUDA_ERROR_INVALID_VALUE;
        add_option(options, wanted[i].option, wanted[i].value);
    }
    if (logs) {
        *logs->errors = *logs->information = '\0';
        add_option(options, CU_JIT_ERROR_LOG_BUFFER, (uintptr_t)logs->errors);
        add_option(options, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, OB_CUDA_LOG_BYTES - 1);
        add_option(options, CU_JIT_INFO_LOG_BUFFER, (uintptr_t)logs->information);
        add_option(options, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, OB_CUDA_LOG_BYTES - 1);
    }
    return CUDA_SUCCESS;
}

/* Drivers trust an image's headers, and want it aligned, and text to end in a zero. */
static CUresult add_input(CUlinkState state, const struct ob_rec_cu_link_input *input)
{
    struct options options;
    struct ob_arena arena = {0};
    size_t size = input->data.size;
    void *data = ob_arena_copy(&arena, input->data.data, size);
    CUresult status = data ? set_options(&options, input->options.items, input->options.count, NULL)
                           : CUDA_ERROR_OUT_OF_MEMORY;
    bool is_image = input->type <= CU_JIT_INPUT_FATBINARY;
    if (!status && is_image && !(size = ob_cuda_image_size(data, size + 1)))
        status = CUDA_ERROR_INVALID_IMAGE;
    if (!status)
        status = OB_DRIVER(cuLinkAddData, state, input->type, data, size, input->name,
                           options.count, options.names, options.values);
    ob_arena_fini(&arena);
    return status;
}

/* The driver's copy of the result dies with its state. */
static CUresult complete(CUlinkState state, struct ob_arena *arena, struct ob_bytes *image)
{
    void *data = NULL;
    size_t size = 0;
    CUresult status = OB_DRIVER(cuLinkComplete, state, &data, &size);
    if (status)
        return status;
    if (!(data = ob_arena_copy(arena, data, size)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *image = (struct ob_bytes){data, size};
    return CUDA_SUCCESS;
}

static CUresult link_inputs(const struct ob_msg_cu_link *request, struct ob_arena *arena,
                            struct ob_cuda_logs *logs, struct ob_bytes *image)
{
    struct options options;
    CUlinkState state = NULL;
    CUresult status = set_options(&options, request->options.items, request->options.count, logs);
    if (!status)
        status = OB_DRIVER(cuLinkCreate, options.count, options.names, options.values, &state);
    if (status)
        return status;
    for (uint32_t i = 0; i < request->inputs.count && !status; i++)
        status = add_input(state, &request->inputs.items[i]);
    if (!status && request->complete)
        status = complete(state, arena, image);
    OB_DRIVER(cuLinkDestroy, state);
    return status;
}

static CUresult load_image(const struct ob_msg_cu_module_load *request, const void *image,
                           struct ob_cuda_logs *logs, CUmodule *out)
{
    struct options options;
    CUresult status = set_options(&options, request->options.items, request->options.count, logs);
    return status ? status
                  : OB_DRIVER(cuModuleLoadDataEx, out, image, options.count, options.names,
                              options.values);
}

CUresult ob_cuda_load(const struct ob_msg_cu_module_load *request, struct ob_arena *arena,
                      struct ob_cuda_logs *logs, CUmodule *out)
{
    if (!ob_cuda_image_size(request->image.data, request->image.size))
        return CUDA_ERROR_INVALID_IMAGE;
    /* The image stays, since a driver may load its functions lazily. */
    const void *image = ob_arena_copy(arena, request->image.data, request->image.size);
    CUresult status = image ? load_image(request, image, logs, out) : CUDA_ERROR_OUT_OF_MEMORY;
    if (status != CUDA_ERROR_NO_BINARY_FOR_GPU || !request->parts.count)
        return status;

    struct ob_bytes linked = {0};
    struct ob_msg_cu_link link = {.complete = true,
                                  .inputs = {request->parts.items, request->parts.count},
                                  .options = {request->options.items, request->options.count}};
    status = link_inputs(&link, arena, logs, &linked);
    return status ? status : load_image(request, linked.data, logs, out);
}

static void *run_job(void *argument)
{
    struct job *job = argument;
    job->status = OB_DRIVER(cuCtxSetCurrent, job->context->handle);
    if (!job->status)
        job->status =
            link_inputs(&job->request.message.cu_link, &job->arena, &job->logs, &job->image);
    ob_worker_post(job->context->cuda->worker, &job->done);
    return NULL;
}

static void finish_job(struct ob_task *task)
{
    struct job *job = OB_CONTAINER_OF(task, struct job, done);
    struct ob_link *link = job->context->cuda->link;
    int err = ob_link_send(link, OB_CU_LINKED(job->request.message.cu_link.ticket, job->status,
                                              job->logs.errors, job->logs.information, job->image));
    if (err)
        ob_link_close(link, err);
    job->context->cuda->unfinished--;
    ob_cuda_context_release(job->context);
    ob_parcel_fini(&job->request);
    ob_arena_fini(&job->arena);
    free(job);
}

int ob_serve_cu_link(struct ob_cuda *cuda, const struct ob_msg_cu_link *m)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
    if (!context)
        return OB_ERR_PROTOCOL;
    struct job *job = calloc(1, sizeof(*job));
    if (!job || ob_parcel_copy(&job->request,
                               &(struct ob_message){.type = OB_MSG_CU_LINK, .cu_link = *m})) {
        free(job);
        return OB_ERR_MEMORY;
    }
    job->done.run = finish_job;
    job->context = context;
    context->references++;
    cuda->unfinished++;
    if (ob_thread_start(NULL, "cuda-link", run_job, job)) {
        job->status = CUDA_ERROR_OUT_OF_MEMORY;
        finish_job(&job->done);
    }
    return 0;
}
