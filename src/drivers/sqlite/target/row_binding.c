#include "drivers/sqlite/target/row_binding.h"

#include <math.h>

#include "drivers/sqlite/statement.h"

const struct mapped_column *sqlite_mapped_column(const struct mapping *mapping, const char *name)
{
    for (size_t i = 0; i < mapping->column_count; i++) {
        if (sqlite3_stricmp(mapping->columns[i].target->name, name) == 0) {
            return &mapping->columns[i];
        }
    }
    return NULL;
}

/* For a stored generated target column, the index of the source's generated column of that name; otherwise -1. */
static int source_of_stored(const struct mapping *mapping, const struct table_info *info, size_t column)
{
    int source =
        info->columns[column].stored ? table_find_column(mapping->source, info->table.columns[column].name, true) : -1;
    return source >= 0 && mapping->source->columns[source].generated ? source : -1;
}

struct row_binding sqlite_row_binding_make(struct sqlite_db *connection, const struct mapping *mapping,
                                           const struct table_info *info)
{
    struct row_binding binding = {.connection = connection, .mapping = mapping, .policy = ""};
    /*
     * The table's ON CONFLICT clause could drop rows silently. OR ABORT is used only then, since it also overrides
     * triggers.
     */
    if (info != NULL && sqlite_tokens_find(info->definition, 0, "CONFLICT") < info->definition.count) {
        binding.policy = " OR ABORT";
    }
    if (info != NULL && info->rowid_column >= 0) {
        binding.rowid = sqlite_mapped_column(mapping, info->table.columns[info->rowid_column].name);
    }
    for (size_t i = 0; info != NULL && i < info->table.column_count; i++) {
        if (source_of_stored(mapping, info, i) >= 0 && sqlite_generation_may_vary(info, i)) {
            binding.checked = info;
        }
    }
    struct error ignored;
    int64_t character_bytes = 0;
    binding.is_utf16 = db_number(&connection->db, &character_bytes, &ignored, "SELECT length(CAST('a' AS BLOB))") &&
                       character_bytes > 1;
    return binding;
}

void sqlite_add_returning(const struct row_binding *binding, struct sql *sql)
{
    const struct table_info *info = binding->checked;
    for (size_t i = 0, count = 0; info != NULL && i < info->table.column_count; i++) {
        if (source_of_stored(binding->mapping, info, i) >= 0) {
            sql_add(sql, "%R%N", count++ == 0 ? " RETURNING " : ", ", info->table.columns[i].name);
        }
    }
}

static bool check_generated(const struct row_binding *binding, sqlite3_stmt *statement, const struct value *row,
                            struct error *err)
{
    const struct table_info *info = binding->checked;
    int result = 0;
    for (size_t i = 0; i < info->table.column_count; i++) {
        int source = source_of_stored(binding->mapping, info, i);
        struct value computed = source >= 0 ? sqlite_column(statement, result++) : NULL_VALUE;
        /* Another engine's numbers may have another storage class. */
        if (source >= 0 && computed.tag == row[source].tag && value_compare(&computed, &row[source]) != 0) {
            error_set(
                err, ERROR_STOP,
                "column %s of target table %s is generated, and gets another value here than at the source, where "
                "a function or a collation is probably defined differently",
                info->table.columns[i].name, info->table.name);
            return error_hint(err, "%s",
                              binding->mapping->is_two_way ? "make it an ordinary column at both ends"
                                                           : "drop the target table, and define its member again with "
                                                             "--replace: the new table gets the source's values");
        }
    }
    return true;
}

bool sqlite_write_row(const struct row_binding *binding, sqlite3_stmt *statement, const struct value *row,
                      struct error *err)
{
    bool has_row = false;
    bool ok = sqlite_step(binding->connection, statement, &has_row, err);
    if (ok && has_row && !check_generated(binding, statement, row, err)) {
        sqlite3_reset(statement);
        return false;
    }
    return (ok && (!has_row || sqlite_run(binding->connection, statement, err))) ||
           sqlite_explain_write(binding, row, err);
}

void sqlite_add_column_names(const struct row_binding *binding, struct sql *sql)
{
    for (size_t i = 0; i < binding->mapping->column_count; i++) {
        sql_add(sql, "%,%N", i, binding->mapping->columns[i].target->name);
    }
}

void sqlite_add_key_names(const struct mapping *mapping, struct sql *sql)
{
    for (size_t i = 0, count = 0; i < mapping->column_count; i++) {
        if (mapping->columns[i].is_key) {
            sql_add(sql, "%,%N", count++, mapping->columns[i].target->name);
        }
    }
}

void sqlite_add_insert(const struct row_binding *binding, const char *table, struct sql *sql)
{
    sql_add(sql, "INSERT%R INTO %R(", binding->policy, table);
    sqlite_add_column_names(binding, sql);
    sql_add(sql, ") VALUES (");
    for (size_t i = 0; i < binding->mapping->column_count; i++) {
        sql_add(sql, "%,?", i);
    }
    sql_add(sql, ")");
}

static bool fail_as_absent(const struct mapping *mapping, const struct mapped_column *column, const struct value *row,
                           struct error *err)
{
    mapping_reject_value(mapping, column, row,
                         "the row is missing at the target, and the source's log leaves this value out", err);
    return error_hint(err, "reload the table with `spillway member alter CONTROL SET %s --refresh`",
                      shell_word(mapping->target->label).text);
}

static bool is_own_time(const struct mapping *mapping, const struct mapped_column *column, const struct value *value)
{
    return value->tag == VALUE_INTEGER && mapping->source == mapping->target && column->target->kind == KIND_TIME;
}

const char *sqlite_validate_value(const struct value *value, const struct mapped_column *column)
{
    if (value->tag == VALUE_REAL && isnan(value->real)) {
        return "SQLite would store NaN as NULL";
    }
    if (value->tag == VALUE_BLOB && column->source->charset != NULL) {
        return "it has no spelling in Unicode";
    }
    if (value->tag == VALUE_TEXT && column->source->unchecked_encoding && !text_is_utf8(value->bytes, value->length)) {
        return "it is not valid UTF-8";
    }
    bool becomes_real = column->target->type_id != AFFINITY_NONE && column->target->type_id != AFFINITY_TEXT;
    return value->tag == VALUE_TEXT && column->source->form == FORM_WHOLE && becomes_real ? "it would be rounded"
                                                                                          : NULL;
}

void sqlite_add_value(struct sql *sql, const struct value *value, const struct column *column)
{
    (void)column;
    if (value_has_bytes(value)) {
        sql_add(sql, "%Rx'", value->tag == VALUE_TEXT ? TEXT_FUNCTION "(" : "");
        buffer_add_hex(&sql->text, value->bytes, value->length);
        sql_add(sql, "'%R", value->tag == VALUE_TEXT ? ")" : "");
    } else if (value->tag == VALUE_REAL && isinf(value->real)) {
        sql_add(sql, "%R9e999", value->real < 0 ? "-" : "");
    } else {
        value_describe(value, &sql->text);
    }
}

/* SQLite turns invalid UTF-8, and the characters U+FFFE and U+FFFF, into U+FFFD. */
static bool converts_to_utf16(const struct value *text)
{
    return text_is_utf8(text->bytes, text->length) && memmem(text->bytes, text->length, "\xef\xbf\xbe", 3) == NULL &&
           memmem(text->bytes, text->length, "\xef\xbf\xbf", 3) == NULL;
}

bool sqlite_bind_mapped(const struct row_binding *binding, sqlite3_stmt *statement, const struct value *row,
                        bool allow_absent, struct error *err)
{
    const struct mapping *mapping = binding->mapping;
    for (size_t i = 0; i < mapping->column_count; i++) {
        const struct mapped_column *column = &mapping->columns[i];
        const struct value *value = &row[column->index];
        if (value->tag == VALUE_ABSENT && !allow_absent) {
            return fail_as_absent(mapping, column, row, err);
        }
        if (sqlite_validate_value(value, column) != NULL) {
            return mapping_reject_value(mapping, column, row, sqlite_validate_value(value, column), err);
        }
        if (binding->is_utf16 && value->tag == VALUE_TEXT && !converts_to_utf16(value)) {
            return mapping_reject_value(mapping, column, row, "SQLite would alter it in a file that is in UTF-16", err);
        }
        if (value->tag == VALUE_NULL && column == binding->rowid) {
            return mapping_reject_value(mapping, column, row, "an INTEGER PRIMARY KEY would replace it by a number",
                                        err);
        }
        if (is_own_time(mapping, column, value)) {
            sqlite3_bind_text(statement, (int)i + 1, text_of_time(value->integer).text, -1, SQLITE_TRANSIENT);
        } else if (!sqlite_bind(statement, (int)i + 1, value)) {
            return mapping_reject_value(mapping, column, row, "it is too large for SQLite", err);
        }
    }
    return true;
}

/* SQLite's messages end in TABLE.COLUMN, except the one about a rowid. */
static const struct mapped_column *blamed_column(const struct row_binding *binding, const struct error *err)
{
    const struct mapping *mapping = binding->mapping;
    size_t length = strlen(err->message);
    for (size_t i = 0; i < mapping->column_count; i++) {
        const char *name = mapping->columns[i].target->name;
        size_t start = length - strlen(name);
        if (length > strlen(name) && err->message[start - 1] == '.' &&
            sqlite3_stricmp(err->message + start, name) == 0) {
            return &mapping->columns[i];
        }
    }
    return strchr(err->message, '.') == NULL ? binding->rowid : NULL;
}

bool sqlite_explain_write(const struct row_binding *binding, const struct value *row, struct error *err)
{
    bool about_a_value = err->cause == CAUSE_NOT_NULL || err->cause == CAUSE_INVALID_VALUE;
    const struct mapped_column *column = about_a_value && row != NULL ? blamed_column(binding, err) : NULL;
    if (column != NULL) {
        struct error cause = *err;
        return mapping_reject_value(
            binding->mapping, column, row,
            column == binding->rowid ? "an INTEGER PRIMARY KEY holds only integers" : cause.message, err);
    }
    if (err->kind == ERROR_CONSTRAINT) {
        err->kind = ERROR_STOP;
        error_hint(
            err,
            "the source's rows violate this constraint of the target table: drop the constraint, or correct the rows");
    }
    return error_wrap(err, "writing to target table %s", binding->mapping->target->name);
}
