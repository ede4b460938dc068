/* The backend for devices of any kind: memory. */
#include "portable/arena.h"

#include "portable/launch.h"

#include <stdlib.h>

#define FIRST_SIZE (16 * OB_MIB)
/* A kernel may take any address for a texture's, and then reads this far beyond it. */
#define MARGIN (4 * OB_KIB)

bool ob_device_arena_attach(struct ob_device *device, uint64_t max_buffer_size)
{
    /* The rest is for a smaller arena while it is copied, and for threads' local memory. */
    uint64_t size = OB_MIN(max_buffer_size, device->memory / 4 * 3);
    size_t frames = OB_MIN((size - OB_MIN(size, MARGIN)) / OB_PAGE_SIZE, OB_MAX_FRAMES);
    struct ob_device_arena *arena = frames > 1 ? calloc(1, sizeof(*arena)) : NULL;
    if (arena)
        arena->paging = ob_paging_create(frames);
    if (!arena || !arena->paging) {
        free(arena);
        return false;
    }
    arena->max_size = frames * OB_PAGE_SIZE;
    cl_device_type type = 0;
    clGetDeviceInfo(device->id, CL_DEVICE_TYPE, sizeof(type), &type, NULL);
    arena->needs_scrubbing = !(type & CL_DEVICE_TYPE_CPU);
    pthread_mutex_init(&arena->turn, NULL);
    ob_list_init(&arena->mirrors);
    device->arena = arena;
    device->memory = arena->max_size - OB_PAGE_SIZE;
    return true;
}

static void release_buffer(struct ob_buffer *buffer)
{
    if (buffer->memory)
        clReleaseMemObject(buffer->memory);
    *buffer = (struct ob_buffer){0};
}

cl_int ob_buffer_grow(struct ob_device_arena *arena, struct ob_buffer *buffer, size_t size,
                      size_t kept)
{
    if (size <= buffer->size)
        return CL_SUCCESS;
    cl_int failure;
    struct ob_buffer larger = {
        clCreateBuffer(arena->opencl, CL_MEM_READ_WRITE, size, NULL, &failure), size};
    size_t copied = buffer->memory ? kept : 0, defined = arena->needs_scrubbing ? size : kept;
    if (!failure && copied)
        failure = clEnqueueCopyBuffer(arena->queue, buffer->memory, larger.memory, 0, 0, copied, 0,
                                      NULL, NULL);
    if (!failure && defined > copied)
        failure = clEnqueueFillBuffer(arena->queue, larger.memory, &(uint32_t){0},
                                      (copied | defined) % sizeof(uint32_t) ? 1 : sizeof(uint32_t),
                                      copied, defined - copied, 0, NULL, NULL);
    release_buffer(failure ? &larger : buffer);
    if (!failure)
        *buffer = larger;
    return failure;
}

/* It doubles, so that a small program leaves the device's memory to others. The last step is from a
 * quarter to all, since both sizes must fit at once. */
static cl_int grow_frames(struct ob_device_arena *arena, size_t reach)
{
    size_t size = FIRST_SIZE;
    while (size < reach)
        size *= 2;
    size = size > arena->max_size / 4 ? arena->max_size : size;
    return ob_buffer_grow(arena, &arena->frames, size + MARGIN,
                          OB_MAX(arena->frames.size, OB_SINKS_SIZE));
}

cl_int ob_device_arena_connect(struct ob_device *device)
{
    struct ob_device_arena *arena = device->arena;
    cl_int failure = CL_SUCCESS;
    if (!arena->opencl)
        arena->opencl = clCreateContext(NULL, 1, &device->id, NULL, NULL, &failure);
    if (!failure && !arena->queue)
        arena->queue = clCreateCommandQueue(arena->opencl, device->id, 0, &failure);
    return failure;
}

cl_int ob_device_arena_refresh(struct ob_device_arena *arena)
{
    struct ob_buf changes = {0};
    size_t reach;
    cl_int failure = ob_buffer_grow(arena, &arena->table, OB_TABLE_BYTES, OB_TABLE_BYTES);
    if (failure)
        return failure;

    size_t offset = ob_paging_take_changes(arena->paging, &changes, &reach);
    failure = changes.failed ? CL_OUT_OF_HOST_MEMORY : grow_frames(arena, reach);
    if (!failure && changes.size)
        failure = clEnqueueWriteBuffer(arena->queue, arena->table.memory, CL_TRUE, offset,
                                       changes.size, changes.data, 0, NULL, NULL);
    ob_buf_fini(&changes);
    return failure;
}

static cl_int open_context(CUcontext context)
{
    struct ob_device_arena *arena = context->device->arena;
    pthread_mutex_lock(&arena->turn);
    cl_int failure = ob_device_arena_connect(context->device);
    context->opencl = arena->opencl;
    pthread_mutex_unlock(&arena->turn);
    return failure;
}

static void close_context(CUcontext context)
{
    struct ob_device_arena *arena = context->device->arena;
    pthread_mutex_lock(&arena->turn);
    release_buffer(&arena->parameters);
    release_buffer(&arena->locals);
    release_buffer(&arena->report);
    if (ob_paging_reach(arena->paging) == OB_PAGE_SIZE)
        release_buffer(&arena->frames);
    arena->heap = arena->grid_workspace = arena->tickets = 0;
    pthread_mutex_unlock(&arena->turn);
}

static bool back(struct ob_device *device, uint64_t start, size_t size)
{
    return ob_paging_back(device->arena->paging, start, size);
}

static void unback(struct ob_device *device, uint64_t start, size_t size)
{
    ob_paging_unback(device->arena->paging, start, size);
}

static bool share(struct ob_device *device, uint64_t start, size_t size)
{
    struct ob_device_arena *arena = device->arena;
    struct ob_mirror *mirror = malloc(sizeof(*mirror));
    if (!mirror || !ob_paging_back(arena->paging, start, size)) {
        free(mirror);
        return false;
    }
    *mirror = (struct ob_mirror){.start = start, .size = size};
    pthread_mutex_lock(&arena->turn);
    ob_list_append(&arena->mirrors, &mirror->link);
    pthread_mutex_unlock(&arena->turn);
    return true;
}

static void end_sharing(struct ob_device *device, uint64_t start, size_t size)
{
    struct ob_device_arena *arena = device->arena;
    pthread_mutex_lock(&arena->turn);
    clFinish(arena->queue);
    OB_LIST_FOR_EACH (node, &arena->mirrors) {
        struct ob_mirror *mirror = OB_CONTAINER_OF(node, struct ob_mirror, link);
        if (mirror->start == start) {
            ob_list_remove(node);
            free(mirror);
        }
    }
    ob_paging_unback(arena->paging, start, size);
    pthread_mutex_unlock(&arena->turn);
}

/* The contents of pages are the numbers of their frames. */
static CUresult map(struct ob_pages *pages, uint64_t start)
{
    struct ob_paging *paging = pages->device->arena->paging;
    if (!pages->contents)
        pages->contents = ob_paging_take(paging, pages->size / OB_PAGE_SIZE);
    return pages->contents && ob_paging_map(paging, start, NULL, pages->size / OB_PAGE_SIZE)
               ? CUDA_SUCCESS
               : CUDA_ERROR_OUT_OF_MEMORY;
}

/* The table cannot say "read only". */
static CUresult protect(struct ob_pages *pages, uint64_t start, CUmemAccess_flags access)
{
    const uint16_t *frames = access == CU_MEM_ACCESS_FLAGS_PROT_NONE ? NULL : pages->contents;
    return ob_paging_map(pages->device->arena->paging, start, frames, pages->size / OB_PAGE_SIZE)
               ? CUDA_SUCCESS
               : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult unmap(struct ob_pages *pages, uint64_t start, bool keeps_contents)
{
    (void)keeps_contents;
    return protect(pages, start, CU_MEM_ACCESS_FLAGS_PROT_NONE);
}

static void discard(struct ob_pages *pages)
{
    ob_paging_give(pages->device->arena->paging, pages->contents, pages->size / OB_PAGE_SIZE);
}

const struct ob_backend ob_arena_backend = {
    .is_apart = true,
    .open = open_context,
    .close = close_context,
    .back = back,
    .unback = unback,
    .share = share,
    .end_sharing = end_sharing,
    .share_align = OB_PAGE_SIZE,
    .map = map,
    .protect = protect,
    .unmap = unmap,
    .discard = discard,
    .copy = ob_device_arena_copy,
    .fill = ob_device_arena_fill,
    .launch = ob_device_arena_launch,
    .finish = ob_device_arena_finish,
};
