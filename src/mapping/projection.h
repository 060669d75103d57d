/* Works out a member's target columns and key from its definition and the current structure of its source table. */
#pragma once

#include "capture/staging/filter_sql.h"
#include "catalog/sets.h"

/* Where a column of the target gets its value. */
struct value_source {
    enum {
        FROM_AFTER_IMAGE,
        FROM_BEFORE_IMAGE,
        FROM_OWN_COLUMN
    } from;
    size_t index; /* into the incoming row; or an own_column */
};

struct projection {
    const struct member *member;
    const struct table *source;
    const struct table *rows; /* incoming: the source table, or the result of the member's SQL */
    struct filter_sql filter;
    struct table layout;                /* outgoing, under the target's names */
    struct value_source *value_sources; /* for each column of the layout */
    bool *used;                         /* for each column of the source */
    bool is_whole;                      /* the layout equals the source table's */
    bool is_rekeyed;                    /* the target's key, or lack of one, differs from the source's */
    bool key_is_proven;                 /* no two source rows share the key, even between two changes */
    bool key_is_enforced;               /* the source has a unique index on the key, perhaps a deferred one */
    bool needs_before;                  /* updates must come with their old rows */
    bool needs_images;                  /* a CD table must have all before images */
    bool needs_transform;               /* rows cannot be written as they arrive */
};

/* The projection points into itself, so it must not be moved. Validates the member's SQL at the source. */
MUST_CHECK bool projection_make(struct db *source_db, const struct db *target_db, const struct table *source,
                                const struct member *member, struct arena *arena, struct projection *projection,
                                struct error *err);

/* Fails if a key other than the source's is NULL or repeated in the current rows. Reads the whole table. */
MUST_CHECK bool projection_check_key(struct db *source_db, const struct projection *projection, struct arena *arena,
                                     struct error *err);

/* Like projection_check_key, but allows NULL, for a member in use. Reads nothing if the source enforces the key. */
MUST_CHECK bool projection_require_unique_key(struct db *source_db, const struct projection *projection,
                                              struct arena *arena, struct error *err);

/* Whether the member's changes must go through key_collision.h. */
static inline bool projection_key_may_collide(const struct projection *projection)
{
    return projection->is_rekeyed && projection->layout.key_count > 0 && !projection->key_is_proven &&
           !member_is_polled(projection->member);
}

static inline bool projection_has_sql(const struct projection *projection)
{
    return projection->rows != projection->source;
}

static inline bool projection_needs_whole_rows(const struct projection *projection)
{
    return projection->needs_transform || projection->needs_images || projection_has_sql(projection);
}

/* Asks the log for the old rows that the member needs. Conflict checking wants them too, but can do without. */
static inline void projection_request_old_rows(const struct projection *projection, const struct set *set,
                                               struct source_table *source_table)
{
    source_table->whole_rows |= projection_needs_whole_rows(projection);
    source_table->wants_old_rows |= source_table->whole_rows || set->on_conflict != CONFLICT_FORCE;
}

/* Adds the member's needs to the entry for its source table, which is appended if it is missing. */
void projection_add_source_table(const struct db *source_db, const struct projection *projection, const struct set *set,
                                 struct source_table *source_tables, size_t *count);

/* The table from which the target table is created. */
static inline const struct table *projection_model(const struct projection *projection)
{
    return projection->is_whole ? projection->source : &projection->layout;
}

/* `row` is an incoming row. */
static inline uint64_t projection_hash_key(const struct projection *projection, const struct value *row)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < projection->layout.key_count; i++) {
        hash = value_hash(&row[projection->value_sources[projection->layout.key[i]].index], hash);
    }
    return hash;
}
