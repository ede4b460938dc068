/* Finds, for checking memory, the shared array from whose address each access's was computed.
 *
 * An address is an array's plus or minus numbers. Anything else that involves one, such as the
 * difference of two, may lead anywhere. An address that comes back from memory counts as a number,
 * so an access through it has no array. */
#include "ptx/flow.h"
#include "ptx/meaning.h"

/* A register's origin is null until it is seen, and then an array or one of these. */
static const struct ob_shared_array number, anywhere;

typedef const struct ob_shared_array *origin;

static origin either(origin a, origin b)
{
    return !a || a == b ? b : !b ? a : &anywhere;
}

static origin of_computation(const origin *origins, const struct ob_instruction *instruction)
{
    origin sources[OB_MAX_SOURCES] = {0};
    bool are_numbers = true;
    for (unsigned i = 0; i < instruction->source_count; i++) {
        sources[i] = origins[instruction->sources[i].reg];
        if (!sources[i])
            return NULL;
        are_numbers &= sources[i] == &number;
    }
    switch (instruction->meaning->role) {
    case OB_MOVE:
    case OB_CONVERT:
        return sources[0];
    case OB_SELECT:
        return either(sources[0], sources[1]);
    case OB_ADD:
        return sources[0] == &number ? sources[1] : sources[1] == &number ? sources[0] : &anywhere;
    case OB_SUBTRACT:
        return sources[1] == &number ? sources[0] : &anywhere;
    default:
        return are_numbers ? &number : &anywhere;
    }
}

/* True if an origin changed. */
static bool follow(origin *origins, const struct ob_instruction *instruction)
{
    origin found = instruction->array                 ? instruction->array
                   : instruction->op == OB_OP_COMPUTE ? of_computation(origins, instruction)
                                                      : &number;
    bool changed = false;
    for (unsigned i = 0; i < OB_MAX_RESULTS; i++) {
        uint32_t reg = instruction->results[i];
        origin merged = reg ? either(origins[reg], found) : origins[0];
        changed |= merged != origins[reg];
        origins[reg] = merged;
    }
    return changed;
}

static void mark_accesses(const origin *origins, struct ob_block *block)
{
    for (size_t i = 0; i < block->count; i++) {
        struct ob_instruction *access = &block->instructions[i];
        origin found = origins[access->sources[0].reg];
        bool may_be_shared = access->space == OB_SHARED || access->space == OB_GENERIC;
        if (ob_op_is_access(access->op) && may_be_shared && found != &number && found != &anywhere)
            access->array = found;
    }
}

void ob_flow_find_origins(struct ob_pass *pass, struct ob_kernel *kernel)
{
    origin *origins = ob_pass_alloc(pass, kernel->register_count, sizeof(origin));
    origins[0] = &number;
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = 0; i < kernel->block_count; i++) {
            ob_pass_spend(pass, kernel->blocks[i]->count);
            for (size_t j = 0; j < kernel->blocks[i]->count; j++)
                changed |= follow(origins, &kernel->blocks[i]->instructions[j]);
        }
    }
    for (size_t i = 0; i < kernel->block_count; i++)
        mark_accesses(origins, kernel->blocks[i]);
}
