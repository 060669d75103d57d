#include "drivers/feed/document.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/text.h"

enum {
    LONGEST_NUMBER = 400
};

static bool continues_number(char byte)
{
    return isdigit((unsigned char)byte) || byte == '.' || byte == 'e' || byte == 'E' || byte == '+' || byte == '-';
}

/* A whole string or number, or else one byte. The text is not at its end. */
static struct cursor next_token(struct cursor *text)
{
    size_t length = 1;
    if (*text->at == '"') {
        while (length < text->remaining && text->at[length] != '"') {
            length += text->at[length] == '\\' ? 2 : 1;
        }
        length = length < text->remaining ? length + 1 : text->remaining;
    } else if (*text->at == '-' || isdigit((unsigned char)*text->at)) {
        while (length < text->remaining && continues_number(text->at[length])) {
            length++;
        }
    }
    return cursor_over(cursor_bytes(text, length), length);
}

/* The parser takes tens of bytes for each value, so the values are counted before parsing. */
static bool check_bounds(struct cursor text, struct error *err)
{
    for (int depth = 0, values = 0; text.remaining > 0;) {
        char first = *next_token(&text).at;
        depth += (first == '{' || first == '[') - (first == '}' || first == ']');
        values += first == ',' || first == '{' || first == '[';
        if (depth > FEED_DEEPEST) {
            return error_set(err, ERROR_STOP, "its nesting is deeper than the limit of %d levels", FEED_DEEPEST);
        }
        if (values > FEED_MOST_VALUES) {
            return error_set(err, ERROR_STOP, "it has more than the limit of %d values", FEED_MOST_VALUES);
        }
    }
    return true;
}

bool feed_document_parse(struct cursor text, json_t **root, int *line, struct error *err)
{
    json_error_t problem;
    *root = NULL;
    *line = 0;
    if (!check_bounds(text, err)) {
        return false;
    }
    if (text.remaining > 0 && memchr(text.at, '\0', text.remaining) != NULL) {
        return error_set(err, ERROR_STOP, "it has NUL bytes, as a damaged file or one in UTF-16 does");
    }
    *root = json_loadb(text.at, text.remaining, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY, &problem);
    if (*root == NULL) {
        *line = problem.line;
        return error_set(err, ERROR_STOP, "it is not JSON in UTF-8: %s, at column %d", problem.text, problem.column);
    }
    if (!json_is_object(*root)) {
        json_decref(*root);
        *root = NULL;
        return error_set(err, ERROR_STOP, "it is not a JSON object");
    }
    return true;
}

struct cursor feed_document_find_number(struct cursor text, double number)
{
    struct cursor found = {0};
    while (text.remaining > 0) {
        struct cursor token = next_token(&text);
        if (*token.at != '-' && !isdigit((unsigned char)*token.at)) {
            continue;
        }
        if (token.remaining > LONGEST_NUMBER) {
            return (struct cursor){0};
        }
        char digits[LONGEST_NUMBER + 1];
        memcpy(digits, token.at, token.remaining);
        digits[token.remaining] = '\0';
        if (strpbrk(digits, ".eE") == NULL || strtod(digits, NULL) != number) {
            continue;
        }
        while (strpbrk(digits, "eE") == NULL && digits[token.remaining - 1] == '0' &&
               digits[token.remaining - 2] != '.') {
            token.remaining--;
        }
        if (found.at != NULL &&
            (found.remaining != token.remaining || memcmp(found.at, digits, found.remaining) != 0)) {
            return (struct cursor){0};
        }
        found = token;
    }
    return found;
}

bool feed_document_require_members(json_t *object, const char *const *names, struct error *err)
{
    for (void *at = json_object_iter(object); at != NULL; at = json_object_iter_next(object, at)) {
        const char *const *name = names;
        while (*name != NULL && !text_equal(*name, json_object_iter_key(at))) {
            name++;
        }
        if (*name == NULL) {
            SCOPED(buffer_free) struct buffer known = {0};
            for (name = names; *name != NULL; name++) {
                buffer_add_format(&known, "%s%s", name > names ? ", " : "", *name);
            }
            error_set(err, ERROR_STOP, "it has a member \"%.80s\", which is none of: %s", json_object_iter_key(at),
                      buffer_text(&known));
            return false;
        }
    }
    return true;
}

const char *feed_document_name(const json_t *value)
{
    const char *text = json_string_value(value);
    size_t length = json_string_length(value);
    for (size_t i = 0; i < length; i++) {
        if (iscntrl((unsigned char)text[i])) {
            return NULL;
        }
    }
    return length > 0 ? text : NULL;
}
