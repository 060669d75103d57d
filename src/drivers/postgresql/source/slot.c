#include "drivers/postgresql/source/slot.h"

#include "base/clock.h"
#include "base/log.h"
#include "db/sqlstate.h"

static const char slot_blocker_sql[] = {
#include "drivers/postgresql/sql/slot_blocker.sql.inc"
};

const char *pg_slot_name(struct db *db, const char *log, struct arena *arena)
{
    return arena_format(arena, "spillway_%s_%u", log, pg_of(db)->database_id);
}

/* Logs which transaction the slot's creation waits for. False if there is none, or if the look-up fails. */
static bool log_blocker(struct db *replication)
{
    enum {
        PROCESS,
        PREPARED_NAME,
        PREPARED_DATABASE
    };
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED(db_close_at) struct db *db = NULL;
    struct result blocker;
    struct error ignored;
    bool found = db_open_again(replication, DB_DATA, &db, &ignored) &&
                 pg_query_catalog(db, &arena, &blocker, &ignored, slot_blocker_sql, pg_of(replication)->process_id) &&
                 blocker.row_count > 0;
    if (found && result_text(&blocker, 0, PREPARED_NAME) != NULL) {
        log_notice("waiting for the prepared transaction %s at %s to end; commit it or roll it back in database %s",
                   result_text(&blocker, 0, PREPARED_NAME), replication->label,
                   result_text(&blocker, 0, PREPARED_DATABASE));
    } else if (found) {
        log_notice("waiting for the transactions that are writing at %s to end; one is in process %d",
                   replication->label, (int)result_integer(&blocker, 0, PROCESS));
    }
    return found;
}

/* A new slot waits for every transaction that is writing, in any database of the server. */
static bool await_slot_creation(struct db *replication, struct error *err)
{
    int64_t next_check = clock_steady() + SECOND;
    for (bool told = false; !told && PQisBusy(pg_of(replication)->connection);) {
        if (!pg_await_input(replication, -1, SECOND, err)) {
            return false;
        }
        if (clock_steady() >= next_check) {
            told = log_blocker(replication);
            next_check = clock_steady() + SECOND;
        }
    }
    return true;
}

bool pg_slot_create(struct db *replication, const char *name, bool temporary, struct arena *arena,
                    struct result *result, struct error *err)
{
    enum {
        HAS_FAILOVER_SLOTS = 170000
    };
    const char *lasting = pg_of(replication)->version >= HAS_FAILOVER_SLOTS
                              ? "LOGICAL pgoutput (SNAPSHOT 'nothing', FAILOVER)"
                              : "LOGICAL pgoutput NOEXPORT_SNAPSHOT";
    const char *command = sql_format(replication, arena, "CREATE_REPLICATION_SLOT %N %R", name,
                                     temporary ? "TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT" : lasting);
    if (pg_send(replication, command, err) && await_slot_creation(replication, err) &&
        pg_receive(replication, arena, result, err)) {
        return true;
    }
    if (sqlstate_matches(err, "53400")) {
        error_hint(err, "drop the slots that nothing uses (see pg_replication_slots), or raise max_replication_slots "
                        "and restart the server");
    }
    return error_wrap(err, "creating a replication slot at %s", replication->label);
}
