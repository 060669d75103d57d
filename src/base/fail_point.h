/* Places where tests crash the program: SPILLWAY_FAIL_POINT=name[:N] kills it on the Nth pass through `name`. */
#pragma once

void fail_point(const char *name);
