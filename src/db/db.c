#include "db/db.h"

#include <ctype.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/task.h"

static const struct driver *const *drivers;
static size_t driver_count;

static struct db *pool[16];
static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int64_t last_server_change; /* when a URL last led to another server, by the steady clock */

void db_register_drivers(const struct driver *const *list, size_t count)
{
    drivers = list;
    driver_count = count;
}

/* Whether this is a URL, perhaps a mistyped one, and so must not be taken for a file's path. */
static bool looks_like_url(const char *url, const char *scheme)
{
    const char *rest = url + strlen(scheme);
    bool named_like_a_server = text_starts_with(scheme, "postgres") || text_resembles(scheme, "postgresql") ||
                               text_equal(scheme, "mysql") || text_equal(scheme, "mariadb");
    bool is_list_of_settings = strstr(url, "dbname=") != NULL || strstr(url, "password=") != NULL ||
                               text_starts_with(url, "host=") || text_starts_with(url, "service=") ||
                               strstr(url, " host=") != NULL;
    return strstr(url, "://") != NULL || (rest != url && text_starts_with(rest, ":/")) ||
           (named_like_a_server && (*rest == ':' || text_starts_with(rest, "//"))) || is_list_of_settings;
}

bool db_find_driver(const char *url, const struct driver **found, struct error *err)
{
    char scheme[24] = "";
    for (size_t i = 0; i + 1 < sizeof scheme && isalnum((unsigned char)url[i]); i++) {
        scheme[i] = url[i];
    }
    const struct driver *for_paths = NULL;
    for (size_t i = 0; i < driver_count; i++) {
        for (const char *const *prefix = drivers[i]->prefixes; *prefix != NULL; prefix++) {
            if (text_starts_with(url, *prefix)) {
                *found = drivers[i];
                return true;
            }
        }
        for_paths = drivers[i]->takes_paths ? drivers[i] : for_paths;
    }
    if (for_paths != NULL && url[0] != '\0' && !looks_like_url(url, scheme)) {
        *found = for_paths;
        return true;
    }
    SCOPED(buffer_free) struct buffer forms = {0};
    for (size_t i = 0; i < driver_count; i++) {
        buffer_add_format(&forms, "%s%s", i > 0 ? " or " : "", drivers[i]->url_form);
    }
    /* Only the scheme is echoed, since the rest may hold a password. */
    error_set(err, ERROR_USAGE, "\"%s%s\" is not a database URL that this program knows", scheme,
              url[0] != '\0' ? "..." : "");
    error_hint(err, "write %s", buffer_text(&forms));
    return false;
}

bool db_parse_url(const char *url, struct arena *arena, const char **label, struct error *err)
{
    const struct driver *driver = NULL;
    return db_find_driver(url, &driver, err) && driver->parse_url(url, arena, label, err);
}

static void destroy(struct db *db)
{
    if (db != NULL) {
        db->driver->close(db);
        buffer_free(&db->found_tables);
        arena_free(&db->arena);
        free(db);
    }
}

/* A NULL url matches any. */
static struct db *take_pooled(const char *url, const char *control_schema)
{
    struct db *found = NULL;
    pthread_mutex_lock(&pool_lock);
    for (size_t i = 0; found == NULL && i < COUNT_OF(pool); i++) {
        if (pool[i] != NULL &&
            (url == NULL || (text_equal(pool[i]->url, url) && text_equal(pool[i]->control_schema, control_schema)))) {
            found = pool[i];
            pool[i] = NULL;
        }
    }
    pthread_mutex_unlock(&pool_lock);
    return found;
}

void db_close_pool(void)
{
    for (struct db *pooled; (pooled = take_pooled(NULL, NULL)) != NULL;) {
        destroy(pooled);
    }
}

static bool check_roles(const struct db *db, enum db_access access, struct error *err)
{
    const struct driver *driver = db->driver;
    if (driver->sql == NULL || driver->locks == NULL || driver->introspection == NULL || driver->storage == NULL) {
        error_set(err, ERROR_USAGE, "%s is not a database, so it cannot hold control tables", db->label);
        return error_hint(err, "give a database as the source and as the control server");
    }
    if (db->part == DB_DATA && access == DB_DEFERRED && driver->target == NULL) {
        error_set(err, ERROR_USAGE, "%s is a %s, which can only be a source", db->label, driver->name);
        return error_hint(err, "give a database as the target and as the control server");
    }
    return true;
}

bool db_require_source(const struct db *db, struct error *err)
{
    if (db->driver->source == NULL) {
        error_set(err, ERROR_USAGE, "%s cannot be a source: the %s driver cannot capture changes", db->label,
                  db->driver->name);
        return error_hint(err, "check the order of the arguments: the source comes first");
    }
    return true;
}

bool db_require_constraints(const struct db *db, struct error *err)
{
    return db->driver->constraints != NULL ||
           error_set(err, ERROR_USAGE, "the %s driver cannot read or add the constraints of %s", db->driver->name,
                     db->label);
}

bool db_open(const char *url, const char *control_schema, enum db_part part, enum db_access access, struct db **db,
             struct error *err)
{
    const struct driver *driver = NULL;
    if (!db_find_driver(url, &driver, err)) {
        return false;
    }
    struct db *opened = take_pooled(url, control_schema);
    if (opened != NULL && opened->opened_at > last_server_change && driver->is_reusable(opened)) {
        opened->part = part;
        *db = opened;
        return true;
    }
    destroy(opened);
    opened = memory_zeroed(driver->connection_size);
    opened->driver = driver;
    opened->opened_at = clock_steady();
    opened->url = arena_text(&opened->arena, url);
    opened->control_schema = arena_text(&opened->arena, control_schema);
    opened->part = part;
    opened->name_case = driver->dialect.ignores_case ? CASE_FOLDS_ASCII : CASE_MATTERS;
    if (!driver->parse_url(url, &opened->arena, &opened->label, err) || !check_roles(opened, access, err) ||
        !driver->open(opened, access, err)) {
        destroy(opened);
        return false;
    }
    opened->location = opened->location != NULL ? opened->location : opened->label;
    *db = opened;
    return true;
}

bool db_require_same_server(const struct db *db, struct db **other, struct error *err)
{
    if (db->driver->is_reusable == NULL || text_equal(db->fingerprint, (*other)->fingerprint)) {
        return true;
    }
    last_server_change = clock_steady();
    destroy(*other);
    *other = NULL;
    error_set(err, ERROR_RETRY, "%s now leads to another server, or to one that has restarted", db->label);
    return error_hint(err, "run this again; if it recurs, give an address that leads to one server only");
}

bool db_open_again(const struct db *db, enum db_part part, struct db **again, struct error *err)
{
    return db_open(db->url, db->control_schema, part, DB_EXISTING, again, err) &&
           db_require_same_server(db, again, err);
}

void db_close(struct db *db)
{
    if (db != NULL && db->driver->is_reusable != NULL && db->driver->is_reusable(db)) {
        db_remember(db, false);
        pthread_mutex_lock(&pool_lock);
        for (size_t i = 0; db != NULL && i < COUNT_OF(pool); i++) {
            struct db *older = pool[i];
            pool[i] = db;
            db = older;
        }
        pthread_mutex_unlock(&pool_lock);
    }
    destroy(db);
}

void db_remember_like(struct db *db, struct db *first)
{
    db_remember(db, first->remembers);
    if (db_same(db, first) && text_equal(db->control_schema, first->control_schema)) {
        buffer_add(&db->found_tables, buffer_text(&first->found_tables), first->found_tables.length);
        db->found_identity = arena_text(&db->arena, first->found_identity);
    }
}

static bool list_control_tables(struct db *db, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result names;
    if (!db_query(db, &arena, &names, err, "%R", db->driver->introspection->control_tables_sql(db, &arena))) {
        return false;
    }
    buffer_clear(&db->found_tables);
    buffer_add_byte(&db->found_tables, '\n');
    for (size_t i = 0; i < names.row_count; i++) {
        buffer_add_format(&db->found_tables, "%s\n", result_text(&names, i, 0));
    }
    return true;
}

static const char *listing_of(const struct db *db, const char *name, struct arena *arena)
{
    return arena_format(arena, "\n%s\n", control_schema_table(db, name, arena));
}

static bool was_listed(struct db *db, const char *name)
{
    SCOPED(arena_free) struct arena arena = {0};
    return strstr(buffer_text(&db->found_tables), listing_of(db, name, &arena)) != NULL;
}

bool db_has_control_table(struct db *db, const char *name, bool *found, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    bool ok = true;
    *found = was_listed(db, name);
    if (!*found && db->remembers && db->driver->introspection->control_tables_sql != NULL) {
        ok = list_control_tables(db, err);
        *found = was_listed(db, name);
    } else if (!*found) {
        ok = db->driver->introspection->has_control_table(db, name, found, err);
        buffer_add_text(&db->found_tables, ok && *found && db->remembers ? listing_of(db, name, &arena) : "");
    }
    return ok;
}

bool db_had_control_table(struct db *db, const char *name, bool *found, struct error *err)
{
    *found = was_listed(db, name);
    return (db->found_tables.length > 0 && db->driver->introspection->control_tables_sql != NULL) ||
           db_has_control_table(db, name, found, err);
}

const char *db_control_type(const struct db *db, enum column_kind kind, bool is_short)
{
    const struct dialect *dialect = &db->driver->dialect;
    return is_short && dialect->short_types[kind] != NULL ? dialect->short_types[kind] : dialect->types[kind];
}

const char *result_text(const struct result *result, size_t row, size_t column)
{
    const struct value *value = result_value(result, row, column);
    return value->tag == VALUE_TEXT ? value->bytes : NULL;
}

int64_t result_integer(const struct result *result, size_t row, size_t column)
{
    const struct value *value = result_value(result, row, column);
    return value->tag == VALUE_INTEGER ? value->integer : 0;
}

int64_t result_number(const struct result *result)
{
    return result->row_count > 0 ? result_integer(result, 0, 0) : 0;
}

bool result_real(const struct result *result, size_t row, size_t column, double *number)
{
    const struct value *value = result_value(result, row, column);
    char *end = NULL;
    *number = value->tag == VALUE_REAL   ? value->real
              : value->tag == VALUE_TEXT ? strtod(value->bytes, &end)
                                         : (double)result_integer(result, row, column);
    return value->tag == VALUE_REAL || value->tag == VALUE_INTEGER ||
           (end != NULL && end != value->bytes && *end == '\0');
}

struct sequence result_sequence(const struct result *result, size_t row, size_t column)
{
    return sequence_from_value(result_value(result, row, column));
}

static bool execute(struct db *db, struct arena *arena, struct result *result, struct error *err, const char *format,
                    va_list arguments)
{
    SCOPED(sql_free) struct sql sql = {.db = db};
    sql_add_arguments(&sql, format, arguments);
    return db->driver->sql->execute(db, sql_text(&sql), arena, result, err);
}

bool db_query_template(struct db *db, struct arena *arena, struct result *result, struct error *err, const char *format,
                       ...)
{
    va_list arguments;
    va_start(arguments, format);
    bool ok = execute(db, arena, result, err, format, arguments);
    va_end(arguments);
    return ok;
}

static bool first_number(struct db *db, int64_t *number, struct error *err, const char *format, va_list arguments)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result result = {0};
    bool ok = execute(db, &arena, &result, err, format, arguments);
    *number = ok ? result_number(&result) : 0;
    return ok;
}

bool db_number_template(struct db *db, int64_t *number, struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    bool ok = first_number(db, number, err, format, arguments);
    va_end(arguments);
    return ok;
}

bool db_flag_template(struct db *db, bool *flag, struct error *err, const char *format, ...)
{
    int64_t number = 0;
    va_list arguments;
    va_start(arguments, format);
    bool ok = first_number(db, &number, err, format, arguments);
    va_end(arguments);
    *flag = number != 0;
    return ok;
}

bool db_begin(struct db *db, enum db_transaction kind, struct error *err)
{
    return db->driver->sql->begin(db, kind, err);
}

bool db_end(struct db *db, bool ok, struct error *err)
{
    return db_end_with(db, ok, "", err);
}

bool db_end_with(struct db *db, bool ok, const char *last_sql, struct error *err)
{
    if (ok && db->driver->sql->commit(db, last_sql, err)) {
        return true;
    }
    db->driver->sql->rollback(db);
    return false;
}

bool db_stop_if_out_of_locks(const struct db *db, size_t locks, size_t tables, struct error *err)
{
    if (err->cause == CAUSE_OUT_OF_LOCKS && locks > db->lock_budget) {
        err->kind = ERROR_STOP;
        return error_wrap(err,
                          "one transaction has to write to %zu table%s, and %s has no room for the %zu or so locks",
                          tables, text_plural((int64_t)tables), db->label, locks);
    }
    return false;
}

typedef bool lock_probe(struct db *db, const char *name, bool *answer, struct error *err);

/* Probes until the answer is the wanted one, or the timeout has passed. */
static bool poll_lock(lock_probe *probe, bool wanted, struct db *db, const char *name, int64_t timeout, bool *got,
                      struct error *err)
{
    int64_t deadline = clock_steady() + timeout;
    for (bool answer = false; probe(db, name, &answer, err);) {
        *got = answer == wanted;
        if (*got || clock_steady() >= deadline) {
            return true;
        }
        if (!task_sleep(20 * MILLISECOND, err)) {
            break;
        }
    }
    return false;
}

bool db_lock(struct db *db, const char *name, int64_t timeout, bool *taken, struct error *err)
{
    db_remember(db, db->remembers);
    return poll_lock(db->driver->locks->try_lock, true, db, name, timeout, taken, err);
}

bool db_await_release(struct db *db, const char *name, int64_t timeout, bool *released, struct error *err)
{
    return poll_lock(db->driver->locks->is_locked, false, db, name, timeout, released, err);
}

bool db_require_primary(struct db *db, bool once, struct error *err)
{
    const struct source_driver *source = db->driver->source;
    if (!db_require_source(db, err)) {
        return false;
    }
    if (source->require_primary == NULL || source->require_primary(db, once, err)) {
        return true;
    }
    err->kind = once && err->cause == CAUSE_READ_ONLY ? ERROR_STOP : err->kind;
    return false;
}

bool db_check_source_tables(struct db *db, const struct source_table *source_tables, size_t count, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct schema schema;
    bool ok = db_describe(db, &arena, &schema, err);
    for (const struct source_table *source_table = source_tables; ok && source_table < source_tables + count;
         source_table++) {
        const struct table *table = schema_find(&schema, source_table->table->schema, source_table->table->name);
        ok = table == NULL ||
             text_equal(table_signature(table, &arena), table_signature(source_table->table, &arena)) ||
             error_set(err, ERROR_RESTART, "the columns of table %s have changed", table->label);
    }
    return ok;
}

bool db_has_rows(struct db *db, const struct table *table, bool *has_rows, struct error *err)
{
    return db_flag(db, has_rows, err, "SELECT 1 FROM %T LIMIT 1", table) ||
           error_wrap(err, "checking table %s of %s for rows", table->label, db->label);
}

const char *db_table_label(const struct db *db, const char *schema, const char *name, struct arena *arena)
{
    return text_equal(schema, db->driver->dialect.default_schema) ? name : arena_format(arena, "%s.%s", schema, name);
}

const char *db_initial_literal(const struct db *db, const struct db *source_db, const struct column *source,
                               const struct column *as, struct arena *arena)
{
    enum encoding encoding = source_db->driver->dialect.own_encoding;
    if (db->driver == source_db->driver && encoding == ENCODING_ENGINE_TEXT) {
        return sql_format(db, arena, "%S", arena_copy(arena, source->initial.bytes, source->initial.length));
    }
    struct value value = db_model_value(source_db, encoding, source, &source->initial, arena);
    struct sql literal = {.db = db};
    if (source != as &&
        db->driver->target->validate_value(&value, &(struct mapped_column){.source = source, .target = as}) != NULL) {
        return NULL;
    }
    /* SQLite's literal for text of any bytes calls a function that only our own connections have. */
    if (db->driver->dialect.types_are_hints && value.tag == VALUE_TEXT &&
        memchr(value.bytes, 0, value.length) == NULL) {
        return sql_format(db, arena, "%S", arena_copy(arena, value.bytes, value.length));
    }
    /* SQLite reads a default of 5.0 as an integer in a column without affinity. */
    if (db->driver->dialect.types_are_hints && value.tag == VALUE_REAL) {
        db->driver->target->add_value(&literal, &value, as);
        return sql_format(db, arena, "(CAST(%R AS REAL))", sql_finish(&literal, arena));
    }
    if (value.tag == VALUE_BLOB && as->kind == KIND_BLOB) {
        sql_add_blob(&literal, value.bytes, value.length);
    } else {
        db->driver->target->add_value(&literal, &value, as);
    }
    return sql_finish(&literal, arena);
}

bool db_describe_source(struct db *db, bool may_write, struct arena *arena, struct schema *schema, struct error *err)
{
    const struct source_driver *source = db->driver->source;
    return db_describe(db, arena, schema, err) && (source == NULL || source->identify_columns == NULL ||
                                                   source->identify_columns(db, schema, may_write, arena, err) ||
                                                   error_wrap(err, "tracing the schema changes of %s", db->label));
}

bool db_describe(struct db *db, struct arena *arena, struct schema *schema, struct error *err)
{
    *schema = (struct schema){.name_case = db->name_case};
    if (!db->driver->introspection->describe(db, arena, schema, err)) {
        return error_wrap(err, "reading the tables of %s", db->label);
    }
    schema->index = name_index_make(schema->name_case, schema->count, arena);
    for (size_t i = 0; i < schema->count; i++) {
        struct table *table = &schema->tables[i];
        name_index_add(&schema->index, table->schema, table->name);
        table->label = db_table_label(db, table->schema, table->name, arena);
    }
    return true;
}
