#include "unit.h"

#include "base/clock.h"
#include "base/file.h"
#include "gateway/footprint.h"
#include "gateway/priority.h"
#include "gateway/throttle.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

TEST(an_address_is_slowed_after_ten_failures_and_forgiven_in_time)
{
    static struct ob_throttle throttle;
    ob_throttle_init(&throttle, NULL);
    int64_t now = OB_SECOND;
    for (int i = 0; i < 10; i++)
        assert_false(ob_throttle_count(&throttle, "ann", "2001:db8::1", now));
    for (int i = 0; i < 1000; i++)
        assert_true(ob_throttle_count(&throttle, "ann", "2001:db8::2", now));
    assert_false(ob_throttle_count(&throttle, "ann", "2001:db8:0:1::1", now));
    assert_false(ob_throttle_count(&throttle, "ann", "192.0.2.1", now));

    now += 6 * OB_SECOND;
    assert_false(ob_throttle_count(&throttle, "ann", "2001:db8::1", now));
    assert_true(ob_throttle_count(&throttle, "ann", "2001:db8::1", now));
}

TEST(many_workers_together_weigh_about_as_much_as_one)
{
    assert_int_equal(ob_priority_for(1), 0);
    assert_int_equal(ob_priority_for(2), 3);
    assert_int_equal(ob_priority_for(10), 10);
    assert_int_equal(ob_priority_for(1000), 19);
}

/* Bytes that no file system can squeeze. */
static void fill(int fd)
{
    static uint32_t noise[OB_MIB / sizeof(uint32_t)];
    for (size_t i = 1; i < OB_COUNT_OF(noise); i++)
        noise[i] = noise[i - 1] * 1664525 + 1013904223;
    assert_true(ob_fd_write_all(fd, noise, sizeof(noise)));
    fsync(fd);
}

TEST(a_walk_follows_no_link_and_takes_a_bottomless_tree_for_huge)
{
    char root[] = "/tmp/outboard-footprint-XXXXXX";
    assert_int_equal(chdir(mkdtemp(root)), 0);
    assert_int_equal(mkdir("a", 0700) | mkdir("b", 0700) | symlink("../a", "b/link"), 0);
    int fd = open("a/file", O_WRONLY | O_CREAT, 0600);
    fill(fd);
    close(fd);
    assert_in_range(ob_footprint_on_disk("a", UINT64_MAX), OB_MIB, 2 * OB_MIB);
    assert_in_range(ob_footprint_on_disk("b", UINT64_MAX), 8 * OB_KIB, OB_MIB / 2);
    assert_int_equal(ob_footprint_on_disk("missing", UINT64_MAX), 0);

    for (int i = 0; i < 40; i++)
        assert_int_equal(mkdir("deep", 0700) || chdir("deep"), 0);
    assert_true(ob_footprint_on_disk(root, 8 * OB_MIB) >= OB_FOOTPRINT_HUGE);
    ob_directory_remove(root);
}

TEST(a_file_with_no_name_counts)
{
    uint64_t before = ob_footprint_of_nameless(getpid()).in_memory;
    int fd = memfd_create("hoard", 0);
    fill(fd);
    assert_in_range(ob_footprint_of_nameless(getpid()).in_memory - before, OB_MIB, 2 * OB_MIB);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_is_slowed_after_ten_failures_and_forgiven_in_time),
        cmocka_unit_test(many_workers_together_weigh_about_as_much_as_one),
        cmocka_unit_test(a_walk_follows_no_link_and_takes_a_bottomless_tree_for_huge),
        cmocka_unit_test(a_file_with_no_name_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
