/* Chooses how far to prune, removes those segments, and then deletes their CD rows. */
#include "capture/staging/prune.h"

#include "base/clock.h"
#include "base/fail_point.h"
#include "base/log.h"
#include "capture/source_log.h"
#include "capture/staging/cd_table.h"
#include "catalog/target_types.h"
#include "db/script.h"

#define TRACE_AGE (HOUR * 24 * 30)

enum {
    PAGE = 5000
};

struct prunable_rows {
    const char *table;
    const char *condition;
};

struct pruning {
    struct db *db;
    struct arena arena;
    struct capture_settings settings;
    struct registrations registrations;
    int64_t *affected;       /* for each registration, the time of its last pruned segment; or 0 */
    struct sequence applied; /* by every member */
    struct sequence bound;   /* everything at or before this is pruned */
    struct prunable_rows *prunable;
    size_t prunable_count;
};

static struct sequence first_sequence(const struct result *rows)
{
    return rows->row_count > 0 ? result_sequence(rows, 0, 0) : (struct sequence){0};
}

/*
 * A sequence names a whole transaction, so a bound never falls inside one. Retention limits never prune what a replica
 * has yet to send, since no reload could bring those changes back.
 */
static bool find_bound(struct pruning *pruning, struct error *err)
{
    enum {
        APPLIED,
        BYTES,
        BOUND
    };
    struct db *db = pruning->db;
    struct arena *arena = &pruning->arena;
    const struct capture_settings *settings = &pruning->settings;
    int64_t now = clock_utc();
    const char *applied = sql_format(db, arena,
                                     "SELECT synchpoint FROM %C WHERE route = 'staged' AND synchpoint IS NOT NULL"
                                     " UNION ALL SELECT commitseq FROM %C ORDER BY 1 LIMIT 1",
                                     "ibmsnap_pruncntl", "ibmsnap_restart");
    const char *sent = sql_format(
        db, arena, "NOT EXISTS (SELECT 1 FROM %C p WHERE p.target_structure = %d AND p.synchpoint < commitseq)",
        "ibmsnap_pruncntl", STRUCTURE_MASTER);
    const char *kept =
        settings->keep_applied > 0 ? sql_format(db, arena, " AND logmarker <= %W", now - settings->keep_applied) : "";
    const char *queries[] = {
        [APPLIED] = applied,
        [BYTES] = sql_format(db, arena, "SELECT sum(bytes) FROM %C", "spillway_segment"),
        [BOUND] =
            sql_format(db, arena,
                       "SELECT commitseq FROM %C WHERE unfinished = 0 AND ((commitseq <= (%R)%R) OR logmarker < %W)"
                       " AND %R ORDER BY 1 DESC LIMIT 1",
                       "spillway_segment", applied, kept, now - settings->retention, sent)};
    struct result results[COUNT_OF(queries)];
    struct result excess = {0};
    if (!script_read(db, queries, COUNT_OF(queries), arena, results, err) ||
        (result_number(&results[BYTES]) > settings->retention_bytes &&
         !db_query(db, arena, &excess, err,
                   "SELECT commitseq FROM (SELECT commitseq, sum(bytes) OVER (ORDER BY first_intentseq DESC)"
                   " AS later FROM %C) sized WHERE later > %l AND %R ORDER BY 1 DESC LIMIT 1",
                   "spillway_segment", settings->retention_bytes, sent))) {
        return false;
    }
    pruning->applied = first_sequence(&results[APPLIED]);
    pruning->bound = sequence_later(first_sequence(&results[BOUND]), first_sequence(&excess));
    return true;
}

struct generation_place {
    int64_t generation;
    size_t place;
};

static int compare_generations(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a;
    int64_t right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static bool find_affected(struct pruning *pruning, struct error *err)
{
    size_t count = pruning->registrations.count;
    struct generation_place *places = ARENA_NEW(&pruning->arena, struct generation_place, count);
    for (size_t i = 0; i < count; i++) {
        places[i] = (struct generation_place){pruning->registrations.items[i].generation, i};
    }
    qsort(places, count, sizeof *places, compare_generations);
    struct result page = {.row_count = PAGE};
    bool ok = true;
    for (int64_t after = 0; ok && page.row_count == PAGE;) {
        SCOPED(arena_free) struct arena arena = {0};
        ok = db_query(
            pruning->db, &arena, &page, err,
            "SELECT first_intentseq, contents, logmarker FROM %C WHERE commitseq <= %P AND first_intentseq > %l"
            " ORDER BY commitseq, first_intentseq LIMIT %d",
            "spillway_segment", &pruning->bound, after, PAGE);
        for (size_t row = 0; ok && row < page.row_count; row++) {
            const char *contents = result_text(&page, row, 1);
            after = result_integer(&page, row, 0);
            int64_t time = text_parse_time(result_text(&page, row, 2));
            for (int64_t generation, rows; segment_next_pair(&contents, &generation, &rows);) {
                const struct generation_place *found =
                    bsearch(&generation, places, count, sizeof *places, compare_generations);
                if (found != NULL) {
                    pruning->affected[found->place] = time;
                }
            }
        }
    }
    return ok;
}

/* Once this commits, no reader looks for the rows, and a member that still needed them sees a gap. */
static bool forget_segments(struct pruning *pruning, struct error *err)
{
    struct db *db = pruning->db;
    SCOPED(sql_free) struct sql updates = {.db = db};
    sql_add(&updates, "UPDATE %C SET state = state WHERE global_record = 'Y';", "ibmsnap_register");
    for (size_t i = 0; i < pruning->registrations.count; i++) {
        if (pruning->affected[i]) {
            sql_add(&updates,
                    "UPDATE %C SET cd_old_synchpoint = %P, cd_old_synchtime = %W, cd_gap_cause = %S WHERE source_owner "
                    "= %S AND "
                    "source_table = %S AND cd_old_synchpoint < %P;",
                    "ibmsnap_register", &pruning->bound, pruning->affected[i],
                    "changes that the target lacks were pruned from the CD table",
                    pruning->registrations.items[i].schema, pruning->registrations.items[i].name, &pruning->bound);
        }
    }
    bool forced = sequence_before(pruning->applied, pruning->bound);
    const char *warning =
        "changes that a member had not applied were past the retention limits and were pruned; it will be refreshed";
    sql_add(&updates, "DELETE FROM %C WHERE commitseq <= %P;%R", "spillway_segment", &pruning->bound,
            forced ? capture_trace_sql(db, "PRUNE", warning, &pruning->arena) : "");
    bool ok = db_end_with(db, db_begin(db, DB_WRITE, err), sql_text(&updates), err);
    if (ok && forced) {
        log_warning("Capture: %s", warning);
    }
    return ok;
}

/* Keeps only the prunable rows that exist. */
static bool keep_existing(struct pruning *pruning, struct error *err)
{
    size_t count = pruning->prunable_count;
    struct probe *probes = ARENA_NEW(&pruning->arena, struct probe, count);
    for (size_t i = 0; i < count; i++) {
        const struct prunable_rows *rows = &pruning->prunable[i];
        probes[i].query =
            sql_format(pruning->db, &pruning->arena, "SELECT 1 FROM %C WHERE %R LIMIT 1", rows->table, rows->condition);
    }
    bool ok = script_probe(pruning->db, probes, count, err);
    pruning->prunable_count = 0;
    for (size_t i = 0; i < count; i++) {
        pruning->prunable[pruning->prunable_count] = pruning->prunable[i];
        pruning->prunable_count += probes[i].number != 0;
    }
    return ok;
}

static bool prune_quickly(struct pruning *pruning, struct error *err)
{
    struct db *db = pruning->db;
    struct script script = {.db = db};
    bool ok = true;
    for (size_t i = 0; ok && i < pruning->prunable_count; i++) {
        const struct prunable_rows *rows = &pruning->prunable[i];
        ok = script_add(&script, err, "%R",
                        db->driver->storage->quick_prune_sql(db, rows->table, rows->condition, &pruning->arena));
    }
    if (!script_end(&script, ok, err)) {
        db->driver->sql->rollback(db);
        return false;
    }
    return keep_existing(pruning, err);
}

static bool prune_all(struct pruning *pruning, struct error *err)
{
    const struct storage_driver *storage = pruning->db->driver->storage;
    bool ok = storage->quick_prune_sql == NULL || prune_quickly(pruning, err);
    for (size_t i = 0; ok && i < pruning->prunable_count; i++) {
        ok = storage->prune(pruning->db, pruning->prunable[i].table, pruning->prunable[i].condition, err);
    }
    return ok;
}

static void add_prunable(struct pruning *pruning, const char *table, const char *condition)
{
    *ARENA_PUSH(&pruning->arena, pruning->prunable, pruning->prunable_count) = (struct prunable_rows){table, condition};
}

/*
 * Deletes the rows that are in no segment: those before the first remaining segment, or else up to the restart point.
 */
static bool delete_rows(struct pruning *pruning, bool all_tables, struct error *err)
{
    struct db *db = pruning->db;
    struct arena *arena = &pruning->arena;
    struct result limits;
    const char *old_traces = all_tables ? sql_format(db, arena, "DELETE FROM %C WHERE trace_time < %W;",
                                                     "ibmsnap_trace", clock_utc() - TRACE_AGE)
                                        : "";
    if (!db_query(db, arena, &limits, err,
                  "%RSELECT coalesce((SELECT min(first_intentseq) - 1 FROM %C), intentseq) FROM %C", old_traces,
                  "spillway_segment", "ibmsnap_restart")) {
        return false;
    }
    const char *condition = sql_format(db, arena, "ibmsnap_intentseq <= %l", result_number(&limits));
    for (size_t i = 0; i < pruning->registrations.count; i++) {
        const char *table = pruning->registrations.items[i].cd_table;
        if (table != NULL && (all_tables || pruning->affected[i])) {
            add_prunable(pruning, table, condition);
        }
    }
    if (!keep_existing(pruning, err)) {
        return false;
    }
    /* No probe would find the segments, which are deleted already, but their space is still to be freed. */
    if (!sequence_is_zero(pruning->bound)) {
        add_prunable(pruning, "ibmsnap_uow",
                     sql_format(db, arena, "ibmsnap_commitseq <= %P AND ibmsnap_rej_code IS NULL", &pruning->bound));
        add_prunable(pruning, "spillway_segment", sql_format(db, arena, "commitseq <= %P", &pruning->bound));
    }
    return prune_all(pruning, err);
}

bool capture_prune(struct db *capture, bool all_tables, struct error *err)
{
    struct pruning pruning = {.db = capture};
    bool ok = capture_settings_read(capture, &pruning.settings, err) && find_bound(&pruning, err);
    bool any = ok && !sequence_is_zero(pruning.bound);
    if (ok && (any || all_tables)) {
        ok = registrations_read(capture, &pruning.arena, &pruning.registrations, err);
        pruning.affected = ARENA_NEW(&pruning.arena, int64_t, pruning.registrations.count);
        ok = ok && (!any || (find_affected(&pruning, err) && forget_segments(&pruning, err)));
        fail_point("prune.before_delete");
        ok = ok && delete_rows(&pruning, all_tables, err);
    }
    ok = ok && (!pruning.settings.prune_now || db_run(capture, err, "UPDATE %C SET prune_now = 0", "ibmsnap_capparms"));
    arena_free(&pruning.arena);
    return ok || error_wrap(err, "pruning");
}
