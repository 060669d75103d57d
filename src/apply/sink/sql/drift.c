#include "apply/sink/sql/drift.h"

#include "apply/core/reload.h"
#include "base/clock.h"
#include "base/task.h"
#include "checkpoint/target_stamp.h"
#include "compare/table_probe.h"

enum {
    MIN_RANGES = 1 << 10,
    MAX_RANGES = 1 << 18,
    ROWS_PER_RANGE = 4,
    SLOW_TO_COMPARE = 64 << 20 /* bytes */
};

struct drift {
    struct context *context;
    struct table_version *versions; /* for each member, as last read */
    struct suspect {
        size_t member;
        uint64_t *checksums; /* of the source's rows; NULL until drift_begin_comparing */
        size_t range_count;
    } * suspects;
    size_t suspect_count;
    bool *is_stamped;           /* for each member: the stamp is valid, and is kept up to date */
    struct sequence compare_at; /* a position after all that the checksums cover; or zero */
};

static struct probed_table probe_of(const struct context *context, size_t member)
{
    const struct set_connections *db = &context->db;
    return (struct probed_table){
        {context->set, db->control, db->source, db->capture, db->target, .memory = context->options->memory},
        &context->table_map.projections[member],
        &context->table_map.mappings[member],
        context_registration(context, member)};
}

static void add_stamp_update(struct drift *drift, size_t member, bool is_stamped, struct sql *updates)
{
    const struct context *context = drift->context;
    target_stamp_add_update(updates, context->set, &context->members[member],
                            context->table_map.mappings[member].target, is_stamped ? &drift->versions[member] : NULL);
    drift->is_stamped[member] = is_stamped;
}

static bool run_updates(struct context *context, struct sql *updates, bool ok, struct error *err)
{
    struct db *db = context->db.target;
    ok = ok && (updates->text.length == 0 ||
                db_end(db, db_begin(db, DB_WRITE, err) && db_run(db, err, "%R", sql_text(updates)), err));
    sql_free(updates);
    return ok;
}

static bool reload_or_stop(struct context *context, size_t member, const char *cause, struct error *err)
{
    const struct member *defined = &context->members[member];
    const char *label = context->table_map.mappings[member].target->label;
    if (reload_is_possible(context, member) && !context_is_two_way(context)) {
        return reload_because(context, member, arena_format(&context->arena, "target table %s %s", label, cause), err);
    }
    error_set(err, ERROR_STOP, "target table %s %s", label, cause);
    return error_hint(
        err, "restore the lost values if you can; to go on without them, run `spillway member alter %s --refresh`%s",
        context_member_arguments(context, member).text,
        member_can_reload(defined) ? "" : ", which leaves the table's existing rows as they are");
}

/* Other members may differ from their sources on purpose, or end a cycle behind them. */
static bool must_equal_source(struct context *context, size_t member)
{
    const struct probed_table probed = probe_of(context, member);
    return member_is_logged(&context->members[member]) && !member_is_polled(&context->members[member]) &&
           !context_is_two_way(context) && context_source_has_rows(context) && !context->set->fire_triggers &&
           context->definition.statements.count == 0 && context->set->timing.event == NULL &&
           context->set->timing.blocking == 0 && context->set->on_conflict != CONFLICT_SKIP &&
           context->set->on_conflict != CONFLICT_EXIT && table_probe_can_compare(&probed);
}

static bool is_slow_to_compare(const struct context *context, size_t member)
{
    return context->table_map.projections[member].source->estimated_bytes >= SLOW_TO_COMPARE;
}

/* A member that reads all of its source in each cycle anyway. */
static bool is_cheap_to_reload(const struct member *member)
{
    return member_can_reload(member) && (member->feed == FEED_VIEW || member->feed == FEED_REFRESH);
}

/* How the mapped columns compare with the columns of the same names in the stamp. */
struct column_changes {
    bool *existed;                 /* for each column of the target */
    const struct column *replaced; /* a column that was dropped and added again; or NULL */
    bool have_moved;
};

static struct column_changes compare_columns(struct context *context, size_t member, const struct table *former)
{
    const struct table *table = context->table_map.mappings[member].target;
    struct column_changes found = {.existed =
                                       mapping_target_columns(&context->table_map.mappings[member], &context->arena)};
    int last = -1;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        int index = table_find_column(former, column->name, context->db.target->driver->dialect.ignores_case);
        found.existed[i] &= index >= 0;
        if (found.existed[i]) {
            found.replaced =
                former->id == table->id && former->columns[index].number != column->number ? column : found.replaced;
            found.have_moved |= index < last;
            last = index;
        }
    }
    return found;
}

/* Sets *cause if a table that cannot be compared row by row has lost values. */
static bool find_loss(struct context *context, size_t member, const struct target_stamp *stamp,
                      enum version_change change, const struct column_changes *columns, const char **cause,
                      struct error *err)
{
    const struct member *defined = &context->members[member];
    const struct probed_table probed = probe_of(context, member);
    const struct column *lost = columns->replaced;
    bool has_rows = true;
    if (lost == NULL && change != VERSION_REPLACED &&
        !((!checkpoint_table(&context->checkpoint, member)->has_rows || context_is_two_way(context) ||
           db_has_rows(context->db.target, context->table_map.mappings[member].target, &has_rows, err)) &&
          (defined->type->aggregates || !context_source_has_rows(context) ||
           table_probe_find_blank_column(&probed, columns->existed, stamp->has_mismatched && defined->complete, &lost,
                                         err)))) {
        return false;
    }
    *cause = change == VERSION_REPLACED || !has_rows ? "was replaced by another"
             : lost != NULL ? arena_format(&context->arena, "has lost the values of column %s", lost->name)
                            : NULL;
    return true;
}

static bool check_member(struct drift *drift, size_t member, const struct target_stamp *stamp, struct sql *updates,
                         struct error *err)
{
    struct context *context = drift->context;
    struct db *db = context->db.target;
    const struct column_changes columns = compare_columns(context, member, stamp->table);
    enum version_change change = db->driver->target->compare_versions(&stamp->version, &drift->versions[member]);
    change = stamp->source_has_changed ? VERSION_HARMLESS : change;
    /* No large table is rewritten in the same second as its last DDL, and the quick check finds a replaced column. */
    if (change == VERSION_SUSPECT && stamp->version.is_recent &&
        stamp->version.storage == drift->versions[member].storage && is_slow_to_compare(context, member)) {
        change = VERSION_INDEXED;
    }
    if (change < VERSION_SUSPECT && (stamp->has_mismatched || columns.replaced != NULL || columns.have_moved)) {
        change = VERSION_SUSPECT;
    }
    bool is_own_ddl = false;
    const char *cause = NULL;
    if (change > VERSION_HARMLESS && !db->driver->locks->is_locked(db, ALTERING_LOCK, &is_own_ddl, err)) {
        return false;
    }
    change = is_own_ddl ? VERSION_HARMLESS : change;
    if (change >= VERSION_SUSPECT && must_equal_source(context, member)) {
        *ARENA_PUSH(&context->arena, drift->suspects, drift->suspect_count) = (struct suspect){.member = member};
        return true;
    }
    if (change >= VERSION_SUSPECT && is_cheap_to_reload(&context->members[member])) {
        cause = "was altered";
    } else if (change > VERSION_HARMLESS && !find_loss(context, member, stamp, change, &columns, &cause, err)) {
        return false;
    }
    drift->is_stamped[member] = true;
    if (change != VERSION_SAME) {
        add_stamp_update(drift, member, true, updates);
    }
    return cause == NULL || reload_or_stop(context, member, cause, err);
}

/* The application is free to alter a master's tables. */
bool drift_open(struct context *context, struct drift **opened, struct error *err)
{
    const struct table_map *table_map = &context->table_map;
    struct db *db = context->db.target;
    if (table_map->count == 0 || context->set->is_to_master) {
        return true;
    }
    struct drift *drift = *opened = ARENA_NEW(&context->arena, struct drift, 1);
    drift->context = context;
    drift->versions = ARENA_NEW(&context->arena, struct table_version, table_map->count);
    drift->is_stamped = ARENA_NEW(&context->arena, bool, table_map->count);
    struct arena scratch = {0};
    struct target_stamp *stamps = ARENA_NEW(&scratch, struct target_stamp, table_map->count);
    struct sql updates = {.db = db};
    bool ok = db->driver->target->read_versions(db, table_map->mappings, table_map->count, drift->versions, err) &&
              target_stamps_read(db, context->set, context->members, table_map->count, &scratch, stamps, err);
    for (size_t i = 0; ok && i < table_map->count; i++) {
        const struct member *member = &context->members[i];
        struct target_stamp stamp = stamps[i];
        stamp.table = stamp.table == NULL && stamp.has_mismatched ? table_map->mappings[i].target : stamp.table;
        if (table_map->projections[i].source->is_dropped) {
            continue;
        }
        bool awaits_load = !checkpoint_is_loaded(&context->checkpoint, i) && member_can_reload(member);
        if (stamp.table != NULL && !awaits_load) {
            ok = check_member(drift, i, &stamp, &updates, err);
        } else if (checkpoint_is_loaded(&context->checkpoint, i) || stamp.is_stored || stamp.has_mismatched) {
            add_stamp_update(drift, i, checkpoint_is_loaded(&context->checkpoint, i), &updates);
        }
    }
    arena_free(&scratch);
    /* A load may add indexes. */
    return run_updates(context, &updates, ok, err) &&
           (!checkpoint_needs_loads(&context->checkpoint) || drift_settle(drift, err));
}

bool drift_begin_comparing(struct drift *drift, struct error *err)
{
    if (drift == NULL || drift->suspect_count == 0 || context_is_background(drift->context)) {
        return true;
    }
    struct context *context = drift->context;
    for (struct suspect *suspect = drift->suspects; suspect < drift->suspects + drift->suspect_count; suspect++) {
        int64_t ranges = context->table_map.projections[suspect->member].source->estimated_rows / ROWS_PER_RANGE;
        suspect->range_count = ranges < MIN_RANGES ? MIN_RANGES : ranges > MAX_RANGES ? MAX_RANGES : (size_t)ranges;
        suspect->checksums = ARENA_NEW(&context->arena, uint64_t, suspect->range_count);
        const struct probed_table probed = probe_of(context, suspect->member);
        if (!table_probe_sum_rows(&probed, false, suspect->checksums, suspect->range_count, err)) {
            return false;
        }
    }
    return context_mark_present(context, context->checkpoint.position.sequence, &drift->compare_at, err);
}

/* If the source changed in every range that has rows, nothing is proven, and the table counts as different. */
static bool compare_checksums(struct context *context, const struct suspect *suspect, bool *differs, struct error *err)
{
    const struct probed_table probed = probe_of(context, suspect->member);
    size_t count = suspect->range_count;
    SCOPED(free_at) uint64_t *at_target = memory_zeroed(2 * count * sizeof *at_target);
    uint64_t *at_source = at_target + count;
    bool ok = table_probe_sum_rows(&probed, true, at_target, count, err);
    bool is_equal = memcmp(at_target, suspect->checksums, count * sizeof *at_target) == 0;
    ok = ok && (is_equal || table_probe_sum_rows(&probed, false, at_source, count, err));
    bool has_proof = is_equal;
    for (size_t i = 0; !is_equal && i < count; i++) {
        *differs |= at_source[i] == suspect->checksums[i] && at_target[i] != at_source[i];
        has_proof |= at_source[i] != 0 && at_target[i] == at_source[i];
    }
    *differs |= !has_proof;
    return ok;
}

bool drift_finish_comparing(struct drift *drift, struct error *err)
{
    if (drift == NULL || sequence_is_zero(drift->compare_at)) {
        return true;
    }
    struct context *context = drift->context;
    struct sql updates = {.db = context->db.target};
    bool ok = true;
    for (struct suspect *suspect = drift->suspects; ok && suspect < drift->suspects + drift->suspect_count; suspect++) {
        bool differs = false;
        ok =
            compare_checksums(context, suspect, &differs, err) &&
            (!differs || reload_or_stop(context, suspect->member, "was altered, and no longer equals its source", err));
        add_stamp_update(drift, suspect->member, !differs, &updates);
    }
    drift->compare_at = (struct sequence){0};
    return run_updates(context, &updates, ok, err) && (!checkpoint_needs_loads(&context->checkpoint) ||
                                                       error_set(err, ERROR_RESTART, "a target table has lost values"));
}

bool drift_watch(struct drift *drift, struct error *err)
{
    if (drift == NULL) {
        return true;
    }
    struct context *context = drift->context;
    const struct target_driver *driver = context->db.target->driver->target;
    struct table_version *versions = memory_zeroed(context->table_map.count * sizeof *versions);
    struct sql updates = {.db = context->db.target};
    bool ok =
        driver->read_versions(context->db.target, context->table_map.mappings, context->table_map.count, versions, err);
    for (size_t i = 0; ok && i < context->table_map.count; i++) {
        enum version_change change = driver->compare_versions(&drift->versions[i], &versions[i]);
        ok = change <= VERSION_HARMLESS || error_set(err, ERROR_RESTART, "a target table was altered");
        drift->versions[i] = versions[i];
        if (change == VERSION_HARMLESS && drift->is_stamped[i]) {
            add_stamp_update(drift, i, true, &updates);
        }
    }
    free(versions);
    return run_updates(context, &updates, ok, err) &&
           (sequence_before(context->checkpoint.position.sequence, drift->compare_at) ||
            drift_finish_comparing(drift, err));
}

/* DDL anywhere on its server makes a recent version suspect, and the source's migrations may run on that server. */
static bool has_recent_stamp(const struct drift *drift)
{
    const struct context *context = drift->context;
    bool may_share_server = context->db.source->driver == context->db.target->driver;
    bool found = false;
    for (size_t i = 0; i < context->table_map.count; i++) {
        found |= drift->is_stamped[i] && drift->versions[i].is_recent &&
                 (may_share_server || is_slow_to_compare(context, i));
    }
    return found;
}

bool drift_settle(struct drift *drift, struct error *err)
{
    int64_t deadline = clock_steady() + 2 * SECOND;
    bool ok = true;
    while (ok && drift != NULL && has_recent_stamp(drift) && clock_steady() < deadline) {
        ok = task_sleep(50 * MILLISECOND, err) && drift_watch(drift, err);
    }
    /* The next run finds the same change. */
    return ok || (err->kind == ERROR_RESTART && !checkpoint_needs_loads(&drift->context->checkpoint));
}
