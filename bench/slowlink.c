/* slowlink: a TCP proxy on 127.0.0.1 that behaves like a slow network.
 *
 * Bytes are delayed by half the round-trip time each way, with any number in
 * flight, and all connections share one rate limit per direction. A new
 * connection pays one round trip for its handshake. Packet loss and TCP slow
 * start are not modelled.
 *
 * On SIGTERM or SIGINT it prints "name value unit" lines and exits:
 *   turns        how often the traffic changed direction, seen at the client;
 *                one request and its reply after another make two turns each
 *   round_trips  the longest chain of request, reply, next request...;
 *                pipelined requests count once, as long as they are all sent
 *                within one round-trip time, so use a generous --rtt
 */
#define _GNU_SOURCE /* ppoll */

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { MAX_PORTS = 8, MAX_CONNECTIONS = 256, CHUNK_BYTES = 64 * 1024 };
enum { MIN_READ_BYTES = 1500, UNLIMITED_WINDOW_BYTES = 64 * 1024 * 1024 };

/* UP is client to server. Direction d reads socket[d] and writes socket[!d]. */
enum direction { UP, DOWN };

/* Bytes in flight. An empty chunk carries the end of the stream. */
struct chunk {
    struct chunk *next;
    double due;
    uint64_t chain; /* round trips that came before and with these bytes */
    size_t size, sent;
    char data[];
};

struct flow {
    struct chunk *head, *tail;
    size_t queued_bytes;
    bool read_ended, write_blocked, finished;
};

struct connection {
    bool open;
    int socket[2];
    double handshake_done;
    struct flow flow[2];
};

static struct {
    int listen_port, target_port, ports;
    size_t heartbeat_bytes;
    double rtt, bytes_per_second, cut_after; /* zero turns each off */
} options = {.ports = 1};

static struct {
    uint64_t connections, bytes[2], turns, delivered_chain[2];
    enum direction last_direction;
} totals;

static struct connection connections[MAX_CONNECTIONS];
static double wire_free_at[2];
static double cut_at; /* zero while no cut is pending */
static volatile sig_atomic_t stop_requested;

static _Noreturn void die(const char *what)
{
    fprintf(stderr, "slowlink: %s: %s\n", what, strerror(errno));
    exit(1);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double later(double a, double b)
{
    return a > b ? a : b;
}

static bool should_retry(void)
{
    return errno == EAGAIN || errno == EINTR;
}

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static int listen_on(int port)
{
    struct sockaddr_in address = loopback(port);
    int on = 1, listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) ||
        bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 64))
        die("listen");
    return listener;
}

static int connect_to(int port)
{
    struct sockaddr_in address = loopback(port);
    int server = socket(AF_INET, SOCK_STREAM, 0);
    if (server >= 0 && connect(server, (struct sockaddr *)&address, sizeof address)) {
        close(server);
        return -1;
    }
    return server;
}

/* Closes so that the other end sees a reset, not an orderly end. */
static void reset_socket(int socket)
{
    struct linger at_once = {.l_onoff = 1};
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    close(socket);
}

static void accept_client(int listener, int target_port)
{
    int client = accept(listener, NULL, NULL);
    if (client < 0)
        return;
    size_t slot = 0;
    while (slot < MAX_CONNECTIONS && connections[slot].open)
        slot++;
    int server = slot < MAX_CONNECTIONS ? connect_to(target_port) : -1;
    if (server < 0) {
        reset_socket(client);
        return;
    }

    connections[slot] = (struct connection){
        .open = true, .socket = {client, server}, .handshake_done = now() + options.rtt};
    for (int side = UP, on = 1; side <= DOWN; side++) {
        fcntl(connections[slot].socket[side], F_SETFL, O_NONBLOCK);
        setsockopt(connections[slot].socket[side], IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    }
    if (totals.connections++ == 0 && options.cut_after > 0)
        cut_at = now() + options.cut_after;
}

static void drop_head(struct flow *flow)
{
    struct chunk *chunk = flow->head;
    flow->head = chunk->next;
    flow->queued_bytes -= chunk->size;
    free(chunk);
}

static void close_connection(struct connection *connection, bool reset)
{
    for (int side = UP; side <= DOWN; side++) {
        while (connection->flow[side].head)
            drop_head(&connection->flow[side]);
        if (reset)
            reset_socket(connection->socket[side]);
        else
            close(connection->socket[side]);
    }
    connection->open = false;
}

static void count_turn(enum direction direction)
{
    if (totals.turns == 0 || direction != totals.last_direction)
        totals.turns++;
    totals.last_direction = direction;
}

/* Room for what the wire holds, plus a small router queue. */
static size_t window_bytes(void)
{
    if (options.bytes_per_second == 0)
        return UNLIMITED_WINDOW_BYTES;
    return (size_t)(options.bytes_per_second * (options.rtt / 2 + 0.02)) + CHUNK_BYTES;
}

/* About a millisecond of data, so that a slow link delivers smoothly. */
static size_t read_bytes(void)
{
    double bytes = options.bytes_per_second / 1000;
    if (bytes == 0 || bytes > CHUNK_BYTES)
        return CHUNK_BYTES;
    return (size_t)later(bytes, MIN_READ_BYTES);
}

/* Reads one chunk and schedules its arrival. A read error ends the stream. */
static void receive(struct connection *connection, enum direction direction)
{
    static char data[CHUNK_BYTES];
    struct flow *flow = &connection->flow[direction];
    ssize_t received = recv(connection->socket[direction], data, read_bytes(), 0);
    if (received < 0 && should_retry())
        return;
    size_t size = received > 0 ? (size_t)received : 0;

    double departure = later(now(), wire_free_at[direction]);
    if (options.bytes_per_second > 0)
        departure += (double)size / options.bytes_per_second;
    wire_free_at[direction] = departure;

    struct chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk)
        die("malloc");
    *chunk = (struct chunk){.due = later(departure, connection->handshake_done) + options.rtt / 2,
                            .chain = totals.delivered_chain[!direction] + (direction == UP),
                            .size = size};
    if (size > 0 && size == options.heartbeat_bytes)
        chunk->chain = 0;
    memcpy(chunk->data, data, size);
    if (flow->head)
        flow->tail->next = chunk;
    else
        flow->head = chunk;
    flow->tail = chunk;
    flow->queued_bytes += size;
    flow->read_ended = size == 0;
    if (size > 0 && direction == UP)
        count_turn(UP);
}

/* Writes out the chunks that are due. False if the receiver has gone. */
static bool deliver(struct connection *connection, enum direction direction)
{
    struct flow *flow = &connection->flow[direction];
    int receiver = connection->socket[!direction];
    flow->write_blocked = false;

    while (flow->head && flow->head->due <= now()) {
        struct chunk *chunk = flow->head;
        if (chunk->size == 0) {
            shutdown(receiver, SHUT_WR);
            flow->finished = true;
            drop_head(flow);
            break;
        }
        ssize_t sent =
            send(receiver, chunk->data + chunk->sent, chunk->size - chunk->sent, MSG_NOSIGNAL);
        if (sent < 0) {
            flow->write_blocked = true;
            return should_retry();
        }
        totals.bytes[direction] += (uint64_t)sent;
        if (chunk->chain > totals.delivered_chain[direction])
            totals.delivered_chain[direction] = chunk->chain;
        if (direction == DOWN)
            count_turn(DOWN);
        chunk->sent += (size_t)sent;
        if (chunk->sent == chunk->size)
            drop_head(flow);
    }
    return true;
}

/* Fills in what to wait for on both sockets; returns the next time to wake. */
static double plan_wait(const struct connection *connection, struct pollfd *waits, double wake)
{
    for (int side = UP; side <= DOWN; side++) {
        const struct flow *from = &connection->flow[side];
        short events = 0;
        if (!from->read_ended && from->queued_bytes < window_bytes())
            events |= POLLIN;
        if (connection->flow[!side].write_blocked)
            events |= POLLOUT;
        waits[side] =
            (struct pollfd){.fd = events ? connection->socket[side] : -1, .events = events};
        if (from->head && !from->write_blocked && from->head->due < wake)
            wake = from->head->due;
    }
    return wake;
}

static void service(struct connection *connection, const struct pollfd *waits)
{
    for (enum direction direction = UP; direction <= DOWN; direction++) {
        if ((waits[direction].events & POLLIN) && (waits[direction].revents & ~POLLOUT))
            receive(connection, direction);
        if (!deliver(connection, direction)) {
            close_connection(connection, true);
            return;
        }
    }
    if (connection->flow[UP].finished && connection->flow[DOWN].finished)
        close_connection(connection, false);
}

static void cut_link(void)
{
    for (size_t i = 0; i < MAX_CONNECTIONS; i++)
        if (connections[i].open)
            close_connection(&connections[i], true);
    cut_at = 0;
    fputs("slowlink: link cut\n", stderr);
}

/* Waits for one batch of events and handles it. */
static void step(const int *listeners, const sigset_t *signals_while_waiting)
{
    struct pollfd waits[MAX_PORTS + 2 * MAX_CONNECTIONS];
    struct pollfd *connection_waits = waits + options.ports;
    struct connection *active[MAX_CONNECTIONS];
    size_t active_count = 0;
    double wake = cut_at > 0 ? cut_at : now() + 3600;

    for (int i = 0; i < options.ports; i++)
        waits[i] = (struct pollfd){.fd = listeners[i], .events = POLLIN};
    for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
        if (!connections[i].open)
            continue;
        wake = plan_wait(&connections[i], connection_waits + 2 * active_count, wake);
        active[active_count++] = &connections[i];
    }

    double seconds = later(wake - now(), 0);
    struct timespec timeout = {.tv_sec = (time_t)seconds};
    timeout.tv_nsec = (long)((seconds - (double)timeout.tv_sec) * 1e9);
    nfds_t wait_count = (nfds_t)options.ports + 2 * active_count;
    if (ppoll(waits, wait_count, &timeout, signals_while_waiting) < 0 && errno != EINTR)
        die("ppoll");

    for (size_t i = 0; i < active_count; i++)
        service(active[i], connection_waits + 2 * i);
    for (int i = 0; i < options.ports; i++)
        if (waits[i].revents & POLLIN)
            accept_client(listeners[i], options.target_port + i);
    if (cut_at > 0 && now() >= cut_at)
        cut_link();
}

static _Noreturn void usage(void)
{
    fputs("usage: slowlink LISTEN_PORT TARGET_PORT [options]\n"
          "  --rtt MS             round-trip time to add\n"
          "  --mbit N             rate limit each way (default none)\n"
          "  --cut-after SECONDS  reset all connections once, this long after the first\n"
          "  --ports N            forward N consecutive ports over the same link\n"
          "  --heartbeat BYTES    leave lone writes of this size out of round_trips\n",
          stderr);
    exit(2);
}

static double parse_number(const char *text, double low, double high)
{
    if (!text)
        usage();
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= low && value <= high))
        usage();
    return value;
}

static void parse_options(int argc, char **argv)
{
    if (argc < 3)
        usage();
    options.listen_port = (int)parse_number(argv[1], 1, 65535);
    options.target_port = (int)parse_number(argv[2], 1, 65535);
    for (int i = 3; i < argc; i += 2) {
        if (strcmp(argv[i], "--rtt") == 0)
            options.rtt = parse_number(argv[i + 1], 0, 60000) / 1e3;
        else if (strcmp(argv[i], "--mbit") == 0)
            options.bytes_per_second = parse_number(argv[i + 1], 0, 1e5) * 1e6 / 8;
        else if (strcmp(argv[i], "--cut-after") == 0)
            options.cut_after = parse_number(argv[i + 1], 0, 1e6);
        else if (strcmp(argv[i], "--ports") == 0)
            options.ports = (int)parse_number(argv[i + 1], 1, MAX_PORTS);
        else if (strcmp(argv[i], "--heartbeat") == 0)
            options.heartbeat_bytes = (size_t)parse_number(argv[i + 1], 1, MIN_READ_BYTES);
        else
            usage();
    }
    bool overlap = abs(options.listen_port - options.target_port) < options.ports;
    if (overlap || later(options.listen_port, options.target_port) + options.ports > 65536)
        usage();
}

static void request_stop(int signal_number)
{
    (void)signal_number;
    stop_requested = 1;
}

int main(int argc, char **argv)
{
    parse_options(argc, argv);

    /* Signals arrive only inside ppoll, so none is missed between checks. */
    sigset_t stop_signals, signals_while_waiting;
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGTERM);
    sigaddset(&stop_signals, SIGINT);
    sigprocmask(SIG_BLOCK, &stop_signals, &signals_while_waiting);
    signal(SIGTERM, request_stop);
    signal(SIGINT, request_stop);

    int listeners[MAX_PORTS];
    for (int i = 0; i < options.ports; i++)
        listeners[i] = listen_on(options.listen_port + i);
    while (!stop_requested)
        step(listeners, &signals_while_waiting);

    printf("connections %" PRIu64 " count\n", totals.connections);
    printf("bytes_up %" PRIu64 " B\n", totals.bytes[UP]);
    printf("bytes_down %" PRIu64 " B\n", totals.bytes[DOWN]);
    printf("turns %" PRIu64 " count\n", totals.turns);
    printf("round_trips %" PRIu64 " count\n", totals.delivered_chain[DOWN]);
    return 0;
}
