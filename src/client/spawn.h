/* Starting the `outboard` command as a helper, from inside somebody else's program. */
#ifndef OB_CLIENT_SPAWN_H
#define OB_CLIENT_SPAWN_H

#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* The helper gets default signals and none of the program's descriptors. Its standard input and
 * output are a socket, its lifeline, whose closing should end it. */
struct ob_helper {
    char *argv[8]; /* from argv[1] on */
    /* It gets no LD_PRELOAD, and no standard error, whose reader would have to wait for it. */
    bool is_aloof;
    int log;             /* otherwise its standard error, borrowed; or -1 for ours */
    bool is_child;       /* otherwise the program's wait() and SIGCHLD never learn of it */
    bool keeps_terminal; /* otherwise it has a session of its own, out of the terminal's reach */

    /* Set by starting it. */
    int lifeline; /* our end, which the caller closes */
    pid_t pid;    /* if it is a child */
};

int ob_helper_start(struct ob_helper *helper, struct ob_error *error);
/* For the helper: the process that started it, or 0. */
pid_t ob_helper_owner(int lifeline);

/* Reads from a socket on which nothing follows the line unasked. The line keeps its end. */
bool ob_read_line(int fd, int64_t deadline, char *line, size_t room);

#endif
