#include "drivers/mysql/source/binlog_search.h"

#include "drivers/mysql/connection.h"
#include "drivers/mysql/source/source_check.h"
#include "drivers/mysql/source/stream.h"

/* Reads on to the end of the next group, or to the start of the next file. False, with `ok` true, at the log's end. */
static bool step_to_point(struct stream *stream, uint64_t end, struct binlog_position *point, bool *ok,
                          struct error *err)
{
    struct batch nothing = {.budget = 1};
    uint64_t former = stream->decoder.reached.place;
    while (*ok && stream->decoder.reached.place == former && !stream_has_passed(stream, end)) {
        *ok = stream_await_step(stream, &nothing, err);
    }
    *point = stream_position(stream);
    return *ok && point->place != former;
}

/* How the log begins, from the start of some file on. */
struct log_start {
    uint32_t time;
    bool follows_no_gtid;
    struct binlog_anchor first_transaction;
};

static bool read_log_start(struct db *db, const struct binlog_files *files, uint64_t file, struct log_start *start,
                           struct error *err)
{
    struct stream stream;
    struct binlog_position point;
    stream_init_for_search(&stream, db);
    bool ok = stream_start_file(&stream, files, file, err);
    bool has_point = step_to_point(&stream, files->end, &point, &ok, err);
    const struct gtids *earlier = &stream.decoder.reached.gtids;
    *start =
        (struct log_start){.time = stream.decoder.file_time, .follows_no_gtid = earlier->known && earlier->count == 0};
    /* The starts of files are points too, and have no time. */
    while (has_point && point.time == 0) {
        has_point = step_to_point(&stream, files->end, &point, &ok, err);
    }
    if (has_point) {
        start->first_transaction = (struct binlog_anchor){point.place, point.last_event_hash, !point.is_anonymous};
    }
    stream_close(&stream);
    return ok;
}

/*
 * The oldest file may be damaged or have just been purged, which must not stop a reader that does not otherwise need
 * that file.
 */
bool binlog_search_ensure_anchor(struct db *db, const struct binlog_files *files, struct binlog_position *point,
                                 struct error *err)
{
    struct log_start start;
    if (point->anchor.end != 0) {
        return true;
    }
    bool ok = read_log_start(db, files, files->first, &start, err);
    point->anchor = start.first_transaction;
    return ok || err->kind == ERROR_GAP || err->kind == ERROR_STOP;
}

/* Only the start of a file says which GTIDs came before, so the file is read from its start. */
static bool make_position(struct db *db, const struct binlog_files *files, uint64_t place, uint32_t epoch,
                          struct position *position, struct error *err)
{
    struct stream stream;
    stream_init_for_search(&stream, db);
    bool ok = stream_start_file(&stream, files, place_file(place), err) && stream_read_up_to(&stream, place, err);
    struct binlog_position reached = stream_position(&stream);
    stream_close(&stream);
    ok = ok && binlog_search_ensure_anchor(db, files, &reached, err);
    binlog_position_encode(&reached, epoch, position);
    return ok;
}

bool binlog_search_start_log(struct db *db, const char *log, uint32_t epoch, struct position *position,
                             struct error *err)
{
    (void)log;
    SCOPED(arena_free) struct arena arena = {0};
    struct binlog_files files;
    return my_require_settings(db, err) && dump_find_end(db, &arena, &files, NULL, err) &&
           make_position(db, &files, files.end, epoch, position, err);
}

bool binlog_search_parse_position(struct db *db, const char *text, uint32_t epoch, struct position *position,
                                  struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct binlog_files files;
    const char *colon = strrchr(text, ':');
    int64_t offset = 0;
    uint64_t file = colon != NULL ? place_file_named(text, (size_t)(colon - text)) : 0;
    if (file == 0 || !text_parse_integer(colon + 1, strlen(colon + 1), &offset) || offset < FIRST_EVENT_OFFSET ||
        offset >> OFFSET_BITS != 0) {
        error_set(err, ERROR_USAGE, "\"%s\" is not a binary log position", text);
        return error_hint(err, "give FILE:POSITION, such as binlog.000012:3456");
    }
    uint64_t place = place_at(file, (uint64_t)offset);
    bool ok = dump_list_files(db, &arena, &files, err);
    bool is_there = ok && file >= files.first && place <= files.end;
    ok = ok && (!is_there || make_position(db, &files, place, epoch, position, err));
    if (ok && (!is_there || (position->sequence.low != place && offset != FIRST_EVENT_OFFSET))) {
        error_set(err, ERROR_STOP, "the binary log of %s %s %s", db->label,
                  is_there ? "has no transaction that ends at" : "does not hold", text);
        ok = error_hint(err, "give the position that the dump or backup names, while the server still has that file");
    }
    return ok;
}

/* Reads up to `since`, and sets *end to the log's end. Sets *end to 0 if the log no longer has `since`. */
static bool seek(struct stream *stream, struct sequence since, uint64_t *end, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct binlog_files files;
    bool ok = dump_list_files(stream->decoder.db, &arena, &files, err);
    *end = ok && place_file(since.low) >= files.first && since.low <= files.end ? files.end : 0;
    return ok && (*end == 0 || (stream_start_file(stream, &files, place_file(since.low), err) &&
                                stream_read_up_to(stream, since.low, err)));
}

/* The log is searched for a table that had no history. If the log has been purged, no rename is found. */
bool binlog_search_find_renamed(struct db *db, const struct table *former, struct sequence since,
                                const struct schema *tables, const struct table **found, struct error *err)
{
    struct stream stream;
    uint64_t end = 0;
    stream_init_for_search(&stream, db);
    bool ok = seek(&stream, since, &end, err);
    if (ok && end != 0) {
        stream.decoder.filter.tracked_name = former->name;
        ok = stream_read_up_to(&stream, end, err);
        const char *name = stream.decoder.filter.tracked_name;
        *found = ok && name != NULL ? schema_find(tables, former->schema, name) : NULL;
    }
    stream_close(&stream);
    return ok || err->kind == ERROR_GAP;
}

bool binlog_search_check_for_restore(struct db *db, const struct table *const *tables, size_t count,
                                     struct sequence since, struct error *err)
{
    struct stream stream;
    struct binlog_filter *filter = &stream.decoder.filter;
    uint64_t end = 0;
    stream_init_for_search(&stream, db);
    bool ok = seek(&stream, since, &end, err);
    filter->lists_restored = true;
    ok = (ok && stream_read_up_to(&stream, end, err)) || err->kind == ERROR_GAP;
    for (size_t i = 0; i < filter->restored_count; i++) {
        for (size_t j = 0; ok && j < count; j++) {
            ok = name_compare(filter->name_case, filter->restored[i], tables[j]->name) != 0 ||
                 error_set(err, ERROR_REWOUND, "table %s of %s was restored from a dump", tables[j]->label, db->label);
        }
    }
    stream_close(&stream);
    return ok;
}

enum search {
    SEARCH_EARLIER,
    SEARCH_FOUND,
    SEARCH_FAILED
};

/*
 * GTIDs never prove that a server's own log goes on: the server reuses them after a reset, and they do not advance
 * while gtid_mode is off.
 */
static bool may_be_found(struct db *db, const struct binlog_position *wanted)
{
    return wanted->server_id != my_of(db)->server_id && wanted->gtids.known && wanted->gtids.count > 0 &&
           !wanted->is_anonymous;
}

/*
 * Finds the last point with exactly the wanted GTIDs. The transaction that completes the set must have the wanted
 * commit time, unless it is older than the log. No anonymous transaction may follow, since it could belong on either
 * side of the point.
 */
static bool search_file(struct db *db, const struct binlog_files *files, uint64_t file,
                        const struct binlog_position *wanted, struct binlog_position *found, enum search *outcome,
                        struct error *err)
{
    struct stream stream;
    struct binlog_position point;
    stream_init_for_search(&stream, db);
    bool ok = stream_start_file(&stream, files, file, err);
    *outcome = SEARCH_FAILED;
    for (bool opens_file = true; step_to_point(&stream, files->end, &point, &ok, err); opens_file = false) {
        bool is_within = gtids_include(&wanted->gtids, &point.gtids);
        bool is_equal = gtids_equal(&wanted->gtids, &point.gtids);
        if (opens_file && (!is_within || is_equal) && file > files->first) {
            *outcome = SEARCH_EARLIER;
            break;
        }
        /* A MariaDB replica gives its own GTIDs to the loading of its dump, which may put it ahead of its primary. */
        if (!is_within && (*outcome == SEARCH_FOUND || !point.gtids.by_domain || place_file(point.place) > file)) {
            break;
        }
        if (!is_equal) {
            continue;
        }
        bool is_proven = opens_file || *outcome == SEARCH_FOUND || wanted->time == point.time || wanted->time == 0;
        *outcome =
            is_proven && !point.is_anonymous && point.database == wanted->database ? SEARCH_FOUND : SEARCH_FAILED;
        *found = point;
        found->time = wanted->time;
        if (*outcome == SEARCH_FAILED) {
            break;
        }
    }
    stream_close(&stream);
    return ok;
}

static bool continues(struct db *db, const struct binlog_files *files, struct binlog_position from, struct error *err)
{
    struct stream stream;
    from.prepared = 0;
    stream_init_for_search(&stream, db);
    bool ok = stream_resume(&stream, files, &from, err);
    stream_close(&stream);
    return ok;
}

/*
 * Whether the log shows that it was reset after the position was stored. Events' times are the last resort: they have
 * whole seconds, and follow the clock and SET timestamp.
 */
static bool shows_reset(struct db *db, const struct binlog_files *files, const struct binlog_position *from,
                        bool *is_reset, struct error *err)
{
    const struct binlog_anchor *anchor = &from->anchor;
    uint64_t anchor_file = place_file(anchor->end);
    bool has_anchor_file = anchor_file >= files->first;
    struct log_start start = {0};
    if (anchor_file <= place_file(files->end) &&
        !read_log_start(db, files, has_anchor_file ? anchor_file : files->first, &start, err)) {
        return false;
    }
    if (anchor->end == 0) {
        /* Either the log had no transaction, or release 0.1.0 stored the position, and perhaps without a time. */
        *is_reset = start.time > from->time && (from->time != 0 || !from->omits_unlogged);
    } else if (has_anchor_file) {
        *is_reset = start.first_transaction.end != anchor->end ||
                    start.first_transaction.last_event_hash != anchor->last_event_hash;
    } else {
        /* In the anchor's history, each later file lists the anchor's GTID among those before it. */
        *is_reset = anchor->has_gtid && start.follows_no_gtid;
    }
    return true;
}

/*
 * For a log that lacks the position: fails with `gap` if only the log was lost, and with ERROR_REWOUND if the data may
 * have gone back in time too.
 */
static bool classify_gap(struct db *db, const struct binlog_files *files, const struct binlog_position *from,
                         const struct error *gap, struct error *err)
{
    if (from->server_id != my_of(db)->server_id) {
        return error_set(err, ERROR_REWOUND,
                         "%s is another server, whose log does not show that it has all that was read", db->label);
    }
    struct binlog_position logged_only = *from;
    logged_only.omits_unlogged = true;
    bool only_log_is_lost = place_file(from->place) < files->first || continues(db, files, logged_only, err);
    if (!only_log_is_lost && (err->kind != ERROR_GAP || !shows_reset(db, files, from, &only_log_is_lost, err))) {
        /* The log changed while it was read, so the next attempt may tell. */
        err->kind = err->kind == ERROR_GAP ? ERROR_RETRY : err->kind;
        return false;
    }
    *err = *gap;
    return !only_log_is_lost &&
           error_set(
               err, ERROR_REWOUND,
               "%s has gone back in time: its binary log lacks what was read from it, and shows no sign of a reset",
               db->label);
}

static bool relocate_among(struct db *db, const struct binlog_files *files, struct position *position,
                           struct error *err)
{
    struct binlog_position from;
    struct binlog_position found;
    if (!binlog_position_decode(position, &from, err)) {
        return false;
    }
    if (continues(db, files, from, err)) {
        return true;
    }
    struct error gap = *err;
    enum search outcome = gap.kind == ERROR_GAP && may_be_found(db, &from) ? SEARCH_EARLIER : SEARCH_FAILED;
    for (uint64_t file = place_file(files->end); outcome == SEARCH_EARLIER && file >= files->first; file--) {
        if (!search_file(db, files, file, &from, &found, &outcome, err)) {
            return false;
        }
    }
    if (outcome != SEARCH_FOUND) {
        *err = gap;
        return gap.kind == ERROR_GAP && classify_gap(db, files, &from, &gap, err);
    }
    if (!binlog_search_ensure_anchor(db, files, &found, err)) {
        return false;
    }
    binlog_position_encode(&found, sequence_epoch(position->sequence) + 1, position);
    return true;
}

bool binlog_search_relocate(struct db *db, struct position *position, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct binlog_files files;
    return dump_list_files(db, &arena, &files, err) && relocate_among(db, &files, position, err);
}
