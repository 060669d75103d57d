/* Tables as a driver describes them. Text that is SQL is in that engine's dialect, and means nothing to another. */
#pragma once

#include "base/name.h"
#include "model/value.h"

/* What a column holds, in terms that every engine can map to and from. Kinds and forms are stored by their numbers. */
enum column_kind {
    KIND_INTEGER,
    KIND_REAL,
    KIND_DECIMAL,
    KIND_BOOLEAN,
    KIND_TEXT,
    KIND_BLOB,
    KIND_TIME,  /* dates, times and intervals, carried as text */
    KIND_OTHER, /* anything else that is carried as its text */
    KIND_ANY,   /* each value has a type of its own */
};

/* What more is known of a column's kind. */
enum column_form {
    FORM_PLAIN,
    FORM_WHOLE,  /* a decimal that is an unsigned integer of 64 bits: VALUE_INTEGER where that can hold it */
    FORM_SINGLE, /* a real of 32 bits */
    FORM_PADDED, /* text or bytes of a fixed length */
    FORM_LABELS, /* text that is one or several of a list */
    FORM_DATE,
    FORM_TIME_OF_DAY,
    FORM_DURATION,
    FORM_LOCAL_TIME, /* a date and a time, in no zone */
    FORM_INSTANT,    /* carried in UTC */
    FORM_JSON,
    FORM_UUID,
};

/* Types that are not binary_safe, but whose wire format can still go straight from a source's column to a target's. */
enum wire_format {
    WIRE_OTHER,
    WIRE_LABEL, /* an enum's label, as text */
    WIRE_ARRAY  /* an array of a binary_safe type */
};

struct column {
    const char *name;
    const char *type;        /* as declared */
    const char *base_type;   /* without modifiers or domains */
    const char *staged_type; /* where a CD table needs another than the base type; or NULL */
    const char *compared_as; /* the type to cast it to when rows are looked up by it; or NULL */
    const char *equality;    /* the operator for such lookups; NULL for = */
    uint32_t type_id;        /* of the base type, where the engine numbers types */
    enum column_kind kind;
    enum column_form form;
    int scale;             /* digits after the point */
    int64_t size;          /* bits of an integer, digits of a decimal, characters of text, or bytes */
    const char *charset;   /* where columns have their own; or NULL */
    const char *collation; /* where columns have their own; or NULL */
    const char *selector;  /* the function through which to select values that show only in part; or NULL */
    const char *currency;  /* if it holds money: how its database spells 1, which has `scale` digits after the point */
    int number;            /* identifies the column in its table through renames, and is never reused; or 0 */
    int binary_version;    /* binary_safe holds only between servers where this is the same */
    struct value initial;  /* of a source column: its value in rows that are older than it; absent if unknown */
    enum wire_format wire_format;
    bool unchecked_encoding; /* its text should be UTF-8, but its database takes any bytes */
    bool names_objects;      /* its values name things in the catalog, which a session may print unqualified */
    bool bounded;            /* size and scale are known */
    bool is_unsigned;
    bool loose_equality; /* values with different bytes can be equal */
    bool self_updating;  /* an update that does not assign it changes it */
    bool not_null;
    bool has_default;
    bool built_in;    /* the base type belongs to the engine, not to the application */
    bool binary_safe; /* its wire format means the same on every server of the engine */
    bool rounds;      /* it silently drops digits or parts that it has no room for */
    bool generated;
    bool bookkeeping;         /* Spillway's own: a scan always gives its values in the model encoding */
    bool recomputed;          /* an expression over the row's other columns, which may not be deterministic */
    bool is_row_id;           /* an invisible counter that is the key only because the server insists on one */
    bool is_strict;           /* its table refuses values of other types, where tables do not by default */
    bool is_rowid_alias;      /* it is SQLite's INTEGER PRIMARY KEY, which holds only integers */
    bool always_identity;     /* it cannot be updated */
    const char *expression;   /* of a generated column, where the driver must evaluate it; or NULL */
    const char *default_sql;  /* its default, identity or expression, for comparing within an engine; or NULL */
    const char *environment;  /* all else that its values depend on, such as a locale or a function's body; or NULL */
    const char *dropped_name; /* its last name, if it is there only for earlier changes; see dropped_columns.h */
};

struct index {
    const char *name;
    size_t *columns;
    size_t column_count;
    bool unique;
    bool is_deferrable; /* it may hold duplicates in mid-transaction */
};

enum action {
    ACTION_NONE,
    ACTION_CASCADE,
    ACTION_SET_NULL,
};

/* A foreign key whose actions the engine's log leaves out. */
struct reference {
    const char *name;
    const struct table *parent; /* NULL if it is in another database */
    size_t *columns;
    size_t *parent_columns;
    size_t column_count;
    enum action on_delete;
    enum action on_update;
    bool spells_otherwise; /* the same stored bytes may read as different values in child and parent */
};

/* A column was widened by a rewrite, which may have changed other columns without leaving a gap in the log. */
struct rewrite {
    int number;
    const char *type; /* that the column got */
};

enum table_kind {
    TABLE_ORDINARY,
    TABLE_PARTITIONED,
    TABLE_PARTITION,
    TABLE_VIEW,
    TABLE_VIRTUAL, /* also foreign tables and materialised views */
    TABLE_UNLOGGED,
    TABLE_INTERNAL, /* the engine's, an extension's, or the storage of a virtual table */
};

struct table {
    const char *schema; /* the dialect's default_schema where the engine has no schemas */
    const char *name;
    const char *label; /* for messages: the name, qualified unless its schema is the default one */
    enum table_kind kind;
    uint32_t id; /* identifies the table through renames; or 0 */
    struct column *columns;
    size_t column_count;
    size_t *key; /* the primary key's columns */
    size_t key_count;
    bool key_is_loose;     /* it may hold duplicates in mid-transaction, or the log leaves it out */
    struct index *indexes; /* those on whole columns and all rows, the primary key aside */
    size_t index_count;
    struct reference *references;
    size_t reference_count;
    struct rewrite *rewrites; /* of a source table; they outlast their columns */
    size_t rewrite_count;
    const char *row_end;    /* of a system-versioned table, the column that ends a version; it may be hidden */
    const char *user_types; /* JSON that the driver's type_driver understands; NULL if all types are built in */
    bool has_partitions;
    bool awaits_indexes;     /* Spillway created it at a target, and has yet to run its after_load */
    bool is_dropped;         /* the source has it no more, but may still have changes of it to deliver */
    bool has_history_member; /* that wants all its columns, so a reader warns of values that it has to leave out */
    bool derived;            /* its columns are not simply those of the engine's table of this name */
    bool untransactional;    /* its rows take no part in rollbacks and snapshots */
    const char *unreadable;  /* why the driver cannot read its definition, and so gives it no columns; or NULL */
    int64_t estimated_bytes; /* 0 if unknown */
    int64_t estimated_rows;  /* 0 if unknown */
};

/* Whether changes can be matched to rows by the primary key. Otherwise they are matched by whole rows. */
static inline bool table_is_keyed(const struct table *table)
{
    return table->key_count > 0 && !table->key_is_loose;
}

static inline bool column_is_dropped(const struct column *column)
{
    return column->dropped_name != NULL;
}

/* The number of columns that the engine's table has. Dropped columns come after them. */
static inline size_t table_present_count(const struct table *table)
{
    size_t count = table->column_count;
    while (count > 0 && column_is_dropped(&table->columns[count - 1])) {
        count--;
    }
    return count;
}

/* The table without its dropped columns. */
static inline struct table table_as_present(const struct table *table)
{
    struct table present = *table;
    present.column_count = table_present_count(table);
    return present;
}

static inline bool table_is_logged(const struct table *table)
{
    return table->kind == TABLE_ORDINARY || table->kind == TABLE_PARTITIONED;
}

static inline const char *column_equality(const struct column *column)
{
    return column->equality != NULL ? column->equality : "=";
}

bool table_key_includes(const struct table *table, size_t column);
/* Whether the column is part of one of the table's references. */
bool table_refers_with(const struct table *table, size_t column);
/*
 * Whether a change to a parent row triggers the foreign key's action. `parent_assigned` holds the parent's new values,
 * absent where unchanged, or is NULL for a delete. *assigned describes the change to the children in the same way.
 */
bool reference_acts(const struct reference *reference, const struct table *child, const struct value *parent_assigned,
                    struct arena *arena, struct value **assigned);
/* The column's index, or -1. */
int table_find_column(const struct table *table, const char *name, bool ignore_case);
/* The index of the column with that number, or -1. */
int table_find_number(const struct table *table, int number);
/* The same, among the dropped columns. */
int table_find_dropped(const struct table *table, int number);
/* For a reader whose log has a dropped column that the description lacks, or has with a narrower type. */
void table_warn_of_lost_column(const struct table *table, const char *name);
/* Whether the later column's type holds every value of the former's, and means the same by it. */
bool column_is_widened(const struct column *former, const struct column *later);
/* Readable text that changes exactly when the columns or the key do. It is stored, so its form is fixed. */
const char *table_signature(const struct table *table, struct arena *arena);
/* The same for the chosen columns. */
const char *table_part_signature(const struct table *table, const bool *chosen, struct arena *arena);
/*
 * For each column, whether the signature covers it; a dropped one counts as covered. NULL if any column in the
 * signature, or the key, has changed.
 */
bool *table_match_signature(const struct table *table, const char *signature, struct arena *arena);
/* Whether the table is one of Spillway's own, by its name. */
bool table_name_is_ours(const char *name);
MUST_CHECK bool table_require_readable(const struct table *table, struct error *err);

/* All of a database's tables. */
struct schema {
    struct table *tables;
    size_t count;
    enum name_case name_case;
    struct name_index index;
};

/* NULL if there is none. */
const struct table *schema_find(const struct schema *schema, const char *schema_name, const char *name);
