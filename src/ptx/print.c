#include "ptx/print.h"

#include "ptx/launch.h"
#include "ptx/meaning.h"
#include "ptx/set.h"

#include <assert.h>
#include <inttypes.h>

static const char *const spaces[] = {
    [OB_GENERIC] = "GENERIC", [OB_PARAM] = "PARAM",   [OB_LOCAL] = "LOCAL",
    [OB_SHARED] = "SHARED",   [OB_GLOBAL] = "GLOBAL", [OB_CONST] = "CONST",
};

static const char *const specials[] = {
    [OB_THREAD_INDEX] = "THREAD_INDEX(%u)",
    [OB_BLOCK_SIZE] = "BLOCK_SIZE_%u",
    [OB_BLOCK_INDEX] = "BLOCK_INDEX(%u)",
    [OB_GRID_SIZE] = "GRID_SIZE(%u)",
    [OB_LANE] = "LANE_INDEX",
    [OB_WARP] = "WARP_INDEX",
    [OB_PROCESSOR] = "PROCESSOR",
    [OB_PROCESSOR_COUNT] = "PROCESSOR_COUNT",
    [OB_DYNAMIC_SHARED_OFFSET] = "DYNAMIC_SHARED_OFFSET",
    [OB_DYNAMIC_SHARED_SIZE] = "DYNAMIC_SHARED_SIZE",
    [OB_LOCAL_SIZE] = "LOCAL_SIZE",
    [OB_TALLY_TRUE] = "TALLY_TRUE",
    [OB_TALLY_FALSE] = "TALLY_FALSE",
    [OB_PARAMETER_BASE] = "PARAMETER_BASE",
    [OB_DATA_BASE] = "DATA_BASE",
    [OB_SHARED_BASE] = "SHARED_BASE",
    [OB_LOCAL_BASE] = "LOCAL_BASE",
    [OB_GRID_WORKSPACE] = "GRID_WORKSPACE",
};

static const char *const fences[] = {
    [OB_FENCE_BLOCK] = "FENCE_BLOCK",
    [OB_FENCE_ACQUIRE_RELEASE] = "FENCE_ACQUIRE_RELEASE",
    [OB_FENCE_SEQUENTIAL] = "FENCE_SEQUENTIAL",
};

void ob_print(struct ob_printer *p, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    ob_buf_vprintf(&p->out, format, args);
    va_end(args);
}

static bool is_kept(const struct ob_printer *p, uint32_t reg)
{
    return p->kept && ob_set_has(p->kept, reg);
}

static void print_register(struct ob_printer *p, uint32_t reg)
{
    ob_print(p, "%sr%u", is_kept(p, reg) ? "kept->" : "", reg);
}

size_t ob_print_declarations(struct ob_printer *p, bool kept)
{
    static const unsigned widths[] = {64, 32, 1, 16, 8};
    size_t size = 0;
    for (size_t i = 0; i < OB_COUNT_OF(widths); i++) {
        for (uint32_t reg = 1; reg < p->kernel->register_count; reg++) {
            if (p->kernel->registers[reg].bits != widths[i] || is_kept(p, reg) != kept ||
                (p->used && !ob_set_has(p->used, reg)))
                continue;
            ob_print(p, "    %s r%u;\n", ob_type_c_name(ob_type_unsigned(widths[i])), reg);
            size += widths[i] == 1 ? sizeof(uint32_t) : widths[i] / 8;
        }
    }
    return size;
}

/* To read a variable that was never set would let the compiler discard the code around it. */
void ob_print_initial_values(struct ob_printer *p)
{
    for (uint32_t reg = 1; reg < p->kernel->register_count; reg++) {
        if (!ob_set_has(p->kernel->blocks[0]->live_in, p->kernel->registers[reg].slot))
            continue;
        ob_print(p, "    ");
        print_register(p, reg);
        ob_print(p, " = 0;\n");
    }
}

void ob_print_value(struct ob_printer *p, struct ob_value value, enum ob_type type)
{
    if (ob_type_is_reinterpreted(type))
        ob_print(p, "AS(");
    if (value.reg)
        print_register(p, value.reg);
    else if (type == OB_PRED)
        ob_print(p, value.bits ? "ALL" : "0u");
    else
        ob_print(p, "(u%u)%" PRIu64 "UL", ob_type_bits(type), value.bits);
    if (ob_type_is_reinterpreted(type))
        ob_print(p, ", %s)", ob_type_c_name(type));
}

static enum ob_type source_type(const struct ob_instruction *instruction, unsigned index)
{
    switch (instruction->op) {
    case OB_OP_COMPUTE:
    case OB_OP_ATOMIC:
        return ob_meaning_type(instruction, index + 1);
    case OB_OP_STORE:
        return instruction->type;
    case OB_OP_MATCH:
        return index ? OB_U32 : instruction->type;
    case OB_OP_BALLOT:
    case OB_OP_TALLY:
        return index ? OB_U32 : OB_PRED;
    case OB_OP_SERVICE:
        return OB_U64;
    case OB_OP_TEXTURE:
        return index ? OB_U32 : OB_U64;
    default:
        return OB_U32;
    }
}

static void print_address(struct ob_printer *p, const struct ob_instruction *access)
{
    enum ob_type type = access->space == OB_SHARED ? OB_U32 : OB_U64;
    ob_print(p, "%s at = ", ob_type_c_name(type));
    ob_print_value(p, access->sources[0], type);
    if (access->offset) {
        ob_print(p, " + ");
        ob_print_value(p, ob_constant((uint64_t)access->offset), type);
    }
    ob_print(p, "; ");
}

void ob_print_sources(struct ob_printer *p, const struct ob_instruction *instruction)
{
    if (ob_op_is_access(instruction->op))
        print_address(p, instruction);
    for (unsigned i = ob_op_is_access(instruction->op); i < instruction->source_count; i++) {
        enum ob_type type = source_type(instruction, i);
        ob_print(p, "%s %c = ", ob_type_c_name(type), 'a' + i);
        ob_print_value(p, instruction->sources[i], type);
        ob_print(p, "; ");
    }
}

void ob_print_result(struct ob_printer *p, uint32_t reg, const char *expression, enum ob_type type)
{
    if (!reg)
        return;
    print_register(p, reg);
    if (ob_type_is_reinterpreted(type))
        ob_print(p, " = AS(%s, u%u); ", expression, ob_type_bits(type));
    else
        ob_print(p, " = %s; ", expression);
}

static void print_computation(struct ob_printer *p, const struct ob_instruction *instruction)
{
    enum ob_type type = ob_meaning_type(instruction, 0);
    ob_print(p, "%s r = (", ob_type_c_name(type));
    ob_meaning_expand(instruction, false, &p->out);
    ob_print(p, instruction->meaning->role >= OB_COMPARE ? ") ? ALL : 0u; " : "); ");
    ob_print_result(p, instruction->results[0], "r", type);
}

static void print_special(struct ob_printer *p, const struct ob_instruction *instruction)
{
    print_register(p, instruction->results[0]);
    ob_print(p, " = ");
    ob_print(p, specials[instruction->special], instruction->axis);
    ob_print(p, "; ");
}

static void print_load(struct ob_printer *p, const struct ob_instruction *load)
{
    const char *type = ob_type_c_name(load->type);
    if (load->results[1]) {
        ob_print(p, "ulong2 r = LOAD_PAIR(%s, at); ", spaces[load->space]);
        ob_print_result(p, load->results[0], "r.x", load->type);
        ob_print_result(p, load->results[1], "r.y", load->type);
    } else {
        ob_print(p, "%s r = LOAD(%s, %s, at); ", type, spaces[load->space], type);
        ob_print_result(p, load->results[0], "r", load->type);
    }
}

static void print_store(struct ob_printer *p, const struct ob_instruction *store)
{
    if (store->source_count == 3)
        ob_print(p, "STORE_PAIR(%s, at, (ulong2)(b, c)); ", spaces[store->space]);
    else
        ob_print(p, "STORE(%s, %s, at, b); ", spaces[store->space], ob_type_c_name(store->type));
}

/* The function of OpenCL 1.2 that does the same, or null. */
static const char *atomic_function(const struct ob_instruction *atomic)
{
    static const char *const functions[][2] = {
        {"_atom.add", "atomic_add"},   {"_atom.min", "atomic_min"}, {"_atom.max", "atomic_max"},
        {"_atom.and", "atomic_and"},   {"_atom.or", "atomic_or"},   {"_atom.xor", "atomic_xor"},
        {"_atom.exch", "atomic_xchg"},
    };
    bool is_word = ob_type_is_integer(atomic->type) && ob_type_bits(atomic->type) == 32;
    for (size_t i = 0; is_word && i < OB_COUNT_OF(functions); i++)
        if (!strcmp(atomic->meaning->name, functions[i][0]))
            return functions[i][1];
    return NULL;
}

static void print_atomic(struct ob_printer *p, const struct ob_instruction *atomic)
{
    enum ob_type type = ob_meaning_type(atomic, 0);
    const char *name = ob_type_c_name(type), *function = atomic_function(atomic);
    if (function)
        ob_print(p, "%s a; WORD_ATOMIC(%s, %s, at, %s, (", name, spaces[atomic->space], name,
                 function);
    else
        ob_print(p, "%s a; ATOMIC(%s, %s, u%u, at, (", name, spaces[atomic->space], name,
                 ob_type_bits(type));
    ob_meaning_expand(atomic, false, &p->out);
    ob_print(p, ")); ");
    ob_print_result(p, atomic->results[0], "a", type);
}

static void print_service(struct ob_printer *p, const struct ob_instruction *request)
{
    ob_print(p, "u64 r = SERVICE(%u", request->service);
    for (unsigned i = 0; i < OB_REQUEST_ARGUMENTS; i++)
        ob_print(p, ", %c", i < request->source_count ? 'a' + i : '0');
    ob_print(p, "); ");
    ob_print_result(p, request->results[0], "r", OB_U64);
}

static void print_texture(struct ob_printer *p, const struct ob_instruction *fetch)
{
    static const char *const channels[] = {"r.x", "r.y", "r.z", "r.w"};
    ob_print(p, "uint4 r = TEXTURE(%u, a, b, c, d, e, f, g); ", fetch->form);
    for (size_t i = 0; i < OB_COUNT_OF(channels); i++)
        ob_print_result(p, fetch->results[i], channels[i], OB_U32);
}

static void print_operation(struct ob_printer *p, const struct ob_instruction *instruction)
{
    switch (instruction->op) {
    case OB_OP_COMPUTE:
        print_computation(p, instruction);
        break;
    case OB_OP_SPECIAL:
        print_special(p, instruction);
        break;
    case OB_OP_LOAD:
        print_load(p, instruction);
        break;
    case OB_OP_STORE:
        print_store(p, instruction);
        break;
    case OB_OP_ATOMIC:
        print_atomic(p, instruction);
        break;
    case OB_OP_TEXTURE:
        print_texture(p, instruction);
        break;
    case OB_OP_FENCE:
        ob_print(p, "%s(); ", fences[instruction->fence]);
        break;
    case OB_OP_TALLY:
        ob_print(p, "TALLY(a); ");
        break;
    case OB_OP_SERVICE:
        print_service(p, instruction);
        break;
    case OB_OP_TRAP:
        ob_print(p, "TRAP(a); ");
        break;
    case OB_OP_ACTIVE:
    case OB_OP_MEET:
    case OB_OP_BALLOT:
    case OB_OP_MATCH:
    case OB_OP_SHUFFLE:
        assert(!"the emitter prints the operations of a warp");
    }
}

void ob_print_instruction(struct ob_printer *p, const struct ob_instruction *instruction)
{
    ob_print(p, "    /* %u */ { ", instruction->line);
    ob_print_sources(p, instruction);
    print_operation(p, instruction);
    ob_print(p, "}\n");
}

void ob_print_check(struct ob_printer *p, const struct ob_block *block, size_t index)
{
    const struct ob_instruction *access = &block->instructions[index];
    ob_print(p, "    { ");
    print_address(p, access);
    ob_print(p, "CHECK(%s, at, %u, %zu, %zu, ", spaces[access->space], access->extent, block->index,
             index);
    if (!access->array)
        ob_print(p, "ANY_ARRAY");
    else if (access->array->variable->is_extern)
        ob_print(p, "ARRAY(DYNAMIC_SHARED_OFFSET, DYNAMIC_SHARED_SIZE)");
    else
        ob_print(p, "ARRAY(%" PRIu32 ", %" PRIu64 ")", access->array->offset,
                 access->array->variable->size);
    ob_print(p, "); }\n");
}
