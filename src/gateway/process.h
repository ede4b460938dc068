/* Worker processes, which may outlive the gateway that started them. */
#ifndef OB_GATEWAY_PROCESS_H
#define OB_GATEWAY_PROCESS_H

#include "base/error.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

struct ob_process {
    pid_t pid;
    char birth[80]; /* the boot and the moment of its start, since pids are used again */
};

enum { OB_PROCESS_FDS = 6, OB_PROCESS_CANNOT_RUN = 127 };

struct ob_process_plan {
    const char *program;
    const char *directory;
    int fds[OB_PROCESS_FDS]; /* become its descriptors from 0 up; it gets no others */
    bool dies_with_us;       /* strictly, with the thread that starts it */
};

/* It leads a process session of its own, with every signal in its default state. If the program
 * cannot be run, the process exits with OB_PROCESS_CANNOT_RUN. */
int ob_process_start(struct ob_process *process, const struct ob_process_plan *plan,
                     struct ob_error *error);

bool ob_process_alive(const struct ob_process *process);
/* Kills it and whatever it started, if it is still that process. */
void ob_process_kill(const struct ob_process *process);
/* Collects a child that has ended, and kills what that left behind. False if none has. */
bool ob_process_reap(siginfo_t *death);

#endif
