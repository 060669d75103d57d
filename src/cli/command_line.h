/* Keeps passwords out of the command line that other users of the machine can see. */
#pragma once

#include "base/memory.h"

/* Returns a copy of the arguments, and overwrites the logins and URL parameters in the originals. */
char **command_line_hide_secrets(int count, char **words, struct arena *arena);
