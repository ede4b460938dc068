#include "portable/memcheck.h"

#include "portable/fault.h"
#include "portable/launch.h"
#include "portable/ledger.h"
#include "portable/module.h"
#include "portable/region.h"

#include <inttypes.h>
#include <stdio.h>

/* Memory further from an address than this has nothing to do with it. */
#define NEARBY (16 * OB_MIB)
/* The same for shared and local memory, when a generic pointer leaves them. */
#define BESIDE (8 * OB_KIB)
#define MAX_INLINED_LINES 8

/* The memory that an access was presumably meant for. */
struct target {
    const char *space, *noun;
    struct ob_span span; /* may be empty */
    bool is_usable, is_freed;
    bool is_lasting;  /* it stays usable for every access of this launch */
    const char *name; /* of a variable, mangled; or null */
};

static bool holds(struct ob_span span, uint64_t address, uint64_t size)
{
    return address - span.start < span.size && size <= span.size - (address - span.start);
}

static uint64_t distance(struct ob_span span, uint64_t address)
{
    if (address < span.start)
        return span.start - address;
    return address - span.start - OB_MIN(address - span.start, span.size);
}

static struct target entry_target(const struct ob_entry around[2], uint64_t address,
                                  uint64_t launch_number)
{
    const struct ob_entry *entry = around;
    if (!entry->span.size ||
        (around[1].span.size && distance(around[1].span, address) < distance(entry->span, address)))
        entry++;
    bool is_freed = entry->freed_from <= launch_number;
    return (struct target){"global",
                           entry->is_from_kernel ? "a block from malloc()" : "an allocation",
                           entry->span,
                           .is_usable =
                               !is_freed && (entry->is_from_kernel || ob_region_find(address).kind),
                           .is_freed = is_freed,
                           .is_lasting = !entry->is_from_kernel};
}

/* The nearest of the module's variables, with an empty span if it has none. */
static struct target variable_target(const struct ob_module *module, uint64_t data,
                                     uint64_t address)
{
    struct target target = {"global", "the variable", .is_usable = true, .is_lasting = true};
    for (size_t i = 0; i < module->data_count; i++) {
        struct ob_span span = {data + module->data[i]->offset, module->data[i]->size};
        if (!target.span.size || distance(span, address) < distance(target.span, address)) {
            target.span = span;
            target.name = module->data[i]->name->text;
        }
    }
    return target;
}

/* A region from which no allocation was cut is one as a whole. */
static struct target global_target(CUfunction function, const struct ob_launch *launch,
                                   uint64_t address, bool writes)
{
    struct ob_span parameters = {launch->parameters, function->source->parameter_bytes};
    struct ob_span workspace = {launch->grid_workspace, sizeof(uint64_t)};
    if (holds(parameters, address, 1))
        return (struct target){"parameter", "the parameters", parameters, true, .is_lasting = true};
    if (launch->grid_workspace && holds(workspace, address, 1))
        return (struct target){"global", "the grid's barrier", workspace, true, .is_lasting = true};

    struct target variable = variable_target(function->module->source, launch->data, address);
    struct ob_region region = ob_region_find(address);
    struct ob_span whole = {region.start, region.size};
    struct ob_entry around[2];
    ob_ledger_find(address, around);
    struct target target = entry_target(around, address, launch->number);
    bool is_writable = region.access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;

    if (variable.span.size &&
        distance(variable.span, address) < OB_MIN(distance(target.span, address), BESIDE))
        return variable;
    if (region.kind && !holds(whole, around[0].span.start, 1) &&
        !holds(whole, around[1].span.start, 1))
        return (struct target){"global", is_writable ? "an allocation" : "a protected mapping",
                               whole, writes ? is_writable : region.access != 0,
                               .is_lasting = is_writable};
    return target;
}

static struct target array_target(const struct ob_variable *variable, struct ob_span span)
{
    const char *noun = variable->is_extern ? "the dynamic shared array" : "the variable";
    return (struct target){"shared", noun, span, .is_usable = true, .name = variable->name->text};
}

static struct target find_target(CUfunction function, const struct ob_access *access,
                                 const struct ob_instruction *instruction)
{
    enum ob_space space = instruction->space;
    uint64_t address = access->address;
    if (instruction->array)
        return array_target(instruction->array->variable, access->shared_memory);
    if (space == OB_SHARED ||
        (space == OB_GENERIC && distance(access->shared_memory, address) < BESIDE))
        return (struct target){"shared", "the block's shared memory", access->shared_memory,
                               .is_usable = true};
    if (space == OB_LOCAL ||
        (space == OB_GENERIC && distance(access->local_memory, address) < BESIDE))
        return (struct target){"local", "the thread's local memory", access->local_memory,
                               .is_usable = true};
    return global_target(function, ob_host_address(access->launch), address,
                         instruction->op != OB_OP_LOAD);
}

static void describe_place(struct ob_buf *text, const struct target *target, uint64_t address)
{
    struct ob_span span = target->span;
    bool is_global = !strcmp(target->space, "global");
    if (is_global && (!span.size || distance(span, address) > NEARBY)) {
        ob_buf_puts(text, "  no allocation is near that address\n");
        return;
    }
    bool is_inside = holds(span, address, 1);
    ob_buf_printf(text, "  the address is %" PRIu64 " bytes %s %s",
                  is_inside ? address - span.start : distance(span, address),
                  is_inside              ? "into"
                  : address < span.start ? "before"
                                         : "after",
                  target->noun);
    if (target->name) {
        ob_buf_puts(text, " ");
        ob_fault_put_name(text, target->name);
    }
    ob_buf_printf(text, ", of %" PRIu64 " bytes", span.size);
    if (is_global)
        ob_buf_printf(text, " at 0x%" PRIx64, span.start);
    ob_buf_puts(text, target->is_freed ? ", which was freed\n" : "\n");
}

static void describe_source(struct ob_buf *text, const struct ob_instruction *instruction)
{
    const struct ob_location *at = instruction->location;
    unsigned count = 0;
    for (; at && at->file->name && count < MAX_INLINED_LINES; at = at->inlined_at)
        ob_buf_printf(text, "  %s %s:%u\n", count++ ? "inlined at" : "at", at->file->name,
                      at->line);
    if (!count)
        ob_buf_printf(text, "  at PTX line %u; build with -lineinfo to see the source line\n",
                      instruction->line);
}

static void report(const struct ob_request *request, const struct ob_instruction *instruction,
                   const struct target *target, uint64_t address)
{
    bool is_misaligned = target->is_usable && holds(target->span, address, instruction->extent);
    const char *verb = instruction->op == OB_OP_LOAD    ? "read"
                       : instruction->op == OB_OP_STORE ? "write"
                                                        : "atomic operation";
    char title[128];
    int size = snprintf(title, sizeof(title), "%s %s %s of %u bytes",
                        is_misaligned ? "misaligned" : "invalid", target->space, verb,
                        instruction->extent);
    if (!strcmp(target->space, "global"))
        snprintf(title + size, sizeof(title) - (size_t)size, " at 0x%" PRIx64, address);

    struct ob_buf details = {0};
    describe_source(&details, instruction);
    describe_place(&details, target, address);
    ob_fault_report(request, is_misaligned ? OB_OUTCOME_MISALIGNED : OB_OUTCOME_BAD_ADDRESS, title,
                    ob_buf_text(&details));
    ob_buf_fini(&details);
}

bool ob_memcheck_access(const struct ob_request *request, struct ob_access *access)
{
    CUfunction function = ob_request_launch(request)->function;
    const struct ob_instruction *instruction =
        &function->kernel->blocks[access->basic_block]->instructions[access->instruction];
    struct target target = find_target(function, access, instruction);

    if (!target.is_usable || !holds(target.span, access->address, instruction->extent) ||
        access->address % instruction->extent) {
        report(request, instruction, &target, access->address);
        return false;
    }
    if (target.is_lasting)
        access->allowed = target.span;
    return true;
}

bool ob_memcheck_free(const struct ob_request *request, uint64_t address)
{
    if (ob_ledger_free(address, true))
        return true;
    struct ob_entry around[2];
    ob_ledger_find(address, around);
    struct target target = entry_target(around, address, OB_NEVER_FREED - 1);

    char title[64];
    struct ob_buf details = {0};
    snprintf(title, sizeof(title), "invalid free() of 0x%" PRIx64, address);
    describe_place(&details, &target, address);
    ob_fault_report(request, OB_OUTCOME_BAD_ADDRESS, title, ob_buf_text(&details));
    ob_buf_fini(&details);
    return false;
}
