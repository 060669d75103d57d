#include "drivers/mysql/history/column_type.h"

#include "drivers/mysql/tokens.h"

static const struct spelling {
    const char *name;
    int64_t size; /* unless an argument gives it */
    enum my_type family;
    bool is_bytes;
} spellings[] = {
    {"tinyint", 8, MY_INTEGER, false},
    {"bool", 8, MY_INTEGER, false},
    {"boolean", 8, MY_INTEGER, false},
    {"smallint", 16, MY_INTEGER, false},
    {"mediumint", 24, MY_INTEGER, false},
    {"int", 32, MY_INTEGER, false},
    {"integer", 32, MY_INTEGER, false},
    {"bigint", 64, MY_INTEGER, false},
    {"bit", 1, MY_BIT, false},
    {"year", 4, MY_YEAR, false},
    {"decimal", 10, MY_DECIMAL, false},
    {"numeric", 10, MY_DECIMAL, false},
    {"dec", 10, MY_DECIMAL, false},
    {"float", 0, MY_FLOAT, false},
    {"double", 0, MY_DOUBLE, false},
    {"date", 0, MY_DATE, false},
    {"time", 0, MY_TIME, false},
    {"datetime", 0, MY_DATETIME, false},
    {"timestamp", 0, MY_TIMESTAMP, false},
    {"char", 1, MY_CHAR, false},
    {"character", 1, MY_CHAR, false},
    {"varchar", 0, MY_VARCHAR, false},
    {"tinytext", UINT8_MAX, MY_TEXT, false},
    {"text", UINT16_MAX, MY_TEXT, false},
    {"mediumtext", (1 << 24) - 1, MY_TEXT, false},
    {"longtext", UINT32_MAX, MY_TEXT, false},
    {"binary", 1, MY_CHAR, true},
    {"varbinary", 0, MY_VARCHAR, true},
    {"tinyblob", UINT8_MAX, MY_TEXT, true},
    {"blob", UINT16_MAX, MY_TEXT, true},
    {"mediumblob", (1 << 24) - 1, MY_TEXT, true},
    {"longblob", UINT32_MAX, MY_TEXT, true},
    {"enum", 0, MY_ENUM, false},
    {"set", 0, MY_SET, false},
};

static bool take_number(struct cursor *in, int64_t *number)
{
    struct token token = token_next(in);
    return token.kind == TOKEN_WORD && text_parse_integer(token.start, token.length, number) && *number <= UINT32_MAX;
}

/* False where arguments make the server choose another type or round values, as in TEXT(300) and FLOAT(7,2). */
static bool read_arguments(struct column_type *type)
{
    struct cursor in = type->arguments;
    int64_t first = 0;
    int64_t second = 0;
    if (!token_skip(&in, "(") || type->family == MY_ENUM || type->family == MY_SET) {
        return true;
    }
    if (!take_number(&in, &first) || (token_skip(&in, ",") && !take_number(&in, &second)) || second > MOST_DIGITS) {
        return false;
    }
    switch (type->family) {
    case MY_INTEGER: /* a display width */
        return true;
    case MY_TIME:
    case MY_DATETIME:
    case MY_TIMESTAMP:
        type->scale = first <= MOST_TIME_DIGITS ? (int)first : 0;
        return true;
    case MY_FLOAT:
    case MY_DOUBLE:
    case MY_TEXT:
        return false;
    default:
        type->size = first;
        type->scale = (int)second;
        return true;
    }
}

struct column_type column_type_take(struct cursor *in)
{
    struct column_type type = {.name = token_next(in)};
    for (const struct spelling *spelling = spellings; spelling < spellings + COUNT_OF(spellings); spelling++) {
        if (token_is(type.name, spelling->name)) {
            type.family = spelling->family;
            type.size = spelling->size;
            type.is_bytes = spelling->is_bytes;
        }
    }
    (void)(type.family == MY_DOUBLE && token_skip(in, "PRECISION"));
    type.family = type.family == MY_CHAR && token_skip(in, "VARYING") ? MY_VARCHAR : type.family;
    const char *start = in->at;
    if (token_skip(in, "(")) {
        while (token_is(token_end_of_item(in), ",")) {
        }
    }
    type.arguments = cursor_over(start, (size_t)(in->at - start));
    type.family = read_arguments(&type) ? type.family : MY_UNKNOWN;
    type.is_filled = type.family == MY_BIT;
    for (struct cursor ahead = *in;; *in = ahead) {
        struct token word = token_next(&ahead);
        if (!TOKEN_IS_ANY(word, "UNSIGNED", "ZEROFILL", "SIGNED")) {
            return type;
        }
        type.is_unsigned |= !token_is(word, "SIGNED");
        type.is_filled |= token_is(word, "ZEROFILL");
    }
}

struct column_type column_type_parse(const char *text)
{
    struct cursor in = cursor_over(text, strlen(text));
    return column_type_take(&in);
}

bool column_type_has_charset(const struct column_type *type)
{
    return type->family >= MY_CHAR && type->family <= MY_SET && !type->is_bytes;
}

static bool tokens_equal(struct token a, struct token b, enum name_case name_case)
{
    SCOPED(arena_free) struct arena arena = {0};
    return (a.kind == TOKEN_SYMBOL) == (b.kind == TOKEN_SYMBOL) &&
           name_compare(name_case, token_name(a, &arena), token_name(b, &arena)) == 0;
}

/* Whether the whole list starts with the items of the other. */
static bool arguments_start_with(struct cursor whole, struct cursor start)
{
    for (struct token token; (token = token_next(&start)).kind != TOKEN_END && !token_is(token, ")");) {
        struct token other = token_next(&whole);
        if (other.kind == TOKEN_END || !tokens_equal(token, other, CASE_MATTERS)) {
            return false;
        }
    }
    return true;
}

bool column_type_may_repeat_labels(const struct column_type *type)
{
    bool may = false;
    struct cursor in = type->arguments;
    for (struct token label; type->family >= MY_ENUM && !may && (label = token_next(&in)).kind != TOKEN_END;) {
        struct cursor rest = in;
        for (struct token other; label.kind != TOKEN_SYMBOL && (other = token_next(&rest)).kind != TOKEN_END;) {
            may |= tokens_equal(label, other, CASE_FOLDS_UNICODE);
        }
    }
    return may;
}

bool column_type_equal(const struct column_type *a, const struct column_type *b)
{
    if (a->family != b->family || a->is_unsigned != b->is_unsigned || a->is_bytes != b->is_bytes) {
        return false;
    }
    if (a->family != MY_UNKNOWN && a->family != MY_ENUM && a->family != MY_SET) {
        return a->size == b->size && a->scale == b->scale;
    }
    return tokens_equal(a->name, b->name, CASE_FOLDS_ASCII) && arguments_start_with(a->arguments, b->arguments) &&
           arguments_start_with(b->arguments, a->arguments);
}

/* A BINARY would get more zero bytes, and a CHAR would drop the spaces at the end of another type's text. */
static bool string_widens(const struct column_type *former, const struct column_type *later)
{
    if (later->family < former->family || later->family > MY_TEXT || former->is_bytes != later->is_bytes ||
        (former->family == MY_CHAR && former->is_bytes)) {
        return false;
    }
    bool becomes_bytes = former->family != MY_TEXT && later->family == MY_TEXT && !former->is_bytes;
    return former->size * (becomes_bytes ? CHARACTER_BYTES : 1) <= later->size;
}

bool column_type_widens(const struct column_type *former, const struct column_type *later)
{
    if (column_type_equal(former, later)) {
        return true;
    }
    bool is_alike = former->family == later->family && former->is_unsigned >= later->is_unsigned;
    switch (former->family) {
    case MY_INTEGER:
    case MY_BIT:
        return is_alike && former->size < later->size;
    case MY_DECIMAL:
        return is_alike && former->scale <= later->scale && former->size - former->scale <= later->size - later->scale;
    case MY_TIME:
    case MY_DATETIME:
    case MY_TIMESTAMP:
        return is_alike && former->scale <= later->scale;
    case MY_CHAR:
    case MY_VARCHAR:
    case MY_TEXT:
        return string_widens(former, later);
    case MY_ENUM:
    case MY_SET:
        return is_alike && arguments_start_with(later->arguments, former->arguments);
    default:
        return false;
    }
}
