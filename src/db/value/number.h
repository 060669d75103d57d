/* A canonical encoding of decimal numbers, which keeps all their digits. */
#pragma once

#include "model/value.h"

/* A number that fits VALUE_INTEGER is encoded as by row_encode. False, adding nothing, if the text is not a number. */
bool number_add(struct cursor text, struct buffer *out);
