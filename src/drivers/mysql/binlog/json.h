/* Prints MySQL's binary JSON exactly as the server does, so that loads and the log agree. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

/* The fewest digits that give the same bits, and always a point or an exponent. The number must be finite. */
void json_add_double(struct buffer *out, double number);
/* False if the document is damaged. */
MUST_CHECK bool json_to_text(struct cursor document, struct buffer *out);
