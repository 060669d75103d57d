/* Selects source tables by name or pattern, and names their target tables. */
#pragma once

#include "define/source/source_site.h"

struct table_list {
    const struct table **items;
    size_t count;
};

/* Patterns are shell globs on NAME or SCHEMA.NAME. An empty `wanted` means all tables. Skipped ones go to `notices`. */
MUST_CHECK bool table_filter_select(struct session *session, const struct source_site *site,
                                    const struct text_list *wanted, const struct text_list *excluded,
                                    struct diagnostics *notices, struct table_list *tables, struct error *err);
/* Whether the patterns select the table, and it is an ordinary one. */
bool table_filter_matches(const struct db *db, const struct table *table, const struct text_list *wanted,
                          const struct text_list *excluded);
/* Whether one of the names is the table's exact name. */
bool table_filter_names(const struct db *db, const struct text_list *names, const struct table *table);
/* Finds one table or view that can be replicated, by NAME or SCHEMA.NAME. */
MUST_CHECK bool table_filter_find(const struct source_site *site, const char *name, const struct table **table,
                                  struct error *err);
/* Whether NAME or SCHEMA.NAME means that table. A bare name means the default schema. */
bool table_name_matches(const struct db *db, const char *given, const char *schema, const char *name);
/* Like table_name_matches, but also accepts a shell glob. */
bool table_pattern_matches(const struct db *db, const char *pattern, const char *schema, const char *name,
                           struct arena *arena);

/* A source table, and where it is to be copied. */
struct pairing {
    const struct table *source;
    const char *schema;
    const char *name;
};

/* Whether the pairing's target table is schema.name. */
bool pairing_leads_to(const struct pairing *pairing, const struct db *target, const char *schema, const char *name);
/* `renames` holds FROM=TO for schemas. */
struct pairing pairing_default(const struct db *source, const struct db *target, const struct table *table,
                               const struct text_list *renames, struct arena *arena);
/* `as` is NAME or SCHEMA.NAME. */
struct pairing pairing_named(const struct db *target, const struct table *table, const char *as, struct arena *arena);
