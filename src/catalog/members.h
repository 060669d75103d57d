/* Reads a set's members from a control server. */
#pragma once

#include "catalog/sets.h"
#include "catalog/target_types.h"
#include "db/plan.h"

enum member_state {
    MEMBER_NEW = 'N',
    MEMBER_LOADING = 'L',
    MEMBER_CATCHING_UP = 'F', /* it is behind the set, after a background load or a wait for a lock */
    MEMBER_ACTIVE = 'A',
    MEMBER_DROPPED = 'D',        /* the source table is gone; if it returns, the member is reloaded */
    MEMBER_WAITING = 'W',        /* for a manual load */
    MEMBER_MANUALLY_LOADED = 'H' /* the target table is correct as of load_point, where Apply is to start */
};

/* Where a member's rows come from. */
enum feed {
    FEED_LOG,
    FEED_REFRESH, /* the whole table, in each cycle */
    FEED_VIEW,    /* the difference from the last cycle's rows */
    FEED_CCD      /* the new rows of an external or internal CCD table */
};

/* How the columns were chosen. */
enum column_choice {
    CHOICE_LISTED,  /* a new source column is ignored */
    CHOICE_DEFAULT, /* the set's on_ddl decides about a new source column */
    CHOICE_ALL      /* like CHOICE_DEFAULT, and no column has been left out so far */
};

/* Both end with NULL. */
extern const char *const feed_names[];
extern const char *const column_choice_names[];

enum column_type {
    COLUMN_AFTER = 'A',
    COLUMN_BEFORE = 'B',
    COLUMN_COMPUTED = 'C',
    COLUMN_AGGREGATE = 'F'
};

struct member_column {
    const char *target_name;
    const char *expression; /* for an image, the source column's name */
    enum column_type type;
    bool is_key;
};

static inline bool column_is_computed(const struct member_column *column)
{
    return column->type == COLUMN_COMPUTED || column->type == COLUMN_AGGREGATE;
}

/* A column that a history table keeps, though its source has dropped it. */
struct kept_column {
    const char *target_name;
    int number; /* that of the source's column; or 0 */
    enum column_type type;
};

/* Whether a member has taken the last changes of its dropped source table. */
enum drain_result {
    DRAIN_PENDING,
    DRAIN_ABANDONED,
    DRAIN_COMPLETE
};

struct member {
    const char *source_schema;
    const char *source_name;
    const char *target_schema;
    const char *target_name;
    const struct target_type *type;
    bool condensed;
    bool complete;
    const char *predicate;        /* on rows; or NULL */
    const char *change_predicate; /* on changes alone; or NULL */
    enum feed feed;
    enum column_choice choice;
    const char *signature;     /* of the source columns that the member uses, as they were when it was defined */
    const char *stored_schema; /* of the whole source table; see stored_schema.h. May be NULL */
    enum member_state state;
    struct sequence load_point;
    struct sequence drain_until; /* where its source table was found to be dropped; or zero */
    enum drain_result drained;
    int64_t generation; /* new with each definition, and with each request for a reload */
    struct member_column *columns;
    size_t column_count;
    struct kept_column *kept;
    size_t kept_count;
    struct fault fault;
    const char *set_arguments; /* its set's, for hints; see set_arguments */
};

/* Whether it has a predicate or a computed column. */
bool member_has_sql(const struct member *member);
/* Whether one of its columns has that name at the target, in any case of letters. Kept columns do not count. */
bool member_has_column(const struct member *member, const char *target_name);
/* Whether one of its kept columns stands for the source's column with that number. */
bool member_keeps_column(const struct member *member, int number);
/* The JSON for kept_columns in ibmsnap_subs_membr; or NULL. */
const char *member_encode_kept(const struct member *member, struct arena *arena);
/* Whether it has yet to take the last changes of its source table, if that is dropped. */
bool member_awaits_drain(const struct member *member);

static inline bool member_has_source(const struct member *member, const char *schema, const char *name)
{
    return text_equal(member->source_name, name) && text_equal(member->source_schema, schema);
}

static inline bool member_has_target(const struct member *member, const char *schema, const char *name)
{
    return text_equal(member->target_name, name) && text_equal(member->target_schema, schema);
}

/* The CONTROL, SET and TABLE of a command in a hint, quoted for the shell. */
const char *member_hint_arguments(const struct db *target, const struct member *member, struct arena *arena);
/* A table's name for a hint. "main" stands for no schema, on the engines that have none. */
struct shell_word member_table_word(const char *schema, const char *name, struct arena *arena);

/* The arguments and options of the `member add --replace` that defines the member again. Its columns are left to the
 * user. */
const char *member_replace_arguments(const struct member *member, struct arena *arena);

/* Whether the target table only ever gains rows. */
static inline bool member_appends(const struct member *member)
{
    return !member->condensed;
}

/* Whether a reload makes the target table correct, whatever changes were missed. */
static inline bool member_can_reload(const struct member *member)
{
    return member->condensed && member->complete;
}

/* Whether the target table holds its source's present rows, rather than changes or totals. */
static inline bool member_is_copy(const struct member *member)
{
    return !member->type->aggregates && (!member->type->is_ccd || member_can_reload(member));
}

/* Of a member that reads a master: what identifies its table in spillway_dispute. */
static inline int64_t member_hash_source(const struct member *member)
{
    return (int64_t)(text_hash(member->source_name, text_hash(member->source_schema, 0)) >> 1);
}

static inline bool member_is_two_way(const struct member *member)
{
    return member->type->is_two_way;
}

static inline bool member_is_to_master(const struct member *member)
{
    return member->type->structure == STRUCTURE_MASTER;
}

/* Whether the member's changes are read from the source's log. */
static inline bool member_is_logged(const struct member *member)
{
    return member->feed == FEED_LOG && member->type->structure != STRUCTURE_BASE_AGGREGATE;
}

/* Whether the target is a CCD table whose logged changes no reload could make up for. */
static inline bool member_is_history(const struct member *member)
{
    return member->type->is_ccd && member_is_logged(member) && !member_can_reload(member);
}

/* Whether the member's rows come from a query in each cycle. */
static inline bool member_is_polled(const struct member *member)
{
    return member->feed != FEED_LOG || member->type->aggregates;
}

MUST_CHECK bool members_read(struct db *control, const struct set *set, struct arena *arena, struct member **members,
                             size_t *count, struct error *err);
/* The member of a two-way set that copies the same tables in the other direction; or NULL. */
const struct member *members_find_partner(const struct member *members, size_t count, const struct member *member);
/* A hash of the member's column definitions. */
uint64_t member_hash_columns(const struct member *member, uint64_t seed);
/* The text of the member's predicates that mention commit times; or NULL. */
const char *member_time_predicates(const struct db *source, const struct member *member, struct arena *arena);
/* The condition that picks the member's rows among its set's, in any control table. */
const char *member_condition(const struct db *db, const struct member *member, struct arena *arena);
/* Gives the member its row in the source's ibmsnap_pruncntl, with a NULL synchpoint, unless it has one. */
const char *member_pruncntl_insert(const struct db *capture, const struct set *set, const struct member *member,
                                   const char *control_server, struct arena *arena);
/* Like member_pruncntl_insert, but first deletes a row of another generation, route or source table. */
const char *member_pruncntl_sql(const struct db *capture, const struct set *set, const struct member *member,
                                const char *control_server, struct arena *arena);
/*
 * Finds the member among rows that start with a target table's schema and name. The rows are mostly in the members'
 * order, so the search starts at *row, where the previous search ended.
 */
bool member_find_row(const struct result *rows, const struct member *member, size_t *row);
