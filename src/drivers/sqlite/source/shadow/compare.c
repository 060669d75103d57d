#include "drivers/sqlite/source/shadow/compare.h"

#include <math.h>

#include "drivers/sqlite/source/layout/initial_value.h"
#include "drivers/sqlite/statement.h"

static struct value encoded(const struct value *values, size_t count, struct buffer *buffer)
{
    buffer_clear(buffer);
    row_encode(values, count, buffer);
    return value_bytes(VALUE_BLOB, buffer->bytes, buffer->length);
}

/* The shadow's key for the address in shadow->values. */
static struct value key_of(const struct shadow *shadow, struct buffer *buffer)
{
    return shadow->info->without_rowid ? encoded(shadow->values, shadow->info->address.count, buffer)
                                       : shadow->values[0];
}

/* Stores the current row of a statement that start_select began. */
static bool take_row(struct shadow *shadow, sqlite3_stmt *select, struct value *key, struct error *err)
{
    size_t address_count = shadow->info->address.count;
    size_t width = shadow->info->table.column_count;
    sqlite_columns(select, 0, shadow->values, address_count + width);
    struct value *row = shadow->values + address_count;
    for (size_t i = 0; i < width; i++) {
        row[i] = sqlite_with_text_affinity(&shadow->info->table.columns[i], row[i]);
    }
    shadow->is_hash_certain =
        sqlite_hash_unique_keys(&shadow->unique, select, (int)(address_count + width), shadow->hashes);
    *key = key_of(shadow, &shadow->context->key);
    return sqlite_shadow_store(shadow, *key, encoded(row, width, &shadow->context->row), err);
}

/* Selects the address, the row and its unique keys, where the first `equal` parts of the address are the parameters. */
static struct sql start_select(const struct shadow *shadow, size_t equal)
{
    const struct table_info *info = shadow->info;
    struct sql sql = {.db = &shadow->context->application->db};
    sql_add(&sql, "SELECT ");
    for (size_t i = 0; i < info->address.count; i++) {
        sql_add(&sql, "%N, ", info->address.parts[i].name);
    }
    sql_add(&sql, "*%R FROM main.%N WHERE 1", shadow->unique.terms, info->table.name);
    for (size_t i = 0; i < equal; i++) {
        sql_add(&sql, " AND %R = ?", info->address.parts[i].term);
    }
    return sql;
}

static bool prepare_look_up(struct shadow *shadow, struct error *err)
{
    if (shadow->look_up.statement != NULL) {
        return true;
    }
    struct sql sql = start_select(shadow, shadow->info->address.count);
    return sqlite_prepare_kept(shadow->context->application, &sql, &shadow->look_up, err);
}

/* The address is already bound. Under a collation, the row that is found may have other bytes in its key. */
static bool look_up(struct shadow *shadow, struct value sought, bool *exists, struct error *err)
{
    bool found = false;
    struct value key = NULL_VALUE;
    bool ok = sqlite_step(shadow->context->application, shadow->look_up.statement, &found, err) &&
              (!found || take_row(shadow, shadow->look_up.statement, &key, err));
    sqlite3_reset(shadow->look_up.statement);
    *exists = ok && value_compare(&key, &sought) == 0;
    return ok && (*exists || sqlite_shadow_store(shadow, sought, NULL_VALUE, err));
}

bool sqlite_compare_ring_row(struct shadow *shadow, sqlite3_stmt *ring, int first_column, struct value *key,
                             bool *exists, struct error *err)
{
    if (!prepare_look_up(shadow, err)) {
        return false;
    }
    size_t count = shadow->info->address.count;
    for (size_t i = 0; i < count; i++) {
        if (sqlite3_bind_value(shadow->look_up.statement, (int)i + 1,
                               sqlite3_column_value(ring, first_column + (int)i)) != SQLITE_OK) {
            return sqlite_fail(shadow->context->application, err);
        }
    }
    sqlite_columns(ring, (size_t)first_column, shadow->values, count);
    *key = key_of(shadow, &shadow->context->sought_key);
    return look_up(shadow, *key, exists, err);
}

bool sqlite_compare_row(struct shadow *shadow, struct value key, struct error *err)
{
    size_t count = shadow->info->address.count;
    shadow->values[0] = key;
    if (shadow->info->without_rowid) {
        struct cursor in = cursor_over(key.bytes, key.length);
        row_decode(&in, shadow->values, count);
        if (in.overrun || in.remaining > 0) {
            return sqlite_shadow_store(shadow, key, NULL_VALUE, err);
        }
    }
    bool exists = false;
    return prepare_look_up(shadow, err) &&
           sqlite_bind_row(shadow->context->application, shadow->look_up.statement, 1, shadow->values, count, err) &&
           look_up(shadow, key, &exists, err);
}

/* The part of a comparison that runs within one read of the application's file. */
struct slice {
    struct arena arena;
    int64_t deadline;
    int64_t rows;
    bool paused;
};

static void pause_if_due(struct shadow *shadow, struct slice *slice, const struct value *place, size_t count)
{
    slice->rows++;
    slice->paused = sqlite_is_past(slice->deadline);
    if (slice->paused) {
        encoded(place, count, &shadow->resume);
    }
}

static struct value *resume_point(struct shadow *shadow, struct slice *slice, size_t count)
{
    struct buffer *resume = &shadow->resume;
    struct cursor in = cursor_over(arena_copy(&slice->arena, resume->bytes, resume->length), resume->length);
    struct value *values = ARENA_NEW(&slice->arena, struct value, count);
    row_decode(&in, values, count);
    return values;
}

/* Scans the rows whose address shares `equal` parts with `after` and follows it in the next; or all rows. */
static bool scan_range(struct shadow *shadow, struct slice *slice, const struct value *after, size_t equal,
                       struct error *err)
{
    struct sqlite_db *application = shadow->context->application;
    struct key address = shadow->info->address;
    struct sql sql = start_select(shadow, equal);
    if (after != NULL) {
        sql_add(&sql, " AND %R %R ?", address.parts[equal].term, address.parts[equal].descending ? "<" : ">");
    }
    sql_add(&sql, " ORDER BY ");
    for (size_t i = equal; i < address.count; i++) {
        sql_add(&sql, "%,%R%R", i - equal, address.parts[i].term, address.parts[i].descending ? " DESC" : "");
    }
    sqlite3_stmt *select = NULL;
    bool ok = sqlite_prepare_built(application, &sql, &select, err) &&
              (after == NULL || sqlite_bind_row(application, select, 1, after, equal + 1, err));
    bool has_row = false;
    while (ok && !slice->paused && (ok = sqlite_step(application, select, &has_row, err)) && has_row) {
        struct value key;
        ok = take_row(shadow, select, &key, err);
        pause_if_due(shadow, slice, shadow->values, address.count);
    }
    sqlite3_finalize(select);
    return ok;
}

/* A key's parts may differ in direction, so no single comparison says "after". */
static bool resume_scan(struct shadow *shadow, struct slice *slice, struct error *err)
{
    const struct value *after = resume_point(shadow, slice, shadow->info->address.count);
    for (size_t equal = shadow->info->address.count; equal-- > 0 && !slice->paused;) {
        if (!scan_range(shadow, slice, after, equal, err)) {
            return false;
        }
    }
    return true;
}

static bool list_addresses(struct shadow *shadow, struct error *err)
{
    struct shadow_context *context = shadow->context;
    struct sql sql = start_select(shadow, 0);
    sqlite3_stmt *select = NULL;
    sqlite3_stmt *insert = NULL;
    bool has_row = false;
    bool ok = sqlite_prepare_built(context->application, &sql, &select, err) &&
              sqlite_cached(context->journal, "INSERT OR IGNORE INTO temp.present VALUES (?)", &insert, err);
    while (ok && (ok = sqlite_step(context->application, select, &has_row, err)) && has_row) {
        sqlite_columns(select, 0, shadow->values, shadow->info->address.count);
        struct value key = key_of(shadow, &context->key);
        ok = sqlite_run_with(context->journal, insert, &key, 1, err);
    }
    sqlite3_finalize(select);
    return ok;
}

/* A look-up can miss a row that the application's own collation has put elsewhere in the table. A scan cannot. */
static bool sweep_by_scan(struct shadow *shadow, struct error *err)
{
    struct sqlite_db *journal = shadow->context->journal;
    sqlite3_stmt *gone = NULL;
    bool has_row = false;
    bool ok = list_addresses(shadow, err) &&
              sqlite_shadow_prepare(shadow, &gone, "SELECT key FROM shadow_%l WHERE key NOT IN temp.present", err);
    while (ok && (ok = sqlite_step(journal, gone, &has_row, err)) && has_row) {
        ok = sqlite_shadow_store(shadow, sqlite_column(gone, 0), NULL_VALUE, err);
    }
    sqlite3_finalize(gone);
    shadow->comparison = COMPARISON_NONE;
    return ok && db_run(&journal->db, err, "DELETE FROM temp.present");
}

static bool scan(struct shadow *shadow, struct slice *slice, struct error *err)
{
    bool from_start = shadow->comparison == COMPARISON_WANTED;
    shadow->comparison = COMPARISON_SCANNING;
    shadow->compared = true;
    if (!(from_start ? scan_range(shadow, slice, NULL, 0, err) : resume_scan(shadow, slice, err))) {
        return false;
    }
    bool is_collated = sqlite_has_collated_address(shadow->info);
    if (slice->paused) {
        /* Resuming needs look-ups, which can miss rows under a collation. */
        shadow->needs_count |= is_collated;
        return true;
    }
    /* If one read saw as many rows as the shadow has, none is left over. */
    int64_t count = -1;
    if (from_start && !shadow->fresh && !shadow->context->is_tagging && !sqlite_shadow_count(shadow, &count, err)) {
        return false;
    }
    shadow->comparison =
        (shadow->fresh && !shadow->may_have_extra_rows) || count == slice->rows ? COMPARISON_NONE : COMPARISON_SWEEPING;
    if (shadow->comparison == COMPARISON_SWEEPING && from_start && shadow->info->without_rowid) {
        return sweep_by_scan(shadow, err);
    }
    struct value before_all = value_real(-INFINITY);
    encoded(&before_all, 1, &shadow->resume);
    return true;
}

static bool sweep(struct shadow *shadow, struct slice *slice, struct error *err)
{
    struct sqlite_db *journal = shadow->context->journal;
    sqlite3_stmt *keys = NULL;
    bool ok = sqlite_shadow_prepare(shadow, &keys, "SELECT key FROM shadow_%l WHERE key > ? ORDER BY key", err) &&
              sqlite_bind_row(journal, keys, 1, resume_point(shadow, slice, 1), 1, err);
    bool has_row = false;
    while (ok && !slice->paused && (ok = sqlite_step(journal, keys, &has_row, err)) && has_row) {
        struct value key = sqlite_column(keys, 0);
        ok = sqlite_compare_row(shadow, key, err);
        pause_if_due(shadow, slice, &key, 1);
    }
    sqlite3_finalize(keys);
    shadow->comparison = slice->paused ? COMPARISON_SWEEPING : COMPARISON_NONE;
    return ok;
}

bool sqlite_compare_table(struct shadow *shadow, int64_t deadline, struct error *err)
{
    struct slice slice = {.deadline = deadline};
    bool ok = true;
    while (ok && !slice.paused && shadow->comparison != COMPARISON_NONE) {
        ok = shadow->comparison == COMPARISON_SWEEPING ? sweep(shadow, &slice, err) : scan(shadow, &slice, err);
    }
    arena_free(&slice.arena);
    return ok &&
           (shadow->comparison != COMPARISON_NONE || !shadow->lacks_hashes || sqlite_shadow_index_hashes(shadow, err));
}
