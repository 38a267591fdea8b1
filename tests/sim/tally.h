/* What the simulation has covered. */
#ifndef TESTS_SIM_TALLY_H
#define TESTS_SIM_TALLY_H

#include <stddef.h>
#include <stdint.h>

struct tally {
	uint64_t distinct_states;
	uint64_t crashes_in_recovery;
	uint64_t restarts;
	uint64_t cleaned_segments;
	uint64_t lease_writes;
	uint64_t silent_appends;
	uint64_t leases_taken_back;
	uint64_t reads_beside_commits;
	uint64_t
		histories_followed; /* after a crash, and after the cleaner had moved the horizon */
	uint64_t grown_pools;
	uint64_t *hashes; /* of the states: an open-addressed set */
	size_t capacity;
};

void tally_state(struct tally *tally, uint64_t hash);
void tally_free(struct tally *tally);

#endif
