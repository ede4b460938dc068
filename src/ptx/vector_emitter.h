/* What the parts of the Vector emitter share.
 *
 * In the code that they write, `m` is the mask of the running lanes, and qN the mask of those
 * parked at block N. Register N is rN: a vector if it varies, lane 0's value if it is regular, and
 * a mask if it is a predicate. If it is indexed, rN is the base and rN_index the vector. Each
 * instruction is a scope that reads its sources into a, b, c and d, and computes r. */
#ifndef OB_PTX_VECTOR_EMITTER_H
#define OB_PTX_VECTOR_EMITTER_H

#include "base/buf.h"
#include "ptx/cpu.h"
#include "ptx/indexing.h"

struct ob_emitter {
    struct ob_pass pass;
    const struct ob_kernel *kernel;
    const uint32_t *block_size;
    bool can_stop, can_pause; /* a warp that is alone stops at no barrier */
    struct ob_warp_plan plan;
    const uint64_t *scales; /* see indexing.h */
    /* The registers that live across a barrier or a pause, and so in the warp's own memory. */
    uint64_t *saved;
    size_t saved_size;

    bool hands_over;  /* see vector_handover.c */
    bool **entries;   /* where threads may then start: see resumable.h */
    uint64_t *handed; /* the registers that they may need */
    uint64_t *needed; /* those of one handover */

    const struct ob_block *block;
    bool is_in_routine;                 /* see vector_routine.c */
    uint32_t *aliases;                  /* by register: its number there */
    const struct ob_block *gathered_in; /* the block of the latest gather from global memory */
    /* By predicate: the block, if any, in which cN holds its latest value as a vector. */
    const struct ob_block **compared_in;

    struct ob_buf *out; /* one of these three */
    struct ob_buf body, definitions, draft;
    struct ob_map defined;
    unsigned definition_count;
};

void ob_emit(struct ob_emitter *e, const char *format, ...) OB_PRINTF(2);

/* What is emitted between these goes before the kernel's code, once however often it is repeated.
 * In it, @ stands for its name. ob_define_end() returns N of that name, dN. */
void ob_define_begin(struct ob_emitter *e);
unsigned ob_define_end(struct ob_emitter *e);
/* The same, for a definition of one piece. */
unsigned ob_define(struct ob_emitter *e, const char *format, ...) OB_PRINTF(2);
/* Defines the offsets of the shape's lanes from lane 0 as a constant vector. */
unsigned ob_define_offsets(struct ob_emitter *e, const struct ob_shape *shape);

void ob_emit_register(struct ob_emitter *e, uint32_t reg);
void ob_emit_register_type(struct ob_emitter *e, uint32_t reg);
void ob_emit_index(struct ob_emitter *e, uint32_t reg);
/* Lane 0 of a regular value, the base of an indexed one, or the mask of a predicate. */
void ob_emit_scalar(struct ob_emitter *e, struct ob_value value, enum ob_type type);
void ob_emit_vector(struct ob_emitter *e, struct ob_value value, enum ob_type type);
/* The mask of the lanes in which a regular value has wrapped. */
void ob_emit_wrapped(struct ob_emitter *e, struct ob_value value);
/* Declares a variable that holds the value. */
void ob_emit_source(struct ob_emitter *e, char name, struct ob_value value, enum ob_type type,
                    bool as_vector);
/* Writes `variable`, of that type, to the register's running lanes. */
void ob_emit_result(struct ob_emitter *e, uint32_t reg, const char *variable, enum ob_type type,
                    bool is_vector);

static inline unsigned ob_emitter_lanes(const struct ob_emitter *e)
{
    return e->plan.shapes.warp_threads;
}

static inline struct ob_shape ob_emitter_shape(const struct ob_emitter *e, struct ob_value value,
                                               unsigned bits)
{
    return ob_shape_of(&e->plan.shapes, value, bits);
}

static inline bool ob_emitter_is_uniform(const struct ob_emitter *e, struct ob_value value)
{
    return !value.reg || ob_shape_is_uniform(&e->plan.shapes.registers[value.reg]);
}

static inline bool ob_emitter_has_variable(const struct ob_emitter *e, uint32_t reg)
{
    const struct ob_shape *shape = &e->plan.shapes.registers[reg];
    return shape->kind != OB_UNSEEN && !ob_shape_is_exact(shape);
}

void ob_handover_find(struct ob_emitter *e);
/* Each hands over if it must: before that instruction of the current block, or its barrier, and
 * before a pause. */
void ob_emit_meeting_check(struct ob_emitter *e, size_t index);
void ob_emit_polling_check(struct ob_emitter *e);
/* Comes after the kernel's code. */
void ob_emit_dealing(struct ob_emitter *e);

/* Writes all turns of the current block as a call, and returns true, if it can. */
bool ob_emit_routine(struct ob_emitter *e);
void ob_emit_instruction(struct ob_emitter *e, const struct ob_instruction *instruction);
void ob_emit_computation(struct ob_emitter *e, const struct ob_instruction *instruction);
void ob_emit_load(struct ob_emitter *e, const struct ob_instruction *load);
void ob_emit_store(struct ob_emitter *e, const struct ob_instruction *store);
void ob_emit_atomic(struct ob_emitter *e, const struct ob_instruction *atomic);

#endif
