/* The rows of spillway_exception: changes that met a conflict at the target, or that the target rejected. */
#pragma once

#include "catalog/sets.h"

enum exception_reason {
    REASON_NONE,
    REASON_DUPLICATE,
    REASON_MISSING,
    REASON_DIFFERS,
    REASON_NOT_UNIQUE,
    REASON_REFERENCE,
    REASON_REJECTED
};

/* From EXCEPTION_STOPPED on, an exception is open: the set has not yet passed the change. */
enum exception_outcome {
    EXCEPTION_FORCED,
    EXCEPTION_SKIPPED,
    EXCEPTION_RESOLVED,
    EXCEPTION_STOPPED,
    EXCEPTION_TO_FORCE,
    EXCEPTION_TO_SKIP
};

extern const char *const exception_reason_names[];
extern const char *const exception_outcome_names[];

struct exception {
    const char *target_schema;
    const char *target_name;
    int64_t generation; /* of the member */
    int64_t time;
    struct sequence sequence;
    const char *operation;
    enum exception_reason reason;
    enum exception_outcome outcome;
    const char *key;     /* a JSON object */
    const char *details; /* a JSON object, or NULL */
    const char *message; /* the target's, or NULL */
    int64_t id;          /* set by exceptions_read */
};

struct exceptions {
    struct exception *items;
    size_t count;
};

/* The latest `most` exceptions, oldest first. If `most` is 0, the open exceptions. */
MUST_CHECK bool exceptions_read(struct db *target, const struct set *set, size_t most, struct arena *arena,
                                struct exceptions *exceptions, struct error *err);
/* Begins an INSERT if `sql` is empty, and otherwise adds a row to it. */
void exception_add_insert(struct sql *sql, const struct set *set, const struct exception *exception);
/* The statement that changes the outcome of an open exception. */
const char *exception_update_sql(const struct db *target, const struct set *set, const struct exception *exception,
                                 enum exception_outcome outcome, struct arena *arena);

/* Whether the target refused the row, so that no policy can force it in. */
static inline bool exception_is_refusal(enum exception_reason reason)
{
    return reason >= REASON_NOT_UNIQUE;
}
