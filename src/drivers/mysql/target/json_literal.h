/*
 * Writes a JSON document so that MySQL stores the numbers that its text spells. The server's JSON parser is off by a
 * bit or two for many doubles, and has no decimals; its SQL parser is exact.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

/* Adds an expression that builds the document. Adds nothing, and returns false, if a string serves as well. */
bool json_add_constructor(struct cursor text, struct buffer *out);
