/* Decodes one value of a row event. */
#pragma once

#include "model/table.h"

enum field_type {
    FIELD_TINY = 1,
    FIELD_SHORT = 2,
    FIELD_LONG = 3,
    FIELD_FLOAT = 4,
    FIELD_DOUBLE = 5,
    FIELD_OLD_TIMESTAMP = 7,
    FIELD_LONG_LONG = 8,
    FIELD_MEDIUM = 9,
    FIELD_DATE = 10,
    FIELD_OLD_TIME = 11,
    FIELD_OLD_DATETIME = 12,
    FIELD_YEAR = 13,
    FIELD_VARCHAR = 15,
    FIELD_BIT = 16,
    FIELD_TIMESTAMP = 17,
    FIELD_DATETIME = 18,
    FIELD_TIME = 19,
    FIELD_COMPRESSED_BLOB = 140,
    FIELD_COMPRESSED_VARCHAR = 141,
    FIELD_VECTOR = 242,
    FIELD_JSON = 245,
    FIELD_DECIMAL = 246,
    FIELD_ENUM = 247,
    FIELD_SET = 248,
    FIELD_BLOB = 252,
    FIELD_VAR_STRING = 253,
    FIELD_STRING = 254,
    FIELD_GEOMETRY = 255,
};

/* A column as a table map describes it. */
struct field {
    enum field_type type;
    unsigned size;  /* bytes of the value, or of its length; the digits of a decimal */
    unsigned scale; /* digits after the point */
    bool is_unsigned;
    struct cursor *labels;
    size_t label_count;
    struct cursor comma; /* between labels */
};

/* Takes the type's metadata. False if the type is unknown. */
MUST_CHECK bool field_describe(int type, struct cursor *metadata, struct field *field);
/* Whether the column can be the one that the field describes. */
bool field_suits(const struct field *field, const struct column *column);
/*
 * Text comes as VALUE_BLOB if the column has a character set, since it is still to be converted. The value may point
 * into the cursor's bytes. If `column` is NULL the value is skipped. Damaged input marks the cursor as overrun.
 */
struct value field_decode(const struct field *field, const struct column *column, struct cursor *in,
                          struct buffer *scratch, struct arena *arena);
