/* The range of commit sequences that can be read from a CCD table that is a source. */
#pragma once

#include "db/db.h"

struct ccd_address {
    const char *source_schema; /* of the registration; for an internal CCD table, that of the original table */
    const char *source_name;
    const char *schema;
    const char *name;
    bool is_internal;
    bool is_condensed;
    bool has_checkpoint; /* the database has spillway_member */
};

struct ccd_bounds {
    bool is_maintained;  /* by Spillway */
    bool is_ready;       /* the table has been loaded */
    uint64_t load_id;    /* changes when the table is reloaded */
    struct value oldest; /* rows up to here have been pruned; or NULL */
    struct value newest; /* the last commit sequence that may be read; or NULL */
};

/* Call before taking the snapshot, which must contain every row up to the registered synchpoint. */
MUST_CHECK bool ccd_bounds_read_registration(struct db *capture, const char *source_schema, const char *source_name,
                                             struct arena *arena, struct result *registered, struct error *err);
/* `registered` must have a row. */
MUST_CHECK bool ccd_bounds_read(struct db *db, const struct ccd_address *address, const struct result *registered,
                                struct arena *arena, struct ccd_bounds *bounds, struct error *err);
/* Changes when there is something new to read. */
uint64_t ccd_bounds_digest(const struct ccd_bounds *bounds);
/* The schema of spillway_member in the database. */
const char *ccd_bounds_checkpoint_schema(const struct db *db);
