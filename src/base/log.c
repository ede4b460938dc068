#include "base/log.h"

#include "base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { UNREAD = -1 };

static atomic_int threshold = UNREAD;
static atomic_int log_fd = STDERR_FILENO;

static void write_line(const char *format, va_list args)
{
    int saved_errno = errno;
    char line[2048] = "outboard: ";
    size_t start = strlen(line);
    vsnprintf(line + start, sizeof(line) - start, format, args);

    size_t size = strlen(ob_text_tame(line));
    line[size++] = '\n';
    while (write(log_fd, line, size) < 0 && errno == EINTR)
        continue;
    errno = saved_errno;
}

OB_PRINTF(1) static void complain(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_line(format, args);
    va_end(args);
}

static int read_level(enum ob_log_level fallback)
{
    static const char *const names[] = {"off", "error", "warning", "info", "debug", "trace"};
    const char *wanted = getenv("OUTBOARD_LOG");
    if (!wanted || !*wanted)
        return fallback;
    for (size_t level = 0; level < OB_COUNT_OF(names); level++)
        if (strcasecmp(wanted, names[level]) == 0)
            return (int)level;
    complain("OUTBOARD_LOG=%s is not one of off, error, warning, info, debug, trace", wanted);
    return fallback;
}

void ob_log_set_default(enum ob_log_level level)
{
    threshold = read_level(level);
}

void ob_log_set_fd(int fd)
{
    log_fd = fd;
}

bool ob_log_enabled(enum ob_log_level level)
{
    if (atomic_load_explicit(&threshold, memory_order_relaxed) == UNREAD)
        ob_log_set_default(OB_LOG_WARNING);
    return (int)level <= atomic_load_explicit(&threshold, memory_order_relaxed);
}

void ob_log(enum ob_log_level level, const char *format, ...)
{
    if (!ob_log_enabled(level))
        return;
    va_list args;
    va_start(args, format);
    write_line(format, args);
    va_end(args);
}
