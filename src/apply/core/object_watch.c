#include "apply/core/object_watch.h"

#include "apply/core/lock_waits.h"
#include "define/ddl/objects/follow_defaults.h"
#include "define/ddl/objects/follow_indexes.h"
#include "define/ddl/objects/follow_types.h"

bool object_watch_start(struct context *context, struct error *err)
{
    struct object_records *records = &context->objects.records;
    const struct definition *definition = &context->definition;
    *records = (struct object_records){context->db.source, context->db.target, context->set, &context->arena,
                                       .lock_timeout = PLAN_BRIEF_LOCK_TIMEOUT};
    if (records->target == NULL) {
        return true;
    }
    return object_records_read(records, definition->members, definition->member_count, err) &&
           (context_is_background(context) ||
            follow_types_loosen(records, &context->catalog.tables, &context->catalog.registrations, err));
}

static bool is_pending(const struct object_records *records, const struct object_record *record)
{
    return record->projection != NULL && object_record_may_alter(records, record) &&
           (follow_types_is_pending(record) || follow_indexes_is_pending(record) ||
            follow_defaults_is_pending(records, record));
}

static uint64_t digest_of(const struct context *context, const struct table *source)
{
    uint64_t digest = text_hash(source->user_types, 0);
    for (size_t i = 0; i < source->index_count; i++) {
        digest = text_hash(source->indexes[i].name, digest);
        for (size_t j = 0; j < source->indexes[i].column_count; j++) {
            digest = text_hash(source->columns[source->indexes[i].columns[j]].name, digest);
        }
    }
    bool follows_defaults = context->db.target != NULL && context->db.source->driver == context->db.target->driver;
    for (size_t i = 0; follows_defaults && i < table_present_count(source); i++) {
        digest = text_hash(source->columns[i].default_sql, digest);
    }
    return digest;
}

/*
 * Tightening is due after all that the source had committed when it was described. The record keeps that sequence under
 * "due", with a digest of the description, for a set that always stays some way behind.
 */
static bool find_due_position(struct context *context, struct object_record *record, struct sequence *present,
                              struct error *err)
{
    struct object_watch *watch = &context->objects;
    json_int_t digest = (json_int_t)(digest_of(context, record->projection->source) >> 16);
    json_int_t stored_digest = 0;
    const char *stored = NULL;
    struct sequence due = {0};
    if (!context_reads_log(context) || watch->records.epoch == 0) {
        return true;
    }
    if (json_unpack(json_object_get(record->json, "due"), "[I, s]", &stored_digest, &stored) != 0 ||
        stored_digest != digest || !sequence_parse(stored, &due) || sequence_epoch(due) != watch->records.epoch) {
        if (sequence_is_zero(*present) &&
            !context_mark_present(context, sequence_at(watch->records.epoch, 0), present, err)) {
            return false;
        }
        due = *present;
        json_object_set_new(record->json, "due", json_pack("[I, s]", digest, sequence_text(due).text));
    }
    watch->due_at = sequence_later(watch->due_at, due);
    return true;
}

/* The attempt's members are some of the definition's, in the same order. */
static void attach_projections(struct context *context)
{
    struct object_watch *watch = &context->objects;
    struct object_record *record = watch->records.items;
    watch->record_of = ARENA_NEW(&context->arena, size_t, context->table_map.count);
    for (size_t i = 0; i < context->table_map.count; i++) {
        while (!text_equal(record->member->target_name, context->members[i].target_name) ||
               !text_equal(record->member->target_schema, context->members[i].target_schema)) {
            record++;
        }
        const struct projection *projection = &context->table_map.projections[i];
        record->projection = record->json != NULL && !projection->source->is_dropped ? projection : NULL;
        watch->record_of[i] = (size_t)(record - watch->records.items);
        watch->spelled_until = sequence_later(watch->spelled_until, follow_types_spelled_until(record));
    }
}

bool object_watch_bind(struct context *context, struct error *err)
{
    struct object_watch *watch = &context->objects;
    struct object_records *records = &watch->records;
    struct sequence present = {0};
    if (records->target == NULL) {
        return true;
    }
    attach_projections(context);
    if (context_is_background(context) || context_is_two_way(context)) {
        return true;
    }
    for (struct object_record *record = records->items; record < records->items + records->count; record++) {
        if (record->projection == NULL) {
            continue;
        }
        records->lock_timeout = PLAN_BRIEF_LOCK_TIMEOUT;
        if (!follow_defaults_loosen(records, record, err)) {
            return false;
        }
        records->lock_timeout = lock_waits_timeout(context);
        if (!follow_indexes_loosen(records, record, err) &&
            !(watch->has_indexes_to_drop = lock_waits_postpone(context, err))) {
            return false;
        }
        if (!is_pending(records, record)) {
            json_object_del(record->json, "due");
        } else if (!find_due_position(context, record, &present, err)) {
            return false;
        }
        watch->is_pending |= watch->has_indexes_to_drop || is_pending(records, record);
    }
    return object_records_store(records, err);
}

bool object_watch_differs(const struct context *context, const struct table *now, const struct table *then)
{
    return now != NULL && then != NULL && !then->is_dropped &&
           (context->set->on_ddl == DDL_FOLLOW ? digest_of(context, now) != digest_of(context, then)
                                               : !text_equal(now->user_types, then->user_types));
}

static bool tighten(struct context *context, struct object_record *record, struct error *err)
{
    struct object_records *records = &context->objects.records;
    /* A table that is being loaded may share a type, and still have earlier rows to come. */
    return follow_indexes_loosen(records, record, err) &&
           (context_lacks_tables(context) || follow_types_tighten(records, record, err)) &&
           follow_defaults_tighten(records, record, err) && follow_indexes_tighten(records, record, err);
}

bool object_watch_poll(struct context *context, bool *has_altered, struct error *err)
{
    struct object_watch *watch = &context->objects;
    struct object_records *records = &watch->records;
    const struct sequence *position = &context->checkpoint.position.sequence;
    if (!watch->is_pending || !lock_waits_allow_retry(context) || sequence_before(*position, watch->due_at)) {
        return true;
    }
    size_t alteration_count = records->alteration_count;
    records->lock_timeout = lock_waits_timeout(context);
    watch->is_pending = false;
    for (struct object_record *record = records->items; record < records->items + records->count; record++) {
        if (record->projection != NULL && object_record_may_alter(records, record) && !tighten(context, record, err) &&
            !(watch->is_pending = lock_waits_postpone(context, err))) {
            return false;
        }
    }
    /* A rebind also clears the record of the lock that the set was waiting for. */
    *has_altered |=
        records->alteration_count > alteration_count || (!watch->is_pending && context->lock_waits->next_try_at != 0);
    return object_records_store(records, err);
}

bool object_watch_require_loosened(const struct context *context, struct error *err)
{
    return !context->objects.has_indexes_to_drop || error_set(err, ERROR_RETRY, "%s", context->lock_waits->message);
}

bool object_watch_admit_long_row(struct context *context, size_t member, const struct value *row,
                                 const struct error *rejection, struct error *err)
{
    enum {
        LONG_VALUE = 400
    };
    struct db *db = context->db.target;
    struct object_records *records = &context->objects.records;
    struct object_record *record = &records->items[context->objects.record_of[member]];
    const struct mapping *mapping = &context->table_map.mappings[member];
    if (row == NULL || db->driver->objects->is_index_limit == NULL || !db->driver->objects->is_index_limit(rejection) ||
        record->projection == NULL || context_is_background(context) || !object_record_may_alter(records, record)) {
        return true;
    }
    bool *chosen = ARENA_NEW(&context->arena, bool, mapping->target->column_count);
    for (const struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count;
         column++) {
        const struct value *value = &row[column->index];
        chosen[column->target - mapping->target->columns] =
            (value->tag == VALUE_TEXT || value->tag == VALUE_BLOB) && value->length > LONG_VALUE;
    }
    struct plan plan = {0};
    follow_indexes_plan_release(records, record, mapping->target, chosen, &plan);
    if (plan.count == 0) {
        plan_free(&plan);
        return true;
    }
    db->driver->sql->rollback(db);
    json_object_del(record->json, "due");
    records->lock_timeout = PLAN_BRIEF_LOCK_TIMEOUT;
    return object_record_run(records, record, &plan, err) &&
           error_set(err, ERROR_RESTART, "an index was in the way of a row");
}

bool object_watch_predates_types(const struct context *context, size_t member, const struct change *change)
{
    const struct object_watch *watch = &context->objects;
    return !sequence_is_zero(watch->spelled_until) && change->transaction != NULL &&
           !change_follows(change, follow_types_spelled_until(&watch->records.items[watch->record_of[member]]));
}

static struct value *respell_row(const struct context *context, const struct object_record *record,
                                 struct change *change, const struct value *row, struct arena *arena)
{
    const struct table *table = context->table_map.source_tables[change->source_table].table;
    if (row == NULL) {
        return NULL;
    }
    struct value *copy =
        memcpy(ARENA_NEW(arena, struct value, table->column_count), row, table->column_count * sizeof *row);
    if (!follow_types_respell(&context->objects.records, record, table, change->transaction->sequence, copy, arena)) {
        struct transaction *gap = ARENA_NEW(arena, struct transaction, 1);
        *gap = *change->transaction;
        gap->gap_cause = "a value was logged while its type was being altered, and its meaning is in doubt";
        change->transaction = gap;
        change->operation = CHANGE_GAP;
    }
    return copy;
}

/*
 * The record of a member that takes the change, if the change predates an alteration of the member's types. A history
 * member is preferred, since only its record has the types of dropped columns.
 */
static const struct object_record *find_respelling(const struct context *context, const struct change *change)
{
    const struct table_map *table_map = &context->table_map;
    const struct object_record *found = NULL;
    for (size_t member = table_map->readers.first[change->source_table]; member < table_map->count;
         member = table_map->readers.next[member]) {
        if ((found == NULL || member_is_history(&context->members[member])) &&
            change_follows(change, context->checkpoint.sync_positions[member]) &&
            object_watch_predates_types(context, member, change)) {
            found = &context->objects.records.items[context->objects.record_of[member]];
        }
    }
    return found;
}

const struct batch *object_watch_respell(const struct context *context, const struct batch *batch, struct arena *arena)
{
    if (!sequence_before(context->checkpoint.position.sequence, context->objects.spelled_until) || batch->count == 0) {
        return batch;
    }
    struct batch *copy = ARENA_NEW(arena, struct batch, 1);
    *copy = *batch;
    copy->changes =
        memcpy(ARENA_NEW(arena, struct change, batch->count), batch->changes, batch->count * sizeof *batch->changes);
    for (struct change *change = copy->changes; change < copy->changes + copy->count; change++) {
        const struct object_record *record = find_respelling(context, change);
        if (record != NULL && context->table_map.source_tables[change->source_table].filter == NULL) {
            change->before = respell_row(context, record, change, change->before, arena);
            change->after = respell_row(context, record, change, change->after, arena);
        }
    }
    return copy;
}
