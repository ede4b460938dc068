/* A build tree under /root, or a state directory of mode 0700, is out of another uid's reach. So in
 * a mount namespace of our own, each closed directory on the way to a grant is covered with an
 * empty, open one, and only the grants are put back. A step that fails is left undone: account.c
 * looks at the result. */
#include "sandbox/private.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

/* Calls `visit` for each directory above `path`, from the top, until it returns true. */
static bool any_above(const char *path, bool (*visit)(const char *directory))
{
    char directory[PATH_MAX];
    for (const char *end = path; (end = strchr(end + 1, '/')) && end[1];) {
        snprintf(directory, sizeof(directory), "%.*s", (int)(end - path), path);
        if (visit(directory))
            return true;
    }
    return false;
}

static bool is_closed(const char *directory)
{
    struct stat info;
    return stat(directory, &info) == 0 && !(info.st_mode & S_IXOTH);
}

static bool stays_closed(const char *directory)
{
    if (is_closed(directory))
        return mount("outboard", directory, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") != 0;
    return access(directory, F_OK) && mkdir(directory, 0755);
}

static void put_back(const char *path, int source)
{
    struct stat wanted, found;
    if (fstat(source, &wanted) || any_above(path, stays_closed))
        return;
    bool exists = stat(path, &found) == 0;
    if (exists && found.st_dev == wanted.st_dev && found.st_ino == wanted.st_ino)
        return;
    if (!exists && (S_ISDIR(wanted.st_mode) ? mkdir(path, 0755) : mknod(path, S_IFREG, 0)))
        return;
    char name[32];
    snprintf(name, sizeof(name), "/proc/self/fd/%d", source);
    mount(name, path, NULL, MS_BIND | MS_REC, NULL);
}

void ob_view_open(const struct ob_grants *grants)
{
    size_t count = 0;
    for (const struct ob_grant *grant = grants->first; grant; grant = grant->next)
        count++;
    struct hidden {
        const char *path;
        int fd;
    } *hidden = calloc(count + 1, sizeof(*hidden)), *end = hidden;
    for (const struct ob_grant *grant = grants->first; hidden && grant; grant = grant->next)
        if (any_above(grant->path, is_closed))
            end++->path = grant->path;

    if (end != hidden && !unshare(CLONE_NEWNS) &&
        !mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL)) {
        umask(022);
        for (struct hidden *one = hidden; one < end; one++)
            one->fd = open(one->path, O_PATH | O_CLOEXEC);
        for (struct hidden *one = hidden; one < end; one++) {
            put_back(one->path, one->fd);
            close(one->fd);
        }
    }
    free(hidden);
}
