/* A set's state during one attempt: connections, definition, tables and checkpoint. */
#pragma once

#include "apply/core/cycle.h"
#include "apply/core/definition.h"
#include "apply/core/options.h"
#include "base/task.h"
#include "catalog/queues.h"
#include "catalog/tables.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/watermark.h"
#include "define/ddl/objects/object_record.h"
#include "define/ddl/propagate.h"
#include "define/set/sets.h"
#include "mapping/table_map.h"

struct set_connections {
    struct db *control;
    struct db *source;
    struct db *capture;    /* DB_CAPTURE of the source */
    struct db *checkpoint; /* holds the set's lock, its checkpoint and its published state; the sink supplies it */
    struct db *target;     /* the same connection if the sink keeps its rows in tables there; otherwise NULL */
    const char *control_id;
    const char *source_id;
};

struct source_catalog {
    struct schema tables;
    struct registrations registrations;
    struct queue_row queue; /* on the queue route; read before the two fields above */
    struct throttle checks;
    bool has_had_changes; /* since the last check */
};

struct load_choice {
    struct table_extent extent; /* of the source table */
    bool is_in_ranges;
};

/* The state of object_watch.c. */
struct object_watch {
    struct object_records records; /* one for each member of the definition */
    size_t *record_of;             /* for each member of the attempt */
    struct sequence spelled_until; /* changes up to here may use a type's former definition */
    struct sequence due_at;        /* the position from which DDL may add restrictions */
    bool is_pending;               /* some such DDL is still to run */
    bool has_indexes_to_drop;      /* a lock has kept an index that the source has dropped */
};

/* The state of lock_waits.c, which lasts from one attempt to the next. */
struct lock_waits {
    struct postponed_members tables; /* left out of the set's attempts */
    uint64_t digest;                 /* of the definition when they were left out */
    int64_t next_probe_at;           /* when to test their locks again */
    int64_t next_try_at;             /* for other DDL; 0 if none was postponed in this attempt */
    char message[1024];
};

struct context {
    const struct apply_options *options;
    struct embedded_capture *embedded_capture; /* at the source, or NULL */
    struct cycle *cycle;
    struct lock_waits *lock_waits;
    int64_t started_at; /* when the worker started, on the steady clock */
    struct arena arena;
    struct set_connections db;
    struct definition definition;
    struct set *set;        /* the definition's set */
    struct member *members; /* those that this attempt applies; table_map.count says how many */
    struct source_catalog catalog;
    struct object_watch objects;
    struct table_map table_map;
    struct checkpoint checkpoint;
    const struct route *route;
    struct load_choice *load_choices; /* for each member, once a load has been planned */
    bool once;                        /* nothing waits for a cycle to become due */
    bool is_bounded;                  /* the cycle has an end */
    bool has_deferred_tables;         /* some tables are in a manual or background load, or await a lock */
    bool made_progress;               /* so another attempt is not a retry loop */
};

/* Opens the control server, and reads the definition. The caller then chooses the members. */
MUST_CHECK bool context_open(struct context *context, const struct definition_key *key, struct error *err);
void context_add_member(struct context *context, const struct member *member);
MUST_CHECK bool context_open_source(struct context *context, struct error *err);
/* Once the sink has connected: checks the watermark, and takes the set's lock unless this is a background load. */
MUST_CHECK bool context_take_set(struct context *context, struct error *err);
/* Gives up the set's lock. */
void context_close_checkpoint(struct context *context);
void context_close(struct context *context);
/* Opens the set as a command would, to change its definition. The caller finishes the session in any case. */
MUST_CHECK bool context_open_session(const struct context *context, struct session *session, struct set_site *site,
                                     struct error *err);

/* Whether some of the set's tables are not current with its position. */
static inline bool context_lacks_tables(const struct context *context)
{
    return context->has_deferred_tables || checkpoint_loads_are_paused(&context->checkpoint);
}

static inline bool context_is_background(const struct context *context)
{
    return context->checkpoint.background_token != 0;
}

static inline bool context_is_two_way(const struct context *context)
{
    return context->table_map.count > 0 && member_is_two_way(context->members);
}

/* A feed has only its changes, and no rows to load or to compare with. */
static inline bool context_source_has_rows(const struct context *context)
{
    return !context->db.source->driver->source->has_only_history;
}

static inline bool context_check_definition(struct context *context, struct error *err)
{
    return definition_check(&context->definition, context->db.control, false, err);
}

bool context_reads_log(const struct context *context);
const struct registration *context_registration(const struct context *context, size_t member);
/* The name by which the source knows the control server. */
const char *context_control_name(struct context *context);
/* A sequence after all that the source has committed, in the same epoch as the given sequence. */
MUST_CHECK bool context_mark_present(const struct context *context, struct sequence of_epoch, struct sequence *present,
                                     struct error *err);
/* Before the mark at which a bounded cycle ends. Sets *has_looked if the source may have logged something. */
MUST_CHECK bool context_log_pending_changes(struct context *context, bool *has_looked, struct error *err);
struct watermark_scope context_watermark_scope(const struct context *context);
/* Clears source_rewound. */
MUST_CHECK bool context_accept_source(struct context *context, struct error *err);

/* The arguments that name the set, a member or a source table in a hint's command. */

struct hint_arguments context_set_arguments(const struct context *context);
struct hint_arguments context_member_arguments(const struct context *context, size_t member);
struct hint_arguments context_source_arguments(const struct context *context, const struct table *table);
