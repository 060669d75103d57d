/* The constraints role: reads and adds what replication leaves off a target table until a cut-over. */
#pragma once

#include "model/mapping.h"

struct db;

/* In the order in which they can be added. */
enum constraint_kind {
    CONSTRAINT_COUNTER,   /* an identity, sequence or AUTO_INCREMENT on one column */
    CONSTRAINT_UNIQUE,    /* on whole columns and all rows */
    CONSTRAINT_INDEX,     /* a partial or expression index, or the like; the definition follows the table's name */
    CONSTRAINT_CHECK,     /* the definition is the condition, in parentheses */
    CONSTRAINT_EXCLUSION, /* the definition follows the constraint's name */
    CONSTRAINT_FOREIGN_KEY,
    CONSTRAINT_DEFAULT, /* of one column */
    CONSTRAINT_OTHER,   /* the name starts with the type of object; the table is "" if the object belongs to none */
    CONSTRAINT_KIND_COUNT
};

struct constraint {
    enum constraint_kind kind;
    const char *schema;
    const char *table;
    const char *name;       /* or NULL. For a counter, whatever the driver finds it by */
    const char *definition; /* in the engine's own SQL; or NULL */
    const char *modifier;   /* UNIQUE for an index, the DEFERRABLE clause of a foreign key, or "" */
    const char **columns;
    size_t column_count;
    const char *parent_schema;
    const char *parent;
    const char **parent_columns;
    const char *on_delete; /* in the SQL standard's words */
    const char *on_update;
};

struct constraints {
    struct constraint *items;
    size_t count;
};

struct counter_state {
    int64_t next;
    bool descends;
    int64_t step; /* each number handed out is `phase` plus a multiple of this */
    int64_t phase;
};

/* A constraint that a target table lacks, in the target's names. */
struct constraint_request {
    struct constraint constraint;
    const struct table *table;
    const struct constraint *counter; /* the column's existing counter, which lags behind; or NULL */
    struct counter_state count;
    bool trusts_rows;             /* the table has had it before, so its rows need not be checked */
    const char *sql;              /* out: for one transaction */
    const char *validation_error; /* out, instead of `sql`: why the engine cannot have the constraint */
};

struct constraint_driver {
    const char *how_to_interleave; /* a hint on keeping a counter's numbers apart from those of other servers */
    /* Reads the constraints of all the application's tables. */
    bool (*read)(struct db *db, struct arena *arena, struct constraints *constraints, struct error *err);
    bool (*read_counter)(struct db *db, const struct constraint *counter, struct counter_state *state,
                         struct error *err);
    /* For the kinds up to CONSTRAINT_FOREIGN_KEY. If rows violate the constraint, either this fails or the SQL will. */
    bool (*plan)(struct db *db, struct constraint_request *request, struct arena *arena, struct error *err);
};
