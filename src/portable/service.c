#include "portable/service.h"

#include "base/clock.h"
#include "base/file.h"
#include "portable/family.h"
#include "portable/fault.h"
#include "portable/heap.h"
#include "portable/ledger.h"
#include "portable/memcheck.h"
#include "portable/module.h"
#include "portable/private.h"

#include <sched.h>
#include <stdio.h>
#include <unistd.h>

static _Atomic uint64_t clock_offset;

static uint64_t read_clock(void)
{
    return (uint64_t)ob_now() + clock_offset;
}

/* In one write, so that the lines of different threads do not mix. */
static void write_and_free(int fd, struct ob_buf *text)
{
    ob_fd_write_all(fd, text->data, text->size);
    ob_buf_fini(text);
}

int ob_print_for_kernel(const char *format, const char *arguments, size_t size)
{
    struct ob_buf text = {0};
    int count = format ? ob_format_for_kernel(&text, format, arguments, size) : -1;
    write_and_free(STDOUT_FILENO, &text);
    return count;
}

/* The form is the one that CUDA documents. */
static void report_assertion(const struct ob_request *r)
{
    const char *message = ob_host_address(r->arguments[0]),
               *file = ob_host_address(r->arguments[1]);
    const char *function = ob_host_address(r->arguments[3]);
    struct ob_buf text = {0};
    ob_buf_printf(&text,
                  "%s:%u: %s: block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.\n", file,
                  (unsigned)r->arguments[2], function, r->block[0], r->block[1], r->block[2],
                  r->thread[0], r->thread[1], r->thread[2], message);
    write_and_free(STDERR_FILENO, &text);
}

static void report_overflow(CUcontext context, const struct ob_request *request)
{
    char advice[160];
    snprintf(advice, sizeof(advice),
             "  the limit is %zu bytes: cudaDeviceSetLimit(cudaLimitStackSize, ...) changes it\n",
             (size_t)context->limits[CU_LIMIT_STACK_SIZE]);
    ob_fault_report(request, OB_OUTCOME_BAD_ADDRESS, "stack overflow", advice);
}

void ob_heap_free(const struct ob_request *request, void *memory)
{
    if (memory && (!ob_ledger_is_open() || ob_memcheck_free(request, (uintptr_t)memory)))
        ob_heap_release(ob_request_launch(request)->function->module->context, memory);
}

CUresult outboard_clock_get(uint64_t *nanoseconds)
{
    *nanoseconds = read_clock();
    return CUDA_SUCCESS;
}

CUresult outboard_clock_set(uint64_t nanoseconds)
{
    clock_offset = nanoseconds - (uint64_t)ob_now();
    return CUDA_SUCCESS;
}

uint64_t ob_serve_kernel(const struct ob_request *request)
{
    CUcontext context = ob_request_launch(request)->function->module->context;
    void *first = ob_host_address(request->arguments[0]);

    switch (request->service) {
    case OB_SERVICE_PRINTF:
        return (uint64_t)ob_print_for_kernel(first, ob_host_address(request->arguments[1]),
                                             SIZE_MAX);
    case OB_SERVICE_ASSERT:
        report_assertion(request);
        return 0;
    case OB_SERVICE_MALLOC:
        return (uintptr_t)ob_heap_allocate(context, request->arguments[0],
                                           context->limits[CU_LIMIT_MALLOC_HEAP_SIZE]);
    case OB_SERVICE_FREE:
        ob_heap_free(request, first);
        return 0;
    case OB_SERVICE_CHECK:
        return ob_memcheck_access(request, first);
    case OB_SERVICE_OVERFLOW:
        report_overflow(context, request);
        return 0;
    case OB_SERVICE_YIELD:
        return (uint64_t)sched_yield();
    case OB_SERVICE_CLOCK:
        return read_clock();
    default:
        return ob_family_serve(request);
    }
}
