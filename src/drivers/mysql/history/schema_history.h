/*
 * The versions that the watched tables went through, each with the place in the binary log from which it holds. The
 * server gives tables and columns no lasting identity, so the history does: an id for each table, and a number for each
 * column.
 *
 * The history is complete up to its checkpoint. There, each table's last version, its head, was equal to the catalog.
 * Nothing is known of the time before a table's first version.
 */
#pragma once

#include "drivers/mysql/binlog/binlog_position.h"
#include "model/table.h"

struct version_column {
    const char *name;
    const char *type;
    const char *charset;   /* NULL if it has none, or an unknown one */
    const char *collation; /* as the catalog last showed it; or NULL */
    struct value initial;  /* a constant; see initial_value.h */
    int number;
    bool not_null;
    bool is_key;
    bool generated;
    bool auto_increment;
};

/* The numbers of both are stored. */
enum partition_method {
    PARTITIONS_UNTRACKED = 0, /* there are none, they go by a hash, or they are unknown */
    PARTITIONS_BY_RANGE = 1,
    PARTITIONS_BY_LIST = 2,
};

/* How a column's value becomes the number that chooses its partition. */
enum partition_function {
    PARTITION_BY_UNKNOWN = 0,
    PARTITION_BY_INTEGER = 1,
    PARTITION_BY_TIME = 2, /* a date or a datetime itself, counted here in seconds since 1970 */
    PARTITION_BY_YEAR = 3,
    PARTITION_BY_DAYS = 4,
    PARTITION_BY_SECONDS = 5,
    PARTITION_BY_UNIX_TIME = 6,
};

struct partition {
    const char *name;
    int64_t *values;    /* its list, or the end of its range; INT64_MAX for MAXVALUE */
    size_t value_count; /* 0 if they are unknown */
};

struct partitioning {
    enum partition_method method;
    enum partition_function function;
    int column; /* its number */
    struct partition *partitions;
    size_t count;
};

/* Of a partition function's results. INT64_MIN and INT64_MAX set no bound. */
struct value_range {
    int64_t from;
    int64_t until; /* exclusive */
};

/* What the statement that made a version did to the rows. The numbers are stored. */
enum version_effect {
    VERSION_KEEPS_ROWS = 0,     /* except for its removed ranges */
    VERSION_CHANGES_ROWS = 1,   /* or may have */
    VERSION_MOVES_CASCADES = 2, /* may also have changed what foreign keys refer to */
};

struct schema_version {
    uint64_t place;   /* where the statement's event starts; for a first version, the end of the log at the time */
    const char *name; /* NULL if the table is gone */
    enum version_effect effect;
    const char *cause; /* of a gap, if more is known than the kind of statement; or NULL */
    struct version_column *columns;
    size_t column_count;
    int last_number;
    const char *default_charset; /* NULL if unknown */
    bool is_transactional;
    bool has_actions; /* one of its foreign keys has an action that the log leaves out */
    struct partitioning partitioning;
    struct value_range *removed; /* the rows that the statement dropped with their partitions */
    size_t removed_count;
};

struct table_history {
    uint32_t id;
    struct schema_version *versions; /* in log order; at least one */
    size_t count;
    size_t confirmed;  /* how many versions there were when the head was last compared with the catalog */
    bool is_uncertain; /* a statement since then was not fully understood */
    bool is_unsaved;
};

/* A zeroed history is empty. */
struct schema_history {
    struct arena arena;
    struct table_history *tables;
    size_t count;
    enum name_case name_case;
    bool has_storage; /* its control tables exist */
    int64_t revision; /* rises whenever versions are stored; 0 if none ever were */
    struct binlog_position checkpoint;
    bool is_unsaved;   /* it differs from what is stored */
    bool is_restarted; /* the stored versions have places in a log that is gone */
};

static inline struct schema_version *table_history_head(const struct table_history *table)
{
    return &table->versions[table->count - 1];
}

void schema_history_free(struct schema_history *history);
/* Both give NULL if there is no such table. */
struct table_history *schema_history_find(const struct schema_history *history, const char *present_name);
struct table_history *schema_history_find_id(const struct schema_history *history, uint32_t id);
/*
 * The id for a table that has no history yet. It follows from the table's name and columns, so all who describe the
 * table agree on it, and it changes with any DDL that comes before the history starts.
 */
uint32_t schema_history_new_id(const struct schema_history *history, const struct table *table);
/* Returns the version at that place, after appending a copy of the head if there is none. */
struct schema_version *schema_history_add_version(struct schema_history *history, struct table_history *table,
                                                  uint64_t place);

/* The version that holds at the place, or NULL if that is before the first. */
const struct schema_version *table_history_at(const struct table_history *table, uint64_t place);
/* NULL if there is none. */
struct version_column *schema_version_find(const struct schema_version *version, const char *column_name);
/* Whether the table has the version's name and columns, in the catalog's spelling. Ignores the numbers. */
bool schema_version_describes(const struct schema_version *version, const struct table *table);
void schema_version_raise_effect(struct schema_version *version, enum version_effect effect);
