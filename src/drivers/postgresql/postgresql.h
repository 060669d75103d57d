/* The PostgreSQL driver, for main.c to register. */
#pragma once

#include "db/driver.h"

extern const struct driver postgresql_driver;
