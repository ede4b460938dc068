#include "unit.h"

#include "pair.h"

#include "base/clock.h"
#include "base/thread.h"
#include "wire/ring.h"
#include "wire/tls.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define PATIENCE (60 * OB_SECOND)

struct relay {
    int ends[2];
    atomic_llong budget; /* bytes, either way, until the cut */
    atomic_int users;
};

/* Bytes that have been taken in and not passed on are lost, as on a real network. */
static void carry(struct relay *relay, int from)
{
    char data[16 * 1024];
    for (ssize_t got; (got = read(relay->ends[from], data, sizeof(data))) > 0;) {
        long long allowed = atomic_fetch_sub(&relay->budget, got);
        size_t size = (size_t)OB_MAX(0, OB_MIN(allowed, got));
        if (send(relay->ends[!from], data, size, MSG_NOSIGNAL) != got)
            break;
    }
    shutdown(relay->ends[0], SHUT_RDWR);
    shutdown(relay->ends[1], SHUT_RDWR);
    if (--relay->users == 0) {
        close(relay->ends[0]);
        close(relay->ends[1]);
        free(relay);
    }
}

static void *carry_up(void *relay)
{
    carry(relay, 0);
    return NULL;
}

static void *carry_down(void *relay)
{
    carry(relay, 1);
    return NULL;
}

struct arrival {
    struct pair *pair;
    int fd;
};

static void *let_in(void *argument)
{
    struct arrival *arrival = argument;
    struct ob_tls *tls;
    if (!ob_tls_accept(arrival->fd, &arrival->pair->identity, ob_now() + PATIENCE, &tls, NULL))
        ob_link_attach(arrival->pair->worker, tls);
    return NULL;
}

/* One connection in four is cut early, around its handshake. */
static long long next_budget(struct pair *pair)
{
    if (!pair->bytes_between_cuts)
        return LLONG_MAX;
    size_t limit = random_below(&pair->seed, 4) ? pair->bytes_between_cuts : 3000;
    return (long long)random_below(&pair->seed, limit);
}

struct ob_tls *pair_dial(struct pair *pair)
{
    int near[2], far[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, near), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, far), 0);
    struct relay *relay = malloc(sizeof(*relay));
    assert_non_null(relay);
    *relay = (struct relay){{near[1], far[0]}, next_budget(pair), 2};
    assert_int_equal(ob_thread_start(NULL, "up", carry_up, relay), 0);
    assert_int_equal(ob_thread_start(NULL, "down", carry_down, relay), 0);
    pair->connections++;

    pthread_t door;
    struct arrival arrival = {pair, far[1]};
    assert_int_equal(ob_thread_start(&door, "door", let_in, &arrival), 0);
    struct ob_tls *tls = NULL;
    if (!ob_tls_connect(near[0], (struct ob_bytes){0}, pair->identity.pin, ob_now() + PATIENCE,
                        &tls, NULL))
        ob_tls_flush(tls);
    pthread_join(door, NULL);
    return tls;
}

static int redial(void *context)
{
    struct pair *pair = context;
    struct ob_tls *tls;
    while (!(tls = pair_dial(pair)))
        continue;
    ob_link_attach(pair->client, tls);
    return 0;
}

static int await_client(void *context)
{
    ((struct pair *)context)->breaks_seen_by_worker++;
    return 0;
}

static void worker_closed(void *context, int status)
{
    ((struct pair *)context)->worker_close_status = status;
}

static bool never(void *argument)
{
    (void)argument;
    return false;
}

static void *dispatch(void *link)
{
    ob_link_wait(link, never, NULL);
    return NULL;
}

static void share_memory(struct pair *pair)
{
    int ring = ob_ring_create();
    assert_true(ob_link_share_memory(pair->client, ring) &&
                ob_link_share_memory(pair->worker, ring));
    close(ring);
}

void pair_open(struct pair *pair)
{
    struct ob_link_config worker = {.peer = "client",
                                    .context = pair,
                                    .receive = pair->worker_receives,
                                    .reconnect = await_client,
                                    .closed = worker_closed};
    struct ob_link_config client = {.peer = "worker",
                                    .context = pair,
                                    .receive = pair->client_receives,
                                    .reconnect = redial,
                                    .is_client = true,
                                    .has_heartbeats = !pair->is_patient};
    assert_int_equal(ob_identity_generate(&pair->identity, NULL), 0);
    assert_int_equal(ob_link_create(&worker, &pair->worker), 0);
    assert_int_equal(ob_thread_start(&pair->dispatcher, "dispatch", dispatch, pair->worker), 0);
    if (pair->client_receives) {
        assert_int_equal(ob_link_create(&client, &pair->client), 0);
        if (pair->shares_memory)
            share_memory(pair);
        redial(pair);
    }
}

void pair_close(struct pair *pair)
{
    /* Each end's hooks may use the other end. */
    if (pair->client)
        ob_link_close(pair->client, 0);
    ob_link_close(pair->worker, 0);
    pthread_join(pair->dispatcher, NULL);
    ob_link_destroy(pair->client);
    ob_link_destroy(pair->worker);
    ob_identity_fini(&pair->identity);
}
