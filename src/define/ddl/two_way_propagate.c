#include "define/ddl/two_way_propagate.h"

#include "base/fail_point.h"
#include "base/log.h"
#include "capture/follow_ddl.h"
#include "catalog/stored_schema.h"
#include "define/ddl/propagate.h"
#include "define/ddl/two_way_diff.h"
#include "define/member/member_rows.h"
#include "define/set/bidirectional.h"
#include "define/source/source_guard.h"

static struct member_row row_of(const struct table_end *end, const struct member *member)
{
    return (struct member_row){end->site->target, &end->site->set, member, checkpoint_sender_of(&end->site->set)};
}

/* Leaves end->table NULL unless the table is there, and its waiting changes have its present name and columns. */
static bool find_table(struct session *session, struct table_end *end, struct error *err)
{
    const struct table *table = NULL;
    bool is_renamed = false;
    bool has_moved = false;
    if (!fault_require_none(&end->old->fault, err) ||
        !member_find_present_source(session, end->site, end->old, &table, &is_renamed, err)) {
        return false;
    }
    if (table == NULL || !table_is_logged(table) || table->unreadable != NULL) {
        return true;
    }
    if (!source_guard_check_table(session, end->site, end->old, table, err) ||
        !member_follow_registration(session, end->site, end->old, err) ||
        (is_renamed && !member_find_moved_reader(session, end->site, end->old, table, &has_moved, err))) {
        return false;
    }
    const struct registration *registration =
        registrations_find(&end->site->source.registrations, table->schema, table->name);
    bool is_followed = registration != NULL && registration_is_current(registration, table, &session->arena) &&
                       (!is_renamed || (has_moved && text_equal(table->schema, end->old->source_schema)));
    end->table = is_followed ? table : NULL;
    return true;
}

static bool is_renamed(const struct table_end *end)
{
    return name_compare(end->site->source.data->name_case, end->table->name, end->old->source_name) != 0;
}

/* The replica's captured changes are sent before the load, as always. */
static bool require_reload(struct session *session, const struct table_end *master, const char *cause,
                           struct error *err)
{
    log_notice("set %s: table %s needs a full refresh, because %s", master->site->set.name, master->table->label,
               cause);
    checkpoint_plan_redefinition(&session->plan, row_of(master, master->old), true, cause);
    return checkpoint_require_load(row_of(master, master->old), &session->arena, err) && session_execute(session, err);
}

/* Both members change in one transaction, which comes last: until it commits, a restart repeats all the steps. */
static bool replace_members(struct session *session, const struct table_end *master, struct error *err)
{
    if (!session_execute(session, err)) {
        return false;
    }
    fail_point("two_way.before_redefining");
    member_rows_plan_replace(session, master->site, &master->altered.member, master->old);
    member_rows_plan_replace(session, master->opposite->site, &master->opposite->altered.member, master->opposite->old);
    return session_execute(session, err);
}

/* For the direction that writes to the renamed table. An interrupted run may have renamed its row in the checkpoint. */
static bool plan_new_target(struct session *session, struct table_end *end, struct error *err)
{
    struct db *capture = end->site->source.capture;
    struct member stored = *end->old;
    const char *name = end->altered.member.target_name = end->opposite->table->name;
    if (!checkpoint_find_table(row_of(end, &stored), &session->arena, &stored.target_name, err)) {
        return false;
    }
    plan_alone(&session->plan, capture, "UPDATE %C SET target_table = %S WHERE set_id = %S AND %R", "ibmsnap_pruncntl",
               name, end->site->set.id,
               source_condition(capture, end->table->schema, end->table->name, &session->arena));
    checkpoint_plan_rename(&session->plan, row_of(end, &stored), name);
    return true;
}

static bool count_conflict_keys(const struct table_end *end, const struct member *member, int64_t *count,
                                struct error *err)
{
    return db_number(end->site->target, count, err, "SELECT count(*) FROM %C WHERE set_id = %S AND table_hash = %l",
                     "spillway_dispute", end->site->set.id, member_hash_source(member));
}

/* The two tables need not have one name, so a rename waits for nothing. Conflict keys go by the master's name. */
static bool follow_renames(struct session *session, struct table_end *master, struct error *err)
{
    struct table_end *const ends[] = {master, master->opposite};
    int64_t conflict_keys[COUNT_OF(ends)] = {0};
    for (size_t i = 0; is_renamed(master) && i < COUNT_OF(ends); i++) {
        if (!count_conflict_keys(ends[i], master->old, &conflict_keys[i], err)) {
            return false;
        }
    }
    if (conflict_keys[0] + conflict_keys[1] > 0 &&
        !require_reload(session, master, "it was renamed while conflicts were being settled", err)) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        ends[i]->altered.member = *ends[i]->old;
        if (is_renamed(ends[i])) {
            log_notice("set %s: table %s was renamed to %s at the %s", master->site->set.name,
                       ends[i]->old->source_name, ends[i]->table->name, ends[i]->name);
            ends[i]->altered.member.source_name = ends[i]->table->name;
        }
        if (is_renamed(ends[i]->opposite) && !plan_new_target(session, ends[i], err)) {
            return false;
        }
    }
    return replace_members(session, master, err);
}

static bool is_stale(const struct table_end *end, struct arena *arena)
{
    return member_needs_propagation(&end->site->source.tables, end->old, arena);
}

/* Says how the table's rows may have got values that no log has; or NULL. */
static const char *find_unlogged_values(const struct table_end *end, struct arena *arena)
{
    const struct source_driver *source = end->site->source.data->driver->source;
    const struct column_diff *diff = &end->diff;
    for (size_t i = 0; i < end->table->column_count; i++) {
        if (diff->is_new[i] && end->table->columns[i].initial.tag == VALUE_ABSENT) {
            return arena_format(arena, "no log has the values that column %s was added with",
                                end->table->columns[i].name);
        }
    }
    for (size_t i = 0; source->retype_rewrites != NULL && i < diff->former->column_count; i++) {
        const struct column *now = diff->new_indexes[i] >= 0 ? &end->table->columns[diff->new_indexes[i]] : NULL;
        if (now != NULL && !text_equal(diff->former->columns[i].type, now->type) &&
            source->retype_rewrites(diff->former->columns[i].type, now->type)) {
            return arena_format(arena, "the %s rewrote column %s to make it %s", end->name, now->name, now->type);
        }
    }
    return NULL;
}

/*
 * Returns whether the change is one that can be followed. A refresh can bring the master's values of a new column to
 * the replica, but nothing can send the replica's.
 */
static bool alter_member(struct table_end *end, struct arena *arena)
{
    end->diff = member_diff(end->old, end->table, false, arena);
    end->altered = altered_member_make(end->site->source.data, end->old, &end->diff, true, arena);
    end->altered.member.signature = table_signature(end->table, arena);
    end->altered.member.stored_schema = stored_schema_encode(end->table, arena);
    bool is_in_place =
        (end->altered.is_in_place || !is_stale(end, arena)) && !end->diff.has_new_key && !end->diff.is_replaced;
    for (size_t i = 0; i < end->diff.former->column_count; i++) {
        is_in_place &= end->diff.new_indexes[i] < 0 || column_diff_keeps_values(&end->diff, i);
    }
    for (size_t i = 0; i < end->table->column_count; i++) {
        const struct column *column = &end->table->columns[i];
        is_in_place &= !end->diff.is_new[i] ||
                       (!column->generated && (column->initial.tag != VALUE_ABSENT || !end->site->set.is_to_master ||
                                               !(column->has_default || column->not_null)));
    }
    return is_in_place;
}

static bool make_projection(struct table_end *end, struct arena *arena, struct error *err)
{
    return projection_make(end->site->source.data, end->site->target, end->table, &end->altered.member, arena,
                           &end->projection, err);
}

static void note_wait(struct two_way_progress *progress, const struct table_end *master, const char *difference,
                      struct arena *arena)
{
    if (!progress->waits) {
        error_record(&progress->wait, ERROR_RETRY, "waiting for both ends to have the same structure of table %s: %s",
                     master->table->label, difference);
        error_record_hint(
            &progress->wait,
            "make the same change at the other end, or take it back; no change is lost meanwhile. If the "
            "two tables look alike already, `spillway member alter %s --refresh` gives the replica the master's rows",
            member_hint_arguments(master->site->target, master->old, arena));
    }
    progress->waits = true;
}

static bool follow_columns(struct session *session, struct table_end *master, struct two_way_progress *progress,
                           struct error *err)
{
    struct arena *arena = &session->arena;
    struct table_end *replica = master->opposite;
    bool is_respelled = false;
    if (!alter_member(master, arena) || !alter_member(replica, arena)) {
        return true;
    }
    if (!make_projection(master, arena, err) || !make_projection(replica, arena, err)) {
        return false;
    }
    const char *difference = two_way_diff_describe(master, arena);
    if (difference != NULL) {
        note_wait(progress, master, difference, arena);
        return true;
    }
    if (!member_find_respelled(master->site->source.data, master->site->target, master->old, &master->diff,
                               &is_respelled, err)) {
        return false;
    }
    const char *cause =
        is_respelled ? column_diff_describe(&master->diff, true, arena) : find_unlogged_values(master, arena);
    cause = cause != NULL ? cause : find_unlogged_values(replica, arena);
    if (cause != NULL && !require_reload(session, master, cause, err)) {
        return false;
    }
    const char *change = column_diff_describe(is_stale(master, arena) ? &master->diff : &replica->diff, true, arena);
    if (change != NULL) {
        log_notice("set %s: table %s goes on with its new structure: %s", master->site->set.name, master->table->label,
                   change);
    }
    checkpoint_plan_redefinition(&session->plan, row_of(master, master->old), false, NULL);
    checkpoint_plan_redefinition(&session->plan, row_of(replica, replica->old), false, NULL);
    progress->has_redefined = true;
    return replace_members(session, master, err);
}

static bool read_members(struct session *session, struct set_site *site, struct error *err)
{
    return members_read(site->control, &site->set, &session->arena, &site->members, &site->member_count, err);
}

/* One pass follows the tables' names, and another their columns. */
static bool follow_tables(struct session *session, struct set_site *site, struct set_site *to_master, bool are_names,
                          struct two_way_progress *progress, struct error *err)
{
    bool ok = true;
    for (const struct member *member = site->members; ok && member < site->members + site->member_count; member++) {
        struct table_end master = {"master", site, member, .table = NULL};
        struct table_end replica = {"replica", to_master,
                                    members_find_partner(to_master->members, to_master->member_count, member),
                                    .opposite = &master};
        master.opposite = &replica;
        if (replica.old == NULL || !(is_stale(&master, &session->arena) || is_stale(&replica, &session->arena))) {
            continue;
        }
        ok = find_table(session, &master, err) && find_table(session, &replica, err);
        if (ok && master.table != NULL && replica.table != NULL &&
            are_names == (is_renamed(&master) || is_renamed(&replica))) {
            progress->has_redefined |= are_names;
            ok = are_names ? follow_renames(session, &master, err) : follow_columns(session, &master, progress, err);
        }
        ok = ok || error_wrap(err, "following the change to table %s", member->source_name);
    }
    return ok && read_members(session, site, err) && read_members(session, to_master, err);
}

bool two_way_propagate_ddl(struct session *session, struct set_site *site, struct two_way_progress *progress,
                           struct error *err)
{
    struct set_site to_master;
    struct db *at_master = NULL;
    struct db *at_replica = NULL;
    bool found = false;
    progress->has_redefined = progress->waits = false;
    if (set_site_has_replicas(site) && !bidirectional_find_to_master(session, site, &to_master, &found, err)) {
        return false;
    }
    if (!found || !site->source.has_control_tables || !to_master.source.has_control_tables ||
        !(set_needs_propagation(site, &session->arena) || set_needs_propagation(&to_master, &session->arena))) {
        return true;
    }
    bool ok = source_lock_for_propagation(session, &site->source, &at_master, err) &&
              source_lock_for_propagation(session, &to_master.source, &at_replica, err) &&
              follow_tables(session, site, &to_master, true, progress, err) &&
              follow_tables(session, site, &to_master, false, progress, err);
    db_close(at_replica);
    db_close(at_master);
    return ok;
}
