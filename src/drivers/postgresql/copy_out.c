#include "drivers/postgresql/copy_out.h"

#include "base/clock.h"
#include "base/task.h"
#include "db/script.h"
#include "drivers/postgresql/schema/types.h"

static bool next_message(struct db *db, bool block, char **message, int *length, struct error *err)
{
    PGconn *connection = pg_of(db)->connection;
    *length = PQgetCopyData(connection, message, 1);
    for (bool first = true; *length == 0 && (first || block); first = false) {
        if (!(first ? task_check(err) && pg_consume(db, err) : pg_await_input(db, -1, FOREVER, err))) {
            return false;
        }
        *length = PQgetCopyData(connection, message, 1);
    }
    return *length >= -1 || pg_fail(db, NULL, err);
}

bool pg_copy_next(struct db *db, bool block, char **message, int *length, struct error *err)
{
    return next_message(db, block, message, length, err) && (*length >= 0 || pg_collect(db, NULL, err));
}

void pg_copy_skip_header(struct cursor *message)
{
    cursor_bytes(message, sizeof "PGCOPY\n\377\r\n" + sizeof(uint32_t));
    cursor_bytes(message, cursor_u32(message));
}

struct scan {
    const struct column *columns;
    size_t count;
    enum encoding encoding;
    struct value *row;
    struct arena blobs;
};

static struct value own_value(const struct value *wire, enum column_kind kind)
{
    if (!value_has_data(wire) || kind == KIND_BLOB) {
        return *wire;
    }
    struct cursor in = cursor_over(wire->bytes, wire->length);
    return kind == KIND_INTEGER ? value_integer((int64_t)cursor_u64(&in))
                                : value_bytes(VALUE_TEXT, wire->bytes, wire->length);
}

/* False for the trailer, which is no row. */
static bool parse_binary(struct scan *scan, struct cursor *in)
{
    uint16_t count = cursor_u16(in);
    if (count == UINT16_MAX) {
        return false;
    }
    if (count != scan->count) {
        cursor_spoil(in);
    }
    for (size_t i = 0; i < scan->count; i++) {
        uint32_t length = cursor_u32(in);
        scan->row[i] = length == UINT32_MAX ? NULL_VALUE : value_bytes(VALUE_BLOB, cursor_bytes(in, length), length);
        if (scan->columns[i].bookkeeping && !in->overrun) {
            scan->row[i] = own_value(&scan->row[i], scan->columns[i].kind);
        }
    }
    return true;
}

static size_t unescape(char *field, size_t length)
{
    static const char letters[] = "bfnrtv";
    static const char meanings[] = "\b\f\n\r\t\v";
    char *out = memchr(field, '\\', length);
    if (out == NULL) {
        return length;
    }
    for (const char *in = out; in < field + length; in++) {
        bool escaped = *in == '\\' && in + 1 < field + length;
        in += escaped;
        const char *letter = escaped ? memchr(letters, *in, sizeof letters - 1) : NULL;
        *out++ = letter != NULL ? meanings[letter - letters] : *in;
    }
    return (size_t)(out - field);
}

/* False if the line has another number of fields. */
static bool parse_text(struct scan *scan, char *line, size_t length)
{
    char *end = line + length - 1;
    for (size_t i = 0; i < scan->count; i++) {
        char *stop = memchr(line, '\t', (size_t)(end - line));
        if ((stop == NULL) != (i + 1 == scan->count)) {
            return false;
        }
        size_t size = (size_t)((stop != NULL ? stop : end) - line);
        if (size == 2 && line[0] == '\\' && line[1] == 'N') {
            scan->row[i] = NULL_VALUE;
        } else {
            size_t unescaped = unescape(line, size);
            scan->row[i] = scan->encoding == ENCODING_MODEL || scan->columns[i].bookkeeping
                               ? pg_to_model(&scan->columns[i], line, unescaped, &scan->blobs)
                               : value_bytes(VALUE_TEXT, line, unescaped);
        }
        line += size + 1;
    }
    return true;
}

static bool take_message(struct scan *scan, char *message, size_t length, bool first, struct row_sink *sink,
                         struct error *err)
{
    struct cursor in = cursor_over(message, length);
    if (scan->encoding != ENCODING_ENGINE_BINARY) {
        in.overrun = !parse_text(scan, message, length);
    } else {
        if (first) {
            pg_copy_skip_header(&in);
        }
        if (!parse_binary(scan, &in)) {
            return true;
        }
    }
    return in.overrun ? error_set(err, ERROR_STOP, "the server sent a malformed row")
                      : sink->take(sink, scan->row, err);
}

static bool any_names_objects(const struct column *columns, size_t count)
{
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        any |= columns[i].names_objects;
    }
    return any;
}

/*
 * In the binary format the server allocates a kilobyte for each value, and frees them all after each row. For a wide
 * row glibc would return that memory to the kernel every time, unless the process has once freed a larger block.
 */
static const char *heap_warm_up(struct pg *pg, size_t column_count, enum encoding encoding)
{
    enum {
        MANY_COLUMNS = 60
    };
    bool is_due = encoding == ENCODING_ENGINE_BINARY && column_count > MANY_COLUMNS && !pg->has_freed_large_block;
    pg->has_freed_large_block |= is_due;
    return is_due ? "SELECT pg_catalog.octet_length(pg_catalog.repeat('    ', 1000000)); " : "";
}

bool pg_add_scan(struct sql *sql, struct pg *pg, const struct scan_request *request)
{
    /*
     * CD tables have no statistics, so the planner would read them whole for each range. One transaction may read
     * thousands of them, and rolling back to a savepoint releases each one's locks.
     */
    bool is_staged = request->column_count > 0 && request->columns[0].bookkeeping;
    bool unlocks = is_staged && pg->only_reads;
    const char *settings =
        is_staged ? "SET LOCAL enable_seqscan = off; SET LOCAL max_parallel_workers_per_gather = 0; " : "";
    /* The query is parsed under the application's search path, but its values are printed fully qualified. */
    bool spells_names = any_names_objects(request->columns, request->column_count);
    sql_add(sql, "%R%R%RCOPY (%R%R%R) TO STDOUT%R%R;", heap_warm_up(pg, request->column_count, request->encoding),
            unlocks ? "SAVEPOINT scanning; " : "", settings, spells_names ? "SELECT * FROM (" : "", request->select,
            spells_names ? ") scanned WHERE (SELECT pg_catalog.set_config('search_path', '', true)) = ''" : "",
            request->encoding == ENCODING_ENGINE_BINARY ? " (FORMAT binary)" : "",
            unlocks ? "; ROLLBACK TO scanning; RELEASE scanning" : "");
    return spells_names;
}

/* A COPY that fails midway says so only here. */
static bool end_copy(struct db *db, struct error *err)
{
    PGresult *result = NULL;
    bool ok = pg_next_result(db, &result, err) &&
              (PQresultStatus(result) == PGRES_COMMAND_OK || pg_fail_in_packet(db, result, err));
    PQclear(result);
    return ok;
}

bool pg_receive_scan(struct db *db, const struct scan_request *request, struct error *err)
{
    struct row_sink *sink = request->sink;
    struct scan scan = {request->columns,
                        request->column_count,
                        request->encoding,
                        memory_zeroed(request->column_count * sizeof(struct value)),
                        {0}};
    bool ok = pg_receive(db, NULL, NULL, err);
    for (bool first = true; ok; first = false) {
        char *message = NULL;
        int length = 0;
        ok = next_message(db, true, &message, &length, err);
        if (!ok || length < 0) {
            break;
        }
        sink->kept = sink->keeper != NULL && length >= WORTH_ADOPTING && scan.encoding == ENCODING_ENGINE_BINARY;
        ok = take_message(&scan, message, (size_t)length, first, sink, err);
        if (sink->kept) {
            arena_adopt(sink->keeper, message, (size_t)length);
        } else {
            PQfreemem(message);
        }
        if (scan.blobs.blocks != NULL) {
            arena_free(&scan.blobs);
        }
    }
    free(scan.row);
    return ok && end_copy(db, err);
}

bool pg_scan_together(struct db *db, const struct scan_request *requests, size_t count, const char *last_sql,
                      struct error *err)
{
    bool ok = true;
    for (size_t sent = 0, received = 0; ok && sent < count;) {
        SCOPED(sql_free) struct sql sql = {.db = db};
        bool clears_path = false;
        while (sent < count && !clears_path && sql.text.length < script_most_bytes(db)) {
            clears_path = pg_add_scan(&sql, pg_of(db), &requests[sent++]);
        }
        sql_add(&sql, "%R", sent == count ? last_sql : "");
        ok = pg_send(db, sql_text(&sql), err);
        while (ok && received < sent) {
            ok = pg_receive_scan(db, &requests[received++], err);
        }
        ok = ok && pg_receive(db, NULL, NULL, err) && (!clears_path || pg_restore_search_path(db, err));
    }
    return ok;
}

bool pg_scan(struct db *db, const char *select, const struct column *columns, size_t count, enum encoding encoding,
             struct row_sink *sink, struct error *err)
{
    return pg_scan_together(db, &(struct scan_request){select, columns, count, encoding, sink}, 1, "", err);
}

bool pg_scan_literal(struct db *db, const char *text, const struct column *column, enum encoding encoding,
                     struct arena *arena, struct value *value, struct error *err)
{
    return script_scan_value(db, sql_format(db, arena, "SELECT %S::%R", text, column->type), column, encoding, arena,
                             value, err);
}
