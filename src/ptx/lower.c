/* Walks a kernel's statements, and hands each instruction to its handler. */
#include "ptx/lower.h"

#include "base/buf.h"
#include "ptx/flow.h"

#include <stdio.h>
#include <stdlib.h>

#define MAX_DEPTH 400
#define MAX_STATEMENTS 2000000

/* How "@p instruction" is lowered. */
enum guarding {
    SELECT, /* it only writes registers, so each write selects the old value or the new */
    SKIP,   /* branch around it */
    ITSELF, /* the handler reads the guard */
};

static const struct handling {
    const char *opcode;
    ob_handler *handler;
    enum guarding guarding;
} handlings[] = {
    {"mov", ob_lower_move, SELECT},
    {"add", ob_lower_add, SELECT},
    {"addc", ob_lower_add, SELECT},
    {"sub", ob_lower_add, SELECT},
    {"subc", ob_lower_add, SELECT},
    {"mul", ob_lower_multiply, SELECT},
    {"mad", ob_lower_multiply, SELECT},
    {"madc", ob_lower_multiply, SELECT},
    {"mad24", ob_lower_multiply, SELECT},
    {"dp4a", ob_lower_dot_product, SELECT},
    {"dp2a", ob_lower_dot_product, SELECT},
    {"prmt", ob_lower_permute, SELECT},
    {"lop3", ob_lower_truth_table, SELECT},
    {"shl", ob_lower_shift, SELECT},
    {"shr", ob_lower_shift, SELECT},
    {"setp", ob_lower_compare, SELECT},
    {"set", ob_lower_compare, SELECT},
    {"slct", ob_lower_select_by_sign, SELECT},
    {"cvt", ob_lower_convert, SELECT},
    {"cvta", ob_lower_convert_address, SELECT},
    {"isspacep", ob_lower_test_address, SELECT},
    {"ld", ob_lower_load, SKIP},
    {"ldu", ob_lower_load, SKIP},
    {"st", ob_lower_store, SKIP},
    {"cp", ob_lower_copy, SKIP},
    {"atom", ob_lower_atomic, SKIP},
    {"red", ob_lower_atomic, SKIP},
    {"tex", ob_lower_fetch, SKIP},
    {"tld4", ob_lower_fetch, SKIP},
    {"txq", ob_lower_texture_query, SKIP},
    {"suq", ob_lower_texture_query, SKIP},
    {"suld", ob_lower_surface_load, SKIP},
    {"sust", ob_lower_surface_store, SKIP},
    {"sured", ob_lower_surface_reduction, SKIP},
    {"membar", ob_lower_fence, SELECT},
    {"fence", ob_lower_fence, SELECT},
    {"prefetch", ob_lower_hint, SELECT},
    {"prefetchu", ob_lower_hint, SELECT},
    {"applypriority", ob_lower_hint, SELECT},
    {"discard", ob_lower_hint, SELECT},
    {"createpolicy", ob_lower_policy, SELECT},
    {"nanosleep", ob_lower_hint, SELECT},
    {"pmevent", ob_lower_hint, SELECT},
    {"griddepcontrol", ob_lower_hint, SELECT},
    {"bra", ob_lower_branch, ITSELF},
    {"brx", ob_lower_indexed_branch, SKIP},
    {"ret", ob_lower_return, ITSELF},
    {"exit", ob_lower_return, ITSELF},
    {"trap", ob_lower_trap, SKIP},
    {"brkpt", ob_lower_trap, SKIP},
    {"call", ob_lower_call, SKIP},
    {"alloca", ob_lower_alloca, SKIP},
    {"stacksave", ob_lower_stack_save, SELECT},
    {"stackrestore", ob_lower_stack_restore, SKIP},
    {"mbarrier", ob_lower_mbarrier, SKIP},
    {"bar", ob_lower_barrier, SKIP},
    {"barrier", ob_lower_barrier, SKIP},
    {"shfl", ob_lower_shuffle, SKIP},
    {"vote", ob_lower_vote, SKIP},
    {"match", ob_lower_match, SKIP},
    {"redux", ob_lower_reduction, SKIP},
    {"activemask", ob_lower_active_mask, SKIP},
    {"wmma", ob_lower_wmma, SKIP},
    {"mma", ob_lower_matrix_product, SKIP},
    {"ldmatrix", ob_lower_tile_transfer, SKIP},
    {"stmatrix", ob_lower_tile_transfer, SKIP},
    {"movmatrix", ob_lower_tile_transpose, SKIP},
    {"vadd", ob_lower_video, SELECT},
    {"vadd2", ob_lower_video, SELECT},
    {"vadd4", ob_lower_video, SELECT},
    {"vsub", ob_lower_video, SELECT},
    {"vsub2", ob_lower_video, SELECT},
    {"vsub4", ob_lower_video, SELECT},
    {"vabsdiff", ob_lower_video, SELECT},
    {"vabsdiff2", ob_lower_video, SELECT},
    {"vabsdiff4", ob_lower_video, SELECT},
    {"vmin", ob_lower_video, SELECT},
    {"vmin2", ob_lower_video, SELECT},
    {"vmin4", ob_lower_video, SELECT},
    {"vmax", ob_lower_video, SELECT},
    {"vmax2", ob_lower_video, SELECT},
    {"vmax4", ob_lower_video, SELECT},
    {"vset", ob_lower_video, SELECT},
    {"vset2", ob_lower_video, SELECT},
    {"vset4", ob_lower_video, SELECT},
    {"vavrg2", ob_lower_video, SELECT},
    {"vavrg4", ob_lower_video, SELECT},
    {"vshl", ob_lower_video, SELECT},
    {"vshr", ob_lower_video, SELECT},
    {"vmad", ob_lower_video, SELECT},
    {NULL, ob_lower_by_table, SELECT},
};

void ob_lower_refuse(struct ob_lowering *l)
{
    const struct ob_statement *statement = l->statement;
    char text[200];
    size_t size = (size_t)snprintf(text, sizeof(text), "%s", statement->name->text);
    for (unsigned i = 0; i < statement->modifier_count && size < sizeof(text); i++)
        size += (size_t)snprintf(text + size, sizeof(text) - size, ".%s",
                                 statement->modifiers[i]->text);
    ob_lower_fail(l, OB_ERR_UNSUPPORTED, "the instruction %s is not supported", text);
}

void ob_learn(struct ob_lowering *l, const struct ob_function *function, enum ob_fact fact)
{
    ob_pass_put(&l->pass, l->facts, (uintptr_t)function + fact, l->facts);
}

bool ob_knows(const struct ob_lowering *l, const struct ob_function *function, enum ob_fact fact)
{
    return ob_map_get(l->facts, (uintptr_t)function + fact);
}

static void remove_modifier(struct ob_lowering *l, unsigned index)
{
    l->modifiers[index] = l->modifiers[--l->modifier_count];
}

static unsigned find_modifier(const struct ob_lowering *l, const char *modifier)
{
    unsigned index = 0;
    while (index < l->modifier_count && strcmp(l->modifiers[index], modifier) != 0)
        index++;
    return index;
}

bool ob_has(const struct ob_lowering *l, const char *modifier)
{
    return find_modifier(l, modifier) < l->modifier_count;
}

bool ob_take(struct ob_lowering *l, const char *modifier)
{
    if (!ob_has(l, modifier))
        return false;
    remove_modifier(l, find_modifier(l, modifier));
    return true;
}

int ob_take_one(struct ob_lowering *l, const char *const *choices)
{
    for (int i = 0; choices[i]; i++)
        if (ob_take(l, choices[i]))
            return i;
    return -1;
}

enum ob_space ob_take_space(struct ob_lowering *l)
{
    for (unsigned i = 0; i < l->modifier_count; i++) {
        enum ob_space space = ob_space_named(l->modifiers[i]);
        if (space != OB_GENERIC && space != OB_REG) {
            remove_modifier(l, i);
            return space;
        }
    }
    return OB_GENERIC;
}

void ob_lower_check_modifiers(struct ob_lowering *l)
{
    if (l->modifier_count)
        ob_lower_refuse(l);
}

static void sort_out_modifiers(struct ob_lowering *l)
{
    l->opcode = l->statement->name->text;
    l->type = l->second_type = OB_NO_TYPE;
    l->modifier_count = 0;

    for (unsigned i = 0; i < l->statement->modifier_count; i++) {
        const char *word = l->statement->modifiers[i]->text;
        enum ob_type type = ob_type_named(word);
        if (l->modifier_count == OB_MAX_MODIFIERS || (type == OB_B128 && l->type))
            ob_lower_refuse(l);
        /* Such values are only moved about, as two halves. */
        if (type == OB_B128) {
            l->modifiers[l->modifier_count++] = "v2";
            type = OB_B64;
        }
        if (type && !l->type)
            l->type = type;
        else if (type && !l->second_type)
            l->second_type = type;
        else
            l->modifiers[l->modifier_count++] = word;
    }
}

static void lower_instruction(struct ob_lowering *l)
{
    const struct ob_operand *guard = l->statement->guard;
    const struct handling *handling = handlings;
    struct ob_block *after = NULL;

    sort_out_modifiers(l);
    while (handling->opcode && strcmp(handling->opcode, l->opcode) != 0)
        handling++;

    if (guard && handling->guarding == SKIP) {
        struct ob_value skips = OB_COMPUTE(l, "not", OB_PRED, ob_read(l, guard, OB_PRED));
        after = ob_build_block(l);
        ob_build_branch(l, skips, after, ob_build_block(l));
    } else if (guard) {
        /* A copy, because the instruction may write its own guard. */
        l->guard = OB_COMPUTE(l, "mov", OB_PRED, ob_read(l, guard, OB_PRED));
        l->is_guarded = true;
    }
    handling->handler(l);
    ob_lower_check_modifiers(l);
    l->is_guarded = false;
    if (after)
        ob_build_jump(l, after, after);
}

static void lower_statement(struct ob_lowering *l, const struct ob_statement *statement)
{
    l->statement = statement;
    if (++l->work > MAX_STATEMENTS)
        ob_lower_fail(l, OB_ERR_LIMIT, "the kernel has more than %d statements, with calls inlined",
                      MAX_STATEMENTS);

    if (statement->kind == OB_STATEMENT_INSTRUCTION) {
        lower_instruction(l);
    } else if (statement->kind == OB_STATEMENT_LABEL) {
        struct ob_operand label = {.kind = OB_OPERAND_NAME, .name = statement->name};
        struct ob_block *block = ob_look_up_as(l, &label, OB_BOUND_LABEL)->block;
        ob_build_jump(l, block, block);
    } else if (statement->kind == OB_STATEMENT_VARIABLE) {
        ob_declare(l, statement->variable);
    } else if (statement->kind == OB_STATEMENT_SCOPE) {
        ob_lower_scope(l, statement->body);
    }
}

/* Labels may be used before they are defined. */
static void declare_labels(struct ob_lowering *l, const struct ob_statement *body)
{
    for (l->statement = body; l->statement; l->statement = l->statement->next) {
        const struct ob_statement *label = l->statement;
        if (label->kind == OB_STATEMENT_LABEL)
            ob_bind(l, label->name,
                    (struct ob_binding){OB_BOUND_LABEL, .block = ob_build_block(l)});
        else if (label->kind == OB_STATEMENT_TARGETS)
            ob_bind(l, label->name, (struct ob_binding){OB_BOUND_TARGETS, .targets = label});
    }
}

void ob_lower_scope(struct ob_lowering *l, const struct ob_statement *body)
{
    struct ob_scope scope = {++l->scope_count, l->scope};
    uint64_t local_top = l->locals.top;
    if (++l->depth > MAX_DEPTH)
        ob_lower_fail(l, OB_ERR_LIMIT, "calls and scopes are nested more than %d deep", MAX_DEPTH);

    l->scope = &scope;
    declare_labels(l, body);
    for (const struct ob_statement *statement = body; statement; statement = statement->next)
        lower_statement(l, statement);
    l->scope = scope.outer;
    l->locals.top = local_top;
    l->depth--;
}

static void lower_kernel(void *argument)
{
    struct ob_lowering *l = argument;
    struct ob_kernel *kernel = l->kernel;
    const struct ob_function *function = kernel->function;

    ob_build_register(l, 0);
    l->block = ob_build_block(l);
    for (size_t i = 0; i < function->parameter_count; i++) {
        const struct ob_variable *parameter = function->parameters[i];
        ob_bind(l, parameter->name,
                (struct ob_binding){OB_BOUND_MEMORY, parameter, .offset = parameter->offset});
    }
    ob_lower_scope(l, function->body);
    ob_stack_finish(l);
    ob_barriers_finish(l);
    /* Threads' local memories lie end to end, so each must end as aligned as it starts. */
    kernel->local_size = (uint32_t)ob_round_up(l->locals.size, kernel->local_align);
    kernel->dynamic_shared_offset = ob_round_up(kernel->shared_size, l->dynamic_shared_align);

    ob_flow_order(&l->pass, kernel);
    ob_flow_simplify(&l->pass, kernel);
    ob_flow_find_live(&l->pass, kernel);
    if (l->shared.count)
        ob_flow_find_origins(&l->pass, kernel);
    ob_flow_find_waits(&l->pass, kernel);
    ob_flow_stretch_locks(kernel);
}

static int try_to_lower(const struct ob_function *function, struct ob_map *facts,
                        struct ob_kernel **out, struct ob_error *error)
{
    struct ob_kernel *kernel = calloc(1, sizeof(*kernel));
    if (!kernel)
        return ob_fail_memory(error);
    kernel->function = function;
    kernel->local_align = 1;

    struct ob_frame frame = {.function = function};
    struct ob_scope parameters = {0};
    struct ob_lowering l = {
        .pass = {.arena = &kernel->arena, .error = error},
        .kernel = kernel,
        .frame = &frame,
        .scope = &parameters,
        .facts = facts,
        .dynamic_shared_align = 16,
    };
    int status = ob_pass_run(&l.pass, lower_kernel, &l);
    ob_map_fini(&l.bindings);
    ob_map_fini(&l.shared);
    *out = kernel;
    return status;
}

int ob_kernel_lower(const struct ob_function *function, struct ob_kernel **out,
                    struct ob_error *error)
{
    struct ob_map facts = {0};
    struct ob_kernel *kernel = NULL;
    size_t known;
    int status;
    do {
        ob_kernel_destroy(kernel);
        kernel = NULL;
        known = facts.count;
        status = try_to_lower(function, &facts, &kernel, error);
    } while (facts.count > known);

    ob_map_fini(&facts);
    if (status)
        ob_kernel_destroy(kernel);
    else
        *out = kernel;
    return status;
}

void ob_kernel_destroy(struct ob_kernel *kernel)
{
    if (kernel)
        ob_arena_fini(&kernel->arena);
    free(kernel);
}
