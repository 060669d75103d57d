#include "define/ddl/loose_key.h"

#include "base/log.h"
#include "define/ddl/table_rebuild.h"
#include "mapping/schema_diff.h"

#define MATCH_INDEX "spillway_match"
#define RANGE_INDEX "spillway_range"

static const struct index *find_index(const struct table *table, const char *name)
{
    for (size_t i = 0; i < table->index_count; i++) {
        if (strstr(table->indexes[i].name, name) != NULL) {
            return &table->indexes[i];
        }
    }
    return NULL;
}

static const struct index *find_match_index(const struct table *table)
{
    return find_index(table, MATCH_INDEX);
}

static bool has_same_columns(const struct index *index, const struct index *other)
{
    return index != NULL && index->column_count == other->column_count &&
           memcmp(index->columns, other->columns, index->column_count * sizeof *index->columns) == 0;
}

static bool has_index_on(const struct table *table, const struct index *key)
{
    return has_same_columns(find_match_index(table), key) || has_same_columns(find_index(table, RANGE_INDEX), key);
}

bool loose_key_can_match(const struct table *table)
{
    return find_match_index(table) != NULL;
}

static bool store_awaits_key(struct alter_state *state, bool awaits, struct error *err)
{
    return awaits == state->looseness.awaits_key ||
           alter_state_store_looseness(state, (struct looseness){awaits, state->looseness.columns}, err);
}

bool loose_key_drop(struct alter_state *state, struct error *err)
{
    const struct target_driver *driver = state->db->driver->target;
    return store_awaits_key(state, true, err) &&
           (driver->plan_drop_key == NULL || (driver->plan_drop_key(state->db, state->table, &state->plan, err) &&
                                              alter_state_run(state, err) && alter_state_describe(state, err)));
}

/* The place in the member's layout of one of the source's former columns; or -1. */
static int find_former_column(const struct target_alteration *alteration, size_t former)
{
    const struct projection *projection = alteration->projection;
    for (size_t i = 0; i < projection->layout.column_count; i++) {
        if (projection->value_sources[i].from == FROM_AFTER_IMAGE &&
            (int)projection->value_sources[i].index == alteration->diff->new_indexes[former]) {
            return (int)i;
        }
    }
    return -1;
}

/* The source's former key or the member's present one, in the target table. Empty if the table lacks a key column. */
static struct index find_key(const struct alter_state *state, bool is_former)
{
    const struct table *layout = &state->alteration->projection->layout;
    const struct table *keyed = is_former ? state->alteration->diff->former : layout;
    struct index key = {.columns = ARENA_NEW(state->arena, size_t, keyed->key_count), .column_count = keyed->key_count};
    for (size_t i = 0; i < key.column_count; i++) {
        int column = is_former ? find_former_column(state->alteration, keyed->key[i]) : (int)keyed->key[i];
        int place = column < 0 ? -1
                               : table_find_column(state->table, layout->columns[column].name,
                                                   state->db->driver->dialect.ignores_case);
        key.columns[i] = (size_t)place;
        key.column_count = place >= 0 ? key.column_count : 0;
    }
    return key;
}

/* The member's key; empty unless the old rows have all its columns. */
static struct index find_key_of_old_rows(const struct alter_state *state)
{
    const struct projection *projection = state->alteration->projection;
    struct index key = find_key(state, false);
    for (size_t i = 0; i < key.column_count; i++) {
        size_t column = projection->value_sources[projection->layout.key[i]].index;
        key.column_count = column < projection->source->column_count && !state->alteration->diff->is_new[column]
                               ? key.column_count
                               : 0;
    }
    return key;
}

static bool drop_index(struct alter_state *state, const char *name, struct error *err)
{
    const struct index *index = find_index(state->table, name);
    if (index != NULL) {
        state->db->driver->objects->plan_drop_index(state->db, state->table, index->name, &state->plan);
    }
    return index == NULL || alter_state_run(state, err);
}

static bool add_in_place(struct alter_state *state, struct error *err)
{
    const struct target_alteration *alteration = state->alteration;
    const struct target_driver *driver = state->db->driver->target;
    const struct index key = find_key(state, false);
    /* A partitioned table cannot take an existing index as its key. */
    if (driver->plan_key_swap != NULL && key.column_count > 0 && !state->table->has_partitions) {
        return driver->plan_key_swap(state->db, state->table, &key, &state->plan, err) && alter_state_run(state, err);
    }
    const struct schema_diff diff = {alteration->site->source.data, state->db, alteration->projection,
                                     .table = state->table};
    return schema_diff_plan(&diff, &(struct schema_difference){.kind = DIFFERS_KEY}, NULL, CONVERT_EXACTLY,
                            &state->plan, err) &&
           alter_state_run(state, err);
}

bool loose_key_add(struct alter_state *state, struct error *err)
{
    if (!(table_needs_rebuilds(state) ? table_rebuild(state, false, err) : add_in_place(state, err)) ||
        !alter_state_describe(state, err)) {
        return false;
    }
    return drop_index(state, MATCH_INDEX, err) && drop_index(state, RANGE_INDEX, err) &&
           store_awaits_key(state, false, err);
}

/* A target may make up values for a new column or for a NULL, by which the refresh would match the wrong rows. */
static bool old_rows_have_key(struct alter_state *state, bool *have, struct error *err)
{
    const struct projection *projection = state->alteration->projection;
    const struct index key = find_key_of_old_rows(state);
    SCOPED(sql_free) struct sql any = {.db = state->db};
    int64_t has_null = 0;
    for (size_t i = 0; i < key.column_count; i++) {
        const struct column *column = &state->table->columns[key.columns[i]];
        if (!column->not_null) {
            sql_add(&any, " OR %N IS NULL", column->name);
        }
    }
    bool ok = any.text.length == 0 || db_number(state->db, &has_null, err, "SELECT 1 FROM %T WHERE 0 = 1%R LIMIT 1",
                                                state->table, sql_text(&any));
    *have = projection->layout.key_count == 0 || projection->is_rekeyed ||
            (key.column_count > 0 && !has_null && find_match_index(state->table) == NULL);
    return ok;
}

/* Without an index the table is read from one snapshot, or copied whole, so a refusal stops nothing. */
static bool add_index(struct alter_state *state, const char *name, struct index index, struct error *err)
{
    const struct object_driver *driver = state->db->driver->objects;
    index.name = name;
    return index.column_count == 0 || index.column_count > driver->most_index_columns ||
           (driver->plan_index(state->db, state->table, &index, &state->plan, err) && alter_state_run(state, err) &&
            alter_state_describe(state, err)) ||
           alter_was_rejected(err);
}

/* A range index may be left over from an earlier change of the key. */
static bool add_indexes(struct alter_state *state, struct error *err)
{
    const struct index former = find_key(state, true);
    if (find_match_index(state->table) == NULL &&
        !add_index(state, MATCH_INDEX, former.column_count > 0 ? former : find_key_of_old_rows(state), err)) {
        return false;
    }
    const struct index key = find_key(state, false);
    return has_index_on(state->table, &key) ||
           (drop_index(state, RANGE_INDEX, err) && add_index(state, RANGE_INDEX, key, err));
}

bool loose_key_settle(struct alter_state *state, struct error *err)
{
    bool rebuilds = table_needs_rebuilds(state) && member_can_reload(state->member);
    bool may_fit = true;
    if (!state->looseness.awaits_key && !(rebuilds && state->needs_rebuild)) {
        return true;
    }
    if (!alter_state_describe(state, err) ||
        (state->looseness.awaits_key && !old_rows_have_key(state, &may_fit, err))) {
        return false;
    }
    if (may_fit && loose_key_add(state, err)) {
        return true;
    }
    if ((may_fit && !alter_was_rejected(err)) || !alter_state_require_reload(state, err) ||
        !loose_key_drop(state, err)) {
        return false;
    }
    log_notice("set %s: table %s gets its key after its refresh, because its old rows do not fit",
               state->alteration->site->set.name, state->table->label);
    return (!rebuilds || (table_rebuild(state, true, err) && alter_state_describe(state, err))) &&
           add_indexes(state, err);
}

/* The mapping's key, in its target table. */
static struct index find_mapped_key(const struct mapping *mapping, struct arena *arena)
{
    struct index key = {0};
    for (size_t place = 0; place < mapping->source->key_count; place++) {
        for (const struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count;
             column++) {
            if (column->index == mapping->source->key[place]) {
                *ARENA_PUSH(arena, key.columns, key.column_count) = (size_t)(column->target - mapping->target->columns);
            }
        }
    }
    return key;
}

bool loose_key_needs_filling(const struct mapping *mapping, struct arena *arena)
{
    const struct index key = find_mapped_key(mapping, arena);
    return loose_key_can_match(mapping->target) && !has_same_columns(find_match_index(mapping->target), &key);
}

/* Old rows that all have one made-up key, and cannot be matched, would go with the first range. */
const struct table *loose_key_as_keyed(const struct mapping *mapping, struct arena *arena)
{
    const struct index key = find_mapped_key(mapping, arena);
    struct table *table = (struct table *)arena_copy(arena, mapping->target, sizeof *table);
    bool keeps_old_rows = loose_key_can_match(table);
    table->key = key.columns;
    table->key_count = key.column_count;
    table->columns = (struct column *)arena_copy(arena, table->columns, table->column_count * sizeof *table->columns);
    for (size_t i = 0; i < key.column_count; i++) {
        keeps_old_rows |= !table->columns[key.columns[i]].not_null;
        table->columns[key.columns[i]].not_null = true;
    }
    return keeps_old_rows && key.column_count > 0 && has_index_on(table, &key) ? table : NULL;
}

bool loose_key_match_rows(struct mapping *mapping, bool keeps_key, struct arena *arena)
{
    const struct index *index = find_match_index(mapping->target);
    if (index == NULL) {
        return keeps_key;
    }
    struct table *source = (struct table *)arena_copy(arena, mapping->source, sizeof *source);
    size_t matched = 0;
    mapping->source = source;
    mapping->columns =
        (struct mapped_column *)arena_copy(arena, mapping->columns, mapping->column_count * sizeof *mapping->columns);
    mapping->keyed = true;
    source->key = NULL;
    source->key_count = 0;
    for (struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count; column++) {
        bool is_matched = false;
        for (size_t i = 0; i < index->column_count; i++) {
            is_matched |= column->target == &mapping->target->columns[index->columns[i]];
        }
        matched += is_matched;
        column->is_key = is_matched || (keeps_key && column->is_key);
        if (column->is_key) {
            *ARENA_PUSH(arena, source->key, source->key_count) = column->index;
        }
    }
    return matched == index->column_count;
}
