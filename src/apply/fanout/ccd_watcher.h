/* Polls CCD tables for changes on behalf of all idle sets, with one task for each server. */
#pragma once

#include "apply/poll/ccd_bounds.h"

struct ccd_watchers;
struct ccd_watch;

/* A table's bounds as a set last read them. */
struct ccd_observation {
    struct ccd_watch *watch;
    uint64_t digest;
    int64_t time; /* on the steady clock */
};

/* As in struct set. */
struct idle_heartbeat {
    int64_t time;
    int64_t delay;
};

/* Signals `wakeup` whenever a table has changed. */
struct ccd_watchers *ccd_watchers_start(int wakeup);
/* Thread-safe. The watch lasts until ccd_watchers_end. */
struct ccd_watch *ccd_watchers_watch(struct ccd_watchers *watchers, const struct db *source,
                                     const struct ccd_address *address);
/* Whether the table has changed since, or cannot be read. A table is polled only while sets keep asking. */
bool ccd_watcher_has_changed(const struct ccd_observation *seen);
/* The heartbeat of a set that has read up to these bounds. False unless the table is loaded and unchanged. */
bool ccd_watcher_find_heartbeat(const struct ccd_observation *seen, struct idle_heartbeat *heartbeat);
void ccd_watchers_end(struct ccd_watchers *watchers);
