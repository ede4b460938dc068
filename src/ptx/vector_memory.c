/* How the Vector emitter writes loads, stores and atomics.
 *
 * An address of regular shape has a fast way, usually a few vector accesses, and a slow one that
 * visits the running lanes one by one. Any other address needs a gather or a scatter. */
#include "ptx/meaning.h"
#include "ptx/set.h"
#include "ptx/vector_emitter.h"

#include <inttypes.h>

#define SHORTEST_RUN 4
/* In elements. It is under a page, so if both ends are mapped then so is all between. */
#define WIDEST_SPAN 128
#define SMALLEST_PAGE 4096
#define CACHE_LINE 64
#define PREFETCH_DISTANCE 256

struct access {
    const struct ob_instruction *instruction;
    struct ob_shape address;
    bool is_shared;
    unsigned lanes, bits;
    int64_t size;        /* of an element */
    int64_t least, most; /* offset of any lane */
    bool is_aligned;     /* every offset is a whole number of elements */
};

static struct access describe(const struct ob_emitter *e, const struct ob_instruction *instruction)
{
    struct access a = {instruction, .is_shared = instruction->space == OB_SHARED,
                       .lanes = ob_emitter_lanes(e), .is_aligned = true};
    a.address = ob_emitter_shape(e, instruction->sources[0], a.is_shared ? 32 : 64);
    a.bits = ob_type_bits(instruction->type);
    a.size = a.bits / 8;
    for (unsigned lane = 0; a.address.kind == OB_REGULAR && lane < a.lanes; lane++) {
        int64_t offset = ob_shape_offset(&a.address, lane);
        a.least = OB_MIN(a.least, offset);
        a.most = OB_MAX(a.most, offset);
        a.is_aligned &= offset % a.size == 0;
    }
    return a;
}

/* Declares `at`: the instruction's offset, and if `has_scalar`, the address's scalar part. */
static void emit_base(struct ob_emitter *e, const struct access *a, bool has_scalar)
{
    ob_emit(e, "u64 at = %s%" PRIu64 "UL", a->is_shared ? "block->shared + " : "",
            (uint64_t)a->instruction->offset);
    if (has_scalar) {
        ob_emit(e, " + ");
        ob_emit_scalar(e, a->instruction->sources[0], a->is_shared ? OB_S32 : OB_U64);
    }
    ob_emit(e, "; ");
}

/* Declares `at` and the vector `a`, whose sum is each lane's address. */
static void emit_addresses(struct ob_emitter *e, const struct access *a)
{
    emit_base(e, a, false);
    ob_emit_source(e, 'a', a->instruction->sources[0], a->is_shared ? OB_S32 : OB_U64, true);
}

/* Declares `at` and `a`, and defines the function that gathers or scatters with them. */
static unsigned prepare_indexed(struct ob_emitter *e, const struct access *a)
{
    struct ob_value address = a->instruction->sources[0];
    uint64_t scale = e->scales[address.reg];
    if (scale) {
        emit_base(e, a, true);
        ob_emit(e, "vs32 a = ");
        ob_emit_index(e, address.reg);
        ob_emit(e, "; ");
    } else {
        emit_addresses(e, a);
    }
    const char *types = scale || a->is_shared ? "s32, u32" : "u64, u64";
    scale = OB_MAX(scale, 1);
    if (a->instruction->op == OB_OP_LOAD)
        return ob_define(e, "GATHER(@, u%u, %s, %" PRIu64 "UL)", a->bits, types, scale);
    return ob_define(e, "SCATTER(@, u%u, %s, %" PRIu64 "UL, d%u)", a->bits, types, scale,
                     ob_define(e, "STORE_SOME(@, u%u)", a->bits));
}

static bool has_stride(const struct access *a, unsigned first, unsigned count, int64_t stride)
{
    for (unsigned i = 1; i < count; i++)
        if (a->address.lanes[first + i] !=
            ob_low_bits(a->address.lanes[first] + i * (uint64_t)stride, a->address.bits))
            return false;
    return true;
}

/* The longest length of group such that each group of lanes points at consecutive elements or, if
 * that is allowed, at a single one. 0 if there is none. */
static unsigned run_length(const struct access *a, bool allows_repeats)
{
    for (unsigned length = a->lanes; length >= SHORTEST_RUN; length /= 2) {
        bool fits = true;
        for (unsigned first = 0; first < a->lanes; first += length)
            fits &= has_stride(a, first, length, a->size) ||
                    (allows_repeats && has_stride(a, first, length, 0));
        if (fits)
            return length;
    }
    return 0;
}

static bool spans_less_than(const struct access *a, int64_t bytes)
{
    return (uint64_t)a->most - (uint64_t)a->least < (uint64_t)bytes;
}

/* Idle lanes may touch shared memory near the running ones': only this block can see it. */
static bool may_touch_idle_lanes(const struct access *a)
{
    return a->is_shared && spans_less_than(a, OB_SHARED_MARGIN / 2);
}

static bool always_runs_whole(const struct ob_emitter *e, const struct access *a)
{
    return e->plan.blocks[e->block->index].is_full && !a->address.wrap;
}

/* Whether the access can take the fast way. Idle lanes may read the page that the others do. */
static void emit_fast_test(struct ob_emitter *e, const struct access *a)
{
    ob_emit(e, "LIKELY(!");
    ob_emit_wrapped(e, a->instruction->sources[0]);
    ob_emit(e, " & (m == WHOLE");
    if (a->instruction->op == OB_OP_LOAD && spans_less_than(a, SMALLEST_PAGE / 2))
        ob_emit(e, " | IS_IN_ONE_PAGE(at + %" PRIu64 "UL, %" PRId64 ")", (uint64_t)a->least,
                a->most - a->least + a->size);
    ob_emit(e, "))");
}

static unsigned define_byte_offsets(struct ob_emitter *e, const struct access *a)
{
    struct ob_shape wide = {.kind = OB_REGULAR, .bits = 64};
    for (unsigned lane = 0; lane < a->lanes; lane++)
        wide.lanes[lane] = (uint64_t)ob_shape_offset(&a->address, lane);
    return ob_define_offsets(e, &wide);
}

static void emit_slow_way(struct ob_emitter *e, const struct access *a)
{
    bool loads = a->instruction->op == OB_OP_LOAD;
    unsigned function = ob_define(e, "%s_SPREAD(@, u%u)", loads ? "LOAD" : "STORE", a->bits);
    ob_emit(e, loads ? "{ r = " : "{ vu%u c = b; ", a->bits);
    ob_emit(e, "d%u(at, &d%u, m, ", function, define_byte_offsets(e, a));
    ob_emit_wrapped(e, a->instruction->sources[0]);
    ob_emit(e, ", %" PRIu64 "UL%s); } ", a->address.wrap, loads ? "" : ", &c");
}

static void emit_run(struct ob_emitter *e, const struct access *a, unsigned length, int64_t offset)
{
    ob_emit(e, "RUN(u%u, %u, at + %" PRIu64 "UL)", a->bits, length, (uint64_t)offset);
}

static void emit_load_of_runs(struct ob_emitter *e, const struct access *a, unsigned length)
{
    ob_emit(e, "r = (vu%u)(", a->bits);
    for (unsigned first = 0; first < a->lanes; first += length) {
        int64_t offset = ob_shape_offset(&a->address, first);
        ob_emit(e, first ? ", " : "");
        if (has_stride(a, first, length, 0))
            ob_emit(e, "(u%ux%u)AT(u%u, at + %" PRIu64 "UL)", a->bits, length, a->bits,
                    (uint64_t)offset);
        else
            emit_run(e, a, length, offset);
    }
    ob_emit(e, "); ");
}

/* Two vectors, which may overlap, cover the span exactly. */
static void emit_load_of_span(struct ob_emitter *e, const struct access *a)
{
    int64_t count = (a->most - a->least) / a->size + 1, length = 2;
    while (2 * length < count)
        length *= 2;

    ob_emit(e, "r = __builtin_shufflevector(");
    emit_run(e, a, (unsigned)length, a->least);
    ob_emit(e, ", ");
    emit_run(e, a, (unsigned)length, a->least + (count - length) * a->size);
    for (unsigned lane = 0; lane < a->lanes; lane++) {
        int64_t index = (ob_shape_offset(&a->address, lane) - a->least) / a->size;
        ob_emit(e, ", %" PRId64, index < length ? index : index - count + 2 * length);
    }
    ob_emit(e, "); ");
}

/* What lies just after a warp's elements is for one of the next warps or blocks. The processor does
 * not foresee that when each warp follows many arrays or rows. Among gathers, which crowd the
 * nearest cache, it pays to ask again one warp before the elements are needed. */
static void emit_prefetch(struct ob_emitter *e, const struct access *a)
{
    if (a->instruction->space != OB_GLOBAL || !has_stride(a, 0, a->lanes, a->size))
        return;
    int64_t size = a->lanes * a->size;
    bool asks_again = e->gathered_in == e->block && size < PREFETCH_DISTANCE;
    for (int64_t offset = 0; offset < size; offset += CACHE_LINE) {
        if (asks_again)
            ob_emit(e, "PREFETCH(at + %" PRId64 "); ", offset + size);
        ob_emit(e, "PREFETCH(at + %" PRId64 "); ", offset + PREFETCH_DISTANCE);
    }
}

static void emit_regular_load(struct ob_emitter *e, const struct access *a)
{
    unsigned length = run_length(a, true);
    bool has_slow_way = !always_runs_whole(e, a) && !may_touch_idle_lanes(a);

    emit_base(e, a, true);
    emit_prefetch(e, a);
    ob_emit(e, "vu%u r; ", a->bits);
    if (has_slow_way) {
        ob_emit(e, "if (!");
        emit_fast_test(e, a);
        ob_emit(e, ") ");
        emit_slow_way(e, a);
        ob_emit(e, "else ");
    }
    if (length)
        emit_load_of_runs(e, a, length);
    else if (a->is_aligned && spans_less_than(a, WIDEST_SPAN * a->size * a->lanes / OB_LANES))
        emit_load_of_span(e, a);
    else
        ob_emit(e, "r = d%u(at); ",
                ob_define(e, "LOAD_APART(@, u%u, d%u)", a->bits, define_byte_offsets(e, a)));
}

void ob_emit_load(struct ob_emitter *e, const struct ob_instruction *load)
{
    struct access a = describe(e, load);
    bool is_scalar = ob_shape_is_uniform(&a.address) && !load->results[1];

    if (load->results[1]) {
        emit_addresses(e, &a);
        ob_emit(e, "vu64 second, r = load_pairs(at, CONVERT_LANES(a, vu64), m, &second); ");
        ob_emit_result(e, load->results[1], "second", OB_U64, true);
    } else if (is_scalar) {
        emit_base(e, &a, true);
        ob_emit(e, "u%u r = AT(u%u, at); ", a.bits, a.bits);
    } else if (a.address.kind == OB_REGULAR) {
        emit_regular_load(e, &a);
    } else {
        ob_emit(e, "vu%u r; d%u(at, &a, m, &r); ", a.bits, prepare_indexed(e, &a));
        if (!a.is_shared)
            e->gathered_in = e->block;
    }
    ob_emit_result(e, load->results[0], "r", load->type, !is_scalar);
}

static void emit_store_of_runs(struct ob_emitter *e, const struct access *a, unsigned length)
{
    for (unsigned first = 0; first < a->lanes; first += length) {
        emit_run(e, a, length, ob_shape_offset(&a->address, first));
        ob_emit(e, " = __builtin_shufflevector(b, b");
        for (unsigned i = 0; i < length; i++)
            ob_emit(e, ", %u", first + i);
        ob_emit(e, "); ");
    }
}

/* If the store is a part of one like st.v4, whose lanes leave no gaps: the first part. */
static const struct ob_instruction *find_woven_store(const struct ob_emitter *e,
                                                     const struct access *a)
{
    const struct ob_instruction *first = a->instruction, *start = e->block->instructions;
    while (!first->extent && first > start && first[-1].op == OB_OP_STORE)
        first--;
    int64_t parts = first->extent / a->size;
    if ((parts != 2 && parts != 4) || first->is_strong || first->type != a->instruction->type ||
        a->instruction - first >= parts)
        return NULL;
    return has_stride(a, 0, a->lanes, first->extent) ? first : NULL;
}

static void emit_woven_store(struct ob_emitter *e, const struct access *a)
{
    unsigned parts = a->instruction->extent / (unsigned)a->size;
    ob_emit(e, "d%u(at", ob_define(e, "STORE_WOVEN_%u(@, u%u)", parts, a->bits));
    for (unsigned i = 0; i < parts; i++) {
        ob_emit(e, ", ");
        ob_emit_vector(e, a->instruction[i].sources[1], a->instruction->type);
    }
    ob_emit(e, "); ");
}

static void emit_whole_store(struct ob_emitter *e, const struct access *a)
{
    const struct ob_instruction *woven = find_woven_store(e, a);
    unsigned length = run_length(a, false);
    if (length)
        emit_store_of_runs(e, a, length);
    else if (!woven)
        ob_emit(e, "{ vu%u c = b; d%u(at, &c); } ", a->bits,
                ob_define(e, "STORE_APART(@, u%u, d%u)", a->bits, define_byte_offsets(e, a)));
    else if (woven == a->instruction)
        emit_woven_store(e, a);
}

static void emit_regular_store(struct ob_emitter *e, const struct access *a)
{
    bool is_one_run = has_stride(a, 0, a->lanes, a->size);
    emit_base(e, a, true);
    emit_prefetch(e, a);
    if (always_runs_whole(e, a)) {
        emit_whole_store(e, a);
        return;
    }
    if (is_one_run && may_touch_idle_lanes(a)) {
        ob_emit(e, "RUN(u%u, WARP, at) = BLEND(vs%u, m, b, RUN(u%u, WARP, at)); ", a->bits, a->bits,
                a->bits);
        return;
    }
    ob_emit(e, "if (");
    emit_fast_test(e, a);
    ob_emit(e, ") { ");
    emit_whole_store(e, a);
    ob_emit(e, "} else ");
    if (is_one_run) {
        ob_emit(e, "if (!");
        ob_emit_wrapped(e, a->instruction->sources[0]);
        ob_emit(e, ") { vu%u c = b; d%u(at, m, &c); } else ", a->bits,
                ob_define(e, "STORE_SOME(@, u%u)", a->bits));
    }
    emit_slow_way(e, a);
}

void ob_emit_store(struct ob_emitter *e, const struct ob_instruction *store)
{
    struct access a = describe(e, store);
    bool is_pair = store->source_count == 3,
         has_one_place = ob_shape_is_uniform(&a.address) && !is_pair;
    bool is_scalar = has_one_place && ob_emitter_is_uniform(e, store->sources[1]);

    ob_emit_source(e, 'b', store->sources[1], store->type, !is_scalar);
    if (is_pair) {
        ob_emit_source(e, 'c', store->sources[2], store->type, true);
        emit_addresses(e, &a);
        ob_emit(e, "store_pairs(at, CONVERT_LANES(a, vu64), m, b, c); ");
    } else if (has_one_place) {
        emit_base(e, &a, true);
        ob_emit(e, "AT(u%u, at) = %s; ", a.bits, is_scalar ? "b" : "b[__builtin_ctz(m)]");
    } else if (a.address.kind == OB_REGULAR) {
        emit_regular_store(e, &a);
    } else {
        ob_emit(e, "d%u(at, &a, m, &b); ", prepare_indexed(e, &a));
    }
}

void ob_emit_atomic(struct ob_emitter *e, const struct ob_instruction *atomic)
{
    struct access a = describe(e, atomic);
    enum ob_type type = ob_meaning_type(atomic, 0);
    bool has_one_place = !a.is_shared && ob_shape_is_uniform(&a.address);

    ob_define_begin(e);
    ob_emit(e, "%s(@, %s, u%u, %d, ",
            a.is_shared     ? "SHARED_ATOMIC"
            : has_one_place ? "COMBINED_ATOMIC"
                            : "GLOBAL_ATOMIC",
            ob_type_c_name(type), a.bits, ob_set_has(e->kernel->read, atomic->results[0]));
    ob_meaning_expand(atomic, false, e->out);
    ob_emit(e, ")");
    unsigned function = ob_define_end(e);

    if (has_one_place)
        emit_base(e, &a, true);
    else
        emit_addresses(e, &a);
    for (unsigned i = 1; i < atomic->source_count; i++)
        ob_emit_source(e, (char)('a' + i), atomic->sources[i], type, true);
    ob_emit(e, "v%s r = d%u(at, %sm, &b, &%c); ", ob_type_c_name(type), function,
            has_one_place ? "" : "&a, ", 'a' + atomic->source_count - 1);
    ob_emit_result(e, atomic->results[0], "r", type, true);
}
