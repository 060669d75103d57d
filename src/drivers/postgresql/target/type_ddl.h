/* Plans the changes that make the target's enums, domains and composite types follow the source's. */
#pragma once

#include "db/role/objects.h"

extern const struct type_driver pg_type_driver;
