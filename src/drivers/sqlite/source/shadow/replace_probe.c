/* Probes a shadow's hash indexes for replaced rows, and counts rows where the hashes cannot be trusted. */
#include "drivers/sqlite/source/shadow/replace_probe.h"

#include "drivers/sqlite/source/shadow/compare.h"
#include "drivers/sqlite/statement.h"

/* The keys are listed first, since reading a row again may change the index that they come from. */
static bool refresh_conflicts(struct shadow *shadow, struct value own_key, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct row_list keys = {0};
    sqlite3_stmt *select = NULL;
    bool has_row = false;
    bool ok = sqlite_shadow_conflicts(shadow, &select, err);
    while (ok && (ok = sqlite_step(shadow->context->journal, select, &has_row, err)) && has_row) {
        struct value key = sqlite_column(select, 0);
        if (value_compare(&key, &own_key) != 0) {
            row_list_add(&keys, row_copy(&key, 1, &arena), &arena);
        }
    }
    for (size_t i = 0; ok && i < keys.count; i++) {
        ok = sqlite_compare_row(shadow, keys.rows[i][0], err);
    }
    return ok;
}

bool sqlite_replace_probe_event(struct shadow *shadow, enum ring_event event, sqlite3_stmt *ring, int first_column,
                                struct error *err)
{
    struct value key = NULL_VALUE;
    bool exists = false;
    if (!sqlite_compare_ring_row(shadow, ring, first_column, &key, &exists, err)) {
        return false;
    }
    if (event == EVENT_CHANGED) {
        return true;
    }
    /* The look-up may have missed a row that the application's own collation has put elsewhere. */
    shadow->needs_scan |= !exists && sqlite_has_collated_address(shadow->info);
    if (event == EVENT_UPDATED) {
        return true;
    }
    shadow->needs_count |= !exists || !shadow->is_hash_certain || shadow->lacks_hashes;
    buffer_add_u64(&shadow->set_rows, value_hash(&key, 0));
    return !exists || shadow->lacks_hashes || shadow->unique.count == 0 || refresh_conflicts(shadow, key, err);
}

static int compare_hashes(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(uint64_t));
}

static bool has_duplicates(struct buffer *hashes)
{
    size_t size = sizeof(uint64_t);
    if (hashes->length > size) {
        qsort(hashes->bytes, hashes->length / size, size, compare_hashes);
    }
    for (size_t at = size; at < hashes->length; at += size) {
        if (compare_hashes(hashes->bytes + at - size, hashes->bytes + at) == 0) {
            return true;
        }
    }
    return false;
}

/* SQLite counts in the smallest index, and fails if that index has a collation that only the application has. */
static bool count_rows(const struct shadow *shadow, int64_t *count, struct error *err)
{
    struct db *db = &shadow->context->application->db;
    const char *name = shadow->info->table.name;
    return db_number(db, count, err, "SELECT count(*) FROM main.%N", name) ||
           (err->cause == CAUSE_BAD_STATEMENT &&
            db_number(db, count, err, "SELECT count(*) FROM main.%N NOT INDEXED", name));
}

bool sqlite_replace_probe_finish(struct shadow *shadow, struct error *err)
{
    bool needs_count = shadow->needs_count || has_duplicates(&shadow->set_rows);
    bool differs = shadow->needs_scan;
    shadow->needs_count = shadow->needs_scan = false;
    buffer_clear(&shadow->set_rows);
    if (shadow->context->is_tagging) {
        /* The shadow is behind, so counts say nothing. Apply replaces no rows, but a trigger that it fires may. */
        differs |= needs_count && shadow->context->application->fires_triggers;
    } else if (needs_count && !differs) {
        int64_t in_table = 0;
        int64_t in_shadow = 0;
        if (!count_rows(shadow, &in_table, err) || !sqlite_shadow_count(shadow, &in_shadow, err)) {
            return false;
        }
        differs = in_table != in_shadow;
    }
    if (differs) {
        shadow->comparison = COMPARISON_WANTED;
        shadow->may_have_extra_rows = true;
    }
    return true;
}
