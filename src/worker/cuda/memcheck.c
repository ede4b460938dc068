/* Passes on to the portable driver what it needs to check kernels' accesses. */
#include "worker/cuda/executor.h"

int ob_serve_cu_memcheck_start(struct ob_cuda *cuda, const struct ob_msg_cu_memcheck_start *m)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
    if (!context)
        return OB_ERR_PROTOCOL;
    CUresult status = OB_DRIVER(outboard_memcheck_start, );
    cuda->checks_memory |= !status;
    return ob_cuda_require(context, status, "starting to check memory");
}

int ob_serve_cu_memcheck_allocate(struct ob_cuda *cuda, const struct ob_msg_cu_memcheck_allocate *m)
{
    struct ob_cuda_context *context = ob_map_get(&cuda->contexts, m->context);
    if (!context)
        return OB_ERR_PROTOCOL;
    CUresult status = OB_DRIVER(outboard_memcheck_allocate, m->range.address, m->range.size);
    return ob_cuda_require(context, status, "noting an allocation");
}

int ob_serve_cu_memcheck_free(struct ob_cuda *cuda, const struct ob_msg_cu_memcheck_free *m)
{
    (void)cuda;
    /* It fails only for an allocation that could not be noted, which was reported then. */
    OB_DRIVER(outboard_memcheck_free, m->address);
    return 0;
}
