#include "drivers/mysql/binlog/statement/statement_effect.h"

#include "drivers/mysql/binlog/statement/statement.h"
#include "drivers/mysql/binlog/statement/table_copy.h"
#include "drivers/mysql/connection.h"
#include "drivers/mysql/history/partitioning.h"
#include "drivers/mysql/history/replay.h"
#include "drivers/mysql/tokens.h"

static bool add_notice(const struct statement_effect *effect, const struct watched_table *table, enum record_kind kind,
                       struct error *err)
{
    return spooled_record_add_notice(effect->records, effect->filter, table, kind, err);
}

static void track_rename(const struct statement_effect *effect, const struct statement *statement, const char *database)
{
    struct binlog_filter *filter = effect->filter;
    size_t step = statement->renames ? 2 : 1;
    for (size_t i = 0;
         (statement->renames || statement->drops) && filter->tracked_name != NULL && i + step <= statement->table_count;
         i += step) {
        const struct table_name *from = &statement->tables[i];
        const struct table_name *to = &statement->tables[i + step - 1];
        if (binlog_filter_is_our_database(effect->filter, from->database != NULL ? from->database : database) &&
            name_compare(filter->name_case, from->name, filter->tracked_name) == 0) {
            bool stays = statement->renames &&
                         binlog_filter_is_our_database(effect->filter, to->database != NULL ? to->database : database);
            filter->tracked_name = stays ? arena_text(&filter->arena, to->name) : NULL;
        }
    }
}

/* Some dumps only create their tables, and leave the dropping to the user. */
static void list_restored(const struct statement_effect *effect, const struct statement *statement,
                          const struct query_event *query)
{
    struct binlog_filter *filter = effect->filter;
    bool restores = (statement->drops || statement->kind == STATEMENT_CREATE) && query_event_is_from_dump(query);
    for (size_t i = 0; filter->lists_restored && restores && i < statement->table_count; i++) {
        const struct table_name *table = &statement->tables[i];
        if (binlog_filter_is_our_database(effect->filter,
                                          table->database != NULL ? table->database : query->database)) {
            *ARENA_PUSH(&filter->arena, filter->restored, filter->restored_count) =
                arena_text(&filter->arena, table->name);
        }
    }
}

static bool mentions_referenced_column(struct cursor text, const struct watched_table *parent)
{
    bool found = false;
    for (size_t i = 0; i < parent->child_count; i++) {
        const struct reference *reference = parent->children[i].reference;
        for (size_t j = 0; !found && j < reference->column_count; j++) {
            found = token_mentions_name(text, parent->table->columns[reference->parent_columns[j]].name);
        }
    }
    return found;
}

static const char *gap_cause_of(const struct statement *statement)
{
    return statement->drops     ? "the table was dropped"
           : statement->renames ? "the table was renamed, or another took its name"
           : statement->repartitions
               ? "the table's partitions were changed, and the binary log does not show which rows went or came"
           : statement->kind == STATEMENT_TRUNCATE
               ? "a TRUNCATE was logged that may have failed, or have meant a temporary table"
               : "the table was altered or replaced by a statement that the binary log shows without rows";
}

/* NULL unless the statement made a version of the table. */
static const struct schema_version *version_made(const struct watched_table *table, uint64_t place)
{
    const struct schema_version *version = table->history != NULL ? table_history_at(table->history, place) : NULL;
    return version != NULL && version->place == place ? version : NULL;
}

static bool note_effect(struct statement_effect *effect, const struct statement *statement,
                        const struct watched_table *table, enum version_effect on_rows, struct error *err)
{
    const struct schema_version *version = version_made(table, effect->event_place);
    const char *cause = version != NULL && version->cause != NULL ? version->cause : gap_cause_of(statement);
    /* The reader of a dropped table wants its changes up to here. */
    const struct schema_version *last = table->history != NULL ? table_history_head(table->history) : NULL;
    bool is_end = statement->drops && table->table->is_dropped && last != NULL && last->place == effect->event_place;
    return on_rows == VERSION_KEEPS_ROWS ||
           ((is_end || spooled_record_add_gap(effect->records, effect->filter, table, cause, err)) &&
            (on_rows != VERSION_MOVES_CASCADES || (add_notice(effect, table, RECORD_REFERENCES, err) &&
                                                   add_notice(effect, table, RECORD_DESCENDANT_GAPS, err))));
}

/* For a statement of which the table's history says nothing. */
static bool note_table(struct statement_effect *effect, const struct logged_statement *reading,
                       const struct watched_table *table, struct error *err)
{
    enum statement_kind kind = reading->statement.kind;
    if (kind == STATEMENT_CREATE) {
        return add_notice(effect, table, RECORD_REFERENCES, err);
    }
    if (reading->is_sure && (kind == STATEMENT_TRUNCATE || kind == STATEMENT_WIDEN)) {
        return add_notice(effect, table, kind == STATEMENT_TRUNCATE ? RECORD_TRUNCATE : RECORD_WIDENED, err);
    }
    /* Without a history, columns are matched by name, and two columns can swap names. */
    bool moves_cascades =
        kind == STATEMENT_REPLACE ||
        (kind == STATEMENT_ALTER && (token_occurs(reading->text, "RENAME") || token_occurs(reading->text, "CHANGE")) &&
         (mentions_referenced_column(reading->text, table) || (table->history != NULL && table->history->count > 1)));
    return note_effect(effect, &reading->statement, table,
                       moves_cascades ? VERSION_MOVES_CASCADES : VERSION_CHANGES_ROWS, err);
}

/* Two tables may both have the name, if one of them has no history for that time. */
static bool note_tables_named(struct statement_effect *effect, const struct logged_statement *reading, const char *name,
                              struct error *err)
{
    const struct binlog_filter *filter = effect->filter;
    bool ok = true;
    for (const struct watched_table *table = filter->tables; ok && table < filter->tables + filter->count; table++) {
        ok = version_made(table, reading->place) != NULL ||
             name_compare(filter->name_case, watched_table_name_at(table, reading->place), name) != 0 ||
             note_table(effect, reading, table, err);
    }
    return ok;
}

static bool note_removed_range(struct statement_effect *effect, const struct statement *statement,
                               const struct watched_table *table, const struct partitioning *partitioning,
                               struct value_range range, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    int column = table_find_number(table->table, partitioning->column);
    const char *from = NULL;
    const char *until = NULL;
    bool is_known = (range.from == INT64_MIN && range.until == INT64_MAX) ||
                    (column >= 0 &&
                     partitioning_bounds(partitioning, range, &table->table->columns[column], &arena, &from, &until));
    return !is_known ? note_effect(effect, statement, table, VERSION_CHANGES_ROWS, err)
           : from == NULL && until == NULL
               ? add_notice(effect, table, RECORD_TRUNCATE, err)
               : spooled_record_add_range(effect->records, effect->filter, table, (size_t)column, from, until, err);
}

static bool note_version(struct statement_effect *effect, const struct statement *statement,
                         const struct watched_table *table, const struct schema_version *version, struct error *err)
{
    bool ok = note_effect(effect, statement, table, version->effect, err);
    for (size_t i = 0; ok && version->effect == VERSION_KEEPS_ROWS && i < version->removed_count; i++) {
        ok = note_removed_range(effect, statement, table, &version->partitioning, version->removed[i], err);
    }
    return ok;
}

static bool note_versions(struct statement_effect *effect, const struct logged_statement *reading, struct error *err)
{
    const struct binlog_filter *filter = effect->filter;
    bool ok = true;
    for (const struct watched_table *table = filter->tables; ok && table < filter->tables + filter->count; table++) {
        const struct schema_version *version = version_made(table, reading->place);
        ok = version == NULL || note_version(effect, &reading->statement, table, version, err);
    }
    return ok;
}

static bool note_named_tables(struct statement_effect *effect, const struct logged_statement *reading,
                              struct error *err)
{
    const struct statement *statement = &reading->statement;
    for (const struct table_name *name = statement->tables; name < statement->tables + statement->table_count; name++) {
        const char *home = name->database != NULL ? name->database : reading->query->database;
        bool is_ours = binlog_filter_is_our_database(effect->filter, home);
        effect->has_unknown_effect |=
            !text_is_utf8(home, strlen(home)) || (is_ours && !text_is_utf8(name->name, strlen(name->name)));
        if (is_ours && !note_tables_named(effect, reading, name->name, err)) {
            return false;
        }
    }
    return note_versions(effect, reading, err);
}

/* The harmless statements that name tables are those that alter, index or optimize them. */
static bool note_copies(struct statement_effect *effect, const struct logged_statement *reading, struct error *err)
{
    const struct binlog_filter *filter = effect->filter;
    const struct statement *statement = &reading->statement;
    bool may_copy = filter->count > 0 && (statement->clauses.at != NULL || statement->kind == STATEMENT_HARMLESS);
    bool ok = true;
    for (size_t i = 0; ok && may_copy && i < statement->table_count; i++) {
        const char *name = replay_local_name(reading, i, filter->database, filter->name_case);
        const struct watched_table *table =
            name != NULL ? binlog_filter_find_at(filter, name, reading->place - 1) : NULL;
        const char *cause = NULL;
        ok = table == NULL || (table_copy_find_changes(effect->db, reading, table->table, &cause, err) &&
                               (cause == NULL || spooled_record_add_gap(effect->records, filter, table, cause, err)));
    }
    return ok;
}

static bool note_reading(struct statement_effect *effect, const struct logged_statement *reading, struct error *err)
{
    const struct statement *statement = &reading->statement;
    bool reaches = false;
    if (statement->kind == STATEMENT_UNKNOWN) {
        bool ok = effect->filter->count == 0 ||
                  statement_reach_check(effect->reach, reading->query, reading->text, &reaches, err);
        effect->has_unknown_effect |= reaches;
        return ok;
    }
    bool is_elsewhere =
        !binlog_filter_is_our_database(effect->filter, reading->query->database) || token_occurs(reading->text, ".");
    effect->has_unknown_effect |=
        statement_reach_note_definition(effect->reach, effect->place, statement->removes && is_elsewhere);
    effect->has_unknown_effect |= statement->kind == STATEMENT_DROP_DATABASE &&
                                  binlog_filter_is_our_database(effect->filter, statement->argument);
    struct statement_observer *observer = effect->filter->observer;
    return (observer == NULL || statement->table_count == 0 || observer->take(observer, reading, err)) &&
           (statement->kind == STATEMENT_HARMLESS ? note_versions : note_named_tables)(effect, reading, err) &&
           note_copies(effect, reading, err);
}

static struct logged_statement read_query(struct statement_effect *effect, const struct query_event *query,
                                          bool is_sure, struct arena *arena)
{
    bool is_mariadb = effect->db == NULL || my_of(effect->db)->is_mariadb;
    struct normalized_query normalized = query_event_normalize(query, is_mariadb, arena);
    struct statement statement = statement_read(normalized.text, arena);
    /* The server rewrites statements about users without regard to sql_mode. */
    bool names_no_table = statement.kind == STATEMENT_HARMLESS && statement.table_count == 0;
    bool is_ambiguous = normalized.is_ambiguous || (normalized.ends_in_quotes && !names_no_table);
    effect->has_unknown_effect |= is_ambiguous;
    return (struct logged_statement){query,      normalized.text,
                                     statement,  effect->event_place,
                                     is_mariadb, is_sure && !is_ambiguous && !query->failed && !effect->uses_temporary};
}

/*
 * The server writes some statements itself, such as DROP TABLE, in UTF-8, yet labels them with the client's character
 * set. So a text that is valid both ways is read both ways.
 */
bool statement_effect_record(struct statement_effect *effect, const struct query_event *query, struct arena *arena,
                             struct error *err)
{
    struct query_event converted = *query;
    if (effect->db != NULL &&
        (effect->filter->count > 0 || effect->filter->tracked_name != NULL || effect->filter->observer != NULL) &&
        !query_event_convert(&converted, effect->db, arena, err)) {
        return false;
    }
    if (converted.text.at == NULL) {
        effect->has_unknown_effect = true;
        return true;
    }
    bool has_two_readings = text_is_utf8(query->text.at, query->text.remaining) &&
                            (converted.text.remaining != query->text.remaining ||
                             memcmp(converted.text.at, query->text.at, query->text.remaining) != 0);
    struct logged_statement reading = read_query(effect, &converted, !has_two_readings, arena);
    track_rename(effect, &reading.statement, query->database);
    list_restored(effect, &reading.statement, query);
    if (!note_reading(effect, &reading, err)) {
        return false;
    }
    if (!has_two_readings) {
        return true;
    }
    reading = read_query(effect, query, false, arena);
    return note_reading(effect, &reading, err);
}
