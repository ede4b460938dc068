/* How a warp leaves lockstep, where that would not do what PTX says.
 *
 * It would not if running lanes wait for parked ones: at a meeting or a barrier, or by polling
 * memory. No analysis can tell whether they will, so wherever lanes may be parked the code checks.
 * If it must, it *hands over*: the registers go to the threads of the Scalar emitter, whose code is
 * then in the program too, and which run the warp to its end. See cl/handover.cl. */
#include "ptx/set.h"
#include "ptx/vector_emitter.h"

/* Whether an earlier instruction of the block shows that no member of this meeting is parked. */
static bool is_assured(struct ob_emitter *e, const struct ob_block *block, size_t index)
{
    bool is_barrier = index == block->count, is_current = !is_barrier;
    struct ob_value members =
        is_barrier ? ob_constant(0) : ob_meeting_members(&block->instructions[index]);
    while (index--) {
        const struct ob_instruction *earlier = &block->instructions[index];
        ob_pass_spend(&e->pass, 1);
        if (ob_meets_whole_warp(&e->plan.shapes, earlier))
            return true;
        if (is_current && members.reg && earlier->results[0] == members.reg) {
            if (earlier->op == OB_OP_ACTIVE)
                return true;
            is_current = false;
        }
        if (is_current && members.reg && ob_op_is_meeting(earlier->op) &&
            ob_meeting_members(earlier).reg == members.reg)
            return true;
    }
    return false;
}

/* The block's barrier comes after its last instruction. */
static bool must_check(struct ob_emitter *e, const struct ob_block *block, size_t index)
{
    bool waits =
        index < block->count ? ob_op_is_meeting(block->instructions[index].op) : block->has_barrier;
    return waits && e->plan.blocks[block->index].has_parked && !is_assured(e, block, index);
}

static void add_slots(const struct ob_emitter *e, uint64_t *registers, const uint64_t *slots)
{
    OB_SET_FOR_EACH(slot, slots, e->kernel->slot_count)
    ob_set_add(registers, e->kernel->register_in_slot[slot]);
}

/* Sets e->needed to the registers that running or parked lanes may read after that point. */
static void find_needed(struct ob_emitter *e, const struct ob_block *block, size_t index)
{
    ob_pass_spend(&e->pass, block->count + ob_set_words(e->kernel->register_count));
    ob_set_clear(e->needed, e->kernel->register_count);
    for (unsigned edge = 0; edge < 2; edge++)
        if (block->next[edge])
            add_slots(e, e->needed, block->next[edge]->live_in);
    ob_set_add(e->needed, block->condition);

    for (size_t i = block->count; i-- > index;) {
        const struct ob_instruction *instruction = &block->instructions[i];
        for (unsigned j = 0; j < OB_MAX_RESULTS; j++)
            ob_set_remove(e->needed, instruction->results[j]);
        for (unsigned j = 0; j < instruction->source_count; j++)
            ob_set_add(e->needed, instruction->sources[j].reg);
    }
    add_slots(e, e->needed, e->plan.blocks[block->index].spared);
    ob_set_remove(e->needed, 0);
}

static void add_entry(struct ob_emitter *e, const struct ob_block *block, size_t index)
{
    bool **entries = &e->entries[block->index];
    if (!*entries)
        *entries = ob_pass_alloc(&e->pass, block->count + 1, sizeof(bool));
    (*entries)[index] = true;
}

static void add_handover(struct ob_emitter *e, const struct ob_block *block, size_t index)
{
    e->hands_over = true;
    add_entry(e, block, index);
    OB_SET_FOR_EACH(parked, e->plan.blocks[block->index].parked, e->kernel->block_count)
    add_entry(e, e->kernel->blocks[parked], 0);
    find_needed(e, block, index);
    ob_set_merge(e->handed, e->needed, e->kernel->register_count);
}

void ob_handover_find(struct ob_emitter *e)
{
    const struct ob_kernel *kernel = e->kernel;
    e->entries = ob_pass_alloc(&e->pass, kernel->block_count, sizeof(*e->entries));
    e->handed = ob_set_create(&e->pass, kernel->register_count);
    e->needed = ob_set_create(&e->pass, kernel->register_count);
    for (size_t i = 0; i < kernel->block_count; i++) {
        const struct ob_block *block = kernel->blocks[i];
        if (block->polls_in_loop && e->plan.blocks[i].has_parked)
            add_handover(e, block, 0);
        for (size_t j = 0; j <= block->count; j++)
            if (must_check(e, block, j))
                add_handover(e, block, j);
    }
}

static void emit_parked_lanes(struct ob_emitter *e)
{
    ob_emit(e, "(0");
    OB_SET_FOR_EACH(index, e->plan.blocks[e->block->index].parked, e->kernel->block_count)
    ob_emit(e, " | q%zu", index);
    ob_emit(e, ")");
}

/* Plain copies, since a register for parked lanes may be unset when there are none. To pass it to a
 * function would let the compiler discard the code around it. */
static void emit_copies(struct ob_emitter *e, size_t index)
{
    find_needed(e, e->block, index);
    OB_SET_FOR_EACH(reg, e->needed, e->kernel->register_count)
    {
        ob_pass_spend(&e->pass, OB_LANES);
        if (!ob_emitter_has_variable(e, reg) || ob_set_has(e->saved, reg))
            continue;
        ob_emit(e, "saved->r%zu = r%zu; ", reg, reg);
        if (e->plan.shapes.registers[reg].wrap)
            ob_emit(e, "saved->r%zu_wrapped = r%zu_wrapped; ", reg, reg);
        if (e->scales[reg])
            ob_emit(e, "saved->r%zu_index = r%zu_index; ", reg, reg);
    }
}

static void emit_handover(struct ob_emitter *e, size_t index)
{
    ob_emit(e, " {\n        ");
    emit_copies(e, index);
    ob_emit(e, "\n        enter(&saved->turns, m, ENTRY_%zu_%zu, true);", e->block->index, index);
    OB_SET_FOR_EACH(parked, e->plan.blocks[e->block->index].parked, e->kernel->block_count)
    ob_emit(e, " enter(&saved->turns, q%zu, ENTRY_%zu_0, false);", parked, parked);
    ob_emit(e, "\n        return HANDED_OVER;\n    }\n");
}

void ob_emit_meeting_check(struct ob_emitter *e, size_t index)
{
    if (!must_check(e, e->block, index))
        return;
    struct ob_value members = index < e->block->count
                                  ? ob_meeting_members(&e->block->instructions[index])
                                  : ob_constant(UINT32_MAX);
    ob_emit(e, "    if (!LIKELY(!awaits(m, ");
    if (ob_emitter_is_uniform(e, members))
        ob_emit_scalar(e, members, OB_U32);
    else
        ob_emit_vector(e, members, OB_U32);
    ob_emit(e, ", ");
    emit_parked_lanes(e);
    ob_emit(e, ")))");
    emit_handover(e, index);
}

void ob_emit_polling_check(struct ob_emitter *e)
{
    if (!e->plan.blocks[e->block->index].has_parked)
        return;
    ob_emit(e, "    if (starves(&saved->turns, ");
    emit_parked_lanes(e);
    ob_emit(e, "))");
    emit_handover(e, 0);
}

void ob_emit_dealing(struct ob_emitter *e)
{
    ob_set_merge(e->saved, e->handed, e->kernel->register_count);
    ob_emit(e, "\nDEAL_REGISTERS\n{\n");
    OB_SET_FOR_EACH(reg, e->handed, e->kernel->register_count)
    {
        unsigned bits = e->kernel->registers[reg].bits;
        ob_emit(e, "    DEAL(u%u, r%zu, ", bits == 1 ? 32 : bits, reg);
        if (bits == 1) {
            ob_emit(e, "AS(expand(");
            ob_emit_scalar(e, ob_register(reg), OB_PRED);
            ob_emit(e, "), vu32)");
        } else {
            ob_emit_vector(e, ob_register(reg), ob_type_unsigned(bits));
        }
        ob_emit(e, ");\n");
    }
    ob_emit(e, "}\n\nRUN_EITHER_WAY\n");
}
