/* A build tree under /root, or a state directory of mode 0700, is out of another uid's reach. So in
 * a mount namespace of our own, each closed directory on the way to a grant is covered with an
 * empty, open one, and only the grants are put back. If a step fails, all is uncovered again, and
 * account.c finds another way. */
#include "sandbox/private.h"

#include "base/buf.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

struct hidden {
    const char *path;
    int fd;
};

/* A directory above a path: that many of its first characters. */
struct ancestor {
    const char *path;
    size_t length;
    char text[PATH_MAX];
};

/* From the top down. Null after the last. */
static const char *next_ancestor(struct ancestor *ancestor)
{
    const char *end = strchr(ancestor->path + ancestor->length + 1, '/');
    if (!end || !end[1])
        return NULL;
    ancestor->length = (size_t)(end - ancestor->path);
    snprintf(ancestor->text, sizeof(ancestor->text), "%.*s", (int)ancestor->length, ancestor->path);
    return ancestor->text;
}

static bool is_closed(const char *directory)
{
    struct stat info;
    return stat(directory, &info) == 0 && !(info.st_mode & S_IXOTH);
}

static bool is_hidden(const char *path)
{
    struct ancestor ancestor = {.path = path};
    for (const char *directory; (directory = next_ancestor(&ancestor));)
        if (is_closed(directory))
            return true;
    return false;
}

/* Adds the directories that it covers to `covers`, as ancestors. */
static bool open_the_way(const char *path, struct ob_buf *covers)
{
    struct ancestor ancestor = {.path = path};
    for (const char *directory; (directory = next_ancestor(&ancestor));) {
        if (!is_closed(directory)) {
            if (access(directory, F_OK) && mkdir(directory, 0755))
                return false;
        } else if (!ob_buf_reserve(covers, sizeof(ancestor)) ||
                   mount("outboard", directory, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755")) {
            return false;
        } else {
            ob_buf_append(covers, &ancestor, sizeof(ancestor));
        }
    }
    return true;
}

static bool put_back(const struct hidden *hidden, struct ob_buf *covers)
{
    const char *path = hidden->path;
    struct stat wanted, found;
    if (fstat(hidden->fd, &wanted) || !open_the_way(path, covers))
        return false;
    bool exists = stat(path, &found) == 0;
    if (exists && found.st_dev == wanted.st_dev && found.st_ino == wanted.st_ino)
        return true;
    if (!exists && (S_ISDIR(wanted.st_mode) ? mkdir(path, 0755) : mknod(path, S_IFREG, 0)))
        return false;
    char source[32];
    snprintf(source, sizeof(source), "/proc/self/fd/%d", hidden->fd);
    return mount(source, path, NULL, MS_BIND | MS_REC, NULL) == 0;
}

static void put_all_back(struct hidden *hidden, size_t count)
{
    struct ob_buf covers = {0};
    bool is_whole = true;
    umask(022);
    for (size_t i = 0; i < count; i++)
        hidden[i].fd = open(hidden[i].path, O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < count; i++) {
        is_whole = is_whole && put_back(&hidden[i], &covers);
        close(hidden[i].fd);
    }
    for (size_t i = covers.size / sizeof(struct ancestor); !is_whole && i--;)
        umount2(((struct ancestor *)covers.data)[i].text, MNT_DETACH);
    ob_buf_fini(&covers);
}

void ob_view_open(const struct ob_grants *grants)
{
    struct ob_buf hidden = {0};
    for (const struct ob_grant *grant = grants->first; grant; grant = grant->next)
        if (is_hidden(grant->path))
            ob_buf_append(&hidden, &(struct hidden){grant->path, -1}, sizeof(struct hidden));
    if (hidden.size && !hidden.failed && !unshare(CLONE_NEWNS) &&
        !mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL))
        put_all_back((struct hidden *)hidden.data, hidden.size / sizeof(struct hidden));
    ob_buf_fini(&hidden);
}
