#include "apply/sync/recovery.h"

#include "apply/core/reload.h"
#include "apply/route/subscription.h"
#include "checkpoint/open.h"
#include "db/sql/fragment.h"

/* A table that has nothing to load would only lose the changes that it has yet to apply. */
static bool check_generation(struct context *context, size_t member, struct error *err)
{
    struct checkpoint *checkpoint = &context->checkpoint;
    const struct member *defined = &context->members[member];
    bool has_nothing_to_load = !defined->complete || (member_appends(defined) && !context_source_has_rows(context));
    if (checkpoint->tables[member].generation == defined->generation) {
        return true;
    }
    return has_nothing_to_load && !sequence_is_zero(checkpoint->sync_positions[member])
               ? checkpoint_store_table_generation(checkpoint, member, err) && subscription_renew(context, member, err)
               : reload_table(context, member, err);
}

/* An edit of a copy's columns or predicate is meant for its present rows too. A window of commit times is not. */
static bool check_definition(struct context *context, size_t member, struct script *hashes, struct error *err)
{
    struct checkpoint *checkpoint = &context->checkpoint;
    const struct member *defined = &context->members[member];
    const struct value *stored = &checkpoint->tables[member].definition_hash;
    const char *rows = fragment_terms(context->db.source, defined->predicate, own_column_describe(OWN_LOGMARKER).name,
                                      false, &context->arena);
    int64_t hash = (int64_t)(text_hash(rows, member_hash_columns(defined, 0)) >> 1);
    if (stored->tag == VALUE_INTEGER && stored->integer == hash) {
        return true;
    }
    bool is_redefined = value_has_data(stored) && member_can_reload(defined);
    bool reloads = is_redefined && !sequence_is_zero(checkpoint->sync_positions[member]);
    return (!reloads || reload_because(context, member, "the columns or the predicate of its member changed", err)) &&
           (!is_redefined ||
            checkpoint_record(checkpoint, member, &(struct table_event){.kind = EVENT_REDEFINED}, err)) &&
           checkpoint_store_definition(hashes, checkpoint, member, hash, err);
}

/*
 * A history table would only lose the changes that it has yet to apply, so it is left alone, and the position stays for
 * its sake. The position cannot stay in a source that has gone back in time.
 */
static bool refresh_set(struct context *context, struct error *err)
{
    struct checkpoint *checkpoint = &context->checkpoint;
    bool keeps_position = false;
    struct script script = {.db = checkpoint->db};
    bool ok = true;
    for (size_t i = 0; ok && i < checkpoint->count; i++) {
        bool has_begun = !sequence_is_zero(checkpoint->sync_positions[i]) || checkpoint->tables[i].poll_token != NULL;
        if (has_begun && !member_can_reload(&context->members[i])) {
            keeps_position |= member_is_logged(&context->members[i]);
        } else {
            ok = checkpoint_record_in(&script, checkpoint, i, &(struct table_event){.kind = EVENT_RELOAD}, err);
        }
    }
    return script_end(&script, ok, err) && checkpoint_store_source(checkpoint, context->db.source_id, false, err) &&
           (keeps_position && !context->set->source_is_rewound ? checkpoint_store_generation(checkpoint, err)
                                                               : checkpoint_reset(checkpoint, NULL, err)) &&
           context_accept_source(context, err);
}

static bool check_position(struct context *context, struct error *err)
{
    struct checkpoint *checkpoint = &context->checkpoint;
    const char *source_id = context->db.source_id;
    if (checkpoint->stored_source_id == NULL) {
        return checkpoint_store_source(checkpoint, source_id, true, err) &&
               reload_set_after_gap(context, "the target has lost the set's position", err);
    }
    if (checkpoint->generation != context->set->generation) {
        if (!refresh_set(context, err)) {
            return false;
        }
    } else if (!text_equal(checkpoint->stored_source_id, source_id)) {
        return reload_set_after_gap(context, "the target's position belongs to another source", err) &&
               checkpoint_store_source(checkpoint, source_id, true, err);
    }
    return checkpoint_has_position(checkpoint)
               ? checkpoint_join_tables_behind(checkpoint, err)
               : !checkpoint_has_synced_table(checkpoint) ||
                     reload_set_after_gap(context, "the set's position was reset, as by a change of route", err);
}

/*
 * A kill may have come between the sink's commit and the checkpoint's. The source still has the changes in between, and
 * the table skips them. Each table is asked, since the set may have gone back for one that was behind.
 */
static bool check_sink_position(struct checkpoint *checkpoint, struct sink *sink, size_t member, struct error *err)
{
    struct sequence synced = checkpoint->sync_positions[member];
    struct table_event event = {.kind = EVENT_ADVANCED};
    if (sink->operations->read_position == NULL || sequence_is_zero(synced)) {
        return true;
    }
    if (!checkpoint_table(checkpoint, member)->is_behind) {
        synced = sequence_later(synced, checkpoint->position.sequence);
    }
    return sink->operations->read_position(sink, member, &event.position, err) &&
           (!sequence_before(synced, event.position) || checkpoint_record(checkpoint, member, &event, err));
}

bool recovery_run(struct context *context, struct sink *sink, struct error *err)
{
    struct checkpoint *checkpoint = &context->checkpoint;
    checkpoint->db = context->db.checkpoint;
    checkpoint->set = context->set;
    checkpoint->members = context->members;
    checkpoint->count = context->table_map.count;
    checkpoint->source_label = context->db.source->label;
    struct script script = {.db = checkpoint->db};
    bool ok = checkpoint_open(checkpoint, &context->arena, err);
    for (size_t i = 0; ok && i < checkpoint->count; i++) {
        context->table_map.mappings[i].overlaps |=
            table_overlaps(checkpoint_table(checkpoint, i), checkpoint->position.sequence) ||
            !sequence_is_zero(checkpoint->ahead);
        ok = check_sink_position(checkpoint, sink, i, err) && check_generation(context, i, err) &&
             check_definition(context, i, &script, err);
    }
    return script_end(&script, ok, err) && check_position(context, err);
}
