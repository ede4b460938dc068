/* The compiler up to its output, which the portable driver's tests run. */
#include "base/buf.h"
#include "ptx/program.h"
#include "unit.h"

#include <stdlib.h>

#define HEADER ".version 8.0\n.target sm_75\n.address_size 64\n"
#define KERNEL(body) \
    HEADER ".entry k(.param .u64 in) { .reg .b32 r<9>; .reg .b64 d<9>; .reg .pred p;\n" body "\n}"

static const char sample[] = HEADER
    ".extern .func (.param .b32 n) vprintf(.param .b64 format, .param .b64 arguments);\n"
    ".global .align 4 .b8 table[8] = {1, 2, 3}; .extern .shared .align 16 .b8 dynamic[];\n"
    ".func (.param .b32 out) twice(.param .b32 in) { .reg .b32 %r<2>;\n"
    "  ld.param.b32 %r0, [in]; add.s32 %r1, %r0, %r0; st.param.b32 [out], %r1; ret; }\n"
    ".visible .entry k(.param .u64 .ptr .global .align 4 p) .maxntid 256, 1, 1 {\n"
    "  .reg .b32 %r<6>; .reg .b64 %rd<3>; .reg .f32 %f<3>; .reg .pred %p<2>; .reg .b16 h;\n"
    "  .local .align 8 .b8 depot[16]; .loc 1 2 3\n"
    "  ld.param.u64 %rd0, [p]; mov.u32 %r0, %tid.x; mad.wide.u32 %rd1, %r0, 8, %rd0;\n"
    "again: ld.volatile.global.v2.f32 {%f0, %f1}, [%rd1+-8]; fma.rm.ftz.f32 %f2, %f0, %f1, "
    "0f3F800000;\n"
    "  cvt.rzi.s32.f32 %r1, %f2; shfl.sync.up.b32 %r2|%p0, %r1, 1, 0, -1; cvt.rn.f16.f32 h, %f2;\n"
    "  { .param .b32 a; .param .b32 b; st.param.b32 [a], %r2; call.uni (b), twice, (a);\n"
    "    ld.param.b32 %r3, [b]; } atom.shared.add.u32 %r4, [dynamic+4], %r3; bar.sync 0;\n"
    "  call (%r5), vprintf, (table, %rd1); st.local.u32 [depot+4], %r4; mov.b64 %rd2, {%r4, %r5};\n"
    "  setp.lt.and.s32 %p1, %r4, 5, !%p0; @%p1 bra again; @!%p0 st.u64 [%rd1], %rd2;\n"
    "  list: .branchtargets again, done; brx.idx %r5, list; done: ret; }\n"
    ".file 1 \"a.cu\"\n.section .debug_str { $L__info: .b8 107, 0 }\n";

static const char recursive_sample[] = HEADER
    ".func (.param .b8 out[12]) deep(.reg .b32 n, .param .align 4 .b8 in[12]) {\n"
    "  .reg .b64 a, s; .reg .b32 r; .reg .pred p; .local .align 16 .b8 own[4]; .loc 1 2 3\n"
    "  .loc 1 5 1, function_name $L__info + 4, inlined_at 1 2 3\n"
    "  alloca.u64 a, 9, 16; st.local.u8 [own], n; setp.ne.u32 p, n, 0; mov.u64 a, deep;\n"
    "  @p call (out), a, (n, in), any; ld.param.u32 r, [in+8]; st.param.u64 [out], a;\n"
    "  bar.arrive r, 64; bar.red.or.pred p, 2, 64, p; mbarrier.arrive.shared.b64 s, [r], 2;\n"
    "wait: mbarrier.test_wait.b64 p, [a], s; @!p bra wait; ret; }\n"
    ".entry k() { .param .b8 x[12]; .param .b8 y[12]; .reg .b64 s; .reg .b32 m; stacksave.u64 s;\n"
    "  call (y), deep, (%tid.x, x); stackrestore.u64 s; activemask.b32 m; bar.warp.sync m; }\n"
    ".file 1 \"a.cu\", 0, 0\n";

static struct ob_target target = {.block_size = {256, 1, 1}};

/* Compiles the module's first kernel. The caller frees *source, which is null on failure. */
static int compile(const char *text, size_t size, char **source, struct ob_error *error)
{
    struct ob_module *module = NULL;
    struct ob_kernel *kernel = NULL;
    struct ob_program program = {0};

    int status = ob_module_parse(text, size, &module, error);
    if (!status && module->kernel_count)
        status = ob_kernel_lower(module->kernels[0], &kernel, error);
    if (kernel)
        status = ob_program_emit(kernel, &target, &program, error);
    ob_kernel_destroy(kernel);
    ob_module_destroy(module);
    *source = program.source;
    return status;
}

static void assert_refused(const char *text, int status, const char *message)
{
    struct ob_error error = {""};
    char *source;
    int actual = compile(text, strlen(text), &source, &error);
    free(source);
    assert_string_equal(error.text, message);
    assert_int_equal(actual, status);
}

/* Whether the kernel's own code, after the prelude, mentions the word. */
static bool code_has(const char *text, const char *word)
{
    char *source;
    assert_int_equal(compile(text, strlen(text), &source, NULL), 0);
    const char *code = source ? strstr(source, "struct saved {") : NULL;
    assert_non_null(code);
    bool has = code && strstr(code, word);
    free(source);
    return has;
}

TEST(syntax_errors_name_their_line)
{
    assert_refused("", OB_ERR_INPUT, "PTX line 1: expected .version, but the text ends");
    assert_refused(KERNEL("add.u32 r1, r2 r3;"), OB_ERR_INPUT,
                   "PTX line 5: expected ';', but found 'r3'");
    assert_refused(KERNEL("/* \n"), OB_ERR_INPUT, "PTX line 5: a comment never ends");
    assert_refused(KERNEL("\n\xff"), OB_ERR_INPUT, "PTX line 6: the byte 0xff is not PTX");
    assert_refused(KERNEL("mov.u64 d1, 18446744073709551616;"), OB_ERR_INPUT,
                   "PTX line 5: a number is malformed or too large");
    assert_refused(HEADER ".global .b8 x[2] = {1, 2, 3};", OB_ERR_INPUT,
                   "PTX line 4: x has too many initial values");
    assert_refused(HEADER ".global .b64 x[4294967296][4294967296];", OB_ERR_INPUT,
                   "PTX line 4: x is too large");
    assert_refused(KERNEL("bra nowhere;"), OB_ERR_INPUT, "PTX line 5: nowhere is not a label");
    assert_refused(KERNEL("add.u32 r0.x, r1, r2;"), OB_ERR_INPUT,
                   "PTX line 5: add cannot write that part of r0");
    assert_refused(KERNEL("vadd2.u32.u32.u32 r0, r1.h40, r2, r3;"), OB_ERR_INPUT,
                   "PTX line 5: vadd2 cannot select .h40");
    assert_refused(KERNEL("mov.u32 r9, 0;"), OB_ERR_INPUT, "PTX line 5: r9 is not a register");
}

TEST(what_is_unsupported_is_named)
{
    assert_refused(KERNEL("tex.2dms.v4.f32.s32 {r0, r1, r2, r3}, [d0, {r4, r5}];"),
                   OB_ERR_UNSUPPORTED,
                   "PTX line 5: the instruction tex.2dms.v4.f32.s32 is not supported");
    assert_refused(KERNEL("add.novel.u32 r0, r1, r2;"), OB_ERR_UNSUPPORTED,
                   "PTX line 5: the instruction add.novel.u32 is not supported");
    assert_refused(KERNEL("mov.u32 r0, %clusterid.x;"), OB_ERR_UNSUPPORTED,
                   "PTX line 5: %clusterid is not declared, or not supported");
}

TEST(enormous_input_meets_a_limit)
{
    struct ob_buf text = {0};
    ob_buf_puts(&text, HEADER ".entry k() ");
    for (int i = 0; i < 100000; i++)
        ob_buf_puts(&text, "{");
    assert_refused(ob_buf_text(&text), OB_ERR_LIMIT,
                   "PTX line 4: the text is nested more than 200 deep");

    text.size = 0;
    ob_buf_puts(&text, HEADER ".func f0() { ret; }");
    for (int i = 1; i < 60; i++)
        ob_buf_printf(&text, ".func f%d() { call f%d; call f%d; }", i, i - 1, i - 1);
    ob_buf_puts(&text, ".entry k() { call f59; }");
    assert_refused(ob_buf_text(&text), OB_ERR_LIMIT,
                   "PTX line 4: the kernel has more than 2000000 statements, with calls inlined");

    text.size = 0;
    ob_buf_puts(&text, HEADER ".entry k() { .param .b8 x[100000];");
    for (int i = 0; i < 100000; i++)
        ob_buf_printf(&text, "st.param.b8 [x+%d], 0;", i);
    ob_buf_puts(&text, "}");
    assert_refused(ob_buf_text(&text), OB_ERR_LIMIT,
                   "PTX line 4: the arguments of calls are too large");

    text.size = 0;
    ob_buf_puts(&text, HEADER ".entry k() { .reg .b32 x<20001>; turn:");
    for (int i = 0; i < 20000; i++)
        ob_buf_printf(&text, "mov.u32 x%d, x%d;", i, i + 1);
    ob_buf_puts(&text, "mov.u32 x20000, %tid.x; bra turn; }");
    assert_refused(ob_buf_text(&text), OB_ERR_LIMIT,
                   "the kernel's loops take more than 10000000 steps to analyse");
    ob_buf_fini(&text);
}

TEST(initial_values_are_laid_out_and_relocated)
{
    static const char text[] =
        "\xef\xbb\xbf.version 8.0\r\n.target sm_75, debug\r\n.address_size 64\r\n"
        ".const .s16 grid[2][2] = {{-1}, {2 + 3 * (1 << 2), 010}};\r\n"
        ".global .f32 reals[] = {1.5e0, 0fC0000000};\r\n"
        ".global .u64 pointer = generic(reals) + 4;\r\n"
        ".global .u8 bytes[3] = {0xFF00(reals), 0xFF00(0x1234)};";
    struct ob_module *module;
    uint8_t data[256] = {0};

    assert_int_equal(ob_module_parse(text, strlen(text), &module, NULL), 0);
    assert_in_range(module->data_size, 27, sizeof(data));
    ob_module_fill_data(module, data, 0x5600);
    uint64_t pointer = 0x5600 + module->data[1]->offset + 4;
    const void *expected[] = {(int16_t[]){-1, 0, 14, 8}, (float[]){1.5F, -2}, &pointer,
                              (uint8_t[]){0x56, 0x12, 0}};
    assert_int_equal(module->data_count, OB_COUNT_OF(expected));
    for (size_t i = 0; i < OB_COUNT_OF(expected); i++)
        assert_memory_equal(data + module->data[i]->offset, expected[i], module->data[i]->size);
    ob_module_destroy(module);
}

#define GATHER "(at, &a, m, &r)"
#define INDEXED \
    "ld.param.u64 d0, [in]; mad.lo.s32 r0, %ctaid.x, %ntid.x, %tid.x; mad.wide.s32 d1, r0, 4, d0;"

TEST(regular_addresses_need_no_gather)
{
    assert_false(code_has(KERNEL(INDEXED "ld.u32 r1, [d1];"), GATHER));
    assert_false(code_has(KERNEL(INDEXED "ld.u32 r1, [d1];"), "wrapped"));
    assert_true(code_has(KERNEL(INDEXED "ld.u64 d2, [d1]; ld.u32 r1, [d2];"), GATHER));
}

TEST(a_gather_from_one_array_keeps_its_indices_narrow)
{
#define LOOK_UP INDEXED "ld.u32 r1, [d1]; mad.wide.u32 d2, r1, 12, d0; add.u64 d2, d2, 4;"
    assert_false(code_has(KERNEL(LOOK_UP "ld.u32 r1, [d2];"), "vu64"));
    assert_true(code_has(KERNEL(LOOK_UP "add.u64 d2, d2, d1; ld.u32 r1, [d2];"), "vu64"));
}

TEST(a_warp_that_is_alone_does_not_stop_at_barriers)
{
    assert_true(code_has(KERNEL("bar.sync 0;"), "BARRIER"));
    target.block_size[0] = 32;
    assert_false(code_has(KERNEL("bar.sync 0;"), "BARRIER"));
    target.block_size[0] = 256;
}

TEST(narrow_rows_get_a_warp_each_unless_that_would_show)
{
#define ROWS \
    "ld.param.u64 d0, [in]; mad.lo.s32 r0, %tid.y, %nctaid.x, %tid.x; mad.wide.s32 d1, r0, 4, d0;"
    target.block_size[0] = target.block_size[1] = 16;
    assert_false(code_has(KERNEL(ROWS "ld.u32 r1, [d1];"), GATHER));
    assert_true(code_has(KERNEL(ROWS "ld.u32 r1, [d1]; activemask.b32 r1;"), GATHER));
    target.block_size[0] = 256;
    target.block_size[1] = 1;
}

TEST(a_divergent_loop_blends_only_what_outlives_it)
{
#define LOOP                                                                                     \
    INDEXED "L: st.u32 [d1], r0; add.u64 d1, d1, 1024; add.u32 r0, r0, 256; setp.lt.u32 p, r0, " \
            "999; @p bra L;"
    assert_false(code_has(KERNEL(LOOP "st.u32 [d0], 0;"), "BLEND"));
    assert_true(code_has(KERNEL(LOOP "st.u32 [d0], r0;"), "BLEND"));
}

/* Replaces a word of the text with another of its words. */
static void mutate(struct ob_buf *out, const char *text, uint64_t *seed)
{
    static const char breaks[] = " .,;[]{}()\n";
    const char *cut = text + random_below(seed, strlen(text)),
               *other = text + random_below(seed, strlen(text));
    cut += strcspn(cut, breaks);
    other += strcspn(other, breaks);
    ob_buf_append(out, text, (size_t)(cut - text));
    if (random_below(seed, 4))
        ob_buf_append(out, other, 1 + strcspn(other + 1, breaks));
    ob_buf_puts(out, cut + 1 + strcspn(cut + 1, breaks));
}

TEST(damaged_text_compiles_or_gets_an_error)
{
    uint64_t seed = 1;
    size_t compiled = 0, trials = 5000;
    assert_true(code_has(sample, "ask_driver"));
    assert_true(code_has(recursive_sample, "goto repeat"));

    for (size_t i = 0; i < trials; i++) {
        struct ob_buf text = {0};
        struct ob_error error = {""};
        char *source;
        mutate(&text, i % 2 ? sample : recursive_sample, &seed);
        int status = compile((char *)text.data, text.size, &source, &error);
        assert_true(!status || error.text[0]);
        compiled += source != NULL;
        free(source);
        ob_buf_fini(&text);
    }
    assert_in_range(compiled, trials / 100, trials / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(syntax_errors_name_their_line),
        cmocka_unit_test(what_is_unsupported_is_named),
        cmocka_unit_test(enormous_input_meets_a_limit),
        cmocka_unit_test(initial_values_are_laid_out_and_relocated),
        cmocka_unit_test(regular_addresses_need_no_gather),
        cmocka_unit_test(a_gather_from_one_array_keeps_its_indices_narrow),
        cmocka_unit_test(a_warp_that_is_alone_does_not_stop_at_barriers),
        cmocka_unit_test(narrow_rows_get_a_warp_each_unless_that_would_show),
        cmocka_unit_test(a_divergent_loop_blends_only_what_outlives_it),
        cmocka_unit_test(damaged_text_compiles_or_gets_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
