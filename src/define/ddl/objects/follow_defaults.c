#include "define/ddl/objects/follow_defaults.h"

#include "base/log.h"
#include "define/ddl/objects/follow_indexes.h"

static bool are_copied(const struct object_records *records, const struct object_record *record)
{
    return records->source->driver == records->target->driver && record->projection->is_whole;
}

/* A hash, since a default may hold a secret. */
static json_t *digest_of(const struct column *column)
{
    return json_integer(
        column->default_sql != NULL ? (json_int_t)(text_hash(column->default_sql, column->generated) >> 16) : 0);
}

static bool has_changed(const struct object_record *record, const struct column *column)
{
    json_auto_t *digest = digest_of(column);
    bool is_same = json_equal(json_object_get(json_object_get(record->json, "defaults"), column->name), digest);
    return !is_same;
}

static void note_all(struct object_record *record)
{
    const struct table *source = record->projection->source;
    json_t *defaults = json_object();
    for (size_t i = 0; i < source->column_count; i++) {
        json_object_set_new(defaults, source->columns[i].name, digest_of(&source->columns[i]));
    }
    json_object_set_new(record->json, "defaults", defaults);
}

/* Sets copy->column only if the source's column has changed, and the target's differs from it. */
static bool find_outdated(struct object_records *records, const struct object_record *record, size_t column,
                          struct copied_column *copy, struct error *err)
{
    const struct column *source = &record->projection->source->columns[column];
    *copy = (struct copied_column){.source_db = records->source, record->projection->source, column};
    if (!has_changed(record, source)) {
        return true;
    }
    if (!object_record_find_target(records, record, &copy->table, err)) {
        return false;
    }
    int place = copy->table != NULL
                    ? table_find_column(copy->table, source->name, records->target->driver->dialect.ignores_case)
                    : -1;
    if (place >= 0 && (copy->table->columns[place].generated != source->generated ||
                       !text_equal(copy->table->columns[place].default_sql, source->default_sql))) {
        copy->column = &copy->table->columns[place];
    }
    return true;
}

void follow_defaults_plan_release(const struct object_records *records, struct object_record *record,
                                  const struct table *table, const struct column *column, struct plan *plan)
{
    records->target->driver->objects->plan_plain_column(records->target, table, column, plan);
    json_object_del(json_object_get(record->json, "defaults"), column->name);
    if (column->generated) {
        plan_notice(plan, "set %s: column %s of target table %s is no longer generated; its values are copied",
                    records->set->name, column->name, table->label);
    }
}

static bool redefine(struct object_records *records, struct object_record *record, const struct copied_column *copy,
                     struct error *err)
{
    const struct column_request request = {copy->table, copy->column, copy->source, copy->source_column,
                                           .retypes = true};
    SCOPED(plan_free) struct plan plan = {0};
    return records->target->driver->target->plan_column(records->target, records->source, &request, &plan, err) &&
           object_record_run(records, record, &plan, err);
}

static bool follow_expression(struct object_records *records, struct object_record *record,
                              const struct copied_column *copy, struct error *err)
{
    const struct driver *driver = records->target->driver;
    bool *chosen = ARENA_NEW(records->arena, bool, copy->table->column_count);
    struct plan plan = {0};
    if (!object_record_note_gap(
            records, record,
            arena_format(records->arena, "the expression of column %s has changed", copy->column->name), err)) {
        return false;
    }
    if (driver->target->redefines_columns) {
        if (redefine(records, record, copy, err)) {
            return true;
        }
        if (!object_ddl_was_refused(err)) {
            return false;
        }
    }
    chosen[copy->column - copy->table->columns] = !driver->objects->keeps_generated_values;
    follow_indexes_plan_release(records, record, copy->table, chosen, &plan);
    follow_defaults_plan_release(records, record, copy->table, copy->column, &plan);
    return object_record_run(records, record, &plan, err);
}

static bool follow_default(struct object_records *records, struct object_record *record,
                           const struct copied_column *copy, struct error *err)
{
    SCOPED(plan_free) struct plan plan = {0};
    bool ok = records->target->driver->objects->plan_default(records->target, copy, &plan, err) &&
              object_record_run(records, record, &plan, err);
    if (!ok && object_ddl_was_refused(err)) {
        log_warning("set %s: column %s of target table %s keeps its old default: %s", records->set->name,
                    copy->column->name, copy->table->label, err->message);
        return true;
    }
    return ok;
}

/* An identity that the source has given up would keep the column from being updated. */
bool follow_defaults_loosen(struct object_records *records, struct object_record *record, struct error *err)
{
    const struct table *source = record->projection->source;
    if (are_copied(records, record) && json_object_get(record->json, "defaults") == NULL) {
        note_all(record);
    }
    for (size_t i = source->column_count;
         are_copied(records, record) && object_record_may_alter(records, record) && i-- > 0;) {
        struct copied_column copy;
        if (!find_outdated(records, record, i, &copy, err)) {
            return false;
        }
        if (copy.column != NULL &&
            !(copy.column->generated ? follow_expression(records, record, &copy, err)
                                     : !copy.column->always_identity || follow_default(records, record, &copy, err))) {
            return error_wrap(err, "altering column %s of target table %s to match its source", copy.column->name,
                              copy.table->label);
        }
    }
    return true;
}

bool follow_defaults_is_pending(const struct object_records *records, const struct object_record *record)
{
    const struct table *source = record->projection->source;
    bool found = false;
    for (size_t i = 0; are_copied(records, record) && i < source->column_count; i++) {
        found |= has_changed(record, &source->columns[i]);
    }
    return found;
}

bool follow_defaults_tighten(struct object_records *records, struct object_record *record, struct error *err)
{
    const struct table *source = record->projection->source;
    if (!follow_defaults_is_pending(records, record)) {
        return true;
    }
    for (size_t i = 0; records->target->driver->objects->plan_default != NULL && i < source->column_count; i++) {
        struct copied_column copy;
        if (!find_outdated(records, record, i, &copy, err) ||
            (copy.column != NULL && !copy.column->generated && !source->columns[i].generated &&
             !follow_default(records, record, &copy, err))) {
            return false;
        }
    }
    note_all(record);
    return true;
}
