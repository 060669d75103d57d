/*
 * A position in the binary log, at which reading can resume. A "place" is a file's number and an offset in one integer,
 * which orders commits. A place alone would not reveal a reset log, so a position also has the hash of the event before
 * it. Its GTIDs find the same point in another server's log.
 */
#pragma once

#include "drivers/mysql/binlog/gtid.h"
#include "model/position.h"

enum {
    FIRST_EVENT_OFFSET = 4,
    OFFSET_BITS = 40
};

static inline uint64_t place_at(uint64_t file, uint64_t offset)
{
    return file << OFFSET_BITS | offset;
}

static inline uint64_t place_file(uint64_t place)
{
    return place >> OFFSET_BITS;
}

static inline uint64_t place_offset(uint64_t place)
{
    return place & ((UINT64_C(1) << OFFSET_BITS) - 1);
}

/* The number that ends a log file's name. */
uint64_t place_file_named(const char *name, size_t length);

/*
 * Identifies a log's history by the oldest transaction that the log held when we began to read. A restore of the
 * server's files keeps that transaction, and a reset of the log does not.
 */
struct binlog_anchor {
    uint64_t end; /* 0 if there is no anchor */
    uint64_t last_event_hash;
    bool has_gtid;
};

struct binlog_position {
    uint64_t place;
    uint32_t server_id;
    uint32_t database;   /* a hash of its name: a copy on the same server shares the log but not the history */
    uint64_t last_event; /* where the event that ends at the place starts */
    uint64_t last_event_hash;
    uint32_t time;     /* of the last transaction */
    uint64_t prepared; /* where the oldest prepared XA transaction starts; or 0 */
    struct binlog_anchor anchor;
    struct gtids gtids;
    bool is_anonymous;   /* the last transaction may have had no GTID, so `gtids` do not tell this point from others */
    bool omits_unlogged; /* `gtids` leave out what the server had applied without logging it, as release 0.1.0's do */
};

void binlog_position_encode(const struct binlog_position *point, uint32_t epoch, struct position *position);
/* Fails with ERROR_GAP if the token is not this driver's. */
MUST_CHECK bool binlog_position_decode(const struct position *position, struct binlog_position *point,
                                       struct error *err);
/* Fails with ERROR_GAP because the log does not contain the position. Always false. */
bool binlog_position_fail_mismatch(struct error *err);
