/* The ranges of addresses that the driver has handed out. Any thread may call these. */
#ifndef OB_PORTABLE_REGION_H
#define OB_PORTABLE_REGION_H

#include "portable/driver.h"

enum ob_region_kind {
    OB_REGION_NONE,
    OB_REGION_ALLOCATED, /* by cuMemAlloc() */
    OB_REGION_PINNED,    /* by cuMemHostAlloc() */
    OB_REGION_MODULE,    /* a module's variables */
    OB_REGION_HEAP,      /* a part of what kernels' malloc() draws on */
    OB_REGION_WORKSPACE, /* for synchronising a grid */
    OB_REGION_ARRAY,     /* what describes one, in the host's memory */
    OB_REGION_TEXELS,
    OB_REGION_TEXTURE, /* or a surface */
    OB_REGION_MAPPED,  /* by cuMemMap() */
};

struct ob_region {
    uint64_t start, size;
    enum ob_region_kind kind;
    CUmemAccess_flags access;
    void *owner;              /* the context, or if it is mapped, the allocation */
    struct ob_device *device; /* whose kernels can use it, or null */
};

/* CUDA_ERROR_INVALID_VALUE if it overlaps another. */
CUresult ob_region_add(struct ob_region region);
/* The one that holds the address; its kind is OB_REGION_NONE if there is none. */
struct ob_region ob_region_find(uint64_t address);
/* The context's first region of that kind which starts beyond the address, likewise. */
struct ob_region ob_region_next(uint64_t address, enum ob_region_kind kind, CUcontext context);
/* Removes the region of that kind which starts there, and returns it likewise. */
struct ob_region ob_region_remove(uint64_t start, enum ob_region_kind kind);
/* Removes any region that the context owns, and returns it likewise. */
struct ob_region ob_region_remove_owned(CUcontext context);
void ob_region_set_access(uint64_t start, CUmemAccess_flags access);
/* Whether the whole range lies in one region, or in neighbouring mapped ones, with that access. */
bool ob_region_allows(uint64_t start, uint64_t size, CUmemAccess_flags access);
bool ob_region_overlaps(uint64_t start, uint64_t size);

/* The device, unless the host can access the memory. */
struct ob_device *ob_region_holder(struct ob_region region);

/* Memory as a new region of the context's. */
CUresult ob_memory_allocate(CUcontext context, enum ob_region_kind kind, size_t size, size_t align,
                            CUdeviceptr *out);
/* Whether outboard_place_next() has given this thread an address. */
bool ob_memory_is_placed(void);
/* Takes a region that was removed. */
void ob_memory_free(struct ob_region region);

#endif
