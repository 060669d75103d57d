/* NATS JetStream as a queue. */
#pragma once

#include "db/queue.h"

extern const struct queue_driver nats_driver;
