/* Reads CD tables segment by segment, in batches that fit the memory budget. */
#include "capture/staging/cd_reader.h"

#include "base/clock.h"
#include "base/task.h"
#include "capture/follow_ddl.h"
#include "capture/source_log.h"
#include "capture/staging/cd_rows.h"
#include "catalog/dropped_columns.h"
#include "db/script.h"

enum {
    MOST_SEGMENTS = 2000
};
enum {
    SEGMENT_COMMITSEQ,
    SEGMENT_FIRST,
    SEGMENT_LAST,
    SEGMENT_UNFINISHED,
    SEGMENT_BYTES,
    SEGMENT_CONTENTS,
    SEGMENT_LOGMARKER,
    SEGMENT_ORIGINS
};

struct staged_source {
    int64_t generation;
    struct cd_query query;
    struct sequence reported_gap;
    int64_t expected_rows;
};

struct cd_reader {
    struct reader reader;
    struct db *db;
    struct arena arena;
    const struct source_table *source_tables;
    struct staged_source *sources; /* sorted by generation */
    size_t count;
    const char *digest_sql;
    int64_t digest;
    struct position position;
    struct sequence start;
    struct sequence snapshot; /* a start that Capture may not have reached; or zero */
    struct sequence bound;
    struct sequence until;
    bool is_finished;
    struct sequence latest_sync_position;
    uint64_t origin;
    bool needs_ids;
    bool needs_whole_rows;
    int64_t last_intent; /* read so far */
    bool unfinished;
};

static int compare_sources(const void *a, const void *b)
{
    int64_t left = ((const struct staged_source *)a)->generation;
    int64_t right = ((const struct staged_source *)b)->generation;
    return (left > right) - (left < right);
}

/* The first source with this generation or a later one. Several source tables may read one CD table. */
static struct staged_source *find_sources(const struct cd_reader *reader, int64_t generation)
{
    struct staged_source *first = reader->sources;
    for (size_t count = reader->count; count > 0;) {
        bool is_earlier = first[count / 2].generation < generation;
        first += is_earlier ? count / 2 + 1 : 0;
        count = is_earlier ? count - count / 2 - 1 : count / 2;
    }
    return first;
}

static bool has_generation(const struct cd_reader *reader, const struct staged_source *source, int64_t generation)
{
    return source < reader->sources + reader->count && source->generation == generation;
}

/*
 * Fills in the transaction IDs from ibmsnap_uow by a merge join. The batch owns the transactions, so the cast is safe.
 */
static bool join_units(struct cd_reader *reader, struct batch *batch, size_t first, struct arena *scratch,
                       struct error *err)
{
    struct result units;
    if (!db_query(
            reader->db, scratch, &units, err,
            "SELECT ibmsnap_commitseq, ibmsnap_uowid FROM %C WHERE ibmsnap_commitseq BETWEEN %P AND %P ORDER BY 1",
            "ibmsnap_uow", &batch->changes[first].transaction->sequence,
            &batch->changes[batch->count - 1].transaction->sequence)) {
        return false;
    }
    for (size_t i = first, unit = 0; i < batch->count; i++) {
        struct transaction *transaction = (struct transaction *)batch->changes[i].transaction;
        while (unit < units.row_count && sequence_before(result_sequence(&units, unit, 0), transaction->sequence)) {
            unit++;
        }
        if (unit == units.row_count || sequence_before(transaction->sequence, result_sequence(&units, unit, 0))) {
            return error_set(err, ERROR_GAP, "ibmsnap_uow lacks a transaction that Capture had staged");
        }
        transaction->id = (uint64_t)result_integer(&units, unit, 1);
    }
    return true;
}

/* An aggregate reads its changes at the end of the cycle, and is told only that there are some. */
static bool is_aggregate(const struct staged_source *source)
{
    return source->query.source_table->filter != NULL && source->query.source_table->filter->groups;
}

static void leave_out_echoes(const struct cd_reader *reader, const struct result *segments, size_t count,
                             struct cd_rows *cd_rows)
{
    for (size_t i = 0; reader->origin != 0 && i < count; i++) {
        const char *origins = result_text(segments, i, SEGMENT_ORIGINS);
        int64_t own_since = 0;
        for (int64_t origin, first; origins != NULL && segment_next_pair(&origins, &origin, &first);) {
            if (own_since != 0) {
                cd_rows_skip(cd_rows, own_since, first - 1);
            }
            own_since = (uint64_t)origin == reader->origin ? first : 0;
        }
        if (own_since != 0) {
            cd_rows_skip(cd_rows, own_since, result_integer(segments, i, SEGMENT_LAST));
        }
    }
}

static bool gather(struct cd_reader *reader, const struct result *segments, size_t count, struct batch *batch,
                   struct arena *scratch, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        const char *contents = result_text(segments, i, SEGMENT_CONTENTS);
        for (int64_t generation, rows; segment_next_pair(&contents, &generation, &rows);) {
            for (struct staged_source *source = find_sources(reader, generation);
                 has_generation(reader, source, generation); source++) {
                source->expected_rows += rows;
            }
        }
    }
    struct cd_rows cd_rows = cd_rows_start(result_integer(segments, 0, SEGMENT_FIRST),
                                           result_integer(segments, count - 1, SEGMENT_LAST), batch, scratch);
    struct staged_source *end = reader->sources + reader->count;
    for (struct staged_source *source = reader->sources; source < end; source++) {
        if (source->expected_rows > 0 && !is_aggregate(source)) {
            cd_rows_expect(&cd_rows, &source->query, source->expected_rows);
        }
    }
    if (!cd_rows_read(&cd_rows, reader->db, !reader->needs_ids, err)) {
        return false;
    }
    struct sequence last = result_sequence(segments, count - 1, SEGMENT_COMMITSEQ);
    struct sequence_range wanted = {reader->start, sequence_before(reader->bound, last) ? reader->bound : last,
                                    text_parse_time(result_text(segments, count - 1, SEGMENT_LOGMARKER))};
    size_t first = batch->count;
    leave_out_echoes(reader, segments, count, &cd_rows);
    if (!cd_rows_finish(&cd_rows, reader->source_tables, &wanted, batch, err) ||
        (reader->needs_ids && batch->count > first && !join_units(reader, batch, first, scratch, err))) {
        return false;
    }
    for (struct staged_source *source = reader->sources; source < end; source++) {
        if (source->expected_rows > 0 && is_aggregate(source)) {
            batch_add(batch, &(struct transaction){wanted.to, .commit_time = wanted.time},
                      source->query.source_table_number, CHANGE_TOUCHED);
        }
        source->expected_rows = 0;
    }
    return true;
}

/* Drops the segments that lie wholly after the bound. Returns whether the last remaining one reaches past it. */
static bool trim_at_bound(const struct cd_reader *reader, struct result *segments)
{
    for (size_t i = 0; i < segments->row_count; i++) {
        if (sequence_before(reader->bound, result_sequence(segments, i, SEGMENT_COMMITSEQ))) {
            segments->row_count = i + 1;
            return true;
        }
    }
    return false;
}

/* How many segments the batch takes. The pieces of a split transaction each make a batch of their own. */
static size_t choose_segments(const struct cd_reader *reader, const struct result *segments, const struct batch *batch)
{
    int64_t room = (int64_t)batch->budget - (int64_t)batch_size(batch);
    size_t count = 0;
    for (; count < segments->row_count; count++) {
        bool piece = reader->unfinished || result_integer(segments, count, SEGMENT_UNFINISHED);
        bool adjoins = count == 0 || result_integer(segments, count, SEGMENT_FIRST) ==
                                         result_integer(segments, count - 1, SEGMENT_LAST) + 1;
        room -= result_integer(segments, count, SEGMENT_BYTES);
        if (piece || room < 0 || !adjoins) {
            return count == 0 && batch->count == 0 ? 1 : count;
        }
    }
    return count;
}

/* Selects the registrations that may have a gap. Partial changes are a gap only to a table that needs whole rows. */
static const char *gap_condition(const struct cd_reader *reader, struct arena *scratch)
{
    const struct sequence *position = &reader->position.sequence;
    return sql_format(
        reader->db, scratch, "cd_old_synchpoint > %P%R", position,
        reader->needs_whole_rows ? sql_format(reader->db, scratch, " OR cd_partial_synchpoint > %P", position) : "");
}

static bool report_gaps(struct cd_reader *reader, struct batch *batch, struct arena *scratch, struct error *err)
{
    struct result rows;
    if (!db_query(reader->db, scratch, &rows, err,
                  "SELECT generation, cd_old_synchpoint, cd_partial_synchpoint, cd_gap_cause FROM %C WHERE %R",
                  "ibmsnap_register", gap_condition(reader, scratch))) {
        return false;
    }
    for (size_t i = 0; i < rows.row_count; i++) {
        int64_t generation = result_integer(&rows, i, 0);
        for (struct staged_source *source = find_sources(reader, generation);
             has_generation(reader, source, generation); source++) {
            struct transaction gap = {.sequence = result_sequence(&rows, i, 1)};
            const char *cause = registration_gap_cause(result_text(&rows, i, 3));
            if (source_table_needs_whole_row(source->query.source_table, result_sequence(&rows, i, 2)) &&
                sequence_before(gap.sequence, result_sequence(&rows, i, 2))) {
                gap.sequence = result_sequence(&rows, i, 2);
                cause = GAP_OF_PARTIAL_CHANGE;
            }
            if (sequence_before(sequence_later(source->reported_gap, reader->position.sequence), gap.sequence)) {
                source->reported_gap = gap.sequence;
                batch_add_gap(batch, &gap, source->query.source_table_number, cause);
            }
        }
    }
    return true;
}

/* Gives the point up to which all CD tables are complete, and the next segments. */
static bool read_state(struct cd_reader *reader, struct sequence *captured, struct result *segments,
                       struct batch *batch, struct arena *scratch, struct error *err)
{
    const char *queries[] = {
        sql_format(reader->db, scratch, "SELECT commitseq, history, %R, (SELECT count(*) FROM %C WHERE %R) FROM %C",
                   reader->digest_sql, "ibmsnap_register", gap_condition(reader, scratch), "ibmsnap_restart"),
        sql_format(reader->db, scratch,
                   "SELECT commitseq, first_intentseq, last_intentseq, unfinished, bytes, contents, logmarker, origins"
                   " FROM %C WHERE commitseq > %P AND first_intentseq > %l ORDER BY 1, 2 LIMIT %d",
                   "spillway_segment", &reader->position.sequence, reader->last_intent, MOST_SEGMENTS)};
    struct result results[COUNT_OF(queries)];
    if (!script_query(reader->db, queries, COUNT_OF(queries), scratch, results, err)) {
        return false;
    }
    const struct result state = results[0];
    *segments = results[1];
    if (state.row_count != 1 || !text_equal(result_text(&state, 0, 1), reader->position.token) ||
        (sequence_before(result_sequence(&state, 0, 0), reader->position.sequence) &&
         !sequence_equal(reader->position.sequence, reader->snapshot))) {
        return capture_fail_cold_start(reader->db, ROUTE_STAGED, err);
    }
    if (result_integer(&state, 0, 2) != reader->digest) {
        return error_set(err, ERROR_RESTART, "the registrations changed");
    }
    *captured =
        sequence_before(reader->bound, result_sequence(&state, 0, 0)) ? reader->bound : result_sequence(&state, 0, 0);
    return result_integer(&state, 0, 3) == 0 || report_gaps(reader, batch, scratch, err);
}

static bool read_staged(struct cd_reader *reader, struct batch *batch, bool *drained, struct arena *scratch,
                        struct error *err)
{
    struct sequence captured = {0};
    struct result segments = {0};
    size_t before = batch->count;
    if (!read_state(reader, &captured, &segments, batch, scratch, err)) {
        return false;
    }
    if (batch->count > before) {
        *drained = false;
        return true;
    }
    /* Nothing can be committed until Capture has passed every sync position, so nothing is read until then. */
    bool ready = !sequence_before(captured, reader->latest_sync_position);
    segments.row_count = ready && sequence_before(reader->position.sequence, captured) ? segments.row_count : 0;
    bool reaches_bound = trim_at_bound(reader, &segments);
    size_t count = choose_segments(reader, &segments, batch);
    bool was_unfinished = reader->unfinished;
    if (count > 0) {
        if (!gather(reader, &segments, count, batch, scratch, err)) {
            return false;
        }
        reader->last_intent = result_integer(&segments, count - 1, SEGMENT_LAST);
        reader->unfinished =
            result_integer(&segments, count - 1, SEGMENT_UNFINISHED) && !(reaches_bound && count == segments.row_count);
    }
    bool all_read = count == segments.row_count && (reaches_bound || count < MOST_SEGMENTS);
    if (!reader->unfinished && ready && (all_read || count > 0)) {
        struct sequence reached = all_read ? captured : result_sequence(&segments, count - 1, SEGMENT_COMMITSEQ);
        if (sequence_before(reader->position.sequence, reached)) {
            reader->position.sequence = reached;
            batch->position = reader->position;
        }
    }
    batch->unfinished = reader->unfinished;
    *drained = all_read && !was_unfinished;
    return true;
}

static bool read_changes(struct reader *base, struct batch *batch, bool *drained, struct error *err)
{
    struct cd_reader *reader = (struct cd_reader *)base;
    SCOPED(arena_free) struct arena scratch = {0};
    *drained = reader->is_finished;
    bool ok = reader->is_finished ||
              db_end(reader->db,
                     db_begin(reader->db, DB_READ, err) && read_staged(reader, batch, drained, &scratch, err), err);
    reader->is_finished = *drained && !reader->unfinished && !sequence_is_zero(reader->until) &&
                          !sequence_before(reader->position.sequence, reader->until);
    return ok;
}

static bool wait_for_capture(struct reader *base, int wakeup, struct error *err)
{
    const struct cd_reader *reader = (struct cd_reader *)base;
    return reader->is_finished ? task_wait(&(struct pollfd){.fd = wakeup, .events = POLLIN}, 1, FOREVER, err)
                               : reader->db->driver->locks->await_commit(reader->db, wakeup, 2 * SECOND, err);
}

static void close_reader(struct reader *base)
{
    db_close(((struct cd_reader *)base)->db);
    arena_free(&((struct cd_reader *)base)->arena);
    free(base);
}

static bool read_registrations(struct cd_reader *reader, struct error *err)
{
    struct registrations registrations;
    const char *query = arena_format(&reader->arena, "SELECT %s", reader->digest_sql);
    struct result digest;
    if (!registrations_read_after(reader->db, &query, 1, &reader->arena, &digest, &registrations, err)) {
        return false;
    }
    reader->digest = result_number(&digest);
    bool timed = false;
    for (const struct source_table *source_table = reader->source_tables;
         source_table < reader->source_tables + reader->count; source_table++) {
        timed |= source_table->needs_time;
        reader->needs_ids |= source_table->needs_id;
        reader->needs_whole_rows |= source_table->whole_rows;
        reader->latest_sync_position = sequence_later(reader->latest_sync_position, source_table->since);
    }
    for (uint32_t i = 0; i < reader->count; i++) {
        const struct source_table *source_table = &reader->source_tables[i];
        const struct table *table = source_table->filter != NULL ? source_table->filter->source : source_table->table;
        const struct registration *registration = registrations_find(&registrations, table->schema, table->name);
        const struct cd_layout *layout =
            registration != NULL ? cd_table_describe(reader->db, registration, table, &reader->arena) : NULL;
        if (layout == NULL || !registration_is_current(registration, table, &reader->arena) ||
            !dropped_columns_match(table, registration->dropped_columns, &reader->arena)) {
            return error_set(err, ERROR_RESTART, "the registration of table %s changed", table->label);
        }
        reader->sources[i] = (struct staged_source){
            registration->generation, cd_query_make(reader->db, layout, source_table, i, timed, &reader->arena),
            source_table->since, 0};
    }
    qsort(reader->sources, reader->count, sizeof *reader->sources, compare_sources);
    return true;
}

bool cd_reader_open(struct db *capture, const struct cd_request *request, struct reader **opened, struct error *err)
{
    struct cd_reader *reader = memory_zeroed(sizeof *reader);
    *reader =
        (struct cd_reader){.reader = {read_changes, wait_for_capture, NULL, close_reader, .bursty = false},
                           .db = capture,
                           .source_tables = request->source_tables,
                           .count = request->source_table_count,
                           .position = request->from,
                           .start = request->from.sequence,
                           .snapshot = request->starts_at_snapshot ? request->from.sequence : (struct sequence){0},
                           .until = request->until,
                           .origin = request->origin,
                           .bound = sequence_is_zero(request->bound) ? LAST_SEQUENCE : request->bound};
    reader->sources = ARENA_NEW(&reader->arena, struct staged_source, reader->count);
    reader->digest_sql = registrations_digest_sql(capture, &reader->arena);
    if (!read_registrations(reader, err)) {
        close_reader(&reader->reader);
        return false;
    }
    *opened = &reader->reader;
    return true;
}

void cd_reader_continue(struct reader *base, const struct position *from, struct sequence bound)
{
    struct cd_reader *reader = (struct cd_reader *)base;
    reader->position = *from;
    reader->start = from->sequence;
    reader->bound = bound;
    reader->last_intent = 0;
}
