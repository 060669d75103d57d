/* Reads rows with COPY TO, in its text and binary formats. */
#pragma once

#include "drivers/postgresql/query.h"

/* The next message of a COPY OUT, to be freed by PQfreemem. Length 0 means none has arrived, and -1 the end. */
MUST_CHECK bool pg_copy_next(struct db *db, bool block, char **message, int *length, struct error *err);
/* Moves past the header that the first message of a binary COPY starts with. */
void pg_copy_skip_header(struct cursor *message);
MUST_CHECK bool pg_scan(struct db *db, const char *select, const struct column *columns, size_t count,
                        enum encoding encoding, struct row_sink *sink, struct error *err);
MUST_CHECK bool pg_scan_together(struct db *db, const struct scan_request *requests, size_t count, const char *last_sql,
                                 struct error *err);
/* The two halves of a scan. The first returns whether the scan leaves the search path empty. */
bool pg_add_scan(struct sql *sql, struct pg *pg, const struct scan_request *request);
MUST_CHECK bool pg_receive_scan(struct db *db, const struct scan_request *request, struct error *err);
/* Has the server spell a literal of the column's type, which only it can do in the binary encoding. */
MUST_CHECK bool pg_scan_literal(struct db *db, const char *text, const struct column *column, enum encoding encoding,
                                struct arena *arena, struct value *value, struct error *err);
