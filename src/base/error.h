/* Errors. A function that can fail returns false and fills the caller's error; only the top level logs or retries. */
#pragma once

#include <stdbool.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index, first_index) __attribute__((format(printf, format_index, first_index)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Kinds are named for what the caller should do about them. */
enum error_kind {
    ERROR_STOP,       /* a person must act */
    ERROR_USAGE,      /* the command line is wrong */
    ERROR_RETRY,      /* a connection was lost or a resource was busy: try again after a pause */
    ERROR_RESTART,    /* definitions or state changed under us: start over at once */
    ERROR_GAP,        /* the log no longer holds what follows our position */
    ERROR_REWOUND,    /* the source has gone back in time, or is another database: keep the target's rows */
    ERROR_CONSTRAINT, /* the target rejected rows, which another order of writing may cure */
    ERROR_CANCELLED,  /* the task was asked to stop */
};

/* What went wrong, whichever engine reported it. There is a cause for each case that some caller tells apart. */
enum error_cause {
    CAUSE_NONE,                /* no engine reported the failure: Spillway found it, or the connection was lost */
    CAUSE_OTHER,               /* an engine's error that has no cause of its own */
    CAUSE_NO_DATABASE,         /* the database is known to be gone */
    CAUSE_NO_PRIVILEGE,        /* the user lacks a privilege */
    CAUSE_BAD_STATEMENT,       /* a syntax error or a denied access, where the engine does not say which */
    CAUSE_READ_ONLY,           /* the server is a replica, or has been made read-only */
    CAUSE_LOCK_TIMEOUT,        /* another session held a lock for too long */
    CAUSE_OBJECT_IN_USE,       /* another session is using the object, such as a replication slot */
    CAUSE_ROLLED_BACK,         /* a deadlock or a serialization failure */
    CAUSE_OUT_OF_LOCKS,        /* the server's lock table is full, possibly because of other sessions */
    CAUSE_DUPLICATE_COLUMN,    /* ADD COLUMN found a column of that name */
    CAUSE_DEFINITION_CONFLICT, /* DDL does not fit the schema, as when the key or index exists already */
    CAUSE_DUPLICATE_KEY,       /* a primary key or unique constraint */
    CAUSE_FOREIGN_KEY,         /* a foreign key, where the driver reports that separately */
    CAUSE_NOT_NULL,            /* a NOT NULL constraint, likewise */
    CAUSE_OTHER_CONSTRAINT,    /* any other constraint */
    CAUSE_INVALID_VALUE,       /* a value does not fit its type */
    CAUSE_VALUE_TRUNCATED,     /* a warning that strict mode turned into an error */
    CAUSE_ROW_REFUSED,         /* a trigger, a view's check option or a size limit refused a row */
    CAUSE_CONFLICT,            /* Apply found that a target row is not as a change expects */
};

struct error {
    enum error_kind kind;
    enum error_cause cause;
    char sqlstate[6]; /* or "". For users to see and to list as accepted; code above the drivers tests `cause` */
    char message[6144];
    char hint[1536];
};

void error_record(struct error *err, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3, 4);
void error_record_hint(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
void error_record_context(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Replaces each occurrence of a placeholder in the hint. */
void error_fill_hint(struct error *err, const char *placeholder, const char *text);

/* A driver's hint for CAUSE_NO_PRIVILEGE, which hint_fill_in completes. */
#define HINT_GRANT "grant the privilege"

static inline bool error_result(void)
{
    return false;
}

/* All three are false, so that `return error_set(...)` reads well; macros let static analysis see that. */
#define error_set(...) (error_record(__VA_ARGS__), error_result())
#define error_hint(...) (error_record_hint(__VA_ARGS__), error_result())
#define error_wrap(...) (error_record_context(__VA_ARGS__), error_result())

/* For drivers, after error_set, which clears both fields. */
void error_classify(struct error *err, enum error_cause cause, const char *sqlstate);
/* Whether the cause is a constraint of any kind. */
bool error_violates_constraint(const struct error *err);
