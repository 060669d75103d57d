/*
 * The changes in a queue's messages. A body identifies its own tables and columns, so it can be read alone, even by a
 * reader whose tables have since been altered.
 */
#pragma once

#include "db/driver.h"

/* Messages identify a table or a column by its id or number. Format 1 and feeds use the hash of its name. */
struct heading_key {
    uint64_t number; /* or 0 */
    uint64_t name;
};

struct table_heading {
    struct heading_key table;
    size_t *columns;
    struct heading_key *column_keys;
    size_t column_count;
};

/* `schema` and `name` are spelled as they were registered. If `chosen` is NULL, all columns are included. */
struct table_heading table_heading_make(const char *schema, const char *name, const struct table *table,
                                        const bool *chosen, struct arena *arena);

/* Set the first two fields, and zero the rest. */
struct body_writer {
    const struct table_heading *headings; /* one for each source table */
    size_t source_table_count;
    struct buffer bytes;
    uint32_t *entries; /* for each source table: its number in this body, from 1; or 0 */
    uint32_t entry_count;
    struct sequence transaction; /* of the last change */
};

void message_body_add(struct body_writer *body, const struct change *change);
void message_body_clear(struct body_writer *body);
void message_body_writer_free(struct body_writer *body);

struct body_reader {
    const struct source_table *source_tables;
    const struct table_heading *headings; /* one for each source table, with all its columns */
    size_t source_table_count;
    value_converter *to_model; /* for source tables in the model encoding; or NULL */
};

/* Appends the changes that follow `after`. The rows point into the bytes. False if the body is damaged. */
MUST_CHECK bool message_body_read(const struct body_reader *reader, struct cursor in, struct sequence after,
                                  struct batch *batch);
