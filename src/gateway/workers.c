#include "gateway/workers.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hex.h"
#include "base/paths.h"
#include "base/thread.h"
#include "wire/socket.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIGURES_SUFFIX ".figures"

struct name {
    char text[OB_HEX_SIZE(OB_SESSION_ID_BYTES) + sizeof(FIGURES_SUFFIX)];
};

static struct name name_of(const uint8_t *session)
{
    struct name name;
    ob_hex_encode(name.text, session, OB_SESSION_ID_BYTES);
    return name;
}

static struct name figures_of(const uint8_t *session)
{
    struct name name = name_of(session);
    memcpy(name.text + strlen(name.text), FIGURES_SUFFIX, sizeof(FIGURES_SUFFIX));
    return name;
}

/* By way of /proc, because the state directory's own path may be too long for a socket's. */
static struct ob_address socket_of(const struct ob_workers *workers, const uint8_t *session)
{
    struct ob_address address = {0};
    snprintf(address.host, sizeof(address.host), "/proc/self/fd/%d/%s.socket",
             workers->directory_fd, name_of(session).text);
    return address;
}

static char *directory_of(const struct ob_workers *workers, const uint8_t *session)
{
    return ob_format("%s/%s", workers->directory, name_of(session).text);
}

char *ob_workers_directory(const char *state, const uint8_t *session)
{
    return ob_format("%s/sessions/%s", state, name_of(session).text);
}

int ob_workers_init(struct ob_workers *workers, const char *state, struct ob_error *error)
{
    *workers = (struct ob_workers){
        .program = ob_path_installed(OB_SERVER_DIR "/outboard-worker"),
        .directory = ob_format("%s/sessions", state),
        .directory_fd = -1,
    };
    if (!workers->program)
        return ob_fail(error, OB_ERR_NOT_FOUND,
                       "cannot find outboard-worker: this program is outside its installation");
    if (access(workers->program, X_OK))
        return ob_fail_errno(error, "cannot run %s", workers->program);
    if (!workers->directory)
        return ob_fail_memory(error);

    int status = ob_directory_create(workers->directory, error);
    if (status)
        return status;
    workers->directory_fd = open(workers->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return workers->directory_fd < 0 ? ob_fail_errno(error, "cannot open %s", workers->directory)
                                     : 0;
}

void ob_workers_fini(struct ob_workers *workers)
{
    if (workers->directory_fd >= 0)
        close(workers->directory_fd);
    free(workers->directory);
    free(workers->program);
}

/* A pipe that holds the message and then ends. */
static int open_input(const struct ob_msg_worker_start *start, int *fd, struct ob_error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return ob_fail_errno(error, "cannot make a pipe");
    *fd = ends[0];

    struct ob_buf encoded = {0};
    struct ob_message message = {.type = OB_MSG_WORKER_START, .worker_start = *start};
    int status = ob_message_encode(&encoded, &message) ? ob_fail_memory(error) : 0;
    if (!status && !ob_fd_write_all(ends[1], encoded.data, encoded.size))
        status = ob_fail_errno(error, "cannot write to a pipe");
    ob_buf_fini(&encoded);
    close(ends[1]);
    return status;
}

static int open_outputs(int fds[OB_PROCESS_FDS], int *answer_fd, struct ob_error *error)
{
    int ends[2];
    if ((fds[STDOUT_FILENO] = open("/dev/null", O_WRONLY | O_CLOEXEC)) < 0 ||
        (fds[STDERR_FILENO] = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)) < 0 ||
        pipe2(ends, O_CLOEXEC))
        return ob_fail_errno(error, "cannot open a worker's outputs");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    *answer_fd = ends[0];
    fds[OB_WORKER_ANSWER_FD] = ends[1];
    return 0;
}

/* Written out, so that a full disk refuses a log-in rather than faults a worker. */
static int create_figures(struct ob_workers *workers, const uint8_t *session, int *fd,
                          struct ob_error *error)
{
    static const struct ob_figures zeros;
    *fd = openat(workers->directory_fd, figures_of(session).text,
                 O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (*fd < 0 || !ob_fd_write_all(*fd, &zeros, sizeof(zeros)))
        return ob_fail_errno(error, "cannot create a file in %s", workers->directory);
    return 0;
}

/* /proc/net/unix shows everybody the name that a socket was bound to, so that has no id in it. */
static int listen_for(struct ob_workers *workers, const uint8_t *session, int *fd,
                      struct ob_error *error)
{
    struct ob_address draft = socket_of(workers, (const uint8_t[OB_SESSION_ID_BYTES]){0});
    unlink(draft.host);
    int status = ob_socket_listen(&draft, fd, error);
    if (!status && rename(draft.host, socket_of(workers, session).host))
        status = ob_fail_errno(error, "cannot name a worker's socket");
    if (status)
        unlink(draft.host);
    return status;
}

static int furnish(struct ob_workers *workers, const struct ob_msg_worker_start *start,
                   struct ob_process_plan *plan, int *answer_fd, struct ob_error *error)
{
    if (!plan->directory)
        return ob_fail_memory(error);
    if (mkdir(plan->directory, 0700))
        return ob_fail_errno(error, "cannot create %s", plan->directory);

    int status = listen_for(workers, start->session, &plan->fds[OB_WORKER_LISTEN_FD], error);
    if (!status)
        status = create_figures(workers, start->session, &plan->fds[OB_WORKER_FIGURES_FD], error);
    if (!status)
        status = open_input(start, &plan->fds[STDIN_FILENO], error);
    return status ? status : open_outputs(plan->fds, answer_fd, error);
}

int ob_workers_start(struct ob_workers *workers, const struct ob_msg_worker_start *start,
                     bool dies_with_us, struct ob_process *process, int *answer_fd,
                     struct ob_error *error)
{
    char *directory = directory_of(workers, start->session);
    struct ob_process_plan plan = {
        workers->program, directory, {-1, -1, -1, -1, -1, -1}, dies_with_us};
    *answer_fd = -1;

    int status = furnish(workers, start, &plan, answer_fd, error);
    if (!status)
        status = ob_process_start(process, &plan, error);
    for (int i = 0; i < OB_PROCESS_FDS; i++)
        if (plan.fds[i] >= 0)
            close(plan.fds[i]);
    if (status && *answer_fd >= 0)
        close(*answer_fd);
    if (status)
        ob_workers_clean(workers, start->session);
    free(directory);
    return status;
}

int ob_workers_pass(struct ob_workers *workers, const uint8_t *session, int fd,
                    struct ob_error *error)
{
    struct ob_address address = socket_of(workers, session);
    int carrier, status = ob_socket_connect(&address, ob_now(), &carrier, error);
    if (status)
        return status;
    if (!ob_socket_send_fd(carrier, fd))
        status = ob_fail_errno(error, "cannot pass a socket");
    close(carrier);
    return status;
}

/* Far beyond the truth, and small enough that no sum of such figures overflows. */
static void cap(_Atomic uint64_t *figure)
{
    *figure = OB_MIN(*figure, UINT64_C(1) << 46);
}

void ob_workers_read_figures(const char *state, const uint8_t *session, struct ob_figures *figures)
{
    char path[PATH_MAX + 64];
    snprintf(path, sizeof(path), "%s/sessions/%s", state, figures_of(session).text);
    memset(figures, 0, sizeof(*figures));
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return;
    bool is_read = read(fd, figures, sizeof(*figures)) > 0;
    close(fd);
    if (!is_read)
        return;
    cap(&figures->connections);
    cap(&figures->peak_memory);
    cap(&figures->bytes_in);
    cap(&figures->bytes_out);
    for (size_t i = 0; i < OB_MAX_SERVER_DEVICES; i++)
        cap(&figures->memory[i]);
}

static enum ob_end explain_exit(int status, struct ob_error *reason)
{
    static const struct {
        int status;
        enum ob_end end;
        const char *reason;
    } known[] = {
        {OB_WORKER_CLOSED, OB_END_LEFT, "the program left"},
        {OB_WORKER_FAILED, OB_END_FAILED, "its worker failed; the server's log says why"},
        {OB_WORKER_EXPIRED, OB_END_EXPIRED, "the program was away for longer than its lease"},
        {OB_WORKER_PROTOCOL, OB_END_PROTOCOL, "the program broke the protocol"},
        {OB_WORKER_KERNEL_TIME, OB_END_LIMIT, "a kernel ran for too long (kernel_time)"},
        {OB_WORKER_COMPILE_TIME, OB_END_LIMIT, "the compiler ran for too long (compile_time)"},
        {OB_WORKER_OBJECTS, OB_END_LIMIT, "the user's sessions had too many objects (objects)"},
        {OB_WORKER_UNREAD, OB_END_LIMIT, "the program left too many answers unread"},
        {OB_PROCESS_CANNOT_RUN, OB_END_FAILED, "the server cannot run outboard-worker"},
    };
    for (size_t i = 0; i < OB_COUNT_OF(known); i++)
        if (known[i].status == status)
            return ob_fail(reason, known[i].end, "%s", known[i].reason);
    return ob_fail(reason, OB_END_FAILED, "its worker exited with status %d", status);
}

enum ob_end ob_workers_explain(int code, int status, struct ob_error *reason)
{
    if (!code)
        return ob_fail(reason, OB_END_UNKNOWN,
                       "its worker died without a word, as when it is killed or the machine stops");
    if (code == CLD_EXITED)
        return explain_exit(status, reason);
    if (status == SIGSEGV || status == SIGBUS || status == SIGILL || status == SIGFPE ||
        status == SIGTRAP)
        return ob_fail(reason, OB_END_CRASHED, "a kernel or the driver crashed on the server (%s)",
                       strsignal(status));
    return ob_fail(reason, OB_END_FAILED, "its worker was ended by signal %d (%s)", status,
                   strsignal(status));
}

static void *remove_and_free(void *directory)
{
    ob_directory_remove(directory);
    free(directory);
    return NULL;
}

/* A kernel can leave more files than anybody should wait for. If we exit before they are gone, the
 * next gateway's sweep finds the rest. */
static void remove_aside(const char *directory)
{
    char *copy = strdup(directory);
    if (copy && !ob_thread_start(NULL, "remover", remove_and_free, copy))
        return;
    free(copy);
    ob_directory_remove(directory);
}

void ob_workers_clean(struct ob_workers *workers, const uint8_t *session)
{
    /* The directory goes last, since it is what a sweep looks for. */
    unlink(socket_of(workers, session).host);
    unlinkat(workers->directory_fd, figures_of(session).text, 0);
    char directory[PATH_MAX]; /* clearing up must not depend on an allocation */
    if (snprintf(directory, sizeof(directory), "%s/%s", workers->directory,
                 name_of(session).text) >= (int)sizeof(directory))
        return;
    if (rmdir(directory) && errno != ENOENT)
        remove_aside(directory);
}

void ob_workers_sweep(struct ob_workers *workers,
                      bool (*keep)(void *context, const uint8_t *session), void *context)
{
    DIR *listing = opendir(workers->directory);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        uint8_t session[OB_SESSION_ID_BYTES];
        if (ob_hex_decode(session, sizeof(session), entry->d_name) && !keep(context, session))
            ob_workers_clean(workers, session);
    }
    closedir(listing);
}
