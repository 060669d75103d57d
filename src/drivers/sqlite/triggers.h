/* The triggers that write the keys of changed rows into the ring. */
#ifndef SPILLWAY_DRIVERS_SQLITE_TRIGGERS_H
#define SPILLWAY_DRIVERS_SQLITE_TRIGGERS_H

#include "drivers/sqlite/shape.h"

#define RING_TABLE "spillway_keys"

struct trigger {
    const char *name;
    const char *sql; /* exactly as SQLite stores it */
};

struct triggers {
    struct trigger *items;
    size_t count;
};

/* Positive. It follows from the name alone, so that triggers can be planned without recording anything. */
int64_t sqlite_table_id(const char *name);
/* The table must have an address. */
struct triggers sqlite_triggers_for(struct sqlite_db *connection, const struct shape *shape, struct arena *arena);
bool sqlite_is_our_trigger(const struct object *object);
/* Whether one of ours has followed its table to another name. */
bool sqlite_trigger_has_strayed(const struct object *trigger, struct objects objects);

#endif
