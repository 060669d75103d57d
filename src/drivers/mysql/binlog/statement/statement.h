/*
 * Classifies a logged statement, and finds the tables that it names. Even in row format, DDL and the ends of
 * transactions are logged as text.
 */
#pragma once

#include "drivers/mysql/binlog/statement/query_event.h"
#include "drivers/mysql/tokens.h"

enum statement_kind {
    STATEMENT_HARMLESS, /* changes no table's rows, columns or key */
    STATEMENT_BEGIN,
    STATEMENT_COMMIT,
    STATEMENT_ROLLBACK,
    STATEMENT_SAVEPOINT,
    STATEMENT_ROLLBACK_TO,
    STATEMENT_XA_COMMIT,
    STATEMENT_XA_ROLLBACK,
    STATEMENT_CREATE, /* the named table may be new, and a parent that was missing */
    STATEMENT_TRUNCATE,
    STATEMENT_WIDEN,   /* only adds columns to the named table */
    STATEMENT_ALTER,   /* may change the named tables in any way */
    STATEMENT_REPLACE, /* like STATEMENT_ALTER, and may also change their foreign keys */
    STATEMENT_DROP_DATABASE,
    STATEMENT_UNKNOWN, /* may write to any table that it can reach */
};

struct table_name {
    const char *database; /* NULL for the statement's default one */
    const char *name;
};

struct statement {
    enum statement_kind kind;
    const char *argument; /* the savepoint, the XA transaction or the database */
    struct table_name *tables;
    size_t table_count;
    bool removes; /* may remove a trigger, a view or a routine */
    bool drops;
    bool renames;          /* the tables come in pairs, of an old name and a new one */
    struct cursor clauses; /* of an ALTER TABLE; otherwise `at` is NULL */
    bool repartitions;     /* an ALTER TABLE that may change the table's partitions */
    bool ignores_errors;   /* ALTER IGNORE drops or adjusts the rows that do not fit */
};

/* One interpretation of a query event: converted from the client's character set, or taken as UTF-8. */
struct logged_statement {
    const struct query_event *query;
    struct cursor text; /* normalized */
    struct statement statement;
    uint64_t place; /* where the event starts */
    bool is_mariadb;
    bool is_sure; /* the statement ran completely, on the tables that it seems to name */
};

/* Is shown each statement that names a table, before its effect is recorded. */
struct statement_observer {
    bool (*take)(struct statement_observer *observer, const struct logged_statement *logged, struct error *err);
};

/* Whether the statement may change the names, columns, keys or partitions of its tables. */
static inline bool statement_may_redefine(const struct statement *statement)
{
    return statement->kind == STATEMENT_CREATE || statement->kind >= STATEMENT_WIDEN || statement->repartitions;
}

/* The text must come from query_event_normalize. */
struct statement statement_read(struct cursor text, struct arena *arena);
/* Whether the clause of an ALTER TABLE is known to leave rows, columns and the primary key alone. */
bool statement_is_harmless_clause(struct cursor clause);
bool statement_is_harmless_option(struct token word);
/* Skips IF EXISTS or IF NOT EXISTS, and returns whether it was there. */
bool statement_skip_if_exists(struct cursor *in);
