/* One value of one column, as every engine sees it. A row is an array of values, one for each column of its table. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

/* The numbers are part of the stored byte encoding. */
enum value_tag {
    VALUE_ABSENT = 0, /* the log did not carry it: the column keeps what it had */
    VALUE_NULL = 1,
    VALUE_INTEGER = 2,
    VALUE_REAL = 3,
    VALUE_TEXT = 4, /* UTF-8; also decimals, times and whatever else has no tag of its own */
    VALUE_BLOB = 5,
};

/* How a table's values travel. Between like engines they pass unconverted. */
enum encoding {
    ENCODING_MODEL,         /* tagged by what they are */
    ENCODING_ENGINE_TEXT,   /* VALUE_TEXT in the engine's own spelling */
    ENCODING_ENGINE_BINARY, /* VALUE_BLOB in the engine's wire format, where that differs from the model's */
};

struct value {
    enum value_tag tag;
    uint32_t length;
    union {
        int64_t integer;
        double real;
        const char *bytes; /* borrowed, never NULL, and not terminated */
    };
};

#define NULL_VALUE ((struct value){.tag = VALUE_NULL})

static inline struct value value_integer(int64_t integer)
{
    return (struct value){.tag = VALUE_INTEGER, .integer = integer};
}

static inline struct value value_real(double real)
{
    return (struct value){.tag = VALUE_REAL, .real = real};
}

static inline struct value value_bytes(enum value_tag tag, const void *bytes, size_t length)
{
    return (struct value){.tag = tag, .length = (uint32_t)length, .bytes = length > 0 ? bytes : ""};
}

static inline bool value_has_bytes(const struct value *value)
{
    return value->tag >= VALUE_TEXT;
}

static inline bool value_has_data(const struct value *value)
{
    return value->tag > VALUE_NULL;
}

/* A total order in which only values with the same tag and bits are equal. It is no engine's collation. */
int value_compare(const struct value *a, const struct value *b);
uint64_t value_hash(const struct value *value, uint64_t seed);
/* The time that the value spells, in microseconds since 1970; or 0. */
int64_t value_time(const struct value *value);
/* A short spelling for messages. */
void value_describe(const struct value *value, struct buffer *out);

static inline struct value value_text(const char *text)
{
    return value_bytes(VALUE_TEXT, text, strlen(text));
}

/* A blob, from pairs of hexadecimal digits that are known to be valid. */
struct value value_from_hex(const char *hex, size_t length, struct arena *arena);

/* Copies the values and their bytes. */
struct value *row_copy(const struct value *row, size_t width, struct arena *arena);
/* The stored encoding. Equal rows, and only those, have equal bytes. */
void row_encode(const struct value *row, size_t width, struct buffer *out);
/* The values point into the cursor's bytes. Damage spoils the cursor. */
void row_decode(struct cursor *in, struct value *row, size_t width);

struct row_list {
    const struct value **rows;
    size_t count;
};

static inline void row_list_add(struct row_list *list, const struct value *row, struct arena *arena)
{
    *ARENA_PUSH(arena, list->rows, list->count) = row;
}

/* Takes rows one by one. A row is valid only during the call. */
struct row_sink {
    bool (*take)(struct row_sink *sink, const struct value *row, struct error *err);
    struct arena *keeper; /* if set, the producer may move a large row's bytes to this arena */
    bool kept;            /* the producer has moved this row's bytes */
};
