/* The portable driver: CUDA's driver API, on the machine's OpenCL devices. OpenCL compiles the
 * kernels and runs them. All that depends on the kind of device is behind backend.h. */
#ifndef OB_PORTABLE_DRIVER_H
#define OB_PORTABLE_DRIVER_H

#include "base/list.h"
#include "ptx/group.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

/* Whatever cuda.h declares and we define is exported, under the name that cuda.h maps it to. */
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <pthread.h>
#include <stdatomic.h>

/* What we report being: the oldest GPU that CUDA 13 builds for, which is nvcc's default. */
#define OB_COMPUTE_CAPABILITY 75
#define OB_MAX_BLOCK_THREADS 1024
#define OB_MAX_BLOCK_DEPTH 64
#define OB_MAX_GRID_HEIGHT 65535
#define OB_DEFAULT_SHARED_SIZE (48 * OB_KIB)
#define OB_MEMORY_ALIGN 512

/* Constant after cuInit(), except for the last three. */
struct ob_device {
    cl_device_id id;
    char name[256];
    const struct ob_backend *backend;
    struct ob_device_arena *arena; /* if that is the arena's */
    CUdevice ordinal;
    struct ob_extensions extensions;
    bool divides_exactly; /* floats, and takes their roots, if asked to */
    unsigned processors, max_processor_blocks;
    size_t max_threads, max_shared_size; /* of a block */
    uint64_t memory, cache;
    CUcontext primary;
    _Atomic uint64_t used;       /* bytes of memory */
    atomic_uint multiprocessors; /* as the program sees them: `processors`, unless it has moved */
    uint64_t open_pages[2];      /* space.c's */
};

enum { OB_HEAP_CLASSES = 16 };

/* See heap.c. */
struct ob_heap {
    pthread_mutex_t lock;
    struct ob_list spare[OB_HEAP_CLASSES], quarantine;
    size_t used, quarantined;
    CUdeviceptr open; /* where the next small piece is cut */
    size_t open_room;
};

struct CUctx_st {
    struct ob_device *device;
    pthread_mutex_t lock; /* guards these two */
    unsigned retains;
    struct ob_list modules;

    cl_context opencl; /* these two exist while it is retained */
    CUstream legacy;
    atomic_bool is_active;
    struct ob_list streams; /* guarded by the lock in stream.c */

    _Atomic uint32_t outcome; /* enum ob_outcome, which kernels set */
    _Atomic size_t limits[CU_LIMIT_PERSISTING_L2_CACHE_SIZE + 1];
    struct ob_heap heap;
    _Atomic uint64_t peers; /* the devices, by ordinal, to which access is enabled */
};

/* device.c */
/* The attributes that all devices share, such as the limits of arrays. */
extern const int ob_fixed_attributes[CU_DEVICE_ATTRIBUTE_MAX];
CUresult ob_driver_status(void);
CUresult ob_device_find(CUdevice ordinal, struct ob_device **out);
/* Accounts for device memory. False if there is not that much. */
bool ob_device_claim(struct ob_device *device, uint64_t size);
void ob_device_unclaim(struct ob_device *device, uint64_t size);

/* Without asking for more. */
static inline size_t ob_device_usual_shared_size(const struct ob_device *device)
{
    return OB_MIN(device->max_shared_size, OB_DEFAULT_SHARED_SIZE);
}

/* Whether one's kernels can use the other's memory. */
bool ob_devices_are_peers(const struct ob_device *a, const struct ob_device *b);

/* context.c */
CUcontext ob_context_create(struct ob_device *device);
/* The calling thread's context. */
CUresult ob_context_current(CUcontext *out);
/* The same, unless a kernel has failed in it. */
CUresult ob_context_enter(CUcontext *out);
/* The sticky error that a failed kernel leaves. */
CUresult ob_context_status(CUcontext context);

/* These free what a context owns, once its streams are idle. */
void ob_context_unload_modules(CUcontext context);
void ob_context_free_memory(CUcontext context);

static inline void *ob_host_address(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

#endif
