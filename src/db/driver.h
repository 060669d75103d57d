/* A driver: how to connect to one engine, and the roles that the engine can play. Other code never tests the engine. */
#pragma once

#include <stdlib.h>

#include "db/role/constraints.h"
#include "db/role/dialect.h"
#include "db/role/introspection.h"
#include "db/role/locks.h"
#include "db/role/objects.h"
#include "db/role/source.h"
#include "db/role/sql.h"
#include "db/role/storage.h"
#include "db/role/target.h"

/* An engine may keep Capture's tables apart from the application's. Other engines ignore the difference. */
enum db_part {
    DB_DATA,    /* the application's tables, the server's identity, and Apply's control tables */
    DB_CAPTURE, /* Capture's control tables and the CD tables */
};

enum db_access {
    DB_EXISTING, /* a missing database is an error */
    /*
     * If the driver can create databases, a missing one reads as empty, and the first DB_WRITE or DB_DEFINE transaction
     * creates it. Targets and control servers are opened like this, and so is DB_CAPTURE of an existing database.
     */
    DB_DEFERRED,
};

struct driver {
    const char *name;

    /* URLs */
    const char *const *prefixes; /* the list ends with NULL */
    const char *url_form;        /* for hints */
    /* Fails with ERROR_USAGE. The label holds no secret, and reaches the same database from any directory. */
    bool (*parse_url)(const char *url, struct arena *arena, const char **label, struct error *err);

    /* Only for an engine that lives in files */
    bool takes_paths;              /* a plain path serves as a URL */
    const char *const *side_files; /* the endings that the engine's and Spillway's files add to that path, up to NULL */
    /* How the paths of Spillway's files start, if the label is not a path. */
    const char *(*file_stem)(const struct db *db, struct arena *arena);

    /* Connections */
    size_t connection_size; /* of the driver's own struct, which starts with a struct db */
    bool (*open)(struct db *db, enum db_access access, struct error *err);
    /* Also called after a failed open. */
    void (*close)(struct db *db);
    /* Whether a released connection can serve the next user just as a new one would. NULL if none ever can. */
    bool (*is_reusable)(struct db *db);

    /* Roles, each NULL if the engine cannot play it. db_open needs the first four, which hold control tables. */
    const struct sql_driver *sql;
    const struct lock_driver *locks;
    const struct introspection_driver *introspection;
    const struct storage_driver *storage;
    const struct source_driver *source;
    const struct target_driver *target;
    const struct constraint_driver *constraints;
    const struct object_driver *objects; /* goes with `target` */
    struct dialect dialect;              /* goes with `sql` */
};
