/* A warp that starts in lockstep, and may go on as threads that take turns: see vector_handover.c.
 * This follows the code for such a thread. The emitter adds struct saved, with the member `turns`,
 * then the bodies of RUN_IN_LOCKSTEP and DEAL_REGISTERS, and RUN_EITHER_WAY. */

#define HANDED_OVER ALL
/* Lanes that poll are usually waiting for another warp, and then lockstep is faster. */
#define PAUSES_BEFORE_HANDOVER 256

struct turns {
    bool have_begun;
    u32 pauses;
    pred starved; /* the lanes that were parked at each of those */
    struct warp warp;
    struct kept kept[WARP_THREADS];
};

OVERLOADED bool awaits(pred m, pred members, pred parked)
{
    return members & parked;
}

OVERLOADED bool awaits(pred m, vu32 members, pred parked)
{
    return parked && m & compress((members & parked) != 0);
}

INLINE bool starves(global struct turns *turns, pred parked)
{
    turns->starved &= parked;
    if (turns->starved)
        return ++turns->pauses >= PAUSES_BEFORE_HANDOVER;
    turns->starved = parked;
    turns->pauses = 0;
    return false;
}

OUT_OF_LINE void enter(global struct turns *turns, pred lanes, u32 stop, bool are_first)
{
    if (are_first)
        turns->warp.ready = turns->warp.meeting = turns->warp.at_barrier = 0;
    EACH_LANE_OF(lanes) turns->warp.lanes[lane].stop = stop;
    turns->warp.ready |= lanes;
}

/* Gives each thread its lane of a register. */
#define DEALER(T)                                                                 \
    OUT_OF_LINE void deal(global T *first, v##T *values)                          \
    {                                                                             \
        EACH_LANE AT(T, (u64)first + lane * sizeof(struct kept)) = LANE(T, *values); \
    }
DEALER(u8) DEALER(u16) DEALER(u32) DEALER(u64)
#define DEAL(T, name, vector)                       \
    {                                               \
        v##T values = vector;                       \
        deal(&saved->turns.kept[0].name, &values);  \
    }

OUT_OF_LINE u32 go_on(struct block *block, global struct turns *turns, u32 warp, u32 resume)
{
    return take_turns(block, &turns->warp, warp, resume, (u64)turns->kept, sizeof(struct kept));
}

#define RUN_IN_LOCKSTEP WARP_FUNCTION(run_in_lockstep)
#define DEAL_REGISTERS OUT_OF_LINE void deal_registers(global struct saved *saved)

/* The block is copied, so that the compiler may keep the original in registers. */
#define RUN_EITHER_WAY                                                                     \
    RUN_WARP                                                                               \
    {                                                                                      \
        if (resume == START)                                                               \
            saved->turns.have_begun = saved->turns.starved = 0;                            \
        if (LIKELY(!saved->turns.have_begun)) {                                            \
            u32 stop = run_in_lockstep(block, saved, warp, resume);                        \
            if (LIKELY(stop != HANDED_OVER))                                               \
                return stop;                                                               \
            deal_registers(saved);                                                         \
            saved->turns.have_begun = true;                                                \
            resume = PAUSE(0);                                                             \
        }                                                                                  \
        struct block copy = *block;                                                        \
        resume = go_on(&copy, &saved->turns, warp, resume);                                \
        block->next_tally[0] = copy.next_tally[0];                                         \
        block->next_tally[1] = copy.next_tally[1];                                         \
        return resume;                                                                     \
    }
