/* A map from the names of a database's tables to numbers, for sets with thousands of members. */
#pragma once

#include "base/map.h"
#include "db/db.h"

/* Starts zeroed but for the database, whose rules for the case of names apply. */
struct table_index {
    const struct db *db;
    struct string_map numbers;
};

/* Replaces any earlier number for the table. */
void table_index_put(struct table_index *index, const char *schema, const char *name, size_t number);
size_t table_index_find(const struct table_index *index, const char *schema, const char *name, size_t otherwise);
void table_index_free(struct table_index *index);
