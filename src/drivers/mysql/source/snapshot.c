#include "drivers/mysql/source/snapshot.h"

#include "db/key_range.h"
#include "db/script.h"
#include "drivers/mysql/connection.h"
#include "drivers/mysql/scan.h"
#include "drivers/mysql/source/consistent_snapshot.h"
#include "drivers/mysql/source/source_check.h"
#include "model/spool.h"

struct key_span {
    int64_t least;
    int64_t most;
};

struct shared_snapshot {
    struct consistent_snapshot consistent;
    struct snapshot_request request;
    struct spool *copies;   /* for each source table */
    struct key_span *spans; /* for each source table; zero if the table is not split */
    size_t shared;
};

struct my_snapshot {
    struct snapshot snapshot;
    struct shared_snapshot *common; /* the first snapshot owns it */
    size_t number;
    const struct source_table *expected;
    size_t expected_count;
    size_t asked_count; /* expected tables that the latest packet asked for */
    size_t read_count;  /* how many of those have been read */
};

struct my_range_reader {
    struct range_reader reader;
    struct db *db;
};

struct fixup_sink {
    struct row_sink sink;
    const struct snapshot_fixup *fixup;
    struct row_sink *next;
};

struct spool_sink {
    struct row_sink sink;
    struct spool *spool;
    size_t width;
};

static bool pass_unreplaced(struct row_sink *sink, const struct value *row, struct error *err)
{
    struct fixup_sink *filter = (struct fixup_sink *)sink;
    return snapshot_fixup_replaces(filter->fixup, row) || filter->next->take(filter->next, row, err);
}

static bool copy_row(struct row_sink *sink, const struct value *row, struct error *err)
{
    struct spool_sink *copier = (struct spool_sink *)sink;
    return spool_add_row(copier->spool, row, copier->width, err);
}

/* MySQL's own catalog is part of a snapshot, although a query's names mean what they do now. The other
 * connection comes from the pool. */
static bool require_columns(struct db *db, const struct source_table *source_tables, size_t count, struct error *err)
{
    SCOPED(db_close_at) struct db *other = NULL;
    return my_of(db)->is_mariadb
               ? my_require_columns(db, source_tables, count, err)
               : db_open_again(db, DB_DATA, &other, err) && my_require_columns(other, source_tables, count, err);
}

static void add_select(struct sql *sql, const struct table *table, const char *condition)
{
    for (size_t i = 0; i < table->column_count; i++) {
        sql_add(sql, "%R", i == 0 ? "SELECT " : ", ");
        my_add_selection(sql, &table->columns[i]);
    }
    sql_add(sql, " FROM %T WHERE %R;", table, condition);
}

static bool scan_table(struct db *db, const struct source_table *source_table, const char *condition,
                       struct row_sink *sink, struct error *err)
{
    SCOPED(sql_free) struct sql select = {.db = db};
    add_select(&select, source_table->table, condition);
    const struct scan_request request = source_table_scan(source_table, sql_text(&select), sink);
    return my_scan_together(db, &request, 1, "", err) && require_columns(db, source_table, 1, err);
}

static bool read_copy(const struct spool *copy, size_t width, struct row_sink *sink, struct error *err)
{
    struct spool_reader reader = {0};
    SCOPED(free_at) struct value *row = memory_zeroed(width * sizeof *row);
    struct cursor record;
    bool ok = true;
    while (ok && (ok = spool_next(copy, &reader, &record, err)) && record.at != NULL) {
        row_decode(&record, row, width);
        ok = sink->take(sink, row, err);
    }
    buffer_free(&reader.window);
    return ok;
}

static size_t number_of(const struct shared_snapshot *common, const struct source_table *source_table)
{
    size_t number = 0;
    while (common->request.source_tables[number].table != source_table->table) {
        number++;
    }
    return number;
}

/* Parts are ranges of a key that starts with an integer. With any other key, the first part is the whole table. */
static const char *range_of(const struct shared_snapshot *common, const struct source_table *source_table, size_t part,
                            size_t part_count, struct db *db, struct arena *arena)
{
    const struct key_span *span = &common->spans[number_of(common, source_table)];
    if (part_count == 1 || span->least >= span->most) {
        return part == 0 ? "true" : "false";
    }
    const char *key = source_table->table->columns[source_table->table->key[0]].name;
    uint64_t step = ((uint64_t)span->most - (uint64_t)span->least) / part_count;
    int64_t from = (int64_t)((uint64_t)span->least + step * part);
    int64_t to = (int64_t)((uint64_t)from + step);
    return sql_format(db, arena, "%R AND %R", part == 0 ? "true" : sql_format(db, arena, "%N >= %l", key, from),
                      part + 1 == part_count ? "true" : sql_format(db, arena, "%N < %l", key, to));
}

static void expect_tables(struct snapshot *base, const struct source_table *source_tables, size_t count)
{
    struct my_snapshot *snapshot = (struct my_snapshot *)base;
    snapshot->expected = source_tables;
    snapshot->expected_count = count;
    snapshot->asked_count = snapshot->read_count = 0;
}

static bool ask_for_expected(struct my_snapshot *snapshot, struct db *db, const char *condition, struct error *err)
{
    SCOPED(sql_free) struct sql sql = {.db = db};
    while (snapshot->asked_count < snapshot->expected_count && sql.text.length < script_most_bytes(db)) {
        add_select(&sql, snapshot->expected[snapshot->asked_count++].table, condition);
    }
    return my_send(db, sql.text.bytes, sql.text.length, err);
}

/*
 * The columns of a packet's tables are checked while the metadata locks still last. Rolling back to the savepoint
 * releases those; but see let_locks_go in consistent_snapshot.c.
 */
static bool scan_expected(struct my_snapshot *snapshot, const char *condition, struct row_sink *sink, struct error *err)
{
    struct db *db = snapshot->common->consistent.connections[snapshot->number];
    const struct source_table *asked = snapshot->expected;
    bool is_first = snapshot->read_count == 0;
    const struct scan_request request = source_table_scan(&asked[snapshot->read_count++], NULL, sink);
    if ((is_first && !ask_for_expected(snapshot, db, condition, err)) ||
        !my_receive_scan(db, &request, is_first, err)) {
        return false;
    }
    size_t count = snapshot->asked_count;
    if (snapshot->read_count < count) {
        return true;
    }
    expect_tables(&snapshot->snapshot, asked + count, snapshot->expected_count - count);
    return require_columns(db, asked, count, err) && db_run(db, err, "ROLLBACK TO reading");
}

static bool read_part(struct snapshot *base, const struct source_table *source_table, size_t part, size_t part_count,
                      struct row_sink *sink, struct error *err)
{
    struct my_snapshot *snapshot = (struct my_snapshot *)base;
    const struct shared_snapshot *common = snapshot->common;
    size_t number = number_of(common, source_table);
    if (source_table->table->untransactional) {
        return part > 0 || read_copy(&common->copies[number], source_table->table->column_count, sink, err);
    }
    struct db *db = common->consistent.connections[snapshot->number];
    SCOPED(arena_free) struct arena arena = {0};
    struct fixup_sink filter = {{.take = pass_unreplaced}, &common->consistent.fixups[number], sink};
    if (snapshot->expected_count == 0) {
        expect_tables(base, source_table, 1);
    }
    if (snapshot->expected[snapshot->read_count].table != source_table->table) {
        abort();
    }
    bool ok = scan_expected(snapshot, range_of(common, source_table, part, part_count, db, &arena), &filter.sink, err);
    for (size_t i = 0; ok && part == 0 && i < filter.fixup->count; i++) {
        ok = filter.fixup->rows[i].row == NULL || sink->take(sink, filter.fixup->rows[i].row, err);
    }
    return ok;
}

static void end_reading(struct snapshot *base)
{
    const struct my_snapshot *snapshot = (struct my_snapshot *)base;
    my_rollback(snapshot->common->consistent.connections[snapshot->number]);
}

static bool share_snapshot(struct snapshot *base, struct snapshot **shared, struct error *err)
{
    (void)err;
    struct my_snapshot *other = memory_zeroed(sizeof *other);
    *other = *(struct my_snapshot *)base;
    other->number = ++other->common->shared;
    *shared = &other->snapshot;
    return true;
}

static void close_snapshot(struct snapshot *base)
{
    struct my_snapshot *snapshot = (struct my_snapshot *)base;
    struct shared_snapshot *common = snapshot->common;
    if (snapshot->number == 0) {
        for (size_t i = 0; i < common->request.source_table_count; i++) {
            spool_free(&common->copies[i]);
        }
        consistent_snapshot_free(&common->consistent);
        free(common->copies);
        free(common->spans);
        free(common);
    }
    free(snapshot);
}

/* All readers must split a table alike, so the key's span is measured once. */
static bool measure_span(struct db *db, const struct table *table, struct key_span *span, struct error *err)
{
    enum {
        SMALLEST_TO_SPLIT = 16 << 20
    };
    const struct column *key = table_is_keyed(table) ? &table->columns[table->key[0]] : NULL;
    if (key == NULL || (key->kind != KIND_INTEGER && key->form != FORM_WHOLE) ||
        table->estimated_bytes < SMALLEST_TO_SPLIT) {
        return true;
    }
    return db_number(db, &span->least, err, "SELECT min(%N) FROM %T", key->name, table) &&
           db_number(db, &span->most, err, "SELECT max(%N) FROM %T", key->name, table);
}

static bool take_snapshots(struct shared_snapshot *common, struct db *db, struct error *err)
{
    const struct snapshot_request *request = &common->request;
    SCOPED(free_at) bool *lacks_snapshots = memory_zeroed(request->source_table_count * sizeof *lacks_snapshots);
    SCOPED(db_close_at) struct db *holder = NULL;
    bool ok = my_require_settings(db, err);
    for (size_t i = 0; i < request->source_table_count; i++) {
        lacks_snapshots[i] = request->source_tables[i].table->untransactional;
        common->copies[i] = EMPTY_SPOOL;
        ok = ok && (request->shares == 0 || measure_span(db, request->source_tables[i].table, &common->spans[i], err));
    }
    ok = ok &&
         consistent_snapshot_lock(db, request->source_tables, lacks_snapshots, request->source_table_count, &holder,
                                  err) &&
         consistent_snapshot_open(&common->consistent, db, request, err);
    for (size_t i = 0; ok && i < request->source_table_count; i++) {
        struct spool_sink copier = {
            {.take = copy_row}, &common->copies[i], request->source_tables[i].table->column_count};
        ok = !lacks_snapshots[i] || scan_table(holder, &request->source_tables[i], "true", &copier.sink, err);
    }
    return ok;
}

bool my_open_snapshot(struct db *db, const struct snapshot_request *request, struct snapshot **opened,
                      struct error *err)
{
    struct shared_snapshot *common = memory_zeroed(sizeof *common);
    common->request = *request;
    common->copies = memory_zeroed(request->source_table_count * sizeof *common->copies);
    common->spans = memory_zeroed(request->source_table_count * sizeof *common->spans);
    struct my_snapshot *snapshot = memory_zeroed(sizeof *snapshot);
    *snapshot = (struct my_snapshot){
        .snapshot = {.read = read_part, .expect = expect_tables, .end_reading = end_reading, .close = close_snapshot},
        .common = common};
    if (!take_snapshots(common, db, err)) {
        close_snapshot(&snapshot->snapshot);
        return false;
    }
    snapshot->snapshot.position = sequence_at(request->epoch, common->consistent.place);
    snapshot->snapshot.share = common->consistent.connection_count > 1 ? share_snapshot : NULL;
    snapshot->snapshot.is_ahead = common->consistent.window.count > 0;
    *opened = &snapshot->snapshot;
    return true;
}

/*
 * Labels sort by their numbers but compare as text, and an index has only the start of a text or a blob. A bound is
 * written in Unicode, which cannot tell apart the two codes that some character sets have for one character.
 */
static bool can_bound_ranges(const struct column *column)
{
    static const char *const ambiguous[] = {"big5", "cp932", "eucjpms", "sjis", "ujis", NULL};
    return (column->charset == NULL || text_find_word(column->charset, ambiguous, -1) < 0) && column->bounded &&
           column->selector == NULL && column->form != FORM_DURATION && !text_starts_with(column->type, "bit") &&
           !text_starts_with(column->type, "year");
}

/* The statistics of a table that has just been filled show it as empty, so its rows are counted. */
const char *my_bytes_sql(const struct db *db, const struct table *table, int64_t enough, struct arena *arena)
{
    enum {
        USUAL_ROW_BYTES = 128
    };
    return sql_format(db, arena, "SELECT greatest(count(*) * %d, %l) FROM (SELECT 1 FROM %T LIMIT %l) counted",
                      USUAL_ROW_BYTES, table->estimated_bytes, table,
                      table->estimated_bytes >= enough ? 0 : enough / USUAL_ROW_BYTES + 1);
}

bool my_measure_table(struct db *db, const struct table *table, int64_t enough, struct table_extent *extent,
                      struct error *err)
{
    struct arena arena = {0};
    extent->bytes = table->estimated_bytes;
    bool ok =
        extent->bytes >= enough || db_number(db, &extent->bytes, err, "%R", my_bytes_sql(db, table, enough, &arena));
    arena_free(&arena);
    extent->has_ranges = table_is_keyed(table) && !table->untransactional && table->row_end == NULL;
    for (size_t i = 0; i < table->key_count; i++) {
        extent->has_ranges &= can_bound_ranges(&table->columns[table->key[i]]);
    }
    return ok && db_number(db, &extent->created_at, err,
                           "SELECT CAST(unix_timestamp(create_time) AS SIGNED) FROM information_schema.tables"
                           " WHERE table_schema = database() AND table_name = %S",
                           table->name);
}

static bool read_range(struct snapshot *snapshot, const struct source_table *source_table, size_t part,
                       size_t part_count, struct row_sink *sink, struct error *err)
{
    (void)part;
    (void)part_count;
    struct db *db = ((struct my_range_reader *)snapshot)->db;
    SCOPED(arena_free) struct arena arena = {0};
    const char *condition = key_range_condition(db, source_table->table, source_table->range, &arena);
    return db_end(db, db_begin(db, DB_READ, err) && scan_table(db, source_table, condition, sink, err), err) &&
           db_check_source_tables(db, source_table, 1, err);
}

static bool find_key(struct range_reader *reader, const struct key_range *range, int64_t skipped, struct arena *arena,
                     const struct value **key, struct error *err)
{
    return key_range_find_key(((struct my_range_reader *)reader)->db, NULL, range, skipped, arena, key, err);
}

static void close_range_reader(struct snapshot *snapshot)
{
    db_close(((struct my_range_reader *)snapshot)->db);
    free(snapshot);
}

bool my_open_range_reader(struct db *db, struct range_reader **reader, struct error *err)
{
    struct db *own = NULL;
    if (!db_open_again(db, DB_DATA, &own, err)) {
        return false;
    }
    struct my_range_reader *opened = memory_zeroed(sizeof *opened);
    *opened = (struct my_range_reader){{{.read = read_range, .close = close_range_reader}, find_key}, own};
    *reader = &opened->reader;
    return true;
}
