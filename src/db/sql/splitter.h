/* Splits a file of SQL into statements. */
#pragma once

#include <stddef.h>

#include "db/sql/syntax.h"

struct split_statement {
    size_t length;       /* without the delimiter, and without any comments just before the delimiter */
    const char *rest;    /* the text after the delimiter */
    const char *problem; /* why the statement cannot be run, or NULL */
};

/*
 * Finds the end of the statement that starts at `text`: the delimiter, or the end of the text. A semicolon ends nothing
 * inside parentheses or the body of a trigger or a routine. A comment that starts with `section_mark`, if given, cuts a
 * statement short.
 */
struct split_statement splitter_next(const struct syntax *syntax, const char *text, const char *delimiter,
                                     const char *section_mark);
