/*
 * Tells whether the application's file has gone back in time, without writing to it. The ring is restored together with
 * the tables, and each ring row has a random nonce, so a ring row serves as the watermark.
 */
#pragma once

#include "drivers/sqlite/connection.h"

struct ring_position {
    int64_t id;
    int64_t nonce;
};

enum ring_continuity {
    RING_CONTINUES,
    RING_TRIMMED, /* the ring starts after the position, and so proves nothing */
    RING_REWOUND
};

/* These two need the ring. */
MUST_CHECK bool sqlite_ring_head(struct sqlite_db *application, struct ring_position *head, struct error *err);
MUST_CHECK bool sqlite_ring_find(struct sqlite_db *application, struct ring_position place,
                                 enum ring_continuity *continuity, struct error *err);
/* Records in the journal's open transaction that the file has gone back to before this ring position. */
MUST_CHECK bool sqlite_watermark_note_rewind(struct sqlite_db *journal, struct ring_position lost, struct error *err);

bool sqlite_watermark_read(struct db *db, const char *former, bool needs_proof, struct arena *arena,
                           const char **present, struct error *err);
