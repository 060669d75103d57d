#include "apply/bidirectional/conflict_keys.h"

#include "db/db.h"

#define TABLE "spillway_dispute"
#define COLUMNS "key_hash, table_hash, row_key, cause, replica_point, master_point"

enum {
    ROW_KEY_HASH,
    ROW_TABLE_HASH,
    ROW_KEY,
    ROW_CAUSE,
    ROW_REPLICA_POINT,
    ROW_MASTER_POINT
};

static struct conflict_key *conflict_of(struct key_table *keys, struct key_entry *entry, enum end end)
{
    if (entry->conflicts == NULL) {
        entry->conflicts = ARENA_NEW(&keys->arena, struct conflict_key, 2);
    }
    return &entry->conflicts[end];
}

struct conflict_key *conflict_keys_edit(struct key_table *keys, struct key_entry *entry, enum end end)
{
    entry->is_dirty = true;
    return conflict_of(keys, entry, end);
}

bool conflict_keys_pending_at_master(const struct key_entry *entry)
{
    const struct conflict_key *conflicts = entry->conflicts;
    return conflicts != NULL && conflicts[MASTER].cause != KEY_NO_CONFLICT &&
           sequence_before(conflicts[REPLICA].replica_point, conflicts[MASTER].replica_point);
}

enum conflict_cause conflict_keys_cause_at(const struct key_entry *entry, struct sequence point)
{
    if (entry == NULL || entry->conflicts == NULL) {
        return KEY_NO_CONFLICT;
    }
    const struct conflict_key *at_master = &entry->conflicts[MASTER];
    const struct conflict_key *at_replica = &entry->conflicts[REPLICA];
    if (at_replica->cause != KEY_NO_CONFLICT &&
        (sequence_is_zero(at_replica->replica_point) || !sequence_before(at_replica->replica_point, point))) {
        return at_replica->cause > at_master->cause ? at_replica->cause : at_master->cause;
    }
    return conflict_keys_pending_at_master(entry) ? at_master->cause : KEY_NO_CONFLICT;
}

static bool any_match(const struct conflict_keys *conflict_keys, enum end end, const char *condition, bool *any,
                      struct error *err)
{
    return db_flag(conflict_keys->dbs[end], any, err, "SELECT 1 FROM %C WHERE set_id = %S AND %R LIMIT 1", TABLE,
                   conflict_keys->set_id, condition);
}

bool conflict_keys_open(struct conflict_keys *conflict_keys, struct error *err)
{
    bool ok = any_match(conflict_keys, MASTER, "1 = 1", &conflict_keys->exist[MASTER], err) &&
              any_match(conflict_keys, REPLICA, "1 = 1", &conflict_keys->exist[REPLICA], err) &&
              any_match(conflict_keys, REPLICA, "replica_point IS NULL", &conflict_keys->are_pending, err);
    conflict_keys->are_pending |= conflict_keys->exist[MASTER];
    return ok;
}

static const struct table_pair *pair_of_row(const struct table_pairs *pairs, const struct result *rows, size_t row)
{
    for (const struct table_pair *pair = pairs->items; pair < pairs->items + pairs->count; pair++) {
        if (pair->hash == result_integer(rows, row, ROW_TABLE_HASH)) {
            return pair;
        }
    }
    return NULL;
}

/* A key that cannot be decoded predates a change of the table's key, and the table has been reloaded since. */
static void take_rows(struct key_table *keys, enum end end, const struct result *rows, bool adds)
{
    for (size_t row = 0; row < rows->row_count; row++) {
        const struct table_pair *pair = pair_of_row(keys->pairs, rows, row);
        const struct value *stored = result_value(rows, row, ROW_KEY);
        if (pair == NULL || !value_has_bytes(stored)) {
            continue;
        }
        struct value *key = ARENA_NEW(&keys->arena, struct value, pair->key_count);
        struct cursor in = cursor_over(stored->bytes, stored->length);
        row_decode(&in, key, pair->key_count);
        struct key_entry *entry = !in.overrun && in.remaining == 0 ? key_table_find(keys, pair, key, adds) : NULL;
        if (entry != NULL) {
            *conflict_of(keys, entry, end) = (struct conflict_key){
                (enum conflict_cause)result_integer(rows, row, ROW_CAUSE),
                result_sequence(rows, row, ROW_REPLICA_POINT), result_sequence(rows, row, ROW_MASTER_POINT)};
        }
    }
}

/* Lists the hashes of the next page of entries after *last, and advances *last, which is NULL at the end. */
static const char *list_hashes(struct key_table *keys, struct key_entry **last, bool only_dirty)
{
    struct buffer list = {0};
    for (size_t count = 0; count < MOST_LISTED && (*last = key_table_next(keys, *last)) != NULL;) {
        if (!only_dirty || (*last)->is_dirty) {
            buffer_add_format(&list, "%s%s", count++ > 0 ? "," : "", text_of_integer((*last)->hash).text);
        }
    }
    return buffer_finish(&list, &keys->arena);
}

bool conflict_keys_read(const struct conflict_keys *conflict_keys, struct key_table *keys, enum end end,
                        struct error *err)
{
    struct key_entry *last = NULL;
    for (bool more = conflict_keys->exist[end]; more; more = last != NULL) {
        struct result rows = {0};
        const char *hashes = list_hashes(keys, &last, false);
        if (hashes[0] != '\0' && !db_query(conflict_keys->dbs[end], &keys->arena, &rows, err,
                                           "SELECT " COLUMNS " FROM %C WHERE set_id = %S AND key_hash IN (%R)", TABLE,
                                           conflict_keys->set_id, hashes)) {
            return false;
        }
        take_rows(keys, end, &rows, false);
    }
    return true;
}

bool conflict_keys_read_pending(const struct conflict_keys *conflict_keys, struct key_table *keys, enum end end,
                                int64_t *after, bool *reloads, struct error *err)
{
    struct result rows;
    if (!db_query(conflict_keys->dbs[end], &keys->arena, &rows, err,
                  "SELECT " COLUMNS " FROM %C WHERE set_id = %S AND key_hash > %l%R ORDER BY key_hash LIMIT %d", TABLE,
                  conflict_keys->set_id, *after, end == REPLICA ? " AND replica_point IS NULL" : "", MOST_LISTED)) {
        return false;
    }
    *after = rows.row_count == MOST_LISTED ? result_integer(&rows, rows.row_count - 1, ROW_KEY_HASH) : INT64_MAX;
    for (size_t row = 0; row < rows.row_count; row++) {
        const struct table_pair *pair = pair_of_row(keys->pairs, &rows, row);
        if (pair != NULL && result_integer(&rows, row, ROW_CAUSE) == KEY_WHOLE_TABLE) {
            reloads[pair - keys->pairs->items] = true;
        }
    }
    take_rows(keys, end, &rows, true);
    return true;
}

static struct value sequence_value(struct sequence sequence, char bytes[SEQUENCE_SIZE])
{
    sequence_to_bytes(sequence, bytes);
    return sequence_is_zero(sequence) ? NULL_VALUE : value_bytes(VALUE_BLOB, bytes, SEQUENCE_SIZE);
}

static bool insert_dirty(const struct conflict_keys *conflict_keys, struct key_table *keys, enum end end,
                         struct error *err)
{
    struct db *db = conflict_keys->dbs[end];
    const struct mapping mapping =
        catalog_mapping(catalog_table(db, TABLE, &keys->arena), db->driver->dialect.own_encoding, &keys->arena);
    struct loader *loader = NULL;
    bool ok = db->driver->sql->open_loader(db, &mapping, &loader, err);
    for (struct key_entry *entry = NULL; ok && (entry = key_table_next(keys, entry)) != NULL;) {
        if (entry->is_dirty) {
            const struct conflict_key *conflict = &entry->conflicts[end];
            char points[2][SEQUENCE_SIZE];
            buffer_clear(&keys->scratch);
            row_encode(entry->key, entry->pair->key_count, &keys->scratch);
            const struct value row[] = {value_text(conflict_keys->set_id),
                                        value_integer(entry->hash),
                                        value_integer(entry->pair->hash),
                                        value_bytes(VALUE_BLOB, keys->scratch.bytes, keys->scratch.length),
                                        value_integer(conflict->cause),
                                        sequence_value(conflict->replica_point, points[REPLICA]),
                                        sequence_value(conflict->master_point, points[MASTER])};
            ok = loader->sink.take(&loader->sink, row, err);
            entry->is_dirty = false;
        }
    }
    return loader != NULL && loader->finish(loader, ok, err);
}

bool conflict_keys_write(struct conflict_keys *conflict_keys, struct key_table *keys, enum end end, struct error *err)
{
    struct key_entry *last = NULL;
    bool any = false;
    do {
        const char *hashes = list_hashes(keys, &last, true);
        any |= hashes[0] != '\0';
        if (hashes[0] != '\0' && conflict_keys->exist[end] &&
            !db_run(conflict_keys->dbs[end], err, "DELETE FROM %C WHERE set_id = %S AND key_hash IN (%R)", TABLE,
                    conflict_keys->set_id, hashes)) {
            return false;
        }
    } while (last != NULL);
    conflict_keys->exist[end] |= any;
    conflict_keys->are_pending |= any;
    return !any || insert_dirty(conflict_keys, keys, end, err);
}

bool conflict_keys_add_table(struct conflict_keys *conflict_keys, const struct table_pair *pair, struct error *err)
{
    conflict_keys->exist[MASTER] = conflict_keys->are_pending = true;
    return db_run(conflict_keys->dbs[MASTER], err,
                  "DELETE FROM %C WHERE set_id = %S AND key_hash = %l;"
                  "INSERT INTO %C (set_id, key_hash, table_hash, cause) VALUES (%S, %l, %l, %d)",
                  TABLE, conflict_keys->set_id, pair->hash, TABLE, conflict_keys->set_id, pair->hash, pair->hash,
                  KEY_WHOLE_TABLE);
}

bool conflict_keys_set_master_point(struct conflict_keys *conflict_keys, struct sequence point, struct error *err)
{
    return db_run(conflict_keys->dbs[REPLICA], err,
                  "DELETE FROM %C WHERE set_id = %S AND replica_point IS NULL;"
                  "UPDATE %C SET master_point = %P WHERE set_id = %S AND master_point IS NULL",
                  TABLE, conflict_keys->set_id, TABLE, &point, conflict_keys->set_id);
}

bool conflict_keys_clear_master(struct conflict_keys *conflict_keys, struct error *err)
{
    bool ok = !conflict_keys->exist[MASTER] ||
              db_run(conflict_keys->dbs[MASTER], err, "DELETE FROM %C WHERE set_id = %S", TABLE, conflict_keys->set_id);
    conflict_keys->exist[MASTER] = conflict_keys->are_pending = !ok;
    return ok;
}

bool conflict_keys_delete_passed(struct conflict_keys *conflict_keys, struct sequence master, struct sequence replica,
                                 struct error *err)
{
    if (!conflict_keys->exist[REPLICA] || conflict_keys->are_pending) {
        return true;
    }
    SCOPED(arena_free) struct arena arena = {0};
    struct db *db = conflict_keys->dbs[REPLICA];
    const char *passed = sql_format(db, &arena, "replica_point <= %P AND master_point <= %P", &replica, &master);
    bool any = false;
    return any_match(conflict_keys, REPLICA, passed, &any, err) &&
           (!any || (db_run(db, err, "DELETE FROM %C WHERE set_id = %S AND %R", TABLE, conflict_keys->set_id, passed) &&
                     any_match(conflict_keys, REPLICA, "1 = 1", &conflict_keys->exist[REPLICA], err)));
}
