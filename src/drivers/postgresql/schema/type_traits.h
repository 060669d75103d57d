/* Looks up how a column's type behaves on one server, given its version, encoding, locale and catalog. */
#pragma once

#include "db/db.h"

/* Completes columns that already have their type names and the fields that pg_describe_type fills. */
MUST_CHECK bool pg_add_type_traits(struct db *db, const struct table *tables, size_t count, struct arena *arena,
                                   struct error *err);
/* Whether a record of the table's row type can be sent in binary, with NULL in any field. A domain may forbid that. */
bool pg_has_plain_row_type(const struct table *table);
