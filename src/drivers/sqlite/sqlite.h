/* The SQLite driver. docs/reference/sqlite.md says what it installs, and why. */
#pragma once

#include "db/driver.h"

extern const struct driver sqlite_driver;
