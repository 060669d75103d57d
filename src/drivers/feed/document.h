/* JSON from outside, parsed within bounds. */
#ifndef SPILLWAY_DRIVERS_FEED_DOCUMENT_H
#define SPILLWAY_DRIVERS_FEED_DOCUMENT_H

#include <jansson.h>

#include "base/cursor.h"
#include "base/memory.h"

enum {
    FEED_DEEPEST = 16,
    FEED_MOST_VALUES = 50000
};

/* The root is an object, which the caller releases. After a failure *line is that of the fault, from 1, or else 0. */
MUST_CHECK bool feed_parse_object(struct cursor text, json_t **root, int *line, struct error *err);
/* How the text spells a number that was parsed as this double. Empty if it has several spellings there. */
struct cursor feed_spelling_of(struct cursor text, double number);
/* Fails if the object has another member than these. The list ends with NULL. */
MUST_CHECK bool feed_require_members(json_t *object, const char *const *names, struct error *err);
/* NULL unless the value is a string that is not empty, and has no control character. */
const char *feed_name_in(const json_t *value);

#endif
