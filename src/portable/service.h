/* What running kernels ask of the driver: printf, assert, malloc, free and the clock. */
#ifndef OB_PORTABLE_SERVICE_H
#define OB_PORTABLE_SERVICE_H

#include "base/buf.h"
#include "portable/driver.h"
#include "ptx/launch.h"

/* Called on OpenCL's threads. The request's owner is the struct ob_queued_launch. */
uint64_t ob_serve_kernel(const struct ob_request *request);
/* A kernel's free(). */
void ob_heap_free(const struct ob_request *request, void *memory);

/* As CUDA's vprintf(): each argument lies at the next multiple of its size, and is 0 if that is
 * beyond `size`. Returns their number. */
int ob_format_for_kernel(struct ob_buf *out, const char *format, const char *arguments,
                         size_t size);
/* The same, to standard output. A null format gives -1. */
int ob_print_for_kernel(const char *format, const char *arguments, size_t size);

#endif
