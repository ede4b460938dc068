/* Shared virtual memory. Each allocation has a buffer over it, which transfers use. */
#include "worker/opencl/move.h"

#include "wire/twin.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>

/* Clear of programs, libraries, CUDA's windows and AddressSanitizer, in client and worker alike. */
#define QUIET_START (UINT64_C(48) << 40)
#define QUIET_BYTES (UINT64_C(16) << 40)

struct allocation {
    struct ob_task task;
    struct ob_cl_context *context; /* held */
    void *base;
    size_t mapped_bytes; /* 0 if the driver allocated it */

    /* If it is fine-grained. */
    uint64_t id;
    struct ob_twin twin;
    struct ob_list node;
};

static struct ob_list fine_grained = {&fine_grained, &fine_grained};

static struct allocation *allocation_of(struct ob_list *node)
{
    return OB_CONTAINER_OF(node, struct allocation, node);
}

static void free_allocation(struct ob_task *task)
{
    struct allocation *allocation = OB_CONTAINER_OF(task, struct allocation, task);
    if (allocation->mapped_bytes)
        munmap(allocation->base, allocation->mapped_bytes);
    else if (allocation->base)
        clSVMFree(allocation->context->native, allocation->base);
    ob_cl_object_drop(&allocation->context->object);
    ob_list_remove(&allocation->node);
    free(allocation->twin.twin);
    free(allocation);
}

static void CL_CALLBACK on_buffer_gone(cl_mem buffer, void *allocation)
{
    (void)buffer;
    ob_worker_post(ob_cl.worker, &((struct allocation *)allocation)->task);
}

/* A driver from before OpenCL 2.0 has no such functions in its dispatch table. */
static bool has_svm(const struct ob_cl_context *context)
{
    cl_device_svm_capabilities svm = 0;
    clGetDeviceInfo(context->devices[0]->native, CL_DEVICE_SVM_CAPABILITIES, sizeof(svm), &svm,
                    NULL);
    return svm && context->native;
}

/* A kernel on a CPU can use any memory of the process. */
static bool takes_any_memory(const struct ob_cl_context *context)
{
    for (uint32_t i = 0; i < context->device_count; i++)
        if (!context->devices[i]->is_cpu || !context->devices[i]->shares_memory)
            return false;
    return true;
}

/* The workers that a session has had must not all start at one place. */
static uint64_t next_quiet_address(size_t size)
{
    static uint64_t next;
    if (!next && getrandom(&next, sizeof(next), 0) < 0)
        next = 0;
    uint64_t offset = ob_round_up(next % QUIET_BYTES, 64 * OB_KIB);
    next = offset + size;
    return QUIET_START + offset;
}

static void *map_near(struct allocation *allocation, uint64_t address, size_t size)
{
    void *base = mmap((void *)(uintptr_t)address, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return NULL;
    allocation->mapped_bytes = size;
    return base;
}

/* A driver chooses addresses that another process cannot be sure to have free, so where we can, we
 * choose them. Drivers also refuse large alignments, so a new allocation has a page more. No two
 * then start in one page, and none starts in the page where another ends. */
static void *find_memory(struct allocation *allocation, const struct ob_msg_cl_allocate *request,
                         uint64_t address)
{
    size_t padded = request->size + request->page_bytes;
    cl_svm_mem_flags grain = request->is_fine_grained ? CL_MEM_SVM_FINE_GRAIN_BUFFER : 0;
    if (!takes_any_memory(allocation->context))
        return clSVMAlloc(allocation->context->native, CL_MEM_READ_WRITE | grain, padded, 0);
    if (!address)
        return map_near(allocation, next_quiet_address(padded), padded);
    return map_near(allocation, address, request->size);
}

/* At `address`, unless that is 0. */
static cl_int allocate(struct ob_cl_memory *memory, struct allocation *allocation,
                       const struct ob_msg_cl_allocate *request, uint64_t address)
{
    cl_context context = allocation->context->native;
    size_t size = request->size, page_bytes = request->page_bytes;
    if (!has_svm(allocation->context) || ob_cl_memory_charge(memory, allocation->context, size) ||
        !(allocation->base = find_memory(allocation, request, address)))
        return CL_MEM_OBJECT_ALLOCATION_FAILURE;

    if (address && (uintptr_t)allocation->base != address)
        return CL_INVALID_HOST_PTR;
    char *start =
        (char *)allocation->base + (address ? 0 : -(uintptr_t)allocation->base % page_bytes);
    if (request->is_fine_grained) {
        allocation->twin = (struct ob_twin){memset(start, 0, size), calloc(1, size), size};
        if (!allocation->twin.twin)
            return CL_OUT_OF_HOST_MEMORY;
        ob_list_append(&fine_grained, &allocation->node);
    }
    cl_int status;
    memory->native = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, size, start, &status);
    if (!status && !request->is_fine_grained)
        status = ob_cl_scrub(allocation->context, memory);
    if (!status)
        status = clSetMemObjectDestructorCallback(memory->native, on_buffer_gone, allocation);
    memory->shared = status ? NULL : start;
    return status;
}

static int add_allocation(const struct ob_msg_cl_allocate *request, uint64_t address,
                          struct ob_cl_memory **out)
{
    struct ob_cl_context *context = ob_cl_object_find(request->context, OB_CL_KIND_CONTEXT);
    if (!context || !request->page_bytes || request->page_bytes & (request->page_bytes - 1) ||
        request->size > SIZE_MAX - request->page_bytes)
        return OB_ERR_PROTOCOL;
    struct ob_cl_memory *memory;
    int err = ob_cl_buffer_add(request->id, request->context, request->size, &memory);
    if (err)
        return err;
    struct allocation *allocation = malloc(sizeof(*allocation));
    if (!allocation)
        return OB_ERR_MEMORY;

    *allocation = (struct allocation){
        .task.run = free_allocation, .context = ob_cl_object_hold(context), .id = request->id};
    ob_list_init(&allocation->node);
    memory->object.status = allocate(memory, allocation, request, address);
    memory->is_allocation = true;
    if (memory->object.status) {
        ob_cl_memory_refund(memory);
        free_allocation(&allocation->task);
    }
    *out = memory;
    return 0;
}

int ob_cl_serve_cl_allocate(const struct ob_message *message)
{
    struct ob_cl_memory *memory;
    int err = add_allocation(&message->cl_allocate, 0, &memory);
    if (!err)
        ob_cl_send(OB_CL_ALLOCATED(message->cl_allocate.ticket, (uintptr_t)memory->shared));
    return err;
}

int ob_cl_svm_restore(const struct ob_msg_cl_allocate *request, uint64_t address)
{
    struct ob_cl_memory *memory;
    int err = address ? add_allocation(request, address, &memory) : OB_ERR_PROTOCOL;
    if (!err && memory->object.status == CL_INVALID_HOST_PTR)
        ob_move_refuse(ob_cl.worker, "it cannot put shared virtual memory at %#zx", address);
    else if (!err && memory->object.status)
        ob_move_refuse(ob_cl.worker, "it could not allocate %zu bytes of shared virtual memory",
                       request->size);
    return err;
}

void ob_cl_svm_take_as_sent(void)
{
    OB_LIST_FOR_EACH (node, &fine_grained) {
        struct ob_twin *twin = &allocation_of(node)->twin;
        memcpy(twin->twin, twin->memory, twin->size);
    }
}

int ob_cl_serve_cl_host_changed(const struct ob_message *message)
{
    OB_LIST_FOR_EACH (node, &fine_grained)
        if (allocation_of(node)->id == message->cl_host_changed.id)
            return ob_twin_apply(&allocation_of(node)->twin, &message->cl_host_changed.changes);
    return OB_ERR_PROTOCOL;
}

static int send_changes(void *allocation, const struct ob_rec_cl_changes *changes)
{
    ob_cl_send(OB_CL_DEVICE_CHANGED(((struct allocation *)allocation)->id, *changes));
    return 0;
}

bool ob_cl_svm_is_fine_grained(void)
{
    return !ob_list_empty(&fine_grained);
}

void ob_cl_svm_send_changes(void)
{
    OB_LIST_FOR_EACH (node, &fine_grained)
        ob_twin_collect(&allocation_of(node)->twin, send_changes, allocation_of(node));
}

void *ob_cl_svm_pointer(const struct ob_cl_memory *memory, uint64_t offset, uint64_t size)
{
    bool fits =
        memory && memory->shared && size <= memory->extent[0] && offset <= memory->extent[0] - size;
    return fits ? memory->shared + offset : NULL;
}

/* What the program has freed since it named them is left out. */
cl_int ob_cl_svm_declare(cl_kernel kernel, const uint64_t *ids, uint32_t count)
{
    void **pointers = calloc(count, sizeof(*pointers));
    if (!pointers)
        return CL_OUT_OF_HOST_MEMORY;
    size_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        pointers[kept] = ob_cl_svm_pointer(ob_cl_object_find(ids[i], OB_CL_KIND_MEMORY), 0, 0);
        kept += pointers[kept] != NULL;
    }
    cl_int status = kept ? clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS,
                                               kept * sizeof(*pointers), pointers)
                         : CL_SUCCESS;
    free(pointers);
    return status;
}
