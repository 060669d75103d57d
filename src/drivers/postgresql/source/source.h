/* PostgreSQL as a source. A log is a logical slot and a publication of the same name. */
#pragma once

#include "db/driver.h"

extern const struct source_driver pg_source_driver;
