#include "apply/sink/sql/load/refresh.h"

#include "compare/repair.h"

enum {
    LARGEST_TO_SPOOL = 32 << 20
};

struct table_differences {
    struct comparison comparison;
    struct tally tally;
};

struct refresh {
    struct row_difference_visitor visitor;
    struct compare_context context;
    struct repair repair;
    struct table_load *tables;
    struct table_differences *differences; /* for each table */
    size_t current;
    struct arena arena;
};

static bool add_difference(struct row_difference_visitor *visitor, const struct row_difference *difference,
                           struct error *err)
{
    struct refresh *refresh = (struct refresh *)visitor;
    struct tally *tally = &refresh->differences[refresh->current].tally;
    int64_t wanted = difference->counts[SIDE_SOURCE];
    int64_t found = difference->counts[SIDE_TARGET];
    if (refresh->tables[refresh->current].fills_key) {
        const struct row_difference upsert = {{difference->rows[SIDE_SOURCE]}, {1, 1}, true};
        bool is_matched = difference->is_keyed && wanted == 1;
        tally->updated += is_matched;
        return !is_matched || repair_add(&refresh->repair, refresh->current, &upsert, err);
    }
    if (wanted == 1 && found == 1) {
        tally->updated++;
    } else {
        tally->inserted += wanted;
        tally->deleted += found;
    }
    return repair_add(&refresh->repair, refresh->current, difference, err);
}

struct refresh *refresh_new(const struct context *context, struct db *db, const struct transaction *transaction,
                            struct table_load *tables, size_t count)
{
    struct refresh *refresh = memory_zeroed(sizeof *refresh);
    *refresh = (struct refresh){{add_difference},
                                {context->set, .source = context->db.source, .target = db,
                                 .memory = context->options->memory / context->options->jobs},
                                .tables = tables};
    const struct compared_table **compared = ARENA_NEW(&refresh->arena, const struct compared_table *, count);
    for (size_t i = 0; i < count; i++) {
        compared[i] = tables[i].compared;
    }
    refresh->differences = ARENA_NEW(&refresh->arena, struct table_differences, count);
    refresh->repair = repair_start(&refresh->context, compared, count);
    refresh->repair.transaction = *transaction;
    return refresh;
}

bool refresh_compare(struct refresh *refresh, struct row_source *source, const struct key_range *range,
                     struct error *err)
{
    struct repair *repair = &refresh->repair;
    struct snapshot_pair sides = {&refresh->context, .target = refresh->context.target, source, range};
    repair->range = range;
    bool ok = true;
    for (refresh->current = 0; ok && refresh->current < repair->count; refresh->current++) {
        const struct compared_table *compared = repair->compared_tables[refresh->current];
        struct table_differences *differences = &refresh->differences[refresh->current];
        const struct table_load *table = &refresh->tables[refresh->current];
        /* A second read could find a key in another row, and only a table that has its key would refuse that. */
        sides.spools_rows = table->is_in_ranges ? !table->is_one_comparison || compared->as_keyed != NULL
                                                : compared->projection.source->estimated_bytes <= LARGEST_TO_SPOOL;
        differences->tally = (struct tally){0};
        ok = ranges_compare(&sides, compared, &refresh->visitor, &differences->comparison, err);
    }
    return ok && (repair_is_empty(repair) || repair_open(repair, refresh->context.target, err));
}

/* A table that is loaded in ranges has no firing triggers or colliding keys, so it is not compared again. */
static bool confirm(struct refresh *refresh, size_t table, struct error *err)
{
    const struct comparison *comparison = &refresh->differences[table].comparison;
    bool is_equal = !comparison->differs || refresh->tables[table].is_in_ranges;
    return is_equal || (repair_confirm(&refresh->repair, table, comparison->sums[SIDE_SOURCE], &is_equal, err) &&
                        (is_equal || error_set(err, ERROR_CONSTRAINT, "the table would still differ")));
}

bool refresh_write(struct refresh *refresh, struct tally *tally, struct error *err)
{
    struct repair *repair = &refresh->repair;
    bool ok = repair_is_empty(repair) || repair_write(repair, err);
    for (size_t i = 0; ok && i < repair->count; i++) {
        ok = confirm(refresh, i, err);
    }
    for (size_t i = 0; ok && i < repair->count; i++) {
        const struct table_differences *differences = &refresh->differences[i];
        refresh->tables[i].written += tally_changes(&differences->tally);
        tally_add(tally, &differences->tally);
        tally->replaced += differences->comparison.sums[SIDE_SOURCE].replaced;
    }
    return ok;
}

void refresh_free(struct refresh *refresh)
{
    if (refresh != NULL) {
        repair_free(&refresh->repair);
        arena_free(&refresh->arena);
        free(refresh);
    }
}
