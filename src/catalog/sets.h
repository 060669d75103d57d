/* What a control server's tables say: sets and their members. */
#ifndef SPILLWAY_CATALOG_SETS_H
#define SPILLWAY_CATALOG_SETS_H

#include "db/db.h"

#define ROUTE_DIRECT "direct"
#define ROUTE_STAGED "staged"

enum activation {
    SET_INACTIVE = 0,
    SET_ACTIVE = 1,
    SET_ONCE = 2
};
enum set_status {
    STATUS_FAILED = -1,
    STATUS_DONE = 0,
    STATUS_RUNNING = 1
};

struct set {
    const char *qualifier;
    const char *name;
    const char *id;
    const char *source_server;
    const char *target_server;
    const char *route;
    const char *capture_schema;
    enum activation activate;
    enum set_status status;
    bool fire_triggers;
    bool replace_unfit;
    int64_t generation; /* rises with each request for a full refresh */
    bool has_synchpoint;
    struct sequence synchpoint;
    const char *synchtime;
    const char *lastsuccess;
    const char *error;
    const char *hint;
};

struct member_column {
    const char *target_name;
    const char *source_name;
    bool is_key;
};

struct member {
    const char *source_schema;
    const char *source_name;
    const char *target_schema;
    const char *target_name;
    const char *signature; /* of the source table, when the member was defined */
    const char *state;     /* N new, L loading, A active */
    int64_t generation;    /* new with each definition, and with each request to refresh it */
    struct member_column *columns;
    size_t column_count;
};

/* A qualifier or a name that is NULL matches all. A database with no control tables has no sets. */
MUST_CHECK bool sets_read(struct db *control, const char *qualifier, const char *name, struct arena *arena,
                          struct set **sets, size_t *count, struct error *err);
MUST_CHECK bool members_read(struct db *control, const struct set *set, struct arena *arena, struct member **members,
                             size_t *count, struct error *err);
/* The condition that picks the set's rows in any of Apply's control tables. */
const char *set_condition(const struct db *db, const struct set *set, struct arena *arena);
/* The log that feeds the set. */
const char *set_log_name(const struct set *set, struct arena *arena);
/* The lock at the control server that the one Apply of a qualifier holds. */
const char *qualifier_lock_name(const char *qualifier, struct arena *arena);

/* The lock at the target that whoever writes the set holds. */
const char *set_lock_name(const char *set_id, struct arena *arena);

static inline bool set_is_staged(const struct set *set)
{
    return text_equal(set->route, ROUTE_STAGED);
}

/* The statement that gives the member its row in the source's ibmsnap_pruncntl, in place of any that it had. */
const char *member_pruncntl_sql(const struct db *capture, const struct set *set, const struct member *member,
                                const char *control_server, const struct sequence *synchpoint, struct arena *arena);

#endif
