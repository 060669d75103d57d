/* The SQL role: statements, transactions, and rows in bulk. */
#pragma once

#include "model/mapping.h"
#include "model/stream.h"

struct db;
struct result;

enum db_transaction {
    DB_READ,   /* one snapshot */
    DB_WRITE,  /* durable once committed; waits for other writers */
    DB_DEFINE, /* like DB_WRITE, but fails with CAUSE_LOCK_TIMEOUT rather than keep the application waiting */
};

/* A bulk insert into one table, in the open transaction. The connection does nothing else meanwhile. */
struct loader {
    struct row_sink sink;
    /* Writes the remaining rows if ok, and frees the loader. If not ok, keeps the error and returns false. */
    bool (*finish)(struct loader *loader, bool ok, struct error *err);
};

struct insertion {
    const struct mapping *mapping;
    struct row_list rows;
};

/* The arguments of a scan. */
struct scan_request {
    const char *select;
    const struct column *columns;
    size_t column_count;
    enum encoding encoding;
    struct row_sink *sink;
};

static inline struct scan_request source_table_scan(const struct source_table *source_table, const char *select,
                                                    struct row_sink *sink)
{
    const struct table *table = source_table->table;
    return (struct scan_request){select, table->columns, table->column_count, source_table->encoding, sink};
}

struct sql_driver {
    /* Runs statements. Unless `result` is NULL, it receives the rows of the last one. */
    bool (*execute)(struct db *db, const char *sql, struct arena *arena, struct result *result, struct error *err);
    bool (*begin)(struct db *db, enum db_transaction kind, struct error *err);
    /* First runs last_sql, which may be empty, in the same round trip. Sends nothing if a script has committed. */
    bool (*commit)(struct db *db, const char *last_sql, struct error *err);
    /* Harmless outside a transaction. */
    void (*rollback)(struct db *db);
    /* Streams the rows of a query whose results have these columns. */
    bool (*scan)(struct db *db, const char *select, const struct column *columns, size_t count, enum encoding encoding,
                 struct row_sink *sink, struct error *err);
    /*
     * The mapping outlives the loader. In any encoding, a value may be VALUE_INTEGER for a column of the dialect's
     * integer or time type (as microseconds since 1970), or plain text or bytes for its text or blob type.
     */
    bool (*open_loader)(struct db *db, const struct mapping *mapping, struct loader **loader, struct error *err);

    /* Optional, for a server: the same for many tables in one round trip. See db/inserter.h and db/script.h. */

    /* Runs statements, of which exactly `count` are queries. */
    bool (*query_together)(struct db *db, const char *sql, struct arena *arena, struct result *results, size_t count,
                           struct error *err);
    /* Then runs last_sql, which may be empty. */
    bool (*scan_together)(struct db *db, const struct scan_request *requests, size_t count, const char *last_sql,
                          struct error *err);
    bool (*insert_together)(struct db *db, const struct insertion *insertions, size_t count, struct error *err);
};
