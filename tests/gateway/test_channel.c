#include "unit.h"

#include "base/clock.h"
#include "gateway/channel.h"

#include <sys/socket.h>
#include <unistd.h>

#define FOR_EVER (3600 * OB_SECOND)

static struct ob_loop loop;
static struct ob_channel channel;
static int worker_fd, heard, breaks, replies;
static enum ob_message_type last_reply;

static void hear(struct ob_channel *from, const struct ob_message *message)
{
    (void)from, (void)message;
    heard++;
    loop.done = true;
}

static void broke(struct ob_channel *from)
{
    (void)from;
    breaks++;
    loop.done = true;
}

static void take_reply(struct ob_reply *to, const struct ob_message *answer)
{
    (void)to;
    replies++;
    last_reply = answer->type;
    loop.done = true;
}

static struct ob_reply reply = {take_reply};

static void await_event(void)
{
    loop.done = false;
    ob_loop_run(&loop);
}

static int set_up(void **state)
{
    (void)state;
    heard = breaks = replies = 0;
    assert_int_equal(ob_loop_init(&loop, NULL), 0);
    ob_channel_init(&channel, &loop);
    channel.hear = hear;
    channel.broke = broke;
    worker_fd = ob_channel_open(&channel);
    return worker_fd < 0;
}

static int tear_down(void **state)
{
    (void)state;
    ob_channel_close(&channel, "");
    ob_loop_fini(&loop);
    close(worker_fd);
    return 0;
}

static void worker_says(const struct ob_message *message)
{
    struct ob_buf encoded = {0};
    assert_int_equal(ob_message_encode(&encoded, message), 0);
    assert_int_equal(send(worker_fd, encoded.data, encoded.size, 0), encoded.size);
    ob_buf_fini(&encoded);
}

static uint64_t ask(int64_t patience)
{
    ob_channel_ask(&channel, OB_ECHO(.ticket = 0), patience, &reply);
    uint8_t packet[64];
    struct ob_parcel parcel;
    ssize_t size = recv(worker_fd, packet, sizeof(packet), 0);
    assert_true(size > 0);
    assert_int_equal(ob_parcel_init(&parcel, (struct ob_bytes){packet, (size_t)size}), 0);
    uint64_t ticket = parcel.message.echo.ticket;
    ob_parcel_fini(&parcel);
    return ticket;
}

TEST(a_question_gets_one_answer_amid_nonsense)
{
    uint64_t ticket = ask(FOR_EVER);
    assert_int_equal(send(worker_fd, "nonsense", 8, 0), 8);
    worker_says(OB_ECHOED(ticket + 2));
    worker_says(OB_ECHOED(ticket));
    worker_says(OB_ECHOED(ticket));
    worker_says(OB_USES_QUERY(.ticket = 1));
    while (!heard)
        await_event();
    assert_true(replies == 1 && last_reply == OB_MSG_ECHOED && heard == 1 && breaks == 0);
}

TEST(a_silent_worker_is_given_up_on)
{
    ask(OB_MILLISECOND);
    await_event();
    assert_true(replies == 1 && last_reply == OB_MSG_REFUSAL && ob_channel_is_open(&channel));
}

TEST(a_worker_that_does_not_read_breaks_the_channel_and_blocks_nobody)
{
    ask(FOR_EVER);
    while (ob_channel_tell(&channel, OB_LEAVING()))
        continue;
    await_event();
    assert_true(breaks == 1 && replies == 1 && last_reply == OB_MSG_REFUSAL);
    assert_false(ob_channel_is_open(&channel));
}

TEST(a_dead_workers_last_answer_arrives)
{
    worker_says(OB_ECHOED(ask(FOR_EVER)));
    assert_true(ob_channel_tell(&channel, OB_LEAVING())); /* which it never reads */
    close(worker_fd);
    worker_fd = -1;
    ob_channel_drain(&channel);
    assert_true(replies == 1 && last_reply == OB_MSG_ECHOED && breaks == 1);
}

TEST(only_so_many_questions_wait_at_once)
{
    int asked = 0;
    for (; !replies && asked < 100; asked++)
        ob_channel_ask(&channel, OB_ECHO(.ticket = 0), FOR_EVER, &reply);
    assert_true(replies == 1 && ob_channel_is_open(&channel));
    ob_channel_close(&channel, "");
    assert_int_equal(replies, asked);
}

#define CHANNEL_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHANNEL_TEST(a_question_gets_one_answer_amid_nonsense),
        CHANNEL_TEST(a_silent_worker_is_given_up_on),
        CHANNEL_TEST(a_worker_that_does_not_read_breaks_the_channel_and_blocks_nobody),
        CHANNEL_TEST(a_dead_workers_last_answer_arrives),
        CHANNEL_TEST(only_so_many_questions_wait_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
