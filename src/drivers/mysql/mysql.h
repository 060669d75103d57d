/* The driver for MySQL and MariaDB. */
#pragma once

#include "db/driver.h"

extern const struct driver mysql_driver;
