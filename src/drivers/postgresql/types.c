#include "drivers/postgresql/types.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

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
} known_types[] = {
    {16, KIND_BOOLEAN, EXACT},
    {17, KIND_BLOB, EXACT},
    {20, KIND_INTEGER, EXACT}, /* bigint */
    {21, KIND_INTEGER, EXACT}, /* smallint */
    {23, KIND_INTEGER, EXACT},
    {PG_TEXT_TYPE, KIND_TEXT, EXACT},
    {26, KIND_INTEGER, EXACT}, /* oid */
    {114, KIND_OTHER, EXACT},  /* json */
    {650, KIND_OTHER, EXACT},  /* cidr */
    {700, KIND_REAL, ROUNDS},
    {701, KIND_REAL, EXACT},
    {790, KIND_OTHER, ROUNDS},               /* money */
    {869, KIND_OTHER, EXACT},                /* inet */
    {1042, KIND_TEXT, ROUNDS_WITH_MODIFIER}, /* character */
    {1043, KIND_TEXT, EXACT},                /* character varying */
    {1082, KIND_TIME, ROUNDS},               /* date */
    {1083, KIND_TIME, ROUNDS_WITH_MODIFIER}, /* time */
    {1114, KIND_TIME, ROUNDS_WITH_MODIFIER}, /* timestamp */
    {1184, KIND_TIME, ROUNDS_WITH_MODIFIER}, /* timestamptz */
    {1186, KIND_TIME, ROUNDS_WITH_MODIFIER}, /* interval */
    {1266, KIND_TIME, ROUNDS_WITH_MODIFIER}, /* timetz */
    {1700, KIND_DECIMAL, ROUNDS_WITH_MODIFIER},
    {2950, KIND_OTHER, EXACT}, /* uuid */
    {3802, KIND_OTHER, EXACT}, /* jsonb */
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

bool pg_is_binary_safe(uint32_t type_id)
{
    return find_type(type_id) != NULL;
}

bool pg_rounds(uint32_t type_id, bool has_modifier)
{
    const struct known_type *type = find_type(type_id);
    return type == NULL ? has_modifier : type->rounding == ROUNDS || (type->rounding != EXACT && has_modifier);
}

static struct value blob_from_hex(const char *hex, size_t length, struct arena *arena)
{
    char *bytes = arena_take(arena, length / 2);
    for (size_t i = 0; i < length / 2; i++) {
        bytes[i] = (char)(text_hex_digit(hex[2 * i]) * 16 + text_hex_digit(hex[2 * i + 1]));
    }
    return value_bytes(VALUE_BLOB, bytes, length / 2);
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
        return blob_from_hex(text + 2, length - 2, arena);
    }
    return value_bytes(VALUE_TEXT, text, length);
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

static const char *objection(const struct value *value, const struct column *column)
{
    enum {
        EXACT_BITS = 53
    };
    enum column_kind kind = column->kind;
    bool numeric = kind == KIND_INTEGER || kind == KIND_REAL || kind == KIND_DECIMAL || kind == KIND_BOOLEAN;
    switch (value->tag) {
    case VALUE_BLOB:
        return kind != KIND_BLOB ? "it is a blob" : NULL;
    case VALUE_TEXT:
        if (kind == KIND_BLOB) {
            return NULL;
        }
        if (memchr(value->bytes, 0, value->length) != NULL) {
            return "PostgreSQL's text cannot hold a NUL character";
        }
        if (!text_is_utf8(value->bytes, value->length)) {
            return "it is not valid UTF-8";
        }
        return numeric ? "it is text, not a number" : NULL;
    case VALUE_INTEGER:
        if (kind == KIND_REAL &&
            (value->integer > INT64_C(1) << EXACT_BITS || value->integer < -(INT64_C(1) << EXACT_BITS))) {
            return "it would be rounded";
        }
        if (kind == KIND_BOOLEAN && value->integer != 0 && value->integer != 1) {
            return "it is neither 0 nor 1";
        }
        return kind == KIND_BLOB || kind == KIND_TIME ? "it is a number" : NULL;
    case VALUE_REAL:
        return kind == KIND_INTEGER || kind == KIND_BOOLEAN ? "it is not an integer"
               : kind == KIND_BLOB || kind == KIND_TIME     ? "it is a number"
                                                            : NULL;
    default:
        return NULL;
    }
}

bool pg_check_row(const struct mapping *mapping, const struct value *row, struct error *err)
{
    for (size_t i = 0; mapping->encoding == ENCODING_MODEL && i < mapping->column_count; i++) {
        const struct mapped_column *column = &mapping->columns[i];
        const char *reason = objection(&row[column->index], column->target);
        if (reason != NULL) {
            return mapping_reject_value(mapping, column, row, reason, err);
        }
    }
    return true;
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
    struct buffer scratch = {0};
    pg_array_start(out, encoding == ENCODING_ENGINE_BINARY ? column->type_id : PG_TEXT_TYPE, rows->count);
    for (size_t i = 0; i < rows->count; i++) {
        struct value value = rows->rows[i][index];
        if (encoding == ENCODING_MODEL && value_has_data(&value)) {
            value = pg_value_to_text(&value, column->kind, &scratch);
        }
        pg_array_add(out, &value);
    }
    buffer_free(&scratch);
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
