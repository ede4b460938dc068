/* A small child of the confined process, forked just before the doors close. It does what must not
 * be left to that process, and must go on while no gateway runs. */
#include "sandbox/private.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "wire/socket.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MAX_LINES = 1000, LINE_BYTES = 1024, BASE_TASKS = 256, TASKS_PER_PROCESSOR = 8 };
enum { TEXT_FD = STDERR_FILENO + 1, CARRIER_FD, FIRST_SPARE_FD };

struct warden {
    pid_t ward; /* also the number of its process group */
    const struct ob_grants *grants;

    char line[LINE_BYTES];
    size_t line_size;
    unsigned lines;

    long tasks, max_tasks; /* the first never counts too few */
    bool was_denied[1024]; /* by the call's number */
};

/* The log */

static void say(struct warden *warden, const char *text)
{
    if (warden->lines > MAX_LINES)
        return;
    if (!ob_log_enabled(OB_LOG_DEBUG) && ++warden->lines > MAX_LINES)
        text = "it has said too much, and the rest is left out";
    ob_log(OB_LOG_ERROR, "worker %d: %s", (int)warden->ward, text);
}

static void end_line(struct warden *warden)
{
    static const char prefix[] = "outboard: ";
    warden->line[warden->line_size] = '\0';
    bool has_prefix = strncmp(warden->line, prefix, strlen(prefix)) == 0;
    if (warden->line_size)
        say(warden, warden->line + (has_prefix ? strlen(prefix) : 0));
    warden->line_size = 0;
}

/* One read empties a pipe of the usual size. False at its end. */
static bool relay_text(struct warden *warden)
{
    static char text[64 * OB_KIB];
    ssize_t size = read(TEXT_FD, text, sizeof(text));
    for (ssize_t i = 0; i < size; i++) {
        if (text[i] != '\n')
            warden->line[warden->line_size++] = text[i];
        if (text[i] == '\n' || warden->line_size == LINE_BYTES - 1)
            end_line(warden);
    }
    return size != 0;
}

/* System calls */

static long threads_of(const char *pid)
{
    char path[NAME_MAX + 16];
    struct ob_buf status = {0};
    snprintf(path, sizeof(path), "/proc/%s/status", pid);
    const char *line = ob_file_read(path, 64 * OB_KIB, &status, NULL)
                           ? NULL
                           : strstr(ob_buf_text(&status), "\nThreads:");
    long count = line ? strtol(line + strlen("\nThreads:"), NULL, 10) : 1;
    ob_buf_fini(&status);
    return count;
}

static bool is_inside(const struct warden *warden, pid_t task)
{
    return task > 0 && getpgid(task) == warden->ward;
}

/* RLIMIT_NPROC counts all of a uid's tasks together, so one session could use up the others'.
 * Nothing tells us when a task ends, so we count afresh whenever the limit seems to be reached. */
static bool admit_task(struct warden *warden)
{
    DIR *processes = warden->tasks < warden->max_tasks ? NULL : opendir("/proc");
    if (processes) {
        warden->tasks = 0;
        for (const struct dirent *entry; (entry = readdir(processes));)
            if (is_inside(warden, (pid_t)strtol(entry->d_name, NULL, 10)))
                warden->tasks += threads_of(entry->d_name);
        closedir(processes);
    }
    if (warden->tasks >= warden->max_tasks)
        return false;
    warden->tasks++;
    return true;
}

static void report_denial(struct warden *warden, const struct seccomp_data *call, const char *why)
{
    bool *was_denied = &warden->was_denied[(unsigned)call->nr % OB_COUNT_OF(warden->was_denied)];
    if (*was_denied || !ob_log_enabled(OB_LOG_WARNING))
        return;
    *was_denied = true;
    char text[256], number[32];
    const char *name = ob_call_name(call->nr);
    snprintf(number, sizeof(number), "system call %d", call->nr);
    snprintf(text, sizeof(text), "the sandbox denied %s(%#llx, %#llx, %#llx)%s",
             name ? name : number, call->args[0], call->args[1], call->args[2], why);
    say(warden, text);
}

/* Only for the log: it is Landlock that decides. */
static void explain_path(struct warden *warden, const struct seccomp_notif *request,
                         unsigned argument)
{
    char path[PATH_MAX] = "", real[PATH_MAX], text[PATH_MAX + 64];
    struct iovec here = {path, sizeof(path) - 1};
    struct iovec there = {(void *)(uintptr_t)request->data.args[argument], here.iov_len};
    process_vm_readv((pid_t)request->pid, &here, 1, &there, 1, 0);
    if (path[0] != '/' || !strncmp(path, "/proc/self/", 11) || !strcmp(path, "/proc/mounts"))
        return;
    bool writes = request->data.nr != SYS_execve && request->data.args[argument + 1] & O_ACCMODE;
    bool is_resolved = realpath(path, real);
    if (ob_grants_cover(warden->grants, is_resolved ? real : path, writes))
        return;
    snprintf(text, sizeof(text), "%s %s, which is outside the sandbox%s",
             writes ? "wants to write" : "wants to read", path, is_resolved ? "" : " or missing");
    say(warden, text);
}

/* Returns 0 to let the call go ahead, or an errno. */
static int decide(struct warden *warden, const struct seccomp_notif *request)
{
    const struct seccomp_data *call = &request->data;
    struct ob_judgement judgement = ob_filter_judge(call);
    switch (judgement.ruling) {
    case OB_RULING_NEW_TASK:
        if (admit_task(warden))
            return 0;
        report_denial(warden, call, ": too many threads and processes");
        return EAGAIN;
    case OB_RULING_OWN_TASK:
        if (is_inside(warden, (pid_t)call->args[judgement.argument]))
            return 0;
        break;
    case OB_RULING_EXPLAIN:
        explain_path(warden, request, judgement.argument);
        return 0;
    default:
        break;
    }
    if (judgement.ruling != OB_RULING_DENY_QUIETLY || ob_log_enabled(OB_LOG_DEBUG))
        report_denial(warden, call, "");
    /* NVIDIA's driver looks for its MPS daemon, and goes on if there is none. */
    if (call->nr == ob_call_number("connect") && judgement.ruling == OB_RULING_DENY_QUIETLY)
        return ENOENT;
    return ob_call_name(call->nr) ? EPERM : ENOSYS;
}

static void answer_call(struct warden *warden, int listener)
{
    struct seccomp_notif request = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request))
        return;
    int failure = decide(warden, &request);
    struct seccomp_notif_resp response = {.id = request.id,
                                          .error = -failure,
                                          .flags = failure ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

/* Its life */

/* Landlock knows a file by its inode, and one in /proc lasts only while it is in use. */
static void hold_process_files(const struct ob_grants *grants)
{
    for (const struct ob_grant *grant = grants->first; grant; grant = grant->next)
        if (strncmp(grant->path, "/proc/", 6) == 0)
            (void)open(grant->path, O_PATH | O_CLOEXEC);
}

/* Before Linux 5.3 there is no descriptor for a process, and we have to keep looking. */
static void watch(struct warden *warden)
{
    enum { GLANCE_MS = 200 };
    struct pollfd fds[] = {{.fd = (int)syscall(SYS_pidfd_open, warden->ward, 0), .events = POLLIN},
                           {.fd = TEXT_FD, .events = POLLIN},
                           {.fd = ob_socket_receive_fd(CARRIER_FD, OB_NEVER), .events = POLLIN}};
    struct pollfd *ward = &fds[0], *text = &fds[1], *calls = &fds[2];
    while (ward->fd >= 0 ? !ward->revents : getppid() == warden->ward) {
        if (poll(fds, OB_COUNT_OF(fds), ward->fd < 0 ? GLANCE_MS : -1) <= 0)
            continue;
        if (text->revents && !relay_text(warden))
            text->fd = -1;
        if (calls->revents & POLLIN)
            answer_call(warden, calls->fd);
        else if (calls->revents)
            calls->fd = -1;
    }
}

static bool keep_only(const int *fds, int count)
{
    int copies[FIRST_SPARE_FD];
    for (int i = 0; i < count; i++)
        copies[i] = fcntl(fds[i], F_DUPFD, FIRST_SPARE_FD);
    for (int i = 0; i < count; i++)
        if (dup2(copies[i], TEXT_FD + i) < 0)
            return false;
    closefrom(FIRST_SPARE_FD);
    return fcntl(TEXT_FD, F_SETFL, O_NONBLOCK) == 0;
}

static _Noreturn void serve(struct warden *warden, const struct ob_sandbox *sandbox,
                            const int fds[2])
{
    prctl(PR_SET_NAME, "outboard-warden");
    if (keep_only(fds, 2)) {
        hold_process_files(warden->grants);
        watch(warden);
    }
    /* We are in its session, so its number cannot have gone to another. */
    kill(-warden->ward, SIGKILL);
    relay_text(warden);
    end_line(warden);
    if (sandbox->afterwards)
        sandbox->afterwards(sandbox->context);
    _exit(0);
}

static void close_all(const int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fds[i] >= 0)
            close(fds[i]);
}

int ob_warden_start(const struct ob_sandbox *sandbox, const struct ob_grants *grants, int *carrier,
                    struct ob_error *error)
{
    struct warden warden = {
        .ward = getpid(),
        .grants = grants,
        .tasks = 1,
        .max_tasks = BASE_TASKS + TASKS_PER_PROCESSOR * sysconf(_SC_NPROCESSORS_ONLN),
    };
    int text[2] = {-1, -1}, pair[2] = {-1, -1};
    bool is_ready =
        !pipe2(text, O_CLOEXEC) && !socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair);
    pid_t child = is_ready ? fork() : -1;
    if (child == 0)
        serve(&warden, sandbox, (int[]){text[0], pair[0]});

    /* In a group of its own, it outlives the gateway's killing of ours. */
    int status = 0;
    if (child < 0 || setpgid(child, child) || dup2(text[1], STDERR_FILENO) < 0)
        status = ob_fail_errno(error, "cannot start the warden");
    *carrier = pair[1];
    close_all((int[]){text[0], text[1], pair[0], status ? pair[1] : -1}, 4);
    return status;
}
