#include "define/ddl/loose_key.h"

#include "base/log.h"
#include "define/ddl/table_rebuild.h"
#include "mapping/schema_diff.h"

#define MATCH_INDEX "spillway_match"

static const struct index *find_match_index(const struct table *table)
{
    for (size_t i = 0; i < table->index_count; i++) {
        if (strstr(table->indexes[i].name, MATCH_INDEX) != NULL) {
            return &table->indexes[i];
        }
    }
    return NULL;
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

/* The member's key, in the target table. It has no columns unless the table has them all. */
static struct index find_wanted_key(const struct alter_state *state)
{
    const struct table *layout = &state->alteration->projection->layout;
    struct index key = {.columns = ARENA_NEW(state->arena, size_t, layout->key_count),
                        .column_count = layout->key_count};
    for (size_t i = 0; i < key.column_count; i++) {
        int place = table_find_column(state->table, layout->columns[layout->key[i]].name,
                                      state->db->driver->dialect.ignores_case);
        key.columns[i] = (size_t)place;
        key.column_count = place >= 0 ? key.column_count : 0;
    }
    return key;
}

static bool add_in_place(struct alter_state *state, struct error *err)
{
    const struct target_alteration *alteration = state->alteration;
    const struct target_driver *driver = state->db->driver->target;
    const struct index key = find_wanted_key(state);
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
    const struct index *index = find_match_index(state->table);
    if (index != NULL) {
        state->db->driver->objects->plan_drop_index(state->db, state->table, index->name, &state->plan);
    }
    return (index == NULL || alter_state_run(state, err)) && store_awaits_key(state, false, err);
}

/* The target table's column for one of the source's; or -1. */
static int find_copy(const struct alter_state *state, int source_column)
{
    const struct projection *projection = state->alteration->projection;
    for (size_t i = 0; i < projection->layout.column_count; i++) {
        if (projection->value_sources[i].from == FROM_AFTER_IMAGE &&
            (int)projection->value_sources[i].index == source_column) {
            return table_find_column(state->table, projection->layout.columns[i].name,
                                     state->db->driver->dialect.ignores_case);
        }
    }
    return -1;
}

/* The source's former or present key, in the target table. It has no columns unless the old rows have them all. */
static struct index find_key(const struct alter_state *state, bool is_former)
{
    const struct column_diff *diff = state->alteration->diff;
    const struct table *source = is_former ? diff->former : diff->table;
    struct index key = {MATCH_INDEX, ARENA_NEW(state->arena, size_t, source->key_count),
                        .column_count = source->key_count};
    for (size_t i = 0; i < key.column_count; i++) {
        int column = is_former ? diff->new_indexes[source->key[i]] : (int)source->key[i];
        int place = column >= 0 && !diff->is_new[column] ? find_copy(state, column) : -1;
        key.columns[i] = (size_t)place;
        key.column_count = place >= 0 ? key.column_count : 0;
    }
    return key;
}

/* A target may make up values for a new column or for a NULL, by which the refresh would match the wrong rows. */
static bool old_rows_have_key(struct alter_state *state, bool *have, struct error *err)
{
    const struct projection *projection = state->alteration->projection;
    const struct index key = find_key(state, false);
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

/* Without an index the table is copied whole, so a refusal stops nothing. */
static bool add_match_index(struct alter_state *state, struct error *err)
{
    const struct object_driver *driver = state->db->driver->objects;
    struct index index = find_key(state, true);
    index = index.column_count > 0 ? index : find_key(state, false);
    return find_match_index(state->table) != NULL || index.column_count == 0 ||
           index.column_count > driver->most_index_columns ||
           (driver->plan_index(state->db, state->table, &index, &state->plan, err) && alter_state_run(state, err)) ||
           alter_was_rejected(err);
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
           add_match_index(state, err);
}

bool loose_key_match_rows(struct mapping *mapping, struct arena *arena)
{
    const struct index *index = find_match_index(mapping->target);
    if (index == NULL) {
        return false;
    }
    struct table *source = (struct table *)arena_copy(arena, mapping->source, sizeof *source);
    mapping->source = source;
    mapping->columns =
        (struct mapped_column *)arena_copy(arena, mapping->columns, mapping->column_count * sizeof *mapping->columns);
    mapping->keyed = true;
    source->key = NULL;
    source->key_count = 0;
    for (struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count; column++) {
        column->is_key = false;
        for (size_t i = 0; i < index->column_count; i++) {
            column->is_key |= column->target == &mapping->target->columns[index->columns[i]];
        }
        if (column->is_key) {
            *ARENA_PUSH(arena, source->key, source->key_count) = column->index;
        }
    }
    return source->key_count == index->column_count;
}
