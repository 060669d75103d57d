/*
 * The source role. The server has one binary log and purges it by its own rules, so a named log here is only its
 * consumer's position.
 */
#pragma once

#include "db/db.h"

extern const struct source_driver my_source_driver;
