#include "client/saved.h"
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>

#define PIN "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
#define LINK "outboard://ada:c0ffee@lab.example:7000/" PIN
#define HEADING "outboard servers 1\n"

/* On success *out holds the text as it would be written back. */
static int rewrite(const char *text, struct ob_buf *out, struct ob_error *error)
{
    struct ob_saved saved = {0};
    char *copy = strdup(text);
    int status = ob_saved_parse(&saved, copy, error);
    if (!status)
        ob_saved_format(out, &saved);
    ob_saved_fini(&saved);
    free(copy);
    return status;
}

static void assert_rewrites_as(const char *text, const char *expected)
{
    struct ob_buf out = {0};
    struct ob_error error;
    assert_int_equal(rewrite(text, &out, &error), 0);
    assert_string_equal(ob_buf_text(&out), expected);
    ob_buf_fini(&out);
}

TEST(an_edited_file_reads_like_a_clean_one)
{
    static const char clean[] = HEADING "a " LINK "\nb " LINK "\n";
    assert_rewrites_as(clean, clean);
    assert_rewrites_as("\ufeff\r\nOutboard  Servers 1 \r\n\r\n  a\t" LINK " \r\nb   " LINK, clean);
    assert_rewrites_as("\n", HEADING);
}

TEST(only_a_list_with_ssh_needs_the_second_version)
{
    assert_rewrites_as(HEADING "a " LINK "\tSSH=me@gate \r\nb " LINK,
                       "outboard servers 2\na " LINK " ssh=me@gate\nb " LINK "\n");
    assert_rewrites_as("outboard servers 2\nb " LINK, HEADING "b " LINK "\n");
}

TEST(comments_are_kept)
{
    assert_rewrites_as("\ufeff# it's \"mine\"\r\n" HEADING "a " LINK "\n  #b " LINK "\n",
                       HEADING "# it's \"mine\"\n#b " LINK "\na " LINK "\n");
}

TEST(damage_is_reported_with_its_line)
{
    static const char *const cases[][2] = {
        {"a " LINK, "line 1: expected \"outboard servers 1\""},
        {"outboard servers 3 and more", "line 1: its format, version 3, needs a newer"},
        {"outboard servers 0", "line 1: expected"},
        {HEADING LINK, "line 2: expected a name"},
        {HEADING LINK " a", "line 2: a server's name"},
        {HEADING "\na " LINK "0", "line 3: the link is malformed: its pin"},
        {HEADING "a " LINK "\nA " LINK, "line 3: the name A is used twice"},
        {HEADING "a " LINK " ssh=-oProxyCommand=x", "line 2: ssh's destination"},
        {HEADING "a " LINK " ssh=", "line 2: ssh's destination"},
        {HEADING "Local " LINK, "line 2: the name local is reserved"},
    };
    for (size_t i = 0; i < OB_COUNT_OF(cases); i++) {
        struct ob_buf out = {0};
        struct ob_error error;
        assert_int_not_equal(rewrite(cases[i][0], &out, &error), 0);
        if (!strstr(error.text, cases[i][1]) || strstr(error.text, "c0ffee"))
            fail_msg("case %zu gave: %s", i, error.text);
    }
}

TEST(a_full_list_survives_being_written_and_takes_no_more)
{
    uint64_t seed = 2;
    struct ob_saved saved = {0};
    struct ob_server server;
    for (size_t i = 0; i < OB_MAX_SERVERS; i++) {
        server = (struct ob_server){.user = "ada", .token = "01", .address.host = "fe80::1"};
        server.address.port = (uint16_t)(1 + random_below(&seed, UINT16_MAX));
        snprintf(server.name, sizeof(server.name), "lab-%zu", random_below(&seed, 8));
        random_fill(&seed, server.pin, sizeof(server.pin));
        ob_server_list_distinguish(&saved.servers, &server);
        assert_int_equal(ob_server_list_add(&saved.servers, &server, NULL), 0);
    }
    assert_int_equal(ob_server_list_add(&saved.servers, &server, NULL), OB_ERR_LIMIT);

    struct ob_buf text = {0};
    ob_saved_format(&text, &saved);
    assert_rewrites_as(ob_buf_text(&text), ob_buf_text(&text));
    ob_buf_fini(&text);
    ob_saved_fini(&saved);
}

TEST(a_name_cannot_be_mistaken_for_anything_else)
{
    static const char *const bad[] = {
        "", "-a", "a,b", "a:0", "a b", "LOCAL", (LINK), "c0ffee00c0ffee00c0ffee00c0ffee00",
    };
    for (size_t i = 0; i < OB_COUNT_OF(bad); i++)
        assert_int_equal(ob_server_check_name(bad[i], NULL), OB_ERR_INPUT);
    assert_int_equal(ob_server_check_name("10.0.0.7-2", NULL), 0);
    assert_int_equal(ob_server_check_name("localhost", NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_edited_file_reads_like_a_clean_one),
        cmocka_unit_test(only_a_list_with_ssh_needs_the_second_version),
        cmocka_unit_test(comments_are_kept),
        cmocka_unit_test(damage_is_reported_with_its_line),
        cmocka_unit_test(a_full_list_survives_being_written_and_takes_no_more),
        cmocka_unit_test(a_name_cannot_be_mistaken_for_anything_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
