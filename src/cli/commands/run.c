#include "cli/commands/run.h"

#include <unistd.h>

#include "apply/launcher.h"
#include "apply/sink/sql/sql_sink.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/program.h"
#include "cli/print.h"
#include "define/auto_define.h"
#include "define/new_tables.h"
#include "define/set/bidirectional.h"

#include "web/monitor.h"

static struct sync_request sync_request(const struct invocation *invocation)
{
    return (struct sync_request){
        .source = invocation->arguments.items[0],
        .target = invocation->arguments.count > 1 ? invocation->arguments.items[1] : NULL,
        .route = option_text(invocation, OPTION_VIA),
        .tables = invocation->values[OPTION_TABLE],
        .excluded = invocation->values[OPTION_EXCLUDE],
        .renames = invocation->values[OPTION_MAP_SCHEMA],
        .conditions = invocation->values[OPTION_WHERE],
        .columns = invocation->values[OPTION_COLUMNS],
        .fire_triggers = option_given(invocation, OPTION_FIRE_TRIGGERS),
        .replace_unfit = option_given(invocation, OPTION_REPLACE_UNFIT),
        .is_two_way = option_given(invocation, OPTION_TWO_WAY),
        .conflict_level = (int)option_number(invocation, OPTION_CONFLICT_LEVEL, -1),
        .policies = option_policies(invocation),
        .load = (enum load_kind)option_number(invocation, OPTION_LOAD, LOAD_AUTO),
        .from = option_text(invocation, OPTION_FROM),
        .options = {.replace = option_given(invocation, OPTION_REPLACE),
                    .allow_keyless_partitions = option_given(invocation, OPTION_ALLOW_KEYLESS_PARTITIONS)},
    };
}

static struct capture_options capture_options(struct invocation *invocation, const struct db *source)
{
    struct arena *arena = &invocation->session.arena;
    return (struct capture_options){.url = arena_text(arena, source->url),
                                    .schema = arena_text(arena, source->control_schema),
                                    .servers = &invocation->session.servers,
                                    .once = option_given(invocation, OPTION_ONCE),
                                    .cold = option_given(invocation, OPTION_COLD),
                                    .memory = (size_t)option_number(invocation, OPTION_MEMORY, 0)};
}

/* A signal is how a continuous run is meant to end. */
static bool unless_stopped(const struct invocation *invocation, bool ok, struct error *err)
{
    if (ok || err->kind != ERROR_CANCELLED) {
        return ok;
    }
    if (!option_given(invocation, OPTION_ONCE)) {
        log_info("stopped; run the same command to resume");
        return true;
    }
    error_set(err, ERROR_STOP, "interrupted before the end");
    return error_hint(err, "nothing is lost: run the same command to resume");
}

static long clamp(long number, long least, long most)
{
    return number < least ? least : number > most ? most : number;
}

/* The monitor's threads read the session's servers, so none may be added afterwards. */
static bool start_monitor(struct invocation *invocation, const struct db *db, struct monitor *monitor,
                          struct error *err)
{
    struct session *session = &invocation->session;
    if (!option_given(invocation, OPTION_METRICS)) {
        return true;
    }
    const char *label = arena_text(&session->arena, db->label);
    *ARENA_PUSH(&session->servers.arena, session->servers.entries, session->servers.count) =
        (struct server_entry){.url = arena_text(&session->arena, db->url), .label = label};
    *ARENA_PUSH(&session->arena, monitor->databases.items, monitor->databases.count) = label;
    monitor->servers = &session->servers;
    monitor->capture_schema = session->capture_schema;
    monitor->max_lag = option_number(invocation, OPTION_MAX_LAG, 0);
    return monitor_start(monitor, option_text(invocation, OPTION_METRICS), err);
}

static bool run_apply(struct invocation *invocation, struct db *control, const char *qualifier,
                      const struct capture_options *capture, const struct capture_options *replica_capture,
                      struct new_tables *new_tables, struct error *err)
{
    enum {
        USUAL_MOST_JOBS = 4
    };
    struct session *session = &invocation->session;
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    struct apply_options options = {
        .url = arena_text(&session->arena, control->url),
        .qualifier = qualifier,
        .servers = &session->servers,
        .sink_type = &sql_sink_type,
        .new_tables = new_tables,
        .once = option_given(invocation, OPTION_ONCE),
        .memory = capture != NULL ? capture->memory : (size_t)option_number(invocation, OPTION_MEMORY, DEFAULT_MEMORY),
        .jobs = (size_t)option_number(invocation, OPTION_JOBS, clamp(cores, 2, USUAL_MOST_JOBS)),
        /* Each range keeps a core busy at both ends, and rows that arrive out of order slow the index build. */
        .ranges = (size_t)option_number(invocation, OPTION_JOBS, clamp(cores / 2, 1, USUAL_MOST_JOBS)),
        .agents = (size_t)option_number(invocation, OPTION_AGENTS, 1),
        .windows = (size_t)option_number(invocation, OPTION_WINDOWS, 0),
        .usual_windows = (size_t)clamp(cores, 2, USUAL_MOST_JOBS),
        .load_rate = option_number(invocation, OPTION_MAX_LOAD_RATE, 0),
        .trace = option_given(invocation, OPTION_TRACE),
        .on_done = option_text(invocation, OPTION_ON_DONE),
        .loader = option_text(invocation, OPTION_LOADER),
        .conflict_exit = option_text(invocation, OPTION_CONFLICT_EXIT),
        .exit_limit = option_number(invocation, OPTION_EXIT_TIMEOUT, 0),
        .capture = capture,
        .replica_capture = replica_capture};
    struct monitor monitor = {.qualifier = qualifier};
    bool ok = start_monitor(invocation, control, &monitor, err);
    if (ok) {
        session_release(session, control);
        session_reset(session);
        ok = apply_run(&options, control, err);
    }
    http_stop(&monitor.service);

    return ok;
}

static bool check_exits(const struct invocation *invocation, struct error *err)
{
    static const enum option_id exits[] = {OPTION_ON_DONE, OPTION_LOADER, OPTION_CONFLICT_EXIT};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(exits); i++) {
        ok = !option_given(invocation, exits[i]) || program_check(option_text(invocation, exits[i]), err);
    }
    return ok;
}

/* What `sync` goes on to run. Its texts are in the invocation's arena. */
struct sync_run {
    struct db *control;
    const char *qualifier;
    struct capture_options capture;
    struct capture_options replica;
    struct new_tables new_tables;
    bool is_captured;
    bool is_staged;
    bool is_two_way;
};

static bool define_sync(struct invocation *invocation, struct session *defining, const struct sync_request *request,
                        struct sync_run *run, struct error *err)
{
    struct session *session = &invocation->session;
    struct set_site site;
    bool ok = auto_define_sync(defining, request, &site, err);
    session_inherit(session, defining);
    if (!ok) {
        return false;
    }
    *run = (struct sync_run){site.control,
                             arena_text(&session->arena, site.set.qualifier),
                             capture_options(invocation, site.source.data),
                             capture_options(invocation, site.target),
                             .is_captured = set_is_captured(&site.set) && set_site_reads_log(&site),
                             .is_staged = set_is_staged(&site.set),
                             .is_two_way = set_site_has_replicas(&site)};
    /* Apply and each Capture share the one budget. */
    run->capture.memory = run->replica.memory =
        (size_t)option_number(invocation, OPTION_MEMORY, DEFAULT_MEMORY) / (2 + run->is_two_way);
    run->capture.route = run->replica.route = arena_text(&session->arena, site.set.route);
    if (run->is_captured && run->capture.once && !site.is_new &&
        !capture_mark_present(&run->capture, site.source.data, site.source.capture, err)) {
        return false;
    }
    run->new_tables = new_tables_start(defining, request, &site.source);
    session_release(defining, site.control);
    session_adopt(session, site.control);
    return true;
}

/* Defining has its own session, so that the catalogs it reads are freed before Apply reads them again. */
static bool run_sync(struct invocation *invocation, struct error *err)
{
    struct session *session = &invocation->session;
    const struct sync_request request = sync_request(invocation);
    if (!check_exits(invocation, err)) {
        return false;
    }
    if (!session_runs_plans(session)) {
        return auto_define_sync(session, &request, &(struct set_site){0}, err);
    }
    struct session defining = {session->servers, .capture_schema = session->capture_schema};
    struct sync_run run = {0};
    bool ok = define_sync(invocation, &defining, &request, &run, err);
    ok = session_finish(&defining, true, err) && ok &&
         run_apply(invocation, run.control, run.qualifier, run.is_captured ? &run.capture : NULL,
                   run.is_two_way ? &run.replica : NULL, run.capture.once ? NULL : &run.new_tables, err);
    new_tables_free(&run.new_tables);
    return ok && (!run.is_two_way || capture_prune_if_idle(&run.replica, err)) &&
           (!run.is_captured || !run.is_staged || capture_prune_if_idle(&run.capture, err));
}

bool command_sync(struct invocation *invocation, struct error *err)
{
    return unless_stopped(invocation, run_sync(invocation, err), err);
}

bool command_check(struct invocation *invocation, struct error *err)
{
    struct sync_request request = sync_request(invocation);
    size_t table_count = 0;
    request.options.check_all = true;
    if (!auto_define_check(&invocation->session, &request, &table_count, err)) {
        return false;
    }
    print_diagnostics(invocation, table_count);
    return true;
}

static bool run_capture(struct invocation *invocation, struct error *err)
{
    struct source_site site;
    if (!source_site_open(&invocation->session, invocation->arguments.items[0], &site, err)) {
        return false;
    }
    struct result routes = {0};
    if (site.has_control_tables && !db_query(site.capture, &invocation->session.arena, &routes, err,
                                             "SELECT DISTINCT route FROM %C", "ibmsnap_pruncntl")) {
        return false;
    }
    bool any = false;
    bool any_polled = false;
    for (size_t i = 0; i < routes.row_count; i++) {
        any |= route_is_queue(result_text(&routes, i, 0));
        any_polled |= text_equal(result_text(&routes, i, 0), "polled");
    }
    for (size_t i = 0; i < site.registrations.count; i++) {
        any |= site.registrations.items[i].cd_table != NULL;
        any_polled |= !registration_is_of_log(&site.registrations.items[i]);
    }
    if (!any && any_polled && option_given(invocation, OPTION_ONCE)) {
        log_info("there is nothing to capture: Apply reads these sources itself");
        return true;
    }
    if (!any && !any_polled) {
        error_set(err, ERROR_STOP, "no table of %s is registered for staging", site.data->label);
        return error_hint(err,
                          "register some with `spillway source add %s TABLE...`, from those that `spillway table list "
                          "%s` shows; direct sets need no Capture",
                          source_arguments(site.data).text, source_arguments(site.data).text);
    }
    struct capture_options options = capture_options(invocation, site.data);
    options.lock_timeout = 2 * SECOND;
    struct monitor monitor = {.ignores_sets = true};
    bool ok = start_monitor(invocation, site.data, &monitor, err);
    session_reset(&invocation->session);
    ok = ok && capture_run(&options, err);
    http_stop(&monitor.service);
    return ok;
}

bool command_capture(struct invocation *invocation, struct error *err)
{
    return unless_stopped(invocation, run_capture(invocation, err), err);
}

static bool open_and_apply(struct invocation *invocation, struct error *err)
{
    const char *qualifier =
        option_given(invocation, OPTION_QUALIFIER) ? option_text(invocation, OPTION_QUALIFIER) : DEFAULT_QUALIFIER;
    struct db *control = NULL;
    struct set *sets = NULL;
    size_t count = 0;
    if (!check_exits(invocation, err) ||
        !session_open(&invocation->session, invocation->arguments.items[0], DB_EXISTING, &control, err) ||
        !sets_read(control, NULL, NULL, &invocation->session.arena, &sets, &count, err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (text_equal(sets[i].qualifier, qualifier)) {

            return qualifier_lock(control, qualifier, err) &&
                   run_apply(invocation, control, qualifier, NULL, NULL, NULL, err);
        }
    }
    error_set(err, ERROR_STOP, "%s has no set with the qualifier %s", control->label, qualifier);
    return count > 0
               ? error_hint(err, "give one that it has, such as --qualifier %s", shell_word(sets[0].qualifier).text)
               : error_hint(err, "define one with `spillway set add %s NAME --source ...`",
                            shell_word(control->label).text);
}

bool command_apply(struct invocation *invocation, struct error *err)
{
    return unless_stopped(invocation, open_and_apply(invocation, err), err);
}
