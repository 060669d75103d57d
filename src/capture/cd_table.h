/*
 * The layout of staged changes. A CD table holds a source table's changes. A segment, a row of spillway_segment,
 * stands for the CD rows that Capture wrote from one batch: a range of intent sequences, which number all changes
 * in source order. Segments let Apply read in bounded pieces, and pruning work by age and by bytes, without a search.
 */
#ifndef SPILLWAY_CAPTURE_CD_TABLE_H
#define SPILLWAY_CAPTURE_CD_TABLE_H

#include "catalog/sources.h"
#include "db/plan.h"

/* The source's columns follow these, and then the before images of its key. */
enum {
    CD_COMMITSEQ,
    CD_INTENTSEQ,
    CD_OPERATION,
    CD_LOGMARKER,
    CD_FIRST_COLUMN
};

/* A cascade that updates takes two rows, which follow each other: the values that it looks for, and those that it sets.
 */
enum {
    CD_CASCADE_FROM = 'F',
    CD_CASCADE_TO = 'S'
};

const struct table *cd_table_describe(const struct db *capture, const struct registration *registration,
                                      const struct table *source, struct arena *arena);
/* Gives the registration a new generation, and plans a CD table for it. */
void cd_table_plan(struct db *capture, struct registration *registration, const struct table *source,
                   struct plan *plan);
/* How Capture follows the table. */
struct tap cd_table_tap(const struct db *db, const struct table *source);

/* A segment's contents are "generation:rows" for each table. Returns false at their end. */
bool segment_next_table(const char **contents, int64_t *generation, int64_t *rows);

#endif
