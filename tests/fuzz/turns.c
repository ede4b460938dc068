#include "turns.h"

#include "base/error.h"
#include "base/thread.h"

#include <semaphore.h>
#include <string.h>
#include <time.h>

/* A deadline passes after this many waits. */
enum { PATIENCE = 200 };

int __real_ob_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                           void *argument);

static _Thread_local bool is_program, is_mover;
static sem_t program_turn, mover_turn;
static void *(*move)(void *argument); /* null unless there is a mover */

void turns_begin(void)
{
    is_program = true;
    sem_init(&program_turn, 0, 0);
    sem_init(&mover_turn, 0, 0);
}

bool turns_is_program(void)
{
    return is_program;
}

bool turns_is_mover(void)
{
    return is_mover;
}

static void hand_over(void)
{
    sem_post(is_mover ? &program_turn : &mover_turn);
    sem_wait(is_mover ? &mover_turn : &program_turn);
}

void turns_let_mover_run(void)
{
    if (move || is_mover)
        hand_over();
}

static void *run_mover(void *argument)
{
    is_mover = true;
    sem_wait(&mover_turn);
    move(argument);
    move = NULL;
    sem_post(&program_turn);
    return NULL;
}

static void *do_nothing(void *argument)
{
    return argument;
}

int __wrap_ob_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                           void *argument)
{
    if (strcmp(name, "outboard-link") == 0)
        return __real_ob_thread_start(thread, name, do_nothing, argument);
    if (strcmp(name, "outboard-move") != 0)
        return __real_ob_thread_start(thread, name, run, argument);
    if (move)
        return OB_ERR_SYSTEM;
    move = run;
    return __real_ob_thread_start(thread, name, run_mover, argument);
}

/* A wait may end for no reason, so the other thread's turn is all that it takes. */
bool __wrap_ob_cond_wait(pthread_cond_t *cond, pthread_mutex_t *lock, int64_t deadline)
{
    (void)cond, (void)deadline;
    static unsigned waits;
    pthread_mutex_unlock(lock);
    turns_let_mover_run();
    pthread_mutex_lock(lock);
    return ++waits % PATIENCE;
}

int __wrap_nanosleep(const struct timespec *duration, struct timespec *left)
{
    (void)duration, (void)left;
    turns_let_mover_run();
    return 0;
}
