/* Sets of global transaction IDs, in MySQL's form or MariaDB's. A GTID means the same transaction on every server. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

enum {
    MOST_GTID_RANGES = 24,
    GTID_SOURCE_SIZE = 16
};

/* On MySQL, a range of one server's numbers. On MariaDB, a domain's latest GTID: server `first` and number `last`. */
struct gtid_range {
    unsigned char source[GTID_SOURCE_SIZE];
    uint64_t first;
    uint64_t last;
};

/* A zeroed set is unknown, as when the server has no GTIDs, or has more ranges than fit. */
struct gtids {
    bool known;
    bool by_domain;
    size_t count;
    struct gtid_range ranges[MOST_GTID_RANGES];
};

struct gtid_range gtid_of_domain(uint32_t domain, uint32_t server, uint64_t number);
void gtids_add(struct gtids *gtids, struct gtid_range range);
/* These read the event that opens a log file: MariaDB's, and MySQL's. */
void gtids_read_list(struct gtids *gtids, struct cursor *in);
void gtids_read_previous(struct gtids *gtids, struct cursor *in);
bool gtids_include_range(const struct gtids *whole, const struct gtid_range *part);
/* False if either is unknown. */
bool gtids_include(const struct gtids *whole, const struct gtids *part);
bool gtids_equal(const struct gtids *a, const struct gtids *b);
/* Adds what `gtids` lacks of `more`. The result is unknown if either is. */
void gtids_merge(struct gtids *gtids, const struct gtids *more);
/* As the servers write them, or "-" if they are unknown. */
void gtids_format(const struct gtids *gtids, struct buffer *out);
void gtids_parse(struct gtids *gtids, const char *text);
/* Parses the value of a server variable such as gtid_purged. */
void gtids_parse_list(struct gtids *gtids, bool by_domain, const char *text);
