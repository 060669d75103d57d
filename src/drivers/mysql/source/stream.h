/* Reads the binary log from a place or a position, by feeding a dump's events to a decoder. */
#pragma once

#include "drivers/mysql/binlog/decoder.h"
#include "drivers/mysql/binlog/dump.h"

struct stream {
    struct dump *dump;
    struct decoder decoder;
    struct gtids unlogged; /* applied by the server before the stream started, but not in its log */
};

/* The caller must call stream_close, also after a failure. `db` must outlive the stream. */
void stream_init(struct stream *stream, struct db *db, const struct source_table *source_tables, size_t count,
                 uint32_t epoch);
/* Like stream_init, for a caller that wants positions and statements but no rows. */
void stream_init_for_search(struct stream *stream, struct db *db);
/* The place must lie between two event groups. */
MUST_CHECK bool stream_start(struct stream *stream, const struct binlog_files *files, uint64_t place,
                             struct error *err);
MUST_CHECK bool stream_start_file(struct stream *stream, const struct binlog_files *files, uint64_t file,
                                  struct error *err);
/* Returns once the log is known to continue from the position, and otherwise fails with ERROR_GAP. */
MUST_CHECK bool stream_resume(struct stream *stream, const struct binlog_files *files,
                              const struct binlog_position *from, struct error *err);
/* Decodes one event, or emits more of a committed transaction. Sets *drained if there was nothing to do. */
MUST_CHECK bool stream_step(struct stream *stream, struct batch *batch, bool *drained, struct error *err);
/* Like stream_step, but waits for an event if none has come. */
MUST_CHECK bool stream_await_step(struct stream *stream, struct batch *batch, struct error *err);
/* Whether all that lies before the place has been decoded. */
bool stream_has_passed(const struct stream *stream, uint64_t place);
/* Decodes all that lies before the place, and discards the changes. */
MUST_CHECK bool stream_read_up_to(struct stream *stream, uint64_t place, struct error *err);
/* The position after the last complete event group. */
struct binlog_position stream_position(const struct stream *stream);
/* Fails with ERROR_GAP or ERROR_RESTART if the server has since applied transactions without logging them. */
MUST_CHECK bool stream_check_unlogged(struct stream *stream, struct error *err);
void stream_close(struct stream *stream);
