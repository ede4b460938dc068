/* What most depends on the kind of processor, in few kernels, for test_arm_long.py to emulate.
 * OUTBOARD_PTX_EMITTER says which emitter is tried. */
#include "portable/harness.h"

#include <fenv.h>
#include <math.h>

enum { BLOCKS = 8, THREADS = 64, ALL = BLOCKS * THREADS };

#define KERNEL(body)                                                                               \
    PTX_HEADER ".entry k(.param .u64 memory) { .reg .b32 t, r, s, i; .reg .b64 base, own, wide;\n" \
               ".reg .pred p; mov.u32 t, %tid.x; ld.param.u64 base, [memory];\n" body "}"

struct totals {
    uint64_t wide;
    uint32_t count, turn, chain, votes;
    float real;
};

/* Each warp sums by shuffles, and each block through shared memory. The blocks then take turns at a
 * plain word, which only the fences keep in order. */
TEST(threads_and_blocks_work_together)
{
    struct totals *totals = shared_zeros(sizeof(*totals));
    RUN(load_text(KERNEL(
            ".shared .b32 sum; st.shared.u32 [sum], 0; bar.sync 0; mov.u32 r, t; mov.u32 i, 16;\n"
            "halve: shfl.sync.bfly.b32 s, r, i, 31, -1; add.u32 r, r, s; shr.u32 i, i, 1;\n"
            "setp.ne.u32 p, i, 0; @p bra halve;\n"
            "setp.eq.u32 p, %laneid, 0; @p red.shared.add.u32 [sum], r; bar.sync 0;\n"
            "rem.u32 s, t, 3; setp.eq.u32 p, s, 0; vote.sync.ballot.b32 s, p, -1;\n"
            "red.max.u32 [base+20], s; red.add.u32 [base+8], 1; red.add.f32 [base+24], 0.5;\n"
            "mul.wide.u32 wide, t, 0x80000000; red.add.u64 [base], wide;\n"
            "setp.ne.u32 p, t, 0; @p ret; ld.shared.u32 r, [sum];\n"
            "wait: ld.acquire.gpu.u32 s, [base+12]; setp.ne.u32 p, s, %ctaid.x; @p bra wait;\n"
            "ld.u32 i, [base+16]; mad.lo.u32 i, i, 3, r; st.u32 [base+16], i;\n"
            "membar.gl; red.add.u32 [base+12], 1;")),
        "k", LINE(BLOCKS, THREADS), &totals);

    uint32_t sum = THREADS * (THREADS - 1) / 2, chain = 0;
    for (unsigned block = 0; block < BLOCKS; block++)
        chain = chain * 3 + sum;
    assert_int_equal(totals->wide, (uint64_t)BLOCKS * sum << 31);
    assert_int_equal(totals->count, ALL);
    assert_int_equal(totals->chain, chain);
    assert_int_equal(totals->votes, 0x92492492);
    assert_true(totals->real == ALL * 0.5F);
}

struct numbers {
    float a, b, sums[4], quotient, widened;
    int32_t whole;
    uint16_t half, doubled;
};

static float rounded_sum(float a, float b, int mode)
{
    volatile float first = a, sum;
    fesetround(mode);
    sum = first + b;
    fesetround(FE_TONEAREST);
    return sum;
}

TEST(numbers_are_rounded_and_converted)
{
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    static const struct numbers edges[] = {
        {1.0009766F, .half = 0x3c01, .doubled = 0x4001, .widened = 0x1.004p0F, .whole = 1},
        {-0x1.8p-24F, .half = 0x8002, .doubled = 0x8004, .widened = -0x1p-23F, .whole = 0},
        {-2049, .half = 0xe800, .doubled = 0xec00, .widened = -2048, .whole = -2049},
        {3e9F, .half = 0x7c00, .doubled = 0x7c00, .widened = INFINITY, .whole = INT32_MAX},
    };
    struct numbers *all = shared_zeros(THREADS * sizeof(*all));
    for (unsigned t = 0; t < THREADS; t++)
        all[t] = (struct numbers){.a = edges[t % 4].a, .b = ((float)t - 30.5F) / 7};
    RUN(load_text(KERNEL(".reg .f32 a, b; .reg .b16 h; mad.wide.u32 own, t, 40, base;\n"
                         "ld.v2.f32 {a, b}, [own];\n"
                         "add.rn.f32 r, a, b; st.b32 [own+8], r; add.rz.f32 r, a, b;\n"
                         "st.b32 [own+12], r; add.rm.f32 r, a, b; st.b32 [own+16], r;\n"
                         "add.rp.f32 r, a, b; st.b32 [own+20], r; div.rn.f32 r, a, b;\n"
                         "st.b32 [own+24], r; cvt.rzi.s32.f32 r, a; st.b32 [own+32], r;\n"
                         "cvt.rn.f16.f32 h, a; st.b16 [own+36], h; cvt.f32.f16 r, h;\n"
                         "st.b32 [own+28], r; add.f16 h, h, h; st.b16 [own+38], h;")),
        "k", LINE(1, THREADS), &all);

    for (unsigned t = 0; t < THREADS; t++) {
        struct numbers expected = edges[t % 4];
        expected.b = all[t].b;
        expected.quotient = expected.a / expected.b;
        for (size_t i = 0; i < OB_COUNT_OF(modes); i++)
            expected.sums[i] = rounded_sum(expected.a, expected.b, modes[i]);
        assert_memory_equal(&all[t], &expected, sizeof(expected));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(threads_and_blocks_work_together),
        DEVICE_TEST(numbers_are_rounded_and_converted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
