/* Working out which of a table's former columns each present column is. */
#pragma once

#include "model/table.h"

struct column_match {
    const struct table *former;
    const struct table *table;
    /*
     * For each former column: the name that it has now if it still exists, or NULL if that is unknown. The whole list
     * is NULL if the table may have been rebuilt.
     */
    const char **proven_names;
    int *sources; /* the result: for each present column, its index in the former table, or -1 */
};

/*
 * Finds the fewest ADD, DROP and RENAME COLUMN statements that lead from the former table to the present one. Returns
 * their number, or -1 if several matches need equally few. The match is right only if no other statements ran.
 */
int64_t sqlite_match_by_statements(struct column_match *match);
/* Matches by proven names, and then by plain names. A column is taken as renamed only if its place shows that. */
void sqlite_match_by_names(struct column_match *match);
