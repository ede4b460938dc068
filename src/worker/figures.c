#include "worker/figures.h"

#include "base/clock.h"
#include "base/util.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

static struct ob_figures unshared;
struct ob_figures *ob_figures = &unshared;

static void note_death(int code, int status)
{
    struct timespec used = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    ob_figures->cpu_time = used.tv_sec * OB_SECOND + used.tv_nsec;
    ob_figures->death_status = status;
    ob_figures->death_code = code;
}

void ob_figures_note_exit(enum ob_worker_exit status)
{
    note_death(CLD_EXITED, status);
}

static void note_signal(int number)
{
    note_death(CLD_KILLED, number);
    signal(number, SIG_DFL);
    raise(number);
}

/* A driver that installs its own handlers later comes back to these. A sanitizer's stay. */
static void catch_fatal_signals(void)
{
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL,  SIGFPE, SIGTRAP,
                                SIGABRT, SIGSYS, SIGTERM, SIGINT, SIGHUP};
    const struct sigaction ours = {.sa_handler = note_signal, .sa_flags = SA_ONSTACK};
    for (size_t i = 0; i < OB_COUNT_OF(fatal); i++) {
        struct sigaction current;
        if (sigaction(fatal[i], NULL, &current) == 0 && current.sa_handler == SIG_DFL)
            sigaction(fatal[i], &ours, NULL);
    }
}

void ob_figures_open(void)
{
    void *shared = mmap(NULL, sizeof(*ob_figures), PROT_READ | PROT_WRITE, MAP_SHARED,
                        OB_WORKER_FIGURES_FD, 0);
    if (shared != MAP_FAILED)
        ob_figures = shared;
    close(OB_WORKER_FIGURES_FD);
    catch_fatal_signals();
}

void ob_figures_count_memory(uint32_t device, int64_t change)
{
    static uint64_t total;
    total += change;
    ob_figures->uses[device] = true;
    ob_figures->memory[device] += change;
    if (total > ob_figures->peak_memory)
        ob_figures->peak_memory = total;
}
