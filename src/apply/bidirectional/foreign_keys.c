#include "apply/bidirectional/foreign_keys.h"

#include <stdlib.h>

#include "db/db.h"

static const struct table_pair *find_pair(const struct table_pairs *pairs, enum end end, const char *schema,
                                          const char *name)
{
    for (const struct table_pair *pair = pairs->items; pair < pairs->items + pairs->count; pair++) {
        const struct table *table = table_pair_table(pair, end);
        const struct db *db = pair->from[end]->db.source;
        if (name_compare(db->name_case, table->name, name) == 0 &&
            (!db->driver->dialect.has_schemas || text_equal(table->schema, schema))) {
            return pair;
        }
    }
    return NULL;
}

/* NULL unless all the named columns are replicated. */
static struct column_pair *find_columns(const struct table_pair *pair, enum end end, const char *const *names,
                                        size_t count, struct arena *arena)
{
    struct column_pair *columns = ARENA_NEW(arena, struct column_pair, count);
    size_t found = 0;
    for (size_t i = 0; pair != NULL && i < count; i++) {
        int index = table_find_column(table_pair_table(pair, end), names[i],
                                      pair->from[end]->db.source->driver->dialect.ignores_case);
        for (size_t j = 0; j < pair->column_count; j++) {
            if ((int)pair->columns[j].from[end]->index == index) {
                columns[found++] = pair->columns[j];
            }
        }
    }
    return found == count ? columns : NULL;
}

static size_t *find_key_order(const struct foreign_key *foreign_key, struct arena *arena)
{
    size_t count = foreign_key->constraint->column_count;
    size_t *order = ARENA_NEW(arena, size_t, count);
    size_t found = 0;
    for (size_t part = 0; count == foreign_key->parent->key_count && part < count; part++) {
        for (size_t i = 0; i < count; i++) {
            if (foreign_key->parent_columns[i].from[MASTER] == foreign_key->parent->columns[part].from[MASTER]) {
                order[part] = i;
                found++;
            }
        }
    }
    return found == count ? order : NULL;
}

static bool is_complete(const struct constraint *constraint)
{
    bool whole =
        constraint->kind == CONSTRAINT_FOREIGN_KEY && constraint->parent != NULL && constraint->column_count > 0;
    for (size_t i = 0; whole && i < constraint->column_count; i++) {
        whole = constraint->parent_columns[i] != NULL;
    }
    return whole;
}

static bool is_action(const char *words)
{
    return text_equal(words, "CASCADE") || (words != NULL && text_starts_with(words, "SET "));
}

bool foreign_keys_read(struct foreign_keys *foreign_keys, const struct table_pairs *pairs, const struct target *target,
                       struct arena *arena, struct error *err)
{
    struct constraints constraints = {0};
    if (!foreign_keys->db->driver->constraints->read(foreign_keys->db, arena, &constraints, err)) {
        return false;
    }
    for (const struct constraint *constraint = constraints.items; constraint < constraints.items + constraints.count;
         constraint++) {
        if (!is_complete(constraint)) {
            continue;
        }
        struct foreign_key foreign_key = {
            constraint, find_pair(pairs, foreign_keys->end, constraint->schema, constraint->table),
            find_pair(pairs, foreign_keys->end, constraint->parent_schema, constraint->parent),
            .has_action =
                target->enforces_references && (is_action(constraint->on_delete) || is_action(constraint->on_update))};
        foreign_key.child_columns =
            find_columns(foreign_key.child, foreign_keys->end, constraint->columns, constraint->column_count, arena);
        foreign_key.parent_columns = find_columns(foreign_key.parent, foreign_keys->end, constraint->parent_columns,
                                                  constraint->column_count, arena);
        foreign_key.child = foreign_key.child_columns != NULL ? foreign_key.child : NULL;
        foreign_key.parent = foreign_key.parent_columns != NULL ? foreign_key.parent : NULL;
        foreign_key.key_order =
            foreign_key.child != NULL && foreign_key.parent != NULL ? find_key_order(&foreign_key, arena) : NULL;
        if (foreign_key.child != NULL || foreign_key.parent != NULL) {
            *ARENA_PUSH(arena, foreign_keys->items, foreign_keys->count) = foreign_key;
        }
    }
    return true;
}

struct key_entry *foreign_keys_find_parent(const struct foreign_keys *foreign_keys,
                                           const struct foreign_key *foreign_key, struct key_table *keys,
                                           const struct value *row, bool adds)
{
    if (foreign_key->key_order == NULL || row == NULL) {
        return NULL;
    }
    struct value *key = ARENA_NEW(&keys->arena, struct value, foreign_key->parent->key_count);
    for (size_t i = 0; i < foreign_key->parent->key_count; i++) {
        key[i] = *column_pair_value(&foreign_key->child_columns[foreign_key->key_order[i]],
                                    other_end(foreign_keys->end), row);
        if (!value_has_data(&key[i])) {
            return NULL;
        }
    }
    return key_table_find(keys, foreign_key->parent, key, adds);
}

static bool alters(const struct change *change, enum end from, const struct column_pair *columns, size_t count)
{
    bool altered = change->before == NULL || change->after == NULL;
    for (size_t i = 0; !altered && i < count; i++) {
        altered = value_compare(column_pair_value(&columns[i], from, change->before),
                                column_pair_value(&columns[i], from, change->after)) != 0;
    }
    return altered;
}

static void list_row(struct value_list *list, const struct value *row)
{
    SCOPED(free_at) struct value *values = memory_zeroed(list->column_count * sizeof *values);
    for (size_t i = 0; i < list->column_count; i++) {
        values[i] = *column_pair_value(&list->columns[i], other_end(list->end), row);
    }
    value_list_add(list, values);
}

/* Iterates over changes, a full value list at a time. */
struct walk {
    const struct foreign_keys *foreign_keys;
    const struct foreign_key *foreign_key;
    const struct table_pairs *pairs;
    const struct change *next;
    const struct change *end;
};

/*
 * The condition for the children of the next parents that are deleted or change the referenced columns; NULL at the
 * end.
 */
static const char *next_changed_parents(struct walk *walk, struct arena *arena)
{
    const struct foreign_key *foreign_key = walk->foreign_key;
    enum end from = other_end(walk->foreign_keys->end);
    struct value_list list = {foreign_key->parent, walk->foreign_keys->end, foreign_key->parent_columns,
                              .column_count = foreign_key->constraint->column_count};
    for (; foreign_key->parent != NULL && walk->next < walk->end && list.count < MOST_LISTED; walk->next++) {
        if (table_pairs_find(walk->pairs, from, walk->next) == foreign_key->parent && walk->next->before != NULL &&
            alters(walk->next, from, list.columns, list.column_count)) {
            list_row(&list, walk->next->before);
        }
    }
    return list.count > 0 ? value_list_finish(&list, foreign_key->constraint->columns, arena) : NULL;
}

/* The condition for the next children that are new or refer to another parent; NULL at the end. */
static const char *next_changed_children(struct walk *walk, struct arena *arena)
{
    const struct table_pair *child = walk->foreign_key->child;
    enum end from = other_end(walk->foreign_keys->end);
    if (child == NULL) {
        return NULL;
    }
    struct value_list list = {child, walk->foreign_keys->end, child->columns, .column_count = child->key_count};
    for (; walk->next < walk->end && list.count < MOST_LISTED; walk->next++) {
        if (table_pairs_find(walk->pairs, from, walk->next) == child && walk->next->after != NULL &&
            (alters(walk->next, from, walk->foreign_key->child_columns, walk->foreign_key->constraint->column_count) ||
             alters(walk->next, from, list.columns, list.column_count))) {
            list_row(&list, walk->next->after);
        }
    }
    return list.count > 0 ? value_list_finish(&list, NULL, arena) : NULL;
}

static bool fail_at_orphan(const struct constraint *constraint, struct error *err)
{
    error_record(err, ERROR_CONSTRAINT, "a row of table %s would refer to a missing row of table %s", constraint->table,
                 constraint->parent);
    err->cause = CAUSE_FOREIGN_KEY;
    return false;
}

struct child_scan {
    struct row_sink sink;
    const struct foreign_keys *foreign_keys;
    const struct foreign_key *foreign_key;
    struct key_table detached; /* the children that the changes delete or give another parent */
    bool found_orphan;
};

static bool take_child(struct row_sink *sink, const struct value *row, struct error *err)
{
    struct child_scan *scan = (struct child_scan *)sink;
    (void)err;
    scan->found_orphan |=
        key_table_find_row(&scan->detached, scan->foreign_key->child, scan->foreign_keys->end, row, false) == NULL;
    return true;
}

static bool check_action(struct walk walk, struct error *err)
{
    const struct foreign_key *foreign_key = walk.foreign_key;
    enum end from = other_end(walk.foreign_keys->end);
    struct child_scan scan = {{.take = take_child}, walk.foreign_keys, foreign_key, {.pairs = walk.pairs}, false};
    for (const struct change *change = walk.next; change < walk.end; change++) {
        if (table_pairs_find(walk.pairs, from, change) == foreign_key->child && change->before != NULL &&
            (alters(change, from, foreign_key->child_columns, foreign_key->constraint->column_count) ||
             alters(change, from, foreign_key->child->columns, foreign_key->child->key_count))) {
            key_table_find_row(&scan.detached, foreign_key->child, from, change->before, true);
        }
    }
    bool ok = true;
    for (const char *condition; ok && (condition = next_changed_parents(&walk, &scan.detached.arena)) != NULL;) {
        ok = table_pair_scan(foreign_key->child, walk.foreign_keys->end, walk.foreign_keys->db, condition, &scan.sink,
                             err) &&
             (!scan.found_orphan || fail_at_orphan(foreign_key->constraint, err));
    }
    key_table_free(&scan.detached);
    return ok;
}

bool foreign_keys_check_actions(const struct foreign_keys *foreign_keys, const struct table_pairs *pairs,
                                const struct change *changes, size_t count, struct error *err)
{
    bool ok = true;
    for (const struct foreign_key *foreign_key = foreign_keys->items;
         ok && foreign_key < foreign_keys->items + foreign_keys->count; foreign_key++) {
        ok = !foreign_key->has_action || foreign_key->child == NULL ||
             check_action((struct walk){foreign_keys, foreign_key, pairs, changes, changes + count}, err);
    }
    return ok;
}

/* The query locks the parents that it finds, so that they stay until Apply commits. */
static bool queue_check(struct foreign_keys *foreign_keys, const struct foreign_key *foreign_key, const char *condition,
                        struct error *err)
{
    const struct constraint *constraint = foreign_key->constraint;
    SCOPED(sql_free) struct sql sql = {.db = foreign_keys->db};
    size_t number = (size_t)(foreign_key - foreign_keys->items);
    sql_add(&sql, "SELECT 1 FROM %Q c WHERE %R", constraint->schema, constraint->table, condition);
    for (size_t i = 0; i < constraint->column_count; i++) {
        sql_add(&sql, " AND c.%N IS NOT NULL", constraint->columns[i]);
    }
    sql_add(&sql, " AND NOT EXISTS (SELECT 1 FROM %Q p WHERE ", constraint->parent_schema, constraint->parent);
    for (size_t i = 0; i < constraint->column_count; i++) {
        sql_add(&sql, "%&p.%N = c.%N", i, constraint->parent_columns[i], constraint->columns[i]);
    }
    sql_add(&sql, "%R) LIMIT 1", foreign_keys->db->driver->dialect.for_share);
    const char *text = sql_text(&sql);
    return spool_add(&foreign_keys->queries, &number, sizeof number, text, sql.text.length + 1, err);
}

bool foreign_keys_queue_checks(struct foreign_keys *foreign_keys, const struct table_pairs *pairs,
                               const struct change *changes, size_t count, struct error *err)
{
    struct arena arena = {0};
    bool ok = true;
    for (const struct foreign_key *foreign_key = foreign_keys->items;
         ok && foreign_key < foreign_keys->items + foreign_keys->count; foreign_key++) {
        struct walk parents = {foreign_keys, foreign_key, pairs, changes, changes + count};
        struct walk children = parents;
        for (const char *condition; ok && ((condition = next_changed_parents(&parents, &arena)) != NULL ||
                                           (condition = next_changed_children(&children, &arena)) != NULL);) {
            ok = queue_check(foreign_keys, foreign_key, condition, err);
            arena_free(&arena);
        }
    }
    return ok;
}

bool foreign_keys_run_checks(struct foreign_keys *foreign_keys, struct error *err)
{
    struct spool_reader reader = {0};
    struct cursor record = {0};
    bool ok = true;
    while (ok && (ok = spool_next(&foreign_keys->queries, &reader, &record, err)) && record.at != NULL) {
        size_t number = 0;
        int64_t orphans = 0;
        cursor_copy(&record, &number, sizeof number);
        ok = db_number(foreign_keys->db, &orphans, err, "%R", cursor_text(&record)) &&
             (orphans == 0 || fail_at_orphan(foreign_keys->items[number].constraint, err));
    }
    buffer_free(&reader.window);
    spool_truncate(&foreign_keys->queries, 0);
    return ok;
}
