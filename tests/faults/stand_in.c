#include "stand_in.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_QUEUED = 1024 };

/* The drivers' own allocations are not the worker's, so they go round the wrappers of inject.c. */
void *__real_calloc(size_t count, size_t size);

static atomic_long objects;
static atomic_size_t allocated;

/* The dispatcher's. */
static struct {
    struct work {
        void (*run)(void *argument);
        void *argument;
    } queue[MAX_QUEUED];
    atomic_size_t first, end; /* other threads may look */
    bool is_paused;
} device;

long stand_in_count_objects(void)
{
    return objects;
}

void *stand_in_create(const char *kind, size_t size)
{
    struct stand_in_object *object = __real_calloc(1, size);
    if (!object)
        abort();
    object->kind = kind;
    object->references = 1;
    objects++;
    return object;
}

void *stand_in_check(const void *handle, const char *kind)
{
    const struct stand_in_object *object = handle;
    if (object && (object->references < 1 || strcmp(object->kind, kind) != 0)) {
        fprintf(stderr, "the driver was given a false %s\n", kind);
        abort();
    }
    return (void *)handle;
}

bool stand_in_release(void *handle, const char *kind)
{
    struct stand_in_object *object = stand_in_check(handle, kind);
    if (!object || --object->references)
        return false;
    objects--;
    return true;
}

bool stand_in_is_busy(void)
{
    return device.first != device.end;
}

void stand_in_finish(void)
{
    while (stand_in_is_busy()) {
        struct work work = device.queue[device.first++ % MAX_QUEUED];
        work.run(work.argument);
    }
}

void stand_in_pause(bool is_paused)
{
    device.is_paused = is_paused;
    if (!is_paused)
        stand_in_finish();
}

void stand_in_later(void (*run)(void *argument), void *argument)
{
    if (!device.is_paused) {
        run(argument);
        return;
    }
    if (device.end - device.first == MAX_QUEUED)
        stand_in_finish();
    device.queue[device.end++ % MAX_QUEUED] = (struct work){run, argument};
}

static void touch_byte(void *byte)
{
    (void)*(volatile const char *)byte;
}

void stand_in_touch(const void *data, size_t size)
{
    char piece[4096];
    for (size_t done = 0; done < size; done += sizeof(piece)) {
        memcpy(piece, (const char *)data + done, OB_MIN(size - done, sizeof(piece)));
        __asm__ volatile("" : : "r"(piece) : "memory");
    }
}

void stand_in_borrow(const void *data, size_t size)
{
    if (size)
        stand_in_later(touch_byte, (char *)data + size - 1);
}

void *stand_in_allocate(size_t size)
{
    if (!size || size > STAND_IN_MOST_BYTES || allocated + size > 4 * (size_t)STAND_IN_MOST_BYTES)
        return NULL;
    allocated += size;
    return __real_calloc(1, size);
}

void stand_in_free(void *data, size_t size)
{
    allocated -= data ? size : 0;
    free(data);
}

static char *row_of(struct stand_in_rows rows, size_t y, size_t z)
{
    return rows.start + y * rows.row_pitch + z * rows.slice_pitch;
}

void stand_in_copy(struct stand_in_rows to, struct stand_in_rows from, const size_t region[3])
{
    for (size_t z = 0; z < region[2]; z++)
        for (size_t y = 0; y < region[1]; y++)
            memmove(row_of(to, y, z), row_of(from, y, z), region[0]);
}

/* The worker zeroes whole slabs, and touching all their pages would be most of a session's time. */
static bool drop_pages(char *row, size_t size)
{
    size_t page = sysconf(_SC_PAGESIZE), lead = -(uintptr_t)row % page;
    if (size < OB_MIB || madvise(row + lead, (size - lead) / page * page, MADV_DONTNEED))
        return false;
    memset(row, 0, lead);
    memset(row + size - page, 0, page);
    return true;
}

static void fill_row(char *row, size_t size, const void *pattern, size_t pattern_size)
{
    if (pattern_size <= 4 && !memcmp(pattern, &(uint32_t){0}, pattern_size) &&
        drop_pages(row, size))
        return;
    size_t done = OB_MIN(size, pattern_size);
    memcpy(row, pattern, done);
    for (; done < size; done *= 2)
        memcpy(row + done, row, OB_MIN(done, size - done));
}

void stand_in_fill(struct stand_in_rows to, const size_t region[3], const void *pattern,
                   size_t pattern_size)
{
    for (size_t z = 0; z < region[2]; z++)
        for (size_t y = 0; y < region[1]; y++)
            fill_row(row_of(to, y, z), region[0], pattern, pattern_size);
}

void stand_in_add(void *words, size_t count, uint32_t amount)
{
    for (char *at = words; count--; at += sizeof(amount)) {
        uint32_t word;
        memcpy(&word, at, sizeof(word));
        word += amount;
        memcpy(at, &word, sizeof(word));
    }
}
