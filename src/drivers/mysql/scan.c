#include "drivers/mysql/scan.h"

#include <sys/socket.h>

#include "base/task.h"
#include "db/script.h"
#include "drivers/mysql/charset.h"
#include "drivers/mysql/connection.h"
#include "drivers/mysql/schema/types.h"
#include "drivers/mysql/wire.h"
#include "model/value_limits.h"

void my_add_selection(struct sql *sql, const struct column *column)
{
    if (column_is_dropped(column)) {
        sql_add(sql, "NULL");
    } else if (column->selector != NULL) {
        sql_add(sql, "%R(%N)", column->selector, column->name);
    } else {
        sql_add(sql, "%N%R", column->name, column->kind == KIND_REAL ? sql->db->driver->dialect.real_suffix : "");
    }
}

/* Drops the leading zeros of ZEROFILL, which the binary log does not have. */
static struct value decimal_value(const char *text, size_t length)
{
    while (length > 1 && text[0] == '0' && text[1] != '.') {
        text++;
        length--;
    }
    return value_bytes(VALUE_TEXT, text, length);
}

static struct value parse_value(const struct column *column, const MYSQL_FIELD *field, const char *text, size_t length,
                                struct arena *arena)
{
    enum {
        ZERO_YEAR = 1900 /* what year() makes of a YEAR(2) that is zero */
    };
    int64_t integer = 0;
    if (field->type == MYSQL_TYPE_BIT) {
        struct cursor in = cursor_over(text, length);
        return my_whole_value(wire_big(&in, length), arena);
    }
    if ((column->kind == KIND_INTEGER || column->form == FORM_WHOLE) && text_parse_integer(text, length, &integer)) {
        return value_integer(my_type_of(column) == MY_YEAR && integer == ZERO_YEAR ? 0 : integer);
    }
    if (column->kind == KIND_REAL) {
        double real = strtod(text, NULL);
        return value_real(column->form == FORM_SINGLE ? real_of_single((float)real) : real);
    }
    return column->kind == KIND_DECIMAL
               ? decimal_value(text, length)
               : value_bytes(column->kind == KIND_BLOB ? VALUE_BLOB : VALUE_TEXT, text, length);
}

static bool take_rows(struct db *db, MYSQL_RES *rows, const struct column *columns, size_t count,
                      enum encoding encoding, struct row_sink *sink, struct error *err)
{
    const MYSQL_FIELD *fields = mysql_fetch_fields(rows);
    struct value *row = memory_zeroed(count * sizeof *row);
    bool ok = mysql_num_fields(rows) == count || error_set(err, ERROR_STOP, "the server sent a malformed row");
    for (MYSQL_ROW texts; ok && (texts = mysql_fetch_row(rows)) != NULL;) {
        const unsigned long *lengths = mysql_fetch_lengths(rows);
        SCOPED(arena_free) struct arena arena = {0};
        for (size_t i = 0; ok && i < count; i++) {
            row[i] = texts[i] == NULL ? NULL_VALUE : parse_value(&columns[i], &fields[i], texts[i], lengths[i], &arena);
            ok = texts[i] == NULL || columns[i].charset == NULL ||
                 charset_convert(db, columns[i].charset, encoding, &row[i], &arena, err);
        }
        ok = ok && task_check(err) && sink->take(sink, row, err);
    }
    free(row);
    return ok && (mysql_errno(my_of(db)->handle) == 0 || my_fail(db, err));
}

bool my_receive_scan(struct db *db, const struct scan_request *request, bool is_first, struct error *err)
{
    MYSQL *handle = my_of(db)->handle;
    for (bool is_next = is_first; !is_next || mysql_field_count(handle) == 0; is_next = true) {
        if (mysql_next_result(handle) != 0) {
            return my_fail(db, err);
        }
    }
    MYSQL_RES *rows = mysql_use_result(handle);
    if (rows == NULL) {
        return my_fail(db, err);
    }
    bool ok = take_rows(db, rows, request->columns, request->column_count, request->encoding, request->sink, err);
    /* mysql_free_result would otherwise read all the remaining rows. */
    if (!ok && !mysql_eof(rows)) {
        my_of(db)->must_close = true;
        (void)shutdown(mysql_get_socket(handle), SHUT_RDWR);
    }
    mysql_free_result(rows);
    return ok;
}

bool my_scan_together(struct db *db, const struct scan_request *requests, size_t count, const char *last_sql,
                      struct error *err)
{
    bool ok = true;
    for (size_t sent = 0; ok && sent < count;) {
        SCOPED(buffer_free) struct buffer text = {0};
        size_t first = sent;
        while (sent < count && text.length < script_most_bytes(db)) {
            script_append(&text, requests[sent++].select);
        }
        bool has_last = sent == count && last_sql[0] != '\0';
        if (has_last) {
            script_append(&text, last_sql);
        }
        ok = my_send(db, text.bytes, text.length, err);
        for (size_t i = first; ok && i < sent; i++) {
            ok = my_receive_scan(db, &requests[i], i == first, err);
        }
        for (bool has_more = has_last; ok && has_more;) {
            ok = my_next_result(db, &has_more, err);
        }
    }
    return ok;
}

bool my_scan(struct db *db, const char *select, const struct column *columns, size_t count, enum encoding encoding,
             struct row_sink *sink, struct error *err)
{
    return my_scan_together(db, &(struct scan_request){select, columns, count, encoding, sink}, 1, "", err);
}
