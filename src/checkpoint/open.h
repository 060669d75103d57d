/* Reads a set's checkpoint at the start of an attempt. */
#pragma once

#include "checkpoint/checkpoint.h"

/* Fences off earlier writers, then reads. */
MUST_CHECK bool checkpoint_open(struct checkpoint *checkpoint, struct arena *arena, struct error *err);
