#include "drivers/mysql/types.h"

#include <inttypes.h>
#include <math.h>
#include <xxhash.h>

#include "drivers/mysql/charset.h"
#include "drivers/mysql/json.h"
#include "drivers/mysql/statement.h"
#include "model/fit.h"

enum {
    MOST_DIGITS = 65,
    MOST_FRACTION_DIGITS = 30,
    LONGEST_VARCHAR = 255, /* longer ones would soon use up a row's room */
    CHARACTER_BYTES = 4
};

static const struct known_type {
    const char *name; /* or its ending, if it starts with a star */
    enum my_type type;
    enum column_kind kind;
    enum column_form form;
    int bits;
    const char *staged; /* NULL for a type that is staged as it is declared */
} known_types[] = {
    {"tinyint", MY_INTEGER, KIND_INTEGER, FORM_PLAIN, 8, NULL},
    {"smallint", MY_INTEGER, KIND_INTEGER, FORM_PLAIN, 16, NULL},
    {"mediumint", MY_INTEGER, KIND_INTEGER, FORM_PLAIN, 24, NULL},
    {"int", MY_INTEGER, KIND_INTEGER, FORM_PLAIN, 32, NULL},
    {"bigint", MY_INTEGER, KIND_INTEGER, FORM_PLAIN, 64, NULL},
    {"bit", MY_BIT, KIND_INTEGER, FORM_PLAIN, 0, "bigint unsigned"},
    {"year", MY_YEAR, KIND_INTEGER, FORM_PLAIN, 16, "smallint"},
    {"decimal", MY_DECIMAL, KIND_DECIMAL, FORM_PLAIN, 0, NULL},
    {"float", MY_FLOAT, KIND_REAL, FORM_SINGLE, 0, "double"},
    {"double", MY_DOUBLE, KIND_REAL, FORM_PLAIN, 0, "double"},
    {"date", MY_DATE, KIND_TIME, FORM_DATE, 0, NULL},
    {"time", MY_TIME, KIND_TIME, FORM_DURATION, 0, NULL},
    {"datetime", MY_DATETIME, KIND_TIME, FORM_LOCAL_TIME, 0, NULL},
    {"timestamp", MY_TIMESTAMP, KIND_TIME, FORM_INSTANT, 0, NULL},
    {"char", MY_CHAR, KIND_TEXT, FORM_PADDED, 0, "longtext"},
    {"varchar", MY_VARCHAR, KIND_TEXT, FORM_PLAIN, 0, "longtext"},
    {"*text", MY_TEXT, KIND_TEXT, FORM_PLAIN, 0, "longtext"},
    {"binary", MY_CHAR, KIND_BLOB, FORM_PADDED, 0, "longblob"},
    {"varbinary", MY_VARCHAR, KIND_BLOB, FORM_PLAIN, 0, "longblob"},
    {"*blob", MY_TEXT, KIND_BLOB, FORM_PLAIN, 0, "longblob"},
    {"enum", MY_ENUM, KIND_TEXT, FORM_LABELS, 0, "longtext"},
    {"set", MY_SET, KIND_TEXT, FORM_LABELS, 0, "longtext"},
    {"json", MY_JSON, KIND_OTHER, FORM_JSON, 0, "longtext"},
    {"geometry", MY_GEOMETRY, KIND_BLOB, FORM_PLAIN, 0, "longblob"},
    {"*point", MY_GEOMETRY, KIND_BLOB, FORM_PLAIN, 0, "longblob"},
    {"*linestring", MY_GEOMETRY, KIND_BLOB, FORM_PLAIN, 0, "longblob"},
    {"*polygon", MY_GEOMETRY, KIND_BLOB, FORM_PLAIN, 0, "longblob"},
    {"*collection", MY_GEOMETRY, KIND_BLOB, FORM_PLAIN, 0, "longblob"},
    {"vector", MY_VECTOR, KIND_BLOB, FORM_PLAIN, 0, "longblob"},
    {"uuid", MY_UUID, KIND_OTHER, FORM_UUID, 0, "varchar(36)"},
    {"inet4", MY_INET4, KIND_OTHER, FORM_PLAIN, 0, "varchar(15)"},
    {"inet6", MY_INET6, KIND_OTHER, FORM_PLAIN, 0, "varchar(45)"},
    {"*", MY_UNKNOWN, KIND_OTHER, FORM_PLAIN, 0, "longtext"},
};

static bool ends_with(const char *text, const char *ending)
{
    return strlen(text) >= strlen(ending) && text_equal(text + strlen(text) - strlen(ending), ending);
}

bool my_collation_is_exact(const char *collation)
{
    return collation == NULL || text_equal(collation, "binary") || ends_with(collation, "_nopad_bin") ||
           ends_with(collation, "_0900_bin");
}

static void describe_size(const struct my_declaration *declared, const struct known_type *known, struct column *column)
{
    column->bounded = known->type != MY_TEXT && (column->kind != KIND_BLOB || known->type <= MY_VARCHAR) &&
                      column->kind != KIND_OTHER && column->kind != KIND_REAL && column->form != FORM_LABELS;
    column->size = known->bits > 0                                          ? known->bits
                   : column->kind == KIND_TEXT || column->kind == KIND_BLOB ? declared->length
                                                                            : declared->precision;
    column->scale = (int)declared->scale;
    column->is_unsigned =
        known->type == MY_BIT || (known->type <= MY_DOUBLE && strstr(declared->column_type, "unsigned") != NULL);
    column->rounds = column->kind == KIND_REAL && strchr(declared->column_type, ',') != NULL;
    if (column->kind == KIND_INTEGER && column->is_unsigned && column->size == 64) {
        column->kind = KIND_DECIMAL;
        column->form = FORM_WHOLE;
        column->size = 20;
    }
}

void my_describe_type(const struct my_declaration *declared, struct arena *arena, struct column *column)
{
    const struct known_type *known = known_types;
    while (known->name[0] == '*' ? !ends_with(declared->data_type, known->name + 1)
                                 : !text_equal(declared->data_type, known->name)) {
        known++;
    }
    bool has_charset =
        known->kind == KIND_TEXT && declared->charset != NULL && !text_equal(declared->charset, "binary");
    column->kind = known->kind == KIND_TEXT && !has_charset ? KIND_BLOB : known->kind;
    column->form = known->form;
    column->charset = has_charset ? declared->charset : NULL;
    column->collation = has_charset ? declared->collation : NULL;
    /* A CHAR has no spaces at its end that a collation could ignore. */
    column->loose_equality =
        !my_collation_is_exact(column->collation) && !(known->type == MY_CHAR && ends_with(column->collation, "_bin"));
    column->type = has_charset ? arena_format(arena, "%s COLLATE %s", declared->column_type, declared->collation)
                               : declared->column_type;
    column->type_id = known->type | (has_charset ? XXH32(declared->charset, strlen(declared->charset), 0) << 8 : 0);
    column->built_in = true;
    column->binary_safe = true;
    describe_size(declared, known, column);
    column->staged_type = has_charset ? arena_format(arena, "%s CHARACTER SET %s COLLATE %s", known->staged,
                                                     declared->charset, declared->collation)
                                      : NULL;
    column->base_type = has_charset ? arena_format(arena, "%s CHARACTER SET %s", known->staged, declared->charset)
                        : known->kind == KIND_TEXT    ? "longblob"
                        : known->staged != NULL       ? known->staged
                        : known->type == MY_TIMESTAMP ? arena_format(arena, "datetime(%d)", column->scale)
                                                      : declared->column_type;
}

bool my_depends_on_zone(const struct table *table, const struct column *column)
{
    if (column->expression == NULL) {
        return false;
    }
    struct cursor expression = cursor_over(column->expression, strlen(column->expression));
    bool depends = my_type_of(column) == MY_TIMESTAMP || statement_mentions(expression, "from_unixtime") ||
                   statement_mentions(expression, "unix_timestamp");
    for (size_t i = 0; i < table->column_count; i++) {
        depends |=
            my_type_of(&table->columns[i]) == MY_TIMESTAMP && statement_mentions(expression, table->columns[i].name);
    }
    return depends;
}

struct value my_whole_value(uint64_t number, struct arena *arena)
{
    if (number <= INT64_MAX) {
        return value_integer((int64_t)number);
    }
    const char *digits = arena_format(arena, "%" PRIu64, number);
    return value_bytes(VALUE_TEXT, digits, strlen(digits));
}

static const char *number_type_for(const struct column *source, struct arena *arena)
{
    int64_t bits = source->bounded ? source->size + source->is_unsigned : 64;
    switch (source->kind) {
    case KIND_BOOLEAN:
        return "boolean";
    case KIND_INTEGER:
        return bits <= 16 ? "smallint" : bits <= 32 ? "int" : "bigint";
    case KIND_REAL:
        return source->form == FORM_SINGLE ? "float" : "double";
    case KIND_DECIMAL:
        if (source->form == FORM_WHOLE) {
            return "bigint unsigned";
        }
        if (source->bounded && (source->size > MOST_DIGITS || source->scale > MOST_FRACTION_DIGITS)) {
            return NULL;
        }
        return arena_format(arena, "decimal(%d,%d)", source->bounded ? (int)source->size : MOST_DIGITS,
                            source->bounded ? source->scale : MOST_FRACTION_DIGITS);
    default:
        return NULL;
    }
}

const char *my_type_for(const struct column *source, bool same_engine, bool is_key, int64_t room, struct arena *arena)
{
    const char *number = number_type_for(source, arena);
    if (number != NULL) {
        return number;
    }
    if (source->form == FORM_DATE || source->form == FORM_UUID) {
        return source->form == FORM_DATE ? "date" : "varchar(36)";
    }
    /* TIMESTAMP ends in 2038, and other engines' durations have days and months. */
    bool is_datetime = source->form == FORM_LOCAL_TIME || source->form == FORM_INSTANT;
    if (is_datetime || source->form == FORM_TIME_OF_DAY || (source->form == FORM_DURATION && same_engine)) {
        return arena_format(arena, "%s(%d)", is_datetime ? "datetime" : "time", source->scale);
    }
    bool is_bytes = source->kind == KIND_BLOB;
    int64_t most = is_bytes ? room : room / CHARACTER_BYTES;
    int64_t length = source->bounded && (is_bytes || source->kind == KIND_TEXT) ? source->size : INT64_MAX;
    if (!is_key && (length > LONGEST_VARCHAR || length > most)) {
        return is_bytes ? "longblob" : "longtext";
    }
    return arena_format(arena, "%s(%d)", is_bytes ? "varbinary" : "varchar", (int)(length < most ? length : most));
}

/* What depends on the value is left to my_objection. These types would respell even values that they can hold. */
bool my_alters_values(const struct column *target, const struct column *source, bool same_engine)
{
    enum my_type type = my_type_of(target);
    if (same_engine && text_equal(target->type, source->type)) {
        return false;
    }
    if (type == MY_ENUM || type == MY_SET || type >= MY_JSON || type == MY_UNKNOWN) {
        return !(same_engine && type == my_type_of(source)) && !(type == MY_UUID && source->form == FORM_UUID);
    }
    return target->rounds || (target->kind == KIND_REAL && source->kind == KIND_DECIMAL && source->bounded);
}

static const char *objection_to_time(const struct value *value, const struct column *target)
{
    struct moment moment;
    if (value->tag != VALUE_TEXT || !moment_parse(value->bytes, value->length, &moment) ||
        moment.has_date == (target->form == FORM_DURATION)) {
        return "it is not a date or a time of that type";
    }
    if (moment.fraction_digits > target->scale || (target->form == FORM_DATE && moment.has_time)) {
        return "it would be rounded";
    }
    return NULL;
}

static const char *objection_to_text(const struct value *value, const struct mapped_column *column)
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
    if (target->form == FORM_JSON && !json_numbers_survive(cursor_over(value->bytes, value->length))) {
        return "a decimal in it would be rounded";
    }
    if (target->form == FORM_PADDED && column->source->form != FORM_PADDED && value->length > 0 &&
        value->bytes[value->length - 1] == ' ') {
        return "the spaces at its end would be dropped";
    }
    return fit_length(value, target);
}

static const char *objection_to_number(const struct value *value, const struct mapped_column *column)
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
    return fit_number(value, column->target);
}

const char *my_objection(const struct value *value, const struct mapped_column *column)
{
    const struct column *target = column->target;
    switch (target->kind) {
    case KIND_TIME:
        return objection_to_time(value, target);
    case KIND_TEXT:
    case KIND_OTHER:
        return objection_to_text(value, column);
    case KIND_BLOB:
        return !value_has_bytes(value)                                       ? "it is a number"
               : target->form == FORM_PADDED && value->length < target->size ? "it would be padded"
                                                                             : fit_length(value, target);
    default:
        return objection_to_number(value, column);
    }
}

/* The same escapes serve in a string and in LOAD DATA. */
static void add_escaped(struct buffer *out, const char *bytes, size_t length)
{
    static const char escapes[256] = {['\\'] = '\\', ['\''] = '\'', ['\n'] = 'n', ['\t'] = 't', [0] = '0'};
    for (size_t start = 0, end = 0; start < length; start = end + 1) {
        for (end = start; end < length && escapes[(unsigned char)bytes[end]] == 0; end++) {
        }
        buffer_add(out, bytes + start, end - start);
        if (end < length) {
            buffer_add(out, (char[]){'\\', escapes[(unsigned char)bytes[end]]}, 2);
        }
    }
}

void my_add_field(struct buffer *out, const struct value *value, const struct column *column)
{
    struct moment moment;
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
        bool is_time = column->kind == KIND_TIME && moment_parse(value->bytes, value->length, &moment);
        add_escaped(out, value->bytes, is_time ? moment.length : value->length);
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
    } else {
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
