#include "verify/verify.h"

#include "base/log.h"
#include "catalog/tables.h"
#include "checkpoint/watermark.h"
#include "verify/repair_commit.h"

/* The members that are compared under one pair of aligned snapshots. */
struct round {
    struct row_difference_visitor visitor;
    struct table_result **results;
    const struct compared_table **compared_tables;
    bool *is_loaded;
    struct comparison *comparisons;
    size_t count;
    size_t current;
    struct repair *repair; /* or NULL */
};

static struct round select_round(struct table_result *results, size_t count,
                                 bool (*is_selected)(const struct table_result *), struct arena *arena)
{
    struct round round = {.results = ARENA_NEW(arena, struct table_result *, count),
                          .compared_tables = ARENA_NEW(arena, const struct compared_table *, count),
                          .is_loaded = ARENA_NEW(arena, bool, count),
                          .comparisons = ARENA_NEW(arena, struct comparison, count)};
    for (size_t i = 0; i < count; i++) {
        if (is_selected(&results[i])) {
            round.results[round.count] = &results[i];
            round.compared_tables[round.count++] = results[i].compared;
        }
    }
    return round;
}

static bool is_comparable(const struct table_result *result)
{
    return result->compared->skip_reason == NULL;
}

/* A polled table has no log position at which a repair could commit. */
static bool is_repairable(const struct table_result *result)
{
    return result->outcome == OUTCOME_DIFFERENT && !member_is_polled(result->compared->member);
}

static bool record_difference(struct row_difference_visitor *visitor, const struct row_difference *difference,
                              struct error *err)
{
    struct round *round = (struct round *)visitor;
    table_result_add(round->results[round->current], difference);
    return round->repair == NULL || repair_add(round->repair, round->current, difference, err);
}

static bool compare_current(struct round *round, const struct aligned_snapshots *aligned, bool lists_rows,
                            struct error *err)
{
    struct table_result *result = round->results[round->current];
    struct comparison *comparison = &round->comparisons[round->current];
    struct db *source = result->context->source;
    bool is_polled = member_is_polled(result->compared->member);
    bool ok = (!is_polled || db_begin(source, DB_READ, err)) &&
              ranges_compare(&aligned->snapshots, result->compared, lists_rows || is_polled ? &round->visitor : NULL,
                             comparison, err);
    result->comparison = *comparison;
    result->outcome = comparison->differs ? OUTCOME_DIFFERENT : OUTCOME_EQUAL;
    result->caveat = is_polled ? "its source is polled" : aligned->caveat;
    return is_polled ? db_end(source, ok, err) : ok;
}

static bool compare_all(struct round *round, const struct aligned_snapshots *aligned, bool lists_rows,
                        struct error *err)
{
    bool ok = true;
    round->visitor.visit = record_difference;
    for (round->current = 0; ok && round->current < round->count; round->current++) {
        round->results[round->current]->outcome = OUTCOME_NOT_LOADED;
        ok = !round->is_loaded[round->current] || compare_current(round, aligned, lists_rows, err);
    }
    return ok;
}

static bool compare_round(const struct compare_context *context, struct round *round, bool lists_rows,
                          struct error *err)
{
    struct aligned_snapshots aligned;
    bool ok = aligned_snapshots_open(context, round->compared_tables, round->count, round->is_loaded, &aligned, err);
    aligned_snapshots_release(&aligned);
    ok = ok && compare_all(round, &aligned, lists_rows, err);
    aligned_snapshots_close(&aligned);
    return ok;
}

/* The set has moved on since the first comparison, so these tables are compared again, with the set paused. */
static bool repair_round(const struct compare_context *context, struct round *round, struct error *err)
{
    struct aligned_snapshots aligned;
    struct repair repair = repair_start(context, round->compared_tables, round->count);
    round->repair = &repair;
    log_info("set %s: repairing %zu table%s", context->set->name, round->count, text_plural((int64_t)round->count));
    bool ok = aligned_snapshots_open(context, round->compared_tables, round->count, round->is_loaded, &aligned, err) &&
              compare_all(round, &aligned, true, err) && repair_commit(&repair, &aligned, round->comparisons, err);
    for (size_t i = 0; i < round->count; i++) {
        round->results[i]->outcome = round->comparisons[i].differs ? OUTCOME_REPAIRED : round->results[i]->outcome;
    }
    round->repair = NULL;
    repair_free(&repair);
    aligned_snapshots_close(&aligned);
    return ok;
}

/* A repair from a source that has gone back in time would delete what may be the last copy of the later rows. */
static bool check_rewind(struct compare_context *context, bool repairs, struct arena *arena, struct error *err)
{
    const struct set *set = context->set;
    struct watermark_scope scope = {set, .source = context->source, context->capture, context->target};
    bool is_target = false;
    if (catalog_has(context->target, CONTROL_TARGET, &is_target, err) &&
        catalog_read_identity(context->source, arena, &scope.source_id, err) &&
        (!is_target || watermark_check(&scope, err)) &&
        (!set->source_is_rewound || set_asks_for_refresh(set) ||
         error_set(err, ERROR_REWOUND, "%s had gone back in time when the set last ran", context->source->label))) {
        return true;
    }
    context->source_is_rewound = err->kind == ERROR_REWOUND;
    if (context->source_is_rewound) {
        watermark_explain(context->control, set, err);
    }
    return context->source_is_rewound && !repairs;
}

static bool prepare(const struct verification *verification, const struct compare_context *context,
                    struct table_result *results, struct arena *arena, struct error *err)
{
    const struct source_driver *source = context->source->driver->source;
    struct compare_catalogs *catalogs = ARENA_NEW(arena, struct compare_catalogs, 1);
    bool any_logged = false;
    bool ok = db_describe_source(context->source, false, arena, &catalogs->source, err) &&
              db_describe(context->target, arena, &catalogs->target, err) &&
              registrations_read(context->capture, arena, &catalogs->registrations, err);
    for (size_t i = 0; ok && i < verification->count; i++) {
        struct compared_table *compared = ARENA_NEW(arena, struct compared_table, 1);
        ok = compared_table_make(context, catalogs, &verification->members[i], arena, compared, err);
        results[i] = (struct table_result){context, compared, verification->most_listed, .arena = arena};
        any_logged |= member_is_logged(&verification->members[i]);
    }
    /* If the log is gone, no member counts as loaded, and the results say so. */
    return ok &&
           (!any_logged || source->recheck == NULL || source->recheck(context->source, err) || err->kind == ERROR_GAP);
}

static bool require_rows(const struct compare_context *context, struct error *err)
{
    if (context->source->driver->source->has_only_history) {
        error_set(err, ERROR_STOP, "%s has only changes, and no rows to compare with", context->source->label);
        return error_hint(err, "`spillway exception list %s` shows the changes that conflicted at the target",
                          set_arguments(context->control, context->set).text);
    }
    return true;
}

static void explain_unrepaired(const struct table_result *result)
{
    const struct compare_context *context = result->context;
    const struct member *member = result->compared->member;
    const char *table = db_table_label(context->target, member->target_schema, member->target_name, result->arena);
    log_notice("target table %s has a polled source, so it cannot be repaired; reload it with `spillway member alter "
               "%s --refresh`",
               table, member_hint_arguments(context->target, member, result->arena));
}

bool verify_set(const struct verification *verification, struct error *err)
{
    struct compare_context checked = *verification->context;
    const struct compare_context *context = &checked;
    SCOPED(arena_free) struct arena arena = {0};
    struct table_result *results = ARENA_NEW(&arena, struct table_result, verification->count);
    bool ok = require_rows(context, err) && check_rewind(&checked, verification->repairs, &arena, err) &&
              prepare(verification, context, results, &arena, err);
    if (ok) {
        struct round round = select_round(results, verification->count, is_comparable, &arena);
        log_info("set %s: comparing %zu table%s", context->set->name, round.count, text_plural((int64_t)round.count));
        ok = compare_round(context, &round, !verification->repairs, err);
    }
    if (ok && verification->repairs) {
        struct round round = select_round(results, verification->count, is_repairable, &arena);
        ok = round.count == 0 || repair_round(context, &round, err);
    }
    for (size_t i = 0; ok && i < verification->count; i++) {
        if (verification->repairs && results[i].outcome == OUTCOME_DIFFERENT) {
            explain_unrepaired(&results[i]);
        }
        json_array_append_new(verification->tables, table_result_json(&results[i]));
    }
    if (!ok) {
        hint_fill_in(err, &(struct hint_names){set_arguments(context->control, context->set).text,
                                               source_arguments(context->source).text,
                                               shell_word(context->target->label).text});
    }
    return ok;
}
