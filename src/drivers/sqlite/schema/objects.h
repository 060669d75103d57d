/* The rows of sqlite_schema, grouped by the table that they belong to. */
#pragma once

#include "drivers/sqlite/connection.h"

struct object {
    int64_t rowid; /* rises in the order of creation */
    int64_t root_page;
    const char *type;
    const char *name;
    const char *table;
    const char *sql; /* empty for the index behind a constraint */
};

struct objects {
    const struct object *items;
    size_t count;
};

/* Reads the objects of one table, or all if `table` is NULL. */
MUST_CHECK bool sqlite_read_objects(struct sqlite_db *connection, const char *table, struct arena *arena,
                                    struct objects *objects, struct error *err);
/* The table itself, its indexes and its triggers, oldest first. */
struct objects sqlite_objects_of(struct objects objects, const char *table);
/* NULL if there is none. */
const struct object *sqlite_find_object(struct objects objects, const char *type, const char *name);
/* The table or view of this name, or NULL. */
const struct object *sqlite_find_table(struct objects objects, const char *name);

static inline bool object_is(const struct object *object, const char *type)
{
    return text_equal(object->type, type);
}

/* SQLite keeps such names for its own objects. */
static inline bool sqlite_is_reserved(const char *name)
{
    return sqlite3_strnicmp(name, "sqlite_", sizeof "sqlite_" - 1) == 0;
}

/* A table that is neither a view nor virtual. */
static inline bool object_is_stored_table(const struct object *object)
{
    return object != NULL && object_is(object, "table") && object->root_page != 0;
}
