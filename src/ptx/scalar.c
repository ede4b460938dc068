/* The Scalar emitter. One work-item runs a whole block of resumable threads, and cl/threads.cl
 * decides whose turn it is. */
#include "ptx/cpu.h"
#include "ptx/resumable.h"

extern const char ob_text_stops_cl[], ob_text_threads_cl[], ob_text_checks_cl[];

int ob_scalar_emit(const struct ob_kernel *kernel, const struct ob_target *target,
                   struct ob_program *out, struct ob_error *error)
{
    struct ob_resumable thread = {.after_kept = "RUN_BY_TURNS",
                                  .checks_memory = target->checks_memory};
    int status = ob_resumable_print(kernel, &thread, error);
    const char *texts[] = {ob_text_stops_cl, ob_text_threads_cl,
                           target->checks_memory ? ob_text_checks_cl : "",
                           ob_buf_text(&thread.code), NULL};
    struct ob_warp_code code = {OB_LANES, thread.stop_count != 0,
                                OB_WARP_STATE_SIZE + OB_LANES * thread.kept_size, .texts = texts};
    status = status ? status : ob_cpu_assemble(kernel, target, &code, out, error);
    ob_buf_fini(&thread.code);
    return status;
}
