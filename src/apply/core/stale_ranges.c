#include "apply/core/stale_ranges.h"

#include "apply/core/reload.h"
#include "base/log.h"
#include "compare/partition_filter.h"

enum {
    MOST_RANGES = 200 /* SQLite limits the depth of an expression to 1000 */
};

/*
 * The stored text has this for each range: its column's number and its bounds in hexadecimal, and a space. The ranges
 * without bounds share one entry, which has the number 0 and the place of the first in the log.
 */
enum entry_field {
    ENTRY_COLUMN,
    ENTRY_FROM,
    ENTRY_UNTIL,
    ENTRY_WIDTH
};

static const char *stored_ranges(const struct context *context, size_t member)
{
    const char *stored = checkpoint_table(&context->checkpoint, member)->stale_ranges;
    return stored != NULL ? stored : "";
}

/* Moves *text past the entry. Returns false at the end. */
static bool next_entry(const char **text, struct arena *arena, struct value entry[ENTRY_WIDTH])
{
    size_t length = strcspn(*text, " ");
    const struct value bytes = value_from_hex(*text, length, arena);
    struct cursor in = cursor_over(bytes.bytes, bytes.length);
    row_decode(&in, entry, ENTRY_WIDTH);
    entry[ENTRY_COLUMN] = in.overrun ? value_integer(-1) : entry[ENTRY_COLUMN];
    *text += length + strspn(*text + length, " ");
    return length > 0;
}

/* The earlier of `at` and the first stored gap without bounds. */
static struct sequence first_unbounded(struct context *context, size_t member, struct sequence at)
{
    struct value entry[ENTRY_WIDTH];
    for (const char *text = stored_ranges(context, member); next_entry(&text, &context->arena, entry);) {
        if (entry[ENTRY_COLUMN].integer == 0 && (uint64_t)entry[ENTRY_FROM].integer < at.low) {
            at.low = (uint64_t)entry[ENTRY_FROM].integer;
        }
    }
    return at;
}

static const char *encode(struct context *context, size_t member, struct stale_range range, struct sequence at)
{
    struct value entry[] = {value_integer(0), value_integer((int64_t)first_unbounded(context, member, at).low),
                            NULL_VALUE};
    SCOPED(buffer_free) struct buffer bytes = {0};
    struct buffer text = {0};
    if (range.column != NULL) {
        entry[ENTRY_COLUMN] = value_integer(range.column->number);
        entry[ENTRY_FROM] = range.bounds.from;
        entry[ENTRY_UNTIL] = range.bounds.until;
    }
    row_encode(entry, ENTRY_WIDTH, &bytes);
    buffer_add_hex(&text, bytes.bytes, bytes.length);
    buffer_add_byte(&text, ' ');
    return buffer_finish(&text, &context->arena);
}

static bool lists(const char *stored, const char *entry)
{
    for (; *stored != '\0' && !text_starts_with(stored, entry); stored += strspn(stored, " ")) {
        stored += strcspn(stored, " ");
    }
    return *stored != '\0';
}

bool stale_ranges_cover(struct context *context, size_t member, struct stale_range range, struct sequence at)
{
    return lists(stored_ranges(context, member), encode(context, member, range, at)) &&
           !sequence_before(checkpoint_table(&context->checkpoint, member)->overlap_until, at);
}

bool stale_ranges_add(struct context *context, size_t member, struct stale_range range, struct sequence at,
                      struct error *err)
{
    const char *stored = stored_ranges(context, member);
    const char *entry = encode(context, member, range, at);
    size_t count = 0;
    for (const char *letter = stored; *letter != '\0'; letter++) {
        count += *letter == ' ';
    }
    if (count >= MOST_RANGES) {
        return reload_after_gap(context, member, "too many of its partitions were attached or truncated", err);
    }
    if (count == 0) {
        log_notice("set %s: a partition of table %s came, went or was rewritten, so its rows are refreshed",
                   context->set->name, context->table_map.projections[member].source->label);
    }
    struct table_event event = {EVENT_RANGE_GAP, .stale_ranges = arena_format(&context->arena, "%s%s", stored,
                                                                              lists(stored, entry) ? "" : entry)};
    event.position = checkpoint_table(&context->checkpoint, member)->sync_position;
    return context_mark_present(context, sequence_later(event.position, context->checkpoint.position.sequence),
                                &event.overlap_until, err) &&
           checkpoint_record(&context->checkpoint, member, &event, err);
}

bool stale_ranges_extend(struct context *context, size_t member, struct sequence until, struct error *err)
{
    const struct table_status *status = checkpoint_table(&context->checkpoint, member);
    const struct table_event event = {EVENT_RANGE_GAP, status->sync_position, until,
                                      .stale_ranges = status->stale_ranges};
    return checkpoint_record(&context->checkpoint, member, &event, err);
}

bool stale_ranges_are_due(const struct context *context, size_t member)
{
    const struct table_status *status = checkpoint_table(&context->checkpoint, member);
    return status->stale_ranges != NULL && table_state(status) == TABLE_STREAMING && !context_is_background(context) &&
           !table_ranges_overlap(status, context->checkpoint.position.sequence);
}

bool stale_ranges_any_due(const struct context *context)
{
    bool any = false;
    for (size_t i = 0; i < context->checkpoint.count; i++) {
        any |= stale_ranges_are_due(context, i);
    }
    return any;
}

/* The target's column for one of the source's; or NULL. */
static const struct column *find_copy(const struct context *context, size_t member, int source_column)
{
    const struct projection *projection = &context->table_map.projections[member];
    const struct mapping *mapping = &context->table_map.mappings[member];
    for (const struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count;
         column++) {
        struct value_source origin = projection->needs_transform
                                         ? projection->value_sources[column->index]
                                         : (struct value_source){FROM_AFTER_IMAGE, column->index};
        if (origin.from == FROM_AFTER_IMAGE && (int)origin.index == source_column) {
            return column->target;
        }
    }
    return NULL;
}

/* Returns false if the member does not copy a range's column. */
static bool select_bounded(struct context *context, size_t member, struct stale_rows *rows)
{
    const struct table *table = rows->at_source.table;
    SCOPED(sql_free) struct sql source = {.db = context->db.source};
    SCOPED(sql_free) struct sql target = {.db = context->db.target};
    struct value entry[ENTRY_WIDTH];
    for (const char *text = stored_ranges(context, member); next_entry(&text, &context->arena, entry);) {
        if (entry[ENTRY_COLUMN].integer == 0) {
            continue;
        }
        int place = table_find_number(table, (int)entry[ENTRY_COLUMN].integer);
        const struct column *copy = find_copy(context, member, place);
        if (copy == NULL) {
            return false;
        }
        const struct stale_range range = {&table->columns[place], {entry[ENTRY_FROM], entry[ENTRY_UNTIL]}};
        sql_add(&source, "%R", rows->range_count > 0 ? " OR " : "");
        sql_add(&target, "%R", rows->range_count > 0 ? " OR " : "");
        partition_range_add_condition(&source, range.column, &range.bounds);
        partition_range_add_condition(&target, copy, &range.bounds);
        *ARENA_PUSH(&context->arena, rows->ranges, rows->range_count) = range;
    }
    if (rows->range_count > 0) {
        rows->at_source.condition = sql_finish(&source, &context->arena);
        rows->at_target.condition = sql_finish(&target, &context->arena);
    }
    return true;
}

/* A CCD table can only record added rows, and needs a key to recognize those that it already has. */
static bool can_use_subset(const struct context *context, size_t member, const struct partition_subset *subset)
{
    const struct projection *projection = &context->table_map.projections[member];
    return projection->member->type->is_ccd
               ? !subset->lost_rows && table_is_keyed(projection->source) && !projection_has_sql(projection)
               : partition_filter_suits(&context->table_map.mappings[member], subset);
}

bool stale_ranges_select(struct context *context, size_t member, struct stale_rows *rows, struct error *err)
{
    struct db *source = context->db.source;
    const struct table *table = context->table_map.projections[member].source;
    const struct stale_rows all = {.at_source.table = table, .at_target.table = table};
    const struct partition_subset *subset = NULL;
    struct sequence since = first_unbounded(context, member, LAST_SEQUENCE);
    *rows = all;
    if (!select_bounded(context, member, rows)) {
        *rows = all;
        return true;
    }
    if (since.low == LAST_SEQUENCE.low) {
        return true;
    }
    if (!source->driver->source->find_stale_partitions(source, set_log_name(context->set, &context->arena), table,
                                                       since, rows->at_source.condition, &context->arena, &subset,
                                                       err)) {
        return false;
    }
    if (subset != NULL && can_use_subset(context, member, subset)) {
        rows->at_source = rows->at_target = (struct key_range){table, .partitions = subset};
    } else {
        *rows = all;
    }
    return true;
}
