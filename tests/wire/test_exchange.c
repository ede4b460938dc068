/* A link is held and put through to another worker, as in a move. `echo` carries a number. */
#include "unit.h"

#include "pair.h"

#include "base/clock.h"
#include "base/thread.h"

#include <stdlib.h>

/* More than a journal holds, so it cannot end while its worker is not reading. */
#define TRANSFER_BYTES (20 * OB_MIB)
enum { CHANNEL = 7, NUMBERS = 20000 };

struct site {
    struct pair pair;
    struct ob_bulk transfer;
    const struct site *source; /* if this is the target */
    _Atomic uint64_t next;     /* the number that its worker expects */
    atomic_bool may_read, has_answered, has_transfer;
};

static void note_arrival(struct ob_bulk *bulk, int status)
{
    struct site *site = OB_CONTAINER_OF(bulk, struct site, transfer);
    site->has_transfer = !status;
    ob_link_wake(site->pair.client);
}

static int take_over(struct site *target)
{
    const struct ob_bulk *part = &target->source->transfer;
    assert_true(part->moved < TRANSFER_BYTES);
    target->next = target->source->next;
    assert_int_equal(ob_link_expect_bulk(target->pair.worker, &target->transfer), 0);
    return ob_link_fill_bulk(target->pair.worker, CHANNEL,
                             (struct ob_bytes){part->span.base, part->moved});
}

static int serve(void *context, const struct ob_message *message, struct ob_bytes encoded)
{
    (void)encoded;
    struct site *site = context;
    switch (message->type) {
    case OB_MSG_ECHO:
        assert_int_equal(message->echo.ticket, site->next++);
        return 0;
    case OB_MSG_MOVE_OUTLINE:
        while (!site->may_read)
            ob_sleep(OB_MILLISECOND);
        return ob_link_expect_bulk(site->pair.worker, &site->transfer);
    case OB_MSG_MOVE_RELAY:
        assert_int_equal(take_over(site), 0);
        break;
    default:
        break;
    }
    return ob_link_send(site->pair.worker, OB_MOVE_SETTLED());
}

static int note_answer(void *context, const struct ob_message *message, struct ob_bytes encoded)
{
    (void)message;
    (void)encoded;
    ((struct site *)context)->has_answered = true;
    return 0;
}

static bool is_set(void *flag)
{
    return *(atomic_bool *)flag;
}

static void ask(struct site *site, const struct ob_message *message)
{
    site->has_answered = false;
    assert_int_equal(ob_link_send_now(site->pair.client, message), 0);
    assert_int_equal(ob_link_wait(site->pair.client, is_set, &site->has_answered), 0);
}

/* After an exchange, a pair that dialled again would reach the wrong worker. */
static void open_site(struct site *site, bool shares_memory)
{
    site->pair =
        (struct pair){note_answer, serve, .shares_memory = shares_memory, .is_patient = true};
    site->transfer =
        (struct ob_bulk){.channel = CHANNEL,
                         .span = ob_span_linear(malloc(TRANSFER_BYTES), TRANSFER_BYTES),
                         .done = note_arrival};
    assert_non_null(site->transfer.span.base);
    pair_open(&site->pair);
}

static void *count_aloud(void *link)
{
    for (uint64_t number = 0; number < NUMBERS; number++)
        assert_int_equal(ob_link_wait_room(link) | ob_link_send(link, OB_ECHO(number)), 0);
    return NULL;
}

static void ignore_done(struct ob_bulk *bulk, int status)
{
    (void)bulk;
    assert_int_equal(status, 0);
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

static void exchange(struct site *source, struct site *target)
{
    int calls = 0;
    ask(target, OB_MOVE_RELAY(.size = 0));
    while (!ob_link_exchange(source->pair.client, target->pair.client, count_call, &calls))
        ob_sleep(OB_MILLISECOND);
    assert_int_equal(calls, 1);
}

static void hold_and_release(bool source_shares, bool target_shares, bool moves)
{
    struct site source = {0}, target = {.source = &source}, *last = moves ? &target : &source;
    open_site(&source, source_shares);
    open_site(&target, target_shares);
    struct ob_link *link = source.pair.client;
    struct ob_bulk sent = {.channel = CHANNEL,
                           .span = ob_span_linear(malloc(TRANSFER_BYTES), TRANSFER_BYTES),
                           .done = ignore_done};
    random_fill(&(uint64_t){1}, sent.span.base, TRANSFER_BYTES);

    pthread_t counter;
    assert_int_equal(ob_link_send(link, OB_MOVE_OUTLINE(.move = 1)), 0);
    assert_int_equal(ob_link_send_bulk(link, &sent), 0);
    ob_link_poll(link);
    assert_int_equal(ob_thread_start(&counter, "counter", count_aloud, link), 0);
    ob_link_hold(link);
    source.may_read = true;
    ask(&source, OB_MOVE_PAUSE());
    uint64_t heard = source.next;
    pthread_join(counter, NULL);
    ask(&source, OB_MOVE_PAUSE());
    assert_int_equal(source.next, heard);

    if (moves)
        exchange(&source, &target);
    ob_link_release(link);
    ask(&source, OB_MOVE_COMMIT());
    assert_int_equal(ob_link_wait(last->pair.client, is_set, &last->has_transfer), 0);
    assert_int_equal(last->next, NUMBERS);
    assert_true(memcmp(last->transfer.span.base, sent.span.base, TRANSFER_BYTES) == 0);
    ask(&target, OB_MOVE_END(.move = 1));

    ob_link_close(target.pair.client, 0);
    ob_link_close(link, 0);
    pair_close(&source.pair);
    pair_close(&target.pair);
    free(sent.span.base);
    free(source.transfer.span.base);
    free(target.transfer.span.base);
}

TEST(a_held_link_goes_on_where_it_stopped)
{
    hold_and_release(false, false, false);
}

TEST(another_worker_gets_the_rest_of_the_messages_and_of_a_transfer)
{
    hold_and_release(false, true, true);
    hold_and_release(true, false, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_held_link_goes_on_where_it_stopped),
        cmocka_unit_test(another_worker_gets_the_rest_of_the_messages_and_of_a_transfer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
