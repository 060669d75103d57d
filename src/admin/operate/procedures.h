/* An operator's procedures: manual loads, recovery, pruning and suspending. Each updates a few control tables. */
#pragma once

#include "define/set/sets.h"
#include "define/table_filter.h"

/* With no tables, these take every member of the set that is eligible. */
MUST_CHECK bool procedures_load_begin(struct session *session, const struct set_name *name,
                                      const struct text_list *tables, struct error *err);
MUST_CHECK bool procedures_load_done(struct session *session, const struct set_name *name,
                                     const struct text_list *tables, const char *from, struct error *err);

struct recovery {
    struct set_name set;
    struct text_list tables;
    int64_t since; /* 0 takes the latest ibmsnap_logmarker of each table */
    bool clear;
};

MUST_CHECK bool procedures_recover(struct session *session, const struct recovery *recovery, struct error *err);
/* A negative duration leaves that setting unchanged. */
MUST_CHECK bool procedures_prune(struct session *session, const char *source, int64_t keep_applied, int64_t retention,
                                 struct error *err);
MUST_CHECK bool procedures_suspend(struct session *session, const char *source, bool suspended, struct error *err);
