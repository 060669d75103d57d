#include "drivers/mysql/role.h"

#include "base/clock.h"
#include "db/diagnostics.h"
#include "drivers/mysql/connection.h"
#include "drivers/mysql/tokens.h"

/* How long a check stays valid. Turning a primary into a replica takes longer than this. */
#define GUARD_INTERVAL (100 * MILLISECOND)

bool role_is_replica(struct db *db, bool *is_replica, struct error *err)
{
    enum {
        APPLIER_RUNS = 11
    };
    struct my *my = my_of(db);
    SCOPED(arena_free) struct arena arena = {0};
    struct result rows = {0};
    bool ok =
        my->hides_replication || db_query(db, &arena, &rows, err, "SHOW %R",
                                          my->is_mariadb ? "GLOBAL STATUS LIKE 'Slaves_running'" : "REPLICA STATUS");
    *is_replica = false;
    for (size_t i = 0; ok && i < rows.row_count; i++) {
        *is_replica |= my->is_mariadb ? !text_equal(result_text(&rows, i, 1), "0")
                                      : text_equal(result_text(&rows, i, APPLIER_RUNS), "Yes");
    }
    /* A target's user need not have REPLICATION CLIENT. */
    my->hides_replication |= !ok && err->cause == CAUSE_NO_PRIVILEGE;
    return ok || my->hides_replication;
}

/* The address may lead to a new primary by now, which only a new connection would reach. */
static bool refuse(struct db *db, const char *state, const char *remedy, struct error *err)
{
    my_of(db)->must_close = true;
    error_set(err, ERROR_RETRY, "%s %s", db->label, state);
    error_classify(err, CAUSE_READ_ONLY, READ_ONLY_CODE);
    return error_hint(err, "give the primary's URL; %s", remedy);
}

bool role_require_primary(struct db *db, bool may_be_read_only, struct error *err)
{
    struct my *my = my_of(db);
    bool is_replica = false;
    int64_t is_read_only = 0;
    if (my->allows_replica) {
        return true;
    }
    if (!role_is_replica(db, &is_replica, err) ||
        (!may_be_read_only &&
         !db_number(db, &is_read_only, err, "SELECT CAST(@@global.read_only AS CHAR) NOT IN ('0', 'OFF')"))) {
        return false;
    }
    if (is_replica) {
        return refuse(db, "is a replica, whose replication our writes could break",
                      "or, if this server is meant to take writes of its own, as one of two primaries is, put "
                      "allow-replica=yes in the URL",
                      err);
    }
    my->role_checked_at = clock_steady();
    return is_read_only == 0 || refuse(db, "is read-only, so another server may have taken its place",
                                       "or catch up with --once; or, if read_only is meant to keep only others out, "
                                       "put allow-replica=yes in the URL",
                                       err);
}

bool role_check(struct db *db, bool is_source, struct diagnostics *diagnostics, struct error *err)
{
    bool may_write = role_require_primary(db, true, err);
    if (may_write && (!is_source || role_require_primary(db, false, err))) {
        return true;
    }
    if (err->cause != CAUSE_READ_ONLY) {
        return false;
    }
    /* A running set checks its target again after each failure, and has to outlast a switchover. */
    diagnostics_add(diagnostics, is_source && !may_write ? DIAGNOSTIC_PROBLEM : DIAGNOSTIC_WARNING, "%s", err->message);
    diagnostics_fix(diagnostics, "%s", err->hint);
    return true;
}

static bool writes(struct cursor sql)
{
    struct token verb = token_next(&sql);
    return TOKEN_IS_ANY(verb, "INSERT", "UPDATE", "DELETE", "REPLACE", "SAVEPOINT", "CALL", "CREATE", "ALTER", "DROP",
                        "RENAME", "TRUNCATE", "ANALYZE") &&
           !token_skip(&sql, "TEMPORARY");
}

bool role_guard(struct db *db, struct cursor sql, struct error *err)
{
    return clock_steady() < my_of(db)->role_checked_at + GUARD_INTERVAL || !writes(sql) ||
           role_require_primary(db, true, err);
}
