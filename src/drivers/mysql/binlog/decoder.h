/*
 * Decodes the binary log of MariaDB and of MySQL into batches of changes, and tracks the position. The caller supplies
 * the events.
 */
#pragma once

#include "drivers/mysql/binlog/binlog_position.h"
#include "drivers/mysql/binlog/transaction_buffer.h"

struct decoder {
    struct binlog_filter filter;
    struct transaction_buffer buffer;
    struct db *db; /* is asked about character sets */
    uint32_t epoch;
    bool checksummed;
    uint64_t place;                 /* after the last event */
    struct binlog_position reached; /* after the last complete event group */
    uint32_t file_time;             /* when the present file was begun, if its start was read */
    bool is_catching_up;            /* events before reached.place are read only to collect prepared XA transactions */
    bool saw_nonce;                 /* a mark with buffer.nonce has been emitted */
    bool is_in_file;                /* the last event was no ROTATE or STOP, which close a file */
    /* The event group that has ended, and whose changes are being emitted. */
    struct binlog_position emitted_end;
    struct spool_reader emit_reader;
};

struct decoder_source {
    struct db *db;
    const char *database;
    enum name_case name_case;
    uint32_t server_id;
};

/* The decoder must not be moved afterwards. */
void decoder_init(struct decoder *decoder, const struct decoder_source *origin,
                  const struct source_table *source_tables, size_t count, uint32_t epoch);
/*
 * Events must start at or before the position's last event. If that event does not come, decoding fails with ERROR_GAP.
 */
void decoder_resume(struct decoder *decoder, const struct binlog_position *from);
void decoder_free(struct decoder *decoder);

/* While this holds, call decoder_emit instead of decoder_take. */
static inline bool decoder_is_emitting(const struct decoder *decoder)
{
    return decoder->buffer.group.has_ended;
}

/*
 * Both keep the batch's `unfinished` up to date, and set the sequence of its position; the caller sets the token. A
 * transaction that wrote only to Spillway's own tables sets no sequence: storing it would be another such transaction.
 */
MUST_CHECK bool decoder_take(struct decoder *decoder, struct cursor event, struct batch *batch, struct error *err);
MUST_CHECK bool decoder_emit(struct decoder *decoder, struct batch *batch, struct error *err);
