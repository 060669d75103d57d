#include "cli/commands/define.h"

#include "admin/operate/clone.h"
#include "admin/operate/remove.h"
#include "cli/print.h"
#include "define/definition_lock.h"
#include "define/member/members.h"
#include "define/set/set_alter.h"
#include "define/set/statements_events.h"
#include "define/source/sources.h"

bool command_remove(struct invocation *invocation, struct error *err)
{
    const struct text_list *arguments = &invocation->arguments;
    return remove_replication(&invocation->session, arguments->items[0],
                              arguments->count > 1 ? arguments->items[1] : NULL, err);
}

static struct source_request source_request(const struct invocation *invocation)
{
    return (struct source_request){
        .source = invocation->arguments.items[0],
        .tables = arguments_from(invocation, 1),
        .options = {.columns = invocation->values[OPTION_COLUMNS],
                    .more_columns = invocation->values[OPTION_ADD_COLUMNS],
                    .before_images = option_switch(invocation, OPTION_BEFORE_IMAGES, OPTION_NO_BEFORE_IMAGES),
                    .splits_updates = option_switch(invocation, OPTION_SPLIT_UPDATES, OPTION_NO_SPLIT_UPDATES),
                    .changes_only = option_switch(invocation, OPTION_CHANGES_ONLY, OPTION_NO_CHANGES_ONLY),
                    .refresh_only = option_switch(invocation, OPTION_REFRESH_ONLY, OPTION_NO_REFRESH_ONLY),
                    .is_ccd = (int)option_number(invocation, OPTION_CCD, -1),
                    .complete = (int)option_number(invocation, OPTION_COMPLETE, -1),
                    .disable_refresh = (int)option_number(invocation, OPTION_DISABLE_REFRESH, -1),
                    .conflict_level = (int)option_number(invocation, OPTION_CONFLICT_LEVEL, -1),
                    .recaptures = (int)option_number(invocation, OPTION_RECAPTURE, -1)},
        .allow_keyless_partitions = option_given(invocation, OPTION_ALLOW_KEYLESS_PARTITIONS),
    };
}

static bool add_sources(struct session *session, const void *request, struct error *err)
{
    return source_add(session, request, err);
}

bool command_source_add(struct invocation *invocation, struct error *err)
{
    struct source_request request = source_request(invocation);
    return print_success_for_each(invocation, definition_lock_run(&invocation->session, add_sources, &request, err),
                                  "registered", 1);
}

static bool alter_source(struct session *session, const void *request, struct error *err)
{
    return source_alter(session, request, err);
}

bool command_source_alter(struct invocation *invocation, struct error *err)
{
    struct source_request request = source_request(invocation);
    return print_success_for_each(invocation, definition_lock_run(&invocation->session, alter_source, &request, err),
                                  "changed the registration of", 1);
}

bool command_source_drop(struct invocation *invocation, struct error *err)
{
    struct text_list tables = arguments_from(invocation, 1);
    return print_success_for_each(invocation,
                                  source_drop(&invocation->session, invocation->arguments.items[0], &tables, err),
                                  "dropped the registration of", 1);
}

bool command_source_clone(struct invocation *invocation, struct error *err)
{
    struct text_list tables = arguments_from(invocation, 2);
    return print_success(invocation,
                         clone_source(&invocation->session, invocation->arguments.items[0],
                                      invocation->arguments.items[1], &tables, err),
                         "cloned the registrations");
}

static struct set_request set_request(const struct invocation *invocation)
{
    bool is_continuous = option_given(invocation, OPTION_CONTINUOUS);
    return (struct set_request){
        .set = arguments_set(invocation),
        .source = option_text(invocation, OPTION_SOURCE),
        .target = option_text(invocation, OPTION_TARGET),
        .route = option_text(invocation, OPTION_VIA),
        .ccd_schema = option_text(invocation, OPTION_CCD_SCHEMA),
        .activate = (int)option_number(invocation, OPTION_ACTIVATE, -1),
        .fire_triggers = option_switch(invocation, OPTION_FIRE_TRIGGERS, OPTION_NO_FIRE_TRIGGERS),
        .replace_unfit = option_switch(invocation, OPTION_REPLACE_UNFIT, OPTION_NO_REPLACE_UNFIT),
        .interval = option_number(invocation, OPTION_EVERY, is_continuous ? 0 : -1),
        .blocking = option_number(invocation, OPTION_BLOCKING, -1),
        .event = option_text(invocation, OPTION_EVENT),
        .no_event = is_continuous || option_given(invocation, OPTION_NO_EVENT),
        .policies = option_policies(invocation),
        .refresh = option_given(invocation, OPTION_REFRESH),
    };
}

bool command_set_add(struct invocation *invocation, struct error *err)
{
    struct set_request request = set_request(invocation);
    return print_success_for_each(invocation, set_add(&invocation->session, &request, err), "added set", 1);
}

bool command_set_alter(struct invocation *invocation, struct error *err)
{
    struct set_request request = set_request(invocation);
    return print_success_for_each(invocation, set_alter(&invocation->session, &request, err), "changed set", 1);
}

bool command_set_drop(struct invocation *invocation, struct error *err)
{
    struct set_request request = set_request(invocation);
    return print_success_for_each(invocation, set_drop(&invocation->session, &request, err), "dropped set", 1);
}

bool command_set_clone(struct invocation *invocation, struct error *err)
{
    struct clone_request request = {arguments_set(invocation),
                                    {option_text(invocation, OPTION_CONTROL),
                                     option_text(invocation, OPTION_NEW_QUALIFIER), invocation->arguments.items[2]},
                                    option_text(invocation, OPTION_SOURCE),
                                    option_text(invocation, OPTION_TARGET),
                                    option_given(invocation, OPTION_REPLACE)};
    return print_success_for_each(invocation, clone_set(&invocation->session, &request, err), "added set", 2);
}

static struct member_request member_request(const struct invocation *invocation)
{
    int64_t structure = option_number(invocation, OPTION_TYPE, STRUCTURE_COPY);
    return (struct member_request){
        .set = arguments_set(invocation),
        .table = invocation->arguments.items[2],
        .as = option_text(invocation, OPTION_AS),
        .spec = {.type = target_type_numbered(structure == STRUCTURE_CCD && option_given(invocation, OPTION_UOW)
                                                  ? STRUCTURE_JOINED_CCD
                                                  : structure),
                 .keeps_history = !option_number(invocation, OPTION_CONDENSED, true),
                 .starts_empty = !option_number(invocation, OPTION_COMPLETE, true),
                 .is_internal = option_given(invocation, OPTION_INTERNAL),
                 .avoids_internal = option_given(invocation, OPTION_NO_INTERNAL),
                 .columns =
                     invocation->values[option_given(invocation, OPTION_COLUMNS) ? OPTION_COLUMNS : OPTION_ADD_COLUMNS],
                 .key = invocation->values[OPTION_KEY],
                 .computed = invocation->values[OPTION_COMPUTE],
                 .group_by = invocation->values[OPTION_GROUP_BY],
                 .conditions = invocation->values[OPTION_WHERE],
                 .load = (enum load_kind)option_number(invocation, OPTION_LOAD, LOAD_AUTO),
                 .from = option_text(invocation, OPTION_FROM),
                 .sets_conflict_level = option_given(invocation, OPTION_CONFLICT_LEVEL),
                 .conflict_level =
                     (enum conflict_level)option_number(invocation, OPTION_CONFLICT_LEVEL, CONFLICTS_STANDARD)},
        .options = {.replace = option_given(invocation, OPTION_REPLACE),
                    .allow_keyless_partitions = option_given(invocation, OPTION_ALLOW_KEYLESS_PARTITIONS)},
        .refresh = option_given(invocation, OPTION_REFRESH),
        .all_rows = option_given(invocation, OPTION_ALL_ROWS),
    };
}

static bool check_type(const struct invocation *invocation, const struct member_spec *spec, struct error *err)
{
    const struct target_type *type = spec->type;
    bool contradicts = type->aggregates ? option_number(invocation, OPTION_CONDENSED, false) ||
                                              option_number(invocation, OPTION_COMPLETE, false)
                                        : spec->keeps_history || spec->starts_empty;
    if (!type->is_ccd && (contradicts || spec->is_internal || option_given(invocation, OPTION_UOW))) {
        error_set(err, ERROR_USAGE,
                  "--condensed, --complete, --uow and --internal are for CCD tables, and the type is %s", type->name);
        return error_hint(err, "give --type ccd, or leave them out");
    }
    if (spec->sets_conflict_level && !type->is_two_way) {
        error_set(err, ERROR_USAGE, "--conflict-level is for replicas, and the type is %s", type->name);
        return error_hint(err, "give --type replica; a one-way set handles conflicts by its --on-conflict");
    }
    if (type->aggregates ? spec->columns.count > 0 : spec->group_by.count > 0) {
        error_set(err, ERROR_USAGE, "%s does not go with the type %s", type->aggregates ? "--columns" : "--group-by",
                  type->name);
        return error_hint(err, "%s",
                          type->aggregates ? "an aggregate's columns are those of --group-by and --compute"
                                           : "give --type base-aggregate or --type change-aggregate");
    }
    return true;
}

bool command_member_add(struct invocation *invocation, struct error *err)
{
    struct member_request request = member_request(invocation);
    return print_success_for_each(
        invocation, check_type(invocation, &request.spec, err) && member_add(&invocation->session, &request, err),
        "added member", 2);
}

bool command_member_clone(struct invocation *invocation, struct error *err)
{
    struct member_request request = member_request(invocation);
    request.as = invocation->arguments.items[3];
    return print_success_for_each(invocation, member_clone(&invocation->session, &request, err), "added member", 3);
}

bool command_member_alter(struct invocation *invocation, struct error *err)
{
    struct member_request request = member_request(invocation);
    return print_success_for_each(invocation, member_alter(&invocation->session, &request, err),
                                  request.refresh ? "Apply will reload member" : "changed member", 2);
}

bool command_member_drop(struct invocation *invocation, struct error *err)
{
    struct member_request request = member_request(invocation);
    return print_success_for_each(invocation, member_drop(&invocation->session, &request, err), "dropped member", 2);
}

bool command_statement_add(struct invocation *invocation, struct error *err)
{
    struct set_name set = arguments_set(invocation);
    struct set_statement statement = {(enum statement_moment)invocation->numbers[OPTION_WHEN],
                                      .sql = invocation->arguments.items[2],
                                      .accepted = option_text(invocation, OPTION_ACCEPT)};
    bool ok = set_statement_add(&invocation->session, &set, &statement, err);
    return print_success(
        invocation, ok,
        arena_format(&invocation->session.arena, "added statement %s", text_of_integer(statement.number).text));
}

bool command_statement_drop(struct invocation *invocation, struct error *err)
{
    struct set_name set = arguments_set(invocation);
    return print_success_for_each(invocation,
                                  set_statement_drop(&invocation->session, &set, invocation->arguments.items[2], err),
                                  "dropped statement", 2);
}
