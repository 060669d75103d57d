#include "drivers/postgresql/target/target.h"

#include "drivers/postgresql/query.h"
#include "drivers/postgresql/schema/types.h"
#include "drivers/postgresql/target/ddl.h"
#include "drivers/postgresql/target/fast_write.h"
#include "drivers/postgresql/target/merge.h"
#include "drivers/postgresql/target/primary_key.h"
#include "drivers/postgresql/target/table_version.h"
#include "drivers/postgresql/target/target_check.h"
#include "drivers/postgresql/target/target_state.h"
#include "model/value_limits.h"

static const char session_sql[] = {
#include "drivers/postgresql/sql/target_session.sql.inc"
};
static const char digest_sql[] = {
#include "drivers/postgresql/sql/target_digest.sql.inc"
};

static bool needs_merge(const struct pg_table *table, const struct net *net, enum write_mode mode)
{
    return table->staged || net->removed.count > 0 || (table->mapping->keyed && !table->indexed && !net->cleared) ||
           (table->linked && mode != WRITE_STEP) || (table->linked && net->cleared) ||
           (table->constrained && mode == WRITE_PARTIAL) || pg_has_huge_value(table->mapping, &net->updated);
}

static void forget_staged(struct pg_target *target)
{
    for (struct pg_table *table = target->tables; table < target->tables + target->count; table++) {
        table->staged = false;
        table->staged_clear = false;
        table->staged_removals = 0;
        table->staged_rows = 0;
    }
}

static void forget_partial(struct target *base)
{
    forget_staged((struct pg_target *)base);
}

static void defer_constraints(struct pg_target *target)
{
    if (target->has_deferrable) {
        pg_defer(target->db, "SET CONSTRAINTS ALL DEFERRED");
    }
}

/* The first write of a transaction needs no savepoint, which keeps the usual case to one transaction ID. */
static bool undo(struct pg_target *target, bool first, struct error *err)
{
    struct error failure;
    if (!db_run(target->db, &failure, "%R", first ? "ROLLBACK; BEGIN" : "ROLLBACK TO writing")) {
        *err = failure;
        return false;
    }
    defer_constraints(target);
    return true;
}

static bool write_chosen(struct pg_target *target, const struct net *nets, bool *fast, enum write_mode mode, bool first,
                         int64_t *reworked, struct error *err)
{
    bool exact = true;
    bool written = pg_fast_write(target, nets, fast, &exact, err);
    if (!written || !exact) {
        if ((!written && err->kind != ERROR_CONSTRAINT) || !undo(target, first, err)) {
            return false;
        }
        memset(fast, 0, target->count * sizeof *fast);
    }
    for (size_t i = 0; i < target->count; i++) {
        if (!fast[i] && !net_is_empty(&nets[i]) && !pg_merge_stage(target, &target->tables[i], &nets[i], err)) {
            return false;
        }
    }
    if (mode == WRITE_PARTIAL) {
        return true;
    }
    bool merged = pg_merge(target, reworked, err);
    forget_staged(target);
    return merged;
}

static bool write_nets(struct target *base, const struct net *nets, enum write_mode mode, int64_t *reworked,
                       struct error *err)
{
    struct pg_target *target = (struct pg_target *)base;
    SCOPED(free_at) bool *fast = memory_zeroed(target->count * sizeof *fast);
    bool any = false;
    for (size_t i = 0; i < target->count; i++) {
        fast[i] = !net_is_empty(&nets[i]) && !needs_merge(&target->tables[i], &nets[i], mode);
        any |= !net_is_empty(&nets[i]) || (target->tables[i].staged && mode != WRITE_PARTIAL);
    }
    bool first = pg_transaction_is_fresh(target->db);
    bool ok = true;
    if (any) {
        if (!first) {
            pg_defer(target->db, "SAVEPOINT writing");
        }
        defer_constraints(target);
        ok = write_chosen(target, nets, fast, mode, first, reworked, err);
        bool released = ok || (err->kind == ERROR_CONSTRAINT && undo(target, first, err));
        if (released && !first) {
            pg_defer(target->db, "RELEASE writing");
        }
    }
    return ok;
}

static bool changes_identity(const struct mapping *mapping, const struct value *before, const struct value *after)
{
    for (size_t i = 0; i < mapping->column_count; i++) {
        const struct mapped_column *column = &mapping->columns[i];
        if (column->is_key && column->target->always_identity &&
            value_compare(&before[column->index], &after[column->index]) != 0) {
            return true;
        }
    }
    return false;
}

static bool update_row(struct target *base, size_t mapping, const struct value *before, const struct value *after,
                       int64_t *reworked, struct error *err)
{
    struct pg_target *target = (struct pg_target *)base;
    struct pg_table *table = &target->tables[mapping];
    bool found = false;
    defer_constraints(target);
    if (!pg_fast_update_row(target, table, FAST_ROW_UPDATE, before, after, &found, err) ||
        (!found && table->replaceable &&
         !pg_fast_update_row(target, table, FAST_ROW_MOVE, before, after, &found, err))) {
        return false;
    }
    if (found) {
        return true;
    }
    if (!table->replaceable && changes_identity(table->mapping, before, after)) {
        error_set(err, ERROR_STOP, "an identity column of target table %s cannot be updated",
                  table->mapping->target->label);
        return error_hint(err, "make it GENERATED BY DEFAULT at the target");
    }
    /* The row is missing, or a cascade at the target has given it its new key already. */
    bool merged =
        pg_merge_stage(target, table, &(struct net){.updated = {&after, 1}}, err) && pg_merge(target, reworked, err);
    forget_staged(target);
    return merged;
}

static bool is_linked(const struct target *base, size_t mapping)
{
    return ((const struct pg_target *)base)->tables[mapping].linked;
}

static bool relates_rows(const struct target *base, size_t mapping)
{
    return ((const struct pg_target *)base)->tables[mapping].constrained;
}

static bool rows_stand_alone(const struct target *base, size_t mapping)
{
    const struct pg_table *table = &((const struct pg_target *)base)->tables[mapping];
    return table->indexed && !table->constrained;
}

static bool cascades_updates(const struct target *base, size_t mapping)
{
    return ((const struct pg_target *)base)->tables[mapping].cascades_updates;
}

static size_t count_locks(const struct target *base, size_t mapping)
{
    enum {
        STAGING_RELATIONS = 3
    };
    const struct pg_table *table = &((const struct pg_target *)base)->tables[mapping];
    return table->relations + (table->linked || !table->indexed ? STAGING_RELATIONS : 0);
}

static bool read_digest(struct db *db, const struct mapping *mappings, size_t count, int64_t *digest, struct error *err)
{
    struct sql ids = {.db = db};
    for (size_t i = 0; i < count; i++) {
        sql_add(&ids, "%,%l", i, (int64_t)mappings[i].target->id);
    }
    SCOPED(arena_free) struct arena arena = {0};
    struct result result;
    bool ok = pg_query_catalog(db, &arena, &result, err, digest_sql, sql_finish(&ids, &arena));
    *digest = ok ? result_integer(&result, 0, 0) : 0;
    return ok;
}

static bool revalidate(struct target *base, struct error *err)
{
    struct pg_target *target = (struct pg_target *)base;
    int64_t digest = 0;
    return read_digest(target->db, target->tables[0].mapping, target->count, &digest, err) &&
           (digest == target->catalog_digest || error_set(err, ERROR_RESTART, "a target table was altered"));
}

/* Well under deadlock_timeout, so that we give up before the application could become a deadlock victim. */
static bool lock_tables(struct target *base, struct error *err)
{
    struct pg_target *target = (struct pg_target *)base;
    SCOPED(sql_free) struct sql names = {.db = target->db};
    for (size_t i = 0; i < target->count; i++) {
        sql_add(&names, "%,%T", i, target->tables[i].mapping->target);
    }
    return db_run(target->db, err,
                  "SET LOCAL lock_timeout = '200ms'; LOCK %R IN EXCLUSIVE MODE; SET LOCAL lock_timeout = 0",
                  sql_text(&names));
}

static void close_target(struct target *base)
{
    free(((struct pg_target *)base)->tables);
    free(base);
}

static void take_traits(struct pg_target *target, const struct mapping *mappings, const struct result *traits)
{
    for (size_t i = 0; i < target->count; i++) {
        target->tables[i] = (struct pg_table){
            .mapping = &mappings[i],
            .referenced = result_integer(traits, i, TRAIT_REFERENCED),
            .linked = result_integer(traits, i, TRAIT_LINKED),
            .replaceable = result_integer(traits, i, TRAIT_REPLACEABLE),
            .indexed = result_integer(traits, i, TRAIT_INDEXED),
            .constrained = result_integer(traits, i, TRAIT_CONSTRAINED),
            .cascades_updates = result_integer(traits, i, TRAIT_CASCADES_UPDATES),
            .relations = (size_t)result_integer(traits, i, TRAIT_RELATIONS),
            .truncatable = result_integer(traits, i, TRAIT_TRUNCATABLE),
        };
        target->has_deferrable |= result_integer(traits, i, TRAIT_DEFERRABLE) != 0;
        target->target.enforces_references |= target->tables[i].linked;
        target->target.fires_triggers |= result_text(traits, i, TRAIT_TRIGGER) != NULL;
    }
}

static bool open_target(struct db *db, const struct mapping *mappings, size_t count, bool fire_triggers,
                        struct target **opened, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result traits;
    struct result session;
    bool suppressed = false;
    pg_of(db)->has_session_state = true;
    int64_t digest = 0;
    bool ok = (fire_triggers || pg_set_replica_role(db, &suppressed, err)) &&
              read_digest(db, mappings, count, &digest, err) &&
              pg_read_traits(db, mappings, count, suppressed, &arena, &traits, err) &&
              db_query_template(db, &db->arena, &session, err, session_sql, pg_of(db)->search_path);
    if (ok) {
        pg_of(db)->search_path = result_text(&session, 0, 0);
        struct pg_target *target = memory_zeroed(sizeof *target);
        *target = (struct pg_target){.target = {.write = write_nets,
                                                .update = update_row,
                                                .is_linked = is_linked,
                                                .rows_stand_alone = rows_stand_alone,
                                                .relates_rows = relates_rows,
                                                .cascades_updates = cascades_updates,
                                                .count_locks = count_locks,
                                                .forget_partial = forget_partial,
                                                .revalidate = revalidate,
                                                .lock_tables = lock_tables,
                                                .close = close_target},
                                     .db = db,
                                     .tables = memory_zeroed(count * sizeof *target->tables),
                                     .count = count,
                                     .catalog_digest = digest};
        (void)snprintf(target->prefix, sizeof target->prefix, "spillway_%.8s", text_random(8).text);
        take_traits(target, mappings, &traits);
        *opened = &target->target;
    }
    return ok;
}

static bool is_array(const struct column *column)
{
    return strchr(column->base_type, '[') != NULL;
}

/* Between two of PostgreSQL's types, only widenings are known to be safe. */
static bool widens(const struct column *target, const struct column *source)
{
    bool is_number = source->kind == KIND_INTEGER || source->kind == KIND_DECIMAL || source->kind == KIND_REAL;
    switch (target->kind) {
    case KIND_INTEGER:
        return source->kind == KIND_INTEGER && target->bounded; /* an oid wraps around */
    case KIND_DECIMAL:
        return is_number;
    case KIND_REAL:
        return is_number && source->kind != KIND_DECIMAL && !text_equal(source->base_type, "bigint");
    case KIND_TEXT:
        return source->kind != KIND_BLOB;
    default:
        /* An enum, or an extension's text type, raises an error for a value that it cannot hold. */
        return !target->built_in && !is_array(target) && (source->kind == KIND_TEXT || !source->built_in);
    }
}

static bool alters_values(const struct column *target, const struct column *source, bool same_engine)
{
    /* Two domains can have the same name but different base types. */
    if (same_engine && text_equal(target->type, source->type) && text_equal(target->base_type, source->base_type) &&
        target->size == source->size && target->scale == source->scale) {
        return false;
    }
    if (target->rounds && !same_engine) {
        return !value_limits_keep_digits(target, source);
    }
    if (target->rounds) {
        return !(text_equal(target->base_type, source->base_type) && text_equal(target->type, target->base_type));
    }
    if (same_engine) {
        return !text_equal(target->base_type, source->base_type) && !widens(target, source);
    }
    return (target->kind == KIND_REAL && source->kind == KIND_DECIMAL) ||
           ((target->form == FORM_LOCAL_TIME || target->form == FORM_TIME_OF_DAY) && source->form != target->form);
}

const struct target_driver pg_target_driver = {
    .plan_tables = pg_plan_tables,
    .type_for = pg_target_type,
    .is_own_type = pg_is_own_type,
    .plan_column = pg_plan_column,
    .plan_drop_key = pg_plan_drop_key,
    .plan_key_swap = pg_plan_key_swap,
    .check = pg_check_target,
    .read_versions = pg_read_versions,
    .compare_versions = pg_compare_versions,
    .alters_values = alters_values,
    .validate_value = pg_validate_value,
    .encode = pg_encode,
    .decode_bound = pg_decode_bound,
    .add_value = pg_add_value,
    .open = open_target,
};
