/* The backend for CPU devices, whose memory is the process's own. */
#include "base/block.h"
#include "portable/backend.h"
#include "portable/launch.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

static cl_int open_context(CUcontext context)
{
    cl_int failure;
    context->opencl = clCreateContext(NULL, 1, &context->device->id, NULL, NULL, &failure);
    return failure;
}

static void close_context(CUcontext context)
{
    clReleaseContext(context->opencl);
}

static bool back(struct ob_device *device, uint64_t start, size_t size)
{
    (void)device;
    if (size > OB_HUGE_PAGE_BYTES)
        madvise(ob_host_address(start), size, MADV_HUGEPAGE);
    return !mprotect(ob_host_address(start), size, PROT_READ | PROT_WRITE);
}

/* The memory goes with the addresses. */
static void unback(struct ob_device *device, uint64_t start, size_t size)
{
    (void)device, (void)start, (void)size;
}

/* Kernels see all of the host's memory as it is. */
static bool share(struct ob_device *device, uint64_t start, size_t size)
{
    (void)device, (void)start, (void)size;
    return true;
}

static void end_sharing(struct ob_device *device, uint64_t start, size_t size)
{
    (void)device, (void)start, (void)size;
}

/* Pages are private anonymous memory, because only that gets huge pages. They come into being where
 * they are mapped, and `contents` holds them between one mapping and the next. */
static CUresult map(struct ob_pages *pages, uint64_t start)
{
    void *place = ob_host_address(start);
    if (pages->contents && mremap(pages->contents, pages->size, pages->size,
                                  MREMAP_MAYMOVE | MREMAP_FIXED, place) == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    mprotect(place, pages->size, PROT_NONE);
    madvise(place, pages->size, MADV_HUGEPAGE);
    pages->contents = NULL;
    return CUDA_SUCCESS;
}

static CUresult protect(struct ob_pages *pages, uint64_t start, CUmemAccess_flags access)
{
    int protection = access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? PROT_READ | PROT_WRITE
                     : access == CU_MEM_ACCESS_FLAGS_PROT_READ    ? PROT_READ
                                                                  : PROT_NONE;
    return mprotect(ob_host_address(start), pages->size, protection) ? CUDA_ERROR_OUT_OF_MEMORY
                                                                     : CUDA_SUCCESS;
}

/* A copy, since moving the pages would leave a hole in the reservation for another to take. */
static CUresult keep_contents(struct ob_pages *pages, void *place)
{
    void *kept = mmap(NULL, pages->size, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
    if (kept == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    mprotect(place, pages->size, PROT_READ);
    pages->contents = memcpy(kept, place, pages->size);
    return CUDA_SUCCESS;
}

static CUresult unmap(struct ob_pages *pages, uint64_t start, bool keeps_contents)
{
    void *place = ob_host_address(start);
    CUresult status = keeps_contents ? keep_contents(pages, place) : CUDA_SUCCESS;
    if (!status && mmap(place, pages->size, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
        return CUDA_ERROR_OPERATING_SYSTEM;
    return status;
}

static void discard(struct ob_pages *pages)
{
    if (pages->contents)
        munmap(pages->contents, pages->size);
}

static cl_int copy(struct ob_side to, struct ob_side from, struct ob_extent extent)
{
    for (size_t layer = 0; layer < extent.depth; layer++)
        for (size_t row = 0; row < extent.height; row++)
            memmove(ob_host_address(ob_side_row(&to, row, layer)),
                    ob_host_address(ob_side_row(&from, row, layer)), extent.width);
    return CL_SUCCESS;
}

static void fill_row(char *row, size_t size, uint32_t pattern)
{
    if (pattern == (pattern & 0xff) * 0x01010101U) {
        memset(row, (int)(pattern & 0xff), size);
        return;
    }
    size_t done = 0;
    for (; size - done >= sizeof(pattern); done += sizeof(pattern))
        memcpy(row + done, &pattern, sizeof(pattern));
    memcpy(row + done, &pattern, size - done);
}

static cl_int fill(struct ob_side to, struct ob_extent extent, uint32_t pattern)
{
    for (size_t row = 0; row < extent.height; row++)
        fill_row(ob_host_address(ob_side_row(&to, row, 0)), extent.width, pattern);
    return CL_SUCCESS;
}

const struct ob_backend ob_host_backend = {
    .open = open_context,
    .close = close_context,
    .back = back,
    .unback = unback,
    .share = share,
    .end_sharing = end_sharing,
    .share_align = 1,
    .map = map,
    .protect = protect,
    .unmap = unmap,
    .discard = discard,
    .copy = copy,
    .fill = fill,
    .launch = ob_host_launch,
    .finish = ob_host_finish,
    .rehearse = ob_host_rehearse,
};
