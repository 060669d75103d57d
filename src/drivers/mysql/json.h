/* MySQL's binary JSON as the very text that the server prints for it, so that loads and the log agree. */
#ifndef SPILLWAY_DRIVERS_MYSQL_JSON_H
#define SPILLWAY_DRIVERS_MYSQL_JSON_H

#include "base/buffer.h"
#include "base/cursor.h"

/* Whether every number would keep its digits. From text the server takes only doubles and 64-bit integers. */
bool json_numbers_survive(struct cursor text);
/* False if it is damaged. */
MUST_CHECK bool json_to_text(struct cursor document, struct buffer *out);

#endif
