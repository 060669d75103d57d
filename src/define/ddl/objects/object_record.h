/*
 * What is known of the objects around a set's target tables: types, indexes, defaults and generated columns. A change
 * to one is followed in two steps. Loosening comes at once, and removes what could refuse a row of the source.
 * Tightening waits until the set has caught up, since earlier rows need not suit what it adds.
 *
 * Each table's record is a JSON object in spillway_member.objects. The modules that own its keys describe them.
 */
#pragma once

#include "base/format/json.h"
#include "catalog/members.h"
#include "mapping/projection.h"

struct object_record {
    const struct member *member;
    const struct projection *projection; /* NULL until the member is bound */
    json_t *json;                        /* NULL if the member has no row */
    const char *stored;
    const char *after_load;
    struct sequence position; /* the table has every change up to here; zero if it is not loaded, or is behind */
    bool has_started;         /* it has a sync position */
};

struct object_records {
    /* The caller fills these in. */
    struct db *source;
    struct db *target;
    const struct set *set;
    struct arena *arena;
    int64_t lock_timeout; /* see struct plan */

    struct object_record *items;
    size_t count;
    uint32_t epoch;              /* of the set's position; 0 if it has none */
    bool is_ahead;               /* agents may have applied changes beyond that position */
    struct schema target_tables; /* read when first needed */
    size_t alteration_count;
};

/* The caller frees the records in any case. */
MUST_CHECK bool object_records_read(struct object_records *records, const struct member *members, size_t count,
                                    struct error *err);
/* Stores those that have changed. */
MUST_CHECK bool object_records_store(struct object_records *records, struct error *err);
void object_records_free(struct object_records *records);

static inline bool object_record_may_alter(const struct object_records *records, const struct object_record *record)
{
    return records->set->on_ddl == DDL_FOLLOW && !member_is_two_way(record->member);
}

/* *table is NULL if the target table is gone. */
MUST_CHECK bool object_record_find_target(struct object_records *records, const struct object_record *record,
                                          const struct table **table, struct error *err);
/* Runs the plan, stores the record with it, and frees the plan. After a failure the record is as it was stored. */
MUST_CHECK bool object_record_run(struct object_records *records, struct object_record *record, struct plan *plan,
                                  struct error *err);
/* Has the table refreshed. `cause` completes "because". */
MUST_CHECK bool object_record_note_gap(struct object_records *records, struct object_record *record, const char *cause,
                                       struct error *err);
/* Whether the target refused a statement that would fail again. */
bool object_ddl_was_refused(const struct error *err);
