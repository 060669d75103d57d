/*
 * Gives target columns the NOT NULL that their sources have gained. That must wait for a load, or for the changes that
 * filled the column at the source.
 */
#pragma once

#include "apply/core/context.h"
#include "apply/core/outcome.h"

struct not_null {
    size_t *members; /* whose tables await a NOT NULL */
    size_t count;
    struct sequence mark;
};

/* Finds the members that await a NOT NULL. With `warns`, names other columns that allow NULL unlike their sources. */
MUST_CHECK bool not_null_find(struct not_null *awaited, struct context *context, bool warns, struct error *err);
/* Between transactions. Rebinds if it has altered a table. */
enum outcome not_null_watch(struct not_null *awaited, struct context *context, bool is_over, struct error *err);
MUST_CHECK bool not_null_add(struct context *context, size_t member, struct error *err);
