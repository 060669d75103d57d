#include "apply/poll/view_diff.h"

#define HASH_RANGE (INT64_C(1) << 62)

enum {
    MAX_IN_LIST = 1000,
    MEMORY_PER_BYTE = 16
};

struct entry {
    int64_t key_hash;
    struct value encoded;
    bool is_new;
    bool is_matched; /* the other cycle has an equal row */
};

struct comparison {
    struct row_sink sink;
    const struct poll *poll;
    const struct projection *projection;
    const struct transaction *transaction;
    struct arena arena;
    struct entry *entries;
    size_t count;
    struct value *before;
    struct value *after;
    bool sends_deletes; /* deletes go first, since the target may treat two forms of a key as equal */
    bool sends_others;
};

static void decode(const struct comparison *comparison, const struct value *encoded, struct value *row)
{
    struct cursor in = cursor_over(encoded->bytes, encoded->length);
    row_decode(&in, row, comparison->projection->rows->column_count);
}

static int64_t hash_key(const struct comparison *comparison, const struct value *encoded)
{
    const struct projection *projection = comparison->projection;
    decode(comparison, encoded, comparison->after);
    uint64_t hash =
        projection->layout.key_count > 0 ? projection_hash_key(projection, comparison->after) : value_hash(encoded, 0);
    return (int64_t)(hash % HASH_RANGE);
}

static void add_entry(struct comparison *comparison, int64_t key_hash, const struct value *encoded, bool is_new)
{
    struct value copy =
        value_bytes(VALUE_BLOB, arena_copy(&comparison->arena, encoded->bytes, encoded->length), encoded->length);
    *ARENA_PUSH(&comparison->arena, comparison->entries, comparison->count) =
        (struct entry){key_hash, copy, is_new, false};
}

static bool take_old_row(struct row_sink *sink, const struct value *row, struct error *err)
{
    add_entry((struct comparison *)sink, row[0].integer, &row[1], false);
    return value_has_bytes(&row[1]) || error_set(err, ERROR_STOP, "spillway_view_row is damaged");
}

static bool collect(struct comparison *comparison, int64_t low, int64_t high, struct error *err)
{
    static const struct column columns[] = {{.kind = KIND_INTEGER, .bookkeeping = true},
                                            {.kind = KIND_BLOB, .bookkeeping = true}};
    struct db *db = comparison->poll->context->db.checkpoint;
    struct spool_reader reader = {0};
    struct cursor record;
    bool ok = true;
    while ((ok = spool_next(&comparison->poll->rows, &reader, &record, err)) && record.at != NULL) {
        struct value encoded = value_bytes(VALUE_BLOB, record.at, record.remaining);
        int64_t key_hash = hash_key(comparison, &encoded);
        if (key_hash >= low && key_hash <= high) {
            add_entry(comparison, key_hash, &encoded, true);
        }
    }
    buffer_free(&reader.window);
    const char *query = sql_format(
        db, &comparison->arena, "SELECT key_hash, encoded FROM %C WHERE generation = %l AND key_hash BETWEEN %l AND %l",
        "spillway_view_row", comparison->projection->member->generation, low, high);
    return ok && db->driver->sql->scan(db, query, columns, COUNT_OF(columns), ENCODING_MODEL, &comparison->sink, err);
}

static int compare_entries(const void *a, const void *b)
{
    const struct entry *left = a;
    const struct entry *right = b;
    int order = left->key_hash != right->key_hash
                    ? (left->key_hash > right->key_hash) - (left->key_hash < right->key_hash)
                    : value_compare(&left->encoded, &right->encoded);
    return order != 0 ? order : left->is_new - right->is_new;
}

/* Among equal rows, the sort has put the old ones first. */
static void match_equal_rows(struct entry *entries, size_t count)
{
    for (size_t old = 0, i = 0; i < count; i++) {
        if (value_compare(&entries[old].encoded, &entries[i].encoded) != 0) {
            old = i;
        } else if (entries[i].is_new && !entries[old].is_new) {
            entries[old++].is_matched = true;
            entries[i].is_matched = true;
        }
    }
}

static bool have_same_key(const struct comparison *comparison, const struct entry *a, const struct entry *b)
{
    const struct projection *projection = comparison->projection;
    bool same = projection->layout.key_count > 0 && a->key_hash == b->key_hash;
    if (same) {
        decode(comparison, &a->encoded, comparison->before);
        decode(comparison, &b->encoded, comparison->after);
    }
    for (size_t i = 0; same && i < projection->layout.key_count; i++) {
        size_t index = projection->value_sources[projection->layout.key[i]].index;
        same = value_compare(&comparison->before[index], &comparison->after[index]) == 0;
    }
    return same;
}

/* Another entry with the same key, among the new rows or the old as `is_new` says; or NULL. */
static const struct entry *find_same_key(const struct comparison *comparison, size_t index, bool is_new)
{
    const struct entry *entry = &comparison->entries[index];
    const struct entry *other = entry;
    while (comparison->projection->layout.key_count > 0 && other > comparison->entries &&
           other[-1].key_hash == entry->key_hash) {
        other--;
    }
    for (; comparison->projection->layout.key_count > 0 && other < comparison->entries + comparison->count &&
           other->key_hash == entry->key_hash;
         other++) {
        if (other != entry && other->is_new == is_new && have_same_key(comparison, other, entry)) {
            return other;
        }
    }
    return NULL;
}

static bool send_change(struct comparison *comparison, size_t index, struct error *err)
{
    const struct entry *entry = &comparison->entries[index];
    const struct member *member = comparison->projection->member;
    if (entry->is_new && find_same_key(comparison, index, true) != NULL) {
        const struct projection *projection = comparison->projection;
        struct buffer key = {0};
        value_describe(&comparison->after[projection->value_sources[projection->layout.key[0]].index], &key);
        error_set(err, ERROR_STOP, "view %s has several rows for one key of target table %s; the key starts with %s",
                  projection->source->label, member->target_name, buffer_text(&key));
        buffer_free(&key);
        return poll_hint_redefine(comparison->poll, "choose a unique --key, or none: ", " --key none", err);
    }
    const struct entry *counterpart = find_same_key(comparison, index, !entry->is_new);
    if ((!entry->is_new && counterpart != NULL) || (comparison->poll->is_reload && !member->complete)) {
        return true;
    }
    const struct entry *old = entry->is_new ? counterpart : entry;
    struct change change = {comparison->transaction, old != NULL ? comparison->before : NULL,
                            entry->is_new ? comparison->after : NULL, 0,
                            !entry->is_new        ? CHANGE_DELETE
                            : counterpart != NULL ? CHANGE_UPDATE
                                                  : CHANGE_INSERT};
    decode(comparison, &(old != NULL ? old : entry)->encoded, comparison->before);
    decode(comparison, &entry->encoded, comparison->after);
    return poll_add(comparison->poll, &change, err);
}

/* Rewrites in spillway_view_row all the rows of each key hash that has a change. */
static bool store(struct comparison *comparison, const bool *is_touched, struct error *err)
{
    struct db *db = comparison->poll->context->db.checkpoint;
    int64_t generation = comparison->projection->member->generation;
    struct sql list = {.db = db};
    bool ok = true;
    for (size_t i = 0, listed = 0; ok && i <= comparison->count; i++) {
        if (i < comparison->count && is_touched[i] && !comparison->entries[i].is_new) {
            sql_add(&list, "%,%l", listed++, comparison->entries[i].key_hash);
        }
        if (listed == MAX_IN_LIST || (i == comparison->count && listed > 0)) {
            ok = db_run(db, err, "DELETE FROM %C WHERE generation = %l AND key_hash IN (%R)", "spillway_view_row",
                        generation, sql_text(&list));
            list.text.length = listed = 0;
        }
    }
    sql_free(&list);
    struct mapping mapping = catalog_mapping(catalog_table(db, "spillway_view_row", &comparison->arena),
                                             db->driver->dialect.own_encoding, &comparison->arena);
    struct loader *loader = NULL;
    ok = ok && db->driver->sql->open_loader(db, &mapping, &loader, err);
    for (size_t i = 0; ok && i < comparison->count; i++) {
        const struct entry *entry = &comparison->entries[i];
        const struct value row[] = {value_integer(generation), value_integer(entry->key_hash),
                                    value_integer((int64_t)i), entry->encoded};
        ok = !is_touched[i] || !entry->is_new || loader->sink.take(&loader->sink, row, err);
    }
    return loader != NULL && loader->finish(loader, ok, err);
}

static bool compare_part(struct comparison *comparison, int64_t low, int64_t high, struct error *err)
{
    if (!collect(comparison, low, high, err)) {
        return false;
    }
    if (comparison->count == 0) {
        return true;
    }
    struct entry *entries = comparison->entries;
    qsort(entries, comparison->count, sizeof *entries, compare_entries);
    match_equal_rows(entries, comparison->count);
    bool *is_touched = ARENA_NEW(&comparison->arena, bool, comparison->count);
    bool ok = true;
    for (size_t i = 0; ok && comparison->sends_deletes && i < comparison->count; i++) {
        ok = entries[i].is_matched || entries[i].is_new || send_change(comparison, i, err);
    }
    if (!comparison->sends_others) {
        return ok;
    }
    for (size_t i = 0, first = 0; ok && i < comparison->count; i++) {
        first = entries[i].key_hash == entries[first].key_hash ? first : i;
        ok = entries[i].is_matched || !entries[i].is_new || send_change(comparison, i, err);
        is_touched[first] |= !entries[i].is_matched;
    }
    for (size_t i = 1; i < comparison->count; i++) {
        is_touched[i] |= entries[i].key_hash == entries[i - 1].key_hash && is_touched[i - 1];
    }
    return ok && store(comparison, is_touched, err);
}

bool view_diff_write(const struct poll *poll, const struct transaction *transaction, struct error *err)
{
    struct context *context = poll->context;
    const struct projection *projection = &context->table_map.projections[poll->member];
    int64_t parts =
        1 + MEMORY_PER_BYTE * (spool_length(&poll->rows) + poll->previous_bytes) / (int64_t)context->options->memory;
    bool ok = !poll->is_reload ||
              db_run(context->db.checkpoint, err,
                     "DELETE FROM %C WHERE generation = %l OR generation NOT IN (SELECT generation FROM %C)",
                     "spillway_view_row", projection->member->generation, "spillway_member");
    int64_t passes = parts == 1 || poll->is_reload ? 1 : 2;
    for (int64_t round = 0, step = HASH_RANGE / parts + 1; ok && round < passes * parts; round++) {
        int64_t part = round % parts;
        struct comparison comparison = {.sink.take = take_old_row,
                                        .poll = poll,
                                        .projection = projection,
                                        .transaction = transaction,
                                        .sends_deletes = round < parts,
                                        .sends_others = round >= (passes - 1) * parts};
        comparison.before = ARENA_NEW(&comparison.arena, struct value, projection->rows->column_count);
        comparison.after = ARENA_NEW(&comparison.arena, struct value, projection->rows->column_count);
        ok = compare_part(&comparison, part * step, (part + 1) * step - 1, err);
        arena_free(&comparison.arena);
    }
    return ok;
}
