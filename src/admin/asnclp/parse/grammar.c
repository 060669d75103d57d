#include "admin/asnclp/parse/grammar.h"

#include <strings.h>

struct script_task grammar_begin_task(struct grammar *grammar, enum task_kind kind)
{
    struct script_task task;
    grammar->clauses = (struct text_list){0};
    memset(&task, 0, sizeof task);
    task.kind = kind;
    task.line = grammar->statement->line;
    task.column = grammar->statement->column;
    task.context = grammar->context;
    task.qualifier.text = DEFAULT_QUALIFIER;
    return task;
}

static void require_server(struct grammar *grammar, struct alias *server, const char *role)
{
    if (server != NULL) {
        server->is_needed = true;
        return;
    }
    scanner_refuse(&grammar->in, grammar->statement,
                   arena_format(grammar->arena, "expected SET SERVER %s before this statement", role),
                   arena_format(grammar->arena, "add a line such as SET SERVER %s TO DB name;", role));
}

void grammar_add_task(struct grammar *grammar, struct script_task *task, unsigned needs)
{
    struct asnclp_script *script = grammar->script;
    struct task_context *context = &task->context;
    context->control = context->control != NULL ? context->control : context->target;
    context->target = context->target != NULL ? context->target : context->control;
    if (needs & NEEDS_CAPTURE) {
        require_server(grammar, context->capture, "CAPTURE");
    }
    if (needs & NEEDS_TARGET) {
        require_server(grammar, context->target, "TARGET");
    }
    if (needs & NEEDS_CONTROL) {
        require_server(grammar, context->control, "CONTROL");
    }
    if (script->task_count > 0 && script->runs_later != grammar->runs_later) {
        scanner_refuse(&grammar->in, grammar->statement, "a script cannot run some statements NOW and others LATER",
                       "put one SET RUN SCRIPT before them all, or make two scripts");
    }
    if (script->task_count == MOST_TASKS) {
        scanner_refuse(&grammar->in, grammar->statement,
                       "a script can have at most 20,000 statements that create, alter or drop",
                       "divide it, or name many tables at once with LIKE");
    }
    script->runs_later = grammar->runs_later;
    *ARENA_PUSH(grammar->arena, script->tasks, script->task_count) = *task;
}

bool grammar_take_once(struct grammar *grammar, const char *phrase)
{
    const struct token *token = scanner_token(&grammar->in);
    struct text_list *clauses = &grammar->clauses;
    if (!scanner_take(&grammar->in, phrase)) {
        return false;
    }
    if (text_list_has(clauses, phrase)) {
        scanner_refuse(&grammar->in, token, arena_format(grammar->arena, "%s is given twice", phrase),
                       "take one of them out");
    }
    text_list_add(clauses, phrase, grammar->arena);
    return true;
}

bool grammar_list_continues(struct grammar *grammar, size_t count)
{
    if (count >= LONGEST_LIST) {
        grammar_forbid(grammar, ",", "a list can have at most 5,000 items", "shorten it, or divide the statement");
    }
    return scanner_take(&grammar->in, ",");
}

void grammar_notice(struct grammar *grammar, const char *text)
{
    struct asnclp_script *script = grammar->script;
    for (size_t i = 0; i < script->notice_count; i++) {
        if (text_equal(script->notices[i].text, text)) {
            return;
        }
    }
    *ARENA_PUSH(grammar->arena, script->notices, script->notice_count) =
        (struct script_notice){grammar->in.tokens[grammar->in.at - 1].line, text};
}

void grammar_ignore(struct grammar *grammar, const char *clause, const char *reason)
{
    size_t length = strcspn(clause, "$");
    length -= clause[length] == '$';
    grammar_notice(grammar, arena_format(grammar->arena, "%.*s is ignored: %s", (int)length, clause,
                                         reason != NULL ? reason : "it only makes sense on Db2"));
}

bool grammar_take_ignored(struct grammar *grammar, const struct ignored_clause *clauses)
{
    for (; clauses->phrase != NULL; clauses++) {
        if (scanner_take_quietly(&grammar->in, clauses->phrase)) {
            grammar_ignore(grammar, clauses->phrase, clauses->reason);
            return true;
        }
    }
    return false;
}

/* A missing semicolon must not make the next statement vanish. */
static bool sees_another_statement(const struct scanner *in)
{
    return scanner_sees(in, "SET") ||
           scanner_sees(in, "CREATE|DROP|ALTER CONTROL|REGISTRATION|SUBSCRIPTION|MEMBER|STMT|REPLQMAP|QSUB");
}

void grammar_skip(struct grammar *grammar, const char *until)
{
    struct scanner *in = &grammar->in;
    while (!in->has_failed && scanner_token(in)->kind != TOKEN_END && scanner_token(in)->kind != TOKEN_UNCLOSED &&
           !scanner_sees(in, ";") && !sees_another_statement(in) && (until == NULL || !scanner_sees(in, until))) {
        in->at++;
    }
}

bool grammar_take_tablespace(struct grammar *grammar)
{
    struct scanner *in = &grammar->in;
    if (!scanner_take_quietly(in, "IN")) {
        return false;
    }
    grammar_ignore(grammar, "IN, with its table space,", NULL);
    (void)scanner_take(in, "DB $");
    if (!scanner_take(in, "NAMING PREFIX $") && !scanner_sees(in, "CREATE|REUSE|COLS|TYPE|OPTIONS|KEYS|WHERE")) {
        (void)scanner_take(in, "$");
    }
    if (!sees_another_statement(in)) {
        (void)scanner_take_quietly(in, "CREATE|REUSE");
    }
    (void)scanner_take_quietly(in, "USING PROFILE $");
    return true;
}

void grammar_forbid(struct grammar *grammar, const char *phrase, const char *reason, const char *remedy)
{
    if (scanner_sees(&grammar->in, phrase)) {
        scanner_refuse(&grammar->in, scanner_token(&grammar->in), reason, remedy);
    }
}

struct alias *grammar_find_alias(struct grammar *grammar, const char *name, bool is_queue)
{
    struct asnclp_script *script = grammar->script;
    for (size_t i = 0; i < script->alias_count; i++) {
        if (script->aliases[i]->is_queue == is_queue && strcasecmp(script->aliases[i]->name, name) == 0) {
            return script->aliases[i];
        }
    }
    if (script->alias_count == MOST_ALIASES) {
        scanner_refuse(&grammar->in, grammar->statement, "a script can name at most 1,000 databases and queues",
                       "divide it");
    }
    if (strpbrk(name, ":/=@") != NULL) {
        scanner_refuse(&grammar->in, grammar->statement, "expected a name for the server, but found a URL or a path",
                       "give both, as in DB shop URL \"postgresql://app@db1/shop\"");
    }
    struct alias *alias = ARENA_NEW(grammar->arena, struct alias, 1);
    *alias = (struct alias){name, .line = grammar->statement->line, .is_queue = is_queue};
    *ARENA_PUSH(grammar->arena, script->aliases, script->alias_count) = alias;
    return alias;
}

void grammar_give_url(struct grammar *grammar, struct alias *alias, const char *url)
{
    if (alias->url != NULL && !text_equal(alias->url, url)) {
        scanner_refuse(&grammar->in, grammar->statement,
                       arena_format(grammar->arena, "%s has another URL since line %d", alias->name, alias->line),
                       "give each database and queue a name of its own");
    }
    alias->url = url;
    alias->line = grammar->statement->line;
}

struct table_name grammar_table(struct grammar *grammar)
{
    struct table_name table = {.name = scanner_name(&grammar->in, "a table's name")};
    if (scanner_take_quietly(&grammar->in, ".")) {
        table.owner = table.name;
        table.name = scanner_name(&grammar->in, "a table's name");
    }
    return table;
}

static bool take_prefixed(struct grammar *grammar, const char *prefix, const char *phrase)
{
    phrase = prefix != NULL ? arena_format(grammar->arena, "%s %s", prefix, phrase) : phrase;
    return scanner_sees(&grammar->in, phrase) && scanner_take(&grammar->in, phrase);
}

struct table_name grammar_tables(struct grammar *grammar, const char *prefix)
{
    struct table_name tables = {0};
    if (take_prefixed(grammar, prefix, "ALL")) {
        return tables;
    }
    if (take_prefixed(grammar, prefix, "OWNER LIKE")) {
        tables.owner_pattern = scanner_quoted(&grammar->in, "a pattern in quotes");
    }
    if (take_prefixed(grammar, prefix, "NAME LIKE")) {
        tables.name_pattern = scanner_quoted(&grammar->in, "a pattern in quotes");
    }
    return tables.owner_pattern != NULL || tables.name_pattern != NULL ? tables : grammar_table(grammar);
}

const char *grammar_column(struct grammar *grammar)
{
    struct buffer quoted = {0};
    script_add_quoted(&quoted, scanner_name(&grammar->in, "a column's name").text);
    return buffer_finish(&quoted, grammar->arena);
}

const char *grammar_schema(struct grammar *grammar)
{
    const struct token *token = scanner_token(&grammar->in);
    const char *schema = script_name_folded(
        (struct script_name){scanner_name(&grammar->in, "a schema's name").text, false}, grammar->arena);
    if (!control_schema_is_valid(schema)) {
        scanner_refuse(&grammar->in, token, "expected a Capture schema of " SCHEMA_NAME_RULE,
                       "choose another name; it becomes part of the names of slots and tables");
    }
    return schema;
}

void grammar_set_name(struct grammar *grammar, struct script_task *task)
{
    scanner_need(&grammar->in, "SETNAME");
    task->set = scanner_name(&grammar->in, "a set's name");
    if (scanner_take(&grammar->in, "APPLYQUAL")) {
        task->qualifier = scanner_name(&grammar->in, "an Apply qualifier");
    }
}
