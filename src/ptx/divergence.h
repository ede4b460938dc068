/* How a warp that runs in lockstep gets through a kernel.
 *
 * When lanes disagree at a branch, each side's lanes are *parked* at its target. The warp then
 * *scans* forward through the blocks, and runs the first one at which lanes are parked. At the end
 * of a loop, it first goes back for any that are parked at the head. So lanes meet again as early
 * as the order of the blocks allows. Lanes that return just leave.
 *
 * No lane is parked after a barrier, or a meeting of the whole warp: see vector_handover.c.
 *
 * This analysis finds where lanes may be parked while each block runs. That tells which edges can
 * be plain jumps, and which writes must spare the registers of parked lanes. Those registers vary,
 * which may make more branches divergent, so it is solved together with the shapes. */
#ifndef OB_PTX_DIVERGENCE_H
#define OB_PTX_DIVERGENCE_H

#include "ptx/pass.h"
#include "ptx/shape.h"

struct ob_block_plan {
    uint64_t *parked; /* the blocks at which other lanes may wait while this one runs */
    uint64_t *spared; /* the slots of the registers that those lanes need */
    bool has_parked;
    bool is_full;      /* all 32 lanes run it */
    bool splits;       /* its lanes may be parked at both successors */
    bool jumps[2];     /* the edge needs no scan */
    bool gathers;      /* lanes may be parked at it */
    bool repeats;      /* of a loop's head: lanes may be parked at it when the scan ends the loop */
    bool scans_past;   /* the scan may find no lanes here, but some further on */
    bool scans_onward; /* the scan may go on to the next block */
};

struct ob_warp_plan {
    struct ob_shapes shapes;
    struct ob_block_plan *blocks;
};

struct ob_warp_plan ob_warp_plan_create(struct ob_pass *pass, const struct ob_kernel *kernel,
                                        const uint32_t block_size[3], uint32_t warp_threads);
/* Creates the plan that promises to run faster. */
struct ob_warp_plan ob_warp_plan_choose(struct ob_pass *pass, const struct ob_kernel *kernel,
                                        const uint32_t block_size[3]);

#endif
