/* How the Vector emitter writes a block that is_routine: as a function, in which registers are
 * numbered as they appear. Blocks that differ only in their registers then share one. */
#include "ptx/set.h"
#include "ptx/vector_emitter.h"

struct routine {
    const struct ob_block *block;
    uint32_t *registers; /* xN is number N - 1 */
    uint32_t count;
};

static void note_register(struct ob_emitter *e, struct routine *routine, uint32_t reg)
{
    if (!reg || e->aliases[reg] || !ob_emitter_has_variable(e, reg))
        return;
    OB_PUSH(&e->pass, routine->registers, routine->count, reg);
    e->aliases[reg] = routine->count;
}

static struct routine assign_aliases(struct ob_emitter *e)
{
    struct routine routine = {.block = e->block};
    for (size_t i = 0; i < e->block->count; i++) {
        const struct ob_instruction *instruction = &e->block->instructions[i];
        for (unsigned j = 0; j < instruction->source_count; j++)
            note_register(e, &routine, instruction->sources[j].reg);
        for (unsigned j = 0; j < OB_MAX_RESULTS; j++)
            note_register(e, &routine, instruction->results[j]);
    }
    return routine;
}

/* Whether each of its registers is one variable, and no lanes are parked or come to be. */
static bool is_plain(const struct ob_emitter *e, const struct routine *routine)
{
    for (uint32_t i = 0; i < routine->count; i++) {
        const struct ob_shape *shape = &e->plan.shapes.registers[routine->registers[i]];
        if (shape->wrap || e->scales[routine->registers[i]] ||
            (shape->bits == 1 && shape->kind == OB_VARYING))
            return false;
    }
    return !e->plan.blocks[routine->block->index].has_parked;
}

static bool is_parameter(const struct ob_emitter *e, uint32_t reg)
{
    return ob_set_has(e->block->live_in, e->kernel->registers[reg].slot);
}

static bool is_written(const struct ob_block *block, uint32_t reg)
{
    for (size_t i = 0; i < block->count; i++)
        if (block->instructions[i].results[0] == reg)
            return true;
    return false;
}

/* The format takes the alias twice. */
static void emit_for_parameters(struct ob_emitter *e, const struct routine *routine,
                                bool only_written, const char *format)
{
    for (uint32_t i = 0; i < routine->count; i++) {
        uint32_t reg = routine->registers[i];
        if (is_parameter(e, reg) && (!only_written || is_written(routine->block, reg)))
            ob_emit(e, format, i + 1, i + 1);
    }
}

static void emit_function(struct ob_emitter *e, const struct routine *routine)
{
    ob_emit(e, "OUT_OF_LINE void @(pred m");
    for (uint32_t i = 0; i < routine->count; i++) {
        if (is_parameter(e, routine->registers[i])) {
            ob_emit(e, ", ");
            ob_emit_register_type(e, routine->registers[i]);
            ob_emit(e, " *restrict p%u", i + 1);
        }
    }
    ob_emit(e, ")\n{\n");
    for (uint32_t i = 0; i < routine->count; i++) {
        ob_emit_register_type(e, routine->registers[i]);
        ob_emit(e, " x%u; ", i + 1);
    }
    emit_for_parameters(e, routine, false, "x%u = *p%u; ");
    ob_emit(e, "do {\n");
    for (size_t i = 0; i < routine->block->count; i++)
        ob_emit_instruction(e, &routine->block->instructions[i]);
    ob_emit(e, "} while (x%u); ", e->aliases[routine->block->condition]);
    emit_for_parameters(e, routine, true, "*p%u = x%u; ");
    ob_emit(e, "\n}");
}

/* Its instructions make definitions of their own, so it is drafted at the end of the body. */
static unsigned define_function(struct ob_emitter *e, const struct routine *routine)
{
    size_t start = e->body.size;
    emit_function(e, routine);
    unsigned function = ob_define(e, "%s", e->body.failed ? "" : ob_buf_text(&e->body) + start);
    e->body.size = start;
    return function;
}

static void emit_call(struct ob_emitter *e, const struct routine *routine, unsigned function)
{
    ob_emit(e, "    /* %u */ { ", routine->block->instructions[0].line);
    for (uint32_t i = 0; i < routine->count; i++) {
        if (is_parameter(e, routine->registers[i])) {
            ob_emit_register_type(e, routine->registers[i]);
            ob_emit(e, " x%u = ", i + 1);
            ob_emit_register(e, routine->registers[i]);
            ob_emit(e, "; ");
        }
    }
    ob_emit(e, "d%u(m", function);
    emit_for_parameters(e, routine, false, ", &x%u");
    ob_emit(e, "); ");
    for (uint32_t i = 0; i < routine->count; i++) {
        uint32_t reg = routine->registers[i];
        if (is_parameter(e, reg) && is_written(routine->block, reg)) {
            ob_emit_register(e, reg);
            ob_emit(e, " = x%u; ", i + 1);
        }
    }
    ob_emit(e, "}\n");
}

bool ob_emit_routine(struct ob_emitter *e)
{
    struct routine routine = assign_aliases(e);
    e->is_in_routine = true;
    unsigned function = is_plain(e, &routine) ? define_function(e, &routine) : 0;
    e->is_in_routine = false;
    for (uint32_t i = 0; i < routine.count; i++)
        e->aliases[routine.registers[i]] = 0;
    if (function)
        emit_call(e, &routine, function);
    return function;
}
