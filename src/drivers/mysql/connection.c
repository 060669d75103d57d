#include "drivers/mysql/connection.h"

#include <errmsg.h>
#include <mysqld_error.h>
#include <strings.h>
#include <sys/socket.h>

#include "base/task.h"
#include "db/sqlstate.h"
#include "drivers/mysql/grants.h"
#include "drivers/mysql/liveness.h"
#include "drivers/mysql/role.h"

enum {
    BINARY_CHARSET = 63,
    MYSQL_COMMIT_HOOK_FAILED = 3100,
    MYSQL_CHECK_VIOLATED = 3819,
    MYSQL_SCHEMA_READ_ONLY = 3989
};

/*
 * MySQL's own SQLSTATEs are coarse, so these errors get PostgreSQL's. Other errors get the cause of their SQLSTATE's
 * class.
 */
static const struct {
    unsigned number;
    enum error_kind kind;
    enum error_cause cause;
    const char *sqlstate;
} failures[] = {
    {ER_DUP_ENTRY, ERROR_CONSTRAINT, CAUSE_DUPLICATE_KEY, "23505"},
    {MYSQL_CHECK_VIOLATED, ERROR_CONSTRAINT, CAUSE_OTHER_CONSTRAINT, "23514"},
    {ER_TRUNCATED_WRONG_VALUE_FOR_FIELD, ERROR_STOP, CAUSE_INVALID_VALUE, "22007"},
    {ER_DUP_FIELDNAME, ERROR_STOP, CAUSE_DUPLICATE_COLUMN, "42701"},
    {ER_DUP_KEYNAME, ERROR_STOP, CAUSE_DEFINITION_CONFLICT, "42P07"},
    {ER_DBACCESS_DENIED_ERROR, ERROR_STOP, CAUSE_NO_PRIVILEGE, "42501"},
    {ER_TABLEACCESS_DENIED_ERROR, ERROR_STOP, CAUSE_NO_PRIVILEGE, "42501"},
    {ER_COLUMNACCESS_DENIED_ERROR, ERROR_STOP, CAUSE_NO_PRIVILEGE, "42501"},
    {ER_SPECIFIC_ACCESS_DENIED_ERROR, ERROR_STOP, CAUSE_NO_PRIVILEGE, "42501"},
    {ER_LOCK_WAIT_TIMEOUT, ERROR_RETRY, CAUSE_LOCK_TIMEOUT, "55P03"},
    {ER_LOCK_DEADLOCK, ERROR_RETRY, CAUSE_ROLLED_BACK, "40001"},
    {ER_TABLE_DEF_CHANGED, ERROR_RETRY, CAUSE_ROLLED_BACK, "40001"},
    {ER_DISK_FULL, ERROR_RETRY, CAUSE_OTHER, "53100"},
    {ER_RECORD_FILE_FULL, ERROR_RETRY, CAUSE_OTHER, "53100"},
    {ER_CON_COUNT_ERROR, ERROR_RETRY, CAUSE_OTHER, "53300"},
    {ER_TOO_MANY_USER_CONNECTIONS, ERROR_RETRY, CAUSE_OTHER, "53300"},
    {ER_USER_LIMIT_REACHED, ERROR_RETRY, CAUSE_OTHER, "53300"},
    {ER_READ_ONLY_MODE, ERROR_RETRY, CAUSE_READ_ONLY, READ_ONLY_CODE},
    {ER_INNODB_READ_ONLY, ERROR_RETRY, CAUSE_READ_ONLY, READ_ONLY_CODE},
    {ER_OPEN_AS_READONLY, ERROR_RETRY, CAUSE_READ_ONLY, READ_ONLY_CODE},
    {ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION, ERROR_RETRY, CAUSE_READ_ONLY, READ_ONLY_CODE},
    {MYSQL_SCHEMA_READ_ONLY, ERROR_RETRY, CAUSE_READ_ONLY, READ_ONLY_CODE},
    {MYSQL_COMMIT_HOOK_FAILED, ERROR_RETRY, CAUSE_READ_ONLY, READ_ONLY_CODE},
    {ER_SERVER_SHUTDOWN, ERROR_RETRY, CAUSE_OTHER, "57P01"},
    {ER_QUERY_INTERRUPTED, ERROR_RETRY, CAUSE_OTHER, "57014"},
    {ER_CONNECTION_KILLED, ERROR_RETRY, CAUSE_OTHER, "57P01"},
    {ER_MASTER_FATAL_ERROR_READING_BINLOG, ERROR_GAP, CAUSE_OTHER, "58P01"},
};

static const char *remedy(unsigned number, const struct error *err)
{
    if (err->cause == CAUSE_NO_PRIVILEGE) {
        return HINT_GRANT;
    }
    if (error_violates_constraint(err)) {
        return "the target has a constraint that the source's rows do not meet: drop or relax it, then run this again";
    }
    if (err->cause == CAUSE_INVALID_VALUE) {
        return "change the target column's type so that it holds the value, then run this again";
    }
    if (number == ER_TOO_BIG_ROWSIZE || number == ER_TOO_MANY_FIELDS ||
        (number == ER_CANT_CREATE_TABLE && strstr(err->message, "Too many columns") != NULL)) {
        return "take fewer columns with --columns; or, if it is a CD table, which is wider than its source, take the "
               "direct route";
    }
    if (number == ER_MUST_CHANGE_PASSWORD) {
        return NEW_PASSWORD_HINT;
    }
    return err->cause == CAUSE_READ_ONLY ? "give a server that can be written to" : "";
}

bool my_fail(struct db *db, struct error *err)
{
    struct my *my = my_of(db);
    unsigned number = mysql_errno(my->handle);
    const char *state = mysql_sqlstate(my->handle);
    bool lost = number == 0 || (number >= CR_MIN_ERROR && number <= CR_MAX_ERROR) ||
                (number >= CER_MIN_ERROR && number <= CER_MAX_ERROR) || text_starts_with(state, "08");
    if (lost) {
        my->must_close = true;
        my->is_lost = true;
        if (!task_check(err)) {
            return false;
        }
        liveness_note_loss();
        return error_set(err, ERROR_RETRY, "lost the connection to %s: %s", db->label,
                         my->is_silent ? "it has fallen silent" : mysql_error(my->handle));
    }
    error_set(err, text_starts_with(state, "23") ? ERROR_CONSTRAINT : ERROR_STOP, "%s", mysql_error(my->handle));
    enum error_cause cause = sqlstate_class_cause(state);
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        if (failures[i].number == number) {
            err->kind = failures[i].kind;
            cause = failures[i].cause;
            state = failures[i].sqlstate;
        }
    }
    if (number == ER_OPTION_PREVENTS_STATEMENT && strcasestr(err->message, "only option") != NULL) {
        err->kind = ERROR_RETRY;
        cause = CAUSE_READ_ONLY;
        state = READ_ONLY_CODE;
    }
    error_classify(err, cause, state);
    /* The address may lead to a new primary by now, which only a new connection would reach. */
    my->must_close |= err->cause == CAUSE_READ_ONLY;
    return error_hint(err, "%s", remedy(number, err));
}

const char *my_variable(const struct result *variables, const char *name)
{
    for (size_t i = 0; i < variables->row_count; i++) {
        if (strcasecmp(result_text(variables, i, 0), name) == 0) {
            return result_text(variables, i, 1);
        }
    }
    return NULL;
}

bool my_sum_status(struct db *db, const char *names, int64_t *sum, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result counters;
    bool ok = db_query(db, &arena, &counters, err, "SHOW GLOBAL STATUS WHERE Variable_name IN (%R)", names);
    *sum = 0;
    for (size_t i = 0; ok && i < counters.row_count; i++) {
        *sum += strtoll(result_text(&counters, i, 1), NULL, 10);
    }
    return ok;
}

bool my_is_reusable(struct db *db)
{
    const struct my *my = my_of(db);
    struct pollfd input = {.fd = mysql_get_socket(my->handle), .events = POLLIN};
    return !my->must_close && !my->in_transaction && !my->must_roll_back && !liveness_is_suspect(my) && input.fd >= 0 &&
           !mysql_more_results(my->handle) && poll(&input, 1, 0) == 0;
}

/* The server refuses an empty statement, also between two semicolons. */
static size_t trimmed_length(const char *sql, size_t length)
{
    while (length > 0 && (sql[length - 1] == ';' || sql[length - 1] == '\n')) {
        length--;
    }
    return length;
}

bool my_send(struct db *db, const char *sql, size_t length, struct error *err)
{
    struct my *my = my_of(db);
    SCOPED(buffer_free) struct buffer joined = {0};
    /* A reader has given up a packet's queries halfway, and the server may be waiting to send the rest. */
    if (mysql_more_results(my->handle) && !my->is_lost) {
        (void)shutdown(mysql_get_socket(my->handle), SHUT_RDWR);
        my->must_close = true;
        return error_set(err, ERROR_RETRY, "an unfinished read has ended the connection to %s", db->label);
    }
    if (!role_guard(db, cursor_over(sql, length), err)) {
        return false;
    }
    if (my->pending_begin != NULL || my->must_roll_back) {
        buffer_add_text(&joined, my->must_roll_back ? "ROLLBACK;" : "");
        buffer_add_text(&joined, my->pending_begin != NULL ? my->pending_begin : "");
        buffer_add(&joined, sql, length);
        sql = joined.bytes;
        length = joined.length;
    }
    bool ok = task_check(err);
    if (ok && length + 2 > db->largest_statement) {
        error_set(err, ERROR_STOP, "a row needs a statement of %s, which is more than max_allowed_packet at %s",
                  text_of_size((int64_t)length).text, db->label);
        ok = error_hint(err, "run SET GLOBAL max_allowed_packet = 1073741824 there");
    }
    if (ok) {
        my->pending_begin = NULL;
        my->must_roll_back = false;
    }
    return ok && (mysql_real_query(my->handle, sql, trimmed_length(sql, length)) == 0 || my_fail(db, err));
}

static struct value plain_value(const MYSQL_FIELD *field, const char *text, size_t length, struct arena *arena)
{
    int64_t integer = 0;
    if (text == NULL) {
        return NULL_VALUE;
    }
    bool is_time = field->type == MYSQL_TYPE_DATETIME || field->type == MYSQL_TYPE_TIMESTAMP;
    if (IS_NUM(field->type) && !is_time && text_parse_integer(text, length, &integer)) {
        return value_integer(integer);
    }
    bool is_bytes = field->charsetnr == BINARY_CHARSET && !is_time && !IS_NUM(field->type);
    return value_bytes(is_bytes ? VALUE_BLOB : VALUE_TEXT, arena_copy(arena, text, length), length);
}

static void copy_result(MYSQL_RES *from, struct arena *arena, struct result *result)
{
    *result = (struct result){.row_count = mysql_num_rows(from), .column_count = mysql_num_fields(from)};
    result->values = ARENA_NEW(arena, struct value, result->row_count * result->column_count);
    struct value *value = result->values;
    for (MYSQL_ROW row; (row = mysql_fetch_row(from)) != NULL;) {
        const unsigned long *lengths = mysql_fetch_lengths(from);
        for (size_t i = 0; i < result->column_count; i++) {
            *value++ = plain_value(&mysql_fetch_fields(from)[i], row[i], lengths[i], arena);
        }
    }
}

bool my_take_result(struct db *db, struct arena *arena, struct result *result, struct error *err)
{
    struct my *my = my_of(db);
    MYSQL_RES *rows = mysql_store_result(my->handle);
    if (rows == NULL && mysql_field_count(my->handle) > 0) {
        return my_fail(db, err);
    }
    if (result != NULL) {
        *result = (struct result){0};
    }
    if (result != NULL && rows != NULL) {
        copy_result(rows, arena, result);
    }
    mysql_free_result(rows);
    const char *summary = mysql_info(my->handle);
    const char *duplicates = summary != NULL ? strstr(summary, "Duplicates: ") : NULL;
    my->last.duplicates = duplicates != NULL ? strtoll(duplicates + strlen("Duplicates: "), NULL, 10) : 0;
    my->last.affected = (int64_t)mysql_affected_rows(my->handle);
    my->last.warnings = mysql_warning_count(my->handle);
    return true;
}

bool my_next_result(struct db *db, bool *has_more, struct error *err)
{
    int status = mysql_next_result(my_of(db)->handle);
    *has_more = status == 0;
    return status <= 0 || my_fail(db, err);
}

static bool collect(struct db *db, struct arena *arena, struct result *result, struct error *err)
{
    bool ok = true;
    for (bool has_more = true; ok && has_more;) {
        ok = my_take_result(db, arena, result, err) && my_next_result(db, &has_more, err);
    }
    return ok;
}

bool my_run(struct db *db, struct sql *sql, struct error *err)
{
    bool ok = my_send(db, sql->text.bytes, sql->text.length, err) && collect(db, NULL, NULL, err);
    buffer_clear(&sql->text);
    return ok;
}

/* Only some features need these privileges, so `check` does not ask for them. */
static const char *further_privilege(const char *sql)
{
    return text_starts_with(sql, "ALTER TABLE ")              ? "ALTER"
           : text_starts_with(sql, "CREATE TEMPORARY TABLE ") ? "CREATE TEMPORARY TABLES"
                                                              : NULL;
}

bool my_execute(struct db *db, const char *sql, struct arena *arena, struct result *result, struct error *err)
{
    if (sql[0] == '\0' || (my_send(db, sql, strlen(sql), err) && collect(db, arena, result, err))) {
        return true;
    }
    const char *privilege = further_privilege(sql);
    return privilege != NULL && grants_advise(db, privilege, err);
}

bool my_query_together(struct db *db, const char *sql, struct arena *arena, struct result *results, size_t count,
                       struct error *err)
{
    bool ok = my_send(db, sql, strlen(sql), err);
    size_t answered = 0;
    for (bool has_more = true; ok && has_more;) {
        struct result rows = {0};
        ok = my_take_result(db, arena, &rows, err) && my_next_result(db, &has_more, err);
        if (rows.column_count > 0 && answered < count) {
            results[answered++] = rows;
        }
    }
    return ok;
}

bool my_begin(struct db *db, enum db_transaction kind, struct error *err)
{
    (void)err;
    my_rollback(db);
    my_of(db)->in_transaction = true;
    my_of(db)->only_reads = kind == DB_READ;
    my_of(db)->pending_begin = kind == DB_READ ? "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;"
                                                 "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY;"
                                               : "BEGIN;";
    return true;
}

/* LOCK TABLES would end a transaction that BEGIN had started. */
bool my_lock_tables(struct db *db, const char *tables, struct error *err)
{
    struct my *my = my_of(db);
    my->pending_begin = NULL;
    my->must_close = my->locks_tables = true;
    return db_run(db, err, "SET autocommit = 0, lock_wait_timeout = 1; LOCK TABLES %R", tables) ||
           grants_advise(db, "LOCK TABLES", err);
}

static bool unlock_tables(struct db *db, struct error *err)
{
    struct my *my = my_of(db);
    my->locks_tables =
        my->locks_tables && !db_run(db, err, "UNLOCK TABLES; SET autocommit = 1, lock_wait_timeout = DEFAULT");
    return !my->locks_tables;
}

static bool has_committed(struct db *db)
{
    const struct my *my = my_of(db);
    return my->only_reads && my->pending_begin == NULL && !my->is_lost &&
           !(my->handle->server_status & SERVER_STATUS_IN_TRANS);
}

bool my_commit(struct db *db, const char *last_sql, struct error *err)
{
    SCOPED(sql_free) struct sql sql = {.db = db};
    buffer_add(&sql.text, last_sql, trimmed_length(last_sql, strlen(last_sql)));
    sql_add(&sql, "%RCOMMIT", sql.text.length > 0 ? ";" : "");
    bool ok = (last_sql[0] == '\0' && has_committed(db)) || my_run(db, &sql, err);
    my_of(db)->in_transaction = !ok;
    return ok && unlock_tables(db, err);
}

/* A cancelled task cannot send the ROLLBACK, which then precedes the next statement: a later BEGIN would commit. */
void my_rollback(struct db *db)
{
    struct my *my = my_of(db);
    struct error ignored;
    my->must_roll_back |= my->in_transaction && my->pending_begin == NULL;
    my->in_transaction = false;
    my->pending_begin = NULL;
    if (my->must_roll_back) {
        (void)!db_run(db, &ignored, "DO 0");
    }
    (void)!unlock_tables(db, &ignored);
}
