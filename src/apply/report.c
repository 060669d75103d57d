#include "apply/run.h"
#include "base/clock.h"
#include "base/log.h"

#define TRAIL_INTERVAL (10 * SECOND)
#define TRAIL_AGE (MINUTE * 60 * 24 * 7)

static const char *which_set(struct run *run, struct arena *arena)
{
    return set_condition(run->control, &run->set, arena);
}

/* The request is turned into a new generation, so that it is honoured once however often we are killed meanwhile. */
bool report_honour_reset(struct run *run, struct error *err)
{
    struct set *set = &run->set;
    if (set->has_synchpoint) {
        return true;
    }
    if (set->synchtime != NULL || set->lastsuccess != NULL) {
        error_set(err, ERROR_STOP,
                  "its synchpoint in ibmsnap_subs_set is NULL, but its synchtime or lastsuccess is not");
        return error_hint(
            err, "to ask for a full refresh, set all three to NULL or run `spillway set alter CONTROL SET --refresh`");
    }
    set->generation++;
    return db_run(run->control, err, "UPDATE %C SET generation = %l, synchpoint = %P WHERE %R", "ibmsnap_subs_set",
                  set->generation, &(struct sequence){0}, which_set(run, &run->arena));
}

/* Changes when the set is switched, reset or dropped, or a member comes, goes or is to be refreshed. */
bool report_read_digest(struct run *run, int64_t *digest, struct error *err)
{
    struct arena arena = {0};
    const char *which = which_set(run, &arena);
    bool ok = db_number(run->control, digest, err,
                        "SELECT 1 + activate + 4 * fire_triggers + 8 * replace_unfit + 16 * generation"
                        " + (SELECT coalesce(sum(generation), 0) FROM %C WHERE %R)"
                        " FROM %C WHERE %R AND set_id = %S AND route = %S AND synchpoint IS NOT NULL",
                        "ibmsnap_subs_membr", which, "ibmsnap_subs_set", which, run->set.id, run->set.route);
    arena_free(&arena);
    return ok;
}

/* A member is loading until the set has caught up with its load, unless no member stands at an earlier point. */
static void add_member_states(struct run *run, struct sql *sql, struct arena *arena)
{
    struct sequence earliest = run_latest_cut(run);
    for (size_t i = 0; i < run->binding.count; i++) {
        earliest = run_is_loaded(run, i) && sequence_before(run->cuts[i], earliest) ? run->cuts[i] : earliest;
    }
    struct sequence reached = sequence_later(run->position.sequence, earliest);
    for (size_t i = 0; i < run->binding.count; i++) {
        struct member *member = &run->members[i];
        const char *state = run_is_loaded(run, i) && !sequence_before(reached, run->cuts[i]) ? "A" : "L";
        if (!text_equal(member->state, state)) {
            sql_add(sql, "UPDATE %C SET member_state = %S WHERE %R AND target_owner = %S AND target_table = %S;",
                    "ibmsnap_subs_membr", state, which_set(run, arena), member->target_schema, member->target_name);
            member->state = state;
        }
    }
}

static void add_trail(struct run *run, struct sql *sql, const struct tally *tally, bool refresh, int64_t started,
                      const char *failure)
{
    const struct sequence *synchpoint = sequence_is_zero(run->position.sequence) ? NULL : &run->position.sequence;
    int64_t now = clock_utc();
    if (tally->replaced > 0) {
        log_warning("set %s: replaced %s value%s that the target cannot hold", run->set.name,
                    text_of_count(tally->replaced).text, text_plural(tally->replaced));
    }
    sql_add(sql, "INSERT INTO %C VALUES (%S, %S, %d, %S, %l, %l, %l, %l, %l, %W, %W, %P, %W, %S);",
            "ibmsnap_applytrail", run->set.qualifier, run->set.name, failure != NULL ? STATUS_FAILED : STATUS_DONE,
            refresh ? "Y" : "N", tally->inserted, tally->updated, tally->deleted, tally->reworked, tally->replaced,
            started, now, synchpoint, run->synchtime, failure);
}

static void add_pending_trail(struct run *run, struct sql *sql)
{
    const struct tally *tally = &run->tally;
    if (tally->inserted + tally->updated + tally->deleted > 0) {
        add_trail(run, sql, tally, false, run->tally_since, NULL);
    }
    run->tally = (struct tally){0};
    run->tally_since = clock_utc();
}

static void add_trail_pruning(struct run *run, struct sql *sql, struct arena *arena)
{
    sql_add(sql, "DELETE FROM %C WHERE %R AND endtime < %W;", "ibmsnap_applytrail", which_set(run, arena),
            clock_utc() - TRAIL_AGE);
    run->trail_pruned_at = clock_steady();
}

/* Sends and frees what was built. */
static bool send(struct run *run, struct sql *sql, struct arena *arena, struct error *err)
{
    struct db *control = run->control;
    bool ok = sql->text.length == 0 ||
              (db_begin(control, DB_WRITE, err) && control->driver->commit(control, sql_text(sql), err));
    control->driver->rollback(control);
    sql_free(sql);
    arena_free(arena);
    return ok;
}

bool report_start(struct run *run, struct error *err)
{
    struct arena arena = {0};
    struct sql sql = {.db = run->control};
    run->tally_since = clock_utc();
    sql_add(&sql, "UPDATE %C SET status = %d, lastrun = %W, error = NULL, hint = NULL WHERE %R;", "ibmsnap_subs_set",
            STATUS_RUNNING, run->tally_since, which_set(run, &arena));
    add_member_states(run, &sql, &arena);
    add_trail_pruning(run, &sql, &arena);
    return send(run, &sql, &arena, err);
}

bool report_load(struct run *run, const struct tally *tally, int64_t started, struct error *err)
{
    struct arena arena = {0};
    struct sql sql = {.db = run->control};
    add_trail(run, &sql, tally, true, started, NULL);
    add_member_states(run, &sql, &arena);
    return send(run, &sql, &arena, err);
}

bool report_loads_to_source(struct run *run, const struct sequence *synchpoint, struct error *err)
{
    if (run_count_loaded(run) == run->binding.count) {
        return true;
    }
    struct db *capture = run->capture;
    const char *identity = NULL;
    struct sql sql = {.db = capture};
    bool ok = catalog_read_identity(run->control, &run->arena, &identity, err);
    for (size_t i = 0; ok && i < run->binding.count; i++) {
        if (!run_is_loaded(run, i)) {
            const char *control = server_name_for(run->control, identity != NULL ? identity : "", &run->arena);
            sql_add(&sql, "%R;",
                    member_pruncntl_sql(capture, &run->set, &run->members[i], control, synchpoint, &run->arena));
        }
    }
    ok = db_end(capture, ok && db_begin(capture, DB_WRITE, err) && db_run(capture, err, "%R", sql_text(&sql)), err);
    sql_free(&sql);
    return ok;
}

/* Zeros and NULLs are left alone: they are the hand-shake's. */
static bool report_to_source(struct run *run, struct error *err)
{
    run->reported_to_source = run->position.sequence;
    run->reported_to_source_at = clock_steady();
    return db_run(
        run->capture, err,
        "UPDATE %C SET synchpoint = %P, synchtime = %W WHERE set_id = %S AND (synchpoint >= %P OR route = 'direct')",
        "ibmsnap_pruncntl", &run->position.sequence, run->synchtime, run->set.id, &first_real_sequence);
}

bool report_progress(struct run *run, bool last, struct error *err)
{
    struct arena arena = {0};
    struct sql sql = {.db = run->control};
    int64_t now = clock_utc();
    const char *which = which_set(run, &arena);
    if ((last && run->binding.count > 0) || sequence_before(run->reported, run->position.sequence)) {
        sql_add(&sql,
                "UPDATE %C SET lastsuccess = %W, synchpoint = %P, synchtime = %W WHERE %R AND synchpoint IS NOT NULL;",
                "ibmsnap_subs_set", now, &run->position.sequence, run->synchtime, which);
        add_member_states(run, &sql, &arena);
        run->reported = run->position.sequence;
    }
    if (last || now >= run->tally_since + TRAIL_INTERVAL) {
        add_pending_trail(run, &sql);
    }
    if (clock_steady() > run->trail_pruned_at + 60 * MINUTE) {
        add_trail_pruning(run, &sql, &arena);
    }
    if (last) {
        sql_add(&sql, "UPDATE %C SET status = %d WHERE %R;", "ibmsnap_subs_set", STATUS_DONE, which);
    }
    /* The source has a row for each member, so a large set writes there less often. */
    bool source_is_due =
        last || clock_steady() >= run->reported_to_source_at + 10 * MILLISECOND * (int64_t)run->binding.count;
    return send(run, &sql, &arena, err) &&
           (!source_is_due || !sequence_before(run->reported_to_source, run->position.sequence) ||
            report_to_source(run, err));
}

void report_failure(struct run *run, const struct error *failure)
{
    struct arena arena = {0};
    struct sql sql = {.db = run->control};
    struct error ignored;
    char *last = run->job->last_failure;
    sql_add(&sql, "UPDATE %C SET status = %d, error = %S, hint = %S WHERE %R;", "ibmsnap_subs_set", STATUS_FAILED,
            failure->message, failure->hint, which_set(run, &arena));
    add_pending_trail(run, &sql);
    if (last[0] == '\0' || !text_starts_with(failure->message, last)) {
        add_trail(run, &sql, &run->tally, false, run->tally_since, failure->message);
        (void)snprintf(last, sizeof run->job->last_failure, "%.255s", failure->message);
    }
    run->control->driver->rollback(run->control);
    (void)send(run, &sql, &arena, &ignored);
}
