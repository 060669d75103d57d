/* A folder of JSON Lines logs as a source. docs/guides/feeds.md has the format. */
#pragma once

#include "db/driver.h"

extern struct driver feed_driver;

/* Sets the driver for the file that holds a feed's control tables, whose dialect feeds adopt. Call this first. */
void feed_set_store_driver(const struct driver *store);
