/* A device's memory as one OpenCL buffer. It belongs to the device, since mappings outlive
 * contexts.
 *
 * OpenCL leaves it undefined what happens when two queues change one buffer. So there is one queue,
 * and streams take turns at it. */
#ifndef OB_PORTABLE_ARENA_H
#define OB_PORTABLE_ARENA_H

#include "portable/backend.h"
#include "portable/paging.h"

struct ob_buffer {
    cl_mem memory;
    size_t size;
};

/* Host memory that kernels use. They get a copy, which is brought back after each. */
struct ob_mirror {
    struct ob_list link;
    uint64_t start;
    size_t size;
};

struct ob_device_arena {
    struct ob_paging *paging;
    size_t max_size;
    bool needs_scrubbing; /* a card's new memory may hold what another process left */

    pthread_mutex_t turn; /* guards the rest */
    cl_context opencl;    /* these two are made when first needed, and stay */
    cl_command_queue queue;
    struct ob_buffer frames, table;
    struct ob_list mirrors;

    /* Of the context. */
    struct ob_buffer parameters, locals, report;
    uint32_t tickets;
    CUdeviceptr heap, grid_workspace;
    uint32_t heap_granules;
};

/* Sets the device's `arena`, and reduces its `memory` to what that can hold. */
bool ob_device_arena_attach(struct ob_device *device, uint64_t max_buffer_size);

/* Takes in a region that was filled from another process's heap. False if it cannot be one. */
bool ob_device_arena_resume_heap(CUcontext context);

/* For the backend. */
cl_int ob_device_arena_copy(struct ob_side to, struct ob_side from, struct ob_extent extent);
cl_int ob_device_arena_fill(struct ob_side to, struct ob_extent extent, uint32_t pattern);

/* The caller has the turn for the rest. They need not wait for the commands that they enqueue. */

cl_int ob_device_arena_connect(struct ob_device *device);
/* Makes a buffer at least that large. Its first `kept` bytes stay, or in a new one, are zeros. */
cl_int ob_buffer_grow(struct ob_device_arena *arena, struct ob_buffer *buffer, size_t size,
                      size_t kept);
/* Brings the device's table and the arena's size up to date. */
cl_int ob_device_arena_refresh(struct ob_device_arena *arena);
cl_int ob_device_arena_clear(struct ob_device_arena *arena, uint64_t start, size_t size);
/* Copies all the host memory that kernels share, to the arena or back. */
cl_int ob_device_arena_copy_mirrors(struct ob_device *device, bool to_device);

#endif
