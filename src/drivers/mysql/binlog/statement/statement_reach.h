/*
 * Decides whether a write that was logged as a statement may have reached our database, also through a trigger, a view
 * or a routine elsewhere. MySQL logs the databases that were written. On MariaDB only the catalog can rule it out.
 */
#pragma once

#include "drivers/mysql/binlog/statement/query_event.h"

struct statement_reach {
    struct db *db; /* NULL if there is no catalog to ask */
    const char *database;
    enum name_case name_case;
    bool is_known; /* `is_reachable` is current */
    bool is_reachable;
    uint64_t trusted_at; /* the log's end when the catalog last showed no path to our database; or 0 */
};

/* `text` is the normalized query. */
MUST_CHECK bool statement_reach_check(struct statement_reach *reach, const struct query_event *query,
                                      struct cursor text, bool *reaches, struct error *err);
/* Notes DDL at this place. True if the DDL may have removed a path to our database before the catalog was asked. */
bool statement_reach_note_definition(struct statement_reach *reach, uint64_t place, bool removes);
