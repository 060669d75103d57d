#include "drivers/sqlite/target/deferred_rows.h"

#include "drivers/sqlite/statement.h"

/* NULL in a new row, whose unmapped columns are still to get their defaults. */
#define WAS_STORED "spillway_was_stored"

static const char *stored_columns(const struct db *db, const struct table *table, struct arena *arena)
{
    struct sql sql = {.db = db};
    for (size_t i = 0, count = 0; i < table->column_count; i++) {
        if (!table->columns[i].generated) {
            sql_add(&sql, "%,%N", count++, table->columns[i].name);
        }
    }
    return sql_finish(&sql, arena);
}

static bool index_by_key(struct db *db, const struct mapping *mapping, const char *name, struct arena *arena,
                         struct error *err)
{
    struct sql sql = {.db = db};
    sqlite_add_key_names(mapping, &sql);
    return db_run(db, err, "CREATE INDEX temp.%N ON %N(%R)", arena_format(arena, "%s_key", name), name,
                  sql_finish(&sql, arena));
}

bool sqlite_deferred_rows_open(struct deferred_rows *deferred, const struct row_store *table, struct error *err)
{
    if (deferred->open) {
        return true;
    }
    const struct row_binding *binding = table->binding;
    struct db *db = &binding->connection->db;
    struct arena *arena = &deferred->arena;
    /* Read afresh, so that a column that was added meanwhile keeps its value. */
    struct table_info info;
    if (!sqlite_table_info_read_named(binding->connection, table->info->table.name, arena, &info, err)) {
        return false;
    }
    const char *name = arena_format(arena, "spillway_deferred_%s", text_random(16).text);
    deferred->columns = stored_columns(db, &info.table, arena);
    deferred->store = (struct row_store){.binding = binding,
                                         .info = table->info,
                                         .is_deferred = true,
                                         .name = sql_format(db, arena, "temp.%N", name),
                                         .address = sqlite_rowid_address(&info.table, arena)};
    if (deferred->store.address.count == 0) {
        error_set(err, ERROR_STOP,
                  "rows of target table %s cannot swap unique values, because its columns hide the rowid",
                  info.table.name);
        return error_hint(err, "drop its unique indexes");
    }
    deferred->open = db_run(db, err, "CREATE TEMP TABLE %N AS SELECT %R, NULL AS " WAS_STORED " FROM %R WHERE 0", name,
                            deferred->columns, table->name) &&
                     (!binding->mapping->keyed || index_by_key(db, binding->mapping, name, arena, err));
    return deferred->open;
}

bool sqlite_deferred_rows_take(struct deferred_rows *deferred, struct row_store *table, const struct value *address,
                               const struct value *row, struct error *err)
{
    struct sqlite_db *connection = table->binding->connection;
    if (deferred->copy.statement == NULL) {
        struct sql sql = {.db = &connection->db};
        sql_add(&sql, "INSERT INTO %R SELECT %R, 1 FROM %R", deferred->store.name, deferred->columns, table->name);
        sqlite_add_address_condition(table, 1, &sql);
        if (!sqlite_prepare_kept(connection, &sql, &deferred->copy, err)) {
            return false;
        }
    }
    if (!sqlite_run_with(connection, deferred->copy.statement, address, table->address.count, err)) {
        return false;
    }
    struct value deferred_address = value_integer(sqlite3_last_insert_rowid(connection->handle));
    return sqlite_row_store_delete_at(table, address, err) &&
           sqlite_row_store_update_at(&deferred->store, &deferred_address, row, err);
}

static bool move_back(const struct deferred_rows *deferred, const struct row_store *table, const char *columns,
                      bool was_stored, struct error *err)
{
    return db_run(&table->binding->connection->db, err,
                  "INSERT%R INTO %R(%R) SELECT %R FROM %R WHERE " WAS_STORED " IS %R", table->binding->policy,
                  table->name, columns, columns, deferred->store.name, was_stored ? "1" : "NULL") ||
           sqlite_explain_write(table->binding, NULL, err);
}

bool sqlite_deferred_rows_flush(struct deferred_rows *deferred, const struct row_store *table, struct error *err)
{
    struct db *db = &table->binding->connection->db;
    struct sql mapped = {.db = db};
    sqlite_add_column_names(table->binding, &mapped);
    const char *mapped_columns = sql_finish(&mapped, &deferred->arena);
    return move_back(deferred, table, deferred->columns, true, err) &&
           move_back(deferred, table, mapped_columns, false, err) &&
           db_run(db, err, "DROP TABLE %R", deferred->store.name);
}

void sqlite_deferred_rows_close(struct deferred_rows *deferred)
{
    sqlite_row_store_close(&deferred->store);
    if (deferred->store.binding != NULL) {
        sqlite_finalize_kept(deferred->store.binding->connection, &deferred->copy);
    }
    arena_free(&deferred->arena);
    *deferred = (struct deferred_rows){0};
}
