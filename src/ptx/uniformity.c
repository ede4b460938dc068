#include "ptx/uniformity.h"

#include "ptx/set.h"

/* A compiler for a CPU copies the code between barriers, and takes very long over many. */
#define MAX_MEETINGS 48

struct solver {
    const struct ob_kernel *kernel;
    uint64_t *varying; /* registers */
    size_t *joins;
    bool changed;
};

/* Global and shared memory may change between one thread's read and another's. */
static bool is_same_for_all(const struct ob_instruction *instruction)
{
    if (instruction->op == OB_OP_LOAD)
        return instruction->space == OB_PARAM || instruction->space == OB_CONST;
    if (instruction->op == OB_OP_SPECIAL)
        return instruction->special != OB_THREAD_INDEX && instruction->special != OB_LANE &&
               instruction->special != OB_WARP;
    return instruction->op == OB_OP_COMPUTE;
}

static void follow(struct solver *s, const struct ob_instruction *instruction, bool is_apart)
{
    bool varies = is_apart || !is_same_for_all(instruction);
    for (unsigned i = 0; i < instruction->source_count; i++)
        varies |= ob_set_has(s->varying, instruction->sources[i].reg);

    for (size_t i = 0; varies && i < OB_COUNT_OF(instruction->results); i++) {
        uint32_t reg = instruction->results[i];
        if (reg && !ob_set_has(s->varying, reg)) {
            ob_set_add(s->varying, reg);
            s->changed = true;
        }
    }
}

/* The blocks from `start` up to `join`. */
struct run {
    size_t start, join;
};

static void take_in_successors(const struct ob_kernel *kernel, const struct ob_block *block,
                               struct run *run)
{
    for (unsigned edge = 0; edge < ob_block_edges(block) && !ob_block_traps(block); edge++) {
        size_t target = block->next[edge] ? block->next[edge]->index : kernel->block_count;
        run->start = OB_MIN(run->start, target);
        run->join = OB_MAX(run->join, target);
    }
}

/* Grows a run after the branch until no edge leaves it but for the join. */
static void part_at(struct solver *s, const struct ob_block *branch)
{
    struct run run = {branch->index + 1, branch->index + 1};
    take_in_successors(s->kernel, branch, &run);
    for (size_t low = branch->index + 1, high = low; low > run.start || high < run.join;)
        take_in_successors(s->kernel, s->kernel->blocks[high < run.join ? high++ : --low], &run);

    for (size_t i = run.start; i < run.join; i++) {
        s->changed |= run.join > s->joins[i];
        s->joins[i] = OB_MAX(s->joins[i], run.join);
    }
}

size_t *ob_uniformity_find_joins(struct ob_pass *pass, const struct ob_kernel *kernel)
{
    struct solver s = {kernel, ob_set_create(pass, kernel->register_count),
                       ob_pass_alloc(pass, kernel->block_count, sizeof(size_t)), true};
    while (s.changed) {
        s.changed = false;
        for (size_t i = 0; i < kernel->block_count; i++) {
            const struct ob_block *block = kernel->blocks[i];
            ob_pass_spend(pass, block->count);
            for (size_t j = 0; j < block->count; j++)
                follow(&s, &block->instructions[j], s.joins[i]);
            if (!s.joins[i] && ob_set_has(s.varying, block->condition))
                part_at(&s, block);
        }
    }
    return s.joins;
}

struct checker {
    struct ob_pass pass;
    const struct ob_kernel *kernel;
    size_t *joins;
    size_t meetings;
    struct ob_objection *objection;
};

/* OpenCL may run a work-item to its next barrier before it starts another. */
static bool may_poll(const struct checker *c, const struct ob_instruction *instruction)
{
    return instruction->op == OB_OP_FENCE || (instruction->op == OB_OP_ATOMIC &&
                                              ob_set_has(c->kernel->read, instruction->results[0]));
}

static const char *object_to_instruction(struct checker *c, const struct ob_block *block,
                                         const struct ob_instruction *instruction)
{
    if (ob_op_is_collective(instruction->op) && c->joins[block->index])
        return "only some threads may reach an operation of the warp";
    if (ob_op_is_meeting(instruction->op) && ++c->meetings > MAX_MEETINGS)
        return "it has many operations of the warp";
    if (instruction->op == OB_OP_TALLY)
        return "a barrier counts votes";
    if (instruction->is_strong)
        return "threads may count on the order of their volatile accesses";
    if (block->loop && may_poll(c, instruction))
        return "threads may wait for each other";
    return NULL;
}

static const char *object_to_block(struct checker *c, const struct ob_block *block)
{
    for (size_t i = 0; i < block->count; i++) {
        const char *reason = object_to_instruction(c, block, &block->instructions[i]);
        c->objection->line = block->instructions[i].line;
        if (reason)
            return reason;
    }
    if (block->has_barrier && c->joins[block->index])
        return "only some threads may reach a barrier";
    for (unsigned edge = 0; edge < 2; edge++)
        if (ob_loop_entered_sideways(block, block->next[edge]))
            return "a loop has two entries";
    return NULL;
}

static void check(void *argument)
{
    struct checker *c = argument;
    c->joins = ob_uniformity_find_joins(&c->pass, c->kernel);
    for (size_t i = 0; i < c->kernel->block_count && !c->objection->reason; i++)
        c->objection->reason = object_to_block(c, c->kernel->blocks[i]);
}

int ob_uniformity_check(const struct ob_kernel *kernel, struct ob_objection *out,
                        struct ob_error *error)
{
    struct ob_arena arena = {0};
    struct checker c = {
        .pass = {.arena = &arena, .error = error}, .kernel = kernel, .objection = out};
    *out = (struct ob_objection){0};
    int status = ob_pass_run(&c.pass, check, &c);
    ob_arena_fini(&arena);
    return status;
}
