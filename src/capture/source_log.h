/* Capture's log at the source, and the restart point that says how far Capture has read it. */
#pragma once

#include "db/db.h"

struct restart_point {
    struct position position;   /* zero before the first start */
    char history[TOKEN_SIZE];   /* a random ID, replaced at each cold start */
    struct sequence delivered;  /* how far readers can get */
    int64_t intent;             /* the last intent sequence that was assigned */
    struct sequence moved_from; /* where the previous epoch ended, if this epoch continues it; or zero */
    int64_t complete_until;     /* all that was committed before this time has been captured; or 0 */
};

/* Each route that Capture serves has its own log, and so its own restart point. */
MUST_CHECK bool restart_point_read(struct db *capture, const char *route, struct restart_point *point,
                                   struct error *err);
/* `attended` is cleared on a clean shutdown, so that `status` can detect a Capture that crashed or failed. */
MUST_CHECK bool restart_point_set_attended(struct db *capture, const char *route, bool attended, struct error *err);

/* Makes the source log its changes to these tables, if it does not yet. */
MUST_CHECK bool source_log_watch(struct db *data, const char *log, const struct source_table *source_tables,
                                 size_t count, struct error *err);
/* These two call the source driver's `guard_writes` and `relocate`, if it has them. */
MUST_CHECK bool source_log_guard_writes(struct db *data, struct error *err);
MUST_CHECK bool source_log_relocate(struct db *data, struct position *position, struct error *err);
void source_log_report_move(const struct db *data);

/*
 * Starts Capture's log at the current position, if `cold_cause` is given or the log has never been started. Apply calls
 * this too, so that a load need not wait for Capture's first run. A cold start discards all staged changes.
 */
MUST_CHECK bool capture_start_log(struct db *data, const char *route, const char *cold_cause,
                                  struct restart_point *point, struct error *err);
/* Like capture_start_log, for a point that was just read. Takes no lock unless the log has moved or has a gap. */
MUST_CHECK bool capture_check_log(struct db *data, const char *route, struct restart_point *point, struct error *err);

/* A rewound source gets a cold start too: only targets may hold the last copy, and their sets stop. */
static inline bool capture_needs_cold_start(const struct error *failure)
{
    return failure->kind == ERROR_GAP || failure->kind == ERROR_REWOUND;
}

void capture_warn_of_cold_start(const char *route, const struct error *reason);
/* Fails with ERROR_GAP, and with the cause of the staged route's last cold start. */
bool capture_fail_cold_start(struct db *capture, const char *route, struct error *err);
/* Adds a row to ibmsnap_trace. */
MUST_CHECK bool capture_trace(struct db *capture, const char *operation, const char *description, struct error *err);
/* Fills in the error of a one-time run on a suspended source. Always false. */
bool capture_fail_suspended(const struct db *capture, struct error *err);
const char *capture_trace_sql(const struct db *capture, const char *operation, const char *description,
                              struct arena *arena);
