#include "define/table_filter.h"

#include <fnmatch.h>

/* Why the table cannot be replicated, or NULL. */
static const char *unsupported_reason(const struct table *table)
{
    switch (table->kind) {
    case TABLE_VIEW:
        return "a view";
    case TABLE_VIRTUAL:
        return "a virtual, foreign or system-versioned table";
    case TABLE_UNLOGGED:
        return "unlogged, in whole or in part";
    case TABLE_PARTITION:
        return "a partition, whose rows are replicated with its parent";
    case TABLE_INTERNAL:
        return "internal to the engine or an extension";
    default:
        return table_name_is_ours(table->name)                         ? "named like Spillway's own tables"
               : table->column_count == 0 && table->unreadable == NULL ? "without columns"
                                                                       : NULL;
    }
}

/* Such a table can still be a source, if it is requested by name. */
static bool lacks_only_a_log(const struct table *table)
{
    return (table->kind == TABLE_VIEW || table->kind == TABLE_VIRTUAL || table->kind == TABLE_UNLOGGED) &&
           table->column_count > 0 && !table_name_is_ours(table->name);
}

static bool is_skipped_silently(const struct table *table)
{
    return table->kind == TABLE_PARTITION || table->kind == TABLE_INTERNAL || catalog_declares(table->name);
}

bool table_name_matches(const struct db *db, const char *given, const char *schema, const char *name)
{
    size_t length = strlen(schema);
    return (text_equal(schema, db->driver->dialect.default_schema) && name_compare(db->name_case, given, name) == 0) ||
           (strncmp(given, schema, length) == 0 && given[length] == '.' &&
            name_compare(db->name_case, given + length + 1, name) == 0);
}

bool table_pattern_matches(const struct db *db, const char *pattern, const char *schema, const char *name,
                           struct arena *arena)
{
    int flags = db->name_case != CASE_MATTERS ? FNM_CASEFOLD : 0;
    return table_name_matches(db, pattern, schema, name) || fnmatch(pattern, name, flags) == 0 ||
           (strchr(pattern, '.') != NULL && fnmatch(pattern, arena_format(arena, "%s.%s", schema, name), flags) == 0);
}

static bool matches_any(const struct db *db, const struct text_list *patterns, const struct table *table, bool *used,
                        struct arena *arena)
{
    bool any = false;
    for (size_t i = 0; i < patterns->count; i++) {
        if (table_pattern_matches(db, patterns->items[i], table->schema, table->name, arena)) {
            used[i] = true;
            any = true;
        }
    }
    return any;
}

bool table_filter_names(const struct db *db, const struct text_list *names, const struct table *table)
{
    bool named = false;
    for (size_t i = 0; i < names->count; i++) {
        named |= table_name_matches(db, names->items[i], table->schema, table->name);
    }
    return named;
}

static bool fail_to_find(const struct source_site *site, const char *name, struct error *err)
{
    error_set(err, ERROR_STOP, "%s has no table that matches \"%s\"", site->data->label, name);
    for (const struct table *table = site->tables.tables;
         table != NULL && table < site->tables.tables + site->tables.count; table++) {
        if (unsupported_reason(table) == NULL &&
            (text_resembles(name, table->label) || text_resembles(name, table->name))) {
            return error_hint(err, "did you mean %s?", table->label);
        }
    }
    return error_hint(err, "give NAME or SCHEMA.NAME, spelled as the database spells it");
}

bool table_filter_select(struct session *session, const struct source_site *site, const struct text_list *wanted,
                         const struct text_list *excluded, struct diagnostics *notices, struct table_list *tables,
                         struct error *err)
{
    struct arena *arena = &session->arena;
    bool *used = ARENA_NEW(arena, bool, wanted->count + excluded->count);
    const struct table *refused = NULL;
    *tables = (struct table_list){0};
    for (size_t i = 0; i < site->tables.count; i++) {
        const struct table *table = &site->tables.tables[i];
        bool chosen = matches_any(site->data, wanted, table, used, arena) || wanted->count == 0;
        if (matches_any(site->data, excluded, table, used + wanted->count, arena) || !chosen) {
            continue;
        }
        if (unsupported_reason(table) == NULL ||
            (lacks_only_a_log(table) && table_filter_names(site->data, wanted, table))) {
            *ARENA_PUSH(arena, tables->items, tables->count) = table;
            continue;
        }
        refused = wanted->count > 0 ? table : NULL;
        if (!is_skipped_silently(table)) {
            diagnostics_add(notices, DIAGNOSTIC_NOTICE, "passing over %s, which is %s%s", table->label,
                            unsupported_reason(table),
                            lacks_only_a_log(table) ? "; it is taken if --table names it" : "");
        }
    }
    for (size_t i = 0; i < wanted->count; i++) {
        if (!used[i]) {
            return fail_to_find(site, wanted->items[i], err);
        }
    }
    for (size_t i = 0; i < excluded->count; i++) {
        if (!used[wanted->count + i]) {
            diagnostics_add(&session->diagnostics, DIAGNOSTIC_WARNING, "--exclude %s matches no table",
                            excluded->items[i]);
        }
    }
    if (tables->count == 0) {
        error_set(err, ERROR_STOP, "there is no table to replicate in %s%s", site->data->label,
                  refused != NULL ? arena_format(arena, ": %s is %s", refused->label, unsupported_reason(refused))
                                  : "");
        return error_hint(
            err, "check that this is the database you meant, and that --table and --exclude leave an ordinary table");
    }
    return true;
}

bool table_filter_matches(const struct db *db, const struct table *table, const struct text_list *wanted,
                          const struct text_list *excluded)
{
    SCOPED(arena_free) struct arena arena = {0};
    bool *used = ARENA_NEW(&arena, bool, wanted->count + excluded->count);
    return unsupported_reason(table) == NULL && (wanted->count == 0 || matches_any(db, wanted, table, used, &arena)) &&
           !matches_any(db, excluded, table, used, &arena);
}

bool table_filter_find(const struct source_site *site, const char *name, const struct table **table, struct error *err)
{
    for (size_t i = 0; i < site->tables.count; i++) {
        *table = &site->tables.tables[i];
        if (!table_name_matches(site->data, name, (*table)->schema, (*table)->name)) {
            continue;
        }
        if (unsupported_reason(*table) != NULL && !lacks_only_a_log(*table)) {
            error_set(err, ERROR_STOP, "%s cannot be replicated, since it is %s", (*table)->label,
                      unsupported_reason(*table));
            return error_hint(err, "name an ordinary table or a view");
        }
        return true;
    }
    return fail_to_find(site, name, err);
}

bool pairing_leads_to(const struct pairing *pairing, const struct db *target, const char *schema, const char *name)
{
    return text_equal(schema, pairing->schema) && name_compare(target->name_case, name, pairing->name) == 0;
}

/* If the target has no schemas, a mapped schema becomes a prefix of the table's name. */
struct pairing pairing_default(const struct db *source, const struct db *target, const struct table *table,
                               const struct text_list *renames, struct arena *arena)
{
    const struct dialect *dialect = &target->driver->dialect;
    bool in_default = text_equal(table->schema, source->driver->dialect.default_schema);
    struct pairing pairing = {table, in_default || !dialect->has_schemas ? dialect->default_schema : table->schema,
                              table->name};
    size_t length = strlen(table->schema);
    for (size_t i = 0; i < renames->count; i++) {
        if (strncmp(renames->items[i], table->schema, length) != 0 || renames->items[i][length] != '=') {
            continue;
        }
        const char *to = renames->items[i] + length + 1;
        if (dialect->has_schemas) {
            pairing.schema = to;
        } else if (!text_equal(to, dialect->default_schema)) {
            pairing.name = arena_format(arena, "%s_%s", to, table->name);
        }
    }
    return pairing;
}

struct pairing pairing_named(const struct db *target, const struct table *table, const char *as, struct arena *arena)
{
    const char *dot = target->driver->dialect.has_schemas ? strchr(as, '.') : NULL;
    if (dot == NULL) {
        return (struct pairing){table, target->driver->dialect.default_schema, as};
    }
    return (struct pairing){table, arena_copy(arena, as, (size_t)(dot - as)), dot + 1};
}
