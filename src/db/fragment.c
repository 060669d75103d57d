#include "db/fragment.h"

#include "db/piece.h"

const char *fragment_objection(const struct db *db, const char *text)
{
    int depth = 0;
    size_t count = 0;
    struct piece piece;
    for (; (piece = piece_next(&db->driver->dialect, &text)).kind > PIECE_UNCLOSED && depth >= 0; count++) {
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
    for (struct piece piece; text != NULL && (piece = piece_next(&db->driver->dialect, &text)).kind > PIECE_UNCLOSED;) {
        if (piece_spells(piece, name) && text[strspn(text, " ")] != '(') {
            return true;
        }
    }
    return false;
}

bool fragment_has_query(const struct db *db, const char *text)
{
    for (struct piece piece; text != NULL && (piece = piece_next(&db->driver->dialect, &text)).kind > PIECE_UNCLOSED;) {
        if (piece.kind == PIECE_WORD && (piece_spells(piece, "SELECT") || piece_spells(piece, "TABLE"))) {
            return true;
        }
    }
    return false;
}

bool fragment_starts_with(const struct db *db, const char *text, const char *const *words)
{
    struct piece first = piece_next(&db->driver->dialect, &text);
    while (*words != NULL && !piece_spells(first, *words)) {
        words++;
    }
    return *words != NULL;
}
