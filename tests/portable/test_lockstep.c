/* Kernels that would hang or go wrong if a warp stayed in lockstep. OUTBOARD_PTX_EMITTER says which
 * emitter is tried. */
#include "portable/harness.h"

enum { THREADS = 64 };

/* t is the thread, odd whether it is odd, and `words` is zeroed memory. r is the result. */
#define KERNEL(body)                                                                             \
    PTX_HEADER ".entry k(.param .u64 out) { .reg .b32 t, r, i, m, s; .reg .b64 to, words, at;\n" \
               ".reg .pred odd, p; mov.u32 t, %tid.x; ld.param.u64 to, [out];\n"                 \
               "add.u64 words, to, 1024; mad.wide.u32 to, t, 4, to; mov.u32 r, 0;\n"             \
               "and.b32 i, t, 1; setp.ne.u32 odd, i, 0; mov.u32 i, 0;\n" body                    \
               "\nst.u32 [to], r; }"

static const uint32_t *run(const char *text, unsigned threads)
{
    uint32_t *out = shared_zeros(4096);
    RUN(load_text(text), "k", LINE(1, threads), &out);
    return out;
}

#define EXPECT(text, expected)                        \
    const uint32_t *out = run(KERNEL(text), THREADS); \
    for (uint32_t t = 0; t < THREADS; t++)            \
    assert_int_equal(out[t], (expected))

/* As with -G, the amounts and the answer pass through local memory. */
TEST(a_semaphore_that_adds_and_undoes_lets_every_lane_in)
{
    const uint32_t *out = run(
        KERNEL(".local .b32 own[2]; st.local.u32 [own], 1;\n"
               "try: ld.local.u32 m, [own]; atom.add.u32 s, [words], m; st.local.u32 [own+4], s;\n"
               "ld.local.u32 s, [own+4]; setp.eq.u32 p, s, 0; @p bra won;\n"
               "neg.s32 m, m; atom.add.u32 s, [words], m; bra try;\n"
               "won: atom.add.u32 r, [words+4], 1; red.add.u32 [words], -1;"),
        2);
    assert_int_equal(out[0] ^ out[1], 1);
}

TEST(a_lane_may_poll_a_moving_address_for_its_own_warp)
{
    EXPECT("shr.u32 m, t, 5; mad.wide.u32 words, m, 64, words; @!odd bra after;\n"
           "wait: add.u32 i, i, 1; and.b32 i, i, 7; mad.wide.u32 at, i, 4, words;\n"
           "ld.volatile.u32 r, [at]; setp.eq.u32 p, r, 0; @p bra wait;\n"
           "after: st.volatile.u32 [words+20], 9; add.u32 r, r, t;",
           t + t % 2 * 9);
}

/* Neither access is volatile, and the loop counts its turns. */
TEST(a_lane_may_poll_with_a_fence_for_its_own_warp)
{
    EXPECT(
        ".shared .b32 flags[2]; shr.u32 m, t, 5; mad.lo.u32 m, m, 4, flags;\n"
        "st.shared.u32 [m], 0; bar.sync 0; @!odd bra after;\n"
        "wait: membar.cta; ld.shared.u32 r, [m]; add.u32 i, i, 1; setp.eq.u32 p, i, -1; @p trap;\n"
        "setp.eq.u32 p, r, 0; @p bra wait;\n"
        "after: st.shared.u32 [m], 5;",
        t % 2 * 5);
}

/* Odd lanes shuffle at turn 0 and even ones at turn 1, in groups of 16 that are known late. */
TEST(lanes_meet_at_different_turns_of_an_outer_loop)
{
    EXPECT("and.b32 s, t, 16; shl.b32 m, 0xffff, s;\n"
           "turn: not.pred odd, odd; @odd bra next; mov.u32 s, 0;\n"
           "inner: shfl.sync.bfly.b32 r, t, 1, 31, m; add.u32 s, s, 1; setp.lt.u32 p, s, 2;\n"
           "@p bra inner; mad.lo.u32 r, i, 100, r;\n"
           "next: add.u32 i, i, 1; setp.lt.u32 p, i, 2; @p bra turn;",
           (t ^ 1) + (t % 2 ? 0 : 100));
}

TEST(lanes_meet_at_different_instructions)
{
    EXPECT("@odd bra second; add.u32 s, t, 100; shfl.sync.bfly.b32 r, s, 1, 31, -1; bra joined;\n"
           "second: shfl.sync.bfly.b32 r, t, 1, 31, -1; joined:",
           (t ^ 1) + t % 2 * 100);
}

/* The odd lanes' first vote is the even lanes' only one. */
TEST(lanes_meet_those_that_have_gone_ahead)
{
    EXPECT("setp.lt.u32 p, %laneid, 8; @!odd bra after; vote.sync.ballot.b32 r, p, -1;\n"
           "after: vote.sync.ballot.b32 s, p, -1; mad.lo.u32 r, r, 256, s;",
           t % 2 ? 0xffaa : 0xff);
}

/* The Vector emitter narrows the warp of the smaller block. */
TEST(lanes_come_to_a_barrier_at_different_turns)
{
    for (unsigned threads = 16; threads <= THREADS; threads *= 4) {
        const uint32_t *out =
            run(KERNEL("turn: not.pred odd, odd; @odd bra next;\n"
                       "mad.wide.u32 at, t, 4, words; st.u32 [at], t; setp.lt.u32 p, t, 10;\n"
                       "barrier.red.popc.u32 s, 0, p; sub.u32 m, %ntid.x, t;\n"
                       "mad.wide.u32 at, m, 4, words; ld.u32 r, [at+-4]; mad.lo.u32 r, s, 100, r;\n"
                       "next: add.u32 i, i, 1; setp.lt.u32 p, i, 2; @p bra turn;"),
                threads);
        for (uint32_t t = 0; t < threads; t++)
            assert_int_equal(out[t], threads - 1 - t + 1000);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(a_semaphore_that_adds_and_undoes_lets_every_lane_in),
        DEVICE_TEST(a_lane_may_poll_a_moving_address_for_its_own_warp),
        DEVICE_TEST(a_lane_may_poll_with_a_fence_for_its_own_warp),
        DEVICE_TEST(lanes_meet_at_different_turns_of_an_outer_loop),
        DEVICE_TEST(lanes_meet_at_different_instructions),
        DEVICE_TEST(lanes_meet_those_that_have_gone_ahead),
        DEVICE_TEST(lanes_come_to_a_barrier_at_different_turns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
