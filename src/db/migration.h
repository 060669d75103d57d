/* Versions and upgrades of the formats that we store in SQL tables, which docs/reference/compatibility.md lists. */
#pragma once

#include "db/plan.h"

/*
 * Plans the upgrade to the next version as STEP_JOINT, so that it commits together with the new version number. Where
 * DDL commits by itself, CREATE and ALTER run first, and must be safe to repeat after a kill. DROP runs last, so a kill
 * can leave that table behind.
 */
typedef bool migration_step(struct db *db, struct plan *plan, struct error *err);

struct format {
    const char *name;             /* as in "FILE holds NAME" */
    migration_step *const *steps; /* the first leads from version 1 to 2; the list ends with NULL */
    /* Gives 0 if the database holds nothing of this kind. */
    bool (*read_version)(struct db *db, int64_t *version, struct error *err);
    void (*plan_version)(struct db *db, int64_t version, struct plan *plan);
};

/* The version that this program writes. Only a new step can raise it. */
int64_t migration_latest_version(const struct format *format);
/*
 * Refuses a newer version. Upgrades an older one after migration_allow, and otherwise refuses it too. Called outside a
 * transaction, before the connection first uses the stored data.
 */
MUST_CHECK bool migration_require(const struct format *format, struct db *db, struct error *err);

/* Allows upgrades, which read-only commands never do. Called before any thread starts. */
void migration_allow(void);
