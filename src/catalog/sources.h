/* Reads a source server's registered tables and Capture's settings. */
#pragma once

#include "catalog/members.h"

enum before_images {
    IMAGES_OF_KEY = 'N',
    IMAGES_KEPT = 'K', /* because a member needs them */
    IMAGES_ASKED = 'Y' /* by the user; a CCD table then gets them by default */
};

enum source_structure {
    SOURCE_TABLE = 1,
    SOURCE_VIEW = 2,
    SOURCE_CCD = 3
};

/* How strictly changes at a table's replicas are checked for conflicts. */
enum conflict_level {
    CONFLICTS_NONE,
    CONFLICTS_STANDARD,
    CONFLICTS_ENHANCED
};

/* Ends with NULL. */
extern const char *const conflict_level_names[];

struct registration {
    const char *schema;
    const char *name;
    const char *cd_table; /* NULL while only direct sets use the table */
    const char *before_prefix;
    const char *signature;       /* of the registered columns */
    const char *stored_schema;   /* of the whole table, if its log is read; see stored_schema.h. May be NULL */
    const char *dropped_columns; /* see dropped_columns.h; or NULL */
    enum column_choice choice;
    enum source_structure structure;
    bool condensed; /* this and `complete` describe a CCD table */
    bool complete;
    bool refresh_only;
    enum before_images before_images;
    bool splits_updates;
    bool changes_only;
    enum conflict_level conflict_level;
    bool recaptures;        /* what Apply brings from a replica, or from a master, is staged for the other sets */
    const char *ccd_schema; /* its internal CCD table, or NULL */
    const char *ccd_table;
    const char *state; /* I inactive, A being captured, S stopped */
    const char *state_info;
    struct sequence oldest; /* the CD table is complete only after this sequence */
    const char *gap_cause;  /* why earlier changes are missing; or NULL */
    const char *published;  /* the signature of its columns in a queue; see queue_tables_read */
    bool disable_refresh;
    int64_t generation;  /* new with each CD table; identifies the table in segments */
    int64_t pruned_time; /* the commit time of the last change that was pruned, or 0 */
    struct fault fault;
};

/* Whether the registration's options need before images. A member may need them regardless. */
static inline bool registration_wants_old_rows(const struct registration *registration)
{
    return registration->before_images == IMAGES_ASKED || registration->splits_updates || registration->changes_only;
}

static inline bool registration_is_of_log(const struct registration *registration)
{
    return registration->structure == SOURCE_TABLE && !registration->refresh_only;
}

struct registrations {
    struct registration *items;
    size_t count;
    struct name_index index;
};

MUST_CHECK bool registrations_read(struct db *capture, struct arena *arena, struct registrations *registrations,
                                   struct error *err);
/* The same, with other queries first in the round trip, as for script_query. */
MUST_CHECK bool registrations_read_after(struct db *capture, const char *const *queries, size_t count,
                                         struct arena *arena, struct result *results,
                                         struct registrations *registrations, struct error *err);
const struct registration *registrations_find(const struct registrations *registrations, const char *schema,
                                              const char *name);
/* The condition that picks the table's rows in Capture's control tables. */
const char *source_condition(const struct db *capture, const char *schema, const char *name, struct arena *arena);
/* Picks the registration's row, unless it has followed a schema change since it was read. */
const char *registration_condition(const struct db *capture, const struct registration *registration,
                                   struct arena *arena);
/* An SQL expression whose value changes when a registration is added, removed, recreated, altered or stopped. */
const char *registrations_digest_sql(const struct db *capture, struct arena *arena);

struct capture_settings {
    int64_t retention; /* durations are in microseconds */
    int64_t retention_bytes;
    int64_t keep_applied;
    int64_t prune_interval;
    int64_t memory;
    int64_t compare_interval;
    int64_t suspended;
    int64_t prune_now;
};

#define SMALLEST_MEMORY (64 * 1024)
#define DEFAULT_MEMORY (96 * 1024 * 1024)

MUST_CHECK bool capture_settings_read(struct db *capture, struct capture_settings *settings, struct error *err);
/* The name of the log that serves all of a Capture schema's staged sets. */
const char *capture_log_name(const struct db *db, struct arena *arena);

/* The lowest real commit sequence. A lower synchpoint is a member's request that Capture start on its table. */
extern const struct sequence first_real_sequence;

/* The SOURCE of a command in a hint, quoted for the shell, with --schema unless that is the default. */
struct hint_arguments source_arguments(const struct db *source);
/* The same, for a source that is not open. */
struct hint_arguments source_label_arguments(const char *label, const char *schema);

/* Capture stores no cause when it begins to capture a table. */
static inline const char *registration_gap_cause(const char *stored)
{
    return stored != NULL ? stored : "the table was registered again, and its earlier changes were not kept";
}
