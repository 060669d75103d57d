/* The commands that register, alter and drop source tables. */
#pragma once

#include "define/source/registration.h"

/* Adds to session->diagnostics whatever prevents capturing these tables. */
MUST_CHECK bool sources_check(struct session *session, const struct source_site *site,
                              const struct source_table *source_tables, size_t count, bool allow_keyless_partitions,
                              struct error *err);
/* Like registration_edit_of, but also finds out whether a new CCD table is complete. */
MUST_CHECK bool source_edit_registration(struct registration_edits *edits, const struct table *table,
                                         struct registration_edit **edit, struct error *err);
/* Plans the edits, adds the staged tables to Capture's log, and executes the plan. */
MUST_CHECK bool sources_register(struct registration_edits *edits, bool allow_keyless_partitions, struct error *err);
MUST_CHECK bool source_find_registration(const struct source_site *site, const char *name,
                                         const struct registration **found, struct error *err);
/* Drops the registration and its CD table. */
MUST_CHECK bool source_plan_drop(struct session *session, const struct source_site *site,
                                 const struct registration *registration, struct error *err);
/*
 * Drops Capture's log, unless Capture is running or a staged member needs it, not counting the ibmsnap_pruncntl rows
 * that match `leaving`. With no reader, it would hold back the source's log for ever.
 */
MUST_CHECK bool source_plan_idle_capture(struct session *session, const struct source_site *site, const char *leaving,
                                         struct error *err);

struct source_request {
    const char *source;
    struct text_list tables;
    struct source_options options;
    bool allow_keyless_partitions;
};

MUST_CHECK bool source_add(struct session *session, const struct source_request *request, struct error *err);
MUST_CHECK bool source_alter(struct session *session, const struct source_request *request, struct error *err);
MUST_CHECK bool source_drop(struct session *session, const char *source, const struct text_list *names,
                            struct error *err);
