/* Tidies each block by itself: a value that stays in it gets a register of its own, readers of a
 * copy read the original, and what nobody reads is dropped.
 *
 * An OpenCL compiler would do all this, but only after paying for the text. And a register has one
 * shape for all its values, so a scalar that shares a register with a vector would be one too. */
#include "ptx/flow.h"
#include "ptx/meaning.h"
#include "ptx/set.h"

/* What is known of one of the kernel's original registers. */
struct usage {
    size_t writes;                /* in the kernel */
    const struct ob_block *block; /* the rest holds only while this one is the current block */
    size_t last_write;
    uint32_t holder; /* of its present value */
};

struct tidier {
    struct ob_pass *pass;
    struct ob_kernel *kernel;
    struct usage *usages;
    uint32_t usage_count;
    struct ob_block *block;
};

static bool outlives(const struct ob_kernel *kernel, const struct ob_block *block, uint32_t reg)
{
    uint32_t slot = kernel->registers[reg].slot;
    return (block->next[0] && ob_set_has(block->next[0]->live_in, slot)) ||
           (block->next[1] && ob_set_has(block->next[1]->live_in, slot));
}

/* Null unless the current block writes the register. */
static struct usage *written_here(const struct tidier *t, uint32_t reg)
{
    return reg && reg < t->usage_count && t->usages[reg].block == t->block ? &t->usages[reg] : NULL;
}

static uint32_t holder_of(const struct tidier *t, uint32_t reg)
{
    return written_here(t, reg) ? written_here(t, reg)->holder : reg;
}

static void find_last_writes(struct tidier *t)
{
    for (size_t i = 0; i < t->block->count; i++) {
        for (unsigned j = 0; j < OB_MAX_RESULTS; j++) {
            uint32_t reg = t->block->instructions[i].results[j];
            t->usages[reg] = (struct usage){t->usages[reg].writes, t->block, i, reg};
        }
    }
}

/* The register that instruction number `index` copies, if that keeps its value; or 0. */
static uint32_t lasting_original(const struct tidier *t, size_t index)
{
    const struct ob_instruction *copy = &t->block->instructions[index];
    if (copy->op != OB_OP_COMPUTE || copy->meaning->role != OB_MOVE)
        return 0;
    const struct usage *original = written_here(t, copy->sources[0].reg);
    return original && original->last_write >= index ? 0 : copy->sources[0].reg;
}

static void rename_result(struct tidier *t, size_t index, uint32_t *reg)
{
    struct ob_kernel *kernel = t->kernel;
    struct usage *usage = &t->usages[*reg];
    if (usage->writes > 1 && (usage->last_write != index || !outlives(kernel, t->block, *reg))) {
        struct ob_register own = {.bits = kernel->registers[*reg].bits};
        *reg = kernel->register_count;
        OB_PUSH(t->pass, kernel->registers, kernel->register_count, own);
    }
    uint32_t original = lasting_original(t, index);
    usage->holder = original ? original : *reg;
}

/* Afterwards the block writes no register twice. */
static void rename_registers(struct tidier *t)
{
    find_last_writes(t);
    for (size_t i = 0; i < t->block->count; i++) {
        struct ob_instruction *instruction = &t->block->instructions[i];
        for (unsigned j = 0; j < instruction->source_count; j++)
            instruction->sources[j].reg = holder_of(t, instruction->sources[j].reg);
        for (unsigned j = 0; j < OB_MAX_RESULTS; j++)
            if (instruction->results[j])
                rename_result(t, i, &instruction->results[j]);
    }
    t->block->condition = holder_of(t, t->block->condition);
}

static void drop_unread(const struct ob_kernel *kernel, struct ob_block *block,
                        const struct ob_block **read_in)
{
    size_t first = block->count;
    read_in[block->condition] = block;
    for (size_t i = block->count; i--;) {
        struct ob_instruction instruction = block->instructions[i];
        uint32_t result = instruction.results[0];
        if ((instruction.op == OB_OP_COMPUTE || instruction.op == OB_OP_SPECIAL) &&
            read_in[result] != block && !outlives(kernel, block, result))
            continue;
        for (unsigned j = 0; j < instruction.source_count; j++)
            read_in[instruction.sources[j].reg] = block;
        block->instructions[--first] = instruction;
    }
    if (first)
        block->instructions += first;
    block->count -= first;
}

void ob_flow_simplify(struct ob_pass *pass, struct ob_kernel *kernel)
{
    struct tidier t = {pass, kernel, .usage_count = kernel->register_count};
    t.usages = ob_pass_alloc(pass, t.usage_count, sizeof(*t.usages));
    ob_flow_find_live(pass, kernel);
    for (size_t i = 0; i < kernel->block_count; i++)
        for (size_t j = 0; j < kernel->blocks[i]->count; j++)
            for (unsigned k = 0; k < OB_MAX_RESULTS; k++)
                t.usages[kernel->blocks[i]->instructions[j].results[k]].writes++;

    for (size_t i = 0; i < kernel->block_count; i++) {
        t.block = kernel->blocks[i];
        rename_registers(&t);
    }
    const struct ob_block **read_in = ob_pass_alloc(pass, kernel->register_count, sizeof(*read_in));
    for (size_t i = 0; i < kernel->block_count; i++)
        drop_unread(kernel, kernel->blocks[i], read_in);
}
