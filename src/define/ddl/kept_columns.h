/* Prepares a history table for the waiting values of the columns that its source has dropped. */
#pragma once

#include "define/ddl/alter_target.h"

/*
 * Adds those columns to the alteration, since one may have been widened before it was dropped. Warns of the values that
 * cannot arrive. The registration must have followed the change.
 */
MUST_CHECK bool kept_columns_prepare(struct target_alteration *alteration, struct error *err);
