/*
 * Converts text of any character set to UTF-8. No library's tables agree with the server's for every character, so
 * character sets other than Unicode's are converted by asking the server, once for each character.
 */
#pragma once

#include "db/db.h"

struct converter;

bool charset_is_utf8(const char *charset);
/*
 * Turns bytes of the column's character set into text of the encoding. Text that stays unconverted, because of the
 * encoding or because Unicode lacks one of its characters, is VALUE_BLOB. The server is asked over a second connection.
 */
MUST_CHECK bool charset_convert(struct db *db, const char *charset, enum encoding encoding, struct value *value,
                                struct arena *arena, struct error *err);
/* For UTF-8 text that has only ASCII and U+00A0 to U+00FF. Gives VALUE_BLOB. */
struct value charset_to_latin1(const struct value *text, struct arena *arena);
/* NULL for `binary`, and for the collations that the server lists without a number, which are all Unicode's. */
MUST_CHECK bool charset_of_collation(struct db *db, unsigned collation, const char **charset, struct error *err);
void converter_free(struct converter *converter);
