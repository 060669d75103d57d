/* Small text conversions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"

/* Returned by value, so that a call can stand among the arguments of printf. */
struct short_text {
    char text[48];
};

struct shell_word {
    char text[512];
};

struct text_list {
    const char **items;
    size_t count;
};

/* Does not copy the text. */
void text_list_add(struct text_list *list, const char *text, struct arena *arena);
bool text_list_has(const struct text_list *list, const char *text);

/* The text as one argument of a shell command, for a hint that can be pasted. It is quoted only if it must be. */
struct shell_word shell_word(const char *text);
/* Replaces each control character but the line feed with '?', so that data cannot steer a terminal. Returns `text`. */
char *text_make_printable(char *text);

/* NULL equals only NULL. */
bool text_equal(const char *a, const char *b);
bool text_starts_with(const char *text, const char *prefix);
/* The length of the longest start of text that fits in limit bytes without splitting a UTF-8 character. */
size_t text_clip(const char *text, size_t limit);
bool text_is_utf8(const char *bytes, size_t length);
/* The value of a hexadecimal digit, or -1. */
int text_hex_digit(int digit);
/* Whether two words differ by few enough typing errors to suggest one for the other. */
bool text_resembles(const char *a, const char *b);
/* The word's index, in any case, in a list that ends with NULL; or `otherwise`. */
int text_find_word(const char *word, const char *const *words, int otherwise);
const char *text_plural(int64_t count);
/* Pass one result as the next seed to hash several texts. NULL differs from the empty text. */
uint64_t text_hash(const char *text, uint64_t seed);

bool text_parse_integer(const char *bytes, size_t length, int64_t *number);
/* "64MB", "1.5 g", "4096": units are powers of 1024. */
bool text_parse_size(const char *text, int64_t *bytes);
/* Microseconds since 1970, or 0 if the text is not a time. format/time_text.c lists the accepted forms. */
int64_t text_parse_time(const char *text);
/* "90s", "1h30m", "2 days", "0:20:00"; a bare number is minutes, as in the control tables. */
bool text_parse_duration(const char *text, int64_t *microseconds);
bool text_parse_yes_no(const char *text, bool *yes);

struct short_text text_of_integer(int64_t number);
/* The fewest digits that read back as the same bits. */
struct short_text text_of_real(double number);
/* With thousands separators. */
struct short_text text_of_count(int64_t count);
struct short_text text_of_size(int64_t bytes);
struct short_text text_of_duration(int64_t microseconds);
/* Microseconds since 1970, as "2026-01-31 12:00:00.000000" in UTC. */
struct short_text text_of_time(int64_t microseconds);
/* Up to 32 random hexadecimal digits. */
struct short_text text_random(size_t digits);
