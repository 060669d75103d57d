#include "db/value/json_digest.h"

#include <ctype.h>
#include <jansson.h>

#include "db/value/number.h"

enum {
    DEEPEST = 500
};

static bool skip(struct cursor *in, char wanted)
{
    while (in->remaining > 0 && isspace((unsigned char)*in->at)) {
        cursor_bytes(in, 1);
    }
    return in->remaining > 0 && *in->at == wanted && cursor_bytes(in, 1) != NULL;
}

static uint64_t hash_bytes(const void *bytes, size_t length, uint64_t seed)
{
    struct value value = value_bytes(VALUE_BLOB, bytes, length);
    return value_hash(&value, seed);
}

/* The opening quote has been taken. */
static uint64_t digest_string(struct cursor *in)
{
    const char *start = in->at;
    bool has_escapes = false;
    for (uint8_t byte; (byte = cursor_u8(in)) != '"' && !in->overrun;) {
        has_escapes |= byte == '\\' && cursor_bytes(in, 1) != NULL;
    }
    size_t length = (size_t)(in->at - start);
    if (in->overrun) {
        return 0;
    }
    json_auto_t *string =
        has_escapes ? json_loadb(start - 1, length + 1, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL) : NULL;
    uint64_t digest = string != NULL ? hash_bytes(json_string_value(string), json_string_length(string), '"')
                                     : hash_bytes(start, length - 1, '"');
    return digest;
}

static bool is_of_word(char byte)
{
    return isalnum((unsigned char)byte) || byte == '+' || byte == '-' || byte == '.';
}

static uint64_t digest_word(struct cursor *in)
{
    size_t length = 0;
    while (length < in->remaining && is_of_word(in->at[length])) {
        length++;
    }
    if (length == 0) {
        cursor_spoil(in);
        return 0;
    }
    struct cursor word = cursor_over(cursor_bytes(in, length), length);
    SCOPED(buffer_free) struct buffer number = {0};
    uint64_t digest =
        number_add(word, &number) ? hash_bytes(number.bytes, number.length, '0') : hash_bytes(word.at, length, 'a');
    return digest;
}

/* An object's members are summed, so that their order does not count. */
static uint64_t digest_value(struct cursor *in, int depth)
{
    if (skip(in, '"')) {
        return digest_string(in);
    }
    char closing = skip(in, '{') ? '}' : skip(in, '[') ? ']' : '\0';
    if (closing == '\0') {
        return digest_word(in);
    }
    uint64_t digest = 0;
    for (bool is_first = true; !in->overrun && !skip(in, closing); is_first = false) {
        if (depth == DEEPEST || (!is_first && !skip(in, ','))) {
            cursor_spoil(in);
            break;
        }
        uint64_t item = digest_value(in, depth + 1);
        if (closing == ']') {
            digest = hash_bytes(&item, sizeof item, digest);
        } else if (skip(in, ':')) {
            digest += hash_bytes(&item, sizeof item, digest_value(in, depth + 1));
        } else {
            cursor_spoil(in);
        }
    }
    return hash_bytes(&digest, sizeof digest, (uint64_t)closing);
}

bool json_digest(struct cursor text, uint64_t *digest)
{
    *digest = digest_value(&text, 0);
    return !skip(&text, ',') && text.remaining == 0 && !text.overrun;
}
