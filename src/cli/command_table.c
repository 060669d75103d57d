#include "cli/command_table.h"

#include "cli/commands/define.h"
#include "cli/commands/operate.h"
#include "cli/commands/run.h"
#include "cli/commands/script.h"
#include "cli/commands/show.h"
#include "cli/commands/status.h"
#include "cli/commands/verify.h"
#include "cli/commands/web.h"

#define PLANS OPTION_DRY_RUN, OPTION_SAVE_SQL, OPTION_SERVER
#define POLICIES OPTION_STRUCTURE, OPTION_ON_DDL, OPTION_ON_CONFLICT
#define SELECTS                                                                                                        \
    OPTION_TABLE, OPTION_EXCLUDE, OPTION_MAP_SCHEMA, OPTION_WHERE, OPTION_COLUMNS, OPTION_VIA, OPTION_REPLACE,         \
        OPTION_FIRE_TRIGGERS, OPTION_REPLACE_UNFIT, OPTION_ALLOW_KEYLESS_PARTITIONS, OPTION_SCHEMA, POLICIES,          \
        OPTION_LOAD, OPTION_FROM, OPTION_TWO_WAY, OPTION_CONFLICT_LEVEL
#define APPLIES                                                                                                        \
    OPTION_ONCE, OPTION_CONFLICT_EXIT, OPTION_ON_DONE, OPTION_LOADER, OPTION_EXIT_TIMEOUT, OPTION_TRACE, OPTION_JOBS,  \
        OPTION_MAX_LOAD_RATE, OPTION_WINDOWS, OPTION_AGENTS, OPTION_MEMORY, OPTION_SERVER, MONITORS, OPTION_MAX_LAG
#define MONITORS OPTION_METRICS, OPTION_LOG_JSON
#define ALTERS_SET                                                                                                     \
    OPTION_ACTIVATE, OPTION_REFRESH, SCHEDULES, OPTION_NO_EVENT, OPTION_VIA, OPTION_FIRE_TRIGGERS,                     \
        OPTION_NO_FIRE_TRIGGERS, OPTION_REPLACE_UNFIT, OPTION_NO_REPLACE_UNFIT, OPTION_CCD_SCHEMA, POLICIES
#define SCHEDULES OPTION_EVERY, OPTION_EVENT, OPTION_CONTINUOUS, OPTION_BLOCKING
#define REGISTERS                                                                                                      \
    OPTION_BEFORE_IMAGES, OPTION_SPLIT_UPDATES, OPTION_CHANGES_ONLY, OPTION_REFRESH_ONLY, OPTION_CCD, OPTION_COMPLETE, \
        OPTION_DISABLE_REFRESH, OPTION_COLUMNS, OPTION_CONFLICT_LEVEL, OPTION_RECAPTURE
#define ALTERS_SOURCE                                                                                                  \
    REGISTERS, OPTION_ADD_COLUMNS, OPTION_NO_BEFORE_IMAGES, OPTION_NO_SPLIT_UPDATES, OPTION_NO_CHANGES_ONLY,           \
        OPTION_NO_REFRESH_ONLY
#define DEFINES_MEMBER                                                                                                 \
    OPTION_TYPE, OPTION_CONDENSED, OPTION_COMPLETE, OPTION_UOW, OPTION_INTERNAL, OPTION_NO_INTERNAL, OPTION_COLUMNS,   \
        OPTION_KEY, OPTION_WHERE, OPTION_COMPUTE, OPTION_GROUP_BY, OPTION_LOAD, OPTION_FROM, OPTION_CONFLICT_LEVEL
#define ALTERS_MEMBER OPTION_REFRESH, OPTION_ADD_COLUMNS, OPTION_COMPUTE, OPTION_WHERE, OPTION_ALL_ROWS
#define REPORTS OPTION_JSON, OPTION_SERVER
#define VERIFIES                                                                                                       \
    OPTION_CONTROL, OPTION_SET, OPTION_QUALIFIER, OPTION_MAX_KEYS, OPTION_TIMEOUT, OPTION_MEMORY, OPTION_SCHEMA,       \
        OPTION_JSON
#define MANY SIZE_MAX

// clang-format off
const struct command commands[] = {
    {"sync", "SOURCE TARGET", 2, 2, OPTIONS(SELECTS, APPLIES, OPTION_DRY_RUN, OPTION_SAVE_SQL), NULL, command_sync,
     "Copy a database's tables, and keep the copies up to date",
     "Creates the target tables, loads them from one snapshot, and applies every committed\n"
     "change until it is stopped. Run it again to resume.\n"
     "--where and --columns apply to every table, unless they start with TABLE: as in 'orders:total > 0'.\n",
     "postgresql://app@db1/shop shop-copy.db --exclude 'tmp_*'"},
    {"check", "SOURCE [TARGET]", 1, 2, OPTIONS(SELECTS, REPORTS), NULL, command_check,
     "Show what would prevent sync, and how to fix it",
     "Changes nothing. Exits with 3 if there is a problem.\n",
     "postgresql://app@db1/shop postgresql://app@db2/shop"},
    {"status", "DATABASE", 1, 1, OPTIONS(REPORTS, OPTION_SCHEMA, OPTION_WATCH, OPTION_MAX_LAG), NULL, command_status,
     "Show the sets, sources and logs of a database",
     "For a sync, give its target, which is its control server. Exits with 3 if a set has failed, a process has died,\n"
     "or a set is past --max-lag.\n",
     "shop-copy.db --max-lag 1m"},
    {"web", "DATABASE...", 1, MANY,
     OPTIONS(OPTION_LISTEN, OPTION_ALLOW_HOST, OPTION_READ_ONLY, OPTION_MAX_LAG, OPTION_LOG_JSON, OPTION_SCHEMA,
             OPTION_SERVER),
     NULL, command_web,
     "Serve the Control Center, a console for your browser",
     "Prints the address to open, which includes the access token. Give the control servers, and the sources\n"
     "and targets that you want to define sets for.\n",
     "postgresql://app@db1/shop reports.db"},
    {"verify", "SOURCE TARGET", 2, 2, OPTIONS(VERIFIES, OPTION_TABLE, OPTION_REPAIR, OPTION_SERVER), NULL,
     command_verify,
     "Compare the copies with their sources, and list the rows that differ",
     "A running set is compared at one exact log position, so concurrent writes do not show as differences.\n"
     "Exits with 3 if rows differ, unless --repair has corrected them.\n",
     "postgresql://app@db1/shop shop-copy.db --table 'order*'"},
    {"cut-over", "SOURCE TARGET", 2, 2, OPTIONS(VERIFIES, PLANS), NULL, command_cut_over,
     "Make the target ready to take the source's place",
     "Waits until the target has caught up, advances its sequences and auto-increment counters, adds the\n"
     "constraints that replication left off, lists what it cannot copy, and verifies the rows.\n"
     "Stop the application's writes first. It is safe to run again.\n",
     "mysql://app@db1/shop postgresql://app@db2/shop --dry-run"},
    {"remove", "SOURCE [TARGET]", 1, 2, OPTIONS(PLANS, OPTION_SCHEMA), NULL, command_remove,
     "End replication, and drop everything that was created for it",
     "The replicated rows stay. Without TARGET, it ends replication to all targets of the source.\n",
     "postgresql://app@db1/shop shop-copy.db"},
    {"capture", "SOURCE", 1, 1,
     OPTIONS(OPTION_ONCE, OPTION_COLD, OPTION_MEMORY, OPTION_SCHEMA, OPTION_SERVER, MONITORS), NULL, command_capture,
     "Read a source's log into its change tables and its queues",
     "One Capture serves all the staged and queued sets of a source.\n",
     "postgresql://app@db1/shop"},
    {"apply", "CONTROL", 1, 1, OPTIONS(APPLIES, OPTION_QUALIFIER), NULL, command_apply,
     "Run the sets of one qualifier",
     "The qualifier is `default` unless one is given.\n",
     "postgresql://app@db2/reports --qualifier nightly --once"},
    {"script", "FILE", 1, 1, OPTIONS(PLANS), NULL, command_script,
     "Run an ASNCLP script, or a plan that --save-sql has saved",
     "Running it twice changes nothing. --server gives a URL to a name that the file uses.\n",
     "topology.asnclp --server shop=postgresql://app@db1/shop --server reports=reports.db"},
    {"export", "DATABASE...", 1, MANY, OPTIONS(OPTION_SCHEMA, OPTION_SERVER), NULL, command_export,
     "Print the current definitions as an ASNCLP script",
     "The script has each control server's sets with their sources, and each source's registrations.\n",
     "reports.db > topology.asnclp"},
    {"control-sql", "DATABASE", 1, 1, OPTIONS(OPTION_FOR, OPTION_SCHEMA, OPTION_SERVER), NULL, command_control_sql,
     "Print the SQL that creates the control tables",
     "Changes nothing. Customise it, and run it before anything is defined.\n",
     "postgresql://app@db1/shop --for source"},
    {"table list", "DATABASE", 1, 1, OPTIONS(REPORTS, OPTION_SCHEMA), NULL, command_table_list,
     "List the tables and views that could be sources", "",
     "postgresql://app@db1/shop"},
    {"source add", "SOURCE TABLE...", 2, MANY,
     OPTIONS(PLANS, REGISTERS, OPTION_SCHEMA, OPTION_ALLOW_KEYLESS_PARTITIONS), NULL, command_source_add,
     "Register tables and views as sources",
     "Gives each table a change table.\n"
     "A table whose changes are not logged becomes refresh-only.\n",
     "postgresql://app@db1/shop orders sales.customers"},
    {"source list", "SOURCE", 1, 1, OPTIONS(REPORTS, OPTION_SCHEMA), NULL, command_source_list,
     "List the registered tables", "",
     "postgresql://app@db1/shop"},
    {"source alter", "SOURCE TABLE", 2, 2, OPTIONS(PLANS, OPTION_SCHEMA, ALTERS_SOURCE), OPTIONS(ALTERS_SOURCE),
     command_source_alter,
     "Change a registration", "",
     "postgresql://app@db1/shop orders --disable-refresh yes"},
    {"source drop", "SOURCE TABLE...", 2, MANY, OPTIONS(PLANS, OPTION_SCHEMA), NULL, command_source_drop,
     "Drop registrations and their change tables", "",
     "postgresql://app@db1/shop orders"},
    {"source clone", "SOURCE OTHER [TABLE]...", 2, MANY, OPTIONS(PLANS, OPTION_SCHEMA), NULL, command_source_clone,
     "Register the same tables in another database", "",
     "postgresql://app@db1/shop postgresql://app@db7/shop"},
    {"set add", "CONTROL SET", 2, 2,
     OPTIONS(PLANS, OPTION_SOURCE, OPTION_TARGET, OPTION_QUALIFIER, OPTION_VIA, SCHEDULES, OPTION_ACTIVATE,
             OPTION_FIRE_TRIGGERS, OPTION_REPLACE_UNFIT, OPTION_SCHEMA, OPTION_CCD_SCHEMA, POLICIES),
     OPTIONS(OPTION_SOURCE), command_set_add,
     "Define a set: tables that are applied together",
     "The route is staged, the qualifier `default` and the set continuous, unless options say otherwise.\n",
     "reports.db sales --source postgresql://app@db1/shop --every 5m"},
    {"set list", "CONTROL", 1, 1, OPTIONS(REPORTS), NULL, command_set_list,
     "List the sets", "",
     "reports.db"},
    {"set alter", "CONTROL SET", 2, 2, OPTIONS(PLANS, OPTION_QUALIFIER, ALTERS_SET), OPTIONS(ALTERS_SET),
     command_set_alter,
     "Change a set",
     "A running Apply notices within a second. A change of route reloads the tables.\n",
     "reports.db sales --activate no"},
    {"set drop", "CONTROL SET", 2, 2, OPTIONS(PLANS, OPTION_QUALIFIER), NULL, command_set_drop,
     "Drop a set",
     "The replicated rows stay.\n",
     "reports.db sales"},
    {"set trail", "CONTROL SET", 2, 2, OPTIONS(REPORTS, OPTION_QUALIFIER, OPTION_MAX_ROWS), NULL, command_set_trail,
     "List a set's latest loads, cycles and failures", "",
     "reports.db sales --max-rows 20"},
    {"set clone", "CONTROL SET NEW_SET", 3, 3,
     OPTIONS(PLANS, OPTION_QUALIFIER, OPTION_NEW_QUALIFIER, OPTION_SOURCE, OPTION_TARGET, OPTION_CONTROL,
             OPTION_REPLACE),
     OPTIONS(OPTION_TARGET, OPTION_CONTROL), command_set_clone,
     "Define a set like another, for other servers",
     "The clone gets the members, the statements and the schedule, and the same source unless --source is given.\n",
     "reports.db sales sales_north --target north.db"},
    {"member add", "CONTROL SET TABLE", 3, 3,
     OPTIONS(PLANS, OPTION_QUALIFIER, OPTION_AS, DEFINES_MEMBER, OPTION_REPLACE, OPTION_ALLOW_KEYLESS_PARTITIONS), NULL,
     command_member_add,
     "Add a table to a set",
     "Registers the table and creates its copy, if need be. Apply then loads it.\n"
     "In --columns, NEW=NAME renames a column, and XNAME is its before image.\n",
     "reports.db sales orders --as shop_orders"},
    {"member list", "CONTROL [SET]", 1, 2, OPTIONS(REPORTS), NULL, command_member_list,
     "List the members", "",
     "reports.db sales"},
    {"member alter", "CONTROL SET TABLE", 3, 3, OPTIONS(PLANS, OPTION_QUALIFIER, ALTERS_MEMBER), OPTIONS(ALTERS_MEMBER),
     command_member_alter,
     "Change or reload one member",
     "New columns are added to the target table. A copy is then reloaded; a history table keeps its rows.\n",
     "reports.db sales orders --refresh"},
    {"member drop", "CONTROL SET TABLE", 3, 3, OPTIONS(PLANS, OPTION_QUALIFIER), NULL, command_member_drop,
     "Take a table out of a set",
     "The replicated rows stay. `sync` leaves the table out until it is given --table TABLE --replace.\n",
     "reports.db sales orders"},
    {"member clone", "CONTROL SET TABLE NEW", 4, 4, OPTIONS(PLANS, OPTION_QUALIFIER, OPTION_WHERE, OPTION_REPLACE),
     NULL, command_member_clone,
     "Add a member like another, with a new target table",
     "The clone gets the same source, type, columns and key, and the same predicate unless --where is given.\n",
     "reports.db sales north_orders south_orders --where \"region = 'south'\""},
    {"statement add", "CONTROL SET SQL", 3, 3, OPTIONS(PLANS, OPTION_QUALIFIER, OPTION_WHEN, OPTION_ACCEPT),
     OPTIONS(OPTION_WHEN), command_statement_add,
     "Add SQL that a set runs in each cycle",
     "At the target it runs in the transaction that applies the changes.\n",
     "reports.db sales 'DELETE FROM cache' --when after"},
    {"statement list", "CONTROL [SET]", 1, 2, OPTIONS(REPORTS), NULL, command_statement_list,
     "List the statements", "",
     "reports.db sales"},
    {"statement drop", "CONTROL SET NUMBER", 3, 3, OPTIONS(PLANS, OPTION_QUALIFIER), NULL, command_statement_drop,
     "Drop a statement", "",
     "reports.db sales 1"},
    {"event post", "CONTROL NAME", 2, 2, OPTIONS(PLANS, OPTION_AT, OPTION_END_OF_PERIOD), NULL, command_event_post,
     "Start a cycle of the sets that wait for an event", "",
     "reports.db closing --at '2026-01-31 18:00' --end-of-period '2026-01-31 16:00'"},
    {"event list", "CONTROL", 1, 1, OPTIONS(REPORTS), NULL, command_event_list,
     "List the events", "",
     "reports.db"},
    {"load prepare", "SOURCE", 1, 1,
     OPTIONS(OPTION_TABLE, OPTION_EXCLUDE, OPTION_ALLOW_KEYLESS_PARTITIONS, OPTION_SCHEMA, OPTION_SERVER,
             OPTION_DRY_RUN), NULL, command_load_prepare,
     "Keep a source's changes for a snapshot that you are about to take",
     "Afterwards, `sync --load none` to the restored snapshot applies them.\n",
     "postgresql://app@db1/shop"},
    {"load cancel", "SOURCE", 1, 1, OPTIONS(PLANS, OPTION_SCHEMA), NULL, command_load_cancel,
     "Discard the changes that `load prepare` keeps", "",
     "postgresql://app@db1/shop"},
    {"load begin", "CONTROL SET [TABLE]...", 2, MANY, OPTIONS(PLANS, OPTION_QUALIFIER), NULL, command_load_begin,
     "Begin a manual load: Apply stops writing to these tables",
     "Their changes are kept from now on. The other members continue to replicate.\n",
     "reports.db sales orders"},
    {"load done", "CONTROL SET [TABLE]...", 2, MANY, OPTIONS(PLANS, OPTION_QUALIFIER, OPTION_FROM), NULL,
     command_load_done,
     "End a manual load: Apply resumes writing to these tables", "",
     "reports.db sales"},
    {"exception list", "CONTROL SET", 2, 2, OPTIONS(REPORTS, OPTION_QUALIFIER, OPTION_MAX_ROWS), NULL,
     command_exception_list,
     "List the latest conflicts and rejected rows", "",
     "reports.db sales"},
    {"exception retry", "CONTROL SET", 2, 2, OPTIONS(PLANS, OPTION_QUALIFIER, OPTION_ID), NULL, command_exception_retry,
     "Retry the change that stopped a set", "",
     "reports.db sales"},
    {"exception skip", "CONTROL SET", 2, 2, OPTIONS(PLANS, OPTION_QUALIFIER, OPTION_ID), NULL, command_exception_skip,
     "Skip the change that stopped a set, and record that",
     "The rest of its transaction is applied.\n",
     "reports.db sales"},
    {"exception force", "CONTROL SET", 2, 2, OPTIONS(PLANS, OPTION_QUALIFIER, OPTION_ID), NULL, command_exception_force,
     "Apply the change that stopped a set, despite its conflict", "",
     "reports.db sales"},
    {"rejection list", "CONTROL SET", 2, 2, OPTIONS(REPORTS, OPTION_QUALIFIER, OPTION_MAX_ROWS), NULL,
     command_rejection_list,
     "List a replica's changes that the master has rejected",
     "With --json, each shows its old row, its new row and the master's row.\n",
     "branch.db sales --json"},
    {"rejection clear", "CONTROL SET", 2, 2, OPTIONS(PLANS, OPTION_QUALIFIER, OPTION_STARTING, OPTION_THROUGH), NULL,
     command_rejection_clear,
     "Delete the records of rejected changes that you have handled", "",
     "branch.db sales"},
    {"recover", "CONTROL SET [TABLE]...", 2, MANY, OPTIONS(PLANS, OPTION_QUALIFIER, OPTION_SINCE, OPTION_CLEAR), NULL,
     command_recover,
     "Apply kept changes again to restored tables",
     "The --keep-applied option of `prune` sets how long changes are kept.\n",
     "reports.db sales orders --since '2026-01-31 02:00'"},
    {"prune", "SOURCE", 1, 1, OPTIONS(PLANS, OPTION_SCHEMA, OPTION_KEEP_APPLIED, OPTION_RETENTION), NULL, command_prune,
     "Prune the change tables now", "",
     "postgresql://app@db1/shop --keep-applied 2d"},
    {"suspend", "SOURCE", 1, 1, OPTIONS(PLANS, OPTION_SCHEMA), NULL, command_suspend,
     "Pause Capture and direct sets",
     "The source keeps its log meanwhile.\n",
     "postgresql://app@db1/shop"},
    {"resume", "SOURCE", 1, 1, OPTIONS(PLANS, OPTION_SCHEMA), NULL, command_resume,
     "Resume Capture and direct sets", "",
     "postgresql://app@db1/shop"},
    {0},
};
// clang-format on
