/* SQL that updates the checkpoint's rows. For this folder only. */
#pragma once

#include "checkpoint/checkpoint.h"

/* Updates a member's row. The arguments after `err` are a format for its assignments. */
#define UPDATE_TABLE(checkpoint, member, err, format, ...)                                                             \
    row_updates_run(NULL, (checkpoint), (member), (err), "" format, __VA_ARGS__)
/* Without a script, the statement runs at once. */
MUST_CHECK bool row_updates_run(struct script *script, const struct checkpoint *checkpoint, size_t member,
                                struct error *err, const char *format, ...);
#define UPDATE_SET(db, set, err, format, ...)                                                                          \
    db_run(db, err, "UPDATE %C SET " format " WHERE set_id = %S", "spillway_position", __VA_ARGS__, (set)->id)

/* The stored side of table_transition: assignments for the table's row. */
const char *row_updates_of_event(const struct db *db, const struct table_event *event, struct arena *arena);
/* The new value of load_cause. */
const char *row_updates_load_cause(const struct db *db, const char *cause, struct arena *arena);
