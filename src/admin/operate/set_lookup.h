/* Finds the sets that replicate from one database to another, wherever their control server is. */
#pragma once

#include "compare/compared_table.h"
#include "define/table_filter.h"

struct set_lookup_request {
    const char *source;
    const char *target;
    const char *control;   /* or NULL */
    const char *set;       /* or NULL */
    const char *qualifier; /* or NULL */
    struct text_list tables;
    size_t memory;
    int64_t timeout;
};

struct matched_set {
    struct compare_context context;
    struct member *members; /* those that match `tables` */
    size_t member_count;
};

struct set_lookup {
    struct source_site source;
    struct db *target;
    struct matched_set *sets;
    size_t count;
};

/* Fails if no member matches. The session owns the connections. */
MUST_CHECK bool set_lookup_open(struct session *session, const struct set_lookup_request *request,
                                struct set_lookup *lookup, struct error *err);
