#include "catalog/members.h"

#include <strings.h>

#include "db/script.h"
#include "db/sql/fragment.h"
#include "db/value/value_json.h"

const char *const feed_names[] = {
    [FEED_LOG] = "log", [FEED_REFRESH] = "refresh", [FEED_VIEW] = "view", [FEED_CCD] = "ccd", NULL};
const char *const column_choice_names[] = {
    [CHOICE_LISTED] = "listed", [CHOICE_DEFAULT] = "default", [CHOICE_ALL] = "all", NULL};

#define MEMBER_COLUMNS                                                                                                 \
    "target_owner, target_table, source_owner, source_table, target_structure, target_condensed, target_complete,"     \
    " predicates, uow_cd_predicates, feed, column_choice, signature, member_state, load_point, generation, "           \
    "source_shape, drain_until, coalesce(drained, -1), kept_columns"

static void read_type(struct record *row, const struct set *set, struct member *member)
{
    member->type = target_type_numbered(result_integer(row->rows, row->row, row->next++));
    if (member->type == NULL || (member->type->structure == STRUCTURE_MASTER) != set->is_to_master) {
        record_reject(
            row, "target_structure",
            set->is_to_master
                ? "1, where whos_on_first is F"
                : "8 (copy), 4 (point-in-time), 9 or 3 (CCD), 5 (base aggregate), 6 (change aggregate) or 7 (replica)");
        member->type = target_type_numbered(STRUCTURE_COPY);
    }
    bool is_ccd = member->type->is_ccd;
    bool aggregates = member->type->aggregates;
    member->condensed = record_letter(row, "target_condensed", is_ccd ? "YN" : aggregates ? "A" : "Y") == 'Y';
    member->complete = record_letter(row, "target_complete",
                                     is_ccd                            ? "YN"
                                     : aggregates || set->is_to_master ? "N"
                                                                       : "Y") == 'Y';
}

const char *member_encode_kept(const struct member *member, struct arena *arena)
{
    json_t *list = member->kept_count > 0 ? json_array() : NULL;
    for (const struct kept_column *kept = member->kept; kept < member->kept + member->kept_count; kept++) {
        json_array_append_new(list,
                              json_pack("[s, i, b]", kept->target_name, kept->number, kept->type == COLUMN_BEFORE));
    }
    return list != NULL ? json_finish(list, arena) : NULL;
}

static void decode_kept(const char *text, struct arena *arena, struct member *member)
{
    json_auto_t *list = json_of_text(text);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = NULL;
        int number = 0;
        int is_before = 0;
        if (json_unpack(json_array_get(list, i), "[s, i, b]", &name, &number, &is_before) == 0) {
            *ARENA_PUSH(arena, member->kept, member->kept_count) =
                (struct kept_column){arena_text(arena, name), number, is_before ? COLUMN_BEFORE : COLUMN_AFTER};
        }
    }
}

static void read_member(const struct result *rows, size_t i, const struct set *set, struct arena *arena,
                        struct member *member)
{
    struct record row = {
        rows,
        i,
        0,
        arena_format(arena, "ibmsnap_subs_membr for target table %s of set %s", result_text(rows, i, 1), set->name),
        arena,
        &member->fault};
    member->target_schema = record_text(&row, "target_owner");
    member->target_name = record_text(&row, "target_table");
    member->source_schema = record_text(&row, "source_owner");
    member->source_name = record_text(&row, "source_table");
    read_type(&row, set, member);
    member->predicate = record_optional_text(&row);
    member->change_predicate = record_optional_text(&row);
    member->feed = (enum feed)record_word(&row, "feed", feed_names);
    if (member->feed != FEED_LOG && member->type->structure == STRUCTURE_CHANGE_AGGREGATE) {
        record_reject(&row, "feed", "log, for a change aggregate");
    }
    member->choice = (enum column_choice)record_word(&row, "column_choice", column_choice_names);
    member->signature = result_text(rows, i, row.next++);
    member->state = (enum member_state)record_letter(&row, "member_state", "NLFAWHD");
    member->load_point = sequence_from_value(record_value(&row));
    member->generation = record_integer(&row, "generation", 0, INT64_MAX);
    member->stored_schema = record_optional_text(&row);
    member->drain_until = sequence_from_value(record_value(&row));
    member->drained = (enum drain_result)(record_integer(&row, "drained", -1, 1) + 1);
    decode_kept(record_optional_text(&row), arena, member);
}

static void read_column(const struct result *rows, size_t i, struct arena *arena, struct member *member)
{
    struct record row = {rows,
                         i,
                         2,
                         arena_format(arena, "ibmsnap_subs_cols for column %s of target table %s",
                                      result_text(rows, i, 2), member->target_name),
                         arena,
                         &member->fault};
    struct member_column *column = ARENA_PUSH(arena, member->columns, member->column_count);
    column->target_name = record_text(&row, "target_name");
    column->expression = record_text(&row, "expression");
    column->type = (enum column_type)record_letter(&row, "col_type", member->type->aggregates ? "ACF" : "ABC");
    column->is_key = record_flag(&row, "is_key");
    if (column->is_key && column->type == COLUMN_BEFORE) {
        record_reject(&row, "is_key", "N, for a before image");
    }
}

static bool is_row_of(const struct result *rows, size_t row, const struct member *member)
{
    return member_has_target(member, result_text(rows, row, 0), result_text(rows, row, 1));
}

/* Columns are matched to members here, since an SQL join without statistics takes quadratic time. */
bool members_read(struct db *control, const struct set *set, struct arena *arena, struct member **members,
                  size_t *count, struct error *err)
{
    const char *condition = set_condition(control, set, arena);
    const char *queries[] = {sql_format(control, arena, "SELECT " MEMBER_COLUMNS " FROM %C WHERE %R ORDER BY 1, 2",
                                        "ibmsnap_subs_membr", condition),
                             sql_format(control, arena,
                                        "SELECT target_owner, target_table, target_name, expression, col_type, is_key"
                                        " FROM %C WHERE %R ORDER BY 1, 2, colno, 3",
                                        "ibmsnap_subs_cols", condition)};
    struct result results[COUNT_OF(queries)] = {0};
    if (!script_read(control, queries, COUNT_OF(queries), arena, results, err)) {
        return false;
    }
    const struct result rows = results[0];
    const struct result columns = results[1];
    const char *arguments = arena_text(arena, set_arguments(control, set).text);
    *count = rows.row_count;
    *members = ARENA_NEW(arena, struct member, *count);
    for (size_t i = 0, next = 0; i < *count; i++) {
        struct member *member = &(*members)[i];
        read_member(&rows, i, set, arena, member);
        member->set_arguments = arguments;
        size_t row = next;
        while (row < columns.row_count && !is_row_of(&columns, row, member)) {
            row++;
        }
        for (; row < columns.row_count && is_row_of(&columns, row, member); next = ++row) {
            read_column(&columns, row, arena, member);
        }
    }
    return true;
}

const char *member_hint_arguments(const struct db *target, const struct member *member, struct arena *arena)
{
    const char *table = db_table_label(target, member->target_schema, member->target_name, arena);
    return arena_format(arena, "%s %s", member->set_arguments, shell_word(table).text);
}

struct shell_word member_table_word(const char *schema, const char *name, struct arena *arena)
{
    return shell_word(!text_equal(schema, "main") ? arena_format(arena, "%s.%s", schema, name) : name);
}

const char *member_replace_arguments(const struct member *member, struct arena *arena)
{
    enum {
        LONGEST_PREDICATE = 200
    };
    const struct target_type *type = member->type;
    const struct shell_word ends[] = {member_table_word(member->source_schema, member->source_name, arena),
                                      member_table_word(member->target_schema, member->target_name, arena)};
    bool is_reversed = member_is_to_master(member);
    bool computes = false;
    struct buffer text = {0};
    buffer_add_format(&text, "%s %s --replace", member->set_arguments != NULL ? member->set_arguments : "CONTROL SET",
                      ends[is_reversed].text);
    if (!text_equal(ends[0].text, ends[1].text)) {
        buffer_add_format(&text, " --as %s", ends[!is_reversed].text);
    }
    if (type->structure != STRUCTURE_COPY) {
        buffer_add_format(&text, " --type %s", is_reversed ? "replica" : type->name);
    }
    if (type->is_ccd) {
        buffer_add_format(&text, "%s%s%s", member->condensed ? "" : " --condensed no",
                          member->complete ? "" : " --complete no",
                          type->structure == STRUCTURE_JOINED_CCD ? " --uow" : "");
    }
    if (member->predicate != NULL) {
        buffer_add_format(&text, " --where %s",
                          strlen(member->predicate) <= LONGEST_PREDICATE ? shell_word(member->predicate).text : "...");
    }
    for (size_t i = 0; i < member->column_count; i++) {
        computes |= column_is_computed(&member->columns[i]);
    }
    buffer_add_format(&text, "%s%s", computes ? " --compute ..." : "",
                      member->choice == CHOICE_LISTED && !type->aggregates ? " --columns ..." : "");
    return buffer_finish(&text, arena);
}

uint64_t member_hash_columns(const struct member *member, uint64_t seed)
{
    for (size_t i = 0; i < member->column_count; i++) {
        const struct member_column *column = &member->columns[i];
        seed = text_hash(column->target_name, text_hash(column->expression, seed + column->type));
    }
    return seed;
}

const char *member_time_predicates(const struct db *source, const struct member *member, struct arena *arena)
{
    const char *name = own_column_describe(OWN_LOGMARKER).name;
    const char *on_rows = fragment_mentions(source, member->predicate, name) ? member->predicate : "";
    const char *on_changes = fragment_mentions(source, member->change_predicate, name) ? member->change_predicate : "";
    return on_rows[0] != '\0' || on_changes[0] != '\0' ? arena_format(arena, "%s\n%s", on_rows, on_changes) : NULL;
}

const char *member_condition(const struct db *db, const struct member *member, struct arena *arena)
{
    return sql_format(db, arena, "target_owner = %S AND target_table = %S", member->target_schema, member->target_name);
}

static const char *route_of(const struct set *set, const struct member *member)
{
    return member_is_logged(member) ? set->route : "polled";
}

const char *member_pruncntl_insert(const struct db *capture, const struct set *set, const struct member *member,
                                   const char *control_server, struct arena *arena)
{
    return sql_format(
        capture, arena,
        "INSERT INTO %C (set_id, target_owner, target_table, target_server, target_structure, source_owner,"
        " source_table, apply_qual, set_name, cntl_server, route, can_reload, generation)\n"
        "    SELECT %S, %S, %S, %S, %d, %S, %S, %S, %S, %S, %S, %d, %l\n"
        "    FROM (SELECT 1) one WHERE NOT EXISTS (SELECT 1 FROM %C WHERE set_id = %S AND %R)",
        "ibmsnap_pruncntl", set->id, member->target_schema, member->target_name, set->target_server,
        (int)member->type->structure, member->source_schema, member->source_name, set->qualifier, set->name,
        control_server, route_of(set, member), member_can_reload(member), member->generation, "ibmsnap_pruncntl",
        set->id, member_condition(capture, member, arena));
}

const char *member_pruncntl_sql(const struct db *capture, const struct set *set, const struct member *member,
                                const char *control_server, struct arena *arena)
{
    return sql_format(capture, arena,
                      "DELETE FROM %C WHERE set_id = %S AND %R\n"
                      "    AND (generation <> %l OR route <> %S OR source_owner <> %S OR source_table <> %S);\n%R",
                      "ibmsnap_pruncntl", set->id, member_condition(capture, member, arena), member->generation,
                      route_of(set, member), member->source_schema, member->source_name,
                      member_pruncntl_insert(capture, set, member, control_server, arena));
}

const struct member *members_find_partner(const struct member *members, size_t count, const struct member *member)
{
    for (const struct member *other = members; other < members + count; other++) {
        if (member_has_source(other, member->target_schema, member->target_name) &&
            member_has_target(other, member->source_schema, member->source_name)) {
            return other;
        }
    }
    return NULL;
}

bool member_find_row(const struct result *rows, const struct member *member, size_t *row)
{
    for (size_t tried = 0; tried < rows->row_count; tried++, *row = (*row + 1) % rows->row_count) {
        if (is_row_of(rows, *row, member)) {
            return true;
        }
    }
    return false;
}

bool member_has_sql(const struct member *member)
{
    bool has_sql = member->predicate != NULL || member->change_predicate != NULL;
    for (size_t i = 0; i < member->column_count; i++) {
        has_sql |= column_is_computed(&member->columns[i]);
    }
    return has_sql;
}

bool member_has_column(const struct member *member, const char *target_name)
{
    bool has = false;
    for (size_t i = 0; i < member->column_count; i++) {
        has |= strcasecmp(member->columns[i].target_name, target_name) == 0;
    }
    return has;
}

bool member_keeps_column(const struct member *member, int number)
{
    bool keeps = false;
    for (size_t i = 0; i < member->kept_count; i++) {
        keeps |= member->kept[i].number == number;
    }
    return keeps;
}

bool member_awaits_drain(const struct member *member)
{
    return member_is_logged(member) && member->drained == DRAIN_PENDING && member->state != MEMBER_DROPPED &&
           member->state != MEMBER_WAITING;
}
