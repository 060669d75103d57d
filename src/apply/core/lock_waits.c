#include "apply/core/lock_waits.h"

#include "base/fail_point.h"
#include "base/log.h"

/* Each try makes the table's readers, and the set, wait for a moment. */
#define RETRY_INTERVAL (4 * SECOND)

static void note_wait(struct context *context, const char *message)
{
    struct lock_waits *waits = context->lock_waits;
    if (!text_equal(lock_waits_describe(context), message)) {
        log_notice("set %s: %s; going on meanwhile", context->set->name, message);
    }
    (void)snprintf(waits->message, sizeof waits->message, "%.*s", (int)text_clip(message, sizeof waits->message - 1),
                   message);
}

bool lock_waits_postpone(struct context *context, const struct error *err)
{
    struct lock_waits *waits = context->lock_waits;
    if (context->is_bounded || err->cause != CAUSE_LOCK_TIMEOUT) {
        return false;
    }
    if (waits->tables.count == 0) {
        note_wait(context, err->message);
    }
    waits->next_try_at = clock_steady() + RETRY_INTERVAL;
    return true;
}

int64_t lock_waits_timeout(const struct context *context)
{
    return context->is_bounded ? PLAN_BRIEF_LOCK_TIMEOUT : PLAN_SINGLE_TRY;
}

bool lock_waits_allow_retry(const struct context *context)
{
    return clock_steady() >= context->lock_waits->next_try_at;
}

/* Statements and polled members need all tables at one position. The checkpoint tells tables apart by generation. */
static bool can_set_go_without(const struct context *context, const struct member *member)
{
    const struct definition *definition = &context->definition;
    bool can = !context->is_bounded && context->set->timing.blocking == 0 && !context->set->fire_triggers &&
               definition->statements.count == 0 && context_source_has_rows(context) && context->table_map.count > 1 &&
               context->lock_waits->tables.count < MOST_POSTPONED_MEMBERS && context->db.target != NULL &&
               context->db.target->driver->locks->probe_table != NULL &&
               (member->state == MEMBER_ACTIVE || member->state == MEMBER_CATCHING_UP);
    for (const struct member *other = definition->members; other < definition->members + definition->member_count;
         other++) {
        can &= !member_is_polled(other) && (other == member || other->generation != member->generation);
    }
    return can;
}

/* A cascade that the log leaves out is traced through the copies. */
static bool has_cascades(const struct schema *tables, const struct table *table)
{
    bool has = table->reference_count > 0;
    for (const struct table *other = tables->tables; other < tables->tables + tables->count; other++) {
        for (size_t i = 0; i < other->reference_count; i++) {
            has |= other->references[i].parent == table;
        }
    }
    return has;
}

static bool stands_alone(struct context *context, const struct table *table)
{
    const struct mapping mapping =
        catalog_mapping(table, context->db.target->driver->dialect.own_encoding, &context->arena);
    SCOPED(db_close_at) struct db *db = NULL;
    struct target *target = NULL;
    struct error ignored;
    bool is_alone = db_open_again(context->db.target, DB_DATA, &db, &ignored) &&
                    db->driver->target->open(db, &mapping, 1, false, &target, &ignored);
    if (is_alone) {
        is_alone = !target->is_linked(target, 0) && !target->fires_triggers;
        target->close(target);
    }
    return is_alone;
}

/* Any other failure of the probe is left for the ALTER to report. */
static bool is_busy(const struct context *context, const struct member *member)
{
    struct db *db = context->db.target;
    struct error err;
    return !db->driver->locks->probe_table(db, member->target_schema, member->target_name, &err) &&
           err.cause == CAUSE_LOCK_TIMEOUT;
}

/* Stores the set's present position as the table's sync position. */
static bool mark_behind(struct context *context, const struct object_record *record, struct error *err)
{
    struct db *target = context->db.target;
    struct db *control = context->db.control;
    const struct member *member = record->member;
    if (!sequence_is_zero(record->position) &&
        !(checkpoint_store_event(target, context->set, member,
                                 &(struct table_event){EVENT_ADVANCED, .position = record->position}, err) &&
          checkpoint_store_event(target, context->set, member, &(struct table_event){.kind = EVENT_DEFERRED}, err))) {
        return false;
    }
    fail_point("lock_waits.after_leaving_out");
    return db_run(control, err, "UPDATE %C SET member_state = %S WHERE %R AND %R AND generation = %l",
                  "ibmsnap_subs_membr", (const char[]){MEMBER_CATCHING_UP, '\0'},
                  set_condition(control, context->set, &context->arena),
                  member_condition(control, member, &context->arena), member->generation);
}

bool lock_waits_leave_out(struct context *context, const struct member *member, const struct error *err)
{
    struct lock_waits *waits = context->lock_waits;
    const struct table *source = schema_find(&context->catalog.tables, member->source_schema, member->source_name);
    if (err->cause != CAUSE_LOCK_TIMEOUT || !can_set_go_without(context, member) ||
        (source != NULL && has_cascades(&context->catalog.tables, source))) {
        return false;
    }
    struct object_records records = {context->db.source, context->db.target, context->set, &context->arena,
                                     .lock_timeout = 0};
    const struct table *table = NULL;
    struct error ignored;
    bool is_left_out = object_records_read(&records, member, 1, &ignored) && records.items->json != NULL &&
                       !records.is_ahead && object_record_find_target(&records, records.items, &table, &ignored) &&
                       table != NULL && is_busy(context, member) && stands_alone(context, table) &&
                       mark_behind(context, records.items, &ignored);
    object_records_free(&records);
    if (is_left_out) {
        note_wait(context, err->message);
        waits->tables.generations[waits->tables.count++] = member->generation;
        waits->digest = context->definition.digest;
        waits->next_probe_at = clock_steady() + RETRY_INTERVAL;
    }
    return is_left_out;
}

void lock_waits_review(struct context *context)
{
    struct lock_waits *waits = context->lock_waits;
    if (waits->digest != context->definition.digest || context->is_bounded) {
        waits->tables.count = 0;
    }
    waits->next_try_at = 0;
}

bool lock_waits_poll(struct context *context)
{
    struct lock_waits *waits = context->lock_waits;
    const struct definition *definition = &context->definition;
    if (waits->tables.count == 0 || clock_steady() < waits->next_probe_at) {
        return false;
    }
    for (size_t i = 0; i < definition->member_count; i++) {
        if (member_is_postponed(&waits->tables, &definition->members[i]) &&
            !is_busy(context, &definition->members[i])) {
            waits->tables.count = 0;
            context->made_progress = true;
            return true;
        }
    }
    waits->next_probe_at = clock_steady() + RETRY_INTERVAL * (int64_t)waits->tables.count;
    return false;
}

const char *lock_waits_describe(const struct context *context)
{
    const struct lock_waits *waits = context->lock_waits;
    return waits->tables.count > 0 || waits->next_try_at != 0 ? waits->message : NULL;
}
