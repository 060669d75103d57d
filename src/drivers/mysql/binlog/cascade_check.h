/* Checks that the foreign keys from which cascades are derived are still valid. */
#pragma once

#include "db/db.h"
#include "drivers/mysql/binlog/binlog_filter.h"

/* Fails with ERROR_RESTART if a watched table has a new or changed foreign key. */
MUST_CHECK bool cascade_check_unchanged(struct db *db, const struct binlog_filter *filter, struct error *err);
/* Fails if a cascade can come from another database. */
MUST_CHECK bool cascade_check_local(const struct binlog_filter *filter, struct error *err);
