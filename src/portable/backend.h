/* Where a device keeps its memory, and how kernels get to run on it. There are two ways.
 *
 * On a CPU, device memory is the process's own: a device pointer is a host address, a copy is a
 * memmove(), and kernels call the driver. On any other device it is an OpenCL buffer, which only
 * OpenCL's commands reach. Its addresses are reserved in the process, but never accessed. */
#ifndef OB_PORTABLE_BACKEND_H
#define OB_PORTABLE_BACKEND_H

#include "portable/driver.h"

/* What cuMemCreate() makes. It starts with no contents, and gets them when first mapped. */
struct ob_pages {
    struct ob_device *device;
    size_t size;
    void *contents; /* the backend's own, or null */
};

struct ob_extent {
    size_t width, height, depth; /* the width is in bytes */
};

/* Where the rows of a box lie. */
struct ob_side {
    uint64_t start;
    size_t pitch, layer_pitch;
    struct ob_device *device; /* null if the host can access it */
};

struct ob_queued_launch;
struct ob_variant;

/* Any thread may call these. */
struct ob_backend {
    bool is_apart; /* the host cannot access the memory */

    /* For a context. Opening sets its `opencl`. */
    cl_int (*open)(CUcontext context);
    void (*close)(CUcontext context);

    /* Puts memory behind whole pages of reserved addresses. False if there is no room. */
    bool (*back)(struct ob_device *device, uint64_t start, size_t size);
    void (*unback)(struct ob_device *device, uint64_t start, size_t size);
    /* Lets kernels use host memory, which is aligned to `share_align`, at the same addresses. */
    bool (*share)(struct ob_device *device, uint64_t start, size_t size);
    void (*end_sharing)(struct ob_device *device, uint64_t start, size_t size);
    size_t share_align;

    /* The addresses are reserved. New mappings allow no access. */
    CUresult (*map)(struct ob_pages *pages, uint64_t start);
    CUresult (*protect)(struct ob_pages *pages, uint64_t start, CUmemAccess_flags access);
    CUresult (*unmap)(struct ob_pages *pages, uint64_t start, bool keeps_contents);
    void (*discard)(struct ob_pages *pages);

    /* These wait until it is done. No side is another device's. */
    cl_int (*copy)(struct ob_side to, struct ob_side from, struct ob_extent extent);
    cl_int (*fill)(struct ob_side to, struct ob_extent extent, uint32_t pattern);

    /* On a stream's thread. Launches run in order, and have ended once `finish` returns. */
    cl_int (*launch)(struct ob_queued_launch *launch, const struct ob_variant *variant,
                     CUstream stream);
    cl_int (*finish)(CUstream stream);
    /* Optional. Runs the kernel to no effect, since OpenCL may leave some compiling for the first
     * launch. It waits, and the caller holds the function's variants_lock. */
    cl_int (*rehearse)(CUcontext context, const struct ob_variant *variant);
};

extern const struct ob_backend ob_host_backend, ob_arena_backend;

/* Between any two places. These say why on failure. */
CUresult ob_box_copy(struct ob_side to, struct ob_side from, struct ob_extent extent);
CUresult ob_box_fill(struct ob_side to, struct ob_extent extent, uint32_t pattern);
/* For memory that no stream uses yet. */
CUresult ob_memory_write(CUcontext context, CUdeviceptr to, const void *from, size_t size);

/* Addresses that nothing else will use: at `hint` if that is free, and else anywhere. 0 on
 * failure. munmap() frees them. */
uint64_t ob_addresses_reserve(uint64_t hint, size_t size, size_t align);

static inline uint64_t ob_side_row(const struct ob_side *side, size_t row, size_t layer)
{
    return side->start + row * side->pitch + layer * side->layer_pitch;
}

static inline size_t ob_extent_volume(struct ob_extent extent)
{
    return extent.width * extent.height * extent.depth;
}

/* A box in host memory, with no gaps. */
static inline struct ob_side ob_side_packed(const void *start, struct ob_extent extent)
{
    return (struct ob_side){(uintptr_t)start, extent.width, extent.width * extent.height, NULL};
}

#endif
