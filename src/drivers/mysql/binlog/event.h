/* Parses the header and checksum of a binary log event, and unpacks MySQL's compressed transactions. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

enum event_type {
    EVENT_QUERY = 2,
    EVENT_STOP = 3,
    EVENT_ROTATE = 4,
    EVENT_INTEGER_VARIABLE = 5,
    EVENT_APPEND_BLOCK = 9,
    EVENT_DELETE_FILE = 11,
    EVENT_RANDOM_SEED = 13,
    EVENT_USER_VARIABLE = 14,
    EVENT_FORMAT = 15,
    EVENT_XID = 16,
    EVENT_BEGIN_LOAD = 17,
    EVENT_EXECUTE_LOAD = 18,
    EVENT_TABLE_MAP = 19,
    EVENT_WRITE_ROWS_1 = 23, /* after each WRITE type come the UPDATE and DELETE types */
    EVENT_WRITE_ROWS_2 = 30,
    EVENT_WRITE_COMPRESSED_ROWS_1 = 166,
    EVENT_WRITE_COMPRESSED_ROWS_2 = 169,
    EVENT_INCIDENT = 26,
    EVENT_HEARTBEAT = 27,
    EVENT_ROWS_QUERY = 29,
    EVENT_GTID = 33,
    EVENT_ANONYMOUS_GTID = 34,
    EVENT_PREVIOUS_GTIDS = 35,
    EVENT_TRANSACTION_CONTEXT = 36,
    EVENT_VIEW_CHANGE = 37,
    EVENT_XA_PREPARE = 38,
    EVENT_PARTIAL_UPDATE = 39,
    EVENT_PAYLOAD = 40,
    EVENT_HEARTBEAT_2 = 41,
    EVENT_TAGGED_GTID = 42,
    EVENT_ANNOTATION = 160,
    EVENT_CHECKPOINT = 161,
    EVENT_DOMAIN_GTID = 162,
    EVENT_GTID_LIST = 163,
    EVENT_START_ENCRYPTION = 164,
    EVENT_COMPRESSED_QUERY = 165,
};

enum {
    EVENT_HEADER_SIZE = 19,
    EVENT_USES_TEMPORARY = 0x04,
    EVENT_IS_ARTIFICIAL = 0x20,
    EVENT_IS_IGNORABLE = 0x80
};

struct event {
    uint32_t time;
    int type;
    uint32_t server_id;
    uint32_t size;
    uint32_t end; /* the low 32 bits of the offset after the event, or 0 */
    unsigned flags;
    struct cursor body;
};

/*
 * Checks the event's size and checksum. A format event sets *checksummed for the rest of its file. False if the event
 * is damaged.
 */
MUST_CHECK bool event_open(struct cursor bytes, bool *checksummed, struct event *event);

typedef bool event_taker(void *taker, const struct event *event, struct error *err);
/*
 * Hands over, one at a time, the events of a transaction that MySQL has compressed. Sets *damaged if the payload is
 * malformed.
 */
MUST_CHECK bool event_unpack_payload(struct cursor body, event_taker *take, void *taker, bool *damaged,
                                     struct error *err);
