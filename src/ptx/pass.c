#include "ptx/pass.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define MAX_STEPS 10000000

int ob_pass_run(struct ob_pass *pass, void (*run)(void *), void *argument)
{
    if (setjmp(pass->escape))
        return pass->status;
    run(argument);
    return 0;
}

void ob_pass_fail(struct ob_pass *pass, int status, unsigned line, const char *format, ...)
{
    struct ob_error cause;
    va_list args;
    va_start(args, format);
    vsnprintf(cause.text, sizeof(cause.text), format, args);
    va_end(args);

    if (line)
        ob_error_set(pass->error, "PTX line %u: %s", line, cause.text);
    else
        ob_error_set(pass->error, "%s", cause.text);
    pass->status = status;
    longjmp(pass->escape, 1);
}

void ob_pass_spend(struct ob_pass *pass, size_t steps)
{
    pass->steps += steps;
    if (pass->steps > MAX_STEPS)
        ob_pass_fail(pass, OB_ERR_LIMIT, 0, "the kernel's loops take more than %d steps to analyse",
                     MAX_STEPS);
}

static void *checked(struct ob_pass *pass, void *memory)
{
    if (!memory)
        ob_pass_fail(pass, OB_ERR_MEMORY, 0, "out of memory");
    return memory;
}

void *ob_pass_alloc(struct ob_pass *pass, size_t count, size_t size)
{
    return checked(pass, ob_arena_alloc(pass->arena, count, size));
}

void *ob_pass_copy(struct ob_pass *pass, const void *data, size_t size)
{
    return checked(pass, ob_arena_copy(pass->arena, data, size));
}

void ob_pass_put(struct ob_pass *pass, struct ob_map *map, uint64_t key, void *value)
{
    checked(pass, ob_map_put(map, key, value) ? NULL : map);
}

void *ob_pass_grow(struct ob_pass *pass, void *array, size_t count, size_t size)
{
    /* The capacity is not stored: it is 4, or the next power of two. */
    if (count && (count < 4 || count & (count - 1)))
        return array;
    void *larger = ob_pass_alloc(pass, count ? 2 * count : 4, size);
    return count ? memcpy(larger, array, count * size) : larger;
}

uint64_t ob_hash_text(const char *text, size_t size)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325); /* FNV-1a */
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (uint8_t)text[i]) * UINT64_C(0x100000001b3);
    return hash;
}
