/*
 * Replaces values that do not fit the target, for --replace-unfit. The replacement is the nearest value that fits (see
 * docs/reference/types.md); failing that NULL; or, in a NOT NULL column, the type's zero value. Keys are never
 * replaced, since two rows could then become one; nor are the columns by which cascades find their rows.
 */
#pragma once

#include "db/driver.h"

/* Returns `row` if every value fits, and otherwise a copy in the arena. Adds the number replaced to *count. */
const struct value *value_fallback_row(const struct target_driver *driver, const struct mapping *mapping,
                                       const struct value *row, struct arena *arena, int64_t *count);
void value_fallback_net(const struct target_driver *driver, const struct mapping *mapping, struct net *net,
                        struct arena *arena, int64_t *count);
