#include "client/private.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hex.h"
#include "base/log.h"
#include "client/spawn.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define DIRECTORY_PREFIX "outboard-local"
#define LOGIN_FILE "login" /* the server's first line, for the user's other commands */
#define START_TIMEOUT (10 * OB_SECOND)

static struct {
    pthread_mutex_t lock; /* guards the rest */
    char *directory;      /* null unless there is a server */
    int lifeline;         /* our end of its standard input and output */
    pid_t child;          /* 0 if it is not our child */
    struct ob_server server;
} instance = {.lock = PTHREAD_MUTEX_INITIALIZER, .lifeline = -1};

static const char *temporary_parent(void)
{
    const char *parent = getenv("TMPDIR");
    return parent && parent[0] == '/' ? parent : "/tmp";
}

int ob_temporary_directory(const char *prefix, char **path, struct ob_error *error)
{
    const char *parent = temporary_parent();
    char *name = ob_format("%s/%s-XXXXXX", parent, prefix);
    if (!name)
        return ob_fail_memory(error);
    if (!mkdtemp(name)) {
        ob_error_set_errno(error, "cannot create a temporary directory in %s", parent);
        free(name);
        return OB_ERR_SYSTEM;
    }
    *path = name;
    return 0;
}

static int launch_server(enum ob_private_owner owner, int log, struct ob_error *error)
{
    struct ob_helper helper = {.argv = {[1] = "serve", "--private", "--state", instance.directory},
                               .log = log,
                               .is_child = owner == OB_PRIVATE_COMMAND};
    int status = ob_helper_start(&helper, error);
    instance.lifeline = helper.lifeline;
    instance.child = helper.pid;
    return status;
}

/* The server's last words say why it did not start. */
static int fail_with_log(int log, struct ob_error *error)
{
    static const char prefix[] = "outboard: ";
    char text[2048] = "";
    ssize_t size = log < 0 ? 0 : pread(log, text, sizeof(text) - 1, 0);
    while (size > 0 && text[size - 1] == '\n')
        text[--size] = '\0';
    const char *line = strrchr(text, '\n');
    line = line ? line + 1 : text;
    if (strncmp(line, prefix, strlen(prefix)) == 0)
        line += strlen(prefix);
    return ob_fail(error, OB_ERR_DOWN, "it did not start%s%s", *line ? ": " : "", line);
}

static int describe(struct ob_server *server, const char *directory, const char *line,
                    struct ob_error *error)
{
    char pin[OB_HEX_SIZE(OB_PIN_BYTES)];
    *server = (struct ob_server){.name = OB_LOCAL_NAME};
    if (sscanf(line, "%64s %128s %64s", server->user, server->token, pin) != 3 ||
        !ob_hex_decode(server->pin, sizeof(server->pin), pin))
        return ob_fail(error, OB_ERR_PROTOCOL, "its greeting makes no sense");

    size_t room = sizeof(server->address.host);
    if ((size_t)snprintf(server->address.host, room, "%s/socket", directory) >= room)
        return ob_fail(error, OB_ERR_LIMIT, "TMPDIR is too long a path to hold a socket");
    return 0;
}

static int await_server(int log, struct ob_error *error)
{
    char line[512] = "";
    if (!ob_read_line(instance.lifeline, ob_now() + START_TIMEOUT, line, sizeof(line)))
        return fail_with_log(log, error);
    int status = describe(&instance.server, instance.directory, line, error);
    if (status)
        return status;
    char *path = ob_format("%s/" LOGIN_FILE, instance.directory);
    status = path ? ob_file_replace(path, line, strlen(line), false, error) : ob_fail_memory(error);
    free(path);
    return status;
}

static void stop(void)
{
    if (instance.lifeline >= 0)
        close(instance.lifeline);
    while (instance.child && waitpid(instance.child, NULL, 0) < 0 && errno == EINTR)
        continue;
    ob_directory_remove(instance.directory); /* in case the server crashed or never started */
    free(instance.directory);
    instance.directory = NULL;
    instance.lifeline = -1;
    instance.child = 0;
}

static int start(enum ob_private_owner owner, struct ob_error *error)
{
    int status = ob_temporary_directory(DIRECTORY_PREFIX, &instance.directory, error);
    if (status)
        return status;
    /* Its log stays out of the program's, unless the user wants details. */
    int log =
        ob_log_enabled(OB_LOG_INFO) ? -1 : ob_fd_lift(memfd_create("outboard-local", MFD_CLOEXEC));
    status = launch_server(owner, log, error);
    if (!status)
        status = await_server(log, error);
    if (log >= 0)
        close(log);
    if (status && instance.child)
        kill(instance.child, SIGKILL);
    if (status)
        stop();
    return status;
}

int ob_private_start(enum ob_private_owner owner, struct ob_server *server, struct ob_error *error)
{
    pthread_mutex_lock(&instance.lock);
    int status = instance.directory ? 0 : start(owner, error);
    if (!status)
        *server = instance.server;
    pthread_mutex_unlock(&instance.lock);
    return status;
}

void ob_private_stop(void)
{
    pthread_mutex_lock(&instance.lock);
    if (instance.directory)
        stop();
    pthread_mutex_unlock(&instance.lock);
}

/* Anyone may make a directory of that name, so only the user's own are believed. */
static bool read_login(const char *directory, struct ob_server *server)
{
    struct stat info;
    if (lstat(directory, &info) || !S_ISDIR(info.st_mode) || info.st_uid != geteuid())
        return false;
    struct ob_buf line = {0};
    char *path = ob_format("%s/" LOGIN_FILE, directory);
    bool found = path && !ob_file_read(path, OB_KIB, &line, NULL) &&
                 !describe(server, directory, ob_buf_text(&line), NULL);
    free(path);
    ob_buf_fini(&line);
    return found;
}

int ob_private_list(struct ob_server_list *servers, struct ob_error *error)
{
    const char *parent = temporary_parent();
    DIR *listing = opendir(parent);
    if (!listing)
        return 0;
    int status = 0;
    for (const struct dirent *entry; !status && (entry = readdir(listing));) {
        if (strncmp(entry->d_name, DIRECTORY_PREFIX, strlen(DIRECTORY_PREFIX)) != 0)
            continue;
        struct ob_server server;
        char *directory = ob_format("%s/%s", parent, entry->d_name);
        if (!directory)
            status = ob_fail_memory(error);
        else if (read_login(directory, &server))
            status = ob_server_list_add(servers, &server, error);
        free(directory);
    }
    closedir(listing);
    return status;
}
