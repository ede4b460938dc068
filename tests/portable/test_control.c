/* Control flow that nvcc does not write for its default target, with each emitter for CPUs. */
#include "portable/harness.h"

#include <stdlib.h>

enum { THREADS = 64 };

#define KERNEL(body)                                                                           \
    ".entry k(.param .u64 out) { .reg .b32 t, r, i; .reg .b64 to, state, top; .reg .pred p;\n" \
    "mov.u32 t, %tid.x; ld.param.u64 to, [out]; mad.wide.u32 to, t, 4, to;\n" body             \
    "\nst.u32 [to], r; }"

static void expect(const char *text, uint32_t (*expected)(uint32_t thread))
{
    static const char *const emitters[] = {"vector", "scalar"};
    for (size_t i = 0; i < OB_COUNT_OF(emitters); i++) {
        uint32_t *out = shared_zeros(THREADS * sizeof(*out));
        setenv("OUTBOARD_PTX_EMITTER", emitters[i], 1);
        RUN(load_text(text), "k", LINE(1, THREADS), &out);
        for (uint32_t t = 0; t < THREADS; t++)
            assert_int_equal(out[t], expected(t));
    }
}

static uint32_t walk(uint32_t n)
{
    uint32_t rest = n % 3 == 0 ? (n ? 2 * walk(n - 1) : 0) : walk(n % 3 == 1 ? n - 1 : n / 2);
    return rest + (n % 2 ? (uint16_t)(n * 5000) : 7);
}

/* A predicate, a short register and aligned memory from alloca all outlive the inner calls. */
TEST(recursion_through_an_indexed_branch_keeps_every_kind_of_register)
{
    expect(PTX_HEADER
           ".func (.reg .b32 r) walk(.reg .b32 n) {\n"
           "  .reg .b32 m, kept; .reg .b16 h; .reg .b64 own; .reg .pred odd, p;\n"
           "  ways: .branchtargets twice, less, half;\n"
           "  alloca.u64 own, 4, 32; st.local.u32 [own], 7; cvt.u32.u64 m, own;\n"
           "  and.b32 m, m, 31; setp.ne.u32 p, m, 0; @p trap;\n"
           "  and.b32 m, n, 1; setp.ne.u32 odd, m, 0; mul.lo.u32 m, n, 5000; cvt.u16.u32 h, m;\n"
           "  rem.u32 kept, n, 3; sub.u32 m, n, 1; mov.u32 r, 0; brx.idx kept, ways;\n"
           "twice: setp.ne.u32 p, n, 0; @p call (r), walk, (m); add.u32 r, r, r; bra done;\n"
           "half: shr.u32 m, n, 1;\n"
           "less: call (r), walk, (m);\n"
           "done: ld.local.u32 kept, [own]; @odd cvt.u32.u16 kept, h; add.u32 r, r, kept; }\n" //
           KERNEL("mov.u32 i, 100;\n"
                  "turn: stacksave.u64 top; alloca.u64 state, 1000; call (r), walk, (t);\n"
                  "stackrestore.u64 top; sub.u32 i, i, 1; setp.ne.u32 p, i, 0; @p bra turn;"),
           walk);
}

static uint32_t sum_of_opposites(uint32_t t)
{
    return t < THREADS / 2 ? 4 * (THREADS - 1 - t) + 6 : 0;
}

/* The second warp posts a value and leaves for good. The first then goes on alone. */
TEST(an_mbarrier_changes_phase_and_counts_those_who_drop_out)
{
    expect(PTX_HEADER ".shared .align 8 .b64 gate; .shared .b32 posts[64];\n" //
           KERNEL("setp.eq.u32 p, t, 0; @p mbarrier.init.shared.b64 [gate], 64; bar.sync 0;\n"
                  "mad.lo.u32 i, t, 4, posts; st.shared.u32 [i], t; mov.u32 r, 0;\n"
                  "setp.ge.u32 p, t, 32; @p mbarrier.arrive_drop.shared.b64 _, [gate]; @p ret;\n"
                  "mov.u32 i, 0; turn: mbarrier.arrive.shared.b64 state, [gate];\n"
                  "wait: mbarrier.test_wait.shared.b64 p, [gate], state; @!p bra wait;\n"
                  "{ .reg .b32 a; mbarrier.try_wait.parity.shared.b64 p, [gate], i; @!p trap;\n"
                  "sub.u32 a, 63, t; mad.lo.u32 a, a, 4, posts; ld.shared.u32 a, [a];\n"
                  "add.u32 r, r, a; add.u32 r, r, i; }\n"
                  "add.u32 i, i, 1; setp.lt.u32 p, i, 4; @p bra turn;"),
           sum_of_opposites);
}

static uint32_t thread_number(uint32_t t)
{
    return t;
}

TEST(a_plain_load_that_polls_lets_other_warps_run)
{
    expect(PTX_HEADER ".shared .b32 flag;\n" //
           KERNEL("st.shared.u32 [flag], 0; bar.sync 0;\n"
                  "setp.eq.u32 p, t, 63; @p st.volatile.shared.u32 [flag], 1;\n"
                  "setp.ge.u32 p, t, 32; @p bra done;\n"
                  "wait: ld.shared.u32 i, [flag]; setp.eq.u32 p, i, 0; @p bra wait;\n"
                  "done: mov.u32 r, t;"),
           thread_number);
}

/* There are more blocks than the host has threads, and the last one answers. */
TEST(blocks_may_wait_for_a_later_one_with_any_atomic)
{
    uint32_t *out = shared_zeros(3 * sizeof(*out));
    setenv("OUTBOARD_PTX_EMITTER", "auto", 1);
    RUN(load_text(PTX_HEADER KERNEL(
            "ld.u32 i, [to+8]; setp.eq.u32 p, %ctaid.x, 199; @p red.add.u32 [to+4], 7;\n"
            "wait: atom.xor.b32 r, [to+4], i; setp.eq.u32 p, r, 0; @p bra wait;")),
        "k", LINE(200, 1), &out);
    assert_int_equal(out[0], 7);
}

enum { IN_GLOBAL = 1, IN_CONST = 2, IN_SHARED = 4, IN_LOCAL = 8, IN_PARAM = 16 };

static uint32_t spaces_of_choice(uint32_t t)
{
    static const uint32_t spaces[] = {IN_CONST,  IN_GLOBAL, IN_CONST,
                                      IN_SHARED, IN_LOCAL,  IN_PARAM | IN_GLOBAL};
    return t < OB_COUNT_OF(spaces) ? spaces[t] : IN_GLOBAL;
}

#define CHOOSE(n, space, name) "setp.eq.u32 p, t, " #n "; @p cvta." #space ".u64 top, " #name ";\n"
#define NOTE(space, bit) "isspacep." #space " p, top; @p or.b32 r, r, " #bit ";\n"

TEST(a_generic_pointer_tells_its_state_space)
{
    expect(PTX_HEADER ".const .b32 c; .global .b32 g; .const .b32 d; .shared .b32 s;\n" //
           KERNEL(".local .b32 own; mov.u64 top, to; mov.u32 r, 0;\n"                   //
                  CHOOSE(0, const, c) CHOOSE(1, global, g) CHOOSE(2, const, d)          //
                  CHOOSE(3, shared, s) CHOOSE(4, local, own) CHOOSE(5, param, out)      //
                  NOTE(global, 1) NOTE(const, 2) NOTE(shared, 4) NOTE(local, 8) NOTE(param, 16)),
           spaces_of_choice);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(recursion_through_an_indexed_branch_keeps_every_kind_of_register),
        DEVICE_TEST(an_mbarrier_changes_phase_and_counts_those_who_drop_out),
        DEVICE_TEST(a_plain_load_that_polls_lets_other_warps_run),
        DEVICE_TEST(blocks_may_wait_for_a_later_one_with_any_atomic),
        DEVICE_TEST(a_generic_pointer_tells_its_state_space),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
