#include "capture/cd_reader.h"

#include "base/clock.h"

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
    SEGMENT_LOGMARKER
};

struct staged_source {
    int64_t generation;
    uint32_t tap;
    struct column *columns; /* those of the CD table, without the log marker's value */
    size_t column_count;
    const char *select;
    struct sequence reported_gap;
    int64_t expected_rows;
};

struct cd_reader {
    struct reader reader;
    struct db *db;
    struct arena arena;
    const struct tap *taps;
    struct staged_source *sources; /* sorted by generation */
    size_t count;
    const char *digest_sql;
    int64_t digest;
    struct position position;
    struct sequence latest_cut;
    int64_t last_intent; /* read so far */
    bool unfinished;
};

/* Collects a range of changes from several tables. Intent sequences are dense, so each has its own place. */
struct gathering {
    struct row_sink sink;
    const struct tap *tap;
    uint32_t tap_number;
    struct slot {
        struct transaction transaction;
        struct value *before;
        struct value *after;
        uint32_t tap;
        enum operation operation;
    } * slots;
    int64_t first;
    int64_t last;
    int64_t rows;
};

static int compare_sources(const void *a, const void *b)
{
    int64_t left = ((const struct staged_source *)a)->generation;
    int64_t right = ((const struct staged_source *)b)->generation;
    return (left > right) - (left < right);
}

static struct staged_source *find_source(const struct cd_reader *reader, int64_t generation)
{
    struct staged_source wanted = {.generation = generation};
    return bsearch(&wanted, reader->sources, reader->count, sizeof wanted, compare_sources);
}

/* NULL unless the update changed the key. */
static struct value *old_key(const struct table *table, const struct value *after, const struct value *images,
                             struct arena *arena)
{
    bool changed = false;
    for (size_t i = 0; i < table->key_count; i++) {
        changed |= value_compare(&images[i], &after[table->key[i]]) != 0;
    }
    if (!changed) {
        return NULL;
    }
    struct value *before = ARENA_NEW(arena, struct value, table->column_count);
    const struct value *copies = row_copy(images, table->key_count, arena);
    for (size_t i = 0; i < table->key_count; i++) {
        before[table->key[i]] = copies[i];
    }
    return before;
}

static struct value *keep_row(const struct row_sink *sink, const struct value *row, size_t width)
{
    return sink->kept ? memcpy(arena_take(sink->keeper, width * sizeof *row), row, width * sizeof *row)
                      : row_copy(row, width, sink->keeper);
}

static bool take_row(struct row_sink *sink, const struct value *row, struct error *err)
{
    enum {
        FIRST_COLUMN = CD_FIRST_COLUMN - 1
    };
    struct gathering *gathering = (struct gathering *)sink;
    const struct table *table = gathering->tap->table;
    int64_t intent = row[CD_INTENTSEQ].integer;
    int operation =
        row[CD_OPERATION].tag == VALUE_TEXT && row[CD_OPERATION].length == 1 ? row[CD_OPERATION].bytes[0] : '?';
    if (intent < gathering->first || intent > gathering->last ||
        strchr(table_is_keyed(table) ? "IUDTCRFS" : "IDTCRFS", operation) == NULL) {
        return error_set(err, ERROR_GAP, "the CD table of %s holds a row that Capture did not write", table->label);
    }
    struct slot *slot = &gathering->slots[intent - gathering->first];
    struct value *values = operation == CHANGE_TRUNCATE || operation == CHANGE_RIPPLE
                               ? NULL
                               : keep_row(sink, row + FIRST_COLUMN, table->column_count);
    *slot = (struct slot){.transaction.sequence = sequence_from_value(&row[CD_COMMITSEQ]),
                          .tap = gathering->tap_number,
                          .operation = (enum operation)operation};
    bool is_old = operation == CHANGE_DELETE || operation == CHANGE_CASCADE || operation == CD_CASCADE_FROM;
    *(is_old ? &slot->before : &slot->after) = values;
    if (operation == CHANGE_UPDATE) {
        slot->before = old_key(table, values, row + FIRST_COLUMN + table->column_count, sink->keeper);
    }
    gathering->rows++;
    return true;
}

static bool gather_table(struct cd_reader *reader, struct staged_source *source, struct gathering *gathering,
                         struct arena *scratch, struct error *err)
{
    struct db *db = reader->db;
    gathering->tap = &reader->taps[source->tap];
    gathering->tap_number = source->tap;
    gathering->rows = 0;
    const char *select = sql_format(db, scratch, "%R WHERE ibmsnap_intentseq BETWEEN %l AND %l", source->select,
                                    gathering->first, gathering->last);
    if (!db->driver->scan(db, select, source->columns, source->column_count, gathering->tap->encoding, &gathering->sink,
                          err)) {
        return false;
    }
    return gathering->rows == source->expected_rows ||
           error_set(err, ERROR_GAP, "the CD table of %s lacks changes that Capture had staged",
                     gathering->tap->table->label);
}

/* In a CD table NULL stands for absent too, but a cascade never looks for NULL. False if half of one is missing. */
static bool restore_cascade(struct slot *slot, struct slot *end, const struct table *table)
{
    if ((int)slot->operation == CD_CASCADE_FROM && slot + 1 < end && (int)slot[1].operation == CD_CASCADE_TO &&
        slot[1].tap == slot->tap) {
        slot->operation = CHANGE_CASCADE;
        slot->after = slot[1].after;
        slot[1].operation = 0;
    }
    for (size_t i = 0; slot->operation == CHANGE_CASCADE && i < table->column_count; i++) {
        if (slot->after != NULL && value_compare(&slot->after[i], &slot->before[i]) == 0) {
            slot->after[i].tag = VALUE_ABSENT;
        }
        slot->before[i].tag = value_has_data(&slot->before[i]) ? slot->before[i].tag : VALUE_ABSENT;
    }
    return (int)slot->operation != CD_CASCADE_FROM && (int)slot->operation != CD_CASCADE_TO;
}

static bool gather(struct cd_reader *reader, const struct result *segments, size_t count, struct batch *batch,
                   struct arena *scratch, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        const char *contents = result_text(segments, i, SEGMENT_CONTENTS);
        for (int64_t generation, rows; segment_next_table(&contents, &generation, &rows);) {
            struct staged_source *source = find_source(reader, generation);
            if (source != NULL) {
                source->expected_rows += rows;
            }
        }
    }
    struct gathering gathering = {.sink = {.take = take_row, .keeper = &batch->arena},
                                  .first = result_integer(segments, 0, SEGMENT_FIRST),
                                  .last = result_integer(segments, count - 1, SEGMENT_LAST)};
    size_t span = (size_t)(gathering.last - gathering.first + 1);
    gathering.slots = ARENA_NEW(scratch, struct slot, span);
    for (struct staged_source *source = reader->sources; source < reader->sources + reader->count; source++) {
        if (source->expected_rows > 0 && !gather_table(reader, source, &gathering, scratch, err)) {
            return false;
        }
        source->expected_rows = 0;
    }
    int64_t latest_commit = text_parse_time(result_text(segments, count - 1, SEGMENT_LOGMARKER));
    for (struct slot *slot = gathering.slots; slot < gathering.slots + span; slot++) {
        slot->transaction.commit_time = latest_commit;
        if (!restore_cascade(slot, gathering.slots + span, reader->taps[slot->tap].table)) {
            return error_set(err, ERROR_GAP, "a CD table holds half of a cascade");
        }
        if (slot->operation != 0 && sequence_before(reader->taps[slot->tap].since, slot->transaction.sequence)) {
            struct change *change = batch_add(batch, &slot->transaction, slot->tap, slot->operation);
            change->before = slot->before;
            change->after = slot->after;
        }
    }
    return true;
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

static bool report_gaps(struct cd_reader *reader, struct batch *batch, struct arena *scratch, struct error *err)
{
    struct result rows;
    if (!db_query(reader->db, scratch, &rows, err,
                  "SELECT generation, cd_old_synchpoint FROM %C WHERE cd_old_synchpoint > %P", "ibmsnap_register",
                  &reader->position.sequence)) {
        return false;
    }
    for (size_t i = 0; i < rows.row_count; i++) {
        struct staged_source *source = find_source(reader, result_integer(&rows, i, 0));
        struct transaction gap = {.sequence = result_sequence(&rows, i, 1)};
        if (source != NULL && sequence_before(source->reported_gap, gap.sequence)) {
            source->reported_gap = gap.sequence;
            batch_add(batch, &gap, source->tap, CHANGE_GAP);
        }
    }
    return true;
}

/* Gives the point up to which all CD tables are complete. */
static bool read_state(struct cd_reader *reader, struct sequence *captured, struct batch *batch, struct arena *scratch,
                       struct error *err)
{
    struct result state;
    if (!db_query(reader->db, scratch, &state, err,
                  "SELECT commitseq, history, %R, (SELECT count(*) FROM %C WHERE cd_old_synchpoint > %P) FROM %C",
                  reader->digest_sql, "ibmsnap_register", &reader->position.sequence, "ibmsnap_restart")) {
        return false;
    }
    if (state.row_count != 1 || !text_equal(result_text(&state, 0, 1), reader->position.token) ||
        sequence_before(result_sequence(&state, 0, 0), reader->position.sequence)) {
        return error_set(err, ERROR_GAP, "Capture has made a cold start");
    }
    if (result_integer(&state, 0, 2) != reader->digest) {
        return error_set(err, ERROR_RESTART, "the registrations changed");
    }
    *captured = result_sequence(&state, 0, 0);
    return result_integer(&state, 0, 3) == 0 || report_gaps(reader, batch, scratch, err);
}

static bool read_staged(struct cd_reader *reader, struct batch *batch, bool *drained, struct arena *scratch,
                        struct error *err)
{
    struct sequence captured;
    struct result segments = {0};
    size_t before = batch->count;
    if (!read_state(reader, &captured, batch, scratch, err)) {
        return false;
    }
    if (batch->count > before) {
        *drained = false;
        return true;
    }
    /* Nothing could be committed before Capture has passed every load, so the target is not kept waiting for that. */
    bool ready = !sequence_before(captured, reader->latest_cut);
    if (ready && sequence_before(reader->position.sequence, captured) &&
        !db_query(reader->db, scratch, &segments, err,
                  "SELECT commitseq, first_intentseq, last_intentseq, unfinished, bytes, contents, logmarker FROM %C"
                  " WHERE commitseq > %P AND first_intentseq > %l ORDER BY 1, 2 LIMIT %d",
                  "spillway_segment", &reader->position.sequence, reader->last_intent, MOST_SEGMENTS)) {
        return false;
    }
    size_t count = choose_segments(reader, &segments, batch);
    bool was_unfinished = reader->unfinished;
    if (count > 0) {
        if (!gather(reader, &segments, count, batch, scratch, err)) {
            return false;
        }
        reader->last_intent = result_integer(&segments, count - 1, SEGMENT_LAST);
        reader->unfinished = result_integer(&segments, count - 1, SEGMENT_UNFINISHED);
    }
    bool all_read = count == segments.row_count && count < MOST_SEGMENTS;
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
    struct arena scratch = {0};
    bool ok = db_begin(reader->db, DB_READ, err) && read_staged(reader, batch, drained, &scratch, err);
    arena_free(&scratch);
    return db_end(reader->db, ok, err);
}

static bool wait_for_capture(struct reader *base, int bell, struct error *err)
{
    struct db *db = ((struct cd_reader *)base)->db;
    return db->driver->await_commit(db, bell, 2 * SECOND, err);
}

/* Apply reports its progress in ibmsnap_pruncntl, on every route. */
static bool acknowledge(struct reader *base, const struct position *position, bool last, struct error *err)
{
    (void)base;
    (void)position;
    (void)last;
    (void)err;
    return true;
}

static void close_reader(struct reader *base)
{
    db_close(((struct cd_reader *)base)->db);
    arena_free(&((struct cd_reader *)base)->arena);
    free(base);
}

static struct staged_source describe_source(struct cd_reader *reader, uint32_t tap,
                                            const struct registration *registration)
{
    const struct table *table = reader->taps[tap].table;
    const struct table *staged = cd_table_describe(reader->db, registration, table, &reader->arena);
    struct staged_source source = {
        .generation = registration->generation, .tap = tap, .reported_gap = reader->taps[tap].since};
    struct sql select = {.db = reader->db};
    for (size_t i = 0; i < staged->column_count; i++) {
        if (i == CD_LOGMARKER) {
            continue;
        }
        struct column column = staged->columns[i];
        if (i >= CD_FIRST_COLUMN) {
            size_t number = i - CD_FIRST_COLUMN;
            column = table->columns[number < table->column_count ? number : table->key[number - table->column_count]];
            column.name = staged->columns[i].name;
        }
        sql_add(&select, "%,%N", source.column_count, column.name);
        *ARENA_PUSH(&reader->arena, source.columns, source.column_count) = column;
    }
    source.select =
        sql_format(reader->db, &reader->arena, "SELECT %R FROM %T", sql_finish(&select, &reader->arena), staged);
    return source;
}

static bool read_registrations(struct cd_reader *reader, struct error *err)
{
    struct registrations registrations;
    if (!db_number(reader->db, &reader->digest, err, "SELECT %R", reader->digest_sql) ||
        !registrations_read(reader->db, &reader->arena, &registrations, err)) {
        return false;
    }
    for (uint32_t tap = 0; tap < reader->count; tap++) {
        const struct table *table = reader->taps[tap].table;
        const struct registration *registration = registrations_find(&registrations, table->schema, table->name);
        if (registration == NULL || registration->cd_table == NULL ||
            !text_equal(registration->signature, table_signature(table, &reader->arena))) {
            return error_set(err, ERROR_RESTART, "the registration of table %s changed", table->label);
        }
        reader->sources[tap] = describe_source(reader, tap, registration);
        reader->latest_cut = sequence_later(reader->latest_cut, reader->taps[tap].since);
    }
    qsort(reader->sources, reader->count, sizeof *reader->sources, compare_sources);
    return true;
}

bool cd_reader_open(struct db *capture, const struct tap *taps, size_t count, const struct position *from,
                    struct reader **opened, struct error *err)
{
    struct cd_reader *reader = memory_zeroed(sizeof *reader);
    *reader = (struct cd_reader){.reader = {read_changes, wait_for_capture, acknowledge, close_reader, false},
                                 .db = capture,
                                 .taps = taps,
                                 .count = count,
                                 .position = *from};
    reader->sources = ARENA_NEW(&reader->arena, struct staged_source, count);
    reader->digest_sql = registrations_digest_sql(capture, &reader->arena);
    if (!read_registrations(reader, err)) {
        close_reader(&reader->reader);
        return false;
    }
    *opened = &reader->reader;
    return true;
}
