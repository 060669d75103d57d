#include "apply/bidirectional/conflict_check.h"

#include "db/db.h"

struct checker {
    struct direction *direction;
    struct rejections *rejections;
    struct check_request *request;
    struct key_table keys;
    struct touched_keys *touched;
    struct decision *decisions;
    bool *overrides; /* for each member: a change overwrites a row that differs from its before image */
    bool has_rejected;
    bool assumed_free; /* some new keys were assumed to be free, and not looked up */
};

static const struct table_pair *pair_of(const struct checker *checker, size_t at)
{
    return table_pairs_find(checker->keys.pairs, REPLICA, &checker->request->changes[at]);
}

static bool read_entries(struct checker *checker, struct error *err)
{
    const struct direction *direction = checker->direction;
    const struct conflict_keys *conflict_keys = direction->conflict_keys;
    struct key_table *keys = &checker->keys;
    for (size_t i = 0; conflict_keys_exist(conflict_keys) && i < checker->request->count; i++) {
        for (const struct foreign_key *foreign_key = direction->foreign_keys.items;
             foreign_key < direction->foreign_keys.items + direction->foreign_keys.count; foreign_key++) {
            if (foreign_key->child == pair_of(checker, i)) {
                foreign_keys_find_parent(&direction->foreign_keys, foreign_key, keys,
                                         checker->request->changes[i].after, true);
            }
        }
    }
    for (struct key_entry *entry = NULL; (entry = key_table_next(keys, entry)) != NULL;) {
        bool is_assumed_free =
            key_entry_is_new(entry) && !direction->looks_up_new_keys && entry->pair->level != CONFLICTS_NONE;
        entry->needs_lookup = entry->change_count > 0 && !is_assumed_free;
        checker->assumed_free |= is_assumed_free;
    }
    return conflict_keys_read(conflict_keys, keys, MASTER, err) &&
           conflict_keys_read(conflict_keys, keys, REPLICA, err) &&
           key_table_read_rows(keys, MASTER, direction->context->db.target, READ_LOCKS, err);
}

static void mark_conflict(struct checker *checker, struct key_entry *entry, enum conflict_cause cause,
                          struct sequence point)
{
    if (entry != NULL) {
        bool was_pending = conflict_keys_pending_at_master(entry);
        struct conflict_key *conflict = conflict_keys_edit(&checker->keys, entry, MASTER);
        conflict->cause = was_pending && conflict->cause > cause ? conflict->cause : cause;
        conflict->replica_point = sequence_later(conflict->replica_point, point);
    }
}

/* A missing row cannot be locked, so an earlier compensation may have overlooked an insert. */
static void mark_rejected(struct checker *checker, size_t at)
{
    const struct touched_keys *touched = &checker->touched[at];
    struct sequence point = checker->request->changes[at].transaction->sequence;
    bool is_new = touched->new_key != touched->old_key;
    mark_conflict(checker, touched->old_key, KEY_REJECTED, point);
    mark_conflict(checker, touched->new_key, is_new ? KEY_REJECTED_INSERT : KEY_REJECTED,
                  is_new ? LAST_SEQUENCE : point);
    checker->has_rejected = true;
}

static const char *find_conflict(struct checker *checker, size_t at)
{
    const struct touched_keys *touched = &checker->touched[at];
    const struct value *before = checker->request->changes[at].before;
    if (touched->old_key != NULL &&
        touched->old_key->digests[MASTER] !=
            table_pair_digest(pair_of(checker, at), REPLICA, before, &checker->keys.scratch)) {
        return touched->old_key->digests[MASTER] == 0 ? "the master has deleted the row"
                                                      : "the master has changed the row";
    }
    return touched_keys_adds_key(touched) && touched->new_key->digests[MASTER] != 0
               ? "the master has a row with that key"
               : NULL;
}

static enum conflict_cause find_cause(const struct checker *checker, size_t at)
{
    struct sequence point = checker->request->changes[at].transaction->sequence;
    enum conflict_cause of_old = conflict_keys_cause_at(checker->touched[at].old_key, point);
    enum conflict_cause of_new = conflict_keys_cause_at(checker->touched[at].new_key, point);
    return of_old > of_new ? of_old : of_new;
}

/* If the parent's insert was rejected, any row with that key at the master is not the intended parent. */
static bool has_rejected_parent(struct checker *checker, size_t at)
{
    const struct direction *direction = checker->direction;
    const struct change *change = &checker->request->changes[at];
    bool has = false;
    for (size_t i = 0; (checker->has_rejected || conflict_keys_exist(direction->conflict_keys)) && !has &&
                       i < direction->foreign_keys.count;
         i++) {
        const struct foreign_key *foreign_key = &direction->foreign_keys.items[i];
        has = foreign_key->child == pair_of(checker, at) &&
              conflict_keys_cause_at(
                  foreign_keys_find_parent(&direction->foreign_keys, foreign_key, &checker->keys, change->after, false),
                  change->transaction->sequence) == KEY_REJECTED_INSERT;
    }
    return has;
}

static const struct decision dependent = {REJECTED_DEPENDENT, "the change depends on a rejected change"};

static struct decision decide(struct checker *checker, size_t at)
{
    const struct touched_keys *touched = &checker->touched[at];
    if (touched->old_key == NULL && touched->new_key == NULL) {
        return (struct decision){REJECTED_CONSTRAINT, checker->request->changes[at].operation == CHANGE_TRUNCATE
                                                          ? "only the master can truncate a table"
                                                          : "the row has no key"};
    }
    const char *conflict = find_conflict(checker, at);
    enum conflict_cause cause = find_cause(checker, at);
    if (pair_of(checker, at)->level == CONFLICTS_NONE) {
        checker->overrides[pair_of(checker, at)->member[REPLICA]] |= conflict != NULL || cause != KEY_NO_CONFLICT;
        return (struct decision){ACCEPTED, conflict};
    }
    if (cause >= KEY_REJECTED || has_rejected_parent(checker, at)) {
        return dependent;
    }
    conflict = conflict == NULL && cause == KEY_OVERWRITTEN ? "the master has changed the row" : conflict;
    conflict = conflict != NULL && cause == KEY_STALE
                   ? "the master has changed the row, or stores one of its values in a different form"
                   : conflict;
    return (struct decision){conflict != NULL ? REJECTED_CONFLICT : ACCEPTED, conflict};
}

static void move_digest(struct checker *checker, size_t at, struct key_entry *from, struct key_entry *to,
                        const struct value *row)
{
    if (from != NULL) {
        from->digests[MASTER] = 0;
    }
    if (to != NULL) {
        to->digests[MASTER] = table_pair_digest(pair_of(checker, at), REPLICA, row, &checker->keys.scratch);
    }
}

static void undo_digests(struct checker *checker, size_t at)
{
    move_digest(checker, at, checker->touched[at].new_key, checker->touched[at].old_key,
                checker->request->changes[at].before);
}

/* Accepts all the changes, or rejects them all with the code of the first that fails. */
static void decide_together(struct checker *checker, size_t from, size_t to)
{
    struct decision decision = checker->request->forced;
    size_t at = from;
    for (; decision.code == ACCEPTED && at < to; at++) {
        checker->decisions[at] = decide(checker, at);
        if (checker->decisions[at].code != ACCEPTED) {
            decision = checker->decisions[at];
            break;
        }
        move_digest(checker, at, checker->touched[at].old_key, checker->touched[at].new_key,
                    checker->request->changes[at].after);
    }
    for (size_t i = at; decision.code != ACCEPTED && i-- > from;) {
        undo_digests(checker, i);
    }
    for (size_t i = from; decision.code != ACCEPTED && i < to; i++) {
        bool is_cause = i == at || checker->request->forced.code != ACCEPTED;
        checker->decisions[i] =
            is_cause ? decision : (struct decision){decision.code, "another change of its transaction was rejected"};
        mark_rejected(checker, i);
    }
}

/* An unordered transaction is decided row by row, and a child may come before its parent. */
static void decide_unordered(struct checker *checker, size_t from, size_t to)
{
    for (size_t i = from; i < to; i++) {
        decide_together(checker, i, i + 1);
    }
    for (bool continues = checker->has_rejected; continues;) {
        continues = false;
        for (size_t i = from; i < to; i++) {
            if (checker->decisions[i].code == ACCEPTED && pair_of(checker, i)->level != CONFLICTS_NONE &&
                has_rejected_parent(checker, i)) {
                undo_digests(checker, i);
                checker->decisions[i] = dependent;
                mark_rejected(checker, i);
                continues = true;
            }
        }
    }
}

static void decide_all(struct checker *checker)
{
    const struct check_request *request = checker->request;
    for (size_t from = 0, to; from < request->count; from = to) {
        to = changes_end_of_transaction(request->changes, from, request->count);
        (checker->direction->applier->ordered ? decide_together : decide_unordered)(checker, from, to);
        for (size_t i = from; i < to; i++) {
            bool is_stale = checker->decisions[i].code == ACCEPTED &&
                            (checker->decisions[i].reason != NULL || find_cause(checker, i) != KEY_NO_CONFLICT ||
                             !change_follows(&request->changes[i], pair_of(checker, i)->overwritten_until));
            if (is_stale) {
                mark_conflict(checker, checker->touched[i].old_key, KEY_STALE, LAST_SEQUENCE);
                mark_conflict(checker, checker->touched[i].new_key, KEY_STALE, LAST_SEQUENCE);
            }
        }
    }
}

static bool refuse(struct checker *checker, enum rejection code, struct error *err)
{
    checker->request->refusal = (struct decision){code, err->message};
    return false;
}

/* The master keeps its own form of the values that an update did not change, such as the scale of a decimal. */
static struct change without_unchanged(struct checker *checker, size_t at)
{
    const struct table_pair *pair = pair_of(checker, at);
    struct change change = checker->request->changes[at];
    if (!pair->may_normalize || checker->touched[at].old_key != checker->touched[at].new_key ||
        pair->level == CONFLICTS_NONE) {
        return change;
    }
    size_t size = table_pair_table(pair, REPLICA)->column_count * sizeof *change.after;
    change.after = memcpy(arena_take(&checker->keys.arena, size), change.after, size);
    for (size_t i = pair->key_count; i < pair->column_count; i++) {
        size_t index = pair->columns[i].from[REPLICA]->index;
        if (pair->columns[i].may_normalize && value_compare(&change.before[index], &change.after[index]) == 0) {
            change.after[index].tag = VALUE_ABSENT;
        }
    }
    return change;
}

/* A key may exist although no lookup found it: from a concurrent insert, or in a different form. */
static bool write_accepted(struct checker *checker, bool *hit_row, struct error *err)
{
    struct direction *direction = checker->direction;
    const struct check_request *request = checker->request;
    const struct table_pairs *pairs = checker->keys.pairs;
    struct batch_applier *applier = direction->applier;
    struct change *whole = ARENA_NEW(&checker->keys.arena, struct change, request->count);
    struct batch batch = {.changes = ARENA_NEW(&checker->keys.arena, struct change, request->count),
                          .continuation = request->continuation,
                          .unfinished = request->unfinished};
    for (size_t i = 0; i < request->count; i++) {
        if (checker->decisions[i].code == ACCEPTED) {
            whole[batch.count] = request->changes[i];
            batch.changes[batch.count++] = without_unchanged(checker, i);
        }
    }
    if (!foreign_keys_queue_checks(&direction->foreign_keys, pairs, whole, batch.count, err)) {
        return false;
    }
    bool *was_reworked = applier->target->was_reworked = ARENA_NEW(&checker->keys.arena, bool, pairs->count);
    bool ok = foreign_keys_check_actions(&direction->foreign_keys, pairs, whole, batch.count, err) &&
              batch_apply(applier, &batch, err) &&
              (request->continuation || request->unfinished || foreign_keys_run_checks(&direction->foreign_keys, err));
    applier->target->was_reworked = NULL;
    for (size_t i = 0; i < pairs->count; i++) {
        *hit_row |= was_reworked[i] && !checker->overrides[i];
    }
    if (!ok && !batch_apply_was_rejected(err)) {
        return false;
    }
    return *hit_row ? (error_record(err, ERROR_CONSTRAINT, "the master has a row with that key"),
                       refuse(checker, REJECTED_CONFLICT, err))
                    : ok || refuse(checker, REJECTED_CONSTRAINT, err);
}

static bool adds_key(const struct checker *checker, size_t at)
{
    const struct touched_keys *touched = &checker->touched[at];
    return checker->decisions[at].code == ACCEPTED && touched_keys_adds_key(touched) &&
           touched->new_key->digests[REPLICA] != 0;
}

/* Reads back the written rows that the master may have normalized. The expected digests move to digests[REPLICA]. */
static bool read_back(struct checker *checker, struct error *err)
{
    struct key_table *keys = &checker->keys;
    unsigned options = 0;
    for (struct key_entry *entry = NULL; (entry = key_table_next(keys, entry)) != NULL;) {
        entry->needs_lookup = entry->pair->may_normalize && entry->change_count > 0 && entry->digests[MASTER] != 0;
        entry->digests[REPLICA] = entry->digests[MASTER];
        options |= entry->pair->may_normalize_key ? READ_KEEPS_ROWS : 0;
    }
    return key_table_read_rows(keys, MASTER, checker->direction->context->db.target, options, err);
}

/* Rejects a key that the master normalized, since changing the key at the replica would orphan child rows. */
static bool require_same_keys(struct checker *checker, struct error *err)
{
    for (size_t i = 0; i < checker->request->count; i++) {
        if (!pair_of(checker, i)->may_normalize_key || !adds_key(checker, i)) {
            continue;
        }
        const struct value *stored = checker->touched[i].new_key->rows[MASTER];
        if (stored == NULL || !table_pair_key_matches(pair_of(checker, i), checker->request->changes[i].after, stored,
                                                      &checker->keys.arena)) {
            error_record(err, ERROR_CONSTRAINT,
                         "the master stores the key in a different form: write keys as the master's rows show them");
            return refuse(checker, REJECTED_CONSTRAINT, err);
        }
    }
    return true;
}

/* Changes do not loop back, so only compensation tells the replica that the master stored a different value. */
static void mark_normalized(struct checker *checker)
{
    for (struct key_entry *entry = NULL; (entry = key_table_next(&checker->keys, entry)) != NULL;) {
        if (entry->digests[REPLICA] != entry->digests[MASTER]) {
            mark_conflict(checker, entry, KEY_STALE, LAST_SEQUENCE);
        }
    }
}

static bool record(struct checker *checker, struct error *err)
{
    struct direction *direction = checker->direction;
    struct conflict_keys *conflict_keys = direction->conflict_keys;
    mark_normalized(checker);
    bool ok = conflict_keys_write(conflict_keys, &checker->keys, MASTER, err);
    for (size_t i = 0; ok && checker->has_rejected && i < checker->request->count; i++) {
        struct key_entry *entry = touched_keys_first(&checker->touched[i]);
        if (entry != NULL) {
            entry->needs_lookup |= checker->decisions[i].code != ACCEPTED;
        }
        ok = entry != NULL || conflict_keys_add_table(conflict_keys, pair_of(checker, i), err);
    }
    return ok && (!checker->has_rejected ||
                  (key_table_read_rows(&checker->keys, MASTER, direction->context->db.target, READ_KEEPS_ROWS, err) &&
                   rejections_record(checker->rejections, checker->request->changes, checker->request->count,
                                     checker->decisions, checker->touched, err)));
}

/* The earlier parts of a split transaction are written already, so the caller must start over to reject them. */
static bool require_whole_part(struct checker *checker, struct error *err)
{
    const struct check_request *request = checker->request;
    if (!checker->has_rejected || request->forced.code != ACCEPTED || !(request->continuation || request->unfinished)) {
        return true;
    }
    error_record(err, ERROR_CONSTRAINT, "a change of its transaction had a conflict, or depended on a rejected change");
    return refuse(checker, checker->decisions[0].code, err);
}

static bool check_and_write(struct checker *checker, bool *must_retry, struct error *err)
{
    struct direction *direction = checker->direction;
    struct batch_applier *applier = direction->applier;
    const struct check_request *request = checker->request;
    const struct tally tally = applier->tally;
    int64_t queued = spool_length(&direction->foreign_keys.queries);
    bool hit_row = false;
    struct error rollback_error;
    if (!db_run(applier->db, err, "SAVEPOINT conflict_check") || !read_entries(checker, err)) {
        return false;
    }
    decide_all(checker);
    if (require_whole_part(checker, err) && write_accepted(checker, &hit_row, err) && read_back(checker, err) &&
        require_same_keys(checker, err)) {
        return db_run(applier->db, err, "RELEASE SAVEPOINT conflict_check") && record(checker, err);
    }
    if (request->refusal.code == ACCEPTED) {
        return false;
    }
    if (!db_run(applier->db, &rollback_error,
                "ROLLBACK TO SAVEPOINT conflict_check; RELEASE SAVEPOINT conflict_check")) {
        *err = rollback_error;
        return false;
    }
    direction_forget_writes(direction, tally);
    spool_truncate(&direction->foreign_keys.queries, queued);
    *must_retry = checker->assumed_free;
    return true;
}

bool conflict_check_apply(struct direction *direction, struct rejections *rejections, struct check_request *request,
                          struct error *err)
{
    bool ok = true;
    for (bool must_retry = true; ok && must_retry;) {
        struct checker checker = {direction, rejections, request, .keys = {.pairs = direction->pairs}};
        struct arena *arena = &checker.keys.arena;
        checker.touched = key_table_add_changes(&checker.keys, REPLICA, request->changes, request->count);
        checker.decisions = ARENA_NEW(arena, struct decision, request->count);
        checker.overrides = ARENA_NEW(arena, bool, checker.keys.pairs->count);
        request->refusal = (struct decision){ACCEPTED, NULL};
        must_retry = false;
        ok = check_and_write(&checker, &must_retry, err);
        direction->looks_up_new_keys |= must_retry;
        key_table_free(&checker.keys);
    }
    return ok;
}
