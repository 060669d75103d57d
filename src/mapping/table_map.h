/* Maps a set's members to the current source and target tables. */
#pragma once

#include "mapping/projection.h"

/* A linked list of members for each source table. The member count marks the end of a list. */
struct member_lists {
    size_t *first;
    size_t *next;
};

/*
 * A change carries the number of its source table. A member that needs a transform gets changes made for it alone, from
 * the log's changes or from a query; their numbers start at source_table_count.
 */
struct table_map {
    size_t count;                   /* of members */
    struct projection *projections; /* one for each member */
    struct mapping *mappings;       /* likewise */
    size_t *source_table_of;        /* for each member that is logged */
    struct source_table *source_tables;
    size_t source_table_count;
    struct member_lists readers; /* the members that each source table feeds */
    struct member_lists writers; /* the members that write the changes with each number as they are */
};

static inline uint32_t table_map_own_source_table(const struct table_map *table_map, size_t member)
{
    return (uint32_t)(table_map->source_table_count + member);
}

/* Fails unless the member's source table still has the structure that it was defined with. */
MUST_CHECK bool table_map_find_source(const struct db *source, const struct schema *tables, const struct member *member,
                                      struct arena *arena, const struct table **table, struct error *err);
MUST_CHECK bool table_map_find_target(const struct db *target, const struct schema *tables, const struct member *member,
                                      struct arena *arena, const struct table **table, struct error *err);
/* Fails if the target lacks a column, would silently alter values, or could not hold the member's rows. */
MUST_CHECK bool table_map_build_mapping(const struct db *source_db, const struct db *target_db,
                                        const struct projection *projection, const struct table *target,
                                        struct arena *arena, struct mapping *mapping, struct error *err);
/* Whether a primary key or a unique index of the target's lies within the mapping's key. */
bool mapping_key_is_enforced(const struct mapping *mapping);
/* The encodings that a reader can deliver. */
enum encodings {
    ENCODINGS_BY_TABLE,
    ENCODINGS_ALIKE,   /* the same for all tables */
    ENCODINGS_PORTABLE /* any but the binary one */
};

/* Fills in the source tables and member lists, from table_map->mappings. */
void table_map_make_source_tables(struct table_map *table_map, const struct db *source, enum encodings encodings,
                                  struct arena *arena);
