/* Each constraint is added in its own step, and only if the target lacks it, so a second run can finish a first. */
#include "admin/operate/cut_over.h"

#include <inttypes.h>

#include "admin/operate/constraint_copy.h"
#include "base/format/json.h"
#include "base/log.h"
#include "checkpoint/target_stamp.h"
#include "verify/aligned_snapshots.h"

struct cut_over {
    struct session *session;
    struct set_lookup lookup;
    struct schema targets;
    struct constraints wanted; /* the source's */
    struct constraints present;
    json_t *carried;
    json_t *left;
    bool has_failed; /* the target refused something */
};

static void report_not_copied(struct cut_over *cut_over, const char *what, const char *reason)
{
    json_array_append_new(cut_over->left,
                          json_pack("{so so}", "what", json_of_name(what), "reason", json_of_name(reason)));
    if (!session_runs_plans(cut_over->session)) {
        log_notice("not carried over: %s: %s", what, reason);
    }
}

static bool is_further(struct counter_state count, int64_t other)
{
    return count.descends ? count.next < other : count.next > other;
}

/* A counter may be behind values that were inserted explicitly, so the column's highest value counts too. */
static bool measure_counter(struct cut_over *cut_over, const struct constraint *wanted,
                            struct constraint_request *request, bool *lags, struct error *err)
{
    struct db *source = cut_over->lookup.source.data;
    struct db *target = cut_over->lookup.target;
    const struct table *table = request->table;
    const char *name = request->constraint.columns[0];
    struct counter_state *count = &request->count;
    struct counter_state present = {0};
    struct result row;
    if (!source->driver->constraints->read_counter(source, wanted, count, err) ||
        !db_query(target, &cut_over->session->arena, &row, err, "SELECT %R(%N) FROM %T",
                  count->descends ? "min" : "max", name, table) ||
        (request->counter != NULL &&
         !target->driver->constraints->read_counter(target, request->counter, &present, err))) {
        return false;
    }
    const struct value *value = result_value(&row, 0, 0);
    int64_t last = result_integer(&row, 0, 0);
    bool is_number = value->tag == VALUE_INTEGER ||
                     (value->tag == VALUE_TEXT && text_parse_integer(value->bytes, value->length, &last));
    if (is_number && !is_further(*count, last) && last > INT64_MIN && last < INT64_MAX) {
        count->next = last + (count->descends ? -1 : 1);
    }
    if (request->counter == NULL && value_has_data(value) && !is_number) {
        request->validation_error = "its column holds more than the number";
    }
    *lags = request->counter == NULL || is_further(*count, present.next);
    return true;
}

static bool is_primary_key(const struct table *table, const struct constraint *constraint)
{
    bool same = constraint->kind == CONSTRAINT_UNIQUE && table->key_count == constraint->column_count;
    for (size_t i = 0; same && i < table->key_count; i++) {
        same = text_equal(table->columns[table->key[i]].name, constraint->columns[i]);
    }
    return same;
}

/* Sets request->sql if the constraint was added, and request->validation_error if it cannot be. */
static bool add_constraint(struct cut_over *cut_over, const struct constraint *wanted,
                           struct constraint_request *request, struct error *err)
{
    struct db *target = cut_over->lookup.target;
    const struct constraint *equal = constraint_copy_find_equal(target, &cut_over->present, &request->constraint);
    bool is_needed = equal == NULL && !is_primary_key(request->table, &request->constraint);
    request->counter = equal;
    for (size_t i = 0; i < request->constraint.column_count; i++) {
        if (table_find_column(request->table, request->constraint.columns[i], target->driver->dialect.ignores_case) <
            0) {
            return error_set(err, ERROR_STOP, "the target has no column %s", request->constraint.columns[i]);
        }
    }
    if (wanted->kind == CONSTRAINT_COUNTER && !measure_counter(cut_over, wanted, request, &is_needed, err)) {
        return false;
    }
    if (is_needed && wanted->kind > CONSTRAINT_FOREIGN_KEY) {
        request->validation_error = "write it for the target by hand";
    }
    if (!is_needed || request->validation_error != NULL) {
        return true;
    }
    if (!target->driver->constraints->plan(target, request, &cut_over->session->arena, err)) {
        return false;
    }
    if (request->validation_error == NULL) {
        plan_add(&cut_over->session->plan, STEP_ALONE, target, request->sql);
    }
    return session_execute(cut_over->session, err);
}

static bool copy_constraint(struct cut_over *cut_over, const struct member *member, const struct constraint *wanted,
                            struct error *err)
{
    struct arena *arena = &cut_over->session->arena;
    struct constraint_request request = {0};
    if (!table_map_find_target(cut_over->lookup.target, &cut_over->targets, member, arena, &request.table, err)) {
        return false;
    }
    const char *what = arena_format(arena, "%s: %s", request.table->label, constraint_copy_describe(wanted, arena));
    request.validation_error = constraint_copy_translate(&cut_over->lookup, member, wanted, arena, &request.constraint);
    if (request.validation_error == NULL && !add_constraint(cut_over, wanted, &request, err)) {
        if (err->kind != ERROR_STOP && err->kind != ERROR_CONSTRAINT) {
            return error_wrap(err, "carrying over %s", what);
        }
        bool lacks_privilege = err->cause == CAUSE_NO_PRIVILEGE;
        request.validation_error =
            lacks_privilege ? arena_format(arena, "%s; %s", err->message, err->hint) : err->message;
        cut_over->has_failed = true;
    }
    if (request.validation_error != NULL) {
        report_not_copied(cut_over, what, request.validation_error);
    } else if (request.sql != NULL) {
        what = wanted->kind == CONSTRAINT_COUNTER ? arena_format(arena, "%s, next %" PRId64, what, request.count.next)
                                                  : what;
        json_array_append_new(cut_over->carried, json_pack("{so}", "what", json_of_name(what)));
    }
    return true;
}

static bool copy_to_members(struct cut_over *cut_over, const struct constraint *constraint, struct error *err)
{
    const struct set_lookup *lookup = &cut_over->lookup;
    bool ok = true;
    for (size_t i = 0; i < lookup->count; i++) {
        for (size_t j = 0; ok && j < lookup->sets[i].member_count; j++) {
            const struct member *member = &lookup->sets[i].members[j];
            ok = !constraint_is_on(lookup->source.data, constraint, member->source_schema, member->source_name) ||
                 !constraint_copy_applies(member) || copy_constraint(cut_over, member, constraint, err);
        }
    }
    if (constraint->table[0] == '\0') {
        report_not_copied(cut_over, constraint->name, "no table that is copied uses it");
    }
    return ok;
}

static bool is_copied(const struct set_lookup *lookup, const struct table *table)
{
    bool found = false;
    for (size_t i = 0; i < lookup->count; i++) {
        for (size_t j = 0; j < lookup->sets[i].member_count; j++) {
            const struct member *member = &lookup->sets[i].members[j];
            found |= constraint_copy_applies(member) && member_has_source(member, table->schema, table->name);
        }
    }
    return found;
}

static void report_other_tables(struct cut_over *cut_over)
{
    const struct schema *tables = &cut_over->lookup.source.tables;
    for (size_t i = 0; i < tables->count; i++) {
        const struct table *table = &tables->tables[i];
        const struct table *same_name =
            schema_find(&cut_over->targets,
                        cut_over->lookup.target->driver == cut_over->lookup.source.data->driver
                            ? table->schema
                            : cut_over->lookup.target->driver->dialect.default_schema,
                        table->name);
        bool is_view = table->kind == TABLE_VIEW;
        if (table->kind != TABLE_INTERNAL && table->kind != TABLE_PARTITION && !table_name_is_ours(table->name) &&
            !is_copied(&cut_over->lookup, table) && !(is_view && same_name != NULL)) {
            report_not_copied(
                cut_over, arena_format(&cut_over->session->arena, "%s %s", is_view ? "view" : "table", table->label),
                is_view ? "write it for the target by hand" : "no member keeps a copy of it");
        }
    }
}

static bool catch_up(const struct matched_set *set, struct error *err)
{
    const struct compare_context *context = &set->context;
    bool has_caught_up = false;
    log_info("set %s: waiting for the target to catch up", context->set->name);
    if (!aligned_snapshots_await_catch_up(context, set->members, set->member_count, &has_caught_up, err)) {
        return false;
    }
    if (!has_caught_up) {
        log_notice("set %s is not applying changes now, so only the comparison can tell whether it has caught up",
                   context->set->name);
    }
    return true;
}

static bool copy_all(struct cut_over *cut_over, struct error *err)
{
    struct arena *arena = &cut_over->session->arena;
    struct db *source = cut_over->lookup.source.data;
    struct db *target = cut_over->lookup.target;
    bool ok = db_require_constraints(target, err);
    for (size_t i = 0; ok && session_runs_plans(cut_over->session) && i < cut_over->lookup.count; i++) {
        ok = catch_up(&cut_over->lookup.sets[i], err);
    }
    ok = ok &&
         (source->driver->constraints == NULL ||
          source->driver->constraints->read(source, arena, &cut_over->wanted, err)) &&
         target->driver->constraints->read(target, arena, &cut_over->present, err) &&
         db_describe(target, arena, &cut_over->targets, err);
    for (enum constraint_kind kind = CONSTRAINT_COUNTER; kind < CONSTRAINT_KIND_COUNT; kind++) {
        for (size_t i = 0; ok && i < cut_over->wanted.count; i++) {
            ok = cut_over->wanted.items[i].kind != kind || copy_to_members(cut_over, &cut_over->wanted.items[i], err);
        }
    }
    if (ok) {
        report_other_tables(cut_over);
    }
    return ok;
}

/* The lock stops a running Apply from comparing the tables that are altered here, since they are verified next. */
static bool copy_under_lock(struct cut_over *cut_over, struct error *err)
{
    SCOPED(db_close_at) struct db *locker = NULL;
    bool taken = false;
    bool ok = db_open_again(cut_over->lookup.target, DB_DATA, &locker, err) &&
              locker->driver->locks->try_lock(locker, ALTERING_LOCK, &taken, err) && copy_all(cut_over, err);
    for (size_t i = 0; ok && json_array_size(cut_over->carried) > 0 && i < cut_over->lookup.count; i++) {
        ok = target_stamps_forget(locker, cut_over->lookup.sets[i].context.set, err);
    }
    return ok;
}

bool cut_over_run(struct session *session, const struct verify_request *request, json_t *report, struct error *err)
{
    struct cut_over cut_over = {session, .carried = json_array(), .left = json_array()};
    json_object_set_new(report, "ok", json_true());
    json_object_set_new(report, "carried", cut_over.carried);
    json_object_set_new(report, "left", cut_over.left);
    bool ok =
        set_lookup_open(session, &request->lookup, &cut_over.lookup, err) &&
        (session_runs_plans(session) ? copy_under_lock(&cut_over, err) && verify_sets(session, request, report, err)
                                     : copy_all(&cut_over, err));
    if (cut_over.has_failed) {
        json_object_set_new(report, "ok", json_false());
    }
    return ok;
}
