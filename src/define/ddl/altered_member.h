/* Derives a member's new definition from a change to its source table, and tells whether its rows stay valid. */
#pragma once

#include "catalog/members.h"
#include "model/column_diff.h"

/* Compares the table with the member's stored schema. */
struct column_diff member_diff(const struct member *member, const struct table *table, bool guesses,
                               struct arena *arena);

/* A target column to drop or rename. */
struct column_change {
    const char *name;
    const char *new_name; /* NULL to drop it */
};

struct altered_member {
    struct member member;
    struct column_change *changes;
    size_t change_count;
    size_t first_added; /* index into the member's columns */
    bool is_in_place;   /* the log's earlier changes arrive under the new schema */
    bool is_changed;    /* the existing rows need a reload, whatever the added columns hold */
};

/* Without `propagates`, the target's columns stay as they are. */
struct altered_member altered_member_make(const struct db *source, const struct member *member,
                                          const struct column_diff *diff, bool propagates, struct arena *arena);
/* The choices of a name for a target column that must give way are numbered from 1. */
const char *spare_column_name(const char *stem, const char *suffix, int number, struct arena *arena);
/* Sets *respells if the source now spells values otherwise that the member's target table keeps as text. */
MUST_CHECK bool member_find_respelled(const struct db *source, struct db *target, const struct member *member,
                                      const struct column_diff *diff, bool *respells, struct error *err);
