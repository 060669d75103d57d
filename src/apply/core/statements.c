#include "apply/core/statements.h"

#include <inttypes.h>

#include "catalog/statement_check.h"

/* A failure may spoil the transaction, so a statement whose failure can be accepted gets a savepoint. */
static bool run_one(struct db *db, const struct set_statement *statement, struct arena *arena, struct error *err)
{
    bool has_savepoint = statement->accepted != NULL && statement->moment != STATEMENT_AT_SOURCE;
    bool accepts = false;
    if (!statement_check(db, statement, arena, err) ||
        (has_savepoint && !db_run(db, err, "SAVEPOINT spillway_statement"))) {
        return false;
    }
    if (!db_run(db, err, "%R", statement_text(statement->sql, arena))) {
        if (err->sqlstate[0] == '\0' || !sqlstates_parse(statement->accepted, err->sqlstate, &accepts) || !accepts) {
            if (err->kind == ERROR_STOP || err->kind == ERROR_CONSTRAINT) {
                err->kind = ERROR_STOP;
                error_hint(err, "correct the statement, or list %s among its accepted SQLSTATEs", err->sqlstate);
            }
            return error_wrap(err, "statement %" PRId64 " (%.200s) failed with SQLSTATE %s", statement->number,
                              statement->sql, err->sqlstate);
        }
        if (has_savepoint && !db_run(db, err, "ROLLBACK TO SAVEPOINT spillway_statement")) {
            return false;
        }
    }
    return !has_savepoint || db_run(db, err, "RELEASE SAVEPOINT spillway_statement");
}

bool statements_run(struct context *context, enum statement_moment moment, struct error *err)
{
    const struct set_statements *statements = &context->definition.statements;
    struct db *db = moment == STATEMENT_AT_SOURCE ? context->db.source : context->db.target;
    SCOPED(arena_free) struct arena arena = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < statements->count; i++) {
        ok = statements->items[i].moment != moment || run_one(db, &statements->items[i], &arena, err);
    }
    return ok;
}

bool statements_run_at_source(struct context *context, struct error *err)
{
    struct cycle *cycle = context->cycle;
    cycle->ran_at_source = cycle->ran_at_source || statements_run(context, STATEMENT_AT_SOURCE, err);
    return cycle->ran_at_source;
}

bool statements_run_before_load(struct context *context, struct error *err)
{
    struct cycle *cycle = context->cycle;
    struct db *db = context->db.target;
    if (context->definition.statements.count == 0 || cycle->ran_before) {
        return true;
    }
    cycle->ran_before =
        statements_run_at_source(context, err) &&
        (db == NULL || db_end(db, db_begin(db, DB_WRITE, err) && statements_run(context, STATEMENT_BEFORE, err), err));
    return cycle->ran_before;
}
