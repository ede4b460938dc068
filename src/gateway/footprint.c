#include "gateway/footprint.h"

#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

enum { BLOCK_BYTES = 4096, DEEPEST = 32 };
/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum { STATE = 3, GROUP = 5, FLAGS = 9, FIRST_TIME = 14, LAST_TIME = 17, STARTED = 22 };
enum { HAS_NOT_EXECUTED = 0x40 };

/* Empty if the process has gone. */
static const char *read_process_file(const char *pid, const char *name, struct ob_buf *text)
{
    char path[NAME_MAX + 32];
    snprintf(path, sizeof(path), "/proc/%s/%s", pid, name);
    text->size = 0;
    return ob_file_read(path, OB_MIB, text, NULL) ? "" : ob_buf_text(text);
}

static bool parse_stat(const char *text, uint64_t fields[STARTED + 1])
{
    /* The name before it may itself hold spaces and brackets. */
    const char *next = strrchr(text, ')');
    for (int field = STATE; field <= STARTED; field++) {
        if (!next || !(next = strchr(next + 1, ' ')))
            return false;
        fields[field] = strtoull(next, NULL, 10);
    }
    return true;
}

static uint64_t bytes_after(const char *status, const char *label)
{
    const char *line = strstr(status, label);
    return line ? strtoull(line + strlen(label), NULL, 10) * OB_KIB : 0;
}

/* A child that is about to become a linker still shows all of its parent's memory. */
static bool is_newly_forked(const uint64_t *fields, uint64_t ticks_per_second)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return fields[FLAGS] & HAS_NOT_EXECUTED &&
           fields[STARTED] / ticks_per_second + 2 > (uint64_t)now.tv_sec;
}

/* Once its first thread has ended, a process shows its memory only through the others. */
static const char *read_status(const char *pid, struct ob_buf *text)
{
    const char *status = read_process_file(pid, "status", text);
    char path[NAME_MAX + 32];
    snprintf(path, sizeof(path), "/proc/%s/task", pid);
    DIR *threads = strstr(status, "\nRssAnon:") ? NULL : opendir(path);
    if (!threads)
        return status;
    for (const struct dirent *entry; !strstr(status, "\nRssAnon:") && (entry = readdir(threads));)
        status = read_process_file(entry->d_name, "status", text);
    closedir(threads);
    return status;
}

static void add_process(const char *pid, const struct ob_map *groups, struct ob_buf *text)
{
    uint64_t fields[STARTED + 1], ticks_per_second = (uint64_t)sysconf(_SC_CLK_TCK);
    pid_t number = (pid_t)strtol(pid, NULL, 10);
    struct ob_footprint *footprint = number > 0 ? ob_map_get(groups, getpgid(number)) : NULL;
    if (!footprint || !parse_stat(read_process_file(pid, "stat", text), fields))
        return;
    for (int field = FIRST_TIME; field <= LAST_TIME; field++)
        footprint->cpu_ms += fields[field] * 1000 / ticks_per_second;
    if (is_newly_forked(fields, ticks_per_second))
        return;
    const char *status = read_status(pid, text);
    footprint->private_memory += bytes_after(status, "\nRssAnon:") +
                                 bytes_after(status, "\nVmSwap:") + bytes_after(status, "\nVmPTE:");
    footprint->shared_memory += bytes_after(status, "\nRssShmem:");
}

void ob_footprint_of_groups(const struct ob_map *groups)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    struct ob_buf text = {0};
    for (const struct dirent *entry; (entry = readdir(processes));)
        add_process(entry->d_name, groups, &text);
    ob_buf_fini(&text);
    closedir(processes);
}

static uint64_t bytes_of(const struct stat *info)
{
    return OB_MAX((uint64_t)info->st_blocks * 512, BLOCK_BYTES);
}

struct ob_nameless_files ob_footprint_of_nameless(pid_t worker)
{
    struct ob_nameless_files files = {0};
    char path[NAME_MAX + 32];
    snprintf(path, sizeof(path), "/proc/%d/fd", (int)worker);
    DIR *descriptors = opendir(path);
    if (!descriptors)
        return files;
    struct ob_map seen = {0};
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        struct stat info;
        struct statfs system;
        snprintf(path, sizeof(path), "/proc/%d/fd/%s", (int)worker, entry->d_name);
        /* The first three may be the server's own log. */
        if (strtol(entry->d_name, NULL, 10) <= STDERR_FILENO || stat(path, &info) ||
            !S_ISREG(info.st_mode) || info.st_nlink || statfs(path, &system) ||
            ob_map_get(&seen, info.st_ino) || ob_map_put(&seen, info.st_ino, &files))
            continue;
        *(system.f_type == TMPFS_MAGIC ? &files.in_memory : &files.on_disk) += bytes_of(&info);
    }
    ob_map_fini(&seen);
    closedir(descriptors);
    return files;
}

/* NOLINTNEXTLINE(misc-no-recursion): DEEPEST bounds it */
static uint64_t measure(int parent, const char *name, unsigned depth, uint64_t enough)
{
    struct stat info;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW))
        return depth && errno == EACCES ? OB_FOOTPRINT_HUGE : 0;
    uint64_t total = bytes_of(&info);
    if (!S_ISDIR(info.st_mode))
        return total;
    if (depth == DEEPEST)
        return OB_FOOTPRINT_HUGE;

    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return depth && errno == EACCES ? OB_FOOTPRINT_HUGE : total;
    DIR *listing = fdopendir(fd);
    if (!listing) {
        close(fd);
        return total;
    }
    for (const struct dirent *entry;
         total <= enough && total < OB_FOOTPRINT_HUGE && (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            total += measure(fd, entry->d_name, depth + 1, enough - total);
    closedir(listing);
    return total;
}

uint64_t ob_footprint_on_disk(const char *path, uint64_t enough)
{
    return measure(AT_FDCWD, path, 0, enough);
}
