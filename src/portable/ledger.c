#include "portable/ledger.h"

#include "base/buf.h"
#include "portable/private.h"

#include <pthread.h>
#include <stdatomic.h>

static atomic_bool is_open;
static _Atomic uint64_t launches;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ob_buf table; /* of struct ob_entry, in order of address */

static struct ob_entry *entries(void)
{
    return (struct ob_entry *)table.data;
}

static size_t count(void)
{
    return table.size / sizeof(struct ob_entry);
}

/* How many start at or before the address. */
static size_t count_up_to(uint64_t address)
{
    size_t low = 0, high = count();
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (entries()[middle].span.start > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void drop_overlapping(struct ob_span span, bool only_freed)
{
    size_t first = count_up_to(span.start), end = count_up_to(span.start + span.size - 1);
    if (first && span.start - entries()[first - 1].span.start < entries()[first - 1].span.size)
        first--;
    for (size_t i = first; i < end && only_freed; i++)
        if (entries()[i].freed_from == OB_NEVER_FREED)
            entries()[first++] = entries()[i];
    if (first >= end)
        return;
    memmove(entries() + first, entries() + end, (count() - end) * sizeof(struct ob_entry));
    table.size -= (end - first) * sizeof(struct ob_entry);
}

bool ob_ledger_is_open(void)
{
    return is_open;
}

uint64_t ob_ledger_next_launch(void)
{
    return launches++;
}

bool ob_ledger_add(struct ob_entry entry)
{
    pthread_mutex_lock(&lock);
    drop_overlapping(entry.span, false);
    size_t index = count_up_to(entry.span.start), later = count() - index;
    bool has_room = ob_buf_extend(&table, sizeof(entry));
    if (has_room) {
        memmove(entries() + index + 1, entries() + index, later * sizeof(entry));
        entries()[index] = entry;
    }
    table.failed = false;
    pthread_mutex_unlock(&lock);
    return has_room;
}

bool ob_ledger_free(uint64_t address, bool is_from_kernel)
{
    pthread_mutex_lock(&lock);
    size_t end = count_up_to(address);
    struct ob_entry *entry = end ? &entries()[end - 1] : NULL;
    bool is_live = entry && entry->span.start == address && entry->freed_from == OB_NEVER_FREED &&
                   entry->is_from_kernel == is_from_kernel;
    if (is_live)
        entry->freed_from = is_from_kernel ? 0 : launches;
    pthread_mutex_unlock(&lock);
    return is_live;
}

void ob_ledger_forget(struct ob_span span)
{
    pthread_mutex_lock(&lock);
    drop_overlapping(span, true);
    pthread_mutex_unlock(&lock);
}

void ob_ledger_find(uint64_t address, struct ob_entry around[2])
{
    pthread_mutex_lock(&lock);
    size_t next = count_up_to(address);
    around[0] = next ? entries()[next - 1] : (struct ob_entry){.freed_from = 0};
    around[1] = next < count() ? entries()[next] : (struct ob_entry){.freed_from = 0};
    pthread_mutex_unlock(&lock);
}

CUresult outboard_memcheck_start(void)
{
    is_open = true;
    return CUDA_SUCCESS;
}

CUresult outboard_memcheck_allocate(CUdeviceptr address, size_t size)
{
    if (!size || address + size < address)
        return CUDA_ERROR_INVALID_VALUE;
    struct ob_entry entry = {{address, size}, .freed_from = OB_NEVER_FREED};
    return ob_ledger_add(entry) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult outboard_memcheck_next(CUdeviceptr *address, size_t *size, bool *is_freed)
{
    pthread_mutex_lock(&lock);
    size_t index = count_up_to(*address);
    while (index < count() && entries()[index].is_from_kernel)
        index++;
    bool exists = index < count();
    if (exists) {
        *address = entries()[index].span.start;
        *size = entries()[index].span.size;
        *is_freed = entries()[index].freed_from != OB_NEVER_FREED;
    }
    pthread_mutex_unlock(&lock);
    return exists ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult outboard_memcheck_free(CUdeviceptr address)
{
    return ob_ledger_free(address, false) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
