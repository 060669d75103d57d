#include "drivers/sqlite/source/shadow/shadow.h"

#include "drivers/sqlite/statement.h"

void sqlite_shadow_init(struct shadow *shadow, struct shadow_context *context, const struct table_info *info,
                        const struct layout *layout, struct arena *arena)
{
    *shadow = (struct shadow){
        .context = context,
        .info = info,
        .converter = {context->journal, arena, *layout},
        .converted = ARENA_NEW(arena, struct value, info->table.column_count),
        .unique = sqlite_unique_keys(context->application, info, arena),
        .values = ARENA_NEW(arena, struct value, info->address.count + info->table.column_count),
    };
    shadow->hashes = ARENA_NEW(arena, int64_t, shadow->unique.count);
}

void sqlite_shadow_free(struct shadow *shadow)
{
    sqlite_finalize_kept(shadow->context->application, &shadow->look_up);
    sqlite3_finalize(shadow->get);
    sqlite3_finalize(shadow->put);
    sqlite3_finalize(shadow->remove);
    sqlite3_finalize(shadow->differences);
    sqlite3_finalize(shadow->conflicts);
    buffer_free(&shadow->set_rows);
    buffer_free(&shadow->resume);
}

/* A column that is no longer needed stays, since dropping it would rewrite the table. */
bool sqlite_shadow_reset_hashes(struct shadow *shadow, struct error *err)
{
    struct db *db = &shadow->context->journal->db;
    int64_t present = 0;
    bool ok = db_number(db, &present, err,
                        "SELECT count(*) FROM pragma_table_info('shadow_%l') WHERE name GLOB 'hash*'", shadow->id);
    for (size_t i = 0; ok && i < (size_t)present; i++) {
        ok = db_run(db, err, "DROP INDEX IF EXISTS shadow_%l_hash%z", shadow->id, i);
    }
    for (size_t i = (size_t)present; ok && i < shadow->unique.count; i++) {
        ok = db_run(db, err, "ALTER TABLE shadow_%l ADD COLUMN hash%z INTEGER", shadow->id, i);
    }
    shadow->lacks_hashes = shadow->unique.count > 0;
    shadow->comparison = COMPARISON_WANTED;
    return ok;
}

/* An index is built much faster after its rows than with them. */
bool sqlite_shadow_index_hashes(struct shadow *shadow, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < shadow->unique.count; i++) {
        ok = db_run(&shadow->context->journal->db, err, "CREATE INDEX shadow_%l_hash%z ON shadow_%l(hash%z)",
                    shadow->id, i, shadow->id, i);
    }
    shadow->lacks_hashes = false;
    return ok;
}

/* Not WITHOUT ROWID, where each comparison with a large row would read all of it. */
bool sqlite_shadow_create(struct shadow *shadow, struct error *err)
{
    bool by_rowid = !shadow->info->without_rowid;
    SCOPED(sql_free) struct sql sql = {.db = &shadow->context->journal->db};
    sql_add(&sql, "CREATE TABLE shadow_%l(key %R, layout INTEGER, row BLOB", shadow->id,
            by_rowid ? "INTEGER PRIMARY KEY" : "BLOB UNIQUE");
    for (size_t i = 0; i < shadow->unique.count; i++) {
        sql_add(&sql, ", hash%z INTEGER", i);
    }
    shadow->lacks_hashes = shadow->unique.count > 0;
    return db_run(&shadow->context->journal->db, err, "%R)", sql_text(&sql));
}

bool sqlite_shadow_drop(struct sqlite_db *journal, int64_t id, struct error *err)
{
    return db_run(&journal->db, err, "DROP TABLE shadow_%l; DELETE FROM shadowed WHERE id = %l", id, id);
}

bool sqlite_shadow_upgrade(const struct shadow *shadow, int64_t serial, struct error *err)
{
    return db_run(&shadow->context->journal->db, err, "ALTER TABLE shadow_%l ADD COLUMN layout INTEGER DEFAULT %l",
                  shadow->id, serial);
}

/* Encodes a stored row as the present layout has it. The result is valid until the next call. */
static bool convert_row(struct shadow *shadow, int64_t serial, struct value *row, struct error *err)
{
    struct buffer *out = &shadow->context->converted_row;
    if (serial == shadow->converter.to.serial || row->tag == VALUE_NULL) {
        return true;
    }
    if (!sqlite_converter_decode(&shadow->converter, serial, *row, shadow->converted, err)) {
        return false;
    }
    buffer_clear(out);
    row_encode(shadow->converted, shadow->info->table.column_count, out);
    *row = value_bytes(VALUE_BLOB, out->bytes, out->length);
    return true;
}

static bool save_touched(struct shadow *shadow, struct value key, struct value row, struct error *err)
{
    const struct value saved[] = {value_integer(shadow->id), key, row};
    shadow->touched = true;
    return sqlite_run_cached(shadow->context->journal, "INSERT OR IGNORE INTO temp.touched VALUES (?, ?, ?)", saved,
                             COUNT_OF(saved), err);
}

bool sqlite_shadow_recreate(struct shadow *shadow, struct error *err)
{
    struct sqlite_db *journal = shadow->context->journal;
    sqlite3_stmt *rows = NULL;
    bool has_row = false;
    bool ok = sqlite_shadow_prepare(shadow, &rows, "SELECT 'was ' || rowid, layout, row FROM shadow_%l", err);
    while (ok && (ok = sqlite_step(journal, rows, &has_row, err)) && has_row) {
        struct value row = sqlite_column(rows, 2);
        ok = convert_row(shadow, sqlite3_column_int64(rows, 1), &row, err) &&
             save_touched(shadow, sqlite_column(rows, 0), row, err);
    }
    sqlite3_finalize(rows);
    return ok && sqlite_shadow_drop(journal, shadow->id, err) && sqlite_shadow_create(shadow, err);
}

bool sqlite_shadow_prepare(const struct shadow *shadow, sqlite3_stmt **statement, const char *format, struct error *err)
{
    if (*statement != NULL) {
        return true;
    }
    struct sql sql = {.db = &shadow->context->journal->db};
    sql_add_template(&sql, format, shadow->id, shadow->id);
    return sqlite_prepare_built(shadow->context->journal, &sql, statement, err);
}

bool sqlite_shadow_differences(struct shadow *shadow, sqlite3_stmt **statement, struct error *err)
{
    bool ok = sqlite_shadow_prepare(shadow, &shadow->differences,
                                    "SELECT touched.row, shadow.row FROM temp.touched LEFT JOIN shadow_%l AS shadow "
                                    "ON shadow.key = touched.key WHERE table_id = %l ORDER BY touched.key",
                                    err);
    *statement = shadow->differences;
    return ok;
}

static void bind_hashes(const struct shadow *shadow, sqlite3_stmt *statement, int parameter)
{
    for (size_t i = 0; i < shadow->unique.count; i++, parameter++) {
        if (shadow->hashes[i] == NO_HASH) {
            sqlite3_bind_null(statement, parameter);
        } else {
            sqlite3_bind_int64(statement, parameter, shadow->hashes[i]);
        }
    }
}

bool sqlite_shadow_conflicts(struct shadow *shadow, sqlite3_stmt **statement, struct error *err)
{
    if (shadow->conflicts == NULL) {
        struct sql sql = {.db = &shadow->context->journal->db};
        for (size_t i = 0; i < shadow->unique.count; i++) {
            sql_add(&sql, "%RSELECT key FROM shadow_%l WHERE hash%z = ?", i > 0 ? " UNION ALL " : "", shadow->id, i);
        }
        if (!sqlite_prepare_built(shadow->context->journal, &sql, &shadow->conflicts, err)) {
            return false;
        }
    }
    bind_hashes(shadow, shadow->conflicts, 1);
    *statement = shadow->conflicts;
    return true;
}

bool sqlite_shadow_count(const struct shadow *shadow, int64_t *count, struct error *err)
{
    return db_number(&shadow->context->journal->db, count, err, "SELECT count(*) FROM shadow_%l", shadow->id);
}

/*
 * If the shadow's row differs from the new one, saves it in `touched`, unless an earlier state is there already. A row
 * of an earlier layout is outdated even if it is equal, so that the values of dropped columns do not stay for ever.
 */
static bool note_difference(struct shadow *shadow, const struct value *key, const struct value *row, bool *is_outdated,
                            struct error *err)
{
    struct sqlite_db *journal = shadow->context->journal;
    bool found = false;
    if (!sqlite_shadow_prepare(shadow, &shadow->get, "SELECT layout, row FROM shadow_%l WHERE key = ?", err) ||
        !sqlite_bind_row(journal, shadow->get, 1, key, 1, err) || !sqlite_step(journal, shadow->get, &found, err)) {
        return false;
    }
    int64_t serial = found ? sqlite3_column_int64(shadow->get, 0) : shadow->converter.to.serial;
    struct value stored = found ? sqlite_column(shadow->get, 1) : NULL_VALUE;
    bool ok = convert_row(shadow, serial, &stored, err);
    bool differs = ok && value_compare(&stored, row) != 0;
    *is_outdated = differs || serial != shadow->converter.to.serial;
    ok = ok && (!differs || save_touched(shadow, *key, stored, err));
    sqlite3_reset(shadow->get);
    return ok;
}

static bool prepare_put(struct shadow *shadow, struct error *err)
{
    if (shadow->put != NULL) {
        return true;
    }
    struct sql sql = {.db = &shadow->context->journal->db};
    sql_add(&sql, "INSERT INTO shadow_%l(layout, key, row", shadow->id);
    for (size_t i = 0; i < shadow->unique.count; i++) {
        sql_add(&sql, ", hash%z", i);
    }
    sql_add(&sql, ") VALUES (%l, ?, ?", shadow->converter.to.serial);
    for (size_t i = 0; i < shadow->unique.count; i++) {
        sql_add(&sql, ", ?");
    }
    sql_add(&sql, ") ON CONFLICT (key) DO UPDATE SET layout = excluded.layout, row = excluded.row");
    for (size_t i = 0; i < shadow->unique.count; i++) {
        sql_add(&sql, ", hash%z = excluded.hash%z", i, i);
    }
    return sqlite_prepare_built(shadow->context->journal, &sql, &shadow->put, err);
}

/* The row's hashes are in shadow->hashes. */
static bool store_row(struct shadow *shadow, struct value key, struct value row, struct error *err)
{
    struct sqlite_db *journal = shadow->context->journal;
    bool is_outdated = true;
    if (!shadow->fresh && !note_difference(shadow, &key, &row, &is_outdated, err)) {
        return false;
    }
    if (!is_outdated && !shadow->lacks_hashes) {
        return true;
    }
    if (row.tag == VALUE_NULL) {
        return sqlite_shadow_prepare(shadow, &shadow->remove, "DELETE FROM shadow_%l WHERE key = ?", err) &&
               sqlite_run_with(journal, shadow->remove, &key, 1, err);
    }
    if (!prepare_put(shadow, err)) {
        return false;
    }
    bind_hashes(shadow, shadow->put, 3);
    return sqlite_run_with(journal, shadow->put, (const struct value[]){key, row}, 2, err);
}

/* Hashes of former indexes do no harm, since a change of indexes is followed by a comparison. */
bool sqlite_shadow_store_tagged(struct shadow *shadow, struct value key, int64_t serial, struct value row,
                                struct value hashes, struct error *err)
{
    struct cursor in = cursor_over(hashes.bytes, value_has_bytes(&hashes) ? hashes.length : 0);
    for (size_t i = 0; i < shadow->unique.count; i++) {
        shadow->hashes[i] = (int64_t)cursor_u64(&in);
    }
    const struct conversion *conversion = NULL;
    if (!sqlite_converter_find(&shadow->converter, serial, &conversion, err)) {
        return false;
    }
    /* The row is of a table that had this name before, and both are compared anyway. */
    if (!conversion->is_possible) {
        return true;
    }
    if (!convert_row(shadow, serial, &row, err)) {
        return false;
    }
    /* Storing the row may convert the one that it replaces. */
    SCOPED(arena_free) struct arena arena = {0};
    return store_row(shadow, key, serial == shadow->converter.to.serial ? row : *row_copy(&row, 1, &arena), err);
}

static bool store_tagged_row(struct shadow *shadow, struct value key, struct value row, struct error *err)
{
    struct sqlite_db *journal = shadow->context->journal;
    struct buffer *hashes = &shadow->context->hashes;
    buffer_clear(hashes);
    for (size_t i = 0; i < shadow->unique.count; i++) {
        buffer_add_u64(hashes, (uint64_t)shadow->hashes[i]);
    }
    const struct value tagged[] = {value_integer(shadow->ring_id), value_integer(shadow->converter.to.serial), key, row,
                                   value_bytes(VALUE_BLOB, hashes->bytes, hashes->length)};
    return sqlite_run_cached(journal, "INSERT INTO claimed VALUES (?, ?, ?, ?, ?)", tagged, COUNT_OF(tagged), err);
}

bool sqlite_shadow_store(struct shadow *shadow, struct value key, struct value row, struct error *err)
{
    return shadow->context->is_tagging ? store_tagged_row(shadow, key, row, err) : store_row(shadow, key, row, err);
}
