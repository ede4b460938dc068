/* Prints run_thread(), which returns wherever its thread may have to let others run, and is later
 * resumed there. These places are *stops*, numbered in the order of the blocks.
 *
 * The code needs cl/stops.cl and the macros of print.h. It defines struct kept, and then the body
 * of RUN_THREAD, whose parameters must include:
 *
 *   own      its struct lane
 *   kept     its registers that live across a stop
 *   running  the lanes that go on from the same stop
 *   resume   the number of that stop, or 0 to start */
#ifndef OB_PTX_RESUMABLE_H
#define OB_PTX_RESUMABLE_H

#include "base/buf.h"
#include "ptx/ir.h"

struct ob_resumable {
    const char *after_kept; /* text to put between the structure and the function */
    /* A GPU's compiler may reject a jump into a loop, so a loop that would need one returns TO_JUMP
     * instead of going round. Other loops end if the thread HAS_FAULTED. */
    bool is_work_item;
    bool checks_memory; /* with the macro CHECK */
    /* Null, or by block: null, or whether a thread may start, not at the entry but before each
     * instruction, or after the last. ENTRY_block_instruction is then defined as that stop. */
    bool *const *entries;

    struct ob_buf code; /* the caller frees it, even on failure */
    size_t kept_size;
    unsigned stop_count;
};

/* Sets the last three fields. */
int ob_resumable_print(const struct ob_kernel *kernel, struct ob_resumable *thread,
                       struct ob_error *error);

#endif
