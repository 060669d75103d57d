#include "apply/core/stale_ranges.h"

#include "apply/core/reload.h"
#include "base/log.h"

enum {
    MOST_RANGES = 200 /* SQLite limits the depth of an expression to 1000 */
};

/* The stored text has this for each range: its column's number and its bounds in hexadecimal, and a space. */
static const char *encode(const struct mapped_column *column, const struct partition_range *range, struct arena *arena)
{
    const struct value row[] = {value_integer(column->source->number), range->from, range->until};
    SCOPED(buffer_free) struct buffer bytes = {0};
    struct buffer text = {0};
    row_encode(row, COUNT_OF(row), &bytes);
    buffer_add_hex(&text, bytes.bytes, bytes.length);
    buffer_add_byte(&text, ' ');
    return buffer_finish(&text, arena);
}

static const char *stored_ranges(const struct context *context, size_t member)
{
    const char *stored = checkpoint_table(&context->checkpoint, member)->stale_ranges;
    return stored != NULL ? stored : "";
}

static bool lists(const char *stored, const char *entry)
{
    for (; *stored != '\0' && !text_starts_with(stored, entry); stored += strspn(stored, " ")) {
        stored += strcspn(stored, " ");
    }
    return *stored != '\0';
}

bool stale_ranges_cover(struct context *context, size_t member, const struct mapped_column *column,
                        const struct partition_range *range, struct sequence at)
{
    return lists(stored_ranges(context, member), encode(column, range, &context->arena)) &&
           !sequence_before(checkpoint_table(&context->checkpoint, member)->overlap_until, at);
}

bool stale_ranges_add(struct context *context, size_t member, const struct mapped_column *column,
                      const struct partition_range *range, struct error *err)
{
    const char *stored = stored_ranges(context, member);
    const char *entry = encode(column, range, &context->arena);
    size_t count = 0;
    for (const char *at = stored; *at != '\0'; at++) {
        count += *at == ' ';
    }
    if (count >= MOST_RANGES) {
        return reload_after_gap(context, member, "too many of its partitions were attached or truncated", err);
    }
    if (count == 0) {
        log_notice("set %s: a partition of table %s was attached, truncated or rewritten, so its rows are refreshed",
                   context->set->name, context->table_map.projections[member].source->label);
    }
    struct table_event event = {EVENT_RANGE_GAP, .stale_ranges = arena_format(&context->arena, "%s%s", stored,
                                                                              lists(stored, entry) ? "" : entry)};
    event.position = checkpoint_table(&context->checkpoint, member)->sync_position;
    return context_mark_present(context, sequence_later(event.position, context->checkpoint.position.sequence),
                                &event.overlap_until, err) &&
           checkpoint_record(&context->checkpoint, member, &event, err);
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

static const struct mapped_column *find_column(const struct mapping *mapping, int64_t number)
{
    for (size_t i = 0; i < mapping->column_count; i++) {
        if (mapping->columns[i].source->number == number) {
            return &mapping->columns[i];
        }
    }
    return NULL;
}

struct stale_rows stale_ranges_select(struct context *context, size_t member)
{
    struct sql source = {.db = context->db.source};
    struct sql target = {.db = context->db.target};
    const struct mapped_column *column = NULL;
    for (const char *entry = stored_ranges(context, member); *entry != '\0'; entry += strspn(entry, " ")) {
        size_t length = strcspn(entry, " ");
        const struct value bytes = value_from_hex(entry, length, &context->arena);
        struct cursor in = cursor_over(bytes.bytes, bytes.length);
        struct value row[3];
        row_decode(&in, row, COUNT_OF(row));
        const char *joint = column != NULL ? " OR " : "";
        column = in.overrun ? NULL : find_column(&context->table_map.mappings[member], row[0].integer);
        if (column == NULL) {
            break;
        }
        sql_add(&source, "%R", joint);
        sql_add(&target, "%R", joint);
        partition_range_add_condition(&source, column->source, &(struct partition_range){row[1], row[2]});
        partition_range_add_condition(&target, column->target, &(struct partition_range){row[1], row[2]});
        entry += length;
    }
    const struct stale_rows rows = {sql_finish(&source, &context->arena), sql_finish(&target, &context->arena)};
    return column != NULL ? rows : (struct stale_rows){0};
}
