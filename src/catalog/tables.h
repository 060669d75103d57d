/* Creates, upgrades and drops the control tables. docs/reference/control-tables.md says what their columns mean. */
#pragma once

#include "db/plan.h"

/* Each group is created and dropped as a whole. */
enum control_group {
    CONTROL_IDENTITY, /* in every database that has another group */
    CONTROL_CAPTURE,  /* at a source, in DB_CAPTURE */
    CONTROL_APPLY,    /* at a control server */
    CONTROL_TARGET,   /* at a target */
};

/* If Capture's tables are in a separate file, asking for CONTROL_CAPTURE also checks that file's format. */
MUST_CHECK bool catalog_has(struct db *db, enum control_group group, bool *found, struct error *err);
/* Plans the group's tables and first rows, unless they exist. */
MUST_CHECK bool catalog_plan_create(struct db *db, enum control_group group, struct plan *plan, struct error *err);
/* Plans the group's tables without checking what exists. CONTROL_IDENTITY gets a version, and an empty identity. */
void catalog_plan_tables(struct db *db, enum control_group group, struct plan *plan);
/* Plans the control schema, if the engine has schemas. */
void catalog_plan_schema(struct db *db, struct plan *plan);
void catalog_plan_drop(struct db *db, enum control_group group, struct plan *plan);
bool catalog_drops_identity(const struct db *db, const char *statement, struct arena *arena);
/* Call before each statement of a format 1 plan. If the statement starts dropping a group, drops its newer tables. */
MUST_CHECK bool catalog_drop_additions(struct db *db, const char *statement, struct error *err);
/* Whether this is the name of a control table, in any Capture schema. */
bool catalog_declares(const char *name);
/* The names of all control tables but the identity's. The list ends with NULL. */
const char *const *catalog_table_names(struct arena *arena);
/* A control table as a loader or a scan needs it. */
const struct table *catalog_table(const struct db *db, const char *name, struct arena *arena);
/* Maps one of our own tables onto itself, for a loader. */
struct mapping catalog_mapping(const struct table *table, enum encoding encoding, struct arena *arena);

/* The identity that we stored in the database, or NULL. Checks the format of the control tables first. */
MUST_CHECK bool catalog_read_identity(struct db *db, struct arena *arena, const char **identity, struct error *err);
/* Like catalog_read_identity, but reports an older format in *is_older and leaves it unchanged. */
MUST_CHECK bool catalog_peek_identity(struct db *db, struct arena *arena, const char **identity, bool *is_older,
                                      struct error *err);
/* Requires the present format, also of groups that a format 1 plan created later. Call outside a transaction. */
MUST_CHECK bool catalog_require_format(struct db *db, struct error *err);
/* For a database that has an identity; see define/plan_file/revisions.h. */
MUST_CHECK bool catalog_read_revision(struct db *db, int64_t *revision, struct error *err);
/* Does nothing unless the database has an identity and the present format. */
MUST_CHECK bool catalog_renew_revision(struct db *db, struct error *err);
/* Plans to store the identity, in place of any other. */
MUST_CHECK bool catalog_plan_identity(struct db *db, const char *identity, struct plan *plan, struct error *err);
/* A positive number that no earlier definition is likely to have had. It has 40 bits, so that sums do not overflow. */
int64_t catalog_new_generation(void);
