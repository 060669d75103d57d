#include "capture/capture.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/retry.h"
#include "capture/cd_writer.h"
#include "capture/handshake.h"
#include "capture/prune.h"
#include "model/pump.h"

#define SHORTEST_PRUNE_INTERVAL (200 * MILLISECOND)

/* What lasts from one attempt to the next. */
struct capture {
    struct capture_options *options;
    struct db *db; /* DB_CAPTURE; holds the lock */
    struct task *pruner;
    bool announced;
    int64_t change_count;
};

struct attempt {
    struct arena arena;
    struct db *data;
    struct capture_settings settings;
    struct schema schema;
    struct restart_point restart;
    struct tap *taps;
    const struct registration **registrations;
    size_t count;
    int64_t digest;
};

static bool prune_for_ever(void *argument, struct error *err)
{
    const struct capture_options *options = argument;
    struct db *db = NULL;
    struct capture_settings settings;
    bool ok = db_open(options->url, options->schema, DB_CAPTURE, DB_DEFERRED, &db, err);
    /* The settings are read often, so that a shorter interval takes effect at once. */
    for (int64_t last = clock_steady(), rounds = 0; ok;) {
        ok = capture_settings_read(db, &settings, err) &&
             task_sleep(settings.prune_interval < SECOND ? SHORTEST_PRUNE_INTERVAL : SECOND, err);
        if (ok && (settings.prune_now || clock_steady() >= last + settings.prune_interval)) {
            ok = capture_prune(db, rounds++ % 360 == 0 || settings.prune_now, err);
            last = clock_steady();
        }
    }
    db_close(db);
    /* A CD table that was dropped under us, or a bad setting, must not end pruning for good. */
    err->kind = err->kind == ERROR_CANCELLED ? ERROR_CANCELLED : ERROR_RETRY;
    return false;
}

static bool run_pruner(void *argument, struct error *err)
{
    return retry_run(prune_for_ever, argument, "Capture", true, err);
}

static bool take_lock(struct capture *capture, struct error *err)
{
    struct capture_options *options = capture->options;
    bool taken = false;
    if (!db_open(options->url, options->schema, DB_CAPTURE, DB_DEFERRED, &capture->db, err) ||
        !db_lock(capture->db, CAPTURE_LOCK, options->lock_patience, &taken, err)) {
        return false;
    }
    options->found_another = !taken;
    if (!taken) {
        error_set(err, ERROR_STOP, "another Capture is already running for %s", capture->db->label);
        return error_hint(err, "one Capture serves all staged sets: leave it running, or stop it first");
    }
    capture->pruner = options->once ? NULL : task_start(run_pruner, options, -1);
    return true;
}

/* The stream comes in one encoding, so one table that needs text decides for all. */
static void make_taps(struct attempt *attempt, const struct registrations *registrations)
{
    bool binary = true;
    attempt->count = 0;
    attempt->taps = ARENA_NEW(&attempt->arena, struct tap, registrations->count);
    attempt->registrations = ARENA_NEW(&attempt->arena, const struct registration *, registrations->count);
    for (const struct registration *item = registrations->items; item < registrations->items + registrations->count;
         item++) {
        const struct table *table = schema_find(&attempt->schema, item->schema, item->name);
        if (table != NULL && item->cd_table != NULL && text_equal(item->state, "A") &&
            table_match_signature(table, item->signature, &attempt->arena) != NULL) {
            struct tap *tap = &attempt->taps[attempt->count];
            *tap = cd_table_tap(attempt->data, table);
            tap->since = item->oldest;
            binary &= tap->encoding == ENCODING_ENGINE_BINARY;
            attempt->registrations[attempt->count++] = item;
        }
    }
    for (size_t i = 0; !binary && i < attempt->count; i++) {
        attempt->taps[i].encoding = attempt->data->driver->dialect.own_encoding;
    }
}

static bool read_taps(struct capture *capture, struct attempt *attempt, struct error *err)
{
    struct registrations registrations;
    if (!db_number(capture->db, &attempt->digest, err, "SELECT %R",
                   registrations_digest_sql(capture->db, &attempt->arena)) ||
        !registrations_read(capture->db, &attempt->arena, &registrations, err)) {
        return false;
    }
    make_taps(attempt, &registrations);
    return true;
}

static bool await_resumption(struct capture *capture, struct capture_settings *settings, struct error *err)
{
    if (!capture_settings_read(capture->db, settings, err)) {
        return false;
    }
    if (!settings->suspended) {
        return true;
    }
    if (capture->options->once) {
        error_set(err, ERROR_STOP, "capturing is suspended at %s", capture->db->label);
        return error_hint(err, "run `spillway resume SOURCE`");
    }
    log_notice("Capture is suspended; the source keeps its log until `spillway resume`");
    bool ok = capture_trace(capture->db, "SUSPEND", "capturing is suspended", err);
    while (ok && settings->suspended) {
        ok = task_sleep(SECOND / 2, err) && capture_settings_read(capture->db, settings, err);
    }
    capture->announced = false;
    return ok && capture_trace(capture->db, "RESUME", "capturing goes on", err);
}

static bool prepare(struct capture *capture, struct attempt *attempt, struct error *err)
{
    struct capture_options *options = capture->options;
    const char *log = capture_log_name(capture->db, &attempt->arena);
    int64_t digest = 0;
    if (!await_resumption(capture, &attempt->settings, err) ||
        !db_open_again(capture->db, DB_DATA, &attempt->data, err) ||
        !db_number(capture->db, &digest, err, "SELECT sum(generation) FROM %C", "ibmsnap_register") ||
        !db_describe(attempt->data, &attempt->arena, &attempt->schema, err) ||
        !log_watch(attempt->data, log, NULL, 0, err) ||
        !capture_start_log(attempt->data, options->cold, &attempt->restart, err)) {
        return false;
    }
    options->cold = false;
    /* A table that was registered after the description was read would pass for one that was dropped. */
    int64_t digest_now = 0;
    return db_number(capture->db, &digest_now, err, "SELECT sum(generation) FROM %C", "ibmsnap_register") &&
           (digest == digest_now || error_set(err, ERROR_RESTART, "the registrations changed")) &&
           handshake_answer(capture->db, &attempt->schema, attempt->restart.position.sequence, err) &&
           read_taps(capture, attempt, err) && log_watch(attempt->data, log, attempt->taps, attempt->count, err);
}

static bool follow(struct capture *capture, struct attempt *attempt, struct error *err)
{
    const struct capture_options *options = capture->options;
    const struct source_driver *source = attempt->data->driver->source;
    struct log_request request = {.name = capture_log_name(capture->db, &attempt->arena),
                                  .taps = attempt->taps,
                                  .tap_count = attempt->count,
                                  .from = attempt->restart.position,
                                  .compare_interval = attempt->settings.compare_interval};
    struct reader *reader = NULL;
    int64_t started = clock_utc();
    if ((options->once &&
         !source->mark_present(attempt->data, sequence_epoch(request.from.sequence), &request.until, err)) ||
        !source->open_log(attempt->data, &request, &reader, err)) {
        return false;
    }
    if (!options->once && !options->quiet && !capture->announced) {
        log_info("capturing %zu table%s of %s", attempt->count, text_plural((int64_t)attempt->count),
                 capture->db->label);
        capture->announced = true;
    }
    struct cd_writer writer;
    cd_writer_init(&writer, capture->db, attempt->taps, attempt->registrations, attempt->count);
    writer.digest = attempt->digest;
    writer.committed = request.from.sequence;
    writer.intent = attempt->restart.intent;
    struct pump pump = {.reader = reader,
                        .writer = &writer.writer,
                        .taps = attempt->taps,
                        .tap_count = attempt->count,
                        .memory = options->memory != 0 ? options->memory : (size_t)attempt->settings.memory,
                        .position = request.from,
                        .until = request.until};
    bool ok = pump_run(&pump, err) &&
              db_run(capture->db, err, "UPDATE %C SET complete_until = %W", "ibmsnap_restart", started);
    capture->db->driver->rollback(capture->db);
    /* A CD table that went with its registration is no failure. */
    struct error changed;
    if (!ok && err->kind == ERROR_STOP && !cd_writer_check_requests(&writer, &changed) &&
        changed.kind == ERROR_RESTART) {
        *err = changed;
    }
    capture->change_count += writer.change_count;
    cd_writer_free(&writer);
    reader->close(reader);
    return ok;
}

static void let_go(struct capture *capture)
{
    task_abandon(capture->pruner);
    db_close(capture->db);
    capture->pruner = NULL;
    capture->db = NULL;
}

static bool try_capturing(void *argument, struct error *err)
{
    struct capture *capture = argument;
    struct attempt attempt = {0};
    bool ok = (capture->db != NULL || take_lock(capture, err)) && prepare(capture, &attempt, err) &&
              follow(capture, &attempt, err);
    if (!ok && err->kind == ERROR_GAP) {
        log_warning("Capture: %s; making a cold start, after which staged sets are refreshed", err->message);
        capture->options->cold = true;
        err->kind = ERROR_RESTART;
    }
    db_close(attempt.data);
    arena_free(&attempt.arena);
    if (!ok && err->kind != ERROR_RESTART) {
        let_go(capture);
    }
    return ok;
}

bool capture_mark_present(struct capture_options *options, struct db *data, struct db *capture, struct error *err)
{
    struct restart_point restart;
    return restart_point_read(capture, &restart, err) &&
           (sequence_is_zero(restart.position.sequence) ||
            data->driver->source->mark_present(data, sequence_epoch(restart.position.sequence), &options->present,
                                               err));
}

bool capture_run(struct capture_options *options, struct error *err)
{
    struct capture capture = {.options = options};
    bool ok = retry_run(try_capturing, &capture, "Capture", !options->once, err) &&
              (options->leave_unpruned || capture_prune(capture.db, true, err));
    if (ok && !options->quiet) {
        log_info("captured %s change%s", text_of_count(capture.change_count).text, text_plural(capture.change_count));
    }
    let_go(&capture);
    return ok;
}

bool capture_is_running(struct db *capture, bool *running, struct error *err)
{
    struct capture_settings settings;
    if (!capture->driver->is_locked(capture, CAPTURE_LOCK, running, err) ||
        !capture_settings_read(capture, &settings, err)) {
        return false;
    }
    *running &= !settings.suspended;
    return true;
}

bool capture_prune_if_idle(const struct capture_options *options, struct error *err)
{
    struct db *capture = NULL;
    bool taken = false;
    bool ok = db_open(options->url, options->schema, DB_CAPTURE, DB_DEFERRED, &capture, err) &&
              db_lock(capture, CAPTURE_LOCK, 100 * MILLISECOND, &taken, err) &&
              (!taken || capture_prune(capture, true, err));
    db_close(capture);
    return ok;
}
