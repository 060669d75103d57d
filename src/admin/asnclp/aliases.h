/* Gives a script's aliases their URLs: from the command line, else the script itself, else the servers file. */
#pragma once

#include "admin/asnclp/script.h"

/* The first `override_count` of the servers are from the command line. */
MUST_CHECK bool aliases_resolve(struct asnclp_script *script, struct servers *servers, size_t override_count,
                                struct error *err);
