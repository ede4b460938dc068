/* Ends the session when one kernel, or one build, takes longer than its user's limit.
 *
 * Work only ever waits for what was submitted before it. So the oldest unfinished kernel has
 * nothing to wait for, and only that one is timed, from when it became the oldest. A thread looks
 * at it now and then, and sleeps while there is none. Every function may be called from any thread.
 */
#ifndef OB_WORKER_STOPWATCH_H
#define OB_WORKER_STOPWATCH_H

#include "worker/worker.h"

enum ob_kernel_state {
    OB_KERNEL_PREPARING, /* the driver may be compiling it */
    OB_KERNEL_RUNNING,
    OB_KERNEL_FINISHED,
};

/* How to ask a driver after launches. These must not wait, nor call the stopwatch. */
struct ob_probe_kind {
    /* *kernels is 1 unless this sets it. Together they may take that many times the limit. */
    enum ob_kernel_state (*look)(void *probe, uint32_t *kernels);
    void (*release)(void *probe);
};

int ob_stopwatch_start(struct ob_worker *worker, const struct ob_rec_quota *quota,
                       struct ob_error *error);

/* If not, launches need no probes. */
bool ob_stopwatch_times_kernels(void);
/* Takes over the probe of work that the driver has just been given. */
void ob_stopwatch_add(const struct ob_probe_kind *kind, void *probe, const void *owner);
/* Releases that owner's probes now. */
void ob_stopwatch_forget(const void *owner);

/* Around the calling thread's use of a compiler. They may nest. The second may trim the
 * cache, which builds fill. */
void ob_stopwatch_begin_build(void);
void ob_stopwatch_end_build(void);

#endif
