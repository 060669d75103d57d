/* Reads a log: feeds a slot's messages to the decoder, and watches the catalog for what the WAL leaves out. */
#pragma once

#include "db/db.h"

MUST_CHECK bool pg_open_log(struct db *db, const struct log_request *request, struct reader **reader,
                            struct error *err);
