/* Reads the queues that Capture publishes to from a source's control tables. */
#pragma once

#include "catalog/routes.h"
#include "catalog/sources.h"

struct queue_row {
    const char *log;
    const char *route;
    const char *stream;
    uint64_t id;
    struct queue_limits limits;
    const char *history; /* new with each cold start; NULL while no set reads the queue */
    int64_t revision;    /* rises when readers must reread the queue's table list */
    struct sequence published;
    int64_t published_time;
    int64_t last_message;   /* 0 if this history has had none; -1 if no history has */
    const char *source_url; /* of the database that published last; or NULL */
    const char *error;
    const char *hint;
};

/* A NULL route matches all. */
MUST_CHECK bool queues_read(struct db *capture, const char *route, struct arena *arena, struct queue_row **rows,
                            size_t *count, struct error *err);
/* Zeroes the row if there is none. */
MUST_CHECK bool queue_row_read(struct db *capture, const char *route, struct arena *arena, struct queue_row *row,
                               struct error *err);
/* The condition that picks the queue's rows in both of its tables. */
const char *queue_condition(const struct db *capture, const char *route, struct arena *arena);
/* Gives the queue its row, unless it has one. */
const char *queue_row_insert(const struct db *capture, const char *route, struct arena *arena);
/* Sets each registration's `oldest`, `gap_cause` and `published` to its table's values in this queue. */
MUST_CHECK bool queue_tables_read(struct db *capture, const char *route, struct arena *arena,
                                  struct registrations *registrations, struct error *err);
/* Which of the table's columns are published. NULL if the table has lost a listed column. */
const bool *queue_table_columns(const struct registration *registration, const struct table *table,
                                struct arena *arena);
