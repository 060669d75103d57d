/*
 * Keeps a saved plan from running once the definitions that it was made from have changed. Each database holds a
 * definition_revision, which every command that changes definitions there replaces with a random number, before its
 * first step and after its last. A saved plan starts with a statement that fails unless the revision is the one that
 * the plan saw, or one of the plan's own two, so the plan can be run again until something else has changed.
 */
#pragma once

#include "define/plan_file/plan_file.h"

/* The revisions that one command's deferred plans were made from. Zero-initialize. */
struct revisions {
    struct arena arena;
    struct seen_revision {
        const char *fingerprint;
        const char *schema;
        const char *identity; /* NULL if the database has none */
        struct plan_revisions allowed;
        bool is_guarded;
        const char *check;   /* as in struct plan_file_server */
        const char *closing; /* the plan's last statement there; NULL if there is to be none */
    } * items;
    size_t count;
};

/* The connections of a command, of which some may be NULL. */
struct connections {
    struct db *const *items;
    size_t count;
};

/* Call before reading the database's definitions. Only the first call for a database counts. */
MUST_CHECK bool revisions_read(struct revisions *revisions, struct db *db, struct error *err);
/* Adds the guard for a database that gets its identity from the plan's latest steps. */
MUST_CHECK bool revisions_guard_new(struct revisions *revisions, struct db *db, const char *identity, struct plan *plan,
                                    struct error *err);
/* Adds the guards that the plan still needs to the plan file. Call before adding the plan. */
MUST_CHECK bool revisions_guard(struct revisions *revisions, struct connections connections, const struct plan *plan,
                                const struct plan_recorder *recorder, struct error *err);
/* Completes the plan file after its last plan, and empties the list. */
void revisions_close(struct revisions *revisions, struct plan_file *plan_file);

/* Runs the plan, and gives the databases that it changes new revisions. */
MUST_CHECK bool revisions_run_plan(struct connections connections, const struct plan *plan, struct error *err);
