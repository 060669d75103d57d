/* Helpers for parsing MySQL's statements. They skip comments, except the text of those that the server executes. */
#pragma once

#include "db/sql/lexer.h"

/* Under the default sql_mode. */
#define MY_SYNTAX                                                                                                      \
    {                                                                                                                  \
        .backslash_escapes = true, .double_quoted_strings = true, .hash_comments = true, .spaced_comments = true,      \
        .executable_comments = true, .mariadb_comments = true                                                          \
    }

/* Whether the input starts with exactly these bytes. */
bool token_comes(const struct cursor *in, const char *text);
/* Text in double quotes comes as TOKEN_NAME, since under ANSI_QUOTES it is one. */
struct token token_next(struct cursor *in);
struct token token_peek(struct cursor in);
/* Takes the next token if it is that word or symbol. */
bool token_skip(struct cursor *in, const char *word);
/* Moves past the word's next occurrence, or to the end. Returns the token at which it stopped. */
struct token token_find(struct cursor *in, const char *word);
bool token_occurs(struct cursor in, const char *word);
/* Moves past the next comma or closing parenthesis outside nested parentheses, and returns that token. */
struct token token_end_of_item(struct cursor *in);
/* Moves past the next list in parentheses, and returns its text, parentheses included. */
char *token_take_list(struct cursor *in, struct arena *arena);
/* Whether the name occurs in the text, quoted or not, in any case. */
bool token_mentions_name(struct cursor text, const char *name);
