/* Whether a kernel is better off without lockstep from the start.
 *
 * Running lanes that poll memory may be waiting for lanes that are parked. The Vector emitter's
 * code finds that out, but only after many turns. This looks for the usual shapes of such loops. */
#ifndef OB_PTX_LOCKSTEP_H
#define OB_PTX_LOCKSTEP_H

#include "ptx/ir.h"

struct ob_objection {
    const char *reason; /* null if there is none */
    unsigned line;      /* or 0 */
};

int ob_lockstep_check(const struct ob_kernel *kernel, const uint32_t block_size[3],
                      struct ob_objection *out, struct ob_error *error);

#endif
