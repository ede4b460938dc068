/* session opencl|cuda [DEVICE [THREADS]]: exits with 10 if a call failed, and with 11 if a result
 * was wrong before any did.
 *
 * With THREADS, it prints a line once they have all done the work, and they repeat it until its
 * standard input ends. */
#include "session.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_THREADS = 16 };

static const struct session_api *api;
static pthread_barrier_t started;
static atomic_bool is_over;

static void *repeat(void *argument)
{
    api->work();
    pthread_barrier_wait(&started);
    while (!is_over)
        api->work();
    api->work();
    return argument;
}

static void work_in_threads(unsigned count)
{
    pthread_t threads[MAX_THREADS];
    pthread_barrier_init(&started, NULL, count + 1);
    for (unsigned i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, repeat, NULL))
            abort();
    pthread_barrier_wait(&started);
    puts("working");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    is_over = true;
    for (unsigned i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    api = strcmp(argv[1], cuda_session.name) == 0 ? &cuda_session : &opencl_session;
    session_has_callbacks = true;
    session_has_threads = argc > 3;
    api->open(argc > 2 ? strtoul(argv[2], NULL, 10) : 0);
    if (session_has_threads)
        work_in_threads(OB_MIN(strtoul(argv[3], NULL, 10), MAX_THREADS));
    else
        api->work();
    api->close();
    return session_is_wrong() ? 11 : session_has_failed() ? 10 : 0;
}
