/*
 * The triggers that write the addresses of changed rows into the ring. Their bodies name no table but the ring, and no
 * column that can be dropped, so that they survive every ALTER TABLE.
 */
#pragma once

#include "drivers/sqlite/schema/table_info.h"
#include "drivers/sqlite/source/names.h"

/* What a ring row says about the row at its address. The event is encoded in its table_id. */
enum ring_event {
    EVENT_CHANGED,
    EVENT_UNIQUE_SET, /* the row got unique keys, so it may have replaced other rows */
    EVENT_UPDATED,    /* the row existed afterwards; only for tables with a collated address */
};

/* Splits a ring row's table_id into the table's ID and the event. */
enum ring_event sqlite_ring_event(int64_t stored, int64_t *table_id);

struct trigger {
    const char *name;
    const char *sql; /* exactly as SQLite stores it */
};

struct triggers {
    struct trigger *items;
    size_t count;
};

/* A table's ID in the ring is a positive hash of its alias, so that planning triggers records nothing. */
int64_t sqlite_table_id(const char *name);
const char *sqlite_trigger_name(const char *role, const char *table, struct arena *arena);
/* NULL if the table has none but an obsolete one. */
const struct object *sqlite_insert_trigger(struct objects objects, const char *table);
/* The name that the table had when it got its triggers. They keep that name and its ID until another table needs it. */
const char *sqlite_trigger_alias(struct objects objects, const char *table);
/* The table must have an address. */
struct triggers sqlite_triggers_for(struct sqlite_db *connection, const struct table_info *info, const char *alias,
                                    struct arena *arena);
bool sqlite_is_our_trigger(const struct object *object);
/* Whether our trigger has a name that another table needs, or is of a kind that only release 0.1.0 installed. */
bool sqlite_trigger_is_obsolete(const struct object *trigger, struct objects objects);

/*
 * A column trigger does nothing, but lists the columns that its table had then. SQLite renames them in the list, and
 * lets them be dropped. It is never replaced, since that would need a write after each migration. Its name holds the
 * schema's version, which tells it from one that a rebuilt table gets.
 */
const char *sqlite_column_trigger_sql(struct sqlite_db *connection, const struct table *table, int64_t schema_version,
                                      struct arena *arena);
bool sqlite_is_column_trigger(const struct object *object);
/* The table's oldest column trigger, or NULL. */
const struct object *sqlite_column_trigger(struct objects objects, const char *table);

struct listed_columns {
    const char **names;
    size_t count;
};

struct listed_columns sqlite_listed_columns(const char *column_trigger_sql, struct arena *arena);
