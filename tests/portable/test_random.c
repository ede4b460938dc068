/* Seeded random kernels, against an interpreter that runs one thread at a time.
 *
 * A kernel is a few phases with barriers between them, and a phase is blocks that branch anywhere
 * within it. Most values derive from thread indices and constants, so that many are regular and
 * some wrap around. One kernel in four also makes calls, which recurse through a table of function
 * pointers, and lets its warps vote. In some others, lanes wait at random places for their whole
 * warp, which changes no result but ends lockstep. OUTBOARD_PTX_EMITTER says which emitter is
 * tried.
 *
 * Usage: test_portable_random [FIRST_SEED [COUNT]] */
#include "base/buf.h"
#include "portable/harness.h"

#include <inttypes.h>
#include <stdlib.h>

enum { PHASES = 3, BLOCKS = 7, STEPS = 7, GRID = 3, TABLE = 4096, MAX_THREADS = 128 };
/* The registers that every kernel starts with. Those from VARIABLE on are assigned again. */
enum { X, Y, LANE, BLOCK, INDEX, VARIABLE, FUEL = VARIABLE + 5, FIXED_REGISTERS };
enum { MAX_REGISTERS = FIXED_REGISTERS + PHASES * BLOCKS * STEPS };

enum op {
    ADD,
    SUB,
    MUL,
    AND,
    OR,
    XOR,
    SHL,
    SHR,
    SAR,
    MIN,
    MOVE,
    WIDEN,
    WIDEN_SIGNED,
    LOAD,
    CALL,
    OPS
};
enum ending { FALL, SKIP, REPEAT, EXIT };

struct operand {
    bool is_constant;
    uint32_t number;
};

struct step {
    enum op op;
    uint32_t result;
    struct operand a, b;
};

struct block {
    struct step steps[STEPS];
    enum ending ending; /* taken if a < b, as signed numbers */
    struct operand a, b;
    unsigned target;
    bool waits_for_warp; /* in the middle */
};

struct program {
    struct block blocks[PHASES][BLOCKS];
    unsigned size[2];
    bool is_elaborate;
};

struct thread {
    uint64_t hash;
    uint32_t registers[MAX_REGISTERS], sum;
    bool has_exited;
};

static uint64_t first_seed = 1, seed_count = 6;

static struct operand pick_constant(uint64_t *seed)
{
    static const uint32_t constants[] = {1,   2,   3,    4,          5,          8,         15,
                                         16,  31,  32,   33,         64,         100,       -1U,
                                         -2U, -7U, -32U, 0x7ffffff0, 0x80000000, 0x80000009};
    return (struct operand){true, constants[random_below(seed, OB_COUNT_OF(constants))]};
}

/* One of the fixed registers, or one that this block has set. */
static struct operand pick_register(uint64_t *seed, uint32_t first_own, uint32_t end_own)
{
    if (first_own < end_own && random_below(seed, 3))
        return (struct operand){false, first_own + random_below(seed, end_own - first_own)};
    return (struct operand){false, random_below(seed, FUEL)};
}

static struct block pick_block(uint64_t *seed, unsigned index, uint32_t *registers)
{
    struct block block = {0};
    uint32_t first = *registers;
    for (struct step *step = block.steps; step < block.steps + STEPS; step++) {
        step->op = random_below(seed, 4) ? random_below(seed, CALL) : ADD;
        step->a = pick_register(seed, first, *registers);
        step->b =
            random_below(seed, 4) ? pick_constant(seed) : pick_register(seed, first, *registers);
        if (step->op >= WIDEN || random_below(seed, 8))
            step->result = (*registers)++;
        else
            step->result = VARIABLE + random_below(seed, FUEL - VARIABLE);
        if (step->result < FUEL && random_below(seed, 3))
            *step = (struct step){ADD, step->result, {false, step->result}, pick_constant(seed)};
    }
    block.ending = random_below(seed, 12) ? random_below(seed, EXIT) : EXIT;
    block.a = pick_register(seed, first, *registers);
    block.b = random_below(seed, 2) ? pick_constant(seed) : pick_register(seed, first, *registers);
    block.target = block.ending == REPEAT ? random_below(seed, index + 1)
                                          : index + 1 + random_below(seed, BLOCKS - index);
    return block;
}

static bool enters_loop_sideways(const struct block *blocks, unsigned from)
{
    for (unsigned last = 0; last < BLOCKS; last++) {
        unsigned head = blocks[last].target, to = blocks[from].target;
        if (blocks[last].ending == REPEAT && (from < head || from > last) && to > head &&
            to <= last)
            return true;
    }
    return false;
}

/* Leaves what the Direct emitter takes: no thread misses a barrier, and loops have one entry. */
static void tame(struct block *blocks)
{
    for (unsigned i = 0; i < BLOCKS; i++)
        if (blocks[i].ending == EXIT || enters_loop_sideways(blocks, i))
            blocks[i].ending = FALL;
}

static struct program pick_program(uint64_t seed)
{
    static const unsigned sizes[][2] = {{64, 1}, {16, 8}, {50, 1}, {32, 3}, {7, 9}, {128, 1}};
    struct program program = {.size = {sizes[seed % 6][0], sizes[seed % 6][1]},
                              .is_elaborate = seed % 4 == 2};
    uint32_t registers = FIXED_REGISTERS;
    bool is_tame = seed % 5 >= 3, waits = seed % 5 <= 1 && !program.is_elaborate;
    for (unsigned phase = 0; phase < PHASES; phase++) {
        for (unsigned i = 0; i < BLOCKS; i++)
            program.blocks[phase][i] = pick_block(&seed, i, &registers);
        if (is_tame)
            tame(program.blocks[phase]);
    }
    for (unsigned phase = 0; phase < PHASES && program.is_elaborate; phase++)
        program.blocks[phase][random_below(&seed, BLOCKS)].steps[random_below(&seed, STEPS)].op =
            CALL;
    for (unsigned phase = 0; phase < PHASES && waits; phase++)
        program.blocks[phase][random_below(&seed, BLOCKS)].waits_for_warp = true;
    return program;
}

/* The low bit of n chooses the function. */
#define FUNCTION(name, operation)                                                               \
    ".func (.reg .b32 r) " name "(.reg .b32 n) { .reg .b32 m; .reg .pred p;\n"                  \
    "mov.u32 r, 3; setp.eq.u32 p, n, 0; @p ret; shr.u32 m, n, 1;" CALL_WITH("m", "r") operation \
        " r, r, n; }\n"
#define CALL_WITH(argument, result)                                                            \
    "{ .reg .b32 i; .reg .b64 f; and.b32 i, " argument ", 1; mad.wide.u32 f, i, 8, functions;" \
    " ld.global.u64 f, [f]; call (" result "), f, (" argument "), any; }"

static const char functions[] =
    ".func (.reg .b32 r) even(.reg .b32 n); .func (.reg .b32 r) odd(.reg .b32 n);\n"
    ".global .u64 functions[2] = {even, odd};\n" FUNCTION("even", "add.u32")
        FUNCTION("odd", "mul.lo.u32");

static uint32_t call(uint32_t n)
{
    return !n ? 3 : n % 2 ? call(n / 2) * n : call(n / 2) + n;
}

static void write_operand(struct ob_buf *ptx, struct operand operand)
{
    ob_buf_printf(ptx, operand.is_constant ? ", %u" : ", r%u", operand.number);
}

static void write_step(struct ob_buf *ptx, const struct step *step)
{
    static const char *const names[] = {"add.u32", "sub.u32", "mul.lo.u32", "and.b32",
                                        "or.b32",  "xor.b32", "shl.b32",    "shr.u32",
                                        "shr.s32", "min.s32", "mov.u32"};
    uint32_t result = step->result, a = step->a.number;
    if (step->op == CALL) {
        ob_buf_printf(ptx, "mov.u32 t, r%u;" CALL_WITH("t", "r%u"), a, result);
    } else if (step->op == LOAD) {
        ob_buf_printf(
            ptx,
            "{ .reg .b32 i; .reg .b64 at; and.b32 i, r%u, %d; mad.wide.u32 at, i, 4, table;"
            " ld.global.u32 r%u, [at]; }",
            a, TABLE - 1, result);
    } else if (step->op >= WIDEN) {
        ob_buf_printf(
            ptx,
            "{ .reg .b64 w, x; mul.wide.%c32 w, r%u, 3; add.u64 x, w, 5; xor.b64 hash, hash, x;"
            " cvt.u32.u64 r%u, x; }",
            step->op == WIDEN ? 'u' : 's', a, result);
    } else {
        ob_buf_printf(ptx, "%s r%u, r%u", names[step->op], result, a);
        if (step->op != MOVE)
            write_operand(ptx, step->b);
        ob_buf_puts(ptx, ";");
    }
    ob_buf_printf(ptx, " mad.lo.u32 sum, sum, 33, r%u;\n", result);
}

static void write_block(struct ob_buf *ptx, const struct block *block, unsigned phase)
{
    for (unsigned i = 0; i < STEPS; i++) {
        write_step(ptx, &block->steps[i]);
        if (block->waits_for_warp && i == STEPS / 2)
            ob_buf_puts(ptx, "bar.warp.sync -1;");
    }
    ob_buf_printf(ptx, "{ .reg .pred p, q; setp.lt.s32 p, r%u", block->a.number);
    write_operand(ptx, block->b);
    if (block->ending == REPEAT)
        ob_buf_printf(ptx, "; sub.u32 r%d, r%d, 1; setp.gt.and.s32 q, r%d, 0, p; @q bra L%u_%u",
                      FUEL, FUEL, FUEL, phase, block->target);
    else if (block->ending == SKIP)
        ob_buf_printf(ptx, "; @p bra L%u_%u", phase, block->target);
    else if (block->ending == EXIT)
        ob_buf_puts(ptx, "; @p ret");
    ob_buf_puts(ptx, "; }\n");
}

static CUmodule load_program(const struct program *program)
{
    static const char vote[] = "{ .reg .pred p; .reg .b32 ayes; setp.lt.s32 p, sum, 0;"
                               " vote.sync.ballot.b32 ayes, p, -1; add.u32 sum, sum, ayes; }";
    struct ob_buf ptx = {0};
    ob_buf_printf(
        &ptx,
        PTX_HEADER
        "%s.entry k(.param .u64 in, .param .u64 out) {\n"
        ".reg .b32 r<%d>, t, own, other, sum, got; .reg .b64 table, to, hash, wide;\n"
        ".shared .align 4 .b32 posts[%d]; ld.param.u64 table, [in];\n"
        "mov.u32 r0, %%tid.x; mov.u32 r1, %%tid.y; mov.u32 r2, %%laneid; mov.u32 r3, %%ctaid.x;\n"
        "mad.lo.u32 t, r1, %%ntid.x, r0; mad.lo.u32 r4, r3, %u, t;\n"
        "{ .reg .b64 base; ld.param.u64 base, [out]; mad.wide.u32 to, r4, 8, base; }\n"
        "mad.lo.u32 own, t, 4, posts; mad.lo.u32 other, r0, 4, posts;\n"
        "mov.u32 sum, 0; mov.u64 hash, 0; st.shared.u32 [own], 0;\n",
        functions, MAX_REGISTERS, MAX_THREADS, program->size[0] * program->size[1]);
    for (unsigned i = VARIABLE; i < FUEL; i++)
        ob_buf_printf(&ptx, "mov.u32 r%u, r%u;\n", i, i - VARIABLE);

    for (unsigned phase = 0; phase < PHASES; phase++) {
        ob_buf_printf(&ptx, "mov.u32 r%d, 9;\n", FUEL);
        for (unsigned i = 0; i < BLOCKS; i++) {
            ob_buf_printf(&ptx, "L%u_%u:\n", phase, i);
            write_block(&ptx, &program->blocks[phase][i], phase);
        }
        ob_buf_printf(
            &ptx,
            "L%u_%d: %s st.shared.u32 [own], sum; bar.sync 0; ld.shared.u32 got, [other];\n"
            "bar.sync 0; mad.wide.u32 wide, sum, 7, hash; mad.wide.u32 hash, got, 3, wide;\n"
            "st.global.u64 [to], hash;\n",
            phase, BLOCKS, program->is_elaborate ? vote : "");
    }
    ob_buf_puts(&ptx, "}");
    CUmodule module = load_text(ob_buf_text(&ptx));
    ob_buf_fini(&ptx);
    return module;
}

static uint32_t value_of(const struct thread *thread, struct operand operand)
{
    return operand.is_constant ? operand.number : thread->registers[operand.number];
}

static uint32_t evaluate(const struct step *step, struct thread *thread, const uint32_t *table)
{
    uint32_t a = value_of(thread, step->a), b = value_of(thread, step->b);
    uint64_t wide = (step->op == WIDEN ? a : (uint64_t)(int32_t)a) * 3 + 5;
    const uint32_t results[OPS] = {a + b,
                                   a - b,
                                   a * b,
                                   a & b,
                                   a | b,
                                   a ^ b,
                                   b < 32 ? a << b : 0,
                                   b < 32 ? a >> b : 0,
                                   (int32_t)a >> OB_MIN(b, 31),
                                   (int32_t)a < (int32_t)b ? a : b,
                                   a,
                                   wide,
                                   wide,
                                   table[a % TABLE],
                                   call(a)};
    if (step->op == WIDEN || step->op == WIDEN_SIGNED)
        thread->hash ^= wide;
    return results[step->op];
}

static void interpret_phase(const struct block *blocks, struct thread *thread,
                            const uint32_t *table)
{
    thread->registers[FUEL] = 9;
    for (unsigned at = 0; at < BLOCKS && !thread->has_exited;) {
        const struct block *block = &blocks[at++];
        for (const struct step *step = block->steps; step < block->steps + STEPS; step++) {
            thread->registers[step->result] = evaluate(step, thread, table);
            thread->sum = thread->sum * 33 + thread->registers[step->result];
        }
        bool holds = (int32_t)value_of(thread, block->a) < (int32_t)value_of(thread, block->b);
        if (block->ending == REPEAT)
            holds &= (int32_t)--thread->registers[FUEL] > 0;
        if (holds && (block->ending == SKIP || block->ending == REPEAT))
            at = block->target;
        thread->has_exited = holds && block->ending == EXIT;
    }
}

static void interpret(const struct program *program, uint32_t block, const uint32_t *table,
                      uint64_t *out)
{
    static struct thread threads[MAX_THREADS];
    uint32_t posts[MAX_THREADS] = {0}, width = program->size[0], count = width * program->size[1];

    for (uint32_t t = 0; t < count; t++) {
        threads[t] =
            (struct thread){.registers = {t % width, t / width, t % 32, block, block * count + t}};
        memcpy(&threads[t].registers[VARIABLE], threads[t].registers, VARIABLE * sizeof(uint32_t));
    }
    for (unsigned phase = 0; phase < PHASES; phase++) {
        uint32_t ayes[MAX_THREADS / 32] = {0};
        for (uint32_t t = 0; t < count; t++) {
            interpret_phase(program->blocks[phase], &threads[t], table);
            if (program->is_elaborate && !threads[t].has_exited)
                ayes[t / 32] |= threads[t].sum >> 31 << t % 32;
        }
        for (uint32_t t = 0; t < count; t++) {
            threads[t].sum += ayes[t / 32];
            posts[t] = threads[t].has_exited ? posts[t] : threads[t].sum;
        }
        for (uint32_t t = 0; t < count; t++)
            if (!threads[t].has_exited)
                out[block * count + t] = threads[t].hash +=
                    threads[t].sum * UINT64_C(7) + posts[t % width] * UINT64_C(3);
    }
}

TEST(random_control_flow_matches_an_interpreter)
{
    uint32_t *table = shared_random(TABLE * sizeof(uint32_t), 1);
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        struct program program = pick_program(seed);
        struct geometry geometry = {.grid = {GRID}, .block = {program.size[0], program.size[1]}};
        uint64_t expected[GRID * MAX_THREADS] = {0}, *out = shared_zeros(sizeof(expected));

        for (uint32_t block = 0; block < GRID; block++)
            interpret(&program, block, table, expected);
        RUN(load_program(&program), "k", geometry, &table, &out);
        if (memcmp(out, expected, sizeof(expected)) != 0)
            fail_msg("the kernel of seed %" PRIu64 " is wrong", seed);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {DEVICE_TEST(random_control_flow_matches_an_interpreter)};
    setenv("OUTBOARD_PTX_EMITTER", "vector", 0);
    if (argc > 1)
        first_seed = strtoull(argv[1], NULL, 10);
    if (argc > 2)
        seed_count = strtoull(argv[2], NULL, 10);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
