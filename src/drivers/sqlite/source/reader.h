/* The source driver's `open_log`. */
#pragma once

#include "db/driver.h"

bool sqlite_reader_open(struct db *db, const struct log_request *request, struct reader **reader, struct error *err);
