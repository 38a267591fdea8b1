/*
 * The side of a simulated NIC that registers memory and carries out the peer's requests.
 *
 * A freed key goes to the next registration, and requests name absolute addresses. A request reads
 * its source late, and moves its words in any order. Writes pass one another. Reads and flushes
 * wait for earlier writes, but then take their time while anything may pass them.
 */
#ifndef TESTS_STACK_NIC_TARGET_H
#define TESTS_STACK_NIC_TARGET_H

#include "tests/stack/network.h"

/* As sent, at the start of a region_key. */
struct nic_key {
	uint64_t number;
	uint8_t *address;
	uint64_t length;
	uint64_t writable;
};

int nic_expose(struct listener *listener, const struct region *region, struct exposure **exposure);
int nic_grant(struct link *link, struct exposure *exposure, struct region_key *key);
void nic_revoke(struct exposure *exposure);

/* Sometimes makes a read or a flush wait before its next step. */
void nic_may_pause(struct packet *packet);

/* For an end at which packets are arriving: when one can go on, and one step of one of them. */
uint64_t nic_due_ns(const struct end *end);
void nic_deliver(struct end *end);

#endif
