#include "apply/background_load.h"

#include "apply/stream/stream.h"
#include "apply/sync/table_sync.h"
#include "base/fail_point.h"
#include "checkpoint/fencing.h"

/* After a round this short, or this many rounds, the tables are close enough to join the set's stream. */
#define SHORT_ROUND (2 * SECOND)

enum {
    MOST_ROUNDS = 10
};

static enum outcome run_round(struct background_load *load, struct attempt *attempt, struct error *err)
{
    struct context *context = &attempt->context;
    const struct definition *definition = &context->definition;
    enum outcome outcome = attempt_open(attempt, &load->parent->definition.key, err);
    if (outcome != OUTCOME_CONTINUE || definition->digest != load->tables.digest) {
        return outcome == OUTCOME_FAILED ? outcome : OUTCOME_DONE;
    }
    for (size_t i = 0; i < definition->member_count; i++) {
        if (background_tables_include(&load->tables, &definition->members[i])) {
            context_add_member(context, &definition->members[i]);
        }
    }
    if ((outcome = attempt_prepare(attempt, err)) != OUTCOME_CONTINUE || !attempt_subscribe(attempt, err)) {
        return outcome != OUTCOME_CONTINUE ? outcome : OUTCOME_FAILED;
    }
    if (checkpoint_loads_are_paused(&context->checkpoint)) {
        return OUTCOME_DONE;
    }
    const struct fill fill = attempt_fill(attempt);
    const struct set_stream stream = {context, attempt->sink, .reporter = &attempt->reporter};
    return checkpoint_needs_loads(&context->checkpoint) ? table_sync_load(&fill, err) : set_stream_run(&stream, err);
}

/* A failure is left for the set's own attempt to report. */
static enum outcome run_attempt(struct job *job, struct error *err)
{
    struct background_load *load = (struct background_load *)job;
    struct attempt attempt = {&load->carryover,
                              .context = {&load->options, load->parent->embedded_capture,
                                          .checkpoint = {.background_token = load->parent->checkpoint.fencing_token,
                                                         .keeps_position = true}}};
    enum outcome outcome = run_round(load, &attempt, err);
    attempt_close_sink(&attempt, outcome, err);
    if (outcome == OUTCOME_CONTINUE) {
        bool ok = report_progress(&attempt.reporter, STATUS_DONE, err);
        job->made_progress =
            ok && clock_steady() - load->round_started_at >= SHORT_ROUND && ++load->rounds < MOST_ROUNDS;
        load->round_started_at = clock_steady();
        outcome = outcome_if(ok, job->made_progress ? OUTCOME_REBIND : OUTCOME_DONE);
    }
    attempt_close(&attempt, outcome);
    if (outcome == OUTCOME_DONE) {
        fail_point("background_load.before_joining");
    }
    return outcome;
}

bool background_load_start(struct background_load *load, struct context *parent, struct error *err)
{
    if (load->tables.generations.length == 0) {
        return true;
    }
    if (!fencing_admit_writers(&parent->checkpoint, err)) {
        return false;
    }
    *load = (struct background_load){
        {run_attempt, .policy = {arena_format(&parent->arena, "set %s", parent->set->name), .is_patient = true}},
        load->tables,
        parent,
        *parent->options,
        .round_started_at = clock_steady()};
    load->options.agents = 1;
    load->options.memory = (parent->options->memory + SMALLEST_MEMORY) / 2;
    job_start(&load->job, -1);
    return true;
}

enum outcome background_load_end(struct background_load *load, struct context *parent, enum outcome outcome,
                                 struct error *err)
{
    struct error ignored;
    if (outcome == OUTCOME_REBIND && job_has_ended(&load->job)) {
        load->tables.interruptions = 0;
        parent->cycle->has_loaded = true;
        outcome = outcome_if(job_join(&load->job, err), outcome);
    } else if (load->job.task != NULL) {
        load->tables.interruptions++;
        task_cancel(load->job.task);
        (void)!job_join(&load->job, &ignored);
    }
    if (!load->tables.are_new) {
        buffer_free(&load->tables.generations);
    }
    load->tables.are_new = false;
    return outcome;
}
