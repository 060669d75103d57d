/*
 * Tells the control server, the source and the user how far a set has come. The checkpoint at the target is the truth;
 * these are copies of it, which may lag.
 */
#pragma once

#include "apply/report/apply_trail.h"
#include "apply/report/ccd_register.h"
#include "apply/report/heartbeat.h"

/* What lasts from one attempt to the next. */
struct report_history {
    int64_t applied; /* changes, since the worker started */
    bool has_announced;
    bool watermark_is_current; /* no change has been applied since the watermark was raised */
    int64_t next_watermark_at;
    struct trail trail;
    struct publication published;
};

struct reporter {
    struct context *context;
    struct report_history *history;
    struct heartbeat heartbeat;
    struct ccd_register ccd_register;
    bool has_started;
    bool has_unreported_cycle;
    int64_t unreported_changes;
    struct sequence reported;
    struct sequence reported_to_source;
    int64_t reported_to_source_at;
};

void reporter_init(struct reporter *reporter, struct context *context, struct report_history *history);
/* What an idle set has gathered for the trail waits for its next turn. */
void reporter_close(struct reporter *reporter, bool is_idle);

MUST_CHECK bool report_start(struct reporter *reporter, struct error *err);
/* Logs once that the set is running. */
void report_streaming(struct reporter *reporter);
/* The tally has committed with the checkpoint. `commit_time` is that of its last change, or 0. */
void report_commit(struct reporter *reporter, const struct tally *tally, int64_t commit_time, bool was_cycle);
/* Between transactions: raises the watermark if changes were applied; unless `at_once`, at most once a second. */
MUST_CHECK bool report_watermark(struct reporter *reporter, bool at_once, struct error *err);
/* In a continuous set, each transaction with changes is a cycle, and runs the --on-done program. */
MUST_CHECK bool report_continuous_cycle(struct reporter *reporter, struct error *err);
/* Between transactions: see ccd_register.h. */
MUST_CHECK bool report_ccd_tables(struct reporter *reporter, struct error *err);
MUST_CHECK bool report_load(struct reporter *reporter, const struct tally *tally, int64_t started, struct error *err);
void report_load_progress(struct reporter *reporter, int64_t rows, int percent);
/* `percent` is negative if the table's size is unknown. */
void report_member_progress(struct reporter *reporter, size_t member, int64_t rows, int percent, bool is_refresh);
/* Clears the progress that the two functions above have reported, in this attempt or an earlier one. */
void report_end_of_progress(struct reporter *reporter);
/* Any status but STATUS_RUNNING ends the attempt's reports. */
MUST_CHECK bool report_progress(struct reporter *reporter, enum set_status status, struct error *err);
/* A cycle has ended well: its event is used up, and a set that was to run once is switched off. */
MUST_CHECK bool report_cycle(struct reporter *reporter, struct error *err);
/* The attempt ends in mid-cycle, and leaves the set in `state`. */
void report_interruption(struct reporter *reporter, enum apply_state state);
void report_failure(struct reporter *reporter, const struct error *failure);
