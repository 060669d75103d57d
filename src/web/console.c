#include "web/console.h"

#include "base/log.h"
#include "catalog/tables.h"
#include "define/plan_file/read.h"
#include "define/plan_file/run.h"
#include "web/files.h"

/* The messages that a request's command has logged. */
struct transcript {
    struct log_listener listener;
    json_t *messages;
};

static void record_message(struct log_listener *listener, const char *level, const char *message)
{
    json_array_append_new(((struct transcript *)listener)->messages,
                          json_pack("{s:s, s:o}", "level", level, "message", json_of_name(message)));
}

static bool has_server(struct session *session, const char *database, const char *label)
{
    struct error ignored;
    struct db *control = NULL;
    bool is_control = false;
    bool found = false;
    return session_open(session, database, DB_EXISTING, &control, &ignored) &&
           catalog_has(control, CONTROL_APPLY, &is_control, &ignored) && is_control &&
           db_flag(control, &found, &ignored, "SELECT count(*) FROM %C WHERE url = %S", "spillway_server", label) &&
           found;
}

bool console_require_known(const struct console *console, const char *label, struct error *err)
{
    const struct text_list *databases = &console->monitor.databases;
    struct session session;
    bool is_known = text_list_has(databases, label);
    session_init_like(&session, console->monitor.servers, console->monitor.capture_schema);
    for (size_t i = 0; !is_known && i < databases->count; i++) {
        is_known = has_server(&session, databases->items[i], label);
    }
    if (!session_finish(&session, is_known, err)) {
        error_set(err, ERROR_USAGE, "the request names a database that this console does not serve");
        return error_hint(err, "start `spillway web` with that database too, and name it as the overview does");
    }
    return true;
}

static bool run_saved_sql(const struct console *console, const json_t *sql, bool only_checks, struct error *err)
{
    SCOPED(plan_file_free) struct plan_file script = {.path = "the plan"};
    char *text = arena_text(&script.arena, json_string_value(sql));
    plan_file_restore_line_ends(text);
    bool ok = plan_file_parse(&script, text, console->monitor.servers, err);
    for (size_t i = 0; ok && i < script.server_count; i++) {
        ok = console_require_known(console, script.servers[i].label, err);
    }
    return ok && plan_file_run(&script, only_checks, err);
}

static bool refuse_body(const char *form, struct error *err)
{
    error_set(err, ERROR_USAGE, "the request's body does not have the form that this route takes");
    return error_hint(err, "send %s", form);
}

struct word {
    const char *start;
    size_t length;
};

static struct word next_word(const char **text)
{
    const char *start = *text + strspn(*text, " \n");
    *text = start + strcspn(start, " \n");
    return (struct word){start, (size_t)(*text - start)};
}

static bool is_same_word(struct word a, struct word b)
{
    return a.length == b.length && memcmp(a.start, b.start, a.length) == 0;
}

/* Each plan has fresh ids and times, so ignores the words in which two plans made back to back differ. */
static bool is_same_plan(const char *shown, const char *first, const char *second)
{
    bool same = true;
    while (same && (*shown != '\0' || *first != '\0' || *second != '\0')) {
        struct word old = next_word(&shown);
        struct word one = next_word(&first);
        struct word other = next_word(&second);
        same = is_same_word(one, other) ? is_same_word(old, one) : old.length > 0 && one.length > 0 && other.length > 0;
    }
    return same;
}

static const char *text_of_plan(const struct console_request *call)
{
    return json_is_string(call->sql) ? json_string_value(call->sql) : "";
}

/* The shown SQL is not run itself, since a command also does what SQL cannot, such as waiting for a set to pause. */
static bool require_shown_plan(struct console_request *call, const char *shown, struct error *err)
{
    struct console_request plans[] = {*call, *call};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(plans); i++) {
        plans[i].only_plans = true;
        ok = call->console->run(&plans[i], err);
    }
    call->is_forbidden = plans[0].is_forbidden;
    call->is_stale = ok && !is_same_plan(shown, text_of_plan(&plans[0]), text_of_plan(&plans[1]));
    for (size_t i = 0; i < COUNT_OF(plans); i++) {
        json_decref(plans[i].sql);
        json_decref(plans[i].result);
    }
    if (call->is_stale) {
        error_set(err, ERROR_STOP, "the databases have changed since this plan was shown, so nothing was run");
        return error_hint(err, "read the new plan, and run that if it is what you want");
    }
    return ok;
}

static bool run_call(struct console_request *call, const char *path, json_t *body, json_t *messages, struct error *err)
{
    const char *shown = NULL;
    const struct console *console = call->console;
    if (text_equal(path, "/api/sql")) {
        json_t *sql = NULL;
        int only_checks = false;
        if (json_unpack(body, "{s:o, s?b !}", "sql", &sql, "check", &only_checks) != 0 || !json_is_string(sql)) {
            return refuse_body("{\"sql\": TEXT}, and \"check\": true to run nothing", err);
        }
        call->is_forbidden = console->is_read_only;
        return !call->is_forbidden && run_saved_sql(console, sql, only_checks, err);
    }
    call->only_plans = text_equal(path, "/api/plan");
    if (json_unpack(body, "{s:s, s:o, s?o, s?s !}", "command", &call->command, "arguments", &call->arguments, "options",
                    &call->options, "plan", &shown) != 0 ||
        !json_is_array(call->arguments) || (call->options != NULL && !json_is_object(call->options))) {
        return refuse_body("{\"command\": TEXT, \"arguments\": [TEXT, ...], \"options\": {NAME: VALUE, ...}}", err);
    }
    if (shown != NULL && !require_shown_plan(call, shown, err)) {
        return false;
    }
    json_array_clear(messages);
    return console->run(call, err);
}

static void answer_call(const struct console *console, struct http_request *request)
{
    struct transcript transcript = {{record_message}, json_array()};
    struct console_request call = {.console = console};
    struct error err = {0};
    json_t *body = json_loadb(buffer_text(&request->body), request->body.length, JSON_REJECT_DUPLICATES, NULL);
    log_divert(&transcript.listener);
    bool ok = run_call(&call, request->path, body, transcript.messages, &err);
    log_divert(NULL);
    json_decref(body);
    json_t *answer =
        json_pack("{s:o, s:o?, s:o?}", "messages", transcript.messages, "result", call.result, "sql", call.sql);
    if (call.is_forbidden) {
        error_set(&err, ERROR_USAGE, "this console is read-only");
        error_hint(&err, "start `spillway web` without --read-only, or use the command line");
    }
    if (!ok) {
        json_object_set_new(answer, "error", json_of_name(err.message));
        json_object_set_new(
            answer, "hint",
            json_of_name(err.hint[0] != '\0' ? err.hint : "nothing is lost: correct the cause, then try again"));
    }
    http_answer(request,
                ok                        ? HTTP_OK
                : call.is_forbidden       ? HTTP_FORBIDDEN
                : call.is_stale           ? HTTP_CONFLICT
                : err.kind == ERROR_USAGE ? HTTP_BAD_REQUEST
                                          : HTTP_UNPROCESSABLE,
                answer);
}

static void serve(struct http_service *service, struct http_request *request)
{
    const struct console *console = (struct console *)service;
    const char *path = request->path;
    if (request->is_post &&
        (text_equal(path, "/api/plan") || text_equal(path, "/api/run") || text_equal(path, "/api/sql"))) {
        answer_call(console, request);
    } else if (!request->is_post && text_equal(path, "/api/overview")) {
        http_answer(request, HTTP_OK,
                    json_pack("{s:s, s:b, s:o}", "version", SPILLWAY_VERSION, "read_only", console->is_read_only,
                              "databases", monitor_report(&console->monitor)));
    } else if (!request->is_post && text_equal(path, "/api/commands")) {
        http_answer(request, HTTP_OK, console->list_commands(console));
    } else if (!monitor_answer(&console->monitor, request) && !files_answer(request)) {
        http_refuse(request, HTTP_NOT_FOUND, "there is no such page",
                    "the API has GET /api/overview and /api/commands, and POST /api/plan, /api/run and /api/sql");
    }
}

static void screen(struct http_service *service, struct http_request *request)
{
    guard_screen(&((struct console *)service)->guard, request);
}

bool console_start(struct console *console, const char *address, struct error *err)
{
    console->monitor.service = (struct http_service){screen, .serve = serve};
    return http_start(&console->monitor.service, address, err);
}
