#include "db/fragment.h"

#include <ctype.h>
#include <strings.h>

struct piece {
    enum {
        PIECE_END,
        PIECE_UNCLOSED,
        PIECE_WORD,
        PIECE_NAME,
        PIECE_STRING,
        PIECE_SIGN
    } kind;
    const char *start;
    size_t length;
};

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || (unsigned char)byte >= 0x80;
}

/* NULL if a comment is not closed. */
static const char *skip_space(const char *at)
{
    while (at != NULL && (isspace((unsigned char)*at) || text_starts_with(at, "--") || text_starts_with(at, "/*"))) {
        if (*at == '/') {
            at = strstr(at + 2, "*/");
            at = at != NULL ? at + 2 : NULL;
        } else {
            at += *at == '-' ? strcspn(at, "\n") : 1;
        }
    }
    return at;
}

static const char *skip_quoted(const char *at, bool has_escapes)
{
    for (char quote = *at++; *at != '\0'; at++) {
        if (at[1] != '\0' && ((has_escapes && *at == '\\') || (*at == quote && at[1] == quote))) {
            at++;
        } else if (*at == quote) {
            return at + 1;
        }
    }
    return NULL;
}

/* A dollar quote is no string on every engine, but then it is no SQL either. */
static const char *skip_dollar_quoted(const char *at, size_t tag)
{
    for (const char *end = at + tag; *end != '\0'; end++) {
        if (strncmp(end, at, tag) == 0) {
            return end + tag;
        }
    }
    return NULL;
}

static struct piece next_piece(const struct db *db, const char **text)
{
    const char *prefix = db->driver->dialect.escape_string_prefix;
    const char *start = skip_space(*text);
    if (start == NULL || *start == '\0') {
        return (struct piece){.kind = start == NULL ? PIECE_UNCLOSED : PIECE_END};
    }
    size_t prefix_length = prefix != NULL ? strlen(prefix) : 0;
    size_t word = *start == '$';
    while (is_word_byte(start[word])) {
        word++;
    }
    struct piece piece = {PIECE_STRING, start, 0};
    if (prefix != NULL && strncasecmp(start, prefix, prefix_length) == 0 && start[prefix_length] == '\'') {
        *text = skip_quoted(start + prefix_length, true);
    } else if (strchr("'\"`", *start) != NULL) {
        piece.kind = *start == '\'' ? PIECE_STRING : PIECE_NAME;
        *text = skip_quoted(start, false);
    } else if (*start == '$' && start[word] == '$') {
        *text = skip_dollar_quoted(start, word + 1);
    } else {
        while (word > 0 && (is_word_byte(start[word]) || start[word] == '$')) {
            word++;
        }
        piece.kind = word > 0 ? PIECE_WORD : PIECE_SIGN;
        *text = start + (word > 0 ? word : 1);
    }
    return *text == NULL ? (struct piece){.kind = PIECE_UNCLOSED}
                         : (struct piece){piece.kind, start, (size_t)(*text - start)};
}

static bool spells(struct piece piece, const char *name)
{
    if (piece.kind != PIECE_NAME) {
        return piece.kind == PIECE_WORD && strlen(name) == piece.length &&
               strncasecmp(piece.start, name, piece.length) == 0;
    }
    const char *at = piece.start + 1;
    const char *end = piece.start + piece.length - 1;
    for (; at < end && tolower((unsigned char)*at) == tolower((unsigned char)*name); name++) {
        at += *at == *end ? 2 : 1;
    }
    return at == end && *name == '\0';
}

const char *fragment_objection(const struct db *db, const char *text)
{
    int depth = 0;
    size_t count = 0;
    struct piece piece;
    for (; (piece = next_piece(db, &text)).kind > PIECE_UNCLOSED && depth >= 0; count++) {
        if (*piece.start == ';') {
            return "it has a semicolon";
        }
        depth += (*piece.start == '(') - (*piece.start == ')');
    }
    return piece.kind == PIECE_UNCLOSED ? "a quote or a comment in it is not closed"
           : depth != 0                 ? "its parentheses do not match"
           : count == 0                 ? "it is empty"
                                        : NULL;
}

bool fragment_mentions(const struct db *db, const char *text, const char *name)
{
    for (struct piece piece; text != NULL && (piece = next_piece(db, &text)).kind > PIECE_UNCLOSED;) {
        if (spells(piece, name) && text[strspn(text, " ")] != '(') {
            return true;
        }
    }
    return false;
}

bool fragment_has_query(const struct db *db, const char *text)
{
    for (struct piece piece; text != NULL && (piece = next_piece(db, &text)).kind > PIECE_UNCLOSED;) {
        if (piece.kind == PIECE_WORD && (spells(piece, "SELECT") || spells(piece, "TABLE"))) {
            return true;
        }
    }
    return false;
}

bool fragment_starts_with(const struct db *db, const char *text, const char *const *words)
{
    struct piece first = next_piece(db, &text);
    while (*words != NULL && !spells(first, *words)) {
        words++;
    }
    return *words != NULL;
}
