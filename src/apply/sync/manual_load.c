#include "apply/sync/manual_load.h"

#include "apply/core/reload.h"
#include "apply/route/subscription.h"
#include "define/member/start_position_mark.h"

static bool add_load_done(struct context *context, const struct member *member, struct sql *sql, struct error *err)
{
    struct sequence point;
    if (!start_position_check_overlap(member, err) ||
        !start_position_read_handshake(context->db.capture, context->set, member, &point, err)) {
        return false;
    }
    sql_add(sql, "UPDATE %C SET member_state = 'H', load_point = %P WHERE %R AND %R;", "ibmsnap_subs_membr", &point,
            set_condition(sql->db, context->set, &context->arena), member_condition(sql->db, member, &context->arena));
    return true;
}

enum outcome manual_load_accept_request(struct context *context, struct error *err)
{
    struct db *control = context->db.control;
    struct sql sql = {.db = control};
    bool ok = !context->route->has_own_log ||
              (error_set(err, ERROR_STOP,
                         "on the direct route, a manual load cannot be signalled by editing ibmsnap_subs_set"),
               error_hint(err,
                          "use `spillway load begin %s`; to ask for a full refresh instead, set synchtime and "
                          "lastsuccess to NULL too",
                          context_set_arguments(context).text));
    for (const struct member *member = context->members; ok && member < context->members + context->table_map.count;
         member++) {
        ok = !member_is_logged(member) || !member_can_reload(member) || add_load_done(context, member, &sql, err);
    }
    ok = db_end(control,
                ok && db_begin(control, DB_WRITE, err) &&
                    db_run(control, err, "%RUPDATE %C SET synchpoint = %P WHERE %R", sql_text(&sql), "ibmsnap_subs_set",
                           &(struct sequence){0}, set_condition(control, context->set, &context->arena)),
                err);
    sql_free(&sql);
    return outcome_if(ok || error_wrap(err, "its synchpoint in ibmsnap_subs_set is NULL, but not its lastsuccess and "
                                            "synchtime, which says that it was loaded by hand"),
                      OUTCOME_REBIND);
}

static bool takes(const struct fill *fill, size_t member)
{
    return table_state(checkpoint_table(&fill->context->checkpoint, member)) == TABLE_LOADED_MANUALLY;
}

/* Apply sets the start position of a direct set's tables, since a running set might be past one that a command set. */
static bool mark_waiting_tables(struct context *context, const struct start_position_context *start, bool *has_marked,
                                struct error *err)
{
    const struct definition *definition = &context->definition;
    for (const struct member *member = definition->members; member < definition->members + definition->member_count;
         member++) {
        const struct table *table = schema_find(&context->catalog.tables, member->source_schema, member->source_name);
        if (member->state == MEMBER_WAITING && sequence_is_zero(member->load_point) && table != NULL) {
            *has_marked = true;
            if (!start_position_mark(start, member, table, err)) {
                return false;
            }
        }
    }
    return true;
}

enum outcome manual_load_prepare(const struct fill *fill, struct error *err)
{
    struct context *context = fill->context;
    const struct set_connections *db = &context->db;
    const struct start_position_context start = {
        db->control,     context_control_name(context), db->source, db->capture, db->checkpoint, context->set,
        .has_lock = true};
    bool has_changed = false;
    bool ok = !context->route->has_own_log || context_is_background(context) ||
              mark_waiting_tables(context, &start, &has_changed, err);
    for (size_t i = 0; ok && i < context->table_map.count; i++) {
        const struct member *member = &context->members[i];
        bool lacks_point = takes(fill, i) && sequence_is_zero(member->load_point);
        bool lacks_indexes = (takes(fill, i) || checkpoint_is_loaded(&context->checkpoint, i)) &&
                             context->checkpoint.tables[i].after_load != NULL;
        ok = (!lacks_point || start_position_mark(&start, member, context->table_map.projections[i].source, err)) &&
             (!lacks_indexes || SINK_TABLES(fill->sink, build_indexes, i, err));
        has_changed |= lacks_point || lacks_indexes;
    }
    return outcome_if(ok, has_changed ? OUTCOME_REBIND : OUTCOME_CONTINUE);
}

/* Safe to repeat until the members' states are reported, which happens before any change is applied. */
static enum outcome adopt(const struct fill *fill, const bool *taken, struct error *err)
{
    struct context *context = fill->context;
    bool ok = true;
    for (size_t i = 0; ok && i < context->table_map.count; i++) {
        struct sequence point = context->members[i].load_point;
        bool is_kept = false;
        ok = !taken[i] ||
             (context->route->start_at(context, i, point, &is_kept, err) &&
              (is_kept ? fill_adopt(fill, i, point, err) && subscription_renew(context, i, err)
                       : reload_after_gap(context, i, "the changes since its manual load began were not kept", err)));
    }
    return ok ? context->route->find_gaps(context, err) : OUTCOME_FAILED;
}

const struct fill_strategy manual_load_strategy = {takes, adopt};
