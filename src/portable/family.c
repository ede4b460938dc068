/* A kernel cannot wait for the work that it submits, and CUDA does not promise that the two run at
 * once. So that work waits until the kernel has ended, and then runs in the order of submission,
 * each piece with all its descendants. That order satisfies any streams and events, which therefore
 * need no state. */
#include "portable/family.h"

#include "portable/backend.h"
#include "portable/heap.h"
#include "portable/service.h"
#include "ptx/device_runtime.h"

#include <driver_types.h>
#include <stdlib.h>
#include <string.h>

/* cudaStreamTailLaunch, which only device code can name. */
#define TAIL_STREAM 3
/* For every stream and event that a kernel creates. */
#define ANY_HANDLE 0x100

/* What the running kernel has done. */
struct ob_family {
    pthread_mutex_t lock;
    struct ob_list children, tails; /* of struct ob_command */
    struct ob_map errors;           /* each thread's last, if it has one */
};

/* A piece of the kernel's heap, which it fills between the two calls that make a launch. */
struct parameter_buffer {
    CUfunction function;
    struct ob_geometry geometry;
    alignas(16) char parameters[];
};

struct transfer {
    struct ob_command command;
    uint64_t to, from, size; /* for a set, `from` is the value */
};

/* A request's arguments, laid out as the members of a structure are. */
union arguments {
    uint64_t words[OB_REQUEST_ARGUMENTS];
    void *pointer;
    struct {
        uint64_t function;
        uint32_t grid[3], block[3], shared_size;
    } launch;
    struct {
        int *value, attribute, device;
    } query;
};

static void move_to_front(struct ob_list *to, struct ob_list *from)
{
    for (struct ob_list *node; (node = from->previous) != from;) {
        ob_list_remove(node);
        ob_list_append(to->next, node);
    }
}

static void run_member(struct ob_queued_launch *launch, CUstream stream, struct ob_list *waiting)
{
    CUcontext context = ob_stream_context(stream);
    struct ob_family family = {.lock = PTHREAD_MUTEX_INITIALIZER};
    ob_list_init(&family.children);
    ob_list_init(&family.tails);
    launch->family = &family;
    ob_launch_start(launch, stream);
    if (context->device->backend->finish(stream))
        context->outcome = OB_OUTCOME_TRAPPED;
    launch->family = NULL;
    move_to_front(waiting, &family.tails);
    move_to_front(waiting, &family.children);
    ob_map_fini(&family.errors);
}

/* A loop, since programs iterate by chains of any length. */
void ob_family_run(struct ob_queued_launch *first, CUstream stream)
{
    struct ob_list waiting;
    ob_list_init(&waiting);
    run_member(first, stream, &waiting);
    for (struct ob_list *node; (node = ob_list_pop(&waiting));) {
        struct ob_command *command = OB_CONTAINER_OF(node, struct ob_command, link);
        if (command->is_launch)
            run_member(OB_CONTAINER_OF(command, struct ob_queued_launch, command), stream,
                       &waiting);
        else if (!ob_context_status(ob_stream_context(stream)))
            command->run(command, stream);
        free(command);
    }
}

static cudaError_t submit(const struct ob_request *request, struct ob_command *command,
                          uint64_t stream)
{
    struct ob_family *family = ob_request_launch(request)->family;
    pthread_mutex_lock(&family->lock);
    ob_list_append(stream == TAIL_STREAM ? &family->tails : &family->children, &command->link);
    pthread_mutex_unlock(&family->lock);
    return cudaSuccess;
}

/* Gives the thread's last error, and replaces it unless `next` is null. */
static cudaError_t exchange_error(const struct ob_request *request, const cudaError_t *next)
{
    struct ob_queued_launch *launch = ob_request_launch(request);
    uint64_t key = 0;
    for (int axis = 0; axis < 3; axis++)
        key = (key * launch->geometry.grid[axis] + request->block[axis]) *
                  launch->geometry.block[axis] +
              request->thread[axis];

    struct ob_family *family = launch->family;
    pthread_mutex_lock(&family->lock);
    cudaError_t last = (cudaError_t)(uintptr_t)ob_map_get(&family->errors, key + 1);
    if (next && !*next)
        ob_map_remove(&family->errors, key + 1);
    else if (next && ob_map_put(&family->errors, key + 1, ob_host_address(*next)))
        launch->function->module->context->outcome = OB_OUTCOME_TRAPPED;
    pthread_mutex_unlock(&family->lock);
    return last;
}

static cudaError_t record(const struct ob_request *request, cudaError_t error)
{
    if (error)
        exchange_error(request, &error);
    return error;
}

static CUfunction kernel_at(CUmodule module, uint64_t address)
{
    for (size_t i = 0; i < module->source->kernel_count; i++)
        if (module->source->kernels[i]->address == address)
            return &module->functions[i];
    return NULL;
}

static cudaError_t begin_launch(const struct ob_request *request, const union arguments *a,
                                void **parameters)
{
    CUmodule module = ob_request_launch(request)->function->module;
    CUfunction function = kernel_at(module, a->launch.function);
    if (!function)
        return cudaErrorInvalidDeviceFunction;
    struct parameter_buffer *buffer = ob_heap_allocate(
        module->context, sizeof(*buffer) + function->source->parameter_bytes, SIZE_MAX);
    if (!buffer)
        return cudaErrorMemoryAllocation;
    *buffer = (struct parameter_buffer){function, {.dynamic_shared_size = a->launch.shared_size}};
    memcpy(buffer->geometry.grid, a->launch.grid, sizeof(a->launch.grid));
    memcpy(buffer->geometry.block, a->launch.block, sizeof(a->launch.block));
    *parameters = buffer->parameters;
    return cudaSuccess;
}

static cudaError_t end_launch(const struct ob_request *request, void *parameters, uint64_t stream)
{
    if (!parameters)
        return cudaErrorInvalidValue;
    struct parameter_buffer *buffer =
        OB_CONTAINER_OF(parameters, struct parameter_buffer, parameters);
    CUfunction function = buffer->function;
    struct ob_queued_launch *child;
    CUresult status = ob_launch_create(function, &buffer->geometry, &child);
    if (!status) {
        memcpy(child->parameters, parameters, function->source->parameter_bytes);
        child->number = ob_request_launch(request)->number; /* before the host's later frees */
        submit(request, &child->command, stream);
    }
    ob_heap_free(request, buffer);
    /* A GPU would run such a kernel, so its parent may well not check. */
    if (status == CUDA_ERROR_NOT_SUPPORTED || status == CUDA_ERROR_INVALID_PTX)
        function->module->context->outcome = OB_OUTCOME_TRAPPED;
    return status == CUDA_ERROR_INVALID_VALUE ? cudaErrorInvalidConfiguration : (cudaError_t)status;
}

static void run_copy(struct ob_command *command, CUstream stream)
{
    (void)stream;
    const struct transfer *copy = OB_CONTAINER_OF(command, struct transfer, command);
    memmove(ob_host_address(copy->to), ob_host_address(copy->from), copy->size);
}

static void run_set(struct ob_command *command, CUstream stream)
{
    (void)stream;
    const struct transfer *set = OB_CONTAINER_OF(command, struct transfer, command);
    memset(ob_host_address(set->to), (uint8_t)set->from, set->size);
}

static cudaError_t submit_transfer(const struct ob_request *request,
                                   void (*run)(struct ob_command *, CUstream), uint64_t stream)
{
    const uint64_t *words = request->arguments;
    if (!words[2])
        return cudaSuccess;
    struct transfer *transfer = malloc(sizeof(*transfer));
    if (!transfer)
        return cudaErrorMemoryAllocation;
    *transfer = (struct transfer){{.run = run}, words[0], words[1], words[2]};
    return submit(request, &transfer->command, stream);
}

static cudaError_t give(void *place, uint64_t value, size_t size)
{
    if (place)
        memcpy(place, &value, size);
    return place ? cudaSuccess : cudaErrorInvalidValue;
}

/* The calls that return a status, and leave it as the last error. */
static cudaError_t call(const struct ob_request *request, enum ob_device_call what,
                        const union arguments *a)
{
    CUcontext context = ob_request_launch(request)->function->module->context;
    switch (what) {
    case OB_CALL_LaunchDeviceV2:
        return end_launch(request, a->pointer, a->words[1]);
    case OB_CALL_MemcpyAsync:
        return submit_transfer(request, run_copy, a->words[4]);
    case OB_CALL_MemsetAsync:
        return submit_transfer(request, run_set, a->words[3]);
    case OB_CALL_Malloc:
        if (!a->pointer)
            return cudaErrorInvalidValue;
        *(void **)a->pointer =
            ob_heap_allocate(context, a->words[1], context->limits[CU_LIMIT_MALLOC_HEAP_SIZE]);
        return *(void **)a->pointer ? cudaSuccess : cudaErrorMemoryAllocation;
    case OB_CALL_Free:
        ob_heap_free(request, a->pointer);
        return cudaSuccess;
    case OB_CALL_StreamCreateWithFlags:
    case OB_CALL_EventCreateWithFlags:
        return give(a->pointer, ANY_HANDLE, sizeof(void *));
    case OB_CALL_StreamDestroy:
    case OB_CALL_StreamWaitEvent:
    case OB_CALL_EventRecord:
    case OB_CALL_EventRecordWithFlags:
    case OB_CALL_EventDestroy:
        return cudaSuccess;
    case OB_CALL_GetDevice:
        return give(a->pointer, (uint64_t)context->device->ordinal, sizeof(int));
    case OB_CALL_GetDeviceCount:
        return (cudaError_t)cuDeviceGetCount(a->pointer);
    case OB_CALL_DeviceGetAttribute:
        return (cudaError_t)cuDeviceGetAttribute(
            a->query.value, (CUdevice_attribute)a->query.attribute, a->query.device);
    case OB_CALL_DeviceGetLimit:
        return a->words[1] < OB_COUNT_OF(context->limits)
                   ? give(a->pointer, context->limits[a->words[1]], sizeof(size_t))
                   : cudaErrorUnsupportedLimit;
    case OB_CALL_RuntimeGetVersion:
        return give(a->pointer, CUDA_VERSION, sizeof(int));
    default:
        return cudaErrorNotSupported;
    }
}

/* Of the errors that the calls above return. */
static const char *describe(uint64_t error, bool wants_name)
{
    static const struct {
        cudaError_t code;
        const char *name, *text;
    } errors[] = {
#define ERROR(code, text) {code, #code, text}
        ERROR(cudaSuccess, "no error"),
        ERROR(cudaErrorInvalidValue, "invalid argument"),
        ERROR(cudaErrorMemoryAllocation, "out of memory"),
        ERROR(cudaErrorInvalidConfiguration, "invalid configuration argument"),
        ERROR(cudaErrorInvalidDeviceFunction, "invalid device function"),
        ERROR(cudaErrorInvalidDevice, "invalid device ordinal"),
        ERROR(cudaErrorUnsupportedLimit, "the device has no such limit"),
#undef ERROR
    };
    for (size_t i = 0; i < OB_COUNT_OF(errors); i++)
        if (errors[i].code == error)
            return wants_name ? errors[i].name : errors[i].text;
    return "unrecognized error code";
}

uint64_t ob_family_serve(const struct ob_request *request)
{
    enum ob_device_call what = request->service - OB_SERVICE_RUNTIME;
    union arguments a;
    memcpy(a.words, request->arguments, sizeof(a.words));
    void *parameters = NULL;

    switch (what) {
    case OB_CALL_GetParameterBufferV2:
        record(request, begin_launch(request, &a, &parameters));
        return (uintptr_t)parameters;
    case OB_CALL_GetLastError:
        return exchange_error(request, &(cudaError_t){cudaSuccess});
    case OB_CALL_PeekAtLastError:
        return exchange_error(request, NULL);
    case OB_CALL_GetErrorName:
    case OB_CALL_GetErrorString:
        return (uintptr_t)describe(a.words[0], what == OB_CALL_GetErrorName);
    default:
        return record(request, call(request, what, &a));
    }
}
