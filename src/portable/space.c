#include "portable/space.h"

#include "base/range.h"
#include "portable/backend.h"
#include "ptx/arena.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>

#define GIB (UINT64_C(1) << 30)
#define TIB (UINT64_C(1) << 40)
#define MAX_SMALL_PIECE (OB_PAGE_SIZE / 4)
/* At both ends of a shared page. As on a GPU, reading a little too far goes unpunished. */
#define MARGIN (64 * OB_KIB)

/* Each lies just beyond the worker's windows of that kind. The second is for ARM kernels with
 * 39-bit addresses. */
static struct zone {
    uint64_t first, size;
    uint64_t next; /* where to look for room, or 0 */
} zones[] = {{44 * TIB, 512 * GIB, 0}, {320 * GIB, 16 * GIB, 0}};

/* Whole pages, for one large piece or many small ones. They last until all of those are free. */
struct run {
    struct ob_range range;
    struct ob_device *device;
    size_t pieces, used;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the zones and all runs */
static struct ob_range_set runs;

static struct run *run_around(uint64_t start, size_t size)
{
    struct ob_range *range = ob_range_find(&runs, start, size);
    return range ? OB_CONTAINER_OF(range, struct run, range) : NULL;
}

static bool reserve_at(uint64_t start, size_t size)
{
    uint64_t got = ob_addresses_reserve(start, size, OB_PAGE_SIZE);
    if (got && got != start)
        munmap(ob_host_address(got), size);
    return got == start;
}

/* It starts at random, so that the addresses of a program's several servers differ. */
static uint64_t reserve_in(struct zone *zone, size_t size, size_t align)
{
    if (!zone->next) {
        uint64_t noise = 0;
        if (getrandom(&noise, sizeof(noise), 0) < 0)
            noise = (uintptr_t)&noise;
        zone->next = zone->first + noise % zone->size;
    }
    const uint64_t starts[] = {zone->next, zone->first};
    for (size_t i = 0; i < OB_COUNT_OF(starts); i++) {
        uint64_t start = ob_round_up(starts[i], align);
        for (const struct run *other; (other = run_around(start, size));)
            start = ob_round_up(other->range.base + other->range.size, align);
        if (start + size <= zone->first + zone->size && reserve_at(start, size)) {
            zone->next = start + size;
            return start;
        }
    }
    return 0;
}

static uint64_t reserve(size_t size, size_t align, bool is_lasting)
{
    uint64_t start = 0;
    for (size_t i = 0; is_lasting && !start && i < OB_COUNT_OF(zones); i++)
        start = reserve_in(&zones[i], size, align);
    return start ? start : ob_addresses_reserve(0, size, align);
}

/* Takes over the addresses. */
static struct run *add_run(struct ob_device *device, uint64_t start, size_t size)
{
    struct run *run = malloc(sizeof(*run));
    if (run) {
        *run = (struct run){{start, size}, .device = device};
        if (ob_range_add(&runs, &run->range) && device->backend->back(device, start, size))
            return run;
        ob_range_remove(&runs, &run->range);
    }
    free(run);
    munmap(ob_host_address(start), size);
    return NULL;
}

static struct run *create_run(struct ob_device *device, size_t size, size_t align, bool is_lasting)
{
    size = ob_round_up(size, OB_PAGE_SIZE);
    uint64_t start = reserve(size, OB_MAX(align, OB_PAGE_SIZE), is_lasting);
    return start ? add_run(device, start, size) : NULL;
}

static struct run *shared_run(struct ob_device *device, size_t size, size_t align, bool is_lasting)
{
    struct run *run = run_around(device->open_pages[is_lasting], 1);
    if (run && ob_round_up(run->used, align) + size + MARGIN <= OB_PAGE_SIZE)
        return run;
    if ((run = create_run(device, OB_PAGE_SIZE, align, is_lasting))) {
        run->used = MARGIN;
        device->open_pages[is_lasting] = run->range.base;
    }
    return run;
}

uint64_t ob_space_allocate(struct ob_device *device, size_t size, size_t align, bool is_lasting)
{
    uint64_t start = 0;
    pthread_mutex_lock(&lock);
    struct run *run = OB_MAX(size, align) <= MAX_SMALL_PIECE
                          ? shared_run(device, size, align, is_lasting)
                          : create_run(device, size, align, is_lasting);
    if (run) {
        start = run->range.base + ob_round_up(run->used, align);
        run->used = start + size - run->range.base;
        run->pieces++;
    }
    pthread_mutex_unlock(&lock);
    return start;
}

uint64_t ob_space_allocate_at(struct ob_device *device, uint64_t start, size_t size)
{
    uint64_t first = start - start % OB_PAGE_SIZE;
    size_t whole = ob_round_up(start - first + size, OB_PAGE_SIZE);
    pthread_mutex_lock(&lock);
    struct run *run = run_around(start, size);
    if (!run && first && reserve_at(first, whole))
        run = add_run(device, first, whole);
    bool fits = run && run->device == device && ob_range_holds(&run->range, start, size);
    if (fits) {
        run->used = OB_MAX(run->used, start + size - run->range.base);
        run->pieces++;
    }
    pthread_mutex_unlock(&lock);
    return fits ? start : 0;
}

void ob_space_free(uint64_t start)
{
    pthread_mutex_lock(&lock);
    struct run *run = run_around(start, 1);
    if (!--run->pieces) {
        struct ob_device *device = run->device;
        for (size_t i = 0; i < OB_COUNT_OF(device->open_pages); i++)
            if (device->open_pages[i] == run->range.base)
                device->open_pages[i] = 0;
        device->backend->unback(device, run->range.base, run->range.size);
        munmap(ob_host_address(run->range.base), run->range.size);
        ob_range_remove(&runs, &run->range);
        free(run);
    }
    pthread_mutex_unlock(&lock);
}
