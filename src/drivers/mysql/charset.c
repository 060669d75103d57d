#include "drivers/mysql/charset.h"

#include "drivers/mysql/connection.h"

enum {
    LONGEST_CHARACTER = 4,
    CACHE_SIZE = 1 << 16
};

struct conversion {
    uint32_t code;
    bool known;
    uint8_t length; /* 0 if Unicode lacks the character */
    char bytes[LONGEST_CHARACTER];
};

struct charset {
    const char *name;
    struct conversion *cache;
};

struct converter {
    struct arena arena;
    struct charset *charsets;
    size_t count;
    struct result collations; /* number and character set */
};

bool charset_is_utf8(const char *charset)
{
    return text_starts_with(charset, "utf8");
}

static size_t put_utf8(char *out, uint32_t point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    size_t following = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    for (size_t i = following; i > 0; i--, point >>= 6) {
        out[i] = (char)(0x80 | (point & 0x3f));
    }
    out[0] = (char)(leads[following] | point);
    return following + 1;
}

static uint32_t take_unit(struct cursor *in, const char *charset)
{
    if (text_equal(charset, "utf32")) {
        return cursor_u32(in);
    }
    return text_equal(charset, "utf16le") ? __builtin_bswap16(cursor_u16(in)) : cursor_u16(in);
}

static void convert_wide(const char *charset, struct value *value, struct arena *arena)
{
    char *out = arena_take(arena, 2 * (size_t)value->length + LONGEST_CHARACTER);
    size_t length = 0;
    struct cursor in = cursor_over(value->bytes, value->length);
    while (in.remaining > 0) {
        uint32_t point = take_unit(&in, charset);
        if (point >> 10 == 0xd800 >> 10 && text_starts_with(charset, "utf16")) {
            uint32_t low = take_unit(&in, charset);
            point = low >> 10 == 0xdc00 >> 10 ? 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff)) : point;
        }
        if (in.overrun || point > 0x10ffff || point >> 11 == 0xd800 >> 11) {
            return;
        }
        length += put_utf8(out + length, point);
    }
    *value = value_bytes(VALUE_TEXT, out, length);
}

struct value charset_to_latin1(const struct value *text, struct arena *arena)
{
    char *out = arena_zeroed(arena, text->length + 1);
    size_t length = 0;
    for (struct cursor in = cursor_over(text->bytes, text->length); in.remaining > 0;) {
        unsigned lead = cursor_u8(&in);
        out[length++] = (char)(lead < 0x80 ? lead : lead << 6 | (cursor_u8(&in) & 0x3f));
    }
    return value_bytes(VALUE_BLOB, out, length);
}

static size_t character_length(const char *charset, const unsigned char *at, size_t remaining)
{
    static const char *const two_bytes[] = {"big5", "gbk", "gb2312", "euckr", "gb18030"};
    if (at[0] <= 0x80) {
        return 1;
    }
    if (text_equal(charset, "sjis") || text_equal(charset, "cp932")) {
        return at[0] < 0xa0 || at[0] >= 0xe0 ? 2 : 1;
    }
    if (text_equal(charset, "ujis") || text_equal(charset, "eucjpms")) {
        return at[0] == 0x8f ? 3 : 2;
    }
    if (text_equal(charset, "gb18030") && remaining > 1 && at[1] >= '0' && at[1] <= '9') {
        return 4;
    }
    for (size_t i = 0; i < COUNT_OF(two_bytes); i++) {
        if (text_equal(charset, two_bytes[i])) {
            return 2;
        }
    }
    return 1;
}

static struct converter *converter_of(struct my *my)
{
    my->converter = my->converter != NULL ? my->converter : memory_zeroed(sizeof *my->converter);
    return my->converter;
}

bool charset_of_collation(struct db *db, unsigned collation, const char **charset, struct error *err)
{
    struct converter *converter = converter_of(my_of(db));
    struct result *known = &converter->collations;
    if (known->row_count == 0 && !db_query(db, &converter->arena, known, err,
                                           "SELECT id, character_set_name FROM information_schema.collations"
                                           " WHERE id IS NOT NULL AND character_set_name <> 'binary'")) {
        return false;
    }
    *charset = NULL;
    for (size_t i = 0; *charset == NULL && i < known->row_count; i++) {
        *charset = result_integer(known, i, 0) == collation ? result_text(known, i, 1) : NULL;
    }
    return true;
}

static struct conversion *cache_of(struct my *my, const char *name)
{
    struct converter *converter = converter_of(my);
    for (size_t i = 0; i < converter->count; i++) {
        if (text_equal(converter->charsets[i].name, name)) {
            return converter->charsets[i].cache;
        }
    }
    struct conversion *cache = memory_zeroed(CACHE_SIZE * sizeof *cache);
    *ARENA_PUSH(&converter->arena, converter->charsets, converter->count) =
        (struct charset){arena_text(&converter->arena, name), cache};
    return cache;
}

/* The server answers a question mark for what it cannot convert. */
static bool ask_server(struct db *like, const char *charset, const char *character, size_t length,
                       struct conversion *conversion, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED(buffer_free) struct buffer hex = {0};
    SCOPED(db_close_at) struct db *db = NULL;
    struct result answer;
    buffer_add_hex(&hex, character, length);
    bool ok = db_open_again(like, DB_DATA, &db, err) &&
              db_query(db, &arena, &answer, err, "SELECT CONVERT(CONVERT(unhex(%S) USING %N) USING utf8mb4)",
                       buffer_finish(&hex, &arena), charset);
    if (ok) {
        const struct value *text = result_value(&answer, 0, 0);
        bool exists = value_has_bytes(text) && text->length <= LONGEST_CHARACTER &&
                      (text->bytes[0] != '?' || character[0] == '?');
        conversion->length = exists ? (uint8_t)text->length : 0;
        memcpy(conversion->bytes, exists ? text->bytes : "", conversion->length);
    }
    conversion->known = ok;
    return ok;
}

static bool convert_by_server(struct db *db, const char *charset, struct value *value, struct arena *arena,
                              struct error *err)
{
    const unsigned char *in = (const unsigned char *)value->bytes;
    bool extends_ascii = !text_equal(charset, "swe7");
    size_t plain = 0;
    while (extends_ascii && plain < value->length && in[plain] < 0x80) {
        plain++;
    }
    if (plain == value->length) {
        value->tag = VALUE_TEXT;
        return true;
    }
    struct conversion *cache = cache_of(my_of(db), charset);
    SCOPED(buffer_free) struct buffer text = {0};
    bool ok = true;
    bool is_convertible = true;
    for (size_t at = 0, length = 0; ok && is_convertible && at < value->length; at += length) {
        length = character_length(charset, in + at, value->length - at);
        length = length < value->length - at ? length : value->length - at;
        if (extends_ascii && in[at] < 0x80) {
            buffer_add_byte(&text, in[at]);
            continue;
        }
        uint32_t code = 0;
        for (size_t i = 0; i < length; i++) {
            code = code << 8 | in[at + i];
        }
        struct conversion *conversion = &cache[(code ^ (code >> 16) * 257) % CACHE_SIZE];
        ok = (conversion->known && conversion->code == code) ||
             ask_server(db, charset, value->bytes + at, length, conversion, err);
        conversion->code = code;
        is_convertible = conversion->length > 0;
        buffer_add(&text, conversion->bytes, conversion->length);
    }
    if (ok && is_convertible) {
        *value = value_bytes(VALUE_TEXT, arena_copy(arena, text.bytes, text.length), text.length);
    }
    return ok;
}

bool charset_convert(struct db *db, const char *charset, enum encoding encoding, struct value *value,
                     struct arena *arena, struct error *err)
{
    value->tag = charset_is_utf8(charset) ? VALUE_TEXT : VALUE_BLOB;
    if (value->tag == VALUE_TEXT || encoding == ENCODING_ENGINE_BINARY) {
        return true;
    }
    if (text_starts_with(charset, "utf") || text_equal(charset, "ucs2")) {
        convert_wide(charset, value, arena);
        return true;
    }
    return convert_by_server(db, charset, value, arena, err);
}

void converter_free(struct converter *converter)
{
    if (converter != NULL) {
        for (size_t i = 0; i < converter->count; i++) {
            free(converter->charsets[i].cache);
        }
        arena_free(&converter->arena);
        free(converter);
    }
}
