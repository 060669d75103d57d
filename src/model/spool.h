/* A list of records that is written, then read from its start. All but its last part is kept in a temporary file. */
#pragma once

#include "model/spill.h"

struct spool {
    struct spill file;
    struct buffer tail;
};

#define EMPTY_SPOOL ((struct spool){.file = {.descriptor = -1}})

/* A zeroed reader is at the first record. Several threads may each read with their own. */
struct spool_reader {
    int64_t offset;
    int64_t window_start;
    struct buffer window;
};

static inline int64_t spool_length(const struct spool *spool)
{
    return spool->file.end + (int64_t)spool->tail.length;
}

/* The record is the head followed by the body. */
MUST_CHECK bool spool_add(struct spool *spool, const void *head, size_t head_length, const void *body,
                          size_t body_length, struct error *err);
MUST_CHECK bool spool_add_row(struct spool *spool, const struct value *row, size_t width, struct error *err);
/* Drops the records that were added since spool_length returned `length`. */
void spool_truncate(struct spool *spool, int64_t length);
/* The record is valid until the next call. After the last one, record->at is NULL. */
MUST_CHECK bool spool_next(const struct spool *spool, struct spool_reader *reader, struct cursor *record,
                           struct error *err);
void spool_free(struct spool *spool);
