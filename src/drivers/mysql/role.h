/*
 * Whether the server is a primary. A write to a replica is a transaction that its primary lacks, which stops its
 * replication at once or at the next failover. read_only does not prevent that, since it lets administrators through.
 */
#pragma once

#include "db/db.h"

/* A replica whose applier is stopped cannot be told from one that was promoted, and so counts as a primary. */
MUST_CHECK bool role_is_replica(struct db *db, bool *is_replica, struct error *err);
MUST_CHECK bool role_check(struct db *db, bool is_source, struct diagnostics *diagnostics, struct error *err);
/* See require_primary in db/role/source.h. */
MUST_CHECK bool role_require_primary(struct db *db, bool may_be_read_only, struct error *err);
/* Call before each statement. Fails with ERROR_RETRY if the statement would write to a replica. */
MUST_CHECK bool role_guard(struct db *db, struct cursor sql, struct error *err);
