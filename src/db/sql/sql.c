#include "db/sql/sql.h"

#include <stdlib.h>

#include "db/db.h"

static void add_with_doubled(struct buffer *out, const char *text, const char *doubled)
{
    for (; *text != '\0'; text++) {
        if (strchr(doubled, *text) != NULL) {
            buffer_add_byte(out, *text);
        }
        buffer_add_byte(out, *text);
    }
}

static void add_name(struct sql *sql, const char *name)
{
    const char quote[] = {sql->db->driver->dialect.name_quote, '\0'};
    buffer_add_text(&sql->text, quote);
    add_with_doubled(&sql->text, name, quote);
    buffer_add_text(&sql->text, quote);
}

static void add_table(struct sql *sql, const char *schema, const char *name)
{
    if (sql->db->driver->dialect.has_schemas) {
        add_name(sql, schema);
        buffer_add_byte(&sql->text, '.');
    }
    add_name(sql, name);
}

static void add_compared(struct sql *sql, const char *prefix, const struct column *column)
{
    buffer_add_format(&sql->text, "%s%s", column->compared_as != NULL ? "CAST(" : "", prefix);
    add_name(sql, column->name);
    if (column->compared_as != NULL) {
        buffer_add_format(&sql->text, " AS %s)", column->compared_as);
    }
}

static void add_control_table(struct sql *sql, const char *name)
{
    SCOPED(arena_free) struct arena arena = {0};
    add_table(sql, sql->db->control_schema, control_schema_table(sql->db, name, &arena));
}

static void add_string(struct sql *sql, const char *text)
{
    if (text == NULL) {
        buffer_add_text(&sql->text, "NULL");
        return;
    }
    const char *escape_prefix = strchr(text, '\\') != NULL ? sql->db->driver->dialect.escape_string_prefix : NULL;
    buffer_add_text(&sql->text, escape_prefix != NULL ? escape_prefix : "");
    buffer_add_byte(&sql->text, '\'');
    add_with_doubled(&sql->text, text, escape_prefix != NULL ? "'\\" : "'");
    buffer_add_byte(&sql->text, '\'');
}

void sql_add_blob(struct sql *sql, const void *bytes, size_t length)
{
    buffer_add_text(&sql->text, sql->db->driver->dialect.blob_opening);
    buffer_add_hex(&sql->text, bytes, length);
    buffer_add_text(&sql->text, sql->db->driver->dialect.blob_closing);
}

static void add_sequence(struct sql *sql, const struct sequence *sequence)
{
    if (sequence == NULL) {
        buffer_add_text(&sql->text, "NULL");
        return;
    }
    char bytes[SEQUENCE_SIZE];
    sequence_to_bytes(*sequence, bytes);
    sql_add_blob(sql, bytes, sizeof bytes);
}

void sql_add_arguments(struct sql *sql, const char *format, va_list arguments)
{
    struct buffer *out = &sql->text;
    for (const char *at = format;; at += 2) {
        size_t plain = strcspn(at, "%");
        buffer_add(out, at, plain);
        at += plain;
        if (*at == '\0') {
            return;
        }
        switch (at[1]) {
        case 'N':
            add_name(sql, va_arg(arguments, const char *));
            break;
        case 'Q': {
            const char *schema = va_arg(arguments, const char *);
            add_table(sql, schema, va_arg(arguments, const char *));
            break;
        }
        case 'O':
        case 'T': {
            const struct table *table = va_arg(arguments, const struct table *);
            if (at[1] == 'O' && !table->has_partitions && sql->db->driver->dialect.only != NULL) {
                buffer_add_text(&sql->text, sql->db->driver->dialect.only);
            }
            add_table(sql, table->schema, table->name);
            break;
        }
        case 'K': {
            const char *prefix = va_arg(arguments, const char *);
            add_compared(sql, prefix, va_arg(arguments, const struct column *));
            break;
        }
        case 'C':
            add_control_table(sql, va_arg(arguments, const char *));
            break;
        case 'S':
            add_string(sql, va_arg(arguments, const char *));
            break;
        case 'P':
            add_sequence(sql, va_arg(arguments, const struct sequence *));
            break;
        case 'W':
            buffer_add_format(out, "'%s%s'", text_of_time(va_arg(arguments, int64_t)).text,
                              sql->db->driver->dialect.utc_suffix);
            break;
        case 'd':
            buffer_add_format(out, "%d", va_arg(arguments, int));
            break;
        case 'l':
            buffer_add_text(out, text_of_integer(va_arg(arguments, int64_t)).text);
            break;
        case 'z':
            buffer_add_format(out, "%zu", va_arg(arguments, size_t));
            break;
        case 'R':
            buffer_add_text(out, va_arg(arguments, const char *));
            break;
        case ',':
            buffer_add_text(out, va_arg(arguments, size_t) > 0 ? ", " : "");
            break;
        case '&':
            buffer_add_text(out, va_arg(arguments, size_t) > 0 ? " AND " : "");
            break;
        case '%':
            buffer_add_byte(out, '%');
            break;
        default:
            abort();
        }
    }
}

void sql_add_template(struct sql *sql, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    sql_add_arguments(sql, format, arguments);
    va_end(arguments);
}

char *sql_format_template(const struct db *db, struct arena *arena, const char *format, ...)
{
    struct sql sql = {.db = db};
    va_list arguments;
    va_start(arguments, format);
    sql_add_arguments(&sql, format, arguments);
    va_end(arguments);
    return sql_finish(&sql, arena);
}
