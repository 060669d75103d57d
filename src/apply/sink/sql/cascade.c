#include "apply/sink/sql/cascade.h"

#include "model/spool.h"

enum {
    MAX_IN_LIST = 500,
    MAX_DEPTH = 32 /* engines refuse deeper cascades, so only a wrong copy can reach this depth */
};

struct cascade {
    struct db *db;
    const struct table_map *table_map;
    const struct sequence *sync_positions;
    bool *has_rows;
    const struct change *cause;
};

/* A delete or update of the member's rows that equal any of the matches. Rows have the source's layout. */
struct row_action {
    size_t member;
    struct row_list matches;      /* all have values in the same columns, and absent ones elsewhere */
    const struct value *assigned; /* absent where a column stays; NULL if the rows are deleted */
};

static const struct mapped_column *find_mapped(const struct mapping *mapping, size_t index)
{
    for (size_t i = 0; i < mapping->column_count; i++) {
        if (mapping->columns[i].index == index) {
            return &mapping->columns[i];
        }
    }
    return NULL;
}

static bool compares_alike(const struct mapping *mapping, size_t index)
{
    const struct mapped_column *column = find_mapped(mapping, index);
    return column != NULL && (text_equal(column->source->collation, column->target->collation) ||
                              !(column->source->loose_equality || column->target->loose_equality));
}

/* A copy that does not compute a generated column would keep the value from before the update. */
static bool can_repeat_updates(const struct mapping *mapping)
{
    for (size_t i = 0; i < mapping->column_count; i++) {
        if (mapping->columns[i].source->generated) {
            return false;
        }
    }
    return true;
}

/* Skips polled members, which do not show the table as of a log position. Returns table_map->count if none is left. */
static size_t member_of(const struct table_map *table_map, const struct table *table)
{
    size_t member = 0;
    while (member < table_map->count &&
           (table_map->mappings[member].source != table || !member_is_logged(table_map->projections[member].member))) {
        member++;
    }
    return member;
}

static bool is_path_traceable(const struct cascade *cascade, size_t member, bool *seen)
{
    const struct mapping *mapping = &cascade->table_map->mappings[member];
    seen[member] = true;
    for (size_t i = 0; i < mapping->source->reference_count; i++) {
        const struct reference *reference = &mapping->source->references[i];
        bool updates = reference->on_delete == ACTION_SET_NULL || reference->on_update != ACTION_NONE;
        bool exact = !reference->spells_otherwise && (!updates || can_repeat_updates(mapping));
        for (size_t j = 0; j < reference->column_count; j++) {
            exact &= compares_alike(mapping, reference->columns[j]);
        }
        if (!exact || reference->parent == NULL) {
            return false;
        }
        if (reference->parent->reference_count == 0) {
            continue;
        }
        size_t parent = member_of(cascade->table_map, reference->parent);
        exact = parent < cascade->table_map->count && change_follows(cascade->cause, cascade->sync_positions[parent]);
        for (size_t j = 0; exact && j < reference->column_count; j++) {
            /* An update does not cascade beyond a row that already had the new value, in a form that compares equal. */
            size_t column = reference->parent_columns[j];
            exact = find_mapped(&cascade->table_map->mappings[parent], column) != NULL &&
                    !(reference->on_update != ACTION_NONE && reference->parent->columns[column].loose_equality &&
                      table_refers_with(reference->parent, column));
        }
        if (!exact || (!seen[parent] && !is_path_traceable(cascade, parent, seen))) {
            return false;
        }
    }
    return true;
}

bool cascade_is_traceable(const struct table_map *table_map, const struct sequence *sync_positions, size_t member,
                          const struct change *change)
{
    const struct mapping *mapping = &table_map->mappings[member];
    if (change->operation == CHANGE_INDIRECT_CASCADE) {
        SCOPED(free_at) bool *seen = memory_zeroed(table_map->count * sizeof *seen);
        bool is_traceable = is_path_traceable(
            &(struct cascade){.table_map = table_map, .sync_positions = sync_positions, .cause = change}, member, seen);
        return is_traceable;
    }
    bool exact = change->after == NULL || can_repeat_updates(mapping);
    for (size_t i = 0; i < mapping->source->column_count; i++) {
        exact &= !value_has_data(&change->before[i]) || compares_alike(mapping, i);
    }
    return exact;
}

static bool may_be_updated_by_delete(const struct table *table)
{
    for (const struct reference *reference = table->references;
         reference != NULL && reference < table->references + table->reference_count; reference++) {
        bool propagates = reference->on_update != ACTION_NONE && reference->parent != NULL;
        for (size_t i = 0; propagates && i < reference->column_count; i++) {
            if (table_refers_with(reference->parent, reference->parent_columns[i])) {
                return true;
            }
        }
        if (reference->on_delete == ACTION_SET_NULL) {
            return true;
        }
    }
    return false;
}

/*
 * A cascading delete can be put off past changes to tables that the cascade cannot reach, and past deletes from tables
 * where the cascade also only deletes.
 */
size_t cascade_run_length(const struct table_map *table_map, const struct change *changes, size_t count)
{
    bool pending = false;
    for (size_t i = 0; i < count; i++) {
        enum operation operation = changes[i].operation;
        const struct table *table = table_map->mappings[table_map->writers.first[changes[i].source_table]].source;
        bool deletes = operation == CHANGE_DELETE || (operation == CHANGE_CASCADE && changes[i].after == NULL);
        if (pending && operation != CHANGE_INDIRECT_CASCADE && table->reference_count > 0 &&
            (!deletes || may_be_updated_by_delete(table))) {
            return i;
        }
        if (operation == CHANGE_RANGE_DELETE || (operation == CHANGE_CASCADE && !deletes)) {
            return i + 1;
        }
        pending |= operation == CHANGE_CASCADE;
    }
    return count;
}

static size_t count_present(const struct table *table, const struct value *row)
{
    size_t present = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        present += value_has_data(&row[i]);
    }
    return present;
}

/* There are several matches only if they have one column. */
static void add_condition(struct sql *sql, const struct mapping *mapping, struct row_list matches)
{
    size_t terms = 0;
    for (const struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count;
         column++) {
        if (!value_has_data(&matches.rows[0][column->index])) {
            continue;
        }
        sql_add(sql, "%&%K IN (", terms++, "", column->target);
        for (size_t i = 0; i < matches.count; i++) {
            const struct value *value = &matches.rows[i][column->index];
            /* A value that the column cannot hold matches no row. */
            bool fits = sql->db->driver->target->validate_value(value, column) == NULL;
            sql_add(sql, "%,", i);
            sql->db->driver->target->add_value(sql, fits ? value : &NULL_VALUE, column->target);
        }
        sql_add(sql, ")");
    }
}

static bool change_rows(const struct cascade *cascade, const struct row_action *action, const char *condition,
                        struct error *err)
{
    const struct mapping *mapping = &cascade->table_map->mappings[action->member];
    if (action->assigned == NULL) {
        cascade->has_rows[action->member] = false;
        return db_run(cascade->db, err, "DELETE FROM %T WHERE %R", mapping->target, condition);
    }
    SCOPED(sql_free) struct sql assignments = {.db = cascade->db};
    bool ok = true;
    for (size_t i = 0; ok && i < mapping->column_count; i++) {
        const struct mapped_column *column = &mapping->columns[i];
        const struct value *value = &action->assigned[column->index];
        const char *reason = value_has_data(value) ? cascade->db->driver->target->validate_value(value, column) : NULL;
        ok = reason == NULL || mapping_reject_value(mapping, column, action->assigned, reason, err);
        if (value->tag != VALUE_ABSENT) {
            sql_add(&assignments, "%,%N = ", assignments.text.length, column->target->name);
            cascade->db->driver->target->add_value(&assignments, value, column->target);
        } else if (column->target->self_updating) {
            sql_add(&assignments, "%,%N = %N", assignments.text.length, column->target->name, column->target->name);
        }
    }
    return ok &&
           db_run(cascade->db, err, "UPDATE %T SET %R WHERE %R", mapping->target, sql_text(&assignments), condition);
}

/* The action that a parent's action causes in a member whose rows refer to the parent's. */
struct child_action {
    struct row_sink sink;
    const struct reference *reference;
    struct row_action action;
    struct spool keys; /* the referenced columns of the affected parent rows */
};

static bool spool_key(struct row_sink *sink, const struct value *row, struct error *err)
{
    struct child_action *child_action = (struct child_action *)sink;
    for (size_t i = 0; i < child_action->reference->column_count; i++) {
        if (!value_has_data(&row[i])) {
            return true;
        }
    }
    return spool_add_row(&child_action->keys, row, child_action->reference->column_count, err);
}

static bool read_keys(const struct cascade *cascade, const struct mapping *parent, const char *condition,
                      struct child_action *child_action, struct arena *arena, struct error *err)
{
    const struct reference *reference = child_action->reference;
    struct column *columns = ARENA_NEW(arena, struct column, reference->column_count);
    struct sql select = {.db = cascade->db};
    for (size_t i = 0; i < reference->column_count; i++) {
        columns[i] = *find_mapped(parent, reference->parent_columns[i])->target;
        sql_add(&select, "%R%N", i == 0 ? "SELECT " : ", ", columns[i].name);
    }
    sql_add(&select, " FROM %T WHERE %R", parent->target, condition);
    return cascade->db->driver->sql->scan(cascade->db, sql_finish(&select, arena), columns, reference->column_count,
                                          ENCODING_MODEL, &child_action->sink, err);
}

static size_t list_child_actions(const struct cascade *cascade, const struct row_action *action, struct arena *arena,
                                 struct child_action **children)
{
    const struct table_map *table_map = cascade->table_map;
    const struct mapping *parent = &table_map->mappings[action->member];
    size_t count = 0;
    /* If a table has several copies, only the first passes the cascade on. */
    for (size_t member = 0; member_of(table_map, parent->source) == action->member && member < table_map->count;
         member++) {
        const struct table *child = table_map->mappings[member].source;
        for (size_t i = 0;
             change_follows(cascade->cause, cascade->sync_positions[member]) && i < child->reference_count; i++) {
            const struct reference *reference = &child->references[i];
            struct value *assigned = NULL;
            if (reference->parent == parent->source &&
                reference_acts(reference, child, action->assigned, arena, &assigned)) {
                *ARENA_PUSH(arena, *children, count) = (struct child_action){
                    {.take = spool_key}, reference, {.member = member, .assigned = assigned}, EMPTY_SPOOL};
            }
        }
    }
    return count;
}

static bool apply_action(const struct cascade *cascade, const struct row_action *action, int depth, struct error *err);

static bool apply_child_action(const struct cascade *cascade, struct child_action *child_action, int depth,
                               struct error *err)
{
    const struct reference *reference = child_action->reference;
    size_t width = cascade->table_map->mappings[child_action->action.member].source->column_count;
    struct spool_reader reader = {0};
    bool ok = true;
    for (bool more = true; ok && more;) {
        SCOPED(arena_free) struct arena arena = {0};
        struct row_action action = child_action->action;
        struct cursor record;
        while (action.matches.count < MAX_IN_LIST && (ok = spool_next(&child_action->keys, &reader, &record, err)) &&
               (more = record.at != NULL)) {
            struct value *match = ARENA_NEW(&arena, struct value, width);
            for (size_t i = 0; i < reference->column_count; i++) {
                row_decode(&record, &match[reference->columns[i]], 1);
            }
            row_list_add(&action.matches, row_copy(match, width, &arena), &arena);
        }
        ok = ok && (action.matches.count == 0 || apply_action(cascade, &action, depth + 1, err));
    }
    buffer_free(&reader.window);
    return ok;
}

static bool apply_slice(const struct cascade *cascade, const struct row_action *action, struct row_list slice,
                        int depth, struct error *err)
{
    const struct mapping *mapping = &cascade->table_map->mappings[action->member];
    SCOPED(arena_free) struct arena arena = {0};
    struct sql sql = {.db = cascade->db};
    add_condition(&sql, mapping, slice);
    const char *condition = sql_finish(&sql, &arena);
    struct child_action *children = NULL;
    size_t count = list_child_actions(cascade, action, &arena, &children);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        ok = read_keys(cascade, mapping, condition, &children[i], &arena, err);
    }
    ok = (ok && change_rows(cascade, action, condition, err)) ||
         error_wrap(err, "repeating a foreign key's action in target table %s", mapping->target->label);
    for (size_t i = 0; i < count; i++) {
        ok = ok && apply_child_action(cascade, &children[i], depth, err);
        spool_free(&children[i].keys);
    }
    return ok;
}

static bool apply_action(const struct cascade *cascade, const struct row_action *action, int depth, struct error *err)
{
    const struct mapping *mapping = &cascade->table_map->mappings[action->member];
    if (depth > MAX_DEPTH) {
        error_set(err, ERROR_STOP, "a cascade through target table %s is deeper than the source allows",
                  mapping->target->label);
        return error_hint(
            err,
            "the target's rows differ from the source's; reload them with `spillway set alter CONTROL SET --refresh`");
    }
    size_t slice_size = count_present(mapping->source, action->matches.rows[0]) == 1 ? MAX_IN_LIST : 1;
    for (size_t done = 0; done < action->matches.count; done += slice_size) {
        size_t rest = action->matches.count - done;
        struct row_list slice = {action->matches.rows + done, rest < slice_size ? rest : slice_size};
        if (!apply_slice(cascade, action, slice, depth, err)) {
            return false;
        }
    }
    return true;
}

/* Whether both cascades delete by the same columns, and lie on the same side of every sync position. */
static bool can_share_statement(const struct cascade *cascade, const struct change *first, const struct change *other)
{
    bool alike = other->operation == CHANGE_CASCADE && other->source_table == first->source_table &&
                 first->after == NULL && other->after == NULL;
    for (size_t i = 0; alike && i < cascade->table_map->source_tables[first->source_table].table->column_count; i++) {
        alike = value_has_data(&first->before[i]) == value_has_data(&other->before[i]);
    }
    for (size_t member = 0; alike && member < cascade->table_map->count; member++) {
        alike = change_follows(first, cascade->sync_positions[member]) ==
                change_follows(other, cascade->sync_positions[member]);
    }
    return alike;
}

bool cascade_apply(struct db *target, const struct table_map *table_map, const struct sequence *sync_positions,
                   const struct change *changes, size_t count, bool *has_rows, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    bool *done = NULL;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        if (changes[i].operation != CHANGE_CASCADE || (done != NULL && done[i])) {
            continue;
        }
        done = done != NULL ? done : ARENA_NEW(&arena, bool, count);
        struct cascade cascade = {target, table_map, sync_positions, has_rows, &changes[i]};
        struct row_action action = {.assigned = changes[i].after};
        for (size_t j = i; j < count; j++) {
            if (j == i || (!done[j] && can_share_statement(&cascade, &changes[i], &changes[j]))) {
                row_list_add(&action.matches, changes[j].before, &arena);
                done[j] = true;
            }
        }
        for (action.member = table_map->writers.first[changes[i].source_table]; ok && action.member < table_map->count;
             action.member = table_map->writers.next[action.member]) {
            ok = !change_follows(&changes[i], sync_positions[action.member]) || apply_action(&cascade, &action, 0, err);
        }
    }
    return ok;
}
