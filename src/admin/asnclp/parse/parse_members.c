#include "admin/asnclp/parse/parse_members.h"

#include <ctype.h>
#include <strings.h>

static void parse_column_names(struct grammar *grammar, struct text_list *names)
{
    struct scanner *in = &grammar->in;
    scanner_need(in, "(");
    do {
        text_list_add(names, grammar_column(grammar), grammar->arena);
        (void)scanner_take_quietly(in, "+|-|ASC|DESC");
    } while (grammar_list_continues(grammar, names->count));
    scanner_need(in, ")");
}

static struct listed_column parse_listed_column(struct grammar *grammar)
{
    struct scanner *in = &grammar->in;
    struct listed_column column = {.kind = LISTED_IMAGE};
    if (scanner_take(in, "EXPRESSION")) {
        column = (struct listed_column){LISTED_EITHER, .source = scanner_quoted(in, "a column or SQL in quotes")};
    } else if (scanner_take(in, "COMPUTE")) {
        column = (struct listed_column){LISTED_COMPUTED, .source = scanner_quoted(in, "an SQL expression in quotes")};
    } else {
        column.kind = scanner_take(in, "BEFORE") ? LISTED_BEFORE_IMAGE : LISTED_IMAGE;
        column.source = scanner_name(in, "a column's name").text;
    }
    if (scanner_take(in, "TARGET")) {
        column.name = script_name_folded(scanner_name(in, "a column's name"), grammar->arena);
    } else if (column.kind == LISTED_COMPUTED) {
        scanner_fail(in);
    }
    return column;
}

static void parse_columns(struct grammar *grammar, struct member_task *member)
{
    struct scanner *in = &grammar->in;
    struct member_spec *spec = &member->spec;
    if (scanner_take(in, "EXCLUDE")) {
        parse_column_names(grammar, &member->excluded);
        return;
    }
    spec->lists_all = !scanner_take(in, "ALL");
    if (!spec->lists_all) {
        (void)scanner_take(in, "REGISTERED");
    }
    if (!scanner_take(in, "INCLUDE")) {
        if (spec->lists_all) {
            scanner_fail(in);
        }
        return;
    }
    scanner_need(in, "(");
    do {
        *ARENA_PUSH(grammar->arena, spec->listed, spec->listed_count) = parse_listed_column(grammar);
    } while (grammar_list_continues(grammar, spec->listed_count));
    scanner_need(in, ")");
}

static bool take_ccd_option(struct grammar *grammar, struct member_spec *spec)
{
    struct scanner *in = &grammar->in;
    if (grammar_take_once(grammar, "COMPLETE")) {
        spec->starts_empty = !scanner_switch(in);
    } else if (grammar_take_once(grammar, "CONDENSED")) {
        spec->keeps_history = !scanner_switch(in);
    } else if (scanner_take(in, "WITH UOW COLS")) {
        spec->type = target_type_numbered(STRUCTURE_JOINED_CCD);
        if (!scanner_take(in, "ALL") && scanner_sees(in, "(")) {
            parse_column_names(grammar, &(struct text_list){0});
            grammar_ignore(grammar, "the list after WITH UOW COLS", "the table gets all of them");
        }
    } else if (scanner_take_quietly(in, "JOIN CD UOW")) {
        spec->type = target_type_numbered(STRUCTURE_JOINED_CCD);
    } else if (scanner_take(in, "INTERNAL")) {
        spec->is_internal = true;
    } else {
        return scanner_take_quietly(in, "EXTERNAL") ||
               grammar_take_ignored(grammar,
                                    (const struct ignored_clause[]){
                                        {"AS SOURCE", "register the table with CREATE REGISTRATION"}, {NULL, NULL}});
    }
    return true;
}

static void parse_type(struct grammar *grammar, struct member_spec *spec)
{
    static const char *const words[] = {
        "USERCOPY|USERTABLE", "PIT", "BASEAGGREGATE", "CHANGEAGGREGATE", "REPLICA", "CCD", NULL};
    static const enum target_structure structures[] = {STRUCTURE_COPY,           STRUCTURE_POINT_IN_TIME,
                                                       STRUCTURE_BASE_AGGREGATE, STRUCTURE_CHANGE_AGGREGATE,
                                                       STRUCTURE_REPLICA,        STRUCTURE_CCD};
    spec->type = target_type_numbered(structures[scanner_choose(&grammar->in, words)]);
    while (spec->type->is_ccd && take_ccd_option(grammar, spec)) {
    }
}

/* Q replication writes WHERE first, and a colon before each column. */
static const char *plain_condition(const char *text, struct arena *arena)
{
    struct buffer plain = {0};
    const char *start = text + strspn(text, " \t\n");
    if (strncasecmp(start, "WHERE", 5) == 0 && start[5] != '\0' && strchr(" \t\n(:", start[5]) != NULL) {
        start += 5 + strspn(start + 5, " \t\n");
    }
    char quote = '\0';
    for (const char *at = start; *at != '\0'; at++) {
        quote = *at == quote ? '\0' : quote == '\0' && strchr("'\"`", *at) != NULL ? *at : quote;
        bool marks_column = *at == ':' && quote == '\0' && (at == start || at[-1] != ':') &&
                            (isalpha((unsigned char)at[1]) || at[1] == '_' || at[1] == '"');
        if (!marks_column) {
            buffer_add_byte(&plain, *at);
        }
    }
    return buffer_finish(&plain, arena);
}

static void parse_target(struct grammar *grammar, struct member_task *member)
{
    struct scanner *in = &grammar->in;
    grammar_forbid(grammar, "NAMING|TABLE PREFIX|SUFFIX|OWNER|NAME", "target tables cannot be named by a rule",
                   "give each its name with TARGET NAME, or leave that out for the source's");
    if (scanner_take(in, "NAME") ||
        (scanner_sees(in, "$") &&
         !scanner_sees(in, "DEFINITION|IN|TYPE|COLS|TRGCOLS|KEYS|WHERE|LOAD|CONFLICT|ERROR|REPLACE|OKSQLSTATES"))) {
        member->target = grammar_table(grammar);
    }
}

static bool take_loading(struct grammar *grammar, struct member_task *member)
{
    struct scanner *in = &grammar->in;
    if (grammar_take_once(grammar, "HAS LOAD PHASE") ||
        (!scanner_sees(in, "LOAD TYPE") && grammar_take_once(grammar, "LOAD"))) {
        member->spec.load = (enum load_kind)scanner_choose(
            in,
            (const char *const[]){[LOAD_AUTO] = "AUTO|I", [LOAD_MANUAL] = "MANUAL|E", [LOAD_NONE] = "NONE|N", NULL});
        member->spec.from =
            scanner_take(in, "FROM") ? script_name_folded(scanner_name(in, "a position"), grammar->arena) : NULL;
    } else if (scanner_take(in, "REPLACE")) {
        member->options.replace = true;
    } else if (scanner_take(in, "NO INTERNAL")) {
        member->spec.avoids_internal = true;
    } else if (scanner_take(in, "ALLOW KEYLESS PARTITIONS")) {
        member->options.allow_keyless_partitions = true;
    } else {
        return false;
    }
    return true;
}

static bool take_ignored_member_clause(struct grammar *grammar)
{
    static const char policy[] = "the set's ON CONFLICT decides, and a rejected row stops the set";
    static const char loading[] = "Apply loads tables itself, unless it is given --loader";
    static const struct ignored_clause ignored[] = {
        {"TGT KEY CHANGE $", "a change of key is always applied"},
        {"SETTYPE $", "a set runs both ways if its members are replicas"},
        {"CONFLICT ACTION $", policy},
        {"ERROR ACTION $", policy},
        {"OKSQLSTATES $", policy},
        {"LOAD TYPE $", loading},
        {"LOADX TYPE NO ASNLOAD", loading},
        {"LOADX TYPE USER DEFINED", loading},
        {"LOADX TYPE CROSSLOADER LOAD SRC NICKNAME $ . $", loading},
        {"LOADX TYPE LOAD|IMPORT EXPORT", loading},
        {"LOADX TYPE NO LOAD", "LOAD NONE leaves a table as it is"},
        {"ALL CHANGED ROWS $", "the registration's CAPTURE decides"},
        {"REPLICATE ADD COLUMN $", "the set's ON DDL decides"},
        {"START AUTOMATICALLY $", "a member starts when Capture and Apply run"},
        {"SPILL_MODELQ $", NULL},
        {"CAPTURE_LOAD $", NULL},
        {NULL, NULL}};
    struct scanner *in = &grammar->in;
    grammar_forbid(grammar, "SUPPRESS DELETES Y|YES|ON", "a copy cannot leave out deletes",
                   "use TYPE CCD, which keeps a deleted row and marks it");
    grammar_forbid(grammar, "ACTIVATE NO|ONCE", "one member of a set cannot be switched off alone",
                   "give ACTIVATE to the set, or put the member in a set of its own");
    return scanner_take_quietly(in, "ACTIVATE YES") || scanner_take_quietly(in, "SUPPRESS DELETES N|NO|OFF") ||
           scanner_take_quietly(in, "OPTIONS|DEFINITION|EXIST") || grammar_take_tablespace(grammar) ||
           grammar_take_ignored(grammar, ignored);
}

static bool take_member_clause(struct grammar *grammar, struct member_task *member)
{
    struct scanner *in = &grammar->in;
    struct member_spec *spec = &member->spec;
    if (member->target.name.text == NULL && scanner_take(in, "TARGET")) {
        parse_target(grammar, member);
    } else if (grammar_take_once(grammar, "TYPE")) {
        parse_type(grammar, spec);
    } else if (scanner_take(in, "WHERE")) {
        text_list_add(&spec->conditions, scanner_quoted(in, "a predicate in quotes"), grammar->arena);
    } else if (scanner_take(in, "SEARCH CONDITION")) {
        const char *condition = scanner_quoted(in, "a predicate in quotes");
        text_list_add(&spec->conditions, plain_condition(condition, grammar->arena), grammar->arena);
    } else if (grammar_take_once(grammar, "CHANGES WHERE")) {
        spec->change_predicate = scanner_quoted(in, "a predicate in quotes");
    } else if (spec->listed_count + member->excluded.count == 0 && scanner_take(in, "COLS|TRGCOLS")) {
        parse_columns(grammar, member);
    } else if (grammar_take_once(grammar, "COLUMN CHOICE")) {
        spec->sets_choice = true;
        spec->choice = (enum column_choice)scanner_choose(in, column_choice_names);
    } else if (grammar_take_once(grammar, "KEYS")) {
        spec->is_keyless = scanner_take(in, "NONE");
        if (!spec->is_keyless) {
            parse_column_names(grammar, &spec->key);
        }
    } else if (grammar_take_once(grammar, "GROUP BY")) {
        parse_column_names(grammar, &spec->group_by);
    } else {
        return take_loading(grammar, member) || take_ignored_member_clause(grammar);
    }
    return true;
}

static void finish_member(struct grammar *grammar, struct script_task *task)
{
    struct member_task *member = &task->member;
    member->spec.type = target_type_numbered(STRUCTURE_COPY);
    while (take_member_clause(grammar, member)) {
    }
    if (member->spec.type->aggregates ? !member->spec.lists_all : member->spec.group_by.count > 0) {
        scanner_refuse(
            &grammar->in, grammar->statement,
            member->spec.type->aggregates ? "expected COLS INCLUDE for an aggregate"
                                          : "expected TYPE BASEAGGREGATE or CHANGEAGGREGATE with GROUP BY",
            "write it as in TYPE BASEAGGREGATE COLS INCLUDE (state, EXPRESSION \"sum(amount)\" TARGET total)");
    }
    if (task->tables.items->name.text == NULL && member->target.name.text != NULL) {
        scanner_refuse(&grammar->in, grammar->statement, "the tables of a pattern cannot share one TARGET NAME",
                       "leave it out, or name one source table");
    }
    grammar_add_task(grammar, task, NEEDS_CONTROL);
}

void parse_members_create(struct grammar *grammar)
{
    struct script_task task = grammar_begin_task(grammar, TASK_CREATE_MEMBER);
    grammar_set_name(grammar, &task);
    while (take_ignored_member_clause(grammar)) {
    }
    scanner_need(&grammar->in, "SOURCE");
    *ARENA_PUSH(grammar->arena, task.tables.items, task.tables.count) = grammar_tables(grammar, NULL);
    finish_member(grammar, &task);
}

static bool take_member_to_drop(struct grammar *grammar, struct script_task *task)
{
    struct scanner *in = &grammar->in;
    if (scanner_take(in, "SOURCE")) {
        *ARENA_PUSH(grammar->arena, task->tables.items, task->tables.count) = grammar_tables(grammar, NULL);
    }
    if (scanner_take(in, "TARGET")) {
        (void)scanner_take(in, "NAME");
        task->member.target = grammar_table(grammar);
    }
    return task->tables.count > 0 || task->member.target.name.text != NULL;
}

void parse_members_drop(struct grammar *grammar)
{
    struct script_task task = grammar_begin_task(grammar, TASK_DROP_MEMBER);
    grammar_set_name(grammar, &task);
    if (!take_member_to_drop(grammar, &task)) {
        scanner_fail(&grammar->in);
    }
    grammar_add_task(grammar, &task, NEEDS_CONTROL);
}

static void take_map(struct scanner *in, struct script_name *map)
{
    if (scanner_take(in, "USING REPLQMAP") || scanner_take_quietly(in, "REPLQMAP")) {
        *map = scanner_name(in, "a map's name");
    }
}

static struct script_task begin_subscription(struct grammar *grammar, enum task_kind kind, struct script_name map)
{
    struct scanner *in = &grammar->in;
    struct script_task task = grammar_begin_task(grammar, kind);
    task.line = scanner_token(in)->line;
    task.column = scanner_token(in)->column;
    task.set = map;
    if (scanner_take(in, "SUBNAME")) {
        task.member.subscription = scanner_name(in, "a subscription's name");
    }
    (void)grammar_take_ignored(
        grammar, (const struct ignored_clause[]){{"DESC $", "descriptions are not stored"}, {NULL, NULL}});
    take_map(in, &task.set);
    if (task.set.text == NULL) {
        scanner_fail(in);
    }
    return task;
}

/* The subscriptions stand in one pair of brackets, or each in its own. */
static void parse_subscriptions(struct grammar *grammar, struct script_name map,
                                void (*parse_one)(struct grammar *grammar, struct script_name map))
{
    struct scanner *in = &grammar->in;
    scanner_need(in, "(");
    do {
        parse_one(grammar, map);
    } while (scanner_take(in, ",") || (scanner_sees(in, ") ,") && scanner_take(in, ") , (")));
    scanner_need(in, ")");
}

static void parse_new_subscription(struct grammar *grammar, struct script_name map)
{
    struct script_task task = begin_subscription(grammar, TASK_CREATE_MEMBER, map);
    *ARENA_PUSH(grammar->arena, task.tables.items, task.tables.count) = grammar_tables(grammar, "SRC");
    finish_member(grammar, &task);
}

void parse_members_create_qsubs(struct grammar *grammar)
{
    struct script_name map = {0};
    grammar_forbid(grammar, "SUBTYPE B|P", "there is no bidirectional or peer-to-peer Q replication",
                   "use CREATE MEMBER with TYPE REPLICA");
    (void)scanner_take_quietly(&grammar->in, "SUBTYPE U");
    take_map(&grammar->in, &map);
    parse_subscriptions(grammar, map, parse_new_subscription);
}

static void parse_old_subscription(struct grammar *grammar, struct script_name map)
{
    struct script_task task = begin_subscription(grammar, TASK_DROP_MEMBER, map);
    if (!take_member_to_drop(grammar, &task) && task.member.subscription.text == NULL) {
        scanner_fail(&grammar->in);
    }
    grammar_add_task(grammar, &task, NEEDS_CONTROL);
}

void parse_members_drop_qsubs(struct grammar *grammar)
{
    struct scanner *in = &grammar->in;
    struct script_task task = grammar_begin_task(grammar, TASK_DROP_MEMBER);
    (void)scanner_take_quietly(in, "SUBTYPE U");
    bool is_all = scanner_take(in, "ALL");
    take_map(in, &task.set);
    if (!is_all && !scanner_take(in, "ALL")) {
        parse_subscriptions(grammar, task.set, parse_old_subscription);
        return;
    }
    if (task.set.text == NULL) {
        scanner_fail(in);
    }
    grammar_add_task(grammar, &task, NEEDS_CONTROL);
}
