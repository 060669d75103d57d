#include "cli/commands/web.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/task.h"
#include "cli/console_request.h"

#define DEFAULT_ADDRESS "127.0.0.1:7474"
#define TOKEN_VARIABLE "SPILLWAY_WEB_TOKEN"

enum {
    SHORTEST_TOKEN = 16
};

/* The page gets only the label, so the password stays in this process. An unreachable database may come back. */
static bool take_database(struct invocation *invocation, const char *argument, struct monitor *monitor,
                          struct error *err)
{
    struct text_list *labels = &monitor->databases;
    struct session *session = &invocation->session;
    const char *url = servers_expand(&session->servers, argument);
    const char *label = NULL;
    struct db *db = NULL;
    if (!db_parse_url(url, &session->arena, &label, err)) {
        return false;
    }
    if (!session_open(session, argument, DB_DEFERRED, &db, err)) {
        if (err->kind != ERROR_RETRY) {
            return false;
        }
        log_warning("%s", err->message);
    } else if (db->creation != NULL) {
        log_notice("%s does not exist; the first set that has it as a target creates it", label);
        text_list_add(&monitor->missing, label, &session->arena);
    }
    *ARENA_PUSH(&session->servers.arena, session->servers.entries, session->servers.count) =
        (struct server_entry){.url = url, .label = label};
    if (!text_list_has(labels, label)) {
        text_list_add(labels, label, &session->arena);
    }
    return true;
}

static bool choose_token(struct guard *guard, struct arena *arena, struct error *err)
{
    const char *chosen = getenv(TOKEN_VARIABLE);
    guard->token = chosen != NULL ? chosen : arena_text(arena, text_random(32).text);
    size_t length = strspn(guard->token, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
    if (length < SHORTEST_TOKEN || guard->token[length] != '\0') {
        error_set(err, ERROR_USAGE, TOKEN_VARIABLE " is not a usable token");
        return error_hint(err, "give it at least 16 letters, digits, - and _; or unset it, to have a random one");
    }
    return true;
}

bool command_web(struct invocation *invocation, struct error *err)
{
    struct session *session = &invocation->session;
    struct command_console served = {{.monitor = {.servers = &session->servers,
                                                  .capture_schema = session->capture_schema,
                                                  .max_lag = option_number(invocation, OPTION_MAX_LAG, 0)},
                                      .guard.hosts = invocation->values[OPTION_ALLOW_HOST],
                                      .is_read_only = option_given(invocation, OPTION_READ_ONLY),
                                      .run = console_request_run,
                                      .list_commands = console_request_list_commands},
                                     invocation->commands};
    struct console *console = &served.console;
    const struct http_service *service = &console->monitor.service;
    const char *address =
        option_given(invocation, OPTION_LISTEN) ? option_text(invocation, OPTION_LISTEN) : DEFAULT_ADDRESS;
    bool ok = choose_token(&console->guard, &session->arena, err);
    for (size_t i = 0; ok && i < invocation->arguments.count; i++) {
        ok = take_database(invocation, invocation->arguments.items[i], &console->monitor, err);
    }
    session_reset(session);
    if (!ok || !console_start(console, address, err)) {
        return false;
    }
    if (!service->is_loopback) {
        log_warning(
            "other machines can reach the console, and its token travels in the clear; put a proxy with TLS in front");
    }
    /* A token from the environment outlasts this process, so it is not printed. */
    printf("http://%s/%s%s\n", service->address,
           getenv(TOKEN_VARIABLE) != NULL ? "" : "#token=", getenv(TOKEN_VARIABLE) != NULL ? "" : console->guard.token);
    (void)fflush(stdout);
    log_info("the Control Center is at that address%s; Ctrl-C stops it", console->is_read_only ? ", read-only" : "");
    while (task_sleep(MINUTE, err)) {
        db_close_pool();
    }
    http_stop(&console->monitor.service);
    return true;
}
