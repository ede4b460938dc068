/* Which registers hold a value that may still be read, at the start of each block. */
#include "ptx/flow.h"
#include "ptx/set.h"

static void note_read(struct ob_kernel *kernel, uint32_t reg, bool is_written_here)
{
    if (reg)
        ob_set_add(kernel->read, reg);
    if (reg && !is_written_here && !kernel->registers[reg].slot) {
        kernel->register_in_slot[kernel->slot_count] = reg;
        kernel->registers[reg].slot = kernel->slot_count++;
    }
}

/* Most registers never leave their block. Numbering only the others keeps the sets small. */
static void assign_slots(struct ob_pass *pass, struct ob_kernel *kernel)
{
    const struct ob_block **writer = ob_pass_alloc(pass, kernel->register_count, sizeof(*writer));
    kernel->register_in_slot = ob_pass_alloc(pass, kernel->register_count, sizeof(uint32_t));
    kernel->read = ob_set_create(pass, kernel->register_count);
    kernel->slot_count = 1;
    for (uint32_t reg = 1; reg < kernel->register_count; reg++)
        kernel->registers[reg].slot = 0;

    for (size_t i = 0; i < kernel->block_count; i++) {
        const struct ob_block *block = kernel->blocks[i];
        for (size_t j = 0; j < block->count; j++) {
            const struct ob_instruction *instruction = &block->instructions[j];
            for (unsigned k = 0; k < instruction->source_count; k++) {
                uint32_t reg = instruction->sources[k].reg;
                note_read(kernel, reg, writer[reg] == block);
            }
            for (unsigned k = 0; k < OB_MAX_RESULTS; k++)
                writer[instruction->results[k]] = block;
        }
        note_read(kernel, block->condition, writer[block->condition] == block);
    }
}

/* Leaves in `live` what the block needs, given what its successors are known to need. */
static void step_back(const struct ob_kernel *kernel, const struct ob_block *block, uint64_t *live)
{
    const struct ob_register *registers = kernel->registers;

    ob_set_clear(live, kernel->slot_count);
    for (unsigned edge = 0; edge < 2; edge++)
        if (block->next[edge])
            ob_set_merge(live, block->next[edge]->live_in, kernel->slot_count);
    ob_set_add(live, registers[block->condition].slot);

    for (size_t i = block->count; i--;) {
        const struct ob_instruction *instruction = &block->instructions[i];
        for (unsigned k = 0; k < OB_MAX_RESULTS; k++)
            ob_set_remove(live, registers[instruction->results[k]].slot);
        for (unsigned k = 0; k < instruction->source_count; k++)
            ob_set_add(live, registers[instruction->sources[k].reg].slot);
    }
    ob_set_remove(live, 0);
}

void ob_flow_find_live(struct ob_pass *pass, struct ob_kernel *kernel)
{
    assign_slots(pass, kernel);
    for (size_t i = 0; i < kernel->block_count; i++)
        kernel->blocks[i]->live_in = ob_set_create(pass, kernel->slot_count);

    uint64_t *live = ob_set_create(pass, kernel->slot_count);
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = kernel->block_count; i--;) {
            step_back(kernel, kernel->blocks[i], live);
            changed |= ob_set_merge(kernel->blocks[i]->live_in, live, kernel->slot_count);
        }
    }
}
