/* How the Vector emitter writes instructions, other than those that compute or touch memory. */
#include "ptx/texture.h"
#include "ptx/vector_emitter.h"

#include <inttypes.h>

/* The lanes in which widening `a` jumps, because they lie across its type's greatest value. */
static void emit_wrap_test(struct ob_emitter *e, const struct ob_instruction *widening)
{
    struct ob_shape index = ob_emitter_shape(e, widening->sources[0], 32);
    int64_t furthest = 0;
    for (unsigned lane = 0; lane < OB_LANES; lane++)
        if (imaxabs(ob_shape_offset(&index, lane)) > imaxabs(furthest))
            furthest = ob_shape_offset(&index, lane);
    unsigned offsets = ob_define_offsets(e, &index);
    ob_emit(e, "wrapped_lanes(a%s, %" PRId64 "L, &d%u)",
            ob_type_is_signed(widening->from) ? " ^ 0x80000000u" : "", furthest, offsets);
}

static void emit_wrapped_result(struct ob_emitter *e, const struct ob_instruction *instruction)
{
    struct ob_value inherited = ob_constant(0);
    bool wraps = ob_shape_of_result(&e->plan.shapes, instruction, 0).wrap;
    for (unsigned i = 0; wraps && i < instruction->source_count; i++)
        if (ob_emitter_shape(e, instruction->sources[i], 64).wrap)
            inherited = instruction->sources[i];

    ob_emit_wrapped(e, ob_register(instruction->results[0]));
    ob_emit(e, " = ");
    if (wraps && !inherited.reg)
        emit_wrap_test(e, instruction);
    else
        ob_emit_wrapped(e, inherited);
    ob_emit(e, "; ");
}

static void emit_special_value(struct ob_emitter *e, const struct ob_instruction *instruction,
                               const char *lane)
{
    static const char *const expressions[] = {
        [OB_BLOCK_SIZE] = "BLOCK_SIZE_%u",
        [OB_BLOCK_INDEX] = "block->index[%u]",
        [OB_GRID_SIZE] = "block->launch->grid[%u]",
        [OB_WARP] = "warp",
        [OB_PROCESSOR] = "(block->processor % block->launch->processor_count)",
        [OB_PROCESSOR_COUNT] = "block->launch->processor_count",
        [OB_DYNAMIC_SHARED_OFFSET] = "DYNAMIC_SHARED_OFFSET",
        [OB_DYNAMIC_SHARED_SIZE] = "block->launch->dynamic_shared_size",
        [OB_LOCAL_SIZE] = "LOCAL_SIZE",
        [OB_TALLY_TRUE] = "block->tally[1]",
        [OB_TALLY_FALSE] = "block->tally[0]",
        [OB_PARAMETER_BASE] = "block->parameters",
        [OB_DATA_BASE] = "block->data",
        [OB_SHARED_BASE] = "block->shared",
        [OB_GRID_WORKSPACE] = "block->launch->grid_workspace",
    };
    if (instruction->special == OB_LANE) {
        ob_emit(e, "%s", lane);
    } else if (instruction->special == OB_LOCAL_BASE) {
        ob_emit(e, "block->locals + (WARP_THREADS * warp + %s) * LOCAL_SIZE",
                *lane == '0' ? lane : "WIDE_LANE_NUMBERS");
    } else if (instruction->special == OB_THREAD_INDEX) {
        struct ob_axis axis = ob_shapes_axis(&e->plan.shapes, instruction->axis);
        ob_emit(e, "(WARP_THREADS * warp + %s) / %uu", lane, axis.divisor);
        if (axis.modulus)
            ob_emit(e, " %% %uu", axis.modulus);
    } else {
        ob_emit(e, expressions[instruction->special], instruction->axis);
    }
}

static void emit_special(struct ob_emitter *e, const struct ob_instruction *instruction)
{
    struct ob_shape shape = ob_shape_of_result(&e->plan.shapes, instruction, 0);
    bool is_vector = e->plan.shapes.registers[instruction->results[0]].kind == OB_VARYING &&
                     !ob_shape_is_uniform(&shape);
    ob_emit(e, "%s%s r = ", is_vector ? "v" : "", ob_type_c_name(instruction->type));
    emit_special_value(e, instruction, is_vector ? "LANE_NUMBERS" : "0");
    ob_emit(e, "; ");
    ob_emit_result(e, instruction->results[0], "r", instruction->type, is_vector);
}

/* The lane that `lane` reads, by PTX's definition of shfl, or -1 if that is out of range. */
static int shuffled_lane(enum ob_shuffle mode, int lane, uint64_t b, uint64_t c)
{
    int step = b & 31, segment = c >> 8 & 31;
    int limit = (lane & segment) | ((int)(c & 31) & ~segment);
    int from = mode == OB_SHUFFLE_UP          ? lane - step
               : mode == OB_SHUFFLE_DOWN      ? lane + step
               : mode == OB_SHUFFLE_BUTTERFLY ? lane ^ step
                                              : (lane & segment) | (step & ~segment);
    return (mode == OB_SHUFFLE_UP ? from >= limit : from <= limit) ? from : -1;
}

static void emit_known_shuffle(struct ob_emitter *e, enum ob_shuffle mode, const struct ob_shape *b,
                               const struct ob_shape *c)
{
    uint32_t in_range = 0;
    ob_emit(e, "vu32 r = __builtin_shufflevector(a, a");
    for (int lane = 0; lane < OB_LANES; lane++) {
        int from = shuffled_lane(mode, lane, b->lanes[lane], c->lanes[lane]);
        in_range |= (uint32_t)(from >= 0) << lane;
        ob_emit(e, ", %d", from < 0 ? lane : from);
    }
    ob_emit(e, "); pred in_range = %uu; ", in_range);
}

static void emit_shuffle(struct ob_emitter *e, const struct ob_instruction *shuffle)
{
    struct ob_shape b = ob_emitter_shape(e, shuffle->sources[1], 32),
                    c = ob_emitter_shape(e, shuffle->sources[2], 32);
    bool is_broadcast = ob_shape_of_result(&e->plan.shapes, shuffle, 0).kind == OB_REGULAR;

    ob_emit_source(e, 'a', shuffle->sources[0], OB_U32, true);
    /* What an idle lane gives is undefined. Zero at least is harmless to a sum. */
    if (!e->plan.blocks[e->block->index].is_full)
        ob_emit(e, "a &= AS(expand(m), vu32); ");

    if (is_broadcast) {
        ob_emit_source(e, 'b', shuffle->sources[1], OB_U32, false);
        ob_emit(e, "u32 r = a[b & 31]; pred in_range = ALL; ");
    } else if (ob_shape_is_exact(&b) && ob_shape_is_exact(&c)) {
        emit_known_shuffle(e, shuffle->shuffle, &b, &c);
    } else {
        static const char *const modes[] = {"up", "down", "butterfly", "index"};
        ob_emit_source(e, 'b', shuffle->sources[1], OB_U32, true);
        ob_emit_source(e, 'c', shuffle->sources[2], OB_U32, true);
        ob_emit(e, "pred in_range; vu32 r = shuffle_%s(a, b, c, &in_range); ",
                modes[shuffle->shuffle]);
    }
    ob_emit_result(e, shuffle->results[0], "r", OB_U32, !is_broadcast);
    if (shuffle->results[1])
        ob_emit_result(e, shuffle->results[1], "in_range", OB_PRED, false);
}

static void emit_service(struct ob_emitter *e, const struct ob_instruction *request)
{
    ob_emit(e, "vu64 arguments[%d]; ", OB_MAX_SOURCES);
    for (unsigned i = 0; i < request->source_count; i++) {
        ob_emit(e, "arguments[%u] = ", i);
        ob_emit_vector(e, request->sources[i], OB_U64);
        ob_emit(e, "; ");
    }
    ob_emit(e, "vu64 r = ask_driver(*block, warp, m, %u, arguments, %u); ", request->service,
            request->source_count);
    ob_emit_result(e, request->results[0], "r", OB_U64, true);
}

static unsigned define_texture_form(struct ob_emitter *e, unsigned form)
{
    ob_define_begin(e);
    ob_emit(e,
            "OUT_OF_LINE void @(u64 a, pred m, vu32 *restrict in, vu32 *restrict out) "
            "{ texture_by_warp(%u, a, m, in, out); }",
            form);
    return ob_define_end(e);
}

static void emit_texture(struct ob_emitter *e, const struct ob_instruction *fetch)
{
    static const char *const channels[] = {"out[0]", "out[1]", "out[2]", "out[3]"};
    struct ob_value handle = fetch->sources[OB_TEXTURE_HANDLE];
    bool varies = !ob_emitter_is_uniform(e, handle);
    ob_emit_source(e, 'a', handle, OB_U64, varies);
    ob_emit(e, "vu32 in[%d], out[4]; ", OB_TEXTURE_SOURCES - OB_TEXTURE_X);
    for (unsigned i = OB_TEXTURE_X; i < OB_TEXTURE_SOURCES; i++) {
        ob_emit(e, "in[%u] = ", i - OB_TEXTURE_X);
        ob_emit_vector(e, fetch->sources[i], OB_U32);
        ob_emit(e, "; ");
    }
    if (varies)
        ob_emit(e, "texture_by_lanes(%u, a, m, in, out); ", fetch->form);
    else
        ob_emit(e, "d%u(a, m, in, out); ", define_texture_form(e, fetch->form));
    for (unsigned i = 0; i < OB_MAX_RESULTS && fetch->results[i]; i++) {
        ob_emit_result(e, fetch->results[i], channels[i], OB_U32, true);
    }
}

static void emit_operation(struct ob_emitter *e, const struct ob_instruction *instruction)
{
    static const char *const fences[] = {
        [OB_FENCE_BLOCK] = "FENCE_BLOCK()",
        [OB_FENCE_ACQUIRE_RELEASE] = "FENCE_ACQUIRE_RELEASE()",
        [OB_FENCE_SEQUENTIAL] = "FENCE_SEQUENTIAL()",
    };
    switch (instruction->op) {
    case OB_OP_COMPUTE:
        ob_emit_computation(e, instruction);
        break;
    case OB_OP_SPECIAL:
        emit_special(e, instruction);
        break;
    case OB_OP_LOAD:
        ob_emit_load(e, instruction);
        break;
    case OB_OP_STORE:
        ob_emit_store(e, instruction);
        break;
    case OB_OP_ATOMIC:
        ob_emit_atomic(e, instruction);
        break;
    case OB_OP_TEXTURE:
        emit_texture(e, instruction);
        break;
    case OB_OP_FENCE:
        ob_emit(e, "%s; ", fences[instruction->fence]);
        break;
    case OB_OP_ACTIVE:
        ob_emit_result(e, instruction->results[0], "m", OB_U32, false);
        break;
    case OB_OP_MEET:
        ob_emit(e, "%s; ", fences[OB_FENCE_BLOCK]);
        break;
    case OB_OP_BALLOT:
        ob_emit_source(e, 'a', instruction->sources[0], OB_PRED, false);
        ob_emit(e, "u32 r = a & m; ");
        ob_emit_result(e, instruction->results[0], "r", OB_U32, false);
        break;
    case OB_OP_MATCH:
        ob_emit_source(e, 'a', instruction->sources[0], instruction->type, true);
        ob_emit(e, "vu32 r = match(a, m); ");
        ob_emit_result(e, instruction->results[0], "r", OB_U32, true);
        break;
    case OB_OP_SHUFFLE:
        emit_shuffle(e, instruction);
        break;
    case OB_OP_TALLY:
        ob_emit_source(e, 'a', instruction->sources[0], OB_PRED, false);
        ob_emit(e, "tally(block, a, m); ");
        break;
    case OB_OP_SERVICE:
        emit_service(e, instruction);
        break;
    case OB_OP_TRAP:
        ob_emit(e, "return trap(block->launch, %" PRIu64 "); ", instruction->sources[0].bits);
        break;
    }
}

void ob_emit_instruction(struct ob_emitter *e, const struct ob_instruction *instruction)
{
    const struct ob_shape *result = &e->plan.shapes.registers[instruction->results[0]];
    if (ob_shape_is_exact(result))
        return; /* its readers use the constant */

    ob_emit(e, e->is_in_routine ? "    { " : "    /* %u */ { ", instruction->line);
    emit_operation(e, instruction);
    if (result->wrap)
        emit_wrapped_result(e, instruction);
    ob_emit(e, "}\n");
}
