/* The target driver's `check` and `alters_values`. */
#pragma once

#include "db/driver.h"

bool sqlite_target_check(struct db *db, const struct mapping *mappings, size_t count, bool fire_triggers,
                         struct diagnostics *diagnostics, struct error *err);
bool sqlite_alters_values(const struct column *target, const struct column *source, bool same_engine);
