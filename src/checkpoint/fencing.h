/*
 * The holder of a set's lock opens the checkpoint. Its other connections (loads, agents, windows) may commit only while
 * the stored fencing token is theirs, so nothing that a killed predecessor began can commit afterwards.
 *
 * These functions leave the checkpoint's struct alone. Those that take a connection end its transaction's work, and
 * fail if it has been fenced off.
 */
#pragma once

#include "checkpoint/checkpoint.h"

enum {
    MOST_LOAD_RECORDS = 32
};

/* What a load's transaction has done to a table. */
struct load_record {
    size_t member;
    struct table_event event;
    bool is_incomplete; /* the table is unfinished and cannot resume, so the event does not count */
};

/* Lets agents, windows and a background load commit, until the checkpoint is next opened. */
MUST_CHECK bool fencing_admit_writers(struct checkpoint *checkpoint, struct error *err);
/* For agents and background loads. An agent says how far `ahead` of the position it has applied; others give NULL. */
MUST_CHECK bool fencing_check_writer(const struct checkpoint *checkpoint, struct db *db, const struct sequence *ahead,
                                     struct error *err);
/* For a load, of at most MOST_LOAD_RECORDS tables. Takes one round trip. */
MUST_CHECK bool fencing_store_load(const struct checkpoint *checkpoint, struct db *db,
                                   const struct load_record *records, size_t count, struct error *err);
/* Stores an EVENT_LOAD_PAUSED, in a transaction of its own. */
MUST_CHECK bool fencing_pause_load(const struct checkpoint *checkpoint, size_t member, const char *progress,
                                   struct sequence until, struct error *err);
