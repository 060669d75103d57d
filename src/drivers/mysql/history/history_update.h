/* Brings a schema history up to the present, by replaying the log from its checkpoint and reconciling the result. */
#pragma once

#include "db/db.h"
#include "drivers/mysql/history/schema_history.h"

struct history_request {
    bool may_write;
    const char *const *names; /* tables that need a history even if they are not registered */
    size_t name_count;
};

/* For each table, whether it needs a history. */
MUST_CHECK bool history_find_watched(struct db *db, const struct history_request *request, const struct schema *schema,
                                     struct arena *arena, bool **is_watched, struct error *err);
/* Replaces the history. If none is stored and none can be, it stays empty. */
MUST_CHECK bool history_update(struct db *db, const struct history_request *request, struct schema_history *history,
                               struct error *err);
