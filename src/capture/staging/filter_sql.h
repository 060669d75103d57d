/*
 * A member's predicate and expressions, and the queries in which the source's engine evaluates them. The SQL sees a
 * table of the source table's name, with its columns, their before images under the prefix X, and the four bookkeeping
 * columns of a CD table.
 */
#pragma once

#include "capture/staging/cd_table.h"

#define BEFORE_PREFIX "X"

struct computed_column {
    const char *sql;
    bool aggregates;
};

struct filter_sql {
    const struct table *source;
    bool *wanted; /* for each source column; the others are read as NULL. NULL if all are wanted */
    struct computed_column *computations;
    size_t computation_count;
    const char *predicate;        /* or NULL */
    const char *change_predicate; /* or NULL; applies to changes only, not to loads */
    bool groups;
    struct table rows; /* the source's columns, and then the computed ones */
};

/* Where a query finds the rows. */
struct filter_input {
    const struct table *table;
    const struct cd_layout *staged; /* if the table is laid out as a CD table */
    bool has_changes;               /* the rows are changes, with the four bookkeeping columns, and not rows to load */
    bool before;                    /* take the rows as they were before their updates */
    int64_t moment;                 /* if not 0, there is just one row, with this commit time and no values */
    bool old_key;                   /* also select the key's before image, last */
    const char *chosen_rows;        /* a condition on the table's own columns, if the filter is used; or NULL */
};

static inline bool filter_sql_is_used(const struct filter_sql *filter)
{
    return filter->computation_count > 0 || filter->predicate != NULL || filter->change_predicate != NULL;
}

bool filter_sql_mentions(const struct db *db, const struct filter_sql *filter, const char *name);
bool filter_sql_mentions_image(const struct db *db, const struct filter_sql *filter, size_t column);
/*
 * Whether an update can move a row into or out of the predicate. A predicate on before images filters changes instead.
 */
bool filter_sql_moves_rows(const struct db *db, const struct filter_sql *filter);
/* The columns of filter->rows, for a SELECT. */
const char *filter_sql_select_list(const struct db *db, const struct filter_sql *filter,
                                   const struct filter_input *input, struct arena *arena);
/* One column of filter->rows. */
const char *filter_sql_column(const struct db *db, const struct filter_sql *filter, const struct filter_input *input,
                              size_t column, struct arena *arena);
/* Starts with FROM. */
const char *filter_sql_from(const struct db *db, const struct filter_sql *filter, const struct filter_input *input,
                            struct arena *arena);
/* The predicates, as one condition. */
const char *filter_sql_condition(const struct db *db, const struct filter_sql *filter, const struct filter_input *input,
                                 struct arena *arena);
/* The whole query. `only` is a further condition. */
const char *filter_sql_query(const struct db *db, const struct filter_sql *filter, const struct filter_input *input,
                             const char *only, struct arena *arena);
/* Has the engine validate the SQL, and fills in filter->rows. `place` says whose SQL it is, for messages. */
MUST_CHECK bool filter_sql_prepare(struct db *source, struct filter_sql *filter, const char *place, struct arena *arena,
                                   struct error *err);
