#include "drivers/feed/merge.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/fail_point.h"
#include "base/log.h"
#include "base/task.h"
#include "drivers/feed/scan.h"

enum {
    BYTES_IN_ROUND = 4 << 20,
    MOST_SQL = 128 * 1024
};

struct input {
    struct feed_scan scan;
    struct feed_progress stored;
    int64_t horizon; /* the file's size before the round began */
    bool is_awaited;
};

struct round {
    struct feed_merger *merger;
    bool is_dry_run;
    struct arena arena;
    struct feed_files initial; /* listed before the round began */
    struct input *inputs;
    size_t count;
    int64_t last_id;
    struct sql journal;
    int64_t bytes;
};

static const struct feed_file *find_file(const struct feed_files *files, const char *name)
{
    for (size_t i = 0; i < files->count; i++) {
        if (text_equal(files->items[i].name, name)) {
            return &files->items[i];
        }
    }
    return NULL;
}

static void block_merge(struct feed_merger *merger, const struct error *blocking_error)
{
    if (!merger->is_blocked) {
        merger->blocking_error = *blocking_error;
    }
    merger->is_blocked = true;
}

static void add_input(struct round *round, struct feed_progress progress, const struct feed_files *files)
{
    struct feed_merger *merger = round->merger;
    if (text_list_has(&merger->description->retired, progress.name)) {
        return;
    }
    const struct feed_file *initial = find_file(&round->initial, progress.name);
    struct input *input = ARENA_PUSH(&round->arena, round->inputs, round->count);
    *input = (struct input){.scan.progress = progress,
                            .stored = progress,
                            .horizon = initial != NULL ? initial->size : 0,
                            .is_awaited = text_list_has(&merger->description->awaited, progress.name)};
    struct error fault;
    if (!feed_scan_open(&input->scan, arena_format(&round->arena, "%s/%s", merger->folder, progress.name),
                        find_file(files, progress.name), &fault)) {
        input->scan.state = SCAN_AT_FAULT;
        block_merge(merger, &fault);
    }
}

static void add_if_new(struct round *round, const char *name, const struct feed_files *files)
{
    for (size_t i = 0; i < round->count; i++) {
        if (text_equal(round->inputs[i].stored.name, name)) {
            return;
        }
    }
    add_input(round, (struct feed_progress){.id = ++round->last_id, .name = name, .line = 1}, files);
}

static bool find_inputs(struct round *round, bool has_journal, struct error *err)
{
    struct feed_merger *merger = round->merger;
    struct feed_progress *stored = NULL;
    size_t count = 0;
    struct feed_files files;
    if ((has_journal && !(feed_journal_read_progress(merger->store, &round->arena, &stored, &count, err) &&
                          feed_journal_unit(merger->store, INT64_MAX, &merger->last, err))) ||
        !feed_folder_list_logs(merger->folder, &round->arena, &files, err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        round->last_id = stored[i].id;
        add_input(round, stored[i], &files);
    }
    for (size_t i = 0; i < files.count; i++) {
        add_if_new(round, files.items[i].name, &files);
    }
    for (size_t i = 0; i < merger->description->awaited.count; i++) {
        add_if_new(round, merger->description->awaited.items[i], &files);
    }
    return true;
}

static bool send_sql(struct round *round, struct error *err)
{
    bool ok =
        task_check(err) && (round->is_dry_run || db_run(round->merger->store, err, "%R", sql_text(&round->journal)));
    buffer_clear(&round->journal.text);
    return ok;
}

static bool has_room(const struct round *round)
{
    return round->is_dry_run || round->bytes < BYTES_IN_ROUND;
}

static bool advance(struct round *round, struct feed_scan *scan, struct error *err)
{
    while (scan->state == SCAN_READING && has_room(round)) {
        int64_t before = scan->progress.bytes;
        struct error fault;
        if (!feed_scan_step(scan, round->merger->description, &round->journal, &fault)) {
            block_merge(round->merger, &fault);
        }
        round->bytes += scan->progress.bytes - before;
        if (round->journal.text.length > MOST_SQL && !send_sql(round, err)) {
            return false;
        }
    }
    return true;
}

static bool commits_sooner(const struct feed_scan *a, const struct feed_scan *b)
{
    return a->record.time != b->record.time ? a->record.time < b->record.time
                                            : strcmp(a->progress.name, b->progress.name) < 0;
}

static struct input *find_earliest(struct round *round)
{
    struct input *earliest = NULL;
    for (struct input *input = round->inputs; input < round->inputs + round->count; input++) {
        if (input->scan.state == SCAN_AT_CLOSE && (earliest == NULL || commits_sooner(&input->scan, &earliest->scan))) {
            earliest = input;
        }
    }
    return earliest;
}

/* Whether an awaited or faulty log may yet show an earlier commit. */
static bool must_wait(struct round *round, const struct feed_scan *next)
{
    for (const struct input *input = round->inputs; input < round->inputs + round->count; input++) {
        const struct feed_scan *scan = &input->scan;
        bool has_fault = scan->state == SCAN_AT_FAULT;
        if (scan->state == SCAN_AT_CLOSE || scan->progress.latest >= next->record.time) {
            continue;
        }
        if (input->is_awaited && !has_fault) {
            diagnostics_add(&round->merger->diagnostics, DIAGNOSTIC_NOTICE,
                            "the units from %s UTC on wait for %s to reach that time",
                            text_of_time(next->record.time).text, scan->lines.path);
            diagnostics_fix(&round->merger->diagnostics,
                            "have its producer write heartbeats, or take it out of \"wait_for\"");
        }
        if (input->is_awaited || has_fault) {
            return true;
        }
    }
    return false;
}

static void warn_if_late(struct round *round, const struct feed_scan *scan)
{
    for (const struct input *other = round->inputs; other < round->inputs + round->count; other++) {
        if (!round->is_dry_run && &other->scan != scan && scan->record.time < other->scan.progress.merged &&
            scan->record.time >= scan->progress.merged && clock_steady() >= round->merger->next_warning) {
            log_warning("%s, line %" PRId64 ": this unit came late, and follows one of %s that committed %s after it; "
                        "if both logs can change the same rows, list them under \"wait_for\" in " FEED_DESCRIPTION,
                        scan->lines.path, scan->line.line, other->scan.progress.name,
                        text_of_duration(other->scan.progress.merged - scan->record.time).text);
            round->merger->next_warning = clock_steady() + MINUTE;
        }
    }
}

static bool closes_within_horizon(const struct input *input)
{
    return input->scan.state == SCAN_AT_CLOSE && input->scan.line.start + input->scan.line.length <= input->horizon;
}

/*
 * A commit that was written during the round may depend on another, in a log that the round has already scanned. So
 * such a commit is left for the next round, which sees both.
 */
static bool merge_units(struct round *round, struct error *err)
{
    struct feed_merger *merger = round->merger;
    for (size_t i = 0; i < round->count; i++) {
        if (!advance(round, &round->inputs[i].scan, err)) {
            return false;
        }
    }
    for (struct input *next; has_room(round) && (next = find_earliest(round)) != NULL;) {
        if (!closes_within_horizon(next)) {
            for (size_t i = 0; i < round->count; i++) {
                merger->has_more |= closes_within_horizon(&round->inputs[i]);
            }
            /* The merge is blocked only once everything before the error is merged. */
            merger->has_more |= merger->is_blocked;
            return true;
        }
        if (must_wait(round, &next->scan)) {
            merger->is_waiting = true;
            return true;
        }
        warn_if_late(round, &next->scan);
        round->bytes += next->scan.line.length;
        feed_scan_close_unit(&next->scan, &merger->last, &round->journal);
        if (!advance(round, &next->scan, err)) {
            return false;
        }
    }
    merger->has_more = !has_room(round);
    return true;
}

static void note_diagnostics(struct diagnostics *diagnostics, const struct feed_scan *scan)
{
    if (scan->state == SCAN_AT_HALF_LINE) {
        diagnostics_add(diagnostics, DIAGNOSTIC_NOTICE,
                        "%s, line %" PRId64 ": it is half written; waiting for the rest", scan->lines.path,
                        scan->line.line);
    }
    if (scan->progress.abend_line != 0) {
        diagnostics_add(diagnostics, DIAGNOSTIC_WARNING, "%s, line %" PRId64 ": no backout has followed this abend",
                        scan->lines.path, scan->progress.abend_line);
        diagnostics_fix(diagnostics, "back the job out, and append {\"op\": \"backout\"} to that log");
    }
}

static bool merge(struct round *round, bool has_journal, struct error *err)
{
    struct feed_merger *merger = round->merger;
    merger->has_more = merger->is_waiting = merger->is_blocked = false;
    diagnostics_free(&merger->diagnostics);
    bool ok = find_inputs(round, has_journal, err) && (merger->is_blocked || merge_units(round, err));
    for (struct input *input = round->inputs; input < round->inputs + round->count; input++) {
        const struct feed_progress *progress = &input->scan.progress;
        bool has_moved = progress->bytes != input->stored.bytes || progress->stamp != input->stored.stamp;
        ok = ok && (!has_moved || feed_scan_store(&input->scan, &round->journal, err));
        note_diagnostics(&merger->diagnostics, &input->scan);
        buffer_free(&input->scan.lines.window);
    }
    merger->is_blocked &= !merger->has_more;
    return ok && send_sql(round, err);
}

static bool merge_into_journal(struct round *round, struct error *err)
{
    struct db *store = round->merger->store;
    feed_journal_create(&round->journal);
    bool ok = db_begin(store, DB_WRITE, err) && send_sql(round, err) && merge(round, true, err);
    fail_point("feed.before_merge_commit");
    return db_end(store, ok, err);
}

static int64_t digest_files(const struct feed_files *files)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < files->count; i++) {
        digest = text_hash(files->items[i].name, digest + (uint64_t)files->items[i].stamp);
    }
    return (int64_t)(digest | 1);
}

static bool end_round(struct round *round, bool ok)
{
    sql_free(&round->journal);
    arena_free(&round->arena);
    return ok;
}

bool feed_merge_round(struct feed_merger *merger, struct error *err)
{
    struct round round = {.merger = merger, .journal.db = merger->store};
    bool ok = feed_folder_list_logs(merger->folder, &round.arena, &round.initial, err);
    int64_t digest = digest_files(&round.initial);
    ok = ok && (digest == merger->idle_digest || merge_into_journal(&round, err));
    merger->idle_digest = ok && !merger->has_more ? digest : 0;
    return end_round(&round, ok);
}

bool feed_merge_all(struct feed_merger *merger, struct error *err)
{
    do {
        if (!feed_merge_round(merger, err)) {
            return false;
        }
    } while (merger->has_more);
    return true;
}

bool feed_merge_dry_run(struct feed_merger *merger, struct error *err)
{
    struct round round = {.merger = merger, .is_dry_run = true, .journal.db = merger->store};
    bool has_journal = false;
    bool ok = feed_folder_list_logs(merger->folder, &round.arena, &round.initial, err) &&
              feed_journal_exists(merger->store, &has_journal, err) && merge(&round, has_journal, err);
    if (ok && round.initial.count == 0) {
        diagnostics_add(&merger->diagnostics, DIAGNOSTIC_NOTICE, "%s has no log yet: no file's name ends in .jsonl",
                        merger->folder);
    }
    return end_round(&round, ok);
}
