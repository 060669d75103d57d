/* Works out what new members need at all three servers, and whether anything stands in their way. */
#include <strings.h>

#include "admin/members.h"
#include "admin/sources.h"
#include "apply/binding.h"
#include "capture/cd_table.h"

struct planner {
    struct admin *admin;
    struct set_site *site;
    const struct member_options *options;
    struct schema targets;
    struct result owners;   /* spillway_member at the target */
    struct member *members; /* those to define */
    size_t count;
    struct table_request *creations;
    size_t creation_count;
    struct mapping *mappings; /* onto tables that exist */
    size_t mapping_count;
    struct tap *taps;
    size_t tap_count;
};

static bool same_table(const struct db *db, const char *schema, const char *name, const struct pairing *pairing)
{
    return text_equal(schema, pairing->schema) &&
           (db->ignores_case ? strcasecmp(name, pairing->name) : strcmp(name, pairing->name)) == 0;
}

static const struct member *find_member(const struct db *db, const struct member *members, size_t count,
                                        const struct pairing *pairing)
{
    for (size_t i = 0; i < count; i++) {
        if (same_table(db, members[i].target_schema, members[i].target_name, pairing)) {
            return &members[i];
        }
    }
    return NULL;
}

static struct member draft_member(const struct pairing *pairing, struct arena *arena)
{
    const struct table *source = pairing->source;
    struct member member = {source->schema,
                            source->name,
                            pairing->schema,
                            pairing->name,
                            table_signature(source, arena),
                            "N",
                            catalog_new_generation(),
                            ARENA_NEW(arena, struct member_column, source->column_count),
                            source->column_count};
    for (size_t i = 0; i < source->column_count; i++) {
        member.columns[i] = (struct member_column){source->columns[i].name, source->columns[i].name,
                                                   table_is_keyed(source) && table_key_includes(source, i)};
    }
    return member;
}

static bool check_name(const struct db *target, const char *name, const struct table *source, struct error *err)
{
    const struct driver *driver = target->driver;
    const char *objection = driver->objection_to_name != NULL ? driver->objection_to_name(name) : NULL;
    if (objection != NULL) {
        error_set(err, ERROR_STOP, "the name %s, of table %s, %s", name, source->label, objection);
        return error_hint(err, "change it, or leave the table out with --exclude");
    }
    if (driver->objection_to_name == NULL && strlen(name) > driver->dialect.longest_name) {
        error_set(err, ERROR_STOP, "the name %s, of table %s, is longer than the target's limit of %zu bytes", name,
                  source->label, driver->dialect.longest_name);
        return error_hint(err, "shorten it, or leave the table out with --exclude");
    }
    return true;
}

static bool check_names(const struct db *target, const struct pairing *pairing, struct error *err)
{
    const struct dialect *dialect = &target->driver->dialect;
    const struct table *source = pairing->source;
    if (!check_name(target, pairing->name, source, err) || !check_name(target, pairing->schema, source, err)) {
        return false;
    }
    for (size_t i = 0; i < source->column_count; i++) {
        const char *name = source->columns[i].name;
        if (!check_name(target, name, source, err)) {
            return false;
        }
        if (dialect->ignores_case && (size_t)table_find_column(source, name, true) != i) {
            error_set(err, ERROR_STOP, "table %s has two columns that the target would both call %s", source->label,
                      name);
            return error_hint(err, "rename one of them, or leave the table out with --exclude");
        }
    }
    if (table_name_is_ours(pairing->name) || pairing->name[0] == '\0') {
        error_set(err, ERROR_STOP, "\"%s\" cannot be the name of a target table", pairing->name);
        return error_hint(err, "choose one that does not start with ibmsnap_ or spillway_");
    }
    return true;
}

static bool check_free(struct planner *planner, const struct pairing *pairing, const char *label, struct error *err)
{
    struct db *target = planner->site->target;
    const struct member *rival = find_member(target, planner->members, planner->count, pairing);
    rival = rival != NULL ? rival : find_member(target, planner->site->members, planner->site->member_count, pairing);
    if (rival != NULL && !(text_equal(rival->source_schema, pairing->source->schema) &&
                           text_equal(rival->source_name, pairing->source->name))) {
        error_set(err, ERROR_STOP, "tables %s and %s would both be copied to target table %s",
                  db_table_label(planner->site->source.data, rival->source_schema, rival->source_name,
                                 &planner->admin->arena),
                  pairing->source->label, label);
        return error_hint(
            err, "keep them apart with --map-schema FROM=TO or `member add --as`, or leave one out with --exclude");
    }
    for (size_t i = 0; i < planner->owners.row_count; i++) {
        if (same_table(target, result_text(&planner->owners, i, 0), result_text(&planner->owners, i, 1), pairing) &&
            !text_equal(result_text(&planner->owners, i, 2), planner->site->set.id)) {
            error_set(err, ERROR_STOP,
                      "target table %s already belongs to set %s, which has another source or definition", label,
                      result_text(&planner->owners, i, 3));
            return error_hint(err,
                              "drop that with `spillway set drop`, or copy to another name with --map-schema or --as");
        }
    }
    return true;
}

/* Copying a copy back into its original would send each change round for ever. */
static bool check_no_loop(struct planner *planner, const struct pairing *pairing, struct error *err)
{
    struct set_site *site = planner->site;
    struct db *source = site->source.data;
    const char *target_id = NULL;
    bool is_target = false;
    int64_t loops = 0;
    if (!catalog_has(source, CONTROL_TARGET, &is_target, err) ||
        (is_target && !(catalog_read_identity(site->target, &planner->admin->arena, &target_id, err) &&
                        db_number(source, &loops, err,
                                  "SELECT count(*) FROM %C JOIN %C USING (set_id) WHERE source_id = %S AND "
                                  "target_owner = %S AND target_table = %S",
                                  "spillway_member", "spillway_position", target_id, pairing->source->schema,
                                  pairing->source->name)))) {
        return false;
    }
    if (loops > 0) {
        error_set(err, ERROR_STOP, "table %s is itself a copy from %s, so its changes would go round in a loop",
                  pairing->source->label, site->target->label);
        return error_hint(err, "leave it out with --exclude, or end the other direction with `spillway remove`");
    }
    return true;
}

static bool map_existing(struct planner *planner, const struct table *source, const struct table *table,
                         const struct member *member, struct error *err)
{
    struct mapping mapping;
    if (!mapping_build(planner->site->source.data, planner->site->target, source, table, member, &planner->admin->arena,
                       &mapping, err)) {
        return false;
    }
    *ARENA_PUSH(&planner->admin->arena, planner->mappings, planner->mapping_count) = mapping;
    return true;
}

static bool check_adoptable(struct planner *planner, const struct table *table, struct error *err)
{
    bool has_rows = false;
    if (table->kind == TABLE_VIEW || table->kind == TABLE_VIRTUAL || table->kind == TABLE_INTERNAL ||
        table->kind == TABLE_UNLOGGED) {
        error_set(err, ERROR_STOP, "%s at the target is not an ordinary, logged table", table->label);
        return error_hint(err, "drop or rename it, or leave the source table out with --exclude");
    }
    if (!planner->options->replace && !db_has_rows(planner->site->target, table, &has_rows, err)) {
        return false;
    }
    if (has_rows) {
        error_set(err, ERROR_STOP, "target table %s already holds rows", table->label);
        return error_hint(err, "give --replace to have them deleted and the source's rows put in their place");
    }
    return true;
}

static void add_tap(struct planner *planner, const struct table *source)
{
    struct db *data = planner->site->source.data;
    struct tap tap = cd_table_tap(data, source);
    if (!set_is_staged(&planner->site->set)) {
        tap.whole_rows = false;
        tap.needs_generated &= data->driver != planner->site->target->driver;
    }
    *ARENA_PUSH(&planner->admin->arena, planner->taps, planner->tap_count) = tap;
}

static bool consider_new(struct planner *planner, const struct pairing *pairing, struct error *err)
{
    struct arena *arena = &planner->admin->arena;
    struct db *target = planner->site->target;
    struct member member = draft_member(pairing, arena);
    const struct table *table = schema_find(&planner->targets, pairing->schema, pairing->name);
    add_tap(planner, pairing->source);
    if (!check_names(target, pairing, err) ||
        !check_free(planner, pairing, db_table_label(target, pairing->schema, pairing->name, arena), err) ||
        (table != NULL && !(check_no_loop(planner, pairing, err) && check_adoptable(planner, table, err) &&
                            map_existing(planner, pairing->source, table, &member, err)))) {
        return false;
    }
    if (table == NULL) {
        *ARENA_PUSH(arena, planner->creations, planner->creation_count) =
            (struct table_request){pairing->source, pairing->schema, pairing->name, NULL};
    }
    *ARENA_PUSH(arena, planner->members, planner->count) = member;
    return true;
}

static bool consider(struct planner *planner, const struct pairing *pairing, struct table_list *intact,
                     struct error *err)
{
    struct set_site *site = planner->site;
    struct arena *arena = &planner->admin->arena;
    const struct member *member = find_member(site->target, site->members, site->member_count, pairing);
    if (member == NULL || !text_equal(member->source_schema, pairing->source->schema) ||
        !text_equal(member->source_name, pairing->source->name)) {
        return consider_new(planner, pairing, err);
    }
    const struct table *source = NULL;
    const struct table *table = NULL;
    if (member_find_source(site->source.data, &site->source.tables, member, arena, &source, err) &&
        member_find_target(site->target, &planner->targets, member, arena, &table, err) &&
        (!planner->options->check_all || map_existing(planner, source, table, member, err))) {
        *ARENA_PUSH(arena, intact->items, intact->count) = source;
        if (planner->options->check_all) {
            add_tap(planner, source);
        }
        return true;
    }
    /* Apply stops the set with the same message, and records it there. */
    return planner->options->replace
               ? consider_new(planner, &(struct pairing){pairing->source, member->target_schema, member->target_name},
                              err)
               : !planner->options->check_all;
}

static void plan_ownership(struct planner *planner, const struct member *member, const struct table_request *creation)
{
    struct plan *plan = &planner->admin->plan;
    struct db *target = planner->site->target;
    const char *after_load = creation != NULL ? creation->after_load : NULL;
    for (size_t i = 0; i < planner->owners.row_count; i++) {
        if (text_equal(result_text(&planner->owners, i, 1), member->target_name) &&
            text_equal(result_text(&planner->owners, i, 0), member->target_schema)) {
            /* A table that we created earlier keeps the indexes that it is still to get. */
            plan_sql(plan, target,
                     "UPDATE %C SET generation = %l, cut = NULL, after_load = coalesce(%S, after_load)"
                     " WHERE target_owner = %S AND target_table = %S",
                     "spillway_member", member->generation, after_load, member->target_schema, member->target_name);
            return;
        }
    }
    plan_sql(plan, target,
             "INSERT INTO %C (target_owner, target_table, set_id, set_name, generation, after_load)"
             " VALUES (%S, %S, %S, %S, %l, %S)",
             "spillway_member", member->target_schema, member->target_name, planner->site->set.id,
             planner->site->set.name, member->generation, after_load);
}

static void plan_rows(struct planner *planner, const struct member *member, const struct table_request *creation)
{
    struct plan *plan = &planner->admin->plan;
    struct set_site *site = planner->site;
    const struct set *set = &site->set;
    if (!site->is_new) {
        member_plan_unlisting(planner->admin, site, member);
    }
    plan_sql(plan, site->control,
             "INSERT INTO %C (apply_qual, set_name, target_owner, target_table, source_owner, source_table, signature,"
             " generation) VALUES (%S, %S, %S, %S, %S, %S, %S, %l)",
             "ibmsnap_subs_membr", set->qualifier, set->name, member->target_schema, member->target_name,
             member->source_schema, member->source_name, member->signature, member->generation);
    struct sql sql = {.db = site->control};
    sql_add(&sql,
            "INSERT INTO %C (apply_qual, set_name, target_owner, target_table, target_name, is_key, colno, expression) "
            "VALUES",
            "ibmsnap_subs_cols");
    for (size_t i = 0; i < member->column_count; i++) {
        const struct member_column *column = &member->columns[i];
        sql_add(&sql, "%R\n    (%S, %S, %S, %S, %S, %S, %z, %S)", i > 0 ? "," : "", set->qualifier, set->name,
                member->target_schema, member->target_name, column->target_name, column->is_key ? "Y" : "N", i + 1,
                column->source_name);
    }
    plan_take(plan, STEP_JOINT, site->control, &sql);
    plan_ownership(planner, member, creation);
}

static bool plan_target(struct planner *planner, struct error *err)
{
    struct set_site *site = planner->site;
    struct db *target = site->target;
    if (!target->driver->target->check(target, planner->mappings, planner->mapping_count, site->set.fire_triggers,
                                       &planner->admin->findings, err) ||
        (planner->creation_count > 0 &&
         !target->driver->target->plan_tables(target, site->source.data, planner->creations, planner->creation_count,
                                              &planner->admin->plan, err))) {
        return false;
    }
    for (size_t i = 0, next = 0; i < planner->count; i++) {
        bool created = next < planner->creation_count &&
                       planner->creations[next].name == planner->members[i].target_name &&
                       planner->creations[next].schema == planner->members[i].target_schema;
        plan_rows(planner, &planner->members[i], created ? &planner->creations[next++] : NULL);
    }
    return true;
}

/* The source's own definitions commit first and its rows for the members last, so that a kill strands nothing. */
static bool plan_source(struct planner *planner, const struct table_list *intact, struct error *err)
{
    struct admin *admin = planner->admin;
    struct set_site *site = planner->site;
    struct db *data = site->source.data;
    if (!source_site_plan(admin, &site->source, err)) {
        return false;
    }
    for (size_t i = 0; i < intact->count; i++) {
        source_plan_registration(admin, &site->source, intact->items[i], set_is_staged(&site->set));
    }
    struct sql rows = {.db = site->source.capture};
    for (size_t i = 0; i < planner->count; i++) {
        const struct member *member = &planner->members[i];
        source_plan_registration(admin, &site->source,
                                 schema_find(&site->source.tables, member->source_schema, member->source_name),
                                 set_is_staged(&site->set));
        sql_add(&rows, "%R%R", i > 0 ? ";\n" : "",
                member_pruncntl_sql(rows.db, &site->set, member, site->control_server, NULL, &admin->arena));
    }
    if (planner->count > 0) {
        plan_take(&admin->plan, STEP_ALONE, site->source.capture, &rows);
    }
    return planner->tap_count == 0 ||
           (sources_check(admin, &site->source, planner->taps, planner->tap_count,
                          planner->options->allow_keyless_partitions, err) &&
            data->driver->source->plan_watch(data, set_log_name(&site->set, &admin->arena), planner->taps,
                                             planner->tap_count, &admin->plan, err));
}

static bool is_copied(const struct planner *planner, const struct table *table)
{
    const struct member *lists[] = {planner->members, planner->site->members};
    const size_t counts[] = {planner->count, planner->site->member_count};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (size_t j = 0; j < counts[i]; j++) {
            if (text_equal(lists[i][j].source_name, table->name)) {
                return true;
            }
        }
    }
    return false;
}

/* These end right too, but by a reload; see apply/cascade.h. */
static void warn_of_costly_cascades(struct planner *planner, const struct table *table)
{
    struct findings *findings = &planner->admin->findings;
    bool same_engine = planner->site->source.data->driver == planner->site->target->driver;
    for (size_t i = 0; i < table->reference_count; i++) {
        const struct reference *reference = &table->references[i];
        const struct table *parent = reference->parent;
        if (parent != NULL && parent->reference_count > 0 && !is_copied(planner, parent)) {
            findings_add(
                findings, FINDING_WARNING,
                "table %s will be reloaded whenever a cascade may have reached it through %s, which is not in the set",
                table->label, parent->label);
            findings_fix(findings, "copy %s in the same set", parent->label);
        }
        for (size_t j = 0; !same_engine && j < reference->column_count; j++) {
            const struct column *column = &table->columns[reference->columns[j]];
            if (column->loose_equality) {
                findings_add(findings, FINDING_WARNING,
                             "table %s will be reloaded whenever foreign key %s acts, since the target cannot compare "
                             "column %s by the collation %s",
                             table->label, reference->name, column->name, column->collation);
                findings_fix(findings, "give that column and its parent's a binary collation that does not pad");
            }
        }
    }
}

/* A fault that a person can mend is a finding, so that `check` can list them all. */
static bool note(struct admin *admin, bool ok, const struct error *err)
{
    if (!ok && err->kind == ERROR_STOP) {
        findings_add_error(&admin->findings, err);
    }
    return ok || err->kind == ERROR_STOP;
}

bool members_plan(struct admin *admin, struct set_site *site, const struct pairing *pairings, size_t count,
                  const struct member_options *options, size_t *planned, struct error *err)
{
    struct planner planner = {.admin = admin, .site = site, .options = options};
    struct table_list intact = {0};
    bool has_owners = false;
    if (!db_describe(site->target, &admin->arena, &planner.targets, err) ||
        !catalog_has(site->target, CONTROL_TARGET, &has_owners, err) ||
        (has_owners && !db_query(site->target, &admin->arena, &planner.owners, err,
                                 "SELECT target_owner, target_table, set_id, set_name FROM %C", "spillway_member"))) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (!note(admin, consider(&planner, &pairings[i], &intact, err), err)) {
            return false;
        }
    }
    for (size_t i = 0; i < planner.tap_count; i++) {
        warn_of_costly_cascades(&planner, planner.taps[i].table);
    }
    *planned = planner.count;
    return (planner.tap_count == 0 || note(admin, plan_target(&planner, err), err)) &&
           plan_source(&planner, &intact, err);
}
