#include "worker/control.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "wire/socket.h"
#include "worker/core.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

struct question {
    struct ob_message message;
    struct ob_parcel *answer;
    bool is_answered;
    pthread_cond_t answered;
    struct ob_list node;
};

static struct {
    pthread_mutex_t serving; /* held for a channel's whole life */
    pthread_mutex_t lock;    /* guards the rest */
    int fd;
    uint64_t asked;
    struct ob_list questions;
} control = {.serving = PTHREAD_MUTEX_INITIALIZER,
             .lock = PTHREAD_MUTEX_INITIALIZER,
             .fd = -1,
             .questions = {&control.questions, &control.questions}};

static void hear(struct ob_worker *worker, const struct ob_message *message)
{
    switch (message->type) {
    case OB_MSG_MOVE_ORDER:
        ob_move_order(worker, &message->move_order);
        break;
    case OB_MSG_ECHO:
        ob_control_tell(OB_ECHOED(.ticket = message->echo.ticket));
        break;
    default:
        break;
    }
}

static bool send_locked(const struct ob_message *message)
{
    if (control.fd < 0)
        return false;
    ob_message_trace("gateway", "to", message);
    struct ob_buf encoded = {0};
    bool sent = !ob_message_encode(&encoded, message) &&
                send(control.fd, encoded.data, encoded.size, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
    ob_buf_fini(&encoded);
    if (!sent)
        shutdown(control.fd, SHUT_RDWR);
    return sent;
}

bool ob_control_tell(const struct ob_message *message)
{
    pthread_mutex_lock(&control.lock);
    bool sent = send_locked(message);
    pthread_mutex_unlock(&control.lock);
    return sent;
}

int ob_control_ask(const struct ob_message *message, int64_t deadline, struct ob_parcel *answer)
{
    struct question question = {.message = *message, .answer = answer};
    ob_cond_init(&question.answered);

    pthread_mutex_lock(&control.lock);
    ob_message_set_ticket(&question.message, 2 * control.asked++ + 1);
    ob_list_append(&control.questions, &question.node);
    send_locked(&question.message);
    while (!question.is_answered && ob_cond_wait(&question.answered, &control.lock, deadline))
        continue;
    ob_list_remove(&question.node);
    pthread_mutex_unlock(&control.lock);

    pthread_cond_destroy(&question.answered);
    return question.is_answered ? 0 : OB_ERR_DOWN;
}

/* Moves the parcel to whoever still waits for it. */
static void take_answer(struct ob_parcel *parcel, uint64_t ticket)
{
    pthread_mutex_lock(&control.lock);
    OB_LIST_FOR_EACH (node, &control.questions) {
        struct question *question = OB_CONTAINER_OF(node, struct question, node);
        if (ob_message_ticket(&question->message) != ticket)
            continue;
        *question->answer = *parcel;
        *parcel = (struct ob_parcel){0};
        question->is_answered = true;
        ob_list_remove(node);
        pthread_cond_signal(&question->answered);
    }
    pthread_mutex_unlock(&control.lock);
}

/* A message that we cannot read may be a newer gateway's, and is passed over. */
static int receive(struct ob_worker *worker, struct ob_bytes encoded)
{
    struct ob_parcel parcel;
    int status = ob_parcel_init(&parcel, encoded);
    if (!status) {
        ob_message_trace("gateway", "from", &parcel.message);
        uint64_t ticket = ob_message_ticket(&parcel.message);
        if (ticket % 2)
            take_answer(&parcel, ticket);
        else
            hear(worker, &parcel.message);
    }
    ob_parcel_fini(&parcel);
    return status == OB_ERR_PROTOCOL ? 0 : status;
}

static void switch_to(int fd)
{
    pthread_mutex_lock(&control.lock);
    control.fd = fd;
    OB_LIST_FOR_EACH (node, &control.questions) {
        send_locked(&OB_CONTAINER_OF(node, struct question, node)->message);
    }
    pthread_mutex_unlock(&control.lock);
}

static void converse(struct ob_worker *worker, int fd)
{
    static uint8_t packet[OB_MAX_CONTROL_BYTES];
    switch_to(fd);
    while (ob_socket_wait(fd, POLLIN, OB_NEVER)) {
        ssize_t size = recv(fd, packet, sizeof(packet), MSG_DONTWAIT);
        if (size <= 0 || receive(worker, (struct ob_bytes){packet, (size_t)size}))
            break;
    }
    switch_to(-1);
}

void ob_control_serve(struct ob_worker *worker, int fd)
{
    pthread_mutex_lock(&control.serving);
    /* One that broke while it waited for its turn may be older than the last. */
    if (poll(&(struct pollfd){.fd = fd}, 1, 0) == 0)
        converse(worker, fd);
    pthread_mutex_unlock(&control.serving);
    close(fd);
}
