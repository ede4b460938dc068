#include "unit.h"

#include "base/file.h"
#include "gateway/config.h"

#include <stdio.h>
#include <stdlib.h>

static char directory[] = "/tmp/outboard-limits-XXXXXX", path[64];
static struct ob_config config;
static struct ob_error error;

static void save(const char *text)
{
    assert_int_equal(ob_file_replace(path, text, strlen(text), false, &error), 0);
}

static int read_text(const char *text)
{
    save(text);
    ob_config_fini(&config);
    ob_config_init(&config);
    return ob_config_read(&config, path, &error);
}

static struct ob_limits limits_of(const char *user)
{
    return ob_config_limits(&config, user, OB_COMPANY_SHARED);
}

TEST(a_users_section_wins_over_everyones_and_that_over_the_defaults)
{
    assert_int_equal(read_text("[user ann]\nsessions = 2\nkernel_time = unlimited\n"
                               "[limits]\nsessions = 8\ndevice_memory = 1.5G\n"
                               "[user bob]\ndevice_memory = 25%\n[user ann]\nobjects = 7\n"),
                     0);
    assert_int_equal(limits_of("ann").sessions, 2);
    assert_int_equal(limits_of("ann").objects, 7);
    assert_int_equal(limits_of("ann").kernel_time, OB_UNLIMITED);
    assert_int_equal(limits_of("ann").device_memory.bytes, 1536 * OB_MIB);
    assert_int_equal(limits_of("ann").device_memory.percent, 0);
    assert_int_equal(limits_of("bob").device_memory.percent, 25);
    assert_int_equal(limits_of("bob").sessions, 8);
    assert_int_equal(limits_of("Ann").kernel_time, 600000);
    assert_int_equal(ob_config_limits(&config, "bob", OB_COMPANY_ALONE).sessions, 8);
    assert_int_equal(ob_config_limits(&config, "bob", OB_COMPANY_ALONE).kernel_time, OB_UNLIMITED);
}

TEST(every_way_of_writing_a_section_reads_alike)
{
    static const char *const forms[] = {
        "[user a.b]\ndevices = gpu, 3\ncache_size = 2G\ncpu_time = 90m\n",
        "\xef\xbb\xbf[ User  a.b ] ; hers\r\nDevices=3 GPU\r\ncache_size=2048 mb\r\ncpu_time=1.5h",
        "  [USER \"a.b\"]\n devices: \"GPUs,3,\"\n cache_size: 2 GiB # big\n cpu_time: 90 minutes",
    };
    for (size_t i = 0; i < OB_COUNT_OF(forms); i++) {
        assert_int_equal(read_text(forms[i]), 0);
        struct ob_limits limits = limits_of("a.b");
        assert_int_equal(limits.devices.numbers, 1 << 3);
        assert_int_equal(limits.devices.kinds, 1 << OB_DEVICE_KIND_GPU);
        assert_int_equal(limits.cache_size, 2048 * (uint64_t)OB_MIB);
        assert_int_equal(limits.cpu_time, 5400000);
        assert_int_equal(limits_of("a").cpu_time, OB_UNLIMITED);
    }
}

TEST(the_longest_name_has_its_section)
{
    char name[OB_USER_NAME_MAX + 1], text[128];
    snprintf(name, sizeof(name), "%0*d", OB_USER_NAME_MAX, 1);
    snprintf(text, sizeof(text), "[user %s]\nsessions = 3", name);
    assert_int_equal(read_text(text), 0);
    assert_int_equal(limits_of(name).sessions, 3);
}

TEST(what_could_be_misread_is_refused_with_its_line)
{
    static const char *const cases[][2] = {
        {"\n[ann]\nsessions = 1", ":2: unknown section [ann]"},
        {"[user]", ":1: unknown section [user]"},
        {"[user ann bob]", ":1: 'ann bob' is not a user name"},
        {"[user ann\nsessions = 1", ":1: expected NAME = VALUE or [SECTION]"},
        {"[user ann]\nstate = x", ":2: 'state' belongs in [server]"},
        {"[user a]\nobjects = 1\n[user a]\nobjects = 2", ":4: 'objects' is set twice"},
        {"[limits]\nmemory = 1G", ":2: unknown setting 'memory'; there are devices, device_memory"},
        {"device_memory = 4096", "'4096' is not a size"},
        {"device_memory = 1,5G", "'1,5G' is not a size"},
        {"device_memory = 101%", "is not a whole share"},
        {"device_memory = 0", "write 'unlimited' for no limit"},
        {"kernel_time = 0s", "write 'unlimited' for no limit"},
        {"kernel_time = 1h 30m", "is not a time"},
        {"kernel_time = 1e3", "is not a time"},
        {"objects = 1.000", "is not a whole number"},
        {"objects = 1 000", "is not a whole number"},
        {"sessions = -1", "is not a whole number"},
        {"disk_space = 9999999T", "is too large"},
        {"devices = 0-2", "'0-2' is not a device's number"},
        {"devices = 64", "'64' is not a device's number"},
        {"key = a.pem", "there is a 'key' but no 'certificate'"},
    };
    for (size_t i = 0; i < OB_COUNT_OF(cases); i++) {
        assert_int_equal(read_text(cases[i][0]), OB_ERR_INPUT);
        if (!strstr(error.text, cases[i][1]))
            fail_msg("'%s' lacks '%s'", error.text, cases[i][1]);
    }
}

TEST(reading_again_takes_all_of_a_good_file_and_none_of_a_bad_one)
{
    assert_int_equal(read_text("max_lease = 5\nobjects = 5\n[user ann]\nsessions = 5"), 0);
    save("max_lease = 6\n[user ann]\nsessions = 6\noops");
    assert_int_equal(ob_config_reload(&config, &error), OB_ERR_INPUT);
    assert_int_equal(limits_of("ann").sessions, 5);
    assert_int_equal(config.max_lease_ms, 5000);

    save("listen = other:1\n[user bob]\nsessions = 7");
    assert_int_equal(ob_config_reload(&config, &error), 0);
    assert_int_equal(limits_of("ann").sessions, 256);
    assert_int_equal(limits_of("bob").sessions, 7);
    assert_int_equal(limits_of("bob").objects, 1000000);
    assert_int_equal(config.max_lease_ms, 3600000);
    assert_string_equal(config.listen.host, "127.0.0.1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_users_section_wins_over_everyones_and_that_over_the_defaults),
        cmocka_unit_test(every_way_of_writing_a_section_reads_alike),
        cmocka_unit_test(the_longest_name_has_its_section),
        cmocka_unit_test(what_could_be_misread_is_refused_with_its_line),
        cmocka_unit_test(reading_again_takes_all_of_a_good_file_and_none_of_a_bad_one),
    };
    if (!mkdtemp(directory))
        return 1;
    snprintf(path, sizeof(path), "%s/outboard.ini", directory);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    ob_config_fini(&config);
    ob_directory_remove(directory);
    return failures;
}
