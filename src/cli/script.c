/* The commands that print and run deferred SQL. */
#include "cli/commands.h"

bool command_script(struct invocation *invocation, struct error *err)
{
    (void)invocation;
    return error_set(err, ERROR_STOP, "not built yet");
}

bool command_control_sql(struct invocation *invocation, struct error *err)
{
    (void)invocation;
    return error_set(err, ERROR_STOP, "not built yet");
}
