/* How the Vector emitter writes a kernel's control flow, and puts the program together. The code
 * follows the scan that divergence.h describes. */
#include "ptx/meaning.h"
#include "ptx/resumable.h"
#include "ptx/set.h"
#include "ptx/vector_emitter.h"

extern const char ob_text_lanes_cl[], ob_text_memory_cl[], ob_text_texture_lanes_cl[];
extern const char ob_text_stops_cl[], ob_text_threads_cl[], ob_text_handover_cl[];

#define VECTOR_ALIGN 32

static void find_stops(struct ob_emitter *e)
{
    const struct ob_kernel *kernel = e->kernel;
    bool has_others =
        ob_shapes_warps(&e->plan.shapes) > 1 || kernel->may_wait_for_blocks || e->hands_over;
    for (size_t i = 0; has_others && i < kernel->block_count; i++)
        e->can_pause |= kernel->blocks[i]->polls_in_loop;
    e->can_pause |= e->hands_over;
    e->can_stop = e->can_pause || (has_others && kernel->has_barrier);
}

/* A warp that keeps polling may be waiting for another. */
static bool pauses_at(const struct ob_emitter *e, const struct ob_block *block)
{
    return e->can_pause && block->polls_in_loop;
}

static void find_saved_registers(struct ob_emitter *e)
{
    const struct ob_kernel *kernel = e->kernel;
    uint64_t *slots = ob_set_create(&e->pass, kernel->slot_count);
    for (size_t i = 0; e->can_stop && i < kernel->block_count; i++) {
        const struct ob_block *block = kernel->blocks[i];
        if (block->has_barrier && block->next[0])
            ob_set_merge(slots, block->next[0]->live_in, kernel->slot_count);
        if (pauses_at(e, block)) {
            ob_set_merge(slots, e->plan.blocks[i].spared, kernel->slot_count);
            ob_set_merge(slots, block->live_in, kernel->slot_count);
        }
    }
    e->saved = ob_set_create(&e->pass, kernel->register_count);
    OB_SET_FOR_EACH(slot, slots, kernel->slot_count)
    ob_set_add(e->saved, kernel->register_in_slot[slot]);
}

/* Returns a bound on the bytes declared. */
static size_t declare_register(struct ob_emitter *e, uint32_t reg)
{
    const struct ob_shape *shape = &e->plan.shapes.registers[reg];
    bool varies = shape->kind == OB_VARYING && !e->scales[reg];
    if (!ob_emitter_has_variable(e, reg))
        return 0;

    ob_emit(e, "    ");
    ob_emit_register_type(e, reg);
    ob_emit(e, " r%u;\n", reg);
    if (shape->wrap)
        ob_emit(e, "    pred r%u_wrapped;\n", reg);
    if (e->scales[reg])
        ob_emit(e, "    vs32 r%u_index;\n", reg);
    unsigned lane_size = varies ? shape->bits / 8 : e->scales[reg] ? sizeof(uint64_t) : 0;
    return OB_MAX(ob_emitter_lanes(e) * lane_size, VECTOR_ALIGN);
}

static void declare_variables(struct ob_emitter *e)
{
    for (uint32_t reg = 1; reg < e->kernel->register_count; reg++) {
        const struct ob_shape *shape = &e->plan.shapes.registers[reg];
        if (shape->kind == OB_VARYING && shape->bits == 1)
            ob_emit(e, "    vs32 c%u;\n", reg);
        if (!ob_set_has(e->saved, reg))
            declare_register(e, reg);
    }
}

static void emit_saved_structure(struct ob_emitter *e)
{
    ob_emit(e, "struct saved {\n    pred m;\n");
    e->saved_size = VECTOR_ALIGN;
    for (size_t i = 0; e->can_pause && i < e->kernel->block_count; i++) {
        if (e->plan.blocks[i].gathers) {
            ob_emit(e, "    pred q%zu;\n", i);
            e->saved_size += sizeof(uint32_t);
        }
    }
    e->saved_size = ob_round_up(e->saved_size, VECTOR_ALIGN);
    OB_SET_FOR_EACH(reg, e->saved, e->kernel->register_count)
    e->saved_size += declare_register(e, reg);
    if (e->hands_over)
        ob_emit(e, "    struct turns turns;\n");
    OB_SET_FOR_EACH(reg, e->handed, e->kernel->register_count)
    e->saved_size += ob_set_has(e->saved, reg) ? 0 : declare_register(e, reg);
    ob_emit(e, "};\n\n");
}

static void emit_entry(struct ob_emitter *e)
{
    const struct ob_kernel *kernel = e->kernel;
    declare_variables(e);
    ob_emit(e, "    pred m = first_mask(warp);\n    u32 polls = 0;\n");
    for (size_t i = 0; i < kernel->block_count; i++)
        if (e->plan.blocks[i].gathers)
            ob_emit(e, "    pred q%zu = 0;\n", i);

    ob_emit(e, "    switch (resume) {\n");
    for (size_t i = 0; e->can_stop && i < kernel->block_count; i++) {
        if (kernel->blocks[i]->has_barrier)
            ob_emit(e, "    case BARRIER(%zu): goto BARRIER%zu;\n", i, i);
        if (pauses_at(e, kernel->blocks[i]))
            ob_emit(e, "    case PAUSE(%zu): goto PAUSE%zu;\n", i, i);
    }
    ob_emit(e, "    }\n");

    /* To read a variable that was never set would let the compiler discard the code around it. */
    for (uint32_t reg = 1; reg < kernel->register_count; reg++) {
        if (!ob_emitter_has_variable(e, reg) ||
            !ob_set_has(kernel->blocks[0]->live_in, kernel->registers[reg].slot))
            continue;
        ob_emit_register(e, reg);
        ob_emit(e, " = 0;\n");
        if (e->plan.shapes.registers[reg].wrap) {
            ob_emit_wrapped(e, ob_register(reg));
            ob_emit(e, " = 0;\n");
        }
    }
    ob_emit(e, "    goto block0;\n");
}

/* The warp returns, so that the others can run, and is later resumed here. */
static void emit_stop(struct ob_emitter *e, const struct ob_block *block, const char *kind)
{
    const struct ob_block_plan *plan = &e->plan.blocks[block->index];
    if (!plan->is_full)
        ob_emit(e, "    saved->m = m;\n");
    ob_emit(e, "    return %s(%zu);\n%s%zu:\n", kind, block->index, kind, block->index);
    ob_emit(e, "    m = %s;\n", plan->is_full ? "WHOLE" : "saved->m");
}

static void emit_pause(struct ob_emitter *e, const struct ob_block *block)
{
    const struct ob_block_plan *plan = &e->plan.blocks[block->index];
    OB_SET_FOR_EACH(index, plan->parked, e->kernel->block_count)
    ob_emit(e, "    saved->q%zu = q%zu;\n", index, index);
    emit_stop(e, block, "PAUSE");
    OB_SET_FOR_EACH(index, plan->parked, e->kernel->block_count)
    ob_emit(e, "    q%zu = saved->q%zu;\n", index, index);
}

/* Takes all the running lanes along the edge. */
static void emit_edge(struct ob_emitter *e, const struct ob_block *block, unsigned edge)
{
    const struct ob_block_plan *plan = &e->plan.blocks[block->index];
    const struct ob_block *target = block->next[edge];
    if (target && plan->jumps[edge])
        ob_emit(e, "goto block%zu;\n", target->index);
    else if (target)
        ob_emit(e, "{ q%zu |= m; goto after%zu; }\n", target->index, block->index);
    else if (plan->has_parked)
        ob_emit(e, "goto after%zu;\n", block->index);
    else
        ob_emit(e, "return ENDED;\n");
}

static void emit_branch(struct ob_emitter *e, const struct ob_block *block)
{
    struct ob_value condition = ob_register(block->condition);
    ob_emit(e, "    { ");
    ob_emit_source(e, 'p', condition, OB_PRED, false);

    if (e->plan.blocks[block->index].splits) {
        ob_emit(e, "q%zu |= m & p; q%zu |= m & ~p; }\n", block->next[0]->index,
                block->next[1]->index);
        return;
    }
    unsigned last = 1;
    if (ob_emitter_is_uniform(e, condition)) {
        ob_emit(e, "if (p) ");
    } else {
        last = block->next[0] ? 0 : 1; /* the edge that does not end the thread */
        ob_emit(e, "m &= %sp; if (!m) ", last ? "~" : "");
    }
    emit_edge(e, block, 1 - last);
    ob_emit(e, "      ");
    emit_edge(e, block, last);
    ob_emit(e, "    }\n");
}

static void emit_scan_arrival(struct ob_emitter *e, size_t index)
{
    const struct ob_block_plan *plan = &e->plan.blocks[index];
    ob_emit(e, "scan%zu:\n    ", index);
    if (plan->gathers)
        ob_emit(e, "m = q%zu; q%zu = 0; if (!m) ", index, index);
    if (plan->scans_past)
        ob_emit(e, "goto after%zu;\n", index);
    else
        ob_emit(e, "return ENDED;\n");
}

static void emit_scan_departure(struct ob_emitter *e, const struct ob_block *block)
{
    ob_emit(e, "after%zu:;\n", block->index);
    for (const struct ob_block *head = block->loop; head && head->loop_end == block->index;
         head = head->outer_loop)
        if (e->plan.blocks[head->index].repeats)
            ob_emit(e, "    if (q%zu) goto scan%zu;\n", head->index, head->index);
    if (!e->plan.blocks[block->index].scans_onward)
        ob_emit(e, "    return ENDED;\n");
}

static void emit_contents(struct ob_emitter *e, const struct ob_block *block)
{
    for (size_t i = 0; i < block->count; i++) {
        ob_emit_meeting_check(e, i);
        ob_emit_instruction(e, &block->instructions[i]);
    }
    ob_emit_meeting_check(e, block->count);
    if (block->has_barrier && e->can_stop)
        emit_stop(e, block, "BARRIER");
    else if (block->has_barrier)
        ob_emit(e, "    open_barrier(block);\n");
    if (block->condition) {
        emit_branch(e, block);
    } else {
        ob_emit(e, "    ");
        emit_edge(e, block, 0);
    }
}

static void emit_block(struct ob_emitter *e, const struct ob_block *block)
{
    e->block = block;
    emit_scan_arrival(e, block->index);
    ob_emit(e, "block%zu:;\n", block->index);
    if (pauses_at(e, block)) {
        ob_emit(e, "    if (!LIKELY(++polls < POLLS_BEFORE_PAUSE)) {\n");
        ob_emit_polling_check(e);
        emit_pause(e, block);
        ob_emit(e, "    }\n");
    }
    if (e->plan.blocks[block->index].is_full)
        ob_emit(e, "    m = WHOLE;\n");
    if (block->is_routine && ob_emit_routine(e))
        emit_edge(e, block, 1);
    else
        emit_contents(e, block);
    emit_scan_departure(e, block);
}

static void emit_kernel(void *argument)
{
    struct ob_emitter *e = argument;
    e->plan = ob_warp_plan_choose(&e->pass, e->kernel, e->block_size);
    e->compared_in = ob_pass_alloc(&e->pass, e->kernel->register_count, sizeof(*e->compared_in));
    e->aliases = ob_pass_alloc(&e->pass, e->kernel->register_count, sizeof(*e->aliases));
    e->scales = ob_indexing_find(&e->pass, &e->plan);
    ob_handover_find(e);
    find_stops(e);
    find_saved_registers(e);

    emit_saved_structure(e);
    ob_emit(e, "%s\n{\n", e->hands_over ? "RUN_IN_LOCKSTEP" : "RUN_WARP");
    emit_entry(e);
    for (size_t i = 0; i < e->kernel->block_count; i++)
        emit_block(e, e->kernel->blocks[i]);
    ob_emit(e, "}\n");
    if (e->hands_over)
        ob_emit_dealing(e);
}

/* The code to which a warp hands over. */
static int print_threads(struct ob_emitter *e, struct ob_buf *text)
{
    struct ob_resumable thread = {.after_kept = "", .entries = e->entries};
    int status = ob_resumable_print(e->kernel, &thread, e->pass.error);
    ob_buf_printf(text, "%s%s%s%s", ob_text_stops_cl, ob_text_threads_cl, ob_buf_text(&thread.code),
                  ob_text_handover_cl);
    ob_buf_fini(&thread.code);
    e->saved_size += OB_WARP_STATE_SIZE + OB_LANES * thread.kept_size;
    return status;
}

static int assemble(struct ob_emitter *e, struct ob_buf *threads, const struct ob_target *target,
                    struct ob_program *out)
{
    const char *texts[] = {ob_text_lanes_cl,
                           ob_text_memory_cl,
                           e->kernel->has_textures ? ob_text_texture_lanes_cl : "",
                           ob_buf_text(threads),
                           ob_buf_text(&e->definitions),
                           ob_buf_text(&e->body),
                           NULL};
    struct ob_warp_code code = {e->plan.shapes.warp_threads, e->can_stop, e->saved_size, texts,
                                !e->can_pause};
    if (e->body.failed || e->definitions.failed || threads->failed)
        return ob_fail_memory(e->pass.error);
    return ob_cpu_assemble(e->kernel, target, &code, out, e->pass.error);
}

int ob_vector_emit(const struct ob_kernel *kernel, const struct ob_target *target,
                   struct ob_program *out, struct ob_error *error)
{
    struct ob_arena arena = {0};
    struct ob_emitter e = {.pass = {.arena = &arena, .error = error},
                           .kernel = kernel,
                           .block_size = target->block_size};
    struct ob_buf threads = {0};
    e.out = &e.body;

    int status = ob_pass_run(&e.pass, emit_kernel, &e);
    status = status || !e.hands_over ? status : print_threads(&e, &threads);
    status = status ? status : assemble(&e, &threads, target, out);
    ob_buf_fini(&threads);
    ob_buf_fini(&e.body);
    ob_buf_fini(&e.definitions);
    ob_buf_fini(&e.draft);
    ob_map_fini(&e.defined);
    ob_arena_fini(&arena);
    return status;
}
