#include "apply/fanout/fanout.h"

#define IDLE_PER_SET (3 * SECOND)

enum {
    MEMORY_SHARES = 4
};

void fanout_init(struct fanout *fanout, const struct apply_options *options, int wakeup)
{
    *fanout = (struct fanout){*options, ccd_watchers_start(wakeup), .cache = ccd_cache_start()};
    fanout->options.memory = options->memory / MEMORY_SHARES + SMALLEST_MEMORY;
}

/* Each row starts with a set's name. They come in the order of the sets. */
static void add_rows(const struct result *rows, const struct set *sets, struct fanout_set *const *known, size_t count)
{
    for (size_t row = 0, set = 0; row < rows->row_count; row++) {
        for (size_t tried = 0; tried < count && !text_equal(sets[set].name, result_text(rows, row, 0)); tried++) {
            set = (set + 1) % count;
        }
        uint64_t hash = 0;
        for (size_t i = 0; i < rows->column_count; i++) {
            hash = value_hash(result_value(rows, row, i), hash);
        }
        known[set]->is_pooled |= text_equal(sets[set].name, result_text(rows, row, 0));
        known[set]->member_digest += hash;
    }
}

static bool survey_members(struct fanout *fanout, struct db *control, const struct set *sets,
                           struct fanout_set *const *known, size_t count, struct arena *arena, struct error *err)
{
    const char *qualifier = fanout->options.qualifier;
    const char *pooled = sql_format(
        control, arena,
        "apply_qual = %S AND set_name IN (SELECT set_name FROM %C WHERE apply_qual = %S GROUP BY set_name HAVING"
        " count(*) = count(CASE WHEN feed = 'ccd' AND target_structure NOT IN (%d, %d) THEN 1 END))"
        " AND set_name NOT IN (SELECT set_name FROM %C WHERE apply_qual = %S)",
        qualifier, "ibmsnap_subs_membr", qualifier, STRUCTURE_BASE_AGGREGATE, STRUCTURE_CHANGE_AGGREGATE,
        "ibmsnap_subs_stmts", qualifier);
    struct result members;
    struct result columns = {0};
    if (!db_query(control, arena, &members, err,
                  "SELECT set_name, target_table, source_table, target_structure, target_condensed, target_complete,"
                  " predicates, uow_cd_predicates, signature, generation FROM %C WHERE %R ORDER BY 1",
                  "ibmsnap_subs_membr", pooled) ||
        (members.row_count > 0 &&
         !db_query(
             control, arena, &columns, err,
             "SELECT set_name, target_table, target_name, col_type, is_key, expression FROM %C WHERE %R ORDER BY 1",
             "ibmsnap_subs_cols", pooled))) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        known[i]->is_pooled = false;
        known[i]->member_digest = 0;
    }
    add_rows(&members, sets, known, count);
    add_rows(&columns, sets, known, count);
    throttle_record(&fanout->surveys, &definition_throttle, clock_steady(), (int64_t)arena->used);
    return true;
}

bool fanout_survey(struct fanout *fanout, struct db *control, const struct set *sets, struct fanout_set *const *known,
                   size_t count, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct event *events = NULL;
    size_t event_count = 0;
    bool is_due = throttle_is_due(&fanout->surveys);
    bool has_events = false;
    for (size_t i = 0; i < count; i++) {
        is_due |= known[i]->digest == 0;
    }
    bool ok = count == 0 || !is_due || survey_members(fanout, control, sets, known, count, &arena, err);
    for (size_t i = 0; i < count; i++) {
        has_events |= known[i]->is_pooled && sets[i].timing.event != NULL;
    }
    ok = ok && (!has_events || events_read(control, NULL, INT64_MIN, &arena, &events, &event_count, err));
    for (size_t i = 0; ok && i < count; i++) {
        known[i]->digest = definition_hash_set(&sets[i]) + known[i]->member_digest;
        for (size_t j = 0; j < event_count; j++) {
            known[i]->digest += text_equal(events[j].name, sets[i].timing.event) ? (uint64_t)events[j].time : 0;
        }
    }
    ccd_cache_expire(fanout->cache);
    return ok;
}

int64_t fanout_longest_idle(size_t set_count)
{
    return SET_HEARTBEAT_INTERVAL + IDLE_PER_SET * (int64_t)set_count;
}

void fanout_free(struct fanout *fanout)
{
    ccd_watchers_end(fanout->watchers);
    ccd_cache_end(fanout->cache);
}
