#include "apply/sync/background_sync.h"

#include "apply/sync/load_method.h"

enum {
    MOST_INTERRUPTIONS = 3 /* after this many, the set loads in the foreground, so that the load ends */
};

bool background_tables_include(const struct background_tables *tables, const struct member *member)
{
    struct cursor generations = cursor_over(tables->generations.bytes, tables->generations.length);
    bool found = false;
    while (!found && generations.remaining > 0) {
        found = (int64_t)cursor_u64(&generations) == member->generation;
    }
    return found && member_is_logged(member);
}

static bool can_load_alone(const struct fill *fill, size_t member)
{
    const struct context *context = fill->context;
    bool can = !sink_is_linked(fill->sink, member) && !load_method_is_tied_by_cascades(&context->table_map, member);
    /* Generations that were edited to be equal could not tell the members apart. */
    for (size_t i = 0; can && i < context->table_map.count; i++) {
        can = !checkpoint_is_loaded(&context->checkpoint, i) ||
              context->members[i].generation != context->members[member].generation;
    }
    return can;
}

enum outcome background_tables_choose(struct background_tables *tables, const struct fill *fill, struct error *err)
{
    struct context *context = fill->context;
    struct checkpoint *checkpoint = &context->checkpoint;
    if (!checkpoint_loads_are_due(checkpoint)) {
        return OUTCOME_CONTINUE;
    }
    bool can = fill->sink->loads_in_background && !context->is_bounded && context->set->timing.blocking == 0 &&
               context->definition.statements.count == 0 && context_source_has_rows(context) &&
               checkpoint_has_synced_table(checkpoint) && tables->generations.length == 0 &&
               tables->interruptions < MOST_INTERRUPTIONS;
    for (size_t i = 0; can && i < checkpoint->count; i++) {
        can = checkpoint_is_loaded(checkpoint, i) || can_load_alone(fill, i);
    }
    if (!can) {
        tables->interruptions = 0;
        return OUTCOME_CONTINUE;
    }
    for (size_t i = 0; i < checkpoint->count; i++) {
        if (!checkpoint_is_loaded(checkpoint, i)) {
            buffer_add_u64(&tables->generations, (uint64_t)context->members[i].generation);
            if (!checkpoint_record(checkpoint, i, &(struct table_event){.kind = EVENT_DEFERRED}, err)) {
                return OUTCOME_FAILED;
            }
        }
    }
    tables->digest = context->definition.digest;
    tables->are_new = true;
    return OUTCOME_REBIND;
}
