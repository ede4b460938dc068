/* The driver library's memory. The rules of driver.h hold. */
#ifndef OB_CUDA_DRIVER_MEMORY_H
#define OB_CUDA_DRIVER_MEMORY_H

#include "cuda/driver/mirror.h"

enum ob_cu_memory_kind {
    OB_CU_DEVICE_MEMORY,
    OB_CU_MANAGED_MEMORY,
    OB_CU_GLOBAL_MEMORY, /* a module's variable */
    OB_CU_MAPPED_MEMORY, /* by cuMemMap() */
    OB_CU_PINNED_MEMORY,
    OB_CU_REGISTERED_MEMORY,
};

struct ob_cu_allocation {
    struct ob_range range; /* as the program asked for it */
    struct ob_list node;   /* in a list of its context, heap or module */
    struct ob_cu_context *context;
    uint64_t id;
    enum ob_cu_memory_kind kind;
    unsigned flags;

    struct ob_cu_slab *slab;        /* null if its addresses are not from one */
    size_t capacity;                /* 0 unless it is a block of a heap */
    struct ob_cu_mirror *mirror;    /* the first, if the host has the contents too */
    struct ob_cu_allocation *twin;  /* the device's side of a mirror, if at another address */
    struct ob_cu_allocation *owner; /* of a twin */
    bool is_twin, is_being_shared;
    bool syncs_copies; /* only to be read back: nothing but CUDA can look at device memory */
    bool is_lent;      /* other contexts use its mirrors */
    struct ob_cu_advice *advice;   /* for each page, or null; owned */
    struct ob_cu_stream *freed_in; /* with the serial, while it is retired */
    uint64_t freed_at;
    struct ob_cu_pool *pool;     /* that counts it, or null */
    struct ob_cu_region *region; /* if it is a graph's */
};

#define OB_CU_ALLOCATION_OF(link) OB_CONTAINER_OF(link, struct ob_cu_allocation, node)

static inline bool ob_cu_is_host_memory(const struct ob_cu_allocation *allocation)
{
    return allocation->kind == OB_CU_PINNED_MEMORY || allocation->kind == OB_CU_REGISTERED_MEMORY;
}

static inline void *ob_cu_pointer(uint64_t address)
{
    return (void *)(uintptr_t)address;
}

/* ---- window.c: addresses that servers have reserved too ---- */

/* Claims those addresses in this process, with no access. */
bool ob_cu_reserve_addresses(uint64_t base, uint64_t size);
/* The best of a server's offers that this process has, or can get. It may be empty. */
struct ob_range ob_cu_window_choose(const struct ob_msg_cu_description *description);
bool ob_cu_is_in_window(uint64_t base, uint64_t size);
/* Addresses that are not taken, at or after `hint` if possible. 0 if the window is full. */
uint64_t ob_cu_window_find_room(struct ob_cu_server *server, uint64_t size, uint64_t alignment,
                                uint64_t hint);
/* The range is borrowed until it is returned. */
bool ob_cu_addresses_take(struct ob_range *range);
void ob_cu_addresses_return(struct ob_range *range);
/* Whether it is taken or in a window, allocated or not. */
bool ob_cu_is_device_address(uint64_t address);

static inline bool ob_cu_has_window(const struct ob_cu_device *device)
{
    return device->server->window.size && device->granularity;
}

/* What slabs and mappings are made of. It is a multiple of every host's page size. */
static inline uint64_t ob_cu_unit(const struct ob_cu_device *device)
{
    return OB_MAX(device->granularity, 2 * OB_MIB);
}

/* ---- slab.c: addresses, and the device memory behind them ---- */

struct ob_cu_slab {
    struct ob_range range;
    struct ob_list node; /* in a heap, if it belongs to one */
    struct ob_cu_context *context;
    bool is_reserved; /* the addresses are ours in this process */
    bool is_backed;
    size_t cut, live; /* bytes made into blocks, and blocks in use */
    struct ob_list loans;
    uint64_t spilled_for; /* devices that are no peers of its context's, and can reach it */
    unsigned frees;       /* that servers have yet to confirm */
};

/* Addresses in the window, with no memory behind them yet. */
CUresult ob_cu_slab_reserve(struct ob_cu_context *context, size_t size, struct ob_cu_slab **out);
/* Both wait only beyond the credit. */
CUresult ob_cu_slab_back(struct ob_cu_slab *slab);
CUresult ob_cu_slab_create(struct ob_cu_context *context, size_t size, struct ob_cu_slab **out);
/* The context on the server of `context` that has memory behind it, if need be from now on. */
CUresult ob_cu_slab_lend(struct ob_cu_slab *slab, struct ob_cu_context *context,
                         struct ob_cu_context **holder);
/* Lets the context use it, where `holder` is of the same server and no peer. May wait. */
CUresult ob_cu_slab_spill(struct ob_cu_slab *slab, struct ob_cu_context *holder,
                          struct ob_cu_context *context);
/* Gives the driver back what the program has freed. Waits. */
CUresult ob_cu_slabs_reclaim(struct ob_cu_context *context);
/* Puts host memory, all zeros, at its addresses. */
bool ob_cu_slab_open(struct ob_cu_slab *slab);
/* The addresses stay taken until the server has freed it, after the legacy stream's work. */
void ob_cu_slab_free(struct ob_cu_slab *slab);
/* Frees its memory in the same way, but keeps its addresses, which must be in the window. */
void ob_cu_slab_unback(struct ob_cu_slab *slab);
/* ob_cu_server_ask(), for memory beyond the credit. It makes room and asks again if need be. */
CUresult ob_cu_ask_for_memory(struct ob_cu_context *context, const struct ob_message *message,
                              uint64_t values[2]);
/* When that context's server has freed it. */
void ob_cu_slab_note_freed(struct ob_cu_slab *slab, struct ob_cu_context *context);
void ob_cu_loans_destroy(struct ob_cu_context *context);

/* ---- heap.c ---- */

void ob_cu_heap_init(struct ob_cu_heap *heap);
/* A block of device, managed or pinned memory, in no list. May wait. */
CUresult ob_cu_heap_take(struct ob_cu_context *context, enum ob_cu_memory_kind kind, size_t size,
                         struct ob_cu_allocation **out);
/* All later work must already follow all work that uses it. */
void ob_cu_heap_return(struct ob_cu_allocation *block);
/* Frees the slabs that are not in use. */
void ob_cu_heaps_trim(struct ob_cu_context *context);

/* ---- memcheck.c ---- */

/* For a new context. Sets checks_memory. */
void ob_cu_memcheck_start(struct ob_cu_context *context);
/* The room that an allocation needs, with the gap after it if the context checks memory. */
size_t ob_cu_memcheck_pad(const struct ob_cu_context *context, size_t size);
/* Only if the context checks memory. */
void ob_cu_memcheck_allocate(const struct ob_cu_allocation *block);
void ob_cu_memcheck_free(const struct ob_cu_allocation *block);

/* ---- memory.c ---- */

/* Makes it known to ob_cu_allocation_find(), and its context's to free. */
CUresult ob_cu_allocation_add(struct ob_cu_allocation *allocation);
void ob_cu_allocation_remove(struct ob_cu_allocation *allocation);
/* The allocation that holds that byte, or null. */
struct ob_cu_allocation *ob_cu_allocation_find(uint64_t address);
/* Some allocation that overlaps those bytes, other than a global. */
struct ob_cu_allocation *ob_cu_allocation_overlapping(uint64_t address, uint64_t size);
/* May wait. */
CUresult ob_cu_allocate(struct ob_cu_context *context, enum ob_cu_memory_kind kind, size_t size,
                        struct ob_cu_allocation **out);
/* Makes the context's later work follow all its work so far. */
void ob_cu_context_fence(struct ob_cu_context *context);
/* Frees any kind but a global. Later work must follow all work that uses it. */
void ob_cu_allocation_destroy(struct ob_cu_allocation *allocation);
/* The same for the program, which must have named the start of the right kind. May wait. */
CUresult ob_cu_allocation_free(uint64_t address, bool (*is_right)(const struct ob_cu_allocation *));
void ob_cu_memory_destroy(struct ob_cu_context *context);

/* ---- pool.c ---- */

/* Hands back to the heap what was freed in stream order: all, or only what is no longer in use. */
void ob_cu_retired_reclaim(struct ob_cu_context *context, bool all);
/* For a pool's block that is freed at once. */
void ob_cu_pool_forget(struct ob_cu_allocation *block);
CUresult ob_cu_pool_check(const CUmemPoolProps *properties);
/* May wait. */
CUresult ob_cu_pool_grant_access(CUdevice owner, const CUmemAccessDesc *access, size_t count);
/* `value` is the program's, and must be a cuuint64_t of zero. */
CUresult ob_cu_gauge_reset(struct ob_cu_gauge *gauge, const void *value);

/* ---- graph/region.c: the memory of a graph's allocation nodes ---- */

/* By the work that has been sent so far. */
bool ob_cu_region_is_allocated(const struct ob_cu_region *region);
CUresult ob_cu_region_free(struct ob_cu_region *region);
/* Frees the memory behind those that are not allocated, once all work so far is over. */
void ob_cu_regions_trim(const struct ob_cu_device *device);
void ob_cu_regions_destroy(struct ob_cu_context *context);

/* ---- host.c ---- */

/* For host memory that is no block of a heap. */
void ob_cu_host_destroy(struct ob_cu_allocation *allocation);

/* ---- mapping.c: virtual memory management ---- */

/* Its context is the best one to use it now. Null if there is no such mapping or context. */
struct ob_cu_allocation *ob_cu_mapping_find(uint64_t address);
/* Whether accessible mappings of one server cover those bytes. */
bool ob_cu_mappings_hold(uint64_t address, uint64_t size);
CUdevice ob_cu_mapping_device(const struct ob_cu_allocation *allocation);

/* ---- transfer.c: data between this process and a stream ---- */

/* When it returns, the host's memory may change again. May wait, though not for a round trip. */
CUresult ob_cu_upload(struct ob_cu_stream *stream, struct ob_rec_cu_box to,
                      struct ob_rec_cu_box from, struct ob_rec_cu_extent extent);
/* The data has arrived when the stream has finished. Waits only if much is already on its way. */
CUresult ob_cu_download(struct ob_cu_stream *stream, struct ob_rec_cu_box to,
                        struct ob_rec_cu_box from, struct ob_rec_cu_extent extent, bool is_awaited);
/* Bounds what the server must stage for the context's downloads and pulls. Waits. */
CUresult ob_cu_download_throttle(struct ob_cu_stream *stream);
/* Whether a download may still write to those bytes. */
bool ob_cu_download_overlaps(const struct ob_cu_context *context, uint64_t address, uint64_t size);

/* ---- route.c ---- */

/* One side of a copy or fill, checked. Memory with a mirror counts as the device's. */
struct ob_cu_place {
    struct ob_rec_cu_box box;
    struct ob_range range;         /* from its first byte to its last */
    struct ob_cu_context *context; /* null unless the data is on a device */
    struct ob_cu_mirror *mirror;
    bool is_pinned;
};

CUresult ob_cu_place_find(struct ob_rec_cu_box box, const struct ob_rec_cu_extent *extent,
                          CUmemorytype type, struct ob_cu_place *out);
/* For what only a device can do, so that pinned memory gets a mirror in that context, or with
 * none, in its own. May wait. */
CUresult ob_cu_place_find_on_device(struct ob_cu_context *context, struct ob_rec_cu_box box,
                                    const struct ob_rec_cu_extent *extent, struct ob_cu_place *out);
/* Of memory with mirrors, picks the one that the context uses. With none, or no context, it picks
 * the host's copy, which then counts as pinned. */
void ob_cu_place_settle(struct ob_cu_place *place, struct ob_cu_context *context);
/* Waits where CUDA's rules for such a copy say so. */
CUresult ob_cu_copy(struct ob_cu_stream *stream, const struct ob_cu_place *to,
                    const struct ob_cu_place *from, struct ob_rec_cu_extent extent, bool is_async);

/* ---- copy.c and fill.c: for the nodes of graphs ---- */

CUresult ob_cu_copy_locate(const CUDA_MEMCPY3D *p, struct ob_cu_place *to,
                           struct ob_cu_place *from);
CUresult ob_cu_copy_replay(const CUDA_MEMCPY3D *p, struct ob_cu_stream *stream);
/* May wait. */
CUresult ob_cu_fill_locate(const CUDA_MEMSET_NODE_PARAMS_v2 *p, struct ob_cu_place *to);
CUresult ob_cu_fill_replay(const CUDA_MEMSET_NODE_PARAMS_v2 *p, struct ob_cu_stream *stream);

/* ---- value.c: stream memory operations ---- */

CUresult ob_cu_batch_check(const CUDA_BATCH_MEM_OP_NODE_PARAMS_v2 *batch);
CUresult ob_cu_batch_send(struct ob_cu_stream *stream, const CUstreamBatchMemOpParams *operations,
                          unsigned count);

#endif
