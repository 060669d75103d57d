/*
 * Finds servers. A server is known by the identity stored in it. Control tables hold its name and a URL without
 * secrets, which the command line and a private servers file can override or complete.
 */
#pragma once

#include "db/plan.h"
#include "db/queue.h"

struct server_entry {
    const char *name;     /* NULL for a database that the command line gave by its URL */
    const char *identity; /* known only for such a database */
    const char *url;
    const char *label;  /* of a database */
    const char *broker; /* of a queue */
};

/* A zeroed list is empty. It is filled before any thread starts, and only read after that. */
struct servers {
    struct arena arena;
    struct server_entry *entries; /* earlier ones win */
    size_t count;
};

/* Both take "NAME=URL". The second names --server in its errors. */
MUST_CHECK bool servers_add(struct servers *servers, const char *assignment, struct error *err);
MUST_CHECK bool servers_add_override(struct servers *servers, const char *assignment, struct error *err);
/* Takes the text of a servers file: lines of "name = url", with # for comments. */
MUST_CHECK bool servers_parse(struct servers *servers, const char *text, size_t length, const char *path,
                              struct error *err);
/* Reads $SPILLWAY_SERVERS or ~/.config/spillway/servers, if there is one. */
MUST_CHECK bool servers_read_file(struct servers *servers, struct error *err);
/* Notes that this open database is the server with that identity. */
void servers_remember(struct servers *servers, const struct db *db, const char *identity);
/* The URL for a database on the command line, which may be a server's name, or lack the password that the file has. */
const char *servers_expand(const struct servers *servers, const char *argument);
/* Fails with ERROR_USAGE if a URL would be taken for a new file, though it may be a mistyped name or address. */
MUST_CHECK bool servers_check_url(const struct servers *servers, const char *url, struct error *err);
/* servers_expand, followed by servers_check_url. */
MUST_CHECK bool servers_resolve(const struct servers *servers, const char *argument, const char **url,
                                struct error *err);
/* The URL for a server of which a name and a URL were stored. */
const char *servers_locate(const struct servers *servers, const char *name, const char *stored);
/* Turns a route from the command line, which may be NULL, into its stored form. Remembers a queue's credentials. */
MUST_CHECK bool servers_take_route(struct servers *servers, const char *given, const char **route, struct error *err);
MUST_CHECK bool servers_open_queue(const struct servers *servers, const char *route, const char *stream,
                                   struct queue **queue, struct error *err);
void servers_free(struct servers *servers);

/* A readable name for a server: the name of its database or file, and the start of its identity. */
const char *server_name_for(const struct db *db, const char *identity, struct arena *arena);
/* Plans the server's row at the control server, or a new URL for it. Gives the server's name in that row. */
MUST_CHECK bool server_plan(struct db *control, const struct db *server, const char *identity, struct plan *plan,
                            const char **name, struct error *err);
/* Opens the named server, and fails with ERROR_REWOUND unless it has the identity that was stored for it. */
MUST_CHECK bool server_open(const struct servers *servers, struct db *control, const char *name, const char *schema,
                            struct db **db, const char **identity, struct error *err);
