/* A warp as 32 threads that take turns. The emitter adds struct kept, which holds a thread's
 * registers while it is stopped, then RUN_BY_TURNS, and the body of RUN_THREAD.
 *
 * Of the lanes that can go on, those at the earliest stop run first, each to its next stop. So
 * lanes come together again where they would in lockstep. Lanes that keep polling memory are made
 * to rest, and then the others overtake them. */

struct warp {
    struct lane lanes[32];
    pred ready, meeting, at_barrier; /* every lane that has not ended is in one */
};

struct kept;
#define RUN_THREAD                                                                    \
    static u32 run_thread(struct block *restrict block, global struct lane *own,      \
                          global struct kept *restrict kept, u32 thread, pred running, \
                          u32 resume)
RUN_THREAD;

INLINE pred earliest(global struct warp *warp, pred lanes)
{
    pred group = 0;
    u32 least = UINT_MAX;
    EACH_LANE_OF(lanes) {
        u32 stop = warp->lanes[lane].stop;
        group = stop > least ? group : (stop == least ? group : 0) | 1u << lane;
        least = min(least, stop);
    }
    return group;
}

INLINE global struct lane *first_of(global struct warp *warp, pred lanes)
{
    return &warp->lanes[__builtin_ctz(lanes)];
}

INLINE pred lanes_with(global struct warp *warp, pred group, u64 value)
{
    pred found = 0;
    EACH_LANE_OF(group) found |= (u32)(warp->lanes[lane].value == value) << lane;
    return found;
}

OUT_OF_LINE void hold_meeting(global struct warp *warp, pred group)
{
    u32 reason = REASON(first_of(warp, group)->stop);
    pred ayes = reason == TO_BALLOT ? lanes_with(warp, group, ALL) : 0;
    EACH_LANE_OF(group) {
        global struct lane *own = &warp->lanes[lane];
        u32 from = own->from < 0 ? lane : own->from;
        if (reason == TO_SHUFFLE)
            own->answer = group >> from & 1 ? warp->lanes[from].value : 0;
        else
            own->answer = reason == TO_MATCH ? lanes_with(warp, group, own->value) : ayes;
    }
    warp->meeting &= ~group;
    warp->ready |= group;
}

/* Lanes meet if they want the same operation with the same members, at whatever instructions. */
OUT_OF_LINE void hold_full_meetings(global struct warp *warp)
{
    for (pred unseen = warp->meeting; unseen;) {
        global struct lane *first = first_of(warp, unseen);
        pred group = 0;
        EACH_LANE_OF(unseen) {
            global struct lane *own = &warp->lanes[lane];
            group |= (u32)(own->members == first->members &&
                           REASON(own->stop) == REASON(first->stop)) << lane;
        }
        if (!(first->members & ~group & (warp->ready | warp->meeting | warp->at_barrier)))
            hold_meeting(warp, group);
        unseen &= ~group;
    }
}

/* False if a thread traps. */
INLINE bool run_group(struct block *block, global struct warp *warp, u32 number, pred group,
                      u64 kept, u64 kept_size)
{
    pred ready = warp->ready & ~group, meeting = 0, at_barrier = 0;
    EACH_LANE_OF(group) {
        global struct lane *own = &warp->lanes[lane];
        own->stop = run_thread(block, own, (global struct kept *)(kept + lane * kept_size),
                               WARP_THREADS * number + lane, group,
                               CAN_STOP ? NUMBER(own->stop) : 0);
        u32 reason = REASON(own->stop);
        if (reason == TO_TRAP)
            return false;
        ready |= (u32)(reason <= TO_POLL) << lane;
        meeting |= (u32)(reason > TO_POLL && reason < AT_BARRIER) << lane;
        at_barrier |= (u32)(reason == AT_BARRIER) << lane;
    }
    warp->ready = ready;
    warp->meeting |= meeting;
    warp->at_barrier |= at_barrier;
    if (warp->meeting)
        hold_full_meetings(warp);
    return true;
}

INLINE u32 take_turns(struct block *block, global struct warp *warp, u32 number, u32 resume,
                      u64 kept, u64 kept_size)
{
    if (resume == START) {
        for (u32 lane = 0; lane < 32; lane++)
            warp->lanes[lane].stop = STOP(0, TO_STEP);
        warp->meeting = 0;
    }
    if (!IS_PAUSE(resume)) {
        warp->ready = resume == START ? first_mask(number) : warp->at_barrier;
        warp->at_barrier = 0;
    }
    for (u32 resting = 0, polls = 0;;) {
        /* Some members will never come. PTX leaves that undefined, but programs get away with it. */
        if (!warp->ready && warp->meeting)
            hold_meeting(warp, earliest(warp, warp->meeting));

        pred group = earliest(warp, warp->ready & ~resting);
        if (!group)
            return resting ? PAUSE(0) : warp->at_barrier ? BARRIER(0) : ENDED;
        if (REASON(first_of(warp, group)->stop) == TO_POLL && ++polls % POLLS_BEFORE_REST == 0)
            resting |= group;
        else if (!run_group(block, warp, number, group, kept, kept_size))
            return TRAPPED;
    }
}

#define RUN_BY_TURNS                                                          \
    struct saved {                                                            \
        struct warp warp;                                                     \
        struct kept kept[32];                                                 \
    };                                                                        \
    RUN_WARP                                                                  \
    {                                                                         \
        return take_turns(block, &saved->warp, warp, resume, (u64)saved->kept, \
                          sizeof(struct kept));                               \
    }

/* The macros that print.h asks for. */

#define THREAD_INDEX(axis) THREAD_INDEX_##axis(thread)
#define BLOCK_INDEX(axis) block->index[axis]
#define GRID_SIZE(axis) block->launch->grid[axis]
#define LANE_INDEX (thread % 32)
#define WARP_INDEX (thread / 32)
#define PROCESSOR (block->processor % PROCESSOR_COUNT)
#define PROCESSOR_COUNT block->launch->processor_count
#define DYNAMIC_SHARED_SIZE block->launch->dynamic_shared_size
#define TALLY_TRUE block->tally[1]
#define TALLY_FALSE block->tally[0]
#define PARAMETER_BASE block->parameters
#define DATA_BASE block->data
#define SHARED_BASE block->shared
#define LOCAL_BASE (block->locals + (u64)thread * LOCAL_SIZE)
#define GRID_WORKSPACE block->launch->grid_workspace

enum { GENERIC, PARAM, LOCAL, SHARED, GLOBAL, CONST };
#define HOST_ADDRESS(space, address) (space == SHARED ? block->shared + (s32)address : address)

#define LOAD(space, T, address) AT(T, HOST_ADDRESS(space, address))
#define STORE(space, T, address, value) LOAD(space, T, address) = value
#define LOAD_PAIR(space, address) PAIR_AT(HOST_ADDRESS(space, address))
#define STORE_PAIR(space, address, pair) LOAD_PAIR(space, address) = pair
/* Only one thread of the host ever sees a block's shared memory. */
#define ATOMIC(space, T, U, address, meaning)                        \
    if (space == SHARED) {                                           \
        a = LOAD(space, T, address);                                 \
        STORE(space, T, address, meaning);                           \
    } else                                                           \
        ATOMICALLY(T, U, address, (a = value, value = meaning))
#define WORD_ATOMIC(space, T, address, function, meaning) ATOMIC(space, T, u32, address, meaning)

#define TEXTURE(form, a, b, c, d, e, f, g) texture_operation(form, 0, (texture)a, b, c, d, e, f, g)
#define TALLY(vote) tally(block, vote, 1)
#define SERVICE(service, a, b, c, d, e) serve(*block, thread, service, a, b, c, d, e)
#define TRAP(outcome) return trap(block->launch, outcome), TO_TRAP
