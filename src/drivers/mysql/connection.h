/* Statements and transactions on a connection of libmariadb. */
#pragma once

#include <mysql.h>
#include <stdatomic.h>

#include "base/text.h"
#include "db/db.h"

#define READ_ONLY_CODE "25006"
#define NEW_PASSWORD_HINT "give the user a new password with ALTER USER"

/* What the server reported about a statement. */
struct my_outcome {
    int64_t affected;
    int64_t duplicates;
    unsigned warnings;
};

struct my {
    struct db db;
    MYSQL *handle;
    const char *database;
    bool is_mariadb;
    bool takes_local_files;
    bool logs_cascades;
    bool requires_primary_keys;
    uint32_t server_id;
    bool must_close; /* not to be reused: the session holds locks or changed settings, or a result is half read */
    bool in_transaction;
    bool only_reads; /* in the latest transaction */
    bool must_roll_back;
    bool locks_tables;         /* until the transaction ends */
    const char *pending_begin; /* is sent together with the transaction's first statement */
    struct my_outcome last;
    struct write_batch *batch; /* or NULL; see target/write_batch.h */
    struct cursor local_file;  /* what LOAD DATA LOCAL reads, whichever file the server asks for */
    struct converter *converter;
    struct sequence last_capture_position; /* Capture's position at the last await_commit */
    int64_t poll_interval;
    bool allows_replica;
    bool hides_replication; /* this user may not see whether the server is a replica */
    int64_t role_checked_at;
    /* See liveness.h. */
    int64_t timeout;
    struct short_text session_lock; /* the name of a lock by which other connections find this session */
    int socket;
    atomic_bool is_lost;
    bool is_silent;
    struct my *next_watched;
};

static inline struct my *my_of(struct db *db)
{
    return (struct my *)db;
}

bool my_is_reusable(struct db *db);
/* Classifies the connection's last failure. Always false. */
bool my_fail(struct db *db, struct error *err);

/* The text may hold any bytes. The caller must fetch the results. */
MUST_CHECK bool my_send(struct db *db, const char *sql, size_t length, struct error *err);
/* Reads one statement's outcome into `last`, and its rows unless `result` is NULL. */
MUST_CHECK bool my_take_result(struct db *db, struct arena *arena, struct result *result, struct error *err);
/* Fails if the next statement has. */
MUST_CHECK bool my_next_result(struct db *db, bool *has_more, struct error *err);
/* Sends the builder's text, discards all results, and empties the builder. */
MUST_CHECK bool my_run(struct db *db, struct sql *sql, struct error *err);
MUST_CHECK bool my_execute(struct db *db, const char *sql, struct arena *arena, struct result *result,
                           struct error *err);
MUST_CHECK bool my_query_together(struct db *db, const char *sql, struct arena *arena, struct result *results,
                                  size_t count, struct error *err);
MUST_CHECK bool my_begin(struct db *db, enum db_transaction kind, struct error *err);
MUST_CHECK bool my_commit(struct db *db, const char *last_sql, struct error *err);
void my_rollback(struct db *db);
/* Call first in a transaction, which may then use only these tables. `tables` is the list for LOCK TABLES. */
MUST_CHECK bool my_lock_tables(struct db *db, const char *tables, struct error *err);
/* The value in a result of SHOW VARIABLES or SHOW STATUS, or NULL. */
const char *my_variable(const struct result *variables, const char *name);
/* Adds up global status counters. `names` is a list of SQL strings. */
MUST_CHECK bool my_sum_status(struct db *db, const char *names, int64_t *sum, struct error *err);
