#include "unit.h"

#include "base/arena.h"
#include "base/file.h"
#include "base/hex.h"
#include "base/map.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

TEST(map_agrees_with_an_array)
{
    enum { KEYS = 500 };
    static char values[KEYS];
    void *model[KEYS] = {0};
    struct ob_map map = {0};
    uint64_t seed = 1;

    for (int step = 0; step < 200000; step++) {
        size_t index = random_below(&seed, KEYS);
        uint64_t key = (uint64_t)index << (index % 2 ? 40 : 0);
        assert_ptr_equal(ob_map_get(&map, key), model[index]);
        if (random_below(&seed, 2)) {
            assert_int_equal(ob_map_put(&map, key, &values[index]), 0);
            model[index] = &values[index];
        } else {
            assert_ptr_equal(ob_map_remove(&map, key), model[index]);
            model[index] = NULL;
        }
    }
    size_t cursor = 0, visited = 0;
    for (char *value; (value = ob_map_next(&map, &cursor)); visited++)
        assert_ptr_equal(model[value - values], value);
    assert_int_equal(visited, map.count);
    ob_map_fini(&map);
}

TEST(a_failed_buffer_stays_failed)
{
    struct ob_buf buf = {0};
    ob_buf_printf(&buf, "%d-%s", 12, "ab");
    assert_string_equal(ob_buf_text(&buf), "12-ab");
    assert_null(ob_buf_extend(&buf, SIZE_MAX));
    assert_null(ob_buf_extend(&buf, 1));
    assert_null(ob_buf_take(&buf));
}

TEST(arena_memory_is_zeroed_again_after_a_reset)
{
    struct ob_arena arena = {0};
    memset(ob_arena_alloc(&arena, 100, 1), 0xff, 100);
    ob_arena_reset(&arena);
    assert_memory_equal(ob_arena_alloc(&arena, 100, 1), (char[100]){0}, 100);
    assert_null(ob_arena_alloc(&arena, SIZE_MAX / 2, 4));
    ob_arena_fini(&arena);
}

TEST(hex_takes_either_case_and_only_the_exact_length)
{
    uint8_t data[2];
    char text[OB_HEX_SIZE(2)];
    assert_true(ob_hex_decode(data, 2, "0aF9"));
    assert_string_equal(ob_hex_encode(text, data, 2), "0af9");
    assert_false(ob_hex_decode(data, 2, "0af"));
    assert_false(ob_hex_decode(data, 2, "0af90"));
    assert_false(ob_hex_decode(data, 2, "0ag9"));
}

TEST(files_round_trip_and_respect_the_limit)
{
    char directory[] = "/tmp/outboard-test-XXXXXX";
    assert_non_null(mkdtemp(directory));
    char *nested = ob_format("%s/a/b", directory), *path = ob_format("%s/file", nested);
    struct ob_buf contents = {0};
    struct ob_error error;

    assert_int_equal(ob_file_read(path, 5, &contents, &error), OB_ERR_NOT_FOUND);
    assert_non_null(strstr(error.text, path));
    assert_int_equal(ob_directory_create(nested, &error), 0);
    assert_int_equal(ob_file_replace(path, "hello", 5, true, &error), 0);
    assert_int_equal(ob_file_read(path, 5, &contents, &error), 0);
    assert_string_equal(ob_buf_text(&contents), "hello");
    assert_int_equal(ob_file_read(path, 4, &contents, &error), OB_ERR_LIMIT);

    ob_directory_remove(directory);
    assert_int_not_equal(access(directory, F_OK), 0);
    ob_buf_fini(&contents);
    free(nested);
    free(path);
}

TEST(tamed_text_keeps_letters_and_loses_controls_and_broken_sequences)
{
    static const char *const cases[][2] = {
        {"a\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80", "a\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80"},
        {"a\x1b-\n-\x7f", "a?-?-?"},
        {"\xc2\x9bx\x9b", "??x?"},    /* CSI, in UTF-8 and bare */
        {"\xc0\x9b", "??"},           /* an overlong ESC */
        {"\xe2\x80\xa8", "???"},      /* a line separator */
        {"\xed\xa0\x80", "???"},      /* a surrogate */
        {"\xf4\x90\x80\x80", "????"}, /* beyond Unicode */
        {"a\xe2\x82", "a??"},
    };
    for (size_t i = 0; i < OB_COUNT_OF(cases); i++) {
        char text[32];
        snprintf(text, sizeof(text), "%s", cases[i][0]);
        assert_string_equal(ob_text_tame(text), cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(a_failed_buffer_stays_failed),
        cmocka_unit_test(arena_memory_is_zeroed_again_after_a_reset),
        cmocka_unit_test(hex_takes_either_case_and_only_the_exact_length),
        cmocka_unit_test(files_round_trip_and_respect_the_limit),
        cmocka_unit_test(tamed_text_keeps_letters_and_loses_controls_and_broken_sequences),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
