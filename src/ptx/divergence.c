#include "ptx/divergence.h"

#include "ptx/set.h"

struct solver {
    struct ob_pass *pass;
    struct ob_warp_plan plan;
    const struct ob_kernel *kernel;
    size_t count;       /* of blocks */
    uint64_t *pending;  /* where lanes may be parked, at the scan's current place */
    uint64_t **carried; /* by loop head: the same, when the scan comes back to it */
    const uint64_t *none;
    bool changed;
};

static bool has_varying_condition(const struct solver *solver, const struct ob_block *block)
{
    return block->condition && solver->plan.shapes.registers[block->condition].kind == OB_VARYING;
}

/* Whether the scan would go straight from `block` to `target`, finding no other lanes. */
static bool has_clear_way(const struct solver *solver, const uint64_t *parked,
                          const struct ob_block *block, const struct ob_block *target)
{
    OB_SET_FOR_EACH(index, parked, solver->count)
    {
        const struct ob_block *waiting = solver->kernel->blocks[index];
        bool goes_back = target->index <= block->index;
        if (goes_back && index >= target->index && index <= target->loop_end)
            return false;
        if (!goes_back &&
            (index > block->index ? index <= target->index : waiting->loop_end < target->index))
            return false;
    }
    return true;
}

static bool unites_warp(const struct solver *solver, const struct ob_block *block)
{
    for (size_t i = 0; block->is_meeting && i < block->count; i++)
        if (ob_meets_whole_warp(&solver->plan.shapes, &block->instructions[i]))
            return true;
    return block->has_barrier;
}

static void follow_edges(struct solver *solver, const struct ob_block *block)
{
    struct ob_block_plan *plan = &solver->plan.blocks[block->index];
    plan->splits = has_varying_condition(solver, block) && block->next[0] && block->next[1];
    plan->has_parked = ob_set_next(plan->parked, 0, solver->count) < solver->count;
    const uint64_t *parked = unites_warp(solver, block) ? solver->none : plan->parked;

    for (unsigned edge = 0; edge < ob_block_edges(block); edge++) {
        const struct ob_block *target = block->next[edge];
        plan->jumps[edge] = target && !plan->splits && has_clear_way(solver, parked, block, target);
        if (plan->jumps[edge]) {
            uint64_t *there = solver->plan.blocks[target->index].parked;
            solver->changed |= ob_set_merge(there, parked, solver->count);
        } else if (target) {
            ob_set_merge(solver->pending, parked, solver->count);
            ob_set_add(solver->pending, target->index);
        } else if (!ob_block_traps(block)) {
            ob_set_merge(solver->pending, parked, solver->count);
        }
    }
}

static bool any_pending(const struct solver *solver)
{
    return ob_set_next(solver->pending, 0, solver->count) < solver->count;
}

static void scan_block(struct solver *solver, const struct ob_block *block)
{
    struct ob_block_plan *plan = &solver->plan.blocks[block->index];
    if (block->loop == block)
        ob_set_merge(solver->pending, solver->carried[block->index], solver->count);

    plan->gathers = ob_set_has(solver->pending, block->index);
    ob_set_remove(solver->pending, block->index);
    plan->scans_past = any_pending(solver);
    if (plan->gathers)
        solver->changed |= ob_set_merge(plan->parked, solver->pending, solver->count);
    follow_edges(solver, block);

    for (const struct ob_block *head = block->loop; head && head->loop_end == block->index;
         head = head->outer_loop) {
        solver->plan.blocks[head->index].repeats = ob_set_has(solver->pending, head->index);
        if (ob_set_has(solver->pending, head->index))
            solver->changed |=
                ob_set_merge(solver->carried[head->index], solver->pending, solver->count);
        ob_set_remove(solver->pending, head->index);
    }
    plan->scans_onward = any_pending(solver);
}

static void update_shapes(struct solver *solver, const struct ob_block *block)
{
    const struct ob_kernel *kernel = solver->kernel;
    struct ob_block_plan *plan = &solver->plan.blocks[block->index];
    OB_SET_FOR_EACH(index, plan->parked, solver->count)
    ob_set_merge(plan->spared, kernel->blocks[index]->live_in, kernel->slot_count);

    for (size_t i = 0; i < block->count; i++) {
        for (unsigned j = 0; j < OB_MAX_RESULTS; j++) {
            uint32_t reg = block->instructions[i].results[j];
            struct ob_shape *shape = &solver->plan.shapes.registers[reg];
            if (!reg || shape->kind == OB_VARYING)
                continue;
            struct ob_shape result = {.kind = OB_VARYING, .bits = kernel->registers[reg].bits};
            if (!ob_set_has(plan->spared, kernel->registers[reg].slot))
                result = ob_shape_of_result(&solver->plan.shapes, &block->instructions[i], j);
            solver->changed |= ob_shape_merge(shape, &result);
        }
    }
}

static void solve(struct solver *solver)
{
    do {
        solver->changed = false;
        for (size_t i = 0; i < solver->count; i++) {
            ob_pass_spend(solver->pass, solver->kernel->blocks[i]->count);
            update_shapes(solver, solver->kernel->blocks[i]);
            scan_block(solver, solver->kernel->blocks[i]);
        }
    } while (solver->changed);
}

/* What is still unseen depends on registers that nothing ever set. They start as zero. */
static void settle_unseen(struct solver *solver, const uint64_t *slots)
{
    for (uint32_t reg = 1; reg < solver->kernel->register_count; reg++) {
        const struct ob_register *declared = &solver->kernel->registers[reg];
        struct ob_shape *shape = &solver->plan.shapes.registers[reg];
        if (shape->kind == OB_UNSEEN && ob_set_has(slots, declared->slot))
            *shape = (struct ob_shape){.kind = OB_REGULAR, .bits = declared->bits};
    }
}

static void find_full_blocks(struct solver *solver)
{
    size_t first_thinned =
        ob_shapes_threads(&solver->plan.shapes) % solver->plan.shapes.warp_threads ? 0
                                                                                   : solver->count;
    for (size_t i = 0; i < solver->count; i++) {
        const struct ob_block *block = solver->kernel->blocks[i];
        bool exits = !block->next[0] || (block->condition && !block->next[1]);
        bool leaves_some =
            solver->plan.blocks[i].has_parked || has_varying_condition(solver, block);
        if (!exits || !leaves_some || ob_block_traps(block))
            continue;
        first_thinned = OB_MIN(first_thinned, i + 1);
        for (const struct ob_block *head = block->loop; head; head = head->outer_loop)
            first_thinned = OB_MIN(first_thinned, head->index);
    }
    for (size_t i = 0; i < first_thinned; i++)
        solver->plan.blocks[i].is_full = !solver->plan.blocks[i].has_parked;
}

struct ob_warp_plan ob_warp_plan_create(struct ob_pass *pass, const struct ob_kernel *kernel,
                                        const uint32_t block_size[3], uint32_t warp_threads)
{
    size_t count = kernel->block_count;
    struct solver solver = {
        .pass = pass,
        .plan.shapes = {kernel,
                        {block_size[0], block_size[1], block_size[2]},
                        warp_threads,
                        ob_pass_alloc(pass, kernel->register_count, sizeof(struct ob_shape))},
        .plan.blocks = ob_pass_alloc(pass, count, sizeof(struct ob_block_plan)),
        .kernel = kernel,
        .count = count,
        .pending = ob_set_create(pass, count),
        .none = ob_set_create(pass, count),
        .carried = ob_pass_alloc(pass, count, sizeof(uint64_t *)),
    };
    for (size_t i = 0; i < count; i++) {
        solver.plan.blocks[i].parked = ob_set_create(pass, count);
        solver.plan.blocks[i].spared = ob_set_create(pass, kernel->slot_count);
        if (kernel->blocks[i]->loop == kernel->blocks[i])
            solver.carried[i] = ob_set_create(pass, count);
    }
    solve(&solver);
    settle_unseen(&solver, kernel->blocks[0]->live_in);
    solve(&solver);
    find_full_blocks(&solver);
    return solver.plan;
}
