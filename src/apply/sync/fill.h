/*
 * A way to bring a table into sync. Each strategy fills the tables that it takes, or accepts rows that someone else has
 * put there, and gives each its sync position through a transition of checkpoint/table_state.h.
 */
#pragma once

#include "apply/report/reporter.h"
#include "apply/sink/sink.h"

struct fill {
    struct context *context;
    struct sink *sink;
    struct reporter *reporter;
};

struct fill_strategy {
    bool (*takes)(const struct fill *fill, size_t member);
    /* `taken` has an entry for each member, and at least one is true. */
    enum outcome (*fill)(const struct fill *fill, const bool *taken, struct error *err);
};

extern const struct fill_strategy window_recovery_strategy;
extern const struct fill_strategy manual_load_strategy;
extern const struct fill_strategy loader_program_strategy;
extern const struct fill_strategy log_replay_strategy;
extern const struct fill_strategy snapshot_strategy;
extern const struct fill_strategy range_load_strategy;

/* For rows that show the changes up to `point` and perhaps later ones, which the table then takes a second time. */
MUST_CHECK bool fill_adopt(const struct fill *fill, size_t member, struct sequence point, struct error *err);
/* Opens a snapshot of the source tables of all members that are not loaded, or whose stale ranges are due. */
MUST_CHECK bool fill_open_snapshot(struct context *context, size_t shares, struct snapshot_request *request,
                                   struct snapshot **snapshot, struct error *err);
