/* Parses untrusted JSON, within limits on its depth and size. */
#pragma once

#include <jansson.h>

#include "base/cursor.h"
#include "base/memory.h"

enum {
    FEED_DEEPEST = 16,
    FEED_MOST_VALUES = 50000
};

/* The root is an object, which the caller releases. After a failure *line is the error's line, from 1, or 0. */
MUST_CHECK bool feed_document_parse(struct cursor text, json_t **root, int *line, struct error *err);
/* How the text spells a number that was parsed as this double. Empty if it has several spellings there. */
struct cursor feed_document_find_number(struct cursor text, double number);
/* Fails if the object has a member that is not in the list. The list ends with NULL. */
MUST_CHECK bool feed_document_require_members(json_t *object, const char *const *names, struct error *err);
/* NULL unless the value is a string that is not empty, and has no control character. */
const char *feed_document_name(const json_t *value);
