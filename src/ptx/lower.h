/* What the parts of lowering, from parsed PTX to the intermediate form, share.
 *
 * Each PTX instruction goes to the handler of its opcode, which takes the modifiers that it
 * understands. If any is left over, the instruction is refused: none is ever silently ignored. */
#ifndef OB_PTX_LOWER_H
#define OB_PTX_LOWER_H

#include "ptx/ir.h"
#include "ptx/launch.h"
#include "ptx/pass.h"

#define OB_MAX_MODIFIERS 12

/* The .param variables of calls become registers: one for each piece that is stored. */
struct ob_piece {
    uint64_t offset;
    unsigned size;
    struct ob_value value;
    struct ob_piece *next;
};

enum ob_binding_kind {
    OB_BOUND_REGISTER,
    OB_BOUND_LABEL,
    OB_BOUND_TARGETS,
    OB_BOUND_MEMORY,   /* a variable at `offset` in its space */
    OB_BOUND_ARGUMENT, /* a .param variable of a call */
};

struct ob_binding {
    enum ob_binding_kind kind;
    const struct ob_variable *variable;
    uint32_t reg; /* of a vector, the first of those that hold its elements */
    struct ob_block *block;
    const struct ob_statement *targets;
    uint64_t offset;
    const struct ob_shared_array *array; /* of a shared variable */
    struct ob_piece *pieces;
};

struct ob_scope {
    uint32_t id;
    const struct ob_scope *outer; /* within the same function */
};

/* A function being inlined, or the kernel itself. */
struct ob_frame {
    const struct ob_function *function;
    const struct ob_statement *last;
    struct ob_block *after; /* where returns go; made on demand */
    struct ob_frame *caller;
};

/* The local variables of the kernel or of a routine, and of all that is inlined there. */
struct ob_locals {
    uint64_t top, size;
    uint32_t base; /* the register that says where a routine's are; the kernel's start at 0 */
};

/* See lower_stack.c. */
struct ob_stack {
    uint32_t top; /* the register, once there is one */
    uint32_t *mailbox;
    size_t mailbox_size;
    struct ob_routine **routines;
    size_t routine_count, first_in_nest;
    bool has_nest;
    struct ob_block *overflow;
};

/* What must be known of a function at its start, but shows only in the middle. */
enum ob_fact { OB_RECURSES, OB_ALLOCATES };

struct ob_lowering {
    struct ob_pass pass;
    struct ob_kernel *kernel;
    struct ob_block *block; /* being filled */
    struct ob_frame *frame;
    const struct ob_scope *scope;
    struct ob_map bindings; /* by scope and name */
    struct ob_map shared;   /* bindings of shared variables, which inlining must not repeat */
    struct ob_map *facts;   /* by function and enum ob_fact */
    uint32_t scope_count;
    unsigned depth;
    size_t work, pieces_searched;
    bool may_hold_lock; /* some block so far may_lock */
    bool has_counted_barriers;
    struct ob_locals locals;
    struct ob_stack stack;
    uint64_t dynamic_shared_align;
    uint32_t carry;     /* the register of the carry flag, once there is one */
    uint32_t unclaimed; /* the newest temporary, which nothing has read yet */

    /* The instruction being lowered. */
    const struct ob_statement *statement;
    const char *opcode;
    const char *modifiers[OB_MAX_MODIFIERS]; /* those not yet taken, except types */
    unsigned modifier_count;
    enum ob_type type, second_type;
    bool is_guarded; /* and so its writes must select */
    struct ob_value guard;
};

/* lower.c */
void ob_lower_scope(struct ob_lowering *l, const struct ob_statement *body);
/* A fact that is new makes lowering start again, when it has come to the end. */
void ob_learn(struct ob_lowering *l, const struct ob_function *function, enum ob_fact fact);
bool ob_knows(const struct ob_lowering *l, const struct ob_function *function, enum ob_fact fact);
_Noreturn void ob_lower_refuse(struct ob_lowering *l);
#define ob_lower_fail(l, status, ...) \
    ob_pass_fail(&(l)->pass, (status), (l)->statement ? (l)->statement->line : 0, __VA_ARGS__)
bool ob_has(const struct ob_lowering *l, const char *modifier);
bool ob_take(struct ob_lowering *l, const char *modifier);
/* Takes the first that is present among `choices`, which end with null. Its index, or -1. */
int ob_take_one(struct ob_lowering *l, const char *const *choices);
#define OB_TAKE_ONE(l, ...) ob_take_one((l), (const char *const[]){__VA_ARGS__, NULL})
enum ob_space ob_take_space(struct ob_lowering *l);
void ob_lower_check_modifiers(struct ob_lowering *l);

/* build.c: adding to the current block. */
uint32_t ob_build_register(struct ob_lowering *l, unsigned bits);
struct ob_block *ob_build_block(struct ob_lowering *l);
/* Goes on in a new entry block, and returns the old one. */
struct ob_block *ob_build_before_entry(struct ob_lowering *l);
/* Ends the current block with a jump to `target`, and goes on in `next`. */
void ob_build_jump(struct ob_lowering *l, struct ob_block *target, struct ob_block *next);
void ob_build_branch(struct ob_lowering *l, struct ob_value condition, struct ob_block *taken,
                     struct ob_block *next);
void ob_build(struct ob_lowering *l, struct ob_instruction instruction);
/* These return a new temporary. */
struct ob_value ob_build_value(struct ob_lowering *l, struct ob_instruction instruction,
                               unsigned bits);
struct ob_value ob_build_special(struct ob_lowering *l, enum ob_special special, unsigned axis);
/* An OB_OP_COMPUTE that lacks only its sources; refuses the instruction if there is no meaning. */
struct ob_instruction ob_build_meaning(struct ob_lowering *l, const char *name, enum ob_type type);
struct ob_value ob_build_apply(struct ob_lowering *l, struct ob_instruction instruction,
                               const struct ob_value *sources);
#define OB_APPLY(l, instruction, ...) \
    ob_build_apply((l), (instruction), (struct ob_value[OB_MAX_SOURCES]){__VA_ARGS__})
#define OB_COMPUTE(l, name, type, ...) OB_APPLY(l, ob_build_meaning(l, name, type), __VA_ARGS__)
/* As a cast in C. It may return `value` itself. */
struct ob_value ob_build_convert(struct ob_lowering *l, struct ob_value value, enum ob_type from,
                                 enum ob_type to);
/* The `bits` of a `whole_bits`-wide value that start at bit `first`. */
struct ob_value ob_build_extract(struct ob_lowering *l, struct ob_value whole, unsigned whole_bits,
                                 unsigned first, unsigned bits);
/* The reverse, into a place of `whole` that is zero. */
struct ob_value ob_build_insert(struct ob_lowering *l, struct ob_value whole, unsigned whole_bits,
                                struct ob_value part, unsigned first, unsigned bits);
/* A temporary must not be read after it was assigned from. */
void ob_build_assign(struct ob_lowering *l, uint32_t reg, struct ob_value value);

/* lower_name.c */
struct ob_binding *ob_bind(struct ob_lowering *l, const struct ob_name *name,
                           struct ob_binding binding);
struct ob_binding *ob_declare(struct ob_lowering *l, const struct ob_variable *variable);
/* Null if the name is no register, label or variable. */
struct ob_binding *ob_look_up(struct ob_lowering *l, const struct ob_name *name);
/* The bytes that "name+4" or "name[1]" adds to the name. */
uint64_t ob_name_offset(struct ob_lowering *l, const struct ob_operand *operand);
struct ob_binding *ob_look_up_as(struct ob_lowering *l, const struct ob_operand *operand,
                                 enum ob_binding_kind kind);
/* The register that "name" or "name.x" means, or 0 if there is no such part. */
uint32_t ob_register_named(const struct ob_binding *binding, const struct ob_operand *operand);
uint64_t ob_allocate_local(struct ob_lowering *l, const struct ob_variable *variable);
struct ob_value ob_local_address(struct ob_lowering *l, uint64_t offset);
uint64_t ob_shared_offset(struct ob_lowering *l, const struct ob_variable *variable);
/* Of the shared memory that devices from compute capability 8.0 keep for cooperative groups. */
uint64_t ob_reserved_shared_offset(struct ob_lowering *l);

/* lower_operand.c */
const struct ob_operand *ob_operand(struct ob_lowering *l, unsigned index);
/* Those of a vector, in braces or in a register, that must have that many. */
const struct ob_operand *ob_elements(struct ob_lowering *l, unsigned index, unsigned count);
void ob_expect_operands(struct ob_lowering *l, unsigned count);
/* A register wider than `type` is truncated when read, and extended when written. */
struct ob_value ob_read(struct ob_lowering *l, const struct ob_operand *operand, enum ob_type type);
void ob_write(struct ob_lowering *l, const struct ob_operand *operand, struct ob_value value,
              enum ob_type type);
struct ob_value ob_source(struct ob_lowering *l, unsigned index, enum ob_type type);
/* Writes operand 0, or the first of a pair. */
void ob_result(struct ob_lowering *l, struct ob_value value, enum ob_type type);
/* The second of "d|p", or null. */
const struct ob_operand *ob_second_result(struct ob_lowering *l);
void ob_write_register(struct ob_lowering *l, uint32_t reg, struct ob_value value);

/* lower_call.c */
void ob_build_trap_if(struct ob_lowering *l, struct ob_value condition, enum ob_outcome outcome);
struct ob_value ob_argument_load(struct ob_lowering *l, const struct ob_binding *argument,
                                 uint64_t offset, unsigned size);
void ob_argument_store(struct ob_lowering *l, struct ob_binding *argument, uint64_t offset,
                       unsigned size, struct ob_value value);
/* Copies it to local memory, and returns where. */
struct ob_value ob_argument_spill(struct ob_lowering *l, const struct ob_binding *argument);
/* Lowers its body here, and returns its results. */
struct ob_binding *ob_lower_function(struct ob_lowering *l, const struct ob_function *function,
                                     const struct ob_binding *arguments);
void ob_build_trap(struct ob_lowering *l, enum ob_outcome outcome);

/* lower_stack.c */
struct ob_value ob_stack_save(struct ob_lowering *l);
void ob_stack_restore(struct ob_lowering *l, struct ob_value saved);
/* False if a nest is open already. Otherwise the caller must close it. */
bool ob_nest_open(struct ob_lowering *l);
void ob_nest_close(struct ob_lowering *l);
/* As ob_lower_function(), for one that recurses. A nest must be open. */
struct ob_binding *ob_call_routine(struct ob_lowering *l, const struct ob_function *function,
                                   const struct ob_binding *arguments);
void ob_stack_finish(struct ob_lowering *l);

/* lower_memory.c: an access that lacks only its data, at the address in operand `index`. */
struct ob_instruction ob_read_access(struct ob_lowering *l, enum ob_op op, enum ob_type type,
                                     unsigned index, enum ob_space space);

/* lower_warp.c */
void ob_begin_meeting(struct ob_lowering *l);
struct ob_value ob_build_ballot(struct ob_lowering *l, struct ob_value vote,
                                struct ob_value members);
struct ob_value ob_build_broadcast(struct ob_lowering *l, struct ob_value value,
                                   struct ob_value lane, struct ob_value members);

/* lower_barrier.c */
void ob_barriers_finish(struct ob_lowering *l);

/* lower_arithmetic.c */
/* Takes .rn, .rz, .rm or .rp. */
enum ob_rounding ob_take_rounding(struct ob_lowering *l);
/* Flushes a subnormal OB_F32 to zero, and leaves other types alone. */
struct ob_value ob_flush(struct ob_lowering *l, struct ob_value value, enum ob_type type);

/* lower_convert.c: between one OB_F16 or OB_BF16 and a float. */
struct ob_value ob_half_widen(struct ob_lowering *l, struct ob_value value, enum ob_type from,
                              enum ob_type to);
struct ob_value ob_half_narrow(struct ob_lowering *l, struct ob_value value, enum ob_type from,
                               enum ob_type to, enum ob_rounding rounding);
/* OB_F16 for OB_F16X2, and so on; other types as they are. */
enum ob_type ob_element_type(enum ob_type type);

/* The handlers, by file. */
typedef void ob_handler(struct ob_lowering *l);
ob_handler ob_lower_by_table, ob_lower_add, ob_lower_multiply, ob_lower_shift, ob_lower_compare,
    ob_lower_select_by_sign, ob_lower_dot_product, ob_lower_permute, ob_lower_truth_table;
ob_handler ob_lower_video, ob_lower_pack;
ob_handler ob_lower_convert, ob_lower_move;
ob_handler ob_lower_load, ob_lower_store, ob_lower_atomic, ob_lower_fence, ob_lower_convert_address,
    ob_lower_test_address, ob_lower_copy, ob_lower_hint, ob_lower_policy;
ob_handler ob_lower_branch, ob_lower_indexed_branch, ob_lower_return, ob_lower_trap, ob_lower_call;
ob_handler ob_lower_alloca, ob_lower_stack_save, ob_lower_stack_restore;
ob_handler ob_lower_barrier, ob_lower_mbarrier, ob_lower_copy_arrival;
ob_handler ob_lower_shuffle, ob_lower_vote, ob_lower_active_mask, ob_lower_match,
    ob_lower_reduction;
ob_handler ob_lower_wmma, ob_lower_tile_transfer, ob_lower_tile_transpose;
ob_handler ob_lower_matrix_product;
ob_handler ob_lower_fetch, ob_lower_texture_query, ob_lower_surface_load, ob_lower_surface_store,
    ob_lower_surface_reduction;

#endif
