#include "drivers/feed/scan.h"

#include <inttypes.h>

enum {
    CHECKSUM_BYTES = 2048,
    LARGEST_EXTENT = 16 * 1024 /* a reader splits a unit between extents, so this bounds its batches */
};

/* Readers check each extent, so the checksum need only tell one file from another before more of it is merged. */
static bool compute_checksum(const struct feed_scan *scan, int64_t *checksum, struct error *err)
{
    SCOPED(buffer_free) struct buffer ends = {0};
    int64_t bytes = scan->progress.bytes;
    int64_t length = bytes < CHECKSUM_BYTES ? bytes : CHECKSUM_BYTES;
    bool ok = bytes == 0 || (feed_folder_read(scan->lines.path, 0, (size_t)length, &ends, err) &&
                             feed_folder_read(scan->lines.path, bytes - length, (size_t)length, &ends, err));
    *checksum = bytes == 0 ? 0 : feed_digest(cursor_over(ends.bytes, ends.length), 0);
    return ok;
}

bool feed_scan_open(struct feed_scan *scan, const char *path, const struct feed_file *file, struct error *err)
{
    struct feed_progress *progress = &scan->progress;
    int64_t size = file != NULL ? file->size : 0;
    int64_t checksum = progress->checksum;
    scan->lines = (struct feed_lines){.path = path, .offset = progress->bytes};
    scan->state = size > progress->bytes ? SCAN_READING : SCAN_AT_END;
    if (file != NULL && file->stamp != progress->stamp && !compute_checksum(scan, &checksum, err)) {
        return false;
    }
    if (size < progress->bytes || checksum != progress->checksum) {
        error_set(err, ERROR_STOP, "%s was %s after %s bytes of it had been read", path,
                  file == NULL             ? "removed or renamed"
                  : size < progress->bytes ? "truncated or replaced"
                                           : "replaced or edited",
                  text_of_count(progress->bytes).text);
        return error_hint(err,
                          "put it back as it was; or, if nothing more is needed from it, add \"%s\" to \"retired\" in "
                          "" FEED_DESCRIPTION " and have its producer go on under a new name",
                          progress->name);
    }
    progress->stamp = file != NULL ? file->stamp : 0;
    return true;
}

static void hold_extent(struct feed_scan *scan, struct sql *journal)
{
    if (scan->extent.length > 0) {
        feed_journal_hold(journal, scan->progress.id, scan->unit, &scan->extent);
    }
    scan->extent = (struct feed_extent){0};
}

static void skip_line(struct feed_scan *scan)
{
    struct feed_progress *progress = &scan->progress;
    feed_lines_skip(&scan->lines, (size_t)scan->line.length);
    progress->bytes = scan->lines.offset;
    progress->line += scan->line_is_ended;
    progress->latest = scan->record.time > progress->latest ? scan->record.time : progress->latest;
    scan->state = SCAN_READING;
}

static void add_to_extent(struct feed_scan *scan, struct cursor line, struct sql *journal)
{
    if (scan->extent.length > LARGEST_EXTENT || !text_equal(scan->unit, scan->record.unit)) {
        hold_extent(scan, journal);
    }
    if (scan->extent.length == 0) {
        scan->extent = (struct feed_extent){.start = scan->line.start, .line = scan->line.line};
        memcpy(scan->unit, scan->record.unit, sizeof scan->unit);
    }
    scan->extent.length += scan->line.length;
    scan->extent.digest = feed_digest(line, scan->extent.digest);
    if (!scan->line_is_ended) {
        hold_extent(scan, journal);
    }
}

/* An abend has dropped its units already, and a rerun may be using their names again. */
static void take_record(struct feed_scan *scan, struct cursor line, struct sql *journal)
{
    enum feed_operation operation = scan->record.operation;
    if (feed_record_is_change(&scan->record)) {
        add_to_extent(scan, line, journal);
    } else {
        hold_extent(scan, journal);
    }
    if (operation == FEED_COMMIT || operation == FEED_ABEND) {
        scan->line.digest = feed_digest(scan->record.text, 0);
        scan->state = SCAN_AT_CLOSE;
        return;
    }
    if (operation == FEED_BACKOUT && scan->progress.abend_line != 0) {
        feed_journal_back_out(journal, scan->progress.id);
        scan->progress.abend_line = 0;
    } else if (operation == FEED_ROLLBACK || operation == FEED_BACKOUT) {
        feed_journal_drop(journal, scan->progress.id, scan->record.unit);
    }
    skip_line(scan);
}

static bool check_change(const struct feed_record *record, const struct feed_description *description,
                         struct error *err)
{
    const struct feed_segment *segment = feed_description_find(description, record->segment);
    SCOPED(arena_free) struct arena arena = {0};
    struct feed_rows rows;
    return segment != NULL ? feed_record_rows(record, segment, FEED_NEW, &arena, &rows, err)
                           : error_set(err, ERROR_STOP, FEED_DESCRIPTION " has no segment %.128s", record->segment);
}

/* An object ends itself, so a last line that is a whole one needs no line feed. */
static bool read_record(struct feed_scan *scan, struct cursor line, const struct feed_description *description,
                        struct error *err)
{
    if (line.remaining > FEED_LONGEST_LINE) {
        return error_set(err, ERROR_STOP, "it is longer than the limit of %d MB", FEED_LONGEST_LINE >> 20);
    }
    bool parsed = feed_record_parse(line, &scan->record, err);
    if (scan->line_is_ended || scan->record.root != NULL) {
        return parsed && (!feed_record_is_change(&scan->record) || check_change(&scan->record, description, err));
    }
    scan->state = parsed ? SCAN_AT_END : SCAN_AT_HALF_LINE;
    return parsed || memmem(line.at, line.remaining, "}\r{", 3) == NULL ||
           error_set(err, ERROR_STOP, "its records end in carriage returns, without line feeds");
}

bool feed_scan_step(struct feed_scan *scan, const struct feed_description *description, struct sql *journal,
                    struct error *err)
{
    struct cursor line;
    if (!feed_lines_peek(&scan->lines, &line, err)) {
        scan->state = SCAN_AT_FAULT;
        return false;
    }
    scan->line = (struct feed_extent){scan->lines.offset, (int64_t)line.remaining, scan->progress.line, 0};
    scan->line_is_ended = line.remaining > 0 && line.at[line.remaining - 1] == '\n';
    bool ok = read_record(scan, line, description, err);
    if (!ok) {
        scan->state = SCAN_AT_FAULT;
        error_wrap(err, "%s, line %" PRId64, scan->lines.path, scan->line.line);
        error_hint(err, "correct that line or " FEED_DESCRIPTION ", and leave the lines before it as they are; "
                        "docs/guides/feeds.md has the format");
    } else if (scan->state == SCAN_READING) {
        take_record(scan, line, journal);
    }
    feed_record_free(&scan->record);
    return ok;
}

void feed_scan_close_unit(struct feed_scan *scan, struct feed_unit *last, struct sql *journal)
{
    struct feed_progress *progress = &scan->progress;
    const int64_t marks[] = {last->chain, scan->line.start, scan->line.digest};
    *last = (struct feed_unit){last->number + 1,
                               feed_digest(cursor_over(marks, sizeof marks), (int64_t)text_hash(progress->name, 0)),
                               scan->record.time};
    if (scan->record.operation == FEED_COMMIT) {
        feed_journal_commit(journal, progress->id, scan->record.unit, last, &scan->line);
        progress->merged = last->time > progress->merged ? last->time : progress->merged;
    } else {
        feed_journal_abend(journal, progress->id, last, &scan->line);
        progress->abend_line = scan->line.line;
    }
    skip_line(scan);
}

bool feed_scan_store(struct feed_scan *scan, struct sql *journal, struct error *err)
{
    hold_extent(scan, journal);
    bool ok = compute_checksum(scan, &scan->progress.checksum, err);
    feed_journal_store_progress(journal, &scan->progress);
    return ok;
}
