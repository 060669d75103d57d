#include "drivers/sqlite/source/shadow/shadow_list.h"

#include "drivers/sqlite/source/shadow/compare.h"
#include "drivers/sqlite/source/shadow/replace_probe.h"
#include "drivers/sqlite/source/triggers.h"
#include "drivers/sqlite/statement.h"

static int compare_shadows(const void *left, const void *right)
{
    const struct shadow *a = left;
    const struct shadow *b = right;
    return (a->ring_id > b->ring_id) - (a->ring_id < b->ring_id);
}

struct shadow *sqlite_shadow_list_find(const struct shadow_list *shadows, int64_t ring_id)
{
    const struct shadow sought = {.ring_id = ring_id};
    return shadows->count == 0 ? NULL
                               : bsearch(&sought, shadows->items, shadows->count, sizeof sought, compare_shadows);
}

struct shadow *sqlite_shadow_list_find_named(const struct shadow_list *shadows, const char *table)
{
    return sqlite_shadow_list_find(shadows,
                                   sqlite_table_id(sqlite_trigger_alias(shadows->installation.objects, table)));
}

void sqlite_shadow_list_free(struct shadow_list *shadows)
{
    for (size_t i = 0; i < shadows->count; i++) {
        sqlite_shadow_free(&shadows->items[i]);
    }
    arena_free(&shadows->arena);
    *shadows = (struct shadow_list){0};
}

static bool sort_shadows(struct shadow_list *shadows, struct error *err)
{
    qsort(shadows->items, shadows->count, sizeof *shadows->items, compare_shadows);
    for (size_t i = 1; i < shadows->count; i++) {
        if (shadows->items[i].ring_id == shadows->items[i - 1].ring_id) {
            error_set(err, ERROR_STOP, "the names of tables %s and %s have the same hash",
                      shadows->items[i].info->table.name, shadows->items[i - 1].info->table.name);
            return error_hint(err, "rename one of them, or leave it out");
        }
    }
    return true;
}

static bool keeps_shadow(const struct shadow_list *shadows, const struct traced_table *table)
{
    return table->record != NULL && !shadows->drops_all && sqlite_same_key(&table->former.table, &table->layout.table);
}

static bool drop_unusable_shadows(struct shadow_list *shadows, const struct trace *trace, struct entry_writer *writer,
                                  struct error *err)
{
    bool *is_kept = ARENA_NEW(&shadows->arena, bool, shadows->known.count);
    for (size_t i = 0; i < shadows->installation.table_count; i++) {
        if (keeps_shadow(shadows, &trace->tables[i])) {
            is_kept[trace->tables[i].record - shadows->known.records] = true;
        }
    }
    for (size_t i = 0; i < shadows->known.count; i++) {
        const struct shadow_record *record = &shadows->known.records[i];
        shadows->changed_shadows |= !is_kept[i];
        if (!is_kept[i] && !(sqlite_shadow_drop(writer->journal, record->id, err) &&
                             sqlite_entry_writer_add_gap(writer, record->name, record->layout.serial, err))) {
            return false;
        }
    }
    return true;
}

/* A rename is also announced under the former name, which is a gap to readers of any table that takes that name. */
static bool store_layouts(struct traced_table *table, struct entry_writer *writer, struct error *err)
{
    struct layout *former = &table->former;
    if (table->record == NULL) {
        return sqlite_layout_store(writer->journal, &table->layout, err);
    }
    if (former->serial == 0 && !sqlite_layout_store(writer->journal, former, err)) {
        return false;
    }
    if (sqlite_layout_describes(former, &table->layout.table)) {
        table->layout.serial = former->serial;
        return true;
    }
    return sqlite_layout_store(writer->journal, &table->layout, err) &&
           (text_equal(former->table.name, table->layout.table.name) ||
            sqlite_entry_writer_add_layout(writer, former, err)) &&
           sqlite_entry_writer_add_layout(writer, &table->layout, err);
}

static bool has_new_object(const struct shadow_list *shadows, const struct shadow *shadow, const char *type)
{
    struct objects own = sqlite_objects_of(shadows->installation.objects, shadow->info->table.name);
    for (size_t i = 0; i < own.count; i++) {
        if (own.items[i].rowid > shadows->known.fingerprint.newest_object && object_is(&own.items[i], type)) {
            return true;
        }
    }
    return false;
}

/* The signature of the unique keys changes with their columns' names, but the hashes do not. */
static bool keeps_hashes(const struct shadow_list *shadows, const struct trace *trace, const struct traced_table *table,
                         const struct shadow *shadow)
{
    return table->record->unique_signature == shadow->unique.signature ||
           (trace->is_proven && table->record->layout.serial != 0 && !shadow->unique.has_opaque &&
            table->former.table.column_count <= table->layout.table.column_count &&
            !has_new_object(shadows, shadow, "index"));
}

static bool adapt_shadow(struct shadow_list *shadows, const struct trace *trace, const struct traced_table *table,
                         struct shadow *shadow, struct error *err)
{
    const struct shadow_record *record = table->record;
    shadow->id = record->id;
    /* A new trigger may hide changes, or be one of ours that was missing. */
    if (!trace->is_proven || table->has_guessed_values || has_new_object(shadows, shadow, "trigger")) {
        shadow->comparison = COMPARISON_WANTED;
    }
    if (record->layout.serial == 0 && !sqlite_shadow_upgrade(shadow, table->former.serial, err)) {
        return false;
    }
    bool keeps_addresses = record->by_rowid != shadow->info->without_rowid;
    if (keeps_addresses && keeps_hashes(shadows, trace, table, shadow)) {
        return true;
    }
    shadows->changed_shadows = true;
    shadow->comparison = COMPARISON_WANTED;
    return keeps_addresses ? sqlite_shadow_reset_hashes(shadow, err) : sqlite_shadow_recreate(shadow, err);
}

/* A shadow is numbered after the layout that it was created under. */
static bool create_shadow(struct shadow_list *shadows, struct shadow *shadow, struct error *err)
{
    shadows->changed_shadows = true;
    shadow->id = shadow->converter.to.serial;
    shadow->fresh = true;
    shadow->comparison = COMPARISON_WANTED;
    return sqlite_shadow_create(shadow, err);
}

static bool store_record(const struct shadow *shadow, const struct object *column_trigger, struct error *err)
{
    const struct table *table = &shadow->info->table;
    const struct value row[] = {value_integer(shadow->id),
                                value_text(table->name),
                                value_integer(sqlite_signature_of(table)),
                                value_integer(!shadow->info->without_rowid),
                                value_integer(shadow->unique.signature),
                                value_integer(shadow->converter.to.serial),
                                column_trigger != NULL ? value_text(column_trigger->name) : NULL_VALUE,
                                column_trigger != NULL ? value_text(column_trigger->sql) : NULL_VALUE};
    return sqlite_run_cached(
        shadow->context->journal,
        "REPLACE INTO shadowed SELECT ?, ?, ?, ?, ?, ?, ?, ? EXCEPT SELECT * FROM shadowed WHERE id = ?1", row,
        COUNT_OF(row), err);
}

static bool add_shadow(struct shadow_list *shadows, struct shadow_context *context, const struct trace *trace,
                       struct entry_writer *writer, struct error *err)
{
    const struct installation *found = &shadows->installation;
    struct traced_table *table = &trace->tables[shadows->count];
    const char *name = table->info->table.name;
    shadows->changed_shadows |= table->layout.serial == 0;
    if (!store_layouts(table, writer, err)) {
        return false;
    }
    struct shadow *shadow = &shadows->items[shadows->count++];
    sqlite_shadow_init(shadow, context, table->info, &table->layout, &shadows->arena);
    shadow->ring_id = sqlite_table_id(sqlite_trigger_alias(found->objects, name));
    shadow->lacks_triggers = !sqlite_can_have_triggers(found->virtual_tables, name);
    shadows->lacks_triggers |= shadow->lacks_triggers;
    return (keeps_shadow(shadows, table) ? adapt_shadow(shadows, trace, table, shadow, err)
                                         : create_shadow(shadows, shadow, err)) &&
           store_record(shadow, table->column_trigger, err);
}

static bool drop_ended_logs(const struct installation *found, struct sqlite_db *journal, struct error *err)
{
    SCOPED(sql_free) struct sql sql = {.db = &journal->db};
    for (size_t i = 0; i < found->log_count; i++) {
        sql_add(&sql, "%,%S", i, found->logs[i]);
    }
    return db_run(&journal->db, err, "DELETE FROM log WHERE name NOT IN (%R)", sql_text(&sql));
}

bool sqlite_shadow_list_build(struct shadow_list *shadows, struct shadow_context *context, struct entry_writer *writer,
                              struct error *err)
{
    const struct installation *found = &shadows->installation;
    int64_t version = 0;
    if (!sqlite_schema_version(context->application, &version, err)) {
        return false;
    }
    const struct trace trace =
        sqlite_trace(&shadows->known, found->objects, version, found->tables, found->table_count, &shadows->arena);
    shadows->fingerprint = trace.fingerprint;
    shadows->items = ARENA_NEW(&shadows->arena, struct shadow, found->table_count);
    bool ok = drop_unusable_shadows(shadows, &trace, writer, err);
    while (ok && shadows->count < found->table_count) {
        ok = add_shadow(shadows, context, &trace, writer, err);
    }
    return ok && sort_shadows(shadows, err) && drop_ended_logs(found, context->journal, err);
}

bool sqlite_shadow_list_detect_rebuild(const struct shadow_list *shadows)
{
    struct objects objects = shadows->installation.objects;
    const struct object *marker = sqlite_find_table(objects, MARKER_VIEW);
    bool has_new_table = false;
    bool misses_table = false;
    for (size_t i = 0; marker != NULL && i < objects.count; i++) {
        const struct object *object = &objects.items[i];
        has_new_table |=
            object_is_stored_table(object) && object->rowid > marker->rowid && !table_name_is_ours(object->name);
    }
    for (size_t i = 0; has_new_table && i < shadows->known.count; i++) {
        const struct shadow_record *record = &shadows->known.records[i];
        misses_table |=
            sqlite_find_table(objects, record->name) == NULL && sqlite_table_of_record(record, objects) == NULL;
    }
    return misses_table;
}

bool sqlite_shadow_list_mark_unwatched(struct shadow_list *shadows, struct sqlite_db *application, int64_t after,
                                       struct error *err)
{
    struct result signals = {0};
    bool ok =
        db_query(&application->db, &shadows->arena, &signals, err,
                 "SELECT key1 FROM main." RING_TABLE " WHERE id > %l AND table_id IS NULL AND key1 IS NOT NULL", after);
    for (size_t i = 0; ok && i < signals.row_count; i++) {
        struct shadow *shadow = sqlite_shadow_list_find(shadows, result_integer(&signals, i, 0));
        if (shadow != NULL) {
            shadow->was_unwatched = true;
        }
    }
    return ok;
}

static bool fail_reading(const struct shadow *shadow, struct error *err)
{
    return error_wrap(err, "reading table %s", shadow->info->table.name);
}

/* Runs in the last read and without a pause, since the ring does not show what is written to these tables meanwhile. */
static bool compare_without_triggers(struct shadow_list *shadows, struct error *err)
{
    for (size_t i = 0; i < shadows->count; i++) {
        struct shadow *shadow = &shadows->items[i];
        if (shadow->lacks_triggers && (shadow->is_tagged || !shadow->context->is_tagging)) {
            shadow->comparison = COMPARISON_WANTED;
            if (!sqlite_compare_table(shadow, FOREVER, err)) {
                return fail_reading(shadow, err);
            }
        }
    }
    return true;
}

bool sqlite_shadow_list_compare(struct shadow_list *shadows, int64_t deadline, enum progress *progress,
                                struct error *err)
{
    *progress = PROGRESS_PAUSED;
    for (size_t i = 0; i < shadows->count; i++) {
        struct shadow *shadow = &shadows->items[i];
        if (shadow->comparison == COMPARISON_NONE || shadow->lacks_triggers) {
            continue;
        }
        if (!sqlite_compare_table(shadow, deadline, err)) {
            return fail_reading(shadow, err);
        }
        if (shadow->comparison != COMPARISON_NONE || sqlite_is_past(deadline)) {
            return true;
        }
    }
    *progress = PROGRESS_DONE;
    for (size_t i = 0; i < shadows->count; i++) {
        struct shadow *shadow = &shadows->items[i];
        if (!sqlite_replace_probe_finish(shadow, err)) {
            return fail_reading(shadow, err);
        }
        *progress = shadow->comparison == COMPARISON_NONE || shadow->lacks_triggers ? *progress : PROGRESS_REPEAT;
    }
    return *progress != PROGRESS_DONE || !shadows->lacks_triggers || compare_without_triggers(shadows, err);
}
