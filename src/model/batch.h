/* Committed changes in source order, on their way from a reader to a writer. */
#pragma once

#include "model/position.h"
#include "model/table.h"

/* The rows of a table whose primary keys lie after one key, and up to another. A key that is NULL sets no bound. */
struct key_range {
    const struct table *table;
    const struct value *after;
    const struct value *until;
    const char *condition;                     /* SQL that the rows must also meet; or NULL */
    const struct partition_subset *partitions; /* in which the rows must lie; or NULL */
};

/* A source table that a reader is asked to read. A change names its table by the index in the reader's list. */
struct source_table {
    const struct table *table;
    struct sequence since; /* changes and gaps at or before this are not wanted */
    enum encoding encoding;
    bool wants_old_rows; /* where logging old rows is optional, the source is asked to log them */
    bool whole_rows;     /* on such a source, a partial change after whole_since counts as a gap */
    struct sequence whole_since;
    bool needs_generated;            /* generated columns must have values, since the writer does not compute them */
    bool needs_before;               /* every update must carry all its old values; for a log, whole_rows is enough */
    bool needs_time;                 /* each transaction must have its own commit time */
    bool needs_id;                   /* each transaction must have its own id */
    const struct filter_sql *filter; /* if set, `table` describes its results; only the CD reader supports this */
    const char *query; /* if set, a snapshot that runs queries gives its results in place of the table's rows */
    const struct key_range *range; /* for a range reader: the rows to read */
};

static inline bool source_table_needs_whole_row(const struct source_table *source_table, struct sequence at)
{
    return source_table->whole_rows && sequence_before(source_table->whole_since, at);
}

struct transaction {
    struct sequence sequence;
    uint64_t id;
    int64_t commit_time;
    uint64_t origin;       /* origin_of_set of the set whose Apply wrote and tagged it; or 0 */
    const char *gap_cause; /* only for the transaction of a CHANGE_GAP; see batch_add_gap */
};

/* Never 0, and positive even as a signed number. */
uint64_t origin_of_set(const char *id, size_t length);

enum operation {
    CHANGE_INSERT = 'I',
    CHANGE_UPDATE = 'U',
    CHANGE_DELETE = 'D',
    CHANGE_TRUNCATE = 'T',
    /* The log cannot tell what happened to the table up to this change's sequence, which may lie ahead. */
    CHANGE_GAP = 'G',
    /*
     * A foreign key's action hit all rows, possibly none, that match `before`. Those rows were deleted or, if there is
     * an `after`, updated to its values. Absent values in either row are ignored.
     */
    CHANGE_CASCADE = 'C',
    /* A cascade of this transaction may have gone on through other tables to this one. */
    CHANGE_INDIRECT_CASCADE = 'R',
    /*
     * A partition's rows are gone: those in which one column, an integer or a time, is at least its value in `before`
     * and less than its value in `after`. No other column has data. A row without data sets no bound, and NULL counts
     * as less than any value. Equal bounds, which may also be text or an enum's label, stand for that one value.
     */
    CHANGE_RANGE_DELETE = 'P',
    /*
     * The log cannot tell which rows came or went in such a range, either before this change or soon after. If it has
     * no bounds, the driver's find_stale_partitions may narrow it down.
     */
    CHANGE_RANGE_GAP = 'Q',
    /* The table changed somehow, which is all that a member that aggregates a whole cycle needs to know. */
    CHANGE_TOUCHED = 'N',
};

struct change {
    const struct transaction *transaction;
    /* At least the key of a keyed table, and the whole row otherwise. NULL if an update kept the key. */
    struct value *before;
    struct value *after;
    uint32_t source_table;
    enum operation operation;
};

/* Whether the change lies after that position, so that a table which stands there has yet to take it. */
static inline bool change_follows(const struct change *change, struct sequence position)
{
    return sequence_before(position, change->transaction->sequence);
}

/* The row that has the key by which the change finds its row, or under which it inserts one. */
static inline const struct value *change_key_row(const struct change *change)
{
    return change->before != NULL ? change->before : change->after;
}

static inline bool change_is_cascade(const struct change *change)
{
    return change->operation == CHANGE_CASCADE || change->operation == CHANGE_INDIRECT_CASCADE;
}

static inline bool operation_has_range(int operation)
{
    return operation == CHANGE_RANGE_DELETE || operation == CHANGE_RANGE_GAP;
}

/* Whether the change selects its rows by a condition, so that it may touch any key. */
static inline bool change_has_condition(const struct change *change)
{
    return change_is_cascade(change) || operation_has_range(change->operation);
}

/* In CD and CCD tables, the operation of the row that comes before a change to a range, and has its lower bound. */
#define RANGE_START 'L'

/* A zeroed batch is empty; rows and transactions live in its arena. */
struct batch {
    struct arena arena;
    struct change *changes;
    size_t count;
    size_t capacity;
    size_t budget;            /* in bytes */
    size_t most_changes;      /* the batch ends with the transaction that reaches this count; or 0 */
    bool continuation;        /* the first transaction began in the previous batch */
    bool unfinished;          /* the last transaction goes on in the next batch */
    bool prompt;              /* commit the position at once, even with no changes: someone waits for it */
    struct position position; /* reached after the last whole transaction; zero if the batch does not advance */
};

/* Consecutive changes with the same sequence share one copy of their transaction. */
struct change *batch_add(struct batch *batch, const struct transaction *transaction, uint32_t source_table,
                         enum operation operation);

/* `cause` says what happened, in a clause that can follow "because". The batch keeps a copy. */
void batch_add_gap(struct batch *batch, const struct transaction *transaction, uint32_t source_table,
                   const char *cause);

#define GAP_OF_PARTIAL_CHANGE "an update or a delete was logged without all the values that the target needs"

static inline size_t batch_size(const struct batch *batch)
{
    return batch->arena.used + batch->count * sizeof(struct change);
}

/* A transaction may overrun the budget a little, so that only large ones are split. A split one's end ends a batch. */
static inline bool batch_is_full(const struct batch *batch)
{
    if (batch->continuation && !batch->unfinished && !sequence_is_zero(batch->position.sequence)) {
        return true;
    }
    if (batch->most_changes > 0 && batch->count >= batch->most_changes && !batch->unfinished) {
        return true;
    }
    return batch_size(batch) >= batch->budget + (batch->unfinished ? batch->budget / 4 : 0);
}

static inline bool batch_is_empty(const struct batch *batch)
{
    return batch->count == 0 && sequence_is_zero(batch->position.sequence);
}

/* Both keep the budget. */
void batch_clear(struct batch *batch);
void batch_free(struct batch *batch);

/* For decoders: whether the operation is a known one, and comes with the rows that it needs. */
bool operation_has_its_rows(int operation, bool has_before, bool has_after);
/* Whether the change is an update that lacks some of its new values, or a delete that lacks some of its old ones. */
bool change_is_partial(const struct change *change, const struct table *table);
const char *operation_name(enum operation operation);
/* The index after the last change of the transaction at `from`; at most `to`. */
size_t changes_end_of_transaction(const struct change *changes, size_t from, size_t to);
void change_encode(const struct change *change, const struct change *previous, size_t width, struct buffer *out);
/* Appends all that change_encode wrote. The rows point into the cursor's bytes. False if the bytes are damaged. */
MUST_CHECK bool changes_decode(struct cursor *in, const struct source_table *source_tables, size_t source_table_count,
                               struct batch *batch);
