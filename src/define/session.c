#include "define/session.h"

#include "base/log.h"

#include "define/plan_file/print.h"
#include "define/plan_file/save.h"

void session_init_like(struct session *session, const struct servers *servers, const char *capture_schema)
{
    *session = (struct session){.capture_schema = capture_schema};
    for (size_t i = 0; i < servers->count; i++) {
        *ARENA_PUSH(&session->servers.arena, session->servers.entries, session->servers.count) = servers->entries[i];
    }
}

void session_inherit(struct session *session, struct session *other)
{
    const struct hint_names *names = &other->hint_names;
    struct arena *arena = &session->arena;
    session->hint_names = (struct hint_names){arena_text(arena, names->set), arena_text(arena, names->source),
                                              arena_text(arena, names->target)};
    session->servers = other->servers;
    other->servers = (struct servers){0};
}

void session_adopt(struct session *session, struct db *db)
{
    *ARENA_PUSH(&session->arena, session->connections, session->connection_count) = db;
}

void session_release(struct session *session, const struct db *db)
{
    for (size_t i = 0; i < session->connection_count; i++) {
        if (db != NULL && session->connections[i] == db) {
            db_remember(session->connections[i], false);
            session->connections[i] = NULL;
        }
    }
}

bool session_begin_reading(struct session *session, struct db *db, struct error *err)
{
    return catalog_require_format(db, err) &&
           (session_runs_plans(session) || revisions_read(&session->revisions, db, err));
}

bool session_open_in_schema(struct session *session, const char *argument, const char *schema, enum db_access access,
                            struct db **db, struct error *err)
{
    const char *identity = NULL;
    const char *url = NULL;
    if (!servers_resolve(&session->servers, argument, &url, err) || !db_open(url, schema, DB_DATA, access, db, err)) {
        return false;
    }
    session_adopt(session, *db);
    db_remember(*db, true);
    if (!session_begin_reading(session, *db, err) || !catalog_read_identity(*db, &session->arena, &identity, err)) {
        return false;
    }
    if (identity != NULL) {
        servers_remember(&session->servers, *db, identity);
    }
    return true;
}

bool session_open(struct session *session, const char *argument, enum db_access access, struct db **db,
                  struct error *err)
{
    bool ok = session_open_in_schema(session, argument, DEFAULT_CONTROL_SCHEMA, access, db, err);
    if (ok) {
        session->hint_names.target = arena_text(&session->arena, shell_word((*db)->label).text);
    }
    return ok;
}

bool session_open_server(struct session *session, struct db *control, const char *name, const char *schema,
                         struct db **db, struct error *err)
{
    const char *identity = NULL;
    *db = NULL;
    bool ok = server_open(&session->servers, control, name, schema, db, &identity, err);
    session_adopt(session, *db);
    return ok && (session_runs_plans(session) || revisions_read(&session->revisions, *db, err));
}

const char *session_planned_identity(const struct session *session, const struct db *db)
{
    for (size_t i = 0; i < session->identity_count; i++) {
        if (text_equal(session->identities[i].fingerprint, db->fingerprint) &&
            text_equal(session->identities[i].schema, db->control_schema)) {
            return session->identities[i].identity;
        }
    }
    return NULL;
}

static const char *planned_identity(const void *session, const struct db *db)
{
    return session_planned_identity(session, db);
}

bool session_plan_identity(struct session *session, struct db *db, const char *proposed, const char **identity,
                           struct error *err)
{
    const char *planned = session_planned_identity(session, db);
    if (planned != NULL) {
        *identity = planned;
        return true;
    }
    if (!catalog_read_identity(db, &session->arena, identity, err)) {
        return false;
    }
    if (*identity == NULL) {
        *identity = proposed != NULL ? proposed : arena_text(&session->arena, text_random(32).text);
        servers_remember(&session->servers, db, *identity);
    }
    *ARENA_PUSH(&session->arena, session->identities, session->identity_count) = (struct planned_identity){
        arena_text(&session->arena, db->fingerprint), arena_text(&session->arena, db->control_schema), *identity};
    return catalog_plan_identity(db, *identity, &session->plan, err) &&
           (session_runs_plans(session) ||
            revisions_guard_new(&session->revisions, db, *identity, &session->plan, err));
}

/* Swapped arguments must not overwrite a database file. */
static bool check_save_path(const struct session *session, struct error *err)
{
    char *path = session->save_path != NULL ? realpath(session->save_path, NULL) : NULL;
    bool is_database = false;
    for (size_t i = 0; i < session->connection_count; i++) {
        is_database |= session->connections[i] != NULL && text_equal(path, session->connections[i]->location);
    }
    free(path);
    if (is_database) {
        error_set(err, ERROR_USAGE, "--save-sql names the database %s", session->save_path);
        return error_hint(err, "give it a file of its own");
    }
    return true;
}

static bool mark_shown(struct session *session, const struct diagnostic *diagnostic)
{
    uint64_t hash = text_hash(diagnostic->message, 0);
    if (memmem(buffer_text(&session->shown), session->shown.length, &hash, sizeof hash) != NULL) {
        return false;
    }
    buffer_add(&session->shown, &hash, sizeof hash);
    return true;
}

static bool changes_a_database(const struct plan *plan)
{
    bool changes = false;
    for (size_t i = 0; i < plan->count; i++) {
        changes |= plan->steps[i].db != NULL;
    }
    return changes;
}

bool session_execute(struct session *session, struct error *err)
{
    if (!diagnostics_require_none(&session->diagnostics, err)) {
        return false;
    }
    if (session->needs_locks && changes_a_database(&session->plan)) {
        return error_set(err, ERROR_RESTART, "the databases are not locked yet");
    }
    for (size_t i = 0; i < session->diagnostics.count; i++) {
        const struct diagnostic *diagnostic = &session->diagnostics.items[i];
        if (mark_shown(session, diagnostic)) {
            (diagnostic->level == DIAGNOSTIC_WARNING ? log_warning : log_notice)(
                "%s%s%s", diagnostic->message, diagnostic->fix[0] != '\0' ? "\n  fix: " : "", diagnostic->fix);
        }
    }
    diagnostics_free(&session->diagnostics);
    bool ok = false;
    const struct connections revised = {session->connections,
                                        session->keeps_definitions ? 0 : session->connection_count};
    if (session_runs_plans(session)) {
        /* A plan may drop control tables, by any of the connections to their database. */
        for (size_t i = 0; session->plan.count > 0 && i < session->connection_count; i++) {
            if (session->connections[i] != NULL) {
                db_remember(session->connections[i], false);
            }
        }
        ok = revisions_run_plan(revised, &session->plan, err);
        session->plan.ended_log_count = 0;
    } else {
        const struct plan_recorder recorder = {&session->deferred, planned_identity, session};
        ok = check_save_path(session, err) &&
             revisions_guard(&session->revisions, revised, &session->plan, &recorder, err) &&
             plan_file_add_plan(&recorder, &session->plan, err);
        session->has_deferred = true;
        session->plan.follows_deferred = session->pending_catalog != NULL;
    }
    session->step_count += session->plan.count;
    session->plan.count = 0;
    return ok;
}

const struct plan_file *session_close_plan_file(struct session *session)
{
    revisions_close(&session->revisions, &session->deferred);
    return &session->deferred;
}

void session_disconnect(struct session *session)
{
    for (size_t i = 0; i < session->connection_count; i++) {
        db_close(session->connections[i]);
    }
    session->connection_count = 0;
}

void session_reset(struct session *session)
{
    session_disconnect(session);
    session->identity_count = 0;
    plan_free(&session->plan);
    diagnostics_free(&session->diagnostics);
}

bool session_finish(struct session *session, bool ok, struct error *err)
{
    const struct plan_file *plan_file = session_close_plan_file(session);
    if (ok && session->dry_run && plan_file->count > 0) {
        plan_file_print(plan_file, NULL, stdout);
    }
    ok = ok &&
         (!session->has_deferred || session->save_path == NULL || plan_file_save(plan_file, session->save_path, err));
    if (!ok) {
        hint_fill_in(err, &session->hint_names);
    }
    plan_file_free(&session->deferred);
    buffer_free(&session->shown);
    session_reset(session);
    arena_free(&session->arena);
    servers_free(&session->servers);
    return ok;
}

bool session_check_name(const char *what, const char *name, struct error *err)
{
    enum {
        LONGEST = 128
    };
    size_t length = strlen(name);
    if (length > LONGEST) {
        error_set(err, ERROR_USAGE, "the name of the %s has %zu bytes, and may have %d", what, length, LONGEST);
        return error_hint(err, "choose a shorter one");
    }
    bool is_plain = text_is_utf8(name, length);
    for (size_t i = 0; i < length; i++) {
        is_plain &= (unsigned char)name[i] >= ' ';
    }
    if (!is_plain) {
        error_set(err, ERROR_USAGE, "the name of the %s has a control character, or is not UTF-8", what);
        return error_hint(err, "type it again; a carriage return comes from a file with Windows line ends");
    }
    return true;
}

bool session_require_distinct(const struct db *source, const struct db *target, struct error *err)
{
    const char *const *side_files = source->driver->side_files;
    for (size_t i = 0; side_files != NULL && side_files[i] != NULL && text_starts_with(target->label, source->label);
         i++) {
        if (text_starts_with(target->label + strlen(source->label), side_files[i])) {
            error_set(err, ERROR_STOP, "%s is the name of a file that belongs to the source", target->label);
            return error_hint(err, "give the target another name");
        }
    }
    if (db_same(source, target)) {
        error_set(err, ERROR_STOP, "the source and the target are the same database, %s", source->label);
        return error_hint(err, "give another database as the target; it may be on the same server");
    }
    return true;
}
