/*
 * A set's checkpoint: its position in the source's log (spillway_position) and the status of each of its tables
 * (spillway_member). Both commit with the rows that they describe, which is what makes replication exactly-once.
 * Only this folder writes those two tables.
 */
#pragma once

#include "checkpoint/table_state.h"
#include "db/script.h"

/* Assignments for spillway_member that clear a table's load in ranges and its stale ranges. */
#define FORGET_RANGES "load_start = NULL, load_progress = NULL, stale_ranges = NULL"

/* The key and column types that a table gets only after a refresh, since its old rows would not fit them. */
struct looseness {
    bool awaits_key;
    const char *columns; /* a JSON list of the columns that await their types; or NULL */
};

static inline bool looseness_is_any(struct looseness looseness)
{
    return looseness.awaits_key || looseness.columns != NULL;
}

struct table_checkpoint {
    struct table_status status;
    struct looseness looseness;
    int64_t generation;           /* of the member's definition that the status belongs to */
    struct value definition_hash; /* of its columns and predicate; may be NULL */
    const char *after_load;       /* SQL for the key and indexes that the table has yet to get; or NULL */
    bool needs_snapshot;          /* a load in ranges has failed to meet the stream */
    const char *poll_token;       /* how far a polled table has read; NULL before its first poll */
    const char *recovery_window;  /* the predicate on commit times that it was last rewound for; or NULL */
    struct sequence
        overwritten_until; /* of a master's table: a load may have undone the replica's changes up to here */
};

struct checkpoint {
    /* The caller fills these in. */
    struct db *db;
    const struct set *set;
    const struct member *members;
    size_t count;
    const char *source_label;
    int64_t background_token; /* of a background load: the token under which its set lets it commit; otherwise 0 */
    bool keeps_position;      /* commits advance the tables' sync positions, and leave the stored position alone */

    struct position position;      /* its token is empty if the set has no place in any log */
    struct sequence ahead;         /* agents may have applied changes up to here; or zero */
    int64_t intent;                /* the last intent sequence that a CCD table was given */
    const char *stored_source_url; /* of the source that the position came from; or NULL */
    const char *stored_source_id;  /* NULL if the set has no row */
    int64_t generation;
    int64_t fencing_token;
    struct table_checkpoint *tables; /* one for each member */
    struct sequence *sync_positions; /* a copy of those in `tables`, as a plain array */
};

static inline bool checkpoint_is_background(const struct checkpoint *checkpoint)
{
    return checkpoint->background_token != 0;
}

static inline const struct table_status *checkpoint_table(const struct checkpoint *checkpoint, size_t member)
{
    return &checkpoint->tables[member].status;
}

static inline bool checkpoint_is_loaded(const struct checkpoint *checkpoint, size_t member)
{
    return !table_needs_rows(checkpoint_table(checkpoint, member));
}

static inline bool checkpoint_has_position(const struct checkpoint *checkpoint)
{
    return checkpoint->position.token[0] != '\0';
}

/* For a caller whose transaction stores `filled = 0` for the table. */
static inline void checkpoint_forget_rows(struct checkpoint *checkpoint, size_t member)
{
    checkpoint->tables[member].status.has_rows = false;
}

bool checkpoint_needs_loads(const struct checkpoint *checkpoint);
/* Whether every load that has begun is paused. The set then streams up to the present, although tables need loads. */
bool checkpoint_loads_are_paused(const struct checkpoint *checkpoint);

static inline bool checkpoint_loads_are_due(const struct checkpoint *checkpoint)
{
    return checkpoint_needs_loads(checkpoint) && !checkpoint_loads_are_paused(checkpoint);
}

bool checkpoint_has_synced_table(const struct checkpoint *checkpoint);
/* From the latest sync position on, the tables agree with each other. */
struct sequence checkpoint_latest_sync(const struct checkpoint *checkpoint);
struct set_positions checkpoint_positions(const struct checkpoint *checkpoint);

/* Commits the open transaction together with the position. `has_rows` has an entry for each member, or is NULL. */
MUST_CHECK bool checkpoint_commit(struct checkpoint *checkpoint, const struct position *position, const bool *has_rows,
                                  struct error *err);
MUST_CHECK bool checkpoint_store_position(struct checkpoint *checkpoint, const struct position *position,
                                          struct error *err);
MUST_CHECK bool checkpoint_store_intent(struct checkpoint *checkpoint, int64_t intent, struct error *err);
/*
 * Gives up the position and every sync position, which leaves gaps if `gap_cause` is given. The sequence stays, since
 * the next log must have a later epoch.
 */
MUST_CHECK bool checkpoint_reset(struct checkpoint *checkpoint, const char *gap_cause, struct error *err);
/* Creates the set's row, or changes its source. Unless `keeps_watermark`, the former source's watermark goes too. */
MUST_CHECK bool checkpoint_store_source(struct checkpoint *checkpoint, const char *source_id, bool keeps_watermark,
                                        struct error *err);
MUST_CHECK bool checkpoint_store_generation(struct checkpoint *checkpoint, struct error *err);

/* Makes a table's transition, and stores it. */
MUST_CHECK bool checkpoint_record(struct checkpoint *checkpoint, size_t member, const struct table_event *event,
                                  struct error *err);
/* Like checkpoint_record, but adds the statement to a script on the checkpoint's connection. */
MUST_CHECK bool checkpoint_record_in(struct script *script, struct checkpoint *checkpoint, size_t member,
                                     const struct table_event *event, struct error *err);
/* Makes a transition that another connection has stored. */
void checkpoint_note(struct checkpoint *checkpoint, size_t member, const struct table_event *event);
/* Records an EVENT_ADOPTED, and moves the set back to the event's position if need be. Other tables keep theirs. */
MUST_CHECK bool checkpoint_adopt(struct checkpoint *checkpoint, size_t member, const struct table_event *event,
                                 struct error *err);
/* A background load starts at the earliest of the tables that are catching up. A set moves back there to join them. */
MUST_CHECK bool checkpoint_join_tables_behind(struct checkpoint *checkpoint, struct error *err);
/* In the open transaction: says that the streamed tables have the changes up to a point beyond the position. */
MUST_CHECK bool checkpoint_advance_tables(struct checkpoint *checkpoint, struct sequence point, struct error *err);

/* Each stores one fact about a table. Texts are borrowed. */
MUST_CHECK bool checkpoint_store_table_generation(struct checkpoint *checkpoint, size_t member, struct error *err);
MUST_CHECK bool checkpoint_store_definition(struct script *script, const struct checkpoint *checkpoint, size_t member,
                                            int64_t hash, struct error *err);
MUST_CHECK bool checkpoint_store_poll_token(struct checkpoint *checkpoint, size_t member, const char *token,
                                            struct error *err);
MUST_CHECK bool checkpoint_store_recovery_window(struct checkpoint *checkpoint, size_t member, const char *window,
                                                 struct error *err);
MUST_CHECK bool checkpoint_store_overwritten(struct checkpoint *checkpoint, size_t member, struct sequence until,
                                             struct error *err);
MUST_CHECK bool checkpoint_store_after_load(struct checkpoint *checkpoint, size_t member, const char *sql,
                                            struct error *err);
MUST_CHECK bool checkpoint_store_needs_snapshot(struct checkpoint *checkpoint, size_t member, struct error *err);
/* Says that the table is filled anew, so that the sets which read it as a CCD table start over. */
MUST_CHECK bool checkpoint_store_refill(struct checkpoint *checkpoint, size_t member, struct error *err);

/* These take another connection to the target, and leave the struct alone. */
/* Commits with `point` as the tables' sync position, unless fenced off. Tables without `has_rows` may now be empty. */
MUST_CHECK bool checkpoint_commit_ahead(const struct checkpoint *checkpoint, struct db *db, struct sequence point,
                                        const bool *has_rows, struct error *err);
void checkpoint_add_event(struct sql *updates, const struct set *set, const struct member *member,
                          const struct table_event *event);
MUST_CHECK bool checkpoint_store_event(struct db *db, const struct set *set, const struct member *member,
                                       const struct table_event *event, struct error *err);
MUST_CHECK bool checkpoint_read_intent(struct db *db, const struct set *set, int64_t *intent, struct error *err);
MUST_CHECK bool checkpoint_raise_intent(struct db *db, const struct set *set, int64_t intent, struct error *err);
/* Makes the log show db->origin_set_id as the origin of the open transaction. Call before writing any row. */
MUST_CHECK bool checkpoint_set_origin(struct db *db, struct error *err);
