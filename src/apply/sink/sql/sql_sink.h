/* The sink that writes to tables in the database which also holds the set's checkpoint. */
#pragma once

#include "apply/sink/sink.h"
#include "apply/sink/sql/not_null.h"
#include "apply/sink/sql/pipeline.h"

/* State that is carried over from one attempt to the next. */
struct sql_sink_carryover {
    int64_t checks_conflicts_until; /* see conflict/resolve.h */
    int lock_halvings;              /* see lock_budget.h */
    bool has_logged_no_agents;
    uint64_t warned_digest; /* of the last definition whose target tables were checked for warnings */
};

struct sql_sink {
    struct sink sink;
    struct context *context;
    struct sql_sink_carryover *carryover;
    struct target *target; /* NULL until the sink is open */
    struct drift *drift;   /* NULL if the tables are not watched */
    int64_t next_table_check;
    struct not_null not_null;
    struct conflict_state conflicts;
    struct pipeline pipeline;
    struct agents *agents; /* or NULL */
    bool has_written;      /* in the open transaction */
};

extern const struct sink_type sql_sink_type;

/* Call between transactions. Fails with ERROR_RESTART if a target table was altered. */
MUST_CHECK bool sql_sink_watch_tables(struct sql_sink *sink, struct error *err);
