/* The state of one administrative command: its connections, its plan, and whether plans are run, printed or saved. */
#pragma once

#include "catalog/servers.h"
#include "catalog/sets.h"
#include "catalog/sources.h"
#include "catalog/tables.h"
#include "db/diagnostics.h"
#include "define/plan_file/revisions.h"

/* Owns every connection that it opens. */
struct session {
    struct servers servers;
    const char *capture_schema;
    bool dry_run;
    const char *save_path;     /* if set, plans are saved there instead of being run */
    struct plan_file deferred; /* the plans that are printed or saved once the command has succeeded */
    bool has_deferred;
    struct revisions revisions;
    bool keeps_definitions;               /* its plans neither depend on definition_revision nor change it */
    bool needs_locks;                     /* see definition_lock_run */
    const struct definition_locks *locks; /* those that are held; or NULL */
    struct arena arena;
    struct plan plan;
    struct diagnostics diagnostics;
    struct db **connections;
    size_t connection_count;
    struct planned_identity {
        const char *fingerprint;
        const char *schema;
        const char *identity;
    } * identities;
    size_t identity_count;
    size_t step_count;                       /* of all plans that were run or deferred */
    struct pending_catalog *pending_catalog; /* NULL unless deferred plans build on each other */
    struct hint_names hint_names;            /* of the set and the databases that were opened last */
    struct buffer shown;                     /* hashes of the diagnostics shown, so that each is shown once */
};

static inline bool session_runs_plans(const struct session *session)
{
    return !session->dry_run && session->save_path == NULL;
}

/* Starts a session that shares another's list of servers, which must outlive it. */
void session_init_like(struct session *session, const struct servers *servers, const char *capture_schema);

/* Takes over the servers that another session has met, and the names for hints. */
void session_inherit(struct session *session, struct session *other);

/* Opens a control server or a target that the command line names. */
MUST_CHECK bool session_open(struct session *session, const char *argument, enum db_access access, struct db **db,
                             struct error *err);
MUST_CHECK bool session_open_in_schema(struct session *session, const char *argument, const char *schema,
                                       enum db_access access, struct db **db, struct error *err);
/* Opens one of a set's servers. */
MUST_CHECK bool session_open_server(struct session *session, struct db *control, const char *name, const char *schema,
                                    struct db **db, struct error *err);
void session_adopt(struct session *session, struct db *db);
/* Call before reading from an adopted connection. Checks the control tables' format, and notes their revision. */
MUST_CHECK bool session_begin_reading(struct session *session, struct db *db, struct error *err);
/* Gives the connection to the caller. */
void session_release(struct session *session, const struct db *db);
/* Gives the database's identity. If it has none, plans to store `proposed`, or a new one if that is NULL. */
MUST_CHECK bool session_plan_identity(struct session *session, struct db *db, const char *proposed,
                                      const char **identity, struct error *err);
/* The identity that session_plan_identity gave for the database, or NULL. */
const char *session_planned_identity(const struct session *session, const struct db *db);
/* Fails with the first problem among the diagnostics. Otherwise runs or defers the plan, and empties it. */
MUST_CHECK bool session_execute(struct session *session, struct error *err);
/* Returns the deferred plans as one plan file. No plan can be added afterwards. */
const struct plan_file *session_close_plan_file(struct session *session);
void session_disconnect(struct session *session);
/* Closes all connections, and discards the plan and the diagnostics. */
void session_reset(struct session *session);
MUST_CHECK bool session_finish(struct session *session, bool ok, struct error *err);

/* Validates the name of a set, a qualifier or an event, which must be usable as a key on every engine. */
MUST_CHECK bool session_check_name(const char *what, const char *name, struct error *err);
MUST_CHECK bool session_require_distinct(const struct db *source, const struct db *target, struct error *err);
