/* The members' machines: real servers on simulated devices. */
#ifndef TESTS_GROUPS_CLUSTER_H
#define TESTS_GROUPS_CLUSTER_H

#include "tests/groups/network.h"

extern const char *const member_names[MEMBER_MACHINES];
extern const char *const member_addresses[MEMBER_MACHINES];

struct cluster {
	bool is_pair;
	uint32_t min_copies;
	uint32_t failover_ms;
	bool sizes_differ;
	bool has_disks; /* on which there are no witnesses */
	bool is_calm;
};

/* What the histories have covered. */
struct coverage {
	uint64_t answered;
	uint64_t unknown;
	uint64_t refused_as_full;
	uint64_t witnessed;     /* appends */
	uint64_t shipped_bytes; /* one-sided */
	uint64_t expiries;
	uint64_t takeovers;
	uint64_t yields; /* to a member with a longer stream */
	uint64_t switch_overs;
	uint64_t copies;
	uint64_t lost_pools;
	uint64_t crashes;
	uint64_t trace; /* a hash of every outcome and its time */
};

extern struct cluster cluster;
extern struct coverage coverage;
extern bool is_verbose;

static inline uint32_t cluster_size(void)
{
	return cluster.is_pair ? 2 : MEMBER_MACHINES;
}

void cluster_reset(void);

/* Boots the machines that are due, frees what has ended, and lowers `*due_ns`. */
void cluster_step(uint64_t *due_ns);

/* It boots again after this delay. */
void cluster_crash(uint32_t machine, uint64_t down_ns);

/* The same with a new, empty pool, unless that could be the loss of every listed copy. */
void cluster_lose_pool(uint32_t machine, uint64_t down_ns);

/* NULL unless its server is open. */
const struct member *cluster_member(uint32_t machine);

/* Of a machine that has a member. */
uint64_t cluster_lease_clock_ns(uint32_t machine);

/* How many machines have had a write of this version, at most. */
uint32_t cluster_count_copies(uint64_t version);

void cluster_pause(uint32_t machine, uint64_t duration_ns);
void cluster_mend(void);

/* Stops every server for good. It is done once this returns true. */
bool cluster_shut_down(void);

#endif
