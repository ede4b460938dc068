#include "unit.h"

#include "base/file.h"
#include "gateway/config.h"

#include <stdio.h>
#include <stdlib.h>

static char directory[] = "/tmp/outboard-config-XXXXXX", path[64];
static struct ob_config config;
static struct ob_error error;

static int read_bytes(const char *text, size_t size)
{
    assert_int_equal(ob_file_replace(path, text, size, false, &error), 0);
    ob_config_init(&config);
    return ob_config_read(&config, path, &error);
}

static int read_text(const char *text)
{
    return read_bytes(text, strlen(text));
}

TEST(every_way_of_saving_the_file_reads_alike)
{
    static const char *const forms[] = {
        "[server]\nlisten = [::1]:99\nstate = /srv/a #b\nmax_lease = 2m\n",
        "listen=[::1]:99\nstate=/srv/a\nmax_lease=120",
        "listen\u00a0= [::1]:99\nstate =\u00a0/srv/a\nmax_lease = 2\u00a0m",
        "\xef\xbb\xbf[Server]\r\n\r\nListen = [::1]:99\r\nSTATE = /srv/a\r\nMax_Lease = 2 MIN\r\n",
        "[server]\rlisten = [::1]:99\rstate = /srv/a\rmax_lease = 120s\r",
        "[server]\n  listen = \"[::1]:99\" # here\n\tstate = '/srv/a'\n  max_lease: 2m ; short\n",
    };
    for (size_t i = 0; i < OB_COUNT_OF(forms); i++) {
        assert_int_equal(read_text(forms[i]), 0);
        assert_string_equal(ob_address_format(&config.listen).text, "[::1]:99");
        assert_string_equal(config.state, "/srv/a");
        assert_int_equal(config.max_lease_ms, 120000);
    }
}

TEST(an_empty_file_leaves_the_defaults)
{
    assert_int_equal(read_text(""), 0);
    assert_string_equal(ob_address_format(&config.listen).text, "127.0.0.1:7655");
    assert_string_equal(config.state, "");
    assert_int_equal(config.max_lease_ms, 3600000);
}

TEST(a_relative_state_starts_from_the_file)
{
    char expected[64];
    snprintf(expected, sizeof(expected), "%s/lab#2", directory);
    assert_int_equal(read_text("state = lab#2"), 0);
    assert_string_equal(config.state, expected);

    setenv("HOME", "/home/ann", true);
    assert_int_equal(read_text("state = ~/lab"), 0);
    assert_string_equal(config.state, "/home/ann/lab");
}

TEST(errors_name_the_first_bad_line)
{
    static const char *const cases[][2] = {
        {"# a\r\n\r\nlisen = x\r\nnonsense", ":3: unknown setting 'lisen'"},
        {"nonsense\nlisen = x", ":1: expected NAME = VALUE"},
        {"[limits]\nlisten = x", ":2: 'listen' belongs in [server]"},
        {"state = a\nstate = b", ":2: 'state' is set twice"},
        {"state = # none", ":1: 'state' has no value"},
        {"listen = x:65536", ":1: the port '65536'"},
        {"max_lease = -1", ":1: '-1' is not a time"},
        {"max_lease = 1,5h", ":1: '1,5h' is not a time"},
        {"max_lease = 31d", ":1: a lease is at most 30 days"},
        {"max_lease = 99999999999999999999999", "is too large"},
    };
    for (size_t i = 0; i < OB_COUNT_OF(cases); i++) {
        assert_int_equal(read_text(cases[i][0]), OB_ERR_INPUT);
        if (!strstr(error.text, cases[i][1]))
            fail_msg("'%s' lacks '%s'", error.text, cases[i][1]);
    }
}

TEST(a_long_line_is_refused_unless_it_is_a_comment)
{
    char text[512];
    snprintf(text, sizeof(text), "# %0400d\nmax_lease = 0", 0);
    assert_int_equal(read_text(text), 0);
    assert_int_equal(config.max_lease_ms, 0);

    snprintf(text, sizeof(text), "state = /%0400d", 0);
    assert_int_equal(read_text(text), OB_ERR_INPUT);
    assert_non_null(strstr(error.text, ":1: the line is longer than"));
}

TEST(utf16_is_refused_rather_than_cut_short)
{
    assert_int_equal(read_bytes("#\0\n\0", 4), OB_ERR_INPUT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_of_saving_the_file_reads_alike),
        cmocka_unit_test(an_empty_file_leaves_the_defaults),
        cmocka_unit_test(a_relative_state_starts_from_the_file),
        cmocka_unit_test(errors_name_the_first_bad_line),
        cmocka_unit_test(a_long_line_is_refused_unless_it_is_a_comment),
        cmocka_unit_test(utf16_is_refused_rather_than_cut_short),
    };
    if (!mkdtemp(directory))
        return 1;
    snprintf(path, sizeof(path), "%s/outboard.ini", directory);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    ob_directory_remove(directory);
    return failures;
}
