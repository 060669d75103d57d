/* Prints packed decimals and times as the server does, and inflates MariaDB's compressed data. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

/* Damaged input marks the cursor as overrun, here and in packed_inflate. */
void packed_decimal(struct cursor *in, unsigned precision, unsigned scale, struct buffer *out);
/* A packed time has its date and time fields above 24 bits of microseconds. */
void packed_time(int64_t packed, unsigned digits, struct buffer *out);
void packed_datetime(int64_t packed, unsigned digits, struct buffer *out);
void packed_date(int64_t packed, struct buffer *out);
/* Packs seconds since 1970. 0 gives the zero date. */
int64_t packed_from_seconds(uint32_t seconds);
int64_t packed_from_parts(int year, int month, int day, int hour, int minute, int second);
/* Points the cursor at the inflated data. The input is a header byte, the inflated length, and zlib's data. */
void packed_inflate(struct cursor *in, struct arena *arena);
