/* What each command does with its invocation. */
#ifndef SPILLWAY_CLI_COMMANDS_H
#define SPILLWAY_CLI_COMMANDS_H

#include "cli/options.h"

/* run.c */
MUST_CHECK bool command_sync(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_check(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_capture(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_apply(struct invocation *invocation, struct error *err);

/* define.c */
MUST_CHECK bool command_remove(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_source_add(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_source_alter(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_source_drop(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_set_add(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_set_alter(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_set_drop(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_member_add(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_member_alter(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_member_drop(struct invocation *invocation, struct error *err);

/* script.c */
MUST_CHECK bool command_script(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_control_sql(struct invocation *invocation, struct error *err);

/* show.c */
MUST_CHECK bool command_status(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_source_list(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_set_list(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_member_list(struct invocation *invocation, struct error *err);
void show_findings(struct invocation *invocation, size_t table_count);

#endif
