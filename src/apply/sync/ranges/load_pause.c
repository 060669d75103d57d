#include "apply/sync/ranges/load_pause.h"

#include "apply/route/route.h"
#include "apply/sync/load_method.h"
#include "base/fail_point.h"
#include "base/log.h"
#include "checkpoint/fencing.h"

#define PAUSE_INTERVAL MINUTE
/* A rate-limited load should spare the source, so it pauses sooner: after this long, and whenever its rows double. */
#define SHORTEST_PAUSE_INTERVAL (3 * SECOND)

enum {
    WORK_FOR_EACH_WAIT = 4
};

/*
 * A set's statements would run around each part of the load. Each part first waits for the source's open transactions,
 * which may be long. A table cannot take changes while its old rows lack its key.
 */
bool load_pause_is_due(const struct range_load *load)
{
    const struct context *context = load->load.fill->context;
    const struct load_progress *progress = &load->load.progress;
    bool is_early = progress->rate_limit > 0 && progress->rows >= progress->earlier_rows;
    int64_t worked = clock_steady() - progress->started;
    bool awaits_key = false;
    for (size_t i = 0; i < load->count; i++) {
        awaits_key |= load_method_awaits_key(context, load->tables[i].load.member);
    }
    return !awaits_key && context->route->has_own_log && context->definition.statements.count == 0 &&
           worked >= WORK_FOR_EACH_WAIT * load->waited &&
           worked >= (is_early ? SHORTEST_PAUSE_INTERVAL : PAUSE_INTERVAL);
}

bool load_pause_begin(struct range_load *load, struct error *err)
{
    const struct fill *fill = load->load.fill;
    struct context *context = fill->context;
    struct sequence present;
    bool ok = context_mark_present(context, load->load.snapshot.transaction.sequence, &present, err);
    log_info("set %s: the load pauses to apply the changes made meanwhile", context->set->name);
    for (struct range_table *table = load->tables; ok && table < load->tables + load->count; table++) {
        if (table->has_begun && !table->is_finishing) {
            table->ranges.has_paused = true;
            ok = SINK_TABLES(fill->sink, build_key, table->load.member, err) &&
                 fencing_pause_load(&context->checkpoint, table->load.member,
                                    range_list_encode(&table->ranges, &load->arena), present, err);
            fail_point("load.after_pause");
        }
    }
    return ok;
}

/* A refresh expects rows in its ranges. A plain load deletes them, since it copies fastest into empty ranges. */
bool load_pause_clear_pending_ranges(const struct fill *fill, struct range_table *table, struct error *err)
{
    if (!table->ranges.has_paused || table->ranges.compares) {
        return true;
    }
    bool ok = true;
    table->load.upserts = !load_method_key_fits_target(fill->context, table->load.member);
    for (const struct pending_range *pending = table->ranges.first; ok && !table->load.upserts && pending != NULL;
         pending = pending->next) {
        ok = SINK_TABLES(fill->sink, empty_range, table->load.member, &pending->range, err);
    }
    return ok;
}
