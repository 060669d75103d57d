/* Positions in a source's log. */
#pragma once

#include "base/text.h"
#include "model/value.h"

enum {
    SEQUENCE_SIZE = 16,
    TOKEN_SIZE = 1024
};

/* A commit sequence: a 32-bit epoch, which rises with each new log history, then the place in that log. */
struct sequence {
    uint64_t high;
    uint64_t low;
};

#define LAST_SEQUENCE ((struct sequence){UINT64_MAX, UINT64_MAX})

static inline struct sequence sequence_at(uint32_t epoch, uint64_t place)
{
    return (struct sequence){.high = (uint64_t)epoch << 32, .low = place};
}

static inline uint32_t sequence_epoch(struct sequence sequence)
{
    return (uint32_t)(sequence.high >> 32);
}

static inline bool sequence_before(struct sequence a, struct sequence b)
{
    return a.high < b.high || (a.high == b.high && a.low < b.low);
}

static inline bool sequence_equal(struct sequence a, struct sequence b)
{
    return a.high == b.high && a.low == b.low;
}

static inline struct sequence sequence_later(struct sequence a, struct sequence b)
{
    return sequence_before(a, b) ? b : a;
}

static inline struct sequence sequence_just_before(struct sequence sequence)
{
    return (struct sequence){sequence.high - (sequence.low == 0), sequence.low - 1};
}

/* Epochs start at 1, so no real sequence is zero. */
static inline bool sequence_is_zero(struct sequence sequence)
{
    return sequence.high == 0 && sequence.low == 0;
}

/* The stored form: bytes that sort in commit order. */
void sequence_to_bytes(struct sequence sequence, char bytes[SEQUENCE_SIZE]);
/* Zero unless the value is a blob of the stored form. */
struct sequence sequence_from_value(const struct value *value);
struct short_text sequence_text(struct sequence sequence);
/* Reads what sequence_text wrote. */
bool sequence_parse(const char *text, struct sequence *sequence);
void sequence_encode(struct sequence sequence, struct buffer *out);
struct sequence sequence_decode(struct cursor *in);

/* Covers every transaction whose sequence is at or before its own. */
struct position {
    struct sequence sequence;
    char token[TOKEN_SIZE]; /* text that only the log's reader understands */
};
