/* Hashes JSON regardless of spaces, escapes and member order, which engines change. Jansson would round numbers. */
#pragma once

#include "base/cursor.h"

/* A hash that is the same for documents which mean the same. False if the text is not JSON. */
bool json_digest(struct cursor text, uint64_t *digest);
