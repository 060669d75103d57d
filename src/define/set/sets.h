/* Opens existing sets and defines new ones. */
#pragma once

#include "checkpoint/commands.h"
#include "define/source/source_site.h"
#include "define/table_index.h"

#define SYNC_PREFIX "sync_"

static inline bool set_is_of_sync(const struct set *set)
{
    return text_starts_with(set->name, SYNC_PREFIX) && text_equal(set->name, set->qualifier) && !set->is_to_master;
}

/* A set with its three servers open. */
struct set_site {
    struct set set;
    bool is_new;
    struct db *control;
    struct db *target;
    const char *control_server; /* the control server's name */
    struct source_site source;
    struct member *members;
    size_t member_count;
    struct member *added; /* by the plan */
    size_t added_count;
    bool replaces;         /* the plan may redefine members */
    struct position start; /* where the plan starts a direct set's log; unset if it has no token */
};

/* The old members come first, and then the added ones. */
static inline const struct member *set_site_member(const struct set_site *site, size_t index)
{
    return index < site->member_count ? &site->members[index] : &site->added[index - site->member_count];
}

static inline struct member_row set_site_row(const struct set_site *site, const struct member *member)
{
    return (struct member_row){site->target, &site->set, member, NULL};
}

static inline struct hint_arguments set_site_arguments(const struct set_site *site)
{
    return set_arguments(site->control, &site->set);
}

/* A set as a command line names it. The qualifier may be NULL where the name alone is enough. */
struct set_name {
    const char *control;
    const char *qualifier;
    const char *name;
};

/* Fills in control_server, for a set that exists. */
MUST_CHECK bool set_site_name_control(struct session *session, struct set_site *site, struct error *err);
/* Opens only the control server. */
MUST_CHECK bool set_site_find(struct session *session, const struct set_name *name, struct set_site *site,
                              struct error *err);
MUST_CHECK bool set_site_connect(struct session *session, struct set_site *site, struct error *err);
/* set_site_find, then set_site_connect. */
MUST_CHECK bool set_site_open(struct session *session, const struct set_name *name, struct set_site *site,
                              struct error *err);
/* Indexes the existing members by their target tables. The site must be connected. */
void set_site_index_members(const struct set_site *site, struct table_index *index);

/* Whether any member, existing or added, reads the source's log. */
bool set_site_reads_log(const struct set_site *site);
/*
 * Plans the control tables and server rows that the set needs, and the set's own rows if it is new. A new set must have
 * its qualifier, name, route and options filled in. The source's identity must be known, but is not planned here.
 */
MUST_CHECK bool set_plan(struct session *session, struct set_site *site, struct error *err);
/* For sleep_minutes and max_synch_minutes, and for refresh_type. */
const char *timing_minutes_sql(int64_t duration, struct arena *arena);
const char *timing_refresh_type(const struct timing *timing);
/* Fails unless the set's route supports its timing. */
MUST_CHECK bool set_check_timing(const struct set *set, struct error *err);

/* A negative field leaves that policy unchanged. */
struct policies {
    int on_conflict;
    int on_ddl;
    int structure;
};

/* Stores the policies in the set. Returns the SQL assignments for those that changed, each after a comma. */
const char *set_apply_policies(struct set *set, const struct policies *policies, struct arena *arena);

struct set_request {
    struct set_name set;
    const char *source;
    const char *target;
    const char *route;
    const char *ccd_schema;
    int activate;      /* -1 leaves it as it is */
    int fire_triggers; /* likewise */
    int replace_unfit; /* likewise */
    int64_t interval;  /* likewise; 0 takes the timer away */
    int64_t blocking;  /* likewise */
    const char *event;
    bool no_event;
    struct policies policies;
    bool refresh;
};

/* Stores the request's settings in the set, except for the policies. */
MUST_CHECK bool set_apply_request(struct session *session, struct set *set, const struct set_request *request,
                                  struct error *err);
/* Like set_add, but takes no definition lock, and returns the new set in `site`. */
MUST_CHECK bool set_create(struct session *session, const struct set_request *request, struct set_site *site,
                           struct error *err);
/* Opens the servers of a new set and plans it. The set must have its qualifier, name, route and options. */
MUST_CHECK bool set_plan_new(struct session *session, const char *control, const char *source, const char *target,
                             struct set_site *site, struct error *err);

MUST_CHECK bool set_add(struct session *session, const struct set_request *request, struct error *err);
