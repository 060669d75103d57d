/*
 * The source operations that search the binary log: for a position, a rename, a dump, or the same GTIDs after a
 * failover.
 */
#pragma once

#include "drivers/mysql/binlog/binlog_position.h"
#include "drivers/mysql/binlog/dump.h"

/* If the position has no anchor, makes the log's oldest transaction its anchor. An empty log gives none. */
MUST_CHECK bool binlog_search_ensure_anchor(struct db *db, const struct binlog_files *files,
                                            struct binlog_position *point, struct error *err);
MUST_CHECK bool binlog_search_start_log(struct db *db, const char *log, uint32_t epoch, struct position *position,
                                        struct error *err);
MUST_CHECK bool binlog_search_parse_position(struct db *db, const char *text, uint32_t epoch, struct position *position,
                                             struct error *err);
MUST_CHECK bool binlog_search_find_renamed(struct db *db, const struct table *former, struct sequence since,
                                           const struct schema *tables, const struct table **found, struct error *err);
MUST_CHECK bool binlog_search_relocate(struct db *db, struct position *position, struct error *err);
bool binlog_search_check_for_restore(struct db *db, const struct table *const *tables, size_t count,
                                     struct sequence since, struct error *err);
