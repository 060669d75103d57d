/* Runs statements and transactions, and checks after each that the server is still the primary. */
#pragma once

#include "drivers/postgresql/failure.h"

/* Before a statement: until the transaction ends only built-in names are found, and all others are spelled in full. */
#define PG_EMPTY_SEARCH_PATH "SET LOCAL search_path = ''; "
/* Before catalog queries: costing merge joins reads statistics, which a new session has yet to cache. */
#define PG_NO_MERGE_JOINS "SET LOCAL enable_mergejoin = off; "
/* Before a call that works on a slot: REPLICATION belongs to the login role, not to one chosen by SET ROLE. */
#define PG_AS_LOGIN_ROLE "SET LOCAL ROLE NONE; "

/* Unless `result` is NULL, it receives the rows of the last statement that was sent. */
MUST_CHECK bool pg_receive(struct db *db, struct arena *arena, struct result *result, struct error *err);
MUST_CHECK bool pg_execute(struct db *db, const char *sql, struct arena *arena, struct result *result,
                           struct error *err);
/* Like db_query_template, but no function or operator of the application's or an extension's can change its meaning. */
MUST_CHECK bool pg_query_catalog(struct db *db, struct arena *arena, struct result *result, struct error *err,
                                 const char *format, ...);
/* The same for the arguments of script_query. */
MUST_CHECK bool pg_query_catalog_together(struct db *db, const char *const *queries, size_t count, struct arena *arena,
                                          struct result *results, struct error *err);
/* Undoes PG_EMPTY_SEARCH_PATH for the rest of the transaction. */
MUST_CHECK bool pg_restore_search_path(struct db *db, struct error *err);
MUST_CHECK bool pg_begin(struct db *db, enum db_transaction kind, struct error *err);
MUST_CHECK bool pg_commit(struct db *db, const char *last_sql, struct error *err);
void pg_rollback(struct db *db);
/* Whether a transaction was begun and nothing has run in it yet. */
bool pg_transaction_is_fresh(struct db *db);
/* Reads up to the end of the next statement that gives rows. */
MUST_CHECK bool pg_receive_rows(struct db *db, struct arena *arena, struct result *rows, struct error *err);
MUST_CHECK bool pg_query_together(struct db *db, const char *sql, struct arena *arena, struct result *results,
                                  size_t count, struct error *err);
