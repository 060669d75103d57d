/* All shadows of a file, matched to the tables that the file has now. */
#pragma once

#include "drivers/sqlite/source/install.h"
#include "drivers/sqlite/source/layout/trace.h"
#include "drivers/sqlite/source/shadow/entry_writer.h"

/* A zeroed list is empty. */
struct shadow_list {
    struct arena arena;
    struct installation installation;
    struct known_schema known; /* before the list was built */
    struct shadow *items;      /* in the order of their ring IDs */
    size_t count;
    struct schema_fingerprint fingerprint;
    bool drops_all;       /* set before building: all shadows are dropped, and every table has a gap */
    bool lacks_triggers;  /* some shadow does */
    bool changed_shadows; /* building the list created, altered or dropped shadows */
};

/*
 * Call once shadows->installation and shadows->known are filled, and there is nothing to repair. Creates and drops
 * shadows, records layouts and gaps, and requests a comparison of each table that may have changed unseen.
 */
MUST_CHECK bool sqlite_shadow_list_build(struct shadow_list *shadows, struct shadow_context *context,
                                         struct entry_writer *writer, struct error *err);
/* Whether a shadow's table was dropped, and a new table may be about to take its name. Called before building. */
bool sqlite_shadow_list_detect_rebuild(const struct shadow_list *shadows);
/* Marks the shadows of the tables whose triggers had to be installed again after that ring row. */
MUST_CHECK bool sqlite_shadow_list_mark_unwatched(struct shadow_list *shadows, struct sqlite_db *application,
                                                  int64_t after, struct error *err);

enum progress {
    PROGRESS_PAUSED, /* at the deadline */
    PROGRESS_REPEAT, /* a count has shown that a table needs another comparison */
    PROGRESS_DONE,   /* the shadows equal what this read sees */
};

/* Continues the requested comparisons. Call in a read that has followed the ring to its end. */
MUST_CHECK bool sqlite_shadow_list_compare(struct shadow_list *shadows, int64_t deadline, enum progress *progress,
                                           struct error *err);
/* NULL if there is none. */
struct shadow *sqlite_shadow_list_find(const struct shadow_list *shadows, int64_t ring_id);
struct shadow *sqlite_shadow_list_find_named(const struct shadow_list *shadows, const char *table);
void sqlite_shadow_list_free(struct shadow_list *shadows);
