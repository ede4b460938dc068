/* What kernels on a CPU device have from malloc(). Any thread may call these. */
#ifndef OB_PORTABLE_HEAP_H
#define OB_PORTABLE_HEAP_H

#include "portable/driver.h"

/* Empties it. Its regions go with the context's others. */
void ob_heap_reset(struct ob_heap *heap);
/* Null if the heap would then hold more than `limit`. */
void *ob_heap_allocate(CUcontext context, size_t size, size_t limit);
void ob_heap_release(CUcontext context, void *memory);
/* Before the context frees its regions. */
void ob_context_free_heap(CUcontext context);
/* Takes in the pieces of regions that were filled from another process's. False if they make no
 * sense. */
bool ob_heap_resume(CUcontext context);

#endif
