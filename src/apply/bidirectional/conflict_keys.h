/*
 * Conflict keys: the keys at which the replica's row may differ from the master's. Each end stores its own in
 * spillway_dispute, since they must commit with the rows that are written there.
 *
 * A record at the master asks for a compensation later than its replica_point. A record at the replica is pending while
 * it has no replica_point. Compensation sets both points: the replica's changes up to replica_point were overwritten,
 * and the master's changes up to master_point may be in the row already. The record is deleted when both directions
 * have passed these points.
 */
#pragma once

#include "apply/bidirectional/key_table.h"

struct conflict_keys {
    const char *set_id;
    struct db *dbs[2]; /* the connections that write at each end */
    bool exist[2];     /* false only if the end is known to have no conflict keys */
    bool are_pending;  /* compensation has work to do */
};

static inline bool conflict_keys_exist(const struct conflict_keys *conflict_keys)
{
    return conflict_keys->exist[MASTER] || conflict_keys->exist[REPLICA];
}

MUST_CHECK bool conflict_keys_open(struct conflict_keys *conflict_keys, struct error *err);
/* Attaches the records stored at `end` to the table's entries. */
MUST_CHECK bool conflict_keys_read(const struct conflict_keys *conflict_keys, struct key_table *keys, enum end end,
                                   struct error *err);
/* Stores at `end` the records of the dirty entries. */
MUST_CHECK bool conflict_keys_write(struct conflict_keys *conflict_keys, struct key_table *keys, enum end end,
                                    struct error *err);
/*
 * Adds entries for the next page of pending records at `end`, and advances *after, which starts at -1 and becomes
 * INT64_MAX after the last page. Sets `reloads` for each table pair that must be reloaded.
 */
MUST_CHECK bool conflict_keys_read_pending(const struct conflict_keys *conflict_keys, struct key_table *keys,
                                           enum end end, int64_t *after, bool *reloads, struct error *err);
/* Records at the master that the replica's table must be reloaded. */
MUST_CHECK bool conflict_keys_add_table(struct conflict_keys *conflict_keys, const struct table_pair *pair,
                                        struct error *err);
/* Sets master_point in the replica's newly compensated records, and deletes those of tables that have left the set. */
MUST_CHECK bool conflict_keys_set_master_point(struct conflict_keys *conflict_keys, struct sequence point,
                                               struct error *err);
/* Call after the compensation has committed. */
MUST_CHECK bool conflict_keys_clear_master(struct conflict_keys *conflict_keys, struct error *err);
/* Takes the positions up to which each end's changes have been applied. */
MUST_CHECK bool conflict_keys_delete_passed(struct conflict_keys *conflict_keys, struct sequence master,
                                            struct sequence replica, struct error *err);

/* Returns the entry's record for `end`, and marks the entry dirty. */
struct conflict_key *conflict_keys_edit(struct key_table *keys, struct key_entry *entry, enum end end);
/* Whether the master has a record of the key that no compensation has covered yet. */
bool conflict_keys_pending_at_master(const struct key_entry *entry);
/* The conflict, if any, that affects a change which the replica made at `point`. `entry` may be NULL. */
enum conflict_cause conflict_keys_cause_at(const struct key_entry *entry, struct sequence point);
