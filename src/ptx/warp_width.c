/* Chooses how many threads a warp carries, if the kernel cannot tell.
 *
 * In a block of 16 x 16, a warp of 32 spans two rows, and an address like row * n + column needs a
 * gather. With one row to a warp it is regular. A narrow warp also wastes fewer lanes in a small
 * block, but pays more often for what is done once in each warp. */
#include "ptx/divergence.h"

#define NARROWEST_WARP 8
/* In instructions, roughly. */
#define LANES_IN_A_REGISTER 8.0
#define GATHER_COST_OF_A_LANE 2.0
#define TEXTURE_COST_OF_A_LANE 4.0
#define FLOAT_LATENCY 4.0
#define SCALAR_COST 0.5
#define STOP_COST 20.0
#define TURNS_OF_A_LOOP 8

/* Whether the instruction would notice which threads share a warp. Fences come with volatile
 * accesses, by which older programs rely on lockstep. */
static bool sees_warps(const struct ob_instruction *instruction)
{
    if (instruction->op == OB_OP_SPECIAL)
        return instruction->special == OB_LANE || instruction->special == OB_WARP;
    return ob_op_is_collective(instruction->op) || instruction->op == OB_OP_FENCE ||
           instruction->op == OB_OP_SERVICE;
}

static bool may_narrow(const struct ob_kernel *kernel)
{
    for (size_t i = 0; i < kernel->block_count; i++) {
        if (kernel->blocks[i]->seems_to_wait)
            return false;
        for (size_t j = 0; j < kernel->blocks[i]->count; j++)
            if (sees_warps(&kernel->blocks[i]->instructions[j]))
                return false;
    }
    return true;
}

static double cost_of_instruction(const struct ob_shapes *shapes,
                                  const struct ob_instruction *instruction)
{
    bool is_access = ob_op_is_access(instruction->op);
    const struct ob_shape *shape =
        &shapes->registers[is_access ? instruction->sources[0].reg : instruction->results[0]];
    double registers = shapes->warp_threads / LANES_IN_A_REGISTER;

    if (instruction->op == OB_OP_TEXTURE)
        return TEXTURE_COST_OF_A_LANE * shapes->warp_threads;
    if (ob_type_is_float(instruction->type) && !is_access)
        registers = OB_MAX(registers, FLOAT_LATENCY);
    if (shape->kind == OB_VARYING)
        return is_access ? STOP_COST + GATHER_COST_OF_A_LANE * shapes->warp_threads : registers;
    return is_access && !ob_shape_is_uniform(shape) ? registers : SCALAR_COST;
}

static double cost_of(const struct ob_shapes *shapes)
{
    double total = STOP_COST;
    for (size_t i = 0; i < shapes->kernel->block_count; i++) {
        const struct ob_block *block = shapes->kernel->blocks[i];
        double cost = block->has_barrier ? STOP_COST : 0;
        for (size_t j = 0; j < block->count; j++)
            cost += cost_of_instruction(shapes, &block->instructions[j]);
        for (const struct ob_block *loop = block->loop; loop; loop = loop->outer_loop)
            cost *= TURNS_OF_A_LOOP;
        total += cost;
    }
    return total * ob_shapes_warps(shapes);
}

struct ob_warp_plan ob_warp_plan_choose(struct ob_pass *pass, const struct ob_kernel *kernel,
                                        const uint32_t block_size[3])
{
    struct ob_warp_plan best = ob_warp_plan_create(pass, kernel, block_size, OB_LANES);
    if (!(block_size[0] % OB_LANES) || !may_narrow(kernel))
        return best;
    for (uint32_t width = OB_LANES / 2; width >= NARROWEST_WARP; width /= 2) {
        struct ob_warp_plan plan = ob_warp_plan_create(pass, kernel, block_size, width);
        if (cost_of(&plan.shapes) < cost_of(&best.shapes))
            best = plan;
    }
    return best;
}
