/* Installing and removing the ring, the triggers and the watches in the application's file. */
#pragma once

#include "db/plan.h"
#include "drivers/sqlite/schema/table_info.h"
#include "drivers/sqlite/schema/virtual_tables.h"
#include "drivers/sqlite/source/names.h"

/* A log, and tables that it must watch. */
struct watch {
    const char *log; /* NULL for none */
    const struct source_table *source_tables;
    size_t source_table_count;
    bool follows_deferred; /* as in struct plan */
};

/* The file's state, as of one read transaction. */
struct installation {
    struct objects objects;
    struct virtual_tables virtual_tables;
    const char **logs; /* empty if the file is not a source */
    size_t log_count;
    struct table_info *tables; /* the tables that are watched and readable */
    size_t table_count;
    const char **repairs; /* SQL for what is missing or outdated, a transaction each */
    size_t repair_count;
};

/* A watched table that cannot have triggers is compared after each commit. */
static inline bool sqlite_can_have_triggers(struct virtual_tables virtual_tables, const char *table)
{
    return sqlite_storage_role(virtual_tables, table) == STORAGE_NONE;
}

/* Inspects all watched tables, and the tables that `wanted` adds. */
MUST_CHECK bool sqlite_install_inspect(struct sqlite_db *connection, const struct watch *wanted, struct arena *arena,
                                       struct installation *installation, struct error *err);
/*
 * Restores dropped tables and runs the repairs, retrying while the application holds its lock. Call outside a
 * transaction.
 */
MUST_CHECK bool sqlite_install_repair(struct sqlite_db *connection, struct sqlite_db *journal,
                                      const struct watch *wanted, struct error *err);
/* Runs sqlite_install_repair if one of our tables was dropped, and the journal can restore it. */
MUST_CHECK bool sqlite_install_restore_dropped(struct sqlite_db *application, struct error *err);
/* Fails with CAUSE_BAD_STATEMENT if the table's rows cannot be read here. */
MUST_CHECK bool sqlite_check_readable(struct sqlite_db *connection, const struct table_info *info, struct error *err);

bool sqlite_install_plan_watch(struct db *db, const char *log, const struct source_table *source_tables, size_t count,
                               struct plan *plan, struct error *err);
bool sqlite_install_plan_unwatch(struct db *db, const char *log, const char *schema, const char *name,
                                 struct plan *plan, struct error *err);
