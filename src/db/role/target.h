/* The SQL target role: creates and alters target tables, and writes net changes to them for the SQL sink. */
#pragma once

#include "model/mapping.h"
#include "model/stream.h"

struct db;
struct diagnostics;
struct plan;
struct result;
struct sql;

enum write_mode {
    WRITE_NET,     /* the nets together lead to a state that the source had; the driver chooses the order */
    WRITE_PARTIAL, /* from an unordered source: that state is reached only by the next WRITE_NET */
    WRITE_STEP,    /* one step of a replay in source order: only inserts, only deletes, or only clearing */
};

/* A set's target tables, on one connection. The caller opens and commits the transactions. */
struct target {
    bool fires_triggers;      /* the tables' triggers see what we write */
    bool enforces_references; /* the tables' foreign keys cannot be switched off */
    /* Set by the caller, or NULL: a flag for each mapping that adds to *reworked, or lacks a row to delete. */
    bool *was_reworked;

    /* Required. */

    /*
     * `nets` has an entry for each mapping. Adds to *reworked each insert that became an update, and the reverse.
     * If enforces_references, a failure with ERROR_CONSTRAINT has undone the call and left the transaction open.
     */
    bool (*write)(struct target *target, const struct net *nets, enum write_mode mode, int64_t *reworked,
                  struct error *err);
    /* Updates one row in place, found by its key in `before`. The mapping must have a key. */
    bool (*update)(struct target *target, size_t mapping, const struct value *before, const struct value *after,
                   int64_t *reworked, struct error *err);
    /* Whether enforced foreign keys tie the table to others, so that it can only be loaded together with them. */
    bool (*is_linked)(const struct target *target, size_t mapping);
    /* The caller has rolled back to a savepoint at which no WRITE_PARTIAL was pending. */
    void (*forget_partial)(struct target *target);
    void (*close)(struct target *target);

    /* Required under a condition. */

    /* With concurrent_writers: whether a unique index finds rows by their key, and no other index relates rows. */
    bool (*rows_stand_alone)(const struct target *target, size_t mapping);
    /* With concurrent_writers: whether an index other than the key's relates rows, even if the key has no index. */
    bool (*relates_rows)(const struct target *target, size_t mapping);
    /* With enforces_references: whether a foreign key acts on a changed key, which must then arrive as an update. */
    bool (*cascades_updates)(const struct target *target, size_t mapping);
    /* With a lock_budget: about how many locks a transaction takes by writing to the table. */
    size_t (*count_locks)(const struct target *target, size_t mapping);

    /* Optional. */

    /* Between transactions: fails with ERROR_RESTART if what `open` learned about the tables no longer holds. */
    bool (*revalidate)(struct target *target, struct error *err);
    /*
     * Comes first in a transaction, and keeps other writers from the tables until the transaction ends. Fails with
     * CAUSE_LOCK_TIMEOUT rather than wait long. Not needed where every transaction excludes other writers.
     */
    bool (*lock_tables)(struct target *target, struct error *err);
};

static inline void target_note_rework(struct target *target, size_t mapping, int64_t count)
{
    if (target->was_reworked != NULL && count != 0) {
        target->was_reworked[mapping] = true;
    }
}

/* A delete may rightly miss its row while changes overlap a load, or after a foreign key has cascaded. */
static inline void target_note_missed_deletes(struct target *target, size_t number, const struct mapping *mapping,
                                              int64_t count)
{
    target_note_rework(target, number, mapping->overlaps || target->is_linked(target, number) ? 0 : count);
}

/* Where a kill can leave a new table behind, this comment tells it from one of the user's. See `awaits_indexes`. */
#define AWAITS_INDEXES_COMMENT "Spillway has yet to load and index this table"

/* A table to create. Its columns and key are those of the source table. */
struct table_request {
    const struct table *source;
    const char *schema;
    const char *name;
    bool keyed_at_once;     /* the primary key may not wait for the load */
    const char *after_load; /* out: statements to run after the first load, or ""; in the plan's arena */
    bool is_rebuilt;        /* it replaces the table of this name, whose columns lend what the source's do not say */
    bool is_replica;        /* the application writes to the table too */
    bool exists;            /* the table awaits its indexes, so only after_load is wanted */
};

/* What becomes of a column's values when it is retyped. */
enum value_conversion {
    CONVERT_EXACTLY, /* the change fails unless they fit */
    CONVERT_FREELY,  /* there are none, or they will be refreshed; the column may lose its default */
    CONVERT_TO_TEXT, /* instead of the source's type, the column gets one that holds the text of old and new values */
    CONVERT_TO_NULL, /* they are discarded */
};

/* A column to add to a table, or to redefine. */
struct column_request {
    const struct table *table;
    const struct column *present; /* NULL if the column is to be added */
    const struct table *source;   /* as in a table_request */
    size_t column;                /* an index into the columns of `source` */
    bool retypes;
    bool not_null;
    const char *initial; /* the literal that existing rows must get, whatever the column's default; or NULL */
    enum value_conversion conversion;
};

/* What the catalog shows of DDL on a table. Apply stores it, and only the driver knows what the parts mean. */
struct table_version {
    int64_t identity;
    int64_t storage;
    int64_t definition;
    int64_t counter;
    bool is_recent;
};

enum version_change {
    VERSION_SAME,
    VERSION_HARMLESS,
    VERSION_INDEXED, /* the table has a new index, which may hide another change */
    VERSION_SUSPECT, /* the table may have lost values */
    VERSION_REPLACED /* another table has the name now */
};

struct target_driver {
    /* Creating and altering tables. */

    /* source_db may be of another engine. If it is of this one, defaults, expressions and types carry over. */
    bool (*plan_tables)(struct db *db, struct db *source_db, struct table_request *requests, size_t count,
                        struct plan *plan, struct error *err);
    /* The type for a column that is added to a table which plan_tables made for a derived source. */
    const char *(*type_for)(struct db *db, const struct db *source_db, const struct column *source,
                            struct arena *arena);
    /* Whether plan_tables could have given the column its type for this source. */
    bool (*is_own_type)(const struct column *target, const struct column *source, bool same_engine, bool is_key);
    /* Plans nothing if the change needs the table to be rebuilt. */
    bool (*plan_column)(struct db *db, struct db *source_db, const struct column_request *request, struct plan *plan,
                        struct error *err);
    bool redefines_columns; /* plan_column restates a column's type, even to change only NOT NULL */
    /* Plans to drop the primary key, unless it is a row ID. NULL if that too needs the table to be rebuilt. */
    bool (*plan_drop_key)(struct db *db, const struct table *table, struct plan *plan, struct error *err);
    /* Where ADD PRIMARY KEY would lock readers out: plans to build the key beside the table, and to swap it in. */
    bool (*plan_key_swap)(struct db *db, const struct table *table, const struct index *key, struct plan *plan,
                          struct error *err);
    /* Without plan_drop_key: this column's definition for a rebuilt table, with no constraint but NOT NULL. */
    bool (*read_column_definition)(struct db *db, const struct table *table, const char *column, bool is_strict,
                                   struct arena *arena, const char **definition, struct error *err);
    /* Likewise: lists the statements that give a rebuilt table the indexes and triggers of this one. */
    bool (*list_attachments)(struct db *db, const struct table *table, struct arena *arena, struct result *statements,
                             struct error *err);

    /* Checking existing tables. */

    /* Adds a diagnostic for each obstacle to writing through these mappings. Changes nothing. */
    bool (*check)(struct db *db, const struct mapping *mappings, size_t count, bool fire_triggers,
                  struct diagnostics *diagnostics, struct error *err);
    /* Reads the versions of the tables that now have the names of the mappings' targets. Outside a transaction. */
    bool (*read_versions)(struct db *db, const struct mapping *mappings, size_t count, struct table_version *versions,
                          struct error *err);
    enum version_change (*compare_versions)(const struct table_version *former, const struct table_version *present);
    /* Whether the column would silently alter some of the source's values. Refusing them with an error is fine. */
    bool (*alters_values)(const struct column *target, const struct column *source, bool same_engine);

    /* Writing. */

    /* Returns why the column cannot hold the value, or NULL if it can. The value is in the model encoding, not NULL. */
    const char *(*validate_value)(const struct value *value, const struct mapped_column *column);
    /* Converts a value from the model encoding, with a time as microseconds since 1970. NULL if there is no other. */
    struct value (*encode)(struct value value, enum column_kind kind, enum encoding encoding, struct arena *arena);
    /* The reverse, for a partition's bound, but with a time as text. */
    struct value (*decode_bound)(struct value bound, const struct column *column, enum encoding encoding,
                                 struct arena *arena);
    /* Adds a literal for a value that has passed validate_value. */
    void (*add_value)(struct sql *sql, const struct value *value, const struct column *column);
    /* Also prepares the connection: from here on its writes fire no triggers, unless fire_triggers. */
    bool (*open)(struct db *db, const struct mapping *mappings, size_t count, bool fire_triggers,
                 struct target **target, struct error *err);
};
