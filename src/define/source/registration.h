/* Collects changes to the registrations of source tables, and plans them. */
#pragma once

#include "define/column_names.h"

/* A negative option leaves the setting unchanged. */
struct source_options {
    struct text_list columns;
    struct text_list more_columns;
    int before_images;
    int splits_updates;
    int changes_only;
    int refresh_only;
    int is_ccd;
    int complete;
    int disable_refresh;
    int conflict_level;
    int recaptures;
};

struct registration_edit {
    const struct table *table;
    const struct registration *old; /* or NULL */
    struct registration new;
    bool *columns;    /* for each column: whether it is registered */
    bool is_outdated; /* the table no longer has the columns and the key that were registered */
    bool is_staged;   /* the table should have a CD table, if it can */
    bool is_planned;  /* registration_edits_plan planned a step for it */
    const struct source_site *site;
};

/* The edits of one plan. Initialize the first two fields and zero the rest. */
struct registration_edits {
    struct session *session;
    const struct source_site *site;
    bool takes_ccd_as_table; /* register a new table as an ordinary one, even if it looks like a CCD table */
    bool have_followed_ddl;  /* the caller has brought the registrations up to date */
    struct registration_edit **by_table;
};

/* Returns the table's edit, which starts from its registration or else from the defaults for its kind. */
struct registration_edit *registration_edit_of(struct registration_edits *edits, const struct table *table);
MUST_CHECK bool registration_edit_set_options(struct registration_edits *edits, struct registration_edit *edit,
                                              const struct source_options *options, struct error *err);
/* Extends the registration for a member that reads these columns from the CD table. */
MUST_CHECK bool registration_edit_add_reader(struct registration_edit *edit, const bool *used, bool needs_images,
                                             struct error *err);
MUST_CHECK bool registration_edits_plan(const struct registration_edits *edits, struct error *err);

/* Gives a flag for each column. Fails if the table is NULL or no longer has the registered columns. */
MUST_CHECK bool registration_find_columns(const struct db *source, const struct registration *registration,
                                          const struct table *table, struct arena *arena, const bool **registered,
                                          struct error *err);
/* Whether the table has the columns of a CCD table, and so is read as one by default. */
bool table_looks_like_ccd(const struct table *table);

/* Fails if a member reads the table and matches `use`, a condition on ibmsnap_pruncntl. */
MUST_CHECK bool source_require_unused(struct session *session, const struct source_site *site,
                                      const struct registration *registration, const char *use, struct error *err);
