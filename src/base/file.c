#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

int ob_fd_read_all(int fd, const char *name, size_t limit, struct ob_buf *contents,
                   struct ob_error *error)
{
    enum { STEP = 16 * 1024 };
    for (size_t total = 0; total <= limit;) {
        if (!ob_buf_reserve(contents, STEP))
            return ob_fail_memory(error);
        ssize_t got = read(fd, contents->data + contents->size, STEP);
        if (got == 0)
            return 0;
        if (got < 0 && errno != EINTR)
            return ob_fail_errno(error, "cannot read %s", name);
        if (got > 0) {
            contents->size += (size_t)got;
            total += (size_t)got;
        }
    }
    return ob_fail(error, OB_ERR_LIMIT, "%s is longer than %zu bytes", name, limit);
}

int ob_file_read(const char *path, size_t limit, struct ob_buf *contents, struct ob_error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        ob_error_set_errno(error, "cannot open %s", path);
        return errno == ENOENT ? OB_ERR_NOT_FOUND : OB_ERR_SYSTEM;
    }
    int status = ob_fd_read_all(fd, path, limit, contents, error);
    close(fd);
    return status;
}

bool ob_fd_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = write(fd, (const char *)data + done, size - done);
        if (wrote < 0 && errno != EINTR)
            return false;
        if (wrote > 0)
            done += (size_t)wrote;
    }
    return true;
}

int ob_fd_lift(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

int ob_file_replace(const char *path, const void *data, size_t size, bool durable,
                    struct ob_error *error)
{
    char *draft = ob_format("%s.XXXXXX", path);
    if (!draft)
        return ob_fail_memory(error);

    int status = 0, fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0 || !ob_fd_write_all(fd, data, size) || (durable && fsync(fd)) || rename(draft, path))
        status = ob_fail_errno(error, "cannot write %s", path);
    if (fd >= 0) {
        close(fd);
        if (status)
            unlink(draft);
    }
    free(draft);
    return status;
}

int ob_directory_create(const char *path, struct ob_error *error)
{
    char *partial = ob_format("%s/", path);
    if (!partial)
        return ob_fail_memory(error);

    int status = 0;
    for (char *end = partial; !status && (end = strchr(end + 1, '/'));) {
        *end = '\0';
        if (mkdir(partial, 0700) && errno != EEXIST)
            status = ob_fail_errno(error, "cannot create the directory %s", partial);
        *end = '/';
    }
    free(partial);
    return status;
}

/* A stranger may have filled the directory: too deeply for any path, and with any modes. So what
 * lies far down is moved to the top, for another round. */
struct removal {
    int top;
    dev_t device;
    unsigned moves;
};

enum { DEEPEST_REMOVAL = 16 };

static void remove_entry(struct removal *removal, int parent, const char *name, unsigned depth);

static void remove_contents(struct removal *removal, DIR *listing, unsigned depth)
{
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            remove_entry(removal, dirfd(listing), entry->d_name, depth);
}

/* Null unless it is a directory on the same file system. */
static DIR *open_for_removal(struct removal *removal, int parent, const char *name, bool is_top)
{
    struct stat info;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) || !S_ISDIR(info.st_mode) ||
        (!is_top && info.st_dev != removal->device))
        return NULL;
    removal->device = info.st_dev;
    if ((info.st_mode & S_IRWXU) != S_IRWXU)
        fchmodat(parent, name, S_IRWXU, AT_SYMLINK_NOFOLLOW);
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (fd >= 0 && !listing)
        close(fd);
    return listing;
}

static void move_to_top(struct removal *removal, int parent, const char *name, DIR *listing)
{
    struct stat info = {0};
    char fresh[64];
    fstat(dirfd(listing), &info);
    snprintf(fresh, sizeof(fresh), "%ju-%ld", (uintmax_t)info.st_ino, info.st_ctim.tv_nsec);
    removal->moves += renameat(parent, name, removal->top, fresh) == 0;
}

static void remove_entry(struct removal *removal, int parent, const char *name, unsigned depth)
{
    if (!unlinkat(parent, name, 0) || !unlinkat(parent, name, AT_REMOVEDIR))
        return;
    DIR *listing = open_for_removal(removal, parent, name, depth == 0);
    if (!listing)
        return;
    if (depth == 0) {
        removal->top = dirfd(listing);
        do {
            removal->moves = 0;
            rewinddir(listing);
            remove_contents(removal, listing, 1);
        } while (removal->moves);
    } else if (depth < DEEPEST_REMOVAL) {
        remove_contents(removal, listing, depth + 1);
    } else {
        move_to_top(removal, parent, name, listing);
    }
    closedir(listing);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void ob_directory_remove(const char *path)
{
    remove_entry(&(struct removal){0}, AT_FDCWD, path, 0);
}
