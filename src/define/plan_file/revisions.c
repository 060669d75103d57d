#include "define/plan_file/revisions.h"

#include "catalog/tables.h"

/* Parts of one server count together, since a plan for one part is made from what both hold. */
static bool is_changed_by(const struct plan *plan, const struct db *db)
{
    for (const struct step *step = plan->steps; db != NULL && step < plan->steps + plan->count; step++) {
        if (step->db != NULL && (db_same(step->db, db) || text_equal(step->db->label, db->label))) {
            return true;
        }
    }
    return false;
}

static bool drops_identity(const struct plan *plan, const struct db *db)
{
    SCOPED(arena_free) struct arena arena = {0};
    bool drops = false;
    for (const struct step *step = plan->steps; !drops && step < plan->steps + plan->count; step++) {
        drops = step->db != NULL && db_same(step->db, db) && catalog_drops_identity(db, step->text, &arena);
    }
    return drops;
}

static bool find_or_read(struct revisions *revisions, struct db *db, struct seen_revision **seen, struct error *err)
{
    struct arena *arena = &revisions->arena;
    for (size_t i = 0; i < revisions->count; i++) {
        *seen = &revisions->items[i];
        if (text_equal((*seen)->fingerprint, db->fingerprint) && text_equal((*seen)->schema, db->control_schema)) {
            return true;
        }
    }
    *seen = ARENA_PUSH(arena, revisions->items, revisions->count);
    **seen = (struct seen_revision){arena_text(arena, db->fingerprint), arena_text(arena, db->control_schema),
                                    .allowed = {0, catalog_new_generation(), catalog_new_generation()}};
    return catalog_read_identity(db, arena, &(*seen)->identity, err) &&
           ((*seen)->identity == NULL || catalog_read_revision(db, &(*seen)->allowed.seen, err));
}

bool revisions_read(struct revisions *revisions, struct db *db, struct error *err)
{
    struct seen_revision *seen = NULL;
    return find_or_read(revisions, db, &seen, err);
}

/* No SQL that raises an error is common to all engines, so a guard breaks the column's NOT NULL. */
static const char *guard_sql(const struct db *db, const char *identity, const struct plan_revisions *allowed,
                             const char *new_revision, struct arena *arena)
{
    return sql_format(db, arena,
                      "UPDATE %C SET definition_revision = CASE\n    WHEN server_id = %S AND definition_revision = %l\n"
                      "    OR definition_revision IN (%l, %l) THEN %R END",
                      "spillway_identity", identity, allowed->seen, allowed->started, allowed->finished, new_revision);
}

static const char *make_guard(struct revisions *revisions, struct seen_revision *seen, const struct db *db,
                              const char *identity)
{
    struct arena *arena = &revisions->arena;
    const struct plan_revisions *allowed = &seen->allowed;
    seen->is_guarded = true;
    seen->check = seen->identity != NULL ? guard_sql(db, identity, allowed, "definition_revision", arena) : NULL;
    seen->closing = sql_format(db, arena, "UPDATE %C SET definition_revision = %l WHERE definition_revision = %l",
                               "spillway_identity", allowed->finished, allowed->started);
    return guard_sql(db, identity, allowed, text_of_integer(allowed->started).text, arena);
}

bool revisions_guard_new(struct revisions *revisions, struct db *db, const char *identity, struct plan *plan,
                         struct error *err)
{
    struct seen_revision *seen = NULL;
    if (!find_or_read(revisions, db, &seen, err)) {
        return false;
    }
    if (seen->identity == NULL && !seen->is_guarded) {
        plan_sql(plan, db, "%R", make_guard(revisions, seen, db, identity));
    }
    return true;
}

bool revisions_guard(struct revisions *revisions, struct connections connections, const struct plan *plan,
                     const struct plan_recorder *recorder, struct error *err)
{
    for (size_t i = 0; i < connections.count; i++) {
        struct db *db = connections.items[i];
        struct seen_revision *seen = NULL;
        if (!is_changed_by(plan, db)) {
            continue;
        }
        if (!find_or_read(revisions, db, &seen, err) ||
            (seen->identity != NULL && !seen->is_guarded &&
             !plan_file_add_statement(recorder, db, GUARD_COMMENT, make_guard(revisions, seen, db, seen->identity),
                                      err))) {
            return false;
        }
        seen->closing = drops_identity(plan, db) ? NULL : seen->closing;
    }
    return true;
}

void revisions_close(struct revisions *revisions, struct plan_file *plan_file)
{
    for (size_t i = 0; i < plan_file->server_count; i++) {
        struct plan_file_server *server = &plan_file->servers[i];
        for (size_t j = 0; j < revisions->count; j++) {
            const struct seen_revision *seen = &revisions->items[j];
            if (!seen->is_guarded || !text_equal(seen->fingerprint, server->fingerprint)) {
                continue;
            }
            if (text_equal(seen->schema, server->schema)) {
                server->revisions = seen->allowed;
                server->check = seen->check != NULL ? arena_text(&plan_file->arena, seen->check) : NULL;
            }
            if (seen->closing != NULL) {
                plan_file_add(plan_file, ENTRY_SQL, i, arena_text(&plan_file->arena, seen->closing), 0);
            }
        }
    }
    arena_free(&revisions->arena);
    *revisions = (struct revisions){0};
}

static bool is_repeated(struct connections connections, size_t index)
{
    const struct db *db = connections.items[index];
    for (size_t i = 0; i < index; i++) {
        const struct db *earlier = connections.items[i];
        if (earlier != NULL && db_same(earlier, db) && text_equal(earlier->control_schema, db->control_schema)) {
            return true;
        }
    }
    return false;
}

static bool renew_all(struct connections connections, const struct plan *plan, bool has_run, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < connections.count; i++) {
        struct db *db = connections.items[i];
        ok = !is_changed_by(plan, db) || is_repeated(connections, i) || (has_run && drops_identity(plan, db)) ||
             catalog_renew_revision(db, err);
    }
    return ok;
}

bool revisions_run_plan(struct connections connections, const struct plan *plan, struct error *err)
{
    return renew_all(connections, plan, false, err) && plan_run(plan, err) && renew_all(connections, plan, true, err);
}
