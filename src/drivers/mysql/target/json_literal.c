#include "drivers/mysql/target/json_literal.h"

#include <math.h>
#include <stdlib.h>

#include "drivers/mysql/binlog/json.h"
#include "drivers/mysql/target/escape.h"

static bool is_among(char byte, const char *bytes)
{
    return byte != '\0' && strchr(bytes, byte) != NULL;
}

/* A string with its quotes, a number, a word, or one other byte. Empty at the end. */
static struct cursor take_token(struct cursor *in)
{
    size_t length = in->remaining > 0;
    if (length > 0 && *in->at == '"') {
        while (length < in->remaining && in->at[length] != '"') {
            length += in->at[length] == '\\' ? 2 : 1;
        }
        length = length < in->remaining ? length + 1 : in->remaining;
    } else if (length > 0 && !is_among(*in->at, "{}[],: ")) {
        while (length < in->remaining && !is_among(in->at[length], "{}[],: \"")) {
            length++;
        }
    }
    return cursor_over(cursor_bytes(in, length), length);
}

static bool is_word(struct cursor token, const char *word)
{
    return token.remaining == strlen(word) && memcmp(token.at, word, token.remaining) == 0;
}

static bool is_number(struct cursor token)
{
    bool is = is_among(token.at[0], "-0123456789");
    for (size_t i = 1; is && i < token.remaining; i++) {
        is = is_among(token.at[i], "0123456789.e") || (token.at[i - 1] == 'e' && is_among(token.at[i], "+-"));
    }
    return is;
}

/* The parser divides the digits by a power of ten, which is exact while a double holds both. */
static bool parses_exactly(struct cursor number)
{
    enum {
        SURE_LENGTH = 16 /* 15 digits and the point */
    };
    const char *end = number.at + number.remaining;
    const char *point = memchr(number.at, '.', number.remaining);
    bool has_spare_zero = point != NULL && end[-1] == '0' && end - point > 2;
    return number.remaining <= SURE_LENGTH && memchr(number.at, 'e', number.remaining) == NULL && !has_spare_zero;
}

/* A number counts as a double only if the server would print that double the same way; otherwise it stays a decimal. */
static void add_number(struct cursor number, struct buffer *out)
{
    size_t start = out->length;
    buffer_add(out, number.at, number.remaining);
    const char *text = buffer_text(out) + start;
    if (strchr(text, 'e') != NULL || strchr(text, '.') == NULL) {
        return;
    }
    SCOPED(buffer_free) struct buffer printed = {0};
    double real = strtod(text, NULL);
    if (isfinite(real)) {
        json_add_double(&printed, real);
    }
    buffer_add_text(out, is_word(number, buffer_text(&printed)) ? "e0" : "");
}

static void add_string(struct cursor quoted, struct buffer *out)
{
    buffer_add_text(out, "JSON_UNQUOTE('");
    my_add_escaped(out, quoted.at, quoted.remaining);
    buffer_add_text(out, "')");
}

/* Text that is not a JSON document is left for the server to refuse as a string. */
static bool needs_constructor(struct cursor text)
{
    bool needs = false;
    int depth = 0;
    for (struct cursor token; (token = take_token(&text)).remaining > 0;) {
        depth += is_among(*token.at, "{[") - is_among(*token.at, "}]");
        if (depth < 0 || (depth == 0 && text.remaining > 0)) {
            return false;
        }
        if (is_number(token)) {
            needs |= !parses_exactly(token);
        } else if (!is_among(*token.at, "{}[],: \"") && !is_word(token, "true") && !is_word(token, "false") &&
                   !is_word(token, "null")) {
            return false;
        }
    }
    return needs && depth == 0;
}

bool json_add_constructor(struct cursor text, struct buffer *out)
{
    if (!needs_constructor(text)) {
        return false;
    }
    buffer_add_text(out, "CAST(");
    for (struct cursor token; (token = take_token(&text)).remaining > 0;) {
        char first = *token.at;
        if (first == '"') {
            add_string(token, out);
        } else if (is_number(token)) {
            add_number(token, out);
        } else if (is_among(first, "{}[]:")) {
            buffer_add_text(out, first == '{'   ? "JSON_OBJECT("
                                 : first == '[' ? "JSON_ARRAY("
                                 : first == ':' ? ","
                                                : ")");
        } else {
            buffer_add(out, token.at, token.remaining);
        }
    }
    buffer_add_text(out, " AS JSON)");
    return true;
}
