/* Inspects expressions and queries that an administrator wrote, by their tokens. Only the engine can parse them. */
#pragma once

#include "db/db.h"

/* Returns why the text cannot stand in parentheses, or as one statement; or NULL. */
const char *fragment_validate(const struct db *db, const char *text);
/* Whether the name occurs in the text, in any case, outside strings and comments, and not as a function's name. */
bool fragment_mentions(const struct db *db, const char *text, const char *name);
bool fragment_has_query(const struct db *db, const char *text);
/* Whether the text's first word is in the list, which ends with NULL. */
bool fragment_starts_with(const struct db *db, const char *text, const char *const *words);
/* Whether the name occurs as a value, and not as a column's qualifier, a type or a keyword. */
bool fragment_mentions_alone(const struct db *db, const char *text, const char *name);
/* Whether the name is compared with a number, or is an operand of arithmetic. */
bool fragment_uses_as_number(const struct db *db, const char *text, const char *name);
/* Splits a condition at each AND, and rejoins the terms that mention the name or, unless `mentioning`, the others. */
const char *fragment_terms(const struct db *db, const char *text, const char *name, bool mentioning,
                           struct arena *arena);
