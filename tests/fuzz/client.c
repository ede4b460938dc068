/* The client's fuzzer. A program runs on the real front ends, and the input is all that its server
 * says. The server takes its next step whenever the program would otherwise wait, so calls are
 * pending whatever the steps are, and nothing depends on timing.
 *
 * Seeds are recorded from a real worker, which the worker's fuzzer relays. */
#include "base/clock.h"
#include "base/file.h"
#include "client/destination.h"
#include "client/gateway.h"
#include "client/invitation.h"
#include "client/session_private.h"
#include "faults/session.h"
#include "peer.h"
#include "target.h"
#include "turns.h"
#include "wire/ring.h"

#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define ZEROS "0000000000000000"
#define LINK_AFTER_USER ":00@127.0.0.1:1/" ZEROS ZEROS ZEROS ZEROS
#define LINK "outboard://ada" LINK_AFTER_USER
enum { MAX_WORKERS = 4 };

extern const struct session_api nvml_session;

int __real_ob_link_create(const struct ob_link_config *config, struct ob_link **out);
int __real_ob_link_wait(struct ob_link *link, bool (*ready)(void *argument), void *argument);
void __real_ob_link_destroy(struct ob_link *link);
int __real_pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *lock);

static struct ob_rec_step_program program;
static int (*receive)(void *context, const struct ob_message *message, struct ob_bytes encoded);

static struct ob_bytes script;
static struct worker {
    struct peer peer;
    struct ob_link *link; /* null once it is destroyed */
} workers[MAX_WORKERS];
static size_t worker_count, turn;

static struct {
    int relay_fd; /* 0 unless a seed is being recorded */
    const char *directory;
    struct ob_buf heard, said;
} recording;

static bool next_step(struct ob_bytes *step)
{
    size_t start = recording.heard.size;
    if (!recording.relay_fd)
        return step_take(&script, step);
    REQUIRE(step_read(recording.relay_fd, &recording.heard));
    *step = (struct ob_bytes){recording.heard.data + start, recording.heard.size - start};
    return true;
}

/* The gateway's part: each call is answered with the next step. */

int __wrap_ob_socket_connect(const struct ob_address *address, int64_t deadline, int *fd,
                             struct ob_error *error)
{
    (void)address, (void)deadline, (void)error;
    *fd = socket(AF_UNIX, SOCK_STREAM, 0);
    return 0;
}

static void answer_call(struct ob_tls *gateway, struct ob_bytes step)
{
    char head[128];
    struct ob_rec_step_bytes raw = {.text = step};
    if (!STEP_GET(step, bytes, &raw))
        ob_tls_write(gateway, head,
                     snprintf(head, sizeof(head),
                              "HTTP/1.1 200 OK\r\nContent-Type: application/x-outboard\r\n"
                              "Content-Length: %zu\r\n\r\n",
                              step.size));
    ob_tls_write(gateway, raw.text.data, raw.text.size);
    ob_tls_flush(gateway);
    shutdown(ob_tls_fd(gateway), SHUT_WR);
}

int __wrap_ob_tls_connect(int fd, struct ob_bytes preamble, const uint8_t *pin, int64_t deadline,
                          struct ob_tls **out, struct ob_error *error)
{
    (void)preamble, (void)pin;
    struct ob_tls *gateway;
    struct ob_bytes step;
    close(fd);
    bool answers = next_step(&step) && connection_take(out, &gateway);
    if (answers) {
        answer_call(gateway, step);
        ob_tls_set_deadline(*out, deadline);
    }
    return answers ? 0 : ob_fail(error, OB_ERR_DENIED, "the input has ended");
}

static void trace(const char *arrow, const struct ob_message *message)
{
    if (strcmp(arrow, "from") == 0 && ob_message_info(message->type)->direction == OB_FROM_GATEWAY)
        tally->succeeded[message->type]++;
}

/* The workers' part */

static int observe(void *context, const struct ob_message *message, struct ob_bytes encoded)
{
    /* As `outboard move` would have done. */
    const struct ob_session *session = context;
    if (message->type == OB_MSG_MOVE_WANTED)
        REQUIRE(!ob_destination_allow(session->berth.id, "other", NULL));
    int status = receive(context, message, encoded);
    tally->succeeded[message->type] += !status || message->type == OB_MSG_DISMISSAL;
    return status;
}

int __wrap_ob_link_create(const struct ob_link_config *config, struct ob_link **out)
{
    struct ob_link_config observed = *config;
    receive = config->receive;
    observed.receive = observe;
    return __real_ob_link_create(&observed, out);
}

static void poll_links(void)
{
    for (size_t i = 0; i < worker_count; i++)
        if (workers[i].link)
            ob_link_poll(workers[i].link);
}

static void yield(struct peer *peer)
{
    (void)peer;
    poll_links();
}

int __wrap_ob_session_dial(struct ob_session *session, struct ob_error *error)
{
    struct ob_tls *near, *far;
    if (worker_count == MAX_WORKERS || !connection_take(&near, &far))
        return ob_fail(error, OB_ERR_DOWN, "the input has had enough sessions");
    struct ob_link *link = ob_session_link(session);
    turn = turns_is_mover() ? turn : worker_count;
    workers[worker_count++] = (struct worker){{far, .yield = yield}, link};
    if (program.device % 2)
        ob_link_share_memory(link, ob_ring_create());
    ob_link_attach(link, near);
    return 0;
}

void __wrap_ob_link_destroy(struct ob_link *link)
{
    for (size_t i = 0; i < worker_count; i++)
        if (workers[i].link == link)
            workers[i].link = NULL;
    __real_ob_link_destroy(link);
}

/* Lets the client do all that it can without hearing more. */
static void listen_to_client(void)
{
    for (bool is_talking = true; is_talking;) {
        poll_links();
        turns_let_mover_run();
        is_talking = false;
        for (size_t i = 0; i < worker_count; i++)
            is_talking |= peer_listen(&workers[i].peer);
    }
    struct ob_buf *said = &workers[0].peer.heard;
    if (recording.relay_fd) {
        REQUIRE(ob_fd_write_all(recording.relay_fd, said->data, said->size));
        ob_buf_append(&recording.said, said->data, said->size);
    }
    said->size = 0;
}

static void play(struct ob_bytes step)
{
    struct ob_rec_step_turn next;
    if (STEP_GET(step, turn, &next))
        turn = next.worker % worker_count;
    else
        peer_play(&workers[turn].peer, step);
}

int __wrap_ob_link_wait(struct ob_link *link, bool (*ready)(void *argument), void *argument)
{
    for (struct ob_bytes step; turns_is_program(); play(step)) {
        listen_to_client();
        if (ready(argument))
            break;
        if (!ob_link_is_connected(link) || !next_step(&step)) {
            ob_link_close(link, OB_ERR_PROTOCOL);
            break;
        }
    }
    return __real_ob_link_wait(link, ready, argument);
}

/* Such a wait counts on the link's own thread to read, so this stands in for that. */
int __wrap_pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *lock)
{
    struct ob_bytes step;
    if (!turns_is_program())
        return __real_pthread_cond_wait(cond, lock);
    pthread_mutex_unlock(lock);
    bool has_step = next_step(&step);
    if (has_step)
        play(step);
    for (size_t i = 0; i < worker_count && !has_step; i++)
        if (workers[i].link)
            ob_link_close(workers[i].link, OB_ERR_PROTOCOL);
    listen_to_client();
    return pthread_mutex_lock(lock);
}

/* Programs */

static void call_gateway(void)
{
    struct ob_server server;
    struct ob_error error;
    struct ob_parcel answer;
    const uint8_t id[OB_SESSION_ID_BYTES] = {0};
    REQUIRE(!ob_invitation_parse(&server, LINK, NULL));
    ob_gateway_query(&server, id, &(uint8_t){0}, &error);
    ob_gateway_end(&server, id, &error);
    if (!ob_gateway_call(&server, OB_SESSION_LIST(), OB_SECOND, OB_MSG_SESSION_ROSTER, &answer,
                         &error))
        ob_parcel_fini(&answer);
}

static const struct session_api *const programs[] = {&opencl_session, &cuda_session, &nvml_session};

static void save_other_server(void)
{
    static const char list[] = "outboard servers 1\nother outboard://bob" LINK_AFTER_USER "\n";
    REQUIRE(!ob_directory_create("outboard", NULL));
    REQUIRE(!ob_file_replace("outboard/servers", list, strlen(list), false, NULL));
}

static void run_program(void)
{
    size_t index = program.program % (OB_COUNT_OF(programs) + 1);
    turns_begin();
    save_other_server();
    if (index == OB_COUNT_OF(programs)) {
        call_gateway();
        return;
    }
    programs[index]->open(program.device);
    programs[index]->work();
    programs[index]->close();
}

static void run(struct ob_bytes input)
{
    struct ob_bytes first, rest = input;
    script = step_take(&rest, &first) && STEP_GET(first, program, &program) ? rest : input;
    run_program();
}

/* Seeds */

static void record(struct ob_bytes unused)
{
    (void)unused;
    char name[32];
    STEP_PUT(&recording.heard, program, program.program, program.device);
    run_program();
    REQUIRE(!session_has_failed());
    listen_to_client();
    snprintf(name, sizeof(name), "session-%s-%u", programs[program.program]->name, program.device);
    seed_write(recording.directory, "client", name, &recording.heard);
    seed_write(recording.directory, "worker", name, &recording.said);
}

static pid_t start_relay(void)
{
    int ends[2];
    pid_t child;
    posix_spawn_file_actions_t actions;
    REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    REQUIRE(!posix_spawn(&child, WORKER_FUZZER, &actions, NULL,
                         (char *[]){WORKER_FUZZER, "--relay", NULL}, environ));
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    recording.relay_fd = ends[0];
    return child;
}

/* A whole move, while the program waits for its first answer. */
static void write_move(const char *directory)
{
    struct ob_buf session = {0}, seed = {0};
    char *path = ob_format("%s/client/session-opencl-0", directory);
    REQUIRE(!ob_file_read(path, OB_MIB, &session, NULL));
    struct ob_bytes rest = {session.data, session.size}, choice, welcome;
    REQUIRE(step_take(&rest, &choice) && step_take(&rest, &welcome));
    ob_buf_append(&seed, session.data, session.size - rest.size);
    ob_message_encode(&seed, OB_MOVE_WANTED(1, "other", 60000));
    ob_buf_append(&seed, welcome.data, welcome.size);

    for (uint64_t round = 1; round <= 2; round++) {
        uint64_t channel = (uint64_t)OB_MOVE_CHANNEL_MARK << 56 | round;
        STEP_PUT(&seed, turn, 0);
        if (round == 2)
            ob_message_encode(&seed, OB_MOVE_SETTLED());
        ob_message_encode(&seed, OB_MOVE_ITEM({"record", 6}, channel, 1000));
        STEP_PUT(&seed, transfer, channel, 1000, OB_PACKING_PLAIN);
        ob_message_encode(&seed, OB_MOVE_ROUND_OVER());
        STEP_PUT(&seed, turn, 1);
        ob_message_encode(&seed, OB_MOVE_TAKEN(6 + 1000 + OB_MOVE_ITEM_BYTES));
    }
    ob_message_encode(&seed, OB_MOVE_ARRIVED());
    ob_buf_append(&seed, rest.data, rest.size);
    seed_write(directory, "client", "session-move", &seed);
    ob_buf_fini(&seed);
    ob_buf_fini(&session);
    free(path);
}

static void write_seeds(const char *directory)
{
    static const struct ob_rec_step_program recorded[] = {{0, 0}, {0, 1}, {1, 0}, {2, 0}};
    recording.directory = directory;
    for (size_t i = 0; i < OB_COUNT_OF(recorded); i++) {
        int status;
        program = recorded[i];
        pid_t relay = start_relay();
        trial_run(record, (struct ob_bytes){0});
        shutdown(recording.relay_fd, SHUT_WR);
        REQUIRE(waitpid(relay, &status, 0) == relay && !status);
        close(recording.relay_fd);
    }
    recording.relay_fd = 0;
    program = (struct ob_rec_step_program){0};

    write_move(directory);

    struct ob_buf calls = {0};
    STEP_PUT(&calls, program, .program = OB_COUNT_OF(programs));
    ob_message_encode(&calls, OB_SESSION_STATE(.reason = ""));
    ob_message_encode(&calls, OB_REFUSAL(.reason = "no"));
    seed_write(directory, "client", "session-calls", &calls);
    ob_buf_fini(&calls);
}

static void prepare(void)
{
    setenv("OUTBOARD_SERVERS", LINK, 1);
    connections_prepare();
}

static bool handles(const struct ob_message_info *info)
{
    return info->direction == OB_FROM_WORKER || info->direction == OB_FROM_GATEWAY;
}

const struct target target = {
    .name = "client",
    .handles = handles,
    .steps = {STEP_TRANSFER, STEP_FRAMING, STEP_FRAME, STEP_BYTES, STEP_TURN},
    .prepare = prepare,
    .run = run,
    .write_seeds = write_seeds,
    .trace = trace,
};
