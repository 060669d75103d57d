/* cmocka, with what it needs before it. */
#ifndef SPILLWAY_TESTS_CMOCKA_HEADERS_H
#define SPILLWAY_TESTS_CMOCKA_HEADERS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#endif
