/* Turns changes into rows of the CD tables, ibmsnap_uow and spillway_segment. */
#include "capture/staging/cd_writer.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/fail_point.h"
#include "catalog/tables.h"
#include "db/inserter.h"

enum {
    READER_SCHEMA,
    READER_TABLE,
    READER_SET_ID,
    READER_QUALIFIER,
    READER_MEMBER_COUNT
};

/* A change, or half of one: an update may be staged as a delete and an insert. */
struct staged_row {
    const struct change *change;
    int64_t intent;
    char operation;
    bool is_partial;
};

struct staged_rows {
    struct staged_row *items;
    size_t count;
};

static size_t put_value(struct value *place, const struct value *value)
{
    *place = value != NULL && value_has_data(value) ? *value : NULL_VALUE;
    return sizeof *place + (value_has_bytes(place) ? place->length : 0);
}

/* An update that comes without an old row has kept its key. */
static const struct value *before_image(const struct staged_row *staged_row, const struct table *source, size_t column)
{
    const struct change *change = staged_row->change;
    if (staged_row->operation != CHANGE_UPDATE) {
        return NULL;
    }
    return change->before != NULL               ? &change->before[column]
           : table_key_includes(source, column) ? &change->after[column]
                                                : NULL;
}

static struct value operation_of(const struct staged_row *staged_row, const struct table *source,
                                 const struct cd_layout *layout, struct buffer *text)
{
    text->length = 0;
    for (size_t i = 0; staged_row->is_partial && staged_row->operation == CHANGE_UPDATE && i < source->column_count;
         i++) {
        if (layout->after[i] != 0 && staged_row->change->after[i].tag == VALUE_ABSENT) {
            buffer_add_format(text, "%s %d", text->length == 0 ? "U" : "", source->columns[i].number);
        }
    }
    return text->length > 0 ? value_bytes(VALUE_TEXT, text->bytes, text->length)
                            : value_bytes(VALUE_TEXT, &staged_row->operation, 1);
}

static size_t fill_row(struct value *row, const struct staged_row *staged_row, const struct table *source,
                       const struct cd_layout *layout, char sequence[SEQUENCE_SIZE])
{
    const struct change *change = staged_row->change;
    bool is_old = staged_row->operation == CHANGE_DELETE || staged_row->operation == CHANGE_CASCADE ||
                  staged_row->operation == CD_CASCADE_FROM || staged_row->operation == RANGE_START;
    const struct value *values = is_old ? change->before : change->after;
    size_t bytes = CD_FIRST_COLUMN * sizeof *row;
    sequence_to_bytes(change->transaction->sequence, sequence);
    row[CD_COMMITSEQ] = value_bytes(VALUE_BLOB, sequence, SEQUENCE_SIZE);
    row[CD_INTENTSEQ] = value_integer(staged_row->intent);
    row[CD_LOGMARKER] = value_integer(change->transaction->commit_time);
    for (size_t i = 0; i < source->column_count; i++) {
        const struct value *value = values == NULL ? NULL
                                    : values[i].tag == VALUE_ABSENT && staged_row->operation == CD_CASCADE_TO
                                        ? &change->before[i]
                                        : &values[i];
        bytes += layout->after[i] != 0 ? put_value(&row[layout->after[i]], value) : 0;
        bytes += layout->before[i] != 0 ? put_value(&row[layout->before[i]], before_image(staged_row, source, i)) : 0;
    }
    return bytes;
}

static bool stage_table(struct cd_writer *writer, size_t source_table, const struct staged_rows *staged_rows,
                        struct inserter *inserter, struct arena *arena, int64_t *bytes, struct error *err)
{
    const struct mapping *mapping = &writer->tables[source_table].mapping;
    struct value *row = ARENA_NEW(arena, struct value, mapping->column_count);
    char sequence[SEQUENCE_SIZE];
    int64_t bytes_before = *bytes;
    struct buffer operation = {0};
    bool ok = true;
    inserter_begin_table(inserter, mapping);
    for (size_t i = 0; ok && i < staged_rows->count; i++) {
        row[CD_OPERATION] = operation_of(&staged_rows->items[i], writer->source_tables[source_table].table,
                                         writer->tables[source_table].layout, &operation);
        *bytes += (int64_t)fill_row(row, &staged_rows->items[i], writer->source_tables[source_table].table,
                                    writer->tables[source_table].layout, sequence);
        ok = inserter_add(inserter, row, err);
    }
    buffer_free(&operation);
    writer->tables[source_table].touched = true;
    writer->tables[source_table].unindexed_bytes += *bytes - bytes_before;
    return inserter_end_table(inserter, ok, err) ||
           error_wrap(err, "staging the changes of table %s", writer->source_tables[source_table].table->label);
}

/* Changes that Apply wrote are staged only if a set other than their origin may want them. */
static bool is_echo(const struct cd_writer *writer, const struct change *change)
{
    const struct staged_table *table = &writer->tables[change->source_table];
    uint64_t origin = change->transaction->origin;
    return origin != 0 && (origin == table->sole_reader || !table->registration->recaptures);
}

static struct value qualifier_of(const struct cd_writer *writer, uint64_t origin)
{
    for (size_t i = 0; origin != 0 && i < writer->readers.row_count; i++) {
        const struct value *id = result_value(&writer->readers, i, READER_SET_ID);
        if (origin_of_set(id->bytes, id->length) == origin) {
            return *result_value(&writer->readers, i, READER_QUALIFIER);
        }
    }
    return NULL_VALUE;
}

static bool stage_units(struct cd_writer *writer, const struct batch *batch, struct inserter *inserter,
                        struct error *err)
{
    bool ok = true;
    inserter_begin_table(inserter, &writer->units);
    for (const struct change *change = batch->changes; ok && change < batch->changes + batch->count; change++) {
        const struct transaction *unit = change->transaction;
        if (change->operation != CHANGE_GAP && !is_echo(writer, change) &&
            sequence_before(writer->last_unit, unit->sequence)) {
            char sequence[SEQUENCE_SIZE];
            sequence_to_bytes(unit->sequence, sequence);
            /* No log that we read names the user, and only Apply rejects a transaction. */
            const struct value row[] = {value_bytes(VALUE_BLOB, sequence, sizeof sequence),
                                        value_integer((int64_t)unit->id),
                                        value_integer(unit->commit_time),
                                        NULL_VALUE,
                                        NULL_VALUE,
                                        qualifier_of(writer, unit->origin)};
            ok = inserter_add(inserter, row, err);
            writer->unindexed_units++;
            writer->last_unit = unit->sequence;
            writer->last_commit_time = unit->commit_time;
        }
    }
    return inserter_end_table(inserter, ok, err);
}

static bool changes_what_is_registered(const struct change *change, const struct table *source,
                                       const struct cd_layout *layout)
{
    bool changed = change->before == NULL;
    for (size_t i = 0; !changed && i < source->column_count; i++) {
        changed = layout->after[i] != 0 && value_compare(&change->before[i], &change->after[i]) != 0;
    }
    return changed;
}

/* Whether the before image would have NULL for an old value that the log omitted. */
static bool lacks_before_image(const struct change *change, const struct table *source,
                               const struct staged_table *table)
{
    const struct registration *registration = table->registration;
    if (change->operation != CHANGE_UPDATE ||
        (registration->before_images == IMAGES_OF_KEY && !registration->splits_updates)) {
        return false;
    }
    bool lacks = change->before == NULL;
    for (size_t i = 0; !lacks && i < source->column_count; i++) {
        lacks = table->layout->after[i] != 0 && change->before[i].tag == VALUE_ABSENT;
    }
    return lacks;
}

static void note_origin(struct buffer *origins, uint64_t *last, uint64_t origin, int64_t intent)
{
    if (origin != *last) {
        buffer_add_format(origins, "%s%" PRIu64 ":%" PRId64, origins->length > 0 ? " " : "", origin, intent);
        *last = origin;
    }
}

static void sort_changes(struct cd_writer *writer, const struct batch *batch, struct staged_rows *by_source_table,
                         struct buffer *origins, struct arena *arena)
{
    uint64_t origin = 0;
    bool may_be_partial = source_omits_old_rows(writer->attempt->data->driver->source);
    for (const struct change *change = batch->changes; change < batch->changes + batch->count; change++) {
        struct staged_rows *staged_rows = &by_source_table[change->source_table];
        struct staged_table *table = &writer->tables[change->source_table];
        const struct table *source = writer->source_tables[change->source_table].table;
        int operation = (int)change->operation;
        if (operation != CHANGE_GAP && is_echo(writer, change)) {
            continue;
        }
        bool lacks_image = lacks_before_image(change, source, table);
        bool is_partial = may_be_partial && (lacks_image || change_is_partial(change, source));
        if (operation == CHANGE_GAP || (lacks_image && !is_partial)) {
            if (sequence_is_zero(table->gap)) {
                table->gap_cause = operation == CHANGE_GAP
                                       ? arena_text(&writer->attempt->arena, change->transaction->gap_cause)
                                       : GAP_OF_PARTIAL_CHANGE;
            }
            table->gap = sequence_later(table->gap, change->transaction->sequence);
            continue;
        }
        if (operation == CHANGE_UPDATE && table->registration->changes_only &&
            !changes_what_is_registered(change, source, table->layout)) {
            continue;
        }
        note_origin(origins, &origin, change->transaction->origin, writer->intent + 1);
        table->last_partial = is_partial ? change->transaction->sequence : table->last_partial;
        if (operation == CHANGE_UPDATE &&
            (!table_is_keyed(source) || (table->registration->splits_updates && !is_partial))) {
            *ARENA_PUSH(arena, staged_rows->items, staged_rows->count) =
                (struct staged_row){change, ++writer->intent, CHANGE_DELETE, false};
            operation = CHANGE_INSERT;
        } else if (operation == CHANGE_CASCADE && change->after != NULL) {
            *ARENA_PUSH(arena, staged_rows->items, staged_rows->count) =
                (struct staged_row){change, ++writer->intent, CD_CASCADE_FROM, false};
            operation = CD_CASCADE_TO;
        } else if (operation_has_range(operation)) {
            *ARENA_PUSH(arena, staged_rows->items, staged_rows->count) =
                (struct staged_row){change, ++writer->intent, RANGE_START, false};
        }
        *ARENA_PUSH(arena, staged_rows->items, staged_rows->count) =
            (struct staged_row){change, ++writer->intent, (char)operation, is_partial};
        writer->attempt->change_count++;
    }
}

static bool stage_batch(struct cd_writer *writer, const struct batch *batch, struct arena *arena, struct error *err)
{
    struct staged_rows *by_source_table = ARENA_NEW(arena, struct staged_rows, writer->count);
    struct inserter inserter = {.db = writer->db};
    SCOPED(buffer_free) struct buffer contents = {0};
    SCOPED(buffer_free) struct buffer origins = {0};
    int64_t first = writer->intent + 1;
    int64_t bytes = 0;
    sort_changes(writer, batch, by_source_table, &origins, arena);
    bool ok = true;
    for (size_t source_table = 0; ok && source_table < writer->count; source_table++) {
        if (by_source_table[source_table].count > 0) {
            ok = stage_table(writer, source_table, &by_source_table[source_table], &inserter, arena, &bytes, err);
            buffer_add_format(&contents, "%s%" PRId64 ":%zu", contents.length > 0 ? " " : "",
                              writer->tables[source_table].registration->generation,
                              by_source_table[source_table].count);
        }
    }
    ok = inserter_flush(&inserter, ok && (first > writer->intent || stage_units(writer, batch, &inserter, err)), err);
    /* A split transaction always gets a closing segment, even an empty one. */
    if (ok &&
        (first <= writer->intent || (batch->continuation && !batch->unfinished && writer->segments.text.length > 0))) {
        writer->intent += first > writer->intent;
        sql_add(&writer->segments,
                "INSERT INTO %C (commitseq, first_intentseq, last_intentseq, unfinished, bytes, logmarker, contents, "
                "origins)"
                " VALUES (%P, %l, %l, %d, %l, %W, %S, %S);",
                "spillway_segment", &writer->last_unit, first, writer->intent, batch->unfinished, bytes,
                writer->last_commit_time, buffer_text(&contents), origins.length > 0 ? buffer_text(&origins) : NULL);
    }
    return ok;
}

static bool begin(struct cd_writer *writer, struct error *err)
{
    bool ok = writer->open || db_begin(writer->db, DB_WRITE, err);
    writer->open = ok;
    return ok;
}

/* A batch ends soon after it has spent the lock budget, so only a transaction over many tables runs out of locks. */
static bool explain_failure(const struct cd_writer *writer, struct error *err)
{
    size_t touched = 0;
    for (size_t i = 0; i < writer->count; i++) {
        touched += writer->tables[i].touched;
    }
    return db_stop_if_out_of_locks(writer->db, touched, touched, err);
}

static bool write_batch(struct writer *base, const struct batch *batch, struct error *err)
{
    struct cd_writer *writer = (struct cd_writer *)base;
    struct arena arena = {0};
    bool ok = begin(writer, err) && stage_batch(writer, batch, &arena, err);
    arena_free(&arena);
    fail_point("capture.after_staging");
    return ok || explain_failure(writer, err);
}

static void add_table_updates(struct cd_writer *writer, struct sql *sql)
{
    SCOPED(sql_free) struct sql touched = {.db = writer->db};
    SCOPED(sql_free) struct sql partial = {.db = writer->db};
    size_t touched_count = 0;
    for (struct staged_table *table = writer->tables; table < writer->tables + writer->count; table++) {
        if (table->touched) {
            sql_add(&touched, "%,%l", touched_count++, table->registration->generation);
        }
        if (!sequence_is_zero(table->last_partial)) {
            sql_add(&partial, " WHEN %l THEN %P", table->registration->generation, &table->last_partial);
        }
        if (!sequence_is_zero(table->gap)) {
            /* Members may have passed the position of a gap that was noticed late. */
            struct sequence oldest =
                sequence_later(table->gap, (struct sequence){writer->committed.high, writer->committed.low + 1});
            sql_add(sql,
                    "UPDATE %C SET cd_old_synchpoint = %P, cd_old_synchtime = %W, cd_gap_cause = %S WHERE generation = "
                    "%l AND "
                    "cd_old_synchpoint < %P;",
                    "ibmsnap_register", &oldest, clock_utc(), table->gap_cause, table->registration->generation,
                    &oldest);
        }
        table->touched = false;
        table->gap = table->last_partial = (struct sequence){0};
    }
    if (touched_count > 0) {
        sql_add(sql, "UPDATE %C SET cd_new_synchpoint = %P", "ibmsnap_register", &writer->last_unit);
        if (partial.text.length > 0) {
            sql_add(sql, ", cd_partial_synchpoint = CASE generation%R ELSE cd_partial_synchpoint END",
                    sql_text(&partial));
        }
        sql_add(sql, " WHERE generation IN (%R);", sql_text(&touched));
    }
}

static bool index_tables(struct cd_writer *writer, struct error *err)
{
    enum {
        MOST_UNINDEXED = 1 << 20,
        UNIT_BYTES = 64
    };
    struct db *db = writer->db;
    if (db->driver->storage->range_index != NULL && writer->unindexed_units > MOST_UNINDEXED / UNIT_BYTES) {
        writer->unindexed_units = 0;
        if (!db->driver->storage->range_index->update(db, writer->units.target, err)) {
            return false;
        }
    }
    for (struct staged_table *table = writer->tables; table < writer->tables + writer->count; table++) {
        if (db->driver->storage->range_index != NULL && table->unindexed_bytes > MOST_UNINDEXED) {
            table->unindexed_bytes = 0;
            if (!db->driver->storage->range_index->update(db, table->mapping.target, err)) {
                return false;
            }
        }
    }
    return true;
}

/*
 * Requests are checked after the changes were read. So a request that the check misses was committed after all those
 * changes, and so is the snapshot that the member then loads from: no change that the member needs is skipped.
 */
static bool commit(struct writer *base, const struct position *position, struct error *err)
{
    struct cd_writer *writer = (struct cd_writer *)base;
    struct sql *sql = &writer->segments;
    bool had_gap = false;
    for (size_t i = 0; i < writer->count; i++) {
        had_gap |= !sequence_is_zero(writer->tables[i].gap);
    }
    /* The global row comes first, as in pruning and in converting a CD table, which then wait for this commit. */
    struct sql global = {.db = writer->db};
    sql_add(&global, "UPDATE %C SET synchpoint = %P, synchtime = %W WHERE source_owner = '' AND source_table = '';",
            "ibmsnap_register", &position->sequence, sql->text.length > 0 ? writer->last_commit_time : clock_utc());
    add_table_updates(writer, sql);
    sql_add(sql, "UPDATE %C SET commitseq = %P, token = %S, intentseq = %l", "ibmsnap_restart", &position->sequence,
            position->token, writer->intent);
    if (writer->last_commit_time != 0) {
        sql_add(sql, ", complete_until = %W", writer->last_commit_time);
    }
    sql_add(sql, ";%R", writer->db->driver->locks->notify_sql);
    bool ok = begin(writer, err) && capture_attempt_check_requests(writer->attempt, sql_text(&global), "0", err) &&
              writer->db->driver->sql->commit(writer->db, sql_text(sql), err);
    sql_free(&global);
    buffer_clear(&sql->text);
    writer->open = false;
    writer->committed = position->sequence;
    /* After a gap, the table may have been altered or replaced. */
    return ok && index_tables(writer, err) &&
           (!had_gap || error_set(err, ERROR_RESTART, "a table changed in a way that the log does not show"));
}

static bool on_idle(struct writer *base, struct error *err)
{
    db_close_pool();
    return capture_attempt_check_requests(((struct cd_writer *)base)->attempt, "", "0", err);
}

/*
 * The result stays valid: a member that joins later makes a request, and Capture restarts before it commits past that.
 */
static bool find_sole_readers(struct cd_writer *writer, struct error *err)
{
    const struct result *readers = &writer->readers;
    if (!db_query(writer->db, &writer->arena, &writer->readers, err,
                  "SELECT source_owner, source_table, set_id, apply_qual, (SELECT count(*) FROM %C other"
                  " WHERE other.source_owner = own.source_owner AND other.source_table = own.source_table"
                  " AND other.route = 'staged') FROM %C own WHERE target_structure IN (%d, %d)",
                  "ibmsnap_pruncntl", "ibmsnap_pruncntl", STRUCTURE_MASTER, STRUCTURE_REPLICA)) {
        return false;
    }
    for (struct staged_table *table = writer->tables; table < writer->tables + writer->count; table++) {
        for (size_t i = 0; i < readers->row_count; i++) {
            const struct value *id = result_value(readers, i, READER_SET_ID);
            if (result_integer(readers, i, READER_MEMBER_COUNT) == 1 &&
                text_equal(result_text(readers, i, READER_TABLE), table->registration->name) &&
                text_equal(result_text(readers, i, READER_SCHEMA), table->registration->schema)) {
                table->sole_reader = origin_of_set(id->bytes, id->length);
            }
        }
    }
    return true;
}

bool cd_writer_init(struct cd_writer *writer, struct capture_attempt *attempt, struct error *err)
{
    struct db *capture = attempt->db;
    const struct source_table *source_tables = attempt->source_tables;
    size_t count = attempt->count;
    const struct dialect *dialect = &capture->driver->dialect;
    *writer = (struct cd_writer){.writer = {write_batch, commit, on_idle, .awaited = true},
                                 .attempt = attempt,
                                 .db = capture,
                                 .committed = attempt->restart.position.sequence,
                                 .intent = attempt->restart.intent,
                                 .source_tables = source_tables,
                                 .count = count,
                                 .segments = {.db = capture}};
    struct arena *arena = &writer->arena;

    writer->units =
        catalog_mapping(catalog_table(capture, "ibmsnap_uow", arena),
                        dialect->has_binary_encoding ? ENCODING_ENGINE_BINARY : dialect->own_encoding, arena);
    writer->tables = ARENA_NEW(arena, struct staged_table, count);
    for (size_t i = 0; i < count; i++) {
        writer->tables[i].registration = attempt->registrations[i];
        writer->tables[i].layout = cd_table_describe(capture, attempt->registrations[i], source_tables[i].table, arena);
        writer->tables[i].mapping = catalog_mapping(&writer->tables[i].layout->table, source_tables[i].encoding, arena);
    }
    return find_sole_readers(writer, err);
}

void cd_writer_free(struct cd_writer *writer)
{
    sql_free(&writer->segments);
    arena_free(&writer->arena);
}
