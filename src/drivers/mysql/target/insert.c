#include "drivers/mysql/target/insert.h"

#include "db/script.h"
#include "drivers/mysql/charset.h"
#include "drivers/mysql/schema/types.h"
#include "drivers/mysql/target/values.h"
#include "drivers/mysql/target/write_batch.h"

enum {
    SLICE_BYTES = 1 << 20,
    FEWEST_TO_LOAD = 100
};

/* Spillway's own tables are mapped onto themselves. */
static bool is_own(const struct mapping *mapping)
{
    return mapping->source == mapping->target;
}

bool my_check_rows(const struct mapping *mapping, struct row_list rows, struct error *err)
{
    for (size_t i = 0; !is_own(mapping) && i < rows.count; i++) {
        for (size_t j = 0; j < mapping->column_count; j++) {
            const struct mapped_column *column = &mapping->columns[j];
            const struct value *value = &rows.rows[i][column->index];
            const char *reason = value_has_data(value) ? my_validate_value(value, column)
                                 : value->tag == VALUE_NULL && column->target->not_null ? "the column is NOT NULL"
                                                                                        : NULL;
            if (reason != NULL) {
                return mapping_reject_value(mapping, column, rows.rows[i], reason, err);
            }
        }
    }
    return true;
}

static size_t row_bytes(const struct mapping *mapping, const struct value *row)
{
    size_t bytes = 0;
    for (size_t i = 0; i < mapping->column_count; i++) {
        const struct value *value = &row[mapping->columns[i].index];
        bytes += sizeof(int64_t) + (value_has_bytes(value) ? value->length : 0);
    }
    return bytes;
}

size_t my_count_bytes(const struct mapping *mapping, struct row_list rows)
{
    size_t bytes = 0;
    for (size_t i = 0; i < rows.count; i++) {
        bytes += row_bytes(mapping, rows.rows[i]);
    }
    return bytes;
}

struct row_list my_take_slice(const struct mapping *mapping, struct row_list *rest)
{
    struct row_list slice = {rest->rows, 0};
    for (size_t bytes = 0; slice.count < rest->count; slice.count++) {
        bytes += row_bytes(mapping, rest->rows[slice.count]);
        if (bytes > SLICE_BYTES && slice.count > 0) {
            break;
        }
    }
    *rest = (struct row_list){rest->rows + slice.count, rest->count - slice.count};
    return slice;
}

/* The server's message ends in the column's name, quoted in one of two ways, and "at row N". */
static bool explain_refused_value(const struct mapping *mapping, struct row_list rows, struct error *err)
{
    const char *place = strstr(err->message, " at row ");
    size_t number = place != NULL ? strtoul(place + strlen(" at row "), NULL, 10) : 0;
    number = rows.count == 1 ? 1 : number;
    for (size_t i = 0; place != NULL && number >= 1 && number <= rows.count && i < mapping->column_count; i++) {
        const char *name = mapping->columns[i].target->name;
        size_t length = strlen(name);
        if ((size_t)(place - err->message) > length + 1 && strncmp(place - length - 1, name, length) == 0 &&
            *(place - length - 2) == place[-1]) {
            struct error cause = *err;
            cause.message[place - err->message] = '\0';
            return mapping_reject_value(mapping, &mapping->columns[i], rows.rows[number - 1], cause.message, err);
        }
    }
    return error_wrap(err, "writing to target table %s", mapping->target->label);
}

/* An ENUM holds an empty string for a label that was not in its list, and accepts that string only with a warning. */
static unsigned count_empty_labels(const struct mapping *mapping, struct row_list rows)
{
    unsigned count = 0;
    for (const struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count;
         column++) {
        const char *type = column->target->type;
        bool may_lose = my_type_of(column->target) == MY_ENUM && strstr(type, "('',") == NULL &&
                        strstr(type, ",'',") == NULL && strstr(type, ",'')") == NULL;
        for (size_t i = 0; may_lose && i < rows.count; i++) {
            count += value_has_bytes(&rows.rows[i][column->index]) && rows.rows[i][column->index].length == 0;
        }
    }
    return count;
}

static bool run_leniently(struct db *db, struct sql *sql, struct error *err)
{
    struct error later;
    my_of(db)->must_close = true;
    bool ok = db_run(db, err,
                     "SET @spillway_mode = @@sql_mode, sql_mode = replace(@@sql_mode, 'STRICT_ALL_TABLES', "
                     "'NO_DIR_IN_CREATE')") &&
              my_run(db, sql, err);
    struct my_outcome outcome = my_of(db)->last;
    ok = db_run(db, ok ? err : &later, "SET sql_mode = @spillway_mode") && ok;
    my_of(db)->last = outcome;
    return ok;
}

/* Even in strict mode the server drops digits and spaces with only a note. */
bool my_write_rows(struct db *db, const struct mapping *mapping, struct sql *sql, struct row_list rows,
                   struct my_outcome expected, struct error *err)
{
    struct arena arena = {0};
    struct result warnings = {0};
    unsigned labels = my_of(db)->batch == NULL ? count_empty_labels(mapping, rows) : 0;
    bool ok = labels > 0 ? run_leniently(db, sql, err) : my_write(db, mapping, sql, expected, err);
    struct my_outcome outcome = my_of(db)->last;
    if (ok && labels > 0 && outcome.warnings > labels) {
        ok = error_set(err, ERROR_STOP, "the server would alter a value in rows that also hold an ENUM's empty string");
        error_hint(err, "give the columns the source's types");
    }
    ok = ok && (outcome.warnings == 0 || labels > 0 || db_query(db, &arena, &warnings, err, "SHOW WARNINGS"));
    for (size_t i = 0; ok && i < warnings.row_count; i++) {
        if (strstr(result_text(&warnings, i, 2), " at row ") != NULL) {
            ok = error_set(err, ERROR_STOP, "%s", result_text(&warnings, i, 2));
        }
    }
    my_of(db)->last = outcome;
    arena_free(&arena);
    sql_free(sql);
    return ok ||
           ((err->kind == ERROR_STOP || err->kind == ERROR_CONSTRAINT) && explain_refused_value(mapping, rows, err));
}

static void add_column_names(struct sql *sql, const struct mapping *mapping)
{
    for (size_t i = 0; i < mapping->column_count; i++) {
        sql_add(sql, "%R%N", i == 0 ? " (" : ", ", mapping->columns[i].target->name);
    }
    sql_add(sql, ")");
}

bool my_insert(struct db *db, const struct mapping *mapping, const char *table, struct row_list rows, bool upsert,
               struct error *err)
{
    struct sql sql = {.db = db};
    sql_add(&sql, "INSERT INTO %R", table);
    add_column_names(&sql, mapping);
    for (size_t i = 0; i < rows.count; i++) {
        buffer_add_text(&sql.text, i == 0 ? " VALUES " : ",");
        for (size_t j = 0; j < mapping->column_count; j++) {
            buffer_add_byte(&sql.text, j == 0 ? '(' : ',');
            my_add_value(&sql, &rows.rows[i][mapping->columns[j].index], mapping->columns[j].target);
        }
        buffer_add_byte(&sql.text, ')');
    }
    bool has_alias = !my_of(db)->is_mariadb;
    for (size_t i = 0; upsert && i < mapping->column_count; i++) {
        const char *name = mapping->columns[i].target->name;
        sql_add(&sql, "%R%R%N = ", i == 0 && has_alias ? " AS spillway_row" : "",
                i == 0 ? " ON DUPLICATE KEY UPDATE " : ", ", name);
        sql_add(&sql, "%R%N%R", has_alias ? "spillway_row." : "VALUES(", name, has_alias ? "" : ")");
    }
    const struct my_outcome expected = {.affected = ANY_COUNT, .duplicates = upsert ? (int64_t)rows.count : ANY_COUNT};
    return my_write_rows(db, mapping, &sql, rows, expected, err);
}

/* LOAD DATA takes each field's bytes as they are, but some types need a literal to be converted. */
static bool can_be_loaded(const struct mapping *mapping)
{
    bool raw = mapping->encoding == ENCODING_ENGINE_BINARY;
    for (size_t i = 0; i < mapping->column_count; i++) {
        const struct column *column = mapping->columns[i].target;
        enum my_type type = my_type_of(column);
        bool needs_literal = type == MY_BIT || type == MY_UNKNOWN || type >= MY_JSON ||
                             (!raw && column->charset != NULL && !charset_is_utf8(column->charset));
        if (is_own(mapping) ? my_is_json(column) : needs_literal) {
            return false;
        }
    }
    return raw || !is_own(mapping);
}

/* LOAD DATA LOCAL turns errors into warnings. After any warning the rows are sent again by INSERT, for a real error. */
static bool try_loading(struct db *db, const struct mapping *mapping, struct row_list rows, bool *loaded,
                        struct error *err)
{
    struct buffer file = {0};
    for (size_t i = 0; i < rows.count; i++) {
        for (size_t j = 0; j < mapping->column_count; j++) {
            my_add_field(&file, &rows.rows[i][mapping->columns[j].index], mapping->columns[j].target);
            buffer_add_byte(&file, j + 1 < mapping->column_count ? '\t' : '\n');
        }
    }
    struct my *my = my_of(db);
    struct sql sql = {.db = db};
    sql_add(&sql, "SAVEPOINT loading; LOAD DATA LOCAL INFILE 'rows' INTO TABLE %T CHARACTER SET binary",
            mapping->target);
    add_column_names(&sql, mapping);
    my->local_file = cursor_over(file.bytes, file.length);
    bool ran = my_run(db, &sql, err);
    my->local_file = (struct cursor){0};
    *loaded = ran && my->last.warnings == 0 && my->last.affected == (int64_t)rows.count;
    buffer_free(&file);
    sql_free(&sql);
    return *loaded || ((ran || err->kind == ERROR_STOP || err->kind == ERROR_CONSTRAINT) &&
                       db_run(db, err, "ROLLBACK TO loading"));
}

bool my_insert_in_bulk(struct db *db, const struct mapping *mapping, struct row_list rows, struct error *err)
{
    struct my *my = my_of(db);
    bool loaded = false;
    bool is_large = rows.count >= FEWEST_TO_LOAD || row_bytes(mapping, rows.rows[0]) > SLICE_BYTES;
    if (is_large && my->batch == NULL && my->takes_local_files && my->in_transaction && can_be_loaded(mapping) &&
        !try_loading(db, mapping, rows, &loaded, err)) {
        return false;
    }
    SCOPED(arena_free) struct arena arena = {0};
    return loaded || my_insert(db, mapping, sql_format(db, &arena, "%T", mapping->target), rows, false, err);
}

struct my_loader {
    struct loader loader;
    struct db *db;
    const struct mapping *mapping;
    struct arena arena;
    struct row_list rows;
};

static bool write_out(struct db *db, const struct mapping *mapping, struct row_list rows, struct error *err)
{
    return rows.count == 0 || (my_check_rows(mapping, rows, err) && my_insert_in_bulk(db, mapping, rows, err));
}

/* Escaping may double a table's bytes, and they join a batch that is nearly full. */
static bool suits_batch(const struct db *db, const struct insertion *insertion)
{
    return my_count_bytes(insertion->mapping, insertion->rows) < script_most_bytes(db) / 8;
}

bool my_insert_together(struct db *db, const struct insertion *insertions, size_t count, struct error *err)
{
    bool ok = true;
    for (size_t first = 0, end = 0; ok && first < count; first = end) {
        write_batch_begin(db);
        for (; ok && end < count && !write_batch_is_full(db) && suits_batch(db, &insertions[end]); end++) {
            ok = write_out(db, insertions[end].mapping, insertions[end].rows, err);
        }
        bool is_written = ok && end > first + 1 && my_of(db)->in_transaction;
        end += end == first;
        ok = write_batch_end(db, &is_written, err) && ok;
        for (size_t i = first; ok && !is_written && i < end; i++) {
            ok = write_out(db, insertions[i].mapping, insertions[i].rows, err);
        }
    }
    return ok;
}

static bool flush(struct my_loader *loader, struct error *err)
{
    bool ok = write_out(loader->db, loader->mapping, loader->rows, err);
    loader->rows = (struct row_list){0};
    arena_free(&loader->arena);
    return ok;
}

static bool load_row(struct row_sink *sink, const struct value *row, struct error *err)
{
    struct my_loader *loader = (struct my_loader *)sink;
    if (row_bytes(loader->mapping, row) > SLICE_BYTES) {
        return flush(loader, err) && write_out(loader->db, loader->mapping, (struct row_list){&row, 1}, err);
    }
    row_list_add(&loader->rows, row_copy(row, loader->mapping->source->column_count, &loader->arena), &loader->arena);
    return loader->arena.used < SLICE_BYTES || flush(loader, err);
}

static bool finish_load(struct loader *base, bool ok, struct error *err)
{
    struct my_loader *loader = (struct my_loader *)base;
    ok = ok && flush(loader, err);
    arena_free(&loader->arena);
    free(loader);
    return ok;
}

bool my_open_loader(struct db *db, const struct mapping *mapping, struct loader **loader, struct error *err)
{
    (void)err;
    struct my_loader *opened = memory_zeroed(sizeof *opened);
    *opened = (struct my_loader){.loader = {{.take = load_row}, finish_load}, .db = db, .mapping = mapping};
    *loader = &opened->loader;
    return true;
}
