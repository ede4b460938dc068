/* For programs that are moved while they run. They work in rounds until standard input ends. */
#ifndef OB_TESTS_CUDA_PROGRAMS_ROUNDS_H
#define OB_TESTS_CUDA_PROGRAMS_ROUNDS_H

#include "../check.h"

#include <poll.h>
#include <time.h>
#include <unistd.h>

/* A negative time waits for the end. */
static inline int input_ends_within(int milliseconds)
{
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    char byte;
    fflush(stdout);
    return poll(&input, 1, milliseconds) > 0 && read(STDIN_FILENO, &byte, 1) <= 0;
}

static inline double milliseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

#endif
