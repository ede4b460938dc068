#include "session.h"

#include <stdatomic.h>
#include <stdio.h>

bool session_has_callbacks, session_has_threads;

static atomic_bool has_failed, is_wrong;

bool session_note(int status, const char *call)
{
    if (status && !atomic_exchange(&has_failed, true))
        fprintf(stderr, "error %d from %s\n", status, call);
    return !status;
}

void session_expect(const void *words, size_t count, uint32_t first, uint32_t step)
{
    const uint32_t *word = words;
    for (size_t i = 0; i < count && !has_failed && !is_wrong; i++) {
        if (word[i] != first + i * step) {
            fprintf(stderr, "word %zu of %zu from %u is %u\n", i, count, first, word[i]);
            is_wrong = true;
        }
    }
}

void *session_count_up(void *words, size_t count, uint32_t first)
{
    for (size_t i = 0; i < count; i++)
        ((uint32_t *)words)[i] = first + i;
    return words;
}

const char *session_pad(const char *code)
{
    static char text[2 * CACHED_BYTES];
    snprintf(text, sizeof(text), "%s/*%*s*/\n", code, CACHED_BYTES, "");
    return text;
}

bool session_has_failed(void)
{
    return has_failed;
}

bool session_is_wrong(void)
{
    return is_wrong;
}
