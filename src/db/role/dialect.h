/* How an engine's SQL differs from that of the others, as data for the code that builds and reads SQL. */
#pragma once

#include "db/sql/syntax.h"
#include "model/mapping.h"

/* The engine's command-line client, which can run a plan file. */
struct client {
    const char *name;
    char command_mark;    /* starts a line that is meant for the client, and not for the server */
    const char *commands; /* such lines, which make the client wait for locks and stop at an error */
    const char *settings; /* statements that give the client's session the settings that our SQL assumes */
    bool takes_delimiter; /* the client knows the command DELIMITER */
};

struct dialect {
    struct syntax syntax;
    struct client client;

    /* Names */
    const char *default_schema;
    const char *temporary_schema;
    bool has_schemas;
    bool ignores_case; /* in the names of columns */
    char name_quote;
    size_t longest_name; /* in bytes; validate_name takes precedence */
    /* Returns why no table or column can have the name, or NULL if one can. May be NULL. */
    const char *(*validate_name)(const char *name);
    const char *const *system_columns; /* names that no column can have, up to NULL; or NULL */

    /* Literals */
    const char *escape_string_prefix; /* before a string with doubled backslashes; NULL if they are never special */
    const char *blob_opening;         /* around hexadecimal digits */
    const char *blob_closing;
    const char *utc_suffix;

    /* Types */
    const char *types[KIND_ANY + 1]; /* the type that holds every value of each kind */
    /* Overrides `types` in control tables, for times, sequences, and text that is a key or has a default. */
    const char *short_types[KIND_ANY + 1];
    const char *cast_types[KIND_ANY + 1]; /* overrides `types` in CAST */
    bool types_are_hints;                 /* a column holds values of any size, whatever was declared */
    enum encoding own_encoding;           /* in which any value can pass between two databases of this engine */
    bool has_binary_encoding;

    /* Queries */
    const char *real_suffix;  /* makes a selected real come with all its digits; or NULL */
    const char *only;         /* before a table's name, leaves out the tables that inherit from it; or NULL */
    const char *for_update;   /* after a SELECT, locks the rows against any change */
    const char *for_share;    /* after a SELECT, locks the rows against deletion */
    const char *rows_opening; /* around the list of rows in `(a, b) IN (...)` */
    const char *rows_closing;
    bool rows_need_types;     /* the first row of that list must cast its values */
    bool seeks_by_row_values; /* an index serves `(a, b) > (1, 2)` */

    /* DDL */
    size_t most_columns;       /* of a table that we write */
    const char *table_options; /* follows the definition of a control table */
    /* A server may insist on keys. For a control table without one: a column to add, or a clause of ALTER TABLE. */
    const char *hidden_key;
    const char *in_place_of_key;
    const char *ascending_index; /* the cheapest USING clause for a column whose values rise; or NULL */
    bool adds_indexes_blindly;   /* CREATE INDEX has no IF NOT EXISTS, but CREATE TABLE can declare an index */
    bool definitions_commit;     /* CREATE, ALTER and DROP end the transaction */
    bool adds_columns_blindly;   /* ADD COLUMN has no IF NOT EXISTS, and a repeat fails with CAUSE_DUPLICATE_COLUMN */

    bool concurrent_writers; /* several connections can write at once */
    bool gains_from_windows; /* one connection writes more slowly than a source can be read */
};
