/* Prints what one thread does, in standard OpenCL C, for the emitters that have no vectors.
 *
 * Register N is the unsigned variable rN, and a predicate is ALL or 0. Each instruction is a scope
 * that reads its sources into a, b and so on, and computes r.
 *
 * The code needs cl/meanings.cl, and if the kernel has_textures, texture.h and cl/texture.cl.
 * Whatever depends on where threads and memory are is a macro, which the emitter defines. In these,
 * `space` is GENERIC, PARAM, LOCAL, SHARED, GLOBAL or CONST, and an address is as in ir.h, with the
 * offset added:
 *
 *   THREAD_INDEX(axis), LANE_INDEX, ...   an enum ob_special: see print.c for the names
 *   LOAD(space, T, address)               gives a T
 *   STORE(space, T, address, value)
 *   LOAD_PAIR(space, address)             gives a ulong2, indivisibly
 *   STORE_PAIR(space, address, pair)
 *   ATOMIC(space, T, U, address, meaning) a statement: sets `a`, a T, to what memory holds, and
 *                                         memory to `meaning`. U is the unsigned type as wide
 *   WORD_ATOMIC(space, T, address, function, meaning)
 *                                         the same, if OpenCL's `function` of `b` would do it too
 *   TEXTURE(form, a, b, c, d, e, f, g)    gives a uint4, by texture_operation()
 *   FENCE_BLOCK(), FENCE_ACQUIRE_RELEASE(), FENCE_SEQUENTIAL()
 *   TALLY(predicate)
 *   SERVICE(service, a, b, c, d, e)       gives a u64
 *   TRAP(outcome)                         a statement
 *
 * Control flow, barriers and the operations of a warp are the emitter's to print. */
#ifndef OB_PTX_PRINT_H
#define OB_PTX_PRINT_H

#include "base/buf.h"
#include "ptx/ir.h"
#include "ptx/pass.h"

struct ob_printer {
    struct ob_pass pass;
    const struct ob_kernel *kernel;
    struct ob_buf out;
    const uint64_t *kept; /* null, or a set of the registers that are kept->rN instead */
    const uint64_t *used; /* null, or a set of the only registers to declare */
};

void ob_print(struct ob_printer *p, const char *format, ...) OB_PRINTF(2);

/* Declares the registers that are kept, or the others. Returns their size. The widest come first,
 * so a structure needs no padding between them. */
size_t ob_print_declarations(struct ob_printer *p, bool kept);
/* Sets the registers that a thread may read before it writes them. */
void ob_print_initial_values(struct ob_printer *p);

/* An expression of that type. */
void ob_print_value(struct ob_printer *p, struct ob_value value, enum ob_type type);
/* Declares a, b and so on. For an access, `a` is named `at`, and includes the offset. */
void ob_print_sources(struct ob_printer *p, const struct ob_instruction *instruction);
/* Assigns an expression of that type to the register, unless that is 0. */
void ob_print_result(struct ob_printer *p, uint32_t reg, const char *expression, enum ob_type type);

/* Before an access of the program's own: CHECK(space, address, extent, the indices of the block and
 * the instruction, and ARRAY(offset, size) or ANY_ARRAY for the shared memory that it may use). */
void ob_print_check(struct ob_printer *p, const struct ob_block *block, size_t index);
/* One line. The instruction must not be ob_op_is_collective(). */
void ob_print_instruction(struct ob_printer *p, const struct ob_instruction *instruction);

#endif
