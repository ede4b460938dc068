/* A launch that has been checked, on its way through a stream to the device's backend. */
#ifndef OB_PORTABLE_LAUNCH_H
#define OB_PORTABLE_LAUNCH_H

#include "portable/module.h"
#include "portable/stream.h"
#include "ptx/launch.h"

#include <stdalign.h>

struct ob_geometry {
    uint32_t grid[3], block[3], dynamic_shared_size;
    bool is_cooperative;
};

/* It lasts until the kernel has ended. */
struct ob_queued_launch {
    struct ob_command command;
    CUfunction function;
    struct ob_geometry geometry;
    uint64_t number;   /* for memory checking */
    uint64_t capacity; /* how many of its blocks the device holds at once */
    /* For the host backend, whose kernels use these in place. */
    uint64_t grid_workspace;
    struct ob_launch shared;
    struct ob_family *family; /* while it runs, if its kernel calls the runtime */
    alignas(max_align_t) char parameters[];
};

static inline uint64_t ob_volume(const uint32_t size[3])
{
    return (uint64_t)size[0] * size[1] * size[2];
}

static inline struct ob_queued_launch *ob_request_launch(const struct ob_request *request)
{
    return ob_host_address(request->owner);
}

/* Checks it, and leaves the parameters to be filled. The caller frees *out. */
CUresult ob_launch_create(CUfunction function, const struct ob_geometry *geometry,
                          struct ob_queued_launch **out);
/* Compiles the kernel and hands it to the backend, unless the context has failed. */
void ob_launch_start(struct ob_queued_launch *launch, CUstream stream);

/* host_launch.c */
cl_int ob_host_launch(struct ob_queued_launch *launch, const struct ob_variant *variant,
                      CUstream stream);
cl_int ob_host_finish(CUstream stream);
cl_int ob_host_rehearse(CUcontext context, const struct ob_variant *variant);

/* arena_launch.c */
cl_int ob_device_arena_launch(struct ob_queued_launch *launch, const struct ob_variant *variant,
                              CUstream stream);
cl_int ob_device_arena_finish(CUstream stream);

#endif
