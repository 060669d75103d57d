/*
 * Checks the foreign keys of one end's tables. Apply's writes mostly bypass foreign keys, which is safe for a one-way
 * copy. With a replica, each end has rows that the other has not seen, so Apply must check.
 */
#pragma once

#include "apply/bidirectional/key_table.h"
#include "db/constraints.h"
#include "model/spool.h"

struct foreign_key {
    const struct constraint *constraint;
    const struct table_pair *child; /* child or parent is NULL if its table is not in the set */
    const struct table_pair *parent;
    struct column_pair *child_columns;
    struct column_pair *parent_columns;
    size_t *key_order; /* for each part of the parent's key, its column; NULL if the columns are not the key */
    bool has_action;   /* the engine cascades or sets values when Apply writes a parent */
};

struct foreign_keys {
    struct db *db; /* the connection that writes at `end` */
    enum end end;
    struct foreign_key *items;
    size_t count;
    struct spool queries; /* deferred checks; each looks for a child without a parent */
};

MUST_CHECK bool foreign_keys_read(struct foreign_keys *foreign_keys, const struct table_pairs *pairs,
                                  const struct target *target, struct arena *arena, struct error *err);
/*
 * The entry of the parent that a row from the other end refers to. NULL if the row refers to none, or not by the
 * parent's key.
 */
struct key_entry *foreign_keys_find_parent(const struct foreign_keys *foreign_keys,
                                           const struct foreign_key *foreign_key, struct key_table *keys,
                                           const struct value *row, bool adds);

/*
 * The checks fail with ERROR_CONSTRAINT. Call this one before writing: it fails if the changes would trigger a
 * referential action on rows that they do not change themselves.
 */
MUST_CHECK bool foreign_keys_check_actions(const struct foreign_keys *foreign_keys, const struct table_pairs *pairs,
                                           const struct change *changes, size_t count, struct error *err);
/* Queues the checks that must hold once the changes have been written. */
MUST_CHECK bool foreign_keys_queue_checks(struct foreign_keys *foreign_keys, const struct table_pairs *pairs,
                                          const struct change *changes, size_t count, struct error *err);
/* Runs the queued checks, and empties the queue. */
MUST_CHECK bool foreign_keys_run_checks(struct foreign_keys *foreign_keys, struct error *err);
