/* The driver's `open_loader`. */
#pragma once

#include "db/driver.h"

bool sqlite_loader_open(struct db *db, const struct mapping *mapping, struct loader **loader, struct error *err);
