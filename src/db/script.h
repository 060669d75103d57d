/* Sends many statements in few round trips. */
#pragma once

#include "db/db.h"

/*
 * Statements whose results nobody needs. They run in order, up to the first that fails. Outside a transaction, those
 * that travel together may commit together.
 */
struct script {
    struct db *db;
    struct buffer text;
};

/* How much SQL should travel together. */
size_t script_most_bytes(const struct db *db);
/* Adds SQL to a text of other statements. */
void script_append(struct buffer *text, const char *sql);
/* A failure is that of an earlier statement. */
MUST_CHECK bool script_add_template(struct script *script, struct error *err, const char *format, ...);
#define script_add(script, err, ...) script_add_template((script), (err), "" __VA_ARGS__)
/* Runs the remaining statements if ok, and frees the script. */
MUST_CHECK bool script_end(struct script *script, bool ok, struct error *err);

/* Runs the queries in order. Each text has one statement that gives rows, or is NULL for an empty result. */
MUST_CHECK bool script_query(struct db *db, const char *const *queries, size_t count, struct arena *arena,
                             struct result *results, struct error *err);
/* The same in a transaction of their own, which has one snapshot. */
MUST_CHECK bool script_read(struct db *db, const char *const *queries, size_t count, struct arena *arena,
                            struct result *results, struct error *err);

/* A SELECT of a number. */
struct probe {
    const char *query; /* NULL skips the probe */
    int64_t number;    /* 0, and then what db_number would give */
};

/* Where locks are limited, outside a transaction: each probe then holds its locks only while it runs. */
MUST_CHECK bool script_probe(struct db *db, struct probe *probes, size_t count, struct error *err);

/* Runs the scans in order. If only db_end follows, `are_last` lets the commit travel with them. */
MUST_CHECK bool script_scan(struct db *db, const struct scan_request *requests, size_t count, bool are_last,
                            struct error *err);
/* Scans a query that gives one value, and copies the value into the arena. */
MUST_CHECK bool script_scan_value(struct db *db, const char *query, const struct column *column, enum encoding encoding,
                                  struct arena *arena, struct value *value, struct error *err);
