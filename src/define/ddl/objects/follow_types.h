/*
 * Follows changes to the user-defined types of a source table. The keys in its record hold the table's user_types:
 *
 *   types        as last seen
 *   untightened  as they were before the changes that are only half followed
 *   ignored      as they were before the changes that the set was not to follow
 *   spellings    a list of ["sequence", types]: changes up to there were logged between those types and the next
 */
#pragma once

#include "catalog/sources.h"
#include "define/ddl/objects/object_record.h"

/* Comes before any column is altered, since a new default or type may need a new label. */
MUST_CHECK bool follow_types_loosen(struct object_records *records, const struct schema *source_tables,
                                    const struct registrations *registrations, struct error *err);
bool follow_types_is_pending(const struct object_record *record);
MUST_CHECK bool follow_types_tighten(struct object_records *records, struct object_record *record, struct error *err);

/* Changes up to here may have values in an earlier spelling. */
struct sequence follow_types_spelled_until(const struct object_record *record);
/* Converts a row of the source table that was logged at that sequence. False if a value's meaning is in doubt. */
bool follow_types_respell(const struct object_records *records, const struct object_record *record,
                          const struct table *table, struct sequence sequence, struct value *row, struct arena *arena);
