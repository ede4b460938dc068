/* Shared virtual memory. Each allocation has a buffer over it, which transfers use. */
#include "worker/opencl/executor.h"

#include "wire/twin.h"

#include <stdlib.h>

struct allocation {
    struct ob_task task;
    struct ob_cl_context *context; /* held */
    void *base;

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
    if (allocation->base)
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

/* Drivers refuse large alignments, so this asks for a page more. No two allocations then start in
 * one page, and none starts in the page where another ends. */
static cl_int allocate(struct ob_cl_memory *memory, struct allocation *allocation,
                       const struct ob_msg_cl_allocate *request)
{
    cl_context context = allocation->context->native;
    size_t size = request->size, page_bytes = request->page_bytes;
    cl_svm_mem_flags grain = request->is_fine_grained ? CL_MEM_SVM_FINE_GRAIN_BUFFER : 0;
    if (!has_svm(allocation->context) || ob_cl_memory_charge(memory, allocation->context, size) ||
        !(allocation->base = clSVMAlloc(context, CL_MEM_READ_WRITE | grain, size + page_bytes, 0)))
        return CL_MEM_OBJECT_ALLOCATION_FAILURE;

    char *start = (char *)allocation->base + -(uintptr_t)allocation->base % page_bytes;
    if (grain) {
        allocation->twin = (struct ob_twin){memset(start, 0, size), calloc(1, size), size};
        if (!allocation->twin.twin)
            return CL_OUT_OF_HOST_MEMORY;
        ob_list_append(&fine_grained, &allocation->node);
    }
    cl_int status;
    memory->native = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, size, start, &status);
    if (!status)
        status = clSetMemObjectDestructorCallback(memory->native, on_buffer_gone, allocation);
    memory->shared = status ? NULL : start;
    return status;
}

int ob_cl_serve_cl_allocate(const struct ob_message *message)
{
    const struct ob_msg_cl_allocate *request = &message->cl_allocate;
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
    memory->object.status = allocate(memory, allocation, request);
    if (memory->object.status) {
        ob_cl_memory_refund(memory);
        free_allocation(&allocation->task);
    }
    ob_cl_send(OB_CL_ALLOCATED(.ticket = request->ticket, .address = (uintptr_t)memory->shared));
    return 0;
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
