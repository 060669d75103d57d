#include "db/plan.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fail_point.h"
#include "base/log.h"
#include "base/task.h"

#define LOCK_PATIENCE (60 * SECOND)
#define LONGEST_PAUSE (2 * SECOND)

void plan_add(struct plan *plan, enum step_kind kind, struct db *db, const char *text)
{
    /* Two connections to one database would wait for each other's uncommitted steps. */
    for (size_t i = plan->count; db != NULL && i-- > 0;) {
        if (plan->steps[i].db != NULL && db_same(plan->steps[i].db, db)) {
            db = plan->steps[i].db;
            break;
        }
    }
    *ARENA_PUSH(&plan->arena, plan->steps, plan->count) = (struct step){kind, db, arena_text(&plan->arena, text)};
}

void plan_take(struct plan *plan, enum step_kind kind, struct db *db, struct sql *sql)
{
    plan_add(plan, kind, db, sql_text(sql));
    sql_free(sql);
}

void plan_insert(struct plan *plan, struct db *db, const char *table, const char *columns, const char *values,
                 const char *condition)
{
    plan_sql(plan, db,
             "INSERT INTO %C (%R)\n    SELECT %R\n    FROM (SELECT 1) one WHERE NOT EXISTS (SELECT 1 FROM %C WHERE %R)",
             table, columns, values, table, condition);
}

/* Where a definition would commit what came before it, tables are created before the transaction and dropped after it.
 */
enum phase {
    PHASE_BEFORE,
    PHASE_WITHIN,
    PHASE_AFTER
};

static enum phase phase_of(const struct step *step)
{
    if (step->db == NULL || !step->db->driver->dialect.definitions_commit) {
        return PHASE_WITHIN;
    }
    return text_starts_with(step->text, "CREATE ") || text_starts_with(step->text, "ALTER ") ? PHASE_BEFORE
           : text_starts_with(step->text, "DROP ")                                           ? PHASE_AFTER
                                                                                             : PHASE_WITHIN;
}

static bool run_apart(const struct step *steps, size_t count, enum phase phase, struct error *err)
{
    for (const struct step *step = steps; step < steps + count; step++) {
        if (phase_of(step) == phase) {
            if (!db_run(step->db, err, "%R", step->text)) {
                return error_wrap(err, "changing %s", step->db->label);
            }
            fail_point("plan.after_commit");
        }
    }
    return true;
}

static bool is_first_on_its_server(const struct step *steps, size_t index)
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
    size_t tried = 0;
    for (; ok && tried < count; tried++) {
        struct db *db = steps[tried].db;
        if (db != NULL) {
            ok = ((!is_first_on_its_server(steps, tried) || db_begin(db, DB_DEFINE, err)) &&
                  (phase_of(&steps[tried]) != PHASE_WITHIN || db_run(db, err, "%R", steps[tried].text))) ||
                 error_wrap(err, "changing %s", db->label);
        }
    }
    for (size_t i = tried; i-- > 0;) {
        if (is_first_on_its_server(steps, i)) {
            ok = db_end(steps[i].db, ok, err);
            fail_point("plan.after_commit");
        }
    }
    return ok;
}

static bool run_together(const struct step *steps, size_t count, struct error *err)
{
    int64_t deadline = clock_steady() + LOCK_PATIENCE;
    bool told = false;
    for (int64_t pause = 50 * MILLISECOND; !try_together(steps, count, err);
         pause += pause < LONGEST_PAUSE ? pause : 0) {
        if (!error_has_code(err, "55P03") && !error_has_code(err, "55006")) {
            return false;
        }
        if (clock_steady() > deadline) {
            return error_hint(err, "another session keeps it busy: let that session finish, then run this again");
        }
        if (!told && pause >= SECOND / 2) {
            log_notice("%s; waiting for the session that is in the way", err->message);
            told = true;
        }
        if (!task_sleep(pause, err)) {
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

/* Where the steps that share a transaction with the one at `start` end. */
static size_t group_end(const struct plan *plan, size_t start)
{
    size_t end = start + 1;
    bool joint = plan->steps[start].kind == STEP_JOINT;
    while (joint && end < plan->count &&
           (plan->steps[end].kind == STEP_JOINT || plan->steps[end].kind == STEP_NOTICE)) {
        end++;
    }
    return end;
}

bool plan_run(const struct plan *plan, struct error *err)
{
    for (size_t start = 0; start < plan->count; start = group_end(plan, start)) {
        const struct step *step = &plan->steps[start];
        if (step->kind != STEP_DELETE_FILE) {
            size_t count = group_end(plan, start) - start;
            if (!run_apart(step, count, PHASE_BEFORE, err) || !run_together(step, count, err) ||
                !run_apart(step, count, PHASE_AFTER, err)) {
                return false;
            }
        } else if (unlink(step->text) != 0 && errno != ENOENT) {
            return error_set(err, ERROR_STOP, "cannot delete %s: %s", step->text, strerror(errno));
        }
    }
    return true;
}

/* A line break in a name must not end the comment. */
static void print_comment(FILE *out, const char *lead, const char *text)
{
    (void)fprintf(out, "-- %s", lead);
    for (; *text != '\0'; text++) {
        (void)fputc((unsigned char)*text < ' ' ? ' ' : *text, out);
    }
    (void)fputc('\n', out);
}

void plan_print(const struct plan *plan, FILE *out)
{
    const struct db *server = NULL;
    for (const struct step *step = plan->steps; step != NULL && step < plan->steps + plan->count; step++) {
        if (step->kind == STEP_NOTICE || step->kind == STEP_DELETE_FILE) {
            print_comment(out, step->kind == STEP_NOTICE ? "" : "Delete the file ", step->text);
            continue;
        }
        if (step->db != server) {
            (void)fputs(server != NULL ? "\n" : "", out);
            print_comment(out, "At ", step->db->location);
            server = step->db;
        }
        (void)fprintf(out, "%s;\n", step->text);
    }
}

void plan_free(struct plan *plan)
{
    arena_free(&plan->arena);
    *plan = (struct plan){0};
}
