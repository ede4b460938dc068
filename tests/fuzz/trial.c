#include "target.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sanitizer/common_interface_defs.h>
#include <sanitizer/lsan_interface.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_SECONDS = 120, HIGH_FD = 200, LEAK_CHECK_EVERY = 17 };

extern uint8_t __start___sancov_cntrs[], __stop___sancov_cntrs[];
#define COUNTERS __start___sancov_cntrs
#define COUNTER_BYTES ((size_t)(__stop___sancov_cntrs - COUNTERS))

struct tally *tally;

static struct outcome {
    bool is_good;
    uint8_t counters[];
} * outcome;
static char *scratch;
static int report_fd;
static bool checks_leaks;
static pid_t parent;

/* A peer may ask for any amount of memory, and is then refused. */
OB_EXPORT const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=128:handle_abort=1:"
           "quarantine_size_mb=8:malloc_context_size=12";
}

OB_EXPORT const char *__ubsan_default_options(void)
{
    return "print_stacktrace=1";
}

void trial_fail(const char *condition, const char *file, int line)
{
    dprintf(getpid() == parent ? STDERR_FILENO : report_fd, "%s:%d: not so: %s (%m)\n", file, line,
            condition);
    abort();
}

static void *share(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

void trials_prepare(void)
{
    parent = getpid();
    tally = share(sizeof(*tally));
    outcome = share(sizeof(*outcome) + COUNTER_BYTES);
    int fd = memfd_create("report", 0);
    report_fd = fcntl(fd, F_DUPFD_CLOEXEC, HIGH_FD);
    close(fd);
    REQUIRE(!fcntl(report_fd, F_SETFL, O_APPEND));
    const char *temporary = getenv("TMPDIR");
    scratch = ob_format("%s/outboard-fuzz-%d", temporary ? temporary : "/tmp", (int)parent);
    signal(SIGPIPE, SIG_IGN);
}

/* Other threads may still be counting. */
__attribute__((no_sanitize("address"))) static void copy_counters(volatile uint8_t *to,
                                                                  const uint8_t *from)
{
    for (size_t i = 0; i < COUNTER_BYTES; i++)
        to[i] = from[i];
}

void trial_end(void)
{
    static atomic_bool is_ending;
    while (atomic_exchange(&is_ending, true))
        pause();
    copy_counters(outcome->counters, COUNTERS);
    outcome->is_good = !checks_leaks || !__lsan_do_recoverable_leak_check();
    _Exit(0);
}

static void give_up(int number)
{
    static const char text[] = "the trial does not end\n";
    (void)number;
    (void)!write(report_fd, text, sizeof(text) - 1);
    abort();
}

static void enter_trial(void)
{
    __sanitizer_set_death_callback(NULL);
    __sanitizer_set_report_fd((void *)(intptr_t)report_fd);
    REQUIRE(dup2(report_fd, STDOUT_FILENO) >= 0 && dup2(report_fd, STDERR_FILENO) >= 0);
    REQUIRE(!mkdir(scratch, 0700) && !chdir(scratch));
    static const char *const places[] = {
        "HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"};
    for (size_t i = 0; i < OB_COUNT_OF(places); i++)
        setenv(places[i], scratch, 1);
    signal(SIGALRM, give_up);
    const char *patience = getenv("OUTBOARD_FUZZ_PATIENCE");
    alarm(patience ? strtoul(patience, NULL, 10) : LONGEST_SECONDS);
}

static void show_report(void)
{
    char text[4096];
    ssize_t size;
    for (off_t at = 0; (size = pread(report_fd, text, sizeof(text), at)) > 0; at += size)
        ob_fd_write_all(STDERR_FILENO, text, size);
}

void trial_run(void (*run)(struct ob_bytes input), struct ob_bytes input)
{
    /* It takes longer than the rest of a trial. */
    checks_leaks = input.size % LEAK_CHECK_EVERY == 0 || getenv("OUTBOARD_FUZZ_LEAKS");
    outcome->is_good = false;
    REQUIRE(!ftruncate(report_fd, 0));
    fflush(NULL);
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (!child) {
        enter_trial();
        run(input);
        trial_end();
    }
    int status;
    while (waitpid(child, &status, 0) < 0)
        REQUIRE(errno == EINTR);
    ob_directory_remove(scratch);
    if (status || !outcome->is_good || getenv("OUTBOARD_LOG"))
        show_report();
    if (status || !outcome->is_good) {
        fprintf(stderr, "the trial failed, with the status %#x\n", status);
        abort();
    }
}

void trial_report_coverage(void)
{
    copy_counters(COUNTERS, outcome->counters);
}

__attribute__((no_sanitize("address"))) void trial_forget_coverage(void)
{
    for (volatile uint8_t *counter = COUNTERS; counter < __stop___sancov_cntrs; counter++)
        *counter = 0;
}
