/* Finds where a statement ends in a file of SQL. */
#ifndef SPILLWAY_DB_STATEMENT_H
#define SPILLWAY_DB_STATEMENT_H

#include "db/driver.h"

struct statement {
    size_t length;         /* without its delimiter, and without comments before that */
    const char *rest;      /* what follows the delimiter */
    const char *objection; /* why it cannot be run, or NULL */
};

/*
 * The end of the text does for a delimiter. A semicolon ends nothing inside parentheses or the body of a trigger or a
 * routine. No statement runs on over a comment that starts with `fence`.
 */
struct statement statement_at(const struct dialect *dialect, const char *text, const char *delimiter,
                              const char *fence);

#endif
