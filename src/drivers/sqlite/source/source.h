/* A SQLite file as a source. */
#pragma once

#include "db/driver.h"

extern const struct source_driver sqlite_source;
