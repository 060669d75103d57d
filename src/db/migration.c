#include "db/migration.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"

#define LOCK_TIMEOUT MINUTE

static bool is_allowed;

void migration_allow(void)
{
    is_allowed = true;
}

int64_t migration_latest_version(const struct format *format)
{
    int64_t version = 1;
    while (format->steps[version - 1] != NULL) {
        version++;
    }
    return version;
}

/* Sets *older to the stored version if that needs an upgrade, and otherwise to 0. */
static bool find_older(const struct format *format, struct db *db, int64_t *older, struct error *err)
{
    int64_t stored = 0;
    if (!format->read_version(db, &stored, err)) {
        return false;
    }
    if (stored < 0 || stored > migration_latest_version(format)) {
        error_set(err, ERROR_STOP, "%s holds %s of format %" PRId64 ", and this program knows none after %" PRId64,
                  db->location, format->name, stored, migration_latest_version(format));
        return error_hint(err, "upgrade Spillway here: a newer release has used that database");
    }
    *older = stored < migration_latest_version(format) ? stored : 0;
    return true;
}

static bool take_step(const struct format *format, struct db *db, int64_t from, struct error *err)
{
    SCOPED(plan_free) struct plan plan = {0};
    bool ok = format->steps[from - 1](db, &plan, err);
    if (ok) {
        format->plan_version(db, from + 1, &plan);
        ok = plan_run(&plan, err);
    }
    if (ok) {
        log_notice("upgraded %s in %s to format %" PRId64 ", which earlier releases refuse", format->name, db->location,
                   from + 1);
    }
    return ok || error_wrap(err, "upgrading %s from format %" PRId64, format->name, from);
}

/*
 * A lock lasts as long as its connection, so it gets its own. It is taken in the default schema, since Capture schemas
 * may share the stored data.
 */
static bool upgrade(const struct format *format, struct db *db, struct error *err)
{
    SCOPED(db_close_at) struct db *holder = NULL;
    bool taken = false;
    int64_t older = 0;
    bool ok = db_open(db->url, DEFAULT_CONTROL_SCHEMA, DB_DATA, DB_EXISTING, &holder, err) &&
              db_lock(holder, format->name, LOCK_TIMEOUT, &taken, err) &&
              (taken || error_set(err, ERROR_RETRY, "another process is still upgrading %s in %s", format->name,
                                  db->location)) &&
              find_older(format, db, &older, err);
    for (; ok && older != 0 && older < migration_latest_version(format); older++) {
        ok = take_step(format, db, older, err);
    }
    return ok;
}

bool migration_require(const struct format *format, struct db *db, struct error *err)
{
    int64_t older = 0;
    if (!find_older(format, db, &older, err)) {
        return false;
    }
    if (older != 0 && !is_allowed) {
        error_set(err, ERROR_STOP, "%s holds %s of format %" PRId64 ", which this command does not upgrade to %" PRId64,
                  db->location, format->name, older, migration_latest_version(format));
        return error_hint(err, "stop the earlier release; then run sync, capture or apply as usual, which upgrade it");
    }
    return older == 0 || upgrade(format, db, err);
}
