/* Caches the rows that one set has read from CCD tables, for sets with the same definition and position. */
#pragma once

#include "apply/poll/poller.h"

struct ccd_cache;
struct ccd_cache_entry;

struct ccd_cache *ccd_cache_start(void);
/*
 * Fills the set's polls, one for each member, from an entry whose read began at `since` or later. Reads the tables if
 * there is no such entry. The polls borrow the entry's rows until it is released. *read_at is when the read ended. Both
 * times are on the steady clock.
 */
MUST_CHECK bool ccd_cache_take(struct ccd_cache *cache, struct poll *polls, int64_t since,
                               struct ccd_cache_entry **entry, int64_t *read_at, struct error *err);
/* NULL is allowed. */
void ccd_cache_release(struct ccd_cache *cache, struct ccd_cache_entry *entry);
/* Frees the entries that no set has used for a while. */
void ccd_cache_expire(struct ccd_cache *cache);
void ccd_cache_end(struct ccd_cache *cache);
