/* A set's cycle: read its definition, find where its target stands, load what needs loading, then follow. */
#include "apply/cascade.h"
#include "apply/run.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/retry.h"
#include "db/findings.h"
#include "model/pump.h"

#define SET_LOCK_PATIENCE (5 * SECOND)
#define GRACE (2 * SECOND)

struct set_writer {
    struct writer writer;
    struct run *run;
    struct window window;
    bool open;
    int64_t commit_time; /* of the last change in the open transaction, or 0 */
    int64_t next_validation;
};

static bool check_definition(struct run *run, struct error *err)
{
    int64_t digest = 0;
    return report_read_digest(run, &digest, err) &&
           (digest == run->digest || error_set(err, ERROR_RESTART, "its definition changed"));
}

/* Nothing of a window with a gap is kept, since its transactions would be there in part. */
static bool check_for_gaps(struct set_writer *writer, const struct batch *batch, struct error *err)
{
    struct run *run = writer->run;
    const struct binding *binding = &run->binding;
    bool found = false;
    for (const struct change *change = batch->changes; change != NULL && change < batch->changes + batch->count;
         change++) {
        bool is_cascade = change->operation == CHANGE_CASCADE || change->operation == CHANGE_RIPPLE;
        for (size_t member = binding->first_member[change->tap];
             (change->operation == CHANGE_GAP || is_cascade) && member < binding->count;
             member = binding->next_member[member]) {
            if (run_is_loaded(run, member) && change_follows(change, run->cuts[member]) &&
                !(is_cascade && cascade_is_traceable(binding, run->cuts, member, change))) {
                found = true;
                run->target->driver->rollback(run->target);
                if (!state_note_gap(run, member, err)) {
                    return false;
                }
            }
        }
    }
    return !found || error_set(err, ERROR_RESTART, "a table's changes have a gap");
}

static bool begin(struct set_writer *writer, struct error *err)
{
    writer->open = writer->open || db_begin(writer->run->target, DB_WRITE, err);
    return writer->open;
}

static bool write_batch(struct writer *base, const struct batch *batch, struct error *err)
{
    struct set_writer *writer = (struct set_writer *)base;
    if (batch->count > 0) {
        writer->commit_time = batch->changes[batch->count - 1].transaction->commit_time;
    }
    return check_for_gaps(writer, batch, err) && begin(writer, err) && window_write(&writer->window, batch, err);
}

static bool commit(struct writer *base, const struct position *position, struct error *err)
{
    struct set_writer *writer = (struct set_writer *)base;
    struct run *run = writer->run;
    struct arena arena = {0};
    bool ok =
        begin(writer, err) &&
        run->target->driver->commit(run->target, state_commit_sql(run, position, writer->window.filled, &arena), err);
    arena_free(&arena);
    writer->open = false;
    if (ok) {
        const struct tally *tally = &writer->window.tally;
        run->position = *position;
        run->known_source = run->source->label;
        run->synchtime = writer->commit_time != 0 ? writer->commit_time : clock_utc();
        writer->commit_time = 0;
        run->job->applied += tally->inserted + tally->updated + tally->deleted;
        run->job->last_failure[0] = '\0';
        run->tally = (struct tally){run->tally.inserted + tally->inserted, run->tally.updated + tally->updated,
                                    run->tally.deleted + tally->deleted, run->tally.reworked + tally->reworked,
                                    run->tally.replaced + tally->replaced};
        writer->window.tally = (struct tally){0};
    }
    return ok;
}

static bool tend(struct writer *base, struct error *err)
{
    struct set_writer *writer = (struct set_writer *)base;
    struct run *run = writer->run;
    struct target *target = writer->window.target;
    db_close_spares();
    if (target->revalidate != NULL && clock_steady() >= writer->next_validation) {
        writer->next_validation = clock_steady() + 10 * MILLISECOND * (int64_t)run->binding.count;
        if (!target->revalidate(target, err)) {
            return false;
        }
    }
    return check_definition(run, err) && report_progress(run, false, err);
}

static bool follow(struct run *run, struct target *target, struct error *err)
{
    struct binding *binding = &run->binding;
    for (size_t tap = 0; tap < binding->tap_count; tap++) {
        struct sequence *since = &binding->taps[tap].since;
        *since = run->cuts[binding->first_member[tap]];
        for (size_t member = binding->first_member[tap]; member < binding->count;
             member = binding->next_member[member]) {
            *since = sequence_before(run->cuts[member], *since) ? run->cuts[member] : *since;
        }
    }
    struct set_writer writer = {
        .writer = {write_batch, commit, tend, .awaited = false},
        .run = run,
        .window = {.db = run->target,
                   .target = target,
                   .replaces_unfit = run->set.replace_unfit,
                   .binding = binding,
                   .cuts = run->cuts,
                   .ordered = run->source->driver->source->ordered,
                   .filled = (bool *)arena_copy(&run->arena, run->filled, binding->count * sizeof *run->filled)}};
    struct pump pump = {.writer = &writer.writer,
                        .taps = binding->taps,
                        .tap_count = binding->tap_count,
                        .memory = run->job->options->memory,
                        .position = run->position,
                        .consistent_from = run_latest_cut(run)};
    if (!run->route->open_reader(run, &pump.until, &pump.reader, err)) {
        return false;
    }
    if (pump.reader == NULL) {
        return true;
    }
    if (!run->once && !run->job->announced) {
        log_info("set %s: following the changes to %zu table%s", run->set.name, binding->count,
                 text_plural((int64_t)binding->count));
        run->job->announced = true;
    }
    bool ok = pump_run(&pump, err);
    run->target->driver->rollback(run->target);
    pump.reader->close(pump.reader);
    return ok;
}

/* Sets *found unless the set is gone or switched off. */
static bool read_definition(struct run *run, bool *found, struct error *err)
{
    const struct apply_options *options = run->job->options;
    struct set *sets = NULL;
    size_t count = 0;
    if (!db_open(options->url, DEFAULT_CONTROL_SCHEMA, DB_DATA, DB_EXISTING, &run->control, err) ||
        !sets_read(run->control, options->qualifier, run->job->name, &run->arena, &sets, &count, err)) {
        return false;
    }
    *found = count == 1 && sets[0].activate != SET_INACTIVE;
    if (!*found) {
        return true;
    }
    run->set = sets[0];
    run->once = options->once || run->set.activate == SET_ONCE;
    run->route = set_is_staged(&run->set) ? &staged_route : &direct_route;
    if (!set_is_staged(&run->set) && !text_equal(run->set.route, ROUTE_DIRECT)) {
        error_set(err, ERROR_STOP, "its route in ibmsnap_subs_set is \"%s\"", run->set.route);
        return error_hint(err, "that must be direct or staged");
    }
    return report_honour_reset(run, err) && report_read_digest(run, &run->digest, err) &&
           (run->digest != 0 || error_set(err, ERROR_RESTART, "its definition changed")) &&
           members_read(run->control, &run->set, &run->arena, &run->members, &run->binding.count, err);
}

static bool connect_servers(struct run *run, struct error *err)
{
    const struct apply_options *options = run->job->options;
    const char *target_id = NULL;
    bool taken = false;
    bool registered = false;
    if (!server_open(options->servers, run->control, run->set.source_server, run->set.capture_schema, &run->source,
                     &run->source_id, err) ||
        !server_open(options->servers, run->control, run->set.target_server, DEFAULT_CONTROL_SCHEMA, &run->target,
                     &target_id, err) ||
        !db_open_again(run->source, DB_CAPTURE, &run->capture, err) ||
        !catalog_has(run->capture, CONTROL_CAPTURE, &registered, err)) {
        return false;
    }
    if (!registered) {
        error_set(err, ERROR_STOP, "Capture's control tables are missing from %s", run->capture->location);
        return error_hint(err, "register the tables again with `spillway source add`, or run `spillway sync`");
    }
    /* Held where the rows are written, so that a killed predecessor's last commit has ended before we read the
     * position. */
    return db_lock(run->target, set_lock_name(run->set.id, &run->arena), SET_LOCK_PATIENCE, &taken, err) &&
           (taken ||
            error_set(err, ERROR_RETRY, "another process is still writing this set to %s", run->target->label)) &&
           registrations_read(run->capture, &run->arena, &run->registrations, err);
}

static bool bind_members(struct run *run, struct error *err)
{
    struct schema sources;
    struct schema targets;
    if (!db_describe(run->source, &run->arena, &sources, err) ||
        !db_describe(run->target, &run->arena, &targets, err)) {
        return false;
    }
    run->binding.mappings = ARENA_NEW(&run->arena, struct mapping, run->binding.count);
    for (size_t i = 0; i < run->binding.count; i++) {
        const struct member *member = &run->members[i];
        const struct table *source = NULL;
        const struct table *target = NULL;
        if (!member_find_source(run->source, &sources, member, &run->arena, &source, err) ||
            !member_find_target(run->target, &targets, member, &run->arena, &target, err) ||
            !mapping_build(run->source, run->target, source, target, member, &run->arena, &run->binding.mappings[i],
                           err)) {
            return false;
        }
    }
    struct findings findings = {0};
    bool ok = run->target->driver->target->check(run->target, run->binding.mappings, run->binding.count,
                                                 run->set.fire_triggers, &findings, err) &&
              findings_require_none(&findings, err);
    findings_free(&findings);
    return ok;
}

/* Tables that enforced foreign keys tie together can only be loaded together. */
static bool choose_loads(struct run *run, const struct target *target, bool *any, struct error *err)
{
    bool linked = false;
    for (size_t i = 0; i < run->binding.count; i++) {
        linked |= !run_is_loaded(run, i) && target->is_linked(target, i);
    }
    for (size_t i = 0; i < run->binding.count; i++) {
        if (linked && target->is_linked(target, i) && !state_unload(run, i, err)) {
            return false;
        }
        const struct table *table = run->binding.mappings[i].source;
        const struct registration *registration = registrations_find(&run->registrations, table->schema, table->name);
        if (!run_is_loaded(run, i) && registration != NULL && registration->disable_refresh) {
            error_set(err, ERROR_STOP, "table %s needs a full refresh, but disable_refresh is set for it",
                      table->label);
            return error_hint(err, "allow it with `spillway source alter SOURCE %s --disable-refresh no`",
                              table->label);
        }
        *any |= !run_is_loaded(run, i);
    }
    return true;
}

static bool load_or_follow(struct run *run, struct error *err)
{
    struct target *target = NULL;
    bool loading = false;
    if (!connect_servers(run, err) || !bind_members(run, err) || !state_read(run, err) ||
        !run->route->find_gaps(run, err) ||
        !run->target->driver->target->open(run->target, run->binding.mappings, run->binding.count,
                                           run->set.fire_triggers, &target, err)) {
        return false;
    }
    bool ok = choose_loads(run, target, &loading, err);
    binding_make_taps(&run->binding, run->source, run->route->one_stream && !loading, &run->arena);
    ok = ok && report_start(run, err) && run->route->join(run, err);
    /* A load adds keys and indexes, so what is known of the targets has to be read again. */
    ok = ok && (loading ? load_members(run, target, err) && error_set(err, ERROR_RESTART, "loaded")
                        : follow(run, target, err));
    target->close(target);
    return ok;
}

static bool await_members(struct run *run, struct error *err)
{
    while (!run->once) {
        if (!task_sleep(SECOND, err) || !check_definition(run, err)) {
            return false;
        }
    }
    return true;
}

static bool wind_up(struct run *run, bool ok, struct error *err)
{
    struct error ignored;
    if (!ok && err->kind == ERROR_GAP) {
        state_answer_gap(run, err);
        if (err->kind == ERROR_RESTART) {
            return false;
        }
    }
    if (ok) {
        return report_progress(run, true, err) &&
               (run->set.activate != SET_ONCE ||
                db_run(run->control, err, "UPDATE %C SET activate = %d WHERE %R AND activate = %d", "ibmsnap_subs_set",
                       SET_INACTIVE, set_condition(run->control, &run->set, &run->arena), SET_ONCE));
    }
    task_allow_grace(GRACE);
    /* What looked wrong may have been a definition that changed while we read it. */
    if (err->kind == ERROR_STOP && run->digest != 0 && !check_definition(run, &ignored) &&
        ignored.kind == ERROR_RESTART) {
        *err = ignored;
    }
    if (err->kind != ERROR_CANCELLED && err->kind != ERROR_RESTART) {
        report_failure(run, err);
    } else if (run->tally_since != 0) {
        (void)!report_progress(run, true, &ignored);
    }
    task_allow_grace(0);
    return false;
}

static bool attempt(void *argument, struct error *err)
{
    struct run run = {.job = argument, .synchtime = clock_utc()};
    bool found = false;
    bool ok = read_definition(&run, &found, err);
    if (found) {
        ok = wind_up(&run, ok && (run.binding.count > 0 ? load_or_follow(&run, err) : await_members(&run, err)), err);
    }
    db_close(run.target);
    db_close(run.capture);
    db_close(run.source);
    db_close(run.control);
    arena_free(&run.arena);
    return ok;
}

bool set_job_run(void *argument, struct error *err)
{
    struct set_job *job = argument;
    char name[128];
    (void)snprintf(name, sizeof name, "set %s", job->name);
    int64_t start = clock_steady();
    job->applied = 0;
    job->announced = false;
    bool ok = retry_run(attempt, job, name, !job->options->once, err);
    if (ok || err->kind == ERROR_CANCELLED) {
        log_info("%s: applied %s change%s in %s", name, text_of_count(job->applied).text, text_plural(job->applied),
                 text_of_duration(clock_steady() - start).text);
    }
    return ok || error_wrap(err, "%s stopped", name);
}
