/*
 * Finds the XA transactions whose commit a MariaDB snapshot may not show yet. MariaDB logs XA COMMIT, and moves a
 * snapshot's reported place past it, before InnoDB shows the rows. Until then XA RECOVER lists the transaction. XA
 * RECOVER also lists idle transactions, which may wait days for their outcome; only the log tells the two apart.
 */
#pragma once

#include "db/db.h"

struct xa_list {
    const char **ids; /* as transaction_buffer_xa_id formats them */
    size_t count;
};

/* False if the id was not in the list. */
bool xa_remove(struct xa_list *list, const char *id);
/*
 * Waits a moment for the transactions that are prepared now to end, except the idle ones. If none is left `pending`,
 * every XA COMMIT that was logged before the call is visible.
 */
MUST_CHECK bool xa_await_prepared(struct db *db, const struct xa_list *idle, struct arena *arena,
                                  struct xa_list *pending, struct error *err);
/* Adds to `idle` those of `pending` whose last event in the log's two newest files is not an XA COMMIT. */
MUST_CHECK bool xa_find_idle(struct db *db, const struct xa_list *pending, struct arena *arena, struct xa_list *idle,
                             struct error *err);
