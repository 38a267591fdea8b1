/*
 * One-sided access on a simulated link. A NIC works while its machine's program is paused, lands a
 * write's words in any order, and goes by absolute addresses, so only a closed link stops it.
 */
#ifndef TESTS_GROUPS_NIC_H
#define TESTS_GROUPS_NIC_H

#include "kv/base/buffer.h"
#include "tests/sim/device.h"
#include "transport/transport.h"

struct queue_pair {
	struct buffer requests;
	size_t capacity;
	uint64_t last_ticket;
	uint64_t executed_ticket;
	uint64_t completed_ticket; /* the client's side knows of it */
	uint64_t reported_ticket;
};

extern const struct one_sided simulated_access;

/* Carries out some or all of the requests. */
void nic_execute(struct queue_pair *pair, struct device *device);

static inline bool nic_has_room(const struct queue_pair *pair)
{
	return buffer_length(&pair->requests) < pair->capacity;
}

#endif
