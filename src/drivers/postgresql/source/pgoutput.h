/* Decodes version 1 of the pgoutput protocol into batches, with no I/O. For version 2, see streamed_transaction.h. */
#pragma once

#include "drivers/postgresql/source/catalog/column_history.h"
#include "model/batch.h"

/*
 * The prefix of the logical message that names a transaction's origin. A replication origin would need a superuser's
 * grant.
 */
#define ORIGIN_PREFIX "spillway claim"
/* The prefix of the message that inspect_verdict.sql writes. */
#define PARTITIONS_PREFIX "spillway partitions"

struct pgoutput_relation {
    uint32_t id;
    uint32_t source_table;
    struct column_history history; /* the reader keeps this up to date */
    /* The last Relation message. Its columns are matched at the next change, once the catalog has been inspected. */
    struct arena message;
    struct logged_column *columns; /* NULL before the first message */
    size_t column_count;
    bool is_full; /* the replica identity */
    bool is_matched;
    bool usable;               /* the columns and replica identity are those that the source table expects */
    bool *is_sent;             /* for each column of the table */
    bool lacks_columns;        /* some were added later */
    bool has_partial_identity; /* a partition was described that logs only some columns of its old rows */
    bool *in_partial_identity; /* for each column of the table */
    uint64_t reported_ahead;   /* the reader has reported the partitions' gaps whose messages lie up to here */
};

struct pgoutput {
    const struct source_table *source_tables;
    struct pgoutput_relation *relations; /* one for each source table, sorted by id */
    size_t count;
    struct sequence *gaps; /* for each source table, the latest gap that was reported */
    struct arena arena;
    uint32_t epoch;
    uint64_t position; /* every commit record before this has been decoded */
    struct transaction transaction;
    uint64_t last_commit_end; /* 0 before the first */
    int64_t last_commit_time;
    bool message_lasts; /* set by the caller if the next message lives as long as its batch */
    bool in_transaction;
    bool repeated; /* the open transaction was decoded before */
    /* What the last message described, for the reader to check against the catalog. */
    bool saw_relation;
    uint32_t partition_id; /* 0, or a partition whose rows follow as rows of partition_source_table */
    uint32_t partition_source_table;
    bool partition_is_usable;
    bool expects_partition;
    uint64_t partitions_message; /* 0, or the LSN of a message with PARTITIONS_PREFIX */
};

void pgoutput_init(struct pgoutput *decoder, const struct source_table *source_tables, size_t count,
                   struct sequence from);
void pgoutput_free(struct pgoutput *decoder);
struct pgoutput_relation *pgoutput_relation_of(const struct pgoutput *decoder, uint32_t source_table);
MUST_CHECK bool pgoutput_decode(struct pgoutput *decoder, const char *message, size_t length, struct batch *batch,
                                struct error *err);
/* Whether the server sends the column, according to the table's latest Relation message. */
bool pgoutput_sends(const struct pgoutput *decoder, uint32_t source_table, size_t column);
/* Notes that no commit before this LSN is still to come. Ignored inside a transaction. */
void pgoutput_advance(struct pgoutput *decoder, uint64_t lsn, struct batch *batch);
/* Adds a gap, unless the table's consumer is past that point or the gap was reported already. */
void pgoutput_report_gap(struct pgoutput *decoder, uint32_t source_table, struct sequence at, const char *cause,
                         struct batch *batch);
