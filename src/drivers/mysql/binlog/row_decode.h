/* Defines the records in which a transaction's events are spooled until it commits, and decodes them into changes. */
#pragma once

#include "db/db.h"
#include "drivers/mysql/binlog/binlog_filter.h"
#include "model/spool.h"

enum record_kind {
    RECORD_MAP,
    RECORD_INSERTS,
    RECORD_UPDATES,
    RECORD_DELETES,
    RECORD_TRUNCATE,
    RECORD_RANGE, /* a partition was dropped or truncated */
    RECORD_GAP,   /* the body is its cause */
    RECORD_DESCENDANT_GAPS,
    RECORD_WIDENED,    /* the table has gained columns */
    RECORD_REFERENCES, /* foreign keys may have changed */
};

/* For a table map or rows, the header is followed by the event from its column count on. */
struct spooled_record {
    uint32_t table; /* an index among the filter's tables */
    uint8_t kind;
    bool compressed;
    bool checks_off; /* the writer had switched foreign keys off */
    uint8_t unused;
    uint64_t place; /* of a table map */
};

MUST_CHECK bool spooled_record_add(struct spool *spool, const struct binlog_filter *filter,
                                   const struct watched_table *table, struct spooled_record record, struct cursor body,
                                   struct error *err);
/* Adds a record that has no body. */
MUST_CHECK bool spooled_record_add_notice(struct spool *spool, const struct binlog_filter *filter,
                                          const struct watched_table *table, enum record_kind kind, struct error *err);
MUST_CHECK bool spooled_record_add_gap(struct spool *spool, const struct binlog_filter *filter,
                                       const struct watched_table *table, const char *cause, struct error *err);
/* The bounds are constants for the column, or NULL. */
MUST_CHECK bool spooled_record_add_range(struct spool *spool, const struct binlog_filter *filter,
                                         const struct watched_table *table, size_t column, const char *from,
                                         const char *until, struct error *err);
/* Adds the record's changes to the filter's batch. `db` is asked about character sets and columns. */
MUST_CHECK bool row_decode_record(struct binlog_filter *filter, struct db *db, struct cursor record, struct error *err);
