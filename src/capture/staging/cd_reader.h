/*
 * Reads staged changes in source order. Unless a source table needs exact times, each change gets the latest commit
 * time among those read with it. A position's token is the history ID of Capture's log.
 */
#pragma once

#include "capture/staging/cd_table.h"

struct cd_request {
    const struct source_table *source_tables; /* all must have CD tables */
    size_t source_table_count;
    struct position from;
    struct sequence bound;   /* nothing after this is read; zero for no bound */
    struct sequence until;   /* once this is reached, nothing more is wanted; or zero */
    uint64_t origin;         /* transactions of this origin are skipped; or 0 */
    bool starts_at_snapshot; /* Capture may not have reached `from` yet */
};

/* Takes over `capture`, even if it fails. */
MUST_CHECK bool cd_reader_open(struct db *capture, const struct cd_request *request, struct reader **reader,
                               struct error *err);
/* Gives a reader that has reached its bound a new start and bound. */
void cd_reader_continue(struct reader *base, const struct position *from, struct sequence bound);
