#include "define/ddl/objects/obstacles.h"

#include "base/log.h"
#include "db/sql/fragment.h"
#include "define/ddl/objects/follow_defaults.h"
#include "define/ddl/objects/follow_indexes.h"

static bool maps_column(const struct member *member, const char *name)
{
    bool found = false;
    for (size_t i = 0; i < member->column_count; i++) {
        found |= text_equal(member->columns[i].target_name, name);
    }
    return found;
}

/* The column, and the replicated columns that are generated from it. */
static bool *choose_columns(const struct obstructed_column *column, const struct table *table, size_t place,
                            struct arena *arena)
{
    bool *chosen = ARENA_NEW(arena, bool, table->column_count);
    chosen[place] = true;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *other = &table->columns[i];
        bool is_replicated = maps_column(column->old, other->name) || maps_column(column->member, other->name);
        for (size_t j = 0; other->generated && is_replicated && j < table->column_count; j++) {
            chosen[i] |=
                chosen[j] && fragment_mentions(column->site->target, other->default_sql, table->columns[j].name);
        }
    }
    return chosen;
}

/* A default is ours only where defaults are copied. */
static bool is_in_own_way(const struct obstructed_column *column, const struct object_record *record,
                          const struct column *present)
{
    return column->source != NULL && json_object_get(record->json, "defaults") != NULL &&
           (present->generated != column->source->generated ||
            !text_equal(present->default_sql, column->source->default_sql) || present->kind != column->source->kind ||
            !present->built_in);
}

/* Leaves the error as it is if nothing of ours is in the way. */
static bool run_without_obstacles(const struct obstructed_column *column, struct object_records *records,
                                  const struct plan *refused, struct error *err)
{
    struct db *db = records->target;
    struct object_record *record = records->items;
    const struct table *table = NULL;
    if (record->json == NULL || !object_record_find_target(records, record, &table, err) || table == NULL) {
        return false;
    }
    int place = table_find_column(table, column->name, db->driver->dialect.ignores_case);
    if (place < 0) {
        return false;
    }
    const bool *chosen = choose_columns(column, table, (size_t)place, records->arena);
    SCOPED(plan_free) struct plan plan = {0};
    bool loses_values = false;
    follow_indexes_plan_release(records, record, table, chosen, &plan);
    for (size_t i = table->column_count; i-- > 0;) {
        if (chosen[i] && (i != (size_t)place || is_in_own_way(column, record, &table->columns[i]))) {
            follow_defaults_plan_release(records, record, table, &table->columns[i], &plan);
            loses_values |= table->columns[i].generated;
        }
    }
    bool ok =
        plan.count > 0 &&
        (!loses_values || object_record_note_gap(records, record, "one of its generated columns has changed", err)) &&
        (!db->driver->dialect.definitions_commit || object_record_run(records, record, &plan, err));
    for (size_t i = 0; ok && i < refused->count; i++) {
        plan_add(&plan, refused->steps[i].kind, refused->steps[i].db, refused->steps[i].text);
    }
    return ok && object_record_run(records, record, &plan, err);
}

static bool may_be_obstructed(const struct error *err)
{
    return err->kind == ERROR_STOP && err->cause != CAUSE_NO_PRIVILEGE && err->cause != CAUSE_INVALID_VALUE &&
           err->cause != CAUSE_VALUE_TRUNCATED;
}

/* The user's indexes and constraints cannot outlast their column, but they do not go unmentioned. */
static bool prepare_drop(const struct obstructed_column *column, struct object_records *records,
                         struct result *dependents, struct error *err)
{
    struct db *db = records->target;
    int place = table_find_column(column->table, column->name, db->driver->dialect.ignores_case);
    follow_indexes_forget_column(records->items, column->name);
    return object_records_store(records, err) &&
           (place < 0 || db->driver->objects->list_dependents == NULL ||
            db->driver->objects->list_dependents(db, column->table, &column->table->columns[place], records->arena,
                                                 dependents, err));
}

bool obstacles_run_plan(const struct obstructed_column *column, const struct plan *plan, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    const struct set_site *site = column->site;
    SCOPED(object_records_free)
    struct object_records records = {site->source.data, site->target, &site->set, &arena,
                                     .lock_timeout = plan->lock_timeout};
    struct result dependents = {0};
    bool ok = object_records_read(&records, column->member, 1, err) &&
              (column->source != NULL || prepare_drop(column, &records, &dependents, err));
    const char **foreign = NULL;
    size_t count = 0;
    for (size_t i = 0; ok && i < dependents.row_count; i++) {
        if (!follow_indexes_owns(records.items, result_text(&dependents, i, 0))) {
            *ARENA_PUSH(&arena, foreign, count) = result_text(&dependents, i, 1);
        }
    }
    ok = ok && (plan_run(plan, err) || (may_be_obstructed(err) && run_without_obstacles(column, &records, plan, err)));
    for (size_t i = 0; ok && i < count; i++) {
        log_warning("set %s: dropping column %s of target table %s has also dropped or shortened %s", site->set.name,
                    column->name, column->table->label, foreign[i]);
    }
    return ok;
}
