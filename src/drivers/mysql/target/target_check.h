/* What the target's own indexes, triggers, collations and privileges mean for writing to it. */
#pragma once

#include "db/db.h"

/* What a target table's own definition means for writing to it. */
struct my_traits {
    bool enforces_key;           /* a unique index is on exactly the mapping's key */
    bool has_other_unique_index; /* besides the key's */
    bool has_own_columns;        /* stored columns that the mapping does not write */
    const char *trigger;         /* the name of any one trigger, or NULL */
    int64_t column_digest;
};

const char *my_validate_name(const char *name);
/* A collation that has every character, and takes no two strings for one. */
const char *my_exact_collation(const struct db *db);
MUST_CHECK bool my_read_traits(struct db *db, const struct mapping *mappings, size_t count, struct arena *arena,
                               struct my_traits **traits, struct error *err);
/* A number that rises whenever any table on the server is defined or altered. */
MUST_CHECK bool my_count_definitions(struct db *db, int64_t *count, struct error *err);
MUST_CHECK bool my_check_target(struct db *db, const struct mapping *mappings, size_t count, bool fire_triggers,
                                struct diagnostics *diagnostics, struct error *err);
