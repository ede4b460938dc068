/* D = A * B + C, by mma and wmma.mma. See fragment.h.
 *
 * Each lane sums its own elements of D, and fetches their lines of A and B from other lanes. That
 * is a loop, with one register of each line at each turn: a tuned kernel has dozens of products,
 * and unrolled they would take minutes to compile. */
#include "ptx/fragment.h"

#include <string.h>

#define MAX_SUMS 8
#define MAX_LINES 8
#define TF32_BITS 0xffffe000U

struct product {
    struct ob_fragment a, b, c, d;
    struct ob_value a_words[OB_MAX_FRAGMENT], b_words[OB_MAX_FRAGMENT], c_words[OB_MAX_FRAGMENT];
    enum ob_type type;           /* of the arithmetic */
    struct ob_instruction fused; /* for floats */
    const char *bitwise;         /* what takes the place of multiplying single bits */
    bool saturates;
    uint32_t sums[MAX_SUMS], turn; /* registers */
    unsigned sum_count;
    struct ob_block *loop;
};

static enum ob_type half_type(const struct ob_format *format)
{
    return ob_type_named(format->name);
}

/* Single bits stay together, as one element. */
static struct ob_value element_of(struct ob_lowering *l, const struct ob_format *format,
                                  struct ob_value word, unsigned index)
{
    unsigned bits = format->bits, first = index * bits;
    if (bits == 16)
        return ob_half_widen(l, ob_build_extract(l, word, 32, first, 16), half_type(format),
                             OB_F32);
    if (bits == 4 || bits == 8)
        return OB_COMPUTE(l, "bfe", format->arithmetic, word, ob_constant(first),
                          ob_constant(bits));
    if (!strcmp(format->name, "tf32"))
        return OB_COMPUTE(l, "and", OB_U32, word, ob_constant(TF32_BITS));
    return word;
}

static struct ob_value element_of_c(struct ob_lowering *l, const struct product *p, unsigned index)
{
    unsigned per_register = p->c.per_register;
    return element_of(l, p->c.format, p->c_words[index / per_register], index % per_register);
}

static void accumulate(struct ob_lowering *l, const struct product *p, unsigned index,
                       struct ob_value a, struct ob_value b)
{
    struct ob_value sum = ob_register(p->sums[index]);
    if (ob_type_is_float(p->type))
        sum = OB_APPLY(l, p->fused, a, b, sum);
    else if (p->bitwise)
        sum = OB_COMPUTE(l, "add", OB_U32, sum,
                         OB_COMPUTE(l, "popc", OB_U32, OB_COMPUTE(l, p->bitwise, OB_U32, a, b)));
    else
        sum = OB_COMPUTE(l, "add", OB_U32, sum, OB_COMPUTE(l, "mul.lo", OB_U32, a, b));
    ob_build_assign(l, p->sums[index], sum);
}

static void start_sum(struct ob_lowering *l, struct product *p, struct ob_value value)
{
    uint32_t sum = ob_build_register(l, ob_type_bits(p->type));
    ob_build_assign(l, sum, value);
    p->sums[p->sum_count++] = sum;
}

static struct ob_value begin_loop(struct ob_lowering *l, struct product *p)
{
    p->turn = ob_build_register(l, 32);
    p->loop = ob_build_block(l);
    p->loop->is_routine = true;
    ob_build_assign(l, p->turn, ob_constant(0));
    ob_build_jump(l, p->loop, p->loop);
    return ob_register(p->turn);
}

static void end_loop(struct ob_lowering *l, const struct product *p, unsigned turns)
{
    struct ob_value turn = ob_register(p->turn);
    ob_build_assign(l, p->turn, OB_COMPUTE(l, "add", OB_U32, turn, ob_constant(1)));
    ob_build_branch(l, OB_COMPUTE(l, "setp.lo", OB_U32, turn, ob_constant(turns)), p->loop,
                    ob_build_block(l));
}

/* This lane's register of the band's tile that the loop has come to. */
static struct ob_value current_word(struct ob_lowering *l, const struct ob_fragment *f,
                                    const struct ob_value *words, unsigned band,
                                    struct ob_value turn)
{
    struct ob_value word = words[ob_fragment_tile(f, band, 0)];
    for (unsigned depth = 1; depth < f->depth; depth++) {
        struct ob_value has_come =
            OB_COMPUTE(l, "setp.hs", OB_U32, turn, ob_constant((uint64_t)depth * OB_QUAD));
        word =
            OB_COMPUTE(l, "selp", f->type, words[ob_fragment_tile(f, band, depth)], word, has_come);
    }
    return word;
}

/* `rows` has a register for each band of A, and `columns` two for each of B. */
static void add_products(struct ob_lowering *l, const struct product *p,
                         const struct ob_value *rows, const struct ob_value *columns)
{
    for (unsigned i = 0; i < (p->bitwise ? 1 : p->a.per_register); i++) {
        struct ob_value from_a[MAX_LINES];
        for (unsigned band = 0; band < p->a.bands; band++)
            from_a[band] = element_of(l, p->a.format, rows[band], i);
        for (unsigned column = 0; column < 2 * p->b.bands; column++) {
            struct ob_value from_b = element_of(l, p->b.format, columns[column], i);
            for (unsigned band = 0; band < p->a.bands; band++)
                accumulate(l, p, 2 * ob_fragment_tile(&p->d, band, column / 2) + column % 2,
                           from_a[band], from_b);
        }
    }
}

static void multiply_tiles(struct ob_lowering *l, struct product *p)
{
    struct ob_value rows[MAX_LINES] = {{0}}, columns[MAX_LINES] = {{0}};
    for (unsigned i = 0; i < p->c.count * p->c.per_register; i++)
        start_sum(l, p, p->saturates ? ob_constant(0) : element_of_c(l, p, i));

    struct ob_value turn = begin_loop(l, p);
    struct ob_value member = OB_COMPUTE(l, "and", OB_U32, turn, ob_constant(OB_QUAD - 1));
    struct ob_value with_row = ob_build_scale(l, ob_lane_bits(l, 2, 3), OB_QUAD, member);
    struct ob_value with_column[2] = {
        ob_build_scale(l, ob_lane_bits(l, 0, 2), 2 * OB_QUAD, member)};
    with_column[1] = OB_COMPUTE(l, "add", OB_U32, with_column[0], ob_constant(OB_QUAD));

    for (unsigned band = 0; band < p->a.bands; band++)
        rows[band] =
            ob_from_lane(l, current_word(l, &p->a, p->a_words, band, turn), p->a.type, with_row);
    for (unsigned band = 0; band < p->b.bands; band++) {
        struct ob_value word = current_word(l, &p->b, p->b_words, band, turn);
        for (unsigned i = 0; i < 2; i++)
            columns[2 * band + i] = ob_from_lane(l, word, p->b.type, with_column[i]);
    }
    add_products(l, p, rows, columns);
    end_loop(l, p, p->a.depth * OB_QUAD);
}

/* mma.m8n8k4 on halves is four products, each by two quads that are 16 lanes apart. A lane has four
 * halves of A and of B, in two registers. This gives the one at `place` in that lane of a pair of
 * quads, numbered from 0 to 7. */
static struct ob_value half_from_pair(struct ob_lowering *l, const struct ob_value *words,
                                      struct ob_value member, struct ob_value place)
{
    struct ob_value is_upper = OB_COMPUTE(l, "and", OB_U32, member, ob_constant(OB_QUAD));
    struct ob_value lane = ob_build_scale(l, is_upper, 16 / OB_QUAD - 1, member);
    lane = ob_build_scale(l, ob_lane_bits(l, 2, 2), OB_QUAD, lane);

    struct ob_value low = ob_from_lane(l, words[0], OB_U32, lane);
    struct ob_value high = ob_from_lane(l, words[1], OB_U32, lane);
    struct ob_value bytes = ob_build_scale(l, place, 0x22, ob_constant(0x10));
    struct ob_value half = OB_COMPUTE(l, "prmt", OB_U32, low, high, bytes);
    return ob_half_widen(l, ob_build_extract(l, half, 32, 0, 16), OB_F16, OB_F32);
}

/* Element k of a line. A lane has either one line, or one element of each of its quad's four. */
static struct ob_value line_element(struct ob_lowering *l, const struct ob_value *words,
                                    bool has_lines, struct ob_value line, struct ob_value k)
{
    if (has_lines)
        return half_from_pair(l, words, line, k);
    struct ob_value quad = OB_COMPUTE(l, "and", OB_U32, line, ob_constant(OB_QUAD));
    struct ob_value place = OB_COMPUTE(l, "and", OB_U32, line, ob_constant(OB_QUAD - 1));
    return half_from_pair(l, words, OB_COMPUTE(l, "add", OB_U32, quad, k), place);
}

/* Of the number of a sum, these bits go to its row, and the others to its column. A lane has a row
 * of halves, or parts of two rows of floats. */
static unsigned row_bits_of_sum(const struct product *p)
{
    return p->d.format->bits == 32 ? 2 : 0;
}

/* The first row or column that this lane sums, plus `more`. */
static struct ob_value own_line(struct ob_lowering *l, const struct product *p, bool is_row,
                                unsigned more)
{
    struct ob_value line = ob_constant(more);
    unsigned lane_bits = is_row ? 3 & ~row_bits_of_sum(p) : row_bits_of_sum(p);
    if (is_row)
        line = ob_build_scale(l, ob_lane_bits(l, 4, 1), OB_QUAD, line);
    return OB_COMPUTE(l, "add", OB_U32, line,
                      OB_COMPUTE(l, "and", OB_U32, ob_lane_bits(l, 0, 2), ob_constant(lane_bits)));
}

static void multiply_in_pairs(struct ob_lowering *l, struct product *p, const bool by_rows[2])
{
    unsigned row_bits = row_bits_of_sum(p);
    struct ob_value rows[MAX_SUMS], columns[MAX_SUMS];
    for (unsigned i = 0; i < MAX_SUMS; i++)
        start_sum(l, p,
                  p->c.format == p->d.format
                      ? element_of_c(l, p, i)
                      : half_from_pair(l, &p->c_words[i < 4 ? 0 : 2], own_line(l, p, true, i & 2),
                                       own_line(l, p, false, i & 1)));

    struct ob_value k = begin_loop(l, p);
    for (unsigned i = 0; i < MAX_SUMS; i++) {
        unsigned row = i & row_bits, column = i & ~row_bits;
        if (row == i)
            rows[i] = line_element(l, p->a_words, by_rows[0], own_line(l, p, true, i), k);
        if (column == i)
            columns[i] = line_element(l, p->b_words, !by_rows[1], own_line(l, p, false, i), k);
        accumulate(l, p, i, rows[row], columns[column]);
    }
    end_loop(l, p, OB_QUAD);
}

static void write_sums(struct ob_lowering *l, const struct product *p)
{
    const struct ob_format *format = p->d.format;
    struct ob_value words[OB_MAX_FRAGMENT] = {{0}};
    for (unsigned i = 0; i < p->sum_count; i++) {
        struct ob_value sum = ob_register(p->sums[i]), *word = &words[i / p->d.per_register];
        if (p->saturates)
            sum = OB_COMPUTE(l, "add.sat", OB_S32, sum, p->c_words[i]);
        if (format->bits == 16)
            sum = ob_half_narrow(l, sum, OB_F32, half_type(format), OB_TO_NEAREST);
        *word = ob_build_insert(l, *word, ob_type_bits(p->d.type), sum,
                                i % p->d.per_register * format->bits, format->bits);
    }
    ob_fragment_write(l, &p->d, words);
}

/* The types are those of D, A, B and C. For halves, wmma names only D's and C's. */
static void check_formats(struct ob_lowering *l, struct ob_matrix_form *form)
{
    static const struct ob_format half = {"f16", 16, OB_F32};
    const struct ob_format **f = form->formats;
    if (form->format_count == 2 && !strcmp(l->opcode, "wmma")) {
        f[3] = f[1];
        f[1] = f[2] = &half;
    }
    if (!f[3] || form->layout_count != 2 || f[1]->bits != f[2]->bits || f[0]->bits < f[1]->bits)
        ob_lower_refuse(l);

    bool is_float = ob_type_is_float(f[0]->arithmetic);
    for (unsigned i = 1; i < 4; i++)
        if (is_float ? f[i]->arithmetic != f[0]->arithmetic : ob_type_is_float(f[i]->arithmetic))
            ob_lower_refuse(l);
}

static void take_arithmetic(struct ob_lowering *l, struct product *p)
{
    p->type = p->d.format->arithmetic;
    if (ob_type_is_float(p->type)) {
        enum ob_rounding rounding = ob_take_rounding(l);
        p->fused = ob_build_meaning(l, rounding ? "fma._directed" : "fma", p->type);
        p->fused.rounding = rounding;
    } else if (p->a.format->bits > 1) {
        p->saturates = ob_take(l, "satfinite");
    } else if (ob_take(l, "popc")) {
        p->bitwise = ob_take(l, "and") ? "and" : ob_take(l, "xor") ? "xor" : NULL;
    }
    if (p->a.format->bits == 1 && !p->bitwise)
        ob_lower_refuse(l);
    ob_lower_check_modifiers(l);
}

void ob_lower_matrix_product(struct ob_lowering *l)
{
    struct ob_matrix_form form = ob_take_matrix_form(l);
    check_formats(l, &form);
    bool is_mma = !strcmp(l->opcode, "mma");
    bool is_paired = is_mma && form.m == 8 && form.n == 8 && form.k == 4 &&
                     !strcmp(form.formats[1]->name, "f16");
    /* Its registers are as many as for these shapes. */
    struct ob_matrix_form factors = is_paired ? (struct ob_matrix_form){8, 8, .k = 16} : form;
    struct ob_matrix_form sums = is_paired ? (struct ob_matrix_form){16, .n = 16} : form;
    struct product p = {
        .d = ob_fragment_of(l, &sums, OB_MATRIX_C, form.formats[0]),
        .a = ob_fragment_of(l, &factors, OB_MATRIX_A, form.formats[1]),
        .b = ob_fragment_of(l, &factors, OB_MATRIX_B, form.formats[2]),
        .c = ob_fragment_of(l, &sums, OB_MATRIX_C, form.formats[3]),
    };
    if (is_paired ? p.c.format->bits > p.d.format->bits
                  : is_mma && (!form.by_rows[0] || form.by_rows[1]))
        ob_lower_refuse(l);
    take_arithmetic(l, &p);

    ob_expect_operands(l, 4);
    ob_begin_meeting(l);
    ob_fragment_read(l, &p.a, 1, p.a_words);
    ob_fragment_read(l, &p.b, 2, p.b_words);
    ob_fragment_read(l, &p.c, 3, p.c_words);
    if (is_paired)
        multiply_in_pairs(l, &p, form.by_rows);
    else
        multiply_tiles(l, &p);
    write_sums(l, &p);
}
