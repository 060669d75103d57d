/* JSON values for reports. Each json_of_ function returns a new reference: JSON's null for NULL or 0. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* JSON holds only UTF-8. In any other text, the bytes beyond ASCII become question marks. */
json_t *json_of_name(const char *text);
/* In UTC, to the second. */
json_t *json_of_time(int64_t moment);
json_t *json_of_seconds(int64_t duration);

/* The flag for json_dumps that gives reals 15 digits, or as many more as they need to read back unchanged. */
size_t json_exact_precision(json_t *json);

/* NULL unless the member is a string. */
static inline const char *json_text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}
