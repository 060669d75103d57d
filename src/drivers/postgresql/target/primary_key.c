#include "drivers/postgresql/target/primary_key.h"

#include <inttypes.h>

#include "db/plan.h"
#include "drivers/postgresql/query.h"
#include "drivers/postgresql/target/ddl.h"

static const char key_objects_sql[] = {
#include "drivers/postgresql/sql/key_objects.sql.inc"
};
static const char swap_state_sql[] = {
#include "drivers/postgresql/sql/key_swap_state.sql.inc"
};

static bool plan_drops(struct db *db, const struct table *table, const char *kept, struct plan *plan, struct error *err)
{
    struct result drops;
    if (!pg_query_catalog(db, &plan->arena, &drops, err, key_objects_sql, (int64_t)table->id, kept,
                          sql_format(db, &plan->arena, "%T", table))) {
        return false;
    }
    for (size_t i = 0; i < drops.row_count; i++) {
        plan_add(plan, STEP_JOINT, db, result_text(&drops, i, 0));
    }
    return true;
}

bool pg_plan_drop_key(struct db *db, const struct table *table, struct plan *plan, struct error *err)
{
    return plan_drops(db, table, "", plan, err);
}

/* The name stands for the key's columns, so a swap that was interrupted goes on with what it has built. */
static const char *interim_name(const struct table *table, const struct index *key, struct arena *arena)
{
    uint64_t hash = table->id;
    for (size_t i = 0; i < key->column_count; i++) {
        hash = text_hash(arena_format(arena, "%d", table->columns[key->columns[i]].number), hash);
    }
    return arena_format(arena, "spillway_key_%016" PRIx64, hash);
}

bool pg_plan_key_swap(struct db *db, const struct table *table, const struct index *key, struct plan *plan,
                      struct error *err)
{
    const char *name = interim_name(table, key, &plan->arena);
    struct result state;
    if (!plan_drops(db, table, name, plan, err) ||
        !pg_query_catalog(db, &plan->arena, &state, err, swap_state_sql, name, (int64_t)table->id)) {
        return false;
    }
    if (state.row_count == 0) {
        return error_set(err, ERROR_RESTART, "target table %s was replaced", table->label);
    }
    const char *key_name = result_text(&state, 0, 1);
    if (key_name == NULL) {
        key_name = arena_format(&plan->arena, "%s_pkey", table->name);
        if (!pg_choose_name(db, table->schema, &key_name, &plan->arena, err)) {
            return false;
        }
    }
    SCOPED(sql_free) struct sql columns = {.db = db};
    SCOPED(sql_free) struct sql not_null = {.db = db};
    for (size_t i = 0; i < key->column_count; i++) {
        const struct column *column = &table->columns[key->columns[i]];
        sql_add(&columns, "%,%N", i, column->name);
        if (!column->not_null) {
            /* IS NOT NULL would also refuse a composite value that has a NULL field. */
            sql_add(&not_null, "%&%N IS DISTINCT FROM NULL", not_null.text.length, column->name);
        }
    }
    bool has_check = result_integer(&state, 0, 0) != 0;
    plan_alone(plan, db, "CREATE UNIQUE INDEX IF NOT EXISTS %N ON %T (%R)", name, table, sql_text(&columns));
    if (!has_check && not_null.text.length > 0) {
        plan_alone(plan, db, "ALTER TABLE %T ADD CONSTRAINT %N CHECK (%R) NOT VALID", table, name, sql_text(&not_null));
        has_check = true;
    }
    if (has_check) {
        plan_alone(plan, db, "ALTER TABLE %T VALIDATE CONSTRAINT %N", table, name);
    }
    plan_sql(plan, db, "ALTER TABLE %T ADD CONSTRAINT %N PRIMARY KEY USING INDEX %N", table, key_name, name);
    if (has_check) {
        plan_sql(plan, db, "ALTER TABLE %T DROP CONSTRAINT %N", table, name);
    }
    return true;
}
