#include "drivers/postgresql/schema/types.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"
#include "db/sqlstate.h"
#include "drivers/postgresql/schema/money.h"
#include "model/value_limits.h"

enum {
    LARGEST_BLOB = 500 << 20
}; /* as hexadecimal digits it must fit in a message of 1 GB */

enum rounding {
    EXACT,
    ROUNDS_WITH_MODIFIER,
    ROUNDS
};

/* All of these have a wire format that is the same on every server and embeds no OID. */
static const struct known_type {
    uint32_t id;
    enum column_kind kind;
    enum rounding rounding;
    enum column_form form;
    int bits;
} known_types[] = {
    {16, KIND_BOOLEAN, EXACT, FORM_PLAIN, 0},
    {17, KIND_BLOB, EXACT, FORM_PLAIN, 0},
    {20, KIND_INTEGER, EXACT, FORM_PLAIN, 64}, /* bigint */
    {21, KIND_INTEGER, EXACT, FORM_PLAIN, 16}, /* smallint */
    {23, KIND_INTEGER, EXACT, FORM_PLAIN, 32},
    {PG_TEXT_TYPE, KIND_TEXT, EXACT, FORM_PLAIN, 0},
    {26, KIND_INTEGER, EXACT, FORM_PLAIN, 0}, /* oid */
    {114, KIND_OTHER, EXACT, FORM_JSON, 0},   /* json */
    {650, KIND_OTHER, EXACT, FORM_PLAIN, 0},  /* cidr */
    {700, KIND_REAL, ROUNDS, FORM_SINGLE, 0},
    {701, KIND_REAL, EXACT, FORM_PLAIN, 0},
    {PG_MONEY_TYPE, KIND_OTHER, ROUNDS, FORM_PLAIN, 0},
    {869, KIND_OTHER, EXACT, FORM_PLAIN, 0},                 /* inet */
    {1042, KIND_TEXT, ROUNDS_WITH_MODIFIER, FORM_PADDED, 0}, /* character */
    {PG_VARCHAR_TYPE, KIND_TEXT, EXACT, FORM_PLAIN, 0},
    {1082, KIND_TIME, ROUNDS, FORM_DATE, 0},                      /* date */
    {1083, KIND_TIME, ROUNDS_WITH_MODIFIER, FORM_TIME_OF_DAY, 0}, /* time */
    {1114, KIND_TIME, ROUNDS_WITH_MODIFIER, FORM_LOCAL_TIME, 0},  /* timestamp */
    {1184, KIND_TIME, ROUNDS_WITH_MODIFIER, FORM_INSTANT, 0},     /* timestamptz */
    {1186, KIND_TIME, ROUNDS_WITH_MODIFIER, FORM_DURATION, 0},    /* interval */
    {1266, KIND_TIME, ROUNDS_WITH_MODIFIER, FORM_PLAIN, 0},       /* timetz */
    {1700, KIND_DECIMAL, ROUNDS_WITH_MODIFIER, FORM_PLAIN, 0},
    {2950, KIND_OTHER, EXACT, FORM_UUID, 0}, /* uuid */
    {3802, KIND_OTHER, EXACT, FORM_JSON, 0}, /* jsonb */
};

static const struct known_type *find_type(uint32_t id)
{
    for (size_t i = 0; i < COUNT_OF(known_types); i++) {
        if (known_types[i].id == id) {
            return &known_types[i];
        }
    }
    return NULL;
}

enum column_kind pg_kind_of(uint32_t type_id)
{
    const struct known_type *type = find_type(type_id);
    return type != NULL ? type->kind : KIND_OTHER;
}

void pg_describe_type(struct column *column, int64_t modifier)
{
    enum {
        HEADER = 4,
        FULL_SCALE = 6,
        WHOLE_INTERVAL = 0x7fff
    };
    const struct known_type *type = find_type(column->type_id);
    column->kind = pg_kind_of(column->type_id);
    column->built_in = column->type_id < PG_FIRST_USER_OID;
    column->binary_safe = type != NULL;
    column->rounds =
        type == NULL ? modifier >= 0 : type->rounding == ROUNDS || (type->rounding != EXACT && modifier >= 0);
    column->form = type != NULL ? type->form : FORM_PLAIN;
    if (type != NULL && type->bits > 0) {
        column->bounded = true;
        column->size = type->bits;
    } else if (column->kind == KIND_TIME) {
        column->bounded = modifier < 0 || column->form != FORM_DURATION || modifier >> 16 == WHOLE_INTERVAL;
        column->scale = column->form == FORM_DATE ? 0 : modifier < 0 ? FULL_SCALE : (int)(modifier & 0xffff);
    } else if (column->kind == KIND_TEXT && modifier >= 0) {
        column->bounded = true;
        column->size = modifier - HEADER;
    } else if (column->kind == KIND_DECIMAL && modifier >= 0) {
        column->size = (modifier - HEADER) >> 16;
        column->scale = (int)((modifier - HEADER) & 0xffff);
        column->bounded = column->scale <= column->size; /* a negative scale reads as a large one */
    }
}

/* NULL if no type is narrower than the one for the kind. */
static const char *narrow_type_for(const struct column *source, struct arena *arena)
{
    static const char *const by_form[] = {[FORM_SINGLE] = "real",
                                          [FORM_DATE] = "date",
                                          [FORM_TIME_OF_DAY] = "time",
                                          [FORM_DURATION] = "interval",
                                          [FORM_LOCAL_TIME] = "timestamp",
                                          [FORM_INSTANT] = "timestamptz",
                                          [FORM_JSON] = "json",
                                          [FORM_UUID] = "uuid"};
    if (by_form[source->form] != NULL || !source->bounded) {
        return by_form[source->form];
    }
    int64_t bits = source->size + source->is_unsigned;
    switch (source->kind) {
    case KIND_INTEGER:
        return bits <= 16 ? "smallint" : bits <= 32 ? "integer" : NULL;
    case KIND_DECIMAL:
        return arena_format(arena, "numeric(%d,%d)", (int)source->size, source->scale);
    case KIND_TEXT:
        return source->size > 0 ? arena_format(arena, "varchar(%d)", (int)source->size) : NULL;
    default:
        return NULL;
    }
}

const char *pg_type_for(const struct column *source, struct arena *arena)
{
    static const char *const by_kind[] = PG_TYPES_BY_KIND;
    const char *type = narrow_type_for(source, arena);
    return type != NULL ? type : by_kind[source->kind];
}

struct value pg_value_from_text(enum column_kind kind, const char *text, size_t length, struct arena *arena)
{
    int64_t integer;
    char number[40] = "";
    if (kind == KIND_INTEGER && text_parse_integer(text, length, &integer)) {
        return value_integer(integer);
    }
    if (kind == KIND_BOOLEAN && length == 1) {
        return value_integer(text[0] == 't');
    }
    if (kind == KIND_REAL && length < sizeof number) {
        return value_real(strtod(memcpy(number, text, length), NULL));
    }
    if (kind == KIND_BLOB && length >= 2) {
        return value_from_hex(text + 2, length - 2, arena);
    }
    return value_bytes(VALUE_TEXT, text, length);
}

struct value pg_to_model(const struct column *column, const char *text, size_t length, struct arena *arena)
{
    return pg_money_is_local(column) ? pg_money_to_numbers(column, text, length, arena)
                                     : pg_value_from_text(column->kind, text, length, arena);
}

struct value pg_value_to_text(const struct value *value, enum column_kind kind, struct buffer *scratch)
{
    if (value->tag == VALUE_TEXT && kind != KIND_BLOB) {
        return *value;
    }
    scratch->length = 0;
    if (value_has_bytes(value)) {
        buffer_add_text(scratch, "\\x");
        buffer_add_hex(scratch, value->bytes, value->length);
    } else if (value->tag == VALUE_INTEGER) {
        buffer_add_text(scratch, text_of_integer(value->integer).text);
    } else if (isfinite(value->real)) {
        buffer_add_text(scratch, text_of_real(value->real).text);
    } else {
        buffer_add_text(scratch, isnan(value->real) ? "NaN" : value->real < 0 ? "-Infinity" : "Infinity");
    }
    return value_bytes(VALUE_TEXT, scratch->bytes, scratch->length);
}

struct value pg_encode(struct value value, enum column_kind kind, enum encoding encoding, struct arena *arena)
{
    if (encoding == ENCODING_ENGINE_BINARY && value.tag == VALUE_INTEGER) {
        uint64_t wire = htobe64((uint64_t)(value.integer - (kind == KIND_TIME ? PG_EPOCH : 0)));
        return value_bytes(VALUE_BLOB, memcpy(arena_take(arena, sizeof wire), &wire, sizeof wire), sizeof wire);
    }
    if (encoding == ENCODING_ENGINE_BINARY || !value_has_data(&value)) {
        return value;
    }
    if (kind == KIND_TIME) {
        return value_text(arena_text(arena, text_of_time(value.integer).text));
    }
    SCOPED(buffer_free) struct buffer scratch = {0};
    value = pg_value_to_text(&value, kind, &scratch);
    value.bytes = arena_copy(arena, value.bytes, value.length);
    return value;
}

/* In the binary encoding an integer is big-endian. So are a date's days and a time's microseconds since the epoch. */
struct value pg_decode_bound(struct value bound, const struct column *column, enum encoding encoding,
                             struct arena *arena)
{
    if (encoding != ENCODING_ENGINE_BINARY || column->kind == KIND_TEXT || column->wire_format == WIRE_LABEL) {
        return pg_value_from_text(column->kind, bound.bytes, bound.length, arena);
    }
    uint64_t bits = (signed char)bound.bytes[0] < 0 ? UINT64_MAX : 0;
    for (size_t i = 0; i < bound.length; i++) {
        bits = bits << 8 | (unsigned char)bound.bytes[i];
    }
    if (column->kind != KIND_TIME) {
        return value_integer((int64_t)bits);
    }
    int64_t unit = column->form == FORM_DATE ? INT64_C(86400000000) : 1;
    const struct short_text time = text_of_time((int64_t)bits * unit + PG_EPOCH);
    /* strftime leaves a year before 1000 short, and the server would read that as a recent one. */
    return value_text(arena_format(arena, "%.*s%s", 4 - (int)strcspn(time.text, "-"), "000", time.text));
}

/* The server would turn such a word into the time at which it reads the value. */
static bool is_relative_time(const struct value *value)
{
    static const char *const words[] = {"now", "today", "tomorrow", "yesterday"};
    bool found = false;
    for (size_t start = 0; start < value->length; start++) {
        for (size_t i = 0; value->bytes[start] > '9' && i < COUNT_OF(words); i++) {
            found |= value->length - start >= strlen(words[i]) &&
                     strncasecmp(value->bytes + start, words[i], strlen(words[i])) == 0;
        }
    }
    return found;
}

static const char *validate_time(const struct value *value, const struct column *target)
{
    struct datetime moment;
    if (!datetime_parse(value->bytes, value->length, &moment)) {
        return is_relative_time(value) ? "it would be read as a time near the present"
                                       : value_limits_check_fraction(value, target);
    }
    return moment.has_date && !datetime_has_real_date(&moment) ? "the calendar has no such day"
           : moment.fraction_digits > target->scale            ? "it would be rounded"
                                                               : NULL;
}

/* These types silently truncate text, or wrap a number around. */
static const char *validate_system_type(const struct value *value, const struct column *target)
{
    enum {
        CHAR_TYPE = 18,
        NAME_TYPE = 19,
        OID_TYPE = 26,
        LONGEST_NAME = 63
    };
    bool is_number = !value_has_bytes(value);
    switch (target->type_id) {
    case CHAR_TYPE:
        return is_number ? "it is a number" : value->length > 1 ? "it is too long" : NULL;
    case NAME_TYPE:
        return !is_number && value->length > LONGEST_NAME ? "it is too long" : NULL;
    case OID_TYPE:
        return value->tag == VALUE_INTEGER && value->integer < 0 ? "it is negative" : NULL;
    default:
        return NULL;
    }
}

static const char *validate_text(const struct value *value, const struct mapped_column *column)
{
    const struct column *target = column->target;
    if (memchr(value->bytes, 0, value->length) != NULL) {
        return "PostgreSQL's text cannot hold a NUL character";
    }
    if (!text_is_utf8(value->bytes, value->length)) {
        return "it is not valid UTF-8";
    }
    switch (target->kind) {
    case KIND_TEXT:
        return value_limits_check_length(value, target);
    case KIND_TIME:
        return validate_time(value, target);
    case KIND_OTHER:
        return NULL;
    default:
        /* Only the source's own decimals come as text. */
        return mapped_column_carries_decimals(column) && (column->source->bounded || column->is_to_master) &&
                       target->kind != KIND_BOOLEAN
                   ? value_limits_check_number(value, target)
                   : "it is text, not a number";
    }
}

const char *pg_validate_value(const struct value *value, const struct mapped_column *column)
{
    enum column_kind kind = column->target->kind;
    const char *reason = validate_system_type(value, column->target);
    if (reason != NULL) {
        return reason;
    }
    if (value_has_bytes(value) && kind == KIND_BLOB) {
        return value->length > LARGEST_BLOB ? "it is over 500 MB, the most that PostgreSQL takes as text" : NULL;
    }
    if (value_has_bytes(value)) {
        return value->tag == VALUE_TEXT          ? validate_text(value, column)
               : column->source->charset != NULL ? "it cannot be converted to Unicode"
                                                 : "it is a blob";
    }
    switch (kind) {
    case KIND_BOOLEAN:
        return value->tag == VALUE_INTEGER && (value->integer == 0 || value->integer == 1) ? NULL
                                                                                           : "it is neither 0 nor 1";
    case KIND_INTEGER:
    case KIND_REAL:
    case KIND_DECIMAL:
        return value_limits_check_number(value, column->target);
    default:
        return kind == KIND_BLOB || kind == KIND_TIME ? "it is a number" : NULL;
    }
}

void pg_add_value(struct sql *sql, const struct value *value, const struct column *column)
{
    SCOPED(buffer_free) struct buffer scratch = {0};
    SCOPED(arena_free) struct arena arena = {0};
    struct value text = value_has_data(value) ? pg_value_to_text(value, column->kind, &scratch) : NULL_VALUE;
    sql_add(sql, "%S", value_has_data(&text) ? arena_copy(&arena, text.bytes, text.length) : NULL);
}

/* Text has the same bytes in every encoding. The server would drop the spaces that do not fit in a varchar. */
bool pg_check_row(const struct mapping *mapping, const struct value *row, struct error *err)
{
    bool is_model = mapping->encoding == ENCODING_MODEL;
    for (size_t i = 0; i < mapping->column_count; i++) {
        const struct mapped_column *column = &mapping->columns[i];
        const struct value *value = &row[column->index];
        const char *reason = !value_has_data(value) ? NULL
                             : is_model             ? pg_validate_value(value, column)
                             : column->target->kind == KIND_TEXT && column->target->bounded
                                 ? value_limits_check_length(value, column->target)
                                 : NULL;
        if (reason != NULL) {
            return mapping_reject_value(mapping, column, row, reason, err);
        }
    }
    return true;
}

void pg_explain_missing_object(const struct mapping *mapping, struct error *err)
{
    bool is_missing = sqlstate_matches(err, "42P01") || sqlstate_matches(err, "42704") ||
                      sqlstate_matches(err, "42883") || sqlstate_matches(err, "3F000");
    for (size_t i = 0; is_missing && i < mapping->column_count; i++) {
        if (mapping->columns[i].target->names_objects) {
            error_record_hint(err, "create what the value names at the target, or give column %s the type text there",
                              mapping->columns[i].target->name);
        }
    }
}

void pg_array_start(struct buffer *out, uint32_t element_type, size_t count)
{
    const uint32_t header[] = {1 /* dimension */, 1 /* may hold NULLs */, element_type, (uint32_t)count,
                               1 /* first index */};
    for (size_t i = 0; i < COUNT_OF(header); i++) {
        buffer_add_u32(out, header[i]);
    }
}

void pg_array_add(struct buffer *out, const struct value *bytes)
{
    buffer_add_u32(out, value_has_data(bytes) ? bytes->length : UINT32_MAX);
    if (value_has_data(bytes)) {
        buffer_add(out, bytes->bytes, bytes->length);
    }
}

void pg_array_of_column(struct buffer *out, const struct row_list *rows, size_t index, const struct column *column,
                        enum encoding encoding)
{
    static const uint32_t own_types[] = {
        [KIND_INTEGER] = 20, [KIND_TEXT] = PG_TEXT_TYPE, [KIND_BLOB] = 17, [KIND_TIME] = 1184};
    SCOPED(buffer_free) struct buffer scratch = {0};
    SCOPED(arena_free) struct arena encoded = {0};
    uint32_t type = column->bookkeeping ? own_types[column->kind] : column->type_id;
    pg_array_start(out, encoding == ENCODING_ENGINE_BINARY ? type : PG_TEXT_TYPE, rows->count);
    for (size_t i = 0; i < rows->count; i++) {
        struct value value = rows->rows[i][index];
        if (column->bookkeeping) {
            value = pg_encode(value, column->kind, encoding, &encoded);
        } else if (encoding == ENCODING_MODEL && value_has_data(&value)) {
            value = pg_value_to_text(&value, column->kind, &scratch);
        }
        pg_array_add(out, &value);
    }
}

uint64_t pg_parse_lsn(const char *text)
{
    char *low = NULL;
    uint64_t high = text != NULL ? strtoull(text, &low, 16) : 0;
    return low != NULL && *low == '/' ? high << 32 | strtoull(low + 1, NULL, 16) : 0;
}

struct short_text pg_lsn_text(uint64_t lsn)
{
    struct short_text out;
    (void)snprintf(out.text, sizeof out.text, "%X/%X", (uint32_t)(lsn >> 32), (uint32_t)lsn);
    return out;
}
