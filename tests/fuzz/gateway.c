/* The gateway's fuzzer. `outboard serve` runs on loopback, and a thread plays both its callers and
 * its workers. A message for the gateway is a call. Any other is a worker's: first its answer, and
 * then what it says on the control channel. A worker's process is only a shell that waits. */
#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "client/invitation.h"
#include "gateway/process.h"
#include "target.h"
#include "wire/handover.h"
#include "wire/tls.h"

#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* For what may never come. */
#define PATIENCE (100 * OB_MILLISECOND)
#define ADA_TOKEN "01010101010101010101010101010101"
#define ADA_IN_BASE64 "YWRhOjAxMDEwMTAxMDEwMTAxMDEwMTAxMDEwMTAxMDEwMTAx"
#define BOB_TOKEN "02020202020202020202020202020202"
#define FIRST_SESSION                                  \
    {                                                  \
        3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3 \
    }
enum { MAX_WORKERS = 8, MAX_FILES = 8, MAX_CALLS = 48 };

int __real_main(int argc, char **argv);
int __real_ob_process_start(struct ob_process *process, const struct ob_process_plan *plan,
                            struct ob_error *error);

/* A state directory with its key and users, which each trial starts from. */
static struct origin {
    char link[512];
    struct {
        char path[64], data[256 * OB_KIB];
        size_t size;
    } files[MAX_FILES];
} * origin;

static struct ob_bytes script;
static struct ob_server server;
static int output_fd;
static atomic_uint random_calls, messages_heard;
static _Atomic uint64_t last_question;

static struct worker {
    int shell, listener, answer, figures, channel; /* or -1 */
} workers[MAX_WORKERS];
static atomic_size_t worker_count;
static size_t turn;

/* Hooks */

/* Tokens and ids are known in advance, so that inputs can hold them. */
int __wrap_RAND_bytes(unsigned char *bytes, int size)
{
    memset(bytes, (int)++random_calls, size);
    return 1;
}

int __wrap_RAND_priv_bytes(unsigned char *bytes, int size)
{
    return __wrap_RAND_bytes(bytes, size);
}

/* For SQLite. */
OB_EXPORT int fsync(int fd)
{
    return fd < 0 ? -1 : 0;
}

OB_EXPORT int fdatasync(int fd)
{
    return fsync(fd);
}

char *__wrap_ob_path_installed(const char *relative)
{
    (void)relative;
    return strdup("/bin/sh");
}

static int keep(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int __wrap_ob_process_start(struct ob_process *process, const struct ob_process_plan *plan,
                            struct ob_error *error)
{
    int ends[2];
    if (worker_count == MAX_WORKERS)
        return ob_fail(error, OB_ERR_SYSTEM, "the input has had enough workers");
    REQUIRE(!pipe2(ends, O_CLOEXEC));
    workers[worker_count] = (struct worker){ends[1], keep(plan->fds[OB_WORKER_LISTEN_FD]),
                                            keep(plan->fds[OB_WORKER_ANSWER_FD]),
                                            keep(plan->fds[OB_WORKER_FIGURES_FD]), -1};
    struct ob_process_plan shell = *plan;
    for (int i = 0; i < OB_PROCESS_FDS; i++)
        shell.fds[i] = ends[0];
    int status = __real_ob_process_start(process, &shell, error);
    close(ends[0]);
    worker_count++;
    return status;
}

/* A call succeeds if its answer is no refusal, and anything else if it is taken in. */
static void trace(const char *arrow, const struct ob_message *message)
{
    static enum ob_message_type call;
    int direction = ob_message_info(message->type)->direction;
    if (strcmp(arrow, "from") != 0) {
        if (direction == OB_INTERNAL && ob_message_ticket(message) % 2 == 0)
            last_question = ob_message_ticket(message);
        tally->succeeded[call] += direction == OB_FROM_GATEWAY && message->type != OB_MSG_REFUSAL;
        return;
    }
    if (direction == OB_TO_GATEWAY)
        call = message->type;
    else
        tally->succeeded[message->type]++;
    messages_heard++;
}

/* The callers' part */

/* Until the gateway has taken a message in, or has something to say on `fd`. */
static void await_gateway(unsigned heard_before, int fd)
{
    for (int64_t end = ob_now() + PATIENCE; messages_heard == heard_before && ob_now() < end;)
        if (ppoll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1,
                  &(struct timespec){.tv_nsec = 200 * OB_MICROSECOND}, NULL))
            break;
}

/* Null if it is turned away. Connections stay open to the end, as a rude caller's would. */
static struct ob_tls *open_connection(bool has_tls, int *fd)
{
    static struct ob_tls *all[MAX_CALLS];
    static size_t count;
    *fd = -1;
    if (count == MAX_CALLS || ob_socket_connect(&server.address, OB_NEVER, fd, NULL))
        return NULL;
    setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    struct ob_tls **tls = &all[count++];
    if (has_tls && ob_tls_connect(*fd, (struct ob_bytes){0}, server.pin, OB_NEVER, tls, NULL))
        *fd = -1;
    return *tls;
}

static void send_bytes(bool has_tls, const char *head, struct ob_bytes text)
{
    int fd;
    unsigned before = messages_heard;
    struct ob_tls *tls = open_connection(has_tls, &fd);
    if (fd < 0)
        return;
    if (tls) {
        ob_tls_set_deadline(tls, ob_now() + PATIENCE);
        ob_tls_write(tls, head, strlen(head));
        ob_tls_write(tls, text.data, text.size);
        ob_tls_flush(tls);
    } else {
        send(fd, text.data, text.size, 0);
    }
    if (!*head)
        shutdown(fd, SHUT_WR);
    await_gateway(before, fd);
}

#define HEAD_FORMAT                                                                 \
    "POST /v1/call HTTP/1.1\r\nHost: x\r\nContent-Type: application/x-outboard\r\n" \
    "Content-Length: %zu\r\n\r\n"

static void call(struct ob_bytes message)
{
    char head[128];
    size_t before = worker_count;
    snprintf(head, sizeof(head), HEAD_FORMAT, message.size);
    send_bytes(true, head, message);
    /* Whatever the call has started is under the gateway's lock, which the next caller needs. */
    send_bytes(false, "", (struct ob_bytes){"?", 1});
    turn = worker_count > before ? before : turn;
}

/* The workers' part */

static void close_once(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* Takes what the gateway has passed. Of that, only the newest control channel is kept. */
static void open_door(struct worker *worker, int64_t deadline)
{
    while (ob_socket_wait(worker->listener, POLLIN, worker->channel < 0 ? deadline : ob_now())) {
        int type = 0, carrier = accept4(worker->listener, NULL, NULL, SOCK_CLOEXEC);
        int fd = ob_socket_receive_fd(carrier, ob_now() + PATIENCE);
        getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)});
        close(carrier);
        close_once(type == SOCK_SEQPACKET ? &worker->channel : &fd);
        worker->channel = fd >= 0 ? fd : worker->channel;
    }
}

/* The gateway's tickets come from its clock, so any even one stands for the latest. */
static bool send_on_channel(const struct worker *worker, struct ob_bytes step)
{
    struct ob_parcel parcel;
    struct ob_buf answer = {0};
    bool is_valid = !ob_parcel_init(&parcel, step);
    uint64_t ticket = is_valid ? ob_message_ticket(&parcel.message) : 0;
    if (ticket && ticket % 2 == 0 && last_question) {
        ob_message_set_ticket(&parcel.message, last_question);
        REQUIRE(!ob_message_encode(&answer, &parcel.message));
        step = (struct ob_bytes){answer.data, answer.size};
    }
    bool is_sent = send(worker->channel, step.data, step.size, MSG_DONTWAIT) > 0;
    ob_buf_fini(&answer);
    ob_parcel_fini(&parcel);
    return is_sent && is_valid;
}

static void speak(struct worker *worker, struct ob_bytes message)
{
    unsigned before = messages_heard;
    if (worker->answer >= 0) {
        fcntl(worker->answer, F_SETFL, O_NONBLOCK);
        ob_fd_write_all(worker->answer, message.data, message.size);
        close_once(&worker->answer);
        open_door(worker, ob_now() + (step_type(message) == OB_MSG_WELCOME ? PATIENCE : 0));
        return;
    }
    open_door(worker, ob_now());
    while (recv(worker->channel, &(char){0}, 1, MSG_DONTWAIT) > 0)
        continue;
    if (send_on_channel(worker, message))
        await_gateway(before, worker->channel);
}

static void end(struct worker *worker, const struct ob_rec_step_end *step)
{
    static const char *const signals[] = {"SEGV", "KILL", "TERM", "ABRT", "SYS", "XCPU"};
    close_once(&worker->channel);
    if (step->how % 3 == 1)
        dprintf(worker->shell, "exit %u\n", step->status);
    else if (step->how % 3 == 2)
        dprintf(worker->shell, "ulimit -c 0; kill -%s $$\n",
                signals[step->status % OB_COUNT_OF(signals)]);
    if (step->how % 3)
        ob_socket_wait(worker->shell, 0, ob_now() + PATIENCE);
}

static void play_worker(struct worker *worker, struct ob_bytes step)
{
    struct ob_rec_step_figures figures;
    struct ob_rec_step_end ending;
    if (STEP_GET(step, figures, &figures))
        (void)!pwrite(worker->figures, figures.figures.data, figures.figures.size, figures.offset);
    else if (STEP_GET(step, end, &ending))
        end(worker, &ending);
    else
        speak(worker, step);
}

static void play(struct ob_bytes step)
{
    struct ob_rec_step_bytes bytes;
    struct ob_rec_step_turn next;
    if (STEP_GET(step, bytes, &bytes))
        send_bytes(bytes.has_tls, "", bytes.text);
    else if (STEP_GET(step, turn, &next))
        turn = 1 + next.worker;
    else if (step_goes(step, OB_TO_GATEWAY))
        call(step);
    else if (worker_count)
        play_worker(&workers[turn % worker_count], step);
}

/* The first worker only tells the gateway of its devices. */
static void *play_script(void *argument)
{
    char line[256] = {0};
    REQUIRE(read(output_fd, line, sizeof(line) - 1) > 0 && strrchr(line, ':'));
    server.address.port = strtoul(strrchr(line, ':') + 1, NULL, 10);
    while (!worker_count)
        ob_sleep(100 * OB_MICROSECOND);
    random_calls = 2;
    for (struct ob_bytes step; step_take(&script, &step);)
        play(step);
    kill(getpid(), SIGTERM);
    return argument;
}

static void capture_output(void)
{
    int ends[2];
    REQUIRE(!pipe2(ends, O_CLOEXEC) && dup2(ends[1], STDOUT_FILENO) >= 0);
    output_fd = ends[0];
}

#define OUTBOARD(...)                                               \
    __real_main(OB_COUNT_OF(((char *[]){"outboard", __VA_ARGS__})), \
                (char *[]){"outboard", __VA_ARGS__, NULL})

static void run(struct ob_bytes input)
{
    script = input;
    REQUIRE(!mkdir("state", 0700));
    for (size_t i = 0; *origin->files[i].path; i++)
        REQUIRE(!ob_file_replace(origin->files[i].path, origin->files[i].data,
                                 origin->files[i].size, false, NULL));
    capture_output();
    random_calls = 100;
    REQUIRE(!ob_thread_start(NULL, "fuzzer", play_script, NULL));
    REQUIRE(!OUTBOARD("serve", "--listen", "127.0.0.1:0", "--state", "state"));
}

static void make_origin(struct ob_bytes unused)
{
    (void)unused;
    glob_t found;
    random_calls = 50;
    REQUIRE(!OUTBOARD("invite", "eve", "--address", "127.0.0.1:1", "--state", "state"));
    fflush(stdout);
    capture_output();
    random_calls = 0;
    REQUIRE(!OUTBOARD("invite", "ada", "--admin", "--address", "127.0.0.1:1", "--state", "state"));
    REQUIRE(!OUTBOARD("invite", "bob", "--address", "127.0.0.1:1", "--state", "state"));
    REQUIRE(!fflush(stdout) && read(output_fd, origin->link, sizeof(origin->link) - 1) > 0);
    REQUIRE(strstr(origin->link, ADA_TOKEN) && strstr(origin->link, BOB_TOKEN));
    *strchr(origin->link, '\n') = '\0';

    REQUIRE(!glob("state/*", GLOB_MARK, NULL, &found) && found.gl_pathc < MAX_FILES);
    for (size_t i = 0, count = 0; i < found.gl_pathc; i++) {
        int fd = open(found.gl_pathv[i], O_RDONLY);
        ssize_t size = read(fd, origin->files[count].data, sizeof(origin->files->data));
        if (size < 0)
            continue;
        origin->files[count].size = size;
        snprintf(origin->files[count++].path, sizeof(origin->files->path), "%s", found.gl_pathv[i]);
    }
    globfree(&found);
}

static void prepare(void)
{
    origin = mmap(NULL, sizeof(*origin), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(origin != MAP_FAILED);
    trial_run(make_origin, (struct ob_bytes){0});
    REQUIRE(!ob_invitation_parse(&server, origin->link, NULL));

    /* Sets TLS up once for all trials. */
    struct ob_tls *none;
    ob_tls_connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct ob_bytes){0}, server.pin, ob_now(),
                   &none, &(struct ob_error){0});
}

/* Seeds */

static void put_welcome(struct ob_buf *steps)
{
    static const struct ob_rec_device device = {.name = "GPU", .memory = 1 << 30};
    ob_message_encode(steps, OB_WELCOME(.version = OB_PROTOCOL_VERSION, .session = FIRST_SESSION,
                                        .devices = {&device, 1}, .release = OB_VERSION));
}

static void put_session(struct ob_buf *steps, struct ob_rec_credentials user)
{
    static const struct ob_figures figures = {.connections = 1, .uses = {1}, .memory = {4096}};
    ob_message_encode(steps, OB_LOGIN(.oldest_version = 1, .newest_version = OB_PROTOCOL_VERSION,
                                      .credentials = user, .lease_ms = 1000, .program = "a.out"));
    put_welcome(steps);
    STEP_PUT(steps, figures, .figures = {&figures, sizeof(figures)});
}

static void put_text(struct ob_buf *steps, bool has_tls, const char *text)
{
    STEP_PUT(steps, bytes, has_tls, {text, strlen(text)});
}

static void write_seeds(const char *directory)
{
    const struct ob_rec_credentials ada = {"ada", ADA_TOKEN}, bob = {"bob", BOB_TOKEN};
    struct ob_buf steps = {0}, call = {0};
    put_welcome(&steps);
    put_session(&steps, bob);
    size_t start = steps.size;
    put_text(&steps, false, OB_PREAMBLE_MAGIC "\3\3\3\3\3\3\3\3\3\3\3\3\3\3\3\3");
    ob_message_encode(&steps, OB_SESSION_QUERY(bob, FIRST_SESSION));
    seed_write(directory, "gateway", "session-one", &steps);
    size_t middle = steps.size;
    ob_message_encode(&steps, OB_SESSION_MOVE(bob, FIRST_SESSION, "other", 1000));
    ob_message_encode(&steps, OB_MOVE_REPORT(.ticket = 2));
    seed_write(directory, "gateway", "session-move", &steps);
    steps.size = middle;

    put_session(&steps, ada);
    ob_message_encode(&steps, OB_SESSION_LIST(ada));
    STEP_PUT(&steps, turn, .worker = 0);
    STEP_PUT(&steps, end, .how = 2);
    ob_message_encode(&steps, OB_SESSION_QUERY(bob, FIRST_SESSION));
    seed_write(directory, "gateway", "session-two", &steps);

    steps.size = start;
    put_text(&steps, false, "GET / HTTP/1.1\r\n\r\n");
    put_text(&steps, true,
             "GET /metrics HTTP/1.1\r\nHost: x\r\nAuthorization: Basic " ADA_IN_BASE64 "\r\n\r\n");
    ob_buf_printf(&call, HEAD_FORMAT "\2%c%c%c\4%c", (size_t)STEP_HEAD_BYTES, 0, 0, 0, 0);
    STEP_PUT(&steps, bytes, true, {call.data, call.size});
    seed_write(directory, "gateway", "http", &steps);
    ob_buf_fini(&call);
    ob_buf_fini(&steps);
}

/* Calls, and the questions and answers of the control channel. */
static bool handles(const struct ob_message_info *info)
{
    return info->direction == OB_TO_GATEWAY ||
           (info->direction == OB_INTERNAL && info->ticket_offset &&
            (info->group == OB_GROUP_SESSION || info->group == OB_GROUP_MOVE));
}

const struct target target = {
    .name = "gateway",
    .handles = handles,
    .steps = {STEP_BYTES, STEP_TURN, STEP_FIGURES, STEP_END, OB_MSG_WELCOME, OB_MSG_REFUSAL},
    .prepare = prepare,
    .run = run,
    .write_seeds = write_seeds,
    .trace = trace,
};
