/* Selects CD rows, and orders them by intent sequence. */
#include "capture/staging/cd_rows.h"

#include "db/script.h"

struct slot {
    struct transaction transaction;
    struct value *before;
    struct value *after;
    struct slot *next; /* the same change, as another source table sees it */
    uint32_t source_table;
    int operation; /* 0 while the slot is empty */
};

/* The reading of one source table's rows. */
struct cd_scan {
    struct row_sink sink;
    struct cd_rows *cd_rows;
    const struct cd_query *query;
    int64_t expected_rows;
    int64_t rows;
};

static const char *make_select(const struct db *capture, const struct filter_sql *filter,
                               const struct filter_input *input, bool filters, bool timed, struct arena *arena)
{
    const char *time =
        timed ? sql_format(capture, arena, "CAST(ibmsnap_logmarker AS %R)", db_cast_type(capture, KIND_TEXT)) : "NULL";
    const char *condition = filter_sql_condition(capture, filter, input, arena);
    const char *where =
        input->before ? sql_format(capture, arena, "ibmsnap_operation = 'U' AND %R AND ", filters ? condition : "1 = 1")
        : filters     ? sql_format(capture, arena, "(%R OR ibmsnap_operation NOT IN ('I', 'U', 'D')) AND ", condition)
                      : "";
    return sql_format(
        capture, arena, "SELECT ibmsnap_commitseq, ibmsnap_intentseq, ibmsnap_operation, %R, %R %R WHERE %R", time,
        filter_sql_select_list(capture, filter, input, arena), filter_sql_from(capture, filter, input, arena), where);
}

/* To delete a row that has left the predicate, its key is enough. */
static struct filter_sql only_key(const struct filter_sql *filter, struct arena *arena)
{
    struct filter_sql narrow = *filter;
    narrow.wanted = ARENA_NEW(arena, bool, filter->source->column_count);
    for (size_t i = 0; i < filter->source->key_count; i++) {
        narrow.wanted[filter->source->key[i]] = true;
    }
    return narrow;
}

struct cd_query cd_query_make(const struct db *capture, const struct cd_layout *layout,
                              const struct source_table *source_table, uint32_t source_table_number, bool timed,
                              struct arena *arena)
{
    const struct table *rows = source_table->table;
    const struct filter_sql *filter =
        source_table->filter != NULL ? source_table->filter : &(struct filter_sql){.source = rows};
    struct filter_input input = {&layout->table, layout, .has_changes = true, .old_key = table_is_keyed(rows)};
    struct cd_query query = {.source_table = source_table,
                             .source_table_number = source_table_number,
                             .cd_table = &layout->table,
                             .filters = filter->predicate != NULL || filter->change_predicate != NULL,
                             .moves_rows = filter_sql_moves_rows(capture, filter)};
    for (size_t i = 0; i < CD_FIRST_COLUMN; i++) {
        *ARENA_PUSH(arena, query.columns, query.column_count) = layout->table.columns[i];
    }
    query.columns[CD_LOGMARKER].kind = KIND_TEXT;
    for (size_t i = 0; i < rows->column_count + (input.old_key ? rows->key_count : 0); i++) {
        *ARENA_PUSH(arena, query.columns, query.column_count) =
            rows->columns[i < rows->column_count ? i : rows->key[i - rows->column_count]];
    }
    query.after = make_select(capture, filter, &input, query.filters, timed, arena);
    if (input.old_key && (source_table->needs_before || query.moves_rows)) {
        struct filter_sql earlier = source_table->needs_before ? *filter : only_key(filter, arena);
        input.before = true;
        input.old_key = false;
        query.before = make_select(capture, &earlier, &input, query.moves_rows, timed, arena);
    }
    return query;
}

/* NULL unless the update changed the key. */
static struct value *old_key(const struct table *table, const struct value *after, const struct value *images,
                             struct arena *arena)
{
    bool changed = false;
    for (size_t i = 0; i < table->key_count; i++) {
        changed |= value_compare(&images[i], &after[table->key[i]]) != 0;
    }
    if (!changed) {
        return NULL;
    }
    struct value *before = ARENA_NEW(arena, struct value, table->column_count);
    const struct value *copies = row_copy(images, table->key_count, arena);
    for (size_t i = 0; i < table->key_count; i++) {
        before[table->key[i]] = copies[i];
    }
    return before;
}

static struct value *keep_row(const struct row_sink *sink, const struct value *row, size_t width)
{
    return sink->kept ? memcpy(arena_take(sink->keeper, width * sizeof *row), row, width * sizeof *row)
                      : row_copy(row, width, sink->keeper);
}

/* The source table's slot for the row, which may be empty. NULL if the row is out of range. */
static struct slot *find_slot(const struct cd_scan *scan, const struct value *row)
{
    struct cd_rows *cd_rows = scan->cd_rows;
    int64_t intent = row[CD_INTENTSEQ].integer;
    if (intent < cd_rows->first || intent > cd_rows->last) {
        return NULL;
    }
    struct slot *slot = &cd_rows->slots[intent - cd_rows->first];
    for (; slot->operation != 0 && slot->source_table != scan->query->source_table_number; slot = slot->next) {
        slot->next = slot->next != NULL ? slot->next : ARENA_NEW(cd_rows->scratch, struct slot, 1);
    }
    return slot;
}

static void fill_slot(const struct cd_scan *scan, struct slot *slot, const struct value *row, int operation)
{
    slot->transaction =
        (struct transaction){sequence_from_value(&row[CD_COMMITSEQ]), .commit_time = value_time(&row[CD_LOGMARKER])};
    slot->source_table = scan->query->source_table_number;
    slot->operation = operation;
}

static bool fail_as_foreign(const struct table *table, struct error *err)
{
    return error_set(err, ERROR_GAP, "the CD table of %s holds a row that Capture did not write", table->label);
}

enum {
    PENDING_UPDATE = 'u' /* an insert, unless its before image turns out to meet the predicate too */
};

/* Marks as absent the columns whose numbers follow the U of an operation. */
static void restore_absent(const struct table *table, struct cursor numbers, struct value *values)
{
    while (numbers.remaining > 0) {
        int64_t number = 0;
        for (cursor_u8(&numbers); numbers.remaining > 0 && *numbers.at != ' ' && number < INT32_MAX;) {
            number = 10 * number + (cursor_u8(&numbers) & 0xf);
        }
        for (size_t i = 0; i < table->column_count; i++) {
            values[i].tag = table->columns[i].number == number ? VALUE_ABSENT : values[i].tag;
        }
    }
}

static bool take_after(struct row_sink *sink, const struct value *row, struct error *err)
{
    struct cd_scan *scan = (struct cd_scan *)sink;
    const struct table *table = scan->query->source_table->table;
    struct slot *slot = find_slot(scan, row);
    const struct value *code = &row[CD_OPERATION];
    bool lists_absent = code->tag == VALUE_TEXT && code->length > 2 && memcmp(code->bytes, "U ", 2) == 0;
    int operation = lists_absent || (code->tag == VALUE_TEXT && code->length == 1) ? code->bytes[0] : '?';
    if (slot == NULL || strchr(table_is_keyed(table) ? "IUDTCRFSLPQ" : "IDTCRFSLPQ", operation) == NULL) {
        return fail_as_foreign(table, err);
    }
    struct value *values = operation == CHANGE_TRUNCATE || operation == CHANGE_INDIRECT_CASCADE
                               ? NULL
                               : keep_row(sink, row + CD_FIRST_COLUMN, table->column_count);
    fill_slot(scan, slot, row, operation == CHANGE_UPDATE && scan->query->moves_rows ? PENDING_UPDATE : operation);
    bool is_old = operation == CHANGE_DELETE || operation == CHANGE_CASCADE || operation == CD_CASCADE_FROM;
    *(is_old ? &slot->before : &slot->after) = values;
    if (operation == CHANGE_UPDATE) {
        slot->before = old_key(table, values, row + CD_FIRST_COLUMN + table->column_count, sink->keeper);
    }
    if (lists_absent && values != NULL) {
        restore_absent(table, cursor_over(code->bytes + 1, code->length - 1), values);
    }
    scan->rows++;
    return true;
}

static bool take_before(struct row_sink *sink, const struct value *row, struct error *err)
{
    struct cd_scan *scan = (struct cd_scan *)sink;
    const struct cd_query *query = scan->query;
    struct slot *slot = find_slot(scan, row);
    if (slot == NULL) {
        return fail_as_foreign(query->source_table->table, err);
    }
    bool has_left = slot->operation == 0 && query->moves_rows;
    if (has_left) {
        fill_slot(scan, slot, row, CHANGE_DELETE);
    }
    if (has_left || (slot->operation != 0 && query->source_table->needs_before)) {
        slot->before = keep_row(sink, row + CD_FIRST_COLUMN, query->source_table->table->column_count);
    }
    slot->operation = slot->operation == PENDING_UPDATE ? CHANGE_UPDATE : slot->operation;
    return true;
}

struct cd_rows cd_rows_start(int64_t first, int64_t last, struct batch *batch, struct arena *scratch)
{
    return (struct cd_rows){.keeper = &batch->arena,
                            .scratch = scratch,
                            .first = first,
                            .last = last,
                            .slots = ARENA_NEW(scratch, struct slot, (size_t)(last - first + 1))};
}

void cd_rows_expect(struct cd_rows *cd_rows, const struct cd_query *query, int64_t rows)
{
    *ARENA_PUSH(cd_rows->scratch, cd_rows->scans, cd_rows->scan_count) =
        (struct cd_scan){{.take = take_after, .keeper = cd_rows->keeper}, cd_rows, query, .expected_rows = rows};
}

static struct scan_request request_for(struct cd_scan *scan, const char *select, size_t column_count, const char *range)
{
    return (struct scan_request){arena_format(scan->cd_rows->scratch, "%s%s", select, range), scan->query->columns,
                                 column_count, scan->query->source_table->encoding, &scan->sink};
}

/* A member's SQL may leave rows out, which are then counted apart, and may fail, which must name the table. */
static bool read_alone(struct cd_scan *scan, struct db *capture, const char *range, struct error *err)
{
    const struct cd_query *query = scan->query;
    const struct source_table *source_table = query->source_table;
    struct scan_request request = request_for(scan, query->after, query->column_count, range);
    struct result counts = {0};
    bool ok = script_scan(capture, &request, 1, false, err) &&
              ((!query->filters && query->before == NULL) ||
               db_query(capture, scan->cd_rows->scratch, &counts, err,
                        "SELECT count(*), count(CASE WHEN ibmsnap_operation = 'U' THEN 1 END) FROM %T WHERE %R",
                        query->cd_table, range));
    scan->rows = counts.row_count > 0 ? result_integer(&counts, 0, 0) : scan->rows;
    if (ok && query->before != NULL && result_integer(&counts, 0, 1) > 0) {
        scan->sink.take = take_before;
        request = request_for(scan, query->before, CD_FIRST_COLUMN + source_table->table->column_count, range);
        ok = script_scan(capture, &request, 1, false, err);
    }
    if (!ok && source_table->filter != NULL && err->kind == ERROR_STOP) {
        error_hint(err, "if the member's predicate or an expression fails on some rows, correct it; `spillway member "
                        "list CONTROL SET` shows the members, and `member alter` changes one");
        return error_wrap(err, "reading the changes to table %s", source_table->table->label);
    }
    return ok;
}

bool cd_rows_read(struct cd_rows *cd_rows, struct db *capture, bool is_last, struct error *err)
{
    const char *range =
        sql_format(capture, cd_rows->scratch, "ibmsnap_intentseq BETWEEN %l AND %l", cd_rows->first, cd_rows->last);
    struct scan_request *plain = NULL;
    size_t plain_count = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < cd_rows->scan_count; i++) {
        struct cd_scan *scan = &cd_rows->scans[i];
        if (scan->query->source_table->filter != NULL || scan->query->before != NULL) {
            ok = read_alone(scan, capture, range, err);
        } else {
            *ARENA_PUSH(cd_rows->scratch, plain, plain_count) =
                request_for(scan, scan->query->after, scan->query->column_count, range);
        }
    }
    ok = ok && script_scan(capture, plain, plain_count, is_last, err);
    for (size_t i = 0; ok && i < cd_rows->scan_count; i++) {
        const struct cd_scan *scan = &cd_rows->scans[i];
        ok = scan->rows == scan->expected_rows ||
             error_set(err, ERROR_GAP, "the CD table of %s lacks changes that Capture had staged",
                       scan->query->source_table->table->label);
    }
    return ok;
}

void cd_rows_skip(struct cd_rows *cd_rows, int64_t first, int64_t last)
{
    first = first > cd_rows->first ? first : cd_rows->first;
    for (int64_t intent = first; intent <= last && intent <= cd_rows->last; intent++) {
        cd_rows->slots[intent - cd_rows->first] = (struct slot){0};
    }
}

/*
 * In a CD table NULL also stands for absent, but a cascade never matches NULL. False if half of the cascade is missing.
 */
static bool restore_cascade(struct slot *slot, struct slot *following, const struct table *table)
{
    while (following != NULL &&
           (following->operation != CD_CASCADE_TO || following->source_table != slot->source_table)) {
        following = following->next;
    }
    if (slot->operation == CD_CASCADE_FROM && following != NULL) {
        slot->operation = CHANGE_CASCADE;
        slot->after = following->after;
        following->operation = 0;
    }
    for (size_t i = 0; slot->operation == CHANGE_CASCADE && i < table->column_count; i++) {
        if (slot->after != NULL && value_compare(&slot->after[i], &slot->before[i]) == 0) {
            slot->after[i].tag = VALUE_ABSENT;
        }
        slot->before[i].tag = value_has_data(&slot->before[i]) ? slot->before[i].tag : VALUE_ABSENT;
    }
    return slot->operation != CD_CASCADE_FROM && slot->operation != CD_CASCADE_TO;
}

/* Joins the two rows of a range into its first slot. False if one is missing. */
static bool restore_range(struct slot *slot, struct slot *following)
{
    while (following != NULL &&
           (!operation_has_range(following->operation) || following->source_table != slot->source_table)) {
        following = following->next;
    }
    if (slot->operation != RANGE_START || following == NULL) {
        return false;
    }
    slot->operation = following->operation;
    slot->before = slot->after;
    slot->after = following->after;
    following->operation = 0;
    return true;
}

static void deliver(struct slot *slot, const struct source_table *source_tables, const struct sequence_range *wanted,
                    struct batch *batch)
{
    struct sequence sequence = slot->transaction.sequence;
    if (slot->operation == 0 ||
        !sequence_before(sequence_later(source_tables[slot->source_table].since, wanted->from), sequence) ||
        sequence_before(wanted->to, sequence)) {
        return;
    }
    bool has_entered = slot->operation == PENDING_UPDATE;
    slot->transaction.commit_time = slot->transaction.commit_time != 0 ? slot->transaction.commit_time : wanted->time;
    struct change *change = batch_add(batch, &slot->transaction, slot->source_table,
                                      has_entered ? CHANGE_INSERT : (enum operation)slot->operation);
    change->before = has_entered ? NULL : slot->before;
    change->after = slot->after;
}

bool cd_rows_finish(struct cd_rows *cd_rows, const struct source_table *source_tables,
                    const struct sequence_range *wanted, struct batch *batch, struct error *err)
{
    struct slot *end = cd_rows->slots + (cd_rows->last - cd_rows->first + 1);
    for (struct slot *first = cd_rows->slots; first < end; first++) {
        for (struct slot *slot = first; slot != NULL; slot = slot->next) {
            bool is_cascade = slot->operation == CHANGE_CASCADE || slot->operation == CD_CASCADE_FROM ||
                              slot->operation == CD_CASCADE_TO;
            if (is_cascade &&
                !restore_cascade(slot, first + 1 < end ? first + 1 : NULL, source_tables[slot->source_table].table)) {
                return error_set(err, ERROR_GAP, "a CD table holds half of a cascade");
            }
            if ((slot->operation == RANGE_START || operation_has_range(slot->operation)) &&
                !restore_range(slot, first + 1 < end ? first + 1 : NULL)) {
                return error_set(err, ERROR_GAP, "a CD table holds half of a partition's range");
            }
            deliver(slot, source_tables, wanted, batch);
        }
    }
    return true;
}
