/* Finds the tables that a script names. Scripts from Db2 write names in capitals, and give every table an owner. */
#pragma once

#include "admin/asnclp/run/runner.h"

bool table_lookup_matches(struct runner *runner, const struct db *db, const struct table_name *given,
                          const char *schema, const char *name);
/* NULL if there is none. Among names that differ only in case, an unquoted one means the lower-case one, as in SQL. */
const struct table *table_lookup_one(struct runner *runner, const struct db *db, const struct schema *tables,
                                     const struct table_name *given);
/* Appends the one table that is named, or all ordinary ones that match. */
MUST_CHECK bool table_lookup_all(struct runner *runner, const struct source_site *site, const struct table_name *given,
                                 struct table_list *tables, struct error *err);
struct pairing table_lookup_target(struct runner *runner, const struct set_site *site, const struct schema *targets,
                                   const struct table *source, const struct table_name *given);
