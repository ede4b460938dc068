/* How the Vector emitter writes registers and constants. */
#include "ptx/set.h"
#include "ptx/vector_emitter.h"

#include <inttypes.h>

struct definition {
    const char *text;
    unsigned number;
};

void ob_emit(struct ob_emitter *e, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    ob_buf_vprintf(e->out, format, args);
    va_end(args);
}

void ob_define_begin(struct ob_emitter *e)
{
    e->draft.size = 0;
    e->out = &e->draft;
}

unsigned ob_define_end(struct ob_emitter *e)
{
    const char *text = ob_buf_text(&e->draft);
    uint64_t hash = ob_hash_text(text, e->draft.size);
    struct definition *definition = ob_map_get(&e->defined, hash);

    e->out = &e->body;
    e->body.failed |= e->draft.failed;
    if (definition && !strcmp(definition->text, text))
        return definition->number;

    definition = OB_NEW(&e->pass, struct definition);
    definition->text = ob_pass_copy(&e->pass, text, strlen(text));
    definition->number = ++e->definition_count;
    ob_pass_put(&e->pass, &e->defined, hash, definition);
    int before = (int)strcspn(text, "@");
    ob_buf_printf(&e->definitions, "%.*sd%u%s\n", before, text, definition->number,
                  text[before] ? text + before + 1 : "");
    return definition->number;
}

unsigned ob_define(struct ob_emitter *e, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    ob_define_begin(e);
    ob_buf_vprintf(e->out, format, args);
    va_end(args);
    return ob_define_end(e);
}

unsigned ob_define_offsets(struct ob_emitter *e, const struct ob_shape *shape)
{
    ob_define_begin(e);
    ob_emit(e, "static constant vu%u @ = {0", shape->bits);
    for (unsigned lane = 1; lane < ob_emitter_lanes(e); lane++)
        ob_emit(e, ", %" PRIu64 "UL",
                ob_low_bits((uint64_t)ob_shape_offset(shape, lane), shape->bits));
    ob_emit(e, "};");
    return ob_define_end(e);
}

void ob_emit_register(struct ob_emitter *e, uint32_t reg)
{
    if (e->is_in_routine)
        ob_emit(e, "x%u", e->aliases[reg]);
    else
        ob_emit(e, "%sr%u", ob_set_has(e->saved, reg) ? "saved->" : "", reg);
}

void ob_emit_register_type(struct ob_emitter *e, uint32_t reg)
{
    const struct ob_shape *shape = &e->plan.shapes.registers[reg];
    if (shape->bits == 1)
        ob_emit(e, "pred");
    else
        ob_emit(e, "%su%u", shape->kind == OB_VARYING && !e->scales[reg] ? "v" : "", shape->bits);
}

void ob_emit_index(struct ob_emitter *e, uint32_t reg)
{
    ob_emit_register(e, reg);
    ob_emit(e, "_index");
}

void ob_emit_wrapped(struct ob_emitter *e, struct ob_value value)
{
    if (value.reg && e->plan.shapes.registers[value.reg].wrap) {
        ob_emit_register(e, value.reg);
        ob_emit(e, "_wrapped");
    } else {
        ob_emit(e, "0");
    }
}

static void emit_lane_0(struct ob_emitter *e, struct ob_value value, const struct ob_shape *shape)
{
    if (!ob_shape_is_exact(shape))
        ob_emit_register(e, value.reg);
    else if (shape->bits == 1)
        ob_emit(e, shape->lanes[0] ? "ALL" : "0u");
    else
        ob_emit(e, "(u%u)%" PRIu64 "UL", shape->bits, shape->lanes[0]);
}

static void emit_lanes(struct ob_emitter *e, struct ob_value value, const struct ob_shape *shape)
{
    if (shape->kind == OB_VARYING) {
        ob_emit_register(e, value.reg);
        if (e->scales[value.reg]) {
            ob_emit(e, " + CONVERT_LANES(");
            ob_emit_index(e, value.reg);
            ob_emit(e, ", vu64) * %" PRIu64 "UL", e->scales[value.reg]);
        }
        return;
    }
    ob_emit(e, "(vu%u)(", shape->bits);
    emit_lane_0(e, value, shape);
    ob_emit(e, ")");
    if (!ob_shape_is_uniform(shape))
        ob_emit(e, " + d%u", ob_define_offsets(e, shape));
    if (shape->wrap) {
        ob_emit(e, " + in_lanes(");
        ob_emit_wrapped(e, value);
        ob_emit(e, ", %" PRIu64 "UL)", shape->wrap);
    }
}

static void emit_value(struct ob_emitter *e, struct ob_value value, enum ob_type type,
                       bool as_vector)
{
    struct ob_shape shape = ob_emitter_shape(e, value, ob_type_bits(type));
    if (ob_type_is_reinterpreted(type))
        ob_emit(e, "AS(");
    (as_vector ? emit_lanes : emit_lane_0)(e, value, &shape);
    if (ob_type_is_reinterpreted(type))
        ob_emit(e, ", %s%s)", as_vector ? "v" : "", ob_type_c_name(type));
}

void ob_emit_scalar(struct ob_emitter *e, struct ob_value value, enum ob_type type)
{
    emit_value(e, value, type, false);
}

void ob_emit_vector(struct ob_emitter *e, struct ob_value value, enum ob_type type)
{
    emit_value(e, value, type, true);
}

void ob_emit_source(struct ob_emitter *e, char name, struct ob_value value, enum ob_type type,
                    bool as_vector)
{
    ob_emit(e, "%s%s %c = ", as_vector ? "v" : "", ob_type_c_name(type), name);
    emit_value(e, value, type, as_vector);
    ob_emit(e, "; ");
}

void ob_emit_result(struct ob_emitter *e, uint32_t reg, const char *variable, enum ob_type type,
                    bool is_vector)
{
    const struct ob_register *declared = &e->kernel->registers[reg];
    bool spares = ob_set_has(e->plan.blocks[e->block->index].spared, declared->slot);
    bool varies = e->plan.shapes.registers[reg].kind == OB_VARYING;

    e->compared_in[reg] = NULL;
    ob_emit_register(e, reg);
    ob_emit(e, " = ");
    if (spares && type == OB_PRED)
        ob_emit(e, "BLEND_MASKS(m, ");
    else if (spares)
        ob_emit(e, "BLEND(vs%u, m, ", declared->bits);

    if (varies && !is_vector && type != OB_PRED && !e->scales[reg])
        ob_emit(e, "(vu%u)", declared->bits);
    if (ob_type_is_reinterpreted(type))
        ob_emit(e, "AS(%s, %su%u)", variable, is_vector ? "v" : "", declared->bits);
    else
        ob_emit(e, "%s", variable);

    if (spares) {
        ob_emit(e, ", ");
        ob_emit_register(e, reg);
        ob_emit(e, ")");
    }
    ob_emit(e, "; ");
}
