/* Drivers print for kernels on the process's own standard output and error. Both become pipes,
 * whose text goes to the client. */
#include "worker/core.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "worker/quota.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

/* A pipe's capacity, so that one read empties it. */
#define CHUNK_BYTES (64 * OB_KIB)

static bool await_text(const struct ob_worker *worker, bool with_stdout, int timeout)
{
    struct pollfd pipes[] = {
        {.fd = with_stdout ? worker->output.pipes[0] : -1, .events = POLLIN},
        {.fd = worker->output.pipes[1], .events = POLLIN},
    };
    return poll(pipes, OB_COUNT_OF(pipes), timeout) > 0;
}

void ob_worker_forward_output(struct ob_worker *worker)
{
    static char text[CHUNK_BYTES];
    pthread_mutex_lock(&worker->output.lock);
    bool any = await_text(worker, true, 0);
    for (uint8_t i = 0; any && i < 2; i++) {
        ssize_t size = read(worker->output.pipes[i], text, sizeof(text));
        if (size > 0)
            ob_link_send(worker->link,
                         OB_OUTPUT(.stream = STDOUT_FILENO + i, .text = {text, (size_t)size}));
    }
    pthread_mutex_unlock(&worker->output.lock);
}

/* A kernel that prints faster than the client reads is left to wait on its full pipe. But NVIDIA's
 * driver prints from within the dispatcher's calls, and room comes only once those return. */
static void *forward_for_ever(void *argument)
{
    struct ob_worker *worker = argument;
    for (;;) {
        bool room = ob_link_has_room(worker->link);
        if (await_text(worker, room, room ? -1 : 10) || ob_link_is_unattended(worker->link)) {
            ob_worker_forward_output(worker);
            ob_link_flush(worker->link);
            ob_quota_check_unread();
        }
    }
    return NULL;
}

static bool replace_with_pipe(int fd, int *reading_end)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return false;
    *reading_end = ends[0];
    bool replaced = fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 && dup2(ends[1], fd) == fd;
    close(ends[1]);
    return replaced;
}

int ob_output_capture(struct ob_worker *worker, struct ob_error *error)
{
    pthread_mutex_init(&worker->output.lock, NULL);
    setvbuf(stdout, NULL, _IONBF, 0);
    /* Our own log stays with the operator. */
    ob_log_set_fd(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, OB_WORKER_ANSWER_FD + 1));

    if (!replace_with_pipe(STDOUT_FILENO, &worker->output.pipes[0]) ||
        !replace_with_pipe(STDERR_FILENO, &worker->output.pipes[1]))
        return ob_fail_errno(error, "the server cannot capture kernels' output");
    if (ob_thread_start(NULL, "output", forward_for_ever, worker))
        return ob_fail(error, OB_ERR_SYSTEM, "the server cannot start a thread");
    return 0;
}
