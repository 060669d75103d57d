/* The objects role: alters what a target table has besides its columns, such as indexes, defaults and types. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "model/table.h"

struct db;
struct plan;
struct result;

/* What a change to a table's user-defined types means for its values. A later one outweighs an earlier one. */
enum type_change {
    TYPES_SAME_VALUES, /* as after a new label, or a dropped constraint */
    TYPES_RESPELLED,   /* the values are the same but have another text, as after a renamed label */
    TYPES_REWRITTEN    /* the values may be others */
};

/* Both are a source table's user_types, parsed. */
struct type_versions {
    const json_t *former; /* NULL if it is unknown */
    const json_t *present;
};

/* For an engine whose applications define types. Where `db` is a target, the source is of the same engine. */
struct type_driver {
    enum type_change (*compare)(struct type_versions versions);
    /*
     * Gives a value the text that it has under the `present` types. It was logged at some time between the two
     * versions. False if its meaning is in doubt.
     */
    bool (*respell)(struct type_versions logged, const json_t *present, const struct column *column,
                    struct value *value, struct arena *arena);
    /*
     * Plans what makes the target's types accept all of the source's values, old and new. Sets *needs_refresh if the
     * target's rows will not read as the source's do.
     */
    bool (*plan_loosening)(struct db *db, struct db *source_db, const struct table *source,
                           struct type_versions versions, bool may_respell, struct plan *plan, bool *needs_refresh,
                           struct error *err);
    /* Plans the rest, for a target that has caught up: new constraints, and the removal of labels. */
    bool (*plan_tightening)(struct db *db, struct type_versions versions, struct plan *plan, struct error *err);
    /* Adds to `present` the type that a dropped column had in `former`, as that type is now, if it is still there. */
    bool (*add_dropped)(struct db *source_db, const json_t *former, const struct column *column, json_t *present,
                        struct error *err);
};

/* A column of a target table, and the column that it copies. */
struct copied_column {
    const struct table *table;
    const struct column *column;
    struct db *source_db; /* of the same engine */
    const struct table *source;
    size_t source_column;
};

struct renaming {
    const char *table;
    const char *column; /* NULL if the table itself is renamed */
    const char *new_name;
};

struct view_edit {
    const char *name;
    const char *statement; /* defines the view again; NULL if that cannot be done safely */
};

struct object_driver {
    size_t most_index_columns; /* an index on more columns is created on the first ones */
    /*
     * Plans an index that is not unique, and that readers need not wait for. The index has the target's columns and
     * the source's name, and gets the name that is chosen for it.
     */
    bool (*plan_index)(struct db *db, const struct table *table, struct index *index, struct plan *plan,
                       struct error *err);
    void (*plan_drop_index)(struct db *db, const struct table *table, const char *name, struct plan *plan);
    /*
     * Plans to take the column's expression, identity or default away, or nothing if that cannot be in the way of an
     * ALTER. A generated column loses its values, unless keeps_generated_values.
     */
    void (*plan_plain_column)(struct db *db, const struct table *table, const struct column *column, struct plan *plan);
    bool keeps_generated_values;

    /* Optional. */

    /* Plans to give an ordinary column its source's default, if plan_tables would have copied that. */
    bool (*plan_default)(struct db *db, const struct copied_column *copy, struct plan *plan, struct error *err);
    /* Whether the target has refused a row because it is too long for an index. */
    bool (*is_index_limit)(const struct error *rejection);
    /* The name and a description of each index and constraint that would go, or change, with the column. */
    bool (*list_dependents)(struct db *db, const struct table *table, const struct column *column, struct arena *arena,
                            struct result *dependents, struct error *err);
    /* Where views do not follow a rename by themselves: appends those that the coming one will break. */
    bool (*list_renamed_views)(struct db *db, const struct renaming *renaming, struct arena *arena,
                               struct view_edit **edits, size_t *count, struct error *err);
    const struct type_driver *types;
};
