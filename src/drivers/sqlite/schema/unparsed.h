/*
 * Schema objects in syntax that is too new for our SQLite. Our connections skip them, so each use of the schema has to
 * allow for them.
 */
#pragma once

#include "drivers/sqlite/schema/objects.h"

/* For an index or a trigger. The triggers of an unparsed table are unparsed too. */
bool sqlite_is_parsed(struct sqlite_db *connection, const struct object *object);
/* Why the object cannot be used, as a sentence. */
const char *sqlite_syntax_problem(const struct object *object, struct arena *arena);
/* Fails if a write would skip an unparsed index, and so corrupt it, or an unparsed trigger that should fire. */
MUST_CHECK bool sqlite_require_parsed(struct sqlite_db *connection, struct objects objects, struct error *err);
void sqlite_add_drop_trigger(struct sqlite_db *connection, const struct object *trigger, struct sql *sql);
