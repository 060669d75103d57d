#include "model/spool.h"

enum {
    MOST_IN_MEMORY = 256 * 1024
};

bool spool_add(struct spool *spool, const void *head, size_t head_length, const void *body, size_t body_length,
               struct error *err)
{
    bool fits = spool->tail.length + body_length < MOST_IN_MEMORY;
    buffer_add_u32(&spool->tail, (uint32_t)(head_length + body_length));
    buffer_add(&spool->tail, head, head_length);
    if (fits) {
        buffer_add(&spool->tail, body, body_length);
        return true;
    }
    size_t held = spool->tail.length;
    spool->tail.length = 0;
    return spill_append(&spool->file, spool->tail.bytes, held, err) &&
           spill_append(&spool->file, body, body_length, err);
}

bool spool_add_row(struct spool *spool, const struct value *row, size_t width, struct error *err)
{
    SCOPED(buffer_free) struct buffer encoded = {0};
    row_encode(row, width, &encoded);
    return spool_add(spool, NULL, 0, encoded.bytes, encoded.length, err);
}

void spool_truncate(struct spool *spool, int64_t length)
{
    spool->tail.length = length > spool->file.end ? (size_t)(length - spool->file.end) : 0;
    if (length == 0) {
        spill_close(&spool->file);
    } else if (length < spool->file.end) {
        spool->file.end = length;
    }
}

/* Points the cursor at no fewer than `wanted` bytes from the reader's offset on. */
static bool fill_window(const struct spool *spool, struct spool_reader *reader, size_t wanted, struct cursor *in,
                        struct error *err)
{
    if (reader->offset >= spool->file.end) {
        *in = cursor_over(spool->tail.bytes, spool->tail.length);
        cursor_bytes(in, (size_t)(reader->offset - spool->file.end));
        return true;
    }
    if (reader->offset + (int64_t)wanted > reader->window_start + (int64_t)reader->window.length) {
        size_t rest = (size_t)(spool->file.end - reader->offset);
        size_t length = wanted > MOST_IN_MEMORY ? wanted : MOST_IN_MEMORY;
        struct spill_extent extent = {reader->offset, length < rest ? length : rest};
        buffer_clear(&reader->window);
        reader->window_start = reader->offset;
        if (!spill_fetch(&spool->file, extent, buffer_extend(&reader->window, extent.length), err)) {
            return false;
        }
    }
    *in = cursor_over(reader->window.bytes, reader->window.length);
    cursor_bytes(in, (size_t)(reader->offset - reader->window_start));
    return true;
}

bool spool_next(const struct spool *spool, struct spool_reader *reader, struct cursor *record, struct error *err)
{
    *record = (struct cursor){0};
    if (reader->offset >= spool_length(spool)) {
        return true;
    }
    struct cursor in;
    if (!fill_window(spool, reader, sizeof(uint32_t), &in, err)) {
        return false;
    }
    uint32_t length = cursor_u32(&in);
    reader->offset += (int64_t)sizeof length;
    if (length > in.remaining && !fill_window(spool, reader, length, &in, err)) {
        return false;
    }
    *record = cursor_over(cursor_bytes(&in, length), length);
    reader->offset += length;
    return !in.overrun || error_set(err, ERROR_RETRY, "a spill file was damaged");
}

void spool_free(struct spool *spool)
{
    spill_close(&spool->file);
    buffer_free(&spool->tail);
}
