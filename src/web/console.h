/* The Control Center: its page, and the JSON API that docs/guides/console.md describes. */
#pragma once

#include "web/guard.h"
#include "web/monitor.h"

struct console;

/* One command that a request asks for. */
struct console_request {
    const struct console *console;
    const char *command;
    const json_t *arguments; /* strings */
    const json_t *options;   /* by their names, without hyphens: each true, a string or a list of strings */
    bool only_plans;
    /* Results. */
    json_t *result; /* what --json would print; or NULL */
    json_t *sql;    /* of the plan; or NULL */
    bool is_forbidden;
    bool is_stale; /* the plan differs from the one that was shown */
};

struct console {
    struct monitor monitor;
    struct guard guard;
    bool is_read_only;
    /* The command line provides the commands. */
    bool (*run)(struct console_request *request, struct error *err);
    json_t *(*list_commands)(const struct console *console);
};

/* Serves until http_stop. */
MUST_CHECK bool console_start(struct console *console, const char *address, struct error *err);
/* Fails unless the console was started with that database, or with a control server whose sets use it. */
MUST_CHECK bool console_require_known(const struct console *console, const char *label, struct error *err);
