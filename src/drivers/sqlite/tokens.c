#include "drivers/sqlite/tokens.h"

#include <ctype.h>
#include <strings.h>

static bool is_word_character(char character)
{
    return isalnum((unsigned char)character) || character == '_' || character == '$' || (character & 0x80) != 0;
}

static const char *skip_space(const char *at)
{
    for (;;) {
        if (isspace((unsigned char)*at)) {
            at++;
        } else if (text_starts_with(at, "--")) {
            at += strcspn(at, "\n");
        } else if (text_starts_with(at, "/*")) {
            const char *end = strstr(at + 2, "*/");
            at = end != NULL ? end + 2 : at + strlen(at);
        } else {
            return at;
        }
    }
}

static const char *skip_quoted(const char *at)
{
    char closing = *at == '[' ? ']' : *at;
    for (at++; *at != '\0'; at++) {
        if (*at == closing && (closing == ']' || *++at != closing)) {
            return closing == ']' ? at + 1 : at;
        }
    }
    return at;
}

static const char *skip_number(const char *at)
{
    bool hexadecimal = strncasecmp(at, "0x", 2) == 0;
    do {
        at++;
    } while (is_word_character(*at) || *at == '.' ||
             ((*at == '+' || *at == '-') && !hexadecimal && (at[-1] == 'e' || at[-1] == 'E')));
    return at;
}

static const char *skip_token(const char *at, enum token_kind *kind)
{
    *kind = TOKEN_OTHER;
    if (strchr("'\"`[", *at) != NULL) {
        *kind = *at == '\'' ? TOKEN_STRING : TOKEN_QUOTED_NAME;
        return skip_quoted(at);
    }
    if (strncasecmp(at, "x'", 2) == 0) {
        return skip_quoted(at + 1);
    }
    if (isdigit((unsigned char)at[0]) || (at[0] == '.' && isdigit((unsigned char)at[1]))) {
        return skip_number(at);
    }
    if (!is_word_character(*at)) {
        return at + 1;
    }
    *kind = TOKEN_WORD;
    while (is_word_character(*at)) {
        at++;
    }
    return at;
}

struct tokens sqlite_tokenize(const char *text, struct arena *arena)
{
    struct token *items = NULL;
    size_t count = 0;
    for (const char *start = skip_space(text); *start != '\0'; start = skip_space(text)) {
        struct token token = {.spaced = start != text, .start = start};
        text = skip_token(start, &token.kind);
        token.length = (size_t)(text - start);
        *ARENA_PUSH(arena, items, count) = token;
    }
    return (struct tokens){items, count};
}

bool sqlite_token_is(struct tokens tokens, size_t index, const char *text)
{
    return index < tokens.count && tokens.items[index].length == strlen(text) &&
           strncasecmp(tokens.items[index].start, text, strlen(text)) == 0;
}

size_t sqlite_tokens_find(struct tokens tokens, size_t from, const char *text)
{
    while (from < tokens.count && !sqlite_token_is(tokens, from, text)) {
        from++;
    }
    return from;
}

const char *sqlite_token_name(const struct token *token, struct arena *arena)
{
    if (token->kind != TOKEN_QUOTED_NAME && token->kind != TOKEN_STRING) {
        return arena_copy(arena, token->start, token->length);
    }
    struct buffer name = {0};
    for (size_t i = 1; i + 1 < token->length; i++) {
        buffer_add_byte(&name, token->start[i]);
        i += token->start[0] != '[' && token->start[i] == token->start[0];
    }
    return buffer_finish(&name, arena);
}

/* The index of the first such token outside parentheses, or the count. */
static size_t find_outermost(struct tokens tokens, const char *text)
{
    int depth = 0;
    for (size_t i = 0; i < tokens.count; i++) {
        if (depth == 0 && sqlite_token_is(tokens, i, text)) {
            return i;
        }
        depth += sqlite_token_is(tokens, i, "(") - sqlite_token_is(tokens, i, ")");
    }
    return tokens.count;
}

struct tokens sqlite_tokens_after(struct tokens tokens, const char *text)
{
    size_t next = find_outermost(tokens, text) + 1;
    return next < tokens.count ? (struct tokens){tokens.items + next, tokens.count - next} : (struct tokens){0};
}

struct tokens sqlite_tokens_item(struct tokens tokens, size_t index)
{
    tokens = sqlite_tokens_after(tokens, "(");
    tokens.count = find_outermost(tokens, ")");
    for (; index > 0; index--) {
        tokens = sqlite_tokens_after(tokens, ",");
    }
    tokens.count = find_outermost(tokens, ",");
    return tokens;
}

struct tokens sqlite_tokens_tail(struct tokens tokens)
{
    return sqlite_tokens_after(sqlite_tokens_after(tokens, "("), ")");
}

const char *sqlite_tokens_text(struct tokens tokens, struct arena *arena)
{
    struct buffer text = {0};
    for (size_t i = 0; i < tokens.count; i++) {
        buffer_add_text(&text, i > 0 && tokens.items[i].spaced ? " " : "");
        buffer_add(&text, tokens.items[i].start, tokens.items[i].length);
    }
    return buffer_finish(&text, arena);
}
