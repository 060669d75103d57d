/* For drivers whose engine reports SQLSTATEs. Code above the drivers tests an error's cause instead. */
#pragma once

#include "base/error.h"

/* The cause that the SQLSTATE's class implies, for errors that the driver has no more exact cause for. */
enum error_cause sqlstate_class_cause(const char *sqlstate);
/* Whether the error's SQLSTATE starts with the prefix, which is a class or a whole code. */
bool sqlstate_matches(const struct error *err, const char *prefix);
