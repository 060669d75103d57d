/* The objects role: plans changes to a target table's indexes, defaults and generated columns. */
#pragma once

#include "db/role/objects.h"

extern const struct object_driver my_object_driver;
