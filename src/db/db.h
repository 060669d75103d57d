/* A connection to a database of any engine. One thread at a time uses it. */
#pragma once

#include "db/control_schema.h"
#include "db/driver.h"
#include "db/sql/sql.h"

/* The first member of each driver's own connection struct. db_open fills it. */
struct db {
    const struct driver *driver;
    struct arena arena;
    const char *url;      /* as given, password and all: for opening more connections, never for showing or storing */
    const char *label;    /* the URL without secrets, and a file by its absolute path */
    const char *location; /* where the SQL runs: the label, unless the driver keeps this part elsewhere */
    /* If the database is still to be created: the statements with which the engine's client creates it as we would. */
    const char *creation;
    const char *control_schema;
    enum db_part part;
    enum name_case name_case; /* of the names of tables; the driver may differ from its dialect */
    /* Equal for two open connections exactly when they reach the same database and part. Set by the driver. */
    const char *fingerprint;
    size_t lock_budget;       /* how many of the server's shared locks one transaction may take; 0 for no limit */
    size_t largest_statement; /* in bytes, with all that is sent together with it; 0 for no limit */
    int64_t opened_at;        /* by the steady clock */
    /* While a command plans or an attempt starts, what the connection has found is cached until it takes a lock. */
    bool remembers;
    struct buffer found_tables; /* the names of control tables, each on a line of its own */
    const char *found_identity; /* or NULL */
    const char *origin_set_id;  /* the set whose Apply marks its writes here with set_origin; or NULL */
};

/* Called once, by main.c. */
void db_register_drivers(const struct driver *const *list, size_t count);
MUST_CHECK bool db_find_driver(const char *url, const struct driver **found, struct error *err);
/* Checks a URL's form without connecting, and returns its label. */
MUST_CHECK bool db_parse_url(const char *url, struct arena *arena, const char **label, struct error *err);

MUST_CHECK bool db_open(const char *url, const char *control_schema, enum db_part part, enum db_access access,
                        struct db **db, struct error *err);
/* These fail unless the driver has the role. db_open checks for the other roles. */
MUST_CHECK bool db_require_source(const struct db *db, struct error *err);
MUST_CHECK bool db_require_constraints(const struct db *db, struct error *err);
/* Another connection to the same database. */
MUST_CHECK bool db_open_again(const struct db *db, enum db_part part, struct db **again, struct error *err);
/* Rolls back and releases all locks. NULL is allowed. */
void db_close(struct db *db);
/* For SCOPED. */
static inline void db_close_at(struct db **db)
{
    db_close(*db);
}

/* db_close keeps reusable connections in a pool. This closes them. */
void db_close_pool(void);
/* Fails and closes *other if db's URL has led to another server this time. No older connection is then reused. */
MUST_CHECK bool db_require_same_server(const struct db *db, struct db **other, struct error *err);

/* Also forgets what was found. */
static inline void db_remember(struct db *db, bool remembers)
{
    db->remembers = remembers;
    buffer_clear(&db->found_tables);
    db->found_identity = NULL;
}

/* Gives `db` the `remembers` of `first`, and its cached findings if both reach the same tables. */
void db_remember_like(struct db *db, struct db *first);
MUST_CHECK bool db_has_control_table(struct db *db, const char *name, bool *found, struct error *err);
/* Like db_has_control_table, but a table that was missing when caching began may still count as missing. */
MUST_CHECK bool db_had_control_table(struct db *db, const char *name, bool *found, struct error *err);

/* Whether the driver keeps this part away from the database's own tables. */
static inline bool db_is_apart(const struct db *db)
{
    return strcmp(db->location, db->label) != 0;
}

static inline bool db_same(const struct db *a, const struct db *b)
{
    return strcmp(a->fingerprint, b->fingerprint) == 0;
}

/* The type of a column of one of our own tables. */
const char *db_control_type(const struct db *db, enum column_kind kind, bool is_short);

/* The type that CAST takes for the kind. */
static inline const char *db_cast_type(const struct db *db, enum column_kind kind)
{
    const struct dialect *dialect = &db->driver->dialect;
    return dialect->cast_types[kind] != NULL ? dialect->cast_types[kind] : dialect->types[kind];
}

/* Whether a column can be declared without a type, and then stores any value as it is. */
static inline bool db_is_loosely_typed(const struct db *db)
{
    return db->driver->dialect.types[KIND_ANY][0] == '\0';
}

/* Converts a value of this database, in any encoding but binary, to the model's. The result may borrow from it. */
static inline struct value db_model_value(const struct db *db, enum encoding encoding, const struct column *column,
                                          const struct value *value, struct arena *arena)
{
    return encoding == ENCODING_MODEL || value->tag != VALUE_TEXT
               ? *value
               : db->driver->source->to_model(column, value->bytes, value->length, arena);
}

/* Text in a result is terminated by a NUL. Booleans and sums of integers are integers, and times are text. */
struct result {
    struct value *values;
    size_t row_count;
    size_t column_count;
};

static inline const struct value *result_value(const struct result *result, size_t row, size_t column)
{
    return &result->values[row * result->column_count + column];
}

/* NULL unless the value is text. */
const char *result_text(const struct result *result, size_t row, size_t column);
/* 0 unless the value is an integer. */
int64_t result_integer(const struct result *result, size_t row, size_t column);
/* The first value of the first row, or 0. */
int64_t result_number(const struct result *result);
/* False unless the value is a number, or the text of one. */
bool result_real(const struct result *result, size_t row, size_t column, double *number);
struct sequence result_sequence(const struct result *result, size_t row, size_t column);

/* These take the formats of the SQL builder, and may run several statements. The result is the last statement's. */
MUST_CHECK bool db_query_template(struct db *db, struct arena *arena, struct result *result, struct error *err,
                                  const char *format, ...);
/* The first value of the first row, or 0. */
MUST_CHECK bool db_number_template(struct db *db, int64_t *number, struct error *err, const char *format, ...);
/* Whether db_number would give anything but 0. */
MUST_CHECK bool db_flag_template(struct db *db, bool *flag, struct error *err, const char *format, ...);
#define db_flag(db, flag, err, ...) db_flag_template((db), (flag), (err), "" __VA_ARGS__)
#define db_query(db, arena, result, err, ...) db_query_template((db), (arena), (result), (err), "" __VA_ARGS__)
#define db_number(db, number, err, ...) db_number_template((db), (number), (err), "" __VA_ARGS__)
#define db_run(db, err, ...) db_query_template((db), NULL, NULL, (err), "" __VA_ARGS__)

MUST_CHECK bool db_begin(struct db *db, enum db_transaction kind, struct error *err);
/* Commits if ok, and otherwise rolls back and keeps the error. */
MUST_CHECK bool db_end(struct db *db, bool ok, struct error *err);
/* The same, with statements that travel with the commit. */
MUST_CHECK bool db_end_with(struct db *db, bool ok, const char *last_sql, struct error *err);

/* Turns CAUSE_OUT_OF_LOCKS into ERROR_STOP if a transaction that cannot shrink is over the budget. Always false. */
bool db_stop_if_out_of_locks(const struct db *db, size_t locks, size_t tables, struct error *err);

/* Takes a lock until the connection closes. The timeout covers a killed holder whose server has not yet noticed. */
MUST_CHECK bool db_lock(struct db *db, const char *name, int64_t timeout, bool *taken, struct error *err);
/* Waits until no other connection holds the lock. */
MUST_CHECK bool db_await_release(struct db *db, const char *name, int64_t timeout, bool *released, struct error *err);
/*
 * For a source. An unattended run must not write during a switchover, and retries until that is over. A run with `once`
 * may drain a primary that was made read-only, and stops at a replica.
 */
MUST_CHECK bool db_require_primary(struct db *db, bool once, struct error *err);
MUST_CHECK bool db_describe(struct db *db, struct arena *arena, struct schema *schema, struct error *err);
/* A literal of the source column's initial value, for the column `as` of `db`. NULL if that cannot hold it. */
const char *db_initial_literal(const struct db *db, const struct db *source_db, const struct column *source,
                               const struct column *as, struct arena *arena);
/* Describes the tables as sources, whose columns keep their identities through DDL. */
MUST_CHECK bool db_describe_source(struct db *db, bool may_write, struct arena *arena, struct schema *schema,
                                   struct error *err);
/* Fails with ERROR_RESTART if a table's columns have changed since it was described. */
MUST_CHECK bool db_check_source_tables(struct db *db, const struct source_table *source_tables, size_t count,
                                       struct error *err);
MUST_CHECK bool db_has_rows(struct db *db, const struct table *table, bool *has_rows, struct error *err);
/* A table's name for messages. */
const char *db_table_label(const struct db *db, const char *schema, const char *name, struct arena *arena);
