#include "gateway/process.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Empty if the file cannot be read. */
static void read_text(const char *path, char *text, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, text, size - 1);
    text[OB_MAX(got, 0)] = '\0';
    if (fd >= 0)
        close(fd);
}

/* Fills in the birth of the process that has that pid now. False if none is running. */
static bool identify(struct ob_process *process)
{
    char path[32], stat[1024], boot[37], state, threads[24], start[24];
    snprintf(path, sizeof(path), "/proc/%d/stat", (int)process->pid);
    read_text(path, stat, sizeof(stat));
    read_text("/proc/sys/kernel/random/boot_id", boot, sizeof(boot));

    /* Fields 3, 20 and 22 of proc(5). Field 2, the name, may itself hold spaces and brackets. */
    const char *fields = strrchr(stat, ')');
    if (!fields || sscanf(fields,
                          ") %c %*s %*s %*s %*s %*s %*s %*s %*s"
                          " %*s %*s %*s %*s %*s %*s %*s %*s %23s %*s %23s",
                          &state, threads, start) != 3)
        return false;
    snprintf(process->birth, sizeof(process->birth), "%s %s", boot, start);
    /* The state is that of the first thread alone. */
    return state != 'Z' || strtol(threads, NULL, 10) > 1;
}

bool ob_process_alive(const struct ob_process *process)
{
    struct ob_process current = {.pid = process->pid};
    return process->pid > 1 && identify(&current) && strcmp(current.birth, process->birth) == 0;
}

void ob_process_kill(const struct ob_process *process)
{
    if (!ob_process_alive(process))
        return;
    kill(process->pid, SIGKILL); /* a very young one has no group yet */
    kill(-process->pid, SIGKILL);
}

bool ob_process_reap(siginfo_t *death)
{
    death->si_pid = 0;
    if (waitid(P_ALL, 0, death, WEXITED | WNOHANG | WNOWAIT) || !death->si_pid)
        return false;
    /* Until it is collected, no other group can take its number. */
    kill(-death->si_pid, SIGKILL);
    waitpid(death->si_pid, NULL, 0);
    return true;
}

static bool arrange_fds(const int fds[OB_PROCESS_FDS])
{
    /* By way of high numbers, so that none is overwritten before it has been copied. */
    int copies[OB_PROCESS_FDS];
    for (int i = 0; i < OB_PROCESS_FDS; i++)
        copies[i] = fcntl(fds[i], F_DUPFD, OB_PROCESS_FDS);
    for (int i = 0; i < OB_PROCESS_FDS; i++)
        if (dup2(copies[i], i) < 0)
            return false;
    closefrom(OB_PROCESS_FDS);
    return true;
}

static void reset_signals(void)
{
    /* Ignoring a signal first discards one that the terminal sent before we left it. */
    for (int number = 1; number < NSIG; number++) {
        signal(number, SIG_IGN);
        signal(number, SIG_DFL);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* The parent has threads, so only async-signal-safe calls may be made here. */
static _Noreturn void become(const struct ob_process_plan *plan, pid_t parent)
{
    setsid();
    reset_signals();
    if (plan->dies_with_us && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent))
        _exit(OB_PROCESS_CANNOT_RUN);
    if (arrange_fds(plan->fds) && chdir(plan->directory) == 0)
        execl(plan->program, plan->program, (char *)NULL);
    _exit(OB_PROCESS_CANNOT_RUN);
}

int ob_process_start(struct ob_process *process, const struct ob_process_plan *plan,
                     struct ob_error *error)
{
    /* What outlives a worker comes to us, since a container's first process may collect nothing. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t parent = getpid(), child = fork();
    if (child < 0)
        return ob_fail_errno(error, "cannot start a process");
    if (child == 0)
        become(plan, parent);
    *process = (struct ob_process){.pid = child};
    identify(process);
    return 0;
}
