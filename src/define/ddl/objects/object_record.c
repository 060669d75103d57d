#include "define/ddl/objects/object_record.h"

#include "base/fail_point.h"
#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/commands.h"
#include "checkpoint/target_stamp.h"
#include "db/value/value_json.h"

static void restore(struct object_record *record)
{
    json_decref(record->json);
    record->json = json_loads(record->stored, 0, NULL);
    record->json = record->json != NULL ? record->json : json_object();
}

bool object_records_read(struct object_records *records, const struct member *members, size_t count, struct error *err)
{
    enum {
        OBJECTS = 2,
        AFTER_LOAD,
        SYNC_POSITION,
        IS_BEHIND,
        POSITION,
        AHEAD
    };
    struct result rows;
    if (!db_query(records->target, records->arena, &rows, err,
                  "SELECT target_owner, target_table, objects, after_load, cut, behind, p.commitseq, p.ahead FROM %C m"
                  " LEFT JOIN %C p ON p.set_id = m.set_id WHERE m.set_id = %S ORDER BY 1, 2",
                  "spillway_member", "spillway_position", records->set->id)) {
        return false;
    }
    records->items = ARENA_NEW(records->arena, struct object_record, count);
    records->count = count;
    for (size_t i = 0, row = 0; i < count; i++) {
        struct object_record *record = &records->items[i];
        record->member = &members[i];
        if (member_find_row(&rows, &members[i], &row)) {
            struct sequence position = result_sequence(&rows, row, POSITION);
            records->epoch = sequence_epoch(position);
            records->is_ahead = sequence_before(position, result_sequence(&rows, row, AHEAD));
            record->stored = result_text(&rows, row, OBJECTS) != NULL ? result_text(&rows, row, OBJECTS) : "{}";
            record->after_load = result_text(&rows, row, AFTER_LOAD);
            record->has_started = !sequence_is_zero(result_sequence(&rows, row, SYNC_POSITION));
            record->position =
                record->has_started && !result_integer(&rows, row, IS_BEHIND) ? position : (struct sequence){0};
            restore(record);
        }
    }
    return true;
}

/* Returns the text that is to be stored. */
static const char *plan_store(const struct object_records *records, const struct object_record *record,
                              struct plan *plan)
{
    const char *text = record->json != NULL ? json_finish(json_incref(record->json), records->arena) : NULL;
    if (text != NULL && !text_equal(text, record->stored)) {
        checkpoint_plan_objects(plan, (struct member_row){records->target, records->set, record->member, NULL}, text);
    }
    return text;
}

bool object_records_store(struct object_records *records, struct error *err)
{
    SCOPED(plan_free) struct plan plan = {0};
    SCOPED(sql_free) struct sql updates = {.db = records->target};
    for (struct object_record *record = records->items; record < records->items + records->count; record++) {
        record->stored = plan_store(records, record, &plan);
    }
    for (size_t i = 0; i < plan.count; i++) {
        sql_add(&updates, "%R;", plan.steps[i].text);
    }
    return plan.count == 0 ||
           db_end(records->target,
                  db_begin(records->target, DB_WRITE, err) && db_run(records->target, err, "%R", sql_text(&updates)),
                  err);
}

void object_records_free(struct object_records *records)
{
    for (size_t i = 0; i < records->count; i++) {
        json_decref(records->items[i].json);
    }
    records->count = 0;
}

bool object_record_find_target(struct object_records *records, const struct object_record *record,
                               const struct table **table, struct error *err)
{
    if (records->target_tables.count == 0 &&
        !db_describe(records->target, records->arena, &records->target_tables, err)) {
        return false;
    }
    *table = schema_find(&records->target_tables, record->member->target_schema, record->member->target_name);
    return true;
}

/* Whether the table is still as its stamp has it. */
static bool is_as_stamped(struct object_records *records, const struct object_record *record, bool *is_same,
                          struct error *err)
{
    const struct target_driver *driver = records->target->driver->target;
    const struct table *table = NULL;
    struct table_version version;
    struct target_stamp stamp;
    if (!object_record_find_target(records, record, &table, err) ||
        !target_stamps_read(records->target, records->set, record->member, 1, records->arena, &stamp, err)) {
        return false;
    }
    *is_same = table != NULL && stamp.table != NULL && !stamp.has_mismatched && !stamp.source_has_changed;
    if (*is_same && !driver->read_versions(records->target, &(struct mapping){.target = table}, 1, &version, err)) {
        return false;
    }
    *is_same = *is_same && driver->compare_versions(&stamp.version, &version) <= VERSION_HARMLESS;
    return true;
}

/* Without a new stamp, our own DDL would look like someone else's, and have the table compared with its source. */
static bool stamp_again(struct object_records *records, const struct object_record *record, struct error *err)
{
    struct db *db = records->target;
    const struct table *table = NULL;
    struct table_version version;
    struct sql update = {.db = db};
    if (!object_record_find_target(records, record, &table, err) ||
        (table != NULL &&
         !db->driver->target->read_versions(db, &(struct mapping){.target = table}, 1, &version, err))) {
        return false;
    }
    if (table != NULL) {
        target_stamp_add_update(&update, records->set, record->member, table, &version);
    }
    return table == NULL || db_run(db, err, "%R", sql_finish(&update, records->arena));
}

bool object_record_run(struct object_records *records, struct object_record *record, struct plan *plan,
                       struct error *err)
{
    size_t count = plan->count;
    bool was_stamped = false;
    const char *text = plan_store(records, record, plan);
    plan->lock_timeout = records->lock_timeout;
    bool ok = (count == 0 || is_as_stamped(records, record, &was_stamped, err)) && plan_run(plan, err);
    for (size_t i = 0; ok && i < count; i++) {
        const char *statement = plan->steps[i].text;
        if (plan->steps[i].kind != STEP_NOTICE && !text_starts_with(statement, "DO ")) {
            log_notice("set %s: %.*s", records->set->name, (int)strcspn(statement, "\n"), statement);
        }
    }
    plan_free(plan);
    records->target_tables.count = count > 0 ? 0 : records->target_tables.count;
    if (!ok) {
        restore(record);
        return false;
    }
    record->stored = text;
    if (count > 0) {
        records->alteration_count++;
        fail_point("object_record.after_run");
    }
    return !was_stamped || stamp_again(records, record, err);
}

/* A table that cannot be reloaded has no gap before it has started, nor if its rows come from a query. */
bool object_record_note_gap(struct object_records *records, struct object_record *record, const char *cause,
                            struct error *err)
{
    const struct member *member = record->member;
    if (!member_can_reload(member) && !(member_is_logged(member) && record->has_started)) {
        return true;
    }
    if (record->has_started) {
        log_warning("set %s: %s %s %s, because %s", records->set->name,
                    member_can_reload(member) ? "table" : "changes to table", member->source_name,
                    member_can_reload(member) ? "needs a full refresh" : "cannot be applied", cause);
    }
    const struct table_event event = {.kind = member_is_logged(member) ? EVENT_GAP : EVENT_RELOAD, .cause = cause};
    record->has_started = false;
    record->position = (struct sequence){0};
    return checkpoint_store_event(records->target, records->set, member, &event, err);
}

bool object_ddl_was_refused(const struct error *err)
{
    return err->kind == ERROR_STOP || err->kind == ERROR_CONSTRAINT;
}
