#include "drivers/mysql/grants.h"

#include "db/diagnostics.h"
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

/* A grant names its databases by a LIKE pattern. */
static bool matches(enum name_case name_case, const char *pattern, const char *name)
{
    if (*pattern == '%') {
        return matches(name_case, pattern + 1, name) || (*name != '\0' && matches(name_case, pattern, name + 1));
    }
    if (*pattern == '\0' || *name == '\0') {
        return *pattern == *name;
    }
    bool is_wild = *pattern == '_';
    pattern += *pattern == '\\' && pattern[1] != '\0';
    bool same = name_take_character(name_case, &pattern) == name_take_character(name_case, &name);
    return (same || is_wild) && matches(name_case, pattern, name);
}

struct granted {
    struct buffer privileges; /* each between ", " and "," */
    const char *scope;        /* the most specific granted pattern that matches the database, or NULL */
};

static size_t closeness(const char *pattern)
{
    return strchr(pattern, '%') != NULL ? strcspn(pattern, "%") : SIZE_MAX / 2 + strlen(pattern);
}

/* Takes a line of SHOW GRANTS, if it covers the database. */
static void add_granted(const struct value *line, struct db *db, struct arena *arena, struct granted *granted)
{
    struct cursor in = cursor_over(line->bytes, line->length);
    if (!token_skip(&in, "GRANT")) {
        return;
    }
    const char *list = in.at;
    struct token on = token_find(&in, "ON");
    struct token scope = token_next(&in);
    const char *pattern = token_is(scope, "*") ? NULL : token_name(scope, arena);
    if (!token_skip(&in, ".") || !token_skip(&in, "*") ||
        (pattern != NULL && !matches(db->name_case, pattern, my_of(db)->database))) {
        return;
    }
    buffer_add_format(&granted->privileges, ",%.*s,", (int)(on.start - list - 1), list);
    if (pattern != NULL && (granted->scope == NULL || closeness(pattern) > closeness(granted->scope))) {
        granted->scope = pattern;
    }
}

static const char *missing_from(const char *granted, const char *needed, struct arena *arena)
{
    struct buffer missing = {0};
    for (const char *at = needed; strstr(granted, ", ALL PRIVILEGES,") == NULL && *at != '\0'; at += strspn(at, ", ")) {
        int length = (int)strcspn(at, ",");
        if (strstr(granted, arena_format(arena, ", %.*s,", length, at)) == NULL) {
            buffer_add_format(&missing, "%s%.*s", missing.length > 0 ? ", " : "", length, at);
        }
        at += length;
    }
    return buffer_finish(&missing, arena);
}

bool grants_check(struct db *db, const char *needed, struct diagnostics *diagnostics, struct error *err)
{
    struct arena *arena = &diagnostics->arena;
    struct result lines;
    if (!db_query(db, arena, &lines, err, "SHOW GRANTS")) {
        return false;
    }
    struct granted granted = {0};
    for (size_t i = 0; i < lines.row_count; i++) {
        add_granted(result_value(&lines, i, 0), db, arena, &granted);
    }
    const char *missing = missing_from(buffer_finish(&granted.privileges, arena), needed, arena);
    const char *user = NULL;
    if (missing[0] == '\0') {
        return true;
    }
    if (!grants_user(db, arena, &user, err)) {
        return false;
    }
    diagnostics_add(diagnostics, DIAGNOSTIC_PROBLEM, "user %s lacks the privileges %s at %s", user, missing, db->label);
    /* The server uses only one of a user's matching patterns, so the new grant must reuse the existing pattern. */
    const char *scope = granted.scope != NULL ? granted.scope : my_of(db)->database;
    diagnostics_fix(diagnostics, "run %s", sql_format(db, arena, "GRANT %R ON %N.* TO %R;", missing, scope, user));
    return true;
}

bool grants_advise(struct db *db, const char *privilege, struct error *err)
{
    SCOPED(diagnostics_free) struct diagnostics diagnostics = {0};
    struct error ignored;
    if (err->cause == CAUSE_NO_PRIVILEGE && grants_check(db, privilege, &diagnostics, &ignored) &&
        diagnostics.count > 0) {
        error_hint(err, "%s", diagnostics.items[0].fix);
    }
    return false;
}
