#include "base/text.h"

#include <xxhash.h>

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>
#include <time.h>

#include "base/error.h"

bool text_equal(const char *a, const char *b)
{
    return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

void text_list_add(struct text_list *list, const char *text, struct arena *arena)
{
    *ARENA_PUSH(arena, list->items, list->count) = text;
}

bool text_list_has(const struct text_list *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++) {
        if (text_equal(list->items[i], text)) {
            return true;
        }
    }
    return false;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

size_t text_clip(const char *text, size_t limit)
{
    size_t length = strnlen(text, limit);
    while (length > 0 && ((unsigned char)text[length] & 0xc0) == 0x80) {
        length--;
    }
    return length;
}

bool text_is_utf8(const char *bytes, size_t length)
{
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *at = (const unsigned char *)bytes;
    const unsigned char *end = at + length;
    while (at < end) {
        uint32_t point = *at++;
        if (point < 0x80) {
            continue;
        }
        int following = (point >= 0xc0) + (point >= 0xe0) + (point >= 0xf0);
        if (following == 0 || point > 0xf4 || end - at < following) {
            return false;
        }
        point &= 0x3fU >> following;
        for (int i = 0; i < following; i++, at++) {
            if ((*at & 0xc0) != 0x80) {
                return false;
            }
            point = point << 6 | (*at & 0x3fU);
        }
        if (point < smallest[following] || point > 0x10ffff || (point >= 0xd800 && point < 0xe000)) {
            return false;
        }
    }
    return true;
}

int text_hex_digit(int digit)
{
    if (digit >= '0' && digit <= '9') {
        return digit - '0';
    }
    digit |= 0x20;
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

static bool within_edits(const char *a, const char *b, int edits)
{
    while (*a != '\0' && tolower((unsigned char)*a) == tolower((unsigned char)*b)) {
        a++;
        b++;
    }
    if (*a == '\0' || *b == '\0') {
        return strlen(a) + strlen(b) <= (size_t)edits;
    }
    if (edits == 0) {
        return false;
    }
    bool swapped = a[0] == b[1] && a[1] == b[0];
    return within_edits(a + 1, b + 1, edits - 1) || within_edits(a + 1, b, edits - 1) ||
           within_edits(a, b + 1, edits - 1) || (swapped && within_edits(a + 2, b + 2, edits - 1));
}

bool text_resembles(const char *a, const char *b)
{
    return within_edits(a, b, strlen(b) > 5 ? 2 : 1);
}

int text_find_word(const char *word, const char *const *words, int otherwise)
{
    for (int i = 0; word != NULL && words[i] != NULL; i++) {
        if (strcasecmp(word, words[i]) == 0) {
            return i;
        }
    }
    return otherwise;
}

const char *text_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

bool text_parse_integer(const char *bytes, size_t length, int64_t *number)
{
    bool negative = length > 0 && bytes[0] == '-';
    int64_t total = 0;
    for (size_t i = negative; i < length; i++) {
        int digit = bytes[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(total, 10, &total) ||
            __builtin_add_overflow(total, negative ? -digit : digit, &total)) {
            return false;
        }
    }
    *number = total;
    return length > negative;
}

bool text_parse_size(const char *text, int64_t *bytes)
{
    static const char prefixes[] = "kmgt";
    char *unit = NULL;
    double amount = strtod(text, &unit);
    unit += strspn(unit, " ");
    const char *prefix = *unit == '\0' ? NULL : strchr(prefixes, tolower((unsigned char)*unit));
    if (prefix != NULL) {
        amount *= (double)(1ULL << (10 * (prefix - prefixes + 1)));
        unit += unit[1] == 'i' ? 2 : 1;
    }
    if (!isdigit((unsigned char)text[0]) || amount > 1e18 || (*unit != '\0' && strcasecmp(unit, "b") != 0)) {
        return false;
    }
    *bytes = (int64_t)amount;
    return true;
}

bool text_parse_yes_no(const char *text, bool *yes)
{
    static const char *const words[] = {"no", "yes", "n", "y", "off", "on", "false", "true", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *yes = i % 2 == 1;
            return true;
        }
    }
    return false;
}

struct short_text text_of_integer(int64_t number)
{
    char digits[20];
    size_t count = 0;
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    do {
        digits[count++] = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest > 0);

    struct short_text out = {"-"};
    for (char *at = out.text + (number < 0); count > 0; at++) {
        *at = digits[--count];
    }
    return out;
}

/* Most reals in tables have few decimals, which printf and strtod are slow to find out. */
static bool spell_short_real(double number, struct short_text *out)
{
    enum {
        MILLION = 1000000
    };
    double millionths = round(number * MILLION);
    if (!(fabs(number) >= 1e-4 && fabs(number) < 1e9 && millionths / MILLION == number)) {
        return false;
    }
    int64_t rest = (int64_t)fabs(millionths);
    char *at = stpcpy(stpcpy(out->text, number < 0 ? "-" : ""), text_of_integer(rest / MILLION).text);
    at = stpcpy(at, rest % MILLION != 0 ? "." : "");
    for (rest %= MILLION; rest != 0; rest = rest * 10 % MILLION) {
        *at++ = (char)('0' + rest * 10 / MILLION);
    }
    *at = '\0';
    return true;
}

struct short_text text_of_real(double number)
{
    struct short_text out;
    if (spell_short_real(number, &out)) {
        return out;
    }
    for (int digits = 15; digits <= 17; digits++) {
        (void)snprintf(out.text, sizeof out.text, "%.*g", digits, number);
        if (strtod(out.text, NULL) == number) {
            break;
        }
    }
    return out;
}

struct short_text text_of_count(int64_t count)
{
    struct short_text digits = text_of_integer(count);
    struct short_text out = {""};
    char *at = out.text;
    for (const char *digit = digits.text; *digit != '\0'; digit++) {
        *at++ = *digit;
        if (*digit != '-' && digit[1] != '\0' && strlen(digit + 1) % 3 == 0) {
            *at++ = ',';
        }
    }
    return out;
}

struct short_text text_of_size(int64_t bytes)
{
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < COUNT_OF(units); unit++) {
        amount /= 1024;
    }
    struct short_text out;
    (void)snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0 && amount < 10, amount, units[unit]);
    return out;
}

struct short_text text_of_duration(int64_t microseconds)
{
    struct short_text out;
    int64_t seconds = microseconds / 1000000;
    if (seconds < 60) {
        (void)snprintf(out.text, sizeof out.text, "%.1f s", (double)microseconds / 1e6);
    } else if (seconds < 3600) {
        (void)snprintf(out.text, sizeof out.text, "%d min %d s", (int)(seconds / 60), (int)(seconds % 60));
    } else {
        (void)snprintf(out.text, sizeof out.text, "%" PRId64 " h %d min", seconds / 3600, (int)(seconds / 60 % 60));
    }
    return out;
}

struct short_text text_of_time(int64_t microseconds)
{
    int64_t fraction = (microseconds % 1000000 + 1000000) % 1000000;
    time_t seconds = microseconds / 1000000 - (microseconds < 0 && fraction > 0);
    struct tm parts;
    struct short_text out = {""};
    if (gmtime_r(&seconds, &parts) != NULL) {
        size_t length = strftime(out.text, sizeof out.text, "%Y-%m-%d %H:%M:%S", &parts);
        (void)snprintf(out.text + length, sizeof out.text - length, ".%06d", (int)fraction);
    }
    return out;
}

struct short_text text_random(size_t digits)
{
    uint64_t bits[2];
    if (getrandom(bits, sizeof bits, 0) != (ssize_t)sizeof bits) {
        abort();
    }
    struct short_text out;
    (void)snprintf(out.text, sizeof out.text, "%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
    out.text[digits] = '\0';
    return out;
}

uint64_t text_hash(const char *text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text != NULL ? text : "", text != NULL ? strlen(text) + 1 : 0, seed);
}

struct shell_word shell_word(const char *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
    static const char quoted_quote[] = "'\\''";
    struct shell_word word = {0};
    bool needs_quotes = *text == '\0' || text[strspn(text, plain)] != '\0';
    char *end = stpcpy(word.text, needs_quotes ? "'" : "");
    for (; *text != '\0' && end + sizeof quoted_quote + 1 < word.text + sizeof word.text; text++) {
        end = *text == '\'' ? stpcpy(end, quoted_quote) : mempcpy(end, text, 1);
    }
    *end = needs_quotes ? '\'' : '\0';
    return word;
}

char *text_make_printable(char *text)
{
    for (char *at = text; *at != '\0'; at++) {
        bool is_c1 = at > text && at[-1] == '\xc2' && (unsigned char)*at < 0xa0;
        if (is_c1) {
            at[-1] = '?';
        }
        if (is_c1 || *at == '\x7f' || ((unsigned char)*at < ' ' && *at != '\n')) {
            *at = '?';
        }
    }
    return text;
}
