#include "drivers/mysql/binlog/row_decode.h"

#include "drivers/mysql/binlog/cascade_check.h"
#include "drivers/mysql/binlog/packed.h"
#include "drivers/mysql/charset.h"
#include "drivers/mysql/history/initial_value.h"
#include "drivers/mysql/wire.h"

bool spooled_record_add(struct spool *spool, const struct binlog_filter *filter, const struct watched_table *table,
                        struct spooled_record record, struct cursor body, struct error *err)
{
    record.table = (uint32_t)(table - filter->tables);
    return spool_add(spool, &record, sizeof record, body.at, body.remaining, err);
}

bool spooled_record_add_notice(struct spool *spool, const struct binlog_filter *filter,
                               const struct watched_table *table, enum record_kind kind, struct error *err)
{
    return spooled_record_add(spool, filter, table, (struct spooled_record){.kind = kind}, (struct cursor){0}, err);
}

bool spooled_record_add_gap(struct spool *spool, const struct binlog_filter *filter, const struct watched_table *table,
                            const char *cause, struct error *err)
{
    return spooled_record_add(spool, filter, table, (struct spooled_record){.kind = RECORD_GAP},
                              cursor_over(cause, strlen(cause) + 1), err);
}

bool spooled_record_add_range(struct spool *spool, const struct binlog_filter *filter,
                              const struct watched_table *table, size_t column, const char *from, const char *until,
                              struct error *err)
{
    SCOPED(buffer_free) struct buffer body = {0};
    buffer_add_varint(&body, column);
    buffer_add_format(&body, "%s%c%s%c", from != NULL ? from : "", 0, until != NULL ? until : "", 0);
    return spooled_record_add(spool, filter, table, (struct spooled_record){.kind = RECORD_RANGE},
                              cursor_over(body.bytes, body.length), err);
}

struct rows {
    struct binlog_filter *filter;
    struct watched_table *table;
    struct db *db;
    struct cursor in;
    struct buffer scratch;
    bool is_history; /* the row that was taken last is a version that has ended */
};

static bool is_whole(const struct binlog_table_map *map, const char *present)
{
    bool whole = map->matches;
    for (size_t i = 0; whole && i < map->count; i++) {
        whole = map->columns[i] < 0 || wire_bit(present, i);
    }
    return whole;
}

/* A current version ends at the largest transaction id, or in the last microsecond of 31 or of 32 bits of seconds. */
static bool has_ended(const struct field *row_end, struct cursor in)
{
    if (row_end->type == FIELD_LONG_LONG) {
        return wire_little(&in, 8) != UINT64_MAX;
    }
    return (wire_big(&in, 4) & INT32_MAX) != INT32_MAX || wire_big(&in, 3) != 999999;
}

/* If the value is unknown, the consumer refreshes the table or does without. Known text is UTF-8. */
static struct value initial_value(const struct column *column, enum encoding encoding, struct arena *arena)
{
    struct value value = column->initial;
    if (!value_has_bytes(&value)) {
        return value.tag == VALUE_ABSENT ? NULL_VALUE : value;
    }
    bool is_unconverted =
        encoding == ENCODING_ENGINE_BINARY && column->charset != NULL && !charset_is_utf8(column->charset);
    return is_unconverted ? charset_to_latin1(&value, arena)
                          : value_bytes(value.tag, arena_copy(arena, value.bytes, value.length), value.length);
}

/* A bitmap of NULLs, which counts only the columns that are present, and then the other values. */
static bool take_row(struct rows *rows, const char *present, struct value **taken, struct error *err)
{
    const struct binlog_table_map *map = &rows->table->map;
    const struct table *table = rows->table->table;
    struct arena *arena = &rows->filter->batch->arena;
    enum encoding encoding =
        (rows->table->source_table != NULL ? rows->table->source_table : rows->filter->source_tables)->encoding;
    size_t count = 0;
    for (size_t i = 0; i < map->count; i++) {
        count += wire_bit(present, i);
    }
    const char *nulls = cursor_bytes(&rows->in, (count + 7) / 8);
    struct value *row = *taken = ARENA_NEW(arena, struct value, table->column_count);
    for (size_t i = 0; map->lacks_columns && i < table->column_count; i++) {
        row[i] = map->is_logged[i] ? row[i] : initial_value(&table->columns[i], encoding, arena);
    }
    for (size_t i = 0, number = 0; !rows->in.overrun && i < map->count; i++) {
        if (!wire_bit(present, i)) {
            continue;
        }
        const struct column *column = map->columns[i] >= 0 ? &table->columns[map->columns[i]] : NULL;
        if (&map->fields[i] == map->row_end) {
            rows->is_history = has_ended(map->row_end, rows->in);
        }
        struct value value = wire_bit(nulls, number++)
                                 ? NULL_VALUE
                                 : field_decode(&map->fields[i], column, &rows->in, &rows->scratch, arena);
        if (column == NULL) {
            continue;
        }
        if (column->charset != NULL && value_has_bytes(&value) &&
            !charset_convert(rows->db, column->charset, encoding, &value, arena, err)) {
            return false;
        }
        row[map->columns[i]] = value;
    }
    return true;
}

static bool take_rows(struct rows *rows, const struct spooled_record *record, const char *const present[2],
                      struct error *err)
{
    enum operation operation = record->kind == RECORD_INSERTS   ? CHANGE_INSERT
                               : record->kind == RECORD_UPDATES ? CHANGE_UPDATE
                                                                : CHANGE_DELETE;
    while (rows->in.remaining > 0) {
        rows->is_history = false;
        struct value *before = NULL;
        struct value *after = NULL;
        size_t remaining = rows->in.remaining;
        if (operation != CHANGE_INSERT && !take_row(rows, present[0], &before, err)) {
            return false;
        }
        bool was_history = rows->is_history;
        if (operation != CHANGE_DELETE && !take_row(rows, present[1], &after, err)) {
            return false;
        }
        if (rows->in.overrun || rows->in.remaining == remaining) {
            cursor_spoil(&rows->in);
            break;
        }
        binlog_filter_add_change(rows->filter, rows->table, operation, before, after);
        /* To foreign keys, ending a version is a delete, and deleting an ended version has no effect. */
        if (before != NULL && !record->checks_off && !was_history) {
            binlog_filter_add_cascades(rows->filter, rows->table, before, rows->is_history ? NULL : after);
        }
    }
    return true;
}

static bool check_columns(const struct rows *rows, struct error *err)
{
    return rows->db == NULL || !binlog_filter_wants(rows->filter, rows->table) ||
           db_check_source_tables(rows->db, rows->table->source_table, 1, err);
}

static bool decode_rows(struct rows *rows, const struct spooled_record *record, struct error *err)
{
    struct binlog_filter *filter = rows->filter;
    struct watched_table *table = rows->table;
    const struct binlog_table_map *map = &table->map;
    bool cascades = record->kind != RECORD_INSERTS && !record->checks_off && table->child_count > 0;
    uint64_t width = wire_packed(&rows->in);
    if (!map->readable || width != map->count) {
        binlog_filter_add_gap(filter, table, "rows were logged while the table had other columns");
        if (cascades) {
            binlog_filter_add_descendant_gaps(filter, table);
        }
        return true;
    }
    /* Columns that the map lacks were added later, unless a statement that was not logged has dropped them. */
    if (map->lacks_columns && !map->is_explained && binlog_filter_wants(filter, table)) {
        table->map.is_explained = true;
        if (!check_columns(rows, err)) {
            return false;
        }
    }
    while (map->lost_count > 0 && binlog_filter_wants(filter, table)) {
        table_warn_of_lost_column(table->table, map->lost_columns[--table->map.lost_count]);
    }
    const char *present[2] = {cursor_bytes(&rows->in, (width + 7) / 8)};
    present[1] = record->kind == RECORD_UPDATES ? cursor_bytes(&rows->in, (width + 7) / 8) : present[0];
    if (!rows->in.overrun && !(is_whole(map, present[0]) && is_whole(map, present[1]))) {
        binlog_filter_add_gap(filter, table,
                              map->matches
                                  ? "rows were logged without some columns, since binlog_row_image was not FULL"
                                  : "rows were logged while the table had other columns");
    }
    if (!rows->in.overrun && cascades && table->table->row_end != NULL &&
        (map->row_end == NULL || !wire_bit(present[0], (size_t)(map->row_end - map->fields)))) {
        binlog_filter_add_descendant_gaps(filter, table);
    }
    if (rows->in.overrun || !(cascades || binlog_filter_wants(filter, table))) {
        return true;
    }
    /* One copy of the event serves all its values. */
    if (record->compressed) {
        packed_inflate(&rows->in, &filter->batch->arena);
    } else {
        rows->in.at = arena_copy(&filter->batch->arena, rows->in.at, rows->in.remaining);
    }
    return take_rows(rows, record, present, err);
}

static void decode_range(struct rows *rows)
{
    const struct table *table = rows->table->table;
    struct arena *arena = &rows->filter->batch->arena;
    size_t column = cursor_varint(&rows->in);
    struct value *bounds[2];
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        const struct value constant = value_text(cursor_text(&rows->in));
        bounds[i] = ARENA_NEW(arena, struct value, table->column_count);
        if (constant.length > 0) {
            bounds[i][column] = initial_value_in(&table->columns[column], &constant, arena);
        }
    }
    /* No value of the column lies in such a range, and equal bounds would stand for one. */
    if (!value_has_data(&bounds[0][column]) || value_compare(&bounds[0][column], &bounds[1][column]) != 0) {
        binlog_filter_add_change(rows->filter, rows->table, CHANGE_RANGE_DELETE, bounds[0], bounds[1]);
    }
}

bool row_decode_record(struct binlog_filter *filter, struct db *db, struct cursor in, struct error *err)
{
    struct spooled_record record;
    cursor_copy(&in, &record, sizeof record);
    struct rows rows = {filter, &filter->tables[record.table], db, in, {0}, false};
    bool ok = true;
    switch (record.kind) {
    case RECORD_MAP:
        rows.in.overrun = !binlog_table_map_read(&rows.table->map, in, rows.table->table,
                                                 watched_table_version_at(rows.table, record.place));
        break;
    case RECORD_TRUNCATE:
        binlog_filter_add_change(filter, rows.table, CHANGE_TRUNCATE, NULL, NULL);
        break;
    case RECORD_RANGE:
        decode_range(&rows);
        break;
    case RECORD_WIDENED:
        ok = check_columns(&rows, err);
        break;
    case RECORD_REFERENCES:
        ok = db == NULL || cascade_check_unchanged(db, filter, err);
        break;
    case RECORD_GAP:
        binlog_filter_add_gap(filter, rows.table, cursor_text(&rows.in));
        break;
    case RECORD_DESCENDANT_GAPS:
        binlog_filter_add_descendant_gaps(filter, rows.table);
        break;
    default:
        ok = decode_rows(&rows, &record, err);
    }
    buffer_free(&rows.scratch);
    if (ok && rows.in.overrun) {
        error_set(err, ERROR_STOP, "the binary log holds rows of table %s that this program cannot decode",
                  rows.table->table->label);
        return error_hint(err, "reload the set with `spillway set alter CONTROL SET --refresh`, and report this");
    }
    return ok;
}
