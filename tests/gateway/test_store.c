#include "unit.h"

#include "base/file.h"
#include "gateway/users.h"

#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char directory[64], path[96];
static struct ob_store *store;
static struct ob_arena arena;
static struct ob_error error;

static int set_up(void **state)
{
    (void)state;
    snprintf(directory, sizeof(directory), "/tmp/outboard-store-XXXXXX");
    assert_non_null(mkdtemp(directory));
    snprintf(path, sizeof(path), "%s/outboard.db", directory);
    return ob_store_open(path, false, &store, &error);
}

static int tear_down(void **state)
{
    (void)state;
    ob_store_close(store);
    ob_arena_fini(&arena);
    ob_directory_remove(directory);
    return 0;
}

static void tamper(const char *sql)
{
    sqlite3 *db;
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
}

static struct ob_token invite(const char *user, bool admin)
{
    struct ob_token token;
    assert_int_equal(ob_user_invite(store, user, admin, &token, &error), 0);
    return token;
}

static int log_in(const char *user, const char *token)
{
    return ob_user_authenticate(store, &(struct ob_rec_credentials){user, token}, &error);
}

static int add_session(uint8_t number, const char *user)
{
    struct ob_session_record session = {
        .id = {number}, .user = user, .program = "it's \"a.out\"", .peer = "::1"};
    return ob_store_add_session(store, &session, &error);
}

static void end_session(uint8_t number, enum ob_end end, const char *reason)
{
    uint8_t id[OB_SESSION_ID_BYTES] = {number};
    assert_int_equal(ob_store_end_session(store, id, end, reason, &error), 0);
}

static void settle_session(uint8_t number, struct ob_usage usage)
{
    uint8_t id[OB_SESSION_ID_BYTES] = {number};
    assert_int_equal(ob_store_settle_session(store, id, &usage, "0,2", &error), 0);
}

static const struct ob_session_record *find_session(uint8_t number)
{
    uint8_t id[OB_SESSION_ID_BYTES] = {number};
    struct ob_session_record *session;
    assert_int_equal(ob_store_find_session(store, id, &arena, &session, &error), 0);
    return session;
}

TEST(every_token_works_for_its_own_user_only)
{
    struct ob_token first = invite("ann", false), second = invite("ann", false);
    struct ob_token other = invite("bo", false);
    assert_int_equal(log_in("ann", first.text), 0);
    assert_int_equal(log_in("ann", second.text), 0);
    assert_int_equal(log_in("ann", other.text), OB_ERR_DENIED);
    assert_int_equal(log_in("ann", ""), OB_ERR_DENIED);
    assert_int_equal(log_in("' OR ''='", first.text), OB_ERR_DENIED);
}

TEST(a_token_with_any_digit_changed_is_denied)
{
    const struct ob_token token = invite("ann", false);
    for (size_t i = 0; token.text[i]; i++) {
        struct ob_token changed = token;
        changed.text[i] = token.text[i] == '0' ? '1' : '0';
        assert_int_equal(log_in("ann", changed.text), OB_ERR_DENIED);
    }
}

TEST(a_revoked_token_stays_dead_when_the_name_returns)
{
    unsigned ended;
    struct ob_token old = invite("ann", true);
    assert_int_equal(ob_user_revoke(store, "ann", &ended, &error), 0);
    assert_int_equal(ob_user_revoke(store, "ann", &ended, &error), OB_ERR_NOT_FOUND);
    struct ob_token new = invite("ann", false);
    assert_int_equal(log_in("ann", old.text), OB_ERR_DENIED);
    assert_int_equal(log_in("ann", new.text), 0);
}

TEST(revoking_ends_that_users_sessions_and_bars_new_ones)
{
    unsigned ended;
    invite("ann", false);
    invite("bo", false);
    assert_int_equal(add_session(1, "ann"), 0);
    assert_int_equal(add_session(2, "bo"), 0);
    assert_int_equal(ob_user_revoke(store, "ann", &ended, &error), 0);
    assert_int_equal(find_session(1)->fate, OB_FATE_ENDED);
    assert_int_equal(find_session(2)->fate, OB_FATE_RUNNING);
    assert_int_equal(add_session(3, "ann"), OB_ERR_DENIED);
}

TEST(users_are_listed_by_name_with_their_counts)
{
    invite("bo", true);
    invite("bo", false);
    invite("ann", false);
    assert_int_equal(add_session(1, "bo"), 0);
    assert_int_equal(add_session(2, "bo"), 0);
    end_session(2, OB_END_LEFT, "left");

    struct ob_user_record *ann;
    assert_int_equal(ob_store_list_users(store, &arena, &ann, &error), 0);
    const struct ob_user_record *bo = ann->next;
    assert_string_equal(ann->name, "ann");
    assert_true(!ann->admin && ann->tokens == 1 && ann->sessions == 0 && ann->last_login == 0);
    assert_true(bo->admin && bo->tokens == 2 && bo->sessions == 1 && bo->last_login >= bo->created);
    assert_null(bo->next);
}

TEST(the_first_reason_for_an_end_is_kept)
{
    invite("ann", false);
    assert_int_equal(add_session(1, "ann"), 0);
    end_session(1, OB_END_CRASHED, "first");
    end_session(1, OB_END_LEFT, "second");
    assert_int_equal(find_session(1)->fate, OB_FATE_FAULTED);
    assert_string_equal(find_session(1)->reason, "first");
    assert_string_equal(find_session(1)->program, "it's \"a.out\"");
}

TEST(only_sessions_that_ended_long_ago_are_forgotten)
{
    invite("ann", false);
    for (int number = 1; number <= 4; number++)
        assert_int_equal(add_session(number, "ann"), 0);
    end_session(1, OB_END_LEFT, "401 days ago");
    tamper("UPDATE sessions SET ended = ended - 2 * 86400");
    end_session(2, OB_END_LEFT, "399 days ago");
    tamper("UPDATE sessions SET started = 0, ended = ended - 399 * 86400");
    end_session(3, OB_END_LEFT, "now");
    settle_session(3, (struct ob_usage){0});
    assert_null(find_session(1));
    assert_non_null(find_session(2));
    assert_int_equal(find_session(4)->fate, OB_FATE_RUNNING);
}

TEST(a_session_is_added_to_its_users_totals_once)
{
    invite("ann", false);
    for (int number = 1; number <= 2; number++) {
        assert_int_equal(add_session(number, "ann"), 0);
        end_session(number, OB_END_KILLED, "");
        settle_session(number, (struct ob_usage){10, 100 / number, 20, 30, 1});
        settle_session(number, (struct ob_usage){999, 999, 999, 999, 999});
    }
    struct ob_user_totals *ann;
    assert_int_equal(ob_store_list_totals(store, NULL, &arena, &ann, &error), 0);
    assert_true(ann->sessions == 2 && !ann->next);
    assert_memory_equal(&ann->usage, (&(struct ob_usage){20, 100, 40, 60, 2}), sizeof(ann->usage));
    assert_int_equal(find_session(2)->end, OB_END_KILLED);
    assert_int_equal(find_session(2)->usage.peak_memory, 50);
    assert_string_equal(find_session(2)->devices, "0,2");
}

TEST(a_database_of_the_first_version_keeps_its_users_and_sessions)
{
    ob_store_close(store);
    unlink(path);
    tamper("CREATE TABLE users (name TEXT PRIMARY KEY, admin INTEGER NOT NULL,"
           "    created INTEGER NOT NULL, last_login INTEGER);"
           "CREATE TABLE tokens (user TEXT NOT NULL REFERENCES users ON DELETE CASCADE,"
           "    hash BLOB NOT NULL, created INTEGER NOT NULL);"
           "CREATE TABLE sessions (id BLOB PRIMARY KEY, user TEXT NOT NULL, program TEXT NOT NULL,"
           "    peer TEXT NOT NULL, pid INTEGER NOT NULL, birth TEXT NOT NULL,"
           "    started INTEGER NOT NULL, ended INTEGER, fate INTEGER NOT NULL DEFAULT 0,"
           "    reason TEXT NOT NULL DEFAULT '');"
           "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);"
           "INSERT INTO users VALUES ('ann', 1, 5, 6);"
           "INSERT INTO sessions VALUES"
           "    (x'01000000000000000000000000000000', 'ann', 'a', '::1', 0, '', 10, 17, 2, 'bang'),"
           "    (x'02000000000000000000000000000000', 'ann', 'b', '::1', 0, '', 20, NULL, 0, '');"
           "PRAGMA user_version = 1");
    assert_int_equal(ob_store_open(path, false, &store, &error), 0);

    assert_int_equal(ob_store_check_admin(store, "ann", &error), 0);
    assert_int_equal(find_session(1)->fate, OB_FATE_FAULTED);
    assert_string_equal(find_session(1)->reason, "bang");
    struct ob_session_record *unsettled;
    assert_int_equal(ob_store_list_unsettled(store, &arena, &unsettled, &error), 0);
    assert_true(unsettled->id[0] == 2 && !unsettled->ended && !unsettled->next);
    struct ob_user_totals *ann;
    assert_int_equal(ob_store_list_totals(store, NULL, &arena, &ann, &error), 0);
    assert_true(ann->sessions == 1 && ann->seconds == 7);
}

TEST(a_newer_database_is_refused)
{
    struct ob_store *second = NULL;
    tamper("PRAGMA user_version = 1000");
    assert_int_equal(ob_store_open(path, false, &second, &error), OB_ERR_UNSUPPORTED);
    assert_non_null(strstr(error.text, "newer Outboard"));
}

TEST(a_process_is_known_by_more_than_its_pid)
{
    struct ob_process_plan plan = {"/bin/cat", "/", {0, 2, 2, 2, 2, 2}, .dies_with_us = true};
    int input[2];
    assert_int_equal(pipe(input), 0);
    plan.fds[0] = input[0];

    struct ob_process process;
    assert_int_equal(ob_process_start(&process, &plan, &error), 0);
    struct ob_process namesake = {process.pid, "an earlier boot"};
    assert_false(ob_process_alive(&namesake));
    ob_process_kill(&namesake);
    assert_true(ob_process_alive(&process));

    siginfo_t death;
    close(input[1]);
    while (!ob_process_reap(&death))
        usleep(1000);
    assert_true(death.si_code == CLD_EXITED && death.si_status == 0);
    assert_false(ob_process_alive(&process));
}

#define STORE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(every_token_works_for_its_own_user_only),
        STORE_TEST(a_token_with_any_digit_changed_is_denied),
        STORE_TEST(a_revoked_token_stays_dead_when_the_name_returns),
        STORE_TEST(revoking_ends_that_users_sessions_and_bars_new_ones),
        STORE_TEST(users_are_listed_by_name_with_their_counts),
        STORE_TEST(the_first_reason_for_an_end_is_kept),
        STORE_TEST(only_sessions_that_ended_long_ago_are_forgotten),
        STORE_TEST(a_session_is_added_to_its_users_totals_once),
        STORE_TEST(a_database_of_the_first_version_keeps_its_users_and_sessions),
        STORE_TEST(a_newer_database_is_refused),
        cmocka_unit_test(a_process_is_known_by_more_than_its_pid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
