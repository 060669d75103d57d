/* Cuts SQL into tokens by the rules of its dialect. The text must be in UTF-8, or in a single-byte character set. */
#pragma once

#include "base/cursor.h"
#include "base/memory.h"
#include "db/sql/syntax.h"

enum token_kind {
    TOKEN_END,
    TOKEN_UNCLOSED, /* only from lexer_next: a quote or a comment with no end */
    TOKEN_COMMENT,
    TOKEN_EXECUTABLE_OPENING, /* only from lexer_scan: the start of an executable comment, with its version */
    TOKEN_WORD,
    TOKEN_NAME, /* in quotes */
    TOKEN_STRING,
    TOKEN_LITERAL, /* a number or a blob, where the syntax has literal_tokens */
    TOKEN_SYMBOL,  /* one byte */
};

struct token {
    enum token_kind kind;
    bool follows_space; /* or a comment that was skipped */
    bool is_unclosed;   /* a quote or a comment that runs to the end of the text */
    const char *start;  /* quotes included */
    size_t length;
};

/*
 * Takes the next token of SQL that a server has accepted, comments included. The text of an executable comment comes as
 * ordinary tokens, and its end as two symbols.
 */
struct token lexer_scan(const struct syntax *syntax, struct cursor *in);

/*
 * Both take the next token of SQL that a person wrote, which ends with a NUL. An executable comment counts as a string.
 * At TOKEN_UNCLOSED, as at TOKEN_END, *text stays where it is.
 */
struct token lexer_next_or_comment(const struct syntax *syntax, const char **text);
struct token lexer_next(const struct syntax *syntax, const char **text);

static inline bool token_ends_text(struct token token)
{
    return token.kind == TOKEN_END || token.kind == TOKEN_UNCLOSED;
}

/* Whether the token is that symbol, or that unquoted word in any case. */
bool token_is(struct token token, const char *word);
/* The same for any word in a list that ends with NULL. */
bool token_is_any(struct token token, const char *const *words);
#define TOKEN_IS_ANY(token, ...) token_is_any((token), (const char *const[]){__VA_ARGS__, NULL})
/* Whether the token is that name, quoted or not, in any case of its ASCII letters. */
bool token_is_name(struct token token, const char *name);
/* The token's text, without quotes around a name or a string. Backslash escapes stay as they are. */
char *token_name(struct token token, struct arena *arena);
