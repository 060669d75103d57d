/* Rewrites the text of a value that was logged before its enum had a label renamed, or its composite type grew. */
#pragma once

#include "db/role/objects.h"

MUST_CHECK bool pg_respell(struct type_versions logged, const json_t *present, const struct column *column,
                           struct value *value, struct arena *arena);
