/* What an administrative command would do, as SQL for each server. It can be run, shown or saved. */
#ifndef SPILLWAY_DB_PLAN_H
#define SPILLWAY_DB_PLAN_H

#include <stdio.h>

#include "db/db.h"

enum step_kind {
    STEP_JOINT,       /* neighbouring ones succeed on all their servers, which then commit, the last one first */
    STEP_ALONE,       /* a transaction of its own, because it locks a table of the application's */
    STEP_NOTICE,      /* something that the user should know */
    STEP_DELETE_FILE, /* the text is a path; a missing file is no error */
};

struct step {
    enum step_kind kind;
    struct db *db;
    const char *text;
};

/* A zeroed plan is empty. */
struct plan {
    struct arena arena;
    struct step *steps;
    size_t count;
};

/* Copies the text. SQL may hold several statements, and has no closing semicolon. */
void plan_add(struct plan *plan, enum step_kind kind, struct db *db, const char *text);
#define plan_sql(plan, db, ...) plan_add((plan), STEP_JOINT, (db), sql_format((db), &(plan)->arena, __VA_ARGS__))
#define plan_alone(plan, db, ...) plan_add((plan), STEP_ALONE, (db), sql_format((db), &(plan)->arena, __VA_ARGS__))
#define plan_notice(plan, ...) plan_add((plan), STEP_NOTICE, NULL, arena_format(&(plan)->arena, __VA_ARGS__))
/* Inserts a row into a control table, unless one meets the condition, so that a saved plan can be run again. */
void plan_insert(struct plan *plan, struct db *db, const char *table, const char *columns, const char *values,
                 const char *condition);
/* Adds the builder's text, and leaves the builder empty. */
void plan_take(struct plan *plan, enum step_kind kind, struct db *db, struct sql *sql);

/* Steps that find a table busy are tried again for a while. */
MUST_CHECK bool plan_run(const struct plan *plan, struct error *err);
void plan_print(const struct plan *plan, FILE *out);
void plan_free(struct plan *plan);

#endif
