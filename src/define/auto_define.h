/* Creates the definitions that `sync` still needs. `check` makes the same plan, and only reports on it. */
#pragma once

#include "define/member/members.h"

struct sync_request {
    const char *source;
    const char *target; /* `check` may leave it out */
    const char *route;  /* NULL for the set's own, or direct */
    struct text_list tables;
    struct text_list excluded;
    struct text_list renames;
    struct text_list conditions; /* these may start with TABLE: */
    struct text_list columns;
    bool fire_triggers;
    bool replace_unfit;
    bool is_two_way;
    int conflict_level; /* or -1 */
    struct policies policies;
    enum load_kind load;
    const char *from; /* the log position of the tables that Apply does not load; or NULL */
    struct member_options options;
};

/* If the plan was run, site->control holds the lock of the set's qualifier. */
MUST_CHECK bool auto_define_sync(struct session *session, const struct sync_request *request, struct set_site *site,
                                 struct error *err);
/* Adds one table to the set of a `sync` that is running. */
MUST_CHECK bool auto_define_add_table(struct session *session, const struct sync_request *request,
                                      struct set_site *site, const struct table *table, struct error *err);
/* Fills session->diagnostics, and changes nothing. */
MUST_CHECK bool auto_define_check(struct session *session, const struct sync_request *request, size_t *table_count,
                                  struct error *err);
/* Whether the failure may be due to a source table that was altered or dropped after the site was opened. */
bool auto_define_met_migration(const struct set_site *site, const struct error *err);
