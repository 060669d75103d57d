/* A plan: the SQL that an administrative command would run on each server. It can be run, shown or saved. */
#pragma once

#include <stdio.h>

#include "base/clock.h"
#include "base/pacing.h"
#include "db/db.h"

enum step_kind {
    STEP_JOINT,       /* adjacent steps share a transaction on each server; these commit in reverse order */
    STEP_ALONE,       /* a transaction of its own, because the step locks an application's table */
    STEP_NOTICE,      /* something that the user should know */
    STEP_DELETE_FILE, /* the text is appended to the database's path; a missing file is no error */
};

/*
 * If DDL would commit the open transaction, or one transaction has too few locks for all the tables, then tables are
 * created before the transaction and dropped after it.
 */
enum phase {
    PHASE_WITHIN,
    PHASE_BEFORE,
    PHASE_AFTER
};

struct step {
    enum step_kind kind;
    struct db *db;
    const char *text;
    enum phase phase;
};

/* Apply waits only briefly for a lock, and then reports what it is waiting for. */
#define PLAN_BRIEF_LOCK_TIMEOUT (2 * SECOND)
#define PLAN_SINGLE_TRY 1

/* A zeroed plan is empty. */
struct plan {
    struct arena arena;
    struct step *steps;
    size_t count;
    size_t table_count; /* how many tables the steps create or drop */
    bool lacks_locks;   /* one transaction cannot lock that many tables */
    /* Logs that earlier steps drop. Until those steps have run, the database still shows the logs. */
    const char **ended_logs;
    size_t ended_log_count;
    int64_t lock_timeout;  /* for how long steps that find a table busy are tried again; 0 for a minute */
    bool follows_deferred; /* earlier plans have not run yet, and may create what this plan finds missing */
};

/* Copies the text. SQL may hold several statements, and has no closing semicolon. */
void plan_add(struct plan *plan, enum step_kind kind, struct db *db, const char *text);
#define plan_sql(plan, db, ...) plan_add((plan), STEP_JOINT, (db), sql_format((db), &(plan)->arena, __VA_ARGS__))
#define plan_alone(plan, db, ...) plan_add((plan), STEP_ALONE, (db), sql_format((db), &(plan)->arena, __VA_ARGS__))
#define plan_notice(plan, ...) plan_add((plan), STEP_NOTICE, NULL, arena_format(&(plan)->arena, __VA_ARGS__))
/* Adds a step that commits before all that were added so far. */
void plan_alone_first(struct plan *plan, struct db *db, const char *text);
/* Inserts a row into a control table unless a row meets the condition, so that a plan file can be run again. */
void plan_insert(struct plan *plan, struct db *db, const char *table, const char *columns, const char *values,
                 const char *condition);
void plan_add_column(struct plan *plan, struct db *db, const struct table *table, const char *name, const char *type);
/* Adds the builder's text, and leaves the builder empty. */
void plan_take(struct plan *plan, enum step_kind kind, struct db *db, struct sql *sql);

/* Whether one transaction has the locks to create or drop so many tables. */
bool plan_has_locks_for(const struct db *db, size_t table_count);

void plan_end_log(struct plan *plan, const char *log);

/* The index after the last step that shares a transaction with the step at `start`. */
size_t plan_group_end(const struct plan *plan, size_t start);
bool plan_is_first_on_its_server(const struct step *steps, size_t index);

/* Zeroed before the first try. */
struct lock_wait {
    int64_t deadline;
    struct backoff backoff;
    bool was_logged;
};
/* After a failure: if a busy table was the cause and time remains, pauses and returns true. */
MUST_CHECK bool plan_may_retry(struct lock_wait *wait, struct error *err);
/* After a failure: whether the statement did nothing but add a column, or an index of ours, that exists already. */
bool plan_added_a_column_again(const struct db *db, const char *text, const struct error *err);
MUST_CHECK bool plan_delete_file(const struct db *db, const char *ending, struct error *err);

/* Steps that find a table busy are tried again for a while. */
MUST_CHECK bool plan_run(const struct plan *plan, struct error *err);
void plan_free(struct plan *plan);
