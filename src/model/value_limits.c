#include "model/value_limits.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

static bool take(struct cursor *in, char wanted)
{
    return in->remaining > 0 && *in->at == wanted && cursor_bytes(in, 1) != NULL;
}

static size_t count_digits(const struct cursor *in)
{
    size_t count = 0;
    while (count < in->remaining && isdigit((unsigned char)in->at[count])) {
        count++;
    }
    return count;
}

static int take_number(struct cursor *in, size_t fewest, size_t most)
{
    int number = 0;
    size_t digits = 0;
    for (; digits <= most && digits < in->remaining && in->at[digits] >= '0' && in->at[digits] <= '9'; digits++) {
        number = number * 10 + (in->at[digits] - '0');
    }
    cursor_bytes(in, digits);
    if (digits < fewest || digits > most) {
        cursor_spoil(in);
    }
    return number;
}

static int take_next_part(struct cursor *in, char separator)
{
    if (!take(in, separator)) {
        cursor_spoil(in);
    }
    return take_number(in, 2, 2);
}

/* Returns how many digits there are before the trailing zeros. */
static int take_fraction(struct cursor *in)
{
    size_t digits = take(in, '.') ? count_digits(in) : 0;
    const char *fraction = cursor_bytes(in, digits);
    while (digits > 0 && fraction[digits - 1] == '0') {
        digits--;
    }
    return (int)digits;
}

bool datetime_parse(const char *text, size_t length, struct datetime *datetime)
{
    struct cursor in = cursor_over(text, length);
    *datetime = (struct datetime){.has_date = length > 4 && text[4] == '-'};
    if (datetime->has_date) {
        datetime->year = take_number(&in, 4, 4);
        datetime->month = take_next_part(&in, '-');
        datetime->day = take_next_part(&in, '-');
    }
    datetime->has_time = !datetime->has_date || take(&in, ' ') || take(&in, 'T');
    if (datetime->has_time) {
        datetime->negative = !datetime->has_date && take(&in, '-');
        datetime->hour = take_number(&in, 2, datetime->has_date ? 2 : 6);
        take_next_part(&in, ':');
        take_next_part(&in, ':');
        datetime->fraction_digits = take_fraction(&in);
    }
    datetime->length = length - in.remaining;
    bool may_have_zone = datetime->has_date && datetime->has_time;
    return !in.overrun &&
           (in.remaining == 0 || (may_have_zone && in.remaining == 1 && *in.at == 'Z') ||
            (may_have_zone && (in.remaining == 3 || in.remaining == 6) && memcmp(in.at, "+00:00", in.remaining) == 0));
}

bool datetime_has_real_date(const struct datetime *datetime)
{
    static const int days[] = {0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool leap = datetime->year % 4 == 0 && (datetime->year % 100 != 0 || datetime->year % 400 == 0);
    return datetime->year > 0 && datetime->month <= 12 && datetime->day > 0 &&
           datetime->day <= days[datetime->month] + (leap && datetime->month == 2);
}

static const char *check_integer(int64_t number, const struct column *column)
{
    if (column->is_unsigned && number < 0) {
        return "it is negative";
    }
    int64_t bits = column->size - !column->is_unsigned;
    return column->bounded && bits < 63 && (number < 0 ? ~number : number) >> bits != 0 ? "it is out of range" : NULL;
}

static const char *check_decimal(const char *text, size_t length, const struct column *column)
{
    struct cursor in = cursor_over(text, length);
    bool negative = take(&in, '-');
    while (take(&in, '0')) {
    }
    int64_t whole = (int64_t)count_digits(&in);
    cursor_bytes(&in, (size_t)whole);
    int64_t fraction = take_fraction(&in);
    if (take(&in, 'e')) {
        int sign = take(&in, '+') || !take(&in, '-') ? 1 : -1;
        int exponent = sign * take_number(&in, 1, 3);
        whole += exponent;
        fraction -= exponent;
    }
    if (in.overrun || in.remaining > 0 || length == 0) {
        return "it is not a finite number";
    }
    if (negative && column->is_unsigned) {
        return "it is negative";
    }
    return fraction > column->scale               ? "it would be rounded"
           : whole > column->size - column->scale ? "it is out of range"
                                                  : NULL;
}

static const char *check_real(const struct value *value, const struct column *column)
{
    enum {
        DOUBLE_BITS = 53,
        SINGLE_BITS = 24
    };
    bool single = column->form == FORM_SINGLE;
    if (value->tag == VALUE_INTEGER) {
        int64_t most = INT64_C(1) << (single ? SINGLE_BITS : DOUBLE_BITS);
        return value->integer > most || value->integer < -most ? "it would be rounded" : NULL;
    }
    float nearest = (float)value->real;
    return single && isfinite(value->real) && nearest != value->real && real_of_single(nearest) != value->real
               ? "it would be rounded"
               : NULL;
}

const char *value_limits_check_number(const struct value *value, const struct column *column)
{
    int64_t integer = value->integer;
    if (column->kind == KIND_REAL) {
        return value_has_bytes(value) ? "it is text, not a number" : check_real(value, column);
    }
    if (column->kind != KIND_DECIMAL) {
        return value->tag == VALUE_INTEGER ||
                       (value->tag == VALUE_TEXT && text_parse_integer(value->bytes, value->length, &integer))
                   ? check_integer(integer, column)
                   : "it is not an integer of that size";
    }
    if (!column->bounded) {
        return NULL;
    }
    if (value_has_bytes(value)) {
        return check_decimal(value->bytes, value->length, column);
    }
    struct short_text digits = value->tag == VALUE_REAL ? text_of_real(value->real) : text_of_integer(integer);
    return check_decimal(digits.text, strlen(digits.text), column);
}

const char *value_limits_check_length(const struct value *value, const struct column *column)
{
    if (!column->bounded || !value_has_bytes(value) || value->length <= column->size) {
        return NULL;
    }
    int64_t length = value->length;
    for (size_t i = 0; column->kind == KIND_TEXT && i < value->length; i++) {
        length -= ((unsigned char)value->bytes[i] & 0xc0) == 0x80;
    }
    return length > column->size ? "it is too long" : NULL;
}

const char *value_limits_check_fraction(const struct value *value, const struct column *column)
{
    const char *point = memrchr(value->bytes, '.', value->length);
    struct cursor in = cursor_over(point, point != NULL ? (size_t)(value->bytes + value->length - point) : 0);
    return point != NULL && take_fraction(&in) > column->scale ? "it would be rounded" : NULL;
}

bool value_limits_keep_digits(const struct column *target, const struct column *source)
{
    if (target->kind == KIND_REAL) {
        return source->form == FORM_SINGLE;
    }
    bool comparable = target->kind == KIND_DECIMAL
                          ? source->kind == KIND_DECIMAL || source->kind == KIND_INTEGER
                          : target->kind == KIND_TIME && target->form != FORM_PLAIN && target->form == source->form;
    return comparable && target->bounded && source->bounded && source->scale <= target->scale;
}

double real_of_single(float single)
{
    enum {
        ENOUGH_DIGITS = 9
    };
    for (int digits = 6; digits <= ENOUGH_DIGITS; digits++) {
        char text[32];
        (void)snprintf(text, sizeof text, "%.*g", digits, single);
        double real = strtod(text, NULL);
        if ((float)real == single && strtof(text, NULL) == single) {
            return real;
        }
    }
    return single;
}
