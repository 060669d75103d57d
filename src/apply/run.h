/* One attempt at running a set: its connections, its definition as it was read, and where its target stands. */
#ifndef SPILLWAY_APPLY_RUN_H
#define SPILLWAY_APPLY_RUN_H

#include "apply/apply.h"
#include "apply/window.h"
#include "catalog/sources.h"
#include "catalog/tables.h"

/* What lasts from one attempt to the next. */
struct set_job {
    const struct apply_options *options;
    const char *name;
    struct companion *companion;
    int64_t applied;
    bool announced;
    char last_failure[256];
};

struct run {
    struct set_job *job;
    const struct route *route;
    struct arena arena;
    struct db *control;
    struct db *source;
    struct db *capture; /* DB_CAPTURE of the source */
    struct db *target;  /* holds the set's lock */
    const char *source_id;
    struct set set;
    bool once;
    struct member *members;
    struct binding binding;
    struct registrations registrations;
    int64_t digest; /* of the definition */

    struct position position; /* its token is empty if the set has no place in any log */
    struct sequence *cuts;    /* for each member; zero until it is loaded */
    bool *filled;             /* for each member: its table is known to hold rows */
    const char **after_load;
    const char *known_source; /* the label of the source that the position came from */
    int64_t loader;           /* the number that entitles this attempt to commit loads */

    /* What has been applied since the last row of the Apply trail. */
    struct tally tally;
    int64_t tally_since;
    int64_t synchtime; /* the source's time at the position: its last commit, or the present if it is quiet */
    struct sequence reported;
    struct sequence reported_to_source;
    int64_t reported_to_source_at;
    int64_t trail_pruned_at;
};

/* How changes reach a set. */
struct route {
    /* Marks the members whose changes the source no longer holds as not loaded. */
    bool (*find_gaps)(struct run *run, struct error *err);
    /* Makes sure that the source holds every change from the set's position on, and gives the set one if need be. */
    bool (*join)(struct run *run, struct error *err);
    /* *until is zero unless run->once. *reader stays NULL if there can be nothing to apply in this run. */
    bool (*open_reader)(struct run *run, struct sequence *until, struct reader **reader, struct error *err);
    bool one_stream; /* all tables come in the same encoding */
};

extern const struct route direct_route;
extern const struct route staged_route;

/* A task function; its argument is a set_job. */
MUST_CHECK bool set_job_run(void *argument, struct error *err);

static inline bool run_is_loaded(const struct run *run, size_t member)
{
    return !sequence_is_zero(run->cuts[member]);
}

size_t run_count_loaded(const struct run *run);
/* From this sequence on, the members agree with each other. */
struct sequence run_latest_cut(const struct run *run);

/* The state at the target, which is the truth: state.c */
MUST_CHECK bool state_read(struct run *run, struct error *err);
MUST_CHECK bool state_store_position(struct run *run, struct error *err);
MUST_CHECK bool state_unload(struct run *run, size_t member, struct error *err);
/* The same, and says that a gap in the table's changes is the reason. */
MUST_CHECK bool state_note_gap(struct run *run, size_t member, struct error *err);
/* The log was left at `end` for another. Whatever the target has from beyond that point cannot be matched with it. */
MUST_CHECK bool state_check_move(struct run *run, struct sequence end, struct error *err);
/* Gives up the position and all loads. */
MUST_CHECK bool state_reset(struct run *run, struct error *err);
/* The statements that commit with the rows. Notes in the run that they will. */
const char *state_commit_sql(struct run *run, const struct position *position, const bool *filled, struct arena *arena);
/* Answers a gap in the set's log, which err describes. Always false. */
bool state_answer_gap(struct run *run, struct error *err);

/* Its copy at the control server and at the source: report.c */
MUST_CHECK bool report_honour_reset(struct run *run, struct error *err);
MUST_CHECK bool report_read_digest(struct run *run, int64_t *digest, struct error *err);
MUST_CHECK bool report_start(struct run *run, struct error *err);
/* Gives each member that is not loaded this synchpoint in ibmsnap_pruncntl. */
MUST_CHECK bool report_loads_to_source(struct run *run, const struct sequence *synchpoint, struct error *err);
MUST_CHECK bool report_load(struct run *run, const struct tally *tally, int64_t started, struct error *err);
MUST_CHECK bool report_progress(struct run *run, bool last, struct error *err);
void report_failure(struct run *run, const struct error *failure);

/* Loads every member that is not loaded, from one snapshot: load.c */
MUST_CHECK bool load_members(struct run *run, struct target *target, struct error *err);

#endif
