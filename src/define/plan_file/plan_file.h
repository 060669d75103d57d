/*
 * A plan in the form of a SQL file. Comments that start with PLAN_FILE_MARK say which server each statement is for, and
 * the engines' own clients ignore them. docs/guides/deferred-sql.md describes the format.
 */
#pragma once

#include "catalog/servers.h"

#define PLAN_FILE_MARK "-- spillway:"
#define PLAN_FILE_FORMAT "plan 2"
#define PLAN_FILE_FORMAT_1 "plan 1"
#define PLAN_FILE_TOGETHER "commits with the next transaction"
#define PLAN_FILE_DELETE "delete the file named like the database, followed by"
/* No engine accepts this, so it stops a client that is given the SQL of several servers. */
#define PLAN_FILE_TRAP "RUN THIS FILE WITH spillway script;"
#define GUARD_COMMENT                                                                                                  \
    "if the UPDATE of definition_revision fails, the definitions have changed since this plan was saved: save it "     \
    "again"
#define NO_IDENTITY "none"

/* The values of definition_revision on which a plan may run; see revisions.h. `started` is 0 if any will do. */
struct plan_revisions {
    int64_t seen;
    int64_t started;
    int64_t finished;
};

/* Where statements run: a server, or the part of it that holds Capture's tables if the engine keeps those apart. */
struct plan_file_server {
    const char *name;
    const char *url;
    const char *label;
    const char *schema;
    const struct driver *driver;
    enum db_part part;
    const char *creation; /* as in struct db */
    /* The identity before the plan and after it, or NO_IDENTITY. Both are NULL if any database will do. */
    const char *before;
    const char *after;
    struct plan_revisions revisions;
    int line;
    const char *location; /* this and the following fields are unset in a parsed file */
    const char *fingerprint;
    const char *check; /* SQL that fails where the plan's guard would, and changes nothing; or NULL */
};

struct plan_file_entry {
    enum plan_file_action {
        ENTRY_SQL,
        ENTRY_BEGIN,
        ENTRY_COMMIT,
        ENTRY_COMMIT_WITH_NEXT, /* waits until the next transaction has succeeded too */
        ENTRY_COMMENT,
        ENTRY_DELETE_FILE, /* the text is a suffix to the database's path */
    } action;
    size_t server;
    const char *text;
    int line;
};

/* Zero-initialize. Outlives the connections that its plans were made with. */
struct plan_file {
    struct arena arena;
    const char *path;  /* if it was read from a file */
    bool has_format_1; /* made for control tables of format 1, which had no revisions */
    struct plan_file_server *servers;
    size_t server_count;
    struct plan_file_entry *entries;
    size_t count;
};

/* Gives the identity that a plan stores in the database, or NULL. */
typedef const char *identity_planner(const void *context, const struct db *db);

/* Adds plans to a plan file. With no `planned`, the file is not tied to any database's identity. */
struct plan_recorder {
    struct plan_file *plan_file;
    identity_planner *planned;
    const void *context;
};

/* Appends the steps as plan_run would run them. */
MUST_CHECK bool plan_file_add_plan(const struct plan_recorder *recorder, const struct plan *plan, struct error *err);
/* Appends a comment, and a statement that commits by itself. */
MUST_CHECK bool plan_file_add_statement(const struct plan_recorder *recorder, struct db *db, const char *comment,
                                        const char *text, struct error *err);
void plan_file_add(struct plan_file *plan_file, enum plan_file_action action, size_t server, const char *text,
                   int line);
/* Adds the file, the line and, unless it is NULL, the server to an error. */
void plan_file_locate_error(const struct plan_file *plan_file, const struct plan_file_server *server, int line,
                            struct error *err);
void plan_file_free(struct plan_file *plan_file);
