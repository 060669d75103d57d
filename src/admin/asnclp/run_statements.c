/* Carries out the tasks about a set's SQL statements. */
#include "admin/asnclp/runner.h"
#include "admin/replicas.h"
#include "admin/schedules.h"
#include "apply/statements.h"

static void plan_deletion(struct admin *admin, const struct set_site *site, const struct set_statement *statement)
{
    plan_sql(&admin->plan, site->control, "DELETE FROM %C WHERE %R AND before_or_after = %S AND stmt_number = %l",
             "ibmsnap_subs_stmts", set_condition(site->control, &site->set, &admin->arena),
             (const char[]){(char)statement->moment, '\0'}, statement->number);
}

/* A statement is known by its moment and its number or, if it is given none, its text. */
static bool is_meant(const struct set_statement *asked, const struct set_statement *old, struct arena *arena)
{
    return asked->moment == old->moment &&
           (asked->number >= 0 ? asked->number == old->number
                               : text_equal(asked->sql, statement_text(old->sql, arena)));
}

/* It keeps clear of the numbers that the script's other statements ask for. */
static int64_t next_number(const struct runner *runner, const struct set_statements *statements)
{
    const struct topology *topology = runner->topology;
    int64_t highest = 0;
    for (size_t i = 0; i < statements->count; i++) {
        highest = statements->items[i].number > highest ? statements->items[i].number : highest;
    }
    for (const struct script_task *task = runner->task; task < topology->tasks + topology->task_count; task++) {
        if (task->kind == TASK_CREATE_STATEMENT && tasks_share_set(task, runner->task) &&
            task->statement.statement.number > highest) {
            highest = task->statement.statement.number;
        }
    }
    return highest < INT64_MAX ? highest + 1 : highest;
}

bool run_create_statement(struct runner *runner, struct error *err)
{
    struct admin *admin = runner->admin;
    struct set_statement asked = runner->task->statement.statement;
    struct found_set found;
    struct set_statements all = {0};
    const struct set_statement *old = NULL;
    if (!runner_open_set(runner, &found, err)) {
        return false;
    }
    asked.sql = statement_text(asked.sql, &admin->arena);
    for (size_t i = 0; i < found.statements.count; i++) {
        if (old == NULL && is_meant(&asked, &found.statements.items[i], &admin->arena)) {
            old = &found.statements.items[i];
        } else {
            *ARENA_PUSH(&admin->arena, all.items, all.count) = found.statements.items[i];
        }
    }
    if (old != NULL && text_equal(statement_text(old->sql, &admin->arena), asked.sql) &&
        text_equal(old->accepted, asked.accepted)) {
        return true;
    }
    if (old != NULL) {
        plan_deletion(admin, &found.site, old);
    }
    asked.number = old != NULL ? old->number : asked.number >= 0 ? asked.number : next_number(runner, &all);
    if (!replicas_check_set(&found.site, &found.site.set, 1, err) || !statement_plan(admin, &found.site, &asked, err) ||
        !admin_carry_out(admin, err)) {
        return false;
    }
    *ARENA_PUSH(&admin->arena, all.items, all.count) = asked;
    found.statements = all;
    runner_remember_set(runner, &found);
    runner_report(runner, old != NULL ? "changed statement" : "added statement", text_of_integer(asked.number).text);
    return true;
}

bool run_drop_statement(struct runner *runner, struct error *err)
{
    struct admin *admin = runner->admin;
    const struct statement_task *task = &runner->task->statement;
    struct found_set found;
    struct set_statements kept = {0};
    if (!runner_find_set(runner, &found, err)) {
        return false;
    }
    for (size_t i = 0; i < found.statements.count; i++) {
        const struct set_statement *statement = &found.statements.items[i];
        bool is_named = false;
        for (size_t j = 0; j < task->number_count; j++) {
            is_named |= task->numbers[j] == statement->number;
        }
        if (is_named) {
            plan_deletion(admin, &found.site, statement);
        } else {
            *ARENA_PUSH(&admin->arena, kept.items, kept.count) = *statement;
        }
    }
    if (kept.count == found.statements.count) {
        return true;
    }
    if (!admin_carry_out(admin, err)) {
        return false;
    }
    found.statements = kept;
    runner_remember_set(runner, &found);
    runner_report(runner, "dropped statements of set", found.site.set.name);
    return true;
}
