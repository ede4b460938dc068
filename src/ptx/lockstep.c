#include "ptx/lockstep.h"

#include "ptx/divergence.h"
#include "ptx/set.h"

struct checker {
    struct ob_pass pass;
    const struct ob_kernel *kernel;
    const uint32_t *block_size;
    struct ob_warp_plan plan;
    uint64_t *ahead, *other; /* sets of blocks */
    struct ob_objection *objection;
};

static bool is_signal(const struct ob_instruction *instruction)
{
    return instruction->op == OB_OP_ATOMIC ||
           (instruction->op == OB_OP_STORE && instruction->is_strong) ||
           (instruction->op == OB_OP_FENCE && instruction->fence == OB_FENCE_SEQUENTIAL);
}

/* Whether lanes that go on from c->other can tell the others something before they must wait for
 * them. It adds the blocks that they reach. */
static bool may_signal(struct checker *c)
{
    size_t count = c->kernel->block_count;
    ob_set_clear(c->ahead, count);
    ob_set_merge(c->ahead, c->other, count);
    for (size_t index; (index = ob_set_next(c->ahead, 0, count)) < count;) {
        const struct ob_block *block = c->kernel->blocks[index];
        size_t i = 0;
        ob_set_remove(c->ahead, index);
        for (; i < block->count && !ob_meets_whole_warp(&c->plan.shapes, &block->instructions[i]);
             i++)
            if (is_signal(&block->instructions[i]))
                return true;

        for (unsigned edge = 0; edge < 2 && i == block->count && !block->has_barrier; edge++) {
            const struct ob_block *next = block->next[edge];
            if (next && !ob_set_has(c->other, next->index)) {
                ob_set_add(c->other, next->index);
                ob_set_add(c->ahead, next->index);
            }
        }
    }
    return false;
}

/* In a single-pass scan, each lane polls its own word of one earlier block after another, and only
 * then writes anything. */
static bool looks_back(const struct checker *c, const struct ob_block *head)
{
    const struct ob_block *outer = head->outer_loop;
    for (size_t i = outer ? outer->index : 0; outer && i <= outer->loop_end; i++) {
        const struct ob_block *block = c->kernel->blocks[i];
        for (size_t j = 0; j < block->count; j++) {
            const struct ob_instruction *instruction = &block->instructions[j];
            const struct ob_shape *address = &c->plan.shapes.registers[instruction->sources[0].reg];
            bool has_own_word = instruction->space != OB_SHARED && address->kind == OB_REGULAR &&
                                !ob_shape_is_uniform(address);
            if (is_signal(instruction) || (instruction->is_strong && !has_own_word))
                return false;
        }
    }
    return outer;
}

static bool may_wait_for_parked_lanes(struct checker *c, const struct ob_block *head)
{
    ob_set_clear(c->other, c->kernel->block_count);
    ob_set_merge(c->other, c->plan.blocks[head->index].parked, c->kernel->block_count);
    return may_signal(c) && !looks_back(c, head);
}

static void check(void *argument)
{
    struct checker *c = argument;
    const struct ob_kernel *kernel = c->kernel;
    c->plan = ob_warp_plan_create(&c->pass, kernel, c->block_size, OB_LANES);
    c->ahead = ob_set_create(&c->pass, kernel->block_count);
    c->other = ob_set_create(&c->pass, kernel->block_count);

    for (size_t i = 0; i < kernel->block_count && !c->objection->reason; i++) {
        const struct ob_block *block = kernel->blocks[i];
        if (block->seems_to_wait && may_wait_for_parked_lanes(c, block))
            *c->objection = (struct ob_objection){"threads may wait for others of their warp",
                                                  block->count ? block->instructions[0].line : 0};
    }
}

int ob_lockstep_check(const struct ob_kernel *kernel, const uint32_t block_size[3],
                      struct ob_objection *out, struct ob_error *error)
{
    bool waits = false;
    for (size_t i = 0; i < kernel->block_count; i++)
        waits |= kernel->blocks[i]->seems_to_wait;
    *out = (struct ob_objection){0};
    if (!waits)
        return 0;

    struct ob_arena arena = {0};
    struct checker c = {.pass = {.arena = &arena, .error = error},
                        .kernel = kernel,
                        .block_size = block_size,
                        .objection = out};
    int status = ob_pass_run(&c.pass, check, &c);
    ob_arena_fini(&arena);
    return status;
}
