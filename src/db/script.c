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

/* Sends as many probes as fit, from *next on, and moves that past them. */
static bool probe_together(struct db *db, struct probe *probes, size_t count, size_t *next, struct error *err)
{
    /* Where locks are limited, statements that travel together would share a transaction, and keep their locks. */
    bool commits = db->lock_budget > 0;
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED(sql_free) struct sql sql = {.db = db};
    int64_t **numbers = NULL;
    size_t asked = 0;
    for (; *next < count && sql.text.length < script_most_bytes(db); ++*next) {
        if (probes[*next].query != NULL) {
            sql_add(&sql, "%R%R;%R", commits ? "BEGIN;" : "", probes[*next].query, commits ? "COMMIT;" : "");
            *ARENA_PUSH(&arena, numbers, asked) = &probes[*next].number;
        }
    }
    bool ok = asked == 0 || db->driver->sql->query_numbers(db, sql_text(&sql), numbers, asked, err);
    if (!ok) {
        db->driver->sql->rollback(db);
    }
    return ok;
}

bool script_probe(struct db *db, struct probe *probes, size_t count, struct error *err)
{
    bool ok = true;
    for (size_t next = 0; ok && next < count;) {
        if (db->driver->sql->query_numbers != NULL) {
            ok = probe_together(db, probes, count, &next, err);
        } else {
            struct probe *probe = &probes[next++];
            ok = probe->query == NULL || db_number(db, &probe->number, err, "%R", probe->query);
        }
    }
    return ok;
}

bool script_scan(struct db *db, const struct scan_request *requests, size_t count, struct error *err)
{
    if (db->driver->sql->scan_together != NULL) {
        return db->driver->sql->scan_together(db, requests, count, err);
    }
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        const struct scan_request *scan = &requests[i];
        ok =
            db->driver->sql->scan(db, scan->select, scan->columns, scan->column_count, scan->encoding, scan->sink, err);
    }
    return ok;
}
