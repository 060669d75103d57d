/* Matches a source table's columns with those that it had before a schema change. */
#pragma once

#include "model/table.h"

struct column_diff {
    const struct table *former;
    const struct table *table;
    int *new_indexes; /* for each former column: its index in the table, or -1 */
    bool *is_new;     /* for each of the table's columns */
    bool *is_altered; /* likewise: it is new, or its type or constraints changed */
    bool has_new_key;
    bool is_traced;   /* the columns were matched by their numbers, so the log's earlier changes can be converted */
    bool is_replaced; /* another table has taken the former's name */
    bool reuses_name; /* some name now belongs to another column */
};

/* Without numbers, columns match by name; with `guesses`, a new one of the same type and place counts as renamed. */
struct column_diff column_diff_make(const struct table *former, const struct table *table, bool guesses,
                                    struct arena *arena);
/* Whether the values of a former column that is still there are valid for what it has become. */
bool column_diff_keeps_values(const struct column_diff *diff, size_t former_column);
/* Says what changed, as in "column qty was renamed to amount"; or NULL. New columns count only if `is_full`. */
const char *column_diff_describe(const struct column_diff *diff, bool is_full, struct arena *arena);
/* The logged table that has the former's id under another name, or NULL. */
const struct table *schema_find_renamed(const struct schema *tables, const struct table *former);
