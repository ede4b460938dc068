#include "portable/region.h"

#include "base/buf.h"
#include "portable/ledger.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ob_buf table; /* of struct ob_region, in order of address */

static struct ob_region *at(size_t index)
{
    return index < table.size / sizeof(struct ob_region) ? (struct ob_region *)table.data + index
                                                         : NULL;
}

/* The index of the first region that ends beyond the address. */
static size_t search(uint64_t address)
{
    size_t low = 0, high = table.size / sizeof(struct ob_region);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (at(middle)->start + at(middle)->size > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool overlaps(const struct ob_region *next, uint64_t start, uint64_t size)
{
    return next && (next->start <= start || next->start - start < size);
}

static struct ob_region take_out(size_t index)
{
    struct ob_region *place = at(index), region = *place;
    table.size -= sizeof(region);
    memmove(place, place + 1, table.size - index * sizeof(region));
    return region;
}

CUresult ob_region_add(struct ob_region region)
{
    CUresult status = CUDA_SUCCESS;
    pthread_mutex_lock(&lock);
    size_t index = search(region.start);
    if (overlaps(at(index), region.start, region.size)) {
        status = CUDA_ERROR_INVALID_VALUE;
    } else if (!ob_buf_extend(&table, sizeof(region))) {
        table.failed = false;
        status = CUDA_ERROR_OUT_OF_MEMORY;
    } else {
        struct ob_region *place = (struct ob_region *)table.data + index;
        memmove(place + 1, place, table.size - (index + 1) * sizeof(region));
        *place = region;
    }
    pthread_mutex_unlock(&lock);
    if (!status && region.size)
        ob_ledger_forget((struct ob_span){region.start, region.size});
    return status;
}

struct ob_region ob_region_find(uint64_t address)
{
    pthread_mutex_lock(&lock);
    const struct ob_region *next = at(search(address));
    struct ob_region found = overlaps(next, address, 1) ? *next : (struct ob_region){0};
    pthread_mutex_unlock(&lock);
    return found;
}

struct ob_region ob_region_next(uint64_t address, enum ob_region_kind kind, CUcontext context)
{
    struct ob_region found = {0};
    pthread_mutex_lock(&lock);
    for (size_t index = search(address); at(index) && !found.kind; index++)
        if (at(index)->start > address && at(index)->kind == kind && at(index)->owner == context)
            found = *at(index);
    pthread_mutex_unlock(&lock);
    return found;
}

struct ob_region ob_region_remove(uint64_t start, enum ob_region_kind kind)
{
    struct ob_region found = {0};
    pthread_mutex_lock(&lock);
    size_t index = search(start);
    if (at(index) && at(index)->start == start && at(index)->kind == kind)
        found = take_out(index);
    pthread_mutex_unlock(&lock);
    return found;
}

struct ob_region ob_region_remove_owned(CUcontext context)
{
    struct ob_region found = {0};
    pthread_mutex_lock(&lock);
    for (size_t index = table.size / sizeof(found); index-- && !found.kind;)
        if (at(index)->owner == context)
            found = take_out(index);
    pthread_mutex_unlock(&lock);
    return found;
}

void ob_region_set_access(uint64_t start, CUmemAccess_flags access)
{
    pthread_mutex_lock(&lock);
    struct ob_region *region = at(search(start));
    if (region && region->start == start)
        region->access = access;
    pthread_mutex_unlock(&lock);
}

bool ob_region_allows(uint64_t start, uint64_t size, CUmemAccess_flags access)
{
    pthread_mutex_lock(&lock);
    const struct ob_region *region;
    for (size_t index = search(start); size && (region = at(index)); index++) {
        if (region->start > start || (region->access & access) != access)
            break;
        uint64_t step = OB_MIN(size, region->start + region->size - start);
        start += step;
        size -= step;
        if (region->kind != OB_REGION_MAPPED)
            break;
    }
    pthread_mutex_unlock(&lock);
    return !size;
}

bool ob_region_overlaps(uint64_t start, uint64_t size)
{
    pthread_mutex_lock(&lock);
    bool result = overlaps(at(search(start)), start, size);
    pthread_mutex_unlock(&lock);
    return result;
}
