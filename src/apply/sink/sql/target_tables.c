#include "apply/sink/sql/target_tables.h"

#include "apply/core/reload.h"
#include "base/log.h"
#include "checkpoint/commands.h"
#include "checkpoint/target_stamp.h"
#include "db/diagnostics.h"
#include "db/key_range.h"
#include "db/script.h"
#include "db/sql/splitter.h"

struct schema_diff target_tables_diff(const struct context *context, size_t member)
{
    const struct table_checkpoint *tables = context->checkpoint.tables;
    return (struct schema_diff){context->db.source,
                                context->db.target,
                                &context->table_map.projections[member],
                                .table = context->table_map.mappings[member].target,
                                .is_in_use = true,
                                .is_loose = tables != NULL && looseness_is_any(tables[member].looseness)};
}

/* The checkpoint is not open yet, so its row is read only for a table that differs. */
static bool require_columns(struct context *context, struct schema_diff *diff, struct error *err)
{
    const struct member_row row = {context->db.target, context->set, diff->projection->member, NULL};
    struct looseness looseness;
    schema_diff_compare(diff, context->set, DIFF_COLUMNS, &context->arena);
    if (diff->count == 0) {
        return true;
    }
    if (!checkpoint_read_looseness(row, &context->arena, &looseness, err)) {
        return false;
    }
    diff->is_loose = looseness_is_any(looseness);
    return schema_diff_require_none(diff, context->set, DIFF_COLUMNS, &context->arena, err);
}

/* A table that had the wrong columns for a while may have lost values, which drift.c then looks for. */
static bool bind_table(struct context *context, const struct schema *tables, size_t member, struct error *err)
{
    const struct set_connections *db = &context->db;
    const struct member *defined = &context->members[member];
    struct schema_diff diff = target_tables_diff(context, member);
    struct error ignored;
    if (!table_map_find_target(db->target, tables, defined, &context->arena, &diff.table, err) ||
        !require_columns(context, &diff, err)) {
        (void)(err->kind == ERROR_STOP && target_stamp_note_mismatch(db->target, context->set, defined, &ignored));
        return false;
    }
    return table_map_build_mapping(db->source, db->target, &context->table_map.projections[member], diff.table,
                                   &context->arena, &context->table_map.mappings[member], err);
}

bool target_tables_bind(struct context *context, struct error *err)
{
    struct table_map *table_map = &context->table_map;
    struct db *db = context->db.target;
    SCOPED(diagnostics_free) struct diagnostics diagnostics = {0};
    struct schema tables;
    table_map->mappings = ARENA_NEW(&context->arena, struct mapping, table_map->count);
    bool ok = db_describe(db, &context->arena, &tables, err);
    for (size_t i = 0; ok && i < table_map->count; i++) {
        ok = bind_table(context, &tables, i, err);
    }
    return ok &&
           db->driver->target->check(db, table_map->mappings, table_map->count, context->set->fire_triggers,
                                     &diagnostics, err) &&
           diagnostics_require_none(&diagnostics, err);
}

bool target_tables_open(const struct context *context, struct db *db, struct target **target, struct error *err)
{
    return db->driver->target->open(db, context->table_map.mappings, context->table_map.count,
                                    context->set->fire_triggers, target, err);
}

/* A migration tool may drop and create a table. Triggers, agents and a replica's users may rightly leave one empty. */
static bool must_have_rows(const struct context *context, size_t member)
{
    const struct checkpoint *checkpoint = &context->checkpoint;
    const struct table_checkpoint *stored = &checkpoint->tables[member];
    return (member_is_logged(&context->members[member]) ? checkpoint_is_loaded(checkpoint, member)
                                                        : stored->poll_token != NULL) &&
           stored->status.has_rows && member_can_reload(&context->members[member]) && !context->set->fire_triggers &&
           !context_is_two_way(context) && sequence_is_zero(checkpoint->ahead);
}

static bool probe_tables(struct context *context, struct probe *probes, struct error *err)
{
    struct db *db = context->db.target;
    for (size_t i = 0; i < context->checkpoint.count; i++) {
        const struct table *table = context->table_map.mappings[i].target;
        if (must_have_rows(context, i)) {
            probes[i].query = sql_format(db, &context->arena, "SELECT 1 FROM %T LIMIT 1", table);
        }
    }
    /* After a refusal, check_not_emptied asks again, and names the table. */
    return script_probe(db, probes, context->checkpoint.count, err) || err->kind == ERROR_STOP;
}

static bool check_not_emptied(struct context *context, size_t member, struct error *err)
{
    struct checkpoint *checkpoint = &context->checkpoint;
    const struct table *table = context->table_map.mappings[member].target;
    bool has_rows = true;
    if (must_have_rows(context, member) && !db_has_rows(context->db.target, table, &has_rows, err)) {
        return false;
    }
    if (has_rows) {
        return true;
    }
    log_warning("set %s: target table %s was emptied by someone else, so it needs a full refresh", context->set->name,
                table->label);
    const struct table_event event = {.kind = reload_is_possible(context, member) ? EVENT_RELOAD : EVENT_GAP,
                                      .cause = "the target table was emptied by someone else"};
    return checkpoint_record(checkpoint, member, &event, err);
}

/* A CCD table that was switched to condensed may still have several rows for a key. */
static bool check_condensed(struct context *context, size_t member, struct error *err)
{
    const struct mapping *mapping = &context->table_map.mappings[member];
    const struct member *defined = &context->members[member];
    if (!defined->type->is_ccd || !defined->condensed || mapping_key_is_enforced(mapping) ||
        (defined->complete && !checkpoint_is_loaded(&context->checkpoint, member))) {
        return true;
    }
    struct sql key = {.db = context->db.target};
    for (size_t i = 0; i < mapping->column_count; i++) {
        if (mapping->columns[i].is_key) {
            sql_add(&key, "%,%N", key.text.length, mapping->columns[i].target->name);
        }
    }
    int64_t has_duplicates = 0;
    if (!db_number(context->db.target, &has_duplicates, err, "SELECT 1 FROM %T GROUP BY %R HAVING count(*) > 1 LIMIT 1",
                   mapping->target, sql_finish(&key, &context->arena))) {
        return false;
    }
    if (has_duplicates) {
        error_set(err, ERROR_STOP,
                  "target table %s has several rows for a key, but its target_condensed is Y in ibmsnap_subs_membr",
                  mapping->target->label);
        return error_hint(err,
                          "delete all but the latest row of each key, and add a unique index; or reload the table with "
                          "`spillway member alter %s --refresh`",
                          context_member_arguments(context, member).text);
    }
    return true;
}

bool target_tables_check(struct context *context, struct error *err)
{
    const struct checkpoint *checkpoint = &context->checkpoint;
    struct probe *probes = ARENA_NEW(&context->arena, struct probe, checkpoint->count);
    bool ok = probe_tables(context, probes, err);
    for (size_t i = 0; ok && i < checkpoint->count; i++) {
        struct schema_diff diff = target_tables_diff(context, i);
        unsigned aspects = (checkpoint->tables[i].after_load == NULL ? DIFF_KEY : 0) |
                           (context->set->on_ddl == DDL_STOP && !context_is_two_way(context) ? DIFF_NULLABLE : 0);
        ok = (probes[i].number != 0 || check_not_emptied(context, i, err)) && check_condensed(context, i, err) &&
             schema_diff_require_none(&diff, context->set, aspects, &context->arena, err);
    }
    return ok;
}

bool target_tables_empty(struct context *context, struct target *target, size_t member, struct error *err)
{
    struct db *db = context->db.target;
    struct net *nets = ARENA_NEW(&context->arena, struct net, context->table_map.count);
    int64_t reworked = 0;
    nets[member].cleared = true;
    return db_end(db, db_begin(db, DB_WRITE, err) && target->write(target, nets, WRITE_STEP, &reworked, err), err);
}

bool target_tables_empty_range(struct context *context, size_t member, const struct key_range *range, struct error *err)
{
    struct db *db = context->db.target;
    const struct table *table = context->table_map.mappings[member].target;
    return db_run(db, err, "DELETE FROM %O WHERE %R", table, key_range_condition(db, table, range, &context->arena));
}

bool target_tables_check_order(struct context *context, size_t member, struct sequence point, struct error *err)
{
    const struct table *table = context->table_map.mappings[member].target;
    struct sequence next_log = sequence_at(sequence_epoch(point) + 1, 0);
    int64_t found = 0;
    if (context->members[member].type->is_ccd &&
        !db_number(context->db.target, &found, err,
                   "SELECT count(*) FROM (SELECT 1 AS one FROM %T WHERE ibmsnap_commitseq >= %P LIMIT 1) later", table,
                   &next_log)) {
        return false;
    }
    if (found > 0) {
        error_set(err, ERROR_STOP, "CCD table %s has commit sequences of another log, which new rows would sort before",
                  table->label);
        return error_hint(
            err,
            "empty the table, or set its ibmsnap_commitseq to zeros; then run `spillway set alter %s --activate yes`",
            context_set_arguments(context).text);
    }
    return true;
}

/* If a new table lacks its key, the first statement of after_load adds the key. */
bool target_tables_build_key(struct context *context, size_t member, struct error *err)
{
    struct db *db = context->db.target;
    const char *after_load = context->checkpoint.tables[member].after_load;
    if (after_load == NULL || context->table_map.mappings[member].target->key_count > 0) {
        return true;
    }
    const struct split_statement first = splitter_next(&db->driver->dialect.syntax, after_load, ";", NULL);
    return db_end(db,
                  db_begin(db, DB_WRITE, err) &&
                      db_run(db, err, "%R", arena_copy(&context->arena, after_load, first.length)) &&
                      checkpoint_store_after_load(&context->checkpoint, member, first.rest + strspn(first.rest, "\n"),
                                                  err),
                  err) ||
           error_wrap(err, "building the key of table %s", context->table_map.mappings[member].target->label);
}

/* A manual load may have built the key and indexes already. */
bool target_tables_build_indexes(struct context *context, size_t member, struct error *err)
{
    const char *after_load = context->checkpoint.tables[member].after_load;
    if (after_load == NULL) {
        return true;
    }
    if (!db_run(context->db.target, err, "%R", after_load) && err->cause != CAUSE_DEFINITION_CONFLICT) {
        return error_wrap(err, "building the key and indexes of table %s",
                          context->table_map.mappings[member].target->label);
    }
    return checkpoint_store_after_load(&context->checkpoint, member, NULL, err);
}
