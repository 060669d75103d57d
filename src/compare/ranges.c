#include "compare/ranges.h"

#include "base/clock.h"
#include "base/task.h"

struct pass {
    struct row_hash_visitor visitor;
    const struct snapshot_pair *snapshots;
    const struct compared_table *compared;
    enum side side;
    struct table_sum sum;
    uint64_t *ranges;
    const bool *differs;
    struct candidates candidates;
};

static bool keep_if_range_differs(struct row_hash_visitor *visitor, const struct row_hash *hash,
                                  const struct value *row, struct error *err)
{
    struct pass *pass = (struct pass *)visitor;
    return (pass->differs != NULL && !pass->differs[row_diff_range_of(hash->key[0])]) ||
           row_diff_add(&pass->candidates, pass->side, hash, row, compared_table_width(pass->compared), err);
}

static bool add_to_range(struct row_hash_visitor *visitor, const struct row_hash *hash, const struct value *row,
                         struct error *err)
{
    struct pass *pass = (struct pass *)visitor;
    pass->ranges[row_diff_range_of(hash->key[0])] += hash->row;
    pass->sum.hash += hash->row;
    pass->sum.rows++;
    pass->sum.replaced += hash->replaced;
    return !pass->snapshots->spools_rows || keep_if_range_differs(visitor, hash, row, err);
}

/* Works on a copy of the pass, so that the two threads do not write to the same cache line. */
static bool run_pass(void *argument, struct error *err)
{
    struct pass pass = *(struct pass *)argument;
    bool ok = row_hash_read(pass.snapshots, pass.side, pass.compared, &pass.visitor, err);
    ((struct pass *)argument)->sum = pass.sum;
    ((struct pass *)argument)->candidates = pass.candidates;
    return ok;
}

static bool run_both(struct pass passes[SIDE_COUNT], struct error *err)
{
    int wakeup = wakeup_open();
    struct task *task = task_start(run_pass, &passes[SIDE_TARGET], wakeup);
    bool ok = run_pass(&passes[SIDE_SOURCE], err);
    while (ok && !task_is_done(task)) {
        ok = task_await_wakeup(wakeup, FOREVER, err);
    }
    if (ok) {
        ok = task_join(task, err);
    } else {
        task_abandon(task);
    }
    wakeup_close(wakeup);
    return ok;
}

static struct pass summing_pass(const struct snapshot_pair *snapshots, enum side side,
                                const struct compared_table *compared)
{
    return (struct pass){{add_to_range},
                         snapshots,
                         compared,
                         side,
                         .ranges = memory_zeroed(HASH_RANGE_COUNT * sizeof(uint64_t)),
                         .candidates.spool = EMPTY_SPOOL};
}

static void pass_free(struct pass *pass)
{
    free(pass->ranges);
    spool_free(&pass->candidates.spool);
    buffer_free(&pass->candidates.encoded);
}

static bool find_differing_rows(struct pass passes[SIDE_COUNT], struct row_difference_visitor *visitor,
                                struct error *err)
{
    SCOPED(free_at) bool *differs = memory_zeroed(HASH_RANGE_COUNT * sizeof *differs);
    for (size_t i = 0; i < HASH_RANGE_COUNT; i++) {
        differs[i] = passes[SIDE_SOURCE].ranges[i] != passes[SIDE_TARGET].ranges[i];
    }
    for (enum side side = SIDE_SOURCE; side < SIDE_COUNT; side++) {
        passes[side].visitor.visit = keep_if_range_differs;
        passes[side].differs = differs;
    }
    bool ok = passes->snapshots->spools_rows || run_both(passes, err);
    const struct spool spools[] = {passes[SIDE_SOURCE].candidates.spool, passes[SIDE_TARGET].candidates.spool};
    return ok && row_diff_match(spools, differs, compared_table_width(passes->compared),
                                passes->snapshots->context->memory / 2, visitor, err);
}

bool ranges_compare(const struct snapshot_pair *snapshots, const struct compared_table *compared,
                    struct row_difference_visitor *visitor, struct comparison *comparison, struct error *err)
{
    struct pass passes[] = {summing_pass(snapshots, SIDE_SOURCE, compared),
                            summing_pass(snapshots, SIDE_TARGET, compared)};
    bool ok = run_both(passes, err);
    *comparison = (struct comparison){
        {passes[SIDE_SOURCE].sum, passes[SIDE_TARGET].sum},
        memcmp(passes[SIDE_SOURCE].ranges, passes[SIDE_TARGET].ranges, HASH_RANGE_COUNT * sizeof(uint64_t)) != 0};
    ok = ok && (!comparison->differs || visitor == NULL || find_differing_rows(passes, visitor, err));
    pass_free(&passes[SIDE_SOURCE]);
    pass_free(&passes[SIDE_TARGET]);
    return ok;
}

bool ranges_sum(const struct snapshot_pair *snapshots, enum side side, const struct compared_table *compared,
                struct table_sum *sum, struct error *err)
{
    struct pass pass = summing_pass(snapshots, side, compared);
    bool ok = run_pass(&pass, err);
    *sum = pass.sum;
    pass_free(&pass);
    return ok;
}
