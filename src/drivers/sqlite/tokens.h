/* Helpers for taking apart the CREATE statements that SQLite stores, which are known to be valid. */
#pragma once

#include "base/buffer.h"
#include "base/text.h"
#include "db/sql/lexer.h"

#define SQLITE_DIALECT_SYNTAX                                                                                          \
    {                                                                                                                  \
        .bracketed_names = true, .literal_tokens = true                                                                \
    }

struct tokens {
    const struct token *items;
    size_t count;
};

/* Leaves out comments. The tokens point into the text. */
struct tokens sqlite_tokenize(const char *text, struct arena *arena);
/* Whether the index is in range, and its token is this keyword or symbol. */
bool sqlite_token_is(struct tokens tokens, size_t index, const char *text);
/* The index of the first such keyword or symbol at or after `from`, at any depth; or the count. */
size_t sqlite_tokens_find(struct tokens tokens, size_t from, const char *text);
/* What follows the first such keyword or symbol outside parentheses; empty if there is none. */
struct tokens sqlite_tokens_after(struct tokens tokens, const char *text);
/* One of the comma-separated items in the first parentheses; empty if there is none. */
struct tokens sqlite_tokens_item(struct tokens tokens, size_t index);
/* What follows the first parentheses. */
struct tokens sqlite_tokens_tail(struct tokens tokens);
/* Each run of white space and comments between the tokens becomes one space. */
const char *sqlite_tokens_text(struct tokens tokens, struct arena *arena);
