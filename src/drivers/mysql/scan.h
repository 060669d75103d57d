/* Reads a query's rows as exactly the values that the binary log gives for them. */
#pragma once

#include "db/db.h"

/* Adds the expression that selects the column for my_scan. A bare FLOAT would be printed with too few digits. */
void my_add_selection(struct sql *sql, const struct column *column);
MUST_CHECK bool my_scan(struct db *db, const char *select, const struct column *columns, size_t count,
                        enum encoding encoding, struct row_sink *sink, struct error *err);
MUST_CHECK bool my_scan_together(struct db *db, const struct scan_request *requests, size_t count, const char *last_sql,
                                 struct error *err);
/* Reads the next query's rows after my_send. */
MUST_CHECK bool my_receive_scan(struct db *db, const struct scan_request *request, bool is_first, struct error *err);
