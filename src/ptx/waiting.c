/* Finds the loops in which a thread may wait for another.
 *
 * Any loop that can see what other threads write meanwhile may. It *seems* to if it asks the same
 * question of the same memory at each turn, and ends according to the answer. A loop that retries a
 * compare-and-swap with what it last saw, or that searches a table, asks something new each time.
 * Only speed depends on what a loop seems to do. */
#include "ptx/flow.h"
#include "ptx/meaning.h"
#include "ptx/set.h"

struct loop {
    struct ob_pass *pass;
    const struct ob_kernel *kernel;
    const struct ob_block *head;
    uint64_t *moving;   /* the registers that depend on an earlier turn */
    uint64_t *answered; /* the registers that depend on a poll */
    bool stores_answer, branches_on_answer;
    bool changed;
};

static bool is_poll(const struct ob_instruction *instruction)
{
    if (instruction->op != OB_OP_ATOMIC)
        return instruction->op == OB_OP_LOAD && instruction->is_strong;

    /* To add zero is an old way to write an atomic load. The rest are ways to take a lock. */
    static const char *const locking[] = {"_atom.cas", "_atom.exch", "_atom.or",
                                          "_atom.and", "_atom.min",  "_atom.max"};
    bool polls =
        instruction->is_strong || (!instruction->sources[1].reg && !instruction->sources[1].bits);
    for (size_t i = 0; i < OB_COUNT_OF(locking); i++)
        polls |= !strcmp(instruction->meaning->name, locking[i]);
    return polls;
}

static bool reads_any(const struct ob_instruction *instruction, unsigned count,
                      const uint64_t *registers)
{
    for (unsigned i = 0; i < count; i++)
        if (ob_set_has(registers, instruction->sources[i].reg))
            return true;
    return false;
}

static void mark(struct loop *loop, uint64_t *registers, uint32_t reg)
{
    loop->changed |= reg && !ob_set_has(registers, reg);
    if (reg)
        ob_set_add(registers, reg);
}

static void raise_flag(struct loop *loop, bool *flag, bool condition)
{
    loop->changed |= condition && !*flag;
    *flag |= condition;
}

static void follow_movement(struct loop *loop, const struct ob_instruction *instruction)
{
    bool moves = reads_any(instruction, instruction->source_count, loop->moving);
    for (size_t i = 0; i < OB_COUNT_OF(instruction->results); i++) {
        uint32_t reg = instruction->results[i];
        if (moves || ob_set_has(loop->head->live_in, loop->kernel->registers[reg].slot))
            mark(loop, loop->moving, reg);
    }
}

/* The question is the address, and what a compare-and-swap expects there. */
static bool repeats_question(const struct loop *loop, const struct ob_instruction *instruction)
{
    unsigned question = instruction->source_count == 3 ? 2 : 1;
    return is_poll(instruction) && !reads_any(instruction, question, loop->moving);
}

static bool may_be_local(const struct ob_instruction *access)
{
    return access->space == OB_LOCAL || access->space == OB_GENERIC;
}

/* An answer may also pass through a flag, as in "if (...) done = true", or a local variable. */
static void follow_answers(struct loop *loop, const struct ob_instruction *instruction)
{
    bool inherits = reads_any(instruction, instruction->source_count, loop->answered);
    bool sets_flag = instruction->op == OB_OP_COMPUTE && instruction->meaning->role == OB_MOVE &&
                     !instruction->sources[0].reg && loop->branches_on_answer;
    bool reloads =
        instruction->op == OB_OP_LOAD && may_be_local(instruction) && loop->stores_answer;
    bool asks = repeats_question(loop, instruction);

    if (inherits || sets_flag || reloads || asks)
        for (size_t i = 0; i < OB_COUNT_OF(instruction->results); i++)
            mark(loop, loop->answered, instruction->results[i]);
    raise_flag(loop, &loop->stores_answer,
               instruction->op == OB_OP_STORE && may_be_local(instruction) &&
                   (inherits || loop->branches_on_answer));
}

static void solve(struct loop *loop, void (*follow)(struct loop *, const struct ob_instruction *))
{
    do {
        loop->changed = false;
        for (size_t i = loop->head->index; i <= loop->head->loop_end; i++) {
            const struct ob_block *block = loop->kernel->blocks[i];
            ob_pass_spend(loop->pass, block->count);
            for (size_t j = 0; j < block->count; j++)
                follow(loop, &block->instructions[j]);
            raise_flag(loop, &loop->branches_on_answer,
                       ob_set_has(loop->answered, block->condition));
        }
    } while (loop->changed);
}

static bool ends_by_answer(const struct loop *loop)
{
    for (size_t i = loop->head->index; i <= loop->head->loop_end; i++) {
        const struct ob_block *block = loop->kernel->blocks[i];
        for (unsigned edge = 0; edge < 2 && ob_set_has(loop->answered, block->condition); edge++)
            if (!ob_loop_contains(loop->head, block->next[edge]))
                return true;
    }
    return false;
}

static bool is_innermost(const struct ob_kernel *kernel, const struct ob_block *head)
{
    size_t i = head->index;
    while (i <= head->loop_end && kernel->blocks[i]->loop == head)
        i++;
    return i > head->loop_end;
}

/* A loop that writes nothing, and whose branches ignore its earlier turns, ends at once or when
 * another thread acts. So its loads poll, volatile or not, as around a fence or with __ldcg(). */
static bool cannot_end_by_itself(struct loop *loop)
{
    for (size_t i = loop->head->index; i <= loop->head->loop_end; i++) {
        const struct ob_block *block = loop->kernel->blocks[i];
        for (size_t j = 0; j < block->count; j++)
            if (block->instructions[j].op == OB_OP_STORE ||
                block->instructions[j].op == OB_OP_ATOMIC || block->has_barrier)
                return false;
    }
    ob_set_clear(loop->moving, loop->kernel->register_count);
    solve(loop, follow_movement);
    for (size_t i = loop->head->index; i <= loop->head->loop_end; i++)
        if (ob_set_has(loop->moving, loop->kernel->blocks[i]->condition))
            return false;
    return true;
}

/* To add a constant and take it back at each turn is to try a semaphore. */
static bool undoes(const struct ob_instruction *atomic, const struct ob_instruction *earlier)
{
    return earlier && !atomic->sources[1].reg && !earlier->sources[1].reg &&
           !ob_low_bits(atomic->sources[1].bits + earlier->sources[1].bits,
                        ob_type_bits(atomic->type));
}

/* Makes strong the accesses that poll although they do not look it. */
static void reveal_polls(struct loop *loop)
{
    bool is_idle = cannot_end_by_itself(loop);
    struct ob_instruction *last_sum = NULL;
    for (size_t i = loop->head->index; i <= loop->head->loop_end; i++) {
        const struct ob_block *block = loop->kernel->blocks[i];
        for (size_t j = 0; j < block->count; j++) {
            struct ob_instruction *access = &block->instructions[j];
            access->is_strong |= is_idle && access->op == OB_OP_LOAD;
            if (access->op != OB_OP_ATOMIC || strcmp(access->meaning->name, "_atom.add") != 0)
                continue;
            if (undoes(access, last_sum))
                access->is_strong = last_sum->is_strong = true;
            last_sum = access;
        }
    }
}

/* Each strong access has fences around it, and a fence makes a plain load see news too. */
static bool sees_others(const struct ob_instruction *instruction, const uint64_t *read)
{
    return instruction->op == OB_OP_FENCE || is_poll(instruction) ||
           (instruction->op == OB_OP_ATOMIC && ob_set_has(read, instruction->results[0]));
}

static bool is_beyond_block(const struct ob_instruction *instruction)
{
    return instruction->op == OB_OP_FENCE ? instruction->fence != OB_FENCE_BLOCK
                                          : instruction->space != OB_SHARED;
}

/* Threads that keep running the block pass the head of its loop, unless they can get in elsewhere.
 */
static void mark_heads(const struct ob_block *block, const uint64_t *entered_sideways)
{
    for (struct ob_block *head = block->loop; head; head = head->outer_loop) {
        head->polls_in_loop = true;
        if (!ob_set_has(entered_sideways, head->index))
            return;
    }
}

static uint64_t *find_side_entries(struct ob_pass *pass, const struct ob_kernel *kernel)
{
    uint64_t *heads = ob_set_create(pass, kernel->block_count);
    for (size_t i = 0; i < kernel->block_count; i++) {
        const struct ob_block *block = kernel->blocks[i];
        for (unsigned edge = 0; edge < 2; edge++)
            for (const struct ob_block *head = ob_loop_entered_sideways(block, block->next[edge]);
                 head && !ob_loop_contains(head, block); head = head->outer_loop)
                ob_set_add(heads, head->index);
    }
    return heads;
}

/* Returns the heads of the loops that have a poll, at any depth. */
static uint64_t *find_polls(struct ob_pass *pass, struct ob_kernel *kernel)
{
    uint64_t *heads = ob_set_create(pass, kernel->block_count);
    const uint64_t *entered_sideways = find_side_entries(pass, kernel);
    for (size_t i = 0; i < kernel->block_count; i++) {
        const struct ob_block *block = kernel->blocks[i];
        bool polls = false;
        for (size_t j = 0; block->loop && j < block->count; j++) {
            if (sees_others(&block->instructions[j], kernel->read)) {
                polls = true;
                kernel->may_wait_for_blocks |= is_beyond_block(&block->instructions[j]);
            }
        }
        if (polls)
            mark_heads(block, entered_sideways);
        for (const struct ob_block *head = block->loop; head && polls; head = head->outer_loop)
            ob_set_add(heads, head->index);
    }
    return heads;
}

void ob_flow_find_waits(struct ob_pass *pass, struct ob_kernel *kernel)
{
    uint64_t *moving = ob_set_create(pass, kernel->register_count);
    uint64_t *answered = ob_set_create(pass, kernel->register_count);
    for (size_t i = 0; i < kernel->block_count; i++)
        if (kernel->blocks[i]->loop == kernel->blocks[i] && is_innermost(kernel, kernel->blocks[i]))
            reveal_polls(&(struct loop){pass, kernel, kernel->blocks[i], .moving = moving,
                                        .answered = answered});

    uint64_t *heads = find_polls(pass, kernel);
    OB_SET_FOR_EACH(index, heads, kernel->block_count)
    {
        struct ob_block *head = kernel->blocks[index];
        struct loop loop = {pass, kernel, head, .moving = moving, .answered = answered};
        ob_set_clear(moving, kernel->register_count);
        ob_set_clear(answered, kernel->register_count);
        solve(&loop, follow_movement);
        solve(&loop, follow_answers);
        head->seems_to_wait = ends_by_answer(&loop);
    }
}
