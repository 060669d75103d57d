#include "db/script.h"

enum {
    MOST_BYTES = 512 * 1024
};

size_t script_most_bytes(const struct db *db)
{
    return db->largest_statement > 0 && db->largest_statement / 2 < MOST_BYTES ? db->largest_statement / 2 : MOST_BYTES;
}

/* MySQL refuses an empty statement. */
void script_append(struct buffer *text, const char *sql)
{
    while (text->length > 0 && (text->bytes[text->length - 1] == ';' || text->bytes[text->length - 1] == '\n')) {
        text->length--;
    }
    buffer_add_format(text, "%s%s", text->length > 0 ? "\n;" : "", sql);
}

static bool flush(struct script *script, struct error *err)
{
    bool ok = script->text.length == 0 || db_run(script->db, err, "%R", buffer_text(&script->text));
    buffer_clear(&script->text);
    return ok;
}

bool script_add_template(struct script *script, struct error *err, const char *format, ...)
{
    SCOPED(sql_free) struct sql sql = {.db = script->db};
    va_list arguments;
    va_start(arguments, format);
    sql_add_arguments(&sql, format, arguments);
    va_end(arguments);
    bool ok = script->text.length + sql.text.length < script_most_bytes(script->db) || flush(script, err);
    script_append(&script->text, sql_text(&sql));
    return ok;
}

bool script_end(struct script *script, bool ok, struct error *err)
{
    ok = ok && flush(script, err);
    buffer_free(&script->text);
    return ok;
}

/* Sends as many queries as fit, from *next on, and advances *next. */
static bool query_together(struct db *db, const char *const *queries, size_t count, size_t *next, const char *last_sql,
                           struct arena *arena, struct result *results, struct error *err)
{
    SCOPED(buffer_free) struct buffer text = {0};
    size_t first = *next;
    size_t asked = 0;
    for (; *next < count && text.length < script_most_bytes(db); ++*next) {
        if (queries[*next] != NULL) {
            script_append(&text, queries[*next]);
            asked++;
        }
    }
    if (*next == count && last_sql != NULL) {
        script_append(&text, last_sql);
    }
    struct result *answers = ARENA_NEW(arena, struct result, asked);
    bool ok = asked == 0 || db->driver->sql->query_together(db, buffer_text(&text), arena, answers, asked, err);
    for (size_t i = first; i < *next; i++) {
        results[i] = queries[i] != NULL ? *answers++ : (struct result){0};
    }
    return ok;
}

static bool query_all(struct db *db, const char *const *queries, size_t count, const char *last_sql,
                      struct arena *arena, struct result *results, struct error *err)
{
    bool ok = true;
    for (size_t next = 0; ok && next < count;) {
        if (db->driver->sql->query_together != NULL) {
            ok = query_together(db, queries, count, &next, last_sql, arena, results, err);
        } else {
            results[next] = (struct result){0};
            ok = queries[next] == NULL || db_query(db, arena, &results[next], err, "%R", queries[next]);
            next++;
        }
    }
    return ok;
}

bool script_query(struct db *db, const char *const *queries, size_t count, struct arena *arena, struct result *results,
                  struct error *err)
{
    return query_all(db, queries, count, NULL, arena, results, err);
}

bool script_read(struct db *db, const char *const *queries, size_t count, struct arena *arena, struct result *results,
                 struct error *err)
{
    return db_end(db, db_begin(db, DB_READ, err) && query_all(db, queries, count, "COMMIT", arena, results, err), err);
}

bool script_probe(struct db *db, struct probe *probes, size_t count, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    const char **queries = ARENA_NEW(&arena, const char *, count);
    struct result *results = ARENA_NEW(&arena, struct result, count);
    /* Where locks are limited, statements that travel together would share a transaction, and keep their locks. */
    for (size_t i = 0; i < count; i++) {
        queries[i] = probes[i].query != NULL && db->lock_budget > 0
                         ? arena_format(&arena, "BEGIN;%s;COMMIT", probes[i].query)
                         : probes[i].query;
    }
    if (!script_query(db, queries, count, &arena, results, err)) {
        if (db->lock_budget > 0) {
            db->driver->sql->rollback(db);
        }
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        probes[i].number = result_number(&results[i]);
    }
    return true;
}

bool script_scan(struct db *db, const struct scan_request *requests, size_t count, bool are_last, struct error *err)
{
    if (db->driver->sql->scan_together != NULL) {
        return db->driver->sql->scan_together(db, requests, count, are_last ? "COMMIT" : "", err);
    }
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        const struct scan_request *scan = &requests[i];
        ok =
            db->driver->sql->scan(db, scan->select, scan->columns, scan->column_count, scan->encoding, scan->sink, err);
    }
    return ok;
}

struct value_sink {
    struct row_sink sink;
    struct value *value;
    struct arena *arena;
};

static bool keep_value(struct row_sink *base, const struct value *row, struct error *err)
{
    (void)err;
    struct value_sink *sink = (struct value_sink *)base;
    *sink->value = *row_copy(row, 1, sink->arena);
    return true;
}

bool script_scan_value(struct db *db, const char *query, const struct column *column, enum encoding encoding,
                       struct arena *arena, struct value *value, struct error *err)
{
    struct value_sink sink = {{.take = keep_value}, value, arena};
    return db->driver->sql->scan(db, query, column, 1, encoding, &sink.sink, err);
}
