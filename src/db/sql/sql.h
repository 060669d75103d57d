/*
 * The one builder of SQL. A format is always a literal or an embedded .sql file; everything else enters through a
 * directive that quotes it:
 *
 *   %N  const char *            a name
 *   %Q  const char *, same      a schema and a table name
 *   %T  const struct table *    a table's name
 *   %O  const struct table *    the same, for the table's own rows: without those of tables that inherit from it
 *   %K  const char *, const struct column *
 *                               a column after a prefix such as "t.", in the type by which rows are looked up
 *   %C  const char *            the name of a control table, placed in the control schema
 *   %S  const char *            text, or NULL
 *   %P  const struct sequence * a commit sequence, or NULL
 *   %W  int64_t                 a moment, in microseconds since 1970
 *   %d, %l, %z                  int, int64_t, size_t
 *   %R  const char *            SQL as it stands: from this builder, an engine's catalog, or an administrator
 *   %,  size_t                  a comma, unless the number is 0
 *   %&  size_t                  AND, unless the number is 0
 *   %%                          a percent sign
 */
#pragma once

#include <stdarg.h>

#include "base/buffer.h"

struct db;

struct sql {
    const struct db *db;
    struct buffer text;
};

void sql_add_arguments(struct sql *sql, const char *format, va_list arguments);
/* For embedded .sql files; everything else uses sql_add. */
void sql_add_template(struct sql *sql, const char *format, ...);
#define sql_add(sql, ...) sql_add_template((sql), "" __VA_ARGS__)

void sql_add_blob(struct sql *sql, const void *bytes, size_t length);

static inline const char *sql_text(struct sql *sql)
{
    return buffer_text(&sql->text);
}

/* Moves the text into the arena, and leaves the builder empty. */
static inline char *sql_finish(struct sql *sql, struct arena *arena)
{
    return buffer_finish(&sql->text, arena);
}

static inline void sql_free(struct sql *sql)
{
    buffer_free(&sql->text);
}

char *sql_format_template(const struct db *db, struct arena *arena, const char *format, ...);
#define sql_format(db, arena, ...) sql_format_template((db), (arena), "" __VA_ARGS__)
