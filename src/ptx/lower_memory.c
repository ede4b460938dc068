/* Loads, stores, atomics, fences and addresses. */
#include "ptx/lower.h"
#include "ptx/meaning.h"

#include <stdio.h>

#define MAX_ELEMENTS 8

/* In the order of the modifiers that take_ordering() takes. */
enum ordering { WEAK, VOLATILE, RELAXED, ACQUIRE, RELEASE, ACQUIRE_RELEASE, SEQUENTIAL };

struct place {
    enum ob_space space;
    struct ob_value address;
    uint64_t offset;
    struct ob_binding *argument; /* if it is in a .param variable of a call instead */
};

static enum ordering take_ordering(struct ob_lowering *l)
{
    int ordering =
        OB_TAKE_ONE(l, "weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc");
    return ordering < 0 ? WEAK : (enum ordering)ordering;
}

/* True if no other block is concerned. */
static bool take_scope(struct ob_lowering *l)
{
    return OB_TAKE_ONE(l, "cta", "cluster", "gpu", "gl", "sys") == 0;
}

static void take_cache_hints(struct ob_lowering *l)
{
    OB_TAKE_ONE(l, "ca", "cg", "cs", "lu", "cv", "wb", "wt");
    OB_TAKE_ONE(l, "nc", "mmio");
    for (unsigned i = l->modifier_count; i--;)
        if (!strncmp(l->modifiers[i], "L1::", 4) || !strncmp(l->modifiers[i], "L2::", 4))
            ob_take(l, l->modifiers[i]);
}

static void build_fence(struct ob_lowering *l, enum ob_fence fence)
{
    ob_build(l, (struct ob_instruction){OB_OP_FENCE, .fence = fence});
}

/* Comes before and after each access. One that is not weak may not even be moved or merged. */
static void order_access(struct ob_lowering *l, enum ordering ordering, enum ordering this_side)
{
    if (ordering == this_side || ordering == ACQUIRE_RELEASE)
        build_fence(l, OB_FENCE_ACQUIRE_RELEASE);
    else if (ordering != WEAK)
        build_fence(l, OB_FENCE_BLOCK);
}

static struct ob_value to_generic(struct ob_lowering *l, enum ob_space space,
                                  struct ob_value address)
{
    if (space != OB_SHARED && space != OB_LOCAL)
        return address;
    struct ob_value base =
        ob_build_special(l, space == OB_SHARED ? OB_SHARED_BASE : OB_LOCAL_BASE, 0);
    return OB_COMPUTE(l, "add", OB_U64, base, address);
}

static struct place read_place(struct ob_lowering *l, unsigned index, enum ob_space space)
{
    const struct ob_operand *brackets = ob_operand(l, index);
    if (!brackets->is_element && (brackets->kind != OB_OPERAND_ADDRESS || brackets->count != 1))
        ob_lower_fail(l, OB_ERR_INPUT, "%s needs an address in brackets", l->opcode);

    struct ob_operand base = brackets->is_element ? *brackets : brackets->items[0];
    struct place place = {.space = space};
    if (base.kind == OB_OPERAND_NAME) {
        struct ob_binding *binding = ob_look_up(l, base.name);
        place.offset = ob_name_offset(l, &base);
        base.bits = 0;
        if (binding && binding->kind == OB_BOUND_ARGUMENT) {
            place.argument = binding;
            return place;
        }
        if (binding && binding->kind == OB_BOUND_MEMORY)
            place.space = binding->variable->space;
        else if (space == OB_PARAM && l->frame->caller)
            place.space = OB_LOCAL; /* where taking the address of an argument has put it */
    }
    if (place.space == OB_SHARED)
        place.address = ob_read(l, &base, OB_U32);
    else
        place.address = to_generic(l, place.space, ob_read(l, &base, OB_U64));
    return place;
}

static struct ob_instruction access_at(enum ob_op op, enum ob_type type, const struct place *place,
                                       uint64_t offset)
{
    return (struct ob_instruction){op,
                                   type,
                                   .space = place->space,
                                   .offset = (int64_t)(place->offset + offset),
                                   .source_count = 1,
                                   .sources = {place->address}};
}

struct ob_instruction ob_read_access(struct ob_lowering *l, enum ob_op op, enum ob_type type,
                                     unsigned index, enum ob_space space)
{
    struct place place = read_place(l, index, space);
    if (place.argument)
        ob_lower_refuse(l);
    struct ob_instruction access = access_at(op, type, &place, 0);
    access.extent = ob_type_bits(type) / 8;
    return access;
}

/* What ld and st have in common. */
struct transfer {
    struct place place;
    enum ordering ordering;
    const struct ob_operand *elements;
    unsigned count, bits;
};

static struct transfer take_transfer(struct ob_lowering *l, unsigned address_index)
{
    struct transfer t = {.bits = ob_type_bits(l->type)};
    enum ob_space space = ob_take_space(l);
    t.ordering = take_ordering(l);
    if (t.ordering == WEAK && ob_has(l, "cv"))
        t.ordering = VOLATILE;
    t.count = 1U << (OB_TAKE_ONE(l, "v2", "v4", "v8") + 1);
    take_scope(l);
    take_cache_hints(l);
    ob_lower_check_modifiers(l);
    if (t.bits < 8)
        ob_lower_refuse(l);

    t.elements = ob_elements(l, 1 - address_index, t.count);
    t.place = read_place(l, address_index, space);
    return t;
}

/* How wide each access is. A vector that is not weak stays in one piece, because CUB's scans keep
 * a flag and its value in one. */
static unsigned word_bits(const struct transfer *t)
{
    return t->ordering == WEAK ? t->bits : OB_MIN(t->bits * t->count, 64);
}

static bool is_one_pair(const struct transfer *t)
{
    return t->ordering != WEAK && t->bits * t->count == 128 && !t->place.argument;
}

static struct ob_instruction word_access(enum ob_op op, const struct transfer *t, unsigned index)
{
    unsigned bits = word_bits(t);
    struct ob_instruction access =
        access_at(op, ob_type_unsigned(bits), &t->place, index * bits / 8);
    access.is_strong = t->ordering != WEAK;
    access.extent = index ? 0 : t->bits * t->count / 8;
    return access;
}

static void load_words(struct ob_lowering *l, const struct transfer *t, struct ob_value *words)
{
    unsigned bits = word_bits(t);
    for (unsigned i = 0; i < t->bits * t->count / bits; i++) {
        struct ob_instruction load = word_access(OB_OP_LOAD, t, i);
        if (is_one_pair(t))
            words[1].reg = load.results[1] = ob_build_register(l, 64);
        words[i] = t->place.argument
                       ? ob_argument_load(l, t->place.argument, (uint64_t)load.offset, bits / 8)
                       : ob_build_value(l, load, bits);
        if (is_one_pair(t))
            break;
    }
}

void ob_lower_load(struct ob_lowering *l)
{
    struct transfer t = take_transfer(l, 1);
    struct ob_value words[MAX_ELEMENTS] = {{0}};
    unsigned bits = word_bits(&t);

    order_access(l, t.ordering, RELEASE);
    load_words(l, &t, words);
    order_access(l, t.ordering, ACQUIRE);
    for (unsigned i = 0; i < t.count; i++) {
        unsigned first = i * t.bits;
        ob_write(l, &t.elements[i],
                 ob_build_extract(l, words[first / bits], bits, first % bits, t.bits), l->type);
    }
}

static void store_words(struct ob_lowering *l, const struct transfer *t,
                        const struct ob_value *words)
{
    unsigned bits = word_bits(t), at_once = is_one_pair(t) ? 2 : 1;
    for (unsigned i = 0; i * bits < t->bits * t->count; i += at_once) {
        struct ob_instruction store = word_access(OB_OP_STORE, t, i);
        for (unsigned j = 0; j < at_once; j++)
            store.sources[store.source_count++] = words[i + j];
        if (t->place.argument)
            ob_argument_store(l, t->place.argument, (uint64_t)store.offset, bits / 8, words[i]);
        else
            ob_build(l, store);
    }
}

void ob_lower_store(struct ob_lowering *l)
{
    struct transfer t = take_transfer(l, 0);
    struct ob_value words[MAX_ELEMENTS] = {{0}};
    unsigned bits = word_bits(&t);

    for (unsigned i = 0; i < t.count; i++) {
        unsigned first = i * t.bits;
        struct ob_value element = ob_read(l, &t.elements[i], l->type);
        words[first / bits] =
            ob_build_insert(l, words[first / bits], bits, element, first % bits, t.bits);
    }
    order_access(l, t.ordering, RELEASE);
    store_words(l, &t, words);
    order_access(l, t.ordering, ACQUIRE);
}

void ob_lower_atomic(struct ob_lowering *l)
{
    unsigned address_index = strcmp(l->opcode, "red") ? 1 : 0;
    enum ob_space space = ob_take_space(l);
    enum ordering ordering = take_ordering(l);
    take_scope(l);
    take_cache_hints(l);
    ob_take(l, "noftz");
    if (l->modifier_count != 1)
        ob_lower_refuse(l);

    if (ob_has(l, "cas") || ob_has(l, "exch"))
        l->block->may_lock = l->may_hold_lock = true;

    char name[32];
    snprintf(name, sizeof(name), "_atom.%s", l->modifiers[--l->modifier_count]);
    const struct ob_meaning *meaning = ob_build_meaning(l, name, l->type).meaning;
    struct ob_instruction atomic = ob_read_access(l, OB_OP_ATOMIC, l->type, address_index, space);
    atomic.meaning = meaning;
    atomic.source_count = ob_meaning_arity(meaning);
    for (unsigned i = 1; i < atomic.source_count; i++)
        atomic.sources[i] = ob_source(l, address_index + i, l->type);

    order_access(l, ordering, RELEASE);
    struct ob_value old = ob_build_value(l, atomic, ob_type_bits(l->type));
    order_access(l, ordering, ACQUIRE);
    if (address_index)
        ob_result(l, old, l->type);
}

struct copy {
    struct ob_instruction load, store; /* of the first word */
    unsigned size;
};

/* Unless it `loads`, it stores zeros. */
static void copy_words(struct ob_lowering *l, struct copy c, bool loads)
{
    c.load.extent = c.store.extent = c.size;
    c.store.source_count = 2;
    for (unsigned done = 0; done < c.size; done += 4) {
        c.store.sources[1] = loads ? ob_build_value(l, c.load, 32) : ob_constant(0);
        ob_build(l, c.store);
        c.load.extent = c.store.extent = 0;
        c.load.offset = (int64_t)((uint64_t)c.load.offset + 4);
        c.store.offset = (int64_t)((uint64_t)c.store.offset + 4);
    }
}

static void copy_bytes(struct ob_lowering *l, struct copy c, struct ob_value count,
                       struct ob_block *after)
{
    struct ob_block *loop = ob_build_block(l);
    struct ob_value done = ob_register(ob_build_register(l, 32));
    ob_build_assign(l, done.reg, ob_constant(0));
    ob_build_jump(l, loop, loop);
    ob_build_branch(l, OB_COMPUTE(l, "setp.hs", OB_U32, done, count), after, ob_build_block(l));

    c.load.type = c.store.type = OB_U8;
    c.load.extent = c.store.extent = 1;
    c.load.sources[0] =
        OB_COMPUTE(l, "add", OB_U64, c.load.sources[0], ob_build_convert(l, done, OB_U32, OB_U64));
    c.store.sources[0] = OB_COMPUTE(l, "add", OB_U32, c.store.sources[0], done);
    c.store.sources[c.store.source_count++] = ob_build_value(l, c.load, 8);
    ob_build(l, c.store);
    ob_build_assign(l, done.reg, OB_COMPUTE(l, "add", OB_U32, done, ob_constant(1)));
    ob_build_jump(l, loop, NULL);
}

/* Operand 3 is how many bytes to read, or else a predicate that says to read none. */
static void copy_part(struct ob_lowering *l, struct copy c)
{
    const struct ob_operand *limit = ob_operand(l, 3);
    const struct ob_binding *named =
        limit->kind == OB_OPERAND_NAME ? ob_look_up(l, limit->name) : NULL;
    struct ob_value size = ob_constant(c.size);
    struct ob_value count =
        named && named->variable && named->variable->type == OB_PRED
            ? OB_COMPUTE(l, "selp", OB_U32, ob_constant(0), size, ob_read(l, limit, OB_PRED))
            : ob_read(l, limit, OB_U32);
    struct ob_block *whole = ob_build_block(l), *after = ob_build_block(l);

    ob_build_branch(l, OB_COMPUTE(l, "setp.hs", OB_U32, count, size), whole, ob_build_block(l));
    copy_words(l, c, false);
    copy_bytes(l, c, count, after);
    l->block = whole;
    copy_words(l, c, true);
    ob_build_jump(l, after, after);
}

/* cp.async [to], [from], size [, limit] [, policy]. It is done at once, so nothing need wait. */
void ob_lower_copy(struct ob_lowering *l)
{
    if (!ob_take(l, "async"))
        ob_lower_refuse(l);
    if (OB_TAKE_ONE(l, "commit_group", "wait_group", "wait_all") >= 0)
        return;
    if (ob_take(l, "mbarrier")) {
        ob_lower_copy_arrival(l);
        return;
    }
    unsigned operands = l->statement->operand_count - ob_has(l, "L2::cache_hint");
    take_cache_hints(l);
    if (!ob_take(l, "global") || ob_take_space(l) != OB_SHARED)
        ob_lower_refuse(l);
    ob_lower_check_modifiers(l);

    struct copy c = {.store = ob_read_access(l, OB_OP_STORE, OB_U32, 0, OB_SHARED)};
    c.load = ob_read_access(l, OB_OP_LOAD, OB_U32, 1, OB_GLOBAL);
    c.size = (unsigned)ob_source(l, 2, OB_U32).bits;
    if ((c.size != 4 && c.size != 8 && c.size != 16) || c.store.space != OB_SHARED ||
        c.load.space == OB_SHARED)
        ob_lower_fail(l, OB_ERR_INPUT, "cp.async copies 4, 8 or 16 bytes into shared memory");
    if (operands > 3)
        copy_part(l, c);
    else
        copy_words(l, c, true);
}

void ob_lower_fence(struct ob_lowering *l)
{
    if (ob_take(l, "proxy") && !ob_take(l, "alias"))
        ob_lower_refuse(l);
    bool is_sequential = take_ordering(l) == SEQUENTIAL || !strcmp(l->opcode, "membar");
    build_fence(l, take_scope(l)   ? OB_FENCE_BLOCK
                   : is_sequential ? OB_FENCE_SEQUENTIAL
                                   : OB_FENCE_ACQUIRE_RELEASE);
}

static struct ob_value from_generic(struct ob_lowering *l, enum ob_space space,
                                    struct ob_value address)
{
    if (space != OB_SHARED && space != OB_LOCAL)
        return address;
    return OB_COMPUTE(l, "sub", OB_U64, address, to_generic(l, space, ob_constant(0)));
}

void ob_lower_convert_address(struct ob_lowering *l)
{
    enum ob_space space = ob_take_space(l);
    struct ob_value address = ob_source(l, 1, OB_U64);
    address = ob_take(l, "to") ? from_generic(l, space, address) : to_generic(l, space, address);
    ob_result(l, address, OB_U64);
}

static struct ob_value lies_within(struct ob_lowering *l, struct ob_value address,
                                   enum ob_special base, uint64_t offset, struct ob_value size)
{
    struct ob_value start =
        OB_COMPUTE(l, "add", OB_U64, ob_build_special(l, base, 0), ob_constant(offset));
    return OB_COMPUTE(l, "setp.lo", OB_U64, OB_COMPUTE(l, "sub", OB_U64, address, start), size);
}

/* Constant variables lie among the global ones, so each run of them is a window of its own. */
static struct ob_value points_to_constant(struct ob_lowering *l, struct ob_value address)
{
    const struct ob_module *module = l->kernel->function->module;
    struct ob_value found = ob_constant(0);
    for (size_t i = 0; i < module->data_count; i++) {
        uint64_t start = module->data[i]->offset, size = 0;
        for (; i < module->data_count && module->data[i]->space == OB_CONST; i++)
            size = module->data[i]->offset + module->data[i]->size - start;
        if (size)
            found = OB_COMPUTE(l, "or", OB_PRED, found,
                               lies_within(l, address, OB_DATA_BASE, start, ob_constant(size)));
    }
    return found;
}

/* The window of a kernel's parameters is within the global one. */
static struct ob_value points_into(struct ob_lowering *l, enum ob_space space,
                                   struct ob_value address)
{
    struct ob_value elsewhere;
    switch (space) {
    case OB_SHARED:
        return lies_within(l, address, OB_SHARED_BASE, 0, ob_constant(OB_MAX_SHARED_SIZE));
    case OB_LOCAL:
        return lies_within(
            l, address, OB_LOCAL_BASE, 0,
            ob_build_convert(l, ob_build_special(l, OB_LOCAL_SIZE, 0), OB_U32, OB_U64));
    case OB_PARAM:
        return lies_within(l, address, OB_PARAMETER_BASE, 0,
                           ob_constant(l->kernel->function->parameter_bytes));
    case OB_CONST:
        return points_to_constant(l, address);
    case OB_GLOBAL:
        elsewhere = points_into(l, OB_SHARED, address);
        elsewhere = OB_COMPUTE(l, "or", OB_PRED, elsewhere, points_into(l, OB_LOCAL, address));
        elsewhere = OB_COMPUTE(l, "or", OB_PRED, elsewhere, points_into(l, OB_CONST, address));
        return OB_COMPUTE(l, "not", OB_PRED, elsewhere);
    default:
        ob_lower_refuse(l);
    }
}

void ob_lower_test_address(struct ob_lowering *l)
{
    enum ob_space space = ob_take_space(l);
    ob_result(l, points_into(l, space, ob_source(l, 1, OB_U64)), OB_PRED);
}

/* These affect only speed. (One kernel starts only after the last has ended.) */
void ob_lower_hint(struct ob_lowering *l)
{
    l->modifier_count = 0;
}

/* A policy for caches is opaque, and only hints use it. */
void ob_lower_policy(struct ob_lowering *l)
{
    ob_lower_hint(l);
    ob_result(l, ob_constant(0), OB_U64);
}
