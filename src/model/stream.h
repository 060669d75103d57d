/* The two interfaces that every route is made of. Implementations put the struct first in one of their own. */
#pragma once

#include "model/batch.h"

/* One thread at a time uses a reader. */
struct reader {
    /*
     * Appends what the source has ready, until the batch is full, and keeps the batch's position and `unfinished`
     * up to date. The batch may already hold what earlier calls added. It does not wait for new commits.
     * Sets *drained if there is no more for now.
     */
    bool (*read)(struct reader *reader, struct batch *batch, bool *drained, struct error *err);
    /* Returns when there may be more to read, or when the wakeup is signalled. Does not clear the wakeup. */
    bool (*wait)(struct reader *reader, int wakeup, struct error *err);
    /*
     * The writer has made this position durable. The reader may tell the source later, unless this is the last. NULL if
     * the source needs no acknowledgements.
     */
    bool (*acknowledge)(struct reader *reader, const struct position *position, bool last, struct error *err);
    void (*close)(struct reader *reader);
    bool bursty;         /* the source prepares changes in large bursts, so it pays to read far ahead of the writer */
    size_t most_changes; /* the limit for each batch; the reader's user may set this */
    /* Called a few times a second while there is no room to read into. May be NULL. */
    bool (*keep_alive)(struct reader *reader, struct error *err);
    /* Releases the source after a failure, since a blocked writer may delay `close` for long. May be NULL. */
    void (*disconnect)(struct reader *reader);
};

struct writer {
    /* Writes into the open transaction, and opens one if there is none. */
    bool (*write)(struct writer *writer, const struct batch *batch, struct error *err);
    /* Commits what was written, which may be nothing, together with the position. */
    bool (*commit)(struct writer *writer, const struct position *position, struct error *err);
    /* Called about once a second, between transactions. */
    bool (*maintain)(struct writer *writer, struct error *err);
    bool awaited;           /* the next stage can start only on what is committed, so commit every batch */
    struct sequence wanted; /* someone waits for a commit at or after this; or zero */
};
