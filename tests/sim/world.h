/* All that one history acts on. */
#ifndef TESTS_SIM_WORLD_H
#define TESTS_SIM_WORLD_H

#include "tests/sim/audit.h"
#include "tests/sim/workload.h"

#define MESSAGE_PEERS 3
#define LEASE_CLIENTS (STREAMS - 1)

struct lease_client {
	struct peer peer;
	int stream;
	struct lease_offer lease; /* its room shrinks as it is used; nonce 0: none */
	uint32_t tail;
	uint32_t flushed_end;
	bool unflushed; /* of the records that it has not announced, some were never flushed */
};

struct world {
	struct device device;
	struct model model;
	struct workload workload;
	struct store *store;
	struct peer peers[MESSAGE_PEERS];
	struct lease_client clients[LEASE_CLIENTS];
	uint8_t *held_room; /* what is left of the lease in device.held */
	uint32_t held_bytes;
	struct tally *tally;
	/* While it has a group pending, each persistence point also reads, and gathers the next. */
	struct commit_queue *pending_queue;
	size_t gathered;
	/* A crash that the history will go on from, once the engine's current call has returned. */
	bool crashed;
	struct device device_at_crash;
	struct model model_at_crash;
};

static inline uint32_t roll(struct world *world, uint32_t bound)
{
	return workload_roll(&world->workload, bound);
}

#endif
