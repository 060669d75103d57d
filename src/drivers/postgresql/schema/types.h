/* Converts between PostgreSQL's types and text formats and the model's values. */
#pragma once

#include "db/sql/sql.h"
#include "model/mapping.h"

enum {
    PG_TEXT_TYPE = 25,
    PG_MONEY_TYPE = 790,
    PG_MONEY_ARRAY_TYPE = 791,
    PG_VARCHAR_TYPE = 1043,
    PG_FIRST_USER_OID = 16384
};

/* Microseconds from 1970 to PostgreSQL's epoch, 2000. */
#define PG_EPOCH INT64_C(946684800000000)

/* The type that holds every value of each kind. */
#define PG_TYPES_BY_KIND                                                                                               \
    {                                                                                                                  \
        [KIND_INTEGER] = "bigint", [KIND_REAL] = "double precision", [KIND_DECIMAL] = "numeric",                       \
        [KIND_BOOLEAN] = "boolean", [KIND_TEXT] = "text", [KIND_BLOB] = "bytea", [KIND_TIME] = "timestamptz",          \
        [KIND_OTHER] = "text", [KIND_ANY] = "text",                                                                    \
    }

enum column_kind pg_kind_of(uint32_t type_id);
/* Fills in all that follows from the column's type_id and modifier, which is negative if it has none. */
void pg_describe_type(struct column *column, int64_t modifier);
/* The type for another engine's column. */
const char *pg_type_for(const struct column *source, struct arena *arena);
const char *pg_validate_value(const struct value *value, const struct mapped_column *column);
void pg_add_value(struct sql *sql, const struct value *value, const struct column *column);

/* Text values borrow the text, and blobs are built in the arena. */
struct value pg_value_from_text(enum column_kind kind, const char *text, size_t length, struct arena *arena);
/* Like pg_value_from_text, and also converts money. */
struct value pg_to_model(const struct column *column, const char *text, size_t length, struct arena *arena);
/* The input text for a value that has data, in a column of this kind. The text may live in `scratch`. */
struct value pg_value_to_text(const struct value *value, enum column_kind kind, struct buffer *scratch);
struct value pg_decode_bound(struct value bound, const struct column *column, enum encoding encoding,
                             struct arena *arena);
/* Refuses a value from another engine that the column would misread or cannot store. */
MUST_CHECK bool pg_check_row(const struct mapping *mapping, const struct value *row, struct error *err);
/* Adds a hint if a write has failed because a value, such as a regclass, names a missing object. */
void pg_explain_missing_object(const struct mapping *mapping, struct error *err);

/* Builds an array in the binary wire format. Absent values become NULL. */
void pg_array_start(struct buffer *out, uint32_t element_type, size_t count);
void pg_array_add(struct buffer *out, const struct value *bytes);
/* Adds an array of one column of the rows: of its own type in the binary encoding, and of text otherwise. */
void pg_array_of_column(struct buffer *out, const struct row_list *rows, size_t index, const struct column *column,
                        enum encoding encoding);

uint64_t pg_parse_lsn(const char *text);
struct short_text pg_lsn_text(uint64_t lsn);

struct value pg_encode(struct value value, enum column_kind kind, enum encoding encoding, struct arena *arena);
