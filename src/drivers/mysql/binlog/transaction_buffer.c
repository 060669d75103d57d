#include "drivers/mysql/binlog/transaction_buffer.h"

#include <strings.h>

#include "drivers/mysql/binlog/packed.h"
#include "drivers/mysql/binlog/statement/statement.h"
#include "drivers/mysql/binlog/statement/statement_effect.h"
#include "drivers/mysql/tokens.h"
#include "drivers/mysql/wire.h"

void transaction_buffer_init(struct transaction_buffer *buffer, struct binlog_filter *filter, struct db *db)
{
    *buffer = (struct transaction_buffer){
        .filter = filter, .db = db, .reach = {db, filter->database, filter->name_case}, .records = EMPTY_SPOOL};
}

void transaction_buffer_reset(struct transaction_buffer *buffer)
{
    arena_free(&buffer->group.arena);
    buffer->group = (struct event_group){0};
    buffer->mapped.length = 0;
    spool_truncate(&buffer->records, 0);
}

static void forget_prepared(struct transaction_buffer *buffer, struct prepared_xa *prepared)
{
    free(prepared->id);
    spool_free(&prepared->records);
    *prepared = buffer->prepared[--buffer->prepared_count];
}

void transaction_buffer_free(struct transaction_buffer *buffer)
{
    transaction_buffer_reset(buffer);
    while (buffer->prepared_count > 0) {
        forget_prepared(buffer, buffer->prepared);
    }
    free(buffer->prepared);
    spool_free(&buffer->records);
    buffer_free(&buffer->mapped);
}

uint64_t transaction_buffer_oldest_prepared(const struct transaction_buffer *buffer)
{
    uint64_t oldest = 0;
    for (size_t i = 0; i < buffer->prepared_count; i++) {
        oldest = oldest == 0 || buffer->prepared[i].start < oldest ? buffer->prepared[i].start : oldest;
    }
    return oldest;
}

static bool fail_to_decode(int type, struct error *err)
{
    error_set(err, ERROR_STOP, "the binary log holds an event of type %d that this program cannot decode", type);
    return error_hint(err, "reload the set with `spillway set alter CONTROL SET --refresh`, and report this");
}

static bool take_table_map(struct transaction_buffer *buffer, struct cursor *in, struct error *err)
{
    struct mapped_table mapped = {.id = wire_little(in, 6)};
    cursor_bytes(in, 3); /* flags, and the name's length */
    const char *database = cursor_text(in);
    cursor_u8(in);
    const char *name = cursor_text(in);
    bool is_own = table_name_is_ours(name);
    buffer->group.has_user_writes |= !is_own;
    if (in->overrun || !binlog_filter_is_our_database(buffer->filter, database)) {
        return true;
    }
    mapped.table = binlog_filter_find_at(buffer->filter, name, buffer->event_start);
    mapped.is_origin_table = text_equal(name, ORIGIN_TABLE);
    if (mapped.table != NULL || mapped.is_origin_table ||
        (is_own && text_equal(strstr(name, MARK_TABLE), MARK_TABLE))) {
        buffer_add(&buffer->mapped, &mapped, sizeof mapped);
    }
    return mapped.table == NULL ||
           spooled_record_add(&buffer->records, buffer->filter, mapped.table,
                              (struct spooled_record){.kind = RECORD_MAP, .place = buffer->event_start}, *in, err);
}

/* The set's id is the first column, and has a length of two bytes. */
static void take_origin(struct transaction_buffer *buffer, bool is_compressed, struct cursor in)
{
    size_t bitmap = (wire_packed(&in) + 7) / 8;
    cursor_bytes(&in, 2 * bitmap); /* the columns that the old and the new rows have */
    if (is_compressed) {
        packed_inflate(&in, &buffer->group.arena);
    }
    cursor_bytes(&in, bitmap); /* NULLs */
    struct cursor id = wire_part(&in, wire_little(&in, 2));
    buffer->group.origin = id.overrun ? 0 : origin_of_set(id.at, id.remaining);
}

/* A row event's type is `first` for inserts, `first` + 1 for updates, and `first` + 2 for deletes. */
static bool take_rows(struct transaction_buffer *buffer, int type, int first, struct cursor *in, struct error *err)
{
    enum {
        ENDS_STATEMENT = 1,
        CHECKS_OFF = 2
    };
    uint64_t id = wire_little(in, 6);
    uint64_t flags = wire_little(in, 2);
    if (first != EVENT_WRITE_ROWS_1 && first != EVENT_WRITE_COMPRESSED_ROWS_1) {
        cursor_bytes(in, wire_little(in, 2) - 2);
    }
    struct cursor list = cursor_over(buffer->mapped.bytes, buffer->mapped.length);
    struct mapped_table mapped = {0};
    bool found = false;
    while (!found && list.remaining > 0) {
        cursor_copy(&list, &mapped, sizeof mapped);
        found = mapped.id == id;
    }
    buffer->mapped.length = (flags & ENDS_STATEMENT) != 0 ? 0 : buffer->mapped.length;
    if (!found || in->overrun) {
        return true;
    }
    if (mapped.is_origin_table) {
        if (type == first + 1) {
            take_origin(buffer, first >= EVENT_WRITE_COMPRESSED_ROWS_1, *in);
        }
        return true;
    }
    if (mapped.table == NULL) {
        uint64_t nonce = htole64(buffer->nonce);
        buffer->group.has_mark = true;
        buffer->group.has_nonce |= nonce != 0 && memmem(in->at, in->remaining, &nonce, sizeof nonce) != NULL;
        return true;
    }
    if (type == EVENT_PARTIAL_UPDATE) {
        return spooled_record_add_gap(
                   &buffer->records, buffer->filter, mapped.table,
                   "a JSON value was logged in part, since binlog_row_value_options was PARTIAL_JSON", err) &&
               spooled_record_add_notice(&buffer->records, buffer->filter, mapped.table, RECORD_DESCENDANT_GAPS, err);
    }
    struct spooled_record record = {.kind = (uint8_t)(RECORD_INSERTS + type - first),
                                    .compressed = first >= EVENT_WRITE_COMPRESSED_ROWS_1,
                                    .checks_off = (flags & CHECKS_OFF) != 0};
    return spooled_record_add(&buffer->records, buffer->filter, mapped.table, record, *in, err);
}

static bool end(struct transaction_buffer *buffer, struct error *err)
{
    const char *cause = buffer->group.gap_cause != NULL
                            ? buffer->group.gap_cause
                            : "a statement that may have changed the table was logged without its rows";
    buffer->group.has_ended = true;
    for (size_t i = 0; buffer->group.has_unknown_effect && i < buffer->filter->count; i++) {
        if (!spooled_record_add_gap(&buffer->records, buffer->filter, &buffer->filter->tables[i], cause, err)) {
            return false;
        }
    }
    return true;
}

bool transaction_buffer_add_gaps(struct transaction_buffer *buffer, const char *cause, struct error *err)
{
    buffer->group.gap_cause = cause;
    buffer->group.has_unknown_effect = buffer->group.has_user_writes = true;
    return buffer->group.is_transaction || end(buffer, err);
}

struct buffer transaction_buffer_xa_id(struct cursor *data, uint64_t global_length, uint64_t branch_length,
                                       int32_t format)
{
    struct buffer id = {0};
    uint64_t lengths[] = {global_length, branch_length};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        struct cursor part = wire_part(data, lengths[i]);
        buffer_add_text(&id, "X'");
        buffer_add_hex(&id, part.at, part.remaining);
        buffer_add_text(&id, "',");
    }
    buffer_add_format(&id, "%d", format);
    return id;
}

static bool take_prepare(struct transaction_buffer *buffer, struct cursor *in, struct error *err)
{
    bool commits = cursor_u8(in) != 0;
    int32_t format = (int32_t)wire_little(in, 4);
    uint64_t global_length = wire_little(in, 4);
    uint64_t branch_length = wire_little(in, 4);
    if (commits) {
        return end(buffer, err);
    }
    struct buffer id = transaction_buffer_xa_id(in, global_length, branch_length, format);
    buffer->prepared = memory_resize(buffer->prepared, (buffer->prepared_count + 1) * sizeof *buffer->prepared);
    buffer->prepared[buffer->prepared_count++] = (struct prepared_xa){
        (char *)buffer_text(&id), buffer->group.start, buffer->records, buffer->group.has_unknown_effect};
    buffer->records = EMPTY_SPOOL;
    buffer->group.has_ended = true;
    return true;
}

/* The rows of an XA transaction that was prepared before reading began are unknown. */
static bool take_outcome(struct transaction_buffer *buffer, const struct statement *statement, struct error *err)
{
    bool commits = statement->kind == STATEMENT_XA_COMMIT;
    buffer->group.has_unknown_effect = commits;
    buffer->group.gap_cause = "an XA transaction was committed whose rows are not in the binary log that was read";
    buffer->group.committed_xa = commits ? arena_text(&buffer->group.arena, statement->argument) : NULL;
    for (size_t i = buffer->prepared_count; i-- > 0;) {
        struct prepared_xa *prepared = &buffer->prepared[i];
        if (strcasecmp(prepared->id, statement->argument) == 0) {
            struct spool unused = buffer->records;
            buffer->records = commits ? prepared->records : unused;
            prepared->records = commits ? unused : prepared->records;
            buffer->group.has_unknown_effect = prepared->has_unknown_effect;
            forget_prepared(buffer, prepared);
            break;
        }
    }
    return end(buffer, err);
}

static bool is_ascii(const char *text)
{
    while (*text > 0 && *text < 0x7f) {
        text++;
    }
    return *text == '\0';
}

/* The server ignores accents in savepoint names, so with names that are not ASCII the match is uncertain. */
static void roll_back_to(struct transaction_buffer *buffer, const char *name)
{
    struct event_group *group = &buffer->group;
    bool is_sure = is_ascii(name);
    size_t count = group->savepoint_count;
    while (count > 0 && strcasecmp(group->savepoints[count - 1].name, name) != 0) {
        is_sure &= is_ascii(group->savepoints[--count].name);
    }
    group->has_unknown_effect |=
        (count == 0 || (!is_sure && count < group->savepoint_count)) && spool_length(&buffer->records) > 0;
    if (count > 0) {
        spool_truncate(&buffer->records, group->savepoints[count - 1].length);
    }
}

static bool take_effect(struct transaction_buffer *buffer, const struct query_event *query, struct arena *arena,
                        struct error *err)
{
    struct statement_effect effect = {buffer->filter,
                                      buffer->db,
                                      &buffer->reach,
                                      &buffer->records,
                                      buffer->group.start,
                                      buffer->event_start,
                                      buffer->group.uses_temporary,
                                      .has_unknown_effect = false};
    bool ok = statement_effect_record(&effect, query, arena, err);
    buffer->group.has_unknown_effect |= effect.has_unknown_effect;
    return ok;
}

/* The server itself writes the statements that control a transaction, always in UTF-8. */
static bool take_statement(struct transaction_buffer *buffer, const struct query_event *query, struct arena *arena,
                           struct error *err)
{
    struct event_group *group = &buffer->group;
    /* MySQL starts every transaction with a BEGIN, which is not worth normalizing. */
    struct cursor text =
        token_comes(&query->text, "BEGIN") ? query->text : query_event_normalize(query, true, arena).text;
    struct statement statement = statement_read(text, arena);
    switch (statement.kind) {
    case STATEMENT_BEGIN:
        group->is_transaction = true;
        return true;
    case STATEMENT_ROLLBACK:
        spool_truncate(&buffer->records, 0);
        return end(buffer, err);
    case STATEMENT_COMMIT:
        return end(buffer, err);
    case STATEMENT_SAVEPOINT:
        *ARENA_PUSH(&group->arena, group->savepoints, group->savepoint_count) =
            (struct savepoint){arena_text(&group->arena, statement.argument), spool_length(&buffer->records)};
        return true;
    case STATEMENT_ROLLBACK_TO:
        roll_back_to(buffer, statement.argument);
        return true;
    case STATEMENT_XA_COMMIT:
    case STATEMENT_XA_ROLLBACK:
        group->has_user_writes = true;
        return take_outcome(buffer, &statement, err);
    default:
        group->has_user_writes = true;
        return (group->is_tentative || take_effect(buffer, query, arena, err)) &&
               (group->is_transaction || end(buffer, err));
    }
}

static bool take_query(struct transaction_buffer *buffer, int type, struct cursor *in, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct query_event query = query_event_read((enum event_type)type, in, &arena);
    return in->overrun || take_statement(buffer, &query, &arena, err);
}

/* Under binlog_alter_two_phase, MariaDB logs an ALTER TABLE when it starts, and again with its outcome. */
static void take_domain_flags(struct event_group *group, struct cursor *in)
{
    enum {
        STANDS_ALONE = 1,
        HAS_COMMIT_ID = 2,
        HAS_XA_ID = 64 | 128,
        STARTS_ALTER = 2,
        ROLLS_BACK_ALTER = 8
    };
    unsigned flags = cursor_u8(in);
    struct cursor rest = *in;
    cursor_bytes(&rest, (flags & HAS_COMMIT_ID) != 0 ? sizeof(uint64_t) : 0);
    group->is_transaction = (flags & STANDS_ALONE) == 0;
    group->is_tentative = !group->is_transaction && (flags & HAS_XA_ID) == 0 && rest.remaining > 0 &&
                          (cursor_u8(&rest) & (STARTS_ALTER | ROLLS_BACK_ALTER)) != 0;
}

static void take_gtid(struct transaction_buffer *buffer, const struct event *event, struct cursor *in)
{
    struct event_group *group = &buffer->group;
    uint64_t start = group->start;
    /* A group that never ended was cut off by a crash. */
    transaction_buffer_reset(buffer);
    *group =
        (struct event_group){.start = start, .has_gtid = event->type == EVENT_GTID || event->type == EVENT_DOMAIN_GTID};
    group->lacks_gtid = !group->has_gtid;
    if (event->type == EVENT_DOMAIN_GTID) {
        group->id = wire_little(in, 8);
        group->gtid = gtid_of_domain((uint32_t)wire_little(in, 4), event->server_id, group->id);
        take_domain_flags(group, in);
    } else if (event->type == EVENT_GTID) {
        cursor_u8(in); /* flags */
        cursor_copy(in, group->gtid.source, GTID_SOURCE_SIZE);
        group->id = group->gtid.first = group->gtid.last = wire_little(in, 8);
    }
}

static int first_of_row_events(int type)
{
    static const int firsts[] = {EVENT_WRITE_ROWS_1, EVENT_WRITE_ROWS_2, EVENT_WRITE_COMPRESSED_ROWS_1,
                                 EVENT_WRITE_COMPRESSED_ROWS_2};
    for (size_t i = 0; i < COUNT_OF(firsts); i++) {
        if (type >= firsts[i] && type <= firsts[i] + 2) {
            return firsts[i];
        }
    }
    return type == EVENT_PARTIAL_UPDATE ? EVENT_WRITE_ROWS_2 : 0;
}

static bool take_event(void *taker, const struct event *event, struct error *err)
{
    struct transaction_buffer *buffer = taker;
    struct cursor in = event->body;
    bool ok = true;
    switch (event->type) {
    case EVENT_GTID:
    case EVENT_ANONYMOUS_GTID:
    case EVENT_TAGGED_GTID:
    case EVENT_DOMAIN_GTID:
        take_gtid(buffer, event, &in);
        break;
    case EVENT_QUERY:
    case EVENT_COMPRESSED_QUERY:
    case EVENT_EXECUTE_LOAD:
        buffer->group.uses_temporary = (event->flags & EVENT_USES_TEMPORARY) != 0;
        ok = take_query(buffer, event->type, &in, err);
        break;
    case EVENT_TABLE_MAP:
        ok = take_table_map(buffer, &in, err);
        break;
    case EVENT_XID:
        buffer->group.id = wire_little(&in, 8);
        ok = end(buffer, err);
        break;
    case EVENT_XA_PREPARE:
        ok = take_prepare(buffer, &in, err);
        break;
    case EVENT_PAYLOAD:
        ok = event_unpack_payload(in, take_event, buffer, &in.overrun, err);
        break;
    case EVENT_INCIDENT:
        ok = transaction_buffer_add_gaps(buffer, "the server reported an incident: it failed to log some changes", err);
        break;
    case EVENT_INTEGER_VARIABLE:
    case EVENT_RANDOM_SEED:
    case EVENT_USER_VARIABLE:
    case EVENT_BEGIN_LOAD:
    case EVENT_APPEND_BLOCK:
    case EVENT_DELETE_FILE:
    case EVENT_ROWS_QUERY:
    case EVENT_ANNOTATION:
    case EVENT_TRANSACTION_CONTEXT:
    case EVENT_VIEW_CHANGE:
        break;
    default:
        ok = first_of_row_events(event->type) == 0 ||
             take_rows(buffer, event->type, first_of_row_events(event->type), &in, err);
        in.overrun |= first_of_row_events(event->type) == 0 && (event->flags & EVENT_IS_IGNORABLE) == 0;
    }
    return ok && (!in.overrun || fail_to_decode(event->type, err));
}

bool transaction_buffer_take(struct transaction_buffer *buffer, const struct event *event, uint64_t start,
                             struct error *err)
{
    bool opens = event->type == EVENT_GTID || event->type == EVENT_ANONYMOUS_GTID || event->type == EVENT_TAGGED_GTID ||
                 event->type == EVENT_DOMAIN_GTID;
    buffer->group.start = opens ? start : buffer->group.start;
    buffer->event_start = start;
    return take_event(buffer, event, err);
}
