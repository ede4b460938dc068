/* The rules by which shapes pass through instructions. */
#include "ptx/shape.h"

#include "ptx/meaning.h"

static struct ob_shape varying(unsigned bits)
{
    return (struct ob_shape){.kind = OB_VARYING, .bits = bits};
}

static struct ob_shape uniform(unsigned bits)
{
    return (struct ob_shape){.kind = OB_REGULAR, .bits = bits};
}

static struct ob_shape progression(unsigned bits, uint64_t first, uint64_t step)
{
    struct ob_shape shape = {.kind = OB_REGULAR, .bits = bits, .known = bits};
    for (unsigned i = 0; i < OB_LANES; i++)
        shape.lanes[i] = ob_low_bits(first + i * step, bits);
    return shape;
}

static struct ob_shape constant(unsigned bits, uint64_t value)
{
    return progression(bits, value, 0);
}

/* Sets how many low bits are known, and restores the shape's invariants. */
static struct ob_shape knowing(struct ob_shape shape, unsigned known)
{
    shape.known = OB_MIN(known, shape.bits);
    uint64_t into_base = shape.lanes[0] - ob_low_bits(shape.lanes[0], shape.known);
    for (unsigned i = 0; i < OB_LANES; i++)
        shape.lanes[i] = ob_low_bits(shape.lanes[i] - into_base, shape.bits);
    shape.wrap = ob_low_bits(shape.wrap, shape.bits);
    return shape;
}

static unsigned trailing_zeros(uint64_t value)
{
    return value ? (unsigned)__builtin_ctzll(value) : 64;
}

/* Of the value in lane 0. */
static unsigned known_zeros(const struct ob_shape *shape)
{
    return OB_MIN(trailing_zeros(shape->lanes[0]), shape->known);
}

/* No lane carries into the unknown bits, so the lanes differ only in the known ones. */
static bool is_contained(const struct ob_shape *shape)
{
    uint64_t all = 0;
    for (unsigned i = 0; i < OB_LANES; i++)
        all |= shape->lanes[i];
    return !shape->wrap && all == ob_low_bits(all, shape->known);
}

bool ob_shape_is_uniform(const struct ob_shape *shape)
{
    if (shape->kind != OB_REGULAR || shape->wrap)
        return false;
    for (unsigned i = 0; i < OB_LANES; i++)
        if (shape->lanes[i] != shape->lanes[0])
            return false;
    return true;
}

bool ob_shape_merge(struct ob_shape *shape, const struct ob_shape *other)
{
    if (other->kind == OB_UNSEEN || shape->kind == OB_VARYING)
        return false;
    if (shape->kind == OB_UNSEEN || other->kind == OB_VARYING) {
        *shape = *other;
        return true;
    }
    bool agree = !shape->wrap || !other->wrap || shape->wrap == other->wrap;
    for (unsigned i = 0; i < OB_LANES; i++)
        agree &= ob_shape_offset(shape, i) == ob_shape_offset(other, i);
    if (!agree) {
        *shape = varying(shape->bits);
        return true;
    }
    unsigned known = OB_MIN(other->known, trailing_zeros(shape->lanes[0] - other->lanes[0]));
    bool changed = known < shape->known || (other->wrap && !shape->wrap) ||
                   (shape->is_thread_index && !other->is_thread_index);
    shape->is_thread_index &= other->is_thread_index;
    shape->wrap |= other->wrap;
    *shape = knowing(*shape, OB_MIN(known, shape->known));
    return changed;
}

/* a + factor * b */
static struct ob_shape add_multiple(struct ob_shape a, const struct ob_shape *b, uint64_t factor)
{
    if (a.wrap && b->wrap)
        return varying(a.bits);
    for (unsigned i = 0; i < OB_LANES; i++)
        a.lanes[i] += factor * b->lanes[i];
    a.wrap += factor * b->wrap;
    return knowing(a, OB_MIN(a.known, b->known + trailing_zeros(factor)));
}

static struct ob_shape multiply(const struct ob_shape *a, const struct ob_shape *b)
{
    if (ob_shape_is_constant(b))
        return add_multiple(constant(a->bits, 0), a, b->lanes[0]);
    if (ob_shape_is_constant(a))
        return multiply(b, a);
    if (!ob_shape_is_uniform(a) || !ob_shape_is_uniform(b))
        return varying(a->bits);
    return knowing(constant(a->bits, a->lanes[0] * b->lanes[0]),
                   OB_MIN(a->known + known_zeros(b), b->known + known_zeros(a)));
}

static struct ob_shape shift_left(struct ob_shape a, const struct ob_shape *b)
{
    if (ob_shape_is_constant(b))
        return add_multiple(constant(a.bits, 0), &a,
                            b->lanes[0] < 64 ? UINT64_C(1) << b->lanes[0] : 0);
    if (!ob_shape_is_exact(&a) || !ob_shape_is_exact(b))
        return varying(a.bits);
    for (unsigned i = 0; i < OB_LANES; i++)
        a.lanes[i] = b->lanes[i] < 64 ? a.lanes[i] << b->lanes[i] : 0;
    return knowing(a, a.bits);
}

static struct ob_shape shift_right(struct ob_shape a, uint64_t amount, bool is_signed)
{
    if (a.is_thread_index && amount == a.bits - 1)
        return constant(a.bits, 0);
    if (amount >= a.bits || !is_contained(&a))
        return varying(a.bits);
    for (unsigned i = 0; i < OB_LANES; i++)
        a.lanes[i] = is_signed ? (uint64_t)(ob_sign_extend(a.lanes[i], a.bits) >> amount)
                               : a.lanes[i] >> amount;
    return knowing(a, a.known == a.bits ? a.bits : a.known - OB_MIN(a.known, (unsigned)amount));
}

static struct ob_shape bitwise(enum ob_role role, struct ob_shape a, struct ob_shape b)
{
    if (ob_shape_is_constant(&a) && !ob_shape_is_constant(&b))
        return bitwise(role, b, a);

    unsigned known = OB_MIN(a.known, b.known), gained = 0;
    if (role == OB_AND && ob_shape_is_constant(&b))
        gained = known < 64 ? trailing_zeros(b.lanes[0] >> known) : 64;
    a = knowing(a, known);
    b = knowing(b, known);
    bool drops_unknown_bits = known + gained >= a.bits && !a.wrap && !b.wrap;
    if (!drops_unknown_bits && (!is_contained(&a) || !is_contained(&b)))
        return varying(a.bits);

    for (unsigned i = 0; i < OB_LANES; i++)
        a.lanes[i] = role == OB_AND  ? a.lanes[i] & b.lanes[i]
                     : role == OB_OR ? a.lanes[i] | b.lanes[i]
                                     : a.lanes[i] ^ b.lanes[i];
    return knowing(a, known + gained);
}

static struct ob_shape divide(const struct ob_instruction *instruction, const struct ob_shape *a,
                              const struct ob_shape *b)
{
    uint64_t divisor = b->lanes[0];
    if (ob_type_is_signed(instruction->type) || !ob_shape_is_constant(b) || !divisor ||
        divisor & (divisor - 1))
        return varying(a->bits);
    if (instruction->meaning->role == OB_DIVIDE)
        return shift_right(*a, trailing_zeros(divisor), false);
    return bitwise(OB_AND, *a, constant(a->bits, divisor - 1));
}

static struct ob_shape resize(const struct ob_shape *a, bool is_signed, unsigned bits)
{
    struct ob_shape result = *a;
    result.bits = bits;
    if (bits <= a->bits)
        return knowing(result, a->known);
    if (is_contained(a)) {
        for (unsigned i = 0; i < OB_LANES; i++)
            if (is_signed)
                result.lanes[i] = (uint64_t)ob_sign_extend(a->lanes[i], a->bits);
        return knowing(result, a->known == a->bits ? bits : a->known);
    }

    bool rises = false, falls = false;
    for (unsigned i = 0; i < OB_LANES; i++) {
        rises |= ob_shape_offset(a, i) > 0;
        falls |= ob_shape_offset(a, i) < 0;
        result.lanes[i] = a->lanes[0] + (uint64_t)ob_shape_offset(a, i);
    }
    if (a->bits != 32 || a->wrap || rises == falls)
        return varying(bits);
    result.wrap = rises ? -(UINT64_C(1) << 32) : UINT64_C(1) << 32;
    return result;
}

/* Whether all lanes of `a` are on the same side of a uniform limit + `bump`, as in tid < 64. */
static bool is_on_one_side(const struct ob_shape *a, struct ob_shape limit, uint64_t bump)
{
    if (!ob_shape_is_uniform(&limit))
        return false;
    limit.lanes[0] += bump;
    unsigned known = OB_MIN(known_zeros(&limit), a->bits - 1);
    struct ob_shape aligned = knowing(*a, OB_MIN(a->known, known));
    return is_contained(&aligned);
}

static struct ob_shape select_between(struct ob_shape a, const struct ob_shape *b,
                                      const struct ob_shape *condition)
{
    ob_shape_merge(&a, b);
    return ob_shape_is_uniform(condition) && !a.wrap ? a : varying(a.bits);
}

/* All the sources are regular. */
static struct ob_shape by_rule(const struct ob_instruction *instruction,
                               const struct ob_shape *sources, unsigned bits)
{
    const struct ob_shape *a = &sources[0], *b = &sources[1];
    enum ob_role role = instruction->meaning->role;

    if (role == OB_MOVE)
        return *a;
    if (role == OB_SELECT)
        return select_between(*a, b, &sources[2]);
    if (ob_type_is_float(instruction->type) || ob_type_is_float(instruction->from))
        return varying(bits);

    switch (role) {
    case OB_ADD:
        return add_multiple(*a, b, 1);
    case OB_SUBTRACT:
        return add_multiple(*a, b, UINT64_MAX);
    case OB_NEGATE:
    case OB_NOT:
        return add_multiple(constant(bits, role == OB_NOT ? UINT64_MAX : 0), a, UINT64_MAX);
    case OB_MULTIPLY:
        return multiply(a, b);
    case OB_DIVIDE:
    case OB_REMAINDER:
        return divide(instruction, a, b);
    case OB_AND:
    case OB_OR:
    case OB_XOR:
        return bitwise(role, *a, *b);
    case OB_SHIFT_LEFT:
        return shift_left(*a, b);
    case OB_SHIFT_RIGHT:
        return ob_shape_is_constant(b)
                   ? shift_right(*a, b->lanes[0], ob_type_is_signed(instruction->type))
                   : varying(bits);
    case OB_CONVERT:
        return resize(a, ob_type_is_signed(instruction->from), bits);
    case OB_COMPARE_BELOW:
        return is_on_one_side(a, *b, 0) || is_on_one_side(b, *a, 1) ? uniform(1) : varying(1);
    case OB_COMPARE_ABOVE:
        return is_on_one_side(a, *b, 1) || is_on_one_side(b, *a, 0) ? uniform(1) : varying(1);
    default:
        return varying(bits);
    }
}

static struct ob_shape of_computation(const struct ob_shapes *shapes,
                                      const struct ob_instruction *instruction, unsigned bits)
{
    struct ob_shape sources[OB_MAX_SOURCES] = {{0}};
    bool all_uniform = true;
    for (unsigned i = 0; i < instruction->source_count; i++) {
        unsigned source_bits = ob_type_bits(ob_meaning_type(instruction, i + 1));
        sources[i] = ob_shape_of(shapes, instruction->sources[i], source_bits);
        if (sources[i].kind == OB_VARYING)
            return varying(bits);
        all_uniform &= ob_shape_is_uniform(&sources[i]);
    }
    struct ob_shape result = by_rule(instruction, sources, bits);
    result.is_thread_index &= instruction->meaning->role == OB_MOVE;
    return result.kind == OB_VARYING && all_uniform ? uniform(bits) : result;
}

struct ob_axis ob_shapes_axis(const struct ob_shapes *shapes, unsigned axis)
{
    struct ob_axis result = {1, shapes->block_size[axis]};
    for (unsigned i = 0; i < axis; i++)
        result.divisor *= shapes->block_size[i];
    /* Without a modulus, the lanes beyond the block's last thread continue the pattern. */
    if (result.modulus > 1 && result.divisor * result.modulus == ob_shapes_threads(shapes))
        result.modulus = 0;
    return result;
}

static struct ob_shape of_thread_index(const struct ob_shapes *shapes, struct ob_axis axis)
{
    struct ob_shape all = {.kind = OB_UNSEEN}, warp = constant(32, 0);
    for (uint32_t first = 0; first < ob_shapes_threads(shapes); first += shapes->warp_threads) {
        for (unsigned i = 0; i < OB_LANES; i++) {
            uint32_t index = (first + i % shapes->warp_threads) / axis.divisor;
            warp.lanes[i] = axis.modulus ? index % axis.modulus : index;
        }
        ob_shape_merge(&all, &warp);
    }
    all.is_thread_index = true;
    return all;
}

static struct ob_shape of_local_base(const struct ob_shapes *shapes)
{
    struct ob_shape shape = uniform(64);
    for (unsigned i = 0; i < OB_LANES; i++)
        shape.lanes[i] = (uint64_t)(i % shapes->warp_threads) * shapes->kernel->local_size;
    return shape;
}

static struct ob_shape of_special(const struct ob_shapes *shapes,
                                  const struct ob_instruction *instruction)
{
    switch (instruction->special) {
    case OB_THREAD_INDEX:
        return of_thread_index(shapes, ob_shapes_axis(shapes, instruction->axis));
    case OB_BLOCK_SIZE:
        return constant(32, shapes->block_size[instruction->axis]);
    case OB_LANE:
        return progression(32, 0, 1);
    case OB_DYNAMIC_SHARED_OFFSET:
        return constant(32, shapes->kernel->dynamic_shared_offset);
    case OB_LOCAL_SIZE:
        return constant(32, shapes->kernel->local_size);
    case OB_LOCAL_BASE:
        return of_local_base(shapes);
    default:
        return uniform(ob_type_bits(instruction->type));
    }
}

static bool source_is_uniform(const struct ob_shapes *shapes,
                              const struct ob_instruction *instruction, unsigned index)
{
    uint32_t reg = instruction->sources[index].reg;
    return !reg || ob_shape_is_uniform(&shapes->registers[reg]);
}

/* A shuffle in which every lane reads the same one. */
static bool is_broadcast(const struct ob_shapes *shapes, const struct ob_instruction *instruction)
{
    struct ob_shape limits = ob_shape_of(shapes, instruction->sources[2], 32);
    return instruction->shuffle == OB_SHUFFLE_INDEX && source_is_uniform(shapes, instruction, 1) &&
           ob_shape_is_constant(&limits) && (limits.lanes[0] & 0x1f1f) == 0x1f;
}

struct ob_shape ob_shape_of(const struct ob_shapes *shapes, struct ob_value value, unsigned bits)
{
    return value.reg ? shapes->registers[value.reg] : constant(bits, value.bits);
}

struct ob_shape ob_shape_of_result(const struct ob_shapes *shapes,
                                   const struct ob_instruction *instruction, unsigned index)
{
    unsigned bits = shapes->kernel->registers[instruction->results[index]].bits;
    for (unsigned i = 0; i < instruction->source_count; i++) {
        uint32_t reg = instruction->sources[i].reg;
        if (reg && shapes->registers[reg].kind == OB_UNSEEN)
            return (struct ob_shape){.kind = OB_UNSEEN};
    }
    switch (instruction->op) {
    case OB_OP_COMPUTE:
        return of_computation(shapes, instruction, bits);
    case OB_OP_SPECIAL:
        return of_special(shapes, instruction);
    case OB_OP_LOAD:
        return source_is_uniform(shapes, instruction, 0) && !instruction->results[1]
                   ? uniform(bits)
                   : varying(bits);
    case OB_OP_SHUFFLE:
        return index == 0 && is_broadcast(shapes, instruction) ? uniform(bits) : varying(bits);
    case OB_OP_ACTIVE:
    case OB_OP_BALLOT:
        return uniform(bits);
    default:
        return varying(bits);
    }
}
