/*
 * Selects the tables whose events matter: the source tables, and every table from which a cascade could reach one. Adds
 * their changes to a batch, along with changes for the cascades, which the log leaves out.
 */
#pragma once

#include "drivers/mysql/binlog/statement/statement.h"
#include "drivers/mysql/binlog/table_map.h"
#include "model/batch.h"

struct cascade_child {
    struct watched_table *table;
    const struct reference *reference;
    struct sequence rippled[2]; /* the last transactions in which a cascade updated and deleted its rows */
};

struct watched_table {
    const struct table *table;
    const struct source_table *source_table; /* NULL if the table is only a parent */
    const struct table_history *history;     /* NULL if it has none */
    struct cascade_child *children;
    size_t child_count;
    struct binlog_table_map map;
    struct sequence gap;             /* the last gap reported, or the source table's `since` */
    struct sequence ripple;          /* the last CHANGE_INDIRECT_CASCADE reported */
    struct sequence descendant_gaps; /* the last transaction in which its descendants got gaps */
};

struct binlog_filter {
    struct arena arena;
    const struct source_table *source_tables;
    struct watched_table *tables; /* sorted by name */
    size_t count;
    const char *database;
    enum name_case name_case;
    uint64_t last_rename;                /* from this place on, all tables have their present names */
    struct statement_observer *observer; /* or NULL */
    const char *tracked_name;            /* a table's name, kept current through renames; NULL once it is dropped */
    bool lists_restored;                 /* collect in `restored` the tables that a dump replaces */
    const char **restored;
    size_t restored_count;
    struct batch *batch; /* where changes go */
    struct transaction transaction;
};

void binlog_filter_init(struct binlog_filter *filter, const struct source_table *source_tables, size_t count,
                        const char *database, enum name_case name_case);
void binlog_filter_free(struct binlog_filter *filter);
bool binlog_filter_is_our_database(const struct binlog_filter *filter, const char *name);
/* Gives each table its history, which must last until the next call. */
void binlog_filter_use_history(struct binlog_filter *filter, const struct schema_history *history);
/* The watched table that had the name at that place, or NULL. */
struct watched_table *binlog_filter_find_at(const struct binlog_filter *filter, const char *name, uint64_t place);

/* The version by which to read the table's rows at the place. NULL if they must be read by name. */
const struct schema_version *watched_table_version_at(const struct watched_table *table, uint64_t place);
const char *watched_table_name_at(const struct watched_table *table, uint64_t place);

/* Whether the table's own changes in this transaction are wanted. */
static inline bool binlog_filter_wants(const struct binlog_filter *filter, const struct watched_table *table)
{
    return table->source_table != NULL && sequence_before(table->gap, filter->transaction.sequence);
}

/* Either row may be NULL. */
void binlog_filter_add_change(struct binlog_filter *filter, struct watched_table *table, enum operation operation,
                              struct value *before, struct value *after);
/* Adds the cascades of an update, or of a delete if `after` is NULL, that was made with foreign key checks on. */
void binlog_filter_add_cascades(struct binlog_filter *filter, struct watched_table *parent, const struct value *before,
                                const struct value *after);
/*
 * A gap reports that the log does not show what happened to a table's rows. Descendants are the tables that cascades
 * reach.
 */
void binlog_filter_add_gap(struct binlog_filter *filter, struct watched_table *table, const char *cause);
void binlog_filter_add_descendant_gaps(struct binlog_filter *filter, struct watched_table *parent);
