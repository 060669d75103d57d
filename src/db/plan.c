#include "db/plan.h"

#include <errno.h>
#include <unistd.h>

#include "base/fail_point.h"
#include "base/log.h"
#include "base/task.h"
#include "db/script.h"
#include "db/sql/lexer.h"

#define LOCK_TIMEOUT (60 * SECOND)
#define SHORTEST_PAUSE (50 * MILLISECOND)
#define LONGEST_PAUSE (3200 * MILLISECOND)

bool plan_has_locks_for(const struct db *db, size_t table_count)
{
    enum {
        LOCKS_A_TABLE = 6 /* with its index, its TOAST table and its types */
    };
    return db->lock_budget == 0 || table_count * LOCKS_A_TABLE <= db->lock_budget;
}

/* A DO block counts as a CREATE, unless it follows a DROP. */
static enum phase choose_phase(const struct plan *plan, const struct step *step)
{
    if (step->db == NULL || !(step->db->driver->dialect.definitions_commit ||
                              (plan->lacks_locks && step->db->lock_budget > 0 && step->kind == STEP_JOINT))) {
        return PHASE_WITHIN;
    }
    if (text_starts_with(step->text, "DO ")) {
        return step > plan->steps && step[-1].phase == PHASE_AFTER ? PHASE_AFTER : PHASE_BEFORE;
    }
    return text_starts_with(step->text, "CREATE ") || text_starts_with(step->text, "ALTER ") ? PHASE_BEFORE
           : text_starts_with(step->text, "DROP ")                                           ? PHASE_AFTER
                                                                                             : PHASE_WITHIN;
}

void plan_add(struct plan *plan, enum step_kind kind, struct db *db, const char *text)
{
    if (plan->count == 0) {
        plan->table_count = 0;
        plan->lacks_locks = false;
    }
    /* Two connections to one database would wait for each other's uncommitted steps. */
    for (size_t i = plan->count; db != NULL && i-- > 0;) {
        if (plan->steps[i].db != NULL && db_same(plan->steps[i].db, db)) {
            db = plan->steps[i].db;
            break;
        }
    }
    *ARENA_PUSH(&plan->arena, plan->steps, plan->count) =
        (struct step){kind, db, arena_text(&plan->arena, text), PHASE_WITHIN};
    size_t first_to_phase = plan->count - 1;
    if (!plan->lacks_locks && db != NULL &&
        (text_starts_with(text, "CREATE TABLE ") || text_starts_with(text, "DROP TABLE ")) &&
        !plan_has_locks_for(db, ++plan->table_count)) {
        plan->lacks_locks = true;
        first_to_phase = 0;
    }
    for (struct step *step = plan->steps + first_to_phase; step < plan->steps + plan->count; step++) {
        step->phase = choose_phase(plan, step);
    }
}

void plan_alone_first(struct plan *plan, struct db *db, const char *text)
{
    plan_add(plan, STEP_ALONE, db, text);
    const struct step step = plan->steps[plan->count - 1];
    memmove(plan->steps + 1, plan->steps, (plan->count - 1) * sizeof step);
    plan->steps[0] = step;
}

void plan_take(struct plan *plan, enum step_kind kind, struct db *db, struct sql *sql)
{
    plan_add(plan, kind, db, sql_text(sql));
    sql_free(sql);
}

void plan_add_column(struct plan *plan, struct db *db, const struct table *table, const char *name, const char *type)
{
    plan_sql(plan, db, "ALTER TABLE %T ADD COLUMN %R%N %R", table,
             db->driver->dialect.adds_columns_blindly ? "" : "IF NOT EXISTS ", name, type);
}

void plan_insert(struct plan *plan, struct db *db, const char *table, const char *columns, const char *values,
                 const char *condition)
{
    plan_sql(plan, db,
             "INSERT INTO %C (%R)\n    SELECT %R\n    FROM (SELECT 1) one WHERE NOT EXISTS (SELECT 1 FROM %C WHERE %R)",
             table, columns, values, table, condition);
}

void plan_end_log(struct plan *plan, const char *log)
{
    *ARENA_PUSH(&plan->arena, plan->ended_logs, plan->ended_log_count) = arena_text(&plan->arena, log);
}

bool plan_added_a_column_again(const struct db *db, const char *text, const struct error *err)
{
    const struct dialect *dialect = &db->driver->dialect;
    bool exists = err->cause == CAUSE_DUPLICATE_COLUMN ||
                  (err->cause == CAUSE_DEFINITION_CONFLICT && strstr(text, "ADD INDEX spillway_") != NULL);
    if (!dialect->adds_columns_blindly || !exists || !token_is(lexer_next(&dialect->syntax, &text), "ALTER")) {
        return false;
    }
    /* After a comma the statement may have other actions, none of which has been done. */
    bool adds = false;
    int depth = 0;
    for (struct token token; !token_ends_text(token = lexer_next(&dialect->syntax, &text));) {
        adds |= token_is(token, "ADD");
        depth += (*token.start == '(') - (*token.start == ')');
        if (*token.start == ',' && depth == 0) {
            return false;
        }
    }
    return adds;
}

static bool run_step(const struct step *step, struct error *err)
{
    return db_run(step->db, err, "%R", step->text) || plan_added_a_column_again(step->db, step->text, err);
}

/* Other steps have their own limit on waits, may fail harmlessly, or cannot be repeated after a later step. */
static bool can_share_a_round_trip(const struct step *step)
{
    return text_starts_with(step->text, "INSERT ") || text_starts_with(step->text, "UPDATE ") ||
           text_starts_with(step->text, "DELETE ") || text_starts_with(step->text, "CREATE TABLE IF NOT EXISTS ") ||
           text_starts_with(step->text, "CREATE INDEX IF NOT EXISTS ");
}

/* Joins steps[*next] and those that follow it in its phase and on its server, and moves *next past them. */
static struct step join_steps(const struct step *steps, size_t count, size_t *next, struct arena *arena)
{
    struct step joined = steps[(*next)++];
    struct buffer text = {0};
    script_append(&text, joined.text);
    for (size_t taken = 1; can_share_a_round_trip(&joined) && *next < count; ++*next) {
        const struct step *step = &steps[*next];
        if (step->db == NULL || (step->db == joined.db && step->phase != joined.phase)) {
            continue;
        }
        if (step->db != joined.db || !can_share_a_round_trip(step) ||
            text.length + strlen(step->text) > script_most_bytes(step->db) ||
            (step->phase != PHASE_WITHIN && !plan_has_locks_for(step->db, ++taken))) {
            break;
        }
        script_append(&text, step->text);
    }
    joined.text = buffer_finish(&text, arena);
    return joined;
}

/* Outside a transaction. */
static void name_blocker_and_cancel_autovacuum(const struct step *step, struct error *err)
{
    const struct lock_driver *locks = step->db->driver->locks;
    SCOPED(arena_free) struct arena arena = {0};
    const char *blocker = err->cause == CAUSE_LOCK_TIMEOUT && locks->find_blocker != NULL
                              ? locks->find_blocker(step->db, step->text, &arena)
                              : NULL;
    size_t length = strlen(err->message);
    if (blocker != NULL) {
        (void)snprintf(err->message + length, sizeof err->message - length, "; blocked by %s", blocker);
    }
    if (err->cause == CAUSE_LOCK_TIMEOUT && locks->cancel_autovacuum != NULL) {
        locks->cancel_autovacuum(step->db, step->text);
    }
}

/* An ALTER that waits for a lock makes all later readers of its table wait too. */
static bool try_alone(const struct step *step, struct error *err)
{
    const struct lock_driver *locks = step->db->driver->locks;
    bool limits = locks->limit_waits != NULL && text_starts_with(step->text, "ALTER ");
    struct error later;
    bool ok = (!limits || locks->limit_waits(step->db, true, err)) && run_step(step, err);
    ok = (!limits || locks->limit_waits(step->db, false, ok ? err : &later)) && ok;
    if (!ok) {
        error_wrap(err, "changing %s", step->db->label);
        name_blocker_and_cancel_autovacuum(step, err);
    }
    return ok;
}

static struct lock_wait start_waiting(const struct plan *plan)
{
    return (struct lock_wait){.deadline = plan->lock_timeout != 0 ? clock_steady() + plan->lock_timeout : 0};
}

static bool run_phase(const struct plan *plan, const struct step *steps, size_t count, enum phase phase,
                      struct error *err)
{
    bool ok = true;
    for (size_t next = 0; ok && next < count;) {
        if (steps[next].phase != phase) {
            next++;
            continue;
        }
        struct arena arena = {0};
        const struct step step = join_steps(steps, count, &next, &arena);
        for (struct lock_wait wait = start_waiting(plan); ok && !try_alone(&step, err);) {
            ok = plan_may_retry(&wait, err);
        }
        arena_free(&arena);
        if (ok) {
            fail_point("plan.after_commit");
        }
    }
    return ok;
}

bool plan_is_first_on_its_server(const struct step *steps, size_t index)
{
    for (size_t i = index; i-- > 0;) {
        if (steps[i].db == steps[index].db) {
            return false;
        }
    }
    return steps[index].db != NULL;
}

static bool try_together(const struct step *steps, size_t count, struct error *err)
{
    bool ok = true;
    SCOPED(arena_free) struct arena arena = {0};
    struct step step = {0};
    size_t tried = 0;
    while (ok && tried < count) {
        bool is_first = plan_is_first_on_its_server(steps, tried);
        bool is_due = steps[tried].db != NULL && steps[tried].phase == PHASE_WITHIN;
        step = is_due ? join_steps(steps, count, &tried, &arena) : steps[tried++];
        ok = ((!is_first || db_begin(step.db, DB_DEFINE, err)) && (!is_due || run_step(&step, err))) ||
             error_wrap(err, "changing %s", step.db->label);
    }
    for (size_t i = tried; i-- > 0;) {
        if (plan_is_first_on_its_server(steps, i)) {
            ok = db_end(steps[i].db, ok, err);
            fail_point("plan.after_commit");
        }
    }
    if (!ok && step.db != NULL) {
        name_blocker_and_cancel_autovacuum(&step, err);
    }
    return ok;
}

bool plan_may_retry(struct lock_wait *wait, struct error *err)
{
    if (err->cause != CAUSE_LOCK_TIMEOUT && err->cause != CAUSE_OBJECT_IN_USE) {
        return false;
    }
    if (wait->deadline == 0) {
        wait->deadline = clock_steady() + LOCK_TIMEOUT;
    }
    int64_t pause = backoff_next(&wait->backoff, SHORTEST_PAUSE, LONGEST_PAUSE);
    if (clock_steady() > wait->deadline) {
        return error_hint(err,
                          "another session holds a conflicting lock: let that session finish, then run this again");
    }
    if (!wait->was_logged && pause >= SECOND / 2) {
        log_notice("%s; waiting for the session that holds the lock", err->message);
        wait->was_logged = true;
    }
    return task_sleep(pause, err);
}

static bool run_together(const struct plan *plan, const struct step *steps, size_t count, struct error *err)
{
    for (struct lock_wait wait = start_waiting(plan); !try_together(steps, count, err);) {
        if (!plan_may_retry(&wait, err)) {
            return false;
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (steps[i].kind == STEP_NOTICE) {
            log_notice("%s", steps[i].text);
        }
    }
    return true;
}

size_t plan_group_end(const struct plan *plan, size_t start)
{
    size_t end = start + 1;
    bool joint = plan->steps[start].kind == STEP_JOINT;
    while (joint && end < plan->count &&
           (plan->steps[end].kind == STEP_JOINT || plan->steps[end].kind == STEP_NOTICE)) {
        end++;
    }
    return end;
}

bool plan_delete_file(const struct db *db, const char *ending, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    const char *stem = db->driver->file_stem != NULL ? db->driver->file_stem(db, &arena) : db->label;
    const char *path = arena_format(&arena, "%s%s", stem, ending);
    return unlink(path) == 0 || errno == ENOENT ||
           error_set(err, ERROR_STOP, "cannot delete %s: %s", path, strerror(errno));
}

bool plan_run(const struct plan *plan, struct error *err)
{
    for (size_t start = 0; start < plan->count; start = plan_group_end(plan, start)) {
        const struct step *step = &plan->steps[start];
        if (step->kind != STEP_DELETE_FILE) {
            size_t count = plan_group_end(plan, start) - start;
            if (!run_phase(plan, step, count, PHASE_BEFORE, err) || !run_together(plan, step, count, err) ||
                !run_phase(plan, step, count, PHASE_AFTER, err)) {
                return false;
            }
        } else if (!plan_delete_file(step->db, step->text, err)) {
            return false;
        }
    }
    return true;
}

void plan_free(struct plan *plan)
{
    arena_free(&plan->arena);
    *plan = (struct plan){0};
}
