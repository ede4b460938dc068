/* The intermediate form: what one thread of one kernel does. It has no calls: they are inlined, or
 * else become jumps and a stack in local memory.
 *
 * It has a few operations on numbered registers, in basic blocks. Registers may be assigned more
 * than once, as in PTX. Unlike PTX, no instruction is guarded, and an operand is always exactly as
 * wide as the instruction takes it to be. A kernel never changes once lowered. */
#ifndef OB_PTX_IR_H
#define OB_PTX_IR_H

#include "ptx/module.h"

#define OB_LANES 32
#define OB_MAX_SOURCES 7
#define OB_MAX_RESULTS 4
/* Of one block, static and dynamic together. */
#define OB_MAX_SHARED_SIZE (96 * OB_KIB)
#define OB_MAX_LOCAL_SIZE (512 * OB_KIB)

/* A register, or if `reg` is 0, a constant. */
struct ob_value {
    uint32_t reg;
    uint64_t bits;
};

enum ob_op {
    OB_OP_COMPUTE, /* result = meaning(sources) */
    OB_OP_SPECIAL, /* result = a special register */
    OB_OP_LOAD,    /* result = [source 0 + offset]; two results are one indivisible access */
    OB_OP_STORE,   /* [source 0 + offset] = source 1, and source 2 if there is one, indivisibly */
    OB_OP_ATOMIC,  /* result = [source 0 + offset], which becomes meaning(result, other sources) */
    OB_OP_TEXTURE, /* results = texture_operation(form, sources): see texture.h and cl/texture.cl */
    OB_OP_FENCE,
    OB_OP_ACTIVE, /* result = the lanes that happen to run together here */
    /* These four are meetings. The last source is the mask of their members, and a lane waits until
     * all of those that have not ended come to the same operation, here or elsewhere. */
    OB_OP_MEET,
    OB_OP_BALLOT,  /* result = the lanes present in which source 0 holds */
    OB_OP_MATCH,   /* result = the lanes present whose source 0 equals this lane's */
    OB_OP_SHUFFLE, /* as shfl: results are the value, and whether its lane was in range */
    OB_OP_TALLY,   /* counts source 0 towards the barrier that ends the block */
    OB_OP_SERVICE, /* result = what the driver answers: see launch.h */
    OB_OP_TRAP,    /* ends the launch, with source 0 as its enum ob_outcome */
};

/* The first four have an axis. */
enum ob_special {
    OB_THREAD_INDEX,
    OB_BLOCK_SIZE,
    OB_BLOCK_INDEX,
    OB_GRID_SIZE,
    OB_LANE,
    OB_WARP,
    OB_PROCESSOR,
    OB_PROCESSOR_COUNT,
    OB_DYNAMIC_SHARED_OFFSET,
    OB_DYNAMIC_SHARED_SIZE,
    OB_LOCAL_SIZE,
    OB_TALLY_TRUE, /* how many threads' OB_OP_TALLY held, at the last barrier */
    OB_TALLY_FALSE,
    /* Where each state space starts, as a generic address. */
    OB_PARAMETER_BASE,
    OB_DATA_BASE,
    OB_SHARED_BASE,
    OB_LOCAL_BASE,
    OB_GRID_WORKSPACE, /* a generic address: see launch.h */
};

enum ob_shuffle { OB_SHUFFLE_UP, OB_SHUFFLE_DOWN, OB_SHUFFLE_BUTTERFLY, OB_SHUFFLE_INDEX };
enum ob_fence { OB_FENCE_BLOCK, OB_FENCE_ACQUIRE_RELEASE, OB_FENCE_SEQUENTIAL };
enum ob_rounding { OB_TO_NEAREST, OB_TO_ZERO, OB_DOWNWARD, OB_UPWARD };

/* One that is_extern is all of the dynamic shared memory, and has no offset. */
struct ob_shared_array {
    const struct ob_variable *variable;
    uint32_t offset;
};

struct ob_instruction {
    enum ob_op op;
    enum ob_type type, from; /* `from` is the source type of a conversion */
    const struct ob_meaning *meaning;
    union {
        enum ob_rounding rounding;
        enum ob_special special;
        enum ob_shuffle shuffle;
        enum ob_fence fence;
        unsigned service;
        unsigned form;
    };
    unsigned axis;
    /* An address in OB_SHARED is a 32-bit offset. Any other is a generic address, and `space` only
     * tells what it is known to point into. */
    enum ob_space space;
    int64_t offset;
    bool is_strong; /* of an access: volatile, relaxed or more, or one that waiting.c found to poll
                     */
    uint32_t results[OB_MAX_RESULTS]; /* 0 where there is none */
    unsigned source_count;
    struct ob_value sources[OB_MAX_SOURCES];
    /* Of the first part of an access that the program itself makes: the size of all the parts, to
     * which the address must be aligned. Otherwise 0. */
    unsigned extent;
    /* Null, or the array whose address this gives, or within which an access must stay. */
    const struct ob_shared_array *array;
    unsigned line;
    const struct ob_location *location; /* or null */
};

struct ob_block {
    struct ob_instruction *instructions;
    size_t count;
    /* Control goes to next[1] if there is a condition and it is false, and otherwise to next[0].
     * Null means that the thread ends. */
    uint32_t condition;
    struct ob_block *next[2];
    bool has_barrier; /* after the instructions; such a block has no condition */
    bool is_meeting;  /* it has an instruction that lanes must reach together */
    bool may_lock;    /* it has an atomic exchange, with or without a comparison */
    /* A loop by itself, of which a kernel may have many that are alike. It only computes and
     * shuffles, all lanes leave together by next[1], and its results are among its inputs. */
    bool is_routine;
    /* Of a loop's head: the loop reads memory in a way that sees what others write meanwhile. */
    bool polls_in_loop;
    bool seems_to_wait; /* and it looks as if it ends only when another thread has acted */

    /* Blocks are ordered so that every edge goes forward, except to the head of a loop, and so
     * that each loop's blocks are together. */
    size_t index;
    struct ob_block *loop;       /* the head of the innermost loop around it, perhaps itself */
    struct ob_block *outer_loop; /* of a head */
    size_t loop_end;             /* of a head: the index of the loop's last block */

    uint64_t *live_in; /* a set of ob_register.slot */
};

struct ob_register {
    unsigned bits;
    uint32_t slot; /* numbers, from 1, the registers that carry values between blocks; else 0 */
};

struct ob_kernel {
    struct ob_arena arena;
    const struct ob_function *function;
    struct ob_block **blocks; /* the first is the entry */
    size_t block_count;
    struct ob_register *registers; /* number 0 is unused */
    uint32_t register_count, slot_count;
    uint32_t *register_in_slot;
    uint64_t *read; /* the set of the registers that some instruction reads */
    uint32_t shared_size, dynamic_shared_offset;
    uint32_t local_size, local_align; /* for each thread */
    /* The stack starts at local_size, and ends at OB_LOCAL_SIZE. ob_program_emit() adds it. */
    bool has_stack, has_recursion;
    bool has_barrier;
    bool has_textures;
    bool calls_runtime;       /* see device_runtime.h */
    bool may_wait_for_blocks; /* it polls memory that another block may write */
};

/* Returns OB_ERR_UNSUPPORTED, naming the line, if the kernel needs something that we lack. On
 * success the caller owns *out, which must not outlive the module. */
int ob_kernel_lower(const struct ob_function *function, struct ob_kernel **out,
                    struct ob_error *error);
void ob_kernel_destroy(struct ob_kernel *kernel);

static inline struct ob_value ob_constant(uint64_t bits)
{
    return (struct ob_value){.bits = bits};
}

static inline struct ob_value ob_register(uint32_t reg)
{
    return (struct ob_value){.reg = reg};
}

static inline bool ob_op_is_access(enum ob_op op)
{
    return op == OB_OP_LOAD || op == OB_OP_STORE || op == OB_OP_ATOMIC;
}

static inline bool ob_op_is_meeting(enum ob_op op)
{
    return op >= OB_OP_MEET && op <= OB_OP_SHUFFLE;
}

static inline struct ob_value ob_meeting_members(const struct ob_instruction *meeting)
{
    return meeting->sources[meeting->source_count - 1];
}

/* Whether it concerns the other lanes of the warp. */
static inline bool ob_op_is_collective(enum ob_op op)
{
    return op == OB_OP_ACTIVE || ob_op_is_meeting(op);
}

static inline unsigned ob_block_edges(const struct ob_block *block)
{
    return block->condition ? 2 : 1;
}

static inline bool ob_loop_contains(const struct ob_block *head, const struct ob_block *block)
{
    return block && block->index >= head->index && block->index <= head->loop_end;
}

/* The head of the innermost loop that the edge enters elsewhere than there, or null. */
static inline const struct ob_block *ob_loop_entered_sideways(const struct ob_block *from,
                                                              const struct ob_block *to)
{
    const struct ob_block *head = !to ? NULL : to->loop == to ? to->outer_loop : to->loop;
    return head && !ob_loop_contains(head, from) ? head : NULL;
}

static inline bool ob_block_traps(const struct ob_block *block)
{
    return block && block->count && block->instructions[block->count - 1].op == OB_OP_TRAP;
}

#endif
