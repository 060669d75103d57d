/*
 * Implements `load prepare`: keeps a source's changes for a snapshot of the whole database, before any set exists. Each
 * table gets a row in ibmsnap_pruncntl, which makes the hand-shake and holds back pruning until a member takes over.
 */
#pragma once

#include "define/member/member_spec.h"

/* The set_id of those rows. */
#define LOG_RETENTION_ID "prepared"

MUST_CHECK bool log_retention_start(struct session *session, const char *source, const struct text_list *wanted,
                                    const struct text_list *excluded, bool allow_keyless_partitions, struct error *err);
/* Whether changes are being kept for any table. */
MUST_CHECK bool log_retention_exists(const struct source_site *site, bool *any, struct error *err);
/* The position from which the changes to the member's source are kept; zero if they are not. */
MUST_CHECK bool log_retention_find(const struct source_site *site, const struct member *member, struct arena *arena,
                                   struct sequence *point, struct error *err);
/* SQL that moves the hand-shake to the member's own row, which must exist, and deletes the placeholder row. */
const char *log_retention_transfer_sql(const struct set_site *site, const struct member *member, struct arena *arena);
