#include "drivers/mysql/binlog/statement/statement_reach.h"

#include "drivers/mysql/binlog/dump.h"
#include "drivers/mysql/tokens.h"

static const char reach_sql[] = {
#include "drivers/mysql/sql/reach.sql.inc"
};

/* Hosting services keep a heartbeat in the database `mysql`, and the server allows no triggers on its own tables. */
static bool stays_in_system_database(const struct query_event *query, struct cursor text)
{
    bool stays = query->database[0] == '\0' || text_equal(query->database, "mysql");
    for (struct token last = {0}, token; stays && (token = token_next(&text)).kind != TOKEN_END; last = token) {
        stays = !token_is(token, ".") || token_mentions_name(cursor_over(last.start, last.length), "mysql");
    }
    return stays;
}

static bool ask_catalog(struct statement_reach *reach, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result row;
    struct binlog_files files;
    reach->is_known = db_query_template(reach->db, &arena, &row, err, reach_sql) &&
                      dump_find_end(reach->db, &arena, &files, NULL, err);
    if (reach->is_known) {
        reach->is_reachable = result_integer(&row, 0, 0) != 0;
        reach->trusted_at = reach->is_reachable ? reach->trusted_at : files.end;
    }
    return reach->is_known;
}

bool statement_reach_check(struct statement_reach *reach, const struct query_event *query, struct cursor text,
                           bool *reaches, struct error *err)
{
    *reaches = query->wrote_to_many || name_compare(reach->name_case, query->database, reach->database) == 0 ||
               token_mentions_name(text, reach->database);
    for (struct cursor names = query->written; names.remaining > 0;) {
        *reaches |= name_compare(reach->name_case, cursor_text(&names), reach->database) == 0;
    }
    if (*reaches || query->lists_written || reach->db == NULL || stays_in_system_database(query, text)) {
        return true;
    }
    bool ok = reach->is_known || ask_catalog(reach, err);
    *reaches = reach->is_reachable;
    return ok;
}

bool statement_reach_note_definition(struct statement_reach *reach, uint64_t place, bool removes)
{
    bool may_have_removed_path = removes && place < reach->trusted_at;
    reach->is_known = false;
    return may_have_removed_path;
}
