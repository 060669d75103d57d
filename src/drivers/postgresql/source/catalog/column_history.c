#include "drivers/postgresql/source/catalog/column_history.h"

#include <stdlib.h>

#include "base/text.h"
#include "drivers/postgresql/schema/types.h"

enum {
    INT8_OID = 20,
    INT2_OID = 21,
    INT4_OID = 23,
    TEXT_OID = 25,
    VARCHAR_OID = 1043,
    /* Types with higher OIDs may be domains, including those that initdb makes for information_schema. */
    LAST_PREDEFINED_OID = 9999,
    MOST_STEPS = 200000
};

size_t integer_type_width(uint32_t type)
{
    return type == INT2_OID ? 2 : type == INT4_OID ? 4 : type == INT8_OID ? 8 : 0;
}

/* inspect.sql reports a gap for any other change of type. */
static bool can_become(uint32_t type, uint32_t later)
{
    return type == later || (integer_type_width(type) > 0 && integer_type_width(type) < integer_type_width(later)) ||
           ((type == TEXT_OID || type == VARCHAR_OID) && (later == TEXT_OID || later == VARCHAR_OID));
}

/* Generated columns may be left out, as may trailing columns added before the table was first watched. */
static bool match_by_name(const struct table *table, struct logged_column *logged, size_t count)
{
    for (size_t i = 0, next = 0; i < count; i++, next++) {
        while (next < table->column_count && table->columns[next].generated &&
               !text_equal(table->columns[next].name, logged[i].name)) {
            next++;
        }
        /* A domain comes under its own OID, which the description does not keep. */
        if (next == table->column_count || !text_equal(table->columns[next].name, logged[i].name) ||
            (logged[i].type <= LAST_PREDEFINED_OID && logged[i].type != table->columns[next].type_id)) {
            return false;
        }
        logged[i].column = next;
    }
    return true;
}

/* What speaks for one way of matching the columns, besides their order and their types. */
struct evidence {
    bool names_agree; /* no column had a name that neither look at the catalog shows for it */
    bool xids_agree;  /* the transaction began before the dropped columns that it has went, and after the others did */
    bool xids_allow;  /* the same, except that it may have dropped some itself */
};

struct matches {
    size_t *first;
    bool exists;
    bool is_ambiguous;
};

struct search {
    const struct column_history *history;
    const struct table *table;
    const struct logged_column *logged;
    size_t count;
    uint32_t xid;
    size_t *columns;
    size_t steps;
    struct matches possible;
    struct matches named;
    bool is_confirmed;
    bool is_allowed;
};

static bool is_gone(const struct table *table, size_t column)
{
    return column == DROPPED_COLUMN || column_is_dropped(&table->columns[column]);
}

/* Doubt between two dropped columns costs their values, and not the row. */
static void add_match(struct matches *matches, const struct search *search)
{
    for (size_t i = 0; i < search->count; i++) {
        size_t column = search->columns[i];
        if (!matches->exists) {
            matches->first[i] = column;
        } else if (matches->first[i] != column) {
            matches->is_ambiguous |= !is_gone(search->table, matches->first[i]) || !is_gone(search->table, column);
            matches->first[i] = DROPPED_COLUMN;
        }
    }
    matches->exists = true;
}

static bool can_be(const struct search *search, const struct past_column *past, const struct logged_column *logged)
{
    if (is_gone(search->table, past->column)) {
        return past->former_name == NULL || can_become(past->former_type, logged->type);
    }
    const struct column *present = &search->table->columns[past->column];
    return can_become(logged->type, past->type) &&
           (!(past->is_unaltered || present->generated) || text_equal(logged->name, present->name));
}

/* A column that came and went between the two looks may have had any name that no other is known by. */
static bool is_known_as(const struct search *search, const struct past_column *past, const char *name)
{
    bool is_present = !is_gone(search->table, past->column);
    if (is_present || past->former_name != NULL) {
        return text_equal(name, past->former_name) ||
               (is_present && text_equal(name, search->table->columns[past->column].name));
    }
    bool is_free = table_find_column(search->table, name, false) < 0;
    for (size_t i = 0; i < search->history->count; i++) {
        is_free &= !text_equal(name, search->history->columns[i].former_name);
    }
    return is_free;
}

/* Tries each past column from `place` on as present in the row, and as missing from it. */
static void try_matches(struct search *search, size_t place, size_t matched, struct evidence evidence)
{
    if (++search->steps > MOST_STEPS || search->history->count - place < search->count - matched) {
        return;
    }
    if (place == search->history->count) {
        add_match(&search->possible, search);
        if (evidence.names_agree) {
            add_match(&search->named, search);
            search->is_confirmed |= evidence.xids_agree;
            search->is_allowed |= evidence.xids_allow;
        }
        return;
    }
    const struct past_column *past = &search->history->columns[place];
    bool is_dropped = is_gone(search->table, past->column);
    int32_t xid_order = (int32_t)(search->xid - past->altered_by);
    if (matched < search->count && can_be(search, past, &search->logged[matched])) {
        search->columns[matched] = past->column;
        try_matches(search, place + 1, matched + 1,
                    (struct evidence){evidence.names_agree && is_known_as(search, past, search->logged[matched].name),
                                      evidence.xids_agree && (!is_dropped || xid_order < 0),
                                      evidence.xids_allow && (!is_dropped || xid_order <= 0)});
    }
    /* A column that was not added yet has no successor in the row either. */
    if (is_dropped || search->table->columns[past->column].generated ||
        (past->former_name == NULL && matched == search->count)) {
        evidence.xids_agree &= !is_dropped || past->former_name == NULL || xid_order > 0;
        evidence.xids_allow &= !is_dropped || past->former_name == NULL || xid_order >= 0;
        try_matches(search, place + 1, matched, evidence);
    }
}

/* A column may have been widened between its last description and its drop. A domain comes under its own OID. */
static bool fits_dropped(const struct logged_column *logged, const struct column *column)
{
    struct column then = {.type_id = logged->type};
    pg_describe_type(&then, logged->modifier);
    bool is_alike = then.bounded == column->bounded && then.size == column->size && then.scale == column->scale;
    return logged->type > LAST_PREDEFINED_OID ||
           (can_become(logged->type, column->type_id) && (is_alike || column_is_widened(&then, column)));
}

/* Among dropped columns the names decide, unless the xids contradict them. */
static size_t choose_dropped(const struct search *search, size_t place, size_t column)
{
    column = column == DROPPED_COLUMN && search->is_allowed ? search->named.first[place] : column;
    return column != DROPPED_COLUMN && is_gone(search->table, column) &&
                   fits_dropped(&search->logged[place], &search->table->columns[column])
               ? column
               : DROPPED_COLUMN;
}

/*
 * If a column was dropped and another of its type added, the types leave two matches. Names can be reused, and xids are
 * not in commit order, so neither decides alone: the names must leave one match, and the xids must confirm it.
 */
bool column_history_match(const struct column_history *history, const struct table *table, uint64_t lsn, uint32_t xid,
                          struct logged_column *logged, size_t count)
{
    if (lsn > history->until) {
        return match_by_name(table, logged, count);
    }
    SCOPED(free_at) size_t *room = memory_zeroed((3 * count + 1) * sizeof *room);
    struct search search = {
        history, table, logged, count, xid, room, .possible = {room + count}, .named = {room + 2 * count}};
    try_matches(&search, 0, 0, (struct evidence){true, true, true});
    const struct matches *chosen =
        search.possible.is_ambiguous && search.is_confirmed ? &search.named : &search.possible;
    for (size_t i = 0; i < count; i++) {
        size_t column = chosen->first[i];
        logged[i].column = chosen->exists && is_gone(table, column) ? choose_dropped(&search, i, column) : column;
    }
    return chosen->exists && !chosen->is_ambiguous && search.steps <= MOST_STEPS;
}
