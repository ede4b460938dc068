/* Which emitter a kernel gets. A wrong choice is slow, and a needless handover is slow to compile.
 */
#include "base/buf.h"
#include "ptx/program.h"
#include "unit.h"

#include <stdlib.h>

/* t is the thread, odd whether it is odd, flag one address, and own another for each thread. */
static struct ob_program translate(const char *body)
{
    char *text =
        ob_format(".version 8.0\n.target sm_80\n.address_size 64\n"
                  ".func again() { call again; }\n"
                  ".entry k(.param .u64 in) { .reg .b32 t, b, i, m, r, s; .reg .b64 flag, own;\n"
                  ".reg .pred odd, p; ld.param.u64 flag, [in]; mov.u32 t, %%tid.x; mov.u32 i, 9;\n"
                  "mad.wide.u32 own, t, 4, flag; and.b32 b, t, 1; setp.ne.u32 odd, b, 0;\n%s }",
                  body);
    struct ob_module *module;
    struct ob_kernel *kernel;
    struct ob_program program;
    struct ob_target target = {.block_size = {128, 1, 1}};

    assert_int_equal(ob_module_parse(text, strlen(text), &module, NULL), 0);
    assert_int_equal(ob_kernel_lower(module->kernels[0], &kernel, NULL), 0);
    assert_int_equal(ob_program_emit(kernel, &target, &program, NULL), 0);
    ob_kernel_destroy(kernel);
    ob_module_destroy(module);
    free(text);
    return program;
}

static enum ob_emitter_kind choice_for(const char *body)
{
    struct ob_program program = translate(body);
    free(program.source);
    return program.emitter;
}

static bool hands_over(const char *body)
{
    struct ob_program program = translate(body);
    bool found = strstr(program.source, "HANDED_OVER");
    free(program.source);
    assert_int_equal(program.emitter, OB_EMITTER_VECTOR);
    return found;
}

#define VECTOR(body) assert_int_equal(choice_for(body), OB_EMITTER_VECTOR)
#define SCALAR(body) assert_int_equal(choice_for(body), OB_EMITTER_SCALAR)

#define WAIT(address) "wait: ld.volatile.u32 r, [" address "]; setp.eq.u32 p, r, 0; @p bra wait;"
#define ODD_LANES_WAIT "@!odd bra after;" WAIT("flag") "after:"
#define SIGNAL "st.volatile.u32 [own], 1;"
#define REPEAT(label) "sub.u32 i, i, 1; setp.ne.u32 p, i, 0; @p bra " label ";"
#define EITHER(one, other) "@odd bra second;" one "bra joined; second:" other "joined:"

TEST(lanes_that_may_wait_for_their_own_warp_take_turns)
{
    SCALAR(ODD_LANES_WAIT SIGNAL);
    SCALAR(WAIT("own+4") SIGNAL);
    SCALAR("turn:" WAIT("own+4") SIGNAL REPEAT("turn"));
    SCALAR(
        "lock: atom.or.b32 r, [flag], 1; setp.ne.u32 p, r, 0; @p bra lock; red.and.b32 [flag], 0;");
    SCALAR("lock: atom.cas.b32 r, [flag], 0, 1; setp.ne.u32 p, r, 0; @p bra lock;"
           "activemask.b32 m; st.volatile.u32 [flag], 0;");
}

TEST(waits_are_known_without_volatile_or_an_exchange)
{
#define UNTIL_ZERO "setp.ne.u32 p, r, 0; @p bra try;"
    SCALAR("try: atom.max.u32 r, [flag], 1;" UNTIL_ZERO SIGNAL);
    SCALAR("try: atom.add.u32 r, [flag], 1; setp.eq.u32 p, r, 0; @p bra won;"
           "red.add.u32 [flag], -1; bra try; won:" SIGNAL);
    SCALAR("try: ld.cv.u32 r, [own+4];" UNTIL_ZERO SIGNAL);
    SCALAR("try: membar.cta; ld.u32 r, [own+4];" UNTIL_ZERO SIGNAL);

    VECTOR("try: add.u64 own, own, 4; ld.u32 r, [own];" UNTIL_ZERO SIGNAL);
    VECTOR("try: ld.u32 r, [own]; st.u32 [flag], r;" UNTIL_ZERO SIGNAL);
}

TEST(waiting_for_other_warps_and_blocks_stays_in_lockstep)
{
    VECTOR(WAIT("flag") SIGNAL);
    VECTOR(ODD_LANES_WAIT "bar.sync 0;" SIGNAL);
    VECTOR(ODD_LANES_WAIT "bar.warp.sync -1;" SIGNAL);
    VECTOR("bar.sync 1, 64;" SIGNAL);
    VECTOR("back: sub.u64 own, own, 1024;" WAIT(
        "own") "setp.gt.s32 p, r, 0; @p bra back; red.add.u32 [flag], 1;");
}

TEST(loops_that_make_progress_do_not_wait)
{
#define UNTIL_EQUAL(value) \
    "setp.ne.u32 p, r, " value "; mov.u32 s, r; @p bra retry; bar.warp.sync t;"
    VECTOR("retry: add.u32 m, s, t; atom.cas.b32 r, [flag], s, m;" UNTIL_EQUAL("s") SIGNAL);
    VECTOR("retry: add.u64 own, own, 4; atom.cas.b32 r, [own], 0, t;" UNTIL_EQUAL("0") SIGNAL);
    VECTOR("retry: atom.add.u32 r, [flag], 1;" UNTIL_EQUAL("99") SIGNAL);
    VECTOR("@odd bra after; sum: ld.volatile.u32 r, [own];" REPEAT("sum") "after:" SIGNAL);
}

TEST(only_code_in_which_lanes_may_await_parked_ones_can_leave_lockstep)
{
#define SHUFFLE(members) "shfl.sync.bfly.b32 r, t, 1, 31, " members ";"
#define SHUFFLE_ACTIVE "activemask.b32 m;" SHUFFLE("m")
    assert_true(hands_over(EITHER(SHUFFLE("-1"), SHUFFLE("-1"))));
    assert_true(hands_over(EITHER("barrier.sync 0;", "barrier.sync 0;")));
    assert_true(hands_over("activemask.b32 m;" EITHER(SHUFFLE("m"), "") SIGNAL));
    assert_true(hands_over(ODD_LANES_WAIT "bar.sync 0;"));

    assert_false(hands_over(EITHER(SHUFFLE_ACTIVE, SHUFFLE_ACTIVE)));
    assert_false(hands_over(EITHER(SIGNAL, SIGNAL) SHUFFLE("-1") "bar.sync 0;"));
    assert_false(hands_over("turn: bar.sync 0;" WAIT("flag") REPEAT("turn")));
    assert_false(hands_over("@odd ret; bar.sync 0;" SHUFFLE("-1")));
    assert_false(hands_over("mov.u32 i, t; turn: red.add.u32 [flag], 1;" REPEAT("turn") SIGNAL));
    assert_false(hands_over(
        "{ .reg .pred odd; setp.lt.u32 odd, t, 64;" EITHER(SHUFFLE("-1"), SHUFFLE("-1")) "}"));
}

TEST(recursion_takes_turns)
{
    SCALAR("@odd call again;");
}

TEST(a_wrong_setting_is_named)
{
    enum ob_emitter_kind emitter;
    struct ob_error error;
    setenv("OUTBOARD_PTX_EMITTER", "Scalar", 1);
    assert_int_equal(ob_emitter_from_environment(&emitter, &error), 0);
    assert_int_equal(emitter, OB_EMITTER_SCALAR);
    setenv("OUTBOARD_PTX_EMITTER", "fast", 1);
    assert_int_equal(ob_emitter_from_environment(&emitter, &error), OB_ERR_INPUT);
    assert_non_null(strstr(error.text, "is \"fast\", but must be one of: auto, vector, scalar"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lanes_that_may_wait_for_their_own_warp_take_turns),
        cmocka_unit_test(waits_are_known_without_volatile_or_an_exchange),
        cmocka_unit_test(waiting_for_other_warps_and_blocks_stays_in_lockstep),
        cmocka_unit_test(loops_that_make_progress_do_not_wait),
        cmocka_unit_test(only_code_in_which_lanes_may_await_parked_ones_can_leave_lockstep),
        cmocka_unit_test(recursion_takes_turns),
        cmocka_unit_test(a_wrong_setting_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
