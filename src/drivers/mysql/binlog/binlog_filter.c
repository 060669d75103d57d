#include "drivers/mysql/binlog/binlog_filter.h"

#include <stdlib.h>

/* Sorts so that both case-sensitive and case-insensitive searches work. */
static int compare_names(const void *a, const void *b)
{
    const char *left = ((const struct watched_table *)a)->table->name;
    const char *right = ((const struct watched_table *)b)->table->name;
    int order = name_compare(CASE_FOLDS_UNICODE, left, right);
    return order != 0 ? order : strcmp(left, right);
}

static int compare_folded_names(const void *a, const void *b)
{
    return name_compare(CASE_FOLDS_UNICODE, ((const struct watched_table *)a)->table->name,
                        ((const struct watched_table *)b)->table->name);
}

static struct watched_table *find(const struct binlog_filter *filter, const char *name)
{
    struct watched_table wanted = {.table = &(struct table){.name = name}};
    return filter->count == 0 ? NULL
                              : bsearch(&wanted, filter->tables, filter->count, sizeof wanted,
                                        filter->name_case != CASE_MATTERS ? compare_folded_names : compare_names);
}

/* Any DDL before the first version is a gap, so the rows that count have that version's columns. */
const struct schema_version *watched_table_version_at(const struct watched_table *table, uint64_t place)
{
    if (table->history == NULL) {
        return NULL;
    }
    const struct schema_version *version = table_history_at(table->history, place);
    version = version != NULL ? version : table->history->versions;
    return version->name != NULL ? version : NULL;
}

const char *watched_table_name_at(const struct watched_table *table, uint64_t place)
{
    const struct schema_version *version = watched_table_version_at(table, place);
    return version != NULL ? version->name : table->table->name;
}

struct watched_table *binlog_filter_find_at(const struct binlog_filter *filter, const char *name, uint64_t place)
{
    if (place >= filter->last_rename) {
        return find(filter, name);
    }
    struct watched_table *found = NULL;
    for (struct watched_table *table = filter->tables; table < filter->tables + filter->count; table++) {
        if (name_compare(filter->name_case, watched_table_name_at(table, place), name) != 0) {
            continue;
        }
        const struct schema_version *version = table->history != NULL ? table_history_at(table->history, place) : NULL;
        if (version != NULL && version->name != NULL) {
            return table;
        }
        found = table;
    }
    return found;
}

void binlog_filter_use_history(struct binlog_filter *filter, const struct schema_history *history)
{
    filter->last_rename = 0;
    for (size_t i = 0; i < filter->count; i++) {
        struct watched_table *table = &filter->tables[i];
        table->history = schema_history_find_id(history, table->table->id);
        for (size_t j = 1; table->history != NULL && j < table->history->count; j++) {
            const struct schema_version *version = &table->history->versions[j];
            if (!text_equal(version[-1].name, version->name) && version->place > filter->last_rename) {
                filter->last_rename = version->place;
            }
        }
    }
}

bool binlog_filter_is_our_database(const struct binlog_filter *filter, const char *name)
{
    return name_compare(filter->name_case, name, filter->database) == 0;
}

static void add_parents(struct binlog_filter *filter, const struct table *table)
{
    for (size_t i = 0; i < table->reference_count; i++) {
        const struct table *parent = table->references[i].parent;
        size_t known = 0;
        while (known < filter->count && parent != NULL &&
               !text_equal(filter->tables[known].table->name, parent->name)) {
            known++;
        }
        if (parent != NULL && known == filter->count) {
            *ARENA_PUSH(&filter->arena, filter->tables, filter->count) = (struct watched_table){.table = parent};
        }
    }
}

void binlog_filter_init(struct binlog_filter *filter, const struct source_table *source_tables, size_t count,
                        const char *database, enum name_case name_case)
{
    *filter = (struct binlog_filter){.source_tables = source_tables, .database = database, .name_case = name_case};
    for (size_t i = 0; i < count; i++) {
        *ARENA_PUSH(&filter->arena, filter->tables, filter->count) = (struct watched_table){
            .table = source_tables[i].table, .source_table = &source_tables[i], .gap = source_tables[i].since};
    }
    for (size_t i = 0; i < filter->count; i++) {
        add_parents(filter, filter->tables[i].table);
    }
    if (filter->count > 0) {
        qsort(filter->tables, filter->count, sizeof *filter->tables, compare_names);
    }
    for (size_t i = 0; i < filter->count; i++) {
        struct watched_table *child = &filter->tables[i];
        for (size_t j = 0; j < child->table->reference_count; j++) {
            const struct reference *reference = &child->table->references[j];
            struct watched_table *parent = reference->parent != NULL ? find(filter, reference->parent->name) : NULL;
            if (parent != NULL) {
                *ARENA_PUSH(&filter->arena, parent->children, parent->child_count) =
                    (struct cascade_child){.table = child, .reference = reference};
            }
        }
    }
}

void binlog_filter_free(struct binlog_filter *filter)
{
    for (size_t i = 0; i < filter->count; i++) {
        arena_free(&filter->tables[i].map.arena);
    }
    arena_free(&filter->arena);
}

void binlog_filter_add_change(struct binlog_filter *filter, struct watched_table *table, enum operation operation,
                              struct value *before, struct value *after)
{
    if (binlog_filter_wants(filter, table)) {
        struct change *change = batch_add(filter->batch, &filter->transaction,
                                          (uint32_t)(table->source_table - filter->source_tables), operation);
        change->before = before;
        change->after = after;
    }
}

/* Advances *last to the present transaction. False if *last was there already. */
static bool is_first(const struct binlog_filter *filter, struct sequence *last)
{
    bool first = sequence_before(*last, filter->transaction.sequence);
    *last = sequence_later(*last, filter->transaction.sequence);
    return first;
}

void binlog_filter_add_gap(struct binlog_filter *filter, struct watched_table *table, const char *cause)
{
    if (binlog_filter_wants(filter, table)) {
        batch_add_gap(filter->batch, &filter->transaction, (uint32_t)(table->source_table - filter->source_tables),
                      cause);
    }
    table->gap = sequence_later(table->gap, filter->transaction.sequence);
}

static void add_child_gaps(struct binlog_filter *filter, const struct cascade_child *child)
{
    binlog_filter_add_gap(
        filter, child->table,
        "a foreign key may have cascaded to the table, and the binary log does not show to which rows");
    binlog_filter_add_descendant_gaps(filter, child->table);
}

void binlog_filter_add_descendant_gaps(struct binlog_filter *filter, struct watched_table *parent)
{
    for (size_t i = is_first(filter, &parent->descendant_gaps) ? parent->child_count : 0; i-- > 0;) {
        add_child_gaps(filter, &parent->children[i]);
    }
}

/*
 * The log does not show which of the child's rows a cascade hit, so any rows that refer to them may have changed too.
 */
static void ripple_from(struct binlog_filter *filter, struct cascade_child *hit, bool deleted)
{
    if (hit->table->child_count == 0 || !is_first(filter, &hit->rippled[deleted])) {
        return;
    }
    SCOPED(arena_free) struct arena arena = {0};
    struct value *changed = deleted ? NULL : ARENA_NEW(&arena, struct value, hit->table->table->column_count);
    for (size_t i = 0; !deleted && i < hit->reference->column_count; i++) {
        changed[hit->reference->columns[i]] = NULL_VALUE;
    }
    for (struct cascade_child *next = hit->table->children; next < hit->table->children + hit->table->child_count;
         next++) {
        struct value *assigned = NULL;
        if (reference_acts(next->reference, next->table->table, changed, &arena, &assigned)) {
            if (is_first(filter, &next->table->ripple)) {
                binlog_filter_add_change(filter, next->table, CHANGE_INDIRECT_CASCADE, NULL, NULL);
            }
            ripple_from(filter, next, assigned == NULL);
        }
    }
}

static void add_cascade(struct binlog_filter *filter, struct cascade_child *child, const struct value *before,
                        const struct value *after, const struct value *changed)
{
    const struct reference *reference = child->reference;
    struct arena *arena = &filter->batch->arena;
    struct value *assigned = NULL;
    bool refers = true;
    for (size_t i = 0; i < reference->column_count; i++) {
        size_t column = reference->parent_columns[i];
        /* A partial image leaves out of the new row what stayed the same, and out of the old all but the key. */
        bool may_act = after == NULL ? reference->on_delete != ACTION_NONE : reference->on_update != ACTION_NONE;
        if (before[column].tag == VALUE_ABSENT && may_act) {
            add_child_gaps(filter, child);
            return;
        }
        refers &= value_has_data(&before[column]);
    }
    if (!refers || !reference_acts(reference, child->table->table, changed, arena, &assigned)) {
        return;
    }
    if (reference->spells_otherwise) {
        add_child_gaps(filter, child);
        return;
    }
    struct value *match = ARENA_NEW(arena, struct value, child->table->table->column_count);
    for (size_t i = 0; i < reference->column_count; i++) {
        match[reference->columns[i]] = before[reference->parent_columns[i]];
    }
    binlog_filter_add_change(filter, child->table, CHANGE_CASCADE, match, assigned);
    ripple_from(filter, child, assigned == NULL);
}

void binlog_filter_add_cascades(struct binlog_filter *filter, struct watched_table *parent, const struct value *before,
                                const struct value *after)
{
    struct value *changed = NULL;
    if (after != NULL && parent->child_count > 0) {
        changed = ARENA_NEW(&filter->batch->arena, struct value, parent->table->column_count);
        for (size_t i = 0; i < parent->table->column_count; i++) {
            changed[i] = value_compare(&before[i], &after[i]) != 0 ? after[i] : changed[i];
        }
    }
    for (size_t i = 0; i < parent->child_count; i++) {
        add_cascade(filter, &parent->children[i], before, after, changed);
    }
}
