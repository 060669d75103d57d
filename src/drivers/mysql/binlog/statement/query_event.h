/*
 * Parses a query event, and normalizes its statement. The log has a statement in its client's character set, quoted by
 * its session's sql_mode. The normal form is UTF-8, with no comments, names in backticks, and no escapes in strings.
 */
#pragma once

#include "db/db.h"
#include "drivers/mysql/binlog/event.h"

struct query_event {
    const char *database; /* the session's default; empty if there was none */
    struct cursor text;
    bool failed; /* a statement that failed half-way is logged too */
    uint32_t flags;
    uint64_t sql_mode;
    unsigned collation;        /* the client's; 0 if the event omits it */
    unsigned string_collation; /* collation_connection, to which the server converts literals */
    bool recodes_strings;      /* literals may not mean the characters that they show; set by query_event_convert */
    struct cursor time_zone;   /* the session's; empty if the statement did not use it */
    struct cursor written;     /* MySQL only: the databases that may have been written, each ended by a NUL */
    bool lists_written;
    bool wrote_to_many; /* too many to list */
};

struct normalized_query {
    struct cursor text;
    bool ends_in_quotes;
    bool is_ambiguous; /* the server may have split the text into different tokens */
};

/* A damaged event marks the cursor as overrun. */
struct query_event query_event_read(enum event_type type, struct cursor *in, struct arena *arena);
/* Whether the session has the settings that the output of mysqldump and similar tools starts with. */
bool query_event_is_from_dump(const struct query_event *query);
/* Whether the statement would have failed rather than change a value that did not fit. */
bool query_event_is_strict(const struct query_event *query);
/* Whether sql_mode gives some types another meaning, or changes values as they are copied. */
bool query_event_redefines_types(const struct query_event *query);
/* Whether the normalized statement has its strings exactly as the server read them. */
bool query_event_has_plain_strings(const struct query_event *query);
/* Assumes that the text is UTF-8, as it is when converted, or when the server wrote the statement itself. */
struct normalized_query query_event_normalize(const struct query_event *query, bool is_mariadb, struct arena *arena);
/* Converts the text from the client's character set. Leaves text.at NULL if Unicode lacks one of its characters. */
MUST_CHECK bool query_event_convert(struct query_event *query, struct db *db, struct arena *arena, struct error *err);
