#include "base/format/json.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"

json_t *json_of_name(const char *text)
{
    if (text == NULL || text_is_utf8(text, strlen(text))) {
        return text == NULL ? json_null() : json_string(text);
    }
    SCOPED(buffer_free) struct buffer plain = {0};
    for (; *text != '\0'; text++) {
        buffer_add_byte(&plain, (unsigned char)*text < 0x80 ? *text : '?');
    }
    json_t *string = json_string(buffer_text(&plain));
    return string;
}

json_t *json_of_time(int64_t moment)
{
    struct short_text time = text_of_time(moment);
    return moment == 0 ? json_null() : json_sprintf("%.10sT%.8sZ", time.text, time.text + 11);
}

json_t *json_of_seconds(int64_t duration)
{
    return duration == 0 ? json_null() : json_real((double)duration / SECOND);
}

enum {
    FEWEST_DIGITS = 15,
    MOST_DIGITS = 17
};

size_t json_exact_precision(json_t *json)
{
    for (int digits = FEWEST_DIGITS; digits < MOST_DIGITS; digits++) {
        char *text = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits));
        json_t *again = text != NULL ? json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL) : NULL;
        bool is_exact = json_equal(json, again);
        json_decref(again);
        free(text);
        if (is_exact) {
            return JSON_REAL_PRECISION(digits);
        }
    }
    return JSON_REAL_PRECISION(MOST_DIGITS);
}
