#include "drivers/sqlite/target/row_store.h"

#include "drivers/sqlite/statement.h"

void sqlite_add_address_condition(const struct row_store *store, size_t first_parameter, struct sql *sql)
{
    sql_add(sql, " WHERE ");
    for (size_t i = 0; i < store->address.count; i++) {
        sql_add(sql, "%&%R = ?%z", i, store->address.parts[i].term, first_parameter + i);
    }
}

/* An index is used only under its own collation, which need not be the column's. */
static const struct key_part *part_of_primary_key(const struct row_store *store, const char *name)
{
    const struct index_info *primary = store->info->primary;
    for (size_t i = 0; primary != NULL && i < primary->key.count; i++) {
        if (sqlite3_stricmp(primary->key.parts[i].name, name) == 0) {
            return &primary->key.parts[i];
        }
    }
    return NULL;
}

/* Keys must match byte for byte: if the target's collation merges two source keys, that has to be an error. */
static void add_key_condition(const struct row_store *store, struct sql *sql)
{
    const struct mapping *mapping = store->binding->mapping;
    size_t count = 0;
    sql_add(sql, " WHERE ");
    for (size_t i = 0; i < mapping->column_count; i++) {
        const struct mapped_column *column = &mapping->columns[i];
        if (!column->is_key) {
            continue;
        }
        const char *name = column->target->name;
        const struct key_part *part = part_of_primary_key(store, name);
        sql_add(sql, "%&%N = ?%z COLLATE BINARY", count++, name, i + 1);
        if (part != NULL && sqlite3_stricmp(part->collation, "BINARY") != 0) {
            sql_add(sql, " AND %R = ?%z", part->term, i + 1);
        } else if (part == NULL && column != store->binding->rowid) {
            sql_add(sql, " AND %N = ?%z", name, i + 1);
        }
    }
}

static void add_update_by_key(const struct row_store *store, struct sql *sql)
{
    const struct mapping *mapping = store->binding->mapping;
    size_t count = 0;
    sql_add(sql, "UPDATE%R %R SET ", store->binding->policy, store->name);
    for (size_t i = 0; i < mapping->column_count; i++) {
        if (!mapping->columns[i].is_key || (count == 0 && i + 1 == mapping->column_count)) {
            sql_add(sql, "%,%N = ?%z", count++, mapping->columns[i].target->name, i + 1);
        }
    }
    add_key_condition(store, sql);
}

/* The parameters are the values, then a flag for each that is true if the value is absent, then the address. */
static void add_update_at(const struct row_store *store, struct sql *sql)
{
    const struct mapping *mapping = store->binding->mapping;
    size_t count = mapping->column_count;
    sql_add(sql, "UPDATE%R %R SET ", store->binding->policy, store->name);
    for (size_t i = 0; i < count; i++) {
        const char *name = mapping->columns[i].target->name;
        sql_add(sql, "%,%N = CASE WHEN ?%z THEN %N ELSE ?%z END", i, name, count + i + 1, name, i + 1);
    }
    sqlite_add_address_condition(store, 2 * count + 1, sql);
}

static void add_select(const struct row_store *store, bool with_columns, struct sql *sql)
{
    const struct mapping *mapping = store->binding->mapping;
    sql_add(sql, "SELECT ");
    for (size_t i = 0; i < store->address.count; i++) {
        sql_add(sql, "%,%N", i, store->address.parts[i].name);
    }
    for (size_t i = 0; with_columns && i < mapping->column_count; i++) {
        if (mapped_column_identifies(&mapping->columns[i])) {
            sql_add(sql, ", %N", mapping->columns[i].target->name);
        }
    }
    sql_add(sql, " FROM %R", store->name);
}

static void add_search_condition(const struct row_store *store, struct sql *sql)
{
    const struct mapping *mapping = store->binding->mapping;
    sql_add(sql, " WHERE 1");
    for (size_t i = 0, count = 0; i < mapping->column_count && count < MOST_SEARCHED_COLUMNS; i++) {
        if (mapped_column_identifies(&mapping->columns[i])) {
            sql_add(sql, " AND %N IS ?%z", mapping->columns[i].target->name, ++count);
        }
    }
}

static void add_statement(const struct row_store *store, enum store_statement which, struct sql *sql)
{
    switch (which) {
    case STORE_INSERT:
        sqlite_add_insert(store->binding, store->name, sql);
        break;
    case STORE_UPDATE_KEY:
        add_update_by_key(store, sql);
        break;
    case STORE_DELETE_KEY:
        sql_add(sql, "DELETE FROM %R", store->name);
        add_key_condition(store, sql);
        break;
    case STORE_FIND_KEY:
        add_select(store, false, sql);
        add_key_condition(store, sql);
        break;
    case STORE_UPDATE_AT:
        add_update_at(store, sql);
        break;
    case STORE_DELETE_AT:
        sql_add(sql, "DELETE FROM %R", store->name);
        sqlite_add_address_condition(store, 1, sql);
        break;
    case STORE_SEARCH:
        add_select(store, true, sql);
        add_search_condition(store, sql);
        break;
    default:
        add_select(store, true, sql);
    }
}

bool sqlite_row_store_statement(struct row_store *store, enum store_statement which, sqlite3_stmt **statement,
                                struct error *err)
{
    if (store->statements[which].statement == NULL) {
        struct sql sql = {.db = &store->binding->connection->db};
        add_statement(store, which, &sql);
        if (!store->is_deferred && (which == STORE_INSERT || which == STORE_UPDATE_KEY || which == STORE_UPDATE_AT)) {
            sqlite_add_returning(store->binding, &sql);
        }
        if (!sqlite_prepare_kept(store->binding->connection, &sql, &store->statements[which], err)) {
            return sqlite_explain_write(store->binding, NULL, err);
        }
    }
    *statement = store->statements[which].statement;
    return true;
}

void sqlite_row_store_close(struct row_store *store)
{
    for (size_t i = 0; store->binding != NULL && i < STORE_STATEMENT_COUNT; i++) {
        sqlite_finalize_kept(store->binding->connection, &store->statements[i]);
    }
}

static bool write_row(struct row_store *store, enum store_statement which, const struct value *row, struct error *err)
{
    sqlite3_stmt *statement = NULL;
    return sqlite_row_store_statement(store, which, &statement, err) &&
           sqlite_bind_mapped(store->binding, statement, row, false, err) &&
           sqlite_write_row(store->binding, statement, row, err);
}

bool sqlite_row_store_insert(struct row_store *store, const struct value *row, struct error *err)
{
    return write_row(store, STORE_INSERT, row, err);
}

bool sqlite_row_store_update(struct row_store *store, const struct value *row, bool *found, struct error *err)
{
    bool ok = write_row(store, STORE_UPDATE_KEY, row, err);
    *found = sqlite3_changes(store->binding->connection->handle) > 0;
    return ok;
}

static bool bind_key(struct row_store *store, enum store_statement which, const struct value *row,
                     sqlite3_stmt **statement, struct error *err)
{
    const struct mapping *mapping = store->binding->mapping;
    bool ok = sqlite_row_store_statement(store, which, statement, err);
    for (size_t i = 0; ok && i < mapping->column_count; i++) {
        const struct mapped_column *column = &mapping->columns[i];
        if (column->is_key) {
            ok =
                (row[column->index].tag != VALUE_ABSENT ||
                 mapping_reject_value(mapping, column, row, "the source's log leaves out this part of the key", err)) &&
                sqlite_bind_row(store->binding->connection, *statement, i + 1, &row[column->index], 1, err);
        }
    }
    return ok;
}

bool sqlite_row_store_delete(struct row_store *store, const struct value *row, bool *found, struct error *err)
{
    sqlite3_stmt *statement = NULL;
    bool ok = bind_key(store, STORE_DELETE_KEY, row, &statement, err) &&
              sqlite_write_row(store->binding, statement, NULL, err);
    *found = ok && sqlite3_changes(store->binding->connection->handle) > 0;
    return ok;
}

bool sqlite_row_store_find(struct row_store *store, const struct value *row, struct arena *arena,
                           const struct value **address, struct error *err)
{
    sqlite3_stmt *select = NULL;
    bool found = false;
    *address = NULL;
    if (!bind_key(store, STORE_FIND_KEY, row, &select, err) ||
        !sqlite_step(store->binding->connection, select, &found, err)) {
        return false;
    }
    if (found) {
        struct value *values = arena_take(arena, store->address.count * sizeof *values);
        sqlite_columns(select, 0, values, store->address.count);
        *address = row_copy(values, store->address.count, arena);
        sqlite3_reset(select);
    }
    return true;
}

bool sqlite_row_store_update_at(struct row_store *store, const struct value *address, const struct value *row,
                                struct error *err)
{
    const struct mapping *mapping = store->binding->mapping;
    size_t count = mapping->column_count;
    sqlite3_stmt *update = NULL;
    if (!sqlite_row_store_statement(store, STORE_UPDATE_AT, &update, err) ||
        !sqlite_bind_mapped(store->binding, update, row, true, err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        sqlite3_bind_int(update, (int)(count + i + 1), row[mapping->columns[i].index].tag == VALUE_ABSENT);
    }
    return sqlite_bind_row(store->binding->connection, update, 2 * count + 1, address, store->address.count, err) &&
           sqlite_write_row(store->binding, update, row, err);
}

bool sqlite_row_store_delete_at(struct row_store *store, const struct value *address, struct error *err)
{
    sqlite3_stmt *statement = NULL;
    return sqlite_row_store_statement(store, STORE_DELETE_AT, &statement, err) &&
           sqlite_bind_row(store->binding->connection, statement, 1, address, store->address.count, err) &&
           sqlite_write_row(store->binding, statement, NULL, err);
}
