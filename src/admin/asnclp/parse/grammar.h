/* The parser's state, and the clauses that several statements share. docs/reference/asnclp.md gives the grammar. */
#pragma once

#include "admin/asnclp/parse/scanner.h"

struct grammar {
    struct scanner in;
    struct asnclp_script *script;
    struct arena *arena;
    const struct token *statement; /* its first token */
    struct task_context context;
    struct text_list clauses; /* the once-only clauses that the current task has had */
    bool runs_later;
    bool has_quit;
};

/* A clause that is accepted and ignored. */
struct ignored_clause {
    const char *phrase;
    const char *reason; /* NULL if it only makes sense on Db2 */
};

enum server_need {
    NEEDS_CAPTURE = 1,
    NEEDS_CONTROL = 2,
    NEEDS_TARGET = 4
};

/* grammar.c */
struct script_task grammar_begin_task(struct grammar *grammar, enum task_kind kind);
/* Fails unless the servers that the task needs have been set. CONTROL and TARGET each default to the other. */
void grammar_add_task(struct grammar *grammar, struct script_task *task, unsigned needs);
/* As scanner_take, but refuses a clause that the task has had already. */
bool grammar_take_once(struct grammar *grammar, const char *phrase);
/* Takes the comma after a list's item. `count` is the number of items so far. */
bool grammar_list_continues(struct grammar *grammar, size_t count);
/* Adds a notice, unless the same text was added before. */
void grammar_notice(struct grammar *grammar, const char *text);
void grammar_ignore(struct grammar *grammar, const char *clause, const char *reason);
/* Takes one of the clauses, which end with a NULL phrase, with a notice. */
bool grammar_take_ignored(struct grammar *grammar, const struct ignored_clause *clauses);
/* Skips the statement's words, up to `until` if that is not NULL. */
void grammar_skip(struct grammar *grammar, const char *until);
bool grammar_take_tablespace(struct grammar *grammar);
/* Refuses the phrase if it comes next. */
void grammar_forbid(struct grammar *grammar, const char *phrase, const char *reason, const char *remedy);
struct alias *grammar_find_alias(struct grammar *grammar, const char *name, bool is_queue);
void grammar_give_url(struct grammar *grammar, struct alias *alias, const char *url);
struct table_name grammar_table(struct grammar *grammar);
/* ALL, OWNER LIKE or NAME LIKE, each after the prefix if that is not NULL; or else a table. */
struct table_name grammar_tables(struct grammar *grammar, const char *prefix);
/* A column name, quoted as in the options of a command line. */
const char *grammar_column(struct grammar *grammar);
const char *grammar_schema(struct grammar *grammar);
void grammar_set_name(struct grammar *grammar, struct script_task *task);
