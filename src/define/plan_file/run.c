#include "define/plan_file/run.h"

#include "base/log.h"
#include "catalog/tables.h"

struct runner {
    const struct plan_file *plan_file;
    struct db **connections; /* one for each server; NULL where nothing is left to do */
};

static bool fail_for_identity(const struct plan_file_server *server, struct error *err)
{
    if (text_equal(server->before, NO_IDENTITY)) {
        error_set(err, ERROR_STOP, "%s has been set up by another plan or command since this plan was saved",
                  server->label);
        return error_hint(err, "save the plan again; or, if that is the wrong database, give --server %s=URL",
                          server->name);
    }
    error_set(err, ERROR_STOP, "%s is not the database that this plan was saved for, or Spillway was removed from it",
              server->label);
    return error_hint(err, "give the right one with --server %s=URL, or save the plan again", server->name);
}

/* The plan's own guard would fail too, but perhaps only after other servers have been changed. */
static bool check_revision(const struct plan_file_server *server, struct db *db, struct error *err)
{
    const struct plan_revisions *allowed = &server->revisions;
    int64_t revision = 0;
    if (allowed->started == 0) {
        return true;
    }
    if (!catalog_read_revision(db, &revision, err)) {
        return false;
    }
    if (revision != allowed->seen && revision != allowed->started && revision != allowed->finished) {
        error_set(err, ERROR_STOP, "the definitions at %s have changed since this plan was saved", server->label);
        return error_hint(err, "nothing was run: save the plan again, from the databases as they are now");
    }
    return true;
}

static bool open_server(const struct plan_file *plan_file, const struct plan_file_server *server, struct db **db,
                        struct error *err)
{
    const char *identity = NULL;
    bool is_older = false;
    if (!db_open(server->url, server->schema, server->part, server->creation != NULL ? DB_DEFERRED : DB_EXISTING, db,
                 err)) {
        struct error cause = *err;
        return error_hint(err, "%s%sif the server is elsewhere, give --server %s=URL", cause.hint,
                          cause.hint[0] != '\0' ? "; " : "", server->name);
    }
    if (server->before == NULL) {
        return true;
    }
    if (!(plan_file->has_format_1 ? catalog_peek_identity(*db, &(*db)->arena, &identity, &is_older, err)
                                  : catalog_read_identity(*db, &(*db)->arena, &identity, err))) {
        return false;
    }
    identity = identity != NULL ? identity : NO_IDENTITY;
    if (!text_equal(identity, server->before) && !text_equal(identity, server->after)) {
        return fail_for_identity(server, err);
    }
    if (!text_equal(identity, NO_IDENTITY)) {
        return check_revision(server, *db, err);
    }
    if (!text_equal(identity, server->before)) {
        log_notice("Spillway is gone from %s already, so its part is passed over", (*db)->location);
        db_close(*db);
        *db = NULL;
    }
    return true;
}

static bool require_distinct(const struct runner *runner, size_t server, struct error *err)
{
    struct db *const *dbs = runner->connections;
    for (size_t i = 0; dbs[server] != NULL && i < server; i++) {
        if (dbs[i] != NULL && db_same(dbs[i], dbs[server])) {
            error_set(err, ERROR_STOP, "%s is the same database as server %s", dbs[server]->label,
                      runner->plan_file->servers[i].name);
            return error_hint(err, "give each server its own with --server NAME=URL");
        }
    }
    return true;
}

static bool open_servers(struct runner *runner, struct error *err)
{
    const struct plan_file *plan_file = runner->plan_file;
    for (size_t i = 0; i < plan_file->server_count; i++) {
        if (!open_server(plan_file, &plan_file->servers[i], &runner->connections[i], err) ||
            !require_distinct(runner, i, err)) {
            plan_file_locate_error(plan_file, &plan_file->servers[i], plan_file->servers[i].line, err);
            return false;
        }
    }
    return true;
}

static bool run_statement(const struct runner *runner, const struct plan_file_entry *entry, struct error *err)
{
    struct db *db = runner->connections[entry->server];
    if (runner->plan_file->has_format_1 && !catalog_drop_additions(db, entry->text, err)) {
        return false;
    }
    if (db_run(db, err, "%R", entry->text)) {
        return true;
    }
    if (!plan_added_a_column_again(db, entry->text, err)) {
        return false;
    }
    log_notice("%s, line %d is passed over: %s", runner->plan_file->path, entry->line, err->message);
    return true;
}

static bool run_entry(const struct runner *runner, const struct plan_file_entry *entry, struct error *err)
{
    struct db *db = runner->connections[entry->server];
    if (db == NULL) {
        return true;
    }
    switch (entry->action) {
    case ENTRY_BEGIN:
        return db_begin(db, DB_DEFINE, err);
    case ENTRY_DELETE_FILE:
        return plan_delete_file(db, entry->text, err);
    case ENTRY_SQL:
        /* A missing database is created by its first transaction. */
        return (db->creation == NULL || (db_begin(db, DB_DEFINE, err) && db_end(db, true, err))) &&
               run_statement(runner, entry, err);
    default:
        return true;
    }
}

static bool is_commit(const struct plan_file_entry *entry)
{
    return entry->action == ENTRY_COMMIT || entry->action == ENTRY_COMMIT_WITH_NEXT;
}

/* Whether the transaction at `next` commits together with those between `start` and `next`. */
static bool joins(const struct plan_file *plan_file, size_t start, size_t next)
{
    const struct plan_file_entry *entries = plan_file->entries;
    bool joined = next < plan_file->count && entries[next - 1].action == ENTRY_COMMIT_WITH_NEXT &&
                  entries[next].action == ENTRY_BEGIN;
    for (size_t i = start; joined && i < next; i++) {
        joined = entries[i].server != entries[next].server;
    }
    return joined;
}

/* A unit succeeds or is tried again as a whole: transactions that commit together, or an entry outside them. */
static size_t unit_end(const struct plan_file *plan_file, size_t start)
{
    size_t end = start + 1;
    while (plan_file->entries[start].action == ENTRY_BEGIN &&
           (!is_commit(&plan_file->entries[end - 1]) || joins(plan_file, start, end))) {
        end++;
    }
    return end;
}

static bool try_unit(const struct runner *runner, size_t start, size_t end, struct error *err)
{
    const struct plan_file *plan_file = runner->plan_file;
    const struct plan_file_entry *failed = NULL;
    for (size_t i = start; failed == NULL && i < end; i++) {
        failed = run_entry(runner, &plan_file->entries[i], err) ? NULL : &plan_file->entries[i];
    }
    for (const struct plan_file_entry *entry = plan_file->entries + start; entry < plan_file->entries + end; entry++) {
        struct db *db = runner->connections[entry->server];
        if (is_commit(entry) && db != NULL && !db_end(db, failed == NULL, err) && failed == NULL) {
            failed = entry;
        }
    }
    if (failed != NULL) {
        plan_file_locate_error(plan_file, &plan_file->servers[failed->server], failed->line, err);
    }
    return failed == NULL;
}

/* Replaces the driver's hint, which is meant for replicated rows. */
static bool set_hint(const struct plan_file_entry *first, struct error *err)
{
    return error_hint(err, "%s, then run the file again; everything above line %d is done, and can be repeated",
                      err->kind == ERROR_RETRY           ? "see that the server is running and not busy"
                      : err->cause == CAUSE_NO_PRIVILEGE ? "grant that privilege, or name another user with --server"
                                                         : "correct the statement or the database",
                      first->line);
}

static bool run_units(const struct runner *runner, struct error *err)
{
    for (size_t start = 0, end = 0; start < runner->plan_file->count; start = end) {
        end = unit_end(runner->plan_file, start);
        for (struct lock_wait wait = {0}; !try_unit(runner, start, end, err);) {
            if (!plan_may_retry(&wait, err)) {
                return set_hint(&runner->plan_file->entries[start], err);
            }
        }
    }
    return true;
}

/* A format 1 plan has no revision guard, but newer plans must notice that it has run. */
static bool prepare_for_format_1(const struct runner *runner, struct error *err)
{
    const struct plan_file *plan_file = runner->plan_file;
    bool ok = true;
    for (size_t i = 0; ok && plan_file->has_format_1 && i < plan_file->server_count; i++) {
        ok = runner->connections[i] == NULL || catalog_renew_revision(runner->connections[i], err);
    }
    return ok;
}

bool plan_file_run(const struct plan_file *plan_file, bool dry_run, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct runner runner = {plan_file, ARENA_NEW(&arena, struct db *, plan_file->server_count)};
    bool ok =
        open_servers(&runner, err) && (dry_run || (prepare_for_format_1(&runner, err) && run_units(&runner, err)));
    for (size_t i = 0; i < plan_file->server_count; i++) {
        db_close(runner.connections[i]);
    }
    return ok;
}
