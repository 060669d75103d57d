#include "define/ddl/propagate.h"

#include "base/log.h"
#include "capture/follow_ddl.h"
#include "catalog/stored_schema.h"
#include "define/ddl/alter_target.h"
#include "define/ddl/kept_columns.h"
#include "define/ddl/objects/follow_types.h"
#include "define/definition_lock.h"
#include "define/member/member_checks.h"
#include "define/member/member_rows.h"
#include "define/source/source_guard.h"
#include "define/source/sources.h"
#include "mapping/table_map.h"

/* One member, being redefined for its source table's new structure. */
struct member_change {
    struct session *session;
    struct set_site *site;
    const struct member *old;
    struct column_diff diff;
    struct altered_member altered;
    struct registration_edits edits;
    struct planned_member planned;
    bool is_renamed;
    bool has_moved; /* its row in ibmsnap_pruncntl has the new name, so none of its changes was left behind */
};

/* A table that has become a partition has no changes of its own, and a view may have taken a renamed table's name. */
static const struct table *find_source(const struct schema *tables, const struct member *member, struct arena *arena)
{
    const struct table *table = schema_find(tables, member->source_schema, member->source_name);
    if (table == NULL || !member_is_logged(member) || table_is_logged(table)) {
        return table;
    }
    const struct table *former =
        stored_schema_decode(member->stored_schema, member->source_schema, member->source_name, arena);
    const struct table *renamed = former != NULL ? schema_find_renamed(tables, former) : NULL;
    return table->kind == TABLE_PARTITION || renamed != NULL ? NULL : table;
}

bool member_needs_propagation(const struct schema *tables, const struct member *member, struct arena *arena)
{
    const struct table *table = find_source(tables, member, arena);
    return member->state == MEMBER_DROPPED
               ? table != NULL
               : member->stored_schema != NULL &&
                     (table == NULL || !text_equal(stored_schema_encode(table, arena), member->stored_schema));
}

static const char *which_reader(const struct set_site *site, const struct member *member, struct arena *arena)
{
    struct db *capture = site->source.capture;
    return sql_format(capture, arena, "set_id = %S AND %R", site->set.id, member_condition(capture, member, arena));
}

/*
 * Marks a member whose source table is gone. A set with nothing left to read stops instead, since it would hold back
 * the source's log for ever.
 */
static bool mark_dropped(struct session *session, struct set_site *site, const struct member *member, struct error *err)
{
    bool has_others = false;
    for (const struct member *other = site->members; other < site->members + site->member_count; other++) {
        has_others |= other->state != MEMBER_DROPPED && member_is_logged(other) >= member_is_logged(member) &&
                      find_source(&site->source.tables, other, &session->arena) != NULL;
    }
    const struct table *missing = NULL;
    if (!has_others) {
        return table_map_find_source(site->source.data, &site->source.tables, member, &session->arena, &missing, err);
    }
    diagnostics_add(&session->diagnostics, DIAGNOSTIC_WARNING,
                    "set %s: source table %s was dropped; target table %s keeps its rows%s", site->set.name,
                    member->source_name, member->target_name,
                    member->drained == DRAIN_COMPLETE ? "" : ", without the changes that were still to be applied");
    diagnostics_fix(&session->diagnostics,
                    "it is loaded again if its source comes back; otherwise run `spillway member drop %s`",
                    member_hint_arguments(site->target, member, &session->arena));
    member_rows_plan_update(session, site, member, "member_state = 'D', load_point = NULL");
    plan_sql(&session->plan, site->source.capture, "UPDATE %C SET synchpoint = NULL WHERE %R", "ibmsnap_pruncntl",
             which_reader(site, member, &session->arena));
    checkpoint_plan_gap(&session->plan, set_site_row(site, member), "the table was dropped");
    return session_execute(session, err);
}

static bool find_renamed(struct session *session, const struct set_site *site, const struct member *member,
                         const struct table *former, const struct table **table, struct error *err)
{
    struct db *data = site->source.data;
    struct result position;
    *table = schema_find_renamed(&site->source.tables, former);
    bool ok =
        *table != NULL || data->driver->source->find_renamed == NULL ||
        (db_query(site->target, &session->arena, &position, err, "SELECT commitseq FROM %C WHERE set_id = %S",
                  "spillway_position", site->set.id) &&
         (position.row_count == 0 || data->driver->source->find_renamed(data, former, result_sequence(&position, 0, 0),
                                                                        &site->source.tables, table, err)));
    *table = *table != NULL && table_is_logged(*table) ? *table : NULL;
    bool is_taken = false;
    for (const struct member *other = site->members; *table != NULL && other < site->members + site->member_count;
         other++) {
        is_taken |= member_has_source(other, (*table)->schema, (*table)->name);
    }
    /* A table that was renamed to another member's source belongs to that member, unless both members moved with it. */
    bool has_moved = false;
    ok = ok && (!is_taken || member_find_moved_reader(session, site, member, *table, &has_moved, err));
    *table = is_taken && !has_moved ? NULL : *table;
    return ok;
}

/* The target table is renamed too, if it had its source's name and the new name is free. */
static bool choose_target_name(struct member_change *change, struct error *err)
{
    const struct member *old = change->old;
    const char *name = change->diff.table->name;
    const char *present = NULL;
    struct schema tables;
    if (!change->is_renamed || change->site->set.on_ddl != DDL_FOLLOW ||
        !text_equal(old->target_name, old->source_name)) {
        return true;
    }
    if (!db_describe(change->site->target, &change->session->arena, &tables, err) ||
        !alter_target_find_name(change->site, old, &tables, &change->session->arena, &present, err)) {
        return false;
    }
    if (schema_find(&tables, old->target_schema, name) == NULL || present == NULL || text_equal(present, name)) {
        change->altered.member.target_name = name;
    }
    return true;
}

/* A registration keeps its options when the table is renamed, and its column list when columns are. */
static struct registration_edit *edit_registration(struct member_change *change)
{
    const struct column_diff *diff = &change->diff;
    const struct registration *former =
        registrations_find(&change->site->source.registrations, change->old->source_schema, change->old->source_name);
    struct registration_edit *edit = registration_edit_of(&change->edits, diff->table);
    bool inherits = change->is_renamed && edit->old == NULL && former != NULL;
    if (inherits) {
        edit->new = *former;
        edit->new.schema = diff->table->schema;
        edit->new.name = diff->table->name;
        edit->new.cd_table = NULL;
    }
    const bool *listed = (inherits || edit->is_outdated) && edit->new.choice == CHOICE_LISTED
                             ? table_match_signature(diff->former, edit->new.signature, &change->session->arena)
                             : NULL;
    for (size_t i = 0; listed != NULL && i < diff->table->column_count; i++) {
        edit->columns[i] = table_is_keyed(diff->table) && table_key_includes(diff->table, i);
    }
    for (size_t i = 0; listed != NULL && i < diff->former->column_count; i++) {
        if (listed[i] && diff->new_indexes[i] >= 0) {
            edit->columns[diff->new_indexes[i]] = true;
        }
    }
    edit->is_outdated &= listed == NULL;
    return edit;
}

/*
 * The log has later writes to a new column, but not the values that existing rows were given. Without a key those
 * values matter even for rows since changed or deleted, because rows are found by all their old values.
 */
static bool find_unlogged_values(const struct member_change *change, bool *found, struct error *err)
{
    const struct member *member = &change->planned.member;
    const struct table *table = change->diff.table;
    struct db *source = change->site->source.data;
    SCOPED(sql_free) struct sql any = {.db = source};
    int64_t has_values = 0;
    for (size_t i = change->altered.first_added; i < member->column_count; i++) {
        const struct column *column = &table->columns[table_find_column(table, member->columns[i].expression, false)];
        if (!change->altered.is_in_place || column->initial.tag == VALUE_ABSENT) {
            *found |= change->altered.is_in_place || column->has_default || column->generated || column->not_null ||
                      member_is_polled(member) || !table_is_keyed(table);
            sql_add(&any, " OR %N IS NOT NULL", column->name);
        }
    }
    bool ok = *found || any.text.length == 0 ||
              db_number(source, &has_values, err, "SELECT 1 FROM %T WHERE 0 = 1%R LIMIT 1", table, sql_text(&any));
    *found |= has_values != 0;
    return ok;
}

/* Stops if a listed column is gone and was part of the key, or may have been renamed without proof. */
static bool check_listed_columns(const struct member_change *change, struct error *err)
{
    const struct column_diff *diff = &change->diff;
    const struct member *old = change->old;
    struct column_diff guessed = column_diff_make(diff->former, diff->table, true, &change->session->arena);
    for (size_t i = 0; old->choice == CHOICE_LISTED && i < old->column_count; i++) {
        int column = column_is_computed(&old->columns[i])
                         ? -1
                         : table_find_column(diff->former, old->columns[i].expression, false);
        if (column >= 0 && diff->new_indexes[column] < 0 &&
            table_find_column(diff->table, old->columns[i].expression, false) < 0 &&
            (guessed.new_indexes[column] >= 0 || old->columns[i].is_key)) {
            error_set(err, ERROR_STOP,
                      "column %s of source table %s, which target table %s has chosen, was dropped or renamed",
                      old->columns[i].expression, diff->table->label, old->target_name);
            return error_hint(err, "choose its columns again, with `spillway member add %s`",
                              member_replace_arguments(old, &change->session->arena));
        }
    }
    return true;
}

static const char *which_moved_reader(const struct set_site *site, const struct member *member,
                                      const struct table *table, struct arena *arena)
{
    struct db *capture = site->source.capture;
    return sql_format(capture, arena, "set_id = %S AND generation = %l AND %R", site->set.id, member->generation,
                      source_condition(capture, table->schema, table->name, arena));
}

bool member_find_moved_reader(struct session *session, const struct set_site *site, const struct member *member,
                              const struct table *table, bool *has_moved, struct error *err)
{
    int64_t count = 0;
    bool ok = db_number(site->source.capture, &count, err, "SELECT count(*) FROM %C WHERE %R", "ibmsnap_pruncntl",
                        which_moved_reader(site, member, table, &session->arena));
    *has_moved = count == 1;
    return ok;
}

static bool plan_drop_old_name(struct member_change *change, struct error *err)
{
    struct session *session = change->session;
    struct set_site *site = change->site;
    const struct member *old = change->old;
    struct db *data = site->source.data;
    const struct registration *former =
        registrations_find(&site->source.registrations, old->source_schema, old->source_name);
    int64_t others = 0;
    if (!db_number(site->source.capture, &others, err, "SELECT count(*) FROM %C WHERE %R AND NOT (%R)",
                   "ibmsnap_pruncntl",
                   source_condition(site->source.capture, old->source_schema, old->source_name, &session->arena),
                   which_reader(site, old, &session->arena))) {
        return false;
    }
    plan_alone(&session->plan, site->source.capture, "DELETE FROM %C WHERE %R;\n%R", "ibmsnap_pruncntl",
               which_reader(site, old, &session->arena),
               member_pruncntl_insert(site->source.capture, &site->set, &change->planned.member, site->control_server,
                                      &session->arena));
    return others > 0 ||
           ((former == NULL || source_plan_drop(session, &site->source, former, err)) &&
            (set_is_staged(&site->set) ||
             data->driver->source->plan_unwatch(data, set_log_name(&site->set, &session->arena), old->source_schema,
                                                old->source_name, &session->plan, err)));
}

/* Changes that cannot be converted always lead to a gap, so a member that cannot be reloaded gets a cause too. */
static const char *load_cause_of(const struct member_change *change, bool reloads)
{
    struct arena *arena = &change->session->arena;
    const struct member *old = change->old;
    bool is_in_place =
        change->altered.is_in_place && !change->altered.is_changed && change->is_renamed == change->has_moved;
    if (!reloads && (!member_is_logged(old) || member_can_reload(old) || is_in_place ||
                     change->site->source.data->driver->source->has_only_history)) {
        return NULL;
    }
    /* A change that cannot be converted also keeps the reader from moving, so the new name is then not the cause. */
    const char *columns = column_diff_describe(&change->diff, reloads, arena);
    bool has_other_cause = change->altered.is_in_place && change->altered.is_changed && columns != NULL;
    return old->state == MEMBER_DROPPED                      ? "the table was dropped and created again"
           : change->diff.is_replaced && !change->is_renamed ? "the table was replaced by another"
           : change->is_renamed && !change->has_moved && !has_other_cause
               ? arena_format(arena, "the table was renamed from %s to %s", old->source_name, change->diff.table->name)
               : columns;
}

static bool has_new_not_null(const struct column_diff *diff)
{
    bool has = false;
    for (size_t i = 0; i < diff->table->column_count; i++) {
        has |= diff->is_altered[i] && diff->table->columns[i].not_null;
    }
    return has;
}

static void log_reload(const struct member_change *change, enum first_load first_load, const char *cause)
{
    const char *set = change->site->set.name;
    const char *table = change->diff.table->label;
    if (first_load == FIRST_LOAD_AWAITED) {
        log_notice("set %s: table %s has changed before its first load", set, table);
    } else if (cause != NULL && first_load == FIRST_LOAD_BEGUN) {
        log_notice("set %s: the load of table %s starts again, because %s", set, table, cause);
    } else if (cause != NULL) {
        log_notice("set %s: table %s needs a full refresh, because %s", set, table, cause);
    }
}

/* The member's own rows are written last: until they commit, a restart repeats all of this. The generation stays. */
static bool redefine(struct member_change *change, const struct target_alteration *alteration, struct error *err)
{
    bool reloads = alteration->reloads;
    struct session *session = change->session;
    struct set_site *site = change->site;
    struct member *member = &change->planned.member;
    member->state =
        member->state == MEMBER_DROPPED || (reloads && member->state == MEMBER_ACTIVE) ? MEMBER_NEW : member->state;
    const char *cause = load_cause_of(change, reloads);
    if (reloads) {
        log_reload(change, alteration->first_load, cause);
    }
    checkpoint_plan_redefinition(&session->plan, set_site_row(site, member), reloads,
                                 reloads && alteration->first_load != FIRST_LOAD_DONE ? NULL : cause);
    if (change->diff.is_replaced && !reloads) {
        checkpoint_plan_gap(&session->plan, set_site_row(site, member), cause);
    }
    if (!reloads && site->set.on_ddl == DDL_FOLLOW && has_new_not_null(&change->diff)) {
        checkpoint_plan_not_null(&session->plan, set_site_row(site, member), true);
    }
    if (change->has_moved) {
        plan_alone(&session->plan, site->source.capture, "UPDATE %C SET target_table = %S WHERE %R", "ibmsnap_pruncntl",
                   member->target_name, which_moved_reader(site, change->old, change->diff.table, &session->arena));
    }
    if (!registration_edits_plan(&change->edits, err) || !session_execute(session, err)) {
        return false;
    }
    member_rows_plan_replace(session, site, member, change->old);
    return (!change->is_renamed || change->has_moved || plan_drop_old_name(change, err)) &&
           session_execute(session, err);
}

static bool propagate_change(struct member_change *change, struct error *err)
{
    struct session *session = change->session;
    const struct member *old = change->old;
    bool can_reload = member_can_reload(old);
    bool has_values = false;
    if (!check_listed_columns(change, err) || !choose_target_name(change, err) ||
        (change->is_renamed &&
         !member_find_moved_reader(session, change->site, old, change->diff.table, &change->has_moved, err))) {
        return false;
    }
    change->planned =
        (struct planned_member){&(struct member_spec){0}, edit_registration(change), .member = change->altered.member};
    if (!member_spec_finish(&change->planned, change->site, &session->arena, err) ||
        !member_check_names(&change->planned, change->site->target, err) ||
        (can_reload && !change->site->source.data->driver->source->has_only_history &&
         !(find_unlogged_values(change, &has_values, err) &&
           member_find_respelled(change->site->source.data, change->site->target, old, &change->diff, &has_values,
                                 err)))) {
        return false;
    }
    struct target_alteration alteration = {
        session,
        change->site,
        old,
        &change->diff,
        &change->altered,
        &change->planned.projection,
        can_reload && (has_values || change->altered.is_changed || change->diff.is_replaced ||
                       (change->is_renamed && !(change->has_moved && change->altered.is_in_place)) ||
                       old->state == MEMBER_DROPPED),
        FIRST_LOAD_DONE};
    return kept_columns_prepare(&alteration, err) && alter_target_run(&alteration, err) &&
           redefine(change, &alteration, err);
}

/* Another set, or Capture, may have been first. */
bool member_follow_registration(struct session *session, struct set_site *site, const struct member *member,
                                struct error *err)
{
    struct source_site *source = &site->source;
    const struct registration *found =
        registrations_find(&source->registrations, member->source_schema, member->source_name);
    if (found == NULL) {
        return true;
    }
    struct registration registration = *found;
    if (!follow_ddl_plan(source->capture, &source->registrations, &source->tables, &registration, &session->plan,
                         err)) {
        return false;
    }
    return session->plan.count == 0 ||
           (session_execute(session, err) &&
            registrations_read(source->capture, &session->arena, &source->registrations, err));
}

bool member_find_present_source(struct session *session, const struct set_site *site, const struct member *member,
                                const struct table **table, bool *is_missing, struct error *err)
{
    const struct table *former =
        stored_schema_decode(member->stored_schema, member->source_schema, member->source_name, &session->arena);
    *table = find_source(&site->source.tables, member, &session->arena);
    *is_missing = *table == NULL;
    return !*is_missing || former == NULL || find_renamed(session, site, member, former, table, err);
}

/*
 * A user-defined type that was replaced under its name must be replaced at the target before its columns are compared.
 * Apply has usually seen to that, but `sync` propagates before Apply starts.
 */
static bool follow_replaced_types(struct session *session, const struct set_site *site, const struct column_diff *diff,
                                  struct error *err)
{
    bool keeps_name = false;
    for (size_t i = 0; diff->table->user_types != NULL && i < diff->former->column_count; i++) {
        int now = diff->new_indexes[i];
        keeps_name |= now >= 0 && diff->is_altered[now] &&
                      text_equal(diff->former->columns[i].type, diff->table->columns[now].type);
    }
    SCOPED(object_records_free)
    struct object_records records = {site->source.data, site->target, &site->set, &session->arena,
                                     .lock_timeout = PLAN_BRIEF_LOCK_TIMEOUT};
    return !keeps_name || (object_records_read(&records, site->members, site->member_count, err) &&
                           follow_types_loosen(&records, &site->source.tables, &site->source.registrations, err));
}

static bool propagate_member(struct session *session, struct set_site *site, const struct member *member,
                             struct error *err)
{
    struct arena *arena = &session->arena;
    const struct table *table = NULL;
    bool is_missing = false;
    if (!fault_require_none(&member->fault, err) ||
        !member_find_present_source(session, site, member, &table, &is_missing, err)) {
        return false;
    }
    if (table == NULL) {
        bool is_draining =
            member_awaits_drain(member) && stored_schema_is_dropped(&site->source.tables, member->stored_schema,
                                                                    member->source_schema, member->source_name);
        return alter_target_undo_rename(session, site, member, err) &&
               (is_draining || mark_dropped(session, site, member, err));
    }
    if (member_is_logged(member) && !table_is_logged(table)) {
        return table_map_find_source(site->source.data, &site->source.tables, member, arena, &table, err);
    }
    if (!source_guard_check_table(session, site, member, table, err) ||
        !member_follow_registration(session, site, member, err)) {
        return false;
    }
    struct member_change change = {session, site, member,
                                   .edits = {.session = session, .site = &site->source, .have_followed_ddl = true},
                                   .is_renamed = is_missing};
    change.diff = member_diff(member, table, member_can_reload(member) && member->choice != CHOICE_LISTED, arena);
    change.altered =
        altered_member_make(site->source.data, member, &change.diff, site->set.on_ddl == DDL_FOLLOW, arena);
    return (follow_replaced_types(session, site, &change.diff, err) && propagate_change(&change, err) &&
            registrations_read(site->source.capture, arena, &site->source.registrations, err)) ||
           error_wrap(err, "propagating the change to source table %s", table->label);
}

bool member_is_postponed(const struct postponed_members *postponed, const struct member *member)
{
    bool found = false;
    for (size_t i = 0; i < postponed->count; i++) {
        found |= postponed->generations[i] == member->generation;
    }
    return found;
}

bool set_needs_propagation(const struct set_site *site, struct arena *arena)
{
    bool is_stale = false;
    for (size_t i = 0; i < site->member_count; i++) {
        is_stale |= member_needs_propagation(&site->source.tables, &site->members[i], arena);
    }
    return is_stale;
}

/* The tables are described again under the lock, since a registration must never go back to an earlier schema. */
bool source_lock_for_propagation(struct session *session, struct source_site *source, struct db **holder,
                                 struct error *err)
{
    return (definition_lock_is_held(session, source->capture) || follow_ddl_lock(source->data, holder, err)) &&
           registrations_read(source->capture, &session->arena, &source->registrations, err) &&
           db_describe_source(source->data, true, &session->arena, &source->tables, err);
}

bool set_propagate_ddl(struct session *session, struct set_site *site, struct postponed_members *postponed,
                       struct error *err)
{
    struct source_site *source = &site->source;
    struct db *holder = NULL;
    if (site->set.on_ddl == DDL_STOP || !source->has_control_tables || !set_needs_propagation(site, &session->arena)) {
        return true;
    }
    bool ok = source_lock_for_propagation(session, source, &holder, err);
    for (const struct member *member = site->members; ok && member < site->members + site->member_count; member++) {
        ok = !member_needs_propagation(&source->tables, member, &session->arena) ||
             member_is_postponed(postponed, member) || propagate_member(session, site, member, err);
        postponed->failed = ok ? 0 : member->generation;
    }
    db_close(holder);
    return ok && members_read(site->control, &site->set, &session->arena, &site->members, &site->member_count, err);
}
