/* The commands that change definitions. */
#include "admin/members.h"
#include "admin/remove.h"
#include "admin/sources.h"
#include "base/log.h"
#include "cli/commands.h"

static struct text_list arguments_from(const struct invocation *invocation, size_t first)
{
    return (struct text_list){invocation->arguments.items + first, invocation->arguments.count - first};
}

static bool confirm(const struct invocation *invocation, bool ok, const char *what, size_t argument)
{
    for (size_t i = argument; ok && admin_runs_plans(&invocation->admin) && i < invocation->arguments.count; i++) {
        log_info("%s %s", what, invocation->arguments.items[i]);
    }
    return ok;
}

bool command_remove(struct invocation *invocation, struct error *err)
{
    const struct text_list *arguments = &invocation->arguments;
    return admin_remove(&invocation->admin, arguments->items[0], arguments->count > 1 ? arguments->items[1] : NULL,
                        err);
}

bool command_source_add(struct invocation *invocation, struct error *err)
{
    struct text_list tables = arguments_from(invocation, 1);
    return confirm(invocation,
                   admin_source_add(&invocation->admin, invocation->arguments.items[0], &tables,
                                    option_given(invocation, OPTION_ALLOW_KEYLESS_PARTITIONS), err),
                   "registered", 1);
}

bool command_source_alter(struct invocation *invocation, struct error *err)
{
    return confirm(invocation,
                   admin_source_alter(&invocation->admin, invocation->arguments.items[0],
                                      invocation->arguments.items[1], invocation->numbers[OPTION_DISABLE_REFRESH] != 0,
                                      err),
                   "changed the registration of", 1);
}

bool command_source_drop(struct invocation *invocation, struct error *err)
{
    struct text_list tables = arguments_from(invocation, 1);
    return confirm(invocation, admin_source_drop(&invocation->admin, invocation->arguments.items[0], &tables, err),
                   "dropped the registration of", 1);
}

static int switch_of(const struct invocation *invocation, enum option_id on, enum option_id off)
{
    return option_given(invocation, off) ? 0 : option_given(invocation, on) ? 1 : -1;
}

static struct set_request set_request(const struct invocation *invocation)
{
    return (struct set_request){
        .control = invocation->arguments.items[0],
        .name = invocation->arguments.items[1],
        .qualifier = option_text(invocation, OPTION_QUALIFIER),
        .source = option_text(invocation, OPTION_SOURCE),
        .target = option_text(invocation, OPTION_TARGET),
        .route = option_text(invocation, OPTION_VIA),
        .activate = (int)option_number(invocation, OPTION_ACTIVATE, -1),
        .fire_triggers = switch_of(invocation, OPTION_FIRE_TRIGGERS, OPTION_NO_FIRE_TRIGGERS),
        .replace_unfit = switch_of(invocation, OPTION_REPLACE_UNFIT, OPTION_NO_REPLACE_UNFIT),
        .refresh = option_given(invocation, OPTION_REFRESH),
    };
}

bool command_set_add(struct invocation *invocation, struct error *err)
{
    struct set_request request = set_request(invocation);
    return confirm(invocation, admin_set_add(&invocation->admin, &request, err), "added set", 1);
}

bool command_set_alter(struct invocation *invocation, struct error *err)
{
    struct set_request request = set_request(invocation);
    return confirm(invocation, admin_set_alter(&invocation->admin, &request, err), "changed set", 1);
}

bool command_set_drop(struct invocation *invocation, struct error *err)
{
    struct set_request request = set_request(invocation);
    return confirm(invocation, admin_set_drop(&invocation->admin, &request, err), "dropped set", 1);
}

static struct member_request member_request(const struct invocation *invocation)
{
    return (struct member_request){
        .control = invocation->arguments.items[0],
        .set = invocation->arguments.items[1],
        .table = invocation->arguments.items[2],
        .qualifier = option_text(invocation, OPTION_QUALIFIER),
        .as = option_text(invocation, OPTION_AS),
        .options = {.replace = option_given(invocation, OPTION_REPLACE),
                    .allow_keyless_partitions = option_given(invocation, OPTION_ALLOW_KEYLESS_PARTITIONS)},
    };
}

bool command_member_add(struct invocation *invocation, struct error *err)
{
    struct member_request request = member_request(invocation);
    return confirm(invocation, admin_member_add(&invocation->admin, &request, err), "added member", 2);
}

bool command_member_alter(struct invocation *invocation, struct error *err)
{
    struct member_request request = member_request(invocation);
    return confirm(invocation, admin_member_refresh(&invocation->admin, &request, err), "Apply will reload member", 2);
}

bool command_member_drop(struct invocation *invocation, struct error *err)
{
    struct member_request request = member_request(invocation);
    return confirm(invocation, admin_member_drop(&invocation->admin, &request, err), "dropped member", 2);
}
