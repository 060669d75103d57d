/* Runs the program of --loader to fill tables. */
#include "apply/sync/fill.h"
#include "base/log.h"
#include "base/program.h"

#define DEFAULT_LIMIT (12 * HOUR)

enum {
    STATUS_DECLINED = 98
};

/* The program reads later than our snapshot, so it gets only tables that can take a change twice. */
static bool takes(const struct fill *fill, size_t member)
{
    const struct context *context = fill->context;
    const struct projection *projection = &context->table_map.projections[member];
    return context->options->loader != NULL && fill->sink->tables != NULL &&
           !checkpoint_is_loaded(&context->checkpoint, member) &&
           !table_load_has_begun(checkpoint_table(&context->checkpoint, member)) && projection->is_whole &&
           !projection_has_sql(projection) && context->table_map.mappings[member].keyed &&
           !sink_is_linked(fill->sink, member);
}

static bool load_table(const struct fill *fill, size_t member, struct sequence point, struct error *err)
{
    struct context *context = fill->context;
    const struct apply_options *options = context->options;
    const struct mapping *mapping = &context->table_map.mappings[member];
    const char *const arguments[] = {options->loader,
                                     context->db.source->label,
                                     sql_format(context->db.source, &context->arena, "%T", mapping->source),
                                     context->db.target->label,
                                     sql_format(context->db.target, &context->arena, "%T", mapping->target),
                                     context->set->name,
                                     context->set->qualifier,
                                     NULL};
    int64_t started = clock_utc();
    int status = 0;
    /* If the program declined, a feed's changes alone could not bring all the rows back. */
    if ((context_source_has_rows(context) && !SINK_TABLES(fill->sink, empty, member, err)) ||
        !program_run(arguments, options->exit_limit != 0 ? options->exit_limit : DEFAULT_LIMIT, &status, err)) {
        return false;
    }
    if (status == STATUS_DECLINED) {
        return true;
    }
    if (status != 0) {
        error_set(err, ERROR_STOP, "%s exited with status %d", options->loader, status);
        return error_hint(err, "fix the program, or run without --loader");
    }
    log_info("%s loaded %s", options->loader, mapping->target->label);
    return SINK_TABLES(fill->sink, build_indexes, member, err) && fill_adopt(fill, member, point, err) &&
           report_load(fill->reporter, &(struct tally){0}, started, err);
}

static enum outcome load(const struct fill *fill, const bool *taken, struct error *err)
{
    const struct table_map *table_map = &fill->context->table_map;
    struct snapshot_request request;
    struct snapshot *snapshot = NULL;
    if (!fill_open_snapshot(fill->context, 0, &request, &snapshot, err)) {
        return OUTCOME_FAILED;
    }
    struct sequence point = snapshot->position;
    snapshot->close(snapshot);
    bool ok = true;
    for (size_t i = 0; ok && i < table_map->count; i++) {
        ok = !taken[i] || load_table(fill, i, point, err) ||
             error_wrap(err, "loading table %s", table_map->mappings[i].source->label);
    }
    return outcome_of(ok);
}

const struct fill_strategy loader_program_strategy = {takes, load};
