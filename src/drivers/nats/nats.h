/* NATS JetStream as a queue. */
#ifndef SPILLWAY_DRIVERS_NATS_NATS_H
#define SPILLWAY_DRIVERS_NATS_NATS_H

#include "db/queue.h"

extern const struct queue_driver nats_driver;

#endif
