/*
 * The layout of staged changes. A CD table holds a source table's changes. A segment, a row of spillway_segment,
 * stands for the CD rows that Capture wrote from one batch: a range of intent sequences, which number all changes
 * in source order. Segments let Apply read in bounded pieces, and pruning work by age and by bytes, without a search.
 */
#pragma once

#include "catalog/sources.h"
#include "db/plan.h"

/* The registered columns follow these, and then their before images: all, or those of the key. */
enum {
    CD_COMMITSEQ,
    CD_INTENTSEQ,
    CD_OPERATION,
    CD_LOGMARKER,
    CD_FIRST_COLUMN
};

/* A cascading update takes two consecutive rows: the values to match, and the values to set. */
enum {
    CD_CASCADE_FROM = 'F',
    CD_CASCADE_TO = 'S'
};

/*
 * If the log omits an update's unchanged large values, they are staged as NULL, and the operation lists their column
 * numbers, as in "U 3 7".
 */

struct cd_layout {
    struct table table;
    /* For each source column, the index of the CD column with its image; 0 if there is none. */
    size_t *after;
    size_t *before;
};

/* NULL unless the source still has the registered columns and key. */
struct cd_layout *cd_table_describe(const struct db *capture, const struct registration *registration,
                                    const struct table *source, struct arena *arena);
/* What follows the table's name in CREATE TABLE. */
const char *cd_table_definition(const struct db *capture, const struct cd_layout *layout, struct arena *arena);
const char *cd_table_name(const struct db *capture, const struct table *source, uint64_t number, struct arena *arena);
MUST_CHECK bool cd_table_check_width(const struct db *capture, const struct cd_layout *layout,
                                     const struct table *source, struct error *err);
void cd_table_plan_creation(struct db *capture, const struct cd_layout *layout, struct plan *plan);
void cd_table_plan_additions(struct db *capture, const struct cd_layout *layout, const struct cd_layout *wider,
                             struct plan *plan);
/* Gives the registration a new generation, and plans a CD table for it. */
MUST_CHECK bool cd_table_plan(struct db *capture, struct registration *registration, const struct table *source,
                              struct plan *plan, struct error *err);
/* Plans the columns that only `wider` has. False, with no plan, if `wider` lacks or renames an existing column. */
bool cd_table_plan_widening(struct db *capture, const struct cd_layout *layout, const struct cd_layout *wider,
                            const struct table *source, struct plan *plan);
/* Adds those columns now, and updates the registration. Both registrations must match the source table. */
MUST_CHECK bool cd_table_widen(struct db *capture, const struct registration *registration,
                               const struct registration *wider, const struct table *source, bool *can,
                               struct error *err);
/* How Capture asks the log for the table's changes. */
struct source_table cd_table_source_table(const struct db *db, const struct table *source);
/* Appends the same to the `count` source tables, unless the table is among them. Returns whether it was appended. */
bool cd_table_add_source_table(const struct db *db, const struct table *source, struct source_table *source_tables,
                               size_t count);

/*
 * Parses the next pair of a segment's list, and returns false at the end. `contents` has "generation:rows" for each
 * table. `origins` has "origin:first intent sequence" for each run of changes, from the first that Apply wrote.
 */
bool segment_next_pair(const char **list, int64_t *first, int64_t *second);
