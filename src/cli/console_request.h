/* Runs the console's requests as the command line would. */
#pragma once

#include "cli/options.h"
#include "web/console.h"

/* A console that offers the command line's commands. */
struct command_console {
    struct console console;
    const struct command *commands;
};

/* The two callbacks of a struct console that is part of a struct command_console. */
json_t *console_request_list_commands(const struct console *console);
MUST_CHECK bool console_request_run(struct console_request *request, struct error *err);
