/*
 * Inserts rows, many to a statement. A duplicate key fails the statement with CAUSE_DUPLICATE_KEY, and none of its rows
 * is written.
 */
#pragma once

#include "drivers/mysql/connection.h"

MUST_CHECK bool my_check_rows(const struct mapping *mapping, struct row_list rows, struct error *err);
size_t my_count_bytes(const struct mapping *mapping, struct row_list rows);
/* Takes the next rows from `rest`, up to about 1 MB, and at least one. */
struct row_list my_take_slice(const struct mapping *mapping, struct row_list *rest);
/* With `upsert`, a row whose key is taken updates the one that is there. `table` is SQL. */
MUST_CHECK bool my_insert(struct db *db, const struct mapping *mapping, const char *table, struct row_list rows,
                          bool upsert, struct error *err);
/* Inserts into the mapping's target table, by LOAD DATA where possible. */
MUST_CHECK bool my_insert_in_bulk(struct db *db, const struct mapping *mapping, struct row_list rows,
                                  struct error *err);
/* Runs a statement that writes these rows, and explains a value that the server refuses or alters. */
MUST_CHECK bool my_write_rows(struct db *db, const struct mapping *mapping, struct sql *sql, struct row_list rows,
                              struct my_outcome expected, struct error *err);
MUST_CHECK bool my_open_loader(struct db *db, const struct mapping *mapping, struct loader **loader, struct error *err);
MUST_CHECK bool my_insert_together(struct db *db, const struct insertion *insertions, size_t count, struct error *err);
