#include "drivers/mysql/tokens.h"

#include "base/name.h"

bool token_comes(const struct cursor *in, const char *text)
{
    return in->remaining >= strlen(text) && memcmp(in->at, text, strlen(text)) == 0;
}

struct token token_next(struct cursor *in)
{
    static const struct syntax syntax = MY_SYNTAX;
    for (;;) {
        struct token token = lexer_scan(&syntax, in);
        if (token_is(token, "*") && token_comes(in, "/")) {
            cursor_bytes(in, 1); /* the end of an executable comment */
        } else if (token.kind != TOKEN_COMMENT && token.kind != TOKEN_EXECUTABLE_OPENING) {
            token.kind = token.kind == TOKEN_STRING && *token.start == '"' ? TOKEN_NAME : token.kind;
            return token;
        }
    }
}

struct token token_peek(struct cursor in)
{
    return token_next(&in);
}

bool token_skip(struct cursor *in, const char *word)
{
    struct cursor ahead = *in;
    bool found = token_is(token_next(&ahead), word);
    *in = found ? ahead : *in;
    return found;
}

struct token token_find(struct cursor *in, const char *word)
{
    struct token token;
    do {
        token = token_next(in);
    } while (token.kind != TOKEN_END && !token_is(token, word));
    return token;
}

bool token_occurs(struct cursor in, const char *word)
{
    return token_find(&in, word).kind != TOKEN_END;
}

struct token token_end_of_item(struct cursor *in)
{
    for (size_t depth = 0;;) {
        struct token token = token_next(in);
        if (token.kind == TOKEN_END || (depth == 0 && TOKEN_IS_ANY(token, ",", ")"))) {
            return token;
        }
        depth += token_is(token, "(");
        depth -= token_is(token, ")");
    }
}

char *token_take_list(struct cursor *in, struct arena *arena)
{
    const char *opening = token_find(in, "(").start;
    while (token_is(token_end_of_item(in), ",")) {
    }
    return arena_copy(arena, opening, (size_t)(in->at - opening));
}

bool token_mentions_name(struct cursor text, const char *name)
{
    SCOPED(arena_free) struct arena arena = {0};
    bool found = false;
    for (struct token token; !found && (token = token_next(&text)).kind != TOKEN_END;) {
        found = (token.kind == TOKEN_WORD || token.kind == TOKEN_NAME) && token.length <= 3 * strlen(name) + 2 &&
                name_compare(CASE_FOLDS_UNICODE, token_name(token, &arena), name) == 0;
    }
    return found;
}
