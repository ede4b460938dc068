/* `outboard tunnel`, which clients start for themselves: see client/tunnel.h. It serves one caller
 * at a time, so that ssh never asks for two passwords at once. */
#include "client/tunnel.h"

#include "base/clock.h"
#include "base/file.h"
#include "cli/options.h"
#include "cli/ssh.h"
#include "client/environment.h"
#include "client/private.h"
#include "client/spawn.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REQUEST_TIME OB_SECOND
/* How long a verdict on the log-in serves later callers too. Servers ban those who keep failing. */
#define VERDICT_LIFE (500 * OB_MILLISECOND)
#define DENIAL_LIFE (30 * OB_SECOND)
enum { NAP_MILLISECONDS = 2 };

/* The lifeline also closes on exec, but the child of a fork could keep it open. */
enum { LIFELINE, OWNER, CALLERS, CHILDREN, WATCHED_COUNT };
static struct pollfd watched[WATCHED_COUNT];

struct tunnel {
    struct ob_ssh ssh;
    int verdict;
    struct ob_error complaint;
    int64_t verdict_expiry;
};

static bool is_deserted(void)
{
    return watched[LIFELINE].revents || watched[OWNER].revents;
}

static bool nap(void)
{
    poll(watched, OWNER + 1, NAP_MILLISECONDS);
    return !is_deserted();
}

static int judge(struct tunnel *tunnel, bool is_doubted)
{
    bool is_fresh = ob_now() < tunnel->verdict_expiry;
    if (tunnel->verdict ? is_fresh : ob_ssh_is_logged_in(&tunnel->ssh) && (is_fresh || !is_doubted))
        return tunnel->verdict;
    tunnel->verdict = ob_ssh_verify(&tunnel->ssh, &tunnel->complaint);
    tunnel->verdict_expiry =
        ob_now() + (tunnel->verdict == OB_ERR_DENIED ? DENIAL_LIFE : VERDICT_LIFE);
    return tunnel->verdict;
}

static void serve(struct tunnel *tunnel, int caller)
{
    char request;
    if (!ob_socket_wait(caller, POLLIN, ob_now() + REQUEST_TIME) ||
        read(caller, &request, 1) != 1 || ob_socket_wait(caller, POLLRDHUP, 0))
        return;
    int status = judge(tunnel, request == OB_TUNNEL_RECONNECT);
    if (status)
        dprintf(caller, "%c%s\n", status == OB_ERR_DOWN ? OB_TUNNEL_REFUSED : OB_TUNNEL_FAILED,
                tunnel->complaint.text);
    else if (dprintf(caller, "%c\n", OB_TUNNEL_OPEN) > 0)
        ob_ssh_forward(&tunnel->ssh, caller);
}

static void serve_all(struct tunnel *tunnel)
{
    while (poll(watched, WATCHED_COUNT, -1) > 0 && !is_deserted()) {
        struct signalfd_siginfo ending;
        if (read(watched[CHILDREN].fd, &ending, sizeof(ending)) > 0)
            ob_ssh_reap(&tunnel->ssh);
        int caller = accept4(watched[CALLERS].fd, NULL, NULL, SOCK_CLOEXEC);
        if (caller >= 0) {
            serve(tunnel, caller);
            close(caller);
        }
    }
}

/* A signal for the program's whole job is not for us: the program may outlive it. */
static int open_signals(void)
{
    sigset_t all, children;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    return signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
}

static int open_doors(const char *directory, struct ob_error *error)
{
    struct ob_address address = {0};
    size_t room = sizeof(address.host) - 1; /* one for the line's end */
    if ((size_t)snprintf(address.host, room, "%s/socket", directory) >= room)
        return ob_fail(error, OB_ERR_LIMIT, "TMPDIR is too long a path to hold a socket");
    if (watched[CHILDREN].fd < 0 || chdir(directory))
        return ob_fail_errno(error, "cannot prepare for ssh");
    int status = ob_socket_listen(&address, &watched[CALLERS].fd, error);
    if (!status)
        dprintf(STDOUT_FILENO, "%s\n", address.host);
    return status;
}

static int run_tunnel(int argc, char **argv)
{
    struct ob_server server;
    if (argc != 3 || ob_server_set_ssh(&server, argv[1], NULL) ||
        ob_address_parse(&server.address, argv[2], NULL))
        ob_usage_error(&ob_command_tunnel, "this is for Outboard's clients to start");
    for (size_t i = 0; i < WATCHED_COUNT; i++)
        watched[i].events = POLLIN;
    watched[LIFELINE].fd = STDIN_FILENO;
    watched[OWNER].fd = (int)syscall(SYS_pidfd_open, ob_helper_owner(STDIN_FILENO), 0);
    watched[CHILDREN].fd = open_signals();
    prctl(PR_SET_NAME, "outboard-tunnel");
    ob_environment_restore();

    struct tunnel tunnel = {.ssh = {.destination = argv[1], .target = argv[2], .nap = nap}};
    struct ob_error error;
    char *directory = NULL;
    int status = ob_temporary_directory("outboard-ssh", &directory, &error);
    if (!status)
        status = open_doors(directory, &error);
    if (status) {
        dprintf(STDOUT_FILENO, "%s\n", error.text);
    } else {
        serve_all(&tunnel);
        close(watched[CALLERS].fd);
        ob_ssh_finish(&tunnel.ssh);
    }
    if (directory)
        ob_directory_remove(directory);
    free(directory);
    return status ? OB_EXIT_FAILURE : 0;
}

const struct ob_command ob_command_tunnel = {
    .name = "tunnel",
    .help = "Usage: outboard tunnel [USER@]HOST ADDRESS\n"
            "\n"
            "Runs ssh on behalf of a program. Outboard starts it for a server that was joined\n"
            "with --ssh; it is of no use by hand.\n",
    .run = run_tunnel,
};
