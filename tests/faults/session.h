/* Two short programs, one for each API, that between them cause nearly every message. They carry on
 * after an error, and release all that they have made. The sweeps, the fuzzers and the test of
 * threads all run them.
 *
 * The kernel `add(words, amount)` adds to one word for each work item. */
#ifndef OB_TESTS_SESSION_H
#define OB_TESTS_SESSION_H

#include "base/util.h"

#include <stdbool.h>

enum {
    SMALL_WORDS = 256,
    LARGE_WORDS = 80 * 1024, /* enough for a transfer of two frames */
    CACHED_BYTES = 17000,    /* enough for a program to go by way of the user's cache */
};

struct session_api {
    const char *name;
    /* The ordinal wraps round. */
    void (*open)(unsigned device);
    /* Any number of threads may be in it at once. */
    void (*work)(void);
    void (*close)(void);
};

extern const struct session_api opencl_session, cuda_session;

/* Whether the programs may use what a thread of the library's own has to carry out. */
extern bool session_has_callbacks;
extern bool session_has_threads;

/* Notes a call's status, and returns whether it is success. */
#define CALL(call) session_note((call), #call)
bool session_note(int status, const char *call);
/* The words must be first, first + step and so on, unless some call has reported a failure. */
void session_expect(const void *words, size_t count, uint32_t first, uint32_t step);
/* Makes them so, and returns them. */
void *session_count_up(void *words, size_t count, uint32_t first);
/* A comment of CACHED_BYTES after `code`, in C or PTX. It is valid until the next call. */
const char *session_pad(const char *code);

bool session_has_failed(void);
bool session_is_wrong(void);

#endif
