#include "cli/cli.h"

#include "base/log.h"
#include "cli/commands.h"

#define PLANS OPTION_DRY_RUN, OPTION_SAVE_SQL, OPTION_SERVER
#define SELECTS                                                                                                        \
    OPTION_TABLE, OPTION_EXCLUDE, OPTION_MAP_SCHEMA, OPTION_VIA, OPTION_REPLACE, OPTION_FIRE_TRIGGERS,                 \
        OPTION_REPLACE_UNFIT, OPTION_ALLOW_KEYLESS_PARTITIONS, OPTION_SCHEMA
#define APPLIES OPTION_ONCE, OPTION_JOBS, OPTION_MAX_LOAD_RATE, OPTION_MEMORY, OPTION_SERVER
#define ALTERS_SET                                                                                                     \
    OPTION_ACTIVATE, OPTION_REFRESH, OPTION_VIA, OPTION_FIRE_TRIGGERS, OPTION_NO_FIRE_TRIGGERS, OPTION_REPLACE_UNFIT,  \
        OPTION_NO_REPLACE_UNFIT
#define REPORTS OPTION_JSON, OPTION_SERVER
#define MANY SIZE_MAX

// clang-format off
static const struct command commands[] = {
    {"sync", "SOURCE TARGET", 2, 2, OPTIONS(SELECTS, APPLIES, OPTION_DRY_RUN, OPTION_SAVE_SQL), NULL, command_sync,
     "Copy a database's tables, and keep the copies up to date",
     "Creates the target tables, loads them from one snapshot, and follows every committed\n"
     "change until it is stopped. Run again, it resumes.\n",
     "postgresql://app@db1/shop shop-copy.db --exclude 'tmp_*'"},
    {"check", "SOURCE [TARGET]", 1, 2, OPTIONS(SELECTS, REPORTS), NULL, command_check,
     "Show what stands in the way of sync, and the exact fix",
     "Changes nothing. Exits with 3 if there is a problem.\n",
     "postgresql://app@db1/shop postgresql://app@db2/shop"},
    {"status", "DATABASE", 1, 1, OPTIONS(REPORTS, OPTION_SCHEMA), NULL, command_status,
     "Show the sets, sources and logs of a database",
     "The control server of a sync is its target. Exits with 3 if a set has failed.\n",
     "shop-copy.db"},
    {"remove", "SOURCE [TARGET]", 1, 2, OPTIONS(PLANS, OPTION_SCHEMA), NULL, command_remove,
     "End replication, and undo all that was set up for it",
     "The replicated rows stay. Without TARGET it frees the source of all its targets.\n",
     "postgresql://app@db1/shop shop-copy.db"},
    {"capture", "SOURCE", 1, 1, OPTIONS(OPTION_ONCE, OPTION_COLD, OPTION_MEMORY, OPTION_SCHEMA, OPTION_SERVER), NULL, command_capture,
     "Read a source's log into its change tables",
     "One Capture serves all the staged sets of a source.\n",
     "postgresql://app@db1/shop"},
    {"apply", "CONTROL", 1, 1, OPTIONS(APPLIES, OPTION_QUALIFIER), NULL, command_apply,
     "Run the sets of one qualifier",
     "The qualifier is `default` unless one is given.\n",
     "postgresql://app@db2/reports --qualifier nightly --once"},
    {"script", "FILE", 1, 1, OPTIONS(OPTION_SERVER, OPTION_DRY_RUN), NULL, command_script,
     "Run a plan that --save-sql has saved",
     "It can be edited first, and run again safely.\n",
     "sales.sql --server shop_3fa2c1=postgresql://app@db9/shop"},
    {"control-sql", "DATABASE", 1, 1, OPTIONS(OPTION_FOR, OPTION_SCHEMA, OPTION_SERVER), NULL, command_control_sql,
     "Print the SQL that creates the control tables",
     "Changes nothing. Customise it, and run it before anything is defined.\n",
     "postgresql://app@db1/shop --for source"},
    {"source add", "SOURCE TABLE...", 2, MANY, OPTIONS(PLANS, OPTION_SCHEMA, OPTION_ALLOW_KEYLESS_PARTITIONS), NULL, command_source_add,
     "Register tables for staging",
     "Gives each a change table. On PostgreSQL it also sets REPLICA IDENTITY FULL.\n",
     "postgresql://app@db1/shop orders sales.customers"},
    {"source list", "SOURCE", 1, 1, OPTIONS(REPORTS, OPTION_SCHEMA), NULL, command_source_list,
     "List the registered tables", "",
     "postgresql://app@db1/shop"},
    {"source alter", "SOURCE TABLE", 2, 2, OPTIONS(PLANS, OPTION_SCHEMA, OPTION_DISABLE_REFRESH), OPTIONS(OPTION_DISABLE_REFRESH), command_source_alter,
     "Change a registration", "",
     "postgresql://app@db1/shop orders --disable-refresh yes"},
    {"source drop", "SOURCE TABLE...", 2, MANY, OPTIONS(PLANS, OPTION_SCHEMA), NULL, command_source_drop,
     "Drop registrations and their change tables", "",
     "postgresql://app@db1/shop orders"},
    {"set add", "CONTROL SET", 2, 2,
     OPTIONS(PLANS, OPTION_SOURCE, OPTION_TARGET, OPTION_QUALIFIER, OPTION_VIA, OPTION_FIRE_TRIGGERS, OPTION_REPLACE_UNFIT, OPTION_SCHEMA), OPTIONS(OPTION_SOURCE), command_set_add,
     "Define a set: tables that are applied together",
     "The route is staged, and the qualifier `default`, unless they are given.\n",
     "reports.db sales --source postgresql://app@db1/shop"},
    {"set list", "CONTROL", 1, 1, OPTIONS(REPORTS), NULL, command_set_list,
     "List the sets", "",
     "reports.db"},
    {"set alter", "CONTROL SET", 2, 2, OPTIONS(PLANS, OPTION_QUALIFIER, ALTERS_SET), OPTIONS(ALTERS_SET), command_set_alter,
     "Change a set",
     "A running Apply notices within a second. A change of route reloads the tables.\n",
     "reports.db sales --activate no"},
    {"set drop", "CONTROL SET", 2, 2, OPTIONS(PLANS, OPTION_QUALIFIER), NULL, command_set_drop,
     "Drop a set",
     "The replicated rows stay.\n",
     "reports.db sales"},
    {"member add", "CONTROL SET TABLE", 3, 3,
     OPTIONS(PLANS, OPTION_QUALIFIER, OPTION_AS, OPTION_REPLACE, OPTION_ALLOW_KEYLESS_PARTITIONS), NULL, command_member_add,
     "Add a table to a set",
     "Registers the table and creates its copy, if need be. Apply then loads it.\n",
     "reports.db sales orders --as shop_orders"},
    {"member list", "CONTROL [SET]", 1, 2, OPTIONS(REPORTS), NULL, command_member_list,
     "List the members", "",
     "reports.db sales"},
    {"member alter", "CONTROL SET TABLE", 3, 3, OPTIONS(PLANS, OPTION_QUALIFIER, OPTION_REFRESH), OPTIONS(OPTION_REFRESH), command_member_alter,
     "Have one member loaded afresh", "",
     "reports.db sales orders --refresh"},
    {"member drop", "CONTROL SET TABLE", 3, 3, OPTIONS(PLANS, OPTION_QUALIFIER), NULL, command_member_drop,
     "Take a table out of a set",
     "The replicated rows stay.\n",
     "reports.db sales orders"},
};
// clang-format on

static bool in_group(const struct command *command, const char *group)
{
    return text_starts_with(command->name, group) && command->name[strlen(group)] == ' ';
}

/* Lists all commands, or those of a group such as `set`. */
static void print_overview(const char *group, FILE *out)
{
    const struct command *first = NULL;
    (void)fprintf(out, "%sUsage: spillway COMMAND [ARGUMENT]... [OPTION]...\n\nCommands:\n",
                  group == NULL ? "Spillway keeps tables in step across databases.\n\n" : "");
    for (const struct command *command = commands; command < commands + COUNT_OF(commands); command++) {
        if (group == NULL || in_group(command, group)) {
            (void)fprintf(out, "  %-13s %-18s %s\n", command->name, command->arguments, command->summary);
            first = first != NULL ? first : command;
        }
    }
    (void)fprintf(out,
                  "\nA database is a postgresql:// URL, the path of a SQLite file, or a name from the servers file.\n"
                  "Exit status: 0 done, 1 failed or stopped, 2 wrong usage, 3 ran and found ill health.\n"
                  "`spillway COMMAND --help` shows a command's options.\n");
    if (first != NULL) {
        (void)fprintf(out, "\nExample:\n  spillway %s %s\n", first->name, first->example);
    }
}

static bool asks_for_help(const char *word)
{
    return text_equal(word, "--help") || text_equal(word, "-h") || text_equal(word, "help");
}

/* Leaves *found NULL if the words asked for an overview, which has then been printed. */
static bool find_command(int count, char **words, struct arena *arena, const struct command **found, struct error *err)
{
    const char *group = NULL;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        group = in_group(&commands[i], words[0]) ? words[0] : group;
    }
    if (group != NULL && count > 1 && asks_for_help(words[1])) {
        print_overview(group, stdout);
        return true;
    }
    const char *name = group != NULL && count > 1 ? arena_format(arena, "%s %s", group, words[1]) : words[0];
    const char *similar = NULL;
    for (const struct command *command = commands; command < commands + COUNT_OF(commands); command++) {
        if (text_equal(command->name, name)) {
            *found = command;
            return true;
        }
        similar = similar == NULL && text_resembles(name, command->name) ? command->name : similar;
    }
    error_set(err, ERROR_USAGE, "there is no command \"%s\"", word_for_display(name, arena));
    if (similar != NULL) {
        return error_hint(err, "did you mean `spillway %s`?", similar);
    }
    return group != NULL ? error_hint(err, "`spillway %s` takes add, list, alter or drop", group)
                         : error_hint(err, "`spillway --help` lists the commands");
}

static bool run(int count, char **words, struct invocation *invocation, struct error *err)
{
    struct admin *admin = &invocation->admin;
    const struct command *command = NULL;
    bool help = asks_for_help(words[0]);
    if (help && count == 1) {
        print_overview(NULL, stdout);
        return true;
    }
    if (!find_command(count - help, words + help, &admin->arena, &command, err)) {
        return false;
    }
    if (command == NULL) {
        return true;
    }
    int used = help + (strchr(command->name, ' ') != NULL ? 2 : 1);
    if (!help && !options_parse(command, count - used, words + used, invocation, err)) {
        return false;
    }
    if (help || option_given(invocation, OPTION_HELP)) {
        options_print_help(command, stdout);
        return true;
    }
    for (size_t i = 0; i < invocation->values[OPTION_SERVER].count; i++) {
        if (!servers_add_override(&admin->servers, invocation->values[OPTION_SERVER].items[i], err)) {
            return false;
        }
    }
    admin->capture_schema =
        option_given(invocation, OPTION_SCHEMA) ? option_text(invocation, OPTION_SCHEMA) : DEFAULT_CONTROL_SCHEMA;
    admin->dry_run = option_given(invocation, OPTION_DRY_RUN);
    admin->save_path = option_text(invocation, OPTION_SAVE_SQL);
    return servers_read_file(&admin->servers, err) && command->run(invocation, err);
}

int cli_main(int count, char **words, const char *drivers)
{
    if (count < 2) {
        print_overview(NULL, stderr);
        return EXIT_USAGE;
    }
    if (text_equal(words[1], "--version")) {
        printf("spillway %s (drivers: %s)\n", SPILLWAY_VERSION, drivers);
        return EXIT_DONE;
    }
    struct invocation invocation = {0};
    struct error err = {0};
    bool ok = admin_finish(&invocation.admin, run(count - 1, words + 1, &invocation, &err), &err);
    if (ok && (fflush(stdout) != 0 || ferror(stdout))) {
        ok = error_set(&err, ERROR_STOP, "cannot write to standard output");
    }
    if (ok) {
        return invocation.unhealthy ? EXIT_UNHEALTHY : EXIT_DONE;
    }
    if (err.hint[0] == '\0') {
        error_hint(&err, "nothing is lost: mend the cause, then run this again");
    }
    log_error(&err);
    return err.kind == ERROR_USAGE ? EXIT_USAGE : EXIT_FAILED;
}
