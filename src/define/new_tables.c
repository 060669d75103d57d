#include "define/new_tables.h"

#include "base/log.h"

#define FIRST_PAUSE (2 * SECOND)
#define LONGEST_PAUSE MINUTE

static uint64_t hash_name(const char *schema, const char *name)
{
    return text_hash(name, text_hash(schema, 0));
}

static void remember(struct buffer *names, const char *schema, const char *name)
{
    uint64_t hash = hash_name(schema, name);
    buffer_add(names, &hash, sizeof hash);
}

static bool is_listed(const struct buffer *names, const struct table *table)
{
    uint64_t hash = hash_name(table->schema, table->name);
    return names->length > 0 && memmem(names->bytes, names->length, &hash, sizeof hash) != NULL;
}

static bool is_new(const struct new_tables *watch, const struct db *source, const struct table *table)
{
    return !table->is_dropped && table_filter_matches(source, table, &watch->sync->tables, &watch->sync->excluded) &&
           !is_listed(&watch->known, table) && !is_listed(&watch->failed, table);
}

/* A table that cannot be copied yet, as while MySQL is still creating it, stays new. */
struct new_tables new_tables_start(struct session *session, const struct sync_request *sync,
                                   const struct source_site *source)
{
    struct new_tables watch = {.sync = sync};
    buffer_add(&watch.shown, buffer_text(&session->shown), session->shown.length);
    for (const struct table *table = source->tables.tables; table < source->tables.tables + source->tables.count;
         table++) {
        if (is_new(&watch, source->data, table)) {
            remember(&watch.known, table->schema, table->name);
        }
    }
    return watch;
}

void new_tables_free(struct new_tables *watch)
{
    buffer_free(&watch->known);
    buffer_free(&watch->failed);
    buffer_free(&watch->shown);
}

/* Another server, such as a standby that was behind, may lack members. So only its members count as known. */
void new_tables_review(struct new_tables *watch, const struct db *control, const struct member *members, size_t count)
{
    uint64_t server = text_hash(control->fingerprint, 0);
    if (watch == NULL || watch->control_server == server) {
        return;
    }
    if (watch->control_server != 0) {
        buffer_free(&watch->known);
        for (size_t i = 0; i < count; i++) {
            remember(&watch->known, members[i].source_schema, members[i].source_name);
        }
    }
    watch->control_server = server;
}

bool new_tables_any(const struct new_tables *watch, const struct db *source, const struct schema *tables)
{
    bool any = false;
    for (size_t i = 0; watch != NULL && !any && i < tables->count; i++) {
        any = is_new(watch, source, &tables->tables[i]);
    }
    return any;
}

bool new_tables_retry_is_due(const struct new_tables *watch, const struct set *set)
{
    return watch != NULL && set->on_ddl == DDL_FOLLOW && (watch->failed.length > 0 || set->new_table_error != NULL) &&
           clock_steady() >= watch->retry_at;
}

void new_tables_forget_dropped(struct new_tables *watch, const struct schema *tables)
{
    if (watch == NULL) {
        return;
    }
    struct buffer kept = {0};
    for (const struct table *table = tables->tables; table < tables->tables + tables->count; table++) {
        if (is_listed(&watch->known, table)) {
            remember(&kept, table->schema, table->name);
        }
    }
    buffer_free(&watch->known);
    watch->known = kept;
}

static bool add_table(struct new_tables *watch, struct session *session, struct set_site *site,
                      const struct table *table, struct error *err)
{
    const struct buffer own = session->shown;
    session->shown = watch->shown;
    bool ok = auto_define_add_table(session, watch->sync, site, table, err);
    watch->shown = session->shown;
    session->shown = own;
    return ok;
}

/* The tables that one pass could not add. Only the first one's cause is recorded. */
struct failures {
    struct buffer tables;
    size_t count;
    const char *message;
    const char *hint;
};

static bool note_failure(const struct new_tables *watch, struct session *session, const struct set_site *site,
                         const struct table *table, struct failures *failures, struct error *err)
{
    if (err->kind == ERROR_RETRY || err->kind == ERROR_CANCELLED) {
        return false;
    }
    if (auto_define_met_migration(site, err)) {
        return error_set(err, ERROR_RESTART, "the source's tables have changed");
    }
    hint_fill_in(err, &session->hint_names);
    const char *message =
        arena_format(&session->arena, "the new table %s is not copied: %s", table->label, err->message);
    if (!is_listed(&watch->failed, table)) {
        log_warning("set %s: %s; %s", site->set.name, message, err->hint);
    }
    if (failures->count++ == 0) {
        failures->message = message;
        failures->hint = arena_format(&session->arena, "%s%sa running `sync` keeps trying", err->hint,
                                      err->hint[0] != '\0' ? "; " : "");
    }
    remember(&failures->tables, table->schema, table->name);
    diagnostics_free(&session->diagnostics);
    session->plan.count = 0;
    return true;
}

static bool record_failures(struct session *session, const struct set_site *site, const struct failures *failures,
                            struct error *err)
{
    const char *message = failures->count > 1 ? arena_format(&session->arena, "%s (%zu new tables are not copied)",
                                                             failures->message, failures->count)
                                              : failures->message;
    bool is_recorded =
        message == NULL ? site->set.new_table_error == NULL : text_equal(message, site->set.new_table_error);
    return is_recorded ||
           db_run(site->control, err, "%R",
                  set_new_table_error_sql(site->control, &site->set, message, failures->hint, &session->arena));
}

bool new_tables_add(struct new_tables *watch, struct session *session, struct set_site *site, struct error *err)
{
    const struct schema *tables = &site->source.tables;
    struct failures failures = {0};
    bool ok = true;
    for (size_t i = 0; ok && site->set.on_ddl == DDL_FOLLOW && i < tables->count; i++) {
        const struct table *table = &tables->tables[i];
        if (!is_new(watch, site->source.data, table) && (table->is_dropped || !is_listed(&watch->failed, table))) {
            continue;
        }
        if (add_table(watch, session, site, table, err)) {
            remember(&watch->known, table->schema, table->name);
        } else {
            ok = note_failure(watch, session, site, table, &failures, err);
        }
    }
    if (!ok || !record_failures(session, site, &failures, err)) {
        buffer_free(&failures.tables);
        return false;
    }
    buffer_free(&watch->failed);
    watch->failed = failures.tables;
    watch->backoff = failures.count > 0 ? watch->backoff : (struct backoff){0};
    watch->retry_at = clock_steady() + backoff_next(&watch->backoff, FIRST_PAUSE, LONGEST_PAUSE);
    return true;
}
