/* holdbench MIB: holds that much random memory while bench/move moves it. nvcc makes its CUDA twin.
 *
 * Output: "name value unit" lines. First come `download` and `upload`, medians of plain copies of
 *         the memory. Then it launches a kernel and reads a word, again and again. For each line of
 *         input it prints `gap`, the longest that one such step has taken since the last.
 * Exit:   0 all correct, 1 a call failed, 2 usage, 3 a wrong result. */
#ifdef __CUDACC__
extern "C" {
#endif
#include "harness.h"
#ifdef __CUDACC__
}
#endif

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COPIES = 5, REST_MILLISECONDS = 5 };

#ifdef __CUDACC__

static uint32_t *memory;

static __global__ void tick(uint32_t *count)
{
    ++*count;
}

static void open_memory(size_t bytes)
{
    CHECK(cudaMalloc(&memory, bytes));
}

static void upload(const void *data, size_t bytes)
{
    CHECK(cudaMemcpy(memory, data, bytes, cudaMemcpyHostToDevice));
    CHECK(cudaDeviceSynchronize());
}

static void download(void *data, size_t bytes)
{
    CHECK(cudaMemcpy(data, memory, bytes, cudaMemcpyDeviceToHost));
}

static void launch_tick(void)
{
    tick<<<1, 1>>>(memory);
}

#else

static cl_mem memory;
static cl_kernel tick;

static void open_memory(size_t bytes)
{
    open_queue(0, 0);
    memory = new_buffer(bytes, NULL);
    tick = new_kernel_from(build_program("kernel void tick(global uint *count) { ++*count; }"),
                           "tick");
    CHECK(clSetKernelArg(tick, 0, sizeof(cl_mem), &memory));
}

static void upload(const void *data, size_t bytes)
{
    write_buffer(memory, CL_TRUE, data, bytes);
    CHECK(clFinish(queue));
}

static void download(void *data, size_t bytes)
{
    read_buffer(memory, data, bytes);
}

static void launch_tick(void)
{
    launch(tick, 1);
}

#endif

static void time_copies(const uint32_t *words, uint32_t *copy, size_t bytes)
{
    static struct samples ups, downs;
    for (int round = -1; round < COPIES; round++) {
        double started = now();
        upload(words, bytes);
        record(&ups, round, started);
        started = now();
        download(copy, bytes);
        record(&downs, round, started);
    }
    report("download", median(&downs), "s");
    report("upload", median(&ups), "s");
}

/* Returns how long it took. */
static double step(uint32_t *count)
{
    uint32_t word;
    double started = now();
    launch_tick();
    download(&word, sizeof word);
    verify(word == ++*count, "the count");
    return now() - started;
}

static void count_until_input_ends(uint32_t *count)
{
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    char line;
    do {
        double longest = 0;
        do {
            double seconds = step(count);
            longest = seconds > longest ? seconds : longest;
        } while (!poll(&input, 1, REST_MILLISECONDS));
        report("gap", longest, "s");
    } while (read(STDIN_FILENO, &line, 1) == 1);
}

int main(int argc, char **argv)
{
    size_t bytes = argc == 2 ? strtoul(argv[1], NULL, 10) * MIB : 0;
    if (!bytes) {
        fputs("usage: holdbench MIB\n", stderr);
        return EXIT_USAGE;
    }
    uint32_t *words = (uint32_t *)allocate(bytes), *copy = (uint32_t *)allocate(bytes);
    fill_random(words, bytes / sizeof *words);
    open_memory(bytes);
    time_copies(words, copy, bytes);
    count_until_input_ends(&words[0]);
    download(copy, bytes);
    verify(memcmp(copy, words, bytes) == 0, "the memory");
    free(copy);
    free(words);
    return 0;
}
