#include "capture/queue/message_body.h"

#include <stdlib.h>

#include "base/text.h"

/* Any other record is a change, and starts with its operation. */
enum {
    RECORD_HEADING = 'H',
    RECORD_BEGIN = 'B'
};

enum {
    HAS_AFTER = 1,
    HAS_BEFORE = 2,
    SAME_AS_AFTER = 7 /* in place of a value */
};

#define NO_INDEX SIZE_MAX

struct table_heading table_heading_make(const char *schema, const char *name, const struct table *table,
                                        const bool *chosen, struct arena *arena)
{
    struct table_heading heading = {{table->id, text_hash(name, text_hash(schema, 0))},
                                    ARENA_NEW(arena, size_t, table->column_count),
                                    ARENA_NEW(arena, struct heading_key, table->column_count),
                                    0};
    for (size_t i = 0; i < table->column_count; i++) {
        if (chosen == NULL || chosen[i]) {
            heading.columns[heading.column_count] = i;
            heading.column_keys[heading.column_count++] =
                (struct heading_key){(uint64_t)table->columns[i].number, text_hash(table->columns[i].name, 0)};
        }
    }
    return heading;
}

static void add_key(struct heading_key key, struct buffer *out)
{
    buffer_add_u64(out, key.number != 0 ? key.number : key.name);
}

static bool key_matches(struct heading_key key, uint64_t written)
{
    return written == key.name || (key.number != 0 && written == key.number);
}

static void add_heading(const struct table_heading *heading, struct buffer *out)
{
    buffer_add_byte(out, RECORD_HEADING);
    add_key(heading->table, out);
    buffer_add_varint(out, heading->column_count);
    for (size_t i = 0; i < heading->column_count; i++) {
        add_key(heading->column_keys[i], out);
    }
}

static void add_row(const struct table_heading *heading, const struct value *row, const struct value *after,
                    struct buffer *out)
{
    for (size_t i = 0; row != NULL && i < heading->column_count; i++) {
        size_t column = heading->columns[i];
        if (after != NULL && value_compare(&row[column], &after[column]) == 0) {
            buffer_add_byte(out, SAME_AS_AFTER);
        } else {
            row_encode(&row[column], 1, out);
        }
    }
}

void message_body_add(struct body_writer *body, const struct change *change)
{
    const struct table_heading *heading = &body->headings[change->source_table];
    const struct transaction *transaction = change->transaction;
    struct buffer *out = &body->bytes;
    body->entries =
        body->entries != NULL ? body->entries : memory_zeroed(body->source_table_count * sizeof *body->entries);
    if (out->length == 0 || sequence_before(body->transaction, transaction->sequence)) {
        body->transaction = transaction->sequence;
        buffer_add_byte(out, RECORD_BEGIN);
        sequence_encode(transaction->sequence, out);
        buffer_add_varint(out, transaction->id);
        buffer_add_varint(out, (uint64_t)transaction->commit_time);
    }
    if (body->entries[change->source_table] == 0) {
        body->entries[change->source_table] = ++body->entry_count;
        add_heading(heading, out);
    }
    buffer_add_byte(out, (int)change->operation);
    buffer_add_varint(out, body->entries[change->source_table]);
    buffer_add_byte(out, (change->after != NULL ? HAS_AFTER : 0) | (change->before != NULL ? HAS_BEFORE : 0));
    add_row(heading, change->after, NULL, out);
    add_row(heading, change->before, change->after, out);
}

void message_body_clear(struct body_writer *body)
{
    buffer_clear(&body->bytes);
    if (body->entry_count > 0) {
        memset(body->entries, 0, body->source_table_count * sizeof *body->entries);
    }
    body->entry_count = 0;
}

void message_body_writer_free(struct body_writer *body)
{
    buffer_free(&body->bytes);
    free(body->entries);
}

struct entry {
    size_t source_table; /* or NO_INDEX */
    size_t column_count;
    size_t *places;        /* for each column: its index in the reader's table, or NO_INDEX */
    bool has_unknown_name; /* a column was renamed or dropped, and its name cannot tell which */
};

struct decoder {
    const struct body_reader *reader;
    struct cursor in;
    struct batch *batch;
    struct arena arena;
    struct entry *entries;
    size_t entry_count;
    struct transaction transaction;
};

static void read_heading(struct decoder *decoder)
{
    const struct body_reader *reader = decoder->reader;
    uint64_t name = cursor_u64(&decoder->in);
    struct entry entry = {NO_INDEX, cursor_varint(&decoder->in), NULL, false};
    if (entry.column_count > decoder->in.remaining / sizeof name) {
        cursor_spoil(&decoder->in);
        return;
    }
    for (size_t i = 0; i < reader->source_table_count; i++) {
        entry.source_table = key_matches(reader->headings[i].table, name) ? i : entry.source_table;
    }
    const struct table_heading *own =
        entry.source_table != NO_INDEX ? &reader->headings[entry.source_table] : &(struct table_heading){0};
    entry.places = ARENA_NEW(&decoder->arena, size_t, entry.column_count);
    for (size_t i = 0; i < entry.column_count; i++) {
        uint64_t column = cursor_u64(&decoder->in);
        entry.places[i] = i < own->column_count && key_matches(own->column_keys[i], column) ? i : NO_INDEX;
        for (size_t j = 0; entry.places[i] == NO_INDEX && j < own->column_count; j++) {
            entry.places[i] = key_matches(own->column_keys[j], column) ? j : NO_INDEX;
        }
        entry.has_unknown_name |= entry.places[i] == NO_INDEX && column > INT32_MAX && own->table.number != 0;
    }
    *ARENA_PUSH(&decoder->arena, decoder->entries, decoder->entry_count) = entry;
}

static struct value in_readers_encoding(struct decoder *decoder, const struct source_table *source_table, size_t column,
                                        struct value value)
{
    value_converter *convert = source_table->encoding == ENCODING_MODEL ? decoder->reader->to_model : NULL;
    return convert != NULL && value.tag == VALUE_TEXT
               ? convert(&source_table->table->columns[column], value.bytes, value.length, &decoder->batch->arena)
               : value;
}

/* Columns that the message lacks were added later. A cascade or a range has only the values that it uses. */
static struct value *new_row(struct decoder *decoder, const struct entry *entry, enum operation operation)
{
    const struct source_table *source_table = &decoder->reader->source_tables[entry->source_table];
    const struct table *table = source_table->table;
    struct value *row = ARENA_NEW(&decoder->batch->arena, struct value, table->column_count);
    for (size_t i = 0; operation != CHANGE_CASCADE && !operation_has_range(operation) && i < table->column_count; i++) {
        const struct value *initial = &table->columns[i].initial;
        row[i] = value_has_data(initial) ? in_readers_encoding(decoder, source_table, i, *initial) : NULL_VALUE;
    }
    return row;
}

/* Skips the values if `row` is NULL. Returns whether a column that is gone had a value. */
static bool read_row(struct decoder *decoder, const struct entry *entry, struct value *row, const struct value *after)
{
    struct cursor *in = &decoder->in;
    bool has_lost_value = false;
    for (size_t i = 0; i < entry->column_count && !in->overrun; i++) {
        size_t place = row != NULL ? entry->places[i] : NO_INDEX;
        struct value value = NULL_VALUE;
        if (in->remaining > 0 && *in->at == SAME_AS_AFTER) {
            cursor_u8(in);
            value = place != NO_INDEX && after != NULL ? after[place] : value;
        } else {
            row_decode(in, &value, 1);
            value =
                place != NO_INDEX
                    ? in_readers_encoding(decoder, &decoder->reader->source_tables[entry->source_table], place, value)
                    : value;
        }
        if (place != NO_INDEX) {
            row[place] = value;
        }
        has_lost_value |=
            value_has_data(&value) &&
            (place == NO_INDEX ||
             column_is_dropped(&decoder->reader->source_tables[entry->source_table].table->columns[place]));
    }
    return has_lost_value;
}

static bool read_change(struct decoder *decoder, int operation, struct sequence after)
{
    uint64_t number = cursor_varint(&decoder->in);
    int parts = cursor_u8(&decoder->in);
    struct sequence sequence = decoder->transaction.sequence;
    if (number == 0 || number > decoder->entry_count || sequence_is_zero(sequence) || operation == CHANGE_GAP ||
        operation == CHANGE_TOUCHED || !operation_has_its_rows(operation, parts & HAS_BEFORE, parts & HAS_AFTER)) {
        return false;
    }
    const struct entry *entry = &decoder->entries[number - 1];
    const struct source_table *source_table =
        entry->source_table != NO_INDEX ? &decoder->reader->source_tables[entry->source_table] : NULL;
    struct change *change = &(struct change){0};
    bool is_wanted = source_table != NULL && sequence_before(sequence_later(after, source_table->since), sequence);
    if (is_wanted) {
        change =
            batch_add(decoder->batch, &decoder->transaction, (uint32_t)entry->source_table, (enum operation)operation);
        change->after = parts & HAS_AFTER ? new_row(decoder, entry, change->operation) : NULL;
        change->before = parts & HAS_BEFORE ? new_row(decoder, entry, change->operation) : NULL;
    }
    if (parts & HAS_AFTER) {
        read_row(decoder, entry, change->after, NULL);
    }
    /* Without one of its columns, a cascade would match too many rows. */
    bool has_lost_value = (parts & HAS_BEFORE) && read_row(decoder, entry, change->before, change->after);
    bool lacks_column = entry->has_unknown_name || (has_lost_value && operation == CHANGE_CASCADE);
    if (is_wanted && (lacks_column || (source_table_needs_whole_row(source_table, sequence) &&
                                       change_is_partial(change, source_table->table)))) {
        decoder->batch->count--;
        batch_add_gap(decoder->batch, &decoder->transaction, (uint32_t)entry->source_table,
                      lacks_column ? "a queued change depends on a column that is gone" : GAP_OF_PARTIAL_CHANGE);
    }
    return true;
}

bool message_body_read(const struct body_reader *reader, struct cursor in, struct sequence after, struct batch *batch)
{
    struct decoder decoder = {.reader = reader, .in = in, .batch = batch};
    bool ok = true;
    while (ok && decoder.in.remaining > 0) {
        int kind = cursor_u8(&decoder.in);
        if (kind == RECORD_HEADING) {
            read_heading(&decoder);
        } else if (kind == RECORD_BEGIN) {
            decoder.transaction.sequence = sequence_decode(&decoder.in);
            decoder.transaction.id = cursor_varint(&decoder.in);
            decoder.transaction.commit_time = (int64_t)cursor_varint(&decoder.in);
        } else {
            ok = read_change(&decoder, kind, after);
        }
    }
    arena_free(&decoder.arena);
    return ok && !decoder.in.overrun;
}
