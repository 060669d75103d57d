/* The engine's types in the model's terms. */
#ifndef SPILLWAY_DRIVERS_MYSQL_TYPES_H
#define SPILLWAY_DRIVERS_MYSQL_TYPES_H

#include "db/db.h"

/* The low byte of a column's type_id. The rest stands for its character set. */
enum my_type {
    MY_UNKNOWN,
    MY_INTEGER,
    MY_BIT,
    MY_YEAR,
    MY_DECIMAL,
    MY_FLOAT,
    MY_DOUBLE,
    MY_DATE,
    MY_TIME,
    MY_DATETIME,
    MY_TIMESTAMP,
    MY_CHAR, /* and BINARY */
    MY_VARCHAR,
    MY_TEXT, /* and BLOB */
    MY_ENUM,
    MY_SET,
    MY_JSON,
    MY_GEOMETRY,
    MY_VECTOR,
    MY_UUID,
    MY_INET4,
    MY_INET6,
};

static inline enum my_type my_type_of(const struct column *column)
{
    return (enum my_type)(column->type_id & 0xff);
}

/* What information_schema says of a column. */
struct my_declaration {
    const char *data_type;
    const char *column_type;
    int64_t length;
    int64_t precision;
    int64_t scale;
    const char *charset;
    const char *collation;
};

/* Fills in all that follows from the declaration. The base type is one that holds the model's values in a CD table. */
void my_describe_type(const struct my_declaration *declared, struct arena *arena, struct column *column);
/* Whether the collation takes only equal bytes for equal. */
bool my_collation_is_exact(const char *collation);
/* An unsigned integer as the model has it. */
struct value my_whole_value(uint64_t number, struct arena *arena);
/* The type for a column of another engine, or of this one's other flavour. Text and bytes take no more than `room`. */
const char *my_type_for(const struct column *source, bool same_engine, bool is_key, int64_t room, struct arena *arena);

bool my_alters_values(const struct column *target, const struct column *source, bool same_engine);
const char *my_objection(const struct value *value, const struct mapped_column *column);
void my_add_value(struct sql *sql, const struct value *value, const struct column *column);
/* The same as a field of LOAD DATA with the binary character set. */
void my_add_field(struct buffer *out, const struct value *value, const struct column *column);

#endif
