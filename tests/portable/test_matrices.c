/* The instructions of tensor cores, against plain products on the host. Elements are small whole
 * numbers, whose sums are exact in any order. The layouts agree with CUTLASS's. */
#include "base/buf.h"
#include "portable/harness.h"

#include <stdlib.h>

#define LANES 32
#define MAX_SIDE 256
/* Each case has this many bytes for each of its matrices. */
#define AREA 4096
enum { A, B, C, D, MATRICES };

/* clang-format off */
static const struct product {
    const char *opcode, *shape, *layouts; /* a letter, r or c, for each matrix */
    unsigned m, n, k;
    const char *types[MATRICES], *more;
} products[] = {
    {"wmma", "m16n16k16", "rcrc", 16, 16, 16, {"f16", "f16", "f32", "f32"}, ""},
    {"wmma", "m32n8k16", "crcr", 32, 8, 16, {"f16", "f16", "f16", "f32"}, ""},
    {"wmma", "m8n32k16", "rrrr", 8, 32, 16, {"f16", "f16", "f32", "f16"}, ""},
    {"wmma", "m16n16k16", "ccrr", 16, 16, 16, {"s8", "s8", "s32", "s32"}, ".satfinite"},
    {"wmma", "m8n32k16", "rccc", 8, 32, 16, {"u8", "u8", "s32", "s32"}, ""},
    {"wmma", "m8n8k32", "rcrr", 8, 8, 32, {"s4", "s4", "s32", "s32"}, ""},
    {"wmma", "m8n8k128", "rcrr", 8, 8, 128, {"b1", "b1", "s32", "s32"}, ".xor.popc"},
    {"wmma", "m16n16k8", "crrr", 16, 16, 8, {"tf32", "tf32", "f32", "f32"}, ""},
    {"wmma", "m8n8k4", "rrcr", 8, 8, 4, {"f64", "f64", "f64", "f64"}, ""},
    {"mma", "m16n8k8", "rc", 16, 8, 8, {"f16", "f16", "f16", "f16"}, ""},
    {"mma", "m16n8k16", "rc", 16, 8, 16, {"bf16", "bf16", "f32", "f32"}, ""},
    {"mma", "m16n8k8", "rc", 16, 8, 8, {"tf32", "tf32", "f32", "f32"}, ""},
    {"mma", "m16n8k32", "rc", 16, 8, 32, {"u8", "s8", "s32", "s32"}, ""},
    {"mma", "m8n8k16", "rc", 8, 8, 16, {"s8", "u8", "s32", "s32"}, ""},
    {"mma", "m16n8k64", "rc", 16, 8, 64, {"u4", "s4", "s32", "s32"}, ".satfinite"},
    {"mma", "m16n8k256", "rc", 16, 8, 256, {"b1", "b1", "s32", "s32"}, ".and.popc"},
    {"mma", "m8n8k4", "rc", 8, 8, 4, {"f16", "f16", "f32", "f32"}, ""},
    {"mma", "m8n8k4", "cr", 8, 8, 4, {"f16", "f16", "f16", "f16"}, ""},
    {"mma", "m8n8k4", "rr", 8, 8, 4, {"f16", "f16", "f16", "f32"}, ""},
};
/* clang-format on */

struct position {
    unsigned row, column;
};

static unsigned bits_of(const char *type)
{
    return (unsigned)strtoul(strpbrk(type, "1234568"), NULL, 10);
}

static bool is_wmma(const struct product *p)
{
    return p->opcode[0] == 'w';
}

/* Then the warp does four products. */
static bool is_paired(const struct product *p)
{
    return !is_wmma(p) && p->k == 4;
}

static struct position size_of(const struct product *p, int matrix)
{
    return (struct position){matrix == B ? p->k : p->m, matrix == A ? p->k : p->n};
}

static unsigned elements_in_lane(const struct product *p, int matrix)
{
    struct position size = size_of(p, matrix);
    return size.row * size.column / (is_paired(p) ? 8 : LANES);
}

/* In elements, with 16 bytes to spare. */
static unsigned stride_of(const struct product *p, int matrix)
{
    struct position size = size_of(p, matrix);
    return (p->layouts[matrix] == 'r' ? size.column : size.row) + 128 / bits_of(p->types[matrix]);
}

static uint64_t encode(const char *type, int64_t value)
{
    union {
        float single;
        uint32_t word;
        double real;
        uint64_t bits;
    } n = {.single = (float)value};
    if (!strcmp(type, "f64"))
        return n.real = (double)value, n.bits;
    if (!strcmp(type, "f16"))
        return value ? (n.word >> 16 & 0x8000) | (((n.word & 0x7fffffff) >> 13) - (112 << 10)) : 0;
    if (!strcmp(type, "bf16"))
        return n.word >> 16;
    return strchr(type, 'f') ? n.word : (uint64_t)value;
}

static void put(uint8_t *area, const char *type, unsigned index, int64_t value)
{
    unsigned bits = bits_of(type);
    for (unsigned i = 0, at = index * bits; i < bits; i++, at++)
        area[at / 8] |= (encode(type, value) >> i & 1) << at % 8;
}

static int64_t input(const struct product *p, int matrix, unsigned group, struct position at)
{
    const char *type = p->types[matrix];
    uint64_t seed = ((matrix * 4 + group) * MAX_SIDE + at.row) * MAX_SIDE + at.column + 1;
    random_next(&seed);
    if (strchr(type, 'f'))
        return (int64_t)random_below(&seed, 15) - 7;
    if (matrix == C)
        return at.row % 2 ? INT32_MAX - at.column : INT32_MIN + (int64_t)at.column;
    int64_t range = INT64_C(1) << bits_of(type);
    return (int64_t)random_below(&seed, (size_t)range) - (type[0] == 's' ? range / 2 : 0);
}

static int64_t element(const struct product *p, int matrix, unsigned group, struct position at)
{
    if (matrix != D)
        return input(p, matrix, group, at);
    int64_t sum = input(p, C, group, at);
    for (unsigned k = 0; k < p->k; k++) {
        int64_t a = input(p, A, group, (struct position){at.row, k});
        int64_t b = input(p, B, group, (struct position){k, at.column});
        sum += strstr(p->more, "xor") ? a ^ b : a * b;
    }
    return strstr(p->more, "sat") ? OB_MAX(OB_MIN(sum, INT32_MAX), INT32_MIN) : sum;
}

static struct position in_pair(const struct product *p, int matrix, unsigned lane, unsigned i)
{
    unsigned high = lane < 16 ? 0 : 4;
    bool by_rows = matrix < C && p->layouts[matrix] == 'r';
    if (matrix == A)
        return by_rows ? (struct position){lane % 4 + high, i}
                       : (struct position){i + high, lane % 4};
    if (matrix == B)
        return by_rows ? (struct position){lane % 4, i + high}
                       : (struct position){i, lane % 4 + high};
    if (bits_of(p->types[matrix]) == 16)
        return (struct position){lane % 4 + high, i};
    return (struct position){(lane & 1) + (i & 2) + high, (i & 4) + (lane & 2) + (i & 1)};
}

static struct position in_warp(const struct product *p, int matrix, unsigned lane, unsigned i)
{
    unsigned group = lane >> 2, thread = lane % 4, packed = 32 / bits_of(p->types[A]);
    unsigned reg = i / packed, along = thread * packed + i % packed;
    if (matrix == A)
        return (struct position){group + reg % 2 * 8, along + reg / 2 * 4 * packed};
    if (matrix == B)
        return (struct position){along + reg * 4 * packed, group};
    return (struct position){group + i / 2 * 8, thread * 2 + i % 2};
}

/* For wmma the matrix itself, and for mma one lane's registers after another's. */
static void lay_out(const struct product *p, int matrix, uint8_t *area)
{
    unsigned count = elements_in_lane(p, matrix), columns = size_of(p, matrix).column;
    for (unsigned i = 0; i < LANES * count; i++) {
        struct position at = {i / columns, i % columns};
        unsigned index = i, group = is_paired(p) ? i / count / 4 % 4 : 0;
        if (!is_wmma(p))
            at = (is_paired(p) ? in_pair : in_warp)(p, matrix, i / count, i % count);
        else if (p->layouts[matrix] == 'r')
            index = at.row * stride_of(p, matrix) + at.column;
        else
            index = at.column * stride_of(p, matrix) + at.row;
        put(area, p->types[matrix], index, element(p, matrix, group, at));
    }
}

static unsigned register_bits(const struct product *p, int matrix)
{
    return OB_MAX(bits_of(p->types[matrix]), 32);
}

static unsigned register_count(const struct product *p, int matrix)
{
    if (is_wmma(p) && matrix < C && !strcmp(p->types[matrix], "f16"))
        return 8;
    return elements_in_lane(p, matrix) * bits_of(p->types[matrix]) / register_bits(p, matrix);
}

static void write_registers(struct ob_buf *ptx, const struct product *p, int matrix)
{
    for (unsigned i = 0; i < register_count(p, matrix); i++)
        ob_buf_printf(ptx, "%s%c%u", i ? ", " : "{", 'a' + matrix, i);
    ob_buf_puts(ptx, "}");
}

static const char *layout_name(const struct product *p, int matrix)
{
    return p->layouts[matrix] == 'r' ? "row" : "col";
}

static void write_transfer(struct ob_buf *ptx, const struct product *p, int matrix)
{
    unsigned count = register_count(p, matrix), area = (unsigned)matrix * AREA;
    if (!is_wmma(p)) {
        ob_buf_printf(ptx, "mad.wide.u32 own, %%laneid, %u, at;\n", 4 * count);
        for (unsigned i = 0; i < count; i++)
            ob_buf_printf(
                ptx, matrix == D ? "st.b32 [own+%3$u], %1$c%2$u;\n" : "ld.b32 %c%u, [own+%u];\n",
                'a' + matrix, i, area + 4 * i);
        return;
    }
    ob_buf_printf(ptx, "wmma.%s.%c.sync.aligned.%s.%s.%s ", matrix == D ? "store" : "load",
                  'a' + matrix, layout_name(p, matrix), p->shape, p->types[matrix]);
    if (matrix == D)
        ob_buf_printf(ptx, "[at+%u], ", area);
    write_registers(ptx, p, matrix);
    if (matrix != D)
        ob_buf_printf(ptx, ", [at+%u]", area);
    ob_buf_printf(ptx, ", %u;\n", stride_of(p, matrix));
}

static void write_case(struct ob_buf *ptx, const struct product *p)
{
    ob_buf_printf(ptx, "{ .reg .b%u a<8>, b<8>, c<8>, d<8>;\n", register_bits(p, A));
    for (int matrix = A; matrix < D; matrix++)
        write_transfer(ptx, p, matrix);
    ob_buf_printf(ptx, "%s.sync.aligned.%s.%s.%s.%s", is_wmma(p) ? "wmma.mma" : "mma",
                  layout_name(p, A), layout_name(p, B), p->shape, p->types[D]);
    if (!is_wmma(p) || strcmp(p->types[A], "f16") != 0)
        ob_buf_printf(ptx, ".%s.%s", p->types[A], p->types[B]);
    ob_buf_printf(ptx, ".%s%s ", p->types[C], p->more);
    for (int i = 0; i < MATRICES; i++) {
        write_registers(ptx, p, (D + i) % MATRICES);
        ob_buf_puts(ptx, i < D ? ", " : ";\n");
    }
    write_transfer(ptx, p, D);
    ob_buf_printf(ptx, "} add.u64 at, at, %d;\n", MATRICES * AREA);
}

TEST(products_match_the_host)
{
    uint8_t(*areas)[MATRICES][AREA] = shared_zeros(OB_COUNT_OF(products) * sizeof(*areas));
    struct ob_buf ptx = {0};
    ob_buf_puts(&ptx, PTX_HEADER ".entry k(.param .u64 areas) {\n"
                                 ".reg .b64 at, own; ld.param.u64 at, [areas];\n");
    for (size_t i = 0; i < OB_COUNT_OF(products); i++) {
        write_case(&ptx, &products[i]);
        for (int matrix = A; matrix < D; matrix++)
            lay_out(&products[i], matrix, areas[i][matrix]);
    }
    ob_buf_puts(&ptx, "}");
    RUN(load_text(ob_buf_text(&ptx)), "k", LINE(1, LANES), &areas);
    ob_buf_fini(&ptx);

    size_t wrong = 0;
    for (size_t i = 0; i < OB_COUNT_OF(products); i++) {
        uint8_t expected[AREA] = {0};
        lay_out(&products[i], D, expected);
        if (memcmp(areas[i][D], expected, AREA) != 0) {
            print_error("case %zu, %s.%s, is wrong\n", i, products[i].opcode, products[i].shape);
            wrong++;
        }
    }
    assert_int_equal(wrong, 0);
}

/* Shared memory counts up in 16 bits. The lanes give its rows of eight in reverse. */
TEST(tiles_are_loaded_stored_and_transposed)
{
    CUmodule module = load_text(
        PTX_HEADER
        ".entry k(.param .u64 out) { .shared .align 16 .b8 rows[512];\n"
        ".reg .b32 r<8>, i, row; .reg .b64 at, generic; .reg .pred p; ld.param.u64 at, [out];\n"
        "mov.u32 i, %laneid; mad.wide.u32 at, i, 32, at;\n"
        "fill: mad.lo.u32 row, i, 2, rows; st.shared.u16 [row], i; add.u32 i, i, 32;\n"
        "setp.lt.u32 p, i, 256; @p bra fill; mad.lo.s32 row, %laneid, -16, rows+496;\n"
        "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {r0, r1, r2, r3}, [row];\n"
        "cvt.u64.u32 generic, row; cvta.shared.u64 generic, generic;\n"
        "ldmatrix.sync.aligned.m8n8.x2.trans.b16 {r4, r5}, [generic];\n"
        "movmatrix.sync.aligned.m8n8.trans.b16 r6, r2;\n"
        "stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [row], {r3};\n"
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r7}, [row];\n"
        "st.v4.b32 [at], {r0, r1, r2, r3}; st.v4.b32 [at+16], {r4, r5, r6, r7}; }");
    uint16_t(*out)[8][2] = shared_zeros(LANES * sizeof(*out));
    RUN(module, "k", LINE(1, LANES), &out);

    for (unsigned lane = 0; lane < LANES; lane++) {
        for (unsigned i = 0; i < 16; i++) {
            unsigned tile = i / 2 % 4, row = lane / 4, column = lane % 4 * 2 + i % 2;
            assert_int_equal(out[lane][i / 2][i % 2], i < 8 ? (31 - tile * 8 - row) * 8 + column
                                                            : (31 - tile * 8 - column) * 8 + row);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(products_match_the_host),
        DEVICE_TEST(tiles_are_loaded_stored_and_transposed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
