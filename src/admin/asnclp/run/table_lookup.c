#include "admin/asnclp/run/table_lookup.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/log.h"

static bool is_like(const char *pattern, const char *text)
{
    SCOPED(buffer_free) struct buffer glob = {0};
    for (const char *at = pattern != NULL ? pattern : "%"; *at != '\0'; at++) {
        bool is_escape = *at == '\\' && at[1] != '\0';
        at += is_escape;
        bool is_wild = !is_escape && (*at == '%' || *at == '_');
        buffer_add_text(&glob, !is_wild && ispunct((unsigned char)*at) ? "\\" : "");
        buffer_add_byte(&glob, !is_wild ? *at : *at == '%' ? '*' : '?');
    }
    return fnmatch(buffer_text(&glob), text, FNM_CASEFOLD) == 0;
}

static bool has_owners(struct runner *runner, const struct db *db, const struct table_name *given)
{
    const struct dialect *dialect = &db->driver->dialect;
    bool has_owner = given->owner_pattern != NULL ||
                     (given->owner.text != NULL && !script_name_matches(given->owner, dialect->default_schema));
    if (has_owner && !dialect->has_schemas && !runner->has_noted_owners) {
        runner->has_noted_owners = true;
        log_notice("%s, line %d: the owners of tables are ignored where there are no schemas, as at %s",
                   runner->script->path, runner->task->line, db->label);
    }
    return dialect->has_schemas;
}

bool table_lookup_matches(struct runner *runner, const struct db *db, const struct table_name *given,
                          const char *schema, const char *name)
{
    bool counts_owner = has_owners(runner, db, given);
    if (given->name.text == NULL) {
        return (!counts_owner || is_like(given->owner_pattern, schema)) && is_like(given->name_pattern, name);
    }
    struct script_name owner =
        given->owner.text != NULL ? given->owner : (struct script_name){db->driver->dialect.default_schema, true};
    return (!counts_owner || script_name_matches(owner, schema)) &&
           (script_name_matches(given->name, name) || name_compare(db->name_case, given->name.text, name) == 0);
}

const struct table *table_lookup_one(struct runner *runner, const struct db *db, const struct schema *tables,
                                     const struct table_name *given)
{
    const struct table *found = NULL;
    const char *folded = script_name_folded(given->name, &runner->session->arena);
    const char *owner = given->owner.text != NULL && has_owners(runner, db, given)
                            ? script_name_folded(given->owner, &runner->session->arena)
                            : db->driver->dialect.default_schema;
    size_t start = name_index_start(&tables->index, owner, folded);
    size_t count = 0;
    /* The search starts at the likeliest table, and goes round. */
    for (size_t i = 0; i < tables->count; i++) {
        const struct table *table = &tables->tables[(start + i) % tables->count];
        if (table_lookup_matches(runner, db, given, table->schema, table->name)) {
            if (text_equal(table->name, folded)) {
                return table;
            }
            found = table;
            count++;
        }
    }
    return count == 1 ? found : NULL;
}

static bool find_matches(struct runner *runner, const struct source_site *site, const struct table_name *given,
                         struct table_list *tables, struct error *err)
{
    const struct text_list none = {0};
    size_t earlier = tables->count;
    for (size_t i = 0; i < site->tables.count; i++) {
        const struct table *table = &site->tables.tables[i];
        if (table_lookup_matches(runner, site->data, given, table->schema, table->name) &&
            table_filter_matches(site->data, table, &none, &none)) {
            *ARENA_PUSH(&runner->session->arena, tables->items, tables->count) = table;
        }
    }
    if (tables->count == earlier) {
        error_set(err, ERROR_STOP, "%s has no ordinary table that matches", site->data->label);
        return error_hint(err, "in a pattern, %% is any text and _ any character; a view must be named");
    }
    return true;
}

bool table_lookup_all(struct runner *runner, const struct source_site *site, const struct table_name *given,
                      struct table_list *tables, struct error *err)
{
    struct arena *arena = &runner->session->arena;
    if (!runner_require_unplanned(runner, site->data->url, given->name, err)) {
        return false;
    }
    if (given->name.text == NULL) {
        return find_matches(runner, site, given, tables, err);
    }
    const struct table *table = table_lookup_one(runner, site->data, &site->tables, given);
    const char *name = table != NULL ? arena_format(arena, "%s.%s", table->schema, table->name)
                       : given->owner.text != NULL && site->data->driver->dialect.has_schemas
                           ? arena_format(arena, "%s.%s", script_name_folded(given->owner, arena),
                                          script_name_folded(given->name, arena))
                           : script_name_folded(given->name, arena);
    if (!table_filter_find(site, name, &table, err)) {
        return false;
    }
    *ARENA_PUSH(arena, tables->items, tables->count) = table;
    return true;
}

struct pairing table_lookup_target(struct runner *runner, const struct set_site *site, const struct schema *targets,
                                   const struct table *source, const struct table_name *given)
{
    struct arena *arena = &runner->session->arena;
    if (given->name.text == NULL) {
        return pairing_default(site->source.data, site->target, source, &(struct text_list){0}, arena);
    }
    const struct table *table = table_lookup_one(runner, site->target, targets, given);
    if (table != NULL) {
        return (struct pairing){source, table->schema, table->name};
    }
    return (struct pairing){source,
                            has_owners(runner, site->target, given) && given->owner.text != NULL
                                ? script_name_folded(given->owner, arena)
                                : site->target->driver->dialect.default_schema,
                            script_name_folded(given->name, arena)};
}
