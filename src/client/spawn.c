#include "client/spawn.h"

#include "base/file.h"
#include "base/paths.h"
#include "wire/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* glibc's other name for clone(). ThreadSanitizer takes a call of that one for a fork, and then
 * wrecks its own records, which the child shares. */
int __clone(int (*run)(void *), void *stack, int flags, void *argument, ...);

struct launch {
    struct ob_helper *helper;
    char **environment;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
};

/* Returns 0 or an errno, as do the next two. */
static int spawn_child(void *argument)
{
    struct launch *launch = argument;
    struct ob_helper *helper = launch->helper;
    return posix_spawn(&helper->pid, helper->argv[0], &launch->actions, &launch->attributes,
                       helper->argv, launch->environment);
}

/* Spawns from a go-between that ends at once. Cloned with no exit signal, it raises no SIGCHLD and
 * is hidden from the program's wait(). It shares our memory, so no handler may run in it. */
static int spawn_orphan(struct launch *launch)
{
    enum { STACK_BYTES = 256 * 1024 };
    char *stack = malloc(STACK_BYTES);
    if (!stack)
        return ENOMEM;
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    int ending = 0;
    pid_t between = __clone(spawn_child, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK, launch);
    int failure =
        between < 0 || waitpid(between, &ending, __WCLONE) < 0 ? errno : WEXITSTATUS(ending);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    free(stack);
    launch->helper->pid = 0;
    return failure;
}

/* The caller frees the array. */
static char **environment_for(const struct ob_helper *helper)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **kept = calloc(count + 1, sizeof(*kept));
    for (size_t i = 0, size = 0; kept && i < count; i++)
        if (!helper->is_aloof || strncmp(environ[i], "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0)
            kept[size++] = environ[i];
    return kept;
}

static int give_log(const struct ob_helper *helper, posix_spawn_file_actions_t *actions)
{
    if (helper->is_aloof)
        return posix_spawn_file_actions_addopen(actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    return helper->log < 0 ? 0
                           : posix_spawn_file_actions_adddup2(actions, helper->log, STDERR_FILENO);
}

static int spawn(struct ob_helper *helper, int lifeline)
{
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    struct launch launch = {.helper = helper, .environment = environment_for(helper)};
    posix_spawn_file_actions_t *actions = &launch.actions;
    posix_spawn_file_actions_init(actions);
    posix_spawnattr_init(&launch.attributes);
    posix_spawnattr_setsigmask(&launch.attributes, &none);
    posix_spawnattr_setsigdefault(&launch.attributes, &all);
    posix_spawnattr_setflags(&launch.attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                 (helper->keeps_terminal ? 0 : POSIX_SPAWN_SETSID));
    int failure = ENOMEM;
    if (launch.environment && !posix_spawn_file_actions_adddup2(actions, lifeline, STDIN_FILENO) &&
        !posix_spawn_file_actions_adddup2(actions, lifeline, STDOUT_FILENO) &&
        !give_log(helper, actions) &&
        !posix_spawn_file_actions_addclosefrom_np(actions, STDERR_FILENO + 1))
        failure = helper->is_child ? spawn_child(&launch) : spawn_orphan(&launch);
    posix_spawnattr_destroy(&launch.attributes);
    posix_spawn_file_actions_destroy(actions);
    free(launch.environment);
    return failure;
}

int ob_helper_start(struct ob_helper *helper, struct ob_error *error)
{
    int ends[2];
    helper->lifeline = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return ob_fail_errno(error, "cannot create a socket");
    int near_end = ob_fd_lift(ends[0]), far_end = ob_fd_lift(ends[1]);

    char *program = helper->argv[0] = ob_path_installed(OB_BIN_DIR "/outboard");
    int failure = program ? spawn(helper, far_end) : ENOENT;
    if (failure) {
        ob_error_set(error, "cannot start %s: %s", program ? program : "outboard",
                     strerror(failure));
        helper->pid = 0;
        close(near_end);
    } else {
        helper->lifeline = near_end;
    }
    free(program);
    close(far_end);
    return failure ? OB_ERR_SYSTEM : 0;
}

pid_t ob_helper_owner(int lifeline)
{
    struct ucred owner = {0};
    getsockopt(lifeline, SOL_SOCKET, SO_PEERCRED, &owner, &(socklen_t){sizeof(owner)});
    return owner.pid;
}

bool ob_read_line(int fd, int64_t deadline, char *line, size_t room)
{
    size_t size = 0;
    while (!memchr(line, '\n', size)) {
        if (size == room - 1 || !ob_socket_wait(fd, POLLIN, deadline))
            return false;
        ssize_t got = read(fd, line + size, room - 1 - size);
        if (got == 0 || (got < 0 && errno != EINTR))
            return false;
        size += got > 0 ? (size_t)got : 0;
    }
    line[size] = '\0';
    return true;
}
