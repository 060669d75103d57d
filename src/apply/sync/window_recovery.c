/* Point-in-time recovery: when a predicate newly names a window of commit times, applies the kept changes again. */
#include "apply/route/subscription.h"
#include "apply/sync/fill.h"
#include "base/log.h"
#include "db/sql/fragment.h"
#include "define/member/start_position_mark.h"

/* The predicate must be false for the last change that was pruned, whatever its values. */
static bool require_window_is_kept(struct context *context, size_t member, struct error *err)
{
    struct db *source = context->db.source;
    const struct projection *projection = &context->table_map.projections[member];
    int64_t pruned_time = context_registration(context, member)->pruned_time;
    const struct filter_input last_pruned = {.table = projection->source, .moment = pruned_time};
    int64_t reaches_back = 0;
    if (pruned_time != 0 &&
        !db_number(source, &reaches_back, err, "SELECT count(*) %R WHERE %R IS NOT FALSE",
                   filter_sql_from(source, &projection->filter, &last_pruned, &context->arena),
                   filter_sql_condition(source, &projection->filter, &last_pruned, &context->arena))) {
        return false;
    }
    if (reaches_back) {
        error_set(err, ERROR_STOP,
                  "the window of changes that target table %s is to recover starts before %s, and the changes up to "
                  "then have been pruned",
                  projection->member->target_name, text_of_time(pruned_time).text);
        return error_hint(err,
                          "load it afresh with `spillway member alter %s --refresh`; keep_applied in ibmsnap_capparms "
                          "keeps changes for longer",
                          context_member_arguments(context, member).text);
    }
    return true;
}

static const char *window_condition(struct db *source, const struct member *member, struct arena *arena)
{
    const char *time = own_column_describe(OWN_LOGMARKER).name;
    const char *sequence = own_column_describe(OWN_COMMITSEQ).name;
    return sql_format(source, arena, "(%R AND %R AND %R)", fragment_terms(source, member->predicate, time, true, arena),
                      fragment_terms(source, member->change_predicate, time, true, arena),
                      fragment_terms(source, member->change_predicate, sequence, true, arena));
}

/* The first kept change in the window. Reading starts there, since a TRUNCATE passes any predicate. */
static bool find_window(struct context *context, size_t member, struct sequence *first, struct error *err)
{
    struct db *capture = context->db.capture;
    struct arena *arena = &context->arena;
    const struct projection *projection = &context->table_map.projections[member];
    const struct registration *registration = context_registration(context, member);
    const struct cd_layout *layout = cd_table_describe(capture, registration, projection->source, arena);
    const struct filter_input staged = {&layout->table, layout, .has_changes = true};
    struct result row;
    if (!db_query(capture, arena, &row, err,
                  "SELECT ibmsnap_commitseq %R WHERE ibmsnap_commitseq > %P AND %R IS NOT FALSE ORDER BY 1 LIMIT 1",
                  filter_sql_from(capture, &projection->filter, &staged, arena), &registration->oldest,
                  window_condition(context->db.source, projection->member, arena))) {
        return false;
    }
    *first = row.row_count > 0 ? result_sequence(&row, 0, 0) : (struct sequence){0};
    return true;
}

static bool rewind_table(const struct fill *fill, size_t number, struct error *err)
{
    struct context *context = fill->context;
    const struct member *member = &context->members[number];
    const struct table_status *status = checkpoint_table(&context->checkpoint, number);
    struct sequence first;
    if (!require_window_is_kept(context, number, err) || !find_window(context, number, &first, err)) {
        return false;
    }
    if (sequence_is_zero(first)) {
        log_warning("set %s: none of the changes that are kept lies in the window of target table %s",
                    context->set->name, member->target_name);
        return true;
    }
    if (status->is_redefined && !sequence_before(status->defined_at, first)) {
        error_set(err, ERROR_STOP,
                  "the window of changes that target table %s is to recover starts before it got its present columns "
                  "and predicate",
                  member->target_name);
        return error_hint(err, "give a later time, or load it afresh with `spillway member alter %s --refresh`",
                          context_member_arguments(context, number).text);
    }
    struct sequence start = sequence_later(sequence_just_before(first), status->defined_at);
    if (!sequence_before(start, sequence_later(context->checkpoint.position.sequence, status->sync_position))) {
        return true;
    }
    log_info("set %s: applying again to table %s the kept changes that its predicate picks", context->set->name,
             member->target_name);
    /* For a history table the predicate has to be exact, as nothing else can tell what the table has. */
    return (member_appends(member) || start_position_check_overlap(member, err)) &&
           db_run(context->db.capture, err, "UPDATE %C SET synchpoint = %P WHERE %R AND synchpoint > %P",
                  "ibmsnap_pruncntl", &start, subscription_condition(context, member), &start) &&
           fill_adopt(fill, number, start, err);
}

static const char *window_of(struct context *context, size_t member)
{
    const struct member *defined = &context->members[member];
    return member_is_logged(defined) ? member_time_predicates(context->db.source, defined, &context->arena) : NULL;
}

static bool takes(const struct fill *fill, size_t member)
{
    return !text_equal(window_of(fill->context, member), fill->context->checkpoint.tables[member].recovery_window);
}

static enum outcome recover(const struct fill *fill, const bool *taken, struct error *err)
{
    struct checkpoint *checkpoint = &fill->context->checkpoint;
    bool ok = true;
    for (size_t i = 0; ok && i < checkpoint->count; i++) {
        const char *window = taken[i] ? window_of(fill->context, i) : NULL;
        ok = (window == NULL || !checkpoint_is_loaded(checkpoint, i) || rewind_table(fill, i, err)) &&
             (!taken[i] || checkpoint_store_recovery_window(checkpoint, i, window, err));
    }
    return outcome_of(ok);
}

const struct fill_strategy window_recovery_strategy = {takes, recover};
