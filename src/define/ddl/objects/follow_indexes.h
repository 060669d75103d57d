/*
 * Follows the indexes that a source table gains and loses. Like those of the first load, none is unique at the target.
 * The keys in the table's record:
 *
 *   own      the names of the target's indexes that Spillway made; no other is ever dropped
 *   indexed  the lists of columns for which no index remains to be made
 *   planned  the table's after_load, until the indexes that it made have been noted
 */
#pragma once

#include "define/ddl/objects/object_record.h"

MUST_CHECK bool follow_indexes_loosen(struct object_records *records, struct object_record *record, struct error *err);
bool follow_indexes_is_pending(const struct object_record *record);
MUST_CHECK bool follow_indexes_tighten(struct object_records *records, struct object_record *record, struct error *err);
bool follow_indexes_owns(const struct object_record *record, const char *name);
/* The column is to be dropped. One that takes its name needs indexes of its own. */
void follow_indexes_forget_column(struct object_record *record, const char *name);
/* Plans to drop our indexes on any of the chosen columns. Those that the source still has are made again later. */
void follow_indexes_plan_release(const struct object_records *records, struct object_record *record,
                                 const struct table *table, const bool *chosen, struct plan *plan);
