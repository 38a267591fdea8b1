/* Byte streams between simulated machines, which come late, in pieces, or one way only. */
#ifndef TESTS_GROUPS_NETWORK_H
#define TESTS_GROUPS_NETWORK_H

#include "tests/groups/kernel.h"
#include "tests/groups/nic.h"

/* The members' come first, and the number is the port that each listens on, less one. */
#define MEMBER_MACHINES 3
#define ARBITER_MACHINE MEMBER_MACHINES
#define FIRST_USER_MACHINE (ARBITER_MACHINE + 1)
#define MACHINES (FIRST_USER_MACHINE + 8)

/* Until when nothing gets from one to the other. */
extern uint64_t cut_until_ns[MACHINES][MACHINES];

static inline bool is_cut(uint32_t from, uint32_t to)
{
	return cut_until_ns[from][to] > simulated_ns;
}

void network_reset(void);

/* Delivers what is due, and lowers `*due_ns` to when more is. */
void network_step(uint64_t *due_ns);

/* Its links' peers learn of it after this delay. */
void network_drop_process(const struct process *process, uint64_t delay_ns);

/* Holds up one direction of one link, or breaks the link. */
void network_disturb_link(uint64_t delay_ns);

/* For a client's link. NULL once the client can know that the link is broken. */
struct queue_pair *network_queue_pair(struct link *link);

/* Sets what is then queued on its way. False if it will get nowhere. */
bool network_depart(struct link *link);

/* Ends every cut and delay. */
void network_mend(void);

#endif
