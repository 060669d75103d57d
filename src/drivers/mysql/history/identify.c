#include "drivers/mysql/history/identify.h"

#include "drivers/mysql/history/history_store.h"
#include "drivers/mysql/history/history_update.h"
#include "drivers/mysql/history/initial_value.h"
#include "drivers/mysql/history/reconcile.h"

enum {
    MOST_DESCRIPTIONS = 20
};

static bool agrees(const struct schema_history *history, const struct schema *tables)
{
    bool same = true;
    for (size_t i = 0; same && i < history->count; i++) {
        const struct schema_version *head = table_history_head(&history->tables[i]);
        same = head->name == NULL || schema_version_describes(head, reconcile_find_table(tables, head->name));
    }
    return same;
}

static bool find_new_tables(struct db *db, const struct schema_history *history, const struct schema *tables,
                            bool *found, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    bool *is_watched = NULL;
    bool ok = history_find_watched(db, &(struct history_request){0}, tables, &arena, &is_watched, err);
    for (size_t i = 0; ok && !*found && i < tables->count; i++) {
        *found = is_watched[i] && schema_history_find(history, tables->tables[i].name) == NULL;
    }
    *found = *found && history_store_is_writable(db);
    return ok;
}

/*
 * Some users of a description need no log, and may have no right to read it. For them, a table that has changed stays
 * without an identity.
 */
static bool catch_up(struct db *db, struct schema_history *history, struct schema *tables, bool may_write,
                     struct arena *arena, struct error *err)
{
    for (int count = 0; count < MOST_DESCRIPTIONS; count++) {
        if (!history_update(db, &(struct history_request){.may_write = may_write}, history, err)) {
            return err->kind == ERROR_STOP && history_store_load(db, true, history, err);
        }
        if (!agrees(history, tables) && !db_describe(db, arena, tables, err)) {
            return false;
        }
        if (agrees(history, tables)) {
            return true;
        }
    }
    return error_set(err, ERROR_RETRY, "the tables of %s keep changing", db->label);
}

/* A table with no history gets the identities with which its history would start. */
static void identify(const struct schema_history *history, struct table *table, struct arena *arena)
{
    const struct table_history *known = schema_history_find(history, table->name);
    const struct schema_version *head = known != NULL ? table_history_head(known) : NULL;
    if (!table_can_have_history(table) || (head != NULL && !schema_version_describes(head, table))) {
        return;
    }
    table->id = known != NULL ? known->id : schema_history_new_id(history, table);
    for (size_t i = 0; i < table->column_count; i++) {
        struct column *column = &table->columns[i];
        column->number = head != NULL ? head->columns[i].number : (int)i + 1;
        column->initial = head != NULL ? initial_value_in(column, &head->columns[i].initial, arena) : column->initial;
    }
}

bool my_identify_columns(struct db *db, struct schema *tables, bool may_write, struct arena *arena, struct error *err)
{
    struct schema_history history = {0};
    bool ok = history_store_load(db, true, &history, err);
    bool is_behind = ok && !agrees(&history, tables);
    ok = ok &&
         (is_behind || !may_write || !history.has_storage || find_new_tables(db, &history, tables, &is_behind, err));
    ok = ok && (!is_behind || catch_up(db, &history, tables, may_write, arena, err));
    for (size_t i = 0; ok && i < tables->count; i++) {
        identify(&history, &tables->tables[i], arena);
    }
    schema_history_free(&history);
    return ok;
}
