/* A program that does what the lines of its standard input say, and answers each with a line. */
#ifndef OB_TESTS_PUPPET_H
#define OB_TESTS_PUPPET_H

#include <stdint.h>

#define MIB (UINT64_C(1) << 20)
enum { MAX_BLOCKS = 256 };

struct order {
    const char *name;
    /* Prints any figures, each followed by a space, and returns the API's status. */
    int (*obey)(uint64_t first, uint64_t second);
};

/* The first is carried out at the start, and the last is null. */
extern const struct order orders[];

#endif
