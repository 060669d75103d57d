/* COPY in both directions, in its text and binary formats. */
#ifndef SPILLWAY_DRIVERS_POSTGRESQL_COPY_H
#define SPILLWAY_DRIVERS_POSTGRESQL_COPY_H

#include "drivers/postgresql/connection.h"

/* The next message of a COPY OUT, to be freed by PQfreemem. Length 0 means none has arrived, and -1 the end. */
MUST_CHECK bool pg_copy_next(struct db *db, bool block, char **message, int *length, struct error *err);
/* Moves past the header that the first message of a binary COPY starts with. */
void pg_copy_skip_header(struct cursor *message);
MUST_CHECK bool pg_scan(struct db *db, const char *select, const struct column *columns, size_t count,
                        enum encoding encoding, struct row_sink *sink, struct error *err);

struct pg_copy {
    struct db *db;
    const struct mapping *mapping;
    struct buffer out;
    struct buffer scratch;
};

/* `destination` is the table and its columns, as SQL. pg_copy_finish follows, whether or not this succeeds. */
MUST_CHECK bool pg_copy_start(struct pg_copy *copy, struct db *db, const char *destination,
                              const struct mapping *mapping, struct error *err);
/* Writes the text values of `prefix`, then the row's mapped columns. */
MUST_CHECK bool pg_copy_row(struct pg_copy *copy, const struct value *prefix, size_t prefix_count,
                            const struct value *row, struct error *err);
MUST_CHECK bool pg_copy_finish(struct pg_copy *copy, bool ok, struct error *err);
MUST_CHECK bool pg_open_loader(struct db *db, const struct mapping *mapping, struct loader **loader, struct error *err);

#endif
