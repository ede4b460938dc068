/* Which kernels the Direct emitter takes, and which need OpenCL's extensions. */
#include "ptx/group.h"
#include "ptx/uniformity.h"
#include "unit.h"

#include <stdio.h>
#include <string.h>

struct lowered {
    struct ob_module *module;
    struct ob_kernel *kernel;
};

/* `same` holds in all threads or in none, and `own` differs. The body is line 5. */
static struct lowered lower(const char *body)
{
    char text[1024];
    struct lowered l;
    snprintf(text, sizeof(text),
             ".version 8.0\n.target sm_75\n.address_size 64\n"
             ".entry k(.param .u64 in, .param .u32 n) { .reg .b32 r, s; .reg .b64 d; .reg .b16 h; "
             ".reg .pred same, own, p; ld.param.u64 d, [in]; ld.param.u32 r, [n]; "
             "setp.lt.u32 same, %%ctaid.x, r; setp.lt.u32 own, %%tid.x, r;\n%s\n}",
             body);
    assert_int_equal(ob_module_parse(text, strlen(text), &l.module, NULL), 0);
    assert_int_equal(ob_kernel_lower(l.module->kernels[0], &l.kernel, NULL), 0);
    return l;
}

static void release(struct lowered l)
{
    ob_kernel_destroy(l.kernel);
    ob_module_destroy(l.module);
}

static bool is_direct(const char *body)
{
    struct lowered l = lower(body);
    struct ob_objection objection;
    assert_int_equal(ob_uniformity_check(l.kernel, &objection, NULL), 0);
    release(l);
    return !objection.reason;
}

#define WRITE "st.global.u32 [d], r;"
#define COUNT_DOWN(label) "sub.u32 r, r, 1; setp.ne.u32 p, r, 0; @p bra " label ";"

TEST(barriers_that_all_threads_reach_are_direct)
{
    assert_true(is_direct("@own ret;" WRITE));
    assert_true(is_direct("@same ret; bar.sync 0;" WRITE));
    assert_true(is_direct("@own " WRITE "bar.sync 0;" WRITE));
    assert_true(is_direct("@own trap; bar.sync 0;" WRITE));
    assert_true(is_direct("again: @own " WRITE "bar.sync 0;" COUNT_DOWN("again")));
    assert_true(is_direct("mov.u32 r, %tid.x; again:" WRITE COUNT_DOWN("again") "bar.sync 0;"));
    assert_true(is_direct("shfl.sync.bfly.b32 r, %tid.x, 1, 31, -1;" WRITE));
    assert_true(is_direct("again: atom.global.add.u32 s, [d], 1;" COUNT_DOWN("again")));
}

TEST(barriers_that_some_threads_may_miss_are_masked)
{
    assert_false(is_direct("@own ret; bar.sync 0;" WRITE));
    assert_false(is_direct("@own shfl.sync.bfly.b32 r, r, 1, 31, 3;" WRITE));
    assert_false(is_direct("@own mov.u32 r, 9; again: bar.sync 0;" COUNT_DOWN("again")));
    assert_false(is_direct("again: bar.sync 0; add.u32 r, r, %tid.x;" COUNT_DOWN("again")));
    assert_false(is_direct("ld.global.u32 r, [d]; setp.eq.u32 p, r, 0; @p ret; bar.sync 0;" WRITE));
}

TEST(waits_and_loops_with_two_entries_are_masked)
{
    assert_false(is_direct("again: atom.global.cas.b32 r, [d], 0, 1;" COUNT_DOWN("again")));
    assert_false(is_direct("ld.volatile.global.u32 r, [d];" WRITE));
    assert_false(is_direct("@same bra inside; again:" WRITE "inside:" COUNT_DOWN("again")));
}

static void assert_needs(const char *body, const char *extension)
{
    struct lowered l = lower(body);
    struct ob_error error = {""};
    char expected[100] = "";
    if (extension)
        snprintf(expected, sizeof(expected),
                 "PTX line 5: the instruction needs OpenCL's extension %s", extension);
    assert_int_equal(ob_group_check(l.kernel, (struct ob_extensions){true, true}, NULL), 0);
    assert_int_equal(ob_group_check(l.kernel, (struct ob_extensions){false, false}, &error),
                     extension ? OB_ERR_UNSUPPORTED : 0);
    assert_string_equal(error.text, expected);
    release(l);
}

TEST(a_missing_extension_is_named)
{
    assert_needs("add.f64 d, d, d;" WRITE, "cl_khr_fp64");
    assert_needs("add.rz.f32 r, r, r;" WRITE, "cl_khr_fp64");
    assert_needs("atom.global.add.u64 d, [d], 1;", "cl_khr_int64_base_atomics");
    assert_needs("ld.global.f64 d, [d]; neg.f64 d, d; cvt.rzi.s32.f32 r, r; cvt.rn.f16.f32 h, r;",
                 NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(barriers_that_all_threads_reach_are_direct),
        cmocka_unit_test(barriers_that_some_threads_may_miss_are_masked),
        cmocka_unit_test(waits_and_loops_with_two_entries_are_masked),
        cmocka_unit_test(a_missing_extension_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
