/* The little that has to be known of SQL which an administrator wrote. Only the engine can tell if it is right. */
#ifndef SPILLWAY_DB_FRAGMENT_H
#define SPILLWAY_DB_FRAGMENT_H

#include "db/db.h"

/* Why the text cannot stand in parentheses, or as one statement; or NULL. */
const char *fragment_objection(const struct db *db, const char *text);
/* Whether the name stands in it, in any case, outside strings and comments, and other than as a function's. */
bool fragment_mentions(const struct db *db, const char *text, const char *name);
bool fragment_has_query(const struct db *db, const char *text);
/* Whether its first word is one of these. The list ends with NULL. */
bool fragment_starts_with(const struct db *db, const char *text, const char *const *words);

#endif
