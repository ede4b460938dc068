/* The program's own virtual memory management, within the window. */
#include "worker/cuda/executor.h"

#include <stdlib.h>

struct physical {
    CUmemGenericAllocationHandle handle;
    uint32_t index; /* of its device, in the offer */
    uint64_t size;
    unsigned references; /* its handle's, and its mappings' */
};

struct mapping {
    struct ob_range range;
    struct physical *physical;
};

static void drop(struct physical *physical)
{
    if (--physical->references)
        return;
    ob_quota_give(&ob_cuda_executor, physical->index, physical->size);
    free(physical);
}

static struct ob_range *find_mapping(const struct ob_cuda *cuda, uint64_t address)
{
    struct ob_range *mapping = ob_range_find(&cuda->mappings, address, 1);
    return mapping && mapping->base == address ? mapping : NULL;
}

bool ob_cuda_mappings_hold(const struct ob_cuda *cuda, uint64_t address, uint64_t size)
{
    for (const struct ob_range *at; (at = ob_range_find(&cuda->mappings, address, 1));) {
        uint64_t part = at->base + at->size - address;
        if (part >= size)
            return true;
        address += part;
        size -= part;
    }
    return false;
}

/* That memory may have been part of what they were promised. */
static int renew_credits(struct ob_cuda *cuda, CUdevice device)
{
    int err = 0;
    struct ob_cuda_context *context;
    for (size_t cursor = 0; !err && (context = ob_map_next(&cuda->contexts, &cursor));)
        if (context->device == device)
            err = ob_cuda_send_credit(context);
    return err;
}

static CUresult allocate(struct ob_cuda *cuda, struct physical *physical, CUdevice device)
{
    if (!ob_quota_take(&ob_cuda_executor, physical->index, physical->size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult status =
        ob_cuda_physical_create_scrubbed(cuda, device, physical->size, &physical->handle);
    if (status)
        ob_quota_give(&ob_cuda_executor, physical->index, physical->size);
    return status;
}

int ob_serve_cu_physical_create(struct ob_cuda *cuda, const struct ob_msg_cu_physical_create *m)
{
    if (m->device >= cuda->device_count || ob_map_get(&cuda->physicals, m->physical))
        return OB_ERR_PROTOCOL;
    struct physical *physical = malloc(sizeof(*physical));
    if (!physical || ob_map_put(&cuda->physicals, m->physical, physical)) {
        free(physical);
        return OB_ERR_MEMORY;
    }
    CUdevice device = cuda->devices[m->device];
    *physical = (struct physical){.index = m->device, .size = m->size, .references = 1};
    ob_worker_use_device(cuda->worker, &ob_cuda_executor, m->device);
    CUresult status = allocate(cuda, physical, device);
    if (status)
        free(ob_map_remove(&cuda->physicals, m->physical));
    int err = renew_credits(cuda, device);
    return err ? err : ob_cuda_answer(cuda, m->ticket, status, 0, 0);
}

int ob_serve_cu_physical_release(struct ob_cuda *cuda, const struct ob_msg_cu_physical_release *m)
{
    struct physical *physical = ob_map_remove(&cuda->physicals, m->physical);
    if (!physical)
        return OB_ERR_PROTOCOL;
    OB_DRIVER(cuMemRelease, physical->handle);
    drop(physical);
    return 0;
}

static void forget(struct ob_cuda *cuda, struct ob_range *range)
{
    struct mapping *mapping = OB_CONTAINER_OF(range, struct mapping, range);
    ob_range_remove(&cuda->mappings, range);
    drop(mapping->physical);
    free(mapping);
}

int ob_serve_cu_map(struct ob_cuda *cuda, const struct ob_msg_cu_map *m)
{
    struct physical *physical = ob_map_get(&cuda->physicals, m->physical);
    if (!physical || !m->range.size || !ob_cuda_is_in_window(cuda, &m->range) ||
        ob_range_find(&cuda->mappings, m->range.address, m->range.size))
        return OB_ERR_PROTOCOL;
    struct mapping *mapping = malloc(sizeof(*mapping));
    if (mapping)
        *mapping = (struct mapping){{m->range.address, m->range.size}, physical};
    if (!mapping || !ob_range_add(&cuda->mappings, &mapping->range)) {
        free(mapping);
        return OB_ERR_MEMORY;
    }
    physical->references++;
    CUresult status = OB_DRIVER(cuMemMap, m->range.address, m->range.size, 0, physical->handle, 0);
    if (status)
        forget(cuda, &mapping->range);
    return ob_cuda_answer(cuda, m->ticket, status, 0, 0);
}

int ob_serve_cu_unmap(struct ob_cuda *cuda, const struct ob_msg_cu_unmap *m)
{
    struct ob_range *mapping = find_mapping(cuda, m->address);
    if (!mapping)
        return OB_ERR_PROTOCOL;
    OB_DRIVER(cuMemUnmap, mapping->base, mapping->size);
    forget(cuda, mapping);
    return 0;
}

int ob_serve_cu_access_set(struct ob_cuda *cuda, const struct ob_msg_cu_access_set *m)
{
    const struct ob_range *mapping = find_mapping(cuda, m->address);
    if (!mapping || m->device >= cuda->device_count)
        return OB_ERR_PROTOCOL;
    CUresult status =
        ob_cuda_set_access(cuda->devices[m->device], mapping->base, mapping->size, m->flags);
    return ob_cuda_answer(cuda, m->ticket, status, 0, 0);
}
