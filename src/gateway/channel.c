#include "gateway/channel.h"

#include "base/clock.h"
#include "wire/handover.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define LONGEST_TURN (5 * OB_MILLISECOND)
#define REST_TIME (20 * OB_MILLISECOND)
#define NO_CONTACT "the server has lost touch with the session's worker"
enum { MAX_QUESTIONS = 8, MAX_LAST_PACKETS = 64 };

struct question {
    uint64_t ticket;
    struct ob_reply *reply;
    struct ob_timer timer;
    struct ob_list node;
};

static void refuse(struct ob_reply *reply, const char *reason)
{
    reply->send(reply, OB_REFUSAL(.cause = OB_REFUSAL_CAUSE_FAILURE, .reason = reason));
}

/* Frees the question, and returns whom to answer. */
static struct ob_reply *settle(struct question *question)
{
    struct ob_reply *reply = question->reply;
    ob_timer_stop(&question->timer);
    ob_list_remove(&question->node);
    free(question);
    return reply;
}

static void give_up(struct ob_timer *timer)
{
    refuse(settle(OB_CONTAINER_OF(timer, struct question, timer)),
           "the session's worker did not answer in time");
}

static void take_answer(struct ob_channel *channel, const struct ob_message *answer)
{
    OB_LIST_FOR_EACH (node, &channel->questions) {
        struct question *question = OB_CONTAINER_OF(node, struct question, node);
        if (question->ticket == ob_message_ticket(answer)) {
            struct ob_reply *reply = settle(question);
            reply->send(reply, answer);
            return;
        }
    }
}

void ob_channel_close(struct ob_channel *channel, const char *reason)
{
    ob_timer_stop(&channel->rest);
    ob_watch_close(channel->loop, &channel->socket);
    for (struct ob_list *node; (node = ob_list_pop(&channel->questions));)
        refuse(settle(OB_CONTAINER_OF(node, struct question, node)), reason);
}

static void break_off(struct ob_channel *channel)
{
    ob_channel_close(channel, NO_CONTACT);
    channel->broke(channel);
}

/* A message that we cannot read may be from a worker of another release, and is passed over. */
static void receive(struct ob_channel *channel, struct ob_bytes encoded)
{
    struct ob_arena arena = {0};
    struct ob_message message;
    if (!ob_message_decode(&message, encoded, &arena)) {
        ob_message_trace("worker", "from", &message);
        uint64_t ticket = ob_message_ticket(&message);
        if (ticket && ticket % 2 == 0)
            take_answer(channel, &message);
        else
            channel->hear(channel, &message);
    }
    ob_arena_fini(&arena);
}

/* False if none was there. */
static bool take_packet(struct ob_channel *channel)
{
    static uint8_t packet[OB_MAX_CONTROL_BYTES];
    ssize_t size = recv(channel->socket.fd, packet, sizeof(packet), MSG_DONTWAIT);
    /* An end that closes with packets unread leaves this error ahead of those that it sent. */
    if (size < 0 && errno == ECONNRESET)
        return true;
    if (size > 0)
        receive(channel, (struct ob_bytes){packet, (size_t)size});
    else if (size == 0 || errno != EAGAIN)
        break_off(channel);
    return size > 0;
}

void ob_channel_drain(struct ob_channel *channel)
{
    for (int i = 0; i < MAX_LAST_PACKETS && ob_channel_is_open(channel); i++)
        if (!take_packet(channel))
            return;
}

static void read_packet(struct ob_watch *socket)
{
    struct ob_channel *channel = OB_CONTAINER_OF(socket, struct ob_channel, socket);
    int64_t started = ob_now();
    take_packet(channel);
    channel->busy += ob_now() - started;
    if (channel->busy > LONGEST_TURN && ob_channel_is_open(channel)) {
        ob_watch_stop(channel->loop, socket);
        ob_timer_start(channel->loop, &channel->rest, REST_TIME);
    }
}

static void end_rest(struct ob_timer *rest)
{
    struct ob_channel *channel = OB_CONTAINER_OF(rest, struct ob_channel, rest);
    channel->busy = 0;
    if (!ob_watch_start(channel->loop, &channel->socket))
        break_off(channel);
}

void ob_channel_init(struct ob_channel *channel, struct ob_loop *loop)
{
    *channel =
        (struct ob_channel){.loop = loop, .socket = {-1, read_packet}, .rest.expired = end_rest};
    ob_list_init(&channel->questions);
}

int ob_channel_open(struct ob_channel *channel)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends))
        return -1;
    channel->socket.fd = ends[0];
    if (ob_watch_start(channel->loop, &channel->socket))
        return ends[1];
    ob_watch_close(channel->loop, &channel->socket);
    close(ends[1]);
    return -1;
}

bool ob_channel_tell(struct ob_channel *channel, const struct ob_message *message)
{
    if (!ob_channel_is_open(channel))
        return false;
    ob_message_trace("worker", "to", message);
    int fd = channel->socket.fd;
    struct ob_buf encoded = {0};
    bool sent = !ob_message_encode(&encoded, message) && encoded.size <= OB_MAX_CONTROL_BYTES &&
                send(fd, encoded.data, encoded.size, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
    ob_buf_fini(&encoded);
    /* The loop finds it broken, so that no hook runs under our caller. */
    if (!sent)
        shutdown(fd, SHUT_RDWR);
    return sent;
}

/* From the clock, so that a late answer to an earlier gateway's question matches none of ours. */
static uint64_t new_ticket(void)
{
    static uint64_t last;
    last = OB_MAX(last + 2, 2 * (uint64_t)ob_now());
    return last;
}

static bool has_room(const struct ob_channel *channel)
{
    size_t count = 0;
    OB_LIST_FOR_EACH (node, &channel->questions) {
        count++;
    }
    return count < MAX_QUESTIONS;
}

void ob_channel_ask(struct ob_channel *channel, const struct ob_message *message, int64_t patience,
                    struct ob_reply *reply)
{
    struct question *question = has_room(channel) ? malloc(sizeof(*question)) : NULL;
    if (!question) {
        refuse(reply, "too many requests are waiting for that session");
        return;
    }
    *question = (struct question){.ticket = new_ticket(), .reply = reply, .timer.expired = give_up};
    ob_list_append(&channel->questions, &question->node);
    ob_timer_start(channel->loop, &question->timer, patience);

    struct ob_message numbered = *message;
    ob_message_set_ticket(&numbered, question->ticket);
    if (!ob_channel_tell(channel, &numbered))
        refuse(settle(question), NO_CONTACT);
}
