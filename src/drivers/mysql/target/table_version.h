/* Detects that a target table was altered; see struct table_version. */
#pragma once

#include "db/db.h"

MUST_CHECK bool my_read_versions(struct db *db, const struct mapping *mappings, size_t count,
                                 struct table_version *versions, struct error *err);
enum version_change my_compare_versions(const struct table_version *former, const struct table_version *present);
