/* A value of the model encoding as JSON. Bytes are `\x` and hexadecimal digits, as is text that is not UTF-8. */
#pragma once

#include <jansson.h>

#include "model/value.h"

json_t *value_json(const struct value *value);
/* Returns the JSON's text, in the arena, and releases the JSON. */
const char *json_finish(json_t *json, struct arena *arena);
/* Parses the text. Gives JSON's null for NULL, and for text that is not JSON. */
json_t *json_of_text(const char *text);
