/* How a register's value differs between the lanes of a warp.
 *
 * Most integers in a kernel are indices and addresses, whose lanes differ by constants. Such a
 * *regular* register is computed as one scalar, the value in lane 0, and a load through it needs
 * no gather. */
#ifndef OB_PTX_SHAPE_H
#define OB_PTX_SHAPE_H

#include "ptx/ir.h"

enum ob_shape_kind { OB_UNSEEN, OB_REGULAR, OB_VARYING };

/* If regular, lane i holds  base + lanes[i] + (wrapped in lane i ? wrap : 0),  for some base that
 * is a multiple of 2^known. lanes[0] is below 2^known. */
struct ob_shape {
    enum ob_shape_kind kind;
    unsigned bits, known;
    bool is_thread_index; /* and so not negative, which a signed division by 32 asks first */
    uint64_t lanes[OB_LANES];
    /* A 32-bit index may overflow in some lanes and not in others, which shows once it is widened.
     * Where this is not 0, a mask of those lanes (never lane 0) accompanies the value. */
    uint64_t wrap;
};

/* The shapes of one kernel's registers, for one size of block. */
struct ob_shapes {
    const struct ob_kernel *kernel;
    uint32_t block_size[3];
    /* If this is less than OB_LANES, a shape's other lanes repeat the same threads. */
    uint32_t warp_threads;
    struct ob_shape *registers;
};

/* `bits` matters only for a constant. */
struct ob_shape ob_shape_of(const struct ob_shapes *shapes, struct ob_value value, unsigned bits);
/* The shape that the instruction gives its result number `index`, from those of its sources. */
struct ob_shape ob_shape_of_result(const struct ob_shapes *shapes,
                                   const struct ob_instruction *instruction, unsigned index);
/* Makes *shape general enough to describe `other` too. True if it changed. */
bool ob_shape_merge(struct ob_shape *shape, const struct ob_shape *other);

/* The same in every lane. */
bool ob_shape_is_uniform(const struct ob_shape *shape);

/* Every lane's value is known. */
static inline bool ob_shape_is_exact(const struct ob_shape *shape)
{
    return shape->kind == OB_REGULAR && shape->known == shape->bits && !shape->wrap;
}

static inline bool ob_shape_is_constant(const struct ob_shape *shape)
{
    return ob_shape_is_exact(shape) && ob_shape_is_uniform(shape);
}

static inline bool ob_meets_whole_warp(const struct ob_shapes *shapes,
                                       const struct ob_instruction *instruction)
{
    if (!ob_op_is_meeting(instruction->op))
        return false;
    struct ob_shape members = ob_shape_of(shapes, ob_meeting_members(instruction), OB_LANES);
    return ob_shape_is_constant(&members) && (uint32_t)members.lanes[0] == UINT32_MAX;
}

/* From lane 0. */
static inline int64_t ob_shape_offset(const struct ob_shape *shape, unsigned lane)
{
    return ob_sign_extend(shape->lanes[lane] - shape->lanes[0], shape->bits);
}

static inline uint32_t ob_shapes_threads(const struct ob_shapes *shapes)
{
    return shapes->block_size[0] * shapes->block_size[1] * shapes->block_size[2];
}

static inline uint32_t ob_shapes_warps(const struct ob_shapes *shapes)
{
    return (ob_shapes_threads(shapes) + shapes->warp_threads - 1) / shapes->warp_threads;
}

/* A thread's index on an axis is its number in the block / divisor % modulus. */
struct ob_axis {
    uint32_t divisor, modulus; /* a modulus of 0 means none */
};
struct ob_axis ob_shapes_axis(const struct ob_shapes *shapes, unsigned axis);

#endif
