#include "drivers/feed/types.h"

#include <inttypes.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"
#include "model/value_limits.h"

#define DIGITS "0123456789"

enum {
    MOST_DIGITS = 1000,
    LONGEST_BOUNDED_TEXT = 10000000,
    TIME_SCALE = 6,
    DATE_LENGTH = sizeof "2000-01-01" - 1,
    CLOCK_LENGTH = sizeof "00:00:00" - 1
};

/* The base type is what a CD table stages the value in. */
static const struct column types[] = {
    {.type = "integer", .base_type = "INTEGER", .kind = KIND_INTEGER, .size = 64, .bounded = true},
    {.type = "real", .base_type = "REAL", .kind = KIND_REAL},
    {.type = "decimal", .base_type = "TEXT", .kind = KIND_DECIMAL},
    {.type = "boolean", .base_type = "INTEGER", .kind = KIND_BOOLEAN},
    {.type = "text", .base_type = "TEXT", .kind = KIND_TEXT},
    {.type = "blob", .base_type = "BLOB", .kind = KIND_BLOB},
    {.type = "date", .base_type = "TEXT", .kind = KIND_TIME, .form = FORM_DATE},
    {.type = "time", .base_type = "TEXT", .kind = KIND_TIME, .form = FORM_TIME_OF_DAY},
    {.type = "timestamp", .base_type = "TEXT", .kind = KIND_TIME, .form = FORM_LOCAL_TIME},
    {.type = "timestamptz", .base_type = "TEXT", .kind = KIND_TIME, .form = FORM_INSTANT},
};

/* The number after the mark, or -1. */
static int64_t take_bound(const char **at, char mark)
{
    int64_t number = -1;
    if (**at != mark) {
        return -1;
    }
    const char *digits = *at + 1 + strspn(*at + 1, " ");
    size_t length = strspn(digits, DIGITS);
    *at = digits + length + strspn(digits + length, " ");
    return text_parse_integer(digits, length, &number) ? number : -1;
}

static bool take_bounds(const char *at, struct arena *arena, struct column *column)
{
    column->bounded = true;
    column->size = take_bound(&at, '(');
    if (column->kind == KIND_TEXT) {
        column->type = arena_format(arena, "text(%" PRId64 ")", column->size);
        return column->size > 0 && column->size <= LONGEST_BOUNDED_TEXT && text_equal(at, ")");
    }
    int64_t scale = *at == ',' ? take_bound(&at, ',') : 0;
    column->scale = (int)scale;
    column->type = arena_format(arena, "decimal(%" PRId64 ",%d)", column->size, column->scale);
    return column->size > 0 && column->size <= MOST_DIGITS && scale >= 0 && scale <= column->size &&
           text_equal(at, ")");
}

bool feed_type_parse(const char *type, struct arena *arena, struct column *column)
{
    size_t length = strcspn(type, " (");
    const char *rest = type + length + strspn(type + length, " ");
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strlen(types[i].type) == length && strncasecmp(type, types[i].type, length) == 0) {
            *column = types[i];
            column->built_in = true;
            if (column->kind == KIND_TIME) {
                column->bounded = true;
                column->scale = column->form == FORM_DATE ? 0 : TIME_SCALE;
            }
            bool has_bounds = column->kind == KIND_DECIMAL || (column->kind == KIND_TEXT && *rest != '\0');
            return has_bounds ? take_bounds(rest, arena, column) : *rest == '\0';
        }
    }
    return false;
}

/* Data frames write 7 as 7.0. */
static const char *read_integer(const json_t *json, struct cursor line, struct value *value)
{
    struct cursor digits = cursor_over(json_string_value(json), json_string_length(json));
    if (json_is_real(json)) {
        digits = feed_document_find_number(line, json_real_value(json));
        digits.remaining -= digits.remaining > 2 && memcmp(digits.at + digits.remaining - 2, ".0", 2) == 0 ? 2 : 0;
    }
    *value = value_integer(json_integer_value(json));
    return json_is_integer(json) ||
                   (digits.remaining > 0 && text_parse_integer(digits.at, digits.remaining, &value->integer))
               ? NULL
               : "it is not a whole number of 64 bits";
}

static const char *read_real(const json_t *json, const struct column *column, struct value *value)
{
    const struct value whole = value_integer(json_integer_value(json));
    *value = value_real(json_number_value(json));
    return json_is_number(json) ? value_limits_check_number(&whole, column) : "it is not a number";
}

static const char *spell_decimal(const char *at, const struct column *column, struct arena *arena, struct value *value)
{
    bool is_negative = *at == '-';
    at += is_negative || *at == '+';
    size_t zeros = strspn(at, "0");
    const char *whole = at + zeros;
    size_t whole_length = strspn(whole, DIGITS);
    const char *fraction = whole + whole_length + (whole[whole_length] == '.');
    size_t fraction_length = strspn(fraction, DIGITS);
    if (fraction[fraction_length] != '\0' || zeros + whole_length + fraction_length == 0) {
        return "it is not digits with at most a sign and a point";
    }
    while (fraction_length > 0 && fraction[fraction_length - 1] == '0') {
        fraction_length--;
    }
    if (fraction_length > (size_t)column->scale || whole_length > (size_t)(column->size - column->scale)) {
        return fraction_length > (size_t)column->scale ? "it would be rounded" : "it is out of range";
    }
    struct buffer text = {0};
    buffer_add_text(&text, is_negative && whole_length + fraction_length > 0 ? "-" : "");
    buffer_add_text(&text, whole_length == 0 ? "0" : "");
    buffer_add(&text, whole, whole_length);
    buffer_add_text(&text, column->scale > 0 ? "." : "");
    for (size_t i = 0; i < (size_t)column->scale; i++) {
        buffer_add_byte(&text, i < fraction_length ? fraction[i] : '0');
    }
    *value = value_text(buffer_finish(&text, arena));
    return NULL;
}

/* The parser has made a double of a number with a point, so its digits are taken from the line. */
static const char *read_decimal(const json_t *json, struct cursor line, const struct column *column,
                                struct arena *arena, struct value *value)
{
    if (json_is_integer(json)) {
        return spell_decimal(text_of_integer(json_integer_value(json)).text, column, arena, value);
    }
    if (!json_is_real(json)) {
        return feed_document_name(json) != NULL ? spell_decimal(json_string_value(json), column, arena, value)
                                                : "it is not a number";
    }
    struct cursor digits = feed_document_find_number(line, json_real_value(json));
    return digits.remaining > 0 ? spell_decimal(arena_copy(arena, digits.at, digits.remaining), column, arena, value)
                                : "its digits cannot be told from another number's unless it is in quotes";
}

static const char *read_blob(const char *hex, size_t length, struct arena *arena, struct value *value)
{
    if (length % 2 != 0 || strspn(hex, DIGITS "abcdefABCDEF") != length) {
        return "it is not pairs of hexadecimal digits";
    }
    *value = value_from_hex(hex, length, arena);
    return NULL;
}

/* Seconds east of UTC. */
static bool read_zone(const char *zone, struct arena *arena, int64_t *offset)
{
    int64_t shifted = text_parse_time(arena_format(arena, "2000-01-01 00:00:00 %.16s", zone));
    *offset = (text_parse_time("2000-01-01") - shifted) / SECOND;
    return shifted != 0 && zone[strspn(zone, " ")] != '\0';
}

static int two_digits(const char *at)
{
    return (at[0] - '0') * 10 + at[1] - '0';
}

/* The result is spelled as PostgreSQL prints it, like the times of every other source. */
static bool read_time(const char *text, enum column_form form, struct arena *arena, struct value *value)
{
    const char *whole = form == FORM_DATE          ? arena_format(arena, "%s 00:00:00", text)
                        : form == FORM_TIME_OF_DAY ? arena_format(arena, "2000-01-01 %s", text)
                                                   : text;
    size_t length = DATE_LENGTH + 1 + CLOCK_LENGTH;
    if (strlen(whole) < length) {
        return false;
    }
    const char *fraction = whole + length;
    length += strspn(fraction, "." DIGITS);
    struct datetime moment;
    int64_t offset = 0;
    if (!datetime_parse(whole, length, &moment) || !moment.has_date || !datetime_has_real_date(&moment) ||
        moment.fraction_digits > TIME_SCALE ||
        !(form == FORM_INSTANT ? read_zone(whole + length, arena, &offset) : whole[length] == '\0')) {
        return false;
    }
    struct tm parts = {.tm_year = moment.year - 1900,
                       .tm_mon = moment.month - 1,
                       .tm_mday = moment.day,
                       .tm_hour = moment.hour,
                       .tm_min = two_digits(fraction - sizeof "00:00" + 1),
                       .tm_sec = two_digits(fraction - 2)};
    if (parts.tm_hour > 23 || parts.tm_min > 59 || parts.tm_sec > 59) {
        return false;
    }
    parts.tm_sec -= (int)offset;
    (void)timegm(&parts);
    int year = parts.tm_year + 1900;
    const char *spelled =
        arena_format(arena, "%04d-%02d-%02d %02d:%02d:%02d%.*s%s", year, parts.tm_mon + 1, parts.tm_mday, parts.tm_hour,
                     parts.tm_min, parts.tm_sec, moment.fraction_digits + (moment.fraction_digits > 0), fraction,
                     form == FORM_INSTANT ? "+00" : "");
    *value = form == FORM_DATE ? value_bytes(VALUE_TEXT, spelled, DATE_LENGTH)
                               : value_text(spelled + (form == FORM_TIME_OF_DAY ? DATE_LENGTH + 1 : 0));
    return year >= 1 && year <= 9999;
}

static const char *read_string(const json_t *json, const struct column *column, struct arena *arena,
                               struct value *value)
{
    static const char *const time_problems[] = {
        [FORM_DATE] = "it is not a date of the form 2026-01-31",
        [FORM_TIME_OF_DAY] = "it is not a time of the form 23:59:59.999999",
        [FORM_LOCAL_TIME] = "it is not a time of the form 2026-01-31 23:59:59.999999, without a zone",
        [FORM_INSTANT] = "it is not a time of the form 2026-01-31T23:59:59.999999+01:00, with a zone"};
    const char *text = json_string_value(json);
    size_t length = json_string_length(json);
    if (text == NULL) {
        return "it is not a string";
    }
    if (column->kind == KIND_BLOB) {
        return read_blob(text, length, arena, value);
    }
    if (column->kind == KIND_TIME) {
        return strlen(text) == length && read_time(text, column->form, arena, value) ? NULL
                                                                                     : time_problems[column->form];
    }
    *value = value_bytes(VALUE_TEXT, arena_copy(arena, text, length), length);
    return value_limits_check_length(value, column);
}

const char *feed_value_read(const json_t *json, struct cursor line, const struct column *column, struct arena *arena,
                            struct value *value)
{
    if (json_is_null(json)) {
        *value = NULL_VALUE;
        return column->not_null ? "it is null" : NULL;
    }
    switch (column->kind) {
    case KIND_INTEGER:
        return read_integer(json, line, value);
    case KIND_REAL:
        return read_real(json, column, value);
    case KIND_DECIMAL:
        return read_decimal(json, line, column, arena, value);
    case KIND_BOOLEAN:
        *value = value_integer(json_is_true(json));
        return json_is_boolean(json) ? NULL : "it is not true or false";
    default:
        return read_string(json, column, arena, value);
    }
}
