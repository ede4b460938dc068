#include "gateway/priority.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum { NICEST = 19 };

/* Each step divides a task's weight by 1.25: see sched(7). */
int ob_priority_for(unsigned workers)
{
    int nice = 0;
    double weight = workers;
    for (; weight > 1.1 && nice < NICEST; nice++)
        weight /= 1.25;
    return nice;
}

/* Returns 0 or an errno. */
static int write_setting(const struct ob_process *worker, const char *name, int value)
{
    char path[64], text[16];
    snprintf(path, sizeof(path), "/proc/%d/%s", (int)worker->pid, name);
    int length = snprintf(text, sizeof(text), "%d", value);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    int failure = fd < 0 || write(fd, text, length) < 0 ? errno : 0;
    if (fd >= 0)
        close(fd);
    return failure;
}

/* Linux weighs threads against each other, or else, with autogroups, whole process sessions. Only
 * root can lower a thread's nice value again. */
bool ob_priority_apply(struct ob_priority *priority, const struct ob_process *worker)
{
    int wanted = priority->wanted;
    if ((priority->of_threads == wanted && priority->of_group == wanted) ||
        !ob_process_alive(worker))
        return true;
    if (priority->of_threads != wanted)
        setpriority(PRIO_PGRP, (id_t)worker->pid, getpriority(PRIO_PROCESS, 0) + wanted);
    priority->of_threads = wanted;
    if (write_setting(worker, "autogroup", wanted) == EAGAIN)
        return false;
    priority->of_group = wanted;
    return true;
}

void ob_priority_make_expendable(const struct ob_process *worker)
{
    if (ob_process_alive(worker))
        write_setting(worker, "oom_score_adj", 1000);
}
