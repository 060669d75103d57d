#include "cmocka_headers.h"

#include <stdio.h>

#include "base/error.h"
#include "base/text.h"

static void sizes_are_read_as_people_write_them(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t bytes;
    } sizes[] = {{"4096", 4096}, {"64kB", 65536}, {"64 KiB", 65536}, {"1.5m", 1572864}, {"2GB", 2147483648}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        int64_t bytes = 0;
        assert_true(text_parse_size(sizes[i].text, &bytes));
        assert_int_equal(bytes, sizes[i].bytes);
    }
    static const char *const nonsense[] = {"", "MB", "-5MB", "5 parsecs", "nan", "1e30", "5MBB"};
    for (size_t i = 0; i < COUNT_OF(nonsense); i++) {
        int64_t bytes = 0;
        assert_false(text_parse_size(nonsense[i], &bytes));
    }
}

static void integers_survive_at_their_limits(void **state)
{
    (void)state;
    static const int64_t numbers[] = {0, -1, 1000, INT64_MAX, INT64_MIN};
    int64_t parsed = 0;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct short_text text = text_of_integer(numbers[i]);
        assert_true(text_parse_integer(text.text, strlen(text.text), &parsed));
        assert_int_equal(parsed, numbers[i]);
    }
    assert_false(text_parse_integer("9223372036854775808", 19, &parsed));
    assert_false(text_parse_integer("-", 1, &parsed));
    assert_string_equal(text_of_count(-1234567).text, "-1,234,567");
}

static void reals_get_the_digits_that_they_need(void **state)
{
    (void)state;
    assert_string_equal(text_of_real(0.99).text, "0.99");
    assert_string_equal(text_of_real(0.1 + 0.2).text, "0.30000000000000004");
    assert_string_equal(text_of_real(-0.0).text, "-0");
    for (int64_t digits = 1; digits < INT64_C(1000000000000000); digits += digits / 50 + 1) {
        for (int64_t unit = -1; unit >= -1000000000; unit *= 10) {
            char printed[32];
            (void)snprintf(printed, sizeof printed, "%.15g", (double)digits / (double)unit);
            assert_string_equal(text_of_real((double)digits / (double)unit).text, printed);
            assert_string_equal(text_of_real((double)digits / (double)-unit).text, printed + 1);
        }
    }
}

static void times_are_read_back(void **state)
{
    (void)state;
    assert_string_equal(text_of_time(86400000001).text, "1970-01-02 00:00:00.000001");
    assert_int_equal(text_parse_time("1970-01-02 00:00:00.25+00"), 86400250000);
    assert_int_equal(text_parse_time("yesterday"), 0);
}

static void malformed_utf8_is_told_from_good(void **state)
{
    (void)state;
    static const char *const bad[] = {"\x80", "\xc3", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x28\xa1"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(text_is_utf8(bad[i], strlen(bad[i])));
    }
    assert_true(text_is_utf8("aé€😀", strlen("aé€😀")));
    assert_int_equal(text_clip("a€", 3), 1);
}

static void a_long_message_is_cut_between_characters(void **state)
{
    (void)state;
    struct error err;
    char text[4000] = "x";
    for (size_t i = 1; i + 4 < sizeof text; i += 3) {
        memcpy(text + i, "€", 4);
    }
    error_set(&err, ERROR_RETRY, "%s", text);
    error_wrap(&err, "context");
    assert_true(text_starts_with(err.message, "context: x€"));
    assert_true(text_is_utf8(err.message, strlen(err.message)));
    assert_int_equal(err.kind, ERROR_RETRY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_as_people_write_them),
        cmocka_unit_test(integers_survive_at_their_limits),
        cmocka_unit_test(reals_get_the_digits_that_they_need),
        cmocka_unit_test(times_are_read_back),
        cmocka_unit_test(malformed_utf8_is_told_from_good),
        cmocka_unit_test(a_long_message_is_cut_between_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
