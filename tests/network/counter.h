/* What counter.c needs of an API. Any failure ends the program, with the API's error. */
#ifndef OB_TESTS_NETWORK_COUNTER_H
#define OB_TESTS_NETWORK_COUNTER_H

#include "../cuda/check.h"

#include <stdbool.h>
#include <stdint.h>

enum { MAX_WORDS = 4 << 20, GROUP_WORDS = 64 };

/* The device holds MAX_WORDS words, and a tally that starts at zero. */
struct tally {
    uint32_t launches, history;
};

void device_open(void);
/* Adds `step` to the first words. Also counts itself, and sets history = history * 31 + step. */
void device_launch(uint32_t step, size_t words);
void device_upload(const uint32_t *from, size_t words);
void device_download(uint32_t *to, size_t words, bool waits);
struct tally device_tally(void);

#endif
