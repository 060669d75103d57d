/* Writes net changes row by row. The usual row costs one statement; others are looked up first, and may be deferred. */
#include "drivers/sqlite/target/target.h"

#include "drivers/sqlite/source/origin.h"
#include "drivers/sqlite/source/target_triggers.h"
#include "drivers/sqlite/target/create.h"
#include "drivers/sqlite/target/deferred_rows.h"
#include "drivers/sqlite/target/keyless_match.h"
#include "drivers/sqlite/target/table_version.h"
#include "drivers/sqlite/target/target_check.h"

struct target_table {
    struct table_info info;
    struct row_binding binding;
    struct row_store store;
    struct deferred_rows deferred;
    bool enforces_key; /* a second row with the same key is refused */
};

struct sqlite_target {
    struct target target;
    struct sqlite_db *connection;
    struct arena arena;
    struct target_table *tables;
    size_t count;
};

/* One call's work on one table. */
struct table_write {
    struct sqlite_target *target;
    struct target_table *table;
    struct arena arena;
    int64_t *reworked;
};

struct location {
    struct row_store *store;
    const struct value *address; /* NULL if there is no such row */
};

/*
 * A row cannot be deferred if a trigger's OR ROLLBACK has ended the transaction, since further writes would commit
 * alone.
 */
static bool can_defer(const struct table_write *writing, const struct error *err)
{
    return err->cause == CAUSE_DUPLICATE_KEY && sqlite_in_transaction(writing->target->connection);
}

/* Call after a failed write. Fails too, unless deferring the row may help. */
static bool start_deferring(struct table_write *writing, struct error *err)
{
    if (!can_defer(writing, err)) {
        return false;
    }
    writing->target->connection->deferring_target = &writing->target->target;
    return sqlite_deferred_rows_open(&writing->table->deferred, &writing->table->store, err);
}

static bool insert_or_defer(struct table_write *writing, const struct value *row, struct error *err)
{
    return sqlite_row_store_insert(&writing->table->store, row, err) ||
           (start_deferring(writing, err) && sqlite_row_store_insert(&writing->table->deferred.store, row, err));
}

static bool update_or_defer(struct table_write *writing, struct location location, const struct value *row,
                            struct error *err)
{
    struct target_table *table = writing->table;
    return sqlite_row_store_update_at(location.store, location.address, row, err) ||
           (start_deferring(writing, err) &&
            sqlite_deferred_rows_take(&table->deferred, &table->store, location.address, row, err));
}

static bool find_in(struct table_write *writing, struct row_store *store, const struct value *row,
                    struct location *location, struct error *err)
{
    location->store = store;
    return sqlite_row_store_find(store, row, &writing->arena, &location->address, err);
}

static bool find(struct table_write *writing, const struct value *row, struct location *location, struct error *err)
{
    struct target_table *table = writing->table;
    *location = (struct location){0};
    return (!table->deferred.open || find_in(writing, &table->deferred.store, row, location, err)) &&
           (location->address != NULL || find_in(writing, &table->store, row, location, err));
}

/* Gives the row that `before` identifies the values of `after`, or inserts `after` if there is no such row. */
static bool find_and_write(struct table_write *writing, const struct value *before, const struct value *after,
                           bool expects_row, struct error *err)
{
    struct location location;
    if (!find(writing, before, &location, err)) {
        return false;
    }
    const struct mapping *mapping = writing->table->binding.mapping;
    if (location.address == NULL && mapping->lacks_rows && !mapping_row_is_complete(mapping, after)) {
        return true;
    }
    *writing->reworked += (location.address != NULL) != expects_row;
    target_note_rework((struct target *)writing->target, (size_t)(writing->table - writing->target->tables),
                       (location.address != NULL) != expects_row);
    return location.address != NULL ? update_or_defer(writing, location, after, err)
                                    : insert_or_defer(writing, after, err);
}

static bool update_row(struct table_write *writing, const struct value *row, struct error *err)
{
    struct target_table *table = writing->table;
    if (!table->deferred.open && mapping_row_is_complete(table->binding.mapping, row)) {
        bool found = false;
        bool ok = sqlite_row_store_update(&table->store, row, &found, err);
        if (ok ? found : !can_defer(writing, err)) {
            return ok;
        }
    }
    return find_and_write(writing, row, row, true, err);
}

static bool insert_row(struct table_write *writing, const struct value *row, struct error *err)
{
    struct target_table *table = writing->table;
    if (!table->binding.mapping->keyed) {
        return insert_or_defer(writing, row, err);
    }
    if (!table->deferred.open && table->enforces_key) {
        bool ok = sqlite_row_store_insert(&table->store, row, err);
        if (ok || !can_defer(writing, err)) {
            return ok;
        }
    }
    return find_and_write(writing, row, row, false, err);
}

static bool delete_row(struct table_write *writing, const struct value *row, struct error *err)
{
    struct target_table *table = writing->table;
    bool found = false;
    bool ok = sqlite_row_store_delete(&table->store, row, &found, err) &&
              (found || !table->deferred.open || sqlite_row_store_delete(&table->deferred.store, row, &found, err));
    target_note_missed_deletes(&writing->target->target, (size_t)(table - writing->target->tables),
                               table->binding.mapping, !found);
    return ok;
}

static bool remove_from(struct table_write *writing, struct row_store *store, struct sought_rows *sought,
                        struct error *err)
{
    struct row_list addresses = {0};
    bool ok = sqlite_keyless_match_find(store, sought, &writing->arena, &addresses, err);
    for (size_t i = 0; ok && i < addresses.count; i++) {
        ok = sqlite_row_store_delete_at(store, addresses.rows[i], err);
    }
    return ok;
}

static bool remove_rows(struct table_write *writing, struct row_list rows, struct error *err)
{
    struct target_table *table = writing->table;
    struct sought_rows sought;
    return rows.count == 0 || (sqlite_keyless_match_prepare(&table->store, rows, &writing->arena, &sought, err) &&
                               (!table->deferred.open || remove_from(writing, &table->deferred.store, &sought, err)) &&
                               remove_from(writing, &table->store, &sought, err));
}

static bool clear(struct table_write *writing, struct error *err)
{
    struct target_table *table = writing->table;
    struct db *db = &writing->target->connection->db;
    return (db_run(db, err, "DELETE FROM %R", table->store.name) &&
            (!table->deferred.open || db_run(db, err, "DELETE FROM %R", table->deferred.store.name))) ||
           sqlite_explain_write(&table->binding, NULL, err);
}

static bool for_each(struct table_write *writing, struct row_list rows,
                     bool (*write)(struct table_write *, const struct value *, struct error *), struct error *err)
{
    for (size_t i = 0; i < rows.count; i++) {
        if (!write(writing, rows.rows[i], err)) {
            return false;
        }
    }
    return true;
}

static bool write_net(struct table_write *writing, const struct net *net, struct error *err)
{
    if (!net_is_empty(net)) {
        sqlite_origin_note_table(writing->target->connection, writing->table->info.table.name);
    }
    return (!net->cleared || clear(writing, err)) && remove_rows(writing, net->removed, err) &&
           for_each(writing, net->deleted, delete_row, err) && for_each(writing, net->updated, update_row, err) &&
           for_each(writing, net->inserted, insert_row, err);
}

bool sqlite_target_flush_deferred(struct target *base, struct error *err)
{
    struct sqlite_target *target = (struct sqlite_target *)base;
    for (size_t i = 0; i < target->count; i++) {
        struct target_table *table = &target->tables[i];
        if (table->deferred.open) {
            if (!sqlite_deferred_rows_flush(&table->deferred, &table->store, err)) {
                return false;
            }
            sqlite_deferred_rows_close(&table->deferred);
        }
    }
    target->connection->deferring_target = NULL;
    return true;
}

/* Forgets deferred rows that a rollback has discarded, and flushes another target's, which would otherwise be lost. */
static bool take_over_connection(struct sqlite_target *target, struct error *err)
{
    struct target *deferring_target = target->connection->deferring_target;
    for (size_t i = 0; deferring_target != &target->target && i < target->count; i++) {
        if (target->tables[i].deferred.open) {
            sqlite_deferred_rows_close(&target->tables[i].deferred);
        }
    }
    return deferring_target == NULL || deferring_target == &target->target ||
           sqlite_target_flush_deferred(deferring_target, err);
}

static bool write_nets(struct target *base, const struct net *nets, enum write_mode mode, int64_t *reworked,
                       struct error *err)
{
    struct sqlite_target *target = (struct sqlite_target *)base;
    bool ok = take_over_connection(target, err);
    for (size_t i = 0; ok && i < target->count; i++) {
        struct table_write writing = {.target = target, .table = &target->tables[i], .reworked = reworked};
        ok = write_net(&writing, &nets[i], err);
        arena_free(&writing.arena);
    }
    return ok && (mode == WRITE_PARTIAL || sqlite_target_flush_deferred(base, err));
}

static bool update_in_place(struct target *base, size_t mapping, const struct value *before, const struct value *after,
                            int64_t *reworked, struct error *err)
{
    struct sqlite_target *target = (struct sqlite_target *)base;
    struct table_write writing = {.target = target, .table = &target->tables[mapping], .reworked = reworked};
    bool ok = take_over_connection(target, err) &&
              find_and_write(&writing, before != NULL ? before : after, after, true, err);
    arena_free(&writing.arena);
    return ok;
}

static void forget_partial(struct target *base)
{
    struct sqlite_target *target = (struct sqlite_target *)base;
    for (size_t i = 0; i < target->count; i++) {
        sqlite_deferred_rows_close(&target->tables[i].deferred);
    }
    target->connection->deferring_target = NULL;
}

static bool is_linked(const struct target *target, size_t mapping)
{
    (void)target;
    (void)mapping;
    return false;
}

static void close_target(struct target *base)
{
    struct sqlite_target *target = (struct sqlite_target *)base;
    /* The transaction must not commit without its deferred rows. */
    if (target->connection->deferring_target == base) {
        target->connection->db.driver->sql->rollback(&target->connection->db);
    }
    for (size_t i = 0; i < target->count; i++) {
        sqlite_row_store_close(&target->tables[i].store);
        sqlite_deferred_rows_close(&target->tables[i].deferred);
    }
    arena_free(&target->arena);
    free(target);
}

static bool is_within_key(const struct mapping *mapping, struct key key)
{
    for (size_t i = 0; i < key.count; i++) {
        const struct mapped_column *column =
            key.parts[i].name != NULL ? sqlite_mapped_column(mapping, key.parts[i].name) : NULL;
        if (column == NULL || !column->is_key) {
            return false;
        }
    }
    return true;
}

static bool enforces_key(const struct target_table *table)
{
    for (size_t i = 0; i < table->info.index_count; i++) {
        const struct index_info *index = &table->info.indexes[i];
        if (index->unique && !index->partial && is_within_key(table->binding.mapping, index->key)) {
            return true;
        }
    }
    return table->binding.rowid != NULL && table->binding.rowid->is_key;
}

static bool open_table(struct sqlite_target *target, struct objects objects, const struct mapping *mapping,
                       struct target_table *table, struct error *err)
{
    struct sqlite_db *connection = target->connection;
    const char *name = mapping->target->name;
    if (!sqlite_table_info_find(connection, objects, name, &target->arena, &table->info, err)) {
        return false;
    }
    if (table->info.address.count == 0) {
        error_set(err, ERROR_STOP, "the columns rowid, oid and _rowid_ of target table %s hide its rowid", name);
        return error_hint(err, "make it a WITHOUT ROWID table, or give it an INTEGER PRIMARY KEY");
    }
    table->binding = sqlite_row_binding_make(connection, mapping, &table->info);
    table->store = (struct row_store){.binding = &table->binding,
                                      .info = &table->info,
                                      .name = sql_format(&connection->db, &target->arena, "main.%N", name),
                                      .address = table->info.address};
    table->enforces_key = enforces_key(table);
    return true;
}

static bool open_target(struct db *db, const struct mapping *mappings, size_t count, bool fire_triggers,
                        struct target **target, struct error *err)
{
    struct sqlite_db *connection = sqlite_of(db);
    struct sqlite_target *opened = memory_zeroed(sizeof *opened);
    opened->target = (struct target){.fires_triggers = fire_triggers,
                                     .write = write_nets,
                                     .update = update_in_place,
                                     .is_linked = is_linked,
                                     .forget_partial = forget_partial,
                                     .close = close_target};
    opened->connection = connection;
    opened->tables = ARENA_NEW(&opened->arena, struct target_table, count);
    opened->count = count;
    struct objects objects = {0};
    bool is_writing =
        sqlite_in_transaction(connection) && sqlite3_txn_state(connection->handle, "main") == SQLITE_TXN_WRITE;
    bool ok = sqlite_become_target(connection, fire_triggers, err) &&
              (!is_writing || sqlite_target_triggers_refresh(connection, err)) &&
              sqlite_read_objects(connection, NULL, &opened->arena, &objects, err);
    for (size_t i = 0; ok && i < count; i++) {
        ok = open_table(opened, objects, &mappings[i], &opened->tables[i], err);
    }
    if (!ok) {
        close_target(&opened->target);
        return false;
    }
    *target = &opened->target;
    return true;
}

const struct target_driver sqlite_target = {
    .plan_tables = sqlite_plan_tables,
    .type_for = sqlite_target_type,
    .is_own_type = sqlite_is_own_type,
    .plan_column = sqlite_plan_column,
    .read_column_definition = sqlite_read_column_definition,
    .list_attachments = sqlite_list_attachments,
    .check = sqlite_target_check,
    .read_versions = sqlite_read_versions,
    .compare_versions = sqlite_compare_versions,
    .alters_values = sqlite_alters_values,
    .validate_value = sqlite_validate_value,
    .add_value = sqlite_add_value,
    .open = open_target,
};
