/* The kinds of table that a member can maintain, declared once. */
#pragma once

#include "model/table.h"

/* The columns that Spillway adds to a target table. */
enum own_column {
    OWN_COMMITSEQ,
    OWN_INTENTSEQ,
    OWN_OPERATION,
    OWN_LOGMARKER,
    OWN_UOWID,
    OWN_AUTHID,
    OWN_REJ_CODE,
    OWN_APPLY_QUAL,
    OWN_LLOGMARKER,
    OWN_HLOGMARKER,
    OWN_COUNT
};

enum target_structure {
    STRUCTURE_MASTER = 1, /* a replica's source, as the target of its changes */
    STRUCTURE_JOINED_CCD = 3,
    STRUCTURE_POINT_IN_TIME = 4,
    STRUCTURE_BASE_AGGREGATE = 5,
    STRUCTURE_CHANGE_AGGREGATE = 6,
    STRUCTURE_REPLICA = 7,
    STRUCTURE_COPY = 8,
    STRUCTURE_CCD = 9
};

struct target_type {
    const char *name;
    enum target_structure structure;
    enum own_column first_own;
    size_t own_count;
    bool is_ccd;
    bool aggregates;
    bool is_two_way;
};

/* NULL if there is none. */
const struct target_type *target_type_numbered(int64_t structure);
/* NULL if there is none. Ignores case, hyphens, underscores and spaces. */
const struct target_type *target_type_named(const char *name);
/* The description serves every engine, so it has no type name. */
struct column own_column_describe(enum own_column own);
