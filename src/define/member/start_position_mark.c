#include "define/member/start_position_mark.h"

#include "base/clock.h"
#include "capture/source_log.h"
#include "capture/staging/cd_table.h"
#include "catalog/tables.h"
#include "checkpoint/commands.h"
#include "mapping/projection.h"

#define LOCK_TIMEOUT MINUTE

bool start_position_current(struct db *source, const struct set *set, const struct table *table, uint32_t epoch,
                            struct sequence *present, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct source_table source_table = cd_table_source_table(source, table);
    struct snapshot *snapshot = NULL;
    bool ok = source->driver->source->open_snapshot(
        source, &(struct snapshot_request){set_log_name(set, &arena), &source_table, 1, epoch, 0}, &snapshot, err);
    if (ok) {
        *present = snapshot->position;
        snapshot->close(snapshot);
    }
    return ok;
}

bool start_position_parse(struct db *source, const char *text, uint32_t epoch, struct position *position,
                          struct error *err)
{
    const struct source_driver *driver = source->driver->source;
    struct sequence present;
    *position = (struct position){0};
    if (!sequence_parse(text, &position->sequence)) {
        if (driver->parse_position == NULL) {
            error_set(err, ERROR_USAGE, "--from cannot be \"%s\" for %s", text, source->label);
            return error_hint(err, "give a commit sequence of 32 hexadecimal digits, or `now`");
        }
        if (!driver->parse_position(source, text, epoch, position, err)) {
            return false;
        }
    }
    /* A position with a token is one that the driver has found in its log. */
    if (position->token[0] != '\0') {
        return true;
    }
    if (!driver->mark_present(source, epoch, &present, err)) {
        return false;
    }
    if (sequence_before(present, position->sequence)) {
        error_set(err, ERROR_STOP, "the log of %s has not yet reached %s", source->label, text);
        return error_hint(err, "give the position that the dump or backup of this very database names");
    }
    return true;
}

/* Sets synchpoint too, since Apply would take NULL as a request to start the log again. */
static bool start_own_log(const struct start_position_context *context, struct position *position, struct arena *arena,
                          struct error *err)
{
    struct db *source = context->source;
    struct db *control = context->control;
    const struct set *set = context->set;
    const char *which = set_condition(control, set, arena);
    const char *identity = NULL;
    int64_t generation = 0;
    if (!source->driver->source->start_log(source, set_log_name(set, arena), sequence_epoch(position->sequence) + 1,
                                           position, err)) {
        return false;
    }
    *position = context->start != NULL ? *context->start : *position;
    return catalog_read_identity(source, arena, &identity, err) &&
           db_number(control, &generation, err,
                     "UPDATE %C SET generation = generation + 1, synchpoint = %P WHERE %R AND synchpoint IS NULL;"
                     "SELECT generation FROM %C WHERE %R",
                     "ibmsnap_subs_set", &(struct sequence){0}, which, "ibmsnap_subs_set", which) &&
           checkpoint_start_set(context->target, set->id, identity, source->label, position, generation, err);
}

static bool start_direct_log(const struct start_position_context *context, struct position *position,
                             struct arena *arena, struct error *err)
{
    struct result row;
    if (!db_query(context->target, arena, &row, err, "SELECT commitseq, token FROM %C WHERE set_id = %S",
                  "spillway_position", context->set->id)) {
        return false;
    }
    position->sequence = row.row_count > 0 ? result_sequence(&row, 0, 0) : (struct sequence){0};
    return (row.row_count > 0 && result_text(&row, 0, 1) != NULL && context->start == NULL) ||
           start_own_log(context, position, arena, err);
}

static bool request_handshake(const struct start_position_context *context, const struct member *member,
                              struct position *position, struct arena *arena, struct error *err)
{
    struct db *capture = context->capture;
    struct restart_point restart;
    bool ok =
        capture_start_log(context->source, context->set->route, NULL, &restart, err) &&
        db_run(capture, err, "UPDATE %C SET synchpoint = %P WHERE set_id = %S AND %R AND synchpoint IS NULL",
               "ibmsnap_pruncntl", &(struct sequence){0}, context->set->id, member_condition(capture, member, arena));
    *position = restart.position;
    return ok;
}

static const char *which_member(const struct start_position_context *context, const struct member *member,
                                struct arena *arena)
{
    struct db *control = context->control;
    return sql_format(control, arena, "%R AND %R AND generation = %l", set_condition(control, context->set, arena),
                      member_condition(control, member, arena), member->generation);
}

static bool record_position(const struct start_position_context *context, const struct member *member,
                            const struct table *table, struct arena *arena, struct error *err)
{
    const struct set *set = context->set;
    struct projection projection;
    struct source_table source_table = cd_table_source_table(context->source, table);
    struct position position = {0};
    struct sequence point;
    if (!projection_make(context->source, context->target, table, member, arena, &projection, err)) {
        return false;
    }
    projection_request_old_rows(&projection, set, &source_table);
    return db_run(context->capture, err, "%R",
                  member_pruncntl_sql(context->capture, set, member, context->control_server, arena)) &&
           source_log_watch(context->source, set_log_name(set, arena), &source_table, 1, err) &&
           (set_is_captured(set) ? request_handshake(context, member, &position, arena, err)
                                 : start_direct_log(context, &position, arena, err)) &&
           start_position_current(context->source, set, table, sequence_epoch(position.sequence), &point, err) &&
           db_run(context->control, err, "UPDATE %C SET load_point = %P WHERE %R AND load_point IS NULL",
                  "ibmsnap_subs_membr", &point, which_member(context, member, arena));
}

/*
 * A direct set must not pass the start position before it knows the member. A running set records the position itself.
 */
static bool lock_set(const struct start_position_context *context, const struct member *member, struct db *holder,
                     bool *is_marked, struct arena *arena, struct error *err)
{
    int64_t deadline = clock_steady() + LOCK_TIMEOUT;
    for (bool taken = false; !taken && !*is_marked;) {
        int64_t unmarked = 0;
        if (!db_lock(holder, set_lock_name(context->set->id, arena), 100 * MILLISECOND, &taken, err) ||
            !db_number(context->control, &unmarked, err,
                       "SELECT count(*) FROM %C WHERE %R AND load_point IS NULL AND member_state IN ('W', 'H')",
                       "ibmsnap_subs_membr", which_member(context, member, arena))) {
            return false;
        }
        *is_marked = unmarked == 0 && context->start == NULL;
        if (!taken && !*is_marked && clock_steady() > deadline) {
            error_set(err, ERROR_STOP, "set %s is busy, so the changes to table %s are not kept yet",
                      context->set->name, member->source_name);
            return error_hint(err, "when its load or cycle has ended, run `spillway load begin %s`",
                              member_hint_arguments(context->target, member, arena));
        }
    }
    return true;
}

bool start_position_check_overlap(const struct member *member, struct error *err)
{
    bool has_key = false;
    for (size_t i = 0; i < member->column_count; i++) {
        has_key |= member->columns[i].is_key;
    }
    if (!has_key || member_appends(member)) {
        error_set(err, ERROR_STOP, "target table %s %s, so changes that it already shows would be applied twice",
                  member->target_name, member_appends(member) ? "keeps history" : "has no key");
        return error_hint(err, "let Apply load it, with `spillway member alter %s %s --refresh`", member->set_arguments,
                          shell_word(member->target_name).text);
    }
    return true;
}

bool start_position_read_handshake(struct db *capture, const struct set *set, const struct member *member,
                                   struct sequence *point, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result row = {0};
    bool ok = db_query(capture, &arena, &row, err, "SELECT synchpoint FROM %C WHERE set_id = %S AND %R",
                       "ibmsnap_pruncntl", set->id, member_condition(capture, member, &arena));
    *point = ok && row.row_count > 0 ? result_sequence(&row, 0, 0) : (struct sequence){0};
    *point = sequence_before(*point, first_real_sequence) ? member->load_point : *point;
    if (ok && sequence_is_zero(*point)) {
        error_set(err, ERROR_STOP,
                  "Capture has not answered the hand-shake for target table %s, so it is unknown from where its "
                  "changes are needed",
                  member->target_name);
        return error_hint(err, "set its synchpoint in ibmsnap_pruncntl to zeros, wait until Capture has replaced them, "
                               "and only then load it");
    }
    return ok;
}

bool start_position_mark(const struct start_position_context *context, const struct member *member,
                         const struct table *table, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED(db_close_at) struct db *holder = NULL;
    bool is_marked = false;
    return (set_is_captured(context->set) || context->has_lock ||
            (db_open_again(context->target, DB_DATA, &holder, err) &&
             lock_set(context, member, holder, &is_marked, &arena, err))) &&
           (is_marked || record_position(context, member, table, &arena, err));
}
