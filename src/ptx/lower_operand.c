/* Reading and writing operands. */
#include "ptx/launch.h"
#include "ptx/lower.h"

#include <string.h>

struct typed_value {
    struct ob_value value;
    unsigned bits; /* 0 if the operand was not recognised */
};

const struct ob_operand *ob_operand(struct ob_lowering *l, unsigned index)
{
    if (index >= l->statement->operand_count)
        ob_lower_fail(l, OB_ERR_INPUT, "%s has too few operands", l->opcode);
    return &l->statement->operands[index];
}

static const struct ob_operand *components(struct ob_lowering *l, const struct ob_operand *whole,
                                           unsigned count)
{
    static const struct ob_name names[] = {
        {.text = "x"}, {.text = "y"}, {.text = "z"}, {.text = "w"}};
    struct ob_operand *items = ob_pass_alloc(&l->pass, count, sizeof(*items));
    for (unsigned i = 0; i < count; i++)
        items[i] =
            (struct ob_operand){OB_OPERAND_NAME, .name = whole->name, .component = &names[i]};
    return items;
}

const struct ob_operand *ob_elements(struct ob_lowering *l, unsigned index, unsigned count)
{
    const struct ob_operand *operand = ob_operand(l, index);
    if (operand->kind == OB_OPERAND_NAME && !operand->component && (count == 2 || count == 4))
        return components(l, operand, count);
    bool is_vector = operand->kind == OB_OPERAND_VECTOR;
    if (count != (is_vector ? operand->count : 1))
        ob_lower_fail(l, OB_ERR_INPUT, "%s has the wrong number of elements", l->opcode);
    return is_vector ? operand->items : operand;
}

void ob_expect_operands(struct ob_lowering *l, unsigned count)
{
    if (l->statement->operand_count > count)
        ob_lower_fail(l, OB_ERR_UNSUPPORTED, "%s with %u operands is not supported", l->opcode,
                      l->statement->operand_count);
}

static struct typed_value read_lane_mask(struct ob_lowering *l, const char *relation)
{
    static const struct {
        const char *relation;
        uint32_t in_lane_0;
        bool inverted;
    } masks[] = {{"eq", 1, false},
                 {"ge", ~0U, false},
                 {"gt", ~1U, false},
                 {"lt", ~0U, true},
                 {"le", ~1U, true}};

    for (size_t i = 0; i < OB_COUNT_OF(masks); i++) {
        if (strcmp(relation, masks[i].relation) != 0)
            continue;
        struct ob_value lane = ob_build_special(l, OB_LANE, 0);
        struct ob_value mask = OB_COMPUTE(l, "_shl", OB_U32, ob_constant(masks[i].in_lane_0), lane);
        return (struct typed_value){masks[i].inverted ? OB_COMPUTE(l, "not", OB_U32, mask) : mask,
                                    32};
    }
    return (struct typed_value){.bits = 0};
}

/* The clock counts nanoseconds, so it is the timer too. */
static struct typed_value read_clock(struct ob_lowering *l, const char *name)
{
    static const struct {
        const char *name;
        unsigned first, bits;
    } clocks[] = {{"%clock", 0, 32},       {"%clock_hi", 32, 32},      {"%clock64", 0, 64},
                  {"%globaltimer", 0, 64}, {"%globaltimer_lo", 0, 32}, {"%globaltimer_hi", 32, 32}};

    for (size_t i = 0; i < OB_COUNT_OF(clocks); i++) {
        if (strcmp(name, clocks[i].name) != 0)
            continue;
        struct ob_instruction clock = {OB_OP_SERVICE, .service = OB_SERVICE_CLOCK};
        struct ob_value time = ob_build_value(l, clock, 64);
        return (struct typed_value){ob_build_extract(l, time, 64, clocks[i].first, clocks[i].bits),
                                    clocks[i].bits};
    }
    return (struct typed_value){.bits = 0};
}

static struct typed_value read_special(struct ob_lowering *l, const struct ob_operand *operand)
{
    static const char *const names[] = {
        [OB_THREAD_INDEX] = "%tid",
        [OB_BLOCK_SIZE] = "%ntid",
        [OB_BLOCK_INDEX] = "%ctaid",
        [OB_GRID_SIZE] = "%nctaid",
        [OB_LANE] = "%laneid",
        [OB_WARP] = "%warpid",
        [OB_PROCESSOR] = "%smid",
        [OB_PROCESSOR_COUNT] = "%nsmid",
        [OB_DYNAMIC_SHARED_SIZE] = "%dynamic_smem_size",
    };
    const char *name = operand->name->text;
    const char *component = operand->component ? operand->component->text : "";
    unsigned axis = strlen(component) == 1 ? (unsigned)(component[0] - 'x') : 3;

    for (enum ob_special special = 0; special < OB_COUNT_OF(names); special++) {
        bool has_axis = special <= OB_GRID_SIZE;
        if (!names[special] || strcmp(name, names[special]) != 0)
            continue;
        if (has_axis && !strcmp(component, "w"))
            return (struct typed_value){ob_constant(0), 32};
        if (has_axis == (axis < 3))
            return (struct typed_value){ob_build_special(l, special, has_axis ? axis : 0), 32};
    }
    if (!strcmp(name, "WARP_SZ") || !strcmp(name, "%nwarpid"))
        return (struct typed_value){ob_constant(32), 32};
    if (!strcmp(name, "%reserved_smem_offset_1"))
        return (struct typed_value){ob_constant(ob_reserved_shared_offset(l)), 32};
    if (!strcmp(name, "%total_smem_size")) {
        struct ob_value fixed = ob_build_special(l, OB_DYNAMIC_SHARED_OFFSET, 0);
        struct ob_value dynamic = ob_build_special(l, OB_DYNAMIC_SHARED_SIZE, 0);
        return (struct typed_value){OB_COMPUTE(l, "add", OB_U32, fixed, dynamic), 32};
    }
    if (!strcmp(name, "%envreg1") || !strcmp(name, "%envreg2")) {
        struct ob_value address = ob_build_special(l, OB_GRID_WORKSPACE, 0);
        unsigned first = strcmp(name, "%envreg1") ? 0 : 32;
        return (struct typed_value){ob_build_extract(l, address, 64, first, 32), 32};
    }
    if (!strncmp(name, "%lanemask_", strlen("%lanemask_")))
        return read_lane_mask(l, name + strlen("%lanemask_"));
    return read_clock(l, name);
}

static struct ob_value add_offset(struct ob_lowering *l, struct ob_value value, enum ob_type type,
                                  uint64_t offset)
{
    return offset ? OB_COMPUTE(l, "add", type, value, ob_constant(offset)) : value;
}

static struct ob_value shared_address(struct ob_lowering *l, const struct ob_shared_array *array)
{
    struct ob_instruction start = {OB_OP_SPECIAL, OB_U32, .special = OB_DYNAMIC_SHARED_OFFSET};
    if (!array->variable->is_extern) {
        start = ob_build_meaning(l, "mov", OB_U32);
        start.sources[0] = ob_constant(array->offset);
    }
    start.array = array;
    return ob_build_value(l, start, 32);
}

/* Shared and local addresses count from the start of their space. The others are generic. */
static struct typed_value read_address(struct ob_lowering *l, const struct ob_binding *binding)
{
    const struct ob_variable *variable = binding->variable;
    if (binding->kind == OB_BOUND_ARGUMENT)
        return (struct typed_value){ob_argument_spill(l, binding), 64};
    if (variable->space == OB_SHARED)
        return (struct typed_value){shared_address(l, binding->array), 32};
    if (variable->space == OB_LOCAL)
        return (struct typed_value){ob_local_address(l, binding->offset), 64};

    enum ob_special base = variable->space == OB_PARAM ? OB_PARAMETER_BASE : OB_DATA_BASE;
    return (struct typed_value){
        add_offset(l, ob_build_special(l, base, 0), OB_U64, binding->offset), 64};
}

static struct typed_value read_name(struct ob_lowering *l, const struct ob_operand *operand)
{
    const struct ob_binding *binding = ob_look_up(l, operand->name);
    if (!binding && operand->name->function)
        return (struct typed_value){ob_constant(operand->name->function->address), 64};
    if (!binding)
        return read_special(l, operand);
    if (binding->kind == OB_BOUND_REGISTER) {
        uint32_t reg = ob_register_named(binding, operand);
        return (struct typed_value){ob_register(reg), l->kernel->registers[reg].bits};
    }
    if (operand->component || !binding->variable)
        return (struct typed_value){.bits = 0};
    return read_address(l, binding);
}

static struct ob_value resize(struct ob_lowering *l, struct ob_value value, unsigned from_bits,
                              unsigned to_bits, bool is_signed)
{
    if ((from_bits == 1) != (to_bits == 1) || !from_bits || !to_bits)
        ob_lower_fail(l, OB_ERR_INPUT, "an operand of %s has the wrong type", l->opcode);
    if (!value.reg && !is_signed)
        return ob_constant(ob_low_bits(value.bits, to_bits));
    enum ob_type from = is_signed ? ob_type_signed(from_bits) : ob_type_unsigned(from_bits);
    return ob_build_convert(l, value, from, ob_type_unsigned(to_bits));
}

struct ob_value ob_read(struct ob_lowering *l, const struct ob_operand *operand, enum ob_type type)
{
    if (!type)
        ob_lower_refuse(l);
    if (operand->kind >= OB_OPERAND_ADDRESS)
        ob_lower_fail(l, OB_ERR_INPUT, "%s needs a register or a number here", l->opcode);
    if (operand->kind != OB_OPERAND_NAME)
        return ob_constant(ob_operand_bits(operand, type));

    struct typed_value named = read_name(l, operand);
    if (!named.bits)
        ob_lower_fail(l, OB_ERR_UNSUPPORTED, "%s is not declared, or not supported",
                      operand->name->text);
    struct ob_value value = resize(l, named.value, named.bits, ob_type_bits(type), false);
    if (operand->has_minus)
        value = OB_COMPUTE(l, "neg", type, value);
    if (operand->negated)
        return OB_COMPUTE(l, "not", type, value);
    return add_offset(l, value, type, ob_name_offset(l, operand));
}

void ob_write_register(struct ob_lowering *l, uint32_t reg, struct ob_value value)
{
    struct ob_value old = ob_register(reg);
    enum ob_type type = ob_type_unsigned(l->kernel->registers[reg].bits);

    if (l->is_guarded && type == OB_PRED) {
        struct ob_value changes = OB_COMPUTE(l, "xor", type, old, value);
        value = OB_COMPUTE(l, "xor", type, old, OB_COMPUTE(l, "and", type, changes, l->guard));
    } else if (l->is_guarded) {
        value = OB_COMPUTE(l, "selp", type, value, old, l->guard);
    }
    ob_build_assign(l, reg, value);
}

void ob_write(struct ob_lowering *l, const struct ob_operand *operand, struct ob_value value,
              enum ob_type type)
{
    if (operand->kind == OB_OPERAND_NAME && !strcmp(operand->name->text, "_"))
        return;
    uint32_t reg = ob_register_named(ob_look_up_as(l, operand, OB_BOUND_REGISTER), operand);
    if (!reg)
        ob_lower_fail(l, OB_ERR_INPUT, "%s cannot write that part of %s", l->opcode,
                      operand->name->text);
    unsigned bits = l->kernel->registers[reg].bits;
    ob_write_register(l, reg, resize(l, value, ob_type_bits(type), bits, ob_type_is_signed(type)));
}

struct ob_value ob_source(struct ob_lowering *l, unsigned index, enum ob_type type)
{
    return ob_read(l, ob_operand(l, index), type);
}

void ob_result(struct ob_lowering *l, struct ob_value value, enum ob_type type)
{
    const struct ob_operand *operand = ob_operand(l, 0);
    ob_write(l, operand->kind == OB_OPERAND_PAIR ? &operand->items[0] : operand, value, type);
}

const struct ob_operand *ob_second_result(struct ob_lowering *l)
{
    const struct ob_operand *operand = ob_operand(l, 0);
    return operand->kind == OB_OPERAND_PAIR ? &operand->items[1] : NULL;
}
