/* What the driver needs to know about one table, beyond the model's description. */
#pragma once

#include "drivers/sqlite/schema/objects.h"
#include "drivers/sqlite/tokens.h"

/* What a column does to the values stored in it. A described column has this as its type_id. */
enum affinity {
    AFFINITY_NONE,
    AFFINITY_TEXT,
    AFFINITY_NUMERIC, /* INTEGER too, which differs only in casts */
    AFFINITY_REAL,
};

struct key_part {
    int column;       /* negative for an expression, and for a rowid that has no column */
    const char *name; /* NULL for an expression */
    const char *collation;
    const char *term; /* SQL for comparing the column as the index does */
    bool descending;
};

struct key {
    struct key_part *parts;
    size_t count;
};

struct index_info {
    const char *name;
    const char *sql; /* empty for the index behind a constraint */
    struct key key;
    bool unique;
    bool partial;
    bool primary;
};

struct column_info {
    const char *default_sql; /* or NULL */
    bool stored;             /* generated, and kept in the row */
    bool autoincrement;
};

struct table_info {
    struct table table;
    struct tokens definition;
    struct column_info *columns;
    struct index_info *indexes;
    size_t index_count;
    const struct index_info *primary; /* NULL without a primary key, and for an INTEGER PRIMARY KEY */
    int rowid_column;                 /* the INTEGER PRIMARY KEY, or -1 */
    bool has_unparsed_index;          /* which `indexes` lacks; see unparsed.h */
    bool without_rowid;
    bool strict;
    /* The address finds one row: the rowid, or the key of a WITHOUT ROWID table. Empty if columns hide the rowid. */
    struct key address;
};

/* A view or a virtual table that cannot be compiled gets no columns. */
MUST_CHECK bool sqlite_table_info_read(struct sqlite_db *connection, struct objects objects, const struct object *table,
                                       struct arena *arena, struct table_info *info, struct error *err);
/* The same by name. Fails unless the name is a stored table's. */
MUST_CHECK bool sqlite_table_info_find(struct sqlite_db *connection, struct objects objects, const char *name,
                                       struct arena *arena, struct table_info *info, struct error *err);
/* As sqlite_table_info_find, but scans the whole of sqlite_schema for the objects. */
MUST_CHECK bool sqlite_table_info_read_named(struct sqlite_db *connection, const char *name, struct arena *arena,
                                             struct table_info *info, struct error *err);
/* A generated column's expression; empty for other columns. */
struct tokens sqlite_generation_of(const struct table_info *info, size_t column);
/* Whether a generated column's value may depend on a function or a collation, which an application can override. */
bool sqlite_generation_may_vary(const struct table_info *info, size_t column);
/* An address by rowid, using the first of the rowid's three names that no column has. */
struct key sqlite_rowid_address(const struct table *table, struct arena *arena);

bool sqlite_is_built_in_collation(const char *collation);
/* Whether the table is stored in the order of a collation, which the application may have defined in its own way. */
bool sqlite_has_collated_address(const struct table_info *info);

/* Fills in all that follows from the column's declared type. */
void sqlite_classify(struct column *column, bool strict);
