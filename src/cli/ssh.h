/* One log-in with the user's ssh, and connections forwarded over it, for `outboard tunnel`.
 *
 * The log-in is a control master, and each connection an `ssh -W` that shares it. Their files lie
 * in the current directory. The process must have one thread, and block the signals that it is to
 * outlive. */
#ifndef OB_CLI_SSH_H
#define OB_CLI_SSH_H

#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* The caller fills in the first part, and zeroes the rest. */
struct ob_ssh {
    const char *destination, *target;
    /* Sleeps for a moment. False if there is no point in waiting for ssh any longer. */
    bool (*nap)(void);

    pid_t master;  /* or 0 */
    bool borrows;  /* a master that the user keeps running serves instead */
    bool is_quick; /* an earlier log-in was too quick to have asked the user anything */
    bool has_tried;
    unsigned connections;
};

/* Whether there is a log-in, as far as can be told without using it. */
bool ob_ssh_is_logged_in(struct ob_ssh *ssh);
/* Tries a connection, after logging in if the present log-in is missing or does not answer. The
 * error is ssh's own complaint. OB_ERR_DOWN means that nothing listens at the target, and
 * OB_ERR_DENIED that one end did not accept the other. */
int ob_ssh_verify(struct ob_ssh *ssh, struct ob_error *error);
/* Joins a borrowed socket to the target. */
void ob_ssh_forward(struct ob_ssh *ssh, int fd);

/* Collects the children that have ended. */
void ob_ssh_reap(struct ob_ssh *ssh);
/* Gives the connections a moment to deliver their last bytes, then logs out. */
void ob_ssh_finish(struct ob_ssh *ssh);

#endif
