/* Runs a launch's blocks on a CPU device. The emitter adds struct saved, which holds what a warp
 * needs across a barrier, and run_warp(). The program ends with RUN_BLOCKS. */

#define THREADS (BLOCK_SIZE_0 * BLOCK_SIZE_1 * BLOCK_SIZE_2)
#define WARPS ((THREADS + WARP_THREADS - 1) / WARP_THREADS)
#define WHOLE (ALL >> (32 - WARP_THREADS)) /* the mask of a whole warp */
#define THREAD_INDEX_0(thread) (thread % BLOCK_SIZE_0)
#define THREAD_INDEX_1(thread) (thread / BLOCK_SIZE_0 % BLOCK_SIZE_1)
#define THREAD_INDEX_2(thread) (thread / (BLOCK_SIZE_0 * BLOCK_SIZE_1))

/* run_warp() returns one of these, and is given it again to go on from there. A warp that keeps
 * polling memory pauses, in case it is waiting for another warp or block. */
#define START 0u
#define ENDED 2u
#define TRAPPED 4u
#define BARRIER(block) (2u * block + 6)
#define PAUSE(block) (2u * block + 1)
#define IS_PAUSE(stop) (stop % 2)
#define POLLS_BEFORE_PAUSE 64
/* A block may also poll in a loop that has a barrier. */
#define ROUNDS_BEFORE_PAUSE 256
/* How long a worker tries its paused blocks before it yields its core, or starts another block. */
#define TRIES_BEFORE_YIELD 128
#define NANOSECONDS_BEFORE_NEXT_BLOCK 500000

struct block {
    global struct ob_launch *launch;
    u64 parameters, data, scratch, shared, locals;
    u32 index[3];
    u32 processor;
    u32 tally[2], next_tally[2]; /* false and true, at the last barrier and the coming one */
    u32 is_paused;
#if CHECKS_MEMORY
#define KNOWN_SPANS 8
    struct ob_span known[KNOWN_SPANS]; /* see checks.cl */
    u32 known_count;
#endif
};

struct saved;
#define WARP_FUNCTION(name)                                                                      \
    static u32 name(struct block *restrict block, global struct saved *restrict saved, u32 warp, \
                    u32 resume)
#define RUN_WARP WARP_FUNCTION(run_warp)
RUN_WARP;

INLINE pred first_mask(u32 warp)
{
    return THREADS % WARP_THREADS && warp == WARPS - 1 ? (1u << THREADS % WARP_THREADS) - 1 : WHOLE;
}

INLINE void tally(struct block *block, pred votes, pred m)
{
    block->next_tally[0] += __builtin_popcount(m & ~votes);
    block->next_tally[1] += __builtin_popcount(m & votes);
}

INLINE void open_barrier(struct block *block)
{
    for (u32 i = 0; i < 2; i++) {
        block->tally[i] = block->next_tally[i];
        block->next_tally[i] = 0;
    }
}

INLINE u32 trap(global struct ob_launch *launch, u32 outcome)
{
    __sync_bool_compare_and_swap((global u32 *)launch->outcome, OB_OUTCOME_FINE, outcome);
    return TRAPPED;
}

/* The block is passed by value, so that the compiler may keep the original in registers. */
OUT_OF_LINE u64 serve(struct block block, u32 thread, u32 service, u64 a, u64 b, u64 c, u64 d, u64 e)
{
    struct ob_request request = {
        block.launch->owner, {a, b, c, d, e}, service,
        .block = {block.index[0], block.index[1], block.index[2]},
        .thread = {THREAD_INDEX_0(thread), THREAD_INDEX_1(thread), THREAD_INDEX_2(thread)}};
    return ((u64(*)(struct ob_request *))block.launch->serve)(&request);
}

/* A round takes every warp to its next stop. Barriers open only when no warp has paused. Returns
 * true if the block has not ended. */
INLINE bool run_block(struct block *block, u32 *stops, u64 saved_size)
{
    for (u32 round = 1;; round++) {
        bool waiting = false, paused = false;
        NOT_UNROLLED for (u32 warp = 0; warp < WARPS; warp++) {
            u64 own = block->scratch + SCRATCH_SAVED + warp * saved_size;
            u32 stop = CAN_STOP ? stops[warp] : START;
            if (stop != ENDED && (!CAN_PAUSE || !block->is_paused || IS_PAUSE(stop)))
                stop = run_warp(block, (global struct saved *)own, warp, stop);
            if (stop == TRAPPED)
                return false;
            stops[warp] = stop;
            waiting |= CAN_STOP && stop != ENDED;
            paused |= CAN_PAUSE && IS_PAUSE(stop);
        }
        block->is_paused = paused;
        if (!paused)
            open_barrier(block);
        if (!waiting || paused || (MAY_WAIT_FOR_BLOCKS && round == ROUNDS_BEFORE_PAUSE))
            return waiting;
    }
}

/* A block that is set aside, at the start of its own scratch memory. */
struct resident {
    struct block block;
    u32 stops[WARPS];
    global struct resident *next;
};

struct worker {
    u64 number, end; /* the blocks that it has taken and not started */
    u32 index[3];    /* of the first of those */
    global struct resident *oldest, *newest; /* a queue of those that wait */
    global struct resident *vacant;
    u32 tries;
    u64 deadline; /* for starting another block; 0 until one has had to wait */
};

/* Blocks start in ascending order, on which scans that look back at earlier blocks rely. */
INLINE bool take_blocks(struct worker *worker, global struct ob_launch *launch)
{
    u64 number = __sync_fetch_and_add(&launch->next_block, launch->blocks_at_once);
    if (number >= launch->block_count)
        return false;
    worker->number = number;
    worker->end = min(number + launch->blocks_at_once, launch->block_count);
    worker->index[0] = number % launch->grid[0];
    worker->index[1] = number / launch->grid[0] % launch->grid[1];
    worker->index[2] = number / launch->grid[0] / launch->grid[1];
    return true;
}

INLINE void step_to_next_block(struct worker *worker, global struct ob_launch *launch)
{
    worker->number++;
    if (++worker->index[0] < launch->grid[0])
        return;
    worker->index[0] = 0;
    if (++worker->index[1] < launch->grid[1])
        return;
    worker->index[1] = 0;
    worker->index[2]++;
}

INLINE bool start_block(struct worker *worker, struct block *block, u32 *stops)
{
    if (worker->number == worker->end && !take_blocks(worker, block->launch))
        return false;
    for (u32 axis = 0; axis < 3; axis++)
        block->index[axis] = worker->index[axis];
    for (u32 warp = 0; warp < WARPS; warp++)
        stops[warp] = START;
    block->is_paused = block->next_tally[0] = block->next_tally[1] = 0;
    step_to_next_block(worker, block->launch);
    return true;
}

INLINE u64 scratch_number(global struct ob_launch *launch, u64 number)
{
    return launch->scratch + number * launch->scratch_stride;
}

INLINE void move_in(struct block *block, u64 scratch)
{
    block->scratch = scratch;
    block->shared = scratch + SCRATCH_SHARED;
    block->locals = scratch + SCRATCH_LOCALS;
}

INLINE void vacate(struct worker *worker, u64 scratch)
{
    ((global struct resident *)scratch)->next = worker->vacant;
    worker->vacant = (global struct resident *)scratch;
}

INLINE bool find_vacancy(struct worker *worker, global struct ob_launch *launch)
{
    if (!worker->vacant && *(volatile global u64 *)&launch->next_scratch < launch->scratch_count) {
        u64 number = __sync_fetch_and_add(&launch->next_scratch, 1);
        if (number < launch->scratch_count)
            vacate(worker, scratch_number(launch, number));
    }
    return worker->vacant;
}

INLINE void set_aside(struct worker *worker, const struct block *block, const u32 *stops)
{
    global struct resident *resident = (global struct resident *)block->scratch;
    resident->block = *block;
    for (u32 warp = 0; warp < WARPS; warp++)
        resident->stops[warp] = stops[warp];
    resident->next = 0;
    if (worker->oldest)
        worker->newest->next = resident;
    else
        worker->oldest = resident;
    worker->newest = resident;
}

INLINE void resume_oldest(struct worker *worker, struct block *block, u32 *stops)
{
    *block = worker->oldest->block;
    for (u32 warp = 0; warp < WARPS; warp++)
        stops[warp] = worker->oldest->stops[warp];
    worker->oldest = worker->oldest->next;
}

INLINE bool is_overdue(struct worker *worker, const struct block *block)
{
    u64 now = serve(*block, 0, OB_SERVICE_CLOCK, 0, 0, 0, 0, 0);
    if (!worker->deadline)
        worker->deadline = now + NANOSECONDS_BEFORE_NEXT_BLOCK;
    return now >= worker->deadline;
}

/* OpenCL does not promise that workers run side by side. So one whose blocks go on waiting starts
 * another, which may be what they wait for. Returns false when the worker is done. */
INLINE bool switch_blocks(struct worker *worker, struct block *block, u32 *stops, bool waits)
{
    if (waits) {
        set_aside(worker, block, stops);
    } else {
        vacate(worker, block->scratch);
        worker->deadline = 1; /* if the others still wait after one more try */
    }
    if (!worker->oldest || worker->number < worker->end || (waits && is_overdue(worker, block))) {
        worker->deadline = 0;
        if (find_vacancy(worker, block->launch) && start_block(worker, block, stops)) {
            move_in(block, (u64)worker->vacant);
            worker->vacant = worker->vacant->next;
            return true;
        }
    }
    if (!worker->oldest)
        return false;
    if (++worker->tries % TRIES_BEFORE_YIELD == 0)
        serve(*block, 0, OB_SERVICE_YIELD, 0, 0, 0, 0, 0);
    resume_oldest(worker, block, stops);
    return true;
}

/* Out of line because PoCL transforms the kernel's own function as if it had many work-items. */
OUT_OF_LINE void work(global struct ob_launch *launch, u32 processor, u64 saved_size)
{
    struct worker worker = {0};
    struct block block = {launch, launch->parameters, launch->data, .processor = processor};
    u32 stops[WARPS];
    move_in(&block, scratch_number(launch, processor));

    for (bool waits = false; *(volatile global u32 *)launch->outcome == OB_OUTCOME_FINE;) {
        if (MAY_WAIT_FOR_BLOCKS ? !switch_blocks(&worker, &block, stops, waits)
                                : !waits && !start_block(&worker, &block, stops))
            return;
        waits = run_block(&block, stops, saved_size);
    }
}

#define RUN_BLOCKS(name)                                                                \
    kernel void name(u64 launch)                                                        \
    {                                                                                   \
        work((global struct ob_launch *)launch, get_group_id(0), sizeof(struct saved)); \
    }
