/* Single-row statements on a target table, or on the temporary table of its deferred rows. */
#pragma once

#include "drivers/sqlite/target/row_binding.h"

enum store_statement {
    STORE_INSERT,
    STORE_UPDATE_KEY,
    STORE_DELETE_KEY,
    STORE_FIND_KEY,
    STORE_UPDATE_AT,
    STORE_DELETE_AT,
    STORE_SCAN,
    STORE_SEARCH,
    STORE_STATEMENT_COUNT
};

enum {
    /* SQLite limits the depth of an expression. */
    MOST_SEARCHED_COLUMNS = 64
};

struct row_store {
    const struct row_binding *binding;
    const struct table_info *info; /* of the target table */
    const char *name;              /* SQL */
    struct key address;
    bool is_deferred;
    struct kept_statement statements[STORE_STATEMENT_COUNT];
};

/*
 * Prepares the statement on first use. STORE_SCAN selects the address and the identifying columns. STORE_SEARCH does
 * the same for at least the rows whose first identifying columns equal its parameters.
 */
MUST_CHECK bool sqlite_row_store_statement(struct row_store *store, enum store_statement which,
                                           sqlite3_stmt **statement, struct error *err);
void sqlite_row_store_close(struct row_store *store);
/* The condition for one address, in parameters from this one on. */
void sqlite_add_address_condition(const struct row_store *store, size_t first_parameter, struct sql *sql);

/*
 * Rows have the source's layout. A write that violates a unique constraint does nothing, and fails with
 * CAUSE_DUPLICATE_KEY.
 */
MUST_CHECK bool sqlite_row_store_insert(struct row_store *store, const struct value *row, struct error *err);
/* The row has no absent values. */
MUST_CHECK bool sqlite_row_store_update(struct row_store *store, const struct value *row, bool *found,
                                        struct error *err);
MUST_CHECK bool sqlite_row_store_delete(struct row_store *store, const struct value *row, bool *found,
                                        struct error *err);
/* *address is NULL if no row has this one's key. */
MUST_CHECK bool sqlite_row_store_find(struct row_store *store, const struct value *row, struct arena *arena,
                                      const struct value **address, struct error *err);
/* Sets all columns whose values are not absent, including the key's. */
MUST_CHECK bool sqlite_row_store_update_at(struct row_store *store, const struct value *address,
                                           const struct value *row, struct error *err);
MUST_CHECK bool sqlite_row_store_delete_at(struct row_store *store, const struct value *address, struct error *err);
