#include "db/value/value_json.h"

#include <math.h>

#include "base/text.h"

json_t *value_json(const struct value *value)
{
    if (!value_has_bytes(value)) {
        return value->tag == VALUE_INTEGER ? json_integer(value->integer)
               : value->tag != VALUE_REAL  ? json_null()
               : isfinite(value->real)     ? json_real(value->real)
                                           : json_string(text_of_real(value->real).text);
    }
    if (value->tag == VALUE_TEXT && text_is_utf8(value->bytes, value->length)) {
        return json_stringn_nocheck(value->bytes, value->length);
    }
    SCOPED(buffer_free) struct buffer digits = {0};
    buffer_add_text(&digits, "\\x");
    buffer_add_hex(&digits, value->bytes, value->length);
    json_t *string = json_string(buffer_text(&digits));
    return string;
}

const char *json_finish(json_t *json, struct arena *arena)
{
    SCOPED(free_at) char *text = json_dumps(json, 0);
    const char *kept = arena_text(arena, text != NULL ? text : "{}");
    json_decref(json);
    return kept;
}

json_t *json_of_text(const char *text)
{
    json_t *json = text != NULL ? json_loads(text, JSON_ALLOW_NUL, NULL) : NULL;
    return json != NULL ? json : json_null();
}
