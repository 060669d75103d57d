#include "checkpoint/freshness.h"

#include "catalog/tables.h"

/* A smaller lag is the ordinary delay of a hop, and would make every later tier look late. */
#define MIN_LAG SECOND

enum {
    ROW_SET_ID,
    ROW_STATE,
    ROW_HEARTBEAT,
    ROW_DELAY,
    ROW_INTERVAL,
    ROW_REPORTED_AT,
    ROW_SETS,
    ROW_PROBLEM,
    ROW_STALLED
};

enum {
    TABLE_SCHEMA,
    TABLE_NAME,
    TABLE_SET_ID,
    TABLE_SET_NAME,
    TABLE_IS_LOADED
};

static const struct {
    const char *name;
    bool holds_lock;
    bool is_continuous;
    const char *problem;
} states[] = {
    [APPLY_UNKNOWN] = {NULL},
    [APPLY_FOLLOWING] = {"following", .holds_lock = true, .is_continuous = true},
    [APPLY_RESTING] = {"resting", .is_continuous = true},
    [APPLY_CYCLING] = {"cycling", .holds_lock = true},
    [APPLY_SCHEDULED] = {"scheduled"},
    [APPLY_DONE] = {"done"},
    [APPLY_STOPPED] = {"stopped", .problem = "has been stopped"},
    [APPLY_SUSPENDED] = {"suspended", .problem = "is suspended"},
    [APPLY_FAILED] = {"failed", .problem = "has failed"},
    [APPLY_UNREADABLE] = {NULL, .problem = "cannot be checked for staleness: grant SELECT on spillway_position there"},
};

struct upstream_set {
    const char *id;
    const char *label; /* of its target */
    enum apply_state state;
    int64_t lag;
    bool has_died;
    bool is_overdue;
    const char *sets; /* these three fields describe the set's own upstream */
    const char *problem;
    bool is_stall;
};

int64_t freshness_heartbeat_lag(int64_t heartbeat, int64_t delay, int64_t interval)
{
    int64_t age = clock_utc() - heartbeat - (interval > 0 ? interval + HEARTBEAT_SLACK : 0);
    return age > delay ? age : delay;
}

bool freshness_write(struct db *target, const char *set_id, const struct freshness *freshness, struct error *err)
{
    const struct upstream *upstream = freshness->upstream;
    SCOPED(sql_free) struct sql sql = {.db = target};
    sql_add(&sql, "UPDATE %C SET apply_state = %S, reported_at = %W, report_interval = %l", "spillway_position",
            states[freshness->state].name, clock_utc(), freshness->interval);
    if (freshness->heartbeat != 0) {
        sql_add(&sql,
                ", heartbeat = %W, heartbeat_delay = %l, upstream_sets = %S, upstream_problem = %S,"
                " upstream_stalled = %d",
                freshness->heartbeat, freshness->delay, upstream->sets,
                upstream->problem[0] != '\0' ? upstream->problem : NULL, upstream->is_stall);
    }
    return db_run(target, err, "%R WHERE set_id = %S", sql_text(&sql), set_id);
}

static struct upstream_set set_of_row(const struct result *rows, size_t row)
{
    struct upstream_set set = {.id = result_text(rows, row, ROW_SET_ID),
                               .sets = result_text(rows, row, ROW_SETS),
                               .problem = result_text(rows, row, ROW_PROBLEM),
                               .is_stall = result_integer(rows, row, ROW_STALLED) != 0};
    for (size_t i = APPLY_FOLLOWING; i < APPLY_UNREADABLE; i++) {
        set.state = text_equal(states[i].name, result_text(rows, row, ROW_STATE)) ? i : set.state;
    }
    int64_t heartbeat = value_time(result_value(rows, row, ROW_HEARTBEAT));
    int64_t interval = result_integer(rows, row, ROW_INTERVAL);
    if (heartbeat != 0) {
        set.lag = freshness_heartbeat_lag(heartbeat, result_integer(rows, row, ROW_DELAY),
                                          states[set.state].is_continuous ? interval : 0);
    }
    set.is_overdue =
        interval > 0 && clock_utc() > value_time(result_value(rows, row, ROW_REPORTED_AT)) + interval + STALL_LIMIT;
    return set;
}

/* A set records its end before releasing its lock, so the row is read again when the lock is found free. */
static bool check_alive(struct db *db, struct upstream_set *set, struct arena *arena, struct error *err)
{
    bool is_locked = true;
    int64_t is_unchanged = 0;
    const char *lock = set_lock_name(set->id, arena);
    bool ok = !states[set->state].holds_lock || db->driver->locks->is_locked(db, lock, &is_locked, err);
    if (ok && !is_locked) {
        ok = db_number(db, &is_unchanged, err, "SELECT count(*) FROM %C WHERE set_id = %S AND apply_state = %S",
                       "spillway_position", set->id, states[set->state].name) &&
             db->driver->locks->is_locked(db, lock, &is_locked, err);
    }
    set->has_died = is_unchanged != 0 && !is_locked;
    return ok;
}

static bool read_states(struct db *db, struct arena *arena, struct upstream_sets *upstream_sets, struct error *err)
{
    struct result rows;
    bool is_readable = db_query(db, arena, &rows, err,
                                "SELECT set_id, apply_state, heartbeat, heartbeat_delay, report_interval, reported_at,"
                                " upstream_sets, upstream_problem, upstream_stalled FROM %C",
                                "spillway_position");
    bool ok = is_readable || (err->kind == ERROR_STOP &&
                              db_query(db, arena, &rows, err, "SELECT DISTINCT set_id FROM %C", "spillway_member"));
    for (size_t i = 0; ok && i < rows.row_count; i++) {
        struct upstream_set *set = ARENA_PUSH(arena, upstream_sets->items, upstream_sets->count);
        *set = is_readable ? set_of_row(&rows, i)
                           : (struct upstream_set){result_text(&rows, i, ROW_SET_ID), .state = APPLY_UNREADABLE};
        set->label = arena_text(arena, db->label);
        ok = check_alive(db, set, arena, err);
    }
    return ok;
}

/* Leaves out members with a sender: they write from a replica to a master, and do not make the master stale. */
static bool read_sets(struct db *db, struct arena *arena, struct upstream_sets *upstream_sets, struct error *err)
{
    bool is_target = false;
    return catalog_has(db, CONTROL_TARGET, &is_target, err) &&
           (!is_target ||
            (db_query(db, arena, &upstream_sets->tables, err,
                      "SELECT target_owner, target_table, set_id, set_name, CASE WHEN (cut IS NOT NULL AND behind = 0)"
                      " OR polled IS NOT NULL THEN 1 ELSE 0 END FROM %C WHERE sender = ''",
                      "spillway_member") &&
             read_states(db, arena, upstream_sets, err)));
}

bool freshness_read_upstream(struct db *source, struct arena *arena, struct upstream_sets *upstream_sets,
                             struct error *err)
{
    struct db *other = NULL;
    *upstream_sets = (struct upstream_sets){0};
    bool ok = text_equal(source->control_schema, DEFAULT_CONTROL_SCHEMA)
                  ? read_sets(source, arena, upstream_sets, err)
                  : db_open(source->url, DEFAULT_CONTROL_SCHEMA, DB_DATA, DB_EXISTING, &other, err) &&
                        read_sets(other, arena, upstream_sets, err);
    db_close(other);
    if (!ok) {
        *upstream_sets = (struct upstream_sets){0};
    }
    return ok || err->kind == ERROR_STOP;
}

static const struct upstream_set *set_of_table(const struct upstream_sets *upstream_sets, size_t table)
{
    for (size_t i = 0; i < upstream_sets->count; i++) {
        if (text_equal(upstream_sets->items[i].id, result_text(&upstream_sets->tables, table, TABLE_SET_ID))) {
            return &upstream_sets->items[i];
        }
    }
    return NULL;
}

static bool is_table(const struct upstream_sets *upstream_sets, size_t table, const char *schema, const char *name)
{
    return text_equal(result_text(&upstream_sets->tables, table, TABLE_NAME), name) &&
           text_equal(result_text(&upstream_sets->tables, table, TABLE_SCHEMA), schema);
}

/* A view's base tables are not known, so a view may read any table. */
static bool member_reads(const struct member *member, const struct registrations *registrations,
                         const struct upstream_sets *upstream_sets, size_t table)
{
    const struct registration *registration =
        member->feed == FEED_CCD ? registrations_find(registrations, member->source_schema, member->source_name) : NULL;
    return member->feed == FEED_VIEW || is_table(upstream_sets, table, member->source_schema, member->source_name) ||
           (registration != NULL && is_table(upstream_sets, table, registration->ccd_schema, registration->ccd_table));
}

/* Returns whether the upstream set has a problem. A lasting problem replaces a stall. */
static bool merge_problem(struct upstream *upstream, const struct upstream_sets *upstream_sets, size_t table,
                          const struct upstream_set *set, bool is_attended)
{
    const struct result *tables = &upstream_sets->tables;
    const char *own = set->has_died                                 ? "has died"
                      : set->state == APPLY_STOPPED && !is_attended ? NULL
                                                                    : states[set->state].problem;
    own = own == NULL && result_integer(tables, table, TABLE_IS_LOADED) == 0 ? "has yet to load that table" : own;
    bool is_stall = own == NULL && (set->problem == NULL || set->is_stall);
    own = is_stall && set->is_overdue ? "has stalled, or no longer runs" : own;
    if (own == NULL && set->problem == NULL) {
        return false;
    }
    if (upstream->problem[0] == '\0' || (upstream->is_stall && !is_stall)) {
        SCOPED(arena_free) struct arena arena = {0};
        const char *problem = own == NULL ? set->problem
                                          : arena_format(&arena, "set %s, which writes table %s of %s, %s",
                                                         result_text(tables, table, TABLE_SET_NAME),
                                                         result_text(tables, table, TABLE_NAME), set->label, own);
        (void)snprintf(upstream->problem, sizeof upstream->problem, "%s", problem);
        upstream->is_stall = is_stall;
    }
    return true;
}

static void merge_set_ids(struct upstream *upstream, const struct upstream_set *set)
{
    size_t length = strlen(upstream->sets);
    if (strstr(upstream->sets, set->id) == NULL) {
        (void)snprintf(upstream->sets + length, sizeof upstream->sets - length, "%s %s", set->id,
                       set->sets != NULL ? set->sets : "");
    }
}

static int64_t lag_of(const struct upstream_set *set)
{
    return set != NULL && set->lag > MIN_LAG ? set->lag : 0;
}

struct upstream freshness_upstream_of_set(const struct upstream_sets *upstream_sets, const char *set_id,
                                          bool is_attended, const struct member *members, size_t count,
                                          const struct registrations *registrations)
{
    struct upstream upstream = {0};
    for (size_t table = 0; table < upstream_sets->tables.row_count; table++) {
        const struct upstream_set *set = set_of_table(upstream_sets, table);
        bool is_read = false;
        for (size_t i = 0; set != NULL && !is_read && i < count; i++) {
            is_read = member_reads(&members[i], registrations, upstream_sets, table);
        }
        if (!is_read || text_equal(set->id, set_id)) {
            continue;
        }
        upstream.exists = true;
        if ((set->sets == NULL || strstr(set->sets, set_id) == NULL) &&
            (merge_problem(&upstream, upstream_sets, table, set, is_attended) || lag_of(set) > 0)) {
            upstream.lag = lag_of(set) > upstream.lag ? lag_of(set) : upstream.lag;
            merge_set_ids(&upstream, set);
        }
    }
    return upstream;
}

int64_t freshness_lag_of_table(const struct upstream_sets *upstream_sets, const char *schema, const char *name)
{
    for (size_t table = 0; table < upstream_sets->tables.row_count; table++) {
        if (is_table(upstream_sets, table, schema, name)) {
            return lag_of(set_of_table(upstream_sets, table));
        }
    }
    return 0;
}
