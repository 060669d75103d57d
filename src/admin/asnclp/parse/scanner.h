/*
 * Splits ASNCLP into tokens, and matches phrases against them. An error lists what was tried at the farthest token.
 * After the first failure nothing matches, so a parser need only check for failure at its end.
 */
#pragma once

#include "admin/asnclp/script.h"

enum {
    MOST_EXPECTED = 48,
    LONGEST_NAME = 256
};

struct token {
    enum token_kind {
        TOKEN_END,
        TOKEN_WORD,
        TOKEN_QUOTED,
        TOKEN_SIGN,
        TOKEN_UNCLOSED
    } kind;
    const char *text; /* without its quotes */
    int line;
    int column; /* in characters, from 1 */
};

struct scanner {
    struct arena *arena;
    struct token *tokens; /* the last is TOKEN_END */
    size_t at;
    size_t farthest;
    const char *expected[MOST_EXPECTED];
    size_t expected_count;
    bool hides_tokens; /* a password may be near, so errors do not quote the input */
    bool has_failed;
    struct error *err;
};

void scanner_start(struct scanner *scanner, const char *text, struct arena *arena, struct error *err);

static inline const struct token *scanner_token(const struct scanner *scanner)
{
    return &scanner->tokens[scanner->at];
}

/*
 * A phrase is keywords and signs with spaces between them. A|B is either keyword, and $ is any name, number or quoted
 * text. The phrase is consumed whole or not at all.
 */
bool scanner_take(struct scanner *scanner, const char *phrase);
/* The same, but an error lists the phrase as expected only if its first word matched. */
bool scanner_take_quietly(struct scanner *scanner, const char *phrase);
bool scanner_sees(const struct scanner *scanner, const char *phrase);
void scanner_need(struct scanner *scanner, const char *phrase);
/* Requires one of the words, which end with NULL, and returns its index. */
int scanner_choose(struct scanner *scanner, const char *const *words);
/* ON, YES or Y; or OFF, NO or N. */
bool scanner_switch(struct scanner *scanner);

/* `what` describes the value for an error. After a failure these return an empty text, or `least`. */
struct script_name scanner_name(struct scanner *scanner, const char *what);
const char *scanner_quoted(struct scanner *scanner, const char *what);
int64_t scanner_number(struct scanner *scanner, int64_t least, const char *what);
/* Minutes, or a duration with its unit. In microseconds. */
int64_t scanner_duration(struct scanner *scanner);

/* Fails with what was expected. */
void scanner_fail(struct scanner *scanner);
/* Fails at a token that is well formed, but not allowed. */
void scanner_refuse(struct scanner *scanner, const struct token *token, const char *reason, const char *remedy);
