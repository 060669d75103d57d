/* Works out what a logged statement, other than transaction control, did to the watched tables. */
#pragma once

#include "drivers/mysql/binlog/row_decode.h"
#include "drivers/mysql/binlog/statement/statement_reach.h"

struct statement_effect {
    struct binlog_filter *filter;
    struct db *db; /* is asked about character sets; may be NULL */
    struct statement_reach *reach;
    struct spool *records;   /* gets what is known to have happened */
    uint64_t place;          /* where the statement's event group starts */
    uint64_t event_place;    /* where its own event starts */
    bool uses_temporary;     /* a name in the statement may be that of a temporary table */
    bool has_unknown_effect; /* is set if the statement may have changed any watched table */
};

MUST_CHECK bool statement_effect_record(struct statement_effect *effect, const struct query_event *query,
                                        struct arena *arena, struct error *err);
