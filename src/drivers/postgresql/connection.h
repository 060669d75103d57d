/* Sends to and receives from the server through libpq in non-blocking mode, so that every wait can be cancelled. */
#pragma once

#include <libpq-fe.h>

#include "base/map.h"
#include "db/db.h"

enum {
    MOST_DEFERRED = 4
};

struct pg {
    struct db db;
    PGconn *connection;
    const struct pg_host *host; /* which of the URL's hosts to connect to; NULL lets libpq choose */
    struct pg_primary *primary; /* NULL unless the server is a primary and the URL lists other hosts */
    uint32_t database_id;
    int process_id;
    int version;
    const char *search_path; /* the application's, for predicates, statements and triggers */
    const char *currency;    /* how the database formats a money value of 1 */
    int currency_scale;
    bool was_writable; /* when the session was opened */
    bool only_reads;   /* in the open transaction */
    bool listening;
    bool has_freed_large_block; /* see copy_out.c */
    bool has_session_state;     /* the session holds locks, slots or settings, and so cannot be reused */
    struct string_map prepared; /* whether the session has a statement, by its name */
    /* Statements such as BEGIN are sent with the next one, which saves a round trip each. */
    const char *deferred[MOST_DEFERRED];
    size_t deferred_count;
};

static inline struct pg *pg_of(struct db *db)
{
    return (struct pg *)db;
}

void pg_ignore_notice(void *argument, const PGresult *notice);
bool pg_is_read_only(const struct pg *pg);

MUST_CHECK bool pg_flush(struct db *db, struct error *err);
/* Reads the input that has arrived, without waiting. */
MUST_CHECK bool pg_consume(struct db *db, struct error *err);
/* Waits for input, for the descriptor `wakeup` (or -1) or for the timeout, and reads the input. */
MUST_CHECK bool pg_await_input(struct db *db, int wakeup, int64_t timeout, struct error *err);
/* The next result, which is NULL after the last. */
MUST_CHECK bool pg_next_result(struct db *db, PGresult **result, struct error *err);
/* Reads results up to the last, or up to the start of a COPY. If `last` is given, the caller PQclears it. */
MUST_CHECK bool pg_collect(struct db *db, PGresult **last, struct error *err);

/* Classifies a failed result, and reads what is left of its packet's results. Always false. */
bool pg_fail_in_packet(struct db *db, const PGresult *result, struct error *err);

/* Queues one statement, a string literal, to be sent with the next query. */
void pg_defer(struct db *db, const char *statement);
MUST_CHECK bool pg_send(struct db *db, const char *sql, struct error *err);
