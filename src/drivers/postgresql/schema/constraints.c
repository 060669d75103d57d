#include "drivers/postgresql/schema/constraints.h"

#include "drivers/postgresql/do_block.h"
#include "drivers/postgresql/query.h"

static const char constraints_sql[] = {
#include "drivers/postgresql/sql/constraints.sql.inc"
};

/* With no search path, every name in a definition comes qualified. */
static bool read_constraints(struct db *db, struct arena *arena, struct constraints *constraints, struct error *err)
{
    struct result rows = {0};
    bool ok = db_begin(db, DB_READ, err) && db_run(db, err, "SET LOCAL search_path = ''") &&
              db_query_template(db, arena, &rows, err, constraints_sql);
    constraints_from_result(constraints, &rows, arena);
    return db_end(db, ok, err);
}

static bool read_counter(struct db *db, const struct constraint *counter, struct counter_state *count,
                         struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result row;
    bool ok =
        pg_query_catalog(db, &arena, &row, err,
                         "SELECT last_value + seqincrement * is_called::int, seqincrement < 0, seqincrement FROM %R, "
                         "pg_catalog.pg_sequence WHERE seqrelid = %S::regclass",
                         counter->name, counter->name);
    if (ok && row.row_count > 0) {
        *count = (struct counter_state){result_integer(&row, 0, 0), result_integer(&row, 0, 1),
                                        result_integer(&row, 0, 2), result_integer(&row, 0, 0)};
    }
    return ok;
}

/* A column without a sequence gets one as a serial column would, which works for any numeric type. */
static const char *counter_sql(const struct db *db, const struct constraint_request *request, struct arena *arena)
{
    const struct constraint *constraint = &request->constraint;
    const char *sequence = request->counter != NULL ? request->counter->name
                                                    : sql_format(db, arena, "%Q", constraint->schema, constraint->name);
    struct sql sql = {.db = db};
    if (request->counter == NULL) {
        sql_add(
            &sql,
            "CREATE SEQUENCE IF NOT EXISTS %R%R OWNED BY %T.%N;\nALTER TABLE %T ALTER %N SET DEFAULT nextval(%S);\n",
            sequence, request->count.descends ? " INCREMENT -1 MAXVALUE 9223372036854775807" : "", request->table,
            constraint->columns[0], request->table, constraint->columns[0], sequence);
    }
    sql_add(&sql, "SELECT pg_catalog.setval(%S, %l, false) FROM %R WHERE last_value %R %l", sequence,
            request->count.next, sequence, request->count.descends ? ">" : "<", request->count.next);
    return sql_finish(&sql, arena);
}

static const char *constraint_sql(const struct db *db, const struct constraint *constraint, struct arena *arena)
{
    switch (constraint->kind) {
    case CONSTRAINT_CHECK:
        return sql_format(db, arena, "CHECK %R", constraint->definition);
    case CONSTRAINT_FOREIGN_KEY:
        return constraint->definition != NULL
                   ? sql_format(db, arena, "%R%R", constraint_foreign_key_sql(db, constraint, arena),
                                constraint->definition)
                   : sql_format(db, arena, "%R ON DELETE %R ON UPDATE %R %R",
                                constraint_foreign_key_sql(db, constraint, arena), constraint->on_delete,
                                constraint->on_update, constraint->modifier);
    default:
        return constraint->definition != NULL
                   ? constraint->definition
                   : sql_format(db, arena, "UNIQUE %R",
                                constraint_column_list(db, constraint->columns, constraint->column_count, arena));
    }
}

static bool plan_constraint(struct db *db, struct constraint_request *request, struct arena *arena, struct error *err)
{
    (void)err;
    const struct constraint *constraint = &request->constraint;
    if (constraint->kind == CONSTRAINT_COUNTER) {
        request->sql = counter_sql(db, request, arena);
        return true;
    }
    const struct index *substitute = constraint->kind <= CONSTRAINT_INDEX ? constraint_substitute_index(request) : NULL;
    struct sql sql = {.db = db};
    if (substitute != NULL) {
        sql_add(&sql, "DROP INDEX IF EXISTS %Q;\n        ", constraint->schema, substitute->name);
    }
    if (constraint->kind == CONSTRAINT_INDEX) {
        sql_add(&sql, "CREATE %R INDEX IF NOT EXISTS %N ON %T %R", constraint->modifier, constraint->name,
                request->table, constraint->definition);
        request->sql = sql_finish(&sql, arena);
        return true;
    }
    sql_add(&sql, "ALTER TABLE %T ADD CONSTRAINT %N %R", request->table, constraint->name,
            constraint_sql(db, constraint, arena));
    const char *is_absent = sql_format(
        db, arena, "NOT EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE conrelid = %S::regclass AND conname = %S)",
        sql_format(db, arena, "%T", request->table), constraint->name);
    request->sql = do_block_if(is_absent, sql_finish(&sql, arena), arena);
    return true;
}

const struct constraint_driver pg_constraint_driver = {
    "run ALTER SEQUENCE ... INCREMENT BY 10 RESTART WITH a number above all keys, whose last digit no other end has",
    read_constraints, read_counter, plan_constraint};
