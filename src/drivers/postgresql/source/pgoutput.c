#include "drivers/postgresql/source/pgoutput.h"

#include <stdlib.h>

#include "drivers/postgresql/schema/types.h"

static int compare_relations(const void *a, const void *b)
{
    uint32_t left = ((const struct pgoutput_relation *)a)->id;
    uint32_t right = ((const struct pgoutput_relation *)b)->id;
    return (left > right) - (left < right);
}

void pgoutput_init(struct pgoutput *decoder, const struct source_table *source_tables, size_t count,
                   struct sequence from)
{
    *decoder = (struct pgoutput){
        .source_tables = source_tables, .count = count, .epoch = sequence_epoch(from), .position = from.low};
    decoder->relations = ARENA_NEW(&decoder->arena, struct pgoutput_relation, count);
    decoder->gaps = ARENA_NEW(&decoder->arena, struct sequence, count);
    for (uint32_t i = 0; i < count; i++) {
        decoder->relations[i] = (struct pgoutput_relation){
            .id = source_tables[i].table->id,
            .source_table = i,
            .is_sent = ARENA_NEW(&decoder->arena, bool, source_tables[i].table->column_count),
            .in_partial_identity = ARENA_NEW(&decoder->arena, bool, source_tables[i].table->column_count)};
        decoder->gaps[i] = source_tables[i].since;
    }
    qsort(decoder->relations, count, sizeof *decoder->relations, compare_relations);
}

void pgoutput_free(struct pgoutput *decoder)
{
    for (size_t i = 0; i < decoder->count; i++) {
        arena_free(&decoder->relations[i].message);
    }
    arena_free(&decoder->arena);
}

static struct pgoutput_relation *find_relation(const struct pgoutput *decoder, uint32_t id)
{
    struct pgoutput_relation wanted = {.id = id};
    return bsearch(&wanted, decoder->relations, decoder->count, sizeof wanted, compare_relations);
}

struct pgoutput_relation *pgoutput_relation_of(const struct pgoutput *decoder, uint32_t source_table)
{
    return find_relation(decoder, decoder->source_tables[source_table].table->id);
}

bool pgoutput_sends(const struct pgoutput *decoder, uint32_t source_table, size_t column)
{
    return pgoutput_relation_of(decoder, source_table)->is_sent[column];
}

void pgoutput_advance(struct pgoutput *decoder, uint64_t lsn, struct batch *batch)
{
    if (!decoder->in_transaction && lsn > decoder->position) {
        decoder->position = lsn;
        batch->position.sequence = sequence_at(decoder->epoch, lsn);
    }
}

void pgoutput_report_gap(struct pgoutput *decoder, uint32_t source_table, struct sequence at, const char *cause,
                         struct batch *batch)
{
    if (sequence_before(decoder->gaps[source_table], at)) {
        decoder->gaps[source_table] = at;
        batch_add_gap(batch, &(struct transaction){.sequence = at}, source_table, cause);
    }
}

static void read_columns(struct pgoutput_relation *relation, struct cursor *in)
{
    arena_free(&relation->message);
    relation->is_matched = false;
    relation->is_full = cursor_u8(in) == 'f';
    relation->column_count = cursor_u16(in);
    relation->columns = ARENA_NEW(&relation->message, struct logged_column, relation->column_count + 1);
    for (struct logged_column *column = relation->columns; column < relation->columns + relation->column_count;
         column++) {
        column->identifies = cursor_u8(in) & 1;
        column->name = arena_text(&relation->message, cursor_text(in));
        column->type = cursor_u32(in);
        column->modifier = (int32_t)cursor_u32(in);
    }
}

/* Returns whether the relation's changes can be understood. */
static bool match_columns(const struct pgoutput *decoder, struct pgoutput_relation *relation)
{
    const struct table *table = decoder->source_tables[relation->source_table].table;
    if (relation->is_matched) {
        return relation->usable;
    }
    bool usable = column_history_match(&relation->history, table, decoder->transaction.sequence.low,
                                       (uint32_t)decoder->transaction.id, relation->columns, relation->column_count) &&
                  (relation->is_full || table_is_keyed(table));
    memset(relation->is_sent, false, table->column_count);
    for (const struct logged_column *sent = relation->columns;
         usable && sent < relation->columns + relation->column_count; sent++) {
        if (sent->column != DROPPED_COLUMN) {
            relation->is_sent[sent->column] = true;
            usable = relation->is_full || sent->identifies || !table_key_includes(table, sent->column);
        } else if (sequence_before(decoder->gaps[relation->source_table], decoder->transaction.sequence)) {
            table_warn_of_lost_column(table, sent->name);
        }
    }
    relation->lacks_columns = false;
    for (size_t i = 0; usable && i < table->column_count; i++) {
        bool is_later = !relation->is_sent[i] && !table->columns[i].generated;
        relation->lacks_columns |= is_later;
        usable = !is_later || !table_key_includes(table, i);
    }
    relation->is_matched = true;
    return relation->usable = usable;
}

/* A partition has the names of its root's columns, in an order of its own. */
static size_t find_column(const struct pgoutput_relation *root, const char *name)
{
    for (size_t i = 0; i < root->column_count; i++) {
        if (text_equal(root->columns[i].name, name)) {
            return root->columns[i].column;
        }
    }
    return DROPPED_COLUMN;
}

/* A partition has a replica identity of its own, which decides what its old rows hold. */
static bool identifies_rows(struct pgoutput_relation *root, const struct table *table, struct cursor *in)
{
    bool full = cursor_u8(in) == 'f';
    size_t key_columns = 0;
    root->has_partial_identity |= !full;
    for (size_t sent = cursor_u16(in); sent > 0; sent--) {
        bool identifies = cursor_u8(in) & 1;
        size_t column = find_column(root, cursor_text(in));
        cursor_u64(in); /* its type and modifier */
        if (!full && identifies && column != DROPPED_COLUMN) {
            root->in_partial_identity[column] = true;
            key_columns += table_key_includes(table, column);
        }
    }
    return full || (table_is_keyed(table) && key_columns == table->key_count);
}

/* A partition's description directly follows that of the root through which it is published. */
static void decode_relation(struct pgoutput *decoder, struct cursor *in, bool expects_partition)
{
    uint32_t id = cursor_u32(in);
    struct pgoutput_relation *relation = find_relation(decoder, id);
    cursor_text(in); /* the schema and the name; the inspection of the catalog notices a rename */
    cursor_text(in);
    decoder->saw_relation = true;
    if (relation == NULL && expects_partition) {
        struct pgoutput_relation *root = pgoutput_relation_of(decoder, decoder->partition_source_table);
        decoder->partition_id = id;
        decoder->partition_is_usable =
            match_columns(decoder, root) && identifies_rows(root, decoder->source_tables[root->source_table].table, in);
    }
    if (relation == NULL) {
        return;
    }
    const struct source_table *source_table = &decoder->source_tables[relation->source_table];
    read_columns(relation, in);
    decoder->partition_source_table = relation->source_table;
    decoder->expects_partition = source_table->table->kind == TABLE_PARTITIONED;
}

/* NULL if the open transaction's changes to this relation are not wanted, or cannot be understood. */
static const struct pgoutput_relation *wanted_relation(struct pgoutput *decoder, struct cursor *in, struct batch *batch)
{
    struct pgoutput_relation *relation = find_relation(decoder, cursor_u32(in));
    if (!decoder->in_transaction || (relation != NULL && relation->columns == NULL)) {
        cursor_spoil(in);
        return NULL;
    }
    if (relation == NULL || decoder->repeated ||
        !sequence_before(decoder->gaps[relation->source_table], decoder->transaction.sequence)) {
        return NULL;
    }
    if (!match_columns(decoder, relation)) {
        pgoutput_report_gap(decoder, relation->source_table, decoder->transaction.sequence,
                            "rows were logged under another replica identity, or with columns that cannot be matched",
                            batch);
        return NULL;
    }
    return relation;
}

/* In the binary encoding an integer is big-endian, and as long as its type. */
static struct value widen_integer(const char *bytes, size_t length, size_t width, struct arena *arena)
{
    char *wide = memset(arena_take(arena, width), (signed char)bytes[0] < 0 ? 0xff : 0, width);
    memcpy(wide + width - length, bytes, length);
    return value_bytes(VALUE_BLOB, wide, width);
}

static struct value decode_value(struct cursor *in, const struct source_table *source_table,
                                 const struct logged_column *sent, struct arena *arena)
{
    int form = cursor_u8(in);
    if (form == 'n' || form == 'u') {
        return (struct value){.tag = form == 'n' ? VALUE_NULL : VALUE_ABSENT};
    }
    uint32_t length = cursor_u32(in);
    const char *bytes = cursor_bytes(in, length);
    if (sent->column == DROPPED_COLUMN) {
        return NULL_VALUE;
    }
    if (bytes == NULL || form != (source_table->encoding == ENCODING_ENGINE_BINARY ? 'b' : 't')) {
        cursor_spoil(in);
        return NULL_VALUE;
    }
    const struct column *column = &source_table->table->columns[sent->column];
    if (source_table->encoding == ENCODING_MODEL) {
        return pg_to_model(column, bytes, length, arena);
    }
    if (sent->type != column->type_id && form == 'b' && length > 0 && length < integer_type_width(column->type_id)) {
        return widen_integer(bytes, length, integer_type_width(column->type_id), arena);
    }
    return value_bytes(form == 'b' ? VALUE_BLOB : VALUE_TEXT, bytes, length);
}

static struct value *decode_row(struct cursor *in, const struct pgoutput_relation *relation,
                                const struct source_table *source_table, struct arena *arena)
{
    struct value *row = ARENA_NEW(arena, struct value, source_table->table->column_count);
    if (cursor_u16(in) != relation->column_count) {
        cursor_spoil(in);
    }
    for (const struct logged_column *sent = relation->columns; sent < relation->columns + relation->column_count;
         sent++) {
        struct value value = decode_value(in, source_table, sent, arena);
        if (sent->column != DROPPED_COLUMN) {
            row[sent->column] = value;
        }
    }
    return row;
}

static void add_later_columns(const struct pgoutput_relation *relation, const struct table *table, struct value *row,
                              struct arena *arena)
{
    for (size_t i = 0; relation->lacks_columns && i < table->column_count; i++) {
        if (!relation->is_sent[i] && !table->columns[i].generated) {
            row[i] =
                relation->history.initial != NULL ? *row_copy(&relation->history.initial[i], 1, arena) : NULL_VALUE;
        }
    }
}

/*
 * The server sends NULL for the columns that an old row lacks. It marks a partition's old row as whole if the root is
 * FULL, and does not name the partition, so only a value outside the identity proves that such a row is whole.
 * Returns whether it is.
 */
static bool mark_unlogged_columns(const struct pgoutput_relation *relation, size_t width, bool is_called_whole,
                                  struct value *before)
{
    bool is_whole = is_called_whole && !relation->has_partial_identity;
    for (size_t i = 0; is_called_whole && !is_whole && i < width; i++) {
        is_whole = !relation->in_partial_identity[i] && value_has_data(&before[i]);
    }
    for (size_t i = 0; !is_whole && i < width; i++) {
        before[i].tag = value_has_data(&before[i]) ? before[i].tag : VALUE_ABSENT;
    }
    return is_whole;
}

/* Fills in unchanged TOAST values from the old row. False if a value that is needed is still absent. */
static bool complete_row(const struct pgoutput *decoder, const struct pgoutput_relation *relation,
                         const struct value *before, struct value *row)
{
    const struct source_table *source_table = &decoder->source_tables[relation->source_table];
    const struct table *table = source_table->table;
    bool complete = true;
    for (size_t sent = 0; sent < relation->column_count; sent++) {
        size_t i = relation->columns[sent].column;
        if (i == DROPPED_COLUMN || row[i].tag != VALUE_ABSENT) {
            continue;
        }
        if (before != NULL && value_has_data(&before[i])) {
            row[i] = before[i];
        } else if (source_table_needs_whole_row(source_table, decoder->transaction.sequence) ||
                   !table_is_keyed(table) || table_key_includes(table, i)) {
            complete = false;
        }
    }
    return complete && (before != NULL || table_is_keyed(table));
}

static void decode_change(struct pgoutput *decoder, enum operation operation, struct cursor *in, struct batch *batch)
{
    const struct pgoutput_relation *relation = wanted_relation(decoder, in, batch);
    if (relation == NULL) {
        return;
    }
    /* One copy of the message serves all its values. */
    if (!decoder->message_lasts) {
        in->at = memcpy(arena_take(&batch->arena, in->remaining), in->at, in->remaining);
    }
    const struct source_table *source_table = &decoder->source_tables[relation->source_table];
    struct value *before = NULL;
    struct value *after = NULL;
    int part = cursor_u8(in);
    if (operation != CHANGE_INSERT && (part == 'K' || part == 'O')) {
        before = decode_row(in, relation, source_table, &batch->arena);
        if (!table_is_keyed(source_table->table) ||
            mark_unlogged_columns(relation, source_table->table->column_count, part == 'O', before)) {
            add_later_columns(relation, source_table->table, before, &batch->arena);
        }
        part = operation == CHANGE_UPDATE ? cursor_u8(in) : 0;
    }
    if (operation != CHANGE_DELETE && part == 'N') {
        after = decode_row(in, relation, source_table, &batch->arena);
        add_later_columns(relation, source_table->table, after, &batch->arena);
    }
    struct value *row = operation == CHANGE_DELETE ? before : after;
    if (in->overrun || in->remaining > 0 || row == NULL) {
        cursor_spoil(in);
    } else if (!complete_row(decoder, relation, operation == CHANGE_UPDATE ? before : row, row)) {
        pgoutput_report_gap(decoder, relation->source_table, decoder->transaction.sequence, GAP_OF_PARTIAL_CHANGE,
                            batch);
    } else {
        struct change *change = batch_add(batch, &decoder->transaction, relation->source_table, operation);
        change->before = before;
        change->after = after;
    }
}

static void decode_truncate(struct pgoutput *decoder, struct cursor *in, struct batch *batch)
{
    uint32_t count = cursor_u32(in);
    cursor_u8(in); /* CASCADE and RESTART IDENTITY: every table that was emptied is listed anyway */
    for (uint32_t i = 0; i < count && !in->overrun; i++) {
        const struct pgoutput_relation *relation = wanted_relation(decoder, in, batch);
        if (relation != NULL) {
            batch_add(batch, &decoder->transaction, relation->source_table, CHANGE_TRUNCATE);
        }
    }
}

/* A position is the end of a record, so a transaction takes the sequence just past the start of its commit record. */
static void decode_begin(struct pgoutput *decoder, struct cursor *in, struct batch *batch)
{
    uint64_t commit_lsn = cursor_u64(in);
    decoder->transaction.sequence = sequence_at(decoder->epoch, commit_lsn + 1);
    decoder->transaction.commit_time = (int64_t)(cursor_u64(in) + PG_EPOCH);
    decoder->transaction.id = cursor_u32(in);
    decoder->transaction.origin = 0;
    decoder->repeated = commit_lsn < decoder->position;
    decoder->in_transaction = true;
    batch->unfinished = true;
}

static void decode_commit(struct pgoutput *decoder, struct cursor *in, struct batch *batch)
{
    cursor_u8(in); /* flags */
    uint64_t commit_lsn = cursor_u64(in);
    uint64_t end_lsn = cursor_u64(in);
    if (in->overrun || !decoder->in_transaction || commit_lsn + 1 != decoder->transaction.sequence.low) {
        cursor_spoil(in);
        return;
    }
    decoder->in_transaction = false;
    decoder->last_commit_end = end_lsn;
    decoder->last_commit_time = decoder->transaction.commit_time;
    batch->unfinished = false;
    pgoutput_advance(decoder, end_lsn, batch);
}

static void decode_message(struct pgoutput *decoder, struct cursor *in, struct batch *batch)
{
    cursor_u8(in); /* flags */
    uint64_t lsn = cursor_u64(in);
    const char *prefix = cursor_text(in);
    uint32_t length = cursor_u32(in);
    const char *content = cursor_bytes(in, length);
    batch->prompt |= text_equal(prefix, "spillway");
    if (decoder->in_transaction && !decoder->repeated && text_equal(prefix, PARTITIONS_PREFIX)) {
        decoder->partitions_message = lsn;
    }
    if (content != NULL && text_equal(prefix, ORIGIN_PREFIX)) {
        decoder->transaction.origin = origin_of_set(content, length);
    }
}

bool pgoutput_decode(struct pgoutput *decoder, const char *message, size_t length, struct batch *batch,
                     struct error *err)
{
    struct cursor in = cursor_over(message, length);
    int kind = cursor_u8(&in);
    bool expects_partition = decoder->expects_partition;
    decoder->expects_partition &= kind == 'Y';
    decoder->saw_relation = false;
    decoder->partition_id = 0;
    decoder->partitions_message = 0;
    switch (kind) {
    case 'B':
        decode_begin(decoder, &in, batch);
        break;
    case 'C':
        decode_commit(decoder, &in, batch);
        break;
    case 'I':
    case 'U':
    case 'D':
        decode_change(decoder, (enum operation)kind, &in, batch);
        break;
    case 'T':
        decode_truncate(decoder, &in, batch);
        break;
    case 'R':
        decode_relation(decoder, &in, expects_partition);
        break;
    case 'M':
        decode_message(decoder, &in, batch);
        break;
    case 'O':
    case 'Y':
        break;
    default:
        cursor_spoil(&in);
    }
    if (in.overrun) {
        error_set(err, ERROR_STOP, "the log after %s holds a message of type 0x%02x that this program cannot decode",
                  pg_lsn_text(decoder->position).text, kind);
        return error_hint(err, "reload the set with `spillway set alter CONTROL SET --refresh`, and report this");
    }
    return true;
}
