#include "drivers/mysql/statement.h"

#include <strings.h>

#include "drivers/mysql/tokens.h"

static struct token peek(struct cursor in)
{
    return token_next(&in);
}

static struct statement of_kind(enum statement_kind kind)
{
    return (struct statement){.kind = kind};
}

static void skip_if_exists(struct cursor *in)
{
    if (token_skip(in, "IF")) {
        (void)token_skip(in, "NOT");
        (void)token_skip(in, "EXISTS");
    }
}

static void take_table(struct cursor *in, struct statement *statement, struct arena *arena)
{
    skip_if_exists(in);
    struct table_name table = {.name = token_name(token_next(in), arena)};
    if (token_skip(in, ".")) {
        table = (struct table_name){table.name, token_name(token_next(in), arena)};
    }
    *ARENA_PUSH(arena, statement->tables, statement->table_count) = table;
}

/* Takes the first table, and each that follows a comma or TO. */
static struct statement with_tables(enum statement_kind kind, struct cursor *in, struct arena *arena)
{
    struct statement statement = {.kind = kind};
    take_table(in, &statement, arena);
    for (struct token token; kind != STATEMENT_TRUNCATE && (token = token_next(in)).kind != TOKEN_END;) {
        if (TOKEN_IS_ANY(token, ",", "TO")) {
            take_table(in, &statement, arena);
        }
    }
    return statement;
}

static bool is_harmless_clause(struct cursor in)
{
    struct token verb = token_next(&in);
    struct token object = token_next(&in);
    if (token_is(verb, "ADD")) {
        return TOKEN_IS_ANY(object, "INDEX", "KEY", "UNIQUE", "FULLTEXT", "SPATIAL", "CHECK", "PARTITION");
    }
    if (token_is(verb, "DROP")) {
        skip_if_exists(&in);
        struct token name = token_next(&in);
        return TOKEN_IS_ANY(object, "INDEX", "KEY", "CHECK") &&
               memmem(name.start, name.length, "PRIMARY", strlen("PRIMARY")) == NULL;
    }
    return TOKEN_IS_ANY(verb, "ALTER", "COMMENT", "AUTO_INCREMENT", "ALGORITHM", "LOCK", "ENABLE", "DISABLE", "FORCE",
                        "ROW_FORMAT", "STATS_PERSISTENT") ||
           (token_is(verb, "RENAME") && TOKEN_IS_ANY(object, "INDEX", "KEY"));
}

static bool adds_plain_columns(struct cursor in)
{
    struct cursor end = in;
    token_end_of_item(&end);
    bool is_plain = token_skip(&in, "ADD");
    for (struct token token; is_plain && in.at < end.at && (token = token_next(&in)).kind != TOKEN_END;) {
        is_plain = !TOKEN_IS_ANY(token, "KEY", "PRIMARY", "FOREIGN", "CONSTRAINT", "REFERENCES", "AUTO_INCREMENT",
                                 "SERIAL", "VERSIONING", "PERIOD", "PARTITION", "PARTITIONING");
    }
    return is_plain;
}

static struct statement read_alter_table(struct cursor *in, bool drops_rows, struct arena *arena)
{
    struct statement statement = {.kind = drops_rows ? STATEMENT_ALTER : STATEMENT_HARMLESS};
    take_table(in, &statement, arena);
    struct cursor clauses = *in;
    do {
        if (!is_harmless_clause(clauses)) {
            statement.kind =
                statement.kind != STATEMENT_ALTER && adds_plain_columns(clauses) ? STATEMENT_WIDEN : STATEMENT_ALTER;
        }
    } while (token_is(token_end_of_item(&clauses), ","));
    for (struct token token; statement.kind >= STATEMENT_ALTER && (token = token_next(in)).kind != TOKEN_END;) {
        bool renames = token_is(token, "RENAME") && !TOKEN_IS_ANY(peek(*in), "COLUMN", "INDEX", "KEY");
        statement.renames |= renames;
        if (renames || TOKEN_IS_ANY(token, "FOREIGN", "CONSTRAINT")) {
            statement.kind = STATEMENT_REPLACE;
        }
        /* A partition can be exchanged with another table. */
        if (renames || token_is(token, "TABLE")) {
            (void)(token_skip(in, "TO") || token_skip(in, "AS"));
            take_table(in, &statement, arena);
        }
    }
    return statement;
}

static struct statement read_definition(struct token verb, struct cursor *in, struct arena *arena)
{
    bool destroys = !token_is(verb, "CREATE") || (token_skip(in, "OR") && token_skip(in, "REPLACE"));
    (void)token_skip(in, "ONLINE");
    bool drops_rows = token_skip(in, "IGNORE");
    struct token object = token_next(in);
    if (destroys && !token_is(verb, "ALTER") && TOKEN_IS_ANY(object, "DATABASE", "SCHEMA")) {
        skip_if_exists(in);
        return (struct statement){.kind = STATEMENT_DROP_DATABASE, .argument = token_name(token_next(in), arena)};
    }
    if (token_is(verb, "DROP") && token_is(object, "INDEX")) {
        skip_if_exists(in);
        bool is_primary = strcasecmp(token_name(token_next(in), arena), "PRIMARY") == 0;
        return is_primary && token_skip(in, "ON") ? with_tables(STATEMENT_ALTER, in, arena)
                                                  : of_kind(STATEMENT_HARMLESS);
    }
    /* In row format the query is left out. Here it may have called a function that writes. */
    if (token_is(verb, "CREATE") && TOKEN_IS_ANY(object, "TABLE", "TEMPORARY") && token_occurs(*in, "SELECT")) {
        return of_kind(STATEMENT_UNKNOWN);
    }
    if (!destroys || !TOKEN_IS_ANY(object, "TABLE", "TABLES")) {
        return of_kind(STATEMENT_HARMLESS);
    }
    if (token_is(verb, "CREATE")) {
        struct statement statement = {.kind = STATEMENT_REPLACE};
        take_table(in, &statement, arena);
        return statement;
    }
    struct statement statement =
        token_is(verb, "ALTER") ? read_alter_table(in, drops_rows, arena) : with_tables(STATEMENT_REPLACE, in, arena);
    statement.renames |= token_is(verb, "RENAME");
    statement.drops = token_is(verb, "DROP");
    return statement;
}

static struct statement read_xa(struct cursor *in, struct arena *arena)
{
    struct token verb = token_next(in);
    if (!TOKEN_IS_ANY(verb, "COMMIT", "ROLLBACK")) {
        return of_kind(TOKEN_IS_ANY(verb, "START", "BEGIN") ? STATEMENT_BEGIN : STATEMENT_HARMLESS);
    }
    char *id = arena_copy(arena, in->at, in->remaining);
    id += strspn(id, " ");
    id[strcspn(id, " ")] = '\0';
    return (struct statement){.kind = token_is(verb, "COMMIT") ? STATEMENT_XA_COMMIT : STATEMENT_XA_ROLLBACK,
                              .argument = id};
}

struct statement statement_read(struct cursor text, struct arena *arena)
{
    struct cursor *in = &text;
    struct token verb = token_next(in);
    if (token_is(verb, "SET") && token_skip(in, "STATEMENT")) {
        token_find(in, "FOR");
        verb = token_next(in);
    }
    if (TOKEN_IS_ANY(verb, "BEGIN", "COMMIT")) {
        return of_kind(token_is(verb, "BEGIN") ? STATEMENT_BEGIN : STATEMENT_COMMIT);
    }
    if (token_is(verb, "SAVEPOINT") || (token_is(verb, "ROLLBACK") && token_skip(in, "TO"))) {
        return (struct statement){.kind = token_is(verb, "SAVEPOINT") ? STATEMENT_SAVEPOINT : STATEMENT_ROLLBACK_TO,
                                  .argument = token_name(token_next(in), arena)};
    }
    if (token_is(verb, "ROLLBACK")) {
        return of_kind(STATEMENT_ROLLBACK);
    }
    if (token_is(verb, "XA")) {
        return read_xa(in, arena);
    }
    if (TOKEN_IS_ANY(verb, "TRUNCATE", "REPAIR")) {
        (void)(token_skip(in, "TABLE") || token_skip(in, "TABLES"));
        return with_tables(token_is(verb, "TRUNCATE") ? STATEMENT_TRUNCATE : STATEMENT_ALTER, in, arena);
    }
    if (TOKEN_IS_ANY(verb, "CREATE", "ALTER", "DROP", "RENAME")) {
        return read_definition(verb, in, arena);
    }
    bool harmless =
        verb.kind == TOKEN_END || (token_is(verb, "ANALYZE") && TOKEN_IS_ANY(peek(text), "TABLE", "TABLES")) ||
        TOKEN_IS_ANY(verb, "GRANT", "REVOKE", "FLUSH", "OPTIMIZE", "SET", "RELEASE", "INSTALL", "UNINSTALL");
    return of_kind(harmless ? STATEMENT_HARMLESS : STATEMENT_UNKNOWN);
}
