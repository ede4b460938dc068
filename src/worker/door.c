#include "worker/core.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "wire/socket.h"
#include "wire/tls.h"
#include "worker/control.h"
#include "worker/figures.h"

#include <openssl/crypto.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define FIRST_ARRIVAL_TIME (60 * OB_SECOND)
#define HANDSHAKE_TIME (10 * OB_SECOND)
/* The client may notice a cut some seconds after we do, and its lease runs from then. */
#define LEASE_GRACE (10 * OB_SECOND)
/* A client that cannot hear us leaves one unfinished every 300 ms. */
enum { MAX_HANDSHAKES = 48, MAX_ATTACH_BYTES = 256 };

struct visitor {
    struct ob_worker *worker;
    int carrier;
};

/* With no lease there is nothing to wait out, so there is no hurry to notice a vanished client. */
static void heed_relay(struct ob_worker *worker, const struct ob_tls *tls, uint16_t clients_port)
{
    bool is_relayed = worker->lease && ob_socket_is_relayed(ob_tls_fd(tls), clients_port);
    ob_link_set_relayed(worker->link, is_relayed);
    if (is_relayed && !worker->door.has_told_of_relay)
        worker->door.has_told_of_relay = !ob_link_send(worker->link, OB_RELAYED());
}

static void renew_lease(struct ob_worker *worker)
{
    ob_link_vouch(worker->link);
    pthread_mutex_lock(&worker->door.lock);
    worker->door.vouched_at = ob_now();
    pthread_mutex_unlock(&worker->door.lock);
}

/* Takes the connection if it is newer than the one that we have. */
static bool admit(struct ob_worker *worker, struct ob_tls *tls, const struct ob_msg_attach *attach)
{
    uint64_t attempt = attach->attempt;
    pthread_mutex_lock(&worker->door.lock);
    int ring = ob_tls_passed_fd(tls);
    bool admitted =
        attempt > worker->door.attempt && (ring < 0 || ob_link_share_memory(worker->link, ring));
    if (admitted) {
        worker->door.attempt = attempt;
        ob_figures->connections++;
        ob_figures->is_connected = true;
        ob_tls_count(tls, &ob_figures->bytes_out, &ob_figures->bytes_in);
        heed_relay(worker, tls, attach->port);
        ob_link_attach(worker->link, tls);
        pthread_cond_broadcast(&worker->door.opened);
    }
    pthread_mutex_unlock(&worker->door.lock);
    return admitted;
}

static void examine(struct ob_worker *worker, int fd, int64_t deadline)
{
    struct ob_tls *tls;
    struct ob_error error;
    ob_socket_tune(fd);
    ob_socket_expect_peer(fd, worker->lease);
    ob_link_show_life(worker->link);
    if (ob_tls_accept(fd, &worker->identity, deadline, &tls, &error)) {
        ob_log(OB_LOG_DEBUG, "a handshake failed: %s", error.text);
        return;
    }
    struct ob_parcel proof;
    const struct ob_msg_attach *attach = &proof.message.attach;
    bool genuine = !ob_tls_receive_message(tls, MAX_ATTACH_BYTES, &proof) &&
                   proof.message.type == OB_MSG_ATTACH &&
                   !CRYPTO_memcmp(attach->secret, worker->secret, sizeof(worker->secret));
    if (genuine && !attach->attempt)
        renew_lease(worker);
    if (!genuine || !admit(worker, tls, attach))
        ob_tls_destroy(tls);
    ob_parcel_fini(&proof);
}

static bool is_control_channel(int fd)
{
    int type = 0;
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)});
    return type == SOCK_SEQPACKET;
}

/* On a thread of its own, so that a connection that died half-way does not hold up the next. */
static void *receive_visitor(void *argument)
{
    struct visitor visitor = *(struct visitor *)argument;
    free(argument);
    int64_t deadline = ob_now() + HANDSHAKE_TIME;
    int fd = ob_socket_receive_fd(visitor.carrier, deadline);
    close(visitor.carrier);

    bool is_gateway = fd >= 0 && is_control_channel(fd);
    if (fd >= 0 && !is_gateway)
        examine(visitor.worker, fd, deadline);
    visitor.worker->door.handshakes--;
    if (is_gateway)
        ob_control_serve(visitor.worker, fd);
    return NULL;
}

static bool start_handshake(struct ob_worker *worker, int carrier)
{
    struct visitor *visitor = malloc(sizeof(*visitor));
    if (!visitor)
        return false;
    *visitor = (struct visitor){worker, carrier};
    if (++worker->door.handshakes <= MAX_HANDSHAKES &&
        !ob_thread_start(NULL, "handshake", receive_visitor, visitor))
        return true;
    worker->door.handshakes--;
    free(visitor);
    return false;
}

static void *keep_door(void *argument)
{
    while (ob_socket_wait(OB_WORKER_LISTEN_FD, POLLIN, OB_NEVER)) {
        int carrier = accept4(OB_WORKER_LISTEN_FD, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (carrier < 0)
            ob_sleep(10 * OB_MILLISECOND); /* out of descriptors, most likely */
        else if (!start_handshake(argument, carrier))
            close(carrier);
    }
    return NULL;
}

int ob_door_open(struct ob_worker *worker, struct ob_error *error)
{
    pthread_mutex_init(&worker->door.lock, NULL);
    ob_cond_init(&worker->door.opened);
    if (ob_thread_start(NULL, "door", keep_door, worker))
        return ob_fail(error, OB_ERR_SYSTEM, "the server cannot start a thread");
    return 0;
}

/* Keeps the door locked if the time runs out, so that nobody gets in as we go. */
static void await_attempt_after(struct ob_worker *worker, uint64_t attempt, int64_t patience)
{
    int64_t since = ob_now();
    while (worker->door.attempt == attempt) {
        int64_t deadline = OB_MAX(since, worker->door.vouched_at) + patience;
        if (ob_now() >= deadline)
            ob_worker_exit(worker, OB_WORKER_EXPIRED, "the client stayed away for too long");
        ob_cond_wait(&worker->door.opened, &worker->door.lock, deadline);
    }
}

void ob_door_await_client(struct ob_worker *worker)
{
    pthread_mutex_lock(&worker->door.lock);
    await_attempt_after(worker, 0, FIRST_ARRIVAL_TIME);
    pthread_mutex_unlock(&worker->door.lock);
}

int ob_door_await_return(void *context)
{
    struct ob_worker *worker = context;
    if (worker->client_is_leaving || !worker->lease)
        ob_worker_exit(worker, OB_WORKER_CLOSED, "the client left");
    pthread_mutex_lock(&worker->door.lock);
    if (!ob_link_is_connected(worker->link)) {
        ob_figures->is_connected = false;
        await_attempt_after(worker, worker->door.attempt, worker->lease + LEASE_GRACE);
    }
    pthread_mutex_unlock(&worker->door.lock);
    return 0;
}
