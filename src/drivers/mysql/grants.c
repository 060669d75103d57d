#include "drivers/mysql/grants.h"

#include "db/findings.h"
#include "drivers/mysql/connection.h"
#include "drivers/mysql/tokens.h"

bool grants_user(struct db *db, struct arena *arena, const char **user, struct error *err)
{
    struct result row;
    if (!db_query(db, arena, &row, err, "SELECT current_user()")) {
        return false;
    }
    char *name = arena_text(arena, result_text(&row, 0, 0));
    char *host = strrchr(name, '@');
    *host++ = '\0';
    *user = sql_format(db, arena, "%S@%S", name, host);
    return true;
}

/* A grant names its databases as LIKE does. */
static bool matches(const char *pattern, const char *name)
{
    if (*pattern == '%') {
        return matches(pattern + 1, name) || (*name != '\0' && matches(pattern, name + 1));
    }
    if (*pattern == '\0' || *name == '\0') {
        return *pattern == *name;
    }
    bool escaped = *pattern == '\\' && pattern[1] != '\0';
    return (pattern[escaped] == *name || *pattern == '_') && matches(pattern + escaped + 1, name + 1);
}

/* Adds the privileges of a line of SHOW GRANTS, each between ", " and ",", if it covers the database. */
static void add_granted(const struct value *line, const char *database, struct arena *arena, struct buffer *granted)
{
    struct cursor in = cursor_over(line->bytes, line->length);
    if (!token_skip(&in, "GRANT")) {
        return;
    }
    const char *list = in.at;
    struct token on;
    while ((on = token_next(&in)).kind != TOKEN_END && !token_is(on, "ON")) {
    }
    struct token scope = token_next(&in);
    if (token_skip(&in, ".") && token_skip(&in, "*") &&
        (token_is(scope, "*") || matches(token_name(scope, arena), database))) {
        buffer_add_format(granted, ",%.*s,", (int)(on.start - list - 1), list);
    }
}

bool grants_check(struct db *db, const char *needed, struct findings *findings, struct error *err)
{
    struct arena *arena = &findings->arena;
    struct result lines;
    if (!db_query(db, arena, &lines, err, "SHOW GRANTS")) {
        return false;
    }
    struct buffer text = {0};
    for (size_t i = 0; i < lines.row_count; i++) {
        add_granted(result_value(&lines, i, 0), my_of(db)->database, arena, &text);
    }
    const char *granted = buffer_finish(&text, arena);
    for (const char *at = needed; strstr(granted, ", ALL PRIVILEGES,") == NULL && *at != '\0'; at += strspn(at, ", ")) {
        int length = (int)strcspn(at, ",");
        if (strstr(granted, arena_format(arena, ", %.*s,", length, at)) == NULL) {
            buffer_add_format(&text, "%s%.*s", text.length > 0 ? ", " : "", length, at);
        }
        at += length;
    }
    const char *missing = buffer_finish(&text, arena);
    const char *user = NULL;
    if (missing[0] == '\0') {
        return true;
    }
    if (!grants_user(db, arena, &user, err)) {
        return false;
    }
    findings_add(findings, FINDING_PROBLEM, "user %s lacks the privileges %s at %s", user, missing, db->label);
    findings_fix(findings, "run %s",
                 sql_format(db, arena, "GRANT %R ON %N.* TO %R;", missing, my_of(db)->database, user));
    return true;
}
