/* Writes rows with COPY FROM, in its text and binary formats. */
#pragma once

#include "drivers/postgresql/query.h"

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
/* Adds the names of the mapping's target columns, separated by commas. */
void pg_add_column_names(struct sql *sql, const struct mapping *mapping);
