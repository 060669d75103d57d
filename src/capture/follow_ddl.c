#include "capture/follow_ddl.h"

#include "base/clock.h"
#include "capture/staging/cd_conversion.h"
#include "catalog/dropped_columns.h"
#include "catalog/routes.h"
#include "catalog/stored_schema.h"

#define LOCK_TIMEOUT MINUTE

bool registration_is_current(const struct registration *registration, const struct table *table, struct arena *arena)
{
    return registration->stored_schema == NULL || !registration_is_of_log(registration) ||
           text_equal(registration->stored_schema, stored_schema_encode(table, arena));
}

/* A table that has the registered name stands for the registration, even if it is another one now. */
static const struct table *find_table(const struct registrations *registrations, const struct schema *tables,
                                      const struct registration *registration, const struct table *former)
{
    const struct table *table = schema_find(tables, registration->schema, registration->name);
    if (table != NULL && table_is_logged(table)) {
        return table;
    }
    table = former != NULL ? schema_find_renamed(tables, former) : NULL;
    return table != NULL && registrations_find(registrations, table->schema, table->name) == NULL ? table : NULL;
}

static bool can_convert(const struct column_diff *diff, const bool *registered)
{
    bool can = registered != NULL && diff->is_traced && !diff->has_new_key;
    for (size_t i = 0; can && i < diff->former->column_count; i++) {
        can = !registered[i] || diff->new_indexes[i] < 0 || column_diff_keeps_values(diff, i);
    }
    return can;
}

/* Stands in for a former schema that tells nothing. If the columns are not the same ones, the log has a gap. */
static struct table *registered_part(const struct table *table, const bool *registered, struct arena *arena)
{
    struct table *part = ARENA_NEW(arena, struct table, 1);
    *part = (struct table){.schema = table->schema, .name = table->name, .label = table->label};
    for (size_t i = 0; i < table->column_count; i++) {
        if (registered[i] && table_is_keyed(table) && table_key_includes(table, i)) {
            *ARENA_PUSH(arena, part->key, part->key_count) = part->column_count;
        }
        if (registered[i]) {
            *ARENA_PUSH(arena, part->columns, part->column_count) = table->columns[i];
        }
    }
    return part;
}

/* A listed column that was dropped is registered again if a new one has taken its name. */
static const char *new_signature(const struct registration *old, const struct column_diff *diff, struct arena *arena)
{
    const bool *registered = table_match_signature(diff->former, old->signature, arena);
    bool *columns = old->choice == CHOICE_LISTED ? ARENA_NEW(arena, bool, diff->table->column_count) : NULL;
    for (size_t i = 0; columns != NULL && i < diff->former->column_count; i++) {
        int place = diff->new_indexes[i] >= 0 ? diff->new_indexes[i]
                                              : table_find_column(diff->table, diff->former->columns[i].name, false);
        if (registered[i] && place >= 0) {
            columns[place] = true;
        }
    }
    return table_part_signature(diff->table, columns, arena);
}

/* A new revision makes Capture and the readers start again, with the table's new description. A member may be
 * reading before Capture has published its table. */
static void plan_control_rows(struct db *capture, const struct registration *old, const struct registration *new,
                              const struct table *former, struct plan *plan)
{
    struct arena *arena = &plan->arena;
    const char *which = source_condition(capture, old->schema, old->name, arena);
    const char *name = sql_format(capture, arena, "source_owner = %S, source_table = %S", new->schema, new->name);
    if (old->stored_schema != NULL || !text_equal(old->signature, new->signature)) {
        plan_sql(plan, capture, "UPDATE %C SET revision = revision + 1 WHERE route IN (SELECT route FROM %C WHERE %R)",
                 "spillway_queue", "ibmsnap_pruncntl", which);
        plan_sql(
            plan, capture,
            "UPDATE %C SET %R,\n    signature = CASE WHEN signature IN (%S, %S) THEN %S ELSE signature END WHERE %R",
            "spillway_queue_table", name, old->signature, table_signature(former, arena), new->signature, which);
        plan_sql(plan, capture, "UPDATE %C SET %R WHERE %R", "ibmsnap_pruncntl", name, which);
    }
    plan_sql(plan, capture,
             "UPDATE %C SET %R, cd_table = %S, signature = %S,\n    source_shape = %S, dropped_columns = %S, revision "
             "= revision + 1\n    "
             "WHERE %R",
             "ibmsnap_register", name, new->cd_table, new->signature, new->stored_schema, new->dropped_columns,
             registration_condition(capture, old, arena));
}

bool follow_ddl_plan(struct db *capture, const struct registrations *registrations, const struct schema *tables,
                     struct registration *registration, struct plan *plan, struct error *err)
{
    struct arena *arena = &plan->arena;
    const struct registration old = *registration;
    const struct table *former = stored_schema_decode(old.stored_schema, old.schema, old.name, arena);
    const struct table *table = registration_is_of_log(&old) ? find_table(registrations, tables, &old, former) : NULL;
    if (table == NULL || table->unreadable != NULL || old.fault.message != NULL) {
        return true;
    }
    struct registration new = old;
    bool is_renamed = table != schema_find(tables, old.schema, old.name);
    new.stored_schema = stored_schema_encode(table, arena);
    if (!is_renamed && text_equal(new.stored_schema, old.stored_schema) &&
        (old.choice == CHOICE_LISTED || text_equal(old.signature, table_signature(table, arena)))) {
        return true;
    }
    struct column_diff diff = column_diff_make(former != NULL ? former : table, table, false, arena);
    if (former == NULL || !can_convert(&diff, table_match_signature(former, old.signature, arena))) {
        const bool *registered = is_renamed ? NULL : table_match_signature(table, old.signature, arena);
        if (registered == NULL) {
            return true;
        }
        /* A member that does not look before the first table is back would never know. */
        if (diff.is_replaced) {
            plan_sql(plan, capture, "UPDATE %C SET synchpoint = NULL WHERE %R AND route <> %S AND synchpoint >= %P",
                     "ibmsnap_pruncntl", source_condition(capture, old.schema, old.name, arena), ROUTE_DIRECT,
                     &first_real_sequence);
        }
        diff = column_diff_make(registered_part(table, registered, arena), table, false, arena);
    }
    new.schema = is_renamed ? table->schema : old.schema;
    new.name = is_renamed ? table->name : old.name;
    new.signature = new_signature(&old, &diff, arena);
    if (!dropped_columns_follow(capture, &old, &diff, arena, &new.dropped_columns, err) ||
        (old.cd_table != NULL && !cd_conversion_plan(capture, &old, &new, &diff, plan, err))) {
        return false;
    }
    plan_control_rows(capture, &old, &new, diff.former, plan);
    if (!text_equal(new.cd_table, old.cd_table)) {
        plan_alone(plan, capture, "DROP TABLE IF EXISTS %C", old.cd_table);
    }
    *registration = new;
    return true;
}

bool follow_ddl_lock(struct db *source, struct db **holder, struct error *err)
{
    bool taken = false;
    return db_open_again(source, DB_CAPTURE, holder, err) &&
           db_lock(*holder, FOLLOW_DDL_LOCK_NAME, LOCK_TIMEOUT, &taken, err) &&
           (taken || error_set(err, ERROR_RETRY, "another process is following a schema change at %s", source->label));
}

/* Each registration has a transaction of its own. Unless `runs`, only tells whether there is anything to do. */
static bool follow_all(struct db *capture, const struct registrations *registrations, const struct schema *tables,
                       bool runs, bool *is_behind, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < registrations->count; i++) {
        struct registration registration = registrations->items[i];
        struct plan plan = {0};
        ok = follow_ddl_plan(capture, registrations, tables, &registration, &plan, err) &&
             (!runs || plan_run(&plan, err));
        *is_behind |= plan.count > 0;
        plan_free(&plan);
        ok = ok || error_wrap(err, "following the change to table %s", registrations->items[i].name);
    }
    return ok;
}

bool follow_ddl(struct db *source, struct db *capture, const struct schema *tables, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct registrations registrations;
    struct schema present;
    SCOPED(db_close_at) struct db *holder = NULL;
    bool is_behind = false;
    return registrations_read(capture, &arena, &registrations, err) &&
           follow_all(capture, &registrations, tables, false, &is_behind, err) &&
           (!is_behind ||
            (follow_ddl_lock(source, &holder, err) && registrations_read(capture, &arena, &registrations, err) &&
             db_describe_source(source, true, &arena, &present, err) &&
             follow_all(capture, &registrations, &present, true, &is_behind, err) &&
             error_set(err, ERROR_RESTART, "the registrations have followed their tables")));
}
