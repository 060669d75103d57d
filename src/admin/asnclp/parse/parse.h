/* Splits an ASNCLP script into statements, and parses the SET statements that apply to later ones. */
#pragma once

#include "admin/asnclp/script.h"

/* Touches no server and no file. The path is for messages. */
MUST_CHECK bool parse_script(struct asnclp_script *script, const char *path, const char *text, struct error *err);
