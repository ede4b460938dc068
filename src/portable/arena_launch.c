/* Launching with blocks as work-groups, and reading what the kernels report. */
#include "base/log.h"
#include "portable/arena.h"
#include "portable/launch.h"
#include "portable/observer.h"
#include "portable/region.h"
#include "portable/service.h"

#include <stdlib.h>

/* Some devices count work-items in 32 bits. */
#define MAX_BATCH_THREADS (UINT64_C(1) << 30)
#define USUAL_LOCALS_SIZE (64 * OB_MIB)
#define MAX_RECORD_ROOM (1024 * OB_MIB)
/* As on a GPU, where going a little too far goes unpunished. */
#define SHARED_GRANULE 256

/* Memory that the context frees, and whose first `zeros` bytes are cleared. */
static cl_int allocate(CUcontext context, enum ob_region_kind kind, size_t size, size_t zeros,
                       CUdeviceptr *out)
{
    struct ob_device_arena *arena = context->device->arena;
    if (!*out && ob_memory_allocate(context, kind, size, OB_MEMORY_ALIGN, out))
        return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    cl_int failure = ob_device_arena_refresh(arena);
    return failure ? failure : ob_device_arena_clear(arena, *out, zeros);
}

static cl_int create_heap(CUcontext context)
{
    struct ob_device_arena *arena = context->device->arena;
    size_t granules =
        OB_MIN(context->limits[CU_LIMIT_MALLOC_HEAP_SIZE] / OB_HEAP_GRANULE, INT32_MAX);
    size_t head = OB_HEAP_HEAD(granules);
    arena->heap_granules = (uint32_t)granules;
    return allocate(context, OB_REGION_HEAP, head + granules * OB_HEAP_GRANULE, head, &arena->heap);
}

bool ob_device_arena_resume_heap(CUcontext context)
{
    struct ob_device_arena *arena = context->device->arena;
    struct ob_region heap = ob_region_next(0, OB_REGION_HEAP, context);
    size_t granules = heap.size / OB_HEAP_GRANULE;
    /* The head shrinks with them, so this goes too far at first. */
    granules -= OB_MIN(granules, OB_HEAP_HEAD(granules) / OB_HEAP_GRANULE);
    while (OB_HEAP_HEAD(granules) + granules * OB_HEAP_GRANULE < heap.size)
        granules++;
    if (granules > INT32_MAX ||
        (heap.kind && OB_HEAP_HEAD(granules) + granules * OB_HEAP_GRANULE != heap.size))
        return false;
    pthread_mutex_lock(&arena->turn);
    arena->heap = heap.start;
    arena->heap_granules = (uint32_t)granules;
    pthread_mutex_unlock(&arena->turn);
    return true;
}

static size_t record_room(CUcontext context, const struct ob_variant *variant)
{
    size_t limit = context->limits[CU_LIMIT_PRINTF_FIFO_SIZE];
    return variant->needs.has_records ? OB_MIN(OB_MAX(limit, 64 * OB_KIB), MAX_RECORD_ROOM) : 0;
}

/* A cooperative launch must be one batch. */
static uint64_t batch_size(const struct ob_geometry *g, const struct ob_variant *variant)
{
    uint64_t size = OB_MIN(ob_volume(g->grid), MAX_BATCH_THREADS / ob_volume(g->block));
    if (g->is_cooperative || !variant->scratch_size)
        return size;
    return OB_MIN(size, OB_MAX(USUAL_LOCALS_SIZE / variant->scratch_size, 1));
}

static cl_int prepare_memory(CUcontext context, const struct ob_queued_launch *launch,
                             const struct ob_variant *variant)
{
    struct ob_device_arena *arena = context->device->arena;
    size_t parameters = launch->function->source->parameter_bytes;
    size_t locals = batch_size(&launch->geometry, variant) * variant->scratch_size;

    cl_int failure = ob_device_arena_refresh(arena);
    if (!failure && variant->needs.uses_heap && !arena->heap)
        failure = create_heap(context);
    if (!failure && launch->geometry.is_cooperative)
        failure = allocate(context, OB_REGION_WORKSPACE, sizeof(uint64_t), sizeof(uint64_t),
                           &arena->grid_workspace);
    if (!failure)
        failure = ob_buffer_grow(arena, &arena->locals, OB_MAX(locals, OB_WIDEST_ACCESS), 0);
    if (!failure)
        failure = ob_buffer_grow(arena, &arena->report,
                                 sizeof(struct ob_report) + record_room(context, variant),
                                 sizeof(struct ob_report));
    if (!failure)
        failure = ob_buffer_grow(arena, &arena->parameters, parameters + OB_WIDEST_ACCESS, 0);
    if (!failure && parameters)
        failure = clEnqueueWriteBuffer(arena->queue, arena->parameters.memory, CL_FALSE, 0,
                                       parameters, launch->parameters, 0, NULL, NULL);
    return failure;
}

static struct ob_batch describe(CUcontext context, const struct ob_queued_launch *launch,
                                const struct ob_variant *variant)
{
    const struct ob_device_arena *arena = context->device->arena;
    const struct ob_geometry *g = &launch->geometry;
    size_t shared_size = launch->function->kernel->dynamic_shared_offset + g->dynamic_shared_size;
    return (struct ob_batch){
        .data = launch->function->module->data,
        .heap = arena->heap,
        .grid_workspace = g->is_cooperative ? arena->grid_workspace : 0,
        .grid = {g->grid[0], g->grid[1], g->grid[2]},
        .shared_size = (uint32_t)ob_round_up(shared_size, SHARED_GRANULE),
        .dynamic_shared_size = g->dynamic_shared_size,
        .processor_count = context->device->multiprocessors,
        .heap_granules = arena->heap_granules,
        .record_room = (uint32_t)record_room(context, variant),
    };
}

static cl_int set_arguments(const struct ob_device_arena *arena, const struct ob_variant *variant,
                            const struct ob_batch *batch)
{
    const struct {
        size_t size;
        const void *value;
    } arguments[] = {
        [OB_ARGUMENT_ARENA] = {sizeof(cl_mem), &arena->frames.memory},
        [OB_ARGUMENT_TABLE] = {sizeof(cl_mem), &arena->table.memory},
        [OB_ARGUMENT_PARAMETERS] = {sizeof(cl_mem), &arena->parameters.memory},
        [OB_ARGUMENT_LOCALS] = {sizeof(cl_mem), &arena->locals.memory},
        [OB_ARGUMENT_REPORT] = {sizeof(cl_mem), &arena->report.memory},
        [OB_ARGUMENT_SHARED] = {batch->shared_size + OB_SINKS_SIZE, NULL},
        [OB_ARGUMENT_BOARD] = {variant->needs.board_size, NULL},
        [OB_ARGUMENT_BATCH] = {sizeof(*batch), batch},
    };
    cl_int failure = CL_SUCCESS;
    for (cl_uint i = 0; !failure && i < OB_COUNT_OF(arguments); i++)
        failure = clSetKernelArg(variant->kernel, i, arguments[i].size, arguments[i].value);
    return failure;
}

static cl_int enqueue_batches(CUcontext context, const struct ob_queued_launch *launch,
                              const struct ob_variant *variant)
{
    struct ob_device_arena *arena = context->device->arena;
    const struct ob_geometry *g = &launch->geometry;
    struct ob_batch batch = describe(context, launch, variant);
    uint64_t blocks = ob_volume(g->grid), step = batch_size(g, variant);
    size_t threads = ob_volume(g->block);

    cl_int failure = CL_SUCCESS;
    for (uint64_t first = 0; !failure && first < blocks; first += step) {
        size_t count = OB_MIN(step, blocks - first), work_items = count * threads;
        batch.first_block[0] = (uint32_t)(first % g->grid[0]);
        batch.first_block[1] = (uint32_t)(first / g->grid[0] % g->grid[1]);
        batch.first_block[2] = (uint32_t)(first / g->grid[0] / g->grid[1]);
        batch.first_ticket = arena->tickets;
        failure = set_arguments(arena, variant, &batch);
        if (!failure)
            failure = ob_observed_launch(arena->queue, variant->kernel, work_items, threads, false);
        if (!failure && variant->emitter == OB_EMITTER_MASKED)
            arena->tickets += (uint32_t)count;
    }
    return failure;
}

static void serve_record(struct ob_queued_launch *launch, const struct ob_record *record)
{
    const uint64_t *words = (const uint64_t *)(record + 1);
    uint64_t arguments[OB_RECORD_WORDS] = {0};
    for (size_t i = 0; i < record->word_count; i++)
        arguments[i] = words[i] + (record->strings >> i & 1 ? (uintptr_t)record : 0);

    if (record->service == OB_SERVICE_PRINTF) {
        ob_print_for_kernel(ob_host_address(arguments[0]), (const char *)&arguments[1],
                            sizeof(arguments) - sizeof(arguments[0]));
        return;
    }
    struct ob_request request = {.owner = (uintptr_t)launch, .service = record->service};
    memcpy(request.arguments, arguments, sizeof(request.arguments));
    memcpy(request.block, record->block, sizeof(request.block));
    memcpy(request.thread, record->thread, sizeof(request.thread));
    ob_serve_kernel(&request);
}

static cl_int read_report(struct ob_device_arena *arena, size_t offset, size_t size, void *out)
{
    return clEnqueueReadBuffer(arena->queue, arena->report.memory, CL_TRUE, offset, size, out, 0,
                               NULL, NULL);
}

/* Waits for the kernel, so that the next has all the room. */
static cl_int serve_records(struct ob_queued_launch *launch, size_t room)
{
    CUfunction function = launch->function;
    struct ob_device_arena *arena = function->module->context->device->arena;
    struct ob_report report;
    cl_int failure = read_report(arena, 0, sizeof(report), &report);
    if (failure || !report.wanted)
        return failure;

    size_t size = report.wanted > room ? report.written : report.wanted;
    char *records = malloc(size + 1);
    failure = !records ? CL_OUT_OF_HOST_MEMORY
              : size   ? read_report(arena, sizeof(report), size, records)
                       : CL_SUCCESS;
    for (size_t at = 0; !failure && at < size; at += ((struct ob_record *)(records + at))->size)
        serve_record(launch, (struct ob_record *)(records + at));
    free(records);
    if (report.wanted > room)
        ob_log(OB_LOG_WARNING, "output is lost beyond cudaLimitPrintfFifoSize, from the kernel %s",
               function->source->name->text);

    report.wanted = report.written = 0;
    return failure ? failure
                   : clEnqueueWriteBuffer(arena->queue, arena->report.memory, CL_TRUE, 0,
                                          sizeof(report), &report, 0, NULL, NULL);
}

cl_int ob_device_arena_launch(struct ob_queued_launch *launch, const struct ob_variant *variant,
                              CUstream stream)
{
    CUcontext context = ob_stream_context(stream);
    struct ob_device *device = context->device;
    pthread_mutex_lock(&device->arena->turn);
    cl_int failure = prepare_memory(context, launch, variant);
    failure = failure ? failure : ob_device_arena_copy_mirrors(device, true);
    failure = failure ? failure : enqueue_batches(context, launch, variant);
    failure = failure ? failure : ob_device_arena_copy_mirrors(device, false);
    if (!failure && variant->needs.has_records)
        failure = serve_records(launch, record_room(context, variant));
    pthread_mutex_unlock(&device->arena->turn);
    return failure;
}

cl_int ob_device_arena_finish(CUstream stream)
{
    CUcontext context = ob_stream_context(stream);
    struct ob_device_arena *arena = context->device->arena;
    uint32_t outcome = OB_OUTCOME_FINE, fine = OB_OUTCOME_FINE;
    pthread_mutex_lock(&arena->turn);
    cl_int failure = arena->report.memory ? read_report(arena, offsetof(struct ob_report, outcome),
                                                        sizeof(outcome), &outcome)
                                          : clFinish(arena->queue);
    pthread_mutex_unlock(&arena->turn);
    atomic_compare_exchange_strong(&context->outcome, &fine, outcome);
    return failure;
}
