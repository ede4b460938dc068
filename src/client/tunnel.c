#include "client/tunnel.h"

#include "base/clock.h"
#include "base/list.h"
#include "client/spawn.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define START_TIME (10 * OB_SECOND)
#define STOP_TIME (3 * OB_SECOND)
/* sshd allows two minutes for logging in, and there may be a jump host on the way. */
#define ANSWER_TIME (300 * OB_SECOND)
#define HOST_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-+@:[]"

struct tunnel {
    struct ob_list node;
    struct ob_server server; /* the first that needed it, with `tunnel` set */
    pid_t owner;             /* the child of a fork uses its parent's, but does not end them */
    int lifeline;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the list */
static struct ob_list tunnels = {&tunnels, &tunnels};

int ob_server_set_ssh(struct ob_server *server, const char *text, struct ob_error *error)
{
    static const char scheme[] = "ssh://";
    const char *rest = strncmp(text, scheme, strlen(scheme)) == 0 ? text + strlen(scheme) : text;
    const char *at = strrchr(rest, '@'), *host = at ? at + 1 : rest;
    if (strlen(text) >= sizeof(server->ssh) || rest[strspn(rest, HOST_CHARACTERS)] ||
        strchr("-@", *rest) || strchr("-:", *host))
        return ob_fail(error, OB_ERR_INPUT,
                       "ssh's destination must be [USER@]HOST or ssh://[USER@]HOST:PORT, with no "
                       "options; those go in ~/.ssh/config");
    snprintf(server->ssh, sizeof(server->ssh), "%s", text);
    return 0;
}

static void lock_tunnels(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_tunnels(void)
{
    pthread_mutex_unlock(&lock);
}

static void guard_against_fork(void)
{
    pthread_atfork(lock_tunnels, unlock_tunnels, unlock_tunnels);
}

/* The newest that leads there, or null. */
static struct tunnel *find(const struct ob_server *server)
{
    struct tunnel *found = NULL;
    OB_LIST_FOR_EACH (node, &tunnels) {
        struct tunnel *tunnel = OB_CONTAINER_OF(node, struct tunnel, node);
        if (ob_server_same_route(&tunnel->server, server))
            found = tunnel;
    }
    return found;
}

static int launch(struct tunnel *tunnel, struct ob_error *error)
{
    struct ob_address_text address = ob_address_format(&tunnel->server.address);
    struct ob_helper helper = {.argv = {[1] = "tunnel", tunnel->server.ssh, address.text},
                               .is_aloof = true,
                               .keeps_terminal = true};
    int status = ob_helper_start(&helper, error);
    tunnel->lifeline = helper.lifeline;
    return status;
}

/* The tunnel prints its socket's path, or else why it has none. */
static int learn_socket(struct tunnel *tunnel, struct ob_error *error)
{
    char *path = tunnel->server.tunnel;
    if (!ob_read_line(tunnel->lifeline, ob_now() + START_TIME, path, sizeof(tunnel->server.tunnel)))
        return ob_fail(error, OB_ERR_SYSTEM, "the process that runs ssh did not start");
    path[strcspn(path, "\n")] = '\0';
    return path[0] == '/' ? 0 : ob_fail(error, OB_ERR_SYSTEM, "%s", path);
}

static int start(const struct ob_server *server, struct ob_error *error)
{
    struct tunnel *tunnel = malloc(sizeof(*tunnel));
    if (!tunnel)
        return ob_fail_memory(error);
    *tunnel = (struct tunnel){.server = *server, .owner = getpid()};
    int status = launch(tunnel, error);
    if (!status && (status = learn_socket(tunnel, error)))
        close(tunnel->lifeline);
    if (status)
        free(tunnel);
    else
        ob_list_append(&tunnels, &tunnel->node);
    return status;
}

static int connect_to_tunnel(const struct ob_server *server, int *fd, struct ob_error *error)
{
    struct ob_address address = {0};
    memcpy(address.host, server->tunnel, sizeof(server->tunnel));
    return address.host[0] ? ob_socket_connect(&address, 0, fd, error) : OB_ERR_DOWN;
}

/* Through the tunnel that was shared with us, else through our own, else through a new one. */
static int enter(const struct ob_server *server, int *fd, struct ob_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_against_fork);
    lock_tunnels();
    int status = connect_to_tunnel(server, fd, error);
    if (status == OB_ERR_DOWN && find(server))
        status = connect_to_tunnel(&find(server)->server, fd, error);
    if (status == OB_ERR_DOWN && !(status = start(server, error)))
        status = connect_to_tunnel(&find(server)->server, fd, error);
    unlock_tunnels();
    return status;
}

static int ask(int fd, char request, struct ob_error *error)
{
    char line[sizeof(error->text) + 2];
    if (ob_socket_send(fd, &request, 1, -1) != 1 ||
        !ob_read_line(fd, ob_now() + ANSWER_TIME, line, sizeof(line)))
        return ob_fail(error, OB_ERR_NETWORK, "no answer from ssh");
    if (line[0] == OB_TUNNEL_OPEN)
        return 0;
    ob_error_set(error, "%.*s", (int)strcspn(line + 1, "\n"), line + 1);
    return line[0] == OB_TUNNEL_REFUSED ? OB_ERR_DOWN : OB_ERR_NETWORK;
}

int ob_server_dial(const struct ob_server *server, bool resumes, int64_t *deadline, int *fd,
                   struct ob_error *error)
{
    if (!server->ssh[0])
        return ob_socket_connect(&server->address, *deadline, fd, error);
    int64_t started = ob_now();
    int status = enter(server, fd, error);
    if (!status && (status = ask(*fd, resumes ? OB_TUNNEL_RECONNECT : OB_TUNNEL_CONNECT, error)))
        close(*fd);
    *deadline += ob_now() - started;
    return status;
}

void ob_tunnel_share(struct ob_server *server)
{
    lock_tunnels();
    const struct tunnel *tunnel = find(server);
    if (tunnel)
        memcpy(server->tunnel, tunnel->server.tunnel, sizeof(server->tunnel));
    unlock_tunnels();
}

void ob_tunnels_close(void)
{
    lock_tunnels();
    for (struct ob_list *node; (node = ob_list_pop(&tunnels));) {
        struct tunnel *tunnel = OB_CONTAINER_OF(node, struct tunnel, node);
        if (tunnel->owner == getpid() && !shutdown(tunnel->lifeline, SHUT_WR))
            ob_socket_wait(tunnel->lifeline, POLLIN, ob_now() + STOP_TIME);
        close(tunnel->lifeline);
        free(tunnel);
    }
    unlock_tunnels();
}
