#include "ptx/resumable.h"

#include "ptx/print.h"
#include "ptx/set.h"

/* What happens when a thread goes round a loop. A later kind includes the earlier ones. */
enum repeat { JUMPS, REENTERS, STEPS, POLLS };

struct writer {
    struct ob_printer p;
    enum repeat *repeats; /* by the index of the loop's head */
    uint64_t *kept;       /* the registers that live across a stop */
    uint64_t *reached;    /* the blocks that a thread may run */
    struct ob_resumable *thread;
};

/* Old programs count on the lanes of a warp making volatile accesses in lockstep. */
static bool stops_before(const struct ob_instruction *instruction)
{
    return instruction->op == OB_OP_ACTIVE || instruction->is_strong;
}

static bool is_entry(const struct writer *w, const struct ob_block *block, size_t index)
{
    const bool *entries = w->thread->entries ? w->thread->entries[block->index] : NULL;
    return entries && entries[index];
}

static enum repeat repeat_around(const struct ob_instruction *instruction)
{
    if (instruction->op == OB_OP_ATOMIC || instruction->op == OB_OP_FENCE || instruction->is_strong)
        return POLLS;
    return ob_op_is_collective(instruction->op) ? STEPS : JUMPS;
}

static void raise_repeats(struct writer *w, const struct ob_block *innermost, enum repeat repeat)
{
    for (const struct ob_block *head = innermost; head; head = head->outer_loop)
        w->repeats[head->index] = OB_MAX(w->repeats[head->index], repeat);
}

/* The loops that control would enter other than at their heads. */
static void find_side_entries(struct writer *w, const struct ob_block *block)
{
    if (block->has_barrier)
        raise_repeats(w, block->loop, REENTERS);
    for (unsigned edge = 0; edge < 2; edge++)
        raise_repeats(w, ob_loop_entered_sideways(block, block->next[edge]), REENTERS);
}

static void classify_loops(struct writer *w)
{
    const struct ob_kernel *kernel = w->p.kernel;
    w->repeats = ob_pass_alloc(&w->p.pass, kernel->block_count, sizeof(*w->repeats));
    for (size_t i = 0; i < kernel->block_count; i++) {
        const struct ob_block *block = kernel->blocks[i];
        enum repeat repeat = JUMPS;
        for (size_t j = 0; j < block->count; j++)
            repeat = OB_MAX(repeat, repeat_around(&block->instructions[j]));
        raise_repeats(w, block->loop, repeat);
        if (w->thread->is_work_item)
            find_side_entries(w, block);
    }
}

static void find_reached_blocks(struct writer *w)
{
    const struct ob_kernel *kernel = w->p.kernel;
    bool *const *entries = w->thread->entries;
    w->reached = ob_set_create(&w->p.pass, kernel->block_count);
    for (size_t i = 0; i < kernel->block_count; i++)
        if (!entries || entries[i])
            ob_set_add(w->reached, i);

    for (size_t i = 0; i < kernel->block_count;) {
        const struct ob_block *block = kernel->blocks[i++];
        for (unsigned edge = 0; edge < 2 && ob_set_has(w->reached, block->index); edge++) {
            const struct ob_block *next = block->next[edge];
            if (next && !ob_set_has(w->reached, next->index)) {
                ob_set_add(w->reached, next->index);
                i = OB_MIN(i, next->index);
            }
        }
    }
}

static void find_used_registers(struct writer *w)
{
    const struct ob_kernel *kernel = w->p.kernel;
    uint64_t *used = ob_set_create(&w->p.pass, kernel->register_count);
    OB_SET_FOR_EACH(index, w->reached, kernel->block_count)
    {
        const struct ob_block *block = kernel->blocks[index];
        for (size_t i = 0; i < block->count; i++) {
            for (unsigned j = 0; j < block->instructions[i].source_count; j++)
                ob_set_add(used, block->instructions[i].sources[j].reg);
            for (unsigned j = 0; j < OB_MAX_RESULTS; j++)
                ob_set_add(used, block->instructions[i].results[j]);
        }
        ob_set_add(used, block->condition);
    }
    w->p.used = used;
}

/* Finds the kept registers. A *stretch* is a part of a block with no stop in it. */
struct keeping {
    struct writer *w;
    size_t *written_in; /* by register: the stretch */
    size_t stretch;
    bool has_stopped; /* in this block */
};

static void note_stop(struct keeping *k)
{
    k->stretch++;
    k->has_stopped = true;
}

static void note_read(struct keeping *k, uint32_t reg)
{
    if (reg && k->has_stopped && k->written_in[reg] != k->stretch)
        ob_set_add(k->w->kept, reg);
}

static void note_entry(struct keeping *k, const struct ob_block *block)
{
    if (!block || !k->has_stopped)
        return;
    OB_SET_FOR_EACH(slot, block->live_in, k->w->p.kernel->slot_count)
    note_read(k, k->w->p.kernel->register_in_slot[slot]);
}

static void keep_for_block(struct keeping *k, const struct ob_block *block)
{
    note_stop(k);
    if (k->w->repeats[block->index] != JUMPS)
        note_entry(k, block);
    k->has_stopped = false;

    for (size_t i = 0; i < block->count; i++) {
        const struct ob_instruction *instruction = &block->instructions[i];
        if (stops_before(instruction) || is_entry(k->w, block, i))
            note_stop(k);
        for (unsigned j = 0; j < instruction->source_count; j++)
            note_read(k, instruction->sources[j].reg);
        if (ob_op_is_meeting(instruction->op))
            note_stop(k);
        for (size_t j = 0; j < OB_COUNT_OF(instruction->results); j++)
            k->written_in[instruction->results[j]] = k->stretch;
    }
    if (block->has_barrier || is_entry(k->w, block, block->count))
        note_stop(k);
    note_read(k, block->condition);
    note_entry(k, block->next[0]);
    note_entry(k, block->next[1]);
}

static void find_kept_registers(struct writer *w)
{
    const struct ob_kernel *kernel = w->p.kernel;
    struct keeping k = {w, .written_in =
                               ob_pass_alloc(&w->p.pass, kernel->register_count, sizeof(size_t))};
    w->p.kept = w->kept = ob_set_create(&w->p.pass, kernel->register_count);
    OB_SET_FOR_EACH(i, w->reached, kernel->block_count)
    keep_for_block(&k, kernel->blocks[i]);
}

static void print_stop(struct writer *w, const char *reason)
{
    unsigned number = ++w->thread->stop_count;
    ob_print(&w->p, "    return STOP(%u, %s);\nstop%u:;\n", number, reason, number);
}

static void print_entry(struct writer *w, const struct ob_block *block, size_t index)
{
    if (!is_entry(w, block, index))
        return;
    unsigned number = ++w->thread->stop_count;
    ob_print(&w->p, "#define ENTRY_%zu_%zu STOP(%u, TO_STEP)\nstop%u:;\n", block->index, index,
             number, number);
}

/* The thread says what it brings, and finds its answer when it goes on. */
static void print_meeting(struct writer *w, const struct ob_instruction *meeting)
{
    static const struct {
        const char *reason, *members, *value;
    } kinds[] = {
        [OB_OP_MEET] = {"TO_MEET", "a", "0"},
        [OB_OP_BALLOT] = {"TO_BALLOT", "b", "a"},
        [OB_OP_MATCH] = {"TO_MATCH", "b", "a"},
        [OB_OP_SHUFFLE] = {"TO_SHUFFLE", "d", "a"},
    };
    struct ob_printer *p = &w->p;
    ob_print(p, "    /* %u */ { ", meeting->line);
    ob_print_sources(p, meeting);
    ob_print(p, "own->members = %s; own->value = %s; ", kinds[meeting->op].members,
             kinds[meeting->op].value);
    if (meeting->op == OB_OP_SHUFFLE)
        ob_print(p, "own->from = shuffled_lane(%d, LANE_INDEX, b, c); ", (int)meeting->shuffle);
    ob_print(p, "}\n");

    print_stop(w, kinds[meeting->op].reason);
    ob_print(p, "    ");
    ob_print_result(p, meeting->results[0], "own->answer", OB_U32);
    ob_print_result(p, meeting->results[1], "own->from < 0 ? 0 : ALL", OB_PRED);
    ob_print(p, "\n");
}

static void print_instruction(struct writer *w, const struct ob_instruction *instruction)
{
    if (stops_before(instruction))
        print_stop(w, "TO_STEP");
    if (instruction->op == OB_OP_ACTIVE)
        ob_print_result(&w->p, instruction->results[0], "running", OB_U32);
    else if (ob_op_is_meeting(instruction->op))
        print_meeting(w, instruction);
    else
        ob_print_instruction(&w->p, instruction);
}

static void print_edge(struct writer *w, const struct ob_block *block, unsigned edge)
{
    const struct ob_block *target = block->next[edge];
    if (!target)
        ob_print(&w->p, "return TO_END;\n");
    else if (target->index <= block->index && w->repeats[target->index] != JUMPS)
        ob_print(&w->p, "goto repeat%zu;\n", target->index);
    else if (target->index <= block->index && w->thread->is_work_item)
        ob_print(&w->p, "{ if (HAS_FAULTED) return TO_TRAP; goto block%zu; }\n", target->index);
    else
        ob_print(&w->p, "goto block%zu;\n", target->index);
}

/* The stop comes after the loop's last block, so that a turn of the loop ends for all lanes before
 * the next begins. */
static void print_repeats(struct writer *w, const struct ob_block *last)
{
    static const char *const reasons[] = {
        [REENTERS] = "TO_JUMP", [STEPS] = "TO_STEP", [POLLS] = "TO_POLL"};
    for (const struct ob_block *head = last->loop; head && head->loop_end == last->index;
         head = head->outer_loop) {
        if (w->repeats[head->index] == JUMPS)
            continue;
        ob_print(&w->p, "repeat%zu:\n", head->index);
        print_stop(w, reasons[w->repeats[head->index]]);
        ob_print(&w->p, "    goto block%zu;\n", head->index);
    }
}

static void print_block(struct writer *w, const struct ob_block *block)
{
    for (size_t i = 0; i < block->count; i++) {
        print_entry(w, block, i);
        if (w->thread->checks_memory && block->instructions[i].extent)
            ob_print_check(&w->p, block, i);
        print_instruction(w, &block->instructions[i]);
    }
    print_entry(w, block, block->count);
    if (block->has_barrier)
        print_stop(w, "AT_BARRIER");

    if (block->condition) {
        ob_print(&w->p, "    if (!");
        ob_print_value(&w->p, ob_register(block->condition), OB_PRED);
        ob_print(&w->p, ") ");
        print_edge(w, block, 1);
    }
    ob_print(&w->p, "    ");
    print_edge(w, block, 0);
}

static void print_kernel(void *argument)
{
    struct writer *w = argument;
    struct ob_printer *p = &w->p;
    classify_loops(w);
    find_reached_blocks(w);
    find_used_registers(w);
    find_kept_registers(w);

    ob_print(p, "struct kept {\n");
    w->thread->kept_size = ob_round_up(ob_print_declarations(p, true) + 1, sizeof(uint64_t));
    ob_print(p, "    u8 end;\n};\n%s\n\nRUN_THREAD\n{\n", w->thread->after_kept);
    ob_print_declarations(p, false);
    ob_print(p, "    %sgoto resume;\n", w->thread->entries ? "" : "if (resume) ");
    if (!w->thread->entries)
        ob_print_initial_values(p);
    for (size_t i = 0; i < p->kernel->block_count; i++) {
        ob_print(p, "block%zu:;\n", i);
        if (ob_set_has(w->reached, i))
            print_block(w, p->kernel->blocks[i]);
        print_repeats(w, p->kernel->blocks[i]);
    }

    ob_print(p, "resume:\n    switch (resume) {\n");
    for (unsigned stop = 1; stop <= w->thread->stop_count; stop++)
        ob_print(p, "    case %u: goto stop%u;\n", stop, stop);
    ob_print(p, "    }\n    return TO_END;\n}\n");
}

int ob_resumable_print(const struct ob_kernel *kernel, struct ob_resumable *thread,
                       struct ob_error *error)
{
    struct ob_arena arena = {0};
    struct writer w = {.p = {.pass = {.arena = &arena, .error = error}, .kernel = kernel},
                       .thread = thread};
    int status = ob_pass_run(&w.p.pass, print_kernel, &w);
    thread->code = w.p.out;
    ob_arena_fini(&arena);
    return status ? status : thread->code.failed ? ob_fail_memory(error) : 0;
}
