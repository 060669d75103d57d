/* Writes definitions as ASNCLP statements. Defaults are left out. */
#pragma once

#include "define/set/sets.h"

/* Quotes the name only if it must be quoted. */
void print_name(struct buffer *out, const char *name);

/* The source must still have the registration's table, and the member's. */
MUST_CHECK bool print_registration(struct buffer *out, const struct source_site *source,
                                   const struct registration *registration, struct arena *arena, struct error *err);
/* `queue_name` and `limits` apply only to a queued set. */
void print_set(struct buffer *out, const struct set *set, const char *queue_name, const struct queue_limits *limits,
               struct arena *arena);
void print_member(struct buffer *out, const struct set_site *site, const struct member *member, struct arena *arena);
void print_statement(struct buffer *out, const struct set *set, const struct set_statement *statement);
