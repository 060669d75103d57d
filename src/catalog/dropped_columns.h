/*
 * Columns that a source table has lost while changes with their values still wait for a history member.
 *
 * The table's registration lists them, as a stored schema. Capture and Apply append them to the table's description, so
 * readers deliver them by their numbers like any other column, and CD tables and queues carry them. Each history member
 * notes in ibmsnap_pruncntl a mark that follows the listed drops. The list is cleared once all are past their marks.
 */
#pragma once

#include "catalog/sources.h"
#include "model/column_diff.h"

/* Appends the listed columns. Returns `table` itself if it has dropped columns already, or the list is not for it. */
const struct table *dropped_columns_append(const struct table *table, const char *list, struct arena *arena);
/* Appends them in place, so that pointers to the table stay valid. NULL if the registered table is not there. */
struct table *dropped_columns_append_in(struct schema *tables, const struct registration *registration,
                                        struct arena *arena);
/* Whether the table has either no dropped columns or just those of the list. */
bool dropped_columns_match(const struct table *table, const char *list, struct arena *arena);

/* The member, with those of its kept columns that the table has. Unless `target` is NULL, that must have them too. */
struct member dropped_columns_map(const struct member *member, const struct table *table, const struct table *target,
                                  struct arena *arena);

/* Selects the rows of history members in ibmsnap_pruncntl. */
const char *history_members_condition(const struct db *capture, struct arena *arena);
/* Gives the registration's list as it must be after the change. */
MUST_CHECK bool dropped_columns_follow(struct db *capture, const struct registration *registration,
                                       const struct column_diff *diff, struct arena *arena, const char **list,
                                       struct error *err);

/* `member` selects a row of ibmsnap_pruncntl. The mark must be taken after the registration was read. */
MUST_CHECK bool dropped_columns_lack_mark(struct db *capture, const struct registration *registration,
                                          const char *member, bool *lacks, struct error *err);
MUST_CHECK bool dropped_columns_store_mark(struct db *capture, const struct registration *registration,
                                           const char *member, struct sequence mark, struct error *err);
/* Clears the list unless a member needs it. Sets *has_changed if the list is no longer the one that was read. */
MUST_CHECK bool dropped_columns_retire(struct db *capture, const struct registration *registration, bool *has_changed,
                                       struct error *err);
