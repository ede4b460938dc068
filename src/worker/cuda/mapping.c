/* The program's own virtual memory management, within the window. */
#include "worker/cuda/transit.h"

#include <stdlib.h>

/* It lasts until it has been released and has no mappings. */
struct ob_cuda_physical {
    struct ob_list node, mappings;
    uint64_t id;
    CUmemGenericAllocationHandle handle;
    uint32_t number, index; /* of its device: for the client, and in the offer */
    CUdevice device;
    uint64_t size;
    bool is_released;
    bool has_contents; /* it has been writable */
};

struct mapping {
    struct ob_range range;
    struct ob_list node;
    struct ob_cuda_physical *physical;
    uint8_t access[OB_MAX_DEVICES];
};

#define PHYSICAL_OF(link) OB_CONTAINER_OF(link, struct ob_cuda_physical, node)
#define MAPPING_OF(link) OB_CONTAINER_OF(link, struct mapping, node)

static struct mapping *find_mapping(const struct ob_cuda *cuda, uint64_t address)
{
    struct ob_range *range = ob_range_find(&cuda->mappings, address, 1);
    return range && range->base == address ? OB_CONTAINER_OF(range, struct mapping, range) : NULL;
}

static void free_if_unused(struct ob_cuda_physical *physical)
{
    if (physical->is_released && ob_list_empty(&physical->mappings)) {
        ob_quota_give(&ob_cuda_executor, physical->index, physical->size);
        ob_list_remove(&physical->node);
        free(physical);
    }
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

static CUresult allocate(struct ob_cuda *cuda, struct ob_cuda_physical *physical)
{
    if (!ob_quota_take(&ob_cuda_executor, physical->index, physical->size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult status =
        ob_cuda_physical_create_scrubbed(cuda, physical->device, physical->size, &physical->handle);
    if (status)
        ob_quota_give(&ob_cuda_executor, physical->index, physical->size);
    return status;
}

int ob_serve_cu_physical_create(struct ob_cuda *cuda, const struct ob_msg_cu_physical_create *m)
{
    if (m->device >= cuda->device_count || ob_map_get(&cuda->physicals, m->physical))
        return OB_ERR_PROTOCOL;
    struct ob_cuda_physical *physical = malloc(sizeof(*physical));
    if (!physical || ob_map_put(&cuda->physicals, m->physical, physical)) {
        free(physical);
        return OB_ERR_MEMORY;
    }
    CUdevice device = cuda->devices[m->device];
    *physical = (struct ob_cuda_physical){.id = m->physical,
                                          .number = m->device,
                                          .index = cuda->offered_as[m->device],
                                          .device = device,
                                          .size = m->size};
    ob_list_init(&physical->mappings);
    ob_worker_use_device(cuda->worker, &ob_cuda_executor, physical->index);
    CUresult status = allocate(cuda, physical);
    if (status)
        free(ob_map_remove(&cuda->physicals, m->physical));
    else
        ob_list_append(&cuda->all_physicals, &physical->node);
    int err = renew_credits(cuda, device);
    return err ? err : ob_cuda_answer(cuda, m->ticket, status, 0, 0);
}

int ob_serve_cu_physical_release(struct ob_cuda *cuda, const struct ob_msg_cu_physical_release *m)
{
    struct ob_cuda_physical *physical = ob_map_remove(&cuda->physicals, m->physical);
    if (!physical)
        return OB_ERR_PROTOCOL;
    OB_DRIVER(cuMemRelease, physical->handle);
    physical->is_released = true;
    free_if_unused(physical);
    return 0;
}

int ob_serve_cu_map(struct ob_cuda *cuda, const struct ob_msg_cu_map *m)
{
    struct ob_cuda_physical *physical = ob_map_get(&cuda->physicals, m->physical);
    if (!physical || !m->range.size || !ob_cuda_is_in_window(cuda, &m->range) ||
        ob_range_find(&cuda->mappings, m->range.address, m->range.size))
        return OB_ERR_PROTOCOL;
    struct mapping *mapping = malloc(sizeof(*mapping));
    if (mapping)
        *mapping = (struct mapping){{m->range.address, m->range.size}, .physical = physical};
    if (!mapping || !ob_range_add(&cuda->mappings, &mapping->range)) {
        free(mapping);
        return OB_ERR_MEMORY;
    }
    CUresult status = OB_DRIVER(cuMemMap, m->range.address, m->range.size, 0, physical->handle, 0);
    if (status) {
        ob_range_remove(&cuda->mappings, &mapping->range);
        free(mapping);
    } else {
        ob_list_append(&physical->mappings, &mapping->node);
    }
    return ob_cuda_answer(cuda, m->ticket, status, 0, 0);
}

int ob_serve_cu_unmap(struct ob_cuda *cuda, const struct ob_msg_cu_unmap *m)
{
    struct mapping *mapping = find_mapping(cuda, m->address);
    if (!mapping)
        return OB_ERR_PROTOCOL;
    OB_DRIVER(cuMemUnmap, mapping->range.base, mapping->range.size);
    ob_range_remove(&cuda->mappings, &mapping->range);
    ob_list_remove(&mapping->node);
    free_if_unused(mapping->physical);
    free(mapping);
    return 0;
}

int ob_serve_cu_access_set(struct ob_cuda *cuda, const struct ob_msg_cu_access_set *m)
{
    struct mapping *mapping = find_mapping(cuda, m->address);
    if (!mapping || m->device >= cuda->device_count)
        return OB_ERR_PROTOCOL;
    CUresult status = ob_cuda_set_access(cuda->devices[m->device], mapping->range.base,
                                         mapping->range.size, m->flags);
    if (!status) {
        mapping->access[m->device] = m->flags;
        mapping->physical->has_contents |= m->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    }
    return ob_cuda_answer(cuda, m->ticket, status, 0, 0);
}

/* The mapping that shows all of it that the program can ever see. Null if it needs a new one. */
static const struct mapping *widest_mapping(const struct ob_cuda_physical *physical)
{
    const struct mapping *widest = NULL;
    OB_LIST_FOR_EACH (node, &physical->mappings)
        if (!widest || MAPPING_OF(node)->range.size > widest->range.size)
            widest = MAPPING_OF(node);
    bool suffices = widest && (physical->is_released || widest->range.size == physical->size);
    return suffices ? widest : NULL;
}

static void put_contents(struct ob_cuda *cuda, const struct ob_cuda_physical *physical)
{
    const struct mapping *widest = widest_mapping(physical);
    bool is_at_hand = widest && widest->access[physical->number] && ob_cuda_driver.is_portable &&
                      cuda->attributes[physical->number][CU_DEVICE_ATTRIBUTE_INTEGRATED];
    struct ob_msg_cu_move_memory place = {.store = OB_CU_MOVE_STORE_PHYSICAL, physical->id};
    ob_cuda_put_bytes(cuda, place, widest ? widest->range.size : physical->size,
                      is_at_hand ? widest->range.base : 0);
}

static void put_physical(struct ob_cuda *cuda, const struct ob_cuda_physical *physical)
{
    OB_CUDA_PUT(cuda, OB_CU_PHYSICAL_CREATE(0, physical->id, physical->number, physical->size));
    OB_LIST_FOR_EACH (node, &physical->mappings) {
        const struct mapping *mapping = MAPPING_OF(node);
        OB_CUDA_PUT(cuda, OB_CU_MAP(0, physical->id, {mapping->range.base, mapping->range.size}));
        for (uint32_t i = 0; i < cuda->device_count; i++)
            if (mapping->access[i])
                OB_CUDA_PUT(cuda, OB_CU_ACCESS_SET(0, mapping->range.base, i, mapping->access[i]));
    }
    if (physical->is_released)
        OB_CUDA_PUT(cuda, OB_CU_PHYSICAL_RELEASE(physical->id));
    if (physical->has_contents)
        put_contents(cuda, physical);
}

void ob_cuda_put_physicals(struct ob_cuda *cuda)
{
    OB_LIST_FOR_EACH (node, &cuda->all_physicals)
        put_physical(cuda, PHYSICAL_OF(node));
}

uint64_t ob_cuda_devices_with_physicals(const struct ob_cuda *cuda)
{
    uint64_t devices = 0;
    OB_LIST_FOR_EACH (node, &cuda->all_physicals)
        devices |= UINT64_C(1) << PHYSICAL_OF(node)->number;
    return devices;
}

void ob_cuda_view_close(struct ob_cuda *cuda)
{
    const struct ob_cuda_physical *physical = cuda->move.viewed;
    struct ob_range view = cuda->move.view;
    if (!physical)
        return;
    const struct mapping *widest = widest_mapping(physical);
    if (widest) {
        ob_cuda_set_access(physical->device, view.base, view.size,
                           widest->access[physical->number]);
    } else if (view.base) {
        OB_DRIVER(cuMemUnmap, view.base, view.size);
        OB_DRIVER(cuMemAddressFree, view.base, view.size);
    }
    OB_DRIVER(cuDevicePrimaryCtxRelease, physical->device);
    cuda->current = NULL;
    cuda->move.viewed = NULL;
}

/* Even after a failure, there is a view to close. */
static CUresult show(const struct ob_cuda_physical *physical, struct ob_range *view)
{
    const struct mapping *widest = widest_mapping(physical);
    CUresult status = CUDA_SUCCESS;
    if (widest) {
        *view = widest->range;
    } else {
        CUdeviceptr base = 0;
        status = OB_DRIVER(cuMemAddressReserve, &base, physical->size, 0, 0, 0);
        *view = (struct ob_range){status ? 0 : base, physical->size};
        if (!status)
            status = OB_DRIVER(cuMemMap, base, view->size, 0, physical->handle, 0);
    }
    return status ? status
                  : ob_cuda_set_access(physical->device, view->base, view->size,
                                       CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
}

static struct ob_cuda_physical *find_any(const struct ob_cuda *cuda, uint64_t id)
{
    OB_LIST_FOR_EACH (node, &cuda->all_physicals)
        if (PHYSICAL_OF(node)->id == id)
            return PHYSICAL_OF(node);
    return NULL;
}

/* The memory belongs to no context, and its device may have none. */
CUresult ob_cuda_view_open(struct ob_cuda *cuda, uint64_t id, struct ob_range *out)
{
    struct ob_cuda_move *move = &cuda->move;
    CUresult status = CUDA_SUCCESS;
    if (!move->viewed || move->viewed->id != id) {
        ob_cuda_view_close(cuda);
        struct ob_cuda_physical *physical = find_any(cuda, id);
        status = physical ? OB_DRIVER(cuDevicePrimaryCtxRetain, &move->viewer, physical->device)
                          : CUDA_ERROR_INVALID_HANDLE;
        if (status)
            return status;
        move->viewed = physical;
        physical->has_contents = true;
        status = show(physical, &move->view);
    }
    *out = move->view;
    cuda->current = NULL;
    return status ? status : OB_DRIVER(cuCtxSetCurrent, move->viewer);
}
