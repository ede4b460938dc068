#include "worker/tally.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

/* More than a server has sessions. */
enum { LINES = 1024, COLUMNS = 1 + 2 * OB_TALLY_DEVICES };
/* Sums cannot wrap, whatever the file holds. */
#define LARGEST_FIGURE (UINT64_C(1) << 52)

/* A new layout needs a new name for the file, since older workers may still be running. */
struct ob_tally_file {
    _Atomic uint32_t lines_used;
    struct line {
        atomic_bool is_taken;
        _Atomic uint64_t figures[COLUMNS];
    } lines[LINES];
};

static bool lock_line(const struct ob_tally *tally, uint32_t line, short type)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = line, .l_len = 1};
    return fcntl(tally->fd, F_OFD_SETLK, &lock) == 0;
}

static void clear(struct line *line, bool is_taken)
{
    for (size_t i = 0; i < COLUMNS; i++)
        line->figures[i] = 0;
    line->is_taken = is_taken;
}

static int take_line(struct ob_tally *tally, struct ob_error *error)
{
    while (!lock_line(tally, tally->line, F_WRLCK))
        if (++tally->line == LINES)
            return ob_fail_errno(error, "cannot lock a line of the user's tally");
    clear(&tally->file->lines[tally->line], true);
    uint32_t used = tally->file->lines_used;
    while (used <= tally->line &&
           !atomic_compare_exchange_weak(&tally->file->lines_used, &used, tally->line + 1))
        continue;
    return 0;
}

int ob_tally_open(struct ob_tally *tally, const char *path, struct ob_error *error)
{
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    void *file = MAP_FAILED;
    if (fd >= 0 && ftruncate(fd, sizeof(*tally->file)) == 0)
        file = mmap(NULL, sizeof(*tally->file), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (file == MAP_FAILED) {
        ob_error_set_errno(error, "cannot use %s", path);
        if (fd >= 0)
            close(fd);
        return OB_ERR_SYSTEM;
    }
    /* A child with the mapping would keep our lock alive. */
    madvise(file, sizeof(*tally->file), MADV_DONTFORK);
    *tally = (struct ob_tally){.file = file, .fd = fd};
    int status = take_line(tally, error);
    if (status)
        ob_tally_close(tally);
    return status;
}

void ob_tally_close(struct ob_tally *tally)
{
    if (!tally->file)
        return;
    munmap(tally->file, sizeof(*tally->file));
    close(tally->fd);
    *tally = (struct ob_tally){0};
}

void ob_tally_write(struct ob_tally *tally, unsigned column, uint64_t value)
{
    if (tally->file)
        tally->file->lines[tally->line].figures[column] = value;
}

static uint32_t lines_used(const struct ob_tally *tally)
{
    uint32_t used = tally->file ? tally->file->lines_used : 0;
    return OB_MIN(used, LINES);
}

uint64_t ob_tally_others(const struct ob_tally *tally, unsigned column)
{
    uint64_t total = 0;
    for (uint32_t i = 0, count = lines_used(tally); i < count; i++) {
        uint64_t figure = i == tally->line ? 0 : tally->file->lines[i].figures[column];
        total += OB_MIN(figure, LARGEST_FIGURE);
    }
    return total;
}

void ob_tally_sweep(struct ob_tally *tally)
{
    for (uint32_t i = 0, count = lines_used(tally); i < count; i++) {
        struct line *line = &tally->file->lines[i];
        if (i != tally->line && line->is_taken && lock_line(tally, i, F_WRLCK)) {
            clear(line, false);
            lock_line(tally, i, F_UNLCK);
        }
    }
}
