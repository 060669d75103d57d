/*
 * Buffers an event group (a transaction, or a statement outside any) until its last event shows whether it committed.
 * The log also holds rows that were rolled back, and an XA transaction's rows long before its outcome.
 */
#pragma once

#include "drivers/mysql/binlog/event.h"
#include "drivers/mysql/binlog/gtid.h"
#include "drivers/mysql/binlog/row_decode.h"
#include "drivers/mysql/binlog/statement/statement_reach.h"

/* Writes to this table carry no data; see source/mark.h. */
#define MARK_TABLE "spillway_mark"
/* A transaction that updates a set's row in this table has that set as its origin. */
#define ORIGIN_TABLE "spillway_position"

struct prepared_xa {
    char *id;
    uint64_t start;
    struct spool records;
    bool has_unknown_effect;
};

struct mapped_table {
    uint64_t id;
    struct watched_table *table; /* NULL for MARK_TABLE and ORIGIN_TABLE */
    bool is_origin_table;
};

struct savepoint {
    const char *name;
    int64_t length;
};

/* What is known of the open event group. All zero between groups. */
struct event_group {
    bool is_transaction;
    bool has_ended;
    bool has_user_writes;     /* to tables other than Spillway's own */
    bool has_mark;            /* wrote to a mark table */
    bool has_nonce;           /* the mark has the buffer's nonce */
    bool uses_temporary;      /* a name in the statement may be a temporary table's */
    bool has_unknown_effect;  /* may have changed any watched table, even if rolled back */
    const char *gap_cause;    /* of that effect; NULL if it is a statement's */
    bool is_tentative;        /* the start or the rollback of an ALTER TABLE that is logged in two phases */
    const char *committed_xa; /* the prepared transaction that the group commits, or NULL */
    uint64_t start;
    uint64_t id;
    uint64_t origin;
    bool has_gtid;
    bool lacks_gtid;
    struct gtid_range gtid;
    struct arena arena;
    struct savepoint *savepoints;
    size_t savepoint_count;
};

struct transaction_buffer {
    struct binlog_filter *filter;
    struct db *db; /* is asked what statements mean; may be NULL */
    struct statement_reach reach;
    uint64_t event_start;
    uint64_t nonce; /* to look for in marks, or 0 */
    struct event_group group;
    struct spool records;
    struct buffer mapped; /* a struct mapped_table for each relevant table of the present statement */
    struct prepared_xa *prepared;
    size_t prepared_count;
};

void transaction_buffer_init(struct transaction_buffer *buffer, struct binlog_filter *filter, struct db *db);
void transaction_buffer_free(struct transaction_buffer *buffer);
/*
 * `start` is the event's place. Sets group.has_ended when the records are complete; the caller must then reset the
 * buffer.
 */
MUST_CHECK bool transaction_buffer_take(struct transaction_buffer *buffer, const struct event *event, uint64_t start,
                                        struct error *err);
void transaction_buffer_reset(struct transaction_buffer *buffer);
/* Gives every table a gap, for when events are missing from the log. Outside a transaction this ends the group. */
MUST_CHECK bool transaction_buffer_add_gaps(struct transaction_buffer *buffer, const char *cause, struct error *err);
/* Takes the two parts of an XA transaction's id from `data`, and formats the id as in a logged XA COMMIT. */
struct buffer transaction_buffer_xa_id(struct cursor *data, uint64_t global_length, uint64_t branch_length,
                                       int32_t format);
/* Where the oldest prepared transaction starts, or 0. */
uint64_t transaction_buffer_oldest_prepared(const struct transaction_buffer *buffer);
