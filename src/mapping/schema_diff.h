/* Compares a target table with a member's projection, and plans the statements that remove the differences. */
#pragma once

#include "catalog/sets.h"
#include "db/plan.h"
#include "mapping/projection.h"

enum difference_kind {
    DIFFERS_MISSING,
    DIFFERS_TYPE,
    DIFFERS_STRICT, /* the target forbids a NULL that the source allows */
    DIFFERS_LAX,    /* the reverse */
    DIFFERS_EXTRA,
    DIFFERS_ORDER,
    DIFFERS_KEY
};

struct schema_difference {
    enum difference_kind kind;
    size_t column;                /* of the layout, for the first four kinds */
    const struct column *present; /* the target's column, or NULL */
};

struct schema_diff {
    struct db *source;
    struct db *target;
    const struct projection *projection;
    const struct table *table;
    bool uses_declared_types;     /* a declared type counts even where the source does not enforce it */
    bool is_in_use;               /* the table already belongs to its member */
    const struct column **former; /* for each column of the layout: what it was before the source's DDL; or NULL */
    bool is_loose; /* it has yet to get its key or some types, so it need only hold the source's values */
    struct schema_difference *differences;
    size_t count;
};

/* What to compare besides column types and DIFFERS_STRICT. */
enum diff_scope {
    DIFF_COLUMNS = 0,
    DIFF_NULLABLE = 1,
    DIFF_KEY = 2,
    DIFF_ORDER = 4,
    DIFF_ALL = 7
};

/* Lists the differences that the set's --structure policy does not allow. */
void schema_diff_compare(struct schema_diff *diff, const struct set *set, unsigned scope, struct arena *arena);
/* Plans nothing if only a new table would remove the difference. For the arguments see column_request. */
MUST_CHECK bool schema_diff_plan(const struct schema_diff *diff, const struct schema_difference *difference,
                                 const char *initial, enum value_conversion conversion, struct plan *plan,
                                 struct error *err);
/* Whether a column of another type can hold all the source's values as it is. */
bool schema_diff_is_wider(const struct schema_diff *diff, const struct schema_difference *difference);
/* Appends a line that describes the difference, and the statements that remove it. */
MUST_CHECK bool schema_diff_describe(const struct schema_diff *diff, const struct schema_difference *difference,
                                     struct buffer *out, struct error *err);
/* Compares, and fails with a list of all the differences. */
MUST_CHECK bool schema_diff_require_none(struct schema_diff *diff, const struct set *set, unsigned scope,
                                         struct arena *arena, struct error *err);
