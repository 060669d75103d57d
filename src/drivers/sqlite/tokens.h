/* Just enough of SQLite's syntax to take apart the CREATE statements that it stores, which are known to be valid. */
#ifndef SPILLWAY_DRIVERS_SQLITE_TOKENS_H
#define SPILLWAY_DRIVERS_SQLITE_TOKENS_H

#include "base/buffer.h"
#include "base/text.h"

enum token_kind {
    TOKEN_WORD,
    TOKEN_QUOTED_NAME,
    TOKEN_STRING,
    TOKEN_OTHER, /* a number, a blob, or one character of punctuation */
};

struct token {
    enum token_kind kind;
    bool spaced; /* white space or a comment came before it */
    const char *start;
    size_t length;
};

struct tokens {
    const struct token *items;
    size_t count;
};

/* Leaves out comments. The tokens point into the text. */
struct tokens sqlite_tokenize(const char *text, struct arena *arena);
/* Whether there is such a token, and it is this keyword or punctuation. */
bool sqlite_token_is(struct tokens tokens, size_t index, const char *text);
/* The index of the first such token from there on, at any depth; or the count. */
size_t sqlite_tokens_find(struct tokens tokens, size_t from, const char *text);
/* Without its quotes. */
const char *sqlite_token_name(const struct token *token, struct arena *arena);
/* What follows the first such keyword or punctuation outside parentheses; empty if there is none. */
struct tokens sqlite_tokens_after(struct tokens tokens, const char *text);
/* One of the comma-separated items in the first parentheses; empty if there is none. */
struct tokens sqlite_tokens_item(struct tokens tokens, size_t index);
/* What follows the first parentheses. */
struct tokens sqlite_tokens_tail(struct tokens tokens);
const char *sqlite_tokens_text(struct tokens tokens, struct arena *arena);

#endif
