/* ALTER TABLE changes no column's type, keeps the columns in order, and adds new ones at the end. */
#include "drivers/sqlite/source/layout/column_match.h"

#include <sqlite3.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

/* The cheapest way to turn the former columns from one index on into the present columns from another. */
struct script {
    uint16_t statements;
    bool keeps_column; /* its first step; otherwise it drops the former column */
    bool is_ambiguous;
};

static const char *proven_name(const struct column_match *match, size_t former)
{
    return match->proven_names != NULL ? match->proven_names[former] : NULL;
}

static bool is_alike(const struct column_match *match, size_t former, size_t column)
{
    const struct column *old = &match->former->columns[former];
    const struct column *now = &match->table->columns[column];
    return text_equal(old->type, now->type) && old->generated == now->generated &&
           table_key_includes(match->former, former) == table_key_includes(match->table, column);
}

static struct script cheapest(const struct column_match *match, size_t former, size_t column, struct script dropping,
                              struct script keeping)
{
    const char *name = match->table->columns[column].name;
    const char *proven = proven_name(match, former);
    if (!is_alike(match, former, column) || (proven != NULL && !text_equal(proven, name))) {
        return dropping;
    }
    keeping.statements += !text_equal(match->former->columns[former].name, name);
    keeping.keeps_column = true;
    keeping.is_ambiguous |= keeping.statements == dropping.statements;
    return keeping.statements <= dropping.statements ? keeping : dropping;
}

int64_t sqlite_match_by_statements(struct column_match *match)
{
    size_t former_count = match->former->column_count;
    size_t count = match->table->column_count;
    size_t stride = count + 1;
    SCOPED(free_at) struct script *scripts = memory_zeroed((former_count + 1) * stride * sizeof *scripts);
    for (size_t column = 0; column < count; column++) {
        scripts[former_count * stride + column].statements = (uint16_t)(count - column);
        match->sources[column] = -1;
    }
    for (size_t former = former_count; former-- > 0;) {
        const struct script *next = &scripts[(former + 1) * stride];
        for (size_t column = 0; column <= count; column++) {
            struct script dropping = {(uint16_t)(next[column].statements + 1), false, next[column].is_ambiguous};
            scripts[former * stride + column] =
                column < count ? cheapest(match, former, column, dropping, next[column + 1]) : dropping;
        }
    }
    for (size_t former = 0, column = 0; former < former_count; former++) {
        if (scripts[former * stride + column].keeps_column) {
            match->sources[column++] = (int)former;
        }
    }
    int64_t statements = scripts[0].is_ambiguous ? -1 : scripts[0].statements;
    return statements;
}

static bool is_taken(const struct column_match *match, size_t former)
{
    for (size_t i = 0; i < match->table->column_count; i++) {
        if (match->sources[i] == (int)former) {
            return true;
        }
    }
    return false;
}

/*
 * A dropped column keeps its proven name, which another column may then take. The one that was renamed to it came
 * later.
 */
static int find_by_proven_name(const struct column_match *match, size_t column)
{
    const char *name = match->table->columns[column].name;
    int unrenamed = -1;
    int renamed = -1;
    size_t renamed_count = 0;
    for (size_t i = 0; i < match->former->column_count; i++) {
        if (proven_name(match, i) == NULL || sqlite3_stricmp(proven_name(match, i), name) != 0) {
            continue;
        }
        if (sqlite3_stricmp(match->former->columns[i].name, name) == 0) {
            unrenamed = (int)i;
        } else if (is_alike(match, i, column)) {
            renamed = (int)i;
            renamed_count++;
        }
    }
    return renamed_count == 0 ? unrenamed : renamed_count == 1 ? renamed : -1;
}

static int find_by_name(const struct column_match *match, size_t column)
{
    int former = table_find_column(match->former, match->table->columns[column].name, true);
    return former >= 0 && proven_name(match, (size_t)former) == NULL ? former : -1;
}

/* A column between two old neighbours cannot have been added. */
static int find_by_place(const struct column_match *match, size_t column)
{
    if (match->proven_names == NULL || column == 0 || column + 1 == match->table->column_count) {
        return -1;
    }
    int former = match->sources[column - 1] + 1;
    bool is_between = former > 0 && match->sources[column + 1] == former + 1;
    return is_between && proven_name(match, (size_t)former) == NULL && !is_taken(match, (size_t)former) &&
                   is_alike(match, (size_t)former, column)
               ? former
               : -1;
}

void sqlite_match_by_names(struct column_match *match)
{
    size_t count = match->table->column_count;
    for (size_t i = 0; i < count; i++) {
        int proven = find_by_proven_name(match, i);
        match->sources[i] = proven >= 0 ? proven : find_by_name(match, i);
    }
    for (size_t i = 0; i < count; i++) {
        match->sources[i] = match->sources[i] >= 0 ? match->sources[i] : find_by_place(match, i);
    }
}
