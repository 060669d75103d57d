/* Prepared statements that take their rows in arrays. Any number of them are prepared and run in one round trip. */
#pragma once

#include "drivers/postgresql/query.h"

/* The server runs one statement while we encode the next, and neither side buffers much. */
enum {
    PG_STATEMENT_BYTES = 512 * 1024
};

struct pg_sent {
    const struct mapping *mapping; /* or NULL */
    const char *prepares;          /* the name, if this prepares a statement */
    size_t expected_rows;          /* for the sender; 0 if any number will do */
    bool deletes;                  /* likewise */
    size_t affected_rows;          /* out */
};

/* Only `db` is to be set. */
struct pg_pipeline {
    struct db *db;
    struct arena arena; /* the caller frees this, once it has read `sent` */
    struct pg_sent *sent;
    size_t count;
    /* The parameters of the next statement, and where each ends. */
    struct buffer parameters;
    size_t *ends;
    size_t parameter_count;
};

/* What a statement takes for each row. Each after ROW_WHOLE adds parameters to the one before. */
enum row_parts {
    ROW_KEY,
    ROW_WHOLE,
    ROW_WITH_MASK,   /* `absent`; see pg_absence_mask */
    ROW_WITH_OLD_KEY /* old0, old1...; for one row only */
};

/* Adds a subquery `s` that turns the parameters into rows. The mapping's columns are c0, c1... */
void pg_add_rows(struct sql *sql, const struct mapping *mapping, enum row_parts parts);
/* An INSERT whose parameters are all the mapping's columns. */
void pg_add_insertion(struct sql *sql, const struct mapping *mapping);

MUST_CHECK bool pg_pipeline_enter(struct pg_pipeline *pipeline, struct error *err);
bool pg_pipeline_is_prepared(const struct pg_pipeline *pipeline, const char *name);
MUST_CHECK bool pg_pipeline_prepare(struct pg_pipeline *pipeline, const struct mapping *mapping, const char *name,
                                    const char *sql, struct error *err);
/* Ends a parameter that the caller has put into `parameters`. */
void pg_pipeline_end_parameter(struct pg_pipeline *pipeline);
void pg_pipeline_add_columns(struct pg_pipeline *pipeline, const struct mapping *mapping, const struct row_list *rows,
                             bool key_only);
MUST_CHECK bool pg_pipeline_execute(struct pg_pipeline *pipeline, const char *name, struct pg_sent sent,
                                    struct error *err);
/* Reads every answer, also after a failure, so that the connection can be used again. */
MUST_CHECK bool pg_pipeline_finish(struct pg_pipeline *pipeline, bool ok, struct error *err);

MUST_CHECK bool pg_insert_together(struct db *db, const struct insertion *insertions, size_t count, struct error *err);
