/* Scopes, and the places that variables get. */
#include "ptx/lower.h"

#include <string.h>

/* "%r<9>" is bound once, apart from any plain "%r". Its registers are made as they are used. */
static uint64_t key_of(const struct ob_scope *scope, const struct ob_name *name, bool is_range)
{
    return (uint64_t)scope->id << 33 | (uint64_t)name->id << 1 | is_range;
}

static struct ob_binding *bind_key(struct ob_lowering *l, uint64_t key, struct ob_binding binding)
{
    struct ob_binding *copy = ob_pass_copy(&l->pass, &binding, sizeof(binding));
    ob_pass_put(&l->pass, &l->bindings, key, copy);
    return copy;
}

struct ob_binding *ob_bind(struct ob_lowering *l, const struct ob_name *name,
                           struct ob_binding binding)
{
    uint64_t key = key_of(l->scope, name, false);
    if (binding.kind == OB_BOUND_LABEL && ob_map_get(&l->bindings, key))
        ob_lower_fail(l, OB_ERR_INPUT, "the label %s is defined twice", name->text);
    return bind_key(l, key, binding);
}

static unsigned element_bits(const struct ob_variable *variable)
{
    return OB_MIN(ob_type_bits(variable->type), 64);
}

static unsigned element_count(const struct ob_variable *variable)
{
    bool has_parts = variable->is_vector || variable->type == OB_B128;
    return has_parts ? (unsigned)OB_MIN(variable->size / ((element_bits(variable) + 7) / 8), 4) : 1;
}

static struct ob_binding new_register(struct ob_lowering *l, const struct ob_variable *variable)
{
    unsigned bits = element_bits(variable);
    if (!bits)
        ob_lower_fail(l, OB_ERR_UNSUPPORTED, "the type of the register %s is not supported",
                      variable->name->text);
    uint32_t first = ob_build_register(l, bits);
    for (unsigned i = 1; i < element_count(variable); i++)
        ob_build_register(l, bits);
    return (struct ob_binding){OB_BOUND_REGISTER, variable, .reg = first};
}

uint32_t ob_register_named(const struct ob_binding *binding, const struct ob_operand *operand)
{
    static const char letters[] = "xyzwrgba";
    unsigned count = element_count(binding->variable);
    if (!operand->component || count == 1)
        return !operand->component && count == 1 ? binding->reg : 0;

    const char *text = operand->component->text,
               *letter = text[1] ? NULL : strchr(letters, text[0]);
    unsigned index = letter ? (unsigned)(letter - letters) % 4 : count;
    return index < count ? binding->reg + index : 0;
}

uint64_t ob_allocate_local(struct ob_lowering *l, const struct ob_variable *variable)
{
    struct ob_locals *locals = &l->locals;
    uint64_t offset = ob_round_up(locals->top, variable->align);
    locals->top = offset + variable->size;
    if (locals->top > OB_MAX_LOCAL_SIZE)
        ob_lower_fail(l, OB_ERR_LIMIT, "a thread needs more than %zu KiB of local memory",
                      OB_MAX_LOCAL_SIZE / OB_KIB);
    locals->size = OB_MAX(locals->size, locals->top);
    l->kernel->local_align = (uint32_t)OB_MAX(l->kernel->local_align, variable->align);
    return offset;
}

struct ob_value ob_local_address(struct ob_lowering *l, uint64_t offset)
{
    if (!l->locals.base)
        return ob_constant(offset);
    return OB_COMPUTE(l, "add", OB_U64, ob_register(l->locals.base), ob_constant(offset));
}

/* Only the shared variables that a kernel really uses take room. */
static struct ob_binding *place_shared(struct ob_lowering *l, const struct ob_variable *variable)
{
    struct ob_binding *binding = ob_map_get(&l->shared, (uintptr_t)variable);
    if (binding)
        return binding;

    struct ob_shared_array *array = OB_NEW(&l->pass, struct ob_shared_array);
    array->variable = variable;
    binding = OB_NEW(&l->pass, struct ob_binding);
    *binding = (struct ob_binding){OB_BOUND_MEMORY, .variable = variable, .array = array};
    ob_pass_put(&l->pass, &l->shared, (uintptr_t)variable, binding);
    if (variable->is_extern) {
        l->dynamic_shared_align = OB_MAX(l->dynamic_shared_align, variable->align);
        return binding;
    }
    binding->offset = ob_round_up(l->kernel->shared_size, variable->align);
    if (binding->offset + variable->size > OB_MAX_SHARED_SIZE)
        ob_lower_fail(l, OB_ERR_LIMIT, "%s does not fit in shared memory", variable->name->text);
    array->offset = (uint32_t)binding->offset;
    l->kernel->shared_size = (uint32_t)(binding->offset + variable->size);
    return binding;
}

uint64_t ob_shared_offset(struct ob_lowering *l, const struct ob_variable *variable)
{
    return place_shared(l, variable)->offset;
}

uint64_t ob_reserved_shared_offset(struct ob_lowering *l)
{
    /* cooperative_groups/details/memory.h counts on this size. */
    static const struct ob_name name = {.text = "what cooperative groups reserve"};
    static const struct ob_variable reserved = {&name, OB_SHARED, .size = 288, .align = 16};
    return ob_shared_offset(l, &reserved);
}

static struct ob_binding place_in_memory(struct ob_lowering *l, const struct ob_variable *variable)
{
    if (variable->space == OB_SHARED)
        return *place_shared(l, variable);
    if (!ob_variable_is_data(variable))
        ob_lower_fail(l, OB_ERR_UNSUPPORTED,
                      "%s is not defined in this module, which must be linked first",
                      variable->name->text);
    return (struct ob_binding){OB_BOUND_MEMORY, variable, .offset = variable->offset};
}

struct ob_binding *ob_declare(struct ob_lowering *l, const struct ob_variable *variable)
{
    struct ob_binding binding = {OB_BOUND_MEMORY, .variable = variable};
    if (variable->range)
        return bind_key(l, key_of(l->scope, variable->name, true), binding);

    if (variable->space == OB_REG)
        binding = new_register(l, variable);
    else if (variable->space == OB_PARAM)
        binding.kind = OB_BOUND_ARGUMENT;
    else if (variable->space == OB_LOCAL)
        binding.offset = ob_allocate_local(l, variable);
    else
        binding = place_in_memory(l, variable);
    return ob_bind(l, variable->name, binding);
}

static struct ob_binding *look_up_in(struct ob_lowering *l, const struct ob_scope *scope,
                                     const struct ob_name *name)
{
    struct ob_binding *binding = ob_map_get(&l->bindings, key_of(scope, name, false));
    if (binding || !name->stem)
        return binding;

    const struct ob_binding *range = ob_map_get(&l->bindings, key_of(scope, name->stem, true));
    if (!range || name->number >= range->variable->range)
        return NULL;
    return bind_key(l, key_of(scope, name, false), new_register(l, range->variable));
}

struct ob_binding *ob_look_up(struct ob_lowering *l, const struct ob_name *name)
{
    struct ob_binding *binding = look_up_in(l, l->scope, name);
    for (const struct ob_scope *scope = l->scope->outer; scope && !binding; scope = scope->outer)
        binding = look_up_in(l, scope, name);
    if (!binding && name->variable)
        binding = ob_bind(l, name, place_in_memory(l, name->variable));
    return binding;
}

struct ob_binding *ob_look_up_as(struct ob_lowering *l, const struct ob_operand *operand,
                                 enum ob_binding_kind kind)
{
    static const char *const nouns[] = {
        [OB_BOUND_REGISTER] = "register",        [OB_BOUND_LABEL] = "label",
        [OB_BOUND_TARGETS] = "list of targets",  [OB_BOUND_MEMORY] = "variable",
        [OB_BOUND_ARGUMENT] = ".param variable",
    };
    if (operand->kind != OB_OPERAND_NAME)
        ob_lower_fail(l, OB_ERR_INPUT, "expected the name of a %s", nouns[kind]);
    struct ob_binding *binding = ob_look_up(l, operand->name);
    if (!binding || binding->kind != kind)
        ob_lower_fail(l, OB_ERR_INPUT, "%s is not a %s", operand->name->text, nouns[kind]);
    return binding;
}

uint64_t ob_name_offset(struct ob_lowering *l, const struct ob_operand *operand)
{
    if (!operand->is_element)
        return operand->bits;
    const struct ob_binding *binding = ob_look_up(l, operand->name);
    if (!binding || !binding->variable || binding->kind == OB_BOUND_REGISTER)
        ob_lower_fail(l, OB_ERR_INPUT, "%s is not an array", operand->name->text);
    return operand->bits * (ob_type_bits(binding->variable->type) / 8);
}
