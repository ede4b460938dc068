/* What the portable driver exports beyond CUDA's API, for the worker. */
#ifndef OB_PORTABLE_PRIVATE_H
#define OB_PORTABLE_PRIVATE_H

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(default)
#include <cuda.h>

/* From now on, kernels check every access. It must come before the first launch. */
CUresult outboard_memcheck_start(void);
/* Tells of an allocation that the caller has cut from the driver's memory. Once a range that the
 * driver gave out has one, the rest of that range is out of bounds. */
CUresult outboard_memcheck_allocate(CUdeviceptr address, size_t size);
/* It counts as freed for the kernels that are launched from now on. */
CUresult outboard_memcheck_free(CUdeviceptr address);
/* The first such allocation beyond *address, or CUDA_ERROR_NOT_FOUND. */
CUresult outboard_memcheck_next(CUdeviceptr *address, size_t *size, bool *is_freed);

/* The rest is for moving a session from one process's driver to another's. */

/* Until it is called with 0, what this thread creates lies at that address, or fails for lack of
 * memory: a module's variables, a texture or surface, or memory from cuMemAlloc(). */
CUresult outboard_place_next(CUdeviceptr address);
/* Where all its variables lie. Two drivers give the same `layout` if they agree on the place of
 * each variable among those, and on the address of each function. */
CUresult outboard_module_describe(CUmodule module, CUdeviceptr *data, size_t *size,
                                  uint64_t *layout);
/* The sizes of block for which it has been compiled, the latest first. *count is the room, and then
 * how many. */
CUresult outboard_function_list_blocks(CUfunction function, uint32_t (*blocks)[3], size_t *count);
/* Does all the work that a first launch with such blocks would need. */
CUresult outboard_function_compile(CUfunction function, const uint32_t block[3]);

/* The heap of kernels' malloc() is some parts of the current context's memory, whose bytes are all
 * its state. This gives the first part beyond *address, or CUDA_ERROR_NOT_FOUND. */
CUresult outboard_heap_next(CUdeviceptr *address, size_t *size);
CUresult outboard_heap_add(CUdeviceptr address, size_t size);
/* Once all parts have been added and filled. */
CUresult outboard_heap_resume(void);

/* The time that kernels read. */
CUresult outboard_clock_get(uint64_t *nanoseconds);
CUresult outboard_clock_set(uint64_t nanoseconds);
/* The device behaves as if it had that many. Only a CPU can have more than it really has. */
CUresult outboard_multiprocessors_set(CUdevice ordinal, unsigned count);

/* Hears of work that could go on for ever, on the threads that start it. */
struct outboard_observer {
    void (*launched)(void *event, bool is_on_cpu); /* takes over a cl_event; may be null */
    void (*build_begins)(void);
    void (*build_ends)(void);
};

/* It must come before the first launch. */
void outboard_observe(const struct outboard_observer *given);
#pragma GCC visibility pop

#endif
