/* What the emitters for CPU devices share. Each writes run_warp(), which cl/blocks.cl calls. */
#ifndef OB_PTX_CPU_H
#define OB_PTX_CPU_H

#include "ptx/program.h"

/* Shared memory may be read this far beyond either end. */
#define OB_SHARED_MARGIN (16 * OB_KIB)
/* At least that of struct warp in cl/threads.cl, with what cl/handover.cl puts before it. */
#define OB_WARP_STATE_SIZE 1024

struct ob_warp_code {
    uint32_t warp_threads;
    bool can_stop;            /* run_warp() may return before the warp has ended */
    size_t saved_size;        /* at least that of struct saved */
    const char *const *texts; /* which end with null */
    bool stops_only_at_barriers;
};

int ob_cpu_assemble(const struct ob_kernel *kernel, const struct ob_target *target,
                    const struct ob_warp_code *code, struct ob_program *out,
                    struct ob_error *error);

#endif
