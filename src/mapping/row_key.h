/* Compares and hashes rows by their key or, if `counted` (a table without a key), by all identifying columns. */
#pragma once

#include "base/text.h"
#include "model/mapping.h"

static inline bool row_key_includes(const struct mapped_column *column, bool counted)
{
    return counted ? mapped_column_identifies(column) : column->is_key;
}

static inline bool row_key_equal(const struct mapping *mapping, const struct value *a, const struct value *b,
                                 bool counted)
{
    for (const struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count;
         column++) {
        if (row_key_includes(column, counted) && value_compare(&a[column->index], &b[column->index]) != 0) {
            return false;
        }
    }
    return true;
}

static inline uint64_t row_key_hash(const struct mapping *mapping, const struct value *row, bool counted, uint64_t hash)
{
    for (const struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count;
         column++) {
        hash = row_key_includes(column, counted) ? value_hash(&row[column->index], hash) : hash;
    }
    return hash;
}

/* The first value of a key, as a number that sorts much as the target's index does. */
static inline uint64_t row_key_rank(const struct mapping *mapping, const struct value *key)
{
    int64_t integer = key->integer;
    uint64_t rank = 0;
    if (key->tag == VALUE_INTEGER || (mapping->encoding == ENCODING_ENGINE_TEXT && key->tag == VALUE_TEXT &&
                                      mapping->source->columns[mapping->source->key[0]].kind == KIND_INTEGER &&
                                      text_parse_integer(key->bytes, key->length, &integer))) {
        return (uint64_t)integer ^ UINT64_C(1) << 63;
    }
    if (value_has_bytes(key)) {
        memcpy(&rank, key->bytes, key->length < sizeof rank ? key->length : sizeof rank);
    }
    return be64toh(rank);
}
