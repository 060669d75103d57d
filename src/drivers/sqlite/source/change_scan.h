/*
 * A change scan brings the journal up to date: it rereads the rows that the ring names, compares them with their
 * shadows, and appends the differences as one entry. Any number of threads and processes may scan; they take turns.
 */
#pragma once

#include "drivers/sqlite/source/shadow/shadow_list.h"

/* Must not move while it is open. */
struct change_scanner {
    struct shadow_context context;
    struct shadow_list shadows;
    bool has_shadows;
    bool borrows;            /* the connection to the application's file is the caller's */
    int64_t generation;      /* the journal's, when the shadows were listed */
    int64_t inspected_up_to; /* the ring's last row at that time */
    int64_t data_version;    /* of the application's file, at the last read */
    int64_t missing_since;   /* when a table that may be being rebuilt was first missed; or 0 */
    int64_t compared_at;     /* when all tables were last compared, by anyone */
};

struct change_scan_request {
    struct watch watch;       /* what must be installed, beside all that is watched already */
    int64_t compare_interval; /* 0 for no periodic comparison */
    bool forces_entry;        /* add an entry even if nothing has changed */
    bool starts_log;          /* start the watch's log at the new entry */
};

/* Opens connections of its own. The scanner must be closed after a failure too. */
MUST_CHECK bool sqlite_change_scanner_open(struct change_scanner *scanner, const struct db *db, bool create,
                                           struct error *err);
/* The same, but reads through the given connection, and so also within its transactions. */
MUST_CHECK bool sqlite_change_scanner_borrow(struct change_scanner *scanner, struct sqlite_db *application,
                                             struct error *err);
void sqlite_change_scanner_close(struct change_scanner *scanner);
/* If the request forces an entry, *entry is the new one. Fails with ERROR_GAP if the file is no longer a source. */
MUST_CHECK bool sqlite_change_scan(struct change_scanner *scanner, const struct change_scan_request *request,
                                   struct journal_entry *entry, struct error *err);
/* The same, with a scanner of its own. */
MUST_CHECK bool sqlite_change_scan_once(const struct db *db, const struct change_scan_request *request,
                                        struct journal_entry *entry, struct error *err);
/*
 * Tags the rows that the application connection's open transaction has written since the last scan. The journal must be
 * in a write transaction.
 */
MUST_CHECK bool sqlite_change_scan_tag_rows(struct change_scanner *scanner, int64_t origin, int64_t nonce,
                                            struct error *err);
