#include "apply/sink/sql/conflict/resolve.h"

#include <strings.h>

#include "apply/core/object_watch.h"
#include "apply/core/reload.h"
#include "apply/core/schema_watch.h"
#include "base/format/json.h"
#include "base/log.h"
#include "base/program.h"
#include "db/value/value_json.h"

#define CHECKING_PERIOD MINUTE
#define EXIT_TIMEOUT MINUTE
#define FORCED_RECORD_RETENTION (HOUR * 24 * 30)

enum {
    MAX_RECORD_LENGTH = 256 << 10,
    MAX_KEY_LENGTH = 4096,
    MAX_SHOWN_KEY_LENGTH = 300
};

bool conflict_state_needs_checking(const struct conflict_state *state)
{
    bool is_open = false;
    for (size_t i = 0; i < state->open.count; i++) {
        is_open |= state->open.items[i].outcome >= EXCEPTION_STOPPED;
    }
    return is_open || state->context->set->on_conflict != CONFLICT_FORCE || clock_steady() < *state->checks_until;
}

static const struct member *member_of(const struct member *members, size_t count, const struct exception *exception)
{
    for (const struct member *member = members; member < members + count; member++) {
        if (member->generation == exception->generation) {
            return member;
        }
    }
    return NULL;
}

static bool close_exception(struct context *context, struct exception *exception, enum exception_outcome outcome,
                            struct error *err)
{
    const char *sql = exception_update_sql(context->db.target, context->set, exception, outcome, &context->arena);
    exception->outcome = outcome;
    return db_run(context->db.target, err, "%R", sql);
}

bool conflict_state_open(struct conflict_state *state, struct context *context, int64_t *checks_until,
                         struct error *err)
{
    *state = (struct conflict_state){context, .checks_until = checks_until};
    struct exceptions *open = &state->open;
    if (context->set->on_conflict == CONFLICT_EXIT && context->options->conflict_exit == NULL) {
        error_set(err, ERROR_STOP, "the conflict policy is exit, but no conflict exit was given");
        return error_hint(err,
                          "run this with --conflict-exit PROGRAM, or choose another policy, as with `spillway set "
                          "alter %s --on-conflict stop`",
                          context_set_arguments(context).text);
    }
    if (!exceptions_read(context->db.target, context->set, 0, &context->arena, open, err)) {
        return false;
    }
    size_t kept = 0;
    for (struct exception *exception = open->items; exception < open->items + open->count; exception++) {
        if (member_of(context->members, context->table_map.count, exception) != NULL) {
            open->items[kept++] = *exception;
        } else if (member_of(context->definition.members, context->definition.member_count, exception) == NULL &&
                   !close_exception(context, exception, EXCEPTION_RESOLVED, err)) {
            return false;
        }
    }
    open->count = kept;
    state->is_checking = conflict_state_needs_checking(state);
    return clock_steady() >= *state->checks_until ||
           db_run(context->db.target, err,
                  "DELETE FROM %C WHERE set_id = %S AND outcome = 'forced' AND exception_time < %W",
                  "spillway_exception", context->set->id, clock_utc() - FORCED_RECORD_RETENTION);
}

bool conflict_state_close_passed(struct conflict_state *state, struct sequence reached, bool ends_cycle,
                                 struct error *err)
{
    struct context *context = state->context;
    bool ok = true;
    for (size_t i = 0; ok && i < state->open.count; i++) {
        struct exception *exception = &state->open.items[i];
        bool is_passed = member_is_logged(member_of(context->members, context->table_map.count, exception))
                             ? !sequence_before(reached, exception->sequence)
                             : ends_cycle;
        ok = exception->outcome < EXCEPTION_STOPPED || !is_passed ||
             close_exception(context, exception, EXCEPTION_RESOLVED, err);
    }
    return ok;
}

void conflict_state_extend_checking(struct conflict_state *state)
{
    *state->checks_until = clock_steady() + CHECKING_PERIOD;
}

enum row_part {
    PART_KEY,
    PART_SOURCE,
    PART_TARGET
};

static json_t *row_json(const struct context *context, size_t member, const struct value *row, enum row_part part,
                        struct arena *arena)
{
    const struct mapping *mapping = &context->table_map.mappings[member];
    json_t *object = row != NULL ? json_object() : json_null();
    for (size_t i = 0; row != NULL && i < mapping->column_count; i++) {
        const struct mapped_column *column = &mapping->columns[i];
        const struct value *value =
            &row[part == PART_TARGET ? (size_t)(column->target - mapping->target->columns) : column->index];
        bool identifies = mapping->keyed ? column->is_key : mapped_column_identifies(column);
        if (value->tag != VALUE_ABSENT && (part != PART_KEY || identifies)) {
            struct value plain = db_model_value(context->db.source, mapping->encoding,
                                                part == PART_TARGET ? column->target : column->source, value, arena);
            json_object_set_new(object, column->target->name, value_json(&plain));
        }
    }
    return object;
}

static struct exception build_exception(const struct context *context, const struct conflict *conflict,
                                        struct arena *arena)
{
    const struct change *change = conflict->change;
    const struct member *member = &context->members[conflict->member];
    json_t *key = row_json(context, conflict->member, change_key_row(change), PART_KEY, arena);
    struct exception exception = {member->target_schema,
                                  member->target_name,
                                  member->generation,
                                  clock_utc(),
                                  change->transaction->sequence,
                                  operation_name(change->operation),
                                  .reason = conflict->reason};
    json_t *message = json_of_name(conflict->rejection != NULL ? conflict->rejection->message : NULL);
    exception.message = json_is_string(message) ? arena_text(arena, json_string_value(message)) : NULL;
    exception.details = json_finish(
        json_pack("{so so ss ss ss ss sO so so so so}", "set", json_of_name(context->set->name), "table",
                  json_of_name(context->table_map.mappings[conflict->member].target->label), "reason",
                  exception_reason_names[conflict->reason], "operation", exception.operation, "commitseq",
                  sequence_text(exception.sequence).text, "commit_time",
                  text_of_time(change->transaction->commit_time).text, "key", key, "before",
                  row_json(context, conflict->member, change->before, PART_SOURCE, arena), "after",
                  row_json(context, conflict->member, change->after, PART_SOURCE, arena), "target",
                  row_json(context, conflict->member, conflict->target_row, PART_TARGET, arena), "message", message),
        arena);
    const char *whole_key = json_finish(key, arena);
    exception.key = arena_copy(arena, whole_key, text_clip(whole_key, MAX_KEY_LENGTH));
    return exception;
}

/* A polled row's sequence differs in each cycle, so only logged members compare sequences. */
static struct exception *find_open(const struct conflict_state *state, const struct member *member,
                                   const struct exception *current)
{
    for (size_t i = 0; i < state->open.count; i++) {
        struct exception *open = &state->open.items[i];
        if (open->generation == current->generation && open->reason == current->reason &&
            text_equal(open->key, current->key) && text_equal(open->operation, current->operation) &&
            (!member_is_logged(member) || sequence_equal(open->sequence, current->sequence))) {
            return open;
        }
    }
    return NULL;
}

static bool run_conflict_exit(const struct context *context, struct exception *exception, struct error *err)
{
    static const char *const answers[] = {
        [EXCEPTION_FORCED] = "apply", [EXCEPTION_SKIPPED] = "ignore", [EXCEPTION_STOPPED] = "stop"};
    const struct apply_options *options = context->options;
    struct short_text answer;
    int status = 0;
    if (!program_ask((const char *const[]){options->conflict_exit, NULL}, exception->details,
                     options->exit_limit != 0 ? options->exit_limit : EXIT_TIMEOUT, &status, &answer, err)) {
        return false;
    }
    for (size_t i = 0; status == 0 && i < COUNT_OF(answers); i++) {
        if (answers[i] != NULL && strcasecmp(answer.text, answers[i]) == 0) {
            exception->outcome = (enum exception_outcome)i;
            return true;
        }
    }
    error_set(err, ERROR_STOP, "%s exited with status %d and the answer \"%s\"", options->conflict_exit, status,
              answer.text);
    return error_hint(err, "a conflict exit must print apply, ignore or stop, and exit with 0");
}

static bool fail_with_conflict(const struct context *context, const struct conflict *conflict,
                               const struct exception *exception, const struct error *cause, struct error *err)
{
    static const char *const reasons[] = {[REASON_DUPLICATE] = "another row has the new key",
                                          [REASON_MISSING] = "the row is missing",
                                          [REASON_DIFFERS] = "the row differs from the source's old row"};
    bool is_rejection = exception_is_refusal(conflict->reason);
    struct error detail = cause != NULL ? *cause : (struct error){0};
    error_set(err, ERROR_STOP, "cannot %s the row %.*s in target table %s: %s%s%s", exception->operation,
              (int)text_clip(exception->key, MAX_SHOWN_KEY_LENGTH), exception->key,
              context->table_map.mappings[conflict->member].target->label,
              is_rejection ? "" : reasons[conflict->reason], is_rejection || cause == NULL ? "" : ", and ",
              detail.message);
    const struct hint_arguments set = context_set_arguments(context);
    error_hint(err,
               "%s%sfix the target and run `spillway exception retry %s`, or skip the change with `spillway exception "
               "skip %s`",
               detail.hint, detail.hint[0] != '\0' ? "; " : "", set.text, set.text);
    detail = *err;
    return !is_rejection &&
           error_hint(err, "%s, or apply it with `spillway exception force %s`", detail.hint, set.text);
}

static void add_record(struct conflict_resolver *resolver, struct exception exception)
{
    exception.details = strlen(exception.details) <= MAX_RECORD_LENGTH ? exception.details : NULL;
    resolver->records.db = resolver->state->context->db.target;
    exception_add_insert(&resolver->records, resolver->state->context->set, &exception);
}

static bool write_records(struct conflict_resolver *resolver, struct error *err)
{
    bool ok = resolver->records.text.length == 0 ||
              db_run(resolver->state->context->db.target, err, "%R", sql_text(&resolver->records));
    sql_free(&resolver->records);
    return ok;
}

/* A known stop is not recorded again, which could overwrite a decision that the user has just made. */
static bool record_stop(struct conflict_resolver *resolver, const struct exception *exception, bool is_known,
                        struct error *err)
{
    struct context *context = resolver->state->context;
    struct db *db = context->db.target;
    db->driver->sql->rollback(db);
    sql_free(&resolver->records);
    if (is_known) {
        return true;
    }
    add_record(resolver, *exception);
    return db_end(db,
                  db_begin(db, DB_WRITE, err) &&
                      db_run(db, err, "UPDATE %C SET outcome = 'resolved' WHERE set_id = %S AND outcome = 'stopped'",
                             "spillway_exception", context->set->id) &&
                      write_records(resolver, err),
                  err);
}

static bool decide(struct conflict_resolver *resolver, const struct conflict *conflict, struct exception *exception,
                   struct error *err)
{
    struct context *context = resolver->state->context;
    struct exception *open = find_open(resolver->state, &context->members[conflict->member], exception);
    enum conflict_policy policy = conflict->reason == REASON_REJECTED ? CONFLICT_STOP : context->set->on_conflict;
    struct error failure;
    const struct error *cause = conflict->rejection;
    if (open != NULL && open->outcome != EXCEPTION_STOPPED && open->outcome != EXCEPTION_RESOLVED) {
        exception->outcome = open->outcome == EXCEPTION_TO_SKIP || open->outcome == EXCEPTION_SKIPPED
                                 ? EXCEPTION_SKIPPED
                                 : EXCEPTION_FORCED;
    } else if (policy != CONFLICT_EXIT) {
        exception->outcome = policy == CONFLICT_FORCE || policy == CONFLICT_AUDIT ? EXCEPTION_FORCED
                             : policy == CONFLICT_SKIP                            ? EXCEPTION_SKIPPED
                                                                                  : EXCEPTION_STOPPED;
    } else if (!run_conflict_exit(context, exception, &failure)) {
        if (failure.kind != ERROR_STOP) {
            *err = failure;
            return false;
        }
        exception->outcome = EXCEPTION_STOPPED;
        cause = &failure;
    }
    if (exception->outcome == EXCEPTION_STOPPED ||
        (exception->outcome == EXCEPTION_FORCED && conflict->rejection != NULL)) {
        exception->outcome = EXCEPTION_STOPPED;
        return record_stop(resolver, exception, open != NULL && open->outcome == EXCEPTION_STOPPED, err) &&
               fail_with_conflict(context, conflict, exception, cause, err);
    }
    resolver->counts[exception->outcome]++;
    if (open != NULL && open->outcome >= EXCEPTION_STOPPED) {
        return close_exception(context, open, exception->outcome, err);
    }
    add_record(resolver, *exception);
    return resolver->records.text.length < MAX_RECORD_LENGTH || write_records(resolver, err);
}

/* The target has the source's present constraints, and the change may be older than one of them. */
static const char *find_outdated_cause(struct context *context, const struct conflict *conflict)
{
    const struct mapping *mapping = &context->table_map.mappings[conflict->member];
    const struct value *row = conflict->change->after;
    bool can_reload =
        reload_is_possible(context, conflict->member) && member_is_logged(&context->members[conflict->member]);
    for (size_t i = 0; can_reload && conflict->rejection != NULL && row != NULL && i < mapping->column_count; i++) {
        const struct mapped_column *column = &mapping->columns[i];
        if (row[column->index].tag == VALUE_NULL && column->source->not_null && column->target->not_null) {
            return arena_format(&context->arena, "column %s allowed NULL for a while", column->source->name);
        }
    }
    return can_reload && conflict->rejection != NULL && context->set->on_ddl == DDL_FOLLOW &&
                   object_watch_predates_types(context, conflict->member, conflict->change)
               ? "the target refused a row from before a type was altered"
               : NULL;
}

bool conflict_resolve(struct conflict_resolver *resolver, const struct conflict *conflict, bool *skips,
                      struct error *err)
{
    struct context *context = resolver->state->context;
    /* The row may need a schema change that has not reached the target yet, such as a new enum label. */
    if (conflict->rejection != NULL && !resolver->has_checked_schema && !context_is_two_way(context) &&
        !(resolver->has_checked_schema =
              object_watch_require_loosened(context, err) && schema_watch_check(context, err))) {
        return false;
    }
    if (conflict->rejection != NULL &&
        !object_watch_admit_long_row(context, conflict->member, conflict->change->after, conflict->rejection, err)) {
        return false;
    }
    const char *cause = find_outdated_cause(context, conflict);
    if (cause != NULL) {
        context->db.target->driver->sql->rollback(context->db.target);
        return reload_after_gap(context, conflict->member, cause, err) &&
               error_set(err, ERROR_RESTART, "a table needs a refresh");
    }
    SCOPED(arena_free) struct arena arena = {0};
    struct exception exception = build_exception(context, conflict, &arena);
    conflict_state_extend_checking(resolver->state);
    bool ok = decide(resolver, conflict, &exception, err);
    *skips = exception.outcome == EXCEPTION_SKIPPED;
    return ok;
}

bool conflict_resolver_finish(struct conflict_resolver *resolver, bool ok, struct error *err)
{
    const int64_t *counts = resolver->counts;
    ok = ok && write_records(resolver, err);
    sql_free(&resolver->records);
    if (ok && counts[EXCEPTION_FORCED] + counts[EXCEPTION_SKIPPED] > 0) {
        log_warning(
            "set %s: of the changes that met a conflict, %s forced and %s skipped; see `spillway exception list %s`",
            resolver->state->context->set->name, text_of_count(counts[EXCEPTION_FORCED]).text,
            text_of_count(counts[EXCEPTION_SKIPPED]).text, context_set_arguments(resolver->state->context).text);
    }
    return ok;
}
