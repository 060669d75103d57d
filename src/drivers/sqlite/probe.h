/* REPLACE removes rows without firing delete triggers. A probe finds, beforehand, the row that it might remove. */
#ifndef SPILLWAY_DRIVERS_SQLITE_PROBE_H
#define SPILLWAY_DRIVERS_SQLITE_PROBE_H

#include "drivers/sqlite/shape.h"

struct probe {
    const char *condition; /* true of the row that conflicts with NEW in the index */
    bool *columns;         /* those that it depends on, also through generated ones */
    bool reads_generated;
};

/* False if a row that conflicts in this index has the new row's address, which is logged anyway. */
bool sqlite_needs_probe(const struct shape *shape, const struct index_shape *index);
struct probe sqlite_probe_for(struct sqlite_db *connection, const struct shape *shape, const struct index_shape *index,
                              struct arena *arena);

#endif
