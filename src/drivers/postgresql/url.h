/* Checks PostgreSQL URLs, and makes their labels. */
#pragma once

#include "base/memory.h"

MUST_CHECK bool pg_parse_url(const char *url, struct arena *arena, const char **label, struct error *err);
