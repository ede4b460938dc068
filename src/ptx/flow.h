/* Analyses of a kernel's control flow that hold for every emitter and block size. */
#ifndef OB_PTX_FLOW_H
#define OB_PTX_FLOW_H

#include "ptx/ir.h"
#include "ptx/pass.h"

/* Drops the blocks that nothing reaches, orders the rest, and finds the loops. */
void ob_flow_order(struct ob_pass *pass, struct ob_kernel *kernel);
/* Renames registers, and drops needless instructions. What the next step finds is then stale. */
void ob_flow_simplify(struct ob_pass *pass, struct ob_kernel *kernel);
/* Gives the registers their slots, and the blocks their live_in. */
void ob_flow_find_live(struct ob_pass *pass, struct ob_kernel *kernel);
/* Gives accesses their array. */
void ob_flow_find_origins(struct ob_pass *pass, struct ob_kernel *kernel);
/* Sets polls_in_loop, seems_to_wait and may_wait_for_blocks, once the above are done. */
void ob_flow_find_waits(struct ob_pass *pass, struct ob_kernel *kernel);
/* The last step. It stretches loops that spin on a lock, for the sake of lockstep. */
void ob_flow_stretch_locks(struct ob_kernel *kernel);

#endif
