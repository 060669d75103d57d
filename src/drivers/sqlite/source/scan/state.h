/* One change scan, and the state that it reads from the journal. */
#pragma once

#include "drivers/sqlite/source/change_scan.h"
#include "drivers/sqlite/source/watermark.h"

/* The state of the application's file that the shadows reflect. */
struct journal_state {
    int64_t generation;
    struct ring_position ring;
    int64_t inode;
    struct schema_fingerprint schema;
    int64_t compared_at;
    int64_t last_tag; /* its nonce; 0 unless the file is a master or a replica */
};

/* A transaction of Apply's whose rows wait in the journal; see source/origin.h. */
struct origin_tag {
    int64_t origin; /* 0 if there is none */
    int64_t nonce;
    struct ring_position end;
};

enum scan_outcome {
    SCAN_CONTINUE,
    SCAN_DONE,
    SCAN_START_OVER,
    SCAN_NEEDS_REPAIR,
    SCAN_AWAITS_REBUILD
};

struct change_scan {
    struct change_scanner *scanner;
    struct sqlite_db *application;
    struct sqlite_db *journal;
    const struct change_scan_request *request;
    struct journal_state state;
    struct entry_writer writer;
    enum scan_outcome outcome;
    bool compares_all;
    bool in_write_transaction; /* of the application's connection */
    struct origin_tag tag;
    int64_t read_time; /* FOREVER in WAL mode */
    int64_t backlog;   /* unread ring rows when the previous read began, if that read did not catch up */
};

struct change_scan sqlite_scan_new(struct change_scanner *scanner, const struct change_scan_request *request);
MUST_CHECK bool sqlite_scan_read_state(struct change_scan *scan, struct error *err);
MUST_CHECK bool sqlite_scan_write_state(const struct change_scan *scan, struct error *err);
/* The ring does not continue if it has overflowed, or the file was restored from a backup. */
MUST_CHECK bool sqlite_scan_ring_continues(const struct change_scan *scan, bool *continues, struct error *err);
MUST_CHECK bool sqlite_scan_shadows_are_valid(const struct change_scan *scan, bool *holds, struct error *err);
bool sqlite_scan_comparison_is_due(const struct change_scan *scan);
int64_t sqlite_scan_inode(const struct change_scan *scan);
MUST_CHECK bool sqlite_scan_add_changes(struct change_scan *scan, struct error *err);
