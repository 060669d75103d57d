#include "drivers/mysql/target/values.h"

#include <math.h>

#include "drivers/mysql/schema/types.h"
#include "drivers/mysql/target/escape.h"
#include "drivers/mysql/target/json_literal.h"
#include "model/value_limits.h"

static const char *validate_time(const struct value *value, const struct column *target)
{
    struct datetime moment;
    if (value->tag != VALUE_TEXT || !datetime_parse(value->bytes, value->length, &moment) ||
        moment.has_date == (target->form == FORM_DURATION)) {
        return "it is not a date or a time of that type";
    }
    if (moment.fraction_digits > target->scale || (target->form == FORM_DATE && moment.has_time)) {
        return "it would be rounded";
    }
    return NULL;
}

static const char *validate_text(const struct value *value, const struct mapped_column *column)
{
    const struct column *target = column->target;
    if (!value_has_bytes(value)) {
        return NULL;
    }
    if (value->tag == VALUE_BLOB) {
        return text_equal(column->source->charset, target->charset) && target->charset != NULL
                   ? NULL
                   : "it is not text of that character set";
    }
    if (column->source->charset == NULL && !text_is_utf8(value->bytes, value->length)) {
        return "it is not valid UTF-8";
    }
    if (target->form == FORM_PADDED && column->source->form != FORM_PADDED && value->length > 0 &&
        value->bytes[value->length - 1] == ' ') {
        return "the spaces at its end would be dropped";
    }
    return value_limits_check_length(value, target);
}

static const char *validate_number(const struct value *value, const struct mapped_column *column)
{
    enum {
        FIRST_YEAR = 1901,
        LAST_YEAR = 2155
    };
    if (value_has_bytes(value) && (value->tag == VALUE_BLOB || !mapped_column_carries_decimals(column))) {
        return "it is not a number";
    }
    if (value->tag == VALUE_REAL && !isfinite(value->real)) {
        return "it is not a finite number";
    }
    if (my_type_of(column->target) == MY_YEAR &&
        (value->tag != VALUE_INTEGER ||
         (value->integer != 0 && (value->integer < FIRST_YEAR || value->integer > LAST_YEAR)))) {
        return "it is out of range";
    }
    return value_limits_check_number(value, column->target);
}

const char *my_validate_value(const struct value *value, const struct mapped_column *column)
{
    const struct column *target = column->target;
    switch (target->kind) {
    case KIND_TIME:
        return validate_time(value, target);
    case KIND_TEXT:
    case KIND_OTHER:
        return validate_text(value, column);
    case KIND_BLOB:
        return !value_has_bytes(value)                                       ? "it is a number"
               : target->form == FORM_PADDED && value->length < target->size ? "it would be padded"
                                                                             : value_limits_check_length(value, target);
    default:
        return validate_number(value, column);
    }
}

/* The zones that datetime_parse takes are Z, +00 and +00:00. */
static bool may_have_zone(const struct value *time)
{
    return time->length > 0 && (time->bytes[time->length - 1] == 'Z' || memchr(time->bytes, '+', time->length) != NULL);
}

void my_add_field(struct buffer *out, const struct value *value, const struct column *column)
{
    struct datetime moment;
    if (!value_has_data(value)) {
        buffer_add_text(out, "\\N");
    } else if (value->tag == VALUE_REAL) {
        buffer_add_text(out, text_of_real(column->form == FORM_SINGLE ? (float)value->real : value->real).text);
    } else if (value->tag == VALUE_INTEGER && value->integer == 0 && my_type_of(column) == MY_YEAR) {
        buffer_add_text(out, "0000"); /* as text, 0 is the year 2000 */
    } else if (value->tag == VALUE_INTEGER) {
        buffer_add_text(
            out, (column->kind == KIND_TIME ? text_of_time(value->integer) : text_of_integer(value->integer)).text);
    } else {
        bool is_time =
            column->kind == KIND_TIME && may_have_zone(value) && datetime_parse(value->bytes, value->length, &moment);
        my_add_escaped(out, value->bytes, is_time ? moment.length : value->length);
    }
}

static bool is_plain_number(const struct value *value)
{
    for (size_t i = 0; i < value->length; i++) {
        if ((value->bytes[i] < '0' || value->bytes[i] > '9') && value->bytes[i] != '.' &&
            (i > 0 || value->bytes[i] != '-')) {
            return false;
        }
    }
    return value->length > 0;
}

/* A number in quotes, or with an exponent, would be compared as a double. */
void my_add_value(struct sql *sql, const struct value *value, const struct column *column)
{
    struct buffer *out = &sql->text;
    bool is_exact = column->kind == KIND_INTEGER || column->kind == KIND_DECIMAL;
    if (!value_has_data(value)) {
        buffer_add_text(out, "NULL");
    } else if ((value->tag == VALUE_INTEGER && (is_exact || column->kind == KIND_ANY)) ||
               (value->tag == VALUE_TEXT && is_exact && is_plain_number(value))) {
        my_add_field(out, value, column);
    } else if (value->tag == VALUE_BLOB && column->charset != NULL) {
        buffer_add_format(out, "_%s x'", column->charset);
        buffer_add_hex(out, value->bytes, value->length);
        buffer_add_byte(out, '\'');
    } else if (value->tag != VALUE_TEXT || !my_is_json(column) ||
               !json_add_constructor(cursor_over(value->bytes, value->length), out)) {
        buffer_add_text(out, is_exact                                                ? "CAST('"
                             : value->tag == VALUE_BLOB || column->kind == KIND_BLOB ? "_binary'"
                                                                                     : "'");
        my_add_field(out, value, column);
        buffer_add_byte(out, '\'');
        if (is_exact) {
            sql_add(sql, " AS DECIMAL(%d,%d))", MOST_DIGITS, column->scale);
        }
    }
}
